//! JSON, base64, base32 and checksums.

use aws_lc_rs::digest;
use data_encoding::{BASE32, BASE64, Encoding, HEXLOWER};

use crate::Param::{Any, Text};
use crate::json::{self, Style};
use crate::{Args, ErrorKind, Executor, Function, Result, Value};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("mustToJson", &[Any], |x, a| to_json(x, a, Style::Compact)),
    Function::new("mustToPrettyJson", &[Any], |x, a| to_json(x, a, Style::Pretty)),
    Function::new("toRawJson", &[Any], |x, a| to_json(x, a, Style::Raw)),
    Function::new("toJson", &[Any], |x, a| or_else(to_json(x, a, Style::Compact), "".into())),
    Function::new("toPrettyJson", &[Any], |x, a| or_else(to_json(x, a, Style::Pretty), "".into())),
    Function::new("mustFromJson", &[Text], |x, a| json::decode(a.text(0), x.budget())),
    Function::new("fromJson", &[Text], |x, a| {
        or_else(json::decode(a.text(0), x.budget()), Value::Nil)
    }),
    Function::new("b64enc", &[Text], |x, a| encode(x, a, &BASE64)),
    Function::new("b32enc", &[Text], |x, a| encode(x, a, &BASE32)),
    Function::new("b64dec", &[Text], |_, a| Ok(or_message(decode_base64(a.text(0)), "base64"))),
    Function::new("b32dec", &[Text], |_, a| Ok(or_message(decode_base32(a.text(0)), "base32"))),
    Function::new("sha1sum", &[Text], |_, a| {
        Ok(checksum(&digest::SHA1_FOR_LEGACY_USE_ONLY, a.text(0)))
    }),
    Function::new("sha256sum", &[Text], |_, a| Ok(checksum(&digest::SHA256, a.text(0)))),
    Function::new("sha512sum", &[Text], |_, a| Ok(checksum(&digest::SHA512, a.text(0)))),
    Function::new("adler32sum", &[Text], |_, a| Ok(adler32(a.text(0)).to_string().into())),
];

fn to_json(x: &Executor<'_>, args: Args<'_>, style: Style) -> Result<Value> {
    json::encode(args.value(0), style, x.budget()).map(Value::from)
}

/// Swallows a failure, unless it is a limit.
fn or_else(result: Result<Value>, fallback: Value) -> Result<Value> {
    match result {
        Err(error) if !matches!(error.kind(), ErrorKind::Limit(_)) => Ok(fallback),
        result => result,
    }
}

fn encode(x: &Executor<'_>, args: Args<'_>, encoding: &Encoding) -> Result<Value> {
    x.budget().reserve(encoding.encode_len(args.text(0).len()))?;
    Ok(encoding.encode(args.text(0)).into())
}

/// Sprig returns the text of the error in place of the data.
fn or_message(decoded: Result<Vec<u8>, usize>, encoding: &str) -> Value {
    decoded
        .map_or_else(|at| format!("illegal {encoding} data at input byte {at}").into(), Value::from)
}

/// Gathers digits of a few bits each into bytes. Bits that are left over do not matter to Go.
struct Bits {
    bytes: Vec<u8>,
    pending: u32,
    count: u32,
}

impl Bits {
    fn new(capacity: usize) -> Self {
        Self { bytes: Vec::with_capacity(capacity), pending: 0, count: 0 }
    }

    fn push(&mut self, digit: u8, width: u32) {
        self.pending = self.pending << width | u32::from(digit);
        self.count += width;
        if self.count >= 8 {
            self.count -= 8;
            self.bytes.push((self.pending >> self.count) as u8);
        }
    }
}

fn is_line_break(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Decodes as Go does, skipping line breaks. The error is the position that Go reports, which
/// templates get to see.
pub(super) fn decode_base64(text: &[u8]) -> Result<Vec<u8>, usize> {
    let mut symbols = text.iter().copied().enumerate().filter(|&(_, byte)| !is_line_break(byte));
    let mut bits = Bits::new(text.len() / 4 * 3);
    let mut in_group = 0;
    while let Some((at, byte)) = symbols.next() {
        let digit = match byte {
            b'A'..=b'Z' => byte - b'A',
            b'a'..=b'z' => byte - b'a' + 26,
            b'0'..=b'9' => byte - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            b'=' if in_group >= 2 => {
                if in_group == 2
                    && let (at, second) = symbols.next().ok_or(text.len())?
                    && second != b'='
                {
                    return Err(at - 1);
                }
                return symbols.next().map_or(Ok(bits.bytes), |(at, _)| Err(at));
            }
            _ => return Err(at),
        };
        bits.push(digit, 6);
        in_group = (in_group + 1) % 4;
    }
    if in_group == 0 { Ok(bits.bytes) } else { Err(text.len() - in_group) }
}

fn decode_base32(text: &[u8]) -> Result<Vec<u8>, usize> {
    let text: Vec<u8> = text.iter().copied().filter(|&byte| !is_line_break(byte)).collect();
    let mut bits = Bits::new(text.len());
    for (at, &byte) in text.iter().enumerate() {
        let in_group = at % 8;
        match byte {
            b'A'..=b'Z' => bits.push(byte - b'A', 5),
            b'2'..=b'7' => bits.push(byte - b'2' + 26, 5),
            b'=' if in_group >= 2 && text.len() - at <= 8 => {
                let padding = text.get(at..at + 8 - in_group).ok_or(text.len())?;
                return match padding.iter().position(|&byte| byte != b'=') {
                    Some(stray) => Err(at + stray - 1),
                    None if matches!(in_group, 3 | 6) => Err(at),
                    None => Ok(bits.bytes),
                };
            }
            _ => return Err(at),
        }
    }
    match text.len() % 8 {
        0 => Ok(bits.bytes),
        in_group => Err(text.len() - in_group),
    }
}

fn checksum(algorithm: &'static digest::Algorithm, text: &[u8]) -> Value {
    HEXLOWER.encode(digest::digest(algorithm, text).as_ref()).into()
}

fn adler32(text: &[u8]) -> u32 {
    const MODULUS: u32 = 65_521;

    let (low, high) = text.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    high << 16 | low
}
