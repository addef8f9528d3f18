//! Starts the controllers that the flags name.

use std::sync::Arc;

use pawl_api::helm::HelmRelease;
use pawl_api::kustomize::Kustomization;

use super::{Controller, Process, Settings};
use crate::runtime::store::Store;
use crate::source::Sources;
use crate::{managed, release, rollout, sync};

pub(super) async fn start(
    process: &mut Process,
    settings: Settings,
    sources: Arc<Sources>,
) -> anyhow::Result<()> {
    let (mut kustomizations, metrics) = (None, process.metrics.clone());
    let runs_releases = settings.controllers.contains(&Controller::Release);
    let runs_syncs = settings.controllers.contains(&Controller::Sync);
    let (releases, release_triggers) =
        Store::<HelmRelease>::new(process.client.clone(), release::MANAGER);
    let release_triggers = runs_releases.then_some(release_triggers);
    if runs_releases || runs_syncs {
        // Nothing may be pruned before it is known what the releases want.
        process.watch(&releases, runs_releases).await?.await;
    }
    if runs_syncs {
        let (store, triggers) = process.follow::<Kustomization>(sync::MANAGER).await?;
        let syncs =
            sync::Syncs::new(store, releases.clone(), sources.clone(), settings.options.clone());
        kustomizations = Some(release::Kustomizations {
            standstill: syncs.standstill(),
            owners: syncs.owners.clone(),
            repositories: Arc::new(syncs.clone()),
        });
        process.reconcile(syncs, triggers);
    }
    if settings.controllers.contains(&Controller::Rollout) {
        // A cluster that kept Flux's CRDs need not have this one.
        let (store, triggers) = Store::new(process.client.clone(), rollout::MANAGER);
        process.watch(&store, false).await?.await;
        metrics.vitals.add(&store);
        let rollouts = rollout::Rollouts::new(
            store,
            &process.cluster,
            &settings.options,
            metrics.rollouts.clone(),
        );
        process.reconcile(rollouts, triggers);
    }
    if settings.controllers.contains(&Controller::Etcd) {
        let (store, triggers) = Store::new(process.client.clone(), managed::MANAGER);
        process.watch(&store, false).await?.await;
        metrics.vitals.add(&store);
        metrics.shards.read_from(&store);
        let image = match settings.agent_image {
            None => managed::own_image(&process.cluster).await,
            given => given,
        };
        let clusters = managed::Clusters::new(
            store,
            sources.clone(),
            &settings.options,
            image,
            settings.cluster_domain,
        );
        process.reconcile(clusters, triggers);
    }
    if let Some(triggers) = release_triggers {
        let index = process.index_revisions().await;
        let releases =
            release::Releases::new(releases, sources, index, kustomizations, settings.options);
        process.reconcile(releases, triggers);
    }
    Ok(())
}
