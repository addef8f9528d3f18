//! `pawl uninstall`. The CRDs, their objects and the namespace stay: deleting them would lose what is in them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::DynamicObject;
use pawl_api::Key;
use pawl_api::etcd::EtcdCluster;
use pawl_api::helm::Propagation;
use pawl_cluster::pod::Pod;
use pawl_cluster::{Cluster, Detail, FieldManager, Object, ObjectId, Resource, has_finalizer};
use serde_json::{Value, json};

use super::connect::Connection;
use super::install::{is_shared, manifests, namespace};
use super::installations::{self, Installation};
use super::output;
use crate::kinds::{Controller, Kind};

const TIME_TO_STOP: Duration = Duration::from_secs(120);

pub(super) async fn run(connection: &Connection) -> Result<()> {
    let namespace = namespace(connection)?;
    let cluster = Cluster::new(connection.client().await?).as_manager(FieldManager::Pawl);
    let objects = manifests(namespace)?.into_iter().map(|it| Ok(Object::new(it)?.id));
    let mut ids = objects.collect::<Result<Vec<_>>>()?;
    ids.retain(|id| !id.is_crd() && id.kind != "Namespace");
    let (shared, own): (Vec<_>, Vec<_>) = ids.into_iter().partition(is_shared);
    // The Deployment's flags say what to hand back, so it is deleted only afterwards, and a failed run can be repeated.
    for key in own.iter().filter(|id| id.kind == "Deployment").map(ObjectId::key) {
        if let Some(deployment) = cluster.get::<Deployment>(&Resource::DEPLOYMENTS, &key).await? {
            let installation = Installation::of(&deployment)
                .with_context(|| format!("cannot read the flags of Deployment {key}"))?;
            stop(&cluster, &key).await?;
            hand_back(&cluster, &installation).await?;
        }
    }
    let mut has_found = false;
    for id in own {
        has_found |= remove(&cluster, &id).await?;
    }
    ensure!(has_found, "pawl is not installed in the namespace {namespace}");
    let others = cluster
        .list::<Value>(&Resource::DEPLOYMENTS, "", installations::LABEL, Detail::Metadata)
        .await?;
    if others.is_empty() {
        for id in shared {
            // kustomize does not know that these kinds have no namespace.
            remove(&cluster, &ObjectId { namespace: String::new(), ..id }).await?;
        }
    }
    output::success(
        "pawl is uninstalled; releases keep running, and the CRDs and their objects stay",
    );
    Ok(())
}

async fn stop(cluster: &Cluster, deployment: &Key) -> Result<()> {
    cluster
        .merge(&Resource::DEPLOYMENTS, deployment, &json!({ "spec": { "replicas": 0 } }))
        .await?;
    let began = Instant::now();
    loop {
        let pods: Vec<Pod> =
            cluster.list(&Resource::PODS, &deployment.namespace, "app=pawl", Detail::Whole).await?;
        // A pod that a node ended at its shutdown stays until someone deletes it.
        if pods.iter().all(|pod| matches!(&*pod.status.phase, "Failed" | "Succeeded")) {
            return Ok(());
        }
        ensure!(
            began.elapsed() < TIME_TO_STOP,
            "the pods of Deployment {deployment} have not stopped; try again when they have"
        );
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// Releases pods and removes finalizers, only within this installation's scope: another pawl or Flux may own the rest.
async fn hand_back(cluster: &Cluster, installation: &Installation) -> Result<()> {
    let (namespace, controllers) = installation.scope();
    let (namespace, shard) =
        (namespace.unwrap_or_default(), installation.settings.watch_label_selector.as_ref());
    if controllers.contains(&Controller::Rollout) {
        pawl_rollout::release_all_pods(cluster, namespace, shard)
            .await
            .context("cannot hand the rollouts back")?;
    }
    for kind in Kind::value_variants().iter().filter(|kind| controllers.contains(&kind.controller))
    {
        let resource = kind.resource();
        let Ok(served) = cluster.resource(&resource.api_version, &resource.kind).await else {
            continue;
        };
        let objects: Vec<DynamicObject> =
            cluster.list(&served, namespace, "", Detail::Metadata).await?;
        for object in objects.into_iter().filter(|it| shard.is_none_or(|shard| shard.contains(it)))
        {
            // With no controller to remove it, the finalizer would block deleting the object and its namespace.
            if has_finalizer(&object) {
                cluster.remove_finalizer(&served, &Key::of(&object)).await?;
            }
            if kind.is::<EtcdCluster>() {
                let key = Key::of(&object);
                output::progress(format_args!(
                    "Warning: EtcdCluster {key} runs and is backed up, but is no longer repaired or rolled out"
                ));
            }
        }
    }
    Ok(())
}

/// Deletes an object, and returns whether it existed.
async fn remove(cluster: &Cluster, id: &ObjectId) -> Result<bool> {
    if cluster.find(id).await?.is_none() {
        return Ok(false);
    }
    cluster
        .delete(id, None, Propagation::Background)
        .await
        .with_context(|| format!("cannot delete {id}"))?;
    output::step(format_args!("deleted {id}"));
    Ok(true)
}
