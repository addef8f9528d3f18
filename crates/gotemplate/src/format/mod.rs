//! Go's `fmt`: `print`, `printf` and the way that an action shows a value.

mod float;
mod printf;
mod scalar;

pub(crate) use printf::printf;
use scalar::Spec;

use crate::{Budget, List, Map, Object, Result, Str, Value};

/// Writes a value as `%v` does.
pub(crate) fn print(out: &mut Vec<u8>, value: &Value, budget: &Budget) -> Result<()> {
    Printer { out, budget, spec: Spec::PLAIN }.value(value, 0)
}

/// Writes a value as an action does, which names nil and looks through a pointer.
pub(crate) fn print_action(out: &mut Vec<u8>, value: &Value, budget: &Budget) -> Result<()> {
    let mut printer = Printer { out, budget, spec: Spec::PLAIN };
    match value {
        Value::Nil => printer.value(&"<no value>".into(), 0),
        Value::Object(object) if object.display().is_none() => printer.fields(&**object, 0),
        _ => printer.value(value, 0),
    }
}

/// Go's `Sprint`: a space goes between two operands when neither is a string.
pub(crate) fn print_all(
    values: &[Value],
    budget: &Budget,
    print: fn(&mut Vec<u8>, &Value, &Budget) -> Result<()>,
) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    let mut after_string = true;
    for value in values {
        let is_string = value.as_str().is_some();
        if !is_string && !after_string {
            out.push(b' ');
        }
        print(&mut out, value, budget)?;
        after_string = is_string;
    }
    Ok(out)
}

/// Sprig's `toString`: as `%v`, except that bytes are text.
#[inline]
pub(crate) fn to_string(value: &Value, budget: &Budget) -> Result<Str> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Bytes(bytes) => Ok(Str::clone(bytes)),
        other => {
            let mut out = Vec::new();
            print(&mut out, other, budget)?;
            Ok(out.into())
        }
    }
}

/// Writes `[1 20 255]`, with no branch on a byte.
fn decimal_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    out.push(b'[');
    let mut end = out.len();
    out.resize(end + 4 * bytes.len(), 0);
    for &byte in bytes {
        let text = [b'0' + byte / 100, b'0' + byte / 10 % 10, b'0' + byte % 10, b' '];
        let zeros = usize::from(byte < 100) + usize::from(byte < 10);
        let without_zeros = u32::from_le_bytes(text) >> (8 * zeros);
        out[end..end + 4].copy_from_slice(&without_zeros.to_le_bytes());
        end += 4 - zeros;
    }
    out.truncate(end - usize::from(!bytes.is_empty()));
    out.push(b']');
}

/// Writes one operand under one verb, which applies to each element of a container.
struct Printer<'a> {
    out: &'a mut Vec<u8>,
    budget: &'a Budget,
    spec: Spec,
}

