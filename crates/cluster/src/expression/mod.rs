//! CEL expressions that judge objects.

mod cost;
mod lists;
mod sets;
mod shape;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, ExecutionError, Program, extensions};
use pawl_base::{ReconcileError, without_stalling_others};
use serde_json::Value;

use cost::MOST_STEPS;

const LONGEST: usize = 4096;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    // Adding an extension fails only if a name is declared twice, which the tests would catch.
    _ = environment.add_extension(extensions::strings);
    _ = environment.add_extension(extensions::encoders);
    _ = environment.add_extension(lists::extension);
    _ = environment.add_extension(sets::extension);
    Arc::new(environment)
});

#[derive(Clone)]
pub struct Expression {
    program: Arc<Program>,
    source: Arc<str>,
}

/// No variant quotes the input, which may be a Secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("it is longer than the limit of {LONGEST} bytes")]
    TooLong,
    #[error("{0}")]
    Syntax(String),
    #[error("it may take more than the limit of {MOST_STEPS} steps")]
    TooCostly,
    #[error("the result is not true or false")]
    NotBoolean,
    #[error("the result is not a text, a number, a truth value, or a list or map of these")]
    NotJson,
    #[error("No such key: {0}")]
    NoSuchKey(Arc<String>),
    #[error("a key that it computes does not exist")]
    NoComputedKey,
    #[error("Undeclared reference to '{0}'")]
    Undeclared(Arc<String>),
    #[error("an operation does not fit its operands")]
    Operands,
}

impl Expression {
    pub fn of_field(field: &str, source: &str) -> Result<Self, ReconcileError> {
        Self::compile(source).map_err(|cause| {
            ReconcileError::stalled(
                "InvalidCELExpression",
                format!("{field} is not valid CEL: {cause}"),
            )
        })
    }

    pub fn of_optional(field: &str, source: Option<&str>) -> Result<Option<Self>, ReconcileError> {
        source.filter(|it| !it.is_empty()).map(|it| Self::of_field(field, it)).transpose()
    }

    fn compile(source: &str) -> Result<Self, Error> {
        if source.len() > LONGEST {
            return Err(Error::TooLong);
        }
        without_stalling_others(|| {
            let program =
                ENVIRONMENT.compile(source).map_err(|it| Error::Syntax(it.to_string()))?;
            // Reject early: an expression that is too costly for an empty input is too costly for any input.
            cost::estimate(program.expression(), &Value::Null).ok_or(Error::TooCostly)?;
            Ok(Self { program: Arc::new(program), source: source.into() })
        })
    }

    /// Each field of `variables` is a variable.
    pub fn holds(&self, variables: &Value) -> Result<bool, Error> {
        match self.execute(variables)? {
            cel::Value::Bool(result) => Ok(result),
            _ => Err(Error::NotBoolean),
        }
    }

    /// Like `holds`, for any result that JSON can express.
    pub fn value(&self, variables: &Value) -> Result<Value, Error> {
        to_json(&self.execute(variables)?).ok_or(Error::NotJson)
    }

    fn execute(&self, variables: &Value) -> Result<cel::Value, Error> {
        without_stalling_others(|| {
            cost::estimate(self.program.expression(), variables).ok_or(Error::TooCostly)?;
            match self.program.execute(&context(variables)) {
                Ok(result) => Ok(result),
                Err(ExecutionError::NoSuchKey(key)) if self.spells(&key) => {
                    Err(Error::NoSuchKey(key))
                }
                Err(ExecutionError::NoSuchKey(_)) => Err(Error::NoComputedKey),
                Err(ExecutionError::UndeclaredReference(name)) => Err(Error::Undeclared(name)),
                Err(_) => Err(Error::Operands),
            }
        })
    }

    /// Whether `key` appears in the source as a field name or string literal, so that quoting it leaks no input.
    fn spells(&self, key: &str) -> bool {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let is_field = |(at, _): (usize, &str)| {
            self.source[..at].ends_with(['.', '?'])
                && !self.source[at + key.len()..].starts_with(is_word)
        };
        self.source.match_indices(key).any(is_field)
            || ['\'', '"'].iter().any(|quote| self.source.contains(&format!("{quote}{key}{quote}")))
    }
}

fn context(variables: &Value) -> Context<'static, 'static> {
    let mut context = Context::with_env(ENVIRONMENT.clone());
    for (name, value) in variables.as_object().into_iter().flatten() {
        context.add_variable_from_value(name.as_str(), convert(value));
    }
    context
}

