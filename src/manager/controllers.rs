//! Starts the controllers that the flags name.

use std::sync::Arc;

use pawl_artifact::Sources;
use pawl_cluster::FieldManager;
use pawl_etcd_cluster::EtcdController;
use pawl_kustomization::KustomizationController;
use pawl_release::{Index, Kustomizations, ReleaseController};
use pawl_rollout::RolloutController;

use super::Settings;
use super::process::{Crd, Process};
use crate::kinds::Controller;

pub(super) async fn start(
    process: &mut Process,
    settings: Settings,
    sources: Arc<Sources>,
) -> anyhow::Result<()> {
    let (runs, options) = (|it| settings.controllers.contains(&it), &settings.options);
    if runs(Controller::Release) || runs(Controller::Sync) {
        start_deployers(process, &settings, sources.clone()).await?;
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
    Ok(())
}

/// Starts the release and Kustomization controllers together. Objects can move between the two kinds, so neither may
/// prune before it knows the other's inventories.
async fn start_deployers(
    process: &mut Process,
    settings: &Settings,
    sources: Arc<Sources>,
) -> anyhow::Result<()> {
    let (runs_releases, options) =
        (settings.controllers.contains(&Controller::Release), &settings.options);
    let (releases, release_triggers) =
        process.follow(FieldManager::Helm, Crd::required_if(runs_releases)).await?;
    let mut kustomizations = None;
    if settings.controllers.contains(&Controller::Sync) {
        let (store, triggers) = process.follow(FieldManager::Kustomize, Crd::Required).await?;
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
    Ok(())
}
