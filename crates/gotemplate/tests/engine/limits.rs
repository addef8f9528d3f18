//! Hostile templates end in an error that names a limit, on a thread with an ordinary stack.

use std::rc::Rc;
use std::time::Duration;

use pawl_gotemplate::{ErrorKind, Limit, Limits, Map, Object, Result, Value};

use crate::{render, run};

const STEPS: u64 = 1_000_000;
const MEMORY: usize = 4 << 20;

/// `$big` is a string of 100 kB, `$wide` a list of 10,000 numbers, `$shared` a small value that
/// unfolds into 2^60 maps, and `$cyclic` a map that contains itself.
const PRELUDE: &str = r#"{{ $big := repeat 100000 "a" }}{{ $wide := until 10000 }}
    {{- $shared := dict }}{{ $twin := dict }}
    {{- range 60 }}{{ $shared = dict "a" $shared "b" $shared }}{{ $twin = dict "a" $twin "b" $twin }}{{ end }}
    {{- $cyclic := dict }}{{ $_ := set $cyclic "self" $cyclic }}"#;

fn limit_of(result: Result<String>) -> Option<Limit> {
    if let ErrorKind::Limit(limit) = result.err()?.kind() { Some(*limit) } else { None }
}

fn assert_stopped(limits: Limits, expected: Limit, sources: &[&str]) {
    for source in sources {
        let result = run(&[("test", &[PRELUDE, source].concat())], Value::Nil, limits);
        assert_eq!(limit_of(result), Some(expected), "{source}");
    }
}

#[test]
fn allocation_stops_at_the_memory_limit() {
    let sources = [
        "{{ until 9223372036854775807 }}",
        "{{ untilStep 9223372036854775807 -9223372036854775808 -1 }}",
        "{{ seq 1000000000000 }}",
        r#"{{ repeat 9223372036854775807 "ab" }}"#,
        r#"{{ indent 9223372036854775807 "a\nb" }}"#,
        "{{ randAlpha 1000000000000 }}",
        "{{ randBytes 1000000000000 }}",
        r#"{{ replace "" $big $big }}"#,
        r#"{{ regexReplaceAll "a" $big $big }}"#,
        r#"{{ regexReplaceAll "a+" $big (repeat 1000 "$0") }}"#,
        r#"{{ wrapWith 1 $big $big }}"#,
        "{{ join $big $wide }}",
        r#"{{ printf "%1000000d" $wide }}"#,
        r#"{{ printf (repeat 1000 "%[1]s") $big }}"#,
        r#"{{ split "" $big }}"#,
        r#"{{ $s := "a" }}{{ range 99 }}{{ $s = print $s $s }}{{ end }}"#,
        r#"{{ $s := "\\" }}{{ range 99 }}{{ $s = quote $s }}{{ end }}"#,
        "{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}",
        "{{ $l := list }}{{ range 1000000 }}{{ $l = list $l }}{{ end }}",
        "{{ $m := dict }}{{ range 1000000 }}{{ $_ := set $m (toString .) . }}{{ end }}",
        "{{ range 1000000 }}{{ $big }}{{ end }}",
        "{{ deepCopy $shared }}",
        "{{ toPrettyJson $shared }}",
        r#"{{ fromJson (print "[" (repeat 500000 "0,") "0]") }}"#,
        r#"{{ tpl (repeat 100000 "{{1}}") . }}"#,
    ];
    assert_stopped(Limits { memory: MEMORY, ..Limits::default() }, Limit::Memory(MEMORY), &sources);
}

#[test]
fn memory_that_was_freed_does_not_count() {
    let churn =
        r#"{{ range 200 }}{{ $_ := repeat 100000 "a" }}{{ $_ := until 5000 }}{{ end }}done"#;
    let limits = Limits { memory: MEMORY, ..Limits::default() };
    assert_eq!(run(&[("test", churn)], Value::Nil, limits).unwrap(), "done");
}

#[test]
fn work_stops_at_the_step_limit() {
    let sources = [
        "{{ range 9223372036854775807 }}{{ end }}",
        "{{ range $wide }}{{ range $wide }}{{ end }}{{ end }}",
        "{{ range $wide }}{{ $_ := sha256sum $big }}{{ end }}",
        "{{ range $wide }}{{ $_ := has -1 $wide }}{{ end }}",
        "{{ range $wide }}{{ $_ := append $wide 1 }}{{ end }}",
        "{{ uniq $wide }}",
        "{{ $shared }}",
        "{{ toJson $shared }}",
        "{{ deepEqual $shared $twin }}",
        "{{ merge $shared $twin }}",
        r#"{{ regexMatch "(a{1,30}){1,30}b" $big }}"#,
        r#"{{ define "t" }}{{ if . }}{{ template "t" (sub . 1) }}{{ template "t" (sub . 1) }}{{ end }}{{ end }}{{ template "t" 99 }}"#,
    ];
    assert_stopped(Limits { steps: STEPS, ..Limits::default() }, Limit::Steps(STEPS), &sources);
}

