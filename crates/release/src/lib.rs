//! HelmRelease: observe, decide, act.

mod action;
mod barrier;
mod by_hand;
mod decide;
mod deletion;
mod drift;
mod generated_chart;
mod holds;
mod host;
mod inputs;
mod manifest;
mod observe;
pub mod offline;
mod pass;
mod policy;
mod post_render;
mod preview;
mod record;
mod render;
mod render_error;
mod report;
mod retry_summary;
mod snapshot;
mod steps;
mod storage;
mod succession;
mod unblock;

use std::sync::Arc;

use pawl_api::Reconciled;
use pawl_api::helm::HelmRelease;
use pawl_artifact::{ApplyBarrier, Sources};
use pawl_base::ReconcileError;
use pawl_cluster::{Access, Cluster};
use pawl_controller::{
    Background, Cleanup, ConditionType, Context, Gauge, Options, Reconciler, Requeue, Store,
};
use pawl_prune::{Owners, Repositories, target};

use pass::Pass;

pub use by_hand::RollbackRequest;
pub use inputs::chart::chart_object;
pub use preview::{Proposal, Standing};
pub use retry_summary::RetrySummary;
pub use storage::Index;

/// What all releases share.
pub struct ReleaseController {
    store: Arc<Store<HelmRelease>>,
    sources: Arc<Sources>,
    /// The index of Helm's Secrets in the controller's own cluster.
    index: Arc<Index>,
    access: Access,
    /// `None` if Kustomizations are not reconciled here.
    barrier: Option<ApplyBarrier>,
    repositories: Option<Arc<dyn Repositories>>,
    owners: Arc<Owners>,
    schemas: Option<Arc<host::RemoteSchemas>>,
    options: Options,
}

/// What the Kustomization controller shares with the release controller.
pub struct Kustomizations {
    pub barrier: ApplyBarrier,
    pub repositories: Arc<dyn Repositories>,
    pub owners: Arc<Owners>,
}

impl ReleaseController {
    pub fn new(
        store: Arc<Store<HelmRelease>>,
        sources: Arc<Sources>,
        index: Arc<Index>,
        kustomizations: Option<Kustomizations>,
        options: Options,
    ) -> Self {
        let schemas = (!options.no_remote_schemas)
            .then(|| Arc::new(host::RemoteSchemas::new(sources.clone())));
        let (barrier, repositories, owners) = match kustomizations {
            Some(it) => (Some(it.barrier), Some(it.repositories), it.owners),
            None => (None, None, Arc::new(Owners::new(store.clone(), None, options.clone()))),
        };
        Self {
            store,
            access: options.access(sources.cluster.clone()),
            sources,
            index,
            barrier,
            repositories,
            owners,
            schemas,
            options,
        }
    }

    /// The controller's own cluster, with the controller's own rights.
    fn cluster(&self) -> &Cluster {
        &self.sources.cluster
    }
}

impl Reconciler for ReleaseController {
    type Kind = HelmRelease;

    const GAUGES: &[Gauge<HelmRelease>] = &[
        Gauge {
            name: "pawl_release_failed_attempts",
            help: "Failed installs and upgrades with the present inputs",
            read: |release| RetrySummary::of(release).failures,
        },
        Gauge {
            name: "pawl_release_retrying",
            help: "Whether it waits under RetryOnFailure",
            read: |release| ConditionType::Retrying.is_true(release.conditions()).into(),
        },
    ];

    fn background(release: &HelmRelease) -> Background {
        let tried = release
            .status
            .as_ref()
            .map(|it| (&it.last_attempted_revision, &it.last_attempted_config_digest));
        Background {
            attempt: Some(format!("{tried:?}")),
            strategy: Some(RetrySummary::of(release).strategy.to_string()),
        }
    }

    fn store(&self) -> &Arc<Store<HelmRelease>> {
        &self.store
    }

    async fn reconcile(
        &self,
        context: Context<'_, HelmRelease>,
    ) -> Result<Requeue, ReconcileError> {
        let Context { object, report, slot, subscriptions, wakeups } = context;
        let mut pass = Pass::new(self, object.clone(), report, subscriptions, wakeups);
        let result = pass.converge(slot).await;
        if result.is_err()
            && let Some(pending) = pass.pending.take()
        {
            pass.show_held(&pending).await?;
        }
        result
    }

    async fn finalize(&self, context: Context<'_, HelmRelease>) -> Result<Cleanup, ReconcileError> {
        let Context { object, report, slot, subscriptions, wakeups } = context;
        let mut pass = Pass::new(self, object.clone(), report, subscriptions, wakeups);
        match (pass.finalize(slot).await, pass.pending.take()) {
            (Err(error), Some(pending)) => {
                let error = pass.show_held(&pending).await.err().unwrap_or(error);
                pass.report.fail(&error);
                // No watch event comes when the wait for another owner times out, so poll.
                Ok(Cleanup::Unfinished(Requeue::BackoffUpTo(object.spec.timeout_or(None))))
            }
            (result, _) => result,
        }
    }

    fn retry(release: &HelmRelease, error: &ReconcileError) -> Requeue {
        Requeue::after(error, release.spec.interval)
    }
}
