//! Rewrites a pattern from Go's syntax into that of the `regex` crate.
//!
//! The two look alike, but Go's `\d`, `\s`, `\w` and `\b` are ASCII, it takes a stray brace or
//! bracket literally, has `\Q..\E` and octal escapes, and has no set operations in classes.

use std::fmt::Write;

type Result<T> = std::result::Result<T, &'static str>;

const MAX_REPEAT: usize = 1000;

pub(super) struct Translated {
    pub(super) pattern: String,
    /// Go allows names that the crate does not, so they are kept apart.
    pub(super) names: Vec<String>,
    pub(super) states: usize,
}

pub(super) fn translate(source: &str) -> Result<Translated> {
    let mut translator = Translator {
        rest: source,
        out: String::with_capacity(source.len() * 2),
        names: Vec::new(),
        pending_flags: String::new(),
        outer_states: Vec::new(),
        states: 0,
        last: Last::Nothing,
    };
    while let Some(c) = translator.next() {
        translator.item(c)?;
    }
    if !translator.outer_states.is_empty() {
        return Err("missing closing )");
    }
    Ok(Translated { pattern: translator.out, names: translator.names, states: translator.states })
}

/// What a repetition here would apply to.
#[derive(Clone, Copy)]
enum Last {
    Nothing,
    Atom { states: usize },
    Repetition,
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    names: Vec<String>,
    /// Flags wait for the next atom, because in Go a repetition reaches back past them.
    pending_flags: String,
    /// For each open group, the states that were counted before it.
    outer_states: Vec<usize>,
    states: usize,
    last: Last,
}

