//! The spec's overlay, variables and decryption.

use std::process::Command;

use super::{KIND, Site, map, marked};
use crate::support::{World, assert_contains, yaml};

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

pub(crate) const DECRYPTION: &str = "decryption: {provider: sops, secretRef: {name: keys}}";

/// An identity from the real `age-keygen`.
pub(crate) struct AgeKey(String);

impl AgeKey {
    pub(crate) fn new() -> Self {
        Self(output_of(&mut Command::new("age-keygen")))
    }

    /// By the real `sops`, in the format that the name tells. Of a manifest, only the data is encrypted.
    pub(crate) fn encrypt(&self, name: &str, text: &str) -> String {
        let recipient = self.0.split_whitespace().find(|word| word.starts_with("age1")).unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
        let mut sops = Command::new("sops");
        sops.args(["-e", "--age", recipient]).current_dir(&folder);
        if name.ends_with(".yaml") {
            sops.args(["--encrypted-regex", "^(data|stringData)$"]);
        }
        output_of(sops.arg(name))
    }

    /// As the Secret that [`DECRYPTION`] names.
    pub(crate) fn store(&self, site: &Site) {
        let secret = serde_json::json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "keys" }, "stringData": { "a.agekey": self.0 } });
        site.try_apply(&secret).unwrap();
    }
}

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn secret(data: &str) -> String {
    format!("{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {data}}}")
}

#[test]
fn sops_files_are_decrypted_with_the_right_key_only() {
    let [key, other] = [(); 2].map(|()| AgeKey::new());
    let encrypted = key.encrypt("s.yaml", &secret("{a: hidden}"));
    let site = Site::new(&[("app/s.yaml", &encrypted), ("app/a.yaml", &map("a", "one"))]);
    site.sync("app", "{}");
    assert_contains(&site.failed("app", "BuildFailed"), &["/s is encrypted"]);
    other.store(&site);
    site.sync("app", DECRYPTION);
    assert_contains(&site.failed("app", "BuildFailed"), &["app/s.yaml:1"]);
    assert!(!site.exists("ConfigMap", "a"));
    key.store(&site);
    site.synced("app");
    assert_eq!(site.get("Secret", "s")["data"], yaml("a: aGlkZGVu"));
    assert!(
        !(site.get(KIND, "app").to_string() + &site.controller.log()).contains("AGE-SECRET-KEY")
    );
}

#[test]
fn an_unset_variable_is_a_fault_even_when_the_last_one_goes() {
    let site = Site::new(&[("app/a.yaml", &map("a", "note${suffix}"))]);
    site.apply(
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: variables}, data: {suffix: -one}}",
    );
    site.sync(
        "app",
        "postBuild: {substituteFrom: [{kind: ConfigMap, name: variables, optional: true}]}",
    );
    site.synced("app");
    site.delete("ConfigMap", "variables");
    assert_contains(&site.failed("app", "BuildFailed"), &["app/a.yaml:1", "\"suffix\" is not set"]);
    site.sync("app", "postBuild: {substitute: {sufix: -two}}");
    assert_contains(&site.failed("app", "BuildFailed"), &["\"suffix\" is not set"]);
    assert_eq!(site.note("a"), "note-one");

    let world = World::with_flags(&["--feature-gates=StrictPostBuildSubstitutions=false"]);
    let lenient = Site::in_world(world, &[("app/a.yaml", &map("a", "note${suffix}"))]);
    lenient.sync("app", "postBuild: {substitute: {sufix: -two}}");
    lenient.synced("app");
    assert_eq!(lenient.note("a"), "note");
}

#[test]
fn an_encrypted_patch_or_a_generator_changes_an_encrypted_base() {
    let key = AgeKey::new();
    let base =
        "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {user: YXBw, token: YmFzZQ==}}";
    let patch = "{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {token: cHJvZA==}}";
    let overlay = |name: &str, change: &str| {
        format!("{{resources: [../base], namePrefix: {name}-, {change}}}")
    };
    let site = Site::new(&[
        ("base/kustomization.yaml", "resources: [s.yaml]"),
        ("base/s.yaml", &key.encrypt("s.yaml", base)),
        ("patch.yaml", &key.encrypt("s.yaml", patch)),
        ("s.env", &key.encrypt("s.env", "token=prod\n")),
        ("named/kustomization.yaml", &overlay("named", "patches: [{path: ../patch.yaml}]")),
        (
            "aimed/kustomization.yaml",
            &overlay("aimed", "patches: [{path: ../patch.yaml, target: {kind: Secret}}]"),
        ),
        ("old/kustomization.yaml", &overlay("old", "patchesStrategicMerge: [../patch.yaml]")),
        (
            "made/kustomization.yaml",
            &overlay("made", "secretGenerator: [{name: s, behavior: merge, envs: [../s.env]}]"),
        ),
    ]);
    key.store(&site);
    for name in ["named", "aimed", "old", "made"] {
        site.sync(name, DECRYPTION);
        site.synced(name);
        assert_eq!(
            site.get("Secret", &format!("{name}-s"))["data"],
            yaml("{user: YXBw, token: cHJvZA==}")
        );
    }
}

#[test]
fn ciphertext_never_replaces_a_secrets_data() {
    let key = AgeKey::new();
    let generator = |source: &str| {
        format!(
            "secretGenerator: [{{name: s, options: {{disableNameSuffixHash: true}}, {source}}}]"
        )
    };
    let binary = key.encrypt("token.txt", "new");
    let site = Site::new(&[
        ("envs/kustomization.yaml", &generator("envs: [s.env]")),
        ("envs/s.env", &key.encrypt("s.env", "token=new\n")),
        ("files/kustomization.yaml", &generator("files: [token=token.enc]")),
        ("files/token.enc", &binary),
        (
            "bare/s.yaml",
            key.encrypt("s.yaml", &secret("{token: new}")).split("sops:").next().unwrap(),
        ),
    ]);
    site.apply(&secret("{token: live}"));
    key.store(&site);
    for (name, spec) in [("envs", "{}"), ("files", "{}"), ("bare", DECRYPTION)] {
        site.sync(name, spec);
        assert_contains(&site.failed(name, "BuildFailed"), &["Secret/", "SOPS"]);
    }
    let object = secret(&serde_json::json!({ "token": binary }).to_string());
    site.release("app", &format!("values: {{objects: {{s: {object}}}}}"));
    assert_contains(&site.unready("app", "InstallFailed"), &["Secret/s holds SOPS ciphertext"]);
    assert_eq!(site.get("Secret", "s")["data"], yaml("token: bGl2ZQ=="));
}
