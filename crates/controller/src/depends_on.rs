//! `pawl.dev/depends-on`: waits for objects of any kind that has a Ready condition.

use std::collections::{HashSet, VecDeque};
use std::fmt;

use kube::core::ObjectMeta;
use pawl_api::meta::DEPENDS_ON;
use pawl_api::{Key, Reconciled};
use pawl_base::ReconcileError;
use pawl_cluster::{Access, Cluster, Credentials, ObjectId, condition, items, text};
use serde_json::Value;

use super::{DEPENDENCY_NOT_READY, Options, Subscriptions};

/// The most entries in one annotation, and the most objects that the search for a cycle reads.
const MOST_OBJECTS: usize = 100;

/// `KIND[.GROUP]/[NAMESPACE/]NAME`.
#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    kind: String,
    group: Option<String>,
    pub(crate) key: Key,
}

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("{DEPENDS_ON}: {0:?} is not KIND/NAME or KIND/NAMESPACE/NAME")]
    Entry(String),
    #[error("{DEPENDS_ON} has more than {MOST_OBJECTS} entries")]
    TooMany,
}

/// The entries of an object's annotation.
pub fn references(meta: &ObjectMeta) -> Result<Vec<Reference>, Invalid> {
    let list = meta.annotations.as_ref().and_then(|it| it.get(DEPENDS_ON));
    parse(list.map_or("", String::as_str), meta.namespace.as_deref().unwrap_or_default())
}

fn parse(list: &str, home: &str) -> Result<Vec<Reference>, Invalid> {
    let entries =
        Vec::from_iter(list.split([',', '\n']).map(str::trim).filter(|it| !it.is_empty()));
    if entries.len() > MOST_OBJECTS {
        return Err(Invalid::TooMany);
    }
    let is_plain = |part: &&str| {
        part.starts_with(|c: char| c.is_ascii_alphanumeric())
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
    };
    let reference = |entry: &str| {
        let parts =
            Some(Vec::from_iter(entry.split('/'))).filter(|parts| parts.iter().all(is_plain));
        let (kind, key) = match parts.as_deref() {
            Some([kind, name]) => (*kind, Key::new(home, *name)),
            Some([kind, namespace, name]) => (*kind, Key::new(*namespace, *name)),
            _ => return Err(Invalid::Entry(entry.to_owned())),
        };
        let (kind, group) =
            kind.split_once('.').map_or((kind, None), |(kind, group)| (kind, Some(group)));
        Ok(Reference { kind: kind.to_owned(), group: group.map(str::to_owned), key })
    };
    entries.into_iter().map(reference).collect()
}

impl Reference {
    pub(crate) fn is_of(&self, group: &str, kind: &str) -> bool {
        self.kind.eq_ignore_ascii_case(kind) && self.group.as_ref().is_none_or(|it| it == group)
    }

    pub fn is_to(&self, id: &ObjectId) -> bool {
        self.is_of(id.group(), &id.kind)
            && self.key.name == id.name
            && (id.namespace.is_empty() || self.key.namespace == id.namespace)
    }

    /// Each kind that the cluster serves under this name. pawl's own kinds need no group.
    pub async fn candidates(
        &self,
        cluster: &Cluster,
    ) -> Result<Vec<ObjectId>, pawl_cluster::Error> {
        let apis = cluster.apis().await?;
        let mut found = apis.kinds_named(&self.kind);
        found.retain(|id| self.is_of(id.group(), &id.kind));
        if found.iter().any(is_pawls) {
            found.retain(is_pawls);
        }
        for id in &mut found {
            (id.namespace, id.name) = (self.key.namespace.clone(), self.key.name.clone());
            cluster.fit_scope(id).await?;
        }
        Ok(found)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.key)
    }
}

fn is_pawls(id: &ObjectId) -> bool {
    id.group() == "pawl.dev" || id.group().ends_with(".toolkit.fluxcd.io")
}

