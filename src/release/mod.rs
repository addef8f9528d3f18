//! HelmRelease: observe, decide, act.

mod action;
mod decide;
mod deletion;
mod drift;
mod generated_chart;
mod holds;
mod host;
mod inputs;
mod manifest;
mod observe;
pub(crate) mod offline;
mod outline;
mod pass;
mod policy;
mod post_render;
mod preview;
mod record;
mod render;
mod report;
mod snapshot;
mod standstill;
mod steps;
mod storage;
mod succession;

use std::sync::Arc;

use kube::Resource;
use pawl_api::helm::{Dependency, HelmRelease, KubeConfig};
use pawl_api::meta::Condition;

pub(crate) use inputs::chart::chart_object;

pub(crate) use outline::Outline;
pub(crate) use storage::Index;

use crate::cluster::{self, Access, Cluster, Credentials};
use crate::prune::{Owners, Repositories, target};
use crate::runtime::Key;
use crate::runtime::dependencies::Dependent;
use crate::runtime::obstacle::Outlook;
use crate::runtime::options::Options;
use crate::runtime::queue::{Next, Reconciler, Turn};
use crate::runtime::store::{Store, is_held};
use crate::source::Sources;
use crate::sync::Standstill;
use pass::Pass;

/// The field manager of the releases' status and of their HelmCharts.
pub(crate) const MANAGER: &str = cluster::FieldManager::Helm.name();

/// What all releases share.
pub(crate) struct Releases {
    store: Arc<Store<HelmRelease>>,
    sources: Arc<Sources>,
    /// Of the controller's own cluster.
    index: Arc<Index>,
    access: Access,
    /// `None` if Kustomizations are not reconciled here.
    standstill: Option<Standstill>,
    repositories: Option<Arc<dyn Repositories>>,
    owners: Arc<Owners>,
    schemas: Option<Arc<host::RemoteSchemas>>,
    options: Options,
}

/// What the controller of Kustomizations tells that of releases.
pub(crate) struct Kustomizations {
    pub(crate) standstill: Standstill,
    pub(crate) repositories: Arc<dyn Repositories>,
    pub(crate) owners: Arc<Owners>,
}

impl Releases {
    pub(crate) fn new(
        store: Arc<Store<HelmRelease>>,
        sources: Arc<Sources>,
        index: Arc<Index>,
        kustomizations: Option<Kustomizations>,
        options: Options,
    ) -> Self {
        let schemas = (!options.no_remote_schemas)
            .then(|| Arc::new(host::RemoteSchemas::new(sources.clone())));
        let (standstill, repositories, owners) = match kustomizations {
            Some(it) => (Some(it.standstill), Some(it.repositories), it.owners),
            None => (None, None, Arc::new(Owners::new(store.clone(), None, options.clone()))),
        };
        Self {
            store,
            access: Access::new(sources.cluster.clone(), &options),
            sources,
            index,
            standstill,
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

fn credentials(release: &HelmRelease) -> Credentials<'_> {
    Credentials {
        owner: Key::of(release),
        kube_config: release.spec.kube_config.as_ref(),
        service_account: release.spec.service_account_name.as_deref(),
    }
}

impl Dependent for HelmRelease {
    fn depends_on(&self) -> &[Dependency] {
        &self.spec.depends_on
    }

    fn observed(&self) -> Option<(i64, &[Condition])> {
        self.status.as_ref().map(|status| (status.observed_generation, &status.conditions[..]))
    }
}

impl Reconciler for Releases {
    type Kind = HelmRelease;

    fn store(&self) -> &Store<HelmRelease> {
        &self.store
    }

    fn kube_config(release: &HelmRelease) -> Option<&KubeConfig> {
        release.spec.kube_config.as_ref()
    }

    async fn reconcile(
        &self,
        release: Arc<HelmRelease>,
        turn: &mut Turn,
    ) -> Result<Next, cluster::Error> {
        let is_deleted = release.meta().deletion_timestamp.is_some();
        let release = match is_deleted {
            true if !is_held(&*release) => return Ok(Next::WhenWoken),
            true => release,
            false => self.store.hold(release).await?,
        };
        if release.spec.suspend && !is_deleted {
            return Ok(Next::WhenWoken);
        }
        let Turn { slot, interests, wakeups } = turn;
        let mut pass = Pass::new(self, release.clone(), interests, wakeups.clone());
        let result = match is_deleted {
            true => pass.finalize(slot).await,
            false => pass.converge(slot).await.map(Some),
        };
        let next = match result {
            Ok(None) => return Ok(Next::WhenWoken),
            Ok(Some(next)) => next,
            Err(mut obstacle) => {
                let pending = pass.pending.take();
                if let Some(pending) = &pending {
                    obstacle = pass.show_held(pending).await.err().unwrap_or(obstacle);
                }
                pass.report.obstructed(&obstacle);
                match obstacle.outlook {
                    // A wait for another owner has an end, of which nothing tells.
                    _ if is_deleted && pending.is_some() => {
                        Next::BackoffUpTo(release.spec.timeout_or(None))
                    }
                    Outlook::Passing => Next::BackoffUpTo(release.spec.interval),
                    Outlook::Expected | Outlook::Watched | Outlook::Stalled => Next::WhenWoken,
                }
            }
        };
        pass.publish().await?;
        Ok(next)
    }
}
