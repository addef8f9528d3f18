//! Reads a private key for SSH.

use aes::{Aes128, Aes192, Aes256};
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use md5::{Digest, Md5};
use pem::Pem;
use russh::keys::{PrivateKey, decode_secret_key};

/// Gives no cause for a failure, since a parser's error could quote a part of the key.
pub(super) fn decode(text: &str, password: Option<&str>) -> Option<PrivateKey> {
    let text = text.trim_start_matches('\u{FEFF}');
    if let Ok(pem) = pem::parse(text)
        && let Some(encryption) = pem.headers().get("DEK-Info")
    {
        let plain = decrypt(pem.contents(), encryption, password?)?;
        return decode_secret_key(&pem::encode(&Pem::new(pem.tag(), plain)), None).ok();
    }
    // A Secret may hold a password beside a key that has none.
    decode_secret_key(text, None).or_else(|_| decode_secret_key(text, password)).ok()
}

/// The encryption of RFC 1423, which OpenSSL and older versions of ssh-keygen write. russh knows only a part of it.
fn decrypt(data: &[u8], encryption: &str, password: &str) -> Option<Vec<u8>> {
    let (cipher, iv) = encryption.split_once(',')?;
    let iv = hex::decode(iv.trim()).ok()?;
    let salt = iv.get(..8)?;
    // OpenSSL's key derivation: each block hashes the one before, the password and the salt.
    let first = Md5::digest([password.as_bytes(), salt].concat());
    let second = Md5::digest([&first[..], password.as_bytes(), salt].concat());
    let key = [&first[..], &second[..]].concat();
    match cipher.trim() {
        "AES-128-CBC" => unchain::<cbc::Decryptor<Aes128>>(&key[..16], &iv, data),
        "AES-192-CBC" => unchain::<cbc::Decryptor<Aes192>>(&key[..24], &iv, data),
        "AES-256-CBC" => unchain::<cbc::Decryptor<Aes256>>(&key, &iv, data),
        "DES-EDE3-CBC" => unchain::<cbc::Decryptor<des::TdesEde3>>(&key[..24], &iv, data),
        _ => None,
    }
}

fn unchain<C: BlockModeDecrypt + KeyIvInit>(key: &[u8], iv: &[u8], data: &[u8]) -> Option<Vec<u8>> {
    let cipher = C::new_from_slices(key, iv).ok()?;
    cipher.decrypt_padded::<Pkcs7>(&mut data.to_vec()).ok().map(<[u8]>::to_vec)
}
