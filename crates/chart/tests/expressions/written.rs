//! Cases written out in `cases/`, one a line. `!` marks one that must fail, `#` a comment, and `⏎`
//! stands for a line break. No expected output is stored: it is whatever `helm` prints.

use crate::oracle;

fn check(file: &str) {
    let lines: Vec<String> = file
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(|line| line.replace('⏎', "\n"))
        .collect();
    let cases: Vec<&str> =
        lines.iter().map(|line| line.strip_prefix("! ").unwrap_or(line)).collect();
    let outcomes = oracle::assert_agreement(&cases, usize::MAX);
    let mislabelled: Vec<_> = lines
        .iter()
        .zip(outcomes)
        .filter(|(line, outcome)| outcome.is_err() != line.starts_with("! "))
        .collect();
    assert!(mislabelled.is_empty(), "wrongly marked with or without `!`: {mislabelled:#?}");
}

macro_rules! case_files {
    ($($name:ident),*) => {
        const FILES: &[&str] = &[$(include_str!(concat!("cases/", stringify!($name), ".txt"))),*];
        $(
            #[test]
            fn $name() {
                check(include_str!(concat!("cases/", stringify!($name), ".txt")));
            }
        )*
    };
}

case_files!(collections, encodings, language, numbers, printing, strings, times);

#[test]
fn every_function_has_a_case() {
    let texts = FILES.iter().copied().chain([include_str!("unpredictable.rs")]);
    let words: std::collections::HashSet<&str> =
        texts.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && c != '_')).collect();
    let functions = pawl_gotemplate::Functions::new(&[]);
    let missing: Vec<_> = functions.names().filter(|name| !words.contains(name)).collect();
    assert!(missing.is_empty(), "no case calls {missing:?}");
}
