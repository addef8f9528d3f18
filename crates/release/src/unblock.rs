//! An OrderedReady StatefulSet waits for ever for a pod that never turns Ready, even once its template is fixed
//! or rolled back. This replaces that pod.

use std::collections::HashSet;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use pawl_api::Key;
use pawl_cluster::pod::Pod;
use pawl_cluster::wake::Wakeups;
use pawl_cluster::workload::{is_observed, is_ordered, ordinals};
use pawl_cluster::{Cluster, Object, ObjectId, Resource, text};
use pawl_controller::Subscriptions;
use serde_json::Value;

/// A younger pod may still be starting, as when a fix follows within seconds, so it is not replaced yet.
const TIME_TO_START: SignedDuration = SignedDuration::from_secs(30);

/// Follows the StatefulSets of a release whose last attempt has failed.
pub(crate) struct Unblocker<'a> {
    cluster: &'a Cluster,
    sets: Vec<Key>,
    /// StatefulSets that had pods in the last good revision. For any other, `currentRevision` has failed too.
    proven: HashSet<Key>,
    /// Pods that were already replaced. None is replaced twice.
    replaced: HashSet<Key>,
    /// How long to wait until a blocking pod is older than `TIME_TO_START`.
    pause: Duration,
    changes: Wakeups,
    _subscriptions: Subscriptions,
}

impl<'a> Unblocker<'a> {
    pub(crate) fn new(cluster: &'a Cluster, sets: Vec<Key>, last_good: &[Object]) -> Self {
        let (mut subscriptions, changes) = Subscriptions::detached();
        for key in &sets {
            subscriptions
                .add(|waker| cluster.subscribe(&Resource::STATEFUL_SETS, key.clone(), waker));
        }
        let has_pods = |it: &&Object| is_stateful_set(&it.id) && it.body()["spec"]["replicas"] != 0;
        Self {
            cluster,
            sets,
            proven: last_good.iter().filter(has_pods).map(|it| it.id.key()).collect(),
            replaced: HashSet::new(),
            pause: Duration::MAX,
            changes,
            _subscriptions: subscriptions,
        }
    }

    /// Waits for a pod that blocks, deletes it, and says what it did.
    pub(crate) async fn next(&mut self) -> String {
        loop {
            self.pause = Duration::MAX;
            for key in self.sets.clone() {
                match self.replace_in(&key).await {
                    Ok(None) => {}
                    Ok(Some(pod)) => {
                        return format!(
                            "Pod {pod} came from a revision that failed and blocked StatefulSet {key}, so it is replaced"
                        );
                    }
                    Err(error) => tracing::warn!(%error, %key, "cannot unblock the StatefulSet"),
                }
            }
            _ = tokio::time::timeout(self.pause, self.changes.next()).await;
        }
    }

    async fn replace_in(&mut self, key: &Key) -> Result<Option<Key>, pawl_cluster::Error> {
        let set = self.cluster.get::<Value>(&Resource::STATEFUL_SETS, key).await?;
        let Some(set) = set.filter(is_waiting_in_order) else { return Ok(None) };
        let mut pods = Vec::new();
        for ordinal in ordinals(&set) {
            let key = Key::new(&key.namespace, format!("{}-{ordinal}", key.name));
            let Some(pod) = self.cluster.get(&Resource::PODS, &key).await? else { break };
            pods.push(pod);
        }
        let pod = blocker(&set, &pods, self.proven.contains(key));
        let Some(pod) = pod.filter(|pod| !self.replaced.contains(&pod.key())) else {
            return Ok(None);
        };
        let created = pod.metadata.creation_timestamp.unwrap_or_default();
        if let Ok(left) = (TIME_TO_START - Timestamp::now().duration_since(created)).try_into() {
            self.pause = self.pause.min(left);
            return Ok(None);
        }
        pod.delete(self.cluster).await?;
        self.replaced.insert(pod.key());
        Ok(Some(pod.key()))
    }
}

pub(crate) fn is_stateful_set(id: &ObjectId) -> bool {
    id.group_kind() == ("apps", "StatefulSet")
}

fn is_waiting_in_order(set: &Value) -> bool {
    is_ordered(set) && set["spec"]["updateStrategy"]["type"] == "RollingUpdate" && is_observed(set)
}

/// The pod of a failed revision that blocks the rollout. `pods` are in ordinal order, up to the first missing one.
fn blocker<'p>(set: &Value, pods: &'p [Pod], is_proven: bool) -> Option<&'p Pod> {
    // The StatefulSet controller stops at the first pod that is not Ready.
    let pod = pods.iter().find(|pod| !pod.is_ready())?;
    let (revision, status) = (pod.revision()?, &set["status"]);
    // A revision becomes the current one when all pods are Ready with it, or by being the first.
    let has_failed = revision != text(&status["updateRevision"])
        && (revision != text(&status["currentRevision"]) || !is_proven);
    let partition = set["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_u64();
    let is_calm = pods.iter().all(|pod| pod.is_owned_by(set) && !pod.is_terminating());
    (has_failed && is_calm && pod.ordinal()? as u64 >= partition.unwrap_or(0)).then_some(pod)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each word of `pods` is a pod's revision, with `!` if it is not Ready and `~` if it is terminating.
    fn blocked_at(pods: &str, partition: usize, is_proven: bool) -> Option<String> {
        let set = json!({
            "metadata": { "uid": "set" },
            "spec": { "updateStrategy": { "rollingUpdate": { "partition": partition } } },
            "status": { "currentRevision": "old", "updateRevision": "new" },
        });
        let pod = |(ordinal, pod): (usize, &str)| {
            serde_json::from_value::<Pod>(json!({
                "metadata": {
                    "name": ordinal.to_string(),
                    "labels": { "controller-revision-hash": &pod[..3] },
                    "ownerReferences": [{ "uid": "set" }],
                    "deletionTimestamp": pod.contains('~').then_some("2030-01-01T00:00:00Z"),
                },
                "status": { "conditions": [{ "type": "Ready", "status": if pod.contains('!') { "False" } else { "True" } }] },
            })).unwrap()
        };
        let pods: Vec<_> = pods.split(' ').enumerate().map(pod).collect();
        blocker(&set, &pods, is_proven).map(|pod| pod.name().to_owned())
    }

    #[test]
    fn only_the_first_unready_pod_goes_and_only_if_its_revision_failed() {
        for (rule, pods, partition, is_proven, expected) in [
            ("a pod of a failed revision", "old bad!", 0, true, Some("1")),
            ("one at a time", "bad! bad!", 0, true, Some("0")),
            ("not while another goes", "bad! bad!~", 0, true, None),
            ("not if it is Ready", "old bad", 0, true, None),
            ("not while a good one is down", "old! bad!", 0, true, None),
            ("not one of the new revision", "old new!", 0, true, None),
            ("not below the partition", "old bad!", 2, true, None),
            ("but at it", "old bad!", 1, true, Some("1")),
            ("a first install can fail too", "old!", 0, false, Some("0")),
        ] {
            assert_eq!(blocked_at(pods, partition, is_proven).as_deref(), expected, "{rule}");
        }
    }
}
