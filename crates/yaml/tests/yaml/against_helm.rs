//! Generated texts and values must read and write as they do in Helm. `PROPTEST_CASES` scales the run.

use std::fs;
use std::process::Command;

use base64::prelude::*;
use pawl_yaml::Style;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

/// Pipes each input through a template pipeline, in one run of `helm`.
fn helm(pipeline: &str, inputs: &[Value]) -> Vec<String> {
    let chart = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(chart.path().join(name), text).unwrap();
    fs::create_dir(chart.path().join("templates")).unwrap();
    write("Chart.yaml", "{apiVersion: v2, name: oracle, version: 1.0.0}");
    for (index, batch) in inputs.chunks(1000).enumerate() {
        write(&format!("{index:06}.json"), &json!(batch).to_string());
    }
    write(
        "templates/results.yaml",
        &r#"{{ range .Files.Glob "*.json" }}{{ range toString . | fromJsonArray }}
#={{ . | PIPELINE | b64enc }}{{ end }}{{ end }}"#
            .replace("PIPELINE", pipeline),
    );
    let output = Command::new("helm").arg("template").arg(chart.path()).output();
    let output = output.expect("these tests need Helm 4.2 as `helm` on PATH");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let results: Vec<_> = (String::from_utf8(output.stdout).unwrap().lines())
        .filter_map(|line| line.strip_prefix("#="))
        .map(|line| String::from_utf8(BASE64_STANDARD.decode(line).unwrap()).unwrap())
        .collect();
    assert_eq!(results.len(), inputs.len());
    results
}

fn samples<S: Strategy>(strategy: S, per_case: u32) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    let count = ProptestConfig::default().cases * per_case;
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

fn joined(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    vec(select(pieces), 0..=most).prop_map(|pieces| pieces.concat())
}

#[rustfmt::skip]
const SYNTAX: &[&str] = &[
    "\n", "\n", "\n", "\n ", "\n  ", "\n  ", "\n    ", "\r\n", " ", " ", "\t", "a", "b c", "é", "k: ",
    "k: ", "\nm: ", "\n  n: ", "j:", ": ", ":", "- ", "\n- ", "\n  - ", "-", "? ", "?", ",", ", ", "[",
    "]", "{", "}", "[x, y]", "{p: q}", "#", " # c", "'", "''", "'s t'", "\"", "\"d\"", "\\", "\\n",
    "\\x41", "\\/", "|", "|\n  ", ">\n  ", "|-\n ", ">+\n  ", "|2\n   ", "&r ", "*r", "<<: ", "!!str ",
    "!!int ", "!t ", "! ", "1", "~", "yes", "---", "\n---\n", "\n...\n", "%", "@", "\u{85}", "\u{2028}",
];

#[rustfmt::skip]
const NUMERIC: &[&str] = &[
    "0", "0", "1", "7", "9", "12", "59", "-", "+", ".", ".", "_", "e", "E", "x", "o", "b", "f", ":",
    "inf", "2024-02-", "29", "2001-1-1", "T1:2:3", " 10:20:30", "Z", "+01:00", "9223372036854775807",
];

#[rustfmt::skip]
const PROSE: &[&str] = &[
    " ", " ", " ", "  ", "\n", "\n", "word", "a", "B", "é", "😀", ":", "#", "-", "?", "'", "\"", "\\",
    "\t", "\r", "[", "*", "y", "null", "---", "\u{1}", "\u{a0}", "\u{2028}", "\u{feff}", "<", "=",
    "some words that run on for quite a while", "some words that run on for quite a while ",
];

fn value() -> impl Strategy<Value = Value> {
    let text = || prop_oneof![joined(PROSE, 3), joined(PROSE, 14), joined(NUMERIC, 4)];
    let float = (-999..999, -12..25).prop_map(|(m, e)| format!("{m}e{e}").parse::<f64>().unwrap());
    let leaf = prop_oneof![
        1 => select(vec![json!(null), json!(true), json!(false)]),
        2 => float.prop_map(Value::from),
        8 => text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 12, 3, move |inner| {
        // Digits only end these keys: elsewhere Go's order is not transitive, and so not stable.
        let key = (joined(PROSE, 6), select(&["", "", "1", "2", "10"][..]));
        let map = btree_map(key.prop_map(|(text, digits)| text + digits), inner.clone(), 0..4);
        prop_oneof![vec(inner, 0..4).prop_map(Value::from), map.prop_map(|map| json!(map))]
    })
}

