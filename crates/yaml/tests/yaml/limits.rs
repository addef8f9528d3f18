use pawl_yaml::{MAX_DEPTH, to_json};

fn assert_refused(text: &str, limit: &str) {
    let error = to_json(text.as_bytes()).unwrap_err();
    assert!(error.is_limit() && error.to_string().contains(limit), "{error}");
}

fn brackets(depth: usize, inner: &str) -> String {
    format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn depth_is_limited() {
    assert!(to_json(brackets(MAX_DEPTH, "").as_bytes()).is_ok());
    assert_refused(&brackets(MAX_DEPTH + 1, ""), "256 levels");
    for opener in ["[", "{a: ", "- ", "? ", "[a: "] {
        assert_refused(&opener.repeat(100_000), "256 levels");
    }
}

#[test]
fn aliases_count_towards_the_depth() {
    assert_refused(&format!("a: &a {}\nb: {}", brackets(200, ""), brackets(200, "*a")), "levels");
}

#[test]
fn alias_expansion_is_limited() {
    let levels = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    assert_refused(&format!("a0: &a0 x\n{}", levels.collect::<String>()), "32 MiB");
    let long = format!("a: &a {}\nb: [{}]", "x".repeat(1 << 20), "*a, ".repeat(40));
    assert_refused(&long, "32 MiB");
}

#[test]
fn an_anchor_cannot_contain_itself() {
    assert!(to_json(b"a: &a [*a]").unwrap_err().to_string().contains("contains itself"));
}
