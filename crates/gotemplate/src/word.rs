//! Measures runs of ASCII eight bytes at a time. Most then end without a branch that could be missed.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const HIGH_BITS: u64 = 0x80 * ONES;

/// Eight bytes without their high bits. A test answers in the high bit of each byte.
#[derive(Clone, Copy)]
pub(crate) struct Word(u64);

impl Word {
    #[inline(always)]
    pub(crate) fn within(self, first: u8, last: u8) -> u64 {
        let at_least = |bound: u8| self.0 + u64::from(0x80 - bound) * ONES;
        at_least(first) & !at_least(last + 1)
    }

    #[inline(always)]
    pub(crate) fn is(self, byte: u8) -> u64 {
        !((self.0 ^ (u64::from(byte) * ONES)) + 0x7F * ONES)
    }

    #[inline(always)]
    pub(crate) fn is_letter(self) -> u64 {
        Self(self.0 | (0x20 * ONES)).within(b'a', b'z')
    }
}

/// How many bytes at the start of `text` are ASCII and pass `test`.
#[inline(always)]
pub(crate) fn run_len(text: &[u8], test: impl Fn(Word) -> u64) -> usize {
    let mut len = 0;
    loop {
        let rest = &text[len..];
        let bytes = u64::from_le_bytes(rest.first_chunk().copied().unwrap_or_else(|| padded(rest)));
        let failed = (bytes | !test(Word(bytes & !HIGH_BITS))) & HIGH_BITS;
        if failed != 0 {
            return len + failed.trailing_zeros() as usize / 8;
        }
        len += 8;
    }
}

/// Fills up with what is not ASCII.
#[cold]
fn padded(end: &[u8]) -> [u8; 8] {
    std::array::from_fn(|at| end.get(at).copied().unwrap_or(0xFF))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(filler: u8, test: impl Fn(Word) -> u64, passes: impl Fn(u8) -> bool) {
        for (len, byte) in (0..20).flat_map(|len| (0..=255).map(move |byte| (len, byte))) {
            for at in 0..=len {
                let mut text = vec![filler; len];
                text.insert(at, byte);
                let expected = text.iter().take_while(|&&it| it.is_ascii() && passes(it)).count();
                assert_eq!(run_len(&text, &test), expected, "{text:?}");
            }
        }
        assert_eq!(run_len(&[], test), 0);
    }

    #[test]
    fn a_run_ends_where_it_would_byte_by_byte() {
        check(b'Z', Word::is_letter, |byte| byte.is_ascii_alphabetic());
        check(b'9', |word| word.within(b'0', b'9'), |byte| byte.is_ascii_digit());
        check(b'_', |word| word.is(b'_'), |byte| byte == b'_');
        check(0x7F, |word| !word.is(b'"'), |byte| byte != b'"');
    }
}