fn assert_none(mismatches: impl Iterator<Item = String>) {
    let mut mismatches: Vec<_> = mismatches.collect();
    mismatches.sort_by_key(String::len);
    let shortest = mismatches[..mismatches.len().min(15)].join("\n");
    assert!(mismatches.is_empty(), "{} mismatches, such as:\n{shortest}", mismatches.len());
}

fn assert_reads_as_helm(texts: Vec<String>) {
    let inputs: Vec<_> = texts.iter().map(|text| json!(text)).collect();
    let results = helm("fromYaml | toJson", &inputs);
    assert_none(texts.iter().zip(results).filter_map(|(text, result)| {
        let expected: Value = serde_json::from_str(&result).unwrap();
        let actual = pawl_yaml::to_json(text.as_bytes());
        let agrees = match (&actual, expected["Error"].as_str()) {
            (Ok(value), Some(error)) => !value.is_object() && error.contains("cannot unmarshal"),
            (Ok(value), None) => floats(value) == floats(&expected) || value.is_null(),
            (Err(ours), Some(theirs)) => {
                // Of several errors around a flow collection, go-yaml may report another first.
                !theirs.contains("yaml: line")
                    || text.contains(['[', '{'])
                    || theirs.ends_with(&ours.go_message())
            }
            (Err(_), None) => false,
        };
        (!agrees).then(|| format!("{text:?}\n  helm: {result}\n  ours: {actual:?}"))
    }));
}

/// Templates see every number as a float.
fn floats(value: &Value) -> Value {
    match value {
        Value::Number(number) => json!(number.as_f64()),
        Value::Array(items) => items.iter().map(floats).collect(),
        Value::Object(map) => map.iter().map(|(key, value)| (key, floats(value))).collect(),
        other => other.clone(),
    }
}

#[test]
fn fragments_of_syntax_read_as_in_helm() {
    let start =
        select(&["", "v: ", "v: ", "v:\n  ", "r: &r {z: 1}\nv: ", "v: \"", "v: [", "v: >\n  "][..]);
    let end = select(&["", "", "\n", "\"", "]"][..]);
    let text = (start, joined(SYNTAX, 8), end).prop_map(|(a, b, c)| format!("{a}{b}{c}"));
    assert_reads_as_helm(samples(text, 60));
}

#[test]
fn numbers_read_as_in_helm() {
    let text = (joined(NUMERIC, 5), any::<bool>()).prop_map(|(number, as_key)| {
        if as_key { format!("{number}: v") } else { format!("k: {number}") }
    });
    assert_reads_as_helm(samples(text, 20));
}

fn assert_writes_as_helm(function: &str, write: impl Fn(&Value) -> String, values: &[Value]) {
    assert_none(values.iter().zip(helm(function, values)).filter_map(|(value, expected)| {
        let actual = write(value);
        (actual.strip_suffix('\n').unwrap_or(&actual) != expected)
            .then(|| format!("{value}\n  helm: {expected:?}\n  ours: {actual:?}"))
    }));
}

fn documents() -> Vec<Value> {
    samples(value().prop_filter("nil cannot be piped", |value| !value.is_null()), 10)
}

#[test]
fn values_are_written_as_by_to_yaml() {
    let mut values = documents();
    // Only Go leaves this key unquoted.
    values.retain(|value| !value.to_string().contains("\"<<\":"));
    assert_writes_as_helm("toYaml", pawl_yaml::to_string, &values);
}

#[test]
fn values_are_written_as_by_to_yaml_pretty() {
    // Helm hands go-yaml v3 floats, which a JSON value would show as integers.
    fn has_number(value: &Value) -> bool {
        match value {
            Value::Array(items) => items.iter().any(has_number),
            Value::Object(map) => map.values().any(has_number),
            other => other.is_number(),
        }
    }
    let mut values = documents();
    values.retain(|value| !has_number(value) && !value.to_string().contains("\"<<\":"));
    let write = |value: &Value| pawl_yaml::to_string_with(value, Style::PRETTY);
    assert_writes_as_helm("toYamlPretty", write, &values);
}

#[test]
fn values_are_written_as_by_to_json() {
    let write = |value: &Value| String::from_utf8(pawl_yaml::json::to_vec(value).unwrap()).unwrap();
    assert_writes_as_helm("toJson", write, &documents());
}

#[test]
fn what_is_written_reads_back() {
    for style in [Style::default(), Style::default().fold(false)] {
        assert_none(documents().iter().filter_map(|value| {
            let text = pawl_yaml::to_string_with(value, style);
            let read = pawl_yaml::to_json(text.as_bytes());
            (read.as_ref().map(floats) != Ok(floats(value))).then(|| format!("{text:?}: {read:?}"))
        }));
    }
}
