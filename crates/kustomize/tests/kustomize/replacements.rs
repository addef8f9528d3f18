//! Copying fields between objects.

use crate::alone::OBJECTS;
use crate::tree::{Tree, same_for_each};

const SETTINGS: &str = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  version: 1.10
  address: a.test:80
  compact: '{"b": {"c": "old", "n": 1}, "a": "<"}'
  pretty: |
    {
      "list": [{"name": "a", "value": "old"}]
    }
"#;

#[test]
fn sources_and_targets() {
    let web = "select: {kind: Deployment}";
    let pod = "spec.template.spec";
    let texts = [
        ("{kind: Custom}".to_owned(), "select: {kind: Service}".to_owned()),
        ("{kind: ConfigMap, fieldPath: data.version}".into(), format!("{web}, fieldPaths: ['{pod}.containers.[name=app].image'], options: {{delimiter: ':', index: 1}}")),
        ("{kind: ConfigMap, fieldPath: data.address, options: {delimiter: ':', index: 1}}".into(), format!("{web}, fieldPaths: [spec.replicas, '{pod}.containers.0.env.*.value']")),
        ("{namespace: edge}".into(), format!("{web}, fieldPaths: ['{pod}.containers.*.image'], options: {{delimiter: /, index: -1}}")),
        ("{namespace: edge}".into(), format!("{web}, fieldPaths: ['{pod}.containers.[name=i].name', '{pod}.containers.0.args.[=b]'], options: {{delimiter: '-', index: 9}}")),
        ("{kind: Service, fieldPath: 'spec.ports.[name=https].port'}".into(), format!("{web}, options: {{create: true}}, fieldPaths: ['metadata.annotations.[a.test/port]', 'spec.a\\.b.0.c', '{pod}.containers.[name=side].env.[name=P].value']")),
        ("{kind: Service, fieldPath: spec.ports}".into(), format!("{web}, fieldPaths: [{pod}.tolerations, spec.ports], options: {{create: true}}")),
        ("{kind: Service, fieldPath: spec.ports.-.name}".into(), "select: {name: 'web.*'}, reject: [{kind: Service}, {labelSelector: tier=back}]".into()),
        ("{kind: Custom}".into(), "select: {kind: ConfigMap}, fieldPaths: [data.compact.b.c, 'data.pretty.list.[name=a].value']".into()),
    ];
    for (source, target) in texts {
        let text = format!("replacements: [{{source: {source}, targets: [{{{target}}}]}}]");
        same_for_each(&format!("{OBJECTS}---{SETTINGS}"), &[&text]);
    }
}

#[test]
fn from_files_and_after_renaming() {
    let one = "{source: {kind: Service, name: web}, targets: [{select: {name: web}, fieldPaths: [spec.peer], options: {create: true}}]}";
    for content in [one.to_owned(), format!("- {one}")] {
        let text =
            format!("namePrefix: p-\nreplacements: [{{path: r.yaml}}]\n== r.yaml\n{content}");
        same_for_each(OBJECTS, &[&text]);
    }
}

#[test]
fn inside_yaml_text_the_layout_is_kept() {
    let objects = r#"
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  port: "8080"
  config.yaml: |
    # About it all.
    zone: old # here
    quoted: "old"
    single: 'it''s'
    count: 1
    blank:

    server:
        # About the hosts.
        hosts:
            # The first.
            - name: a
              address: old
            - {name: b, address: old}
            - plain
        tags: [x, 'y']
        script: |
            one
              two
        empty: {}
"#;
    for (field, options) in [
        ("zone", ""),
        ("quoted", ""),
        ("count", ""),
        ("server.hosts.[name=a].address", ""),
        ("server.hosts.1.address", ""),
        ("server.tags.1", ""),
        ("server.new.deep", "create: true"),
    ] {
        let target = format!(
            "{{select: {{}}, fieldPaths: ['data.config\\.yaml.{field}'], options: {{{options}}}}}"
        );
        same_for_each(
            objects,
            &[&format!(
                "replacements: [{{source: {{kind: ConfigMap, fieldPath: data.port}}, targets: [{target}]}}]"
            )],
        );
    }
}

/// A build that copies `value` into the field `x` of the YAML in `text`.
fn into_text(text: &str, value: &str) -> (String, &'static str) {
    let data = serde_json::json!({ "value": value, "text": text });
    (
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {data}}}"),
        "replacements: [{source: {kind: ConfigMap, fieldPath: data.value}, targets: [{select: {}, fieldPaths: [data.text.x]}]}]",
    )
}

#[test]
fn inside_yaml_text_nothing_else_changes_its_meaning() {
    for (text, value) in [
        ("#cloud-config\n---\nx: old\n", "new"),
        ("script: |\n  run\n  # done\nx: old\n", "new"),
        ("u: \"a?b&c\"\nh: \"a, *b\"\nx: old\n", "new"),
        ("x: old\n", "yes"),
        ("x: old # why\rz: 1\r", "new"),
    ] {
        let (objects, replacement) = into_text(text, value);
        same_for_each(&objects, &[replacement]);
    }
    for text in ["pw: !secret db\nx: old", "k: !!binary aGk=\nx: old", "x: &v old\ne:\n  *v"] {
        let (objects, replacement) = into_text(text, "new");
        let tree = Tree::new(&format!("resources: [a.yaml]\n{replacement}\n== a.yaml\n{objects}"));
        assert!(tree.pawl().unwrap_err().contains("tags, aliases"), "{text}");
    }
}
