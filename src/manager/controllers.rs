//! Starts the controllers that the flags name.

use std::sync::Arc;

use pawl_artifact::Sources;
use pawl_cluster::FieldManager;
use pawl_etcd_cluster::EtcdController;
use pawl_kustomization::KustomizationController;
use pawl_notify::Deployers;
use pawl_release::{Index, Kustomizations, ReleaseController};
use pawl_rollout::RolloutController;

use super::Settings;
use super::process::{Crd, Process};
use crate::kinds::Controller;

pub(super) async fn start(
    process: &mut Process,
    settings: Settings,
    sources: Arc<Sources>,
) -> anyhow::Result<Option<Deployers>> {
    let (runs, options) = (|it| settings.controllers.contains(&it), &settings.options);
    let deployers = match runs(Controller::Release) || runs(Controller::Sync) {
        true => start_deployers(process, &settings, sources.clone()).await?,
        false => None,
    };
    if runs(Controller::Image) {
        super::image::start(process, options, &sources).await?;
    }
    // These CRDs are optional: a cluster that has kept Flux's CRDs need not have pawl's own.
    if runs(Controller::Rollout) {
        let (store, triggers) = process.follow(FieldManager::Pawl, Crd::Optional).await?;
        let controller = RolloutController::new(store, &process.cluster, options, &process.metrics);
        process.reconcile(controller, triggers);
    }
    if runs(Controller::Etcd) {
        let (store, triggers) = process.follow(FieldManager::Pawl, Crd::Optional).await?;
        let image = match settings.agent_image {
            None => pawl_etcd_cluster::own_image(&process.cluster).await,
            given => given,
        };
        let controller = EtcdController::new(
            store,
            sources,
            options,
            &process.metrics,
            image,
            settings.cluster_domain,
        );
        process.reconcile(controller, triggers);
    }
    Ok(deployers)
}

/// Starts the release and Kustomization controllers together. Objects can move between the two kinds, so neither may
/// prune before it knows the other's inventories.
async fn start_deployers(
    process: &mut Process,
    settings: &Settings,
    sources: Arc<Sources>,
) -> anyhow::Result<Option<Deployers>> {
    let (runs_releases, options) =
        (settings.controllers.contains(&Controller::Release), &settings.options);
    let (releases, release_triggers) =
        process.follow(FieldManager::Helm, Crd::required_if(runs_releases)).await?;
    let (mut kustomizations, mut deployers) = (None, None);
    if settings.controllers.contains(&Controller::Sync) {
        let (store, triggers) = process.follow(FieldManager::Kustomize, Crd::Required).await?;
        deployers = Some(Deployers {
            kustomizations: store.clone(),
            releases: releases.clone(),
            runs_releases,
            namespace: process.namespace.clone(),
        });
        let controller =
            KustomizationController::new(store, releases.clone(), sources.clone(), options.clone());
        kustomizations = Some(Kustomizations {
            barrier: controller.barrier(),
            owners: controller.owners.clone(),
            repositories: Arc::new(controller.clone()),
        });
        process.reconcile(controller, triggers);
    }
    if runs_releases {
        let index = Arc::<Index>::default();
        let (followed, cluster, namespace) =
            (index.clone(), process.cluster.clone(), process.namespace.clone());
        process.tasks.spawn(async move { followed.follow(&cluster, namespace.as_deref()).await });
        index.tried().await;
        let controller =
            ReleaseController::new(releases, sources, index, kustomizations, options.clone());
        process.reconcile(controller, release_triggers);
    }
    Ok(deployers)
}
