//! Signatures under a short-lived certificate. A transparency log proves that they were made while it was valid.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use jiff::Timestamp;
use regex::Regex;
use serde_json::json;
use sigstore_verify::crypto::sha256;
use sigstore_verify::types::{Bundle, Sha256Hash};
use sigstore_verify::{Error, VerificationPolicy};

use super::{Attached, Attachment, Claim, TrustedRoot, read_bundle, read_json};
use crate::{Refusal, Unusable, Verifier};

const CERTIFICATE: &str = "dev.sigstore.cosign/certificate";
const LOG_ENTRY: &str = "dev.sigstore.cosign/bundle";
const NOT_LOGGED: &str = "it has no entry in a transparency log";

/// Who may sign, as patterns for the issuer and the subject. With none, anyone may.
#[derive(Clone)]
pub struct Identities(Vec<(Regex, Regex)>);

/// A Sigstore instance, and who may sign under it.
pub struct Keyless {
    sigstore: sigstore_verify::Verifier,
    identities: Identities,
}

impl Identities {
    /// As in cosign, a pattern may match any part of the text unless it is anchored.
    pub fn new<'a>(
        patterns: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Unusable> {
        let compile = |pattern| {
            Regex::new(pattern)
                .map_err(|error| Unusable(format!("has an invalid pattern: {error}")))
        };
        let pairs =
            patterns.into_iter().map(|(issuer, subject)| Ok((compile(issuer)?, compile(subject)?)));
        pairs.collect::<Result<_, _>>().map(Self)
    }
}

impl Keyless {
    /// Fails if a key or certificate in `root` cannot be used.
    pub fn new(root: &TrustedRoot, identities: Identities) -> Result<Self, Unusable> {
        Ok(Self { sigstore: sigstore_verify::Verifier::new(root).map_err(bad_root)?, identities })
    }

    /// Likewise, from the text of a `trusted_root.json`.
    pub fn under(root: &[u8], identities: Identities) -> Result<Self, Unusable> {
        let text = pawl_yaml::decode_text(root).map_err(bad_root)?;
        Self::new(&TrustedRoot::from_json(&text).map_err(bad_root)?, identities)
    }
}

impl Verifier for Keyless {
    type Signed<'a> = Attached<'a>;

    fn verify(&self, attached: Attached<'_>, _: Timestamp) -> Result<String, Refusal> {
        let (claim, Attached { digest, attachment }) = (&attached.claim()?, attached);
        let (bundle, signed) = match attachment {
            Attachment::Bundle(json) => {
                let digest = Sha256Hash::from_hex(digest.trim_start_matches("sha256:"));
                (read_bundle(json)?, digest.map_err(Refusal::invalid)?)
            }
            Attachment::Layer { payload, annotations } => {
                (as_bundle(claim, annotations)?, sha256(payload))
            }
        };
        if bundle.signing_certificate().is_none() {
            return Err(by_a_key());
        } else if bundle.verification_material.tlog_entries.is_empty() {
            return Err(Refusal::invalid(NOT_LOGGED));
        }
        let result = self.sigstore.verify(signed, &bundle, &VerificationPolicy::any_identity());
        let result = result.map_err(|error| match error {
            Error::SignatureInvalid { .. } | Error::ArtifactMismatch { .. } => {
                Refusal::OtherContent
            }
            other => Refusal::invalid(other),
        })?;
        let subject = result.identity().map(|it| it.as_str()).unwrap_or_default();
        let issuer = result.issuer().unwrap_or_default();
        let signer = format!("the subject {subject:?} of the issuer {issuer:?}");
        match &self.identities.0[..] {
            [] => Ok(format!("{signer} (anyone is accepted, as there is no matchOIDCIdentity)")),
            all if all.iter().any(|it| it.0.is_match(issuer) && it.1.is_match(subject)) => {
                Ok(signer)
            }
            _ => Err(Refusal::OtherSigner(format!("another identity: {signer}"))),
        }
    }
}

/// A layer's annotations hold what the first version of the bundle format does, so one verifier serves both.
fn as_bundle(claim: &Claim, annotations: &BTreeMap<String, String>) -> Result<Bundle, Refusal> {
    let certificate = annotations.get(CERTIFICATE).filter(|it| !it.is_empty());
    let certificate = pem::parse(certificate.ok_or_else(by_a_key)?).map_err(Refusal::invalid)?;
    let logged = annotations.get(LOG_ENTRY).ok_or_else(|| Refusal::invalid(NOT_LOGGED))?;
    let logged = read_json(logged.as_bytes())?;
    let entry = &logged["Payload"];
    let log = Sha256Hash::from_hex(entry["logID"].as_str().unwrap_or_default());
    let bundle = json!({
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "verificationMaterial": {
            "x509CertificateChain": { "certificates": [{ "rawBytes": BASE64.encode(certificate.contents()) }] },
            "tlogEntries": [{
                "logIndex": entry["logIndex"].to_string(),
                "logId": { "keyId": BASE64.encode(log.map_err(Refusal::invalid)?.as_bytes()) },
                "kindVersion": { "kind": "hashedrekord", "version": "0.0.1" },
                "integratedTime": entry["integratedTime"].to_string(),
                "inclusionPromise": { "signedEntryTimestamp": logged["SignedEntryTimestamp"] },
                "canonicalizedBody": entry["body"],
            }],
        },
        "messageSignature": {
            "messageDigest": { "algorithm": "SHA2_256", "digest": BASE64.encode(sha256(&claim.message).as_bytes()) },
            "signature": BASE64.encode(&claim.signature),
        },
    });
    read_bundle(bundle.to_string().as_bytes())
}

fn by_a_key() -> Refusal {
    Refusal::OtherSigner("a key, and not under a certificate; name the key in secretRef".to_owned())
}

fn bad_root(cause: impl std::fmt::Display) -> Unusable {
    Unusable(format!("has no usable trusted root: {:.300}", cause.to_string()))
}
