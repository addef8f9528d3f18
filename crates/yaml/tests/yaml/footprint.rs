use pawl_yaml::{Style, footprint, to_json, to_string_with};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;

fn any_json() -> impl Strategy<Value = Value> {
    let text = "[a '\"\\\\\n\t\u{1}\u{85}é\u{2028}:#]{0,12}";
    let leaf = prop_oneof![text.prop_map(Value::from), any::<i64>().prop_map(Value::from)];
    leaf.prop_recursive(8, 40, 3, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_estimates_hold_for_what_is_written_and_read_back(value in any_json()) {
        let text = to_string_with(&value, Style::default().fold(false));
        prop_assert!(text.len() <= footprint::of_writing(&value), "{}", text);
        let read = to_json(text.as_bytes()).unwrap();
        prop_assert_eq!(footprint::of_documents(text.as_bytes()), footprint::of_value(&read));
    }
}

#[test]
fn aliases_count_each_time_and_reading_counts_the_largest_document() {
    let copies = |count| format!("a: &a [{}]\nb: [{}]", "x,".repeat(100), "*a,".repeat(count));
    let [few, many] = [9, 99].map(|count| footprint::of_documents(copies(count).as_bytes()));
    assert!(many > 9 * few, "{few} {many}");
    let (one, ten) = (copies(99), format!("---\n{}\n", copies(99)).repeat(10));
    assert!(footprint::of_reading(ten.as_bytes()) < 2 * footprint::of_reading(one.as_bytes()));
}
