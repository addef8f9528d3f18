//! The controller's flags that bear on releases.

use std::str::FromStr;

#[derive(clap::Args, Default)]
pub(crate) struct Options {
    /// Refuse a chart source in another namespace than its HelmRelease
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL", hide_possible_values = true)]
    pub(super) no_cross_namespace_refs: bool,
    /// The ServiceAccount of a HelmRelease that names none
    #[arg(long, value_name = "NAME")]
    pub(super) default_service_account: Option<String>,
    /// Refuse a values.schema.json that refers to a URL
    #[arg(long)]
    pub(super) no_remote_schemas: bool,
    /// helm-controller's feature gates
    #[arg(long, value_name = "NAME=BOOL,...", default_value = "", hide_default_value = true)]
    pub(super) feature_gates: Gates,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Gates {
    pub(super) default_to_retry_on_failure: bool,
    pub(super) disable_chart_digest_tracking: bool,
    pub(super) use_helm3_defaults: bool,
    pub(super) additive_cel_dependency_check: bool,
    pub(super) allow_dns_lookups: bool,
}

/// These tune helm-controller's caches and watches, or switch on what pawl always does.
const GATES_WITHOUT_EFFECT: [&str; 7] = [
    "AdoptLegacyReleases",
    "CacheSecretsAndConfigMaps",
    "CancelHealthCheckOnNewRevision",
    "DirectSourceFetch",
    "DisableConfigWatchers",
    "ExternalArtifact",
    "OOMWatch",
];

impl FromStr for Gates {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut gates = Self::default();
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let parsed =
                setting.split_once('=').and_then(|(name, value)| Some((name, value.parse().ok()?)));
            let (name, value) =
                parsed.ok_or_else(|| format!("{setting:?} is not NAME=true or NAME=false"))?;
            match name {
                "DefaultToRetryOnFailure" => gates.default_to_retry_on_failure = value,
                "DisableChartDigestTracking" => gates.disable_chart_digest_tracking = value,
                "UseHelm3Defaults" => gates.use_helm3_defaults = value,
                "AdditiveCELDependencyCheck" => gates.additive_cel_dependency_check = value,
                "AllowDNSLookups" => gates.allow_dns_lookups = value,
                _ if GATES_WITHOUT_EFFECT.contains(&name) => {}
                _ => return Err(format!("pawl does not support the feature gate {name}")),
            }
        }
        Ok(gates)
    }
}
