//! The Deployments that `pawl install` has made.

use anyhow::{Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::api::{Api, ListParams};
use pawl_api::Key;

use crate::kinds::Controller;
use crate::manager::Settings;

/// What config/kustomization.yaml puts on each object.
pub(super) const LABEL: &str = "app.kubernetes.io/component=pawl";

pub(super) struct Installation {
    pub(super) settings: Settings,
    home: String,
}

impl Installation {
    pub(super) fn of(deployment: &Deployment) -> Result<Self> {
        let pod = deployment.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
        let flags = pod.and_then(|pod| pod.containers.first()?.args.as_ref()?.get(1..));
        let (settings, named) = super::controller_settings(flags.unwrap_or_default())?;
        Ok(Self { settings, home: named.or(deployment.namespace()).unwrap_or_default() })
    }

    /// The namespace that this installation watches (`None` for all), and the controllers that it runs.
    pub(super) fn scope(&self) -> (Option<&str>, &[Controller]) {
        self.settings.scope(&self.home)
    }
}

/// Fails if pawl is installed for the namespace but has no ready pod. Passes if Deployments cannot be listed.
pub(super) async fn check_running(client: &kube::Client, namespace: &str) -> Result<()> {
    let listed =
        Api::<Deployment>::all(client.clone()).list(&ListParams::default().labels(LABEL)).await;
    let mut found = listed.map(|list| list.items).unwrap_or_default();
    let is_elsewhere = |it: Installation| it.scope().0.is_some_and(|only| only != namespace);
    found.retain(|deployment| !Installation::of(deployment).is_ok_and(is_elsewhere));
    let runs = |it: &Deployment| it.status.as_ref().and_then(|it| it.ready_replicas) > Some(0);
    let Some(Key { namespace, name }) = found.first().map(Key::of) else { return Ok(()) };
    ensure!(
        found.iter().any(runs),
        "the controller has no ready pod; see `kubectl describe deployment {name} -n {namespace}`"
    );
    Ok(())
}
