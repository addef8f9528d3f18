//! Four tests for a prime at once, with the 32-bit products of AVX2.
//! No branch or address depends on a candidate.
//!
//! Numbers are in Montgomery's form, with as much room as in [`wide`](crate::wide).

use std::arch::x86_64::_mm256_mul_epu32;
use std::hint::black_box;

use fearless_simd::prelude::*;
use fearless_simd::{Avx2, kernel, u64x4};

use crate::Limbs;
use crate::fermat::negated_inverse;
use crate::lanes::{self, ROUNDS, digit};

const LANES: usize = 4;
/// So many rows of a product are added in one pass, which then waits for no load or store.
const ROWS: usize = 4;
/// Enough for 2,048 bits.
const MAX_DIGITS: usize = 76;

/// The same digit of four numbers.
type Digits = u64x4<Avx2>;
type Numbers = [Digits; MAX_DIGITS];

/// Fermat's test: the first n for which 2^n mod n is 2. Each must be odd, with its two highest bits set.
pub(crate) fn first_to_pass<const N: usize>(
    simd: Avx2,
    candidates: impl Iterator<Item = Limbs<N>>,
) -> Option<Limbs<N>> {
    lanes::first_to_pass(candidates, |batch| {
        are_equal(&powers_of_two(simd, batch), &[2], Moduli::<N>::BITS)
    })
}

/// Whether n passes a round of the Miller-Rabin test with each of `bases`, which are below it.
/// Its two highest and two lowest bits must be set: a round is then a single power.
pub(crate) fn passes_miller_rabin<const N: usize>(
    simd: Avx2,
    n: &Limbs<N>,
    bases: &[Limbs<N>; ROUNDS],
) -> bool {
    let mut minus_one = *n;
    minus_one[0] -= 1;
    bases.as_chunks().0.iter().all(|bases| {
        let powers = powers_to_half(simd, n, bases);
        let [plus, minus] =
            [&[1], &minus_one[..]].map(|it| are_equal(&powers, it, Moduli::<N>::BITS));
        plus.into_iter().zip(minus).fold(true, |all, (plus, minus)| all & (plus | minus))
    })
}

fn are_equal(numbers: &Numbers, other: &[u64], bits: usize) -> [bool; LANES] {
    std::array::from_fn(|lane| {
        let differences = (0..MAX_DIGITS).map(|at| numbers[at][lane] ^ digit(other, 0, at, bits));
        differences.fold(0, |any, difference| any | difference) == 0
    })
}

kernel!(
    /// 2^n mod n, as plain numbers.
    fn powers_of_two<const N: usize>(simd: Avx2, batch: &[Limbs<N>; LANES]) -> Numbers {
        let (mut moduli, mut x) = (Moduli::new(simd, batch), Moduli::one(simd, batch));
        for limb in (0..N).rev() {
            let exponent = Digits::from_fn(simd, |lane| batch[lane][limb]);
            for bit in (0..64).rev() {
                moduli.square(&mut x, (exponent >> bit) & 1);
            }
        }
        moduli.into_plain(x)
    }
);

kernel!(
    /// What each base stands for, to the power of (n - 1) / 2, mod n.
    fn powers_to_half<const N: usize>(
        simd: Avx2,
        n: &Limbs<N>,
        bases: &[Limbs<N>; LANES],
    ) -> Numbers {
        let (mut moduli, zero) = (Moduli::new(simd, &[*n; LANES]), Digits::splat(simd, 0));
        let (base, mut x) = (Moduli::numbers(simd, bases, 0), Moduli::one(simd, &[*n; LANES]));
        let mut powers = [x; 1 << lanes::WINDOW];
        for next in 1..powers.len() {
            powers[next] = powers[next - 1];
            moduli.multiply(&mut powers[next], &base);
        }
        for window in lanes::windows_of_half(n) {
            for _ in 0..lanes::WINDOW {
                moduli.square(&mut x, zero);
            }
            let mut factor = [zero; MAX_DIGITS];
            for (index, power) in (0..).zip(&powers) {
                let mask = black_box(u64::from(index == window).wrapping_neg());
                for at in 0..Moduli::<N>::DIGITS {
                    factor[at] |= power[at] & mask;
                }
            }
            moduli.multiply(&mut x, &factor);
        }
        moduli.into_plain(x)
    }
);

struct Moduli<const N: usize> {
    simd: Avx2,
    n: Numbers,
    negated_inverse: Digits,
    /// Holds a product, and zeros between two.
    sum: [Digits; 2 * MAX_DIGITS],
}

impl<const N: usize> Moduli<N> {
    const BITS: usize = if N <= 16 { 29 } else { 28 };
    const MASK: u64 = (1 << Self::BITS) - 1;
    const DIGITS: usize = (64 * N + 4).div_ceil(Self::BITS).next_multiple_of(ROWS);

    fn new(simd: Avx2, batch: &[Limbs<N>; LANES]) -> Self {
        // A word must hold a column of products, and a carry.
        const { assert!(Self::DIGITS <= MAX_DIGITS && Self::DIGITS < 1 << (64 - 2 * Self::BITS)) };
        let negated_inverse = Digits::from_fn(simd, |lane| negated_inverse(batch[lane][0]));
        let sum = [Digits::splat(simd, 0); 2 * MAX_DIGITS];
        Self { simd, n: Self::numbers(simd, batch, 0), negated_inverse, sum }
    }

    fn one(simd: Avx2, batch: &[Limbs<N>; LANES]) -> Numbers {
        Self::numbers(simd, &batch.map(lanes::negated), Self::DIGITS * Self::BITS - 64 * N)
    }

