//! `values.schema.json`: JSON Schema, drafts 4 to 2020-12.
//!
//! A schema is as untrusted as a template, and a few references can make checking it take
//! exponential time. So it is interpreted here on a template's budget, with Go's regular expressions.

mod assertions;
mod check;
mod documents;
mod formats;
mod keywords;
mod uri;

use check::Checker;
use documents::Documents;
use pawl_gotemplate::{Budget, Executor, Limits, Map, Set, Value};

use crate::functions::FUNCTIONS;
use crate::tree::Tree;
use crate::{Error, Host, Limit, Offline, Values};

/// Why a schema cannot be applied.
enum Problem {
    Unusable(String),
    Remote { url: String, problem: String },
    Limit(Limit),
}

impl Problem {
    fn in_chart(self, chart: &str) -> Error {
        match (self, chart.to_owned()) {
            (Problem::Unusable(problem), chart) => Error::Schema { chart, problem },
            (Problem::Remote { url, problem }, chart) => {
                Error::RemoteSchema { chart, url, problem }
            }
            (Problem::Limit(limit), _) => limit.into(),
        }
    }
}

impl From<pawl_gotemplate::Error> for Problem {
    fn from(error: pawl_gotemplate::Error) -> Self {
        Self::Unusable(error.kind().to_string())
    }
}

/// Checks the values of a chart and of each subchart against their own schemas.
pub(crate) fn validate(
    tree: &Tree<'_>,
    values: &Map,
    host: &dyn Host,
    budget: Budget,
) -> Result<(), Error> {
    let no_templates = Set::default();
    let mut executor = Executor::with_budget(&no_templates, &FUNCTIONS, budget);
    let mut violations = Vec::new();
    let mut pending = vec![(tree, values.clone())];
    while let Some((tree, values)) = pending.pop() {
        let children = tree.children.iter().rev();
        pending.extend(
            children.filter_map(|child| Some((child, values.get(child.name())?.as_map()?.clone()))),
        );
        let Some(source) = &tree.chart.schema else { continue };
        let chart = tree.name();
        let checked = Documents::load(source, host, executor.budget()).and_then(|documents| {
            Checker::new(chart, &documents, &mut executor, &mut violations).run(&Value::Map(values))
        });
        checked.map_err(|problem| problem.in_chart(chart))?;
    }
    if violations.is_empty() { Ok(()) } else { Err(Error::Violations(violations)) }
}

/// How `document` breaks a JSON schema that refers to no other.
pub fn violations(schema: &str, document: &Values) -> Result<Vec<String>, Error> {
    let no_templates = Set::default();
    let mut executor = Executor::new(&no_templates, &FUNCTIONS, Limits::default());
    let (chart, mut violations) = ("the document", Vec::new());
    let checked =
        Documents::load(&schema.into(), &Offline, executor.budget()).and_then(|documents| {
            Checker::new(chart, &documents, &mut executor, &mut violations)
                .run(&Value::Map(crate::values::convert::from_json_map(&document.0)))
        });
    checked.map_err(|problem| problem.in_chart(chart)).map(|()| violations)
}

fn number(value: &Value) -> Option<f64> {
    match *value {
        Value::Float(number) => Some(number),
        Value::Int64(number) => Some(number as f64),
        _ => None,
    }
}

/// The items of a list, or else the value itself.
fn one_or_many(value: &Value) -> &[Value] {
    value.as_list().map_or(std::slice::from_ref(value), |items| items)
}
