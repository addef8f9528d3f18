use pawl_yaml::{documents, to_json};
use serde_json::{Value, json};

fn read(text: &str) -> Value {
    to_json(text.as_bytes()).unwrap()
}

#[test]
fn scalars_are_yaml_1_1() {
    assert_eq!(
        read("[y, on, No, ~, 0644, 089, 0x1F, 1_000, 1.10, 1e3, 1:30, 2001-01-01, '1', !!str 1]"),
        json!([
            true,
            true,
            false,
            null,
            420,
            89,
            31,
            1000,
            1.1,
            1000,
            "1:30",
            "2001-01-01",
            "1",
            "1"
        ])
    );
}

#[test]
fn large_integers_stay_exact() {
    assert_eq!(read("[-9223372036854775808, 18446744073709551615]"), json!([i64::MIN, u64::MAX]));
}

#[test]
fn keys_become_strings_and_the_last_one_wins() {
    assert_eq!(read("{on: a, 1: b, 1.5: c, 1: d}"), json!({"true": "a", "1": "d", "1.5": "c"}));
}

#[test]
fn a_merge_overrides_earlier_keys_and_prefers_its_first_map() {
    let text = "a: &a {x: 1, w: 1}\nb: &b {x: 2, z: 2}\nc: {w: 0, <<: [*a, *b], z: 3}";
    assert_eq!(read(text)["c"], json!({"w": 1, "x": 1, "z": 3}));
}

#[test]
fn tags_and_directives_apply() {
    let text = "%YAML 1.1\n%TAG !s! tag:yaml.org,2002:\n---\n[!s!int '3', !!binary aGk=, !own 4]";
    assert_eq!(read(text), json!([3, "hi", "4"]));
}

#[test]
fn a_text_without_content_is_null() {
    for text in ["", "# only a comment", "---\n", "\u{feff}"] {
        assert_eq!(read(text), Value::Null, "{text:?}");
    }
}

#[test]
fn windows_encodings_read_alike() {
    let text = "\u{feff}a: |\r\n  é\r\n  😀\r\n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    for bytes in [text.as_bytes(), &utf16(u16::to_le_bytes), &utf16(u16::to_be_bytes)] {
        assert_eq!(to_json(bytes), Ok(json!({"a": "é\n😀\n"})));
    }
}

#[test]
fn documents_end_at_the_first_error() {
    let results: Vec<_> = documents(b"a: 1\n---\n---\n- b\n...\n---\n[\n---\nc: 1\n").collect();
    assert_eq!(results[..3], [Ok(json!({"a": 1})), Ok(Value::Null), Ok(json!(["b"]))]);
    assert!(matches!(results[3..], [Err(_)]));
}

#[test]
fn errors_give_the_line_and_never_the_text() {
    let cases: [(&[u8], _); 6] = [
        (b"a: 1\nb: hunter2: x\n", 2),
        (b"a:\n  - b\n hunter2: 1\n", 3),
        (b"a: 1\n\nb: *hunter2\n", 3),
        (b"a: 1\nb: !!int hunter2\n", 2),
        (b"a: 1\nb: hunter2\xff\n", 2),
        (b"a: 1\nb: hunter2\x1b\n", 2),
    ];
    for (text, line) in cases {
        let error = to_json(text).unwrap_err();
        assert_eq!(error.line(), line, "{error}");
        assert!(!error.to_string().contains("hunter2"), "{error}");
    }
}

#[test]
fn errors_name_causes_that_are_hard_to_see() {
    let cases = [
        ("a:\n\tb: 1", "not tabs"),
        ("a:\u{a0}1\nb: 2", "U+00A0"),
        ("```yaml\na: 1\n```", "Markdown"),
    ];
    for (text, hint) in cases {
        let error = to_json(text.as_bytes()).unwrap_err().to_string();
        assert!(error.contains(hint), "{error}");
    }
}
