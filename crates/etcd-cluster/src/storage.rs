//! Brings a shard's volumes in line with the spec: grows its claims, and moves its members to other storage.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use pawl_api::helm::Propagation;
use pawl_base::ReconcileError;
use pawl_cluster::{Cluster, Detail, Resource, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::layout::{Shard, bytes};
use super::owned::id_of;
use super::record::{MEMBERS_TO_MOVE, Record};
use super::shard_pass::ShardPass;
use super::survey::is_long_ago;

/// The storage that the StatefulSet gives a new pod, as chart values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Template {
    pub(crate) is_ephemeral: bool,
    storage_class_name: Option<String>,
    /// With claims, the size that the StatefulSet was created with, since claim templates are immutable.
    pub(crate) size: String,
}

/// The size of the members' volumes.
pub(crate) struct VolumeCapacity {
    /// The spec's size, or that of the smallest claim which has yet to reach it.
    pub(crate) bytes: i64,
    pub(crate) refusal: Option<ReconcileError>,
}

impl Template {
    fn of(shard: &Shard) -> Self {
        let claim = shard.storage.and_then(|storage| storage.persistent_volume.as_ref());
        Self {
            is_ephemeral: shard.is_ephemeral(),
            storage_class_name: claim.and_then(|claim| claim.storage_class_name.clone()),
            size: shard.size().to_owned(),
        }
    }

    fn is_same_storage(&self, other: &Self) -> bool {
        (self.is_ephemeral, &self.storage_class_name)
            == (other.is_ephemeral, &other.storage_class_name)
    }

    fn is_in(&self, set: &Value) -> bool {
        match &set["spec"]["volumeClaimTemplates"][0] {
            Value::Null => self.is_ephemeral,
            claim => {
                !self.is_ephemeral
                    && class(claim) == self.storage_class_name.as_deref()
                    && size(claim) == bytes(&self.size)
            }
        }
    }

    fn is_of_another_class(&self, claim: &Value) -> bool {
        self.storage_class_name.as_deref().is_some_and(|wanted| class(claim) != Some(wanted))
    }

    /// Whether `claim` must be replaced to match this template. If no class is set, a bound claim of any class will do.
    fn outdates(&self, claim: &Value, set: &Value) -> bool {
        let created = |object: &Value| text(&object["metadata"]["creationTimestamp"]).to_owned();
        match self.storage_class_name.as_deref() {
            _ if !is_unbound(claim) && size(claim) < bytes(&self.size) => true,
            None => is_unbound(claim) && created(claim) < created(set),
            Some(_) => self.is_of_another_class(claim),
        }
    }
}

