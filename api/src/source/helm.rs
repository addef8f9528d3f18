//! HelmRepository and HelmChart.

use std::collections::BTreeMap;

use kube::CustomResource;

use super::{CloudProvider, DEFAULT_TIMEOUT, SourceStatus, Verification};
use crate::Duration;
use crate::meta::LocalRef;

resource_parts! {
    /// A Helm repository to take charts from.
    #[derive(CustomResource)]
    #[kube(group = "source.toolkit.fluxcd.io", version = "v1", kind = "HelmRepository", namespaced)]
    #[kube(status = "HelmRepositoryStatus", derive = "PartialEq", doc = "A Helm repository, whose index is kept up to date.")]
    #[kube(shortname = "helmrepo", category = "all", category = "fluxcd", category = "fluxcd-sources")]
    #[kube(printcolumn(name = "URL", type_ = "string", json_path = ".spec.url"))]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    pub struct HelmRepositorySpec {
        /// The repository's address, without index.yaml.
        #[schemars(pattern(r"^(http|https|oci)://.*$"))]
        pub url: String,
        /// A Secret with the keys username and password.
        pub secret_ref: Option<LocalRef>,
        /// A Secret with ca.crt to trust, and tls.crt and tls.key to present.
        pub cert_secret_ref: Option<LocalRef>,
        /// Also send the credentials when the index points to another host.
        pub pass_credentials: bool,
        /// How often to fetch the index. Default: 1m.
        pub interval: Option<Duration>,
        /// Talk to an OCI registry without TLS.
        pub insecure: bool,
        /// How long one download may take. Default: 60s.
        #[schemars(pattern(r"^([0-9]+(\.[0-9]+)?(ms|s|m))+$"))]
        pub timeout: Option<Duration>,
        /// Stop reconciling this object.
        pub suspend: bool,
        /// The namespaces that may refer to this object.
        pub access_from: Option<AccessFrom>,
        /// Whether this is an HTTP repository with an index (default) or an OCI registry (oci).
        #[serde(rename = "type")]
        pub kind: Option<RepositoryKind>,
        /// The cloud whose workload identity logs in to an OCI registry.
        #[serde(default)]
        pub provider: CloudProvider,
    }

    /// A choice of namespaces.
    pub struct AccessFrom {
        /// A namespace is chosen if any of these matches it.
        #[serde_with(skip_apply)]
        pub namespace_selectors: Vec<NamespaceSelector>,
    }

    /// Matches namespaces by their labels.
    pub struct NamespaceSelector {
        /// All of these must be present.
        pub match_labels: BTreeMap<String, String>,
    }

    /// The state of a HelmRepository.
    pub struct HelmRepositoryStatus {
        /// What every source reports.
        #[serde(flatten)]
        pub source: SourceStatus,
        /// Where the newest artifact can be downloaded.
        pub url: Option<String>,
    }

    /// Which chart to take, and from where.
    #[derive(CustomResource)]
    #[kube(group = "source.toolkit.fluxcd.io", version = "v1", kind = "HelmChart", namespaced)]
    #[kube(status = "HelmChartStatus", derive = "PartialEq", doc = "A chart, kept at the newest version in a range.")]
    #[kube(shortname = "hc", category = "all", category = "fluxcd", category = "fluxcd-sources")]
    #[kube(printcolumn(name = "Chart", type_ = "string", json_path = ".spec.chart"))]
    #[kube(printcolumn(name = "Version", type_ = "string", json_path = ".spec.version"))]
    #[kube(printcolumn(name = "Source Kind", type_ = "string", json_path = ".spec.sourceRef.kind"))]
    #[kube(printcolumn(name = "Source Name", type_ = "string", json_path = ".spec.sourceRef.name"))]
    #[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
    #[kube(printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#))]
    #[kube(printcolumn(name = "Status", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].message"#))]
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": "!has(self.verify) || self.sourceRef.kind == 'HelmRepository'",
        "message": "verify needs a sourceRef of kind HelmRepository",
    }]))]
    pub struct HelmChartSpec {
        /// The chart's name in a HelmRepository, or its path in any other source.
        pub chart: String,
        /// A version or a semver range. Only a HelmRepository offers a choice.
        #[serde(default = "any_version")]
        pub version: String,
        /// The source that holds the chart.
        pub source_ref: LocalSourceRef,
        /// How often to look for a newer version.
        pub interval: Duration,
        /// What makes a new artifact: a new chart version, or any new revision of the source.
        #[serde(default)]
        pub reconcile_strategy: ReconcileStrategy,
        /// Files that are merged, in order, to replace the chart's default values.
        pub values_files: Vec<String>,
        /// Pass over valuesFiles that do not exist.
        pub ignore_missing_values_files: bool,
        /// Stop reconciling this object.
        pub suspend: bool,
        /// Require a valid signature on a chart from an OCI registry.
        pub verify: Option<Verification>,
    }

    /// A source in the same namespace.
    pub struct LocalSourceRef {
        /// Its API version.
        pub api_version: Option<String>,
        /// Its kind.
        pub kind: SourceKind,
        /// Its name.
        pub name: String,
    }

    /// The state of a HelmChart.
    pub struct HelmChartStatus {
        /// What every source reports.
        #[serde(flatten)]
        pub source: SourceStatus,
        /// Where the newest artifact can be downloaded.
        pub url: Option<String>,
        /// The revision of the source that the artifact came from.
        pub observed_source_artifact_revision: Option<String>,
        /// The name in the artifact's Chart.yaml.
        pub observed_chart_name: Option<String>,
        /// The valuesFiles that went into the artifact.
        pub observed_values_files: Vec<String>,
    }
}

choices! {
    /// The protocol of a Helm repository.
    #[serde(rename_all = "lowercase")]
    pub enum RepositoryKind {
        /// HTTP, with an index.
        #[default]
        Default,
        /// An OCI registry.
        Oci,
    }

    /// A kind that can hold charts.
    pub enum SourceKind {
        /// A Helm repository.
        #[default]
        HelmRepository,
        /// A Git repository.
        GitRepository,
        /// An object store's bucket.
        Bucket,
    }

    /// What makes a new chart artifact.
    pub enum ReconcileStrategy {
        /// A new version in Chart.yaml.
        #[default]
        ChartVersion,
        /// Any new revision of the source.
        Revision,
    }
}

pub(crate) fn any_version() -> String {
    "*".to_owned()
}

impl HelmRepositorySpec {
    /// `interval`, or its default.
    pub fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_secs(60))
    }

    /// `timeout`, or its default.
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }
}
