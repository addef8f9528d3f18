//! The controller's flags that bear on how objects are reconciled.

use std::str::FromStr;
use std::sync::Arc;

use pawl_api::Key;
use pawl_base::ReconcileError;
use pawl_cluster::{Access, Cluster};
use pawl_identity::{Identities, Process, Settings};

#[derive(clap::Args, Clone, Default)]
pub struct Options {
    /// Refuse a source in another namespace than the object that uses it
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL", hide_possible_values = true)]
    pub no_cross_namespace_refs: bool,
    /// The ServiceAccount of an object that names none, for its rights and for its cloud identity
    #[arg(long, value_name = "NAME")]
    pub default_service_account: Option<String>,
    /// The same, only for the key services of SOPS
    #[arg(long, value_name = "NAME")]
    pub default_decryption_service_account: Option<String>,
    /// The same, only for kubeConfig.configMapRef
    #[arg(long, value_name = "NAME")]
    pub default_kubeconfig_service_account: Option<String>,
    /// Servers that may get a cloud's tokens, besides that cloud's own
    #[arg(long, value_name = "HOST[:PORT],...", value_delimiter = ',')]
    pub trusted_cloud_hosts: Vec<String>,
    /// A Secret in the controller's namespace, with age keys for a Kustomization that names no Secret
    #[arg(long, value_name = "NAME")]
    pub sops_age_secret: Option<String>,
    /// A ConfigMap in the controller's namespace, with the Vault servers that a ServiceAccount may log in to
    #[arg(long, value_name = "NAME")]
    pub sops_vault_configmap: Option<String>,
    /// Refuse a values.schema.json that refers to a URL
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL", hide_possible_values = true)]
    pub no_remote_schemas: bool,
    /// Refuse a kustomization.yaml that names a base or a file by URL
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_name = "BOOL", hide_possible_values = true)]
    pub no_remote_bases: bool,
    /// Flux's feature gates
    #[arg(long, value_name = "NAME=BOOL,...", default_value = "", hide_default_value = true)]
    pub feature_gates: Gates,
    /// The controller's namespace. `None` in a command, which has none of the controller's keys.
    #[arg(skip)]
    pub home: Option<String>,
}

impl Options {
    /// How objects get their rights on `home` and on other clusters.
    pub fn access(&self, home: Cluster) -> Access {
        let identities = self.identities(&home, self.default_kubeconfig_service_account.as_ref());
        Access::new(home, self.default_service_account.clone(), identities)
    }

    /// How objects get cloud tokens. `default_account` is the flag for one purpose, if it has one.
    pub fn identities(&self, home: &Cluster, default_account: Option<&String>) -> Arc<Identities> {
        let settings = Settings {
            process: if self.home.is_some() { Process::Controller } else { Process::Command },
            default_account: default_account.or(self.default_service_account.as_ref()).cloned(),
            refuses_accounts: self.feature_gates.refuse_account_identities,
            trusted_hosts: self.trusted_cloud_hosts.clone(),
        };
        Identities::new(Some(Box::new(home.clone())), settings)
    }

    pub fn check_reference(&self, user: &Key, source: &Key) -> Result<(), ReconcileError> {
        if self.no_cross_namespace_refs && user.namespace != source.namespace {
            let namespace = &source.namespace;
            let message = format!(
                "cannot use a source in the namespace {namespace}: cross-namespace references are off"
            );
            return Err(ReconcileError::stalled("AccessDenied", message));
        }
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Gates {
    pub default_to_retry_on_failure: bool,
    pub disable_chart_digest_tracking: bool,
    pub use_helm3_defaults: bool,
    pub additive_cel_dependency_check: bool,
    pub allow_dns_lookups: bool,
    /// `StrictPostBuildSubstitutions` is off.
    pub allow_unset_variables: bool,
    /// `ObjectLevelWorkloadIdentity` is off.
    pub refuse_account_identities: bool,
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

#[derive(Debug, thiserror::Error)]
pub enum InvalidGate {
    #[error("{0:?} is not NAME=true or NAME=false")]
    Syntax(String),
    #[error("pawl does not support the feature gate {0}")]
    Unknown(String),
}

impl FromStr for Gates {
    type Err = InvalidGate;

    fn from_str(text: &str) -> Result<Self, InvalidGate> {
        let mut gates = Self::default();
        for setting in text.split(',').map(str::trim).filter(|setting| !setting.is_empty()) {
            let parsed =
                setting.split_once('=').and_then(|(name, value)| Some((name, value.parse().ok()?)));
            let (name, value) = parsed.ok_or_else(|| InvalidGate::Syntax(setting.to_owned()))?;
            match name {
                "DefaultToRetryOnFailure" => gates.default_to_retry_on_failure = value,
                "DisableChartDigestTracking" => gates.disable_chart_digest_tracking = value,
                "UseHelm3Defaults" => gates.use_helm3_defaults = value,
                "AdditiveCELDependencyCheck" => gates.additive_cel_dependency_check = value,
                "AllowDNSLookups" => gates.allow_dns_lookups = value,
                "StrictPostBuildSubstitutions" => gates.allow_unset_variables = !value,
                "ObjectLevelWorkloadIdentity" => gates.refuse_account_identities = !value,
                _ if GATES_WITHOUT_EFFECT.contains(&name) => {}
                _ => return Err(InvalidGate::Unknown(name.to_owned())),
            }
        }
        Ok(gates)
    }
}
