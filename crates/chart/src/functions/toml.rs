//! `toToml` and `fromToml`.

use std::io::Write;

use pawl_gotemplate::{Budget, Encoded, Error, List, Map, Result, Str, Type, Value};
use pawl_yaml::Scalar;

/// The most that the parser holds for one byte of text.
const PARSED_BYTES_PER_BYTE: usize = 512;

static TABLES: Type = Type::plain("[]map[string]interface {}", || Map::nil(Type::MAP).into());

pub(super) fn decode(text: &Str, budget: &Budget) -> Result<Value> {
    budget.reserve(text.len().saturating_mul(PARSED_BYTES_PER_BYTE))?;
    budget.step(text.len() as u64)?;
    let text = text.to_str_lossy();
    let table = text.parse().map_err(|error: toml::de::Error| {
        let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
        Error::new(format_args!(
            "toml: line {}: {}",
            before.matches('\n').count() + 1,
            error.message()
        ))
    })?;
    Ok(from_toml(toml::Value::Table(table)))
}

fn from_toml(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => Value::Int64(number),
        toml::Value::Float(number) => number.into(),
        toml::Value::Boolean(value) => value.into(),
        toml::Value::Datetime(time) => time.to_string().into(),
        toml::Value::Array(items) => {
            let are_tables = !items.is_empty() && items.iter().all(toml::Value::is_table);
            let ty = if are_tables { &TABLES } else { Type::LIST };
            List::typed(ty, items.into_iter().map(from_toml).collect()).into()
        }
        toml::Value::Table(table) => {
            table.into_iter().map(|(key, value)| (key, from_toml(value))).collect::<Map>().into()
        }
    }
}

/// Lays a value out as Helm does: plain keys first, then indented tables.
pub(super) fn encode(value: &Value, budget: &Budget) -> Result<Value> {
    let mut writer = Writer { out: Vec::new(), path: Vec::new(), budget };
    match &plain(value) {
        Value::Nil => return Err(Error::raised("toToml: there is no value to encode")),
        Value::Map(map) => writer.table(map)?,
        list if tables(list)?.is_some() => {
            return Err(Error::new("toml: top-level values must be Go maps or structs"));
        }
        other => writer.inline(other, 0)?,
    }
    Ok(writer.out.into())
}

struct Writer<'a> {
    out: Vec<u8>,
    path: Vec<Str>,
    budget: &'a Budget,
}

