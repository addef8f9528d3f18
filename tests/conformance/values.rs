//! `values`, `valuesFrom`, and what templates can see of the cluster.

use serde_json::Value;

use crate::support::{World, assert_contains, yaml};

fn stored(world: &World, release: &str) -> Value {
    yaml(&world.run(&format!("helm get values {release} -o json")).stdout())
}

#[test]
fn values_merge_in_order_and_a_change_in_a_source_triggers() {
    let world = World::new();
    world.apply(
        r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {values.yaml: "\uFEFFm: {x: 1, y: 1}\r\nlist: [1, 2]\r\n", number: '7', quoted: '"7"', items: '{a,b}'}}
---
{apiVersion: v1, kind: Secret, metadata: {name: b}, stringData: {other: 'm: {y: 2, z: 2}'}}"#,
    );
    let from = "[{kind: ConfigMap, name: a}, {kind: Secret, name: b, valuesKey: other},
        {kind: ConfigMap, name: a, valuesKey: number, targetPath: 'set.list[1]'},
        {kind: ConfigMap, name: a, valuesKey: quoted, targetPath: 'set.a\\.b'},
        {kind: ConfigMap, name: a, valuesKey: items, targetPath: set.items},
        {kind: ConfigMap, name: a, valuesKey: absent, optional: true}, {kind: Secret, name: later, optional: true}]";
    world.release("app", &format!("{{valuesFrom: {from}, values: {{m: {{z: 3}}, list: [3]}}}}"));
    world.ready("app");
    assert_eq!(
        stored(&world, "app"),
        yaml(
            "{m: {x: 1, 'true': 2, z: 3}, list: [3], set: {list: [null, 7], a.b: '7', items: [a, b]}}"
        )
    );

    world.apply("{apiVersion: v1, kind: Secret, metadata: {name: later}, stringData: {values.yaml: 'note: late'}}");
    world.ready_at("app", 2);
    assert_eq!(world.note("app"), "late");
}

/// The expected results are helm-controller's.
#[test]
fn a_target_path_meets_inline_values_as_in_flux_and_a_surprise_is_reported() {
    let world = World::new();
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {v: path}}");
    let from = ["top", "nested.first", "nested.second", "list[0].key"]
        .map(|path| format!("{{kind: ConfigMap, name: a, valuesKey: v, targetPath: '{path}'}}"));
    let inline = "{top: inline, nested: {first: inline, second: inline}, list: [{key: inline}]}";
    world.release("all", &format!("{{valuesFrom: [{}], values: {inline}}}", from.join(", ")));
    world.release("one", &format!("{{valuesFrom: [{}], values: {inline}}}", from[1]));
    world.ready("all");
    world.ready("one");
    assert_eq!(
        stored(&world, "all"),
        yaml("{top: inline, nested: {first: inline, second: inline}, list: [{key: path}]}")
    );
    assert_eq!(stored(&world, "one")["nested"], yaml("{first: path, second: inline}"));
    assert_contains(&world.event("all", "ValuesOverridden"), &["targetPath nested.second"]);
}

#[test]
fn a_secrets_content_reaches_no_message() {
    let world = World::new();
    let secrets = "{brokers: 'a.net:9092,b.net:9092', bad.yaml: 'key: [swordfish', good.yaml: 'note: swordfish'}";
    world.apply(&format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: {secrets}}}"
    ));
    world.release(
        "commas",
        "valuesFrom: [{kind: Secret, name: s, valuesKey: brokers, targetPath: note}]",
    );
    world.release("syntax", "valuesFrom: [{kind: Secret, name: s, valuesKey: bad.yaml}]");
    world.release("missing", "valuesFrom: [{kind: Secret, name: s}]");
    let from = "valuesFrom: [{kind: Secret, name: s, valuesKey: good.yaml}]";
    world.release(
        "template",
        &format!("{{{from}, values: {{objects: {{a: {{b: '{{{{ fail .Values.note }}}}'}}}}}}}}"),
    );
    world.release("server", &format!("{{{from}, values: {{objects: {{a: {{apiVersion: v1, kind: Service, spec: {{type: '{{{{ .Values.note }}}}'}}}}}}}}}}"));
    assert_contains(&world.unready("commas", "ValuesError"), &["literal: true"]);
    assert_contains(&world.unready("syntax", "ValuesError"), &["key bad.yaml", "line"]);
    assert_contains(&world.unready("missing", "ValuesError"), &["key values.yaml", "no such key"]);
    assert_contains(&world.unready("template", "InstallFailed"), &["***"]);
    assert_contains(&world.unready("server", "InstallFailed"), &["spec.type", "***"]);
    world.event("server", "InstallFailed");
    let said = format!(
        "{:?}{:?}{}",
        world.list("HelmRelease"),
        world.list("Event"),
        world.controller.log()
    );
    assert!(!said.contains("swordfish") && !said.contains(".net"), "{said}");

    world.change("commas", "valuesFrom: [{kind: Secret, name: s, valuesKey: brokers, targetPath: note, literal: true}]");
    world.ready("commas");
    assert_eq!(world.note("commas"), "a.net:9092,b.net:9092");
}