impl ShardPass<'_> {
    /// The template to deploy: the spec's once the members can move to it, and the current one until then.
    pub(crate) async fn next_template(
        &mut self,
        before: Option<&Template>,
    ) -> Result<Template, ReconcileError> {
        let wanted = Template::of(self.shard);
        let Some(before) = before else { return Ok(wanted) };
        let is_changed = !wanted.is_same_storage(before);
        let next = if is_changed || wanted.is_ephemeral { wanted } else { before.clone() };
        if is_changed {
            self.begin_move().await?;
        }
        let (Record { timeline, members, in_doubt, .. }, facts) = (&self.record, self.facts());
        // Changing the volume type rolls the pods, and each comes back empty, so wait for enough healthy members. Once
        // the StatefulSet has changed, go on regardless: Kubernetes recreates no other pod until the first is replaced.
        let is_well =
            |ordinal: &usize| facts.etcd_status(*ordinal).is_some_and(|it| !it.peers.is_empty());
        let has_begun = self.set.as_ref().is_none_or(|set| next.is_in(set));
        let can_roll = timeline.is_none()
            || (members.len() >= MEMBERS_TO_MOVE
                && in_doubt.is_none()
                && (has_begun || members.keys().all(is_well)));
        Ok(if next.is_ephemeral == before.is_ephemeral || can_roll { next } else { before.clone() })
    }

    /// The StatefulSet, if its immutable claim templates differ from `template`. It is then recreated, orphaning its
    /// pods.
    pub(crate) fn set_to_recreate(&self, template: &Template) -> Option<&Value> {
        self.set.as_ref().filter(|set| self.record.is_moving && !template.is_in(set))
    }

    pub(crate) async fn orphan_pods(&self, set: &Value) -> Result<(), pawl_cluster::Error> {
        let id = id_of::<StatefulSet>(self.shard.key.clone());
        self.owner.cluster.delete(&id, uid(set), Propagation::Orphan).await
    }

    /// Grows the members' claims, unless they are to be replaced. The StatefulSet's claim template keeps its old size,
    /// so new claims are grown too.
    pub(crate) async fn fit_claims(
        &mut self,
        template: &Template,
    ) -> Result<VolumeCapacity, ReconcileError> {
        let (cluster, shard) = (&self.owner.cluster, self.shard);
        let claims = match template.is_ephemeral {
            true => Vec::new(),
            false => match claims(cluster, shard).await {
                // A ServiceAccount need not be able to read claims, unless they are to change.
                Err(error) if error.code() == Some(403) && template.size == shard.size() => {
                    Vec::new()
                }
                listed => listed?,
            },
        };
        let claim_of =
            |ordinal| claims.iter().find(|it| it["metadata"]["name"] == shard.claim(ordinal).name);
        // A new member or a recreated cluster reuses retained claims, which may be of another class.
        let is_new =
            |ordinal: &usize| self.release.is_none() || !self.record.members.contains_key(ordinal);
        let mut kept = (0..self.views.len()).filter(is_new).filter_map(claim_of);
        if self.record.timeline.is_some() && kept.any(|it| template.is_of_another_class(it)) {
            self.begin_move().await?;
        }
        let mut capacity = VolumeCapacity { bytes: bytes(shard.size()), refusal: None };
        let patch = json!({ "spec": { "resources": { "requests": { "storage": shard.size() } } } });
        // Kubernetes lets only a bound claim grow.
        let is_due = |claim: &&Value| {
            claim["status"]["phase"] == "Bound" && size(claim) < bytes(shard.size())
        };
        for claim in (0..self.views.len()).filter_map(claim_of).filter(is_due) {
            let key = shard.key.refer(None, text(&claim["metadata"]["name"]));
            if !self.record.is_moving && claim["metadata"]["deletionTimestamp"].is_null() {
                let Err(error) = cluster.merge(&Resource::CLAIMS, &key, &patch).await else {
                    continue;
                };
                let message = format!("cannot grow the claim {key} to {}: {error}", shard.size());
                capacity
                    .refusal
                    .get_or_insert(ReconcileError::transient("VolumeExpansionFailed", message));
            }
            capacity.bytes = capacity.bytes.min(size(claim));
        }
        Ok(capacity)
    }

    /// Finds the members that have yet to move. An outdated claim that was never bound is empty, and is deleted at
    /// once.
    pub(crate) async fn follow_move(&mut self, template: &Template) -> Result<(), ReconcileError> {
        let is_due = self.record.is_moving || self.record.timeline.is_none();
        let Some(set) = self.set.clone().filter(|set| is_due && template.is_in(set)) else {
            return Ok(());
        };
        let claims = match claims(&self.owner.cluster, self.shard).await {
            _ if template.is_ephemeral => Vec::new(),
            // A ServiceAccount need not be able to read claims, unless they are to change.
            Err(_) if !self.record.is_moving => Vec::new(),
            listed => listed?,
        };
        let mut is_done = template.is_same_storage(&Template::of(self.shard)) && !self.is_rolling();
        for ordinal in 0..self.views.len() {
            let name = self.shard.claim(ordinal).name;
            let Some(claim) = claims.iter().find(|it| it["metadata"]["name"] == name) else {
                continue;
            };
            let may_go = self.record.is_moving || is_unbound(claim);
            if may_go && template.outdates(claim, &set) {
                is_done = false;
                match is_unbound(claim) {
                    true => self.discard_unbound(ordinal, claim).await?,
                    false => _ = self.outdated_claims.insert(ordinal, claim.clone()),
                }
            } else if is_unbound(claim)
                && class(claim).is_none()
                && is_long_ago(
                    pawl_cluster::text(&claim["metadata"]["creationTimestamp"]).parse().ok(),
                )
            {
                let message = format!(
                    "the claim {name} finds no volume, and there is no default StorageClass; set storage.persistentVolume.storageClassName"
                );
                return Err(ReconcileError::transient("NoStorageClass", message));
            }
        }
        if is_done && self.record.is_moving {
            self.write(&Record { is_moving: false, ..self.record.clone() }).await?;
        }
        Ok(())
    }

    async fn begin_move(&mut self) -> Result<(), pawl_cluster::Error> {
        match self.record.is_moving {
            true => Ok(()),
            false => self.write(&Record { is_moving: true, ..self.record.clone() }).await,
        }
    }

    async fn discard_unbound(
        &self,
        ordinal: usize,
        claim: &Value,
    ) -> Result<(), pawl_cluster::Error> {
        let id = id_of::<PersistentVolumeClaim>(self.shard.claim(ordinal));
        let is_gone = self.owner.cluster.delete_unchanged(&id, claim, Propagation::Background);
        // Only an unscheduled pod is waiting for this claim. A scheduled one still runs on the old storage.
        let waits = self.pods[ordinal].as_ref().is_some_and(|pod| pod.spec.node_name.is_none());
        if is_gone.await? && waits {
            self.delete_pod(ordinal).await?;
        }
        Ok(())
    }

    /// Deletes a member's claim and pod. Kubernetes keeps the claim until the pod is gone, and then recreates both.
    pub(crate) async fn replace_volume(&self, ordinal: usize) -> Result<(), pawl_cluster::Error> {
        let id = id_of::<PersistentVolumeClaim>(self.shard.claim(ordinal));
        let claim = &self.outdated_claims[&ordinal];
        self.owner.cluster.delete(&id, uid(claim), Propagation::Background).await?;
        self.delete_pod(ordinal).await
    }

    pub(crate) async fn delete_pod(&self, ordinal: usize) -> Result<(), pawl_cluster::Error> {
        let (id, uid) = (
            id_of::<Pod>(self.shard.part(ordinal)),
            self.pods[ordinal].as_ref().map(|pod| pod.uid()),
        );
        self.owner.cluster.delete(&id, uid, Propagation::Background).await
    }
}

async fn claims(cluster: &Cluster, shard: &Shard<'_>) -> Result<Vec<Value>, pawl_cluster::Error> {
    cluster.list(&Resource::CLAIMS, &shard.key.namespace, &shard.selector(), Detail::Whole).await
}

fn uid(object: &Value) -> Option<&str> {
    object["metadata"]["uid"].as_str()
}

fn class(claim: &Value) -> Option<&str> {
    claim["spec"]["storageClassName"].as_str()
}

fn size(claim: &Value) -> i64 {
    bytes(text(&claim["spec"]["resources"]["requests"]["storage"]))
}

fn is_unbound(claim: &Value) -> bool {
    claim["spec"]["volumeName"].is_null()
}
