//! Signs commits, as `git commit -S` does.

use jiff::Timestamp;
use pgp::composed::{ArmorOptions, Deserializable, DetachedSignature, SignedSecretKey};
use pgp::types::Password;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

use crate::Unusable;
use crate::keyring::SSH_NAMESPACE;
use crate::openpgp::Certificates;

/// A private key.
pub enum SigningKey {
    /// With its passphrase.
    OpenPgp(Box<SignedSecretKey>, String),
    /// Decrypted.
    Ssh(Box<PrivateKey>),
}

impl SigningKey {
    /// From an armored export of one key. Its errors give no cause, since a parser's could quote the key.
    pub fn openpgp(armored: &[u8], passphrase: String) -> Result<Self, Unusable> {
        let text = pawl_yaml::decode_armor(armored).unwrap_or_default();
        let keys = SignedSecretKey::from_string_many(&text).into_iter().flat_map(|it| it.0);
        match <[_; 1]>::try_from(Vec::from_iter(keys.map_while(Result::ok))) {
            Ok([key]) => Ok(Self::OpenPgp(key.into(), passphrase)),
            Err(_) => Err(Unusable("does not hold exactly one OpenPGP private key".into())),
        }
    }

    /// Returns an armored signature.
    pub fn sign(&self, content: &[u8], now: Timestamp) -> Result<String, Unusable> {
        match self {
            Self::Ssh(key) => key
                .sign(SSH_NAMESPACE, HashAlg::Sha512, content)
                .and_then(|it| it.to_pem(LineEnding::LF))
                .map_err(|_| Unusable("has a kind of SSH key that pawl cannot sign with".into())),
            Self::OpenPgp(key, passphrase) => sign_openpgp(key, passphrase, content, now).ok_or_else(|| {
                Unusable("has no OpenPGP key that can sign: it has expired, is revoked, or has another passphrase".into())
            }),
        }
    }
}

/// Like GnuPG, prefers the newest subkey. A key is used only if a verifier would accept its signature.
fn sign_openpgp(
    key: &SignedSecretKey,
    passphrase: &str,
    content: &[u8],
    now: Timestamp,
) -> Option<String> {
    let public = Certificates(vec![key.to_public_key()]);
    let subkeys = key.secret_subkeys.iter().rev().map(|it| &it.key as &dyn pgp::types::SigningKey);
    subkeys.chain([&key.primary_key as _]).find_map(|signer| {
        // A passphrase from a file often ends with a line break.
        let signed =
            [passphrase, passphrase.trim_end_matches(['\r', '\n'])].into_iter().find_map(|it| {
                let (hash, password) = (signer.hash_alg(), Password::from(it));
                DetachedSignature::sign_binary_data(
                    &mut rand::rng(),
                    &Box::new(signer),
                    &password,
                    hash,
                    content,
                )
                .ok()
            })?;
        public.verify(content, &signed.signature, now).ok()?;
        signed.to_armored_string(ArmorOptions::default()).ok()
    })
}