    fn numbers(simd: Avx2, batch: &[Limbs<N>; LANES], shift: usize) -> Numbers {
        std::array::from_fn(|at| {
            Digits::from_fn(simd, |lane| digit(&batch[lane], shift, at, Self::BITS))
        })
    }

    /// Squares `x`, and multiplies it by 2 where `doubled` is 1.
    #[inline(always)]
    fn square(&mut self, x: &mut Numbers, doubled: Digits) {
        let (simd, digits) = (self.simd, &x[..Self::DIGITS]);
        // The products of two different digits, each of which counts twice.
        for (block, rows) in digits.as_chunks::<ROWS>().0.iter().enumerate() {
            let sum = &mut self.sum[2 * ROWS * block..];
            for row in 0..ROWS {
                for other in row + 1..ROWS {
                    sum[row + other] += product(simd, rows[row], rows[other]);
                }
            }
            add_rows(simd, &mut sum[ROWS..], rows, &digits[ROWS * (block + 1)..]);
        }
        let mut carry = Digits::splat(simd, 0);
        for ([even, odd], &digit) in self.sum.as_chunks_mut().0.iter_mut().zip(digits) {
            *even =
                Self::relieve(*even + *even + product(simd, digit, digit), &mut carry) << doubled;
            *odd = Self::relieve(*odd + *odd, &mut carry) << doubled;
        }
        self.reduce(x);
    }

    #[inline(always)]
    fn multiply(&mut self, x: &mut Numbers, y: &Numbers) {
        for (block, rows) in y[..Self::DIGITS].as_chunks().0.iter().enumerate() {
            add_rows(self.simd, &mut self.sum[ROWS * block..], rows, &x[..Self::DIGITS]);
        }
        let mut carry = Digits::splat(self.simd, 0);
        for word in &mut self.sum[..2 * Self::DIGITS] {
            *word = Self::relieve(*word, &mut carry);
        }
        self.reduce(x);
    }

    #[inline(always)]
    fn into_plain(mut self, mut x: Numbers) -> Numbers {
        self.sum[..MAX_DIGITS].copy_from_slice(&x);
        self.reduce(&mut x);
        x
    }

    /// Trades a word's high part for that of the word below, which leaves room for `reduce`.
    #[inline(always)]
    fn relieve(word: Digits, carry: &mut Digits) -> Digits {
        (word & Self::MASK) + std::mem::replace(carry, word >> Self::BITS as u32)
    }

    /// Moves the sum / R mod n to `x`.
    #[inline(always)]
    fn reduce(&mut self, x: &mut Numbers) {
        let (simd, n, sum) = (self.simd, &self.n[..Self::DIGITS], &mut self.sum);
        let zero = Digits::splat(simd, 0);
        let mut carry = zero;
        for first in (0..Self::DIGITS).step_by(ROWS) {
            let (mut factors, sum) = ([zero; ROWS], &mut sum[first..]);
            // These multiples of n clear the lowest digits.
            for row in 0..ROWS {
                let lowest = std::mem::replace(&mut sum[row], zero) + carry;
                factors[row] = product(simd, lowest, self.negated_inverse) & Self::MASK;
                carry = (lowest + product(simd, factors[row], n[0])) >> Self::BITS as u32;
                for at in 1..ROWS {
                    sum[row + at] += product(simd, factors[row], n[at]);
                }
            }
            add_rows(simd, &mut sum[ROWS..], &factors, &n[ROWS..]);
        }
        for (digit, word) in x.iter_mut().zip(&mut sum[Self::DIGITS..2 * Self::DIGITS]) {
            let word = std::mem::replace(word, zero) + carry;
            (*digit, carry) = (word & Self::MASK, word >> Self::BITS as u32);
        }
    }
}

/// Adds the product of `rows` and `digits` to `sum`, without carries.
#[inline(always)]
fn add_rows(simd: Avx2, sum: &mut [Digits], rows: &[Digits; ROWS], digits: &[Digits]) {
    let (within, beyond) = sum.split_at_mut(digits.len());
    let zero = Digits::splat(simd, 0);
    let mut pending = [zero; ROWS];
    for (word, &digit) in within.iter_mut().zip(digits) {
        *word += pending[0] + product(simd, rows[0], digit);
        for row in 1..ROWS {
            pending[row - 1] = pending[row] + product(simd, rows[row], digit);
        }
    }
    for row in 0..ROWS - 1 {
        beyond[row] += pending[row];
    }
}

kernel!(
    /// Of the low 32 bits of each.
    #[inline(always)]
    fn product(simd: Avx2, a: Digits, b: Digits) -> Digits {
        _mm256_mul_epu32(a.into(), b.into()).simd_into(simd)
    }
);

/// This checks nothing on a processor without AVX2, where the code does not run either.
#[cfg(test)]
pub(crate) mod tests {
    use fearless_simd::Level;
    use num_bigint::BigUint;

    use super::*;

    pub(crate) fn check_powers<const N: usize>(batch: [Limbs<N>; LANES]) {
        let Some(simd) = Level::new().as_avx2() else { return };
        let plain = |numbers: Numbers| {
            let append =
                |lane: usize| move |all, it: &Digits| (all << Moduli::<N>::BITS) + it[lane];
            std::array::from_fn(|lane| numbers.iter().rev().fold(BigUint::ZERO, append(lane)))
        };
        lanes::check_powers(
            batch,
            Moduli::<N>::DIGITS * Moduli::<N>::BITS,
            |batch| plain(powers_of_two(simd, batch)),
            |n, bases| plain(powers_to_half(simd, n, bases)),
        );
    }
}