impl Writer<'_> {
    fn table(&mut self, map: &Map) -> Result<()> {
        self.budget.visit(self.path.len(), self.out.len())?;
        for (key, value) in self.entries(map)?.into_iter().filter(|(_, value)| !is_absent(value)) {
            self.path.push(key.clone());
            if let Value::Map(inner) = &value {
                self.header("[", "]", self.path.len() == 1)?;
                self.table(inner)?;
            } else if let Some(tables) = tables(&value)? {
                for inner in tables {
                    self.header("[[", "]]", true)?;
                    self.table(&inner)?;
                }
            } else {
                self.indent();
                self.pair(&key, &value, self.path.len())?;
                self.out.push(b'\n');
            }
            self.path.pop();
        }
        Ok(())
    }

    /// The entries of a map, with those that hold tables last.
    fn entries(&self, map: &Map) -> Result<Vec<(Str, Value)>> {
        let (mut direct, mut nested) = (Vec::new(), Vec::new());
        for (key, value) in map.read().iter() {
            self.budget.step(1 + value.as_list().map_or(0, |items| items.len() as u64))?;
            let is_table = matches!(plain(value), Value::Map(map) if !map.is_nil())
                || tables(value)?.is_some();
            let group = if is_table { &mut nested } else { &mut direct };
            group.push((key.clone(), plain(value)));
        }
        direct.extend(nested);
        Ok(direct)
    }

    fn header(&mut self, open: &str, close: &str, after_gap: bool) -> Result<()> {
        if after_gap && !self.out.is_empty() {
            self.out.push(b'\n');
        }
        self.indent();
        self.out.extend(open.bytes());
        for (index, key) in self.path.clone().iter().enumerate() {
            self.out.extend((index > 0).then_some(b'.'));
            self.key(key)?;
        }
        self.out.extend(close.bytes().chain([b'\n']));
        Ok(())
    }

    fn indent(&mut self) {
        self.out.extend(std::iter::repeat_n(b' ', 2 * self.path.len().saturating_sub(1)));
    }

    fn pair(&mut self, key: &[u8], value: &Value, depth: usize) -> Result<()> {
        self.key(key)?;
        self.out.extend(b" = ");
        self.inline(value, depth)
    }

    fn key(&mut self, key: &[u8]) -> Result<()> {
        if key.is_empty() || !key.iter().all(|b| b.is_ascii_alphanumeric() || b"_-".contains(b)) {
            return self.string(key);
        }
        self.budget.reserve(self.out.len() + key.len())?;
        self.out.extend(key);
        self.budget.scan(key.len())
    }

    fn inline(&mut self, value: &Value, depth: usize) -> Result<()> {
        self.budget.visit(depth, self.out.len())?;
        let text = match &plain(value) {
            Value::String(text) => return self.string(text),
            Value::List(list) => return self.array(refuse_nulls(list)?.iter().cloned(), depth),
            Value::Bytes(bytes) => {
                return self.array(bytes.iter().copied().map(Value::Uint8), depth);
            }
            Value::Map(map) => return self.inline_table(map, depth),
            Value::Bool(value) => value.to_string(),
            Value::Int(number) | Value::Int64(number) => number.to_string(),
            Value::Uint8(number) => number.to_string(),
            Value::Uint64(number) => number.to_string(),
            Value::Float(number) => float(*number),
            other => {
                return Err(Error::new(format_args!("unsupported type: {}", other.kind_name())));
            }
        };
        self.out.extend(text.bytes());
        Ok(())
    }

    fn array(&mut self, items: impl Iterator<Item = Value>, depth: usize) -> Result<()> {
        self.out.push(b'[');
        for (index, item) in items.enumerate() {
            self.out.extend(if index > 0 { ", " } else { "" }.bytes());
            self.inline(&item, depth + 1)?;
        }
        self.out.push(b']');
        Ok(())
    }

    fn inline_table(&mut self, map: &Map, depth: usize) -> Result<()> {
        let entries = self.entries(map)?;
        self.out.push(b'{');
        for (index, (key, value)) in entries.iter().enumerate().filter(|(_, (_, v))| !is_absent(v))
        {
            self.pair(key, value, depth + 1)?;
            self.out.extend(if index + 1 < entries.len() { ", " } else { "" }.bytes());
        }
        self.out.push(b'}');
        Ok(())
    }

    fn string(&mut self, text: &[u8]) -> Result<()> {
        self.budget.reserve(self.out.len() + 6 * text.len())?;
        self.budget.step(text.len() as u64 / 8)?;
        self.out.push(b'"');
        for &byte in text {
            match byte {
                b'"' | b'\\' => self.out.extend([b'\\', byte]),
                0x08 => self.out.extend(b"\\b"),
                b'\t' => self.out.extend(b"\\t"),
                b'\n' => self.out.extend(b"\\n"),
                0x0C => self.out.extend(b"\\f"),
                b'\r' => self.out.extend(b"\\r"),
                ..0x20 | 0x7F => write!(self.out, "\\u{byte:04x}").map_err(Error::new)?,
                _ => self.out.push(byte),
            }
        }
        self.out.push(b'"');
        Ok(())
    }
}

/// Turns an object into the map or scalar that it is written as.
fn plain(value: &Value) -> Value {
    let Value::Object(object) = value else { return value.clone() };
    match object.encoded() {
        Encoded::Value(value) => value,
        Encoded::Fields(fields) => fields.into_iter().collect::<Map>().into(),
    }
}

fn is_absent(value: &Value) -> bool {
    value.is_nil()
        || value.as_map().is_some_and(Map::is_nil)
        || value.as_list().is_some_and(List::is_nil)
}

/// The items of a list that holds only tables.
fn tables(value: &Value) -> Result<Option<Vec<Map>>> {
    let Some(items) = value.as_list().filter(|items| !items.is_empty()) else { return Ok(None) };
    Ok(refuse_nulls(items)?.iter().map(|item| item.as_map().cloned()).collect())
}

fn refuse_nulls(items: &[Value]) -> Result<&[Value]> {
    if items.iter().any(is_absent) {
        return Err(Error::new("toml: cannot encode array with nil element"));
    }
    Ok(items)
}

fn float(number: f64) -> String {
    let text = Scalar::shortest_float(number);
    if !number.is_finite() {
        text.replace('.', "")
    } else if text.contains(['.', 'e']) {
        text
    } else {
        text + ".0"
    }
}
