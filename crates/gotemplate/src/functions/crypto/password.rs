//! Hashing, deriving and encrypting with a password.

use aws_lc_rs::cipher::{
    AES_256, DecryptingKey, DecryptionContext, PaddedBlockEncryptingKey, UnboundCipherKey,
};
use aws_lc_rs::hmac;
use data_encoding::BASE64;

use crate::functions::encoding::decode_base64;
use crate::functions::random;
use crate::{Args, Budget, Error, Executor, Result, Value};

const BCRYPT_COST: u32 = 10;
const BCRYPT_MAX_PASSWORD: usize = 72;
const AES_BLOCK: usize = 16;

pub(super) fn bcrypt(password: &[u8], budget: &Budget) -> Result<String> {
    if password.len() > BCRYPT_MAX_PASSWORD {
        return Ok(
            "failed to encrypt string with bcrypt: bcrypt: password length exceeds 72 bytes"
                .to_owned(),
        );
    }
    super::charge(budget, 60)?;
    let mut salt = [0; 16];
    random::fill(&mut salt)?;
    let hash = bcrypt::hash_with_salt(password, BCRYPT_COST, salt).map_err(Error::new)?;
    Ok(hash.format_for_version(bcrypt::Version::TwoA))
}

/// The Master Password algorithm. The arguments are a counter, a kind, the password, a user and a site.
pub(super) fn derive(x: &mut Executor<'_>, args: Args<'_>) -> Result<Value> {
    const SCOPE: &[u8] = b"com.lyndir.masterpassword";
    const SCRYPT_MEMORY: usize = 32 << 20;

    let counter = u32::try_from(args.int(0))
        .map_err(|_| Error::new("the counter must be an unsigned integer"))?;
    let Some(patterns) = patterns(args.text(1)) else {
        return Ok([b"cannot find password template ", args.text(1).as_bytes()].concat().into());
    };
    super::charge(x.budget(), 200)?;
    x.budget().reserve(SCRYPT_MEMORY)?;
    let scoped = |name: &[u8]| [SCOPE, &(name.len() as u32).to_be_bytes(), name].concat();
    let mut key = [0; 64];
    let cost = scrypt::Params::new(15, 8, 2).map_err(Error::new)?;
    scrypt::scrypt(args.text(2), &scoped(args.text(3)), &cost, &mut key).map_err(Error::new)?;

    let site = [scoped(args.text(4)), counter.to_be_bytes().to_vec()].concat();
    let seed = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), &site);
    let mut choices = seed.as_ref().iter().map(|&byte| usize::from(byte));
    let patterns: Vec<&str> = patterns.split_whitespace().collect();
    let pattern = patterns[choices.next().unwrap_or(0) % patterns.len()];
    let pick = |(class, choice): (u8, usize)| alphabet(class)[choice % alphabet(class).len()];
    Ok(pattern.bytes().zip(choices).map(pick).collect::<Vec<u8>>().into())
}

/// The shapes that the algorithm defines for a kind of password. Each letter names an alphabet.
fn patterns(kind: &[u8]) -> Option<&'static str> {
    Some(match kind {
        b"maximum" => "anoxxxxxxxxxxxxxxxxx axxxxxxxxxxxxxxxxxno",
        b"long" => {
            "CvcvnoCvcvCvcv CvcvCvcvnoCvcv CvcvCvcvCvcvno CvccnoCvcvCvcv CvccCvcvnoCvcv \
             CvccCvcvCvcvno CvcvnoCvccCvcv CvcvCvccnoCvcv CvcvCvccCvcvno CvcvnoCvcvCvcc \
             CvcvCvcvnoCvcc CvcvCvcvCvccno CvccnoCvccCvcv CvccCvccnoCvcv CvccCvccCvcvno \
             CvcvnoCvccCvcc CvcvCvccnoCvcc CvcvCvccCvccno CvccnoCvcvCvcc CvccCvcvnoCvcc \
             CvccCvcvCvccno"
        }
        b"medium" => "CvcnoCvc CvcCvcno",
        b"short" => "Cvcn",
        b"basic" => "aaanaaan aannaaan aaannaaa",
        b"pin" => "nnnn",
        _ => return None,
    })
}

fn alphabet(class: u8) -> &'static [u8] {
    match class {
        b'C' => b"BCDFGHJKLMNPQRSTVWXYZ",
        b'c' => b"bcdfghjklmnpqrstvwxyz",
        b'v' => b"aeiou",
        b'a' => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz",
        b'n' => b"0123456789",
        b'o' => b"@&%?,=[]_:-+*$#!'^~;()/.",
        _ => b"AEIOUaeiouBCDFGHJKLMNPQRSTVWXYZbcdfghjklmnpqrstvwxyz0123456789!@#$%^&*()",
    }
}

/// Sprig uses the password itself as the key, cut or filled with zeros.
fn aes_key(password: &[u8]) -> Result<UnboundCipherKey> {
    let key: [u8; 32] = std::array::from_fn(|index| password.get(index).copied().unwrap_or(0));
    UnboundCipherKey::new(&AES_256, &key).map_err(Error::new)
}

/// AES-256 in CBC mode: the base64 of the initialisation vector and the ciphertext.
pub(super) fn encrypt(password: &[u8], text: &[u8]) -> Result<String> {
    if text.is_empty() {
        return Ok(String::new());
    }
    let mut data = text.to_vec();
    let key = PaddedBlockEncryptingKey::cbc_pkcs7(aes_key(password)?).map_err(Error::new)?;
    let context = key.encrypt(&mut data).map_err(Error::new)?;
    let vector: &[u8] = (&context).try_into().map_err(Error::new)?;
    Ok(BASE64.encode(&[vector, &data].concat()))
}

pub(super) fn decrypt(password: &[u8], encoded: &[u8]) -> Result<Vec<u8>> {
    if encoded.is_empty() {
        return Ok(Vec::new());
    }
    let undecryptable = || Error::new("cannot decrypt: wrong password or damaged data");
    let mut data = decode_base64(encoded)
        .map_err(|at| Error::new(format_args!("illegal base64 data at input byte {at}")))?;
    let (vector, data) = data.split_first_chunk_mut::<AES_BLOCK>().ok_or_else(undecryptable)?;
    let key = DecryptingKey::cbc(aes_key(password)?).map_err(Error::new)?;
    let padded = key
        .decrypt(data, DecryptionContext::Iv128((&*vector).into()))
        .map_err(|_| undecryptable())?;
    // Sprig trusts the last byte and does not check the rest of the padding.
    let len = padded.last().and_then(|&padding| padded.len().checked_sub(padding.into()));
    Ok(padded[..len.ok_or_else(undecryptable)?].to_vec())
}
