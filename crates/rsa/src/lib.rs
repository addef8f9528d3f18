//! New RSA keys, which take most of the time of any chart that makes a certificate.
//!
//! Nearly all of that time goes into ruling out numbers that are not prime, with a sieve and
//! Fermat's test. A stricter test confirms each prime, and `rsa` makes the key.

mod fermat;
mod helper;
#[cfg(target_arch = "x86_64")]
mod lanes;
#[cfg(target_arch = "x86_64")]
mod narrow;
mod sieve;
#[cfg(target_arch = "x86_64")]
mod wide;

use std::sync::OnceLock;
use std::thread;

use crypto_bigint::{BoxedUint, U1024, U2048, Uint};
use crypto_primes::Flavor;
use rsa::pkcs1::EncodeRsaPrivateKey;

use sieve::Sieve;

const PUBLIC_EXPONENT: u64 = 65537;

/// A number of `N` times 64 bits, the lowest first.
type Limbs<const N: usize> = [u64; N];

/// The size of a key's modulus.
#[derive(Debug, Clone, Copy)]
pub enum Size {
    /// 2,048 bits
    Bits2048,
    /// 4,096 bits
    Bits4096,
}

/// Why no key was made.
#[derive(Debug, thiserror::Error)]
#[error("cannot make an RSA key: {0}")]
pub struct Error(String);

impl Error {
    fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}

/// Makes a private key on up to two cores, and gives its DER in the form of PKCS #1.
pub fn generate(size: Size) -> Result<Vec<u8>, Error> {
    let [p, q] = match size {
        Size::Bits2048 => two_primes::<16, { U1024::LIMBS }>(Test::fastest()),
        Size::Bits4096 => two_primes::<32, { U2048::LIMBS }>(Test::fastest()),
    }?;
    let key = rsa::PrivateKey::from_p_q(p, q, PUBLIC_EXPONENT.into()).map_err(Error::new)?;
    Ok(key.to_pkcs1_der().map_err(Error::new)?.as_bytes().to_vec())
}

/// A way to test for primes.
#[derive(Clone, Copy)]
enum Test {
    OneByOne,
    #[cfg(target_arch = "x86_64")]
    Narrow(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Wide(fearless_simd::Avx512),
}

impl Test {
    /// Those that this processor can run, the fastest last.
    fn available() -> impl Iterator<Item = Self> {
        let tests = std::iter::once(Self::OneByOne);
        #[cfg(target_arch = "x86_64")]
        let tests = {
            let level = fearless_simd::Level::new();
            tests.chain(level.as_avx2().map(Self::Narrow)).chain(level.as_avx512().map(Self::Wide))
        };
        tests
    }

    fn fastest() -> Self {
        Self::available().last().unwrap_or(Self::OneByOne)
    }

    /// The dearer a candidate's test, the further it pays to sieve.
    fn sieve_bound(self, limbs: usize) -> usize {
        limbs.pow(4) / if matches!(self, Self::OneByOne) { 1 } else { 2 }
    }

    fn first_to_pass<const N: usize>(
        self,
        mut candidates: impl Iterator<Item = Limbs<N>>,
    ) -> Option<Limbs<N>> {
        match self {
            Self::OneByOne => candidates.find(fermat::passes),
            #[cfg(target_arch = "x86_64")]
            Self::Narrow(simd) => narrow::first_to_pass(simd, candidates),
            #[cfg(target_arch = "x86_64")]
            Self::Wide(simd) => wide::first_to_pass(simd, candidates),
        }
    }

    /// Either the Baillie-PSW test, or Miller-Rabin with random bases. Fewer than one in 10^40 of
    /// the numbers that reach it fail.
    fn confirm<const N: usize, const WORDS: usize>(self, n: &Limbs<N>) -> Result<BoxedUint, Error> {
        let passes = match self {
            Self::OneByOne => is_prime::<WORDS>(n),
            #[cfg(target_arch = "x86_64")]
            Self::Narrow(simd) => narrow::passes_miller_rabin(simd, n, &random_bases()?),
            #[cfg(target_arch = "x86_64")]
            Self::Wide(simd) => wide::passes_miller_rabin(simd, n, &random_bases()?),
        };
        let prime = passes.then(|| to_uint::<WORDS>(n).into());
        prime.ok_or_else(|| Error::new("a likely prime has factors"))
    }
}

fn is_prime<const WORDS: usize>(limbs: &[u64]) -> bool {
    crypto_primes::is_prime(Flavor::Any, &to_uint::<WORDS>(limbs))
}

fn to_uint<const WORDS: usize>(limbs: &[u64]) -> Uint<WORDS> {
    Uint::from_le_slice(&limbs.iter().flat_map(|limb| limb.to_le_bytes()).collect::<Vec<_>>())
}

/// Both threads search until two likely primes are there, since the time for one is very uneven.
/// Then each confirms one.
fn two_primes<const N: usize, const WORDS: usize>(test: Test) -> Result<[BoxedUint; 2], Error> {
    let sieve = Sieve::<N>::below(test.sieve_bound(N));
    let likely = [OnceLock::new(), OnceLock::new()];
    let is_wanted = || likely[1].get().is_none();
    let prime = |index: usize| {
        while is_wanted() {
            // Each prime has a start of its own: two that lie close give the key away.
            let candidates = sieve.survivors(random_start()?).take_while(|_| is_wanted());
            if let Some(Err(found)) = test.first_to_pass(candidates).map(|it| likely[0].set(it)) {
                _ = likely[1].set(found);
            }
        }
        test.confirm::<N, WORDS>(likely[index].wait())
    };
    thread::scope(|scope| {
        let helper = helper::spawn(scope, || prime(1));
        let first = prime(0)?;
        let second = match helper {
            Ok(helper) => helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => prime(1),
        };
        Ok([first, second?])
    })
}

/// With the two highest bits set, the product of two has the full size. With the two lowest set,
/// Miller-Rabin needs no loop whose length would tell something about the prime.
fn random_start<const N: usize>() -> Result<Limbs<N>, Error> {
    let mut start = random()?;
    start[0] |= 0b11;
    start[N - 1] |= 0b11 << 62;
    Ok(start)
}

/// Without the highest bit, each is below any candidate.
#[cfg(target_arch = "x86_64")]
fn random_bases<const N: usize>() -> Result<[Limbs<N>; lanes::ROUNDS], Error> {
    let mut bases = [[0; N]; lanes::ROUNDS];
    for base in &mut bases {
        *base = random()?;
        base[N - 1] >>= 1;
    }
    Ok(bases)
}

fn random<const N: usize>() -> Result<Limbs<N>, Error> {
    let mut bytes = [[0; 8]; N];
    getrandom::fill(bytes.as_flattened_mut()).map_err(Error::new)?;
    Ok(bytes.map(u64::from_le_bytes))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use aws_lc_rs::signature::{self, KeyPair, RsaKeyPair, UnparsedPublicKey};
    use num_bigint::BigUint;
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};
    use rsa::pkcs1::DecodeRsaPrivateKey;
    use rsa::traits::PrivateKeyParts;

