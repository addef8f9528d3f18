//! Reading manifests and kustomizations, and the order of the result.

use crate::tree::{Tree, kustomize, same, same_for_each};

const HEAD: &str = "apiVersion: a.test/v1\nkind: Thing\nmetadata:\n  name: a\n";

pub(crate) const SCALARS: &str = "apiVersion: a.test/v1
kind: Thing
metadata:
  name: a
  labels: {number: 1, word: yes}
  annotations: {word: on, float: 1.10, bool: true, none: null, day: 2021-03-04, hex: 0x1f}
spec:
  words: [yes, No, y, off, 1:30, 1.2.3, '1', 0o9]
  on: True
  numbers: [0644, 0o17, 089, 1_000, 1e3, 1.0, 1.50, -.5]
  times: [2021-03-04, 2021-3-4 5:06:07.50, '2021-03-04', 2021-03-04T05:06:07-02:00]
  tagged: [!!str 1, !!int '2', !!binary aGk=]
  blank:
  nulls: {a: null, b: ~, c: }
  time: 2021-3-4 5:06:07.50
  zoned: 2021-03-04T05:06:07-02:00
  base: &base {a: 1, b: 1}
  merged: {a: 2, <<: [*base, {b: 3, c: 3}]}
  long: one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
  block: |
    first
      second
";

#[test]
fn scalars_mean_what_they_do_to_kustomize() {
    same_for_each(SCALARS, &[""]);
}

#[test]
fn folded_strings_change_as_in_kustomize() {
    let bodies = [
        "a\n  b\nc\n\nd\n\n  e",
        "a\n\n\nb\n",
        "  a\nb\n\nc\n\n\nd\n  e",
        "\na\n\tb",
        "a \n  b",
        "🙂\n  b",
    ];
    let mut text = HEAD.to_owned();
    for (index, body) in bodies.iter().enumerate() {
        for chomping in ["", "-", "+"] {
            text +=
                &format!("a{index}{chomping}: >2{chomping}\n  {}\n", body.replace('\n', "\n  "));
        }
    }
    let twice = "patches: [&p {target: {}, patch: '- {op: add, path: /b, value: 1}'}, *p]";
    same_for_each(&text, &["", twice]);
}

#[test]
fn files_as_people_save_them() {
    let text = format!("---\n# nothing\n---\n{HEAD}text: |\n  one\n  two\n---\n{{}}\n--- # last\n");
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    for text in [&text, &windows, "", HEAD.trim_end()] {
        Tree::new("\u{FEFF}resources:\r\n- a.yml\r").with("a.yml", text).assert_same();
    }
}

#[test]
fn lists_are_opened() {
    let item =
        |name: &str| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    let (a, b, c) = (item("a"), item("b"), item("c"));
    for objects in [
        format!("kind: List\nitems: [{b}, {{kind: ConfigMapList, items: [{a}]}}]\n---\n{c}"),
        format!("apiVersion: v1\nkind: List\nitems: [{b}, {a}]"),
        format!("kind: RoleList\nitems:\n---\n{a}"),
        "apiVersion: a.test/v1\nkind: AllowList\nmetadata: {name: a}".to_owned(),
    ] {
        same_for_each(&objects, &["sortOptions: {order: fifo}"]);
    }
}

#[test]
fn other_names_and_spellings_of_a_kustomization() {
    same(&format!(
        "bases: [one]\nresources: [two/]\nNameSpace: x\nimages:\ncrds: []\nmetadata: {{name: k}}
== one/kustomization.yml\nresources: [../shared/a.json]
== two/Kustomization\nresources: []
== shared/a.json\n{}",
        pawl_yaml::to_json(HEAD.as_bytes()).unwrap()
    ));
}

#[test]
fn order_and_local_objects() {
    let objects = [
        "admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: a}",
        "b.test/v1, kind: Alpha, metadata: {name: a}",
        "v1, kind: Pod, metadata: {name: a}",
        "a.test/v1, kind: Zulu, metadata: {name: a}",
        "v1, kind: Service, metadata: {name: b}",
        "v1, kind: Service, metadata: {name: c, namespace: x}",
        "v1, kind: Service, metadata: {name: d, namespace: x-y}",
        "a.test/v1, kind: Namespace, metadata: {name: a}",
        "v1, kind: Namespace, metadata: {name: x, annotations: {}}",
        "v1, kind: Secret, metadata: {name: a, annotations: {config.kubernetes.io/local-config: 'true'}}",
        "v1, kind: Secret, metadata: {name: b, annotations: {config.kubernetes.io/local-config: 'false'}}",
    ];
    same_for_each(
        &objects.map(|it| format!("{{apiVersion: {it}}}\n")).join("---\n"),
        &[
            "",
            "sortOptions: {order: fifo}",
            "sortOptions: {order: legacy}",
            "sortOptions: {order: legacy, legacySortOptions: {orderFirst: [Pod, Zulu], orderLast: [Service]}}",
        ],
    );
}

#[test]
fn a_linked_folder_is_where_it_really_is() {
    let tree =
        Tree::new("resources: [link]\n== deep/base/kustomization.yaml\nresources: [../a.yaml]");
    let folder = tree.with("deep/a.yaml", HEAD).on_disk();
    std::os::unix::fs::symlink("deep/base", folder.path().join("link")).unwrap();
    let objects =
        pawl_kustomize::build(&pawl_kustomize::Folder::confined(&folder).unwrap(), ".").unwrap();
    assert_eq!(Ok(pawl_kustomize::print(&objects)), kustomize(&folder));
    assert_eq!(objects[0].source.to_string(), "deep/a.yaml:1");
}
