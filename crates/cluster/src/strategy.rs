//! Overrides the `updateStrategy` of a StatefulSet that has a RolloutPolicy.
//! The applier and the policy's controller both compute it here, so that neither sees the other's write as drift.

use pawl_api::Key;
use pawl_api::rollout::{ORIGINAL_STRATEGY, UpdateStrategy};
use serde_json::{Value, json};

use super::error::optional;
use super::{Cluster, Detail, Error, Object, ObjectId, Resource};

impl Cluster {
    /// The object as it must be applied, if a policy makes that differ from its manifest.
    pub(crate) async fn under_policy(&self, object: &Object) -> Result<Option<Object>, Error> {
        if object.id.group_kind() != ("apps", "StatefulSet") || !object.body()["spec"].is_object() {
            return Ok(None);
        }
        let Some(wanted) = self.strategy_for(&object.id.key()).await? else { return Ok(None) };
        let (original, mut object) =
            (without_defaults(&object.body()["spec"]["updateStrategy"]), object.clone());
        object.set_annotation(ORIGINAL_STRATEGY, &original.to_string());
        object.spec_mut()["updateStrategy"] = in_force(original, Some(wanted));
        Ok(Some(object))
    }

    /// Sets a live StatefulSet's strategy to the one its policies ask for, or restores the original if it has no
    /// policy. Returns whether the StatefulSet changed.
    pub async fn align_strategy(&self, key: &Key, live: &Value) -> Result<bool, Error> {
        let Some(patch) = alignment(live, self.strategy_for(key).await?) else { return Ok(false) };
        self.merge(&Resource::STATEFUL_SETS, key, &patch).await.map(|()| true)
    }

    /// Restores a StatefulSet's original strategy, regardless of policies.
    pub async fn restore_strategy(&self, key: &Key) -> Result<(), Error> {
        let live = self.get(&Resource::STATEFUL_SETS, key).await?;
        match live.and_then(|live| alignment(&live, None)) {
            Some(patch) => self.merge(&Resource::STATEFUL_SETS, key, &patch).await,
            None => Ok(()),
        }
    }

    /// The strategy that the StatefulSet's policies ask for. If they disagree, OnDelete wins, as it restarts no pod.
    async fn strategy_for(&self, set: &Key) -> Result<Option<UpdateStrategy>, Error> {
        let id = ObjectId::new("apps/v1", "StatefulSet", set.clone());
        let policies = match self.policies_for(&id).await {
            Err(error) if error.code() == Some(403) => {
                let live: Value =
                    self.get(&Resource::STATEFUL_SETS, set).await?.unwrap_or_default();
                return Ok(
                    is_governed(&live).then(|| named(&live["spec"]["updateStrategy"]["type"]))
                );
            }
            listed => listed?,
        };
        Ok(policies
            .iter()
            .map(|policy| named(&policy["spec"]["updateStrategy"]))
            .max_by_key(|strategy| *strategy == UpdateStrategy::OnDelete))
    }

    /// The RolloutPolicies that have this object as their target.
    pub(crate) async fn policies_for(&self, id: &ObjectId) -> Result<Vec<Value>, Error> {
        let ("apps", kind @ ("StatefulSet" | "Deployment")) = id.group_kind() else {
            return Ok(Vec::new());
        };
        // List without impersonation: policies apply even if the release's ServiceAccount may not read them.
        let own = Self { impersonated: None, ..self.clone() };
        let listed = own.list(&Resource::ROLLOUT_POLICIES, &id.namespace, "", Detail::Whole).await;
        let mut policies: Vec<Value> = optional(listed)?.unwrap_or_default();
        let target = json!({ "kind": kind, "name": id.name });
        policies.retain(|it| {
            it["spec"]["targetRef"] == target && it["metadata"]["deletionTimestamp"].is_null()
        });
        Ok(policies)
    }
}

pub(crate) fn is_governed(live: &Value) -> bool {
    live["metadata"]["annotations"][ORIGINAL_STRATEGY].is_string()
}

fn named(name: &Value) -> UpdateStrategy {
    serde_json::from_value(name.clone()).unwrap_or_default()
}

/// Normalizes a strategy, so that a manifest compares equal to its live form with the server's defaults.
fn without_defaults(strategy: &Value) -> Value {
    let mut plain = json!({ "type": strategy["type"].as_str().filter(|it| !it.is_empty()).unwrap_or("RollingUpdate") });
    for (field, default) in [("maxUnavailable", 1), ("partition", 0)] {
        let value = &strategy["rollingUpdate"][field];
        if !value.is_null() && *value != default && plain["type"] == "RollingUpdate" {
            plain["rollingUpdate"][field] = value.clone();
        }
    }
    plain
}

fn in_force(original: Value, wanted: Option<UpdateStrategy>) -> Value {
    match wanted {
        Some(wanted) if original["type"] != wanted.to_string() => json!({ "type": wanted }),
        _ => original,
    }
}

/// The merge patch that sets the wanted strategy and records the original one. `None` if nothing would change.
fn alignment(live: &Value, wanted: Option<UpdateStrategy>) -> Option<Value> {
    let present = without_defaults(&live["spec"]["updateStrategy"]);
    let noted = live["metadata"]["annotations"][ORIGINAL_STRATEGY].as_str();
    // If someone has damaged the note, the strategy stays as it is, which restarts no pod.
    let original = noted.and_then(|text| serde_json::from_str(text).ok());
    let original = original.as_ref().map_or_else(|| present.clone(), without_defaults);
    let note = wanted.map(|_| original.to_string());
    let strategy = in_force(original, wanted);
    let mut patch = json!({ "metadata": {
        "resourceVersion": live["metadata"]["resourceVersion"],
        "annotations": { ORIGINAL_STRATEGY: note },
    } });
    if strategy["type"] != present["type"] {
        patch["spec"]["updateStrategy"] =
            json!({ "type": strategy["type"], "rollingUpdate": strategy["rollingUpdate"] });
    } else if noted.is_some() == note.is_some() {
        return None;
    }
    Some(patch)
}

#[cfg(test)]
mod tests {
    use super::*;
    use UpdateStrategy::{OnDelete, RollingUpdate};

    #[test]
    fn a_stateful_set_gets_its_own_strategy_back() {
        let partitioned = json!({ "type": "RollingUpdate", "rollingUpdate": { "partition": 2 } });
        let (on_delete, rolling) =
            (json!({ "type": "OnDelete" }), json!({ "type": "RollingUpdate" }));
        for (own, when_rolling) in [(&partitioned, &partitioned), (&on_delete, &rolling)] {
            let mut live = json!({ "metadata": {}, "spec": { "updateStrategy": own } });
            for (wanted, expected) in
                [(Some(OnDelete), &on_delete), (Some(RollingUpdate), when_rolling), (None, own)]
            {
                let patch = alignment(&live, wanted).unwrap();
                json_patch::merge(&mut live, &patch);
                assert_eq!(live["spec"]["updateStrategy"], *expected);
                assert_eq!(is_governed(&live), wanted.is_some());
                assert_eq!(alignment(&live, wanted), None);
            }
        }
    }

    #[test]
    fn the_servers_defaults_make_no_difference() {
        let defaulted = json!({ "type": "RollingUpdate", "rollingUpdate": { "partition": 0, "maxUnavailable": 1 } });
        assert_eq!(without_defaults(&defaulted), without_defaults(&Value::Null));
    }
}
