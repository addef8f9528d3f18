//! Eight tests for a prime at once, with the 52-bit products of AVX-512.
//! No branch or address depends on a candidate.
//!
//! Numbers are in Montgomery's form: x stands for x / R mod n. R, which is 2^(52 DIGITS), is so much
//! more than n that results stay small without ever subtracting n.

use std::arch::x86_64::{_mm512_madd52hi_epu64, _mm512_madd52lo_epu64};
use std::hint::black_box;

use fearless_simd::prelude::*;
use fearless_simd::{Avx512, kernel, u64x8};

use crate::Limbs;
use crate::fermat::negated_inverse;
use crate::lanes::{self, ROUNDS, WINDOW, digit};

const LANES: usize = 8;
const BITS: usize = 52;
const DIGIT_MASK: u64 = (1 << BITS) - 1;
/// Enough for 2,048 bits.
const MAX_DIGITS: usize = 40;

/// The same digit of eight numbers.
type Digits = u64x8<Avx512>;
type Numbers = [Digits; MAX_DIGITS];

/// Fermat's test: the first n for which 2^n mod n is 2. Each must be odd, with its two highest bits set.
pub(crate) fn first_to_pass<const N: usize>(
    simd: Avx512,
    candidates: impl Iterator<Item = Limbs<N>>,
) -> Option<Limbs<N>> {
    lanes::first_to_pass(candidates, |batch| {
        are_equal(&powers_of_two(simd, batch), &small(simd, 2))
    })
}

/// Whether n passes a round of the Miller-Rabin test with each of `bases`, which are below it.
/// Its two highest and two lowest bits must be set: a round is then a single power.
pub(crate) fn passes_miller_rabin<const N: usize>(
    simd: Avx512,
    n: &Limbs<N>,
    bases: &[Limbs<N>; ROUNDS],
) -> bool {
    let powers = powers_to_half(simd, n, bases);
    let mut minus_one = numbers(simd, &[*n; LANES], 0);
    minus_one[0] -= 1;
    let (plus, minus) = (are_equal(&powers, &small(simd, 1)), are_equal(&powers, &minus_one));
    plus.iter().zip(minus).all(|(plus, minus)| plus | minus)
}

kernel!(
    /// 2^n mod n. What it calls must be inlined, to be compiled for these instructions.
    fn powers_of_two<const N: usize>(simd: Avx512, batch: &[Limbs<N>; LANES]) -> Numbers {
        let moduli = Moduli::new(simd, batch);
        let mut x = Moduli::one(simd, batch);
        for limb in (0..N).rev() {
            let limbs = Digits::from_fn(simd, |lane| batch[lane][limb]);
            for bit in (0..64).rev() {
                moduli.multiply(&mut x, None, limbs >> bit & 1);
            }
        }
        moduli.multiply(&mut x, Some(&small(simd, 1)), Digits::splat(simd, 0));
        x
    }
);

kernel!(
    /// What each base stands for, to the power of (n - 1) / 2, mod n.
    fn powers_to_half<const N: usize>(
        simd: Avx512,
        n: &Limbs<N>,
        bases: &[Limbs<N>; LANES],
    ) -> Numbers {
        let (moduli, zero) = (Moduli::new(simd, &[*n; LANES]), Digits::splat(simd, 0));
        let (base, mut x) = (numbers(simd, bases, 0), Moduli::one(simd, &[*n; LANES]));
        let mut powers = [x; 1 << WINDOW];
        for next in 1..powers.len() {
            powers[next] = powers[next - 1];
            moduli.multiply(&mut powers[next], Some(&base), zero);
        }
        for window in lanes::windows_of_half(n) {
            for _ in 0..WINDOW {
                moduli.multiply(&mut x, None, zero);
            }
            let mut factor = [zero; MAX_DIGITS];
            for (index, power) in (0..).zip(&powers) {
                let mask =
                    Digits::splat(simd, black_box(u64::from(index == window).wrapping_neg()));
                for at in 0..Moduli::<N>::DIGITS {
                    factor[at] |= power[at] & mask;
                }
            }
            moduli.multiply(&mut x, Some(&factor), zero);
        }
        moduli.multiply(&mut x, Some(&small(simd, 1)), zero);
        x
    }
);

fn small(simd: Avx512, number: u64) -> Numbers {
    std::array::from_fn(|at| Digits::splat(simd, if at == 0 { number } else { 0 }))
}

