//! Generated values and `--set` expressions, against Helm. `PROPTEST_CASES` scales the run.

use pawl_chart::{Offline, SetKind, Values};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Map, Value, json};

use crate::fixture::{Fixture, SHOW_VALUES, assert_same_lines, listing, render};

/// Batches of samples, each for one run of `helm`.
fn batches<S: Strategy>(strategy: S, size: usize) -> Vec<Vec<S::Value>> {
    let mut runner = TestRunner::deterministic();
    let mut sample = || strategy.new_tree(&mut runner).unwrap().current();
    let count = ProptestConfig::default().cases.div_ceil(128);
    (0..count).map(|_| (0..size).map(|_| sample()).collect()).collect()
}

/// Few keys, so that the layers of values collide.
fn table() -> impl Strategy<Value = Value> + Clone {
    fn of(values: impl Strategy<Value = Value> + Clone) -> impl Strategy<Value = Value> + Clone {
        btree_map(select(&["a", "b", "c d"][..]), values, 0..4).prop_map(|map| json!(map))
    }
    let leaves = json!([null, null, true, 0, 1.5, 1_000_000, "", "te\"x\nt", [], [1, "x"], [{"a": null}, {}], [[{"a": 1}]]]);
    of(select(leaves.as_array().unwrap().clone()).prop_recursive(3, 24, 3, of))
}

/// Values for a chart whose subchart is `mid`, whose own is `leaf`.
fn layer(subcharts: &'static [&'static str]) -> BoxedStrategy<Value> {
    let inner = subcharts.split_first().map_or(Just(Value::Null).boxed(), |(_, rest)| layer(rest));
    let with = move |(mut own, global, inner, flags): (Value, Value, Value, [bool; 2])| {
        if flags[0] {
            own["global"] = global;
        }
        if let (true, Some(name)) = (flags[1], subcharts.first()) {
            own[name] = inner;
        }
        own
    };
    (table(), table(), inner, any::<[bool; 2]>()).prop_map(with).boxed()
}

#[test]
fn values_are_merged_as_by_helm() {
    let imports = select(
        &[
            "[]",
            "[]",
            "[{child: a, parent: b}]",
            "[{child: a, parent: .}, {child: b, parent: a.b}]",
        ][..],
    );
    let family =
        (layer(&["mid", "leaf"]), layer(&["mid", "leaf"]), layer(&["leaf"]), layer(&[]), imports);
    for batch in batches(family, 100) {
        let needs = |name, imports| {
            format!("dependencies: [{{name: {name}, version: '*', import-values: {imports}}}]")
        };
        let (mut fixture, mut given) = (Fixture::new(), Map::new());
        for (index, (user, parent, mid, leaf, imports)) in batch.into_iter().enumerate() {
            let folder = format!("charts/case{index}/");
            fixture = fixture
                .chart(&folder, &needs("mid", imports), &parent.to_string())
                .chart(&format!("{folder}charts/mid/"), &needs("leaf", imports), &mid.to_string())
                .chart(&format!("{folder}charts/mid/charts/leaf/"), "", &leaf.to_string());
            given.insert(format!("case{index}"), user);
        }
        fixture.assert_renders_as_helm(&Value::Object(given).to_string());
    }
}

#[test]
fn values_are_converted_as_by_helm() {
    let source = "{{ range .Values.all }}{{ range list (toToml .) (toYaml .) (toYamlPretty .) }}\n\
        # {{ toJson . }}{{ end }}{{ end }}";
    for batch in batches(table(), 300) {
        Fixture::template(source).assert_renders_as_helm(&json!({"all": batch}).to_string());
    }
}

#[test]
fn set_expressions_apply_as_in_helm() {
    let steps = select(&[".a", ".b", "[0]", "[2]", "\\.c"][..]);
    let right = select(
        &[
            "",
            "x",
            "1",
            "-0",
            "+5",
            "007",
            "1.5",
            "TRUE",
            "null",
            "{}",
            "{1,b}",
            "a\\,b",
            "a=b",
            "[1]",
            "\"s\"",
            "{\"k\":1}",
            "é\\",
        ][..],
    );
    let assignment =
        (vec(steps, 0..4), right).prop_map(|(steps, right)| format!("{}={right}", steps.concat()));
    let source = format!(
        "{SHOW_VALUES}\n# {{{{ printf \"%#v\" .Values.AsMap | replace \"[]interface {{}}(nil)\" \"\" }}}}"
    );
    let fixture = Fixture::template(&source);
    let chart = fixture.load().unwrap();
    let kinds = [
        ("--set", SetKind::Typed),
        ("--set-string", SetKind::String),
        ("--set-json", SetKind::Json),
        ("--set-literal", SetKind::Literal),
    ];
    for batch in batches(vec(assignment, 1..4), 200) {
        for (flag, kind) in kinds {
            let (mut values, mut flags, mut refused) = (Values::default(), Vec::new(), Vec::new());
            for (index, assignments) in batch.iter().enumerate() {
                let keyed: Vec<_> =
                    assignments.iter().map(|rest| format!("k{index}{rest}")).collect();
                let expression = keyed.join(",");
                if Values::default().set(&expression, kind).is_ok() {
                    values.set(&expression, kind).unwrap();
                    flags.extend([flag.to_owned(), expression]);
                } else {
                    refused.push(expression);
                }
            }
            let expected = fixture.helm(b"", &flags.iter().map(String::as_str).collect::<Vec<_>>());
            let actual = listing(&render(&chart, &values, &Offline).unwrap());
            assert_same_lines(
                &actual.replace(",\"k", "\n"),
                &expected.unwrap().replace(",\"k", "\n"),
            );
            // Helm stops at the first bad expression, so each of these takes a run.
            for expression in refused.iter().take(4) {
                assert!(fixture.helm(b"", &[flag, expression]).is_err(), "{flag} {expression}");
            }
        }
    }
}