/// Whole numbers are signed, as in Kubernetes; serde would make most of them unsigned.
fn convert(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => cel::Value::Bool(*flag),
        Value::Number(number) => number
            .as_i64()
            .map_or(cel::Value::Float(number.as_f64().unwrap_or_default()), cel::Value::Int),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| (name.clone(), convert(field)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

fn to_json(value: &cel::Value) -> Option<Value> {
    Some(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => (*flag).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) => (*number).into(),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(to_json).collect::<Option<_>>()?,
        cel::Value::Map(fields) => fields
            .map
            .iter()
            .map(|(name, it)| Some((name.to_string(), to_json(it)?)))
            .collect::<Option<_>>()?,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evaluates_what_people_write_for_flux() {
        let object = serde_json::json!({
            "metadata": { "generation": 2 },
            "status": { "phase": "Up", "conditions": [{ "type": "Ready", "status": "True", "observedGeneration": 2 }] },
        });
        for source in [
            "status.conditions.filter(e, e.type == 'Ready').all(e, e.observedGeneration == metadata.generation && e.status == 'True')",
            "has(status.conditions) && status.conditions.exists(c, c.type == 'Ready')",
            "metadata.generation + 1 == 3",
            "sets.contains(['Up', 'Done'], [status.phase]) && !sets.contains([1], [1, 2])",
            "sets.equivalent([1, 2], [2.0, 1, 1]) && !sets.equivalent([1, 2], [1])",
            "sets.intersects([[1], [2]], [[2]]) && !sets.intersects([1], [])",
            "'a/b:c'.split('/').last().value().split(':').first().value().lowerAscii() == 'b' && ![].first().hasValue()",
            "status.?missing.orValue('x') == 'x'",
            "status.phase.lowerAscii() == 'up' && base64.encode(b'a') == 'YQ=='",
        ] {
            assert_eq!(Expression::compile(source).unwrap().holds(&object), Ok(true), "{source}");
        }
        for source in ["status.missing == 1", "status.phase", "nothing"] {
            assert!(Expression::compile(source).unwrap().holds(&object).is_err(), "{source}");
        }
    }

    #[test]
    fn what_is_costly_for_any_input_is_refused_at_once() {
        let spin = "[0,1,2,3,4,5,6,7,8,9].all(x, ".repeat(11) + "true" + &")".repeat(11);
        let grown = |step: &str| format!("['xx']{}.size() == 1", step.repeat(34));
        for source in [
            spin,
            grown(".map(s, s + s)"),
            grown(".map(s, [s, s])"),
            grown(".map(s, {'a': s, 'b': s})"),
            grown(".map(s, s.replace('', s))"),
            grown(".map(s, s.split('').join(s))"),
            grown(".map(s, '%s%s'.format([s, s]))"),
            format!("optional.of('x'){}.hasValue()", ".optMap(s, s + s)".repeat(34)),
            r"[1,2,3,4,5,6,7,8,9].all(x, !'a'.matches('\\pL{100}'))".to_owned(),
        ] {
            assert_eq!(Expression::compile(&source).err(), Some(Error::TooCostly), "{source}");
        }
    }

    #[test]
    fn the_cost_depends_on_the_part_of_the_input_that_is_used() {
        let object = serde_json::json!({
            "few": vec!["a"; 20], "many": vec!["a"; 2000], "text": "a".repeat(1 << 20),
        });
        let holds = |source| Expression::compile(source).unwrap().holds(&object);
        assert_eq!(holds("few.all(a, few.all(b, few.exists(c, a + b != c)))"), Ok(true));
        assert_eq!(holds("many.filter(a, a.size() < many.size()).all(a, a in few)"), Ok(true));
        assert_eq!(holds(r"text.contains('a') && few.all(a, a.matches('^[a-z]+$'))"), Ok(true));
        assert_eq!(holds("many.all(a, many.all(b, a == b))"), Err(Error::TooCostly));
        assert_eq!(holds("sets.equivalent(many, many)"), Err(Error::TooCostly));
        assert_eq!(holds("many.all(a, !text.contains('b'))"), Err(Error::TooCostly));
        assert_eq!(holds("text.replace('a', text) != ''"), Err(Error::TooCostly));
    }

    #[test]
    fn an_error_quotes_only_what_the_expression_spells() {
        let object = serde_json::json!({ "data": { "pw": "hunter2", "short": "p" } });
        let error = |source| Expression::compile(source).unwrap().holds(&object).unwrap_err();
        assert_eq!(error("data[data.pw] == 1"), Error::NoComputedKey);
        assert_eq!(error("data[data.short] == data.pw"), Error::NoComputedKey);
        assert_eq!(error("int(data.pw) == 1"), Error::Operands);
        assert_eq!(error("data.phase == 1").to_string(), "No such key: phase");
        assert_eq!(error("data['a-b'] == 1").to_string(), "No such key: a-b");
    }

    #[test]
    fn nothing_within_the_limit_overflows_the_stack_of_a_controller_thread() {
        let check = || {
            for source in
                ["a ==", &"(".repeat(LONGEST), &"[".repeat(LONGEST), &"a".repeat(LONGEST + 1)]
            {
                assert!(Expression::compile(source).is_err());
            }
            for link in ["+1", ".a", "[0]", "&&a", "?a:a", ".f()"] {
                let chain = format!("a{}", link.repeat((LONGEST - 1) / link.len()));
                assert!(Expression::compile(&chain).and_then(|it| it.holds(&Value::Null)).is_err());
            }
        };
        let thread = std::thread::Builder::new().stack_size(pawl_chart::RENDER_STACK_BYTES);
        thread.spawn(check).unwrap().join().unwrap();
    }
}
