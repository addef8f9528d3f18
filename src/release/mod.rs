//! HelmRelease: observe, decide, act.

mod action;
mod decide;
mod deletion;
mod drift;
mod inputs;
mod manifest;
mod observe;
mod obstacle;
mod options;
mod outline;
mod pass;
mod policy;
mod post_render;
mod preview;
mod render;
mod report;
mod snapshot;
mod steps;
mod storage;
mod target;

use std::sync::Arc;

use kube::Resource;
use pawl_api::helm::HelmRelease;

pub(crate) use inputs::chart::chart_object;
pub(crate) use options::Options;
pub(crate) use outline::Outline;

use crate::cluster::{self, Cluster, Remotes};
use crate::runtime::queue::{Next, Reconciler, Turn};
use crate::runtime::store::{Store, is_held};
use crate::source::Sources;
use obstacle::Outlook;
use pass::Pass;

/// The field manager of the releases' status and of their HelmCharts.
pub(crate) const MANAGER: &str = "helm-controller";

/// What all releases share.
pub(crate) struct Releases {
    store: Arc<Store<HelmRelease>>,
    sources: Arc<Sources>,
    remotes: Remotes,
    schemas: Option<Arc<render::RemoteSchemas>>,
    options: Options,
}

impl Releases {
    pub(crate) fn new(
        store: Arc<Store<HelmRelease>>,
        sources: Arc<Sources>,
        options: Options,
    ) -> Self {
        let schemas = (!options.no_remote_schemas)
            .then(|| Arc::new(render::RemoteSchemas::new(sources.clone())));
        Self { store, sources, remotes: Remotes::new(), schemas, options }
    }

    /// The controller's own cluster, with the controller's own rights.
    fn cluster(&self) -> &Cluster {
        &self.sources.cluster
    }
}

impl Reconciler for Releases {
    type Kind = HelmRelease;

    fn store(&self) -> &Store<HelmRelease> {
        &self.store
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
            Err(obstacle) => {
                pass.report.obstructed(&obstacle);
                match obstacle.outlook {
                    Outlook::Passing => Next::BackoffUpTo(release.spec.interval),
                    Outlook::Expected | Outlook::Watched | Outlook::Stalled => Next::WhenWoken,
                }
            }
        };
        pass.publish().await?;
        Ok(next)
    }
}