impl Printer<'_> {
    fn literal(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn value(&mut self, value: &Value, depth: usize) -> Result<()> {
        let spec = self.spec;
        self.budget.visit(depth, self.out.len())?;
        self.budget.scan(spec.width + spec.precision.unwrap_or(0))?;
        let understood = match value {
            Value::Nil if depth > 0 => {
                self.literal(if spec.go_syntax { "interface {}(nil)" } else { "<nil>" });
                true
            }
            Value::Nil => matches!(spec.verb, 'v' | 'T') && spec.padded(self.out, b"<nil>"),
            _ if spec.verb == 'T' => spec.truncated(self.out, value.type_name().as_bytes()),
            Value::List(list) if spec.verb == 'p' => spec.address(self.out, list.identity()),
            Value::Map(map) if spec.verb == 'p' => spec.address(self.out, map.identity()),
            _ if matches!(spec.verb, 'p' | 'w') => false,
            Value::Bool(value) => spec.boolean(self.out, *value),
            Value::Int(number) | Value::Int64(number) => spec.signed(self.out, *number),
            Value::Uint8(number) => spec.unsigned(self.out, (*number).into()),
            Value::Uint64(number) => spec.unsigned(self.out, *number),
            Value::Float(number) => spec.float(self.out, *number),
            Value::Complex(real, imaginary) => spec.complex(self.out, *real, *imaginary),
            Value::String(text) => self.text(text)?,
            Value::Bytes(bytes) => return self.bytes(bytes, depth),
            Value::List(list) => return self.list(list, depth),
            Value::Map(map) => return self.map(map, depth),
            Value::Object(object) => self.object(&**object, depth)?,
        };
        if understood { Ok(()) } else { self.wrong_verb(value, depth) }
    }

    fn text(&mut self, text: &[u8]) -> Result<bool> {
        // `% #x` is the most that a verb can make of a byte.
        let growth =
            if matches!(self.spec.verb, 's' | 'v') && !self.spec.go_syntax { 1 } else { 5 };
        self.budget.scan(text.len() * growth)?;
        self.budget.reserve(self.out.len() + text.len() * growth)?;
        Ok(self.spec.text(self.out, text))
    }

    /// Writes `%!d(string=text)`.
    fn wrong_verb(&mut self, value: &Value, depth: usize) -> Result<()> {
        let verb = std::mem::replace(&mut self.spec.verb, 'v');
        self.literal("%!");
        crate::unicode::push(self.out, verb);
        self.literal("(");
        self.literal(value.type_name());
        if !value.is_nil() {
            self.literal("=");
            let number = if let Value::Object(object) = value { object.underlying() } else { None };
            self.value(number.as_ref().unwrap_or(value), depth)?;
        }
        self.literal(")");
        self.spec.verb = verb;
        Ok(())
    }

    /// Writes items between `brackets`, or as a literal of `type_name` under `%#v`.
    fn sequence<T>(
        &mut self,
        type_name: &str,
        brackets: [&str; 2],
        items: impl IntoIterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        let ([open, close], separator) = if self.spec.go_syntax {
            self.literal(type_name);
            (["{", "}"], ", ")
        } else {
            (brackets, " ")
        };
        self.literal(open);
        for (index, item) in items.into_iter().enumerate() {
            if index > 0 {
                self.literal(separator);
            }
            write(self, item)?;
        }
        self.literal(close);
        Ok(())
    }

    fn nil_literal(&mut self, type_name: &str) -> Result<()> {
        self.literal(type_name);
        self.literal("(nil)");
        Ok(())
    }

    fn bytes(&mut self, bytes: &[u8], depth: usize) -> Result<()> {
        if matches!(self.spec.verb, 's' | 'q' | 'x' | 'X') {
            return self.text(bytes).map(drop);
        }
        if self.spec == Spec::PLAIN {
            // Charts take the checksum of megabytes that `.Files` prints in this way.
            self.budget.step(bytes.len() as u64)?;
            self.budget.visit(depth + 1, self.out.len() + bytes.len() * "255 ".len())?;
            decimal_bytes(self.out, bytes);
            return Ok(());
        }
        let type_name = if depth == 0 { "[]byte" } else { "[]uint8" };
        self.sequence(type_name, ["[", "]"], bytes, |this, &byte| {
            this.value(&Value::Uint8(byte), depth + 1)
        })
    }

    fn list(&mut self, list: &List, depth: usize) -> Result<()> {
        if self.spec.go_syntax && list.is_nil() {
            return self.nil_literal(list.ty().name);
        }
        self.sequence(list.ty().name, ["[", "]"], list.iter(), |this, item| {
            this.value(item, depth + 1)
        })
    }

    fn map(&mut self, map: &Map, depth: usize) -> Result<()> {
        if self.spec.go_syntax && map.is_nil() {
            return self.nil_literal(map.ty().name);
        }
        self.sequence(map.ty().name, ["map[", "]"], map.read().iter(), |this, (key, value)| {
            this.value(&key.clone().into(), depth + 1)?;
            this.literal(":");
            this.value(value, depth + 1)
        })
    }

    fn object(&mut self, object: &dyn Object, depth: usize) -> Result<bool> {
        let wants_text =
            matches!(self.spec.verb, 'v' | 's' | 'q' | 'x' | 'X') && !self.spec.go_syntax;
        if let Some(text) = object.display().filter(|_| wants_text) {
            return self.text(&text);
        }
        if let Some(Value::Int(number) | Value::Int64(number)) = object.underlying() {
            return Ok(self.spec.signed(self.out, number));
        }
        if object.type_name().starts_with('*') {
            self.literal("&");
        }
        self.fields(object, depth).map(|()| true)
    }

    fn fields(&mut self, object: &dyn Object, depth: usize) -> Result<()> {
        let type_name = object.type_name().trim_start_matches('*');
        self.sequence(type_name, ["{", "}"], object.fields(), |this, (name, value)| {
            if this.spec.field_names || this.spec.go_syntax {
                this.literal(name);
                this.literal(":");
            }
            this.value(&value, depth + 1)
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn bytes_are_written_in_decimal() {
        for bytes in [vec![], vec![0], (0..=255).collect::<Vec<u8>>()] {
            let mut out = b"x".to_vec();
            super::decimal_bytes(&mut out, &bytes);
            assert_eq!(String::from_utf8(out).unwrap(), format!("x{bytes:?}").replace(',', ""));
        }
    }
}
