//! Finds Flux's controllers, which would fight pawl over the same objects.

use std::collections::HashSet;

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Api, ListParams};
use kube::runtime::watcher::Event;
use pawl_api::Key;
use tokio::sync::watch;

use super::process::Process;
use super::settings::Settings;
use crate::kinds::Controller;

const OF_FLUX: &str = "app.kubernetes.io/part-of=flux";

/// Fails if a Flux controller reconciles the same kinds as one of ours. Passes if Deployments cannot be listed.
pub(crate) async fn refuse_rivals(
    client: &kube::Client,
    settings: &Settings,
    home: &str,
) -> anyhow::Result<()> {
    // With a label selector, pawl may be meant to share the cluster with Flux.
    if settings.watch_label_selector.is_some() {
        return Ok(());
    }
    let (namespace, ours) = settings.scope(home);
    let deployments: Api<Deployment> = match namespace {
        Some(namespace) => Api::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let of_flux = ListParams::default().labels(OF_FLUX);
    let found = deployments.list(&of_flux).await.map(|list| list.items).unwrap_or_default();
    let is_rival = |deployment: &&Deployment| {
        let counterpart = match deployment.metadata.name.as_deref() {
            Some("source-controller" | "source-watcher") => Controller::Source,
            Some("kustomize-controller") => Controller::Sync,
            Some("helm-controller") => Controller::Release,
            _ => return false,
        };
        ours.contains(&counterpart) && is_running(deployment)
    };
    let rivals: Vec<_> = found.iter().filter(is_rival).map(|it| Key::of(it).to_string()).collect();
    anyhow::ensure!(
        rivals.is_empty(),
        "Flux reconciles the same kinds: scale the Deployment {} to zero, or leave those kinds to it with --controllers",
        rivals.join(" and ")
    );
    Ok(())
}

/// Keeps track of whether Flux's Deployment of this name runs, and logs `warning` whenever it begins to.
/// If Deployments cannot be listed, it is taken not to run.
pub(super) async fn follow(
    process: &mut Process,
    name: &'static str,
    warning: &'static str,
) -> watch::Receiver<bool> {
    let (sender, mut receiver) = watch::channel(false);
    let (cluster, namespace) = (process.cluster.clone(), process.namespace.clone());
    let (mut running, mut is_known) = (HashSet::new(), false);
    let take = move |event: Option<Event<Deployment>>| {
        let is_settled = !matches!(event, Some(Event::Init | Event::InitApply(_)));
        match event {
            Some(Event::Init) => running.clear(),
            Some(Event::InitApply(it) | Event::Apply(it))
                if it.metadata.name.as_deref() == Some(name) && is_running(&it) =>
            {
                _ = running.insert(Key::of(&it))
            }
            Some(Event::Apply(it) | Event::Delete(it)) => _ = running.remove(&Key::of(&it)),
            None if is_known => return,
            _ => {}
        }
        let runs = !running.is_empty();
        if is_settled && (!std::mem::replace(&mut is_known, true) || runs != *sender.borrow()) {
            if runs {
                tracing::warn!("{warning}");
            }
            sender.send_replace(runs);
        }
    };
    process
        .tasks
        .spawn(async move { cluster.follow(namespace.as_deref(), Some(OF_FLUX), take).await });
    _ = receiver.changed().await;
    receiver
}

fn is_running(deployment: &Deployment) -> bool {
    deployment.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0))
}
