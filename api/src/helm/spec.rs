//! What to release: the chart, its values, and where it goes.

use kube::CustomResource;

use super::{
    DriftDetection, HealthCheck, HelmReleaseStatus, Install, PostRenderStrategy, PostRenderer,
    Rollback, Test, Uninstall, Upgrade, WaitStrategy,
};
use crate::Duration;
use crate::meta::{ExtraMetadata, LocalRef};
use crate::source::{ReconcileStrategy, Signer, SourceKind};

resource_parts! {
    /// The release that should exist.
    #[derive(CustomResource)]
    #[kube(group = "helm.toolkit.fluxcd.io", version = "v2", kind = "HelmRelease", namespaced)]
    #[kube(status = "HelmReleaseStatus", derive = "PartialEq", doc = "A Helm release, kept as it is declared here.")]
    #[kube(shortname = "hr", category = "all", category = "fluxcd", category = "fluxcd-appliers")]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.chart) != has(self.chartRef)",
        "message": "set exactly one of chart and chartRef",
    }]))]
    pub struct HelmReleaseSpec {
        /// The HelmChart to create for this release.
        pub chart: Option<ChartTemplate>,
        /// An existing object whose artifact is the chart.
        pub chart_ref: Option<ChartRef>,
        /// How often to compare the release with this spec.
        pub interval: Duration,
        /// Release into another cluster.
        pub kube_config: Option<KubeConfig>,
        /// Stop reconciling this object. Deleting it then leaves the release in place.
        pub suspend: bool,
        /// The Helm release's name. Default: this object's name, after "TARGETNAMESPACE-" if that is set.
        #[schemars(length(min = 1, max = 53))]
        pub release_name: Option<String>,
        /// The release's namespace. Default: this object's.
        #[schemars(length(min = 1, max = 63))]
        pub target_namespace: Option<String>,
        /// The namespace of Helm's release Secrets. Default: this object's.
        #[schemars(length(min = 1, max = 63))]
        pub storage_namespace: Option<String>,
        /// HelmReleases that must be ready before this one is acted on.
        pub depends_on: Vec<Dependency>,
        /// The limit for each hook and each wait, unless the action sets its own. Default: 5m.
        pub timeout: Option<Duration>,
        /// How many revisions Helm's storage keeps; 0 keeps all. Default: 5.
        pub max_history: Option<i64>,
        /// A ServiceAccount in this namespace whose rights the release is limited to.
        #[schemars(length(min = 1, max = 253))]
        pub service_account_name: Option<String>,
        /// Whether to keep one client for a whole action. pawl notices new APIs either way.
        pub persistent_client: Option<bool>,
        /// Look for changes made to the release's objects behind its back.
        pub drift_detection: Option<DriftDetection>,
        /// How to install.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pub install: Install,
        /// How to upgrade.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pub upgrade: Upgrade,
        /// Whether and how to run the chart's tests.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pub test: Test,
        /// How to roll back.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pub rollback: Rollback,
        /// How to uninstall.
        #[serde(default, skip_serializing_if = "crate::is_default")]
        pub uninstall: Uninstall,
        /// ConfigMaps and Secrets with values, merged in order.
        pub values_from: Vec<ValuesSource>,
        /// Values, merged over those of valuesFrom.
        #[schemars(schema_with = "anything")]
        pub values: Option<serde_json::Value>,
        /// Labels and annotations for every object of the release.
        pub common_metadata: Option<ExtraMetadata>,
        /// Changes to make to the rendered objects, in order.
        pub post_renderers: Option<Vec<PostRenderer>>,
        /// Whether hooks are post-rendered too. Default: combined.
        pub post_render_strategy: Option<PostRenderStrategy>,
        /// How health is judged.
        pub wait_strategy: Option<WaitStrategy>,
        /// CEL expressions that judge the health of custom resources.
        pub health_check_exprs: Vec<HealthCheck>,
    }

    /// A HelmChart to create.
    pub struct ChartTemplate {
        /// Its labels and annotations.
        pub metadata: Option<ExtraMetadata>,
        /// Its spec.
        pub spec: ChartTemplateSpec,
    }

    /// Which chart to take, and from where.
    pub struct ChartTemplateSpec {
        /// The chart's name in a HelmRepository, or its path in any other source.
        #[schemars(length(min = 1, max = 2048))]
        pub chart: String,
        /// A version or a semver range. Only a HelmRepository offers a choice.
        #[serde(default = "crate::source::any_version")]
        pub version: String,
        /// The source that holds the chart.
        pub source_ref: SourceRef,
        /// How often to look for a newer version. Default: the release's interval.
        pub interval: Option<Duration>,
        /// What makes a new artifact: a new chart version, or any new revision of the source.
        #[serde(default)]
        pub reconcile_strategy: ReconcileStrategy,
        /// Files that are merged, in order, to replace the chart's default values.
        pub values_files: Vec<String>,
        /// Pass over valuesFiles that do not exist.
        pub ignore_missing_values_files: bool,
        /// Require a valid signature on a chart from an OCI registry.
        pub verify: Option<Signer>,
    }

    /// A source that holds charts.
    pub struct SourceRef {
        /// Its API version.
        pub api_version: Option<String>,
        /// Its kind.
        pub kind: SourceKind,
        /// Its name.
        #[schemars(length(min = 1, max = 253))]
        pub name: String,
        /// Its namespace. Default: the HelmRelease's.
        #[schemars(length(min = 1, max = 63))]
        pub namespace: Option<String>,
    }

    /// An object whose artifact is a chart.
    pub struct ChartRef {
        /// Its API version.
        pub api_version: Option<String>,
        /// Its kind.
        pub kind: ChartKind,
        /// Its name.
        #[schemars(length(min = 1, max = 253))]
        pub name: String,
        /// Its namespace. Default: the HelmRelease's.
        #[schemars(length(min = 1, max = 63))]
        pub namespace: Option<String>,
    }

    /// How to reach another cluster.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "has(self.configMapRef) != has(self.secretRef)",
        "message": "set exactly one of configMapRef and secretRef",
    }]))]
    pub struct KubeConfig {
        /// A ConfigMap that describes a cluster reached through workload identity.
        pub config_map_ref: Option<LocalRef>,
        /// A Secret with a kubeconfig.
        pub secret_ref: Option<SecretKeyRef>,
    }

    /// One key of a Secret in the same namespace.
    pub struct SecretKeyRef {
        /// The Secret's name.
        pub name: String,
        /// The key. Default: value, then value.yaml.
        pub key: Option<String>,
    }

    /// Another object of the same kind to wait for.
    pub struct Dependency {
        /// Its name.
        pub name: String,
        /// Its namespace. Default: this object's.
        pub namespace: Option<String>,
        /// A CEL expression over `dep` and `self` that replaces the test for Ready.
        pub ready_expr: Option<String>,
    }

    /// Values in a ConfigMap or Secret of the same namespace.
    pub struct ValuesSource {
        /// Its kind.
        pub kind: ValuesKind,
        /// Its name.
        #[schemars(length(min = 1, max = 253))]
        pub name: String,
        /// The key to read. Default: values.yaml.
        #[schemars(length(max = 253), pattern(r"^[\-._a-zA-Z0-9]+$"))]
        pub values_key: Option<String>,
        /// Set this one path to the key's content, as --set does, instead of reading the content as YAML.
        #[schemars(length(max = 250), pattern(r"^([a-zA-Z0-9_\-.\\\/]|\[[0-9]{1,5}\])+$"))]
        pub target_path: Option<String>,
        /// Go on if the object or the key does not exist.
        pub optional: bool,
        /// With targetPath: take the content as one string, whatever characters it has.
        pub literal: bool,
    }
}

choices! {
    /// A kind whose artifact can be a chart.
    pub enum ChartKind {
        /// An artifact in an OCI registry.
        #[serde(rename = "OCIRepository")]
        OciRepository,
        /// A HelmChart.
        #[default]
        HelmChart,
        /// An artifact that another controller publishes.
        ExternalArtifact,
    }

    /// A kind that can hold values.
    pub enum ValuesKind {
        /// A Secret.
        Secret,
        /// A ConfigMap.
        #[default]
        ConfigMap,
    }
}

fn anything(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "x-kubernetes-preserve-unknown-fields": true })
}

impl HelmReleaseSpec {
    /// An action's own timeout if it has one, else `timeout`, else the default.
    pub fn timeout_or(&self, of_action: Option<Duration>) -> Duration {
        of_action.or(self.timeout).unwrap_or(Duration::from_secs(300))
    }

    /// How many revisions to keep; `None` is no limit.
    pub fn history_limit(&self) -> Option<usize> {
        usize::try_from(self.max_history.unwrap_or(5)).ok().filter(|&limit| limit > 0)
    }
}
