//! The built-in chart, as an ExternalArtifact of each cluster.

use pawl_api::Key;
use pawl_api::etcd::EtcdCluster;
use pawl_api::source::ExternalArtifact;
use pawl_artifact::Sources;
use pawl_base::ReconcileError;
use pawl_controller::Subscriptions;
use serde_json::json;

use super::owned::{Owner, id_of};

macro_rules! files {
    ($($path:literal),*) => {
        [$((concat!("pawl-etcd/", $path), include_str!(concat!("../../../config/etcd-chart/", $path)))),*]
    };
}

const FILES: [(&str, &str); 4] = files![
    "Chart.yaml",
    "templates/networkpolicy.yaml",
    "templates/services.yaml",
    "templates/statefulset.yaml"
];

pub(crate) fn key(etcd: &EtcdCluster) -> Key {
    let key = Key::of(etcd);
    key.refer(None, &format!("{}-chart", key.name))
}

pub(crate) async fn ensure(
    owner: &Owner<'_>,
    sources: &Sources,
    subscriptions: &mut Subscriptions,
) -> Result<(), ReconcileError> {
    let origin = json!({ "apiVersion": "pawl.dev/v1alpha1", "kind": "EtcdCluster", "name": Key::of(owner.etcd).name });
    let id = id_of::<ExternalArtifact>(key(owner.etcd));
    let live = owner.ensure(&id, json!({ "spec": { "sourceRef": origin } })).await?;
    let source = serde_json::from_value(live).map_err(pawl_cluster::Error::from)?;
    sources.publish(&source, &FILES, subscriptions).await
}
