//! The spec's overlay, variables and decryption.

use std::process::Command;

use super::{KIND, Site, map, marked};
use crate::support::{assert_contains, yaml};

#[test]
fn the_spec_lays_patches_images_components_and_names_over_the_files() {
    let template = "{apiVersion: v1, kind: PodTemplate, metadata: {name: p}, template: {spec: {containers: [{name: a, image: web}]}}}";
    let site = Site::new(&[
        ("app/kustomization.yaml", "resources: [a.yaml, p.yaml]"),
        ("app/a.yaml", &map("a", "one")),
        ("app/p.yaml", template),
        (
            "part/kustomization.yaml",
            "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, resources: [b.yaml]}",
        ),
        ("part/b.yaml", &map("b", "part")),
    ]);
    let patch = "{target: {name: a}, patch: '[{op: replace, path: /data/note, value: patched}]'}";
    let rest = "components: [../part, ../absent], ignoreMissingComponents: true, namePrefix: x-, nameSuffix: -z";
    site.sync(
        "app",
        &format!("{{patches: [{patch}], images: [{{name: web, newTag: v2}}], {rest}}}"),
    );
    site.synced("app");
    assert_eq!([site.note("x-a-z"), site.note("x-b-z")], ["patched", "part"]);
    assert_eq!(
        site.get("PodTemplate", "x-p-z")["template"]["spec"]["containers"][0]["image"],
        "web:v2"
    );
}

#[test]
fn variables_come_from_the_spec_and_from_objects_that_are_watched() {
    let files = [
        map("a", "${one}-${two}-${three:=default}"),
        marked("b", "${one}", "substitute: disabled"),
    ];
    let site = Site::new(&[("app/all.yaml", &files.join("---\n"))]);
    let from = "[{kind: Secret, name: variables}, {kind: ConfigMap, name: absent, optional: true}]";
    site.sync(
        "app",
        &format!("postBuild: {{substitute: {{one: inline}}, substituteFrom: {from}}}"),
    );
    assert_contains(&site.failed("app", "BuildFailed"), &["/variables does not exist"]);
    site.apply("{apiVersion: v1, kind: Secret, metadata: {name: variables}, stringData: {one: lost, two: secret}}");
    site.synced("app");
    assert_eq!([site.note("a"), site.note("b")], ["inline-secret-default", "${one}"]);

    site.patch("Secret", "variables", "stringData: {two: not a label!}");
    site.until_object("ConfigMap", "a", |it| it.0["data"]["note"] == "inline-not a label!-default");
    site.push(&[(
        "app/c.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {a: '${two}'}}}",
    )]);
    let message = site.failed("app", "ReconciliationFailed");
    assert!(
        message.contains("***") && !(message + &site.controller.log()).contains("not a label!")
    );
}

#[test]
fn manifests_work_as_people_save_them() {
    let list = "{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {note: listed}}]}";
    let windows =
        format!("\u{feff}---\n# nothing\n---\n{}---\n", map("a", "windows")).replace('\n', "\r\n");
    let site = Site::new(&[
        ("app/a.yml", &windows),
        ("app/c.yaml", list),
        ("app/README.md", "# Not YAML: {"),
    ]);
    site.sync("app", "{}");
    site.synced("app");
    assert_eq!([site.note("a"), site.note("c")], ["windows", "listed"]);
}

#[test]
fn sops_files_are_decrypted_with_the_right_key_only() {
    let run = |command: &mut Command| {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    };
    let [key, other] = [(); 2].map(|()| run(&mut Command::new("age-keygen")));
    let recipient = key.split_whitespace().find(|word| word.starts_with("age1")).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let plain = folder.path().join("s.yaml");
    std::fs::write(
        &plain,
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: hidden}}",
    )
    .unwrap();
    let encrypted = run(Command::new("sops")
        .args(["-e", "--age", recipient, "--encrypted-regex", "^stringData$"])
        .arg(&plain));

    let site = Site::new(&[("app/s.yaml", &encrypted), ("app/a.yaml", &map("a", "one"))]);
    let store = |key: &str| {
        let secret = serde_json::json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "keys" }, "stringData": { "a.agekey": key } });
        site.try_apply(&secret).unwrap();
    };
    site.sync("app", "{}");
    assert_contains(&site.failed("app", "BuildFailed"), &["/s is encrypted"]);
    store(&other);
    site.sync("app", "decryption: {provider: sops, secretRef: {name: keys}}");
    assert_contains(&site.failed("app", "BuildFailed"), &["app/s.yaml:1"]);
    assert!(!site.exists("ConfigMap", "a"));
    store(&key);
    site.synced("app");
    assert_eq!(site.get("Secret", "s")["data"], yaml("a: aGlkZGVu"));
    assert!(
        !(site.get(KIND, "app").to_string() + &site.controller.log()).contains("AGE-SECRET-KEY")
    );
}
