//! The built-in chart, as an ExternalArtifact of each cluster.

use pawl_api::etcd::EtcdCluster;
use pawl_api::source::ExternalArtifact;
use serde_json::json;

use super::owned::{Owner, id_of};
use crate::runtime::Key;
use crate::runtime::obstacle::Obstacle;
use crate::runtime::queue::Interests;
use crate::source::Sources;

macro_rules! files {
    ($($path:literal),*) => {
        [$((concat!("pawl-etcd/", $path), include_str!(concat!("../../config/etcd-chart/", $path)))),*]
    };
}

const FILES: [(&str, &str); 4] = files![
    "Chart.yaml",
    "templates/networkpolicy.yaml",
    "templates/services.yaml",
    "templates/statefulset.yaml"
];

pub(super) fn key(etcd: &EtcdCluster) -> Key {
    let key = Key::of(etcd);
    key.refer(None, &format!("{}-chart", key.name))
}

pub(super) async fn provide(
    owner: &Owner<'_>,
    sources: &Sources,
    interests: &mut Interests,
) -> Result<(), Obstacle> {
    let origin = json!({ "apiVersion": "pawl.dev/v1alpha1", "kind": "EtcdCluster", "name": Key::of(owner.etcd).name });
    let id = id_of::<ExternalArtifact>(key(owner.etcd));
    let live = owner.ensure(&id, json!({ "spec": { "sourceRef": origin } })).await?;
    let source = serde_json::from_value(live).map_err(crate::cluster::Error::from)?;
    sources.publish(&source, &FILES, interests).await
}
