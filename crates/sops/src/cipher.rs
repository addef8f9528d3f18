//! One encrypted value: `ENC[AES256_GCM,data:…,iv:…,tag:…,type:…]`.

use aes_gcm::AesGcm;
use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use aes_gcm::aes::Aes256;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::tree::Tree;

pub(crate) const PREFIX: &str = "ENC[AES256_GCM,";

pub(crate) struct Cipher(AesGcm<Aes256, U32>);

impl Cipher {
    pub(crate) fn new(key: &[u8]) -> Option<Self> {
        AesGcm::new_from_slice(key).ok().map(Self)
    }

    /// `path` is the keys that lead to the value, with no indexes.
    pub(crate) fn open(&self, text: &str, path: &[&str]) -> Result<Tree, &'static str> {
        let (sealed, nonce, kind) =
            parse(text).ok_or("it should be encrypted, and is not (was it added without sops?)")?;
        let aad = path.join(":") + ":";
        let plain = self.0.decrypt(&nonce.into(), Payload { msg: &sealed, aad: aad.as_bytes() });
        let plain = plain.map_err(|_| "it was changed, renamed or moved after it was encrypted")?;
        typed(plain, kind).ok_or("it is not of the type that it claims")
    }
}

/// Whether a text has an encrypted value anywhere in it.
pub(crate) fn occurs_in(text: &str) -> bool {
    let mut candidates = text.split(PREFIX).skip(1).filter_map(|rest| rest.split_once(']'));
    candidates.any(|(fields, _)| parse(&format!("{PREFIX}{fields}]")).is_some())
}

fn parse(text: &str) -> Option<(Vec<u8>, [u8; 32], &str)> {
    let mut parts = text.strip_prefix(PREFIX)?.strip_suffix(']')?.split(',');
    let mut bytes = |label| STANDARD.decode(parts.next()?.strip_prefix(label)?).ok();
    let (data, nonce, tag) = (bytes("data:")?, bytes("iv:")?, bytes("tag:")?);
    Some(([data, tag].concat(), nonce.try_into().ok()?, parts.next()?.strip_prefix("type:")?))
}

fn typed(plain: Vec<u8>, kind: &str) -> Option<Tree> {
    let text = match String::from_utf8(plain) {
        Ok(text) => text,
        Err(error) => return Some(Tree::Bytes(error.into_bytes())),
    };
    Some(match kind {
        "str" | "bytes" => Tree::Scalar(text.into()),
        "int" => Tree::Scalar(text.parse::<i64>().ok()?.into()),
        "float" => Tree::Scalar(pawl_yaml::Scalar::Float(text.parse().ok()?).into()),
        "bool" => Tree::Scalar(text.to_ascii_lowercase().parse::<bool>().ok()?.into()),
        "time" => Tree::Time(text),
        "comment" => Tree::Comment(text),
        _ => return None,
    })
}
