//! What a release should be: its chart, its values and its rules, gathered from the cluster.

pub(crate) mod chart;
pub(crate) mod secrets;
pub(crate) mod values;

use std::sync::Arc;

use kube::ResourceExt;
use pawl_api::helm::{HelmRelease, HelmReleaseSpec};
use pawl_base::memory::{Reservation, Reserved};
use pawl_base::redact::Redactor;
use pawl_base::{ReconcileError, digest};
use pawl_chart::Values;
use pawl_cluster::CustomCheck;
use pawl_controller::Subscriptions;
use pawl_controller::change_control::ChangeId;

use super::policy::Policy;
use super::storage::{Attempt, PostRendering, Revision};
use super::{ReleaseController, snapshot};
use chart::ChartSource;
use secrets::Secrets;
use values::ValuesObjects;

pub(crate) struct Inputs {
    pub(crate) release: Arc<HelmRelease>,
    pub(crate) policy: Policy,
    pub(crate) health_checks: Vec<CustomCheck>,
    pub(crate) chart: ChartSource,
    values: Values,
    pub(crate) config_digest: String,
    pub(crate) post_rendering: PostRendering,
    /// Changes with the spec, the chart or the values.
    pub(crate) fingerprint: String,
    pub(crate) redactor: Redactor,
    /// Tells `redactor` which text is secret.
    pub(crate) secrets: Secrets,
    /// Warnings from merging the values.
    pub(crate) warnings: Vec<String>,
    /// Keeps the values' share of the memory budget reserved.
    _memory: Option<Reservation>,
}

impl ReleaseController {
    pub(crate) async fn inputs(
        &self,
        release: Arc<HelmRelease>,
        subscriptions: &mut Subscriptions,
    ) -> Result<Inputs, ReconcileError> {
        let chart = self.chart_source(&release, subscriptions).await?;
        self.inputs_with(release, chart, ValuesObjects::new(), subscriptions).await
    }

    /// `given` takes the place of the cluster's ConfigMaps and Secrets of the same names.
    pub(crate) async fn inputs_with(
        &self,
        release: Arc<HelmRelease>,
        chart: ChartSource,
        given: ValuesObjects,
        subscriptions: &mut Subscriptions,
    ) -> Result<Inputs, ReconcileError> {
        let spec = &release.spec;
        let policy = Policy::of(&release, self.options.feature_gates)?;
        let health_checks = CustomCheck::all_of(&spec.health_check_exprs)?;
        let Reserved { value: values::Composed { values, public, warnings }, reservation } =
            values::compose(
                (self.cluster(), self.sources.memory()),
                &release,
                given,
                subscriptions,
            )
            .await?;
        let config_digest = snapshot::config_digest(&values);
        let redactor = Redactor::default();
        Ok(Inputs {
            secrets: Secrets::new(release.clone(), public, redactor.clone()),
            post_rendering: PostRendering {
                post_renderers: spec.post_renderers.as_ref().map(digest::of_json),
                common_metadata: spec.common_metadata.as_ref().map(digest::of_json),
            },
            fingerprint: digest::of_json(&(
                significant(spec),
                &chart.name,
                &chart.version,
                &config_digest,
            )),
            release,
            policy,
            health_checks,
            chart,
            values,
            config_digest,
            redactor,
            warnings,
            _memory: reservation.unless_small(),
        })
    }
}

impl Inputs {
    /// The HelmRelease's UID, which marks the revisions that it makes.
    pub(crate) fn owner(&self) -> String {
        self.release.uid().unwrap_or_default()
    }

    pub(crate) fn change(&self) -> ChangeId {
        ChangeId::of(&self.release.metadata, &self.fingerprint)
    }

    /// The journal's record of an attempt with these inputs.
    pub(crate) fn attempt(&self) -> Attempt {
        let request = self.release.annotations().get(pawl_api::meta::REQUESTED_AT).cloned();
        Attempt {
            owner: self.owner(),
            inputs: self.fingerprint.clone(),
            request,
            secret_inputs: self.secrets.inputs(),
            ..Attempt::default()
        }
    }

    /// The values of the revision that would follow `previous`.
    pub(crate) fn values_over(&self, previous: Option<&Revision>) -> Values {
        let Some(previous) = previous.filter(|_| self.release.spec.upgrade.preserve_values) else {
            return self.values.clone();
        };
        let mut values = previous.config.clone();
        values.merge(self.values.clone());
        values
    }
}

/// The spec without the fields whose change is no reason to cut an action short.
pub(crate) fn significant(spec: &HelmReleaseSpec) -> HelmReleaseSpec {
    let mut spec = spec.clone();
    (spec.suspend, spec.interval) = Default::default();
    spec
}
