//! Reads JSON. The messages are Go's, because `fromJson` hands them to templates as data.

use crate::{Budget, Error, List, Map, Result, Str, Value, strconv, unicode};

/// Decodes one JSON value. Every number is a `float64`, and the last of equal keys wins.
///
/// Bad JSON gives [`ErrorKind::Evaluation`](crate::ErrorKind::Evaluation) with Go's message.
pub fn decode(text: &Str, budget: &Budget) -> Result<Value> {
    let mut reader = Reader { text, bytes: text, position: 0, pending: 0, budget };
    let value = reader.value(0)?;
    match reader.peek_token() {
        None => Ok(value),
        Some(_) => Err(reader.invalid("after top-level value")),
    }
}

struct Reader<'a> {
    text: &'a Str,
    bytes: &'a [u8],
    position: usize,
    /// Items of unfinished containers, which the meter does not know of yet.
    pending: usize,
    budget: &'a Budget,
}

impl Reader<'_> {
    fn peek(&self) -> Option<u8> {
        self.bytes.get(self.position).copied()
    }

    fn skip_while(&mut self, keep_going: impl Fn(u8) -> bool) {
        let rest = self.bytes.get(self.position..).unwrap_or_default();
        self.position += rest.iter().position(|&byte| !keep_going(byte)).unwrap_or(rest.len());
    }

    fn peek_token(&mut self) -> Option<u8> {
        self.skip_while(|byte| matches!(byte, b' ' | b'\t' | b'\r' | b'\n'));
        self.peek()
    }

    fn eat(&mut self, any_of: &[u8]) -> bool {
        let found = self.peek().is_some_and(|byte| any_of.contains(&byte));
        self.position += usize::from(found);
        found
    }

    fn eat_token(&mut self, byte: u8) -> bool {
        let found = self.peek_token() == Some(byte);
        self.position += usize::from(found);
        found
    }

    /// The error for what stands between two tokens.
    fn invalid(&self, context: &str) -> Error {
        match self.peek() {
            Some(_) => self.invalid_in_token(context),
            None => Error::new("unexpected end of JSON input"),
        }
    }

    /// The error inside a token, where Go takes the end of the input for a space.
    fn invalid_in_token(&self, context: &str) -> Error {
        let mut quoted = Vec::new();
        let c = char::from(self.peek().unwrap_or(b' '));
        strconv::quote(&mut quoted, c.encode_utf8(&mut [0; 4]).as_bytes(), b'\'', false);
        Error::new(format_args!("invalid character {} {context}", Str::from(quoted)))
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        self.budget.visit(depth, self.pending * size_of::<(Str, Value)>())?;
        match self.peek_token() {
            Some(b'{') => {
                let member = |this: &mut Self| Ok((this.key()?, this.value(depth + 1)?));
                Ok(Map::from_entries(self.items(b'}', "after object key:value pair", member)?)
                    .into())
            }
            Some(b'[') => {
                let items =
                    self.items(b']', "after array element", |this| this.value(depth + 1))?;
                Ok(List::new(items).into())
            }
            Some(b'"') => self.string().map(Value::String),
            Some(b't') => self.keyword("true", true.into()),
            Some(b'f') => self.keyword("false", false.into()),
            Some(b'n') => self.keyword("null", Value::Nil),
            Some(b'-' | b'0'..=b'9') => self.number(),
            _ => Err(self.invalid("looking for beginning of value")),
        }
    }

    fn items<T>(
        &mut self,
        close: u8,
        context: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.position += 1;
        let mut items = Vec::new();
        while !self.eat_token(close) {
            if !items.is_empty() && !self.eat_token(b',') {
                return Err(self.invalid(context));
            }
            items.push(item(self)?);
            self.pending += 1;
        }
        self.pending -= items.len();
        Ok(items)
    }

    fn key(&mut self) -> Result<Str> {
        if self.peek_token() != Some(b'"') {
            return Err(self.invalid("looking for beginning of object key string"));
        }
        let key = self.string()?;
        if self.eat_token(b':') { Ok(key) } else { Err(self.invalid("after object key")) }
    }

    fn keyword(&mut self, word: &str, value: Value) -> Result<Value> {
        match word.chars().find(|&letter| !self.eat(&[letter as u8])) {
            Some(letter) => {
                Err(self.invalid_in_token(&format!("in literal {word} (expecting {letter:?})")))
            }
            None => Ok(value),
        }
    }

    fn digits(&mut self, context: &str) -> Result<()> {
        let count = self.bytes[self.position..].iter().take_while(|b| b.is_ascii_digit()).count();
        self.position += count;
        if count > 0 { Ok(()) } else { Err(self.invalid_in_token(context)) }
    }

    fn number(&mut self) -> Result<Value> {
        let start = self.position;
        self.eat(b"-");
        if !self.eat(b"0") {
            self.digits("in numeric literal")?;
        }
        if self.eat(b".") {
            self.digits("after decimal point in numeric literal")?;
        }
        if self.eat(b"eE") {
            self.eat(b"+-");
            self.digits("in exponent of numeric literal")?;
        }
        let text = self.text.slice(start..self.position);
        strconv::parse_float(&text).map(Value::Float).ok_or_else(|| {
            Error::new(format_args!(
                "json: cannot unmarshal number {text} into Go value of type float64"
            ))
        })
    }

    fn string(&mut self) -> Result<Str> {
        let start = self.position + 1;
        self.position = start;
        self.skip_plain_text();
        if self.eat(b"\"") {
            return Ok(self.text.slice(start..self.position - 1));
        }
        let mut out = self.bytes[start..self.position].to_vec();
        loop {
            let Some((c @ ' '.., len)) = unicode::decode(&self.bytes[self.position..]) else {
                return Err(self.invalid("in string literal"));
            };
            self.position += len;
            match c {
                '"' => return Ok(out.into()),
                '\\' => unicode::push(&mut out, self.escape()?),
                _ => unicode::push(&mut out, c),
            }
            let run = self.position;
            self.skip_plain_text();
            out.extend_from_slice(&self.bytes[run..self.position]);
        }
    }

    /// Steps over the characters of a string that stand for themselves and are one byte long.
    fn skip_plain_text(&mut self) {
        self.skip_while(|byte| matches!(byte, b' '..=0x7f) && !matches!(byte, b'"' | b'\\'));
    }

    fn escape(&mut self) -> Result<char> {
        let c = match self.peek() {
            Some(byte @ (b'"' | b'\\' | b'/')) => byte.into(),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'u') => return self.unicode_escape(),
            _ => return Err(self.invalid_in_token("in string escape code")),
        };
        self.position += 1;
        Ok(c)
    }

    /// Reads `uXXXX`, and a second escape if the two are a surrogate pair.
    fn unicode_escape(&mut self) -> Result<char> {
        let first = self.code_unit()?;
        if let Some(c) = char::from_u32(first.into()) {
            return Ok(c);
        }
        let after_first = self.position;
        if self.bytes[after_first..].starts_with(b"\\u") {
            self.position += 1;
            if let Some(Ok(c)) = char::decode_utf16([first, self.code_unit()?]).next() {
                return Ok(c);
            }
        }
        self.position = after_first;
        Ok(char::REPLACEMENT_CHARACTER)
    }

    fn code_unit(&mut self) -> Result<u16> {
        self.position += 1;
        (0..4).try_fold(0, |unit, _| {
            let digit = self.peek().and_then(|byte| char::from(byte).to_digit(16));
            let digit = digit
                .ok_or_else(|| self.invalid_in_token("in \\u hexadecimal character escape"))?;
            self.position += 1;
            Ok(unit << 4 | digit as u16)
        })
    }
}
