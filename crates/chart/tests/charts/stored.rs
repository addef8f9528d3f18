//! The chart in a release record.

use pawl_chart::{Metadata, Values};
use serde_json::{Value, json};

use crate::fixture::Fixture;

fn without_times(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(without_times),
        Value::Object(map) => {
            map.retain(|key, _| !key.ends_with("modtime"));
            map.values_mut().for_each(without_times);
        }
        _ => {}
    }
}

#[test]
fn the_stored_chart_is_helms() {
    let metadata = "type: application\nhome: <h>\nsources: [s]\nicon: i\ndescription: d\nkeywords: [k]\n\
        appVersion: 2\nannotations: {a: b}\nkubeVersion: '*'\nmaintainers: [{name: m, url: u}]\n\
        deprecated: true\ndependencies:\n- {name: a, version: '*', alias: c, import-values: [e]}\n\
        - {name: b, version: '*', condition: b.enabled}";
    let fixture = Fixture::new()
        .chart("", metadata, "{big: 1000000, none: null, b: {enabled: false}}")
        .chart("charts/a/", "", "exports: {e: {imported: 1.5}}")
        .chart("charts/b/", "", "k: v")
        .file(
            "Chart.lock",
            "{generated: '2024-01-02T03:04:05.5Z', digest: x, dependencies: [{name: a}]}",
        )
        .file("values.schema.json", "{}")
        .file("README.md", "text");
    let output = std::process::Command::new("helm")
        .args(["install", "demo", "--dry-run=client", "-o", "json"])
        .arg(fixture.path())
        .output()
        .expect("these tests need Helm 4.2 as `helm` on PATH");
    let release = String::from_utf8(output.stdout).unwrap();
    let mut expected = serde_json::from_str::<Value>(&release).unwrap()["chart"].take();
    without_times(&mut expected);

    let stored = fixture.load().unwrap().stored(&Values::default(), None).unwrap();
    assert_eq!(serde_json::from_str::<Value>(stored.get()).unwrap(), expected);
    // Flux hashes the metadata, so its order and escapes count too.
    let (metadata, _) = stored.get().split_once(",\"lock\"").unwrap();
    assert!(release.contains(metadata), "{metadata}");
}

#[test]
fn the_version_can_be_replaced() {
    let stored =
        Fixture::new().load().unwrap().stored(&Values::default(), Some("1.0.0+a")).unwrap();
    assert!(stored.get().contains(r#""version":"1.0.0+a""#));
}

#[test]
fn metadata_is_read_tolerantly() {
    let json = json!({"name": "a", "appVersion": 1.5, "keywords": null, "home": null, "new": 1});
    let expected = Metadata { name: "a".into(), app_version: "1.5".into(), ..Metadata::default() };
    assert_eq!(serde_json::from_value::<Metadata>(json).unwrap(), expected);
}
