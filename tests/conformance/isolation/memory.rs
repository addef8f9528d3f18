//! Small inputs that grow, and large sources, under the one memory budget.

use serde_json::json;

use crate::support::{Git, World, assert_contains, eventually};
use crate::sync::{Site, map};

const LIMIT: usize = 128 << 20;
const TOO_LARGE: &str = "more than the 48 MiB of memory that one object may take";

/// With the memory that its controller has taken before any work, which is mostly a debug binary's code.
fn limited() -> (Site, usize) {
    let world = World::with_flags(&[&format!("--memory-limit={LIMIT}")]);
    let site = Site::in_world(world, &[("good/a.yaml", &map("a", "one"))]);
    site.release("first", "chart: {spec: {version: 1.0.0}}");
    site.sync("good", "{}");
    site.ready("first");
    site.synced("good");
    let before = site.controller.peak_memory();
    (site, before)
}

fn reserved(world: &World) -> usize {
    let metrics = world.controller.metrics();
    let line = metrics.lines().find_map(|it| it.strip_prefix("pawl_memory_reserved_bytes "));
    line.unwrap().parse().unwrap()
}

/// The chart `objects` runs a template that is in its values.
fn release_running(world: &World, name: &str, template: &str) {
    let object = json!({ "apiVersion": "v1", "kind": "ConfigMap", "data": { "a": format!("{template}\n") } });
    world.release(name, &json!({ "values": { "objects": { name: object } } }).to_string());
}

/// 10,000 maps in some 250 bytes.
fn aliases() -> String {
    let level = |n| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(10));
    format!("a0: &a0 {{a: 1}}\n{}", (0..4).map(level).collect::<String>())
}

#[test]
fn charts_and_builds_that_grow_fail_by_name_within_the_limit() {
    let (site, before) = limited();
    let hoarding = r#"{{ $d := dict }}{{ range $i := 100000000 }}{{ $_ := set $d (toString $i) (repeat 10000 "x") }}{{ end }}"#;
    let document = format!("---\n{}{}", map("c{{ $i }}", "x"), aliases());
    let templates = [
        hoarding.to_owned(),
        format!("{{{{ range $i := 200 }}}}\n{document}{{{{ end }}}}"),
        format!("{}x: [{{{{ repeat 3000000 \"1,\" }}}}1]", map("long", "x")),
        // Each of its items is written after 400 spaces.
        format!(
            "{}x: {}[{{{{ repeat 100000 \"1,\" }}}}1]{}",
            map("deep", "x"),
            "{a: ".repeat(200),
            "}".repeat(200)
        ),
    ];
    let mut releases = Vec::new();
    for (index, template) in templates.iter().enumerate() {
        let version = format!("2.0.{index}");
        site.repository.publish_edited("objects", &version, |chart| {
            std::fs::write(chart.join("templates/configmap.yaml"), template).unwrap();
        });
        releases.extend((0..2).map(|copy| (format!("bad-{index}-{copy}"), version.clone())));
    }
    site.refresh_index();
    for (name, version) in &releases {
        site.release(name, &format!("chart: {{spec: {{version: {version}}}}}"));
    }
    let files: Vec<_> = (0..20)
        .map(|n| (format!("bad/{n}.yaml"), map(&format!("c{n}"), "x") + &aliases()))
        .collect();
    site.push(&files.iter().map(|(path, text)| (&**path, &**text)).collect::<Vec<_>>());
    let syncs = ["bad", "bad-too", "bad-again"];
    syncs.iter().for_each(|name| site.sync(name, "path: bad"));

    site.release("bystander", "chart: {spec: {version: 1.0.0}}");
    site.ready("bystander");
    site.synced("good");
    for (name, _) in &releases {
        assert_contains(&site.unready(name, "InstallFailed"), &[TOO_LARGE, "--memory-limit"]);
    }
    syncs
        .iter()
        .for_each(|name| assert_contains(&site.failed(name, "InsufficientMemory"), &[TOO_LARGE]));
    let taken = site.controller.peak_memory() - before;
    assert!(taken < LIMIT, "{} MiB", taken >> 20);
}

#[test]
fn aliases_in_values_and_crds_fail_by_name_within_the_limit() {
    let (site, before) = limited();
    site.repository.publish_edited("objects", "2.0.0", |chart| {
        std::fs::create_dir_all(chart.join("crds")).unwrap();
        for n in 0..200 {
            std::fs::write(chart.join(format!("crds/{n}.yaml")), map("c", "x") + &aliases())
                .unwrap();
        }
    });
    site.refresh_index();
    site.release("crds", "chart: {spec: {version: 2.0.0}}");
    let texts: Vec<_> =
        (0..30).map(|n| (format!("k{n}"), aliases().replace("a4:", &format!("k{n}:")))).collect();
    site.secret("values", &texts.iter().map(|(key, text)| (&**key, text)).collect::<Vec<_>>());
    let from: Vec<_> = texts
        .iter()
        .map(|(key, _)| json!({ "kind": "Secret", "name": "values", "valuesKey": key }))
        .collect();
    site.release(
        "values",
        &json!({ "chart": { "spec": { "version": "1.0.0" } }, "valuesFrom": from }).to_string(),
    );
    assert_contains(&site.unready("crds", "InstallFailed"), &[TOO_LARGE]);
    assert_contains(&site.unready("values", "InsufficientMemory"), &[TOO_LARGE]);
    let taken = site.controller.peak_memory() - before;
    assert!(taken < LIMIT, "{} MiB", taken >> 20);
}

#[test]
fn sources_with_large_files_take_turns_and_links_to_them_take_nothing() {
    let ((site, before), git) = (limited(), Git::serve());
    (0..50).for_each(|n| git.link(&format!("app/link-{n}"), "../dump-0"));
    let dumps: Vec<_> =
        (0..2).map(|n| (format!("dump-{n}"), n.to_string().repeat((30 + n) << 20))).collect();
    // Neither is stored as a delta of the other.
    git.commit(&[(".gitattributes", "dump-* -delta"), ("app/b.yaml", &map("b", "one"))]);
    std::fs::copy(git.folder().join(".gitattributes"), git.folder().join(".git/info/attributes"))
        .unwrap();
    git.commit(&dumps.iter().map(|(path, text)| (&**path, &**text)).collect::<Vec<_>>());
    let names = ["one", "two", "three", "four", "five"];
    names
        .iter()
        .for_each(|name| site.source("GitRepository", name, &format!("url: '{}'", git.url)));
    names.iter().for_each(|name| _ = site.fetched("GitRepository", name));
    site.sync("app", "sourceRef: {name: five}");
    site.fetched(crate::sync::KIND, "app");
    assert_eq!(site.note("b"), "one");
    let taken = site.controller.peak_memory() - before;
    assert!(taken < LIMIT, "{} MiB", taken >> 20);
    eventually("the memory to be given back", || (reserved(&site) < 1 << 20).then_some(()));
}

#[test]
fn slow_templates_give_their_workers_to_others() {
    let world = World::with_flags(&["--concurrent=1"]);
    let slow = ["slow", "slower"];
    for name in slow {
        release_running(&world, name, "{{ range 100000 }}{{ $_ := bcrypt `a` }}{{ end }}");
    }
    // Each render reserves a mebibyte to begin with.
    eventually("both to be rendering", || (reserved(&world) >= 2 << 20).then_some(()));
    world.release("bystander", "{}");
    world.ready("bystander");
    // Neither has had to reach its time limit first.
    slow.iter().for_each(|name| assert!(world.read(name).status()["failures"].is_null()));
}
