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
    let (mut standstill, metrics) = (None, process.metrics.clone());
    if settings.controllers.contains(&Controller::Sync) {
        let (store, triggers) = process.follow::<Kustomization>(sync::MANAGER).await?;
        let syncs = sync::Syncs::new(store, sources.clone(), settings.options.clone());
        standstill = Some(syncs.standstill());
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
        let clusters = managed::Clusters::new(store, sources.clone(), &settings.options, image);
        process.reconcile(clusters, triggers);
    }
    if settings.controllers.contains(&Controller::Release) {
        let (store, triggers) = process.follow::<HelmRelease>(release::MANAGER).await?;
        let index = process.index_revisions().await;
        let releases = release::Releases::new(store, sources, index, standstill, settings.options);
        process.reconcile(releases, triggers);
    }
    Ok(())
}
