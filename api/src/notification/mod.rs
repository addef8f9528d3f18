//! `notification.toolkit.fluxcd.io`: Alert and Provider in `v1beta3`, and Receiver in `v1`.

mod alert;
mod provider;
mod receiver;

pub use alert::*;
pub use provider::*;
pub use receiver::*;

use std::collections::BTreeMap;

resource_parts! {
    /// One object, or several of a kind.
    pub struct Selection {
        /// The API version of the kind.
        pub api_version: Option<String>,
        /// The kind.
        // Another installation's CRD may admit more kinds.
        #[schemars(with = "SelectableKind")]
        pub kind: String,
        /// A name, or `*` for all.
        #[schemars(length(min = 1, max = 253))]
        pub name: String,
        /// Default: the namespace of the object that selects.
        #[schemars(length(min = 1, max = 253))]
        pub namespace: Option<String>,
        /// Labels that the objects must have.
        pub match_labels: Option<BTreeMap<String, String>>,
    }
}

choices! {
    /// The kinds that an Alert or a Receiver can name.
    #[expect(missing_docs, reason = "each variant is the name of a kind")]
    pub enum SelectableKind {
        ArtifactGenerator,
        Bucket,
        EtcdCluster,
        ExternalArtifact,
        #[default]
        GitRepository,
        HelmChart,
        HelmRelease,
        HelmRepository,
        ImagePolicy,
        ImageRepository,
        ImageUpdateAutomation,
        Kustomization,
        #[serde(rename = "OCIRepository")]
        OciRepository,
        Receiver,
        RolloutPolicy,
    }
}

impl SelectableKind {
    /// By its name in a manifest.
    pub fn named(kind: &str) -> Option<Self> {
        serde_json::from_value(kind.into()).ok()
    }

    /// The version in which pawl or Flux serves the kind.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::ArtifactGenerator => "source.extensions.fluxcd.io/v1beta1",
            Self::Bucket
            | Self::ExternalArtifact
            | Self::GitRepository
            | Self::HelmChart
            | Self::HelmRepository
            | Self::OciRepository => "source.toolkit.fluxcd.io/v1",
            Self::EtcdCluster | Self::RolloutPolicy => "pawl.dev/v1alpha1",
            Self::HelmRelease => "helm.toolkit.fluxcd.io/v2",
            Self::ImagePolicy | Self::ImageRepository | Self::ImageUpdateAutomation => {
                "image.toolkit.fluxcd.io/v1"
            }
            Self::Kustomization => "kustomize.toolkit.fluxcd.io/v1",
            Self::Receiver => "notification.toolkit.fluxcd.io/v1",
        }
    }
}
