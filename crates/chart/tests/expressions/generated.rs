//! Seeded property tests: whatever is generated, pawl and `helm` agree.
//!
//! `PAWL_SEED` chooses other cases, and `PAWL_SCALE` multiplies their number.

use crate::generate::{FLOATS, Generator};
use crate::oracle;

const CASES: usize = 300;
/// Each of these costs a run of `helm`.
const REFUSED: usize = 8;

fn check(mut case: impl FnMut(&mut Generator) -> String) {
    let setting = |name| std::env::var(name).map_or(1, |text| text.parse::<usize>().unwrap());
    let (mut generator, scale) = (Generator(setting("PAWL_SEED") as u64), setting("PAWL_SCALE"));
    let cases: Vec<String> = (0..CASES * scale).map(|_| case(&mut generator)).collect();
    let outcomes = oracle::assert_agreement(
        &cases.iter().map(String::as_str).collect::<Vec<_>>(),
        REFUSED * scale,
    );
    let accepted = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
    assert!(accepted * 10 >= cases.len(), "only {accepted} cases ran to their end");
}

#[test]
fn nested_calls() {
    check(|g| format!("{{{{ {} }}}}|{{{{ {} }}}}", g.expression('a', 3), g.expression('s', 1)));
}

#[test]
fn printf_directives() {
    check(|g| {
        let mut call = || {
            let flags = g.pieces(&["+", "-", "#", " ", "0"], 3);
            let width = g.pick(&["", "", "1", "7", "12"]);
            let precision = g.pick(&["", "", ".", ".0", ".1", ".3", ".17"]);
            let verb = char::from(b"vvTtbcdoOqxXUeEfFgGs"[g.below(20)]);
            let operand =
                if g.below(3) == 0 { g.pick(FLOATS).to_owned() } else { g.expression('a', 0) };
            format!("{{{{ printf \"[%{flags}{width}{precision}{verb}]\" {operand} }}}}")
        };
        [call(), call(), call(), call()].concat()
    });
}

#[test]
fn malformed_printf_formats() {
    let pieces =
        ["%", "%", "%", "d", "s", "v", "*", ".", "[1]", "[2]", "[9]", "[", "]", "2", "-", "x"];
    check(|g| format!("{{{{ printf \"{}\" 2 \"a\" -3 }}}}", g.pieces(&pieces, 8)));
}

#[test]
fn regular_expressions() {
    let pattern = [
        "a", "b", "é", ".", "*", "+", "?", "|", "(", ")", "(a)", "(b|)", "(?i)", "(?:a*)", "(?m)",
        "[", "]", "[ab]", "[^a]", "-", "^", "$", "{", "}", "{2}", "{1,}", r"\w", r"\W", r"\s",
        r"\b", r"\.", r"\pL",
    ];
    check(|g| {
        let (pattern, text) = (
            g.pieces(&pattern, 5),
            g.pieces(&["a", "a", "b", "A", "é", " ", "\\n", "-", "{", "]"], 8),
        );
        format!(
            r#"{{{{ $p := `{pattern}` }}}}{{{{ $t := "{text}" }}}}{{{{ if regexMatch (print "|" $p) "" -}}}}
            {{{{ regexReplaceAll $p $t "<$0,$1>" }}}} {{{{ regexSplit $p $t {} | toJson }}}}{{{{ end }}}}"#,
            g.pick(&["-1", "-1", "1", "2", "3"]),
        )
    });
}

#[test]
fn version_ranges() {
    check(|g| {
        let mut range = String::new();
        for index in 0..=g.below(2) {
            range += if index > 0 { g.pick(&[" ", ", ", " || ", " - "]) } else { "" };
            range += g.pick(&["", "", "", "=", "!=", ">", "<", ">= ", "<=", "~", "^", "~>", "=<v"]);
            range += g.pick(&["0", "1", "1", "2", "*"]);
            range += &g.pieces(&[".0", ".1", ".2", ".x"], 2);
            range += g.pick(&["", "", "-0", "-b"]);
        }
        let versions = r#""0.0.0" "0.0.1" "0.1.0" "0.1.2-b" "1.0.0-a" "1.0.0" "1.0.2" "1.1.0-c" "1.1.1" "1.2.2" "2.0.0" "2.1.0-0""#;
        format!(
            r#"{{{{ range list {versions} }}}}{{{{ semverCompare "{range}" . }}}} {{{{ end }}}}"#
        )
    });
}

#[test]
fn time_layouts() {
    let pieces = [
        "2006", "06", "01", "1", "Jan", "January", "02", "2", "_2", "002", "Mon", "15", "03", "04",
        "05", "5", "PM", "MST", "Z07:00", "-0700", ".000", ".999", " ", " ", "-", ":", "T", "_",
    ];
    check(|g| {
        let (layout, unix) = (g.pieces(&pieces, 7), g.below(4_000_000_000));
        let zone = g.pick(&["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/St_Johns"]);
        format!(
            r#"{{{{ $text := dateInZone "{layout}" {unix} "{zone}" }}}}{{{{ $text }}}}|{{{{ toDate "{layout}" $text }}}}"#
        )
    });
}

#[test]
fn urls() {
    let pieces = [
        "/", "/", "a", "b.c", ":", ":80", "@", "?", "#", "%41", "%2f", "%", "é", " ", "[::1]", "=",
        "*", "+",
    ];
    check(|g| {
        let url = g.pick(&["", "http://", "http://", "s://", "//", "s:"]).to_owned()
            + &g.pieces(&pieces, 6);
        format!(r#"{{{{ urlParse "{url}" }}}} {{{{ urlParse "{url}" | urlJoin }}}}"#)
    });
}

#[test]
fn json_texts() {
    let pieces = [
        "[", "]", "{", "}", r#"{"a":"#, r#""b""#, "\"", ",", ",", ":", "1", "0", "-", ".5", "e2",
        "true", "null", " ", r"\", r"\u00e9",
    ];
    check(|g| format!("{{{{ fromJsonArray `[{}]` }}}}", g.pieces(&pieces, 6)));
}

#[test]
fn action_syntax() {
    let pieces = [
        " ",
        " ",
        " ",
        " ",
        " print ",
        " list ",
        "1",
        "-",
        ".",
        ".v",
        ".one",
        "$",
        "$x",
        " := ",
        " = ",
        "|",
        "(",
        ")",
        "\"a\"",
        "nil",
        "}}{{",
        " -}} {{- ",
        "\n",
        "e",
        ",",
    ];
    check(|g| {
        let (open, close) =
            [("", ""), ("print ", ""), ("if ", "a{{ end }}"), ("range ", "b{{ end }}")][g.below(4)];
        format!(
            "{{{{ $x := 2 }}}}{{{{ with dict \"v\" .v }}}}{{{{ $ = 3 }}}}{{{{ {open}{} }}}}{close}{{{{ end }}}}",
            g.pieces(&pieces, 5)
        )
    });
}