#[test]
fn a_render_that_has_no_time_left_stops() {
    let limits = Limits { time: Duration::ZERO, ..Limits::default() };
    assert_stopped(limits, Limit::Time(Duration::ZERO), &["{{ range 100000 }}{{ end }}"]);
}

#[test]
fn a_regular_expression_cannot_take_much_memory() {
    let sources = [
        r#"{{ regexMatch $big "a" }}"#,
        r#"{{ regexMatch `(?:\pL{1000}){1000}` "a" }}"#,
        r#"{{ regexReplaceAll (print (repeat 3000 "()") (repeat 40 "a{1000}")) "a" "$1" }}"#,
    ];
    assert_stopped(Limits::default(), Limit::PatternSize, &sources);
}

#[test]
fn endless_recursion_stops() {
    let sources = [
        r#"{{ define "t" }}{{ template "t" }}{{ end }}{{ template "t" }}"#,
        r#"{{ define "t" }}{{ if 1 }}{{ print (include "t" .) }}{{ end }}{{ end }}{{ template "t" }}"#,
        r#"{{ $t := "{{ tpl . . }}" }}{{ tpl $t $t }}"#,
    ];
    assert_stopped(Limits::default(), Limit::CallDepth(2000), &sources);

    let (open, close) = ("{{ if 1 }}".repeat(150), "{{ end }}".repeat(150));
    let nested = [
        r#"{{ define "t" }}"#,
        &open,
        r#"{{ template "t" }}"#,
        &close,
        r#"{{ end }}{{ template "t" }}"#,
    ];
    assert_eq!(limit_of(render(&nested.concat())), Some(Limit::Nesting(20_000)));
}

#[test]
fn walks_over_cyclic_and_deep_values_stop() {
    let sources = [
        "{{ $cyclic }}",
        "{{ toJson $cyclic }}",
        "{{ deepCopy $cyclic }}",
        r#"{{ $other := dict }}{{ $_ := set $other "self" $other }}{{ deepEqual $cyclic $other }}"#,
        r#"{{ $other := dict }}{{ $_ := set $other "self" $other }}{{ merge $cyclic $other }}"#,
        r#"{{ fromJson (repeat 100000 "[") }}"#,
    ];
    assert_stopped(Limits::default(), Limit::ValueDepth(256), &sources);
}

#[test]
fn the_parser_bounds_nesting_and_variables() {
    for source in ["{{ if 1 }}".repeat(100_000), ["{{ ", &"(".repeat(100_000)].concat()] {
        assert_eq!(limit_of(render(&source)), Some(Limit::Nesting(200)));
    }
    let declarations: String = (0..5000).map(|index| format!("{{{{ $v{index} := 1 }}}}")).collect();
    assert_eq!(limit_of(render(&declarations)), Some(Limit::Variables(4096)));
}

#[test]
fn long_flat_templates_meet_no_limit() {
    let branches =
        ["{{ if 0 }}", &"{{ else if 0 }}".repeat(20_000), "{{ else }}a{{ end }}"].concat();
    assert_eq!(render(&(branches + &"{{ $_ := 1 }}".repeat(20_000))).unwrap(), "a");
}

#[test]
fn a_deep_value_is_dropped_without_recursion() {
    let source =
        r#"{{ $v := 0 }}{{ range 100000 }}{{ $v = list (dict "a" $v "b" $v) }}{{ end }}done"#;
    assert_eq!(render(source).unwrap(), "done");
}

#[test]
fn cyclic_maps_are_freed_with_the_executor() {
    struct Witness;
    impl Object for Witness {
        fn type_name(&self) -> &'static str {
            "witness"
        }
    }

    for source in
        [r#"{{ $_ := set . "l" (list .) }}"#, r#"{{ $_ := merge . (dict "m" (dict "m" .)) }}"#]
    {
        let witness = Rc::new(Witness);
        let data = Map::from_iter([("witness", Value::Object(witness.clone()))]);
        run(&[("test", source)], data.into(), Limits::default()).unwrap();
        assert_eq!(Rc::strong_count(&witness), 1, "{source}");
    }
}
