//! Any text either runs or gives an error that can be printed, within the limits.
#![no_main]

use std::sync::{Arc, LazyLock};

use pawl_gotemplate::Param::{Any, Text};
use pawl_gotemplate::{Executor, Function, Functions, Limits, Result, Set, Template, json};

static HOST: &[Function] = &[
    Function::new("include", &[Text, Any], |x, a| {
        Ok(x.include(a.text(0), a.value(1).clone())?.into())
    }),
    Function::new("tpl", &[Text, Any], |x, a| Ok(x.render(a.text(0), a.value(1).clone())?.into())),
];
static FUNCTIONS: LazyLock<Functions> = LazyLock::new(|| Functions::new(HOST));

const DATA: &str = r#"{"v": {"one": 1, "text": "hello world", "list": ["a", 2, null, {"k": "v"}],
    "words": ["b", "a"], "map": {"a": 1, "b": {"c": 2, "d": [3]}}, "other": {"b": {}}, "empty": {}}}"#;

fn run(source: &[u8]) -> Result<Vec<u8>> {
    let mut set = Set::default();
    set.add("fuzz", Arc::new(Template::parse("fuzz", source, &FUNCTIONS)?));
    // Too few steps for a password hash or a certificate, which would slow the fuzzer to a crawl.
    let limits = Limits { steps: 50_000, memory: 8 << 20, ..Limits::default() };
    let mut executor = Executor::new(&set, &FUNCTIONS, limits);
    let data = json::decode(&DATA.into(), executor.budget())?;
    executor.execute("fuzz", data)
}

libfuzzer_sys::fuzz_target!(|source: &[u8]| {
    if let Err(error) = run(source) {
        assert!(!error.to_string().is_empty());
    }
});
