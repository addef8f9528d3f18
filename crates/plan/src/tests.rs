use pawl_api::Key;
use pawl_base::redact::Redactor;
use pawl_cluster::ObjectId;
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fields::differences;
use crate::markdown::MOST_BYTES;
use crate::{Outlook, Plan, Transition};

fn add(plan: &mut Plan, name: &str, [before, after]: [Value; 2]) {
    let id = ObjectId::new("v1", "ConfigMap", Key::new("a", name));
    plan.add(
        Some(&id.clone()),
        Transition { id, before, after, outlook: Outlook::Unasked },
        [&Redactor::default(); 2],
    );
}

/// What is left of Markdown without its code blocks and code spans, by CommonMark's rules.
fn prose(page: &str) -> String {
    let (mut prose, mut fence) = (String::new(), None);
    for line in page.split(['\n', '\r']) {
        let ticks = |text: &str| text.len() - text.trim_start_matches('`').len();
        match (fence, ticks(line.trim_start())) {
            (Some(open), count) if count >= open => fence = None,
            (Some(_), _) => {}
            (None, count @ 3..) => fence = Some(count),
            (None, _) => {
                let (mut rest, mut open) = (line, None);
                while let Some(first) = rest.chars().next() {
                    match (ticks(rest), open) {
                        (0, None) => prose.push(first),
                        (count, None) => open = Some(count),
                        (count, Some(wanted)) if count == wanted => open = None,
                        _ => {}
                    }
                    rest = &rest[ticks(rest).max(first.len_utf8())..];
                }
                assert_eq!(open, None, "{line}");
            }
        }
    }
    assert_eq!(fence, None);
    prose
}

proptest! {
    #[test]
    fn a_manifests_text_stays_text(parts in prop::collection::vec(r"`{0,5}[\n\r\u{1b} ]?(@x|<x>|::x::)?", 0..8)) {
        let (mut plan, text) = (Plan::default(), parts.concat());
        add(&mut plan, &text, [json!({ "data": { "a": text } }), Value::Null]);
        add(&mut plan, "b", [json!({ "data": { "a": "" } }), json!({ "data": { "a": text, &text: [&text] } })]);
        let (prose, log) = (prose(&plan.markdown()), plan.text());
        prop_assert!(!prose.contains(['@', '<', '\u{1b}']) && !prose.contains("::"), "{prose}");
        prop_assert!(!log.contains(['\r', '\u{1b}']) && !log.lines().any(|it| it.trim().starts_with("::")), "{log}");
    }
}

#[test]
fn a_large_plan_fits_a_comment_and_keeps_its_dangers() {
    let mut plan = Plan::default();
    for number in 0..3000 {
        add(
            &mut plan,
            &format!("new-{number}"),
            [Value::Null, json!({ "data": { "a": "é".repeat(200) } })],
        );
        add(&mut plan, &format!("old-{number}"), [json!({}), Value::Null]);
    }
    let page = plan.markdown();
    assert!((MOST_BYTES - 2000..=MOST_BYTES).contains(&page.len()), "{}", page.len());
    let prose = prose(&page);
    assert!(
        ["3000 to create, 3000 to delete", "**Deletion:**", " more", "do not fit"]
            .iter()
            .all(|it| prose.contains(it))
    );
}

#[test]
fn list_items_are_matched_by_name_unless_their_order_changes() {
    let paths = |before: Value, after: Value| {
        Vec::from_iter(differences(&before, &after).into_iter().map(|it| it.path))
    };
    let [a, b, other_b] =
        [("a", 1), ("b", 1), ("b", 2)].map(|(name, value)| json!({ "name": name, "value": value }));
    assert_eq!(
        paths(json!({ "env": [b] }), json!({ "env": [a, other_b] })),
        ["env[name=a]", "env[name=b].value"]
    );
    assert_eq!(
        paths(json!({ "env": [a, b] }), json!({ "env": [b, a] })),
        ["env[0].name", "env[1].name"]
    );
    assert_eq!(paths(json!({ "a.b/c": [1] }), json!({ "a.b/c": [1, 2] })), [r#"["a.b/c"]"#]);
}
