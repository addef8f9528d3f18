//! The Deployments that `pawl install` has made.

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::api::{Api, ListParams};

use crate::runtime::Key;

/// What config/kustomization.yaml puts on each object.
pub(super) const LABEL: &str = "app.kubernetes.io/component=pawl";

/// The only namespace that it looks after, if not all.
pub(super) fn scope(deployment: &Deployment) -> Option<String> {
    let pod = deployment.spec.as_ref()?.template.spec.as_ref()?;
    let (settings, named) =
        super::controller_settings(pod.containers.first()?.args.as_ref()?.get(1..)?).ok()?;
    let home = named.or(deployment.namespace())?;
    settings.scope(&home).0.map(str::to_owned)
}

/// Fails if pawl is installed for the namespace, and does not run. Without the right to look, it finds nothing.
pub(super) async fn check_running(client: &kube::Client, namespace: &str) -> Result<()> {
    let listed =
        Api::<Deployment>::all(client.clone()).list(&ListParams::default().labels(LABEL)).await;
    let mut found = listed.map(|list| list.items).unwrap_or_default();
    found.retain(|deployment| scope(deployment).is_none_or(|only| only == namespace));
    let runs = |it: &Deployment| it.status.as_ref().and_then(|it| it.ready_replicas) > Some(0);
    let Some(Key { namespace, name }) = found.first().map(Key::of) else { return Ok(()) };
    ensure!(
        found.iter().any(runs),
        "the controller has no ready pod; see `kubectl describe deployment {name} -n {namespace}`"
    );
    Ok(())
}
