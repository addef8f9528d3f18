//! Checks signatures: cosign's on OCI artifacts, OpenPGP and SSH on Git objects, and Helm's provenance files.
//! Also signs commits. No I/O.

#![warn(missing_docs)]

mod cosign;
mod keyring;
mod openpgp;
mod provenance;
mod signing;

use jiff::Timestamp;

pub use cosign::{Attached, Attachment, CosignKeys, Identities, Keyless, TrustedRoot};
pub use keyring::{Detached, Keyring};
pub use provenance::{Provenance, SignedChart};
pub use signing::SigningKey;

/// Decides whether someone trusted has signed some content.
pub trait Verifier {
    /// The content, or its digest, with whatever signatures were found for it.
    type Signed<'a>;

    /// Returns the signer, in words such as "the key 4AEE…".
    fn verify(&self, signed: Self::Signed<'_>, now: Timestamp) -> Result<String, Refusal>;
}

/// Why content is not accepted. If it has several signatures, the greatest of their refusals is reported.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Refusal {
    /// It has no signature.
    #[error("the signature is missing")]
    Unsigned,
    /// A signature is malformed, or its key or certificate is not valid.
    #[error("the signature is not valid: {0}")]
    Invalid(String),
    /// The signer is not among the trusted ones.
    #[error("the signature was made by {0}")]
    OtherSigner(String),
    /// It was changed after it was signed, or the signature was copied from something else.
    #[error("the signature is for other content")]
    OtherContent,
}

/// Why the trusted keys or identities cannot be used. It continues a sentence about where they are from.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unusable(String);

impl Refusal {
    /// The cause may quote a registry's or a repository's text, so it is cut short.
    fn invalid(cause: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{:.300}", cause.to_string()))
    }
}

fn has_suffix(name: &str, suffix: &str) -> bool {
    name.to_ascii_lowercase().ends_with(suffix)
}
