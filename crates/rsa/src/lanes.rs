//! What the tests of several candidates at once have in common.

use crate::Limbs;

/// Of the Miller-Rabin test. FIPS 186-5 asks for at most five.
pub(crate) const ROUNDS: usize = 8;
/// So many bits of an exponent are taken at a time.
pub(crate) const WINDOW: usize = 4;

/// Gives `test` the candidates in batches. Copies of its first fill a short one.
pub(crate) fn first_to_pass<const N: usize, const LANES: usize>(
    mut candidates: impl Iterator<Item = Limbs<N>>,
    test: impl Fn(&[Limbs<N>; LANES]) -> [bool; LANES],
) -> Option<Limbs<N>> {
    loop {
        let mut batch = [candidates.next()?; LANES];
        batch[1..].iter_mut().zip(&mut candidates).for_each(|(lane, next)| *lane = next);
        if let Some(lane) = test(&batch).iter().position(|&it| it) {
            return Some(batch[lane]);
        }
    }
}

/// 2^(64 N) less an odd `n`.
pub(crate) fn negated<const N: usize>(n: Limbs<N>) -> Limbs<N> {
    let mut negated = n.map(|limb| !limb);
    negated[0] |= 1;
    negated
}

/// A digit of so many `bits` from `number` times 2^`shift`, where `shift` is at most 128.
pub(crate) fn digit(number: &[u64], shift: usize, index: usize, bits: usize) -> u64 {
    // Counted from two limbs of zeros below the lowest.
    let start = 128 + index * bits - shift;
    let limb = |at: usize| number.get(at.wrapping_sub(2)).map_or(0, |&it| it.into());
    let window: u128 = limb(start / 64 + 1) << 64 | limb(start / 64);
    (window >> (start % 64)) as u64 & ((1 << bits) - 1)
}

/// The digits of (n - 1) / 2 for an odd `n`, of [`WINDOW`] bits each, the highest first.
pub(crate) fn windows_of_half<const N: usize>(n: &Limbs<N>) -> impl Iterator<Item = u64> {
    let shifted = |at| digit(n, WINDOW - 1, at, WINDOW);
    (1..=64 * N / WINDOW).rev().map(shifted)
}

/// Holds both kinds of power against another library's, where R is 2^`r_bits`.
#[cfg(test)]
pub(crate) fn check_powers<const N: usize, const LANES: usize>(
    mut batch: [Limbs<N>; LANES],
    r_bits: usize,
    of_two: impl Fn(&[Limbs<N>; LANES]) -> [num_bigint::BigUint; LANES],
    to_half: impl Fn(&Limbs<N>, &[Limbs<N>; LANES]) -> [num_bigint::BigUint; LANES],
) {
    use crate::tests::big;

    for n in &mut batch {
        n[0] |= 1;
        n[N - 1] |= 0b11 << 62;
    }
    assert_eq!(of_two(&batch), batch.map(|n| big(&[2]).modpow(&big(&n), &big(&n))));

    let n = big(&batch[0]);
    let inverse_r = (big(&[1]) << r_bits).modinv(&n).expect("n is odd");
    let expected = batch.map(|base| (big(&base) * &inverse_r).modpow(&(&n >> 1), &n));
    assert_eq!(to_half(&batch[0], &batch).map(|power| power % &n), expected);
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::tests::{limb, seeded};
    use crate::{narrow, wide};

    fn check_both<const N: usize>(batch: [Limbs<N>; 8]) {
        wide::tests::check_powers(batch);
        batch.as_chunks().0.iter().copied().for_each(narrow::tests::check_powers);
    }

    proptest! {
        #![proptest_config(seeded(8))]

        #[test]
        fn powers_are_those_of_another_library(limbs in vec(limb(), 8 * 32)) {
            check_both::<16>(*limbs.as_chunks().0.first_chunk().unwrap());
            check_both::<32>(*limbs.as_chunks().0.first_chunk().unwrap());
        }
    }

    #[test]
    fn the_largest_numbers_overflow_no_word() {
        check_both([[u64::MAX; 16]; 8]);
        check_both([[u64::MAX; 32]; 8]);
    }
}
