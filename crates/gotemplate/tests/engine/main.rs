//! What `helm` cannot judge: limits, error reports, the host's API and the contents of certificates.
//! Agreement with `helm` is tested in `pawl-chart`.
#![allow(clippy::unwrap_used, clippy::panic)]

mod certificates;
mod errors;
mod host;
mod limits;

use std::sync::Arc;

use pawl_gotemplate::Param::{Any, Text};
use pawl_gotemplate::{Executor, Function, Functions, Limits, Result, Set, Template, Value};

static HOST: &[Function] = &[
    Function::new("include", &[Text, Any], |x, a| {
        Ok(x.include(a.text(0), a.value(1).clone())?.into())
    }),
    Function::new("tpl", &[Text, Any], |x, a| Ok(x.render(a.text(0), a.value(1).clone())?.into())),
];

fn set_of(files: &[(&str, &str)], functions: &Functions) -> Result<Set> {
    let mut set = Set::default();
    for &(name, source) in files {
        set.add(name, Arc::new(Template::parse(name, source, functions)?));
    }
    Ok(set)
}

/// Runs the first of the files.
fn run(files: &[(&str, &str)], data: Value, limits: Limits) -> Result<String> {
    let functions = Functions::new(HOST);
    let set = set_of(files, &functions)?;
    let output = Executor::new(&set, &functions, limits).execute(files[0].0, data)?;
    Ok(String::from_utf8(output).unwrap())
}

fn render(source: &str) -> Result<String> {
    run(&[("test", source)], Value::Nil, Limits::default())
}
