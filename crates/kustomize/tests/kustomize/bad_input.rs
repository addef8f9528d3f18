//! What fails, where it is said to, and the limits.

use pawl_kustomize::{Folder, build};

use crate::tree::Tree;

const THING: &str =
    "{apiVersion: v1, kind: Thing, metadata: {name: a}, spec: {n: 1, text: 'a: b'}}";

fn with_thing(text: &str) -> Tree {
    Tree::new(&format!("resources: [a.yaml]\n{text}\n== a.yaml\n{THING}"))
}

#[track_caller]
fn assert_fails(tree: &Tree, start: &str) {
    let message = tree.pawl().unwrap_err();
    assert!(message.starts_with(start), "{message}");
    assert!(!message.contains("hunter2"), "{message}");
}

#[test]
fn what_kustomize_refuses_is_refused_with_its_place() {
    for (text, start) in [
        ("bases:\n- gone.yaml", "kustomization.yaml:3: cannot read gone.yaml: it does not exist"),
        ("bases: [b.yaml]\n== b.yaml\na: 1\nb: [hunter2", "b.yaml:3: did not find expected"),
        ("bases: [b.yaml]\n== b.yaml\na: 1\nb: 2\na: 3", "b.yaml:3: the key \"a\" is given twice"),
        (
            "bases: [b.yaml]\n== b.yaml\n---\n\nvalue: hunter2",
            "b.yaml:3: this is no Kubernetes object",
        ),
        ("bases: [b.yaml]\n== b.yaml\nkind: Pod", "b.yaml:1: Pod: it has no metadata.name"),
        (
            &format!("bases: [b.yaml]\n== b.yaml\n\n{THING}"),
            "b.yaml:2: Thing/a is already defined at a.yaml:1",
        ),
        ("bases: [b]\n== b/c.yaml\n", "kustomization.yaml:2: b has no kustomization.yaml"),
        (
            "bases: [b]\n== b/kustomization.yaml\nkind: Kustomization",
            "b/kustomization.yaml:1: it is empty",
        ),
        (
            "bases: [b]\n== b/kustomization.yaml\nbases: [..]",
            "b/kustomization.yaml:1: . includes itself",
        ),
        (
            "components: [b]\n== b/Kustomization\nbases: []",
            "kustomization.yaml:2: b is a Kustomization, and a Component",
        ),
        ("== kustomization.yml\nbases: []", ".: . has more than one kustomization file"),
        (
            "apiVersion: v1",
            "kustomization.yaml:2: apiVersion: expected kustomize.config.k8s.io/v1beta1",
        ),
        ("images:\n- name: a\n  tag: b", "kustomization.yaml:4: unknown field \"tag\""),
        (
            "images:\n- name: a\n  newTag: 1.10",
            "kustomization.yaml:4: newTag: expected a string (put",
        ),
        (
            "secretGenerator:\n- literals: hunter2",
            "kustomization.yaml:3: literals: expected a sequence",
        ),
        (
            "secretGenerator:\n- {name: a, literals: [hunter2]}",
            "kustomization.yaml:3: a literal must be key=value",
        ),
        (
            "secretGenerator:\n- {name: a, literals: [a=1, a=hunter2]}",
            "kustomization.yaml:3: the key \"a\" is given twice",
        ),
        (
            "secretGenerator:\n- {name: a, behavior: merge}",
            "kustomization.yaml:3: no object matches Secret/a",
        ),
        ("secretGenerator:\n- name: a\n- name: a", "kustomization.yaml:4: Secret/a: it exists"),
        ("replicas: [{name: a, count: 1}]", "kustomization.yaml:2: no object matches a"),
        ("patches:\n- path: p.yaml\n== p.yaml\n\n\ta: b", "p.yaml:2: found character"),
        (
            "patches:\n- patch: '{kind: Pod, metadata: {name: a}}'",
            "kustomization.yaml:3: no object matches Pod/a",
        ),
        (
            "patches:\n- target: {name: a}\n  patch: '- {op: add, path: /a/b, value: hunter2}'",
            "kustomization.yaml:3: Thing/a: add /a/b: path is invalid",
        ),
        (
            "patches:\n- target: {name: a}\n  patch: '{kind: A, metadata: {name: a}, spec: [hunter2]}'",
            "kustomization.yaml:3: Thing/a: spec: the patch has another type",
        ),
        (
            "replacements: [{sourceValue: hunter2, targets: [{select: {}, fieldPaths: [spec.n]}]}]",
            "kustomization.yaml:2: Thing/a: spec.n: the new value is not of the field's type",
        ),
        (
            "replacements: [{sourceValue: a, targets: [{select: {}, fieldPaths: [spec.gone]}]}]",
            "kustomization.yaml:2: Thing/a: spec.gone: there is no such field",
        ),
        ("sortOptions: {order: random}", "kustomization.yaml:2: order: unknown variant"),
    ] {
        let tree = with_thing(text);
        assert!(tree.kustomize().is_err(), "{text}");
        assert_fails(&tree, start);
    }
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    for (text, name) in [
        ("helmCharts: [{name: a}]", "the field helmCharts"),
        ("crds: [a.yaml]", "the field crds"),
        ("validators: [a.yaml]", "the field validators"),
        (
            "bases: ['https://me:hunter2@a.test/b?token=hunter2']",
            "a remote file or base (a.test/b)",
        ),
        ("components: ['github.com/b/c/d']", "a remote file or base (github.com/b/c/d)"),
        (
            "bases: ['git@a.test:b/c']",
            "a remote base that is not at an http or https URL (a.test:b/c)",
        ),
        (
            "generators: ['{apiVersion: a.test/v1, kind: Mine, metadata: {name: a}}']",
            "the plugin Mine (a.test/v1)",
        ),
        (
            "transformers: ['{apiVersion: builtin, kind: HashTransformer, metadata: {name: a}}']",
            "the plugin HashTransformer (builtin)",
        ),
    ] {
        assert_eq!(
            with_thing(text).pawl(),
            Err(format!("kustomization.yaml:2: {name} is not supported"))
        );
    }
}

