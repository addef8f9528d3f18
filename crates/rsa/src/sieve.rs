//! Rules out the candidates that have a small factor.

use crate::{Limbs, PUBLIC_EXPONENT};

/// How many numbers are tried from one start.
const WINDOW: usize = 4096;

pub(crate) struct Sieve<const N: usize> {
    odd_primes: Vec<u32>,
}

impl<const N: usize> Sieve<N> {
    /// `bound` is at most 2^21, as three factors must fit in 64 bits.
    pub(crate) fn below(bound: usize) -> Self {
        let (mut is_composite, mut odd_primes) = (vec![false; bound / 2], Vec::new());
        for number in (3..bound).step_by(2) {
            if !is_composite[number / 2] {
                odd_primes.push(number as u32);
                strike(&mut is_composite, number.saturating_mul(number) / 2, number);
            }
        }
        Self { odd_primes }
    }

    /// Of every fourth number from an odd `start` on, those that may serve as a key's prime.
    pub(crate) fn survivors(&self, start: Limbs<N>) -> impl Iterator<Item = Limbs<N>> {
        let mut is_out = [false; WINDOW];
        let mut strike_multiples = |prime: u64, rest: u64| {
            // The first k for which rest + 4k is a multiple.
            let halve = |gap: u64| (gap + (gap & 1) * prime) / 2;
            let gap = (prime - rest % prime) % prime;
            strike(&mut is_out, halve(halve(gap)) as usize, prime as usize);
        };
        for primes in self.odd_primes.chunks(3) {
            let primes = primes.iter().map(|&prime| u64::from(prime));
            let rest = remainder(&start, primes.clone().product());
            primes.for_each(|prime| strike_multiples(prime, rest));
        }
        // The exponent must not divide the number before the prime.
        strike_multiples(PUBLIC_EXPONENT, remainder(&start, PUBLIC_EXPONENT) + PUBLIC_EXPONENT - 1);
        (0..WINDOW).filter(move |&step| !is_out[step]).map_while(move |step| {
            let mut candidate = start;
            candidate[0] = start[0].checked_add(4 * step as u64)?;
            Some(candidate)
        })
    }
}

fn strike(marks: &mut [bool], first: usize, stride: usize) {
    marks.iter_mut().skip(first).step_by(stride).for_each(|mark| *mark = true);
}

fn remainder(number: &[u64], divisor: u64) -> u64 {
    let step = |rest: u128, &limb| (rest << 64 | u128::from(limb)) % u128::from(divisor);
    number.iter().rev().fold(0, step) as u64
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::tests::{big, seeded};

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn it_leaves_what_trial_division_leaves(mut start: [u64; 4]) {
            start[0] |= 1;
            let expected = (0..WINDOW).map(|step| big(&start) + 4 * step).filter(|number| {
                (3..256u32).all(|divisor| number % divisor != 0u8.into())
                    && number % PUBLIC_EXPONENT != 1u8.into()
            });
            let sieve = Sieve::<4>::below(256);
            prop_assert!(sieve.survivors(start).map(|it| big(&it)).eq(expected));
        }
    }

    #[test]
    fn it_knows_all_primes_below_its_bound() {
        assert_eq!(Sieve::<16>::below(1 << 16).odd_primes.len() + 1, 6542);
        assert_eq!(Sieve::<32>::below(1 << 20).odd_primes.len() + 1, 82025);
    }

    #[test]
    fn a_prime_that_follows_a_multiple_of_the_exponent_is_left_out() {
        let prime = 14 * PUBLIC_EXPONENT + 1;
        assert!((2..1000).all(|divisor| !prime.is_multiple_of(divisor)));
        let sieve = Sieve::<4>::below(256);
        assert!(sieve.survivors([prime - 100, 0, 0, 0]).all(|it| it[0] != prime));
    }
}