/// Fails unless all objects in the annotation are Ready. Those of the object's own kind count as its `dependsOn`.
pub async fn check<K: Reconciled>(
    object: &K,
    (access, options): (&Access, &Options),
    subscriptions: &mut Subscriptions,
) -> Result<(), ReconcileError> {
    let references =
        references(object.meta()).map_err(|it| ReconcileError::stalled("InvalidDependency", it))?;
    let own = ObjectId::new(&K::api_version(&()), &K::kind(&()), Key::of(object));
    for reference in references.iter().filter(|it| !it.is_of(own.group(), &own.kind)) {
        let unready = |why: &str| format!("dependency '{reference}' {why}");
        let id = match &reference.candidates(&access.home).await?[..] {
            [id] => id.clone(),
            // No watch tells of a new kind, so this is tried again after a pause.
            [] => {
                return Err(ReconcileError::transient(
                    DEPENDENCY_NOT_READY,
                    unready("is of a kind that the cluster lacks"),
                ));
            }
            [first, ..] => {
                let why = format!(
                    "is ambiguous: add the kind's group, as in {}.{}",
                    first.kind,
                    first.group()
                );
                return Err(ReconcileError::stalled("InvalidDependency", unready(&why)));
            }
        };
        // Anyone may depend on pawl's own kinds, as with dependsOn. Even the existence of another object can be a secret.
        let cluster = if is_pawls(&id) {
            access.home.clone()
        } else if options.no_cross_namespace_refs && ![&own.namespace, ""].contains(&&*id.namespace)
        {
            return Err(ReconcileError::stalled(
                "AccessDenied",
                unready("cannot be read: cross-namespace references are off"),
            ));
        } else {
            access.connect(&Credentials { kube_config: None, ..Credentials::of(object) }).await?
        };
        // Subscribe only if blocked, or else each change of a dependency would make its dependents unready.
        let unreadable = |error| {
            ReconcileError::transient(
                DEPENDENCY_NOT_READY,
                unready(&format!("cannot be read: {error}")),
            )
        };
        if why_unready(cluster.find(&id).await.map_err(unreadable)?).is_none() {
            continue;
        }
        if let Some(why) = why_unready(track(&cluster, &id, subscriptions).await?) {
            let why = match cycle(&access.home, (&own, id), subscriptions).await? {
                Some(cycle) => {
                    format!("can never be ready: the dependencies have a cycle: {cycle}")
                }
                None => why.to_owned(),
            };
            return Err(ReconcileError::blocked(DEPENDENCY_NOT_READY, unready(&why)));
        }
    }
    Ok(())
}

async fn track(
    cluster: &Cluster,
    id: &ObjectId,
    subscriptions: &mut Subscriptions,
) -> Result<Option<Value>, pawl_cluster::Error> {
    let resource = cluster.resource(&id.api_version, &id.kind).await?;
    subscriptions.add(|waker| cluster.subscribe(&resource, id.key(), waker));
    cluster.find(id).await
}

fn why_unready(object: Option<Value>) -> Option<&'static str> {
    let Some(object) = object else { return Some("does not exist") };
    let Some(ready) = condition(&object, "Ready", "True") else {
        let has_one = items(&object["status"]["conditions"]).iter().any(|it| it["type"] == "Ready");
        return Some(if has_one { "is not ready" } else { "has no Ready condition yet" });
    };
    let seen = [&ready["observedGeneration"], &object["status"]["observedGeneration"]]
        .into_iter()
        .find(|it| it.is_number());
    let is_current = seen.is_none_or(|seen| *seen == object["metadata"]["generation"]);
    (!is_current || object["metadata"]["deletionTimestamp"].is_string()).then_some("is not ready")
}

/// The shortest way from `first` back to `own`, by annotations and by `dependsOn`.
async fn cycle(
    cluster: &Cluster,
    (own, first): (&ObjectId, ObjectId),
    subscriptions: &mut Subscriptions,
) -> Result<Option<String>, pawl_cluster::Error> {
    let (mut paths, mut seen) = (VecDeque::from([(own.to_string(), first)]), HashSet::new());
    while let Some((path, id)) = paths.pop_front().filter(|_| seen.len() < MOST_OBJECTS) {
        let path = format!("{path} -> {id}");
        if id.identity() == own.identity() {
            return Ok(Some(path));
        }
        let can_depend = is_pawls(&id) && matches!(&*id.kind, "HelmRelease" | "Kustomization");
        if !can_depend || !seen.insert(id.to_string()) {
            continue;
        }
        let object = track(cluster, &id, subscriptions).await?.unwrap_or_default();
        for next in items(&object["spec"]["dependsOn"]) {
            let key = id.key().refer(next["namespace"].as_str(), text(&next["name"]));
            paths.push_back((path.clone(), ObjectId::new(&id.api_version, &id.kind, key)));
        }
        for next in parse(text(&object["metadata"]["annotations"][DEPENDS_ON]), &id.namespace)
            .iter()
            .flatten()
        {
            paths.extend(
                next.candidates(cluster).await?.into_iter().map(|next| (path.clone(), next)),
            );
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_read_in_the_objects_namespace_and_a_bad_one_is_named() {
        let read = |list| {
            parse(list, "home")
                .map(|it| Vec::from_iter(it.iter().map(ToString::to_string)).join(" "))
        };
        assert_eq!(
            read("HelmRelease/infra/certs, EtcdCluster/main,").unwrap(),
            "HelmRelease/infra/certs EtcdCluster/home/main"
        );
        assert_eq!(
            read("Cluster.a.test/db\r\nBucket/b\n").unwrap(),
            "Cluster/home/db Bucket/home/b"
        );
        for bad in ["main", "A/b/c/d", "A//b", "A/../b", "A/b C/d", "A/b?c"] {
            assert!(read(bad).unwrap_err().to_string().contains(&format!("{bad:?}")), "{bad}");
        }
        assert!(matches!(parse(&"A/b,".repeat(101), "home"), Err(Invalid::TooMany)));
    }
}
