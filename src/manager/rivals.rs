//! Finds Flux's controllers, which would fight pawl over the same objects.

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Api, ListParams};
use pawl_api::Key;

use super::settings::Settings;
use crate::kinds::Controller;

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
    let of_flux = ListParams::default().labels("app.kubernetes.io/part-of=flux");
    let found = deployments.list(&of_flux).await.map(|list| list.items).unwrap_or_default();
    let is_rival = |deployment: &&Deployment| {
        let counterpart = match deployment.metadata.name.as_deref() {
            Some("source-controller" | "source-watcher") => Controller::Source,
            Some("kustomize-controller") => Controller::Sync,
            Some("helm-controller") => Controller::Release,
            _ => return false,
        };
        ours.contains(&counterpart)
            && deployment.spec.as_ref().is_some_and(|spec| spec.replicas != Some(0))
    };
    let rivals: Vec<_> = found.iter().filter(is_rival).map(|it| Key::of(it).to_string()).collect();
    anyhow::ensure!(
        rivals.is_empty(),
        "Flux reconciles the same kinds: scale the Deployment {} to zero, or leave those kinds to it with --controllers",
        rivals.join(" and ")
    );
    Ok(())
}
