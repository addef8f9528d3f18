//! Signatures by a known key. As in Flux, they need no entry in a transparency log.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use sigstore_verify::crypto::{KeyAlgorithm, sha256, verify_signature};
use sigstore_verify::types::{DerPublicKey, HashAlgorithm, SignatureBytes};

use super::{Attached, Attachment, Claim, read_json};
use crate::{Refusal, Unusable, Verifier, has_suffix};

/// Trusted public keys, as `cosign generate-key-pair` writes them.
pub struct CosignKeys(Vec<Key>);

struct Key {
    name: String,
    der: DerPublicKey,
    algorithm: KeyAlgorithm,
}

impl CosignKeys {
    /// Reads the entries of a Secret that are named `*.pub`.
    pub fn from_secret<'a>(
        entries: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Self, Unusable> {
        let mut keys = Vec::new();
        for (name, content) in entries.into_iter().filter(|(name, _)| has_suffix(name, ".pub")) {
            let invalid = || Unusable(format!("has no public key in PEM under {name}"));
            let text = pawl_yaml::decode_text(content).map_err(|_| invalid())?;
            let blocks = pem::parse_many(text.as_bytes()).ok().filter(|it| !it.is_empty());
            for block in blocks.ok_or_else(invalid)? {
                let der = DerPublicKey::new(block.into_contents());
                let algorithm = KeyAlgorithm::from_spki(&der).map_err(|_| invalid())?;
                keys.push(Key { name: name.to_owned(), der, algorithm });
            }
        }
        let none = || Unusable("has no entry named *.pub".to_owned());
        (!keys.is_empty()).then_some(Self(keys)).ok_or_else(none)
    }

    /// Whether the bundle says that one of these keys made it.
    fn are_named_by(&self, attachment: &Attachment) -> bool {
        let Attachment::Bundle(json) = attachment else { return false };
        let bundle = read_json(json).unwrap_or_default();
        let hint = &bundle["verificationMaterial"]["publicKey"]["hint"];
        self.0.iter().any(|key| *hint == BASE64.encode(sha256(key.der.as_bytes()).as_bytes()))
    }
}

impl Key {
    /// cosign 2 hashes with SHA-256 for every key, and cosign 3 with the hash that suits the key.
    fn has_signed(&self, claim: &Claim) -> bool {
        let older = self.algorithm.resolve_signing_scheme(HashAlgorithm::Sha2256).ok();
        let signature = SignatureBytes::new(claim.signature.clone());
        let mut schemes = older.into_iter().chain([self.algorithm.default_signing_scheme()]);
        schemes
            .any(|scheme| verify_signature(&self.der, &claim.message, &signature, scheme).is_ok())
    }
}

impl Verifier for CosignKeys {
    type Signed<'a> = Attached<'a>;

    fn verify(&self, attached: Attached<'_>, _: Timestamp) -> Result<String, Refusal> {
        let claim = attached.claim()?;
        match self.0.iter().find(|it| it.has_signed(&claim)) {
            Some(key) => Ok(format!("the key {}", key.name)),
            None if self.are_named_by(attached.attachment) => Err(Refusal::OtherContent),
            None => {
                let names = Vec::from_iter(self.0.iter().map(|key| &*key.name));
                Err(Refusal::OtherSigner(format!("another key than {}", names.join(" or "))))
            }
        }
    }
}
