//! `source.toolkit.fluxcd.io/v1`: where charts and manifests come from.

mod bucket;
mod external;
mod git;
mod helm;
mod oci;

use std::collections::BTreeMap;

pub use bucket::*;
pub use external::*;
pub use git::*;
pub use helm::*;
pub use oci::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Duration;
use crate::meta::{Condition, LocalRef, Time};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// A file that a source has fetched and now serves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    /// Where the file is, below the controller's storage folder.
    pub path: String,
    /// Where it can be downloaded.
    pub url: String,
    /// What it holds, in the source's own terms: a chart's version, an index's digest.
    pub revision: String,
    /// The hash of its bytes, as ALGORITHM:HEX.
    #[schemars(pattern(r"^[a-z0-9]+(?:[.+_-][a-z0-9]+)*:[a-zA-Z0-9=_-]+$"))]
    pub digest: String,
    /// When it last changed.
    pub last_update_time: Time,
    /// Its length in bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<i64>,
    /// What else the upstream says about it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
}

resource_parts! {
    /// What every source reports.
    pub struct SourceStatus {
        /// The last generation that was reconciled to an end.
        pub observed_generation: i64,
        /// Ready, ArtifactInStorage, SourceVerified, and while they hold FetchFailed, Reconciling and Stalled.
        pub conditions: Vec<Condition>,
        /// The result of the last fetch that succeeded.
        pub artifact: Option<Artifact>,
        /// The last value of the requestedAt annotation that was acted on.
        pub last_handled_reconcile_at: Option<String>,
    }

    /// How to check a signature.
    pub struct Verification {
        /// The tool that signed, and its keys.
        #[serde(flatten)]
        pub signer: Signer,
        /// For keyless signatures: the certificate must match one of these.
        #[serde(rename = "matchOIDCIdentity")]
        pub match_oidc_identity: Vec<OidcIdentity>,
    }

    /// Who must have signed.
    #[schemars(extend("required" = ["provider"]))]
    pub struct Signer {
        /// The tool that signed.
        #[serde(default)]
        pub provider: SignatureProvider,
        /// A Secret with the trusted public keys.
        pub secret_ref: Option<LocalRef>,
    }

    /// The identity in a signing certificate.
    pub struct OidcIdentity {
        /// A regular expression for the issuer.
        pub issuer: String,
        /// A regular expression for the subject.
        pub subject: String,
    }
}

choices! {
    /// Where credentials come from.
    #[serde(rename_all = "lowercase")]
    pub enum CloudProvider {
        /// From a Secret.
        #[default]
        Generic,
        /// Amazon Web Services.
        Aws,
        /// Microsoft Azure.
        Azure,
        /// Google Cloud.
        Gcp,
    }

    /// A signing tool.
    #[serde(rename_all = "lowercase")]
    pub enum SignatureProvider {
        /// Sigstore's cosign.
        #[default]
        Cosign,
        /// The Notary project's notation.
        Notation,
    }
}

impl Artifact {
    /// The namespace of the source that made it, which is the second part of its path.
    pub fn namespace(&self) -> &str {
        self.path.split('/').nth(1).unwrap_or_default()
    }
}
