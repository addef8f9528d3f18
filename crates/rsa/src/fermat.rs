//! Fermat's test to the base 2. It needs only squares and doubles, and so is quicker than a general
//! power. No branch or address depends on the candidate.

use std::hint::black_box;

use crate::Limbs;

/// Whether 2^n mod n is 2, for an odd `n` whose highest bit is set.
pub(crate) fn passes<const N: usize>(n: &Limbs<N>) -> bool {
    let modulus = Modulus::new(n);
    let one = subtract(&[0; N], n).0;
    let two = modulus.double_if(&one, 1);
    let bits = n.iter().rev().flat_map(|limb| (0..64).rev().map(move |bit| limb >> bit & 1));
    let power =
        bits.skip(1).fold(two, |power, bit| modulus.double_if(&modulus.square(&power), bit));
    power.iter().zip(two).fold(0, |difference, (a, b)| difference | a ^ b) == 0
}

/// -1 / n mod 2^64
pub(crate) fn negated_inverse(n: u64) -> u64 {
    // Each of Newton's steps doubles the number of bits that are right.
    let refine = |it: u64, _| it.wrapping_mul(2u64.wrapping_sub(n.wrapping_mul(it)));
    (0..6).fold(1, refine).wrapping_neg()
}

/// Works on numbers in Montgomery's form: x stands for x / R mod n, where R is 2^(64 N).
struct Modulus<'a, const N: usize> {
    n: &'a Limbs<N>,
    negated_inverse: u64,
}

impl<'a, const N: usize> Modulus<'a, N> {
    fn new(n: &'a Limbs<N>) -> Self {
        Self { n, negated_inverse: negated_inverse(n[0]) }
    }

    /// Squares and reduces column by column, so that the running sum stays in registers.
    fn square(&self, x: &Limbs<N>) -> Limbs<N> {
        let (mut sum, mut factors, mut result) = (Sum::default(), [0; N], [0; N]);
        for column in 0..N {
            sum.add_square_column(&x[..=column]);
            sum.add_column(&factors[..column], &self.n[1..=column]);
            factors[column] = (sum.low as u64).wrapping_mul(self.negated_inverse);
            sum.add(u128::from(factors[column]) * u128::from(self.n[0]));
            sum.shift();
        }
        for first in 1..=N {
            sum.add_square_column(&x[first..]);
            sum.add_column(&factors[first..], &self.n[first..]);
            result[first - 1] = sum.shift();
        }
        self.reduce(&result, sum.shift())
    }

    fn double_if(&self, x: &Limbs<N>, bit: u64) -> Limbs<N> {
        let (mask, mut carry) = (black_box(bit.wrapping_neg()), 0);
        let doubled = x.map(|limb| {
            let shifted = limb << 1 | std::mem::replace(&mut carry, limb >> 63);
            shifted & mask | limb & !mask
        });
        self.reduce(&doubled, carry & mask)
    }

    /// Takes `x + carry * R`, which is less than 2n, below n.
    fn reduce(&self, x: &Limbs<N>, carry: u64) -> Limbs<N> {
        let (less, borrow) = subtract(x, self.n);
        let keep = black_box((u64::from(borrow) & !carry).wrapping_neg());
        std::array::from_fn(|limb| x[limb] & keep | less[limb] & !keep)
    }
}

#[inline(always)]
fn subtract<const N: usize>(a: &Limbs<N>, b: &Limbs<N>) -> (Limbs<N>, bool) {
    let (mut difference, mut borrow) = ([0; N], false);
    for limb in 0..N {
        (difference[limb], borrow) = a[limb].borrowing_sub(b[limb], borrow);
    }
    (difference, borrow)
}

/// A sum of products, in 192 bits.
#[derive(Default)]
struct Sum {
    low: u128,
    high: u64,
}

impl Sum {
    fn add(&mut self, term: u128) {
        let carry;
        (self.low, carry) = self.low.overflowing_add(term);
        self.high += u64::from(carry);
    }

    /// The first of `a` times the last of `b`, and so on.
    #[inline(always)]
    fn add_column(&mut self, a: &[u64], b: &[u64]) {
        a.iter().zip(b.iter().rev()).for_each(|(&a, &b)| self.add(u128::from(a) * u128::from(b)));
    }

    /// As `add_column(x, x)`, in which all products but the middle one come twice.
    #[inline(always)]
    fn add_square_column(&mut self, x: &[u64]) {
        let (half, mut pairs) = (x.len() / 2, Self::default());
        pairs.add_column(&x[..half], &x[x.len() - half..]);
        self.add(pairs.low << 1);
        self.high += pairs.high << 1 | (pairs.low >> 127) as u64;
        if x.len() % 2 == 1 {
            self.add(u128::from(x[half]).pow(2));
        }
    }

    /// Takes the lowest 64 bits off.
    fn shift(&mut self) -> u64 {
        let lowest = self.low as u64;
        *self = Self { low: self.low >> 64 | u128::from(self.high) << 64, high: 0 };
        lowest
    }
}

#[cfg(test)]
mod tests {
    use num_bigint::BigUint;
    use proptest::array::uniform16;
    use proptest::prelude::*;

    use super::*;
    use crate::tests::{big, limb, seeded};

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn squares_and_doubles_are_those_of_another_library(mut n in uniform16(limb()), mut x in uniform16(limb())) {
            (n[0], n[15]) = (n[0] | 1, n[15] | 1 << 63);
            if big(&x) >= big(&n) {
                x = subtract(&x, &n).0;
            }
            let (modulus, n) = (Modulus::new(&n), big(&n));
            let square = big(&modulus.square(&x));
            prop_assert!(square < n);
            prop_assert_eq!((square << 1024) % &n, big(&x).pow(2) % &n);
            prop_assert_eq!(big(&modulus.double_if(&x, 1)), big(&x) * 2u8 % &n);
            prop_assert_eq!(modulus.double_if(&x, 0), x);
        }
    }

    #[test]
    fn it_passes_just_the_numbers_that_fermat_would() {
        let two = BigUint::from(2u8);
        let candidates = (0..1000).map(|step| [u64::MAX - 2 * step, u64::MAX, u64::MAX, u64::MAX]);
        let expected: Vec<_> =
            candidates.clone().filter(|n| two.modpow(&big(n), &big(n)) == two).collect();
        // 2^256 - 189 is the largest prime of this size.
        assert_eq!(expected[0][0], 189u64.wrapping_neg());
        assert_eq!(candidates.filter(passes).collect::<Vec<_>>(), expected);
    }
}
