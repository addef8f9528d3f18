//! Grows a shard's claims. A StatefulSet's template for them cannot change, so a new claim is grown too.

use serde_json::{Value, json};

use super::layout::{Shard, bytes};
use crate::cluster::{Cluster, Detail, Resource, text};
use crate::runtime::obstacle::Obstacle;

pub(super) async fn grow(cluster: &Cluster, shard: &Shard<'_>) -> Result<(), Obstacle> {
    let claims: Vec<Value> = cluster
        .list(&Resource::CLAIMS, &shard.key.namespace, &shard.selector(), Detail::Whole)
        .await?;
    // Kubernetes lets only a bound claim grow.
    let is_due = |claim: &&Value| {
        claim["status"]["phase"] == "Bound"
            && claim["metadata"]["deletionTimestamp"].is_null()
            && bytes(text(&claim["spec"]["resources"]["requests"]["storage"])) < bytes(shard.size())
    };
    let patch = json!({ "spec": { "resources": { "requests": { "storage": shard.size() } } } });
    for claim in claims.iter().filter(is_due) {
        let key = shard.key.refer(None, text(&claim["metadata"]["name"]));
        cluster.merge(&Resource::CLAIMS, &key, &patch).await.map_err(|error| {
            let message = format!("cannot grow the claim {key} to {}: {error}", shard.size());
            Obstacle::passing("VolumeExpansionFailed", message)
        })?;
    }
    Ok(())
}
