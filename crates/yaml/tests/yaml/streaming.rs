use pawl_yaml::{PathSegment, Reader, Scalars, for_each_at_depth};

fn visits(text: &str, depth: usize, scalars: Scalars) -> Vec<String> {
    let mut seen = Vec::new();
    for_each_at_depth(text.as_bytes(), depth, scalars, |path, value| {
        let steps = path.iter().map(|segment| match segment {
            PathSegment::Key(key) => format!("/{key}"),
            PathSegment::Index(index) => format!("/{index}"),
        });
        seen.push(format!("{}={value}", steps.collect::<String>()));
    })
    .unwrap();
    seen
}

#[test]
fn an_index_comes_one_version_at_a_time() {
    let index =
        "apiVersion: v1\nentries:\n  a:\n  - {version: 1.10, urls: [u]}\n  - version:\n  b: []\n";
    assert_eq!(
        visits(index, 3, Scalars::AsWritten),
        [
            r#"/apiVersion="v1""#,
            r#"/entries/a/0={"urls":["u"],"version":"1.10"}"#,
            r#"/entries/a/1={"version":null}"#
        ]
    );
}

#[test]
fn anchors_outlive_the_values_that_held_them() {
    let text = "a:\n  x: [&n 1]\nb: &b\n  v: [*n]\nc: *b\nd: {<<: *b, w: 2}\n&k e: {f: *k}\n";
    assert_eq!(
        visits(text, 2, Scalars::Typed),
        ["/a/x=[1]", "/b/v=[1]", "/c/v=[1]", "/d/v=[1]", "/d/w=2", r#"/e/f="e""#]
    );
}

#[test]
fn depth_zero_is_the_document() {
    assert_eq!(visits("a: [1]", 0, Scalars::Typed), [r#"={"a":[1]}"#]);
    assert!(visits("", 0, Scalars::Typed).is_empty());
}

#[test]
fn a_shallow_reader_checks_everything_and_keeps_what_can_come_up() {
    let read = |text: &str| {
        let mut reader = Reader::new(text.as_bytes())?.down_to(2);
        reader.next_document().map(|root| root.unwrap().to_json(Scalars::Typed).to_string())
    };
    assert_eq!(read("a: {b: [1], c: 2}\nd: 3").unwrap(), r#"{"a":{"b":[],"c":2},"d":3}"#);
    assert_eq!(read("a: {<<: [{b: 1}]}").unwrap(), r#"{"a":{"b":1}}"#);
    assert!(read("a: {b: [&x [1]]}\nc: *x").unwrap().ends_with(r#""c":[1]}"#));
    for text in ["a: {b: [[.inf]]}", "a: {b: [{~: 1}]}", "a: {b: [{<<: [1]}]}"] {
        assert!(read(text).is_err(), "{text}");
    }
}
