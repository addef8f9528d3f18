//! OCIRepository.

use kube::CustomResource;

use super::{CloudProvider, DEFAULT_TIMEOUT, SourceStatus, Verification};
use crate::Duration;
use crate::meta::LocalRef;

resource_parts! {
    /// Which artifact to take, and from which registry.
    #[derive(CustomResource)]
    #[kube(group = "source.toolkit.fluxcd.io", version = "v1", kind = "OCIRepository", root = "OciRepository", namespaced)]
    #[kube(status = "OciRepositoryStatus", derive = "PartialEq", doc = "An artifact in an OCI registry, kept up to date.")]
    #[kube(shortname = "ocirepo", category = "all", category = "fluxcd", category = "fluxcd-sources")]
    #[kube(printcolumn(name = "URL", type_ = "string", json_path = ".spec.url"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    pub struct OciRepositorySpec {
        /// The repository's address, without a tag.
        #[schemars(pattern(r"^oci://.*$"))]
        pub url: String,
        /// What to follow. Default: the tag latest.
        #[serde(rename = "ref")]
        pub reference: Option<OciReference>,
        /// Which layer to take, and how. Default: extract the first.
        pub layer_selector: Option<LayerSelector>,
        /// The cloud whose workload identity logs in.
        #[serde(default)]
        pub provider: CloudProvider,
        /// An image pull Secret.
        pub secret_ref: Option<LocalRef>,
        /// Require a valid signature.
        pub verify: Option<OciVerification>,
        /// A ServiceAccount whose image pull Secrets are used.
        pub service_account_name: Option<String>,
        /// A Secret with ca.crt to trust, and tls.crt and tls.key to present.
        pub cert_secret_ref: Option<LocalRef>,
        /// A Secret with the address of a proxy, and optionally its username and password.
        pub proxy_secret_ref: Option<LocalRef>,
        /// How often to look for a new artifact.
        pub interval: Duration,
        /// How long one fetch may take.
        #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"), extend("default" = "60s"))]
        pub timeout: Option<Duration>,
        /// Allow a registry without TLS.
        pub insecure: bool,
        /// Files to leave out of the artifact, in the format of .gitignore. Applies after .sourceignore.
        pub ignore: Option<String>,
        /// Stop reconciling this object.
        pub suspend: bool,
    }

    /// A choice of artifact. The first that is set decides: digest, semver, tag.
    pub struct OciReference {
        /// A manifest's digest, as sha256:HEX.
        pub digest: Option<String>,
        /// A range of versions; the newest tag in it is taken.
        pub semver: Option<String>,
        /// A regular expression that a tag must match to count for semver.
        pub semver_filter: Option<String>,
        /// A tag.
        pub tag: Option<String>,
    }

    /// A choice of layer.
    pub struct LayerSelector {
        /// The first layer of this type is taken.
        pub media_type: Option<String>,
        /// What to do with it. Default: extract.
        pub operation: Option<LayerOperation>,
    }

    /// How to check an artifact's signature.
    pub struct OciVerification {
        /// Who must have signed.
        #[serde(flatten)]
        pub verification: Verification,
        /// A Secret with the trusted_root.json of a private Sigstore.
        pub trusted_root_secret_ref: Option<LocalRef>,
    }

    /// The state of an OCIRepository.
    pub struct OciRepositoryStatus {
        /// What every source reports.
        #[serde(flatten)]
        pub source: SourceStatus,
        /// The value of ignore that went into the artifact.
        pub observed_ignore: Option<String>,
        /// Where the newest artifact can be downloaded.
        pub url: Option<String>,
        /// The value of layerSelector that went into the artifact.
        pub observed_layer_selector: Option<LayerSelector>,
    }
}

choices! {
    /// How a layer becomes an artifact.
    #[serde(rename_all = "lowercase")]
    pub enum LayerOperation {
        /// Its files are packed again, without those that are ignored.
        #[default]
        Extract,
        /// Its bytes are kept as they are.
        Copy,
    }
}

impl OciRepositorySpec {
    /// `timeout`, or its default.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}
