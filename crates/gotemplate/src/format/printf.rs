//! Reads the format string of `printf`. Mistakes show in the output, as they do in Go.

use super::{Printer, Spec};
use crate::{Budget, Result, Value, unicode};

/// The largest width, precision or index that Go reads.
const MAX_NUMBER: usize = 1_000_000;

pub(crate) fn printf(format: &[u8], args: &[Value], budget: &Budget) -> Result<Vec<u8>> {
    let mut out = Vec::with_capacity(format.len() + 48);
    let mut reader = Reader { rest: format, args, next: 0, reordered: false, bad_index: false };
    while let Some(percent) = reader.rest.iter().position(|&byte| byte == b'%') {
        out.extend_from_slice(&reader.rest[..percent]);
        reader.rest = &reader.rest[percent + 1..];
        budget.visit(0, out.len())?;
        let Some(spec) = reader.directive(&mut out) else {
            out.extend_from_slice(b"%!(NOVERB)");
            break;
        };
        if spec.verb == '%' {
            out.push(b'%');
        } else if let Some(arg) = args.get(reader.next).filter(|_| !reader.bad_index) {
            reader.next += 1;
            Printer { out: &mut out, budget, spec }.value(arg, 0)?;
        } else {
            out.extend_from_slice(b"%!");
            unicode::push(&mut out, spec.verb);
            out.extend_from_slice(if reader.bad_index { b"(BADINDEX)" } else { b"(MISSING)" });
        }
    }
    out.extend_from_slice(reader.rest);

    if !reader.reordered && reader.next < args.len() {
        for (index, arg) in args[reader.next..].iter().enumerate() {
            out.extend_from_slice(if index == 0 { b"%!(EXTRA " } else { b", " });
            if !arg.is_nil() {
                out.extend_from_slice(arg.type_name().as_bytes());
                out.push(b'=');
            }
            super::print(&mut out, arg, budget)?;
        }
        out.push(b')');
    }
    Ok(out)
}

struct Reader<'a> {
    rest: &'a [u8],
    args: &'a [Value],
    /// The argument that the next verb or `*` takes.
    next: usize,
    /// Whether any directive chose its argument, after which unused ones are no mistake.
    reordered: bool,
    /// Whether this directive chose an argument wrongly.
    bad_index: bool,
}

impl Reader<'_> {
    fn eat(&mut self, byte: u8) -> bool {
        self.rest.strip_prefix(&[byte]).map(|rest| self.rest = rest).is_some()
    }

    /// Reads what follows a `%`. `None` if the format ends before the verb.
    fn directive(&mut self, out: &mut Vec<u8>) -> Option<Spec> {
        let mut spec = Spec::PLAIN;
        self.bad_index = false;
        loop {
            match self.rest.first()? {
                b'#' => spec.alternate = true,
                b'0' => spec.zero = true,
                b'+' => spec.plus = true,
                b'-' => spec.left = true,
                b' ' => spec.space = true,
                _ => break,
            }
            self.rest = &self.rest[1..];
        }

        let mut indexed = self.index();
        if self.eat(b'*') {
            match self.number_from_argument() {
                Some(width) => {
                    spec.width = width.unsigned_abs() as usize;
                    spec.left |= width < 0;
                }
                None => out.extend_from_slice(b"%!(BADWIDTH)"),
            }
            indexed = false;
        } else if let Some(width) = self.number() {
            spec.width = width;
            self.bad_index |= indexed;
        }

        if self.rest.len() > 1 && self.eat(b'.') {
            self.bad_index |= indexed;
            indexed = self.index();
            if self.eat(b'*') {
                spec.precision = self.number_from_argument().and_then(|n| n.try_into().ok());
                if spec.precision.is_none() {
                    out.extend_from_slice(b"%!(BADPREC)");
                }
                indexed = false;
            } else {
                spec.precision = Some(self.number().unwrap_or(0));
            }
        }

        if !indexed {
            self.index();
        }
        let (verb, len) = unicode::decode(self.rest)?;
        self.rest = &self.rest[len..];
        spec.verb = verb;
        if matches!(verb, 'v' | 'w') {
            spec.go_syntax = std::mem::take(&mut spec.alternate);
            spec.field_names = std::mem::take(&mut spec.plus);
        }
        Some(spec)
    }

    /// Reads digits. A number that is too large swallows the rest of the format.
    fn number(&mut self) -> Option<usize> {
        let len = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (digits, rest) = self.rest.split_at(len);
        let number = decimal(digits);
        self.rest = if number.is_none() && len > 0 { &[] } else { rest };
        number
    }

    fn number_from_argument(&mut self) -> Option<i128> {
        let arg = self.args.get(self.next)?;
        self.next += 1;
        arg.as_integer().filter(|number| number.unsigned_abs() <= MAX_NUMBER as u128)
    }

    /// Reads `[n]`, if that comes next, and returns whether it held a number.
    fn index(&mut self) -> bool {
        /// Keeps a format full of unclosed brackets from taking quadratic time.
        const MAX_LEN: usize = 256;

        if !self.eat(b'[') {
            return false;
        }
        self.reordered = true;
        let close = self.rest.iter().take(MAX_LEN).position(|&byte| byte == b']');
        let number = close.filter(|_| self.rest.len() > 1).and_then(|close| {
            let digits = &self.rest[..close];
            self.rest = &self.rest[close + 1..];
            decimal(digits)
        });
        match number {
            Some(number) if (1..=self.args.len()).contains(&number) => self.next = number - 1,
            _ => self.bad_index = true,
        }
        number.is_some()
    }
}

fn decimal(digits: &[u8]) -> Option<usize> {
    let append = |number: usize, digit: &u8| {
        (digit.is_ascii_digit() && number <= MAX_NUMBER)
            .then(|| number * 10 + usize::from(digit - b'0'))
    };
    digits.iter().try_fold(0, append).filter(|_| !digits.is_empty())
}
