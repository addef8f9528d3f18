//! Kustomization: the manifests in a source become objects.

mod apply;
pub mod build;
mod change;
mod decide;
mod inputs;
mod key_services;
mod pass;
mod preview;
mod prune;
mod report;
mod siblings;

use std::sync::Arc;

use pawl_api::Reconciled;
use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::Kustomization;
use pawl_artifact::{ApplyBarrier, Sources};
use pawl_base::ReconcileError;
use pawl_cluster::{Access, FieldManager};
use pawl_controller::{
    Background, Cleanup, ConditionType, Context, Options, Reconciler, Requeue, Store,
};
use pawl_prune::Owners;

use pass::Pass;

/// What all Kustomizations share.
#[derive(Clone)]
pub struct KustomizationController {
    store: Arc<Store<Kustomization>>,
    sources: Arc<Sources>,
    pub owners: Arc<Owners>,
    access: Arc<Access>,
    /// For the key services of SOPS.
    identities: Arc<pawl_identity::Identities>,
    options: Options,
    contents: Arc<siblings::ContentsCache>,
}

impl KustomizationController {
    pub fn new(
        store: Arc<Store<Kustomization>>,
        releases: Arc<Store<HelmRelease>>,
        sources: Arc<Sources>,
        options: Options,
    ) -> Self {
        let identities = options
            .identities(&sources.cluster, options.default_decryption_service_account.as_ref());
        let access = options.access(sources.cluster.as_manager(FieldManager::Kustomize));
        Self {
            owners: Arc::new(Owners::new(releases, Some(store.clone()), options.clone())),
            access: Arc::new(access),
            identities,
            contents: Arc::new(siblings::cache()),
            store,
            sources,
            options,
        }
    }

    pub fn barrier(&self) -> ApplyBarrier {
        ApplyBarrier { store: self.store.clone(), sources: self.sources.clone() }
    }
}

impl Reconciler for KustomizationController {
    type Kind = Kustomization;

    /// It goes by the manifests, so that a commit to other files does not make a failure new.
    fn background(ks: &Kustomization) -> Background {
        let last = ks.status.as_ref().and_then(|it| it.history.first());
        let ready = ConditionType::Ready.find(ks.conditions());
        // A failure before there are manifests is not in the history.
        let early =
            ready.filter(|it| last.is_none_or(|last| last.last_reconciled_status != it.reason));
        let early =
            early.map(|it| if it.reason == build::BUILD_FAILED { &it.message } else { &it.reason });
        Background {
            attempt: Some(early.or(last.map(|it| &it.digest)).cloned().unwrap_or_default()),
            strategy: None,
        }
    }

    fn store(&self) -> &Arc<Store<Kustomization>> {
        &self.store
    }

    async fn reconcile(
        &self,
        context: Context<'_, Kustomization>,
    ) -> Result<Requeue, ReconcileError> {
        let (mut pass, slot) = Pass::begin(self, context).await?;
        let result = pass.converge(slot).await;
        pass.end(result, slot).await
    }

    async fn finalize(
        &self,
        context: Context<'_, Kustomization>,
    ) -> Result<Cleanup, ReconcileError> {
        let (mut pass, slot) = Pass::begin(self, context).await?;
        let result = pass.finalize(slot).await;
        pass.end(result, slot).await
    }

    fn retry(ks: &Kustomization, error: &ReconcileError) -> Requeue {
        match (Requeue::after(error, ks.spec.interval), ks.spec.retry_interval) {
            (Requeue::BackoffUpTo(_), Some(interval)) => Requeue::Interval(interval),
            (usual, _) => usual,
        }
    }

    async fn while_suspended(&self, Context { report, .. }: Context<'_, Kustomization>) {
        self.accept_offers(report);
    }
}
