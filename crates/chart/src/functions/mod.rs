//! The functions and methods that Helm adds to Go's and Sprig's.

pub(crate) mod files;
mod toml;
pub(crate) mod values;
mod yaml;

use std::sync::LazyLock;

use pawl_gotemplate::Param::{Any, Text};
use pawl_gotemplate::{
    Args, Error, ErrorKind, Executor, Function, Functions, List, Map, Result, Str, Type, Value,
    json,
};

use crate::Host;
use crate::values::convert::from_json;

pub(crate) static FUNCTIONS: LazyLock<Functions> = LazyLock::new(|| Functions::new(HELM));

static HELM: &[Function] = &[
    Function::new("include", &[Text, Any], |x, a| {
        Ok(x.include(a.text(0), a.value(1).clone())?.into())
    }),
    Function::new("tpl", &[Text, Any], tpl),
    Function::new("required", &[Text, Any], required),
    Function::new("lookup", &[Text, Text, Text, Text], |_, args| lookup(&crate::Offline, args)),
    Function::new("toYaml", &[Any], |x, a| {
        or_else(yaml::encode(a.value(0), x.budget()), |_| "".into())
    }),
    Function::new("mustToYaml", &[Any], |x, a| yaml::encode(a.value(0), x.budget())),
    Function::new("toYamlPretty", &[Any], |x, a| {
        or_else(yaml::encode_pretty(a.value(0), x.budget()), |_| "".into())
    }),
    Function::new("fromYaml", &[Text], |x, a| {
        Shape::Map.expect_yaml(yaml::decode(a.text(0), x.budget()))
    }),
    Function::new("fromYamlArray", &[Text], |x, a| {
        Shape::List.expect_yaml(yaml::decode(a.text(0), x.budget()))
    }),
    Function::new("fromJson", &[Text], |x, a| {
        Shape::Map.expect_json(json::decode(a.text(0), x.budget()))
    }),
    Function::new("fromJsonArray", &[Text], |x, a| {
        Shape::List.expect_json(json::decode(a.text(0), x.budget()))
    }),
    Function::new("toToml", &[Any], |x, a| {
        or_else(toml::encode(a.value(0), x.budget()), Value::from)
    }),
    Function::new("mustToToml", &[Any], |x, a| toml::encode(a.value(0), x.budget())),
    Function::new("fromToml", &[Text], |x, a| {
        or_else(toml::decode(a.text(0), x.budget()), |m| Shape::Map.failure(m))
    }),
];

/// Go prints this for a missing value, and Helm then removes it wherever it stands.
const NO_VALUE: &[u8] = b"<no value>";

/// `None` if there is nothing to remove.
pub(crate) fn without_no_value(text: &[u8]) -> Option<Vec<u8>> {
    let mut kept = Vec::new();
    let mut rest = text;
    while let Some(at) = memchr::memmem::find(rest, NO_VALUE) {
        kept.extend_from_slice(&rest[..at]);
        rest = &rest[at + NO_VALUE.len()..];
    }
    (rest.len() < text.len()).then(|| [&kept, rest].concat())
}

fn tpl(executor: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let output = executor.render(args.text(0), args.value(1).clone())?;
    Ok(without_no_value(&output).map_or(output, Str::from).into())
}

fn required(_: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    let value = args.value(1);
    if value.is_nil() || value.as_str().is_some_and(|text| text.is_empty()) {
        return Err(Error::raised(args.text(0)));
    }
    Ok(value.clone())
}

pub(crate) fn lookup(host: &dyn Host, args: Args<'_>) -> Result<Value> {
    let [api_version, kind, namespace, name] = [0, 1, 2, 3].map(|i| args.text(i).to_str_lossy());
    let found = host
        .lookup(&api_version, &kind, &namespace, &name)
        .map_err(|error| Error::new(error.to_string()))?;
    Ok(found.as_ref().map_or_else(|| Map::new().into(), from_json))
}

/// Helm's converters put a failure into their result. Going past a limit still ends the render.
fn or_else(result: Result<Value>, recover: impl FnOnce(String) -> Value) -> Result<Value> {
    result.or_else(|error| match error.kind() {
        ErrorKind::Evaluation(message) => Ok(recover(message.clone())),
        _ => Err(error),
    })
}

/// What a decoder must give.
#[derive(Clone, Copy)]
enum Shape {
    Map,
    List,
}

impl Shape {
    fn expect_yaml(self, decoded: Result<Value>) -> Result<Value> {
        let checked = decoded.and_then(|value| match (self, value) {
            (Self::Map, Value::Nil) => Ok(Map::new().into()),
            (Self::List, Value::Nil) => Ok(List::new(Vec::new()).into()),
            (_, value) => self.check(value, "error unmarshaling JSON: while decoding JSON: "),
        });
        or_else(checked, |message| self.failure(message))
    }

    fn expect_json(self, decoded: Result<Value>) -> Result<Value> {
        or_else(decoded.and_then(|value| self.check(value, "")), |message| self.failure(message))
    }

    fn check(self, value: Value, context: &str) -> Result<Value> {
        let found = match (self, &value) {
            (Self::Map, Value::Map(_)) | (Self::List, Value::List(_)) => return Ok(value),
            (Self::Map, Value::Nil) => return Ok(Map::nil(Type::MAP).into()),
            (Self::List, Value::Nil) => return Ok(List::nil(Type::LIST).into()),
            (_, Value::Map(_)) => "object",
            (_, Value::List(_)) => "array",
            (_, Value::Float(_)) => "number",
            (_, other) => other.kind_name(),
        };
        let wanted = match self {
            Self::Map => Type::MAP.name,
            Self::List => Type::LIST.name,
        };
        Err(Error::new(format_args!(
            "{context}json: cannot unmarshal {found} into Go value of type {wanted}"
        )))
    }

    fn failure(self, message: String) -> Value {
        match self {
            Self::Map => Map::from_iter([("Error", message)]).into(),
            Self::List => List::from_iter([message]).into(),
        }
    }
}
