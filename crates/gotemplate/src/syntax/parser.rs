//! Reads the structure of a file: text, comments, and the actions that open and close blocks.

use foldhash::HashMap;
use memchr::memmem;

use super::action::is_space;
use super::node::Children;
use super::scope::Scope;
use super::{Body, Constant, Kind, Node, Slot};
use crate::error::bounded;
use crate::{Error, ErrorKind, Functions, Limit, Result, Str, stack, unicode};

const MAX_NESTING: usize = 200;

pub(super) struct Parser<'s> {
    pub(super) text: &'s Str,
    pub(super) source: &'s [u8],
    pub(super) position: usize,
    pub(super) functions: &'s Functions,
    pub(super) scope: Scope<'s>,
    pub(super) nodes: Vec<Node>,
    pub(super) constants: Vec<Constant>,
    pub(super) definitions: HashMap<Str, Body>,
    opening: memmem::Finder<'static>,
    nesting: usize,
    in_range: bool,
}

/// What ended a run of statements. After `Else`, the rest of that action is still unread.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Input,
    End { at: usize },
    Else { at: usize },
}

impl<'s> Parser<'s> {
    pub(super) fn new(text: &'s Str, functions: &'s Functions) -> Self {
        Self {
            text,
            source: text,
            position: 0,
            functions,
            scope: Scope::new(),
            nodes: Vec::with_capacity((text.len() / 8).clamp(8, 2048)),
            constants: Vec::new(),
            definitions: HashMap::default(),
            opening: memmem::Finder::new(b"{{"),
            nesting: 0,
            in_range: false,
        }
    }

    pub(super) fn file(&mut self) -> Result<Body> {
        match self.block()? {
            Ending::Input => Ok(self.body(0)),
            Ending::End { at } => Err(syntax_error(at, "unexpected {{end}}")),
            Ending::Else { at } => Err(syntax_error(at, "unexpected {{else}}")),
        }
    }

    /// Describes the body whose block, at index `node`, has just been read.
    fn body(&self, node: usize) -> Body {
        let blank = Children::new(&self.nodes[node + 1..]).all(|statement| match statement.kind {
            Kind::Text { len } => {
                let text = &self.source[statement.at as usize..][..len as usize];
                unicode::chars(text).all(char::is_whitespace)
            }
            kind => kind == Kind::Block,
        });
        Body { node: node as u32, slots: self.scope.slots(), blank }
    }

    /// Appends a node, and returns its index for [`finish`](Self::finish).
    #[inline]
    pub(super) fn push(&mut self, kind: Kind, at: usize) -> usize {
        self.nodes.push(Node { kind, at: at as u32, descendants: 0 });
        self.nodes.len() - 1
    }

    /// Makes everything that was appended after a node its descendants.
    #[inline]
    pub(super) fn finish(&mut self, node: usize) {
        self.nodes[node].descendants = (self.nodes.len() - node - 1) as u32;
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.nesting == MAX_NESTING {
            return Err(Error::from(Limit::Nesting(MAX_NESTING)).at(self.position as u32));
        }
        self.nesting += 1;
        let parsed = stack::with_room(self.nesting, || parse(self));
        self.nesting -= 1;
        parsed
    }

    fn block(&mut self) -> Result<Ending> {
        let block = self.push(Kind::Block, self.position);
        let ending = loop {
            if !self.text_before_action() {
                break Ending::Input;
            }
            if let Some(ending) = self.action()? {
                break ending;
            }
        };
        self.finish(block);
        Ok(ending)
    }

    /// Reads text and the `{{` that follows it, if there is one.
    fn text_before_action(&mut self) -> bool {
        let start = self.position;
        let rest = self.rest();
        let opening = self.opening.find(rest);
        let mut len = opening.unwrap_or(rest.len());
        self.position += opening.map_or(len, |len| len + 2);
        if matches!(self.rest(), [b'-', space, ..] if is_space(*space)) {
            self.position += 2;
            len = rest[..len].iter().rposition(|&b| !is_space(b)).map_or(0, |last| last + 1);
        }
        if len > 0 {
            self.push(Kind::Text { len: len as u32 }, start);
        }
        opening.is_some()
    }

    fn action(&mut self) -> Result<Option<Ending>> {
        if self.rest().starts_with(b"/*") {
            return self.comment().map(|()| None);
        }
        self.skip_spaces();
        let at = self.position;
        match self.word()? {
            b"end" => return self.expect_close("end").map(|()| Some(Ending::End { at })),
            b"else" => return Ok(Some(Ending::Else { at })),
            b"if" => self.nested(|parser| parser.conditional(Kind::If, "if", at))?,
            b"with" => self.nested(|parser| parser.conditional(Kind::With, "with", at))?,
            b"range" => self.nested(|parser| parser.range(at))?,
            b"break" => self.jump(Kind::Break, "{{break}}", at)?,
            b"continue" => self.jump(Kind::Continue, "{{continue}}", at)?,
            b"template" => self.template_call(at, false).map(drop)?,
            b"block" => {
                let name = self.template_call(at, true)?;
                self.nested(|parser| parser.definition(name, "block", at))?;
            }
            b"define" if self.nesting == 0 => {
                let name = self.template_name("define clause")?;
                self.expect_close("define clause")?;
                self.nested(|parser| parser.definition(name, "define", at))?;
            }
            b"define" => return Err(syntax_error(at, "unexpected <define> inside another block")),
            _ => {
                self.position = at;
                self.pipeline_to_close("command")?;
            }
        }
        Ok(None)
    }