    use super::*;

    pub(crate) fn big(limbs: &[u64]) -> BigUint {
        limbs.iter().rev().fold(BigUint::ZERO, |number, &limb| (number << 64) + limb)
    }

    /// Carries are rare among random limbs.
    pub(crate) fn limb() -> impl Strategy<Value = u64> + Clone {
        prop_oneof![any::<u64>(), Just(0), Just(u64::MAX), Just(u64::MAX)]
    }

    pub(crate) fn seeded(cases: u32) -> Config {
        Config {
            cases,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        }
    }

    #[test]
    fn another_library_accepts_a_key_and_signs_with_it() {
        for (size, bytes) in [(Size::Bits2048, 256), (Size::Bits4096, 512)] {
            let key = RsaKeyPair::from_der(&generate(size).unwrap()).unwrap();
            assert_eq!(key.public_modulus_len(), bytes);
            assert!(key.public_key().modulus().big_endian_without_leading_zero()[0] >= 0x80);
            let (mut signed, random) = (vec![0; bytes], aws_lc_rs::rand::SystemRandom::new());
            key.sign(&signature::RSA_PKCS1_SHA256, &random, b"text", &mut signed).unwrap();
            UnparsedPublicKey::new(&signature::RSA_PKCS1_2048_8192_SHA256, key.public_key())
                .verify(b"text", &signed)
                .unwrap();
        }
    }

    #[test]
    fn each_test_leads_to_primes() {
        for test in Test::available() {
            let [p, q] = two_primes::<16, { U1024::LIMBS }>(test).unwrap();
            assert!([&p, &q].iter().all(|&it| crypto_primes::is_prime(Flavor::Any, it)));
            assert_ne!(p, q);
            assert_eq!((p.bit_width(), q.bit_width()), (1024, 1024));
        }
    }

    #[test]
    fn each_test_finds_a_prime_at_any_place_in_full_and_short_batches() {
        let candidates: Vec<_> =
            (0..300).map(|step| [u64::MAX - 2 * step, u64::MAX, u64::MAX, u64::MAX]).collect();
        assert!(candidates.iter().any(fermat::passes));
        for window in candidates.windows(19) {
            let expected = window.iter().copied().find(fermat::passes);
            for test in Test::available() {
                assert_eq!(test.first_to_pass(window.iter().copied()), expected);
            }
        }
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn miller_rabin_passes_just_the_primes() {
        let bases = std::array::from_fn(|round| [round as u64 + 2; 4]);
        let candidates = (0..1000).map(|step| [u64::MAX - 4 * step, u64::MAX, u64::MAX, u64::MAX]);
        let primes: Vec<_> =
            candidates.clone().filter(|n| is_prime::<{ crypto_bigint::U256::LIMBS }>(n)).collect();
        assert!(primes.len() > 5);
        for test in Test::available() {
            let passes: &dyn Fn(&_, &_) -> bool = match test {
                Test::OneByOne => continue,
                Test::Narrow(simd) => &move |n, bases| narrow::passes_miller_rabin(simd, n, bases),
                Test::Wide(simd) => &move |n, bases| wide::passes_miller_rabin(simd, n, bases),
            };
            assert!(candidates.clone().filter(|n| passes(n, &bases)).eq(primes.clone()));
            // Zero is a witness even against a prime, which shows that every round counts.
            for round in 0..lanes::ROUNDS {
                let mut bases = bases;
                bases[round] = [0; 4];
                assert!(!passes(&primes[0], &bases));
            }
        }
    }

    #[test]
    fn no_test_confirms_a_composite() {
        let n = [u64::MAX; 16];
        for test in Test::available() {
            assert!(test.confirm::<16, { U1024::LIMBS }>(&n).is_err());
        }
    }

    #[test]
    fn no_two_primes_lie_close() {
        let mut leading_bits = HashSet::new();
        for _ in 0..10 {
            let key = rsa::PrivateKey::from_pkcs1_der(&generate(Size::Bits2048).unwrap()).unwrap();
            leading_bits
                .extend(key.primes().iter().map(|prime| prime.to_be_bytes()[..12].to_vec()));
        }
        assert_eq!(leading_bits.len(), 20);
    }
}