fn are_equal(a: &Numbers, b: &Numbers) -> [bool; LANES] {
    std::array::from_fn(|lane| a.iter().zip(b).fold(0, |any, (a, b)| any | a[lane] ^ b[lane]) == 0)
}

struct Moduli<const N: usize> {
    simd: Avx512,
    n: Numbers,
    negated_inverse: Digits,
}

impl<const N: usize> Moduli<N> {
    const DIGITS: usize = (64 * N + 4).div_ceil(BITS);

    fn new(simd: Avx512, batch: &[Limbs<N>; LANES]) -> Self {
        const { assert!(Self::DIGITS <= MAX_DIGITS) };
        let negated_inverse = Digits::from_fn(simd, |lane| negated_inverse(batch[lane][0]));
        Self { simd, n: numbers(simd, batch, 0), negated_inverse }
    }

    /// R less a multiple of n stands for 1. It is below R / 4, and shrinks with each product.
    fn one(simd: Avx512, batch: &[Limbs<N>; LANES]) -> Numbers {
        numbers(simd, &batch.map(lanes::negated), Self::DIGITS * BITS - 64 * N)
    }

    /// Multiplies `x` by `y`, or else by itself, and by 2 where `doubled` is 1.
    #[inline(always)]
    fn multiply(&self, x: &mut Numbers, y: Option<&Numbers>, doubled: Digits) {
        let (simd, n, zero) = (self.simd, &self.n, Digits::splat(self.simd, 0));
        // A word has room for the carries of all rows, so they wait until the end.
        let mut sum = [zero; MAX_DIGITS];
        for &row in &y.unwrap_or(x)[..Self::DIGITS] {
            let lowest = add_low(simd, sum[0], row, x[0]);
            // This multiple of n clears the lowest digit, which is then shifted out.
            let factor = add_low(simd, zero, lowest, self.negated_inverse);
            for at in 0..Self::DIGITS {
                let mut word = zero;
                if at + 1 < Self::DIGITS {
                    word = add_low(simd, sum[at + 1], row, x[at + 1]);
                    word = add_low(simd, word, factor, n[at + 1]);
                }
                sum[at] = add_high(simd, add_high(simd, word, row, x[at]), factor, n[at]);
            }
            sum[0] += add_low(simd, lowest, factor, n[0]) >> BITS as u32;
        }
        let mut carry = zero;
        for at in 0..Self::DIGITS {
            let word = (sum[at] << doubled) + carry;
            (x[at], carry) = (word & DIGIT_MASK, word >> BITS as u32);
        }
    }
}

kernel!(
    /// Adds the low 52 bits of a product.
    #[inline(always)]
    fn add_low(simd: Avx512, sum: Digits, a: Digits, b: Digits) -> Digits {
        _mm512_madd52lo_epu64(sum.into(), a.into(), b.into()).simd_into(simd)
    }
);

kernel!(
    /// Adds the high 52 bits of a product.
    #[inline(always)]
    fn add_high(simd: Avx512, sum: Digits, a: Digits, b: Digits) -> Digits {
        _mm512_madd52hi_epu64(sum.into(), a.into(), b.into()).simd_into(simd)
    }
);

/// The digits of each number times 2^`shift`.
fn numbers<const N: usize>(simd: Avx512, batch: &[Limbs<N>; LANES], shift: usize) -> Numbers {
    std::array::from_fn(|at| Digits::from_fn(simd, |lane| digit(&batch[lane], shift, at, BITS)))
}

/// This checks nothing on a processor without AVX-512, where the code does not run either.
#[cfg(test)]
pub(crate) mod tests {
    use fearless_simd::Level;
    use num_bigint::BigUint;

    use super::*;

    pub(crate) fn check_powers<const N: usize>(batch: [Limbs<N>; LANES]) {
        let Some(simd) = Level::new().as_avx512() else { return };
        let plain = |numbers: Numbers| {
            let append = |lane: usize| move |all, it: &Digits| (all << BITS) + it[lane];
            std::array::from_fn(|lane| numbers.iter().rev().fold(BigUint::ZERO, append(lane)))
        };
        lanes::check_powers(
            batch,
            Moduli::<N>::DIGITS * BITS,
            |batch| plain(powers_of_two(simd, batch)),
            |n, bases| plain(powers_to_half(simd, n, bases)),
        );
    }
}
