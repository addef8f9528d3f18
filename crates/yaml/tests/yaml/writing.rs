use pawl_yaml::{KeyOrder, Style, to_json, to_string, to_string_with};
use serde_json::json;

#[test]
fn keys_are_in_natural_or_byte_order() {
    let value = json!({"a": 0, "a10": 0, "a2": 0, "B": 0, "_z": 0});
    assert_eq!(to_string(&value), "_z: 0\nB: 0\na: 0\na2: 0\na10: 0\n");
    let by_bytes = Style::default().key_order(KeyOrder::Bytes);
    assert_eq!(to_string_with(&value, by_bytes), "B: 0\n_z: 0\na: 0\na10: 0\na2: 0\n");
}

#[test]
fn folding_can_be_turned_off() {
    let text = ["word"; 30].join(" ");
    assert_eq!(to_string(&json!({"k": text})).lines().count(), 2);
    let unfolded = to_string_with(&json!({"k": text}), Style::default().fold(false));
    assert_eq!(unfolded, format!("k: {text}\n"));
}

#[test]
fn a_key_that_looks_like_a_merge_reads_back() {
    let value = json!({"<<": {"a": 1}});
    assert_eq!(to_json(to_string(&value).as_bytes()), Ok(value));
}
