//! CEL expressions that judge objects.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, Program, extensions};
use serde_json::Value;

use crate::runtime::obstacle::Obstacle;

const LONGEST: usize = 4096;

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    // Only a name that is declared twice can fail, and the tests use each extension.
    _ = environment.add_extension(extensions::strings);
    _ = environment.add_extension(extensions::encoders);
    Arc::new(environment)
});

#[derive(Clone)]
pub(crate) struct Expression(Arc<Program>);

impl Expression {
    pub(crate) fn of_field(field: &str, source: &str) -> Result<Self, Obstacle> {
        Self::compile(source).map_err(|cause| {
            Obstacle::stalled("InvalidCELExpression", format!("{field} is not valid CEL: {cause}"))
        })
    }

    pub(crate) fn of_optional(field: &str, source: Option<&str>) -> Result<Option<Self>, Obstacle> {
        source.filter(|it| !it.is_empty()).map(|it| Self::of_field(field, it)).transpose()
    }

    fn compile(source: &str) -> Result<Self, String> {
        if source.len() > LONGEST {
            return Err(format!("it is longer than the limit of {LONGEST} bytes"));
        }
        ENVIRONMENT
            .compile(source)
            .map(|program| Self(Arc::new(program)))
            .map_err(|errors| errors.to_string())
    }

    /// Each field of `variables` is a variable.
    pub(crate) fn holds(&self, variables: &Value) -> Result<bool, String> {
        let mut context = Context::with_env(ENVIRONMENT.clone());
        for (name, value) in variables.as_object().into_iter().flatten() {
            context.add_variable_from_value(name.as_str(), convert(value));
        }
        match self.0.execute(&context) {
            Ok(cel::Value::Bool(result)) => Ok(result),
            Ok(_) => Err("the result is not true or false".to_owned()),
            Err(
                error @ (cel::ExecutionError::NoSuchKey(_)
                | cel::ExecutionError::UndeclaredReference(_)),
            ) => Err(error.to_string()),
            // The others quote values, and the object may be a Secret.
            Err(_) => Err("an operation does not fit its operands".to_owned()),
        }
    }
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
