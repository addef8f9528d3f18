//! Random overlays. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make the search longer or different.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};

use crate::tree::{Tree, difference};

fn config() -> Config {
    let given = Config::default();
    let is_set = |name| std::env::var_os(name).is_some();
    Config {
        cases: if is_set("PROPTEST_CASES") { given.cases } else { 24 },
        rng_seed: if is_set("PROPTEST_RNG_SEED") { given.rng_seed } else { RngSeed::Fixed(5) },
        failure_persistence: None,
        max_shrink_iters: 200,
        ..given
    }
}

/// A list of maps. Each has one of `keys`, and one of `rest`.
fn list(keys: &'static [&str], rest: &'static [&str]) -> impl Strategy<Value = String> {
    let keys = subsequence(keys, 0..=3).prop_shuffle();
    (keys, vec(select(rest), 3)).prop_map(|(keys, rest)| {
        let items = keys.iter().zip(rest).map(|(key, rest)| format!("{{{key}, {rest}}}"));
        format!("[{}]", items.collect::<Vec<_>>().join(", "))
    })
}

fn deployment(extras: &'static [&str]) -> impl Strategy<Value = String> {
    const NAMES: &[&str] = &["name: a", "name: b", "name: c"];
    const PORTS: &[&str] = &[
        "containerPort: 1, protocol: TCP",
        "containerPort: 1, protocol: UDP",
        "containerPort: 2",
        "containerPort: 3, protocol: TCP",
    ];
    let container = (list(NAMES, extras), list(PORTS, extras));
    let containers =
        (subsequence(NAMES, 0..=3).prop_shuffle(), vec(container, 3)).prop_map(|(names, lists)| {
            let one = |(name, (env, ports))| format!("{{{name}, env: {env}, ports: {ports}}}");
            names.into_iter().zip(lists).map(one).collect::<Vec<_>>().join(", ")
        });
    containers.prop_map(|containers| {
        format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{template: {{spec: \
             {{containers: [{containers}], volumes: [{{name: v, configMap: {{name: c}}}}]}}}}}}}}"
        )
    })
}

fn layer() -> impl Strategy<Value = String> {
    const FIELDS: &[&str] = &[
        "namespace: moved",
        "namePrefix: p-",
        "nameSuffix: -s",
        "commonLabels: {a: b}",
        "commonAnnotations: {a: '1'}",
        "replicas: [{name: web, count: 2}]",
        "configMapGenerator: [{name: c, behavior: merge, literals: [b=2]}]",
        "replacements: [{source: {kind: ConfigMap}, targets: [{select: {name: web}, fieldPaths: [spec.c], options: {create: true}}]}]",
    ];
    let patch = deployment(&["x: 2", "x: '3'", "x: null", "z: {a: 1}", "$patch: delete"]);
    (subsequence(FIELDS, 0..=4), patch, select(&["", "target: {name: web}, "][..])).prop_map(
        |(fields, patch, target)| {
            format!("{}\npatches: [{{{target}patch: \"{patch}\"}}]", fields.join("\n"))
        },
    )
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn overlays_give_what_kustomize_gives(
        object in deployment(&["x: 1", "x: '1'", "x: null", "z: {b: 1}"]),
        middle in layer(),
        top in layer(),
    ) {
        let tree = Tree::new(&format!(
            "resources: [middle]\n{top}
== middle/kustomization.yaml\nresources: [../base]\n{middle}
== base/kustomization.yaml\n{{resources: [a.yaml], configMapGenerator: [{{name: c, literals: [a=1]}}]}}
== base/a.yaml\n{object}"
        ));
        let (ours, real) = (tree.pawl().unwrap(), tree.kustomize().unwrap());
        prop_assert!(ours == real, "{}", difference(&ours, &real));
    }
}
