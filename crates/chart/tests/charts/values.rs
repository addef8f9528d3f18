use pawl_chart::{Offline, SetKind, Values};
use serde_json::json;

use crate::fixture::{Fixture, SHOW_VALUES, assert_contains, listing, render};

fn yaml(text: &str) -> Values {
    Values::from_yaml(text.as_bytes()).unwrap()
}

#[test]
fn files_read_as_in_helm() {
    let fixture = Fixture::template(SHOW_VALUES);
    for text in [
        "",
        "# nothing but a comment",
        "\u{feff}a: 1\r\nb: |\r\n  x\r\n  z",
        "---\na: {b: 1, c: 2}\n--- # next\n\n---\na: {b: ~}\n",
        "a: 1\n...\nb: 2",
        "  a: 1\nb: 2",
        "big: 12345678901234567890\nzero: -0.0",
    ] {
        fixture.assert_renders_as_helm(text);
    }
    for text in ["- a", "a: 1\n--- b: 2", "a: 1\n---\nb: c: d", "a: .inf", "a:\n\tb: 1"] {
        assert!(fixture.helm(text.as_bytes(), &[]).is_err(), "{text}");
        let error = Values::from_yaml(text.as_bytes()).unwrap_err().to_string();
        assert_contains(&error, &format!("line {}:", text.lines().count()));
    }
}

#[test]
fn utf_16_reads_as_the_same_text() {
    let fixture = Fixture::template(SHOW_VALUES);
    let text = "\u{feff}a: é\r\nb: 2\r\n";
    let encode = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let expected = fixture.helm(&encode(u16::to_be_bytes), &[]).unwrap();
    for bytes in [encode(u16::to_be_bytes), encode(u16::to_le_bytes)] {
        let rendered =
            render(&fixture.load().unwrap(), &Values::from_yaml(&bytes).unwrap(), &Offline);
        assert_eq!(listing(&rendered.unwrap()), expected);
    }
}

#[test]
fn maps_merge_and_all_else_is_replaced() {
    let mut values = yaml("{m: {a: 1, b: 2}, l: [1, 2], s: {a: 1}}");
    values.merge(yaml("{m: {b: ~}, l: [3], s: text}"));
    assert_eq!(values.to_json(), json!({"m": {"a": 1, "b": null}, "l": [3], "s": "text"}));
}

#[test]
fn values_survive_storage() {
    let mut values = yaml("{whole: 2.0, half: 0.5}");
    values.set("int=9007199254740993", SetKind::Typed).unwrap();
    let stored = serde_json::to_string(&values).unwrap();
    assert_eq!(stored, r#"{"half":0.5,"int":9007199254740993,"whole":2}"#);
    assert_eq!(serde_json::from_str::<Values>(&stored).unwrap(), values);
    assert_ne!(yaml("whole: 2"), yaml("whole: '2'"));
    assert!(serde_json::from_str::<Values>("null").unwrap().is_empty());
}

#[test]
fn bad_expressions_are_refused_without_being_quoted() {
    let fixture = Fixture::new();
    let deep = format!("{}=hunter2", ["k"; 32].join("."));
    for expression in [
        "a=hunter2,hunter2",
        "a={hunter2",
        "a[x]=hunter2",
        "a[-1]=hunter2",
        "a[65537]=hunter2",
        "a[0]b=hunter2",
        "a=hunter2,a.b=1",
        "a=hunter2,a[0]=1",
        &deep,
    ] {
        assert!(fixture.helm(b"", &["--set", expression]).is_err(), "{expression}");
        let error = Values::default().set(expression, SetKind::Typed).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
    assert!(!format!("{:?}", yaml("password: hunter2")).contains("hunter2"));
}

#[test]
fn indexes_cannot_fill_memory() {
    let expression = format!("a{}=x", "[65536]".repeat(20));
    assert_contains(
        &Values::default().set(&expression, SetKind::Typed).unwrap_err().to_string(),
        "limit",
    );
}

#[test]
fn the_documents_of_a_charts_own_values_are_merged_as_in_helm() {
    for text in [
        "a: {b: 1}\na: {c: 2}\nbig: 12345678901234567890",
        "a: &a {x: 1, z: [1, {}]}\nb: {<<: *a, x: 2}",
        "a: {b: {c: 1}, d: 1}\n---\na: {b: {e: 2}, d: {f: 3}}\n---\n---\ng: 4",
        "a: {b: 1}\nc: {d: 1}\n---\na: text\nc: ~\n---\na: {e: 2}\n---\na: {f: 3}",
    ] {
        Fixture::template(SHOW_VALUES).file("values.yaml", text).assert_renders_as_helm("");
    }
}
