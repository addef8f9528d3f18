//! An error says where it happened, shows the line, and lists the calls that led there.

use pawl_gotemplate::{Budget, ErrorKind, Limits, Value, json};

use crate::{render, run};

fn data(text: &str) -> Value {
    json::decode(&text.into(), &Budget::new(Limits::default())).unwrap()
}

#[test]
fn a_nil_pointer_names_the_value_to_set_and_the_include_chain() {
    let files = [
        ("pod.yaml", "kind: Pod\nimage: {{ include \"image\" .Values.sidecars }}"),
        (
            "_helpers.tpl",
            "{{ define \"image\" }}\n  {{- range . }}{{ template \"tag\" . }}{{ end }}\n{{ end }}",
        ),
        ("_tag.tpl", "{{ define \"tag\" }}\n  tag: {{ .image.tag | quote }}\n{{ end }}"),
    ];
    let values = data(r#"{"Values": {"sidecars": [{"image": {}}, {}]}}"#);
    let error = run(&files, values, Limits::default()).unwrap_err();
    let cause = "_tag.tpl:2:11: nil pointer evaluating interface {}.tag: .Values.sidecars[1].image is not set";
    let lines = [
        cause,
        "    tag: {{ .image.tag | quote }}",
        "            ^",
        "  included from _helpers.tpl:2:20",
        "  included from pod.yaml:2:11",
    ];
    assert_eq!(error.to_string(), lines.join("\n"));
    assert_eq!(format!("{error:#}"), cause);
}

#[test]
fn errors_point_at_their_cause() {
    for (source, expected) in [
        ("a\n{{ if 1 }}\nb", "test:2:4: parse error: unexpected EOF: this {{if}} has no {{end}}"),
        ("{{ 1 | nope }}", "test:1:8: parse error: function \"nope\" not defined"),
        ("a {{ print\n1", "test:1:3: parse error: unclosed action"),
        ("{{ print (div 1 0) }}", "test:1:11: error calling div: integer divide by zero"),
        ("{{ indent 1.5 \"a\" }}", "test:1:11: wrong type for value; expected int; got float64"),
        (
            "{{ $x := dict }}{{ $x.a.b }}",
            "test:1:20: nil pointer evaluating interface {}.b: $x.a is not set",
        ),
        ("{{ fail \"set a password\" }}", "test:1:4: set a password"),
        (
            "{{ until 99999999999 }}",
            "test:1:4: error calling until: exceeded the memory limit of 256 MiB",
        ),
    ] {
        assert_eq!(format!("{:#}", render(source).unwrap_err()), expected);
    }
}

#[test]
fn text_from_values_is_not_quoted_beyond_the_failing_action() {
    for action in ["{{ fail `no` }}", "{{ nope }}", "{{ ( }}"] {
        let values = Value::from(format!("password=hunter2 {action} token=hunter2"));
        let error = run(&[("test", "{{ tpl . . }}")], values, Limits::default()).unwrap_err();
        assert!(!error.to_string().contains("hunter2"), "{error}");
        let files: Vec<_> =
            error.trace().iter().map(|place| place.file().map(ToString::to_string)).collect();
        assert_eq!(files, [None, Some("test".to_owned())]);
    }
}

#[test]
fn runaway_recursion_gives_a_short_report() {
    let error =
        render(r#"{{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }}"#).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Limit(_)));
    let report = error.to_string();
    assert!(report.lines().count() < 20 && report.ends_with("included from test:1:47"), "{report}");
}

#[test]
fn a_huge_message_is_cut() {
    let error = render(r#"{{ fail (repeat 1000000 "€") }}"#).unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::Raised(text) if text.len() < 20_000 && text.ends_with("€..."))
    );
}
