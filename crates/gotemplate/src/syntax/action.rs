//! Reads what stands between `{{` and `}}`: declarations, commands and operands.

use super::parser::{Parser, syntax_error};
use super::{Kind, Node, Slot};
use crate::unicode::name_len;
use crate::{Error, Result, Str, unicode};

#[inline]
pub(super) fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n')
}

impl<'s> Parser<'s> {
    #[inline]
    pub(super) fn rest(&self) -> &'s [u8] {
        self.source.get(self.position..).unwrap_or_default()
    }

    #[inline]
    fn peek(&self) -> Option<u8> {
        self.source.get(self.position).copied()
    }

    #[inline]
    fn eat(&mut self, expected: &[u8]) -> bool {
        let found = self.rest().starts_with(expected);
        if found {
            self.position += expected.len();
        }
        found
    }

    /// Returns whether there were any.
    #[inline]
    pub(super) fn skip_spaces(&mut self) -> bool {
        let len = self.rest().iter().take_while(|&&byte| is_space(byte)).count();
        self.position += len;
        len > 0
    }

    #[inline]
    fn at_close(&self) -> bool {
        match self.rest() {
            [b'}', b'}', ..] => true,
            [b'-', b'}', b'}', ..] => {
                self.source[..self.position].last().is_some_and(|&b| is_space(b))
            }
            _ => false,
        }
    }

    /// Reads `}}`, or `-}}` and the white space after it, if that comes next.
    #[inline]
    pub(super) fn close(&mut self) -> bool {
        if !self.at_close() {
            return false;
        }
        let trim = self.eat(b"-");
        self.position += 2;
        if trim {
            self.skip_spaces();
        }
        true
    }

    pub(super) fn expect_close(&mut self, context: &str) -> Result<()> {
        self.skip_spaces();
        if self.close() { Ok(()) } else { Err(self.unexpected(context)) }
    }

    #[cold]
    pub(super) fn unexpected(&self, context: &str) -> Error {
        match unicode::chars(self.rest()).next() {
            Some(c) => syntax_error(self.position, format_args!("unexpected {c:?} in {context}")),
            None => {
                let opening = memchr::memmem::rfind(self.source, b"{{").unwrap_or(0);
                syntax_error(opening, "unclosed action")
            }
        }
    }

    /// Reads a keyword or a function's name. Empty if none starts here.
    #[inline]
    pub(super) fn word(&mut self) -> Result<&'s [u8]> {
        let rest = self.rest();
        if matches!(rest, [b'.' | b'$' | b'0'..=b'9', ..]) {
            return Ok(&[]);
        }
        let len = name_len(rest);
        if len > 0 {
            self.position += len;
            self.expect_name_end()?;
        }
        Ok(&rest[..len])
    }

    fn expect_name_end(&self) -> Result<()> {
        match self.rest() {
            [byte, ..] if is_space(*byte) => Ok(()),
            [] | [b'.' | b',' | b'|' | b':' | b'(' | b')', ..] | [b'}', b'}', ..] => Ok(()),
            _ => Err(self.bad_character()),
        }
    }

    #[cold]
    fn bad_character(&self) -> Error {
        let c = unicode::chars(self.rest()).next().unwrap_or_default();
        syntax_error(self.position, format_args!("bad character U+{:04X} {c:?}", u32::from(c)))
    }

    /// Reads `$name`, if that comes next.
    fn variable_name(&mut self) -> Result<Option<&'s [u8]>> {
        let rest = self.rest();
        let [b'$', name @ ..] = rest else { return Ok(None) };
        let len = 1 + name_len(name);
        self.position += len;
        self.expect_name_end()?;
        Ok(Some(&rest[..len]))
    }

    /// Reads any number of `.name`, and returns whether there were any.
    fn fields(&mut self) -> Result<bool> {
        let mut rest = self.rest();
        while let [b'.', name @ ..] = rest
            && !name.first().is_some_and(u8::is_ascii_digit)
            && let len @ 1.. = name_len(name)
        {
            rest = &name[len..];
        }
        let len = self.rest().len() - rest.len();
        if len == 0 {
            return Ok(false);
        }
        self.position += len;
        self.expect_name_end().map(|()| true)
    }

    /// Reads `:=` or `=`, if that comes next, and gives the slots of the names before it.
    fn bind<const N: usize>(&mut self, names: [&'s [u8]; N]) -> Result<Option<[Slot; N]>> {
        self.skip_spaces();
        let at = self.position;
        let declares = self.eat(b":=");
        if !declares && !self.eat(b"=") {
            return Ok(None);
        }
        let mut slots = [Slot::NONE; N];
        for (slot, name) in slots.iter_mut().zip(names) {
            let bound = if declares { self.scope.declare(name) } else { self.scope.assign(name) };
            *slot = bound.map_err(|error| error.at(at as u32))?;
        }
        Ok(Some(slots))
    }

    /// Reads `$x :=` or `$x =`, if that comes next.
    fn target(&mut self) -> Result<Slot> {
        self.skip_spaces();
        let start = self.position;
        if let Some(name) = self.variable_name()?
            && let Some([slot]) = self.bind([name])?
        {
            return Ok(slot);
        }
        self.position = start;
        Ok(Slot::NONE)
    }

    /// Reads `$key, $element :=`, or fewer variables.
    pub(super) fn range_variables(&mut self) -> Result<(Slot, Slot)> {
        self.skip_spaces();
        let start = self.position;
        let first = self.variable_name()?;
        self.skip_spaces();
        let Some(key) = first.filter(|_| self.eat(b",")) else {
            self.position = start;
            return Ok((Slot::NONE, self.target()?));
        };
        self.skip_spaces();
        let Some(element) = self.variable_name()? else {
            return Err(syntax_error(self.position, "range can only initialize variables"));
        };
        self.bind([key, element])?.map(Into::into).ok_or_else(|| self.unexpected("range"))
    }

    pub(super) fn pipeline_to_close(&mut self, context: &str) -> Result<()> {
        self.pipeline(context)?;
        self.expect_close(context)
    }

    fn pipeline(&mut self, context: &str) -> Result<()> {
        let target = self.target()?;
        self.commands(target, context)?;
        self.scope.initialize(target);
        Ok(())
    }

    #[inline]
    fn at_pipeline_end(&self) -> bool {
        self.peek() == Some(b')') || self.at_close()
    }

    /// Reads commands that are joined by `|`, as a pipeline node.
    pub(super) fn commands(&mut self, target: Slot, context: &str) -> Result<()> {
        self.skip_spaces();
        let node = self.push(Kind::Pipeline { target }, self.position);
        if self.at_pipeline_end() {
            return Err(syntax_error(self.position, format_args!("missing value for {context}")));
        }
        self.command()?;
        while self.eat(b"|") {
            self.skip_spaces();
            // Go lets a pipeline end with a `|`.
            if self.at_pipeline_end() {
                break;
            }
            let stage = self.command()?;
            let Node { kind, at, .. } = self.nodes[stage];
            use Kind::{Bool, Constant, Dot, Int, Nil, Quoted};
            if matches!(kind, Dot | Nil | Bool(_) | Int(_) | Quoted { .. } | Constant(_)) {
                return Err(syntax_error(at as usize, "non executable command in pipeline"));
            }
        }
        self.finish(node);
        Ok(())
    }

    fn command(&mut self) -> Result<usize> {
        let head = self.nodes.len();
        self.operand()?;
        loop {
            let separated = self.skip_spaces();
            if self.peek() == Some(b'|') || self.at_pipeline_end() {
                break;
            }
            if !separated {
                return Err(self.unexpected("operand"));
            }
            if matches!(self.nodes[head].kind, Kind::Pipeline { .. }) {
                // The children of a pipeline are its commands, so arguments need another parent.
                self.chain(head, self.position);
            }
            self.operand()?;
        }
        self.finish(head);
        Ok(head)
    }

    fn operand(&mut self) -> Result<()> {
        let at = self.position;
        let len = |parser: &Self| (parser.position - at) as u32;
        match self.rest() {
            [b'"' | b'`', ..] => self.string()?,
            [b'\'', ..] => self.character()?,
            [b'+' | b'-' | b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => self.number()?,
            [b'.', ..] => {
                let kind = if self.fields()? {
                    Kind::Field { len: len(self) }
                } else {
                    self.position += 1;
                    Kind::Dot
                };
                self.push(kind, at);
            }
            [b'$', ..] => {
                let name = self.variable_name()?.unwrap_or_default();
                let slot = self.scope.resolve(name).ok_or_else(|| {
                    syntax_error(at, format_args!("undefined variable {:?}", Str::from(name)))
                })?;
                self.fields()?;
                self.push(Kind::Variable { slot, len: len(self) }, at);
            }
            [b'(', ..] => {
                let node = self.nodes.len();
                self.position += 1;
                self.nested(|parser| parser.pipeline("parenthesized pipeline"))?;
                if !self.eat(b")") {
                    return Err(syntax_error(at, "unclosed left paren"));
                }
                self.fields_of(node)?;
            }
            _ => self.identifier()?,
        }
        Ok(())
    }

    fn identifier(&mut self) -> Result<()> {
        let at = self.position;
        let kind = match self.word()? {
            b"" => return Err(self.unexpected("command")),
            b"true" => Kind::Bool(true),
            b"false" => Kind::Bool(false),
            b"nil" => Kind::Nil,
            b"and" => Kind::And,
            b"or" => Kind::Or,
            name => Kind::Call(self.functions.id(name).ok_or_else(|| {
                syntax_error(at, format_args!("function {:?} not defined", Str::from(name)))
            })?),
        };
        let node = self.push(kind, at);
        if matches!(kind, Kind::Bool(_) | Kind::Nil) { Ok(()) } else { self.fields_of(node) }
    }

    /// Reads the fields, if any, that follow the operand at index `node`.
    #[inline]
    fn fields_of(&mut self, node: usize) -> Result<()> {
        let at = self.position;
        if self.fields()? {
            self.chain(node, at);
        }
        Ok(())
    }

    /// Wraps the operand at index `node` in a chain of the fields that were read since `at`.
    fn chain(&mut self, node: usize, at: usize) {
        let kind = Kind::Chain { len: (self.position - at) as u32 };
        self.nodes.insert(node, Node { kind, at: at as u32, descendants: 0 });
        self.finish(node);
    }
}