impl<'a> Translator<'a> {
    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let c = chars.next();
        self.rest = chars.as_str();
        c
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }

    fn literal(&mut self, c: char) {
        if c.is_ascii_punctuation() {
            let _ = write!(self.out, "\\x{:02x}", u32::from(c));
        } else {
            self.out.push(c);
        }
    }

    fn write_flags(&mut self) {
        self.out.extend(self.pending_flags.drain(..));
    }

    fn atom(&mut self, states: usize) {
        self.states = self.states.saturating_add(states);
        self.last = Last::Atom { states };
    }

    fn item(&mut self, c: char) -> Result<()> {
        match c {
            '*' => return self.repeat("*", 1),
            '+' => return self.repeat("+", 1),
            // Spelled out, so that it cannot be taken for the mark of a lazy repetition.
            '?' => return self.repeat("{0,1}", 1),
            '{' if let Some((bounds, least, most)) = self.counted_repetition() => {
                if most > MAX_REPEAT || least > most {
                    return Err("invalid repeat count");
                }
                return self.repeat(&format!("{{{bounds}}}"), most);
            }
            '(' => return self.open_group(),
            _ => self.write_flags(),
        }
        match c {
            ')' => {
                let outer = self.outer_states.pop().ok_or("unexpected )")?;
                let inner = std::mem::replace(&mut self.states, outer);
                self.out.push(c);
                self.atom(inner.max(1));
                return Ok(());
            }
            '|' => {
                self.out.push(c);
                self.last = Last::Nothing;
                return Ok(());
            }

            '\\' if self.eat("Q") => {
                let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                for c in quoted.chars() {
                    self.literal(c);
                    self.atom(1);
                }
                return Ok(());
            }
            '\\' => self.escape()?,
            '[' => self.class()?,
            '.' | '^' | '$' => self.out.push(c),
            _ => self.literal(c),
        }
        self.atom(1);
        Ok(())
    }

    fn repeat(&mut self, operator: &str, copies: usize) -> Result<()> {
        let states = match std::mem::replace(&mut self.last, Last::Repetition) {
            Last::Atom { states } => states,
            Last::Nothing => return Err("missing argument to repetition operator"),
            Last::Repetition => return Err("invalid nested repetition operator"),
        };
        self.states = self.states.saturating_add(states.saturating_mul(copies.saturating_sub(1)));
        self.out.push_str(operator);
        if self.eat("?") {
            self.out.push('?');
        }
        Ok(())
    }

    /// Reads `n}`, `n,}` or `n,m}`, if that comes next.
    fn counted_repetition(&mut self) -> Option<(&'a str, usize, usize)> {
        let len =
            self.rest.bytes().take_while(|&byte| byte.is_ascii_digit() || byte == b',').count();
        let (bounds, rest) = self.rest.split_at(len);
        let number = |digits: &str| {
            let plain = digits == "0"
                || digits.starts_with(|c| matches!(c, '1'..='9')) && !digits.contains(',');
            plain.then(|| digits.parse().unwrap_or(usize::MAX))
        };
        let (least, most) = bounds.split_once(',').unwrap_or((bounds, ""));
        let least = number(least)?;
        let most = if most.is_empty() { least } else { number(most)? };
        self.rest = rest.strip_prefix('}')?;
        Some((bounds, least, most))
    }

    fn open_group(&mut self) -> Result<()> {
        const UNSUPPORTED: &str = "invalid or unsupported Perl syntax";

        let mut opening = String::from("(");
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &&str| {
                !name.is_empty() && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_')
            };
            let name = self.until(">").filter(is_name).ok_or("invalid named capture")?;
            self.names.push(name.to_owned());
        } else if self.eat("?") {
            let (flags, rest) = self.rest.split_at(self.rest.find([':', ')']).ok_or(UNSUPPORTED)?);
            self.rest = rest;
            let flags = distinct_flags(flags).ok_or(UNSUPPORTED)?;
            if self.eat(")") {
                if !flags.is_empty() {
                    self.pending_flags.extend(["(?", &flags, ")"]);
                }
                if matches!(self.last, Last::Repetition) {
                    self.last = Last::Atom { states: self.states };
                }
                return Ok(());
            }
            self.eat(":");
            opening.extend(["?", &flags, ":"]);
        } else {
            self.names.push(String::new());
        }
        self.write_flags();
        self.out.push_str(&opening);
        self.outer_states.push(std::mem::take(&mut self.states));
        self.last = Last::Nothing;
        Ok(())
    }

    fn escape(&mut self) -> Result<()> {
        for (letter, assertion) in
            [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")]
        {
            if self.eat(letter) {
                self.out.push_str(assertion);
                return Ok(());
            }
        }
        if !self.named_class()? {
            let c = self.escaped_char()?;
            self.literal(c);
        }
        Ok(())
    }

    /// Reads a class such as `\d` or `\p{Greek}` after its backslash, if that comes next.
    fn named_class(&mut self) -> Result<bool> {
        let Some(letter @ ('d' | 's' | 'w' | 'p' | 'D' | 'S' | 'W' | 'P')) =
            self.rest.chars().next()
        else {
            return Ok(false);
        };
        self.next();
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            's' => r"\t\n\f\r ".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            _ => {
                let name = if self.eat("{") {
                    negated ^= self.eat("^");
                    self.until("}").map(str::to_owned)
                } else {
                    self.next().map(String::from)
                };
                let is_name = |name: &String| {
                    name.chars().all(|c| c.is_ascii_alphabetic() || "_- ".contains(c))
                };
                format!("\\p{{{}}}", name.filter(is_name).ok_or("invalid character class range")?)
            }
        };
        self.out.extend([if negated { "[^" } else { "[" }, &members, "]"]);
        Ok(true)
    }

    /// Reads an escape that stands for one character, after its backslash.
    fn escaped_char(&mut self) -> Result<char> {
        let code = |digits: &str, radix| {
            let code = u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
            code.and_then(char::from_u32)
        };
        let octal =
            self.rest.bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        // A single other digit would be a backreference.
        let c = if octal > 1 || self.rest.starts_with('0') {
            let (digits, rest) = self.rest.split_at(octal);
            self.rest = rest;
            code(digits, 8)
        } else {
            match self.next().ok_or("trailing backslash at end of expression")? {
                'x' if self.eat("{") => self.until("}").and_then(|digits| code(digits, 16)),
                'x' => self.rest.split_at_checked(2).and_then(|(digits, rest)| {
                    self.rest = rest;
                    code(digits, 16)
                }),
                'a' => Some('\x07'),
                'f' => Some('\x0c'),
                'n' => Some('\n'),
                'r' => Some('\r'),
                't' => Some('\t'),
                'v' => Some('\x0b'),
                c => (c.is_ascii() && !c.is_ascii_alphanumeric()).then_some(c),
            }
        };
        c.ok_or("invalid escape sequence")
    }

    fn class(&mut self) -> Result<()> {
        let opening = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(opening);
        loop {
            self.class_member()?;
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn class_member(&mut self) -> Result<()> {
        const POSIX: [&str; 14] = [
            "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print",
            "punct", "space", "upper", "word", "xdigit",
        ];

        if let Some((name, rest)) =
            self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"))
        {
            if !POSIX.contains(&name.strip_prefix('^').unwrap_or(name)) {
                return Err("invalid character class range");
            }
            self.rest = rest;
            self.out.extend(["[:", name, ":]"]);
            return Ok(());
        }
        let before = self.rest;
        if self.eat("\\") && self.named_class()? {
            return Ok(());
        }
        self.rest = before;
        let low = self.class_char()?;
        self.literal(low);
        if !self.rest.starts_with("-]") && self.eat("-") {
            let high = self.class_char()?;
            if high < low {
                return Err("invalid character class range");
            }
            self.out.push('-');
            self.literal(high);
        }
        Ok(())
    }

    fn class_char(&mut self) -> Result<char> {
        match self.next().ok_or("missing closing ]")? {
            '\\' => self.escaped_char(),
            c => Ok(c),
        }
    }
}

/// Checks flags such as `im-s`, and drops the repeats that the crate would refuse.
fn distinct_flags(flags: &str) -> Option<String> {
    const KNOWN: &str = "imsU";

    let (set, cleared) = flags.split_once('-').unwrap_or((flags, ""));
    if flags.ends_with('-') || !set.chars().chain(cleared.chars()).all(|flag| KNOWN.contains(flag))
    {
        return None;
    }
    let mut distinct: String =
        KNOWN.chars().filter(|&flag| set.contains(flag) && !cleared.contains(flag)).collect();
    if !cleared.is_empty() {
        distinct.push('-');
        distinct.extend(KNOWN.chars().filter(|&flag| cleared.contains(flag)));
    }
    Some(distinct)
}
