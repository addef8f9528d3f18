//! `toYaml`, `toYamlPretty` and `fromYaml`.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use pawl_gotemplate::{Budget, Encoded, Error, List, Map, Result, Str, Value};
use pawl_yaml::json::replace_invalid_utf8;
use pawl_yaml::{Content, Emitter, Node, Reader, Scalar, Style};

/// The most that reading holds for one byte of text.
const PARSED_BYTES_PER_BYTE: usize = 48;

pub(super) fn encode(value: &Value, budget: &Budget) -> Result<Value> {
    Writer { budget, through_json: true }.document(value, Style::default())
}

pub(super) fn encode_pretty(value: &Value, budget: &Budget) -> Result<Value> {
    Writer { budget, through_json: false }.document(value, Style::PRETTY)
}

struct Writer<'a> {
    budget: &'a Budget,
    /// `toYaml` writes JSON and reads that as YAML first, which changes some values.
    through_json: bool,
}

impl Writer<'_> {
    fn document(&self, value: &Value, style: Style) -> Result<Value> {
        let mut emitter = Emitter::new(style);
        self.write(&mut emitter, value, 0)?;
        let mut text = emitter.finish();
        if text.ends_with('\n') {
            text.pop();
        }
        Ok(text.into())
    }

    fn write(&self, emitter: &mut Emitter, value: &Value, depth: usize) -> Result<()> {
        self.budget.visit(depth, emitter.written())?;
        let child = |emitter: &mut Emitter, value: &Value| self.write(emitter, value, depth + 1);
        let text;
        let scalar = match value {
            Value::Nil => Scalar::Null,
            Value::List(list) if list.is_nil() && self.through_json => Scalar::Null,
            Value::Map(map) if map.is_nil() && self.through_json => Scalar::Null,
            Value::Bool(value) => Scalar::Bool(*value),
            Value::Int(number) | Value::Int64(number) => Scalar::Int(*number),
            Value::Uint8(number) => Scalar::Int((*number).into()),
            Value::Uint64(number) => Scalar::Uint(*number),
            Value::Float(number) if !self.through_json => Scalar::Float(*number),
            Value::Float(number) if number.is_finite() => Scalar::from_json_float(*number),
            Value::Float(_) | Value::Complex(..) => {
                return Err(Error::new("json: unsupported value"));
            }
            Value::String(string) => {
                text = self.text(string, emitter, depth)?;
                Scalar::Str(&text)
            }
            Value::Bytes(bytes) if self.through_json => {
                self.budget.reserve(2 * bytes.len())?;
                return self.write(emitter, &BASE64_STANDARD.encode(&**bytes).into(), depth);
            }
            Value::Bytes(bytes) => {
                return emitter
                    .sequence(bytes.iter(), |emitter, &byte| child(emitter, &Value::Uint8(byte)));
            }
            Value::List(list) => return emitter.sequence(list.iter(), child),
            Value::Map(map) => {
                let entries = map.read();
                let entries =
                    entries.iter().map(|(key, value)| Ok((self.text(key, emitter, depth)?, value)));
                return emitter.mapping(entries.collect::<Result<_>>()?, child);
            }
            Value::Object(object) => {
                return match object.encoded() {
                    Encoded::Value(value) => self.write(emitter, &value, depth),
                    Encoded::Fields(fields) => emitter
                        .mapping(fields.iter().map(|(name, value)| (name, value)).collect(), child),
                };
            }
        };
        emitter.scalar(scalar);
        Ok(())
    }

    fn text<'s>(&self, string: &'s Str, emitter: &Emitter, depth: usize) -> Result<Cow<'s, str>> {
        const SHORT: usize = 256;
        if string.len() > SHORT {
            // An escape takes up to six bytes for one, and each line or fold adds its indentation.
            let lines = memchr::memchr3_iter(b'\n', b' ', 0xE2, string).count();
            self.budget.reserve(emitter.written() + 6 * string.len() + lines * 2 * depth)?;
            self.budget.step(string.len() as u64 / 8)?;
        }
        let text = replace_invalid_utf8(string);
        let is_raw_in_json = |c| matches!(c, '\x7F'..='\u{9F}' | '\u{FFFE}' | '\u{FFFF}');
        if !self.through_json
            || string.iter().all(|&byte| byte < 0x7F)
            || !text.contains(is_raw_in_json)
        {
            return Ok(text);
        }
        let json = pawl_yaml::json::to_vec(&text).map_err(Error::new)?;
        let read = pawl_yaml::to_json(&json).map_err(|error| Error::new(error.go_message()))?;
        Ok(read.as_str().unwrap_or_default().to_owned().into())
    }
}

pub(super) fn decode(text: &Str, budget: &Budget) -> Result<Value> {
    let refuse = |error: pawl_yaml::Error| {
        if error.is_limit() {
            Error::raised(format_args!("cannot read YAML: {error}"))
        } else {
            Error::new(format_args!("error converting YAML to JSON: {}", error.go_message()))
        }
    };
    budget.reserve(text.len().saturating_mul(PARSED_BYTES_PER_BYTE))?;
    budget.step(text.len() as u64 / 8)?;
    let mut reader = Reader::new(text).map_err(refuse)?;
    Ok(reader.next_document().map_err(refuse)?.map(to_value).unwrap_or_default())
}

fn to_value(node: Node<'_>) -> Value {
    match node.content() {
        Content::Scalar(Scalar::Null) => Value::Nil,
        Content::Scalar(Scalar::Bool(value)) => Value::Bool(value),
        Content::Scalar(Scalar::Int(number)) => Value::Float(number as f64),
        Content::Scalar(Scalar::Uint(number)) => Value::Float(number as f64),
        Content::Scalar(Scalar::Float(number)) => Value::Float(number),
        Content::Scalar(Scalar::Str(text)) => text.into(),
        Content::Sequence(items) => items.map(to_value).collect::<List>().into(),
        Content::Mapping(mapping) => {
            let mut entries = Vec::new();
            mapping.for_each(|key, value| entries.push((Str::from(&*key), to_value(value))));
            Map::from_entries(entries).into()
        }
    }
}
