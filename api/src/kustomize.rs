//! `kustomize.toolkit.fluxcd.io/v1`: the Kustomization.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Duration;
use crate::helm::{
    Dependency, DriftIgnore, HealthCheck, Image, Inventory, KubeConfig, Patch, ValuesKind,
};
use crate::meta::{Condition, ExtraMetadata, LocalRef, Time};

/// The label that names the Kustomization behind an object.
pub const NAME_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";
/// The label that names the namespace of the Kustomization behind an object.
pub const NAMESPACE_LABEL: &str = "kustomize.toolkit.fluxcd.io/namespace";

resource_parts! {
    /// The manifests that should be in the cluster.
    #[derive(CustomResource)]
    #[kube(group = "kustomize.toolkit.fluxcd.io", version = "v1", kind = "Kustomization", namespaced)]
    #[kube(status = "KustomizationStatus", derive = "PartialEq", doc = "A folder of manifests, kept applied.")]
    #[kube(shortname = "ks", category = "all", category = "fluxcd", category = "fluxcd-appliers")]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    pub struct KustomizationSpec {
        /// The source that holds the manifests.
        pub source_ref: ManifestsRef,
        /// The folder in the source, with or without a kustomization.yaml. Default: its root.
        pub path: Option<String>,
        /// How often to compare the cluster with the manifests.
        pub interval: Duration,
        /// How soon to try again after a failure. Default: a backoff that grows to the interval.
        pub retry_interval: Option<Duration>,
        /// The limit for each wait, at least 30s. Default: 30s less than the interval.
        pub timeout: Option<Duration>,
        /// Stop reconciling this object. Deleting it then leaves its objects in place.
        pub suspend: bool,
        /// Delete the objects that are no longer among the manifests.
        #[serde_with(skip_apply)]
        pub prune: bool,
        /// What deleting this object does to its objects. Default: MirrorPrune.
        pub deletion_policy: Option<DeletionPolicy>,
        /// Delete and recreate an object whose immutable field changed.
        #[serde_with(skip_apply)]
        #[serde(default)]
        pub force: bool,
        /// Fields that are left as they are in the cluster.
        pub ignore: Vec<DriftIgnore>,
        /// Kustomizations that must be ready before this one is applied.
        pub depends_on: Vec<Dependency>,
        /// Wait for all objects to be healthy, instead of those in healthChecks.
        pub wait: bool,
        /// Objects to wait for.
        pub health_checks: Vec<ObjectRef>,
        /// CEL expressions that judge the health of custom resources.
        pub health_check_exprs: Vec<HealthCheck>,
        /// Apply to another cluster.
        pub kube_config: Option<KubeConfig>,
        /// A ServiceAccount in this namespace whose rights the work is limited to.
        pub service_account_name: Option<String>,
        /// The namespace for all namespaced objects.
        #[schemars(length(min = 1, max = 63))]
        pub target_namespace: Option<String>,
        /// Text to put before each object's name.
        #[schemars(length(min = 1, max = 200))]
        pub name_prefix: Option<String>,
        /// Text to put after each object's name.
        #[schemars(length(min = 1, max = 200))]
        pub name_suffix: Option<String>,
        /// Strategic-merge or JSON patches.
        pub patches: Vec<Patch>,
        /// Container images to replace.
        pub images: Vec<Image>,
        /// Kustomize components to add, relative to the path.
        pub components: Vec<String>,
        /// Pass over components that do not exist.
        pub ignore_missing_components: bool,
        /// Annotations that record where each object came from, and what changed it.
        pub build_metadata: Vec<BuildMetadata>,
        /// Labels and annotations for every object.
        pub common_metadata: Option<ExtraMetadata>,
        /// Variables to fill in after the build.
        pub post_build: Option<PostBuild>,
        /// How to decrypt what SOPS has encrypted.
        pub decryption: Option<Decryption>,
    }

    /// A source that holds manifests.
    pub struct ManifestsRef {
        /// Its API version.
        pub api_version: Option<String>,
        /// Its kind.
        pub kind: ManifestsKind,
        /// Its name.
        pub name: String,
        /// Its namespace. Default: the Kustomization's.
        pub namespace: Option<String>,
    }

    /// An object of any kind.
    pub struct ObjectRef {
        /// Its API version. Default: apps/v1.
        pub api_version: Option<String>,
        /// Its kind.
        pub kind: String,
        /// Its name.
        pub name: String,
        /// Its namespace. Default: the target namespace, or else the Kustomization's.
        pub namespace: Option<String>,
    }

    /// Values for the `${NAME}` in manifests.
    pub struct PostBuild {
        /// Whether to substitute even if there is no variable. Default: WithVariables.
        pub substitute_strategy: Option<SubstituteStrategy>,
        /// Variables, which override those of substituteFrom.
        pub substitute: BTreeMap<String, String>,
        /// ConfigMaps and Secrets whose keys are variables. Later ones override earlier ones.
        pub substitute_from: Vec<VariablesSource>,
    }

    /// Variables in a ConfigMap or Secret of the same namespace.
    pub struct VariablesSource {
        /// Its kind.
        pub kind: ValuesKind,
        /// Its name.
        #[schemars(length(min = 1, max = 253))]
        pub name: String,
        /// Go on if it does not exist.
        #[serde_with(skip_apply)]
        #[serde(default)]
        pub optional: bool,
    }

    /// How to decrypt.
    pub struct Decryption {
        /// The format.
        pub provider: DecryptionProvider,
        /// A Secret with keys: *.agekey, *.asc, sops.vault-token, sops.aws-kms, sops.gcp-kms, sops.azure-kv.
        pub secret_ref: Option<LocalRef>,
        /// The ServiceAccount whose identity logs in to Vault or to a cloud's key service.
        pub service_account_name: Option<String>,
    }

    /// The state of the Kustomization.
    pub struct KustomizationStatus {
        /// The last generation that was reconciled to an end.
        pub observed_generation: i64,
        /// Ready, Applied, Healthy, and while they hold Reconciling and Stalled.
        pub conditions: Vec<Condition>,
        /// The source's revision that last succeeded.
        pub last_applied_revision: Option<String>,
        /// The revision that this one was made from, if its artifact names one.
        pub last_applied_origin_revision: Option<String>,
        /// The source's revision that was last tried.
        pub last_attempted_revision: Option<String>,
        /// The objects that may have been applied and are not pruned yet.
        pub inventory: Option<Inventory>,
        /// Recent outcomes, newest first.
        pub history: Vec<Outcome>,
        /// The last value of the requestedAt annotation that was acted on.
        pub last_handled_reconcile_at: Option<String>,
    }
}