    fn comment(&mut self) -> Result<()> {
        let at = self.position;
        let len = memmem::find(&self.source[at + 2..], b"*/")
            .ok_or_else(|| syntax_error(at, "unclosed comment"))?;
        self.position += len + 4;
        if matches!(self.rest(), [space, b'-', ..] if is_space(*space)) {
            self.position += 1;
        }
        if self.close() {
            return Ok(());
        }
        Err(syntax_error(self.position, "comment ends before closing delimiter"))
    }

    /// Reads an `if` or a `with`. A chain of `else if` is flat, so its length has no limit.
    fn conditional(&mut self, kind: Kind, keyword: &str, at: usize) -> Result<()> {
        let node = self.push(kind, at);
        let scope = self.scope.enter();
        loop {
            self.pipeline_to_close(keyword)?;
            let ending = self.branch()?;
            if matches!(ending, Ending::Else { .. }) {
                self.skip_spaces();
                let after_else = self.position;
                if self.word()? == keyword.as_bytes() {
                    continue;
                }
                self.position = after_else;
            }
            self.otherwise(ending, keyword, at)?;
            break;
        }
        self.scope.leave(scope);
        self.finish(node);
        Ok(())
    }

    fn range(&mut self, at: usize) -> Result<()> {
        let node = self.push(Kind::Range { key: Slot::NONE, element: Slot::NONE }, at);
        let scope = self.scope.enter();
        let (key, element) = self.range_variables()?;
        self.nodes[node].kind = Kind::Range { key, element };
        self.commands(Slot::NONE, "range")?;
        self.expect_close("range")?;
        self.scope.initialize(key);
        self.scope.initialize(element);

        let in_outer_range = std::mem::replace(&mut self.in_range, true);
        let ending = self.branch()?;
        self.in_range = in_outer_range;
        self.otherwise(ending, "range", at)?;
        self.scope.leave(scope);
        self.finish(node);
        Ok(())
    }

    fn branch(&mut self) -> Result<Ending> {
        let scope = self.scope.enter();
        let ending = self.block()?;
        self.scope.leave_branch(scope);
        Ok(ending)
    }

    /// Reads the `else` branch, if `ending` begins one, of the block that was opened at `at`.
    fn otherwise(&mut self, mut ending: Ending, keyword: &str, at: usize) -> Result<()> {
        if matches!(ending, Ending::Else { .. }) {
            self.expect_close("else")?;
            ending = self.branch()?;
        }
        expect_end(ending, keyword, at)
    }

    fn jump(&mut self, kind: Kind, action: &str, at: usize) -> Result<()> {
        self.expect_close(action)?;
        if !self.in_range {
            return Err(syntax_error(at, format_args!("{action} outside {{{{range}}}}")));
        }
        self.push(kind, at);
        Ok(())
    }

    fn template_call(&mut self, at: usize, needs_argument: bool) -> Result<Str> {
        let node = self.push(Kind::Template, at);
        let name = self.template_name("template clause")?;
        self.push_constant(Constant::Text(name.clone()), at);
        self.skip_spaces();
        if needs_argument || !self.close() {
            self.pipeline_to_close("template clause")?;
        }
        self.finish(node);
        Ok(name)
    }

    fn definition(&mut self, name: Str, keyword: &str, at: usize) -> Result<()> {
        let outer_scope = std::mem::replace(&mut self.scope, Scope::new());
        let in_outer_range = std::mem::replace(&mut self.in_range, false);
        let node = self.nodes.len();
        expect_end(self.block()?, keyword, at)?;
        let body = self.body(node);
        self.scope = outer_scope;
        self.in_range = in_outer_range;

        if self.definitions.get(&name).is_none_or(|earlier| earlier.blank) {
            self.definitions.insert(name, body);
        } else if !body.blank {
            return Err(syntax_error(at, format_args!("multiple definition of template {name:?}")));
        }
        Ok(())
    }
}

fn expect_end(ending: Ending, keyword: &str, opened_at: usize) -> Result<()> {
    match ending {
        Ending::End { .. } => Ok(()),
        Ending::Else { at } => Err(syntax_error(at, "expected {{end}}; found {{else}}")),
        Ending::Input => Err(syntax_error(
            opened_at,
            format_args!("unexpected EOF: this {{{{{keyword}}}}} has no {{{{end}}}}"),
        )),
    }
}

#[cold]
pub(super) fn syntax_error(at: usize, message: impl std::fmt::Display) -> Error {
    Error::from(ErrorKind::Syntax(bounded(message))).at(at as u32)
}
