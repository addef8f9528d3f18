//! `source.extensions.fluxcd.io/v1beta1`: ArtifactGenerator.

use kube::CustomResource;

use crate::meta::{Condition, ExtraMetadata};

/// The annotation that suspends a generator, with the value `disabled`. It has no `spec.suspend`.
pub const RECONCILE: &str = "source.extensions.fluxcd.io/reconcile";
/// The label that holds the generator's UID on each of its ExternalArtifacts.
pub const GENERATOR_LABEL: &str = "source.extensions.fluxcd.io/generator";

/// Whether an object has the annotation [`RECONCILE`], set to suspend it.
pub fn is_disabled(metadata: &kube::core::ObjectMeta) -> bool {
    let value = metadata.annotations.as_ref().and_then(|all| all.get(RECONCILE));
    value.is_some_and(|it| it.eq_ignore_ascii_case("disabled"))
}

const ALIAS_PATH: &str = "^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)/(.*)$";
const ALIAS: &str = "^@([a-z0-9]([a-z0-9_-]*[a-z0-9])?)$";

resource_parts! {
    /// Which artifacts to make, and from what.
    #[derive(CustomResource)]
    #[kube(group = "source.extensions.fluxcd.io", version = "v1beta1", kind = "ArtifactGenerator", namespaced, shortname = "ag")]
    #[kube(status = "ArtifactGeneratorStatus", derive = "PartialEq", doc = "Splits and combines the files of sources into ExternalArtifacts.")]
    #[kube(category = "all", category = "fluxcd", category = "fluxcd-sources")]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[schemars(extend("required" = ["artifacts", "sources"]))]
    pub struct ArtifactGeneratorSpec {
        /// Labels and annotations for each ExternalArtifact.
        pub common_metadata: Option<ExtraMetadata>,
        /// The sources to copy from.
        #[schemars(length(min = 1, max = 1000))]
        pub sources: Vec<GeneratorSource>,
        /// Such as `@repo/apps/{app}`. The artifacts are then made for each folder that matches, with its captures filled in.
        #[schemars(length(max = 1024), pattern(ALIAS_PATH))]
        pub path_pattern: Option<String>,
        /// The artifacts to make.
        #[schemars(length(min = 1, max = 1000))]
        pub artifacts: Vec<GeneratedArtifact>,
    }

    /// A source, and its name in paths.
    pub struct GeneratorSource {
        /// Paths in it begin with `@ALIAS/`.
        #[schemars(length(max = 63), pattern("^[a-z0-9]([a-z0-9_-]*[a-z0-9])?$"))]
        pub alias: String,
        /// Its kind.
        pub kind: InputKind,
        /// Its name.
        #[schemars(length(max = 253), pattern("^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"))]
        pub name: String,
        /// Its namespace. Default: that of the generator.
        #[schemars(length(min = 1, max = 63), pattern("^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
        pub namespace: Option<String>,
    }

    /// One ExternalArtifact.
    #[schemars(extend("required" = ["copy", "name"]))]
    pub struct GeneratedArtifact {
        /// Its name.
        #[schemars(length(max = 253))]
        pub name: String,
        /// `@ALIAS`, to give it that source's revision. Default: one made from its own digest.
        #[schemars(length(max = 64), pattern(ALIAS))]
        pub revision: Option<String>,
        /// `@ALIAS`, to note that source's revision in its metadata.
        #[schemars(length(max = 64), pattern(ALIAS))]
        pub origin_revision: Option<String>,
        /// What goes into it, in order.
        #[schemars(length(min = 1))]
        pub copy: Vec<CopyStep>,
    }

    /// Copies files, much as `cp -r` does.
    pub struct CopyStep {
        /// `@ALIAS/PATH`, where the path may be a pattern.
        #[schemars(length(max = 1024), pattern(ALIAS_PATH))]
        pub from: String,
        /// `@artifact/PATH`.
        #[schemars(length(max = 1024), pattern("^@(artifact)/(.*)$"))]
        pub to: String,
        /// Patterns of files and folders to leave out.
        #[schemars(length(max = 100))]
        pub exclude: Vec<String>,
        /// Default: Overwrite.
        pub strategy: Option<CopyStrategy>,
    }

    /// The state of an ArtifactGenerator.
    pub struct ArtifactGeneratorStatus {
        /// Ready, and while they hold Reconciling and Stalled.
        pub conditions: Vec<Condition>,
        /// The ExternalArtifacts that it has made.
        pub inventory: Vec<GeneratedRef>,
        /// Stands for the artifacts of the sources that they were made from.
        pub observed_sources_digest: Option<String>,
        /// The last value of the requestedAt annotation that was acted on.
        pub last_handled_reconcile_at: Option<String>,
    }

    /// An ExternalArtifact that a generator has made.
    pub struct GeneratedRef {
        /// Its name.
        pub name: String,
        /// Its namespace.
        pub namespace: String,
        /// The digest of its file.
        pub digest: String,
        /// The name of its file.
        pub filename: String,
    }
}

choices! {
    /// The kinds of source that a generator reads.
    pub enum InputKind {
        /// A Bucket.
        Bucket,
        /// A GitRepository.
        #[default]
        GitRepository,
        /// An OCIRepository.
        #[serde(rename = "OCIRepository")]
        OciRepository,
        /// A HelmChart.
        HelmChart,
        /// An ExternalArtifact.
        ExternalArtifact,
    }

    /// What a copy does with each file.
    pub enum CopyStrategy {
        /// Replaces the file at the destination.
        #[default]
        Overwrite,
        /// Merges its YAML into the file at the destination, as Helm merges values.
        Merge,
        /// Unpacks it, if it is a gzipped tar archive.
        Extract,
    }
}
