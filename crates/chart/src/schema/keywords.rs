//! The drafts, and what each keyword holds.

use pawl_gotemplate::Value;

use super::{number, one_or_many};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Draft {
    V4,
    V6,
    V7,
    V2019,
    V2020,
}

impl Draft {
    /// The draft whose meta-schema is at `url`.
    pub(super) fn at(url: &str) -> Option<Self> {
        Some(match url.trim_end_matches('#').split_once("://json-schema.org/")?.1 {
            "draft-04/schema" => Self::V4,
            "draft-06/schema" => Self::V6,
            "draft-07/schema" => Self::V7,
            "draft/2019-09/schema" => Self::V2019,
            "draft/2020-12/schema" | "schema" => Self::V2020,
            _ => return None,
        })
    }

    /// What a keyword holds, or `None` if this draft does not know it.
    pub(super) fn shape_of(self, keyword: &[u8]) -> Option<Shape> {
        let (since, shape) = match keyword {
            b"type" => (Self::V4, Shape::Types),
            b"$ref" | b"pattern" | b"format" | b"title" | b"description" => (Self::V4, Shape::Text),
            b"properties" | b"patternProperties" => (Self::V4, Shape::SchemaMap),
            b"definitions" => (Self::V4, Shape::Definitions),
            b"dependencies" => (Self::V4, Shape::Dependencies),
            b"items" if self < Self::V2020 => (Self::V4, Shape::SchemaOrList),
            b"additionalItems" if self == Self::V2020 => return None,
            b"items" | b"additionalItems" | b"additionalProperties" | b"not" => {
                (Self::V4, Shape::Schema)
            }
            b"allOf" | b"anyOf" | b"oneOf" => (Self::V4, Shape::SchemaList),
            b"required" => (Self::V4, Shape::Names),
            b"enum" => (Self::V4, Shape::List),
            b"uniqueItems" => (Self::V4, Shape::Flag),
            b"exclusiveMinimum" | b"exclusiveMaximum" if self == Self::V4 => {
                (Self::V4, Shape::Flag)
            }
            b"minimum" | b"maximum" | b"exclusiveMinimum" | b"exclusiveMaximum" | b"multipleOf" => {
                (Self::V4, Shape::Number)
            }
            b"minLength" | b"maxLength" | b"minItems" | b"maxItems" | b"minProperties"
            | b"maxProperties" => (Self::V4, Shape::Number),
            b"const" => (Self::V6, Shape::Anything),
            b"contains" | b"propertyNames" => (Self::V6, Shape::Schema),
            b"if" | b"then" | b"else" => (Self::V7, Shape::Schema),
            b"$defs" => (Self::V2019, Shape::Definitions),
            b"dependentSchemas" | b"dependentRequired" => (Self::V2019, Shape::Dependencies),
            b"unevaluatedItems" | b"unevaluatedProperties" => (Self::V2019, Shape::Schema),
            b"minContains" | b"maxContains" => (Self::V2019, Shape::Number),
            b"$id" => (Self::V2019, Shape::Address),
            b"$recursiveRef" => (Self::V2019, Shape::Text),
            b"$dynamicRef" => (Self::V2020, Shape::Text),
            b"prefixItems" => (Self::V2020, Shape::SchemaList),
            _ => return None,
        };
        (self >= since).then_some(shape)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shape {
    Anything,
    Flag,
    Number,
    Text,
    /// A text without a fragment.
    Address,
    List,
    Names,
    Types,
    Schema,
    SchemaList,
    SchemaOrList,
    SchemaMap,
    /// Schemas that apply only where they are referred to.
    Definitions,
    /// For each property, a schema or a list of names.
    Dependencies,
}

impl Shape {
    pub(super) fn fits(self, value: &Value) -> bool {
        const TYPES: [&str; 7] =
            ["array", "boolean", "integer", "null", "number", "object", "string"];
        let is_type = |value: &Value| {
            value.as_str().is_some_and(|name| TYPES.iter().any(|known| name == known))
        };
        match self {
            Self::Anything | Self::Schema | Self::SchemaOrList => true,
            Self::Flag => matches!(value, Value::Bool(_)),
            Self::Number => number(value).is_some(),
            Self::Text => value.as_str().is_some(),
            Self::Address => value
                .as_str()
                .is_some_and(|id| !id.strip_suffix(b"#").unwrap_or(id).contains(&b'#')),
            Self::List | Self::SchemaList => value.as_list().is_some(),
            Self::Names => value
                .as_list()
                .is_some_and(|names| names.iter().all(|name| name.as_str().is_some())),
            Self::Types => one_or_many(value).iter().all(is_type),
            Self::SchemaMap | Self::Definitions | Self::Dependencies => value.as_map().is_some(),
        }
    }

    /// Visits the schemas in a keyword's value.
    pub(super) fn for_each_schema(self, value: &Value, mut visit: impl FnMut(&Value)) {
        match (self, value) {
            (Self::Schema, _) => visit(value),
            (Self::SchemaList | Self::SchemaOrList, _) => one_or_many(value).iter().for_each(visit),
            (Self::SchemaMap | Self::Definitions | Self::Dependencies, Value::Map(members)) => {
                for (_, member) in members.read().iter() {
                    if self != Self::Dependencies || member.as_list().is_none() {
                        visit(member);
                    }
                }
            }
            _ => {}
        }
    }
}
