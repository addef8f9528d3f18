//! Kustomization: the manifests in a source become objects.

mod apply;
pub(crate) mod build;
mod decide;
mod inputs;
mod pass;
mod prune;
mod report;
mod siblings;
mod standstill;

use std::sync::Arc;

use kube::Resource;
use pawl_api::helm::{Dependency, HelmRelease, KubeConfig};
use pawl_api::kustomize::Kustomization;
use pawl_api::meta::Condition;

use crate::cluster::{self, Access, Credentials, FieldManager};
use crate::prune::Owners;
use crate::runtime::Key;
use crate::runtime::dependencies::Dependent;
use crate::runtime::obstacle::Outlook;
use crate::runtime::options::Options;
use crate::runtime::queue::{Next, Reconciler, Turn};
use crate::runtime::store::{Store, is_held};
use crate::source::Sources;
use pass::Pass;
pub(crate) use standstill::Standstill;

/// The field manager of the Kustomizations' status.
pub(crate) const MANAGER: &str = FieldManager::Kustomize.name();

/// Each failure changes the status, so two Kustomizations that watch each other would otherwise spin.
const BETWEEN_FAILURES: std::time::Duration = std::time::Duration::from_secs(1);

/// What all Kustomizations share.
#[derive(Clone)]
pub(crate) struct Syncs {
    store: Arc<Store<Kustomization>>,
    sources: Arc<Sources>,
    pub(crate) owners: Arc<Owners>,
    access: Arc<Access>,
    options: Options,
    contents: Arc<siblings::ContentsCache>,
}

impl Syncs {
    pub(crate) fn new(
        store: Arc<Store<Kustomization>>,
        releases: Arc<Store<HelmRelease>>,
        sources: Arc<Sources>,
        options: Options,
    ) -> Self {
        let access = Access::new(sources.cluster.as_manager(FieldManager::Kustomize), &options);
        Self {
            owners: Arc::new(Owners::new(releases, Some(store.clone()), options.clone())),
            access: Arc::new(access),
            contents: Arc::new(siblings::cache()),
            store,
            sources,
            options,
        }
    }

    pub(crate) fn standstill(&self) -> Standstill {
        Standstill { store: self.store.clone(), sources: self.sources.clone() }
    }
}

fn credentials(sync: &Kustomization) -> Credentials<'_> {
    Credentials {
        owner: Key::of(sync),
        kube_config: sync.spec.kube_config.as_ref(),
        service_account: sync.spec.service_account_name.as_deref(),
    }
}

impl Dependent for Kustomization {
    fn depends_on(&self) -> &[Dependency] {
        &self.spec.depends_on
    }

    fn observed(&self) -> Option<(i64, &[Condition])> {
        self.status.as_ref().map(|status| (status.observed_generation, &status.conditions[..]))
    }
}

impl Reconciler for Syncs {
    type Kind = Kustomization;

    fn store(&self) -> &Store<Kustomization> {
        &self.store
    }

    fn kube_config(sync: &Kustomization) -> Option<&KubeConfig> {
        sync.spec.kube_config.as_ref()
    }

    async fn reconcile(
        &self,
        sync: Arc<Kustomization>,
        turn: &mut Turn,
    ) -> Result<Next, cluster::Error> {
        let is_deleted = sync.meta().deletion_timestamp.is_some();
        let sync = match is_deleted {
            true if !is_held(&*sync) => return Ok(Next::WhenWoken),
            true => sync,
            false => self.store.hold(sync).await?,
        };
        let sync = self.accept_offers(sync).await?;
        if sync.spec.suspend && !is_deleted {
            return Ok(Next::WhenWoken);
        }
        let Turn { slot, interests, wakeups } = turn;
        let (spec, mut pass) =
            (&sync.spec, Pass::new(self, sync.clone(), interests, wakeups.clone()));
        let result = match is_deleted {
            true => match pass.finalize(slot).await {
                Ok(Some(next)) => Ok(next),
                Ok(None) => {
                    return self
                        .store
                        .let_go(&pass.publisher.published)
                        .await
                        .map(|()| Next::WhenWoken);
                }
                Err(obstacle) => Err(obstacle),
            },
            false => pass.converge(slot).await,
        };
        let has_failed = result.as_ref().is_err_and(|it| it.outlook != Outlook::Expected);
        let next = result.unwrap_or_else(|obstacle| {
            pass.report.obstructed(&obstacle);
            match (obstacle.outlook, spec.retry_interval) {
                (Outlook::Passing, Some(interval)) => Next::Interval(interval),
                (Outlook::Passing, None) => Next::BackoffUpTo(spec.interval),
                (Outlook::Expected | Outlook::Watched | Outlook::Stalled, _) => Next::WhenWoken,
            }
        });
        pass.publish().await?;
        if has_failed && pass.follows_others {
            slot.idle(tokio::time::sleep(BETWEEN_FAILURES)).await;
        }
        Ok(next)
    }
}
