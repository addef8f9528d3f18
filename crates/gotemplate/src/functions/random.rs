//! Random strings and numbers, all from the operating system: charts make passwords of them.

use data_encoding::{BASE64, HEXLOWER};

use crate::Param::{Int, Text};
use crate::{Args, Error, Executor, Function, Result, Value, unicode};

pub(super) static FUNCTIONS: &[Function] = &[
    Function::new("randAlphaNum", &[Int], |x, a| text(x, a, u8::is_ascii_alphanumeric)),
    Function::new("randAlpha", &[Int], |x, a| text(x, a, u8::is_ascii_alphabetic)),
    Function::new("randNumeric", &[Int], |x, a| text(x, a, u8::is_ascii_digit)),
    Function::new("randAscii", &[Int], |x, a| text(x, a, |byte| matches!(byte, b' '..=b'~'))),
    Function::new("randBytes", &[Int], |x, a| {
        let len = usize::try_from(a.int(0)).map_err(|_| Error::new("negative length"))?;
        x.budget().reserve(len.saturating_mul(3))?;
        let mut bytes = vec![0; len];
        fill(&mut bytes)?;
        Ok(BASE64.encode(&bytes).into())
    }),
    Function::new("randInt", &[Int, Int], |_, a| {
        let (low, high) = (a.int(0), a.int(1));
        if low >= high {
            return Err(Error::new("the upper bound must be greater than the lower"));
        }
        Ok(Value::Int(low.wrapping_add_unsigned(below(low.abs_diff(high))?)))
    }),
    Function::new("shuffle", &[Text], shuffle),
    Function::new("uuidv4", &[], |_, _| uuid()),
];

/// A system call, in steps.
const DRAW_COST: u64 = 16;

pub(super) fn fill(bytes: &mut [u8]) -> Result<()> {
    getrandom::fill(bytes).map_err(|error| Error::new(format_args!("no random numbers: {error}")))
}

/// A uniform number below `bound`, which must not be zero.
pub(super) fn below(bound: u64) -> Result<u64> {
    let mut bytes = [0; 16];
    fill(&mut bytes)?;
    // With 64 bits to spare, the bias of the remainder cannot be observed.
    Ok((u128::from_ne_bytes(bytes) % u128::from(bound)) as u64)
}

fn text(x: &Executor<'_>, args: Args<'_>, allowed: fn(&u8) -> bool) -> Result<Value> {
    let len = usize::try_from(args.int(0)).unwrap_or(0);
    x.budget().reserve(len)?;
    let mut out = Vec::with_capacity(len);
    let mut pool = [0; 128];
    while out.len() < len {
        x.budget().step(DRAW_COST)?;
        fill(&mut pool)?;
        out.extend(pool.iter().map(|byte| byte & 0x7f).filter(allowed).take(len - out.len()));
    }
    Ok(out.into())
}

fn shuffle(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    x.budget().step(args.text(0).len() as u64 * DRAW_COST)?;
    let mut chars: Vec<char> = unicode::chars(args.text(0)).collect();
    for index in 1..chars.len() {
        chars.swap(index, below(index as u64 + 1)? as usize);
    }
    Ok(String::from_iter(chars).into())
}

fn uuid() -> Result<Value> {
    let mut bytes = [0; 16];
    fill(&mut bytes)?;
    bytes[6] = 0x40 | bytes[6] & 0x0f;
    bytes[8] = 0x80 | bytes[8] & 0x3f;
    Ok([0..4, 4..6, 6..8, 8..10, 10..16]
        .map(|group| HEXLOWER.encode(&bytes[group]))
        .join("-")
        .into())
}
