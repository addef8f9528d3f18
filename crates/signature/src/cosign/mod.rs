//! cosign's signatures in both formats: the bundles of cosign 3, and the `.sig` manifests of cosign 2.

mod keyless;
mod keys;

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value;
use sigstore_verify::types::{Bundle, SignatureContent};

pub use keyless::{Identities, Keyless};
pub use keys::CosignKeys;
pub use sigstore_verify::trust_root::TrustedRoot;

use crate::Refusal;

const SIGNATURE: &str = "dev.cosignproject.cosign/signature";
const IN_TOTO: &str = "application/vnd.in-toto+json";

/// A manifest, and one of the signatures that its registry has attached to it.
pub struct Attached<'a> {
    /// Of the manifest, as sha256:HEX.
    pub digest: &'a str,
    /// The signature.
    pub attachment: &'a Attachment,
}

/// One signature, as a registry holds it.
pub enum Attachment {
    /// A Sigstore bundle.
    Bundle(Vec<u8>),
    /// A layer of a `.sig` manifest.
    Layer {
        /// The layer's content, which names the digest.
        payload: Vec<u8>,
        /// They hold the signature, and any certificate and log entry.
        annotations: BTreeMap<String, String>,
    },
}

/// What an attachment says, before anything is checked.
struct Claim {
    /// The bytes that the signature covers.
    message: Vec<u8>,
    signature: Vec<u8>,
    digests: Vec<String>,
}

impl Attached<'_> {
    /// Fails unless the claim is about this manifest.
    fn claim(&self) -> Result<Claim, Refusal> {
        let claim = self.attachment.claim()?;
        let is_about_it = claim.digests.iter().any(|it| it == self.digest);
        is_about_it.then_some(claim).ok_or(Refusal::OtherContent)
    }
}

impl Attachment {
    fn claim(&self) -> Result<Claim, Refusal> {
        match self {
            Self::Bundle(json) => {
                let SignatureContent::DsseEnvelope(envelope) = read_bundle(json)?.content else {
                    return Err(Refusal::invalid("the bundle holds no DSSE envelope"));
                };
                if envelope.payload_type != IN_TOTO {
                    return Err(Refusal::invalid("the bundle holds no in-toto statement"));
                }
                let statement = read_json(envelope.payload.as_bytes())?;
                let subjects = statement["subject"].as_array().into_iter().flatten();
                let hashes = subjects.filter_map(|it| it["digest"]["sha256"].as_str());
                Ok(Claim {
                    message: envelope.pae(),
                    signature: envelope.signature.sig.as_bytes().to_vec(),
                    digests: hashes.map(|hex| format!("sha256:{hex}")).collect(),
                })
            }
            Self::Layer { payload, annotations } => {
                let signature = annotations.get(SIGNATURE).ok_or(Refusal::Unsigned)?;
                let image = &read_json(payload)?["critical"]["image"];
                Ok(Claim {
                    message: payload.clone(),
                    signature: BASE64.decode(signature).map_err(Refusal::invalid)?,
                    digests: Vec::from_iter(
                        image["docker-manifest-digest"].as_str().map(Into::into),
                    ),
                })
            }
        }
    }
}

fn read_bundle(json: &[u8]) -> Result<Bundle, Refusal> {
    Bundle::from_json(str::from_utf8(json).map_err(Refusal::invalid)?).map_err(Refusal::invalid)
}

fn read_json(bytes: &[u8]) -> Result<Value, Refusal> {
    serde_json::from_slice(bytes).map_err(Refusal::invalid)
}
