//! New RSA keys, which take most of the time of any chart that makes a certificate.
//!
//! Nearly all of that time goes into ruling out numbers that are not prime, and only that is done
//! here. `crypto-primes` has the last word on each prime, and `rsa` makes the key.

mod fermat;
mod sieve;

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
        Size::Bits2048 => two_primes::<16>(confirm::<{ U1024::LIMBS }>),
        Size::Bits4096 => two_primes::<32>(confirm::<{ U2048::LIMBS }>),
    }?;
    let key = rsa::PrivateKey::from_p_q(p, q, PUBLIC_EXPONENT.into()).map_err(Error::new)?;
    Ok(key.to_pkcs1_der().map_err(Error::new)?.as_bytes().to_vec())
}

/// The Baillie-PSW test.
fn confirm<const WORDS: usize>(candidate: &[u64]) -> Option<BoxedUint> {
    let bytes: Vec<u8> = candidate.iter().flat_map(|limb| limb.to_le_bytes()).collect();
    let number = Uint::<WORDS>::from_le_slice(&bytes);
    crypto_primes::is_prime(Flavor::Any, &number).then(|| number.into())
}

/// Both threads search until both primes are there, since the time for one is very uneven.
fn two_primes<const N: usize>(
    confirm: fn(&[u64]) -> Option<BoxedUint>,
) -> Result<[BoxedUint; 2], Error> {
    let (sieve, first, second) = (Sieve::<N>::new(), OnceLock::new(), OnceLock::new());
    let is_wanted = || second.get().is_none();
    let search = || {
        while is_wanted() {
            // Each prime has a start of its own: two that lie close give the key away.
            let prime = (sieve.survivors(random_start()?).take_while(|_| is_wanted()))
                .filter(fermat::passes)
                .find_map(|candidate| confirm(&candidate));
            if let Some(Err(prime)) = prime.map(|prime| first.set(prime)) {
                _ = second.set(prime);
            }
        }
        Ok(())
    };
    thread::scope(|scope| {
        if thread::available_parallelism().is_ok_and(|cores| cores.get() > 1) {
            // Without the second thread it only takes longer.
            _ = thread::Builder::new().name("rsa-key".to_owned()).spawn_scoped(scope, search);
        }
        search()
    })?;
    let both = first.into_inner().zip(second.into_inner());
    both.map(Into::into).ok_or_else(|| Error::new("the search ended early"))
}

/// Odd, and with the two highest bits set, so that the product of two has the full size.
fn random_start<const N: usize>() -> Result<Limbs<N>, Error> {
    let mut bytes = [[0; 8]; N];
    getrandom::fill(bytes.as_flattened_mut()).map_err(Error::new)?;
    let mut start = bytes.map(u64::from_le_bytes);
    start[0] |= 1;
    start[N - 1] |= 0b11 << 62;
    Ok(start)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use aws_lc_rs::signature::{self, KeyPair, RsaKeyPair, UnparsedPublicKey};
    use num_bigint::BigUint;
    use proptest::test_runner::{Config, RngSeed};
    use rsa::pkcs1::DecodeRsaPrivateKey;
    use rsa::traits::PrivateKeyParts;

    use super::*;

    pub(crate) fn big(limbs: &[u64]) -> BigUint {
        limbs.iter().rev().fold(BigUint::ZERO, |number, &limb| (number << 64) + limb)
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
