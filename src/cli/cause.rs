//! Follows an object that is not Ready down to the root cause: a source, a dependency, a release, a workload, a pod.

use std::collections::HashSet;

use anyhow::Result;
use pawl_api::helm::HelmRelease;
use pawl_cluster::{Cluster, Health, HealthRules, ObjectId, condition, inventory, items, text};
use pawl_controller::{DEPENDENCY_NOT_READY, depends_on};
use pawl_prune::Owner;
use pawl_release::chart_object;
use serde::Deserialize;
use serde_json::Value;

use crate::kinds::Kind;

/// Each step on the way, with what is wrong there. It is empty if the object's own message is all there is to say.
pub(super) async fn trace(
    home: &Cluster,
    (mut id, mut object): (ObjectId, Value),
) -> Result<Vec<(ObjectId, String)>> {
    let (mut steps, mut seen) = (Vec::new(), HashSet::from([id.to_string()]));
    while Kind::named(&id.kind).is_some() {
        let managed = Owner::parse(&id, &object);
        let mut found = first_unhealthy(home, needs(home, &id, &object).await, &mut seen).await?;
        let mut cluster = home.clone();
        if found.is_none() {
            cluster = target_of(home, managed.as_ref()).await?;
            found = first_unhealthy(&cluster, members(&id, &object), &mut seen).await?;
        }
        let Some((next, live, why)) = found else { break };
        let symptom =
            cluster.diagnose(&next, &live).await.filter(|_| Kind::named(&next.kind).is_none());
        steps.push((next.clone(), symptom.map_or(why.clone(), |it| format!("{why}: {it}"))));
        (id, object) = (next, live);
    }
    Ok(steps)
}

/// The cluster that an owner's objects are in, with the user's own rights unless it is a remote one.
pub(super) async fn target_of(home: &Cluster, owner: Option<&Owner>) -> Result<Cluster> {
    match owner.map(Owner::credentials).filter(|it| it.kube_config.is_some()) {
        Some(credentials) => Ok(pawl_controller::Options::default()
            .access(home.clone())
            .connect(&credentials)
            .await?),
        None => Ok(home.clone()),
    }
}

/// The source that an object reads, if it has one.
pub(super) fn source(id: &ObjectId, object: &Value) -> Option<ObjectId> {
    let reference = &object["spec"]["sourceRef"];
    let (kind, key) = match &*id.kind {
        "HelmRelease" => chart_object(&HelmRelease::deserialize(object).ok()?)
            .map(|(kind, key)| (kind.to_string(), key))?,
        _ => (
            reference["kind"].as_str()?.to_owned(),
            id.key().refer(reference["namespace"].as_str(), reference["name"].as_str()?),
        ),
    };
    Some(ObjectId::new(&Kind::named(&kind)?.resource().api_version, &kind, key))
}

/// What an object manages.
pub(super) fn members(id: &ObjectId, object: &Value) -> Vec<ObjectId> {
    let beside = |api_version: &str, kind: &str, name: &str| {
        ObjectId::new(api_version, kind, id.key().refer(None, name))
    };
    match &*id.kind {
        "RolloutPolicy" => {
            let target = &object["spec"]["targetRef"];
            vec![beside("apps/v1", text(&target["kind"]), text(&target["name"]))]
        }
        "EtcdCluster" => {
            let name = |shard: &Value| match text(&shard["name"]) {
                "default" => id.name.clone(),
                shard => format!("{}-{shard}", id.name),
            };
            let managed = items(&object["status"]["shards"])
                .iter()
                .filter(|_| object["spec"]["managementType"] != "Unmanaged");
            managed
                .map(|shard| beside("helm.toolkit.fluxcd.io/v2", "HelmRelease", &name(shard)))
                .collect()
        }
        "ArtifactGenerator" => {
            let artifacts = items(&object["status"]["inventory"]).iter();
            artifacts
                .map(|it| {
                    beside("source.toolkit.fluxcd.io/v1", "ExternalArtifact", text(&it["name"]))
                })
                .collect()
        }
        _ => inventory::objects(Owner::parse(id, object).as_ref().and_then(Owner::inventory)),
    }
}

/// The dependencies or the source, if Ready blames one of them.
async fn needs(cluster: &Cluster, id: &ObjectId, object: &Value) -> Vec<ObjectId> {
    let ready = items(&object["status"]["conditions"]).iter().find(|it| it["type"] == "Ready");
    let (reason, message) =
        ready.map(|it| (text(&it["reason"]), text(&it["message"]))).unwrap_or_default();
    if reason != DEPENDENCY_NOT_READY {
        let source = source(id, object);
        return Vec::from_iter(
            source
                .filter(|it| message.contains(&it.kind) && message.contains(&it.key().to_string())),
        );
    }
    let own_kind = items(&object["spec"]["dependsOn"]).iter();
    let own_kind = own_kind.map(|it| {
        ObjectId::new(
            &id.api_version,
            &id.kind,
            id.key().refer(it["namespace"].as_str(), text(&it["name"])),
        )
    });
    let mut found = Vec::from_iter(own_kind);
    let meta = Deserialize::deserialize(&object["metadata"]).unwrap_or_default();
    for reference in depends_on::references(&meta).iter().flatten() {
        found.extend(reference.candidates(cluster).await.into_iter().flatten());
    }
    found
}

/// What is wrong with a live object, if anything. `true` stands for a failure, and `false` for a wait.
pub(super) fn problem(id: &ObjectId, live: &Value) -> Option<(bool, String)> {
    let ready =
        ["False", "Unknown"].into_iter().find_map(|status| condition(live, "Ready", status));
    if let Some(ready) = ready.filter(|_| Kind::named(&id.kind).is_some()) {
        return Some((ready["status"] == "False", text(&ready["message"]).to_owned()));
    }
    match HealthRules::default().judge(live) {
        Health::Failed(why) => Some((true, why)),
        Health::InProgress(why) => Some((false, why)),
        Health::Current => None,
    }
}

/// A failure comes before a wait, and a missing object last. Objects that the user may not read are passed over.
async fn first_unhealthy(
    cluster: &Cluster,
    ids: Vec<ObjectId>,
    seen: &mut HashSet<String>,
) -> Result<Option<(ObjectId, Value, String)>> {
    let mut found = Vec::new();
    for id in ids.into_iter().filter(|id| {
        !seen.contains(&id.to_string()) && !matches!(&*id.kind, "ConfigMap" | "Secret")
    }) {
        match cluster.find(&id).await {
            Ok(Some(live)) => found.extend(problem(&id, &live).map(|(has_failed, why)| {
                let only_waits = condition(&live, "Ready", "False")
                    .is_some_and(|it| it["reason"] == DEPENDENCY_NOT_READY);
                (u8::from(!has_failed || only_waits), id, live, why)
            })),
            Ok(None) if Kind::named(&id.kind).is_some() => {
                found.push((2, id, Value::Null, "it does not exist".to_owned()))
            }
            Err(error) if error.is_outage() => return Err(error.into()),
            _ => {}
        }
    }
    let first =
        found.into_iter().min_by_key(|(rank, ..)| *rank).map(|(_, id, live, why)| (id, live, why));
    seen.extend(first.iter().map(|(id, ..)| id.to_string()));
    Ok(first)
}