#[test]
fn an_item_without_its_merge_key_costs_no_other_item() {
    let pod = |volumes| {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: a}}, spec: {{volumes: [{volumes}]}}}}"
        )
    };
    let patched = |old, new| {
        Tree::new(&format!(
            "resources: [a.yaml]\npatches: [{{patch: '{}'}}]\n== a.yaml\n{}",
            pod(new),
            pod(old)
        ))
    };
    assert_fails(
        &patched("{name: a}", "{nfs: a}"),
        "kustomization.yaml:2: Pod/a: volumes: an item of the patch lacks",
    );
    assert_fails(&patched("", "{nfs: a}, {nfs: b}"), "kustomization.yaml:2: Pod/a: volumes: ");
    let kept = patched("{nfs: a}, {name: a}", "{name: b}").pawl().unwrap();
    assert!(kept.ends_with("  - name: b\n  - name: a\n  - nfs: a\n"), "{kept}");
}

#[test]
fn no_path_and_no_link_leaves_a_confined_folder() {
    let outer =
        Tree::new("resources: [a.yaml]").with("a.yaml", THING).with("root/.keep", "").on_disk();
    let root = outer.path().join("root");
    std::os::unix::fs::symlink("../a.yaml", root.join("file.yaml")).unwrap();
    std::os::unix::fs::symlink("..", root.join("up")).unwrap();
    let absolute = outer.path().join("a.yaml");
    for path in
        ["../a.yaml", "sub/../../a.yaml", "file.yaml", "up/a.yaml", absolute.to_str().unwrap()]
    {
        for text in [
            format!("resources: [{path}]"),
            format!("secretGenerator: [{{name: a, files: [{path}]}}]"),
        ] {
            std::fs::write(root.join("kustomization.yaml"), &text).unwrap();
            let error = build(&Folder::confined(&root).unwrap(), ".").unwrap_err().to_string();
            assert!(error.ends_with("it is outside the source"), "{text}: {error}");
            assert_eq!(build(&Folder::unconfined(&root).unwrap(), ".").unwrap().len(), 1);
        }
    }
    assert!(build(&Folder::confined(&root).unwrap(), "..").is_err());
    assert_fails(
        &Tree::new("resources: [../a.yaml]"),
        "kustomization.yaml:1: cannot read ../a.yaml: it is outside",
    );
}

#[test]
fn nesting_is_limited() {
    let chain = |length: usize| {
        let link = |at| format!("== {at}/kustomization.yaml\nresources: [../{}]\n", at + 1);
        let links: String = (1..length).map(link).collect();
        Tree::new(&format!(
            "resources: ['1']\n{links}== {length}/kustomization.yaml\nresources: []"
        ))
    };
    assert_eq!(chain(63).pawl(), Ok(String::new()));
    assert_fails(&chain(64), "63/kustomization.yaml:1: the build is past its limit of 64 nested");
}

#[test]
fn growth_is_limited() {
    let patch = |operations: String| {
        with_thing(&format!("patches: [{{target: {{}}, patch: '[{operations}]'}}]"))
    };
    let past = "kustomization.yaml:2: Thing/a: the build is past its limit of";
    let deeper = "{op: copy, from: /spec, path: /spec/n},".repeat(300);
    assert_fails(&patch(deeper), &format!("{past} 256 levels"));
    let large = format!("{{op: add, path: /a, value: {}}},", "x".repeat(1 << 20));
    let copies = "{op: copy, from: /a, path: /b},".repeat(520);
    assert_fails(&patch(large + &copies), &format!("{past} 512 MiB"));
}

#[test]
fn the_deepest_object_fits_the_stack() {
    let deep = format!("{}1{}", "{a: ".repeat(250), "}".repeat(250));
    let object = format!("{{apiVersion: v1, kind: Thing, metadata: {{name: a}}, deep: {deep}}}");
    let patches = format!(
        "patches: [{{patch: '{object}'}}, {{target: {{}}, patch: '- {{op: remove, path: /spec}}'}}]"
    );
    let built = with_thing(&format!("{patches}\nimages: [{{name: a}}]")).pawl().unwrap();
    assert_eq!(built.matches(" a:").count(), 250);
}