#[test]
fn preserve_values_makes_exactly_one_upgrade() {
    let world = World::new();
    world.release("app", "{upgrade: {preserveValues: true}, values: {kept: old, note: first}}");
    world.ready("app");
    world.change("app", "values: {kept: null, note: second}");
    world.ready("app");
    world.nudge("app");
    assert_eq!(world.history("app"), "1 superseded, 2 deployed");
    assert_eq!(stored(&world, "app"), yaml("{kept: old, note: second}"));
}

#[test]
fn lookup_is_live_so_an_upgrade_keeps_a_generated_password() {
    let world = World::new();
    world.publish("password", "1.0.0");
    world.release("app", "chart: {spec: {chart: password}}");
    world.ready("app");
    let password = world.get("Secret", "app")["data"]["password"].clone();
    world.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: listed}}");
    world.request("HelmRelease", "app", &["forceAt"]);
    let secret = world.get("Secret", "app");
    assert_eq!(secret["data"]["password"], password);
    assert_contains(
        secret["metadata"]["annotations"]["config-maps"].as_str().unwrap(),
        &["ConfigMap/listed;"],
    );
}

#[test]
fn the_values_schema_is_enforced_with_remote_references_unless_switched_off() {
    let publish = |world: &World| {
        std::fs::write(world.repository.file("note.json"), r#"{"type": "string", "maxLength": 5}"#)
            .unwrap();
        let schema = format!(
            r#"{{"properties": {{"note": {{"$ref": "{}/note.json"}}}}}}"#,
            world.repository.url
        );
        world.repository.publish_edited("objects", "2.0.0", |chart| {
            std::fs::write(chart.join("values.schema.json"), schema).unwrap()
        });
        world.refresh_index();
    };
    let world = World::new();
    publish(&world);
    world.release("app", "values: {note: too long}");
    assert_contains(&world.unready("app", "InstallFailed"), &["schema", "note"]);
    world.change("app", "install: {disableSchemaValidation: true}");
    world.ready("app");
    world.change("app", "values: {note: still too long}");
    world.unready("app", "UpgradeFailed");
    world.change("app", "upgrade: {disableSchemaValidation: true}");
    world.ready("app");
    assert_eq!(
        world
            .repository
            .behaviour()
            .requests
            .iter()
            .filter(|(path, _)| path == "/note.json")
            .count(),
        1
    );
    let chart = world.repository.file("objects-2.0.0.tgz");
    assert_contains(
        &world.run(&format!("pawl template app {} --set note=sixsix", chart.display())).failure(),
        &["schema", "note"],
    );

    let closed = World::with_flags(&["--no-remote-schemas"]);
    publish(&closed);
    closed.release("app", "{}");
    assert_contains(&closed.unready("app", "InstallFailed"), &["note.json", "--no-remote-schemas"]);
}

#[test]
fn a_handlebars_chart_is_released_as_pawl_template_renders_it() {
    let world = World::new();
    world.publish("handlebars", "1.0.0");
    world.release("app", "{chart: {spec: {chart: handlebars}}, install: {disableWait: true}}");
    world.ready("app");
    let rendered = world
        .run(&format!(
            "pawl template app {} --no-hooks",
            crate::support::Repository::source("handlebars").display()
        ))
        .stdout();
    let objects: Vec<Value> = pawl_yaml::documents(rendered.as_bytes())
        .map(Result::unwrap)
        .filter(Value::is_object)
        .collect();
    assert!(!objects.is_empty());
    for object in objects {
        assert_eq!(
            world.get(
                object["kind"].as_str().unwrap(),
                object["metadata"]["name"].as_str().unwrap()
            )["data"],
            object["data"]
        );
    }
}