/// The reconciliations of one set of manifests that ended in one way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// The hash of the built manifests.
    pub digest: String,
    /// When the first ended.
    pub first_reconciled: Time,
    /// When the last ended.
    pub last_reconciled: Time,
    /// How long the last took.
    pub last_reconciled_duration: String,
    /// The reason of the Ready condition.
    pub last_reconciled_status: String,
    /// How many there were.
    pub total_reconciliations: i64,
    /// The source's revision.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: BTreeMap<String, String>,
}

choices! {
    /// A kind whose artifact can hold manifests.
    pub enum ManifestsKind {
        /// An artifact in an OCI registry.
        #[serde(rename = "OCIRepository")]
        OciRepository,
        /// A Git repository.
        #[default]
        GitRepository,
        /// A bucket.
        Bucket,
        /// An artifact that another controller publishes.
        ExternalArtifact,
    }

    /// What deleting a Kustomization does to its objects.
    pub enum DeletionPolicy {
        /// They are deleted if prune is set.
        #[default]
        MirrorPrune,
        /// They are deleted.
        Delete,
        /// They are deleted, and the Kustomization stays until they are gone or the timeout is over.
        WaitForTermination,
        /// They stay.
        Orphan,
    }

    /// When variables are substituted.
    pub enum SubstituteStrategy {
        /// If there is at least one.
        #[default]
        WithVariables,
        /// Even if there is none, so that defaults take effect.
        Always,
    }

    /// A record that kustomize can add to objects.
    #[serde(rename_all = "camelCase")]
    pub enum BuildMetadata {
        /// The file that each came from.
        #[default]
        OriginAnnotations,
        /// The transformers that changed each.
        TransformerAnnotations,
    }

    /// A format of encrypted files.
    #[serde(rename_all = "lowercase")]
    pub enum DecryptionProvider {
        /// SOPS.
        #[default]
        Sops,
    }
}

impl KustomizationSpec {
    /// The limit for each wait, with its default and its lower bound.
    pub fn wait_timeout(&self) -> Duration {
        const MARGIN: u32 = 30;
        let interval = u32::try_from(self.interval.get().as_secs()).unwrap_or(u32::MAX);
        let default = Duration::from_secs(interval.saturating_sub(MARGIN));
        self.timeout.unwrap_or(default).max(Duration::from_secs(MARGIN))
    }
}
