//! Which OpenPGP key made a signature, and whether that key may still sign. The library checks only the mathematics.

use jiff::Timestamp;
use pgp::composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey};
use pgp::crypto::hash::HashAlgorithm;
use pgp::packet::{Signature, SignatureType};
use pgp::types::{ExpirationDuration, KeyDetails, Tag, VerifyingKey};

use crate::Refusal;

#[derive(Default)]
pub(crate) struct Certificates(pub(crate) Vec<SignedPublicKey>);

impl Certificates {
    /// Takes a binary keyring, or any number of armored blocks. Returns whether there was a key.
    pub(crate) fn add(&mut self, content: &[u8]) -> bool {
        let (text, before) = (pawl_yaml::decode_armor(content).unwrap_or_default(), self.0.len());
        let blocks = text.match_indices("-----BEGIN PGP PUBLIC KEY").map(|(at, _)| &text[at..]);
        let armored = blocks.filter_map(|it| Some(SignedPublicKey::from_string_many(it).ok()?.0));
        for keys in armored.chain(SignedPublicKey::from_bytes_many(content).ok()) {
            self.0.extend(keys.map_while(Result::ok));
        }
        self.0.len() > before
    }

    pub(crate) fn verify_detached(
        &self,
        content: &[u8],
        armored: &[u8],
        now: Timestamp,
    ) -> Result<String, Refusal> {
        let (detached, _) =
            DetachedSignature::from_armor_single_buf(armored).map_err(Refusal::invalid)?;
        self.verify(content, &detached.signature, now)
    }

    /// Returns the primary key, even if a subkey signed.
    pub(crate) fn verify(
        &self,
        content: &[u8],
        signature: &Signature,
        now: Timestamp,
    ) -> Result<String, Refusal> {
        let holds_issuer = |it: &&SignedPublicKey| {
            is_by(signature, &it.primary_key)
                || it.public_subkeys.iter().any(|subkey| is_by(signature, &subkey.key))
        };
        // Every copy of the key must agree, so that an old export cannot undo a revocation.
        let copies = Vec::from_iter(self.0.iter().filter(holds_issuer));
        let key = copies.first().ok_or_else(|| Refusal::OtherSigner(issuer(signature)))?;
        let signer = format!("the key {:X}", key.fingerprint());
        let unfit = |why| Refusal::Invalid(format!("{signer} {why}"));
        let mut verdicts = Vec::from_iter(copies.iter().map(|it| standing(it, signature, now)));
        verdicts.sort();
        match (verdicts.first(), verdicts.last()) {
            (Some(Standing::Revoked), _) => return Err(unfit("is revoked")),
            (_, Some(Standing::Valid)) => {}
            (_, Some(Standing::Expired)) => return Err(unfit("has expired")),
            _ => return Err(unfit("is not certified for signing")),
        }
        if matches!(signature.hash_alg(), Some(HashAlgorithm::Md5 | HashAlgorithm::Sha1)) {
            return Err(Refusal::invalid("its hash, MD5 or SHA-1, can be forged"));
        }
        if has_expired(signature.created(), signature.signature_expiration_time(), now) {
            return Err(Refusal::invalid("it has expired"));
        }
        let fits = |key: &&SignedPublicKey| match subkey_of(key, signature) {
            Some(subkey) => signature.verify(&subkey.key, content).is_ok(),
            None => signature.verify(&key.primary_key, content).is_ok(),
        };
        if copies.iter().any(fits) { Ok(signer) } else { Err(Refusal::OtherContent) }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Revoked,
    NotForSigning,
    Expired,
    Valid,
}

/// What the key's own signatures say about the part of it that made `signature`.
fn standing(key: &SignedPublicKey, signature: &Signature, now: Timestamp) -> Standing {
    let (primary, details) = (&key.primary_key, &key.details);
    if details.revocation_signatures.iter().any(|it| it.verify_key(primary).is_ok()) {
        return Standing::Revoked;
    }
    let on_users = details.users.iter().flat_map(|user| {
        let is_own =
            |it: &&Signature| it.verify_certification(primary, Tag::UserId, &user.id).is_ok();
        user.signatures.iter().filter(is_own)
    });
    let direct = details.direct_signatures.iter().filter(|it| it.verify_key(primary).is_ok());
    let on_users = on_users.filter(|it| it.typ() != Some(SignatureType::CertRevocation));
    // GnuPG's direct signatures, such as the one that names a revoker, say nothing of usage or expiry.
    let Some(own) = newest(on_users).or_else(|| newest(direct)) else {
        return Standing::NotForSigning;
    };
    let mut is_expired = has_expired(Some(primary.created_at()), own.key_expiration_time(), now);
    let mut may_sign = own.key_flags().sign();
    if let Some(subkey) = subkey_of(key, signature) {
        let bindings = subkey.signatures.iter();
        let bindings = bindings.filter(|it| it.verify_subkey_binding(primary, &subkey.key).is_ok());
        if bindings.clone().any(|it| it.typ() == Some(SignatureType::SubkeyRevocation)) {
            return Standing::Revoked;
        }
        let Some(binding) = newest(bindings) else { return Standing::NotForSigning };
        is_expired |=
            has_expired(Some(subkey.key.created_at()), binding.key_expiration_time(), now);
        // Without the subkey's consent, anyone could claim it, and its signatures, as their own.
        let consent = binding.embedded_signature();
        may_sign = binding.key_flags().sign()
            && consent
                .is_some_and(|it| it.verify_primary_key_binding(&subkey.key, primary).is_ok());
    }
    match (may_sign, is_expired) {
        (false, _) => Standing::NotForSigning,
        (true, true) => Standing::Expired,
        (true, false) => Standing::Valid,
    }
}

fn newest<'a>(signatures: impl Iterator<Item = &'a Signature>) -> Option<&'a Signature> {
    signatures.max_by_key(|it| it.created().map(|time| time.as_secs()))
}

fn has_expired(
    since: Option<pgp::types::Timestamp>,
    lifetime: Option<ExpirationDuration>,
    now: Timestamp,
) -> bool {
    let span = since.map(|time| time.as_secs()).zip(lifetime.and_then(ExpirationDuration::as_secs));
    span.is_some_and(|(since, seconds)| i64::from(since) + i64::from(seconds) <= now.as_second())
}

fn subkey_of<'a>(
    key: &'a SignedPublicKey,
    signature: &Signature,
) -> Option<&'a SignedPublicSubKey> {
    key.public_subkeys.iter().find(|subkey| is_by(signature, &subkey.key))
}

fn is_by(signature: &Signature, key: &impl VerifyingKey) -> bool {
    signature.issuer_fingerprint().contains(&&key.fingerprint())
        || signature.issuer_key_id().contains(&&key.legacy_key_id())
}

fn issuer(signature: &Signature) -> String {
    match (signature.issuer_fingerprint().first(), signature.issuer_key_id().first()) {
        (Some(fingerprint), _) => format!("the key {fingerprint:X}"),
        (None, Some(id)) => format!("the key {id}"),
        (None, None) => "a key with no name".to_owned(),
    }
}
