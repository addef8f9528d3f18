//! ExternalArtifact.

use kube::CustomResource;

use super::Artifact;
use crate::meta::Condition;

resource_parts! {
    /// What the artifact was made from.
    #[derive(CustomResource)]
    #[kube(group = "source.toolkit.fluxcd.io", version = "v1", kind = "ExternalArtifact", namespaced)]
    #[kube(status = "ExternalArtifactStatus", derive = "PartialEq", doc = "An artifact that another controller makes and serves.")]
    #[kube(category = "all", category = "fluxcd", category = "fluxcd-sources")]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[kube(printcolumn(name = "Source", type_ = "string", json_path = ".spec.sourceRef.name"))]
    pub struct ExternalArtifactSpec {
        /// The object that the other controller made it for.
        pub source_ref: Option<ArtifactOrigin>,
    }

    /// An object of any kind.
    pub struct ArtifactOrigin {
        /// Its API version.
        pub api_version: Option<String>,
        /// Its kind.
        pub kind: String,
        /// Its name.
        pub name: String,
        /// Its namespace. Default: that of the ExternalArtifact.
        pub namespace: Option<String>,
    }

    /// The state of an ExternalArtifact, as its publisher writes it.
    pub struct ExternalArtifactStatus {
        /// The newest artifact.
        pub artifact: Option<Artifact>,
        /// Ready, and whatever else the publisher reports.
        pub conditions: Vec<Condition>,
    }
}
