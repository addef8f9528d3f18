//! What a reviewer must not miss in the change of one object.

use pawl_cluster::{ObjectId, items, text};
use serde::Serialize;
use serde_json::Value;

use super::{Outlook, Transition};

/// The gravest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum DangerKind {
    StoredData,
    Held,
    Deletion,
    ImmutableField,
    CrdChange,
    EtcdRollout,
    Restart,
    Hook,
}

impl DangerKind {
    pub(crate) fn title(self) -> &'static str {
        match self {
            Self::StoredData => "Stored data",
            Self::Held => "Held",
            Self::Deletion => "Deletion",
            Self::ImmutableField => "Immutable field",
            Self::CrdChange => "CRD change",
            Self::EtcdRollout => "etcd rollout",
            Self::Restart => "Restart",
            Self::Hook => "Hook",
        }
    }
}

/// Whether the manifest alone shows that deleting the object can delete stored data.
pub fn may_store_data(id: &ObjectId, object: &Value) -> bool {
    match id.group_kind() {
        ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace") => true,
        ("apps", "StatefulSet") => {
            object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete"
        }
        ("pawl.dev", "EtcdCluster") => object["spec"]["deletionPolicy"] == "Delete",
        _ => id.is_crd(),
    }
}

pub(crate) fn of(transition: &Transition) -> Vec<(DangerKind, String)> {
    let Transition { id, before, after, outlook } = transition;
    let mut found = Vec::from_iter(match outlook {
        Outlook::Held(message) => return vec![(DangerKind::Held, message.clone())],
        Outlook::Refused { is_immutable: false, .. } => return Vec::new(),
        Outlook::Refused { .. } => {
            return vec![(DangerKind::ImmutableField, "cannot be changed in place".to_owned())];
        }
        _ if after.is_null() => return vec![(DangerKind::Deletion, deletion(id).to_owned())],
        _ if before.is_null() => return Vec::new(),
        Outlook::Recreated => {
            Some((DangerKind::ImmutableField, "is deleted and made again".to_owned()))
        }
        Outlook::Unasked => changed(transition, immutable_fields(id, before)).map(|fields| {
            (DangerKind::ImmutableField, format!("cannot be changed in place: {fields}"))
        }),
        Outlook::Accepted | Outlook::Unknown(_) => None,
    });
    found.extend(match id.group_kind() {
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet") => restart(transition),
        ("pawl.dev", "EtcdCluster") => etcd_rollout(transition),
        _ if id.is_crd() => crd_change(transition),
        _ => None,
    });
    found
}

fn deletion(id: &ObjectId) -> &'static str {
    match id.group_kind() {
        ("", "Namespace") => "is deleted, with all that is in it",
        _ if id.is_crd() => "is deleted, with all objects of its kind",
        _ => "is deleted",
    }
}

/// Those of the space-separated `paths` whose value changes.
fn changed(Transition { before, after, .. }: &Transition, paths: &str) -> Option<String> {
    let differs = |path: &&str| {
        let pointer = format!("/{}", path.replace('.', "/"));
        before.pointer(&pointer) != after.pointer(&pointer)
    };
    Some(Vec::from_iter(paths.split_whitespace().filter(differs)).join(", "))
        .filter(|it| !it.is_empty())
}

/// Without a cluster, only these are known. Fields that the server fills in are left out, as manifests may omit them.
fn immutable_fields(id: &ObjectId, before: &Value) -> &'static str {
    match id.group_kind() {
        ("apps", "Deployment" | "DaemonSet" | "ReplicaSet") => "spec.selector",
        ("apps", "StatefulSet") => "spec.selector spec.serviceName spec.volumeClaimTemplates",
        ("batch", "Job") => "spec.selector spec.template",
        ("", "PersistentVolumeClaim") => "spec.accessModes spec.storageClassName spec.selector",
        ("", "ConfigMap" | "Secret") if before["immutable"] == true => {
            "immutable data binaryData stringData"
        }
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => "roleRef",
        ("storage.k8s.io", "StorageClass") => "provisioner parameters",
        _ if id.is_crd() => "spec.scope",
        _ => "",
    }
}

fn restart(transition: &Transition) -> Option<(DangerKind, String)> {
    let spec = &transition.after["spec"];
    changed(transition, "spec.template").filter(|_| spec["replicas"] != 0)?;
    Some((DangerKind::Restart, "gets new pods".to_owned()))
}

fn etcd_rollout(transition: &Transition) -> Option<(DangerKind, String)> {
    const FIELDS: &str = "spec.image spec.agentImage spec.imagePullSecrets spec.quota spec.scheduling \
        spec.priorityClassName spec.containerResources spec.replicas spec.storage spec.shards";
    let fields = changed(transition, FIELDS)?;
    Some((DangerKind::EtcdRollout, format!("has its members changed one at a time, for {fields}")))
}

fn crd_change(transition: &Transition) -> Option<(DangerKind, String)> {
    changed(transition, "spec")?;
    let [old, new] = [&transition.before, &transition.after].map(|crd| {
        let served = items(&crd["spec"]["versions"]).iter().filter(|it| it["served"] == true);
        Vec::from_iter(served.map(|it| text(&it["name"])))
    });
    let message = match Vec::from_iter(old.into_iter().filter(|it| !new.contains(it))) {
        lost if lost.is_empty() => "changes for all objects of its kind".to_owned(),
        lost => format!("no longer serves {}", lost.join(", ")),
    };
    Some((DangerKind::CrdChange, message))
}
