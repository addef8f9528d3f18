//! Reads and writes the objects that an EtcdCluster owns. An object with another owner is never written.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::{Resource as _, ResourceExt};
use pawl_api::Key;
use pawl_api::etcd::{CLUSTER_LABEL, EtcdCluster};
use pawl_base::{Data, ReconcileError, digest};
use pawl_cluster::{ApplyOptions, Cluster, Object, ObjectId, items};
use serde_json::{Value, json};

/// A digest of what was last applied. Comparing with the live object alone would miss a field that was dropped.
const DIGEST: &str = "pawl.dev/applied-digest";

/// A Secret's entries.
pub(crate) type Entries = BTreeMap<String, ByteString>;

pub(crate) struct Owner<'a> {
    pub(crate) etcd: &'a EtcdCluster,
    /// A client that acts as the EtcdCluster's ServiceAccount.
    pub(crate) cluster: Cluster,
}

pub(crate) fn entries_of(data: &Data) -> Entries {
    data.iter().map(|(name, value)| (name.to_owned(), ByteString(value.to_vec()))).collect()
}

pub(crate) fn id_of<K: kube::Resource<DynamicType = ()>>(key: Key) -> ObjectId {
    ObjectId::new(&K::api_version(&()), &K::kind(&()), key)
}

pub(crate) fn name_in_use(id: &ObjectId) -> ReconcileError {
    let message = format!(
        "{} {} exists, and is not this EtcdCluster's; choose another name",
        id.kind,
        id.key()
    );
    ReconcileError::transient("NameInUse", message)
}

impl Owner<'_> {
    /// The CA's Secret. It has no owner reference, so it is kept like the claims, and existing clients stay trusted.
    pub(crate) fn authority(&self) -> ObjectId {
        let key = Key::of(self.etcd);
        id_of::<Secret>(key.refer(None, &format!("{}-ca", key.name)))
    }

    fn is_authority(&self, id: &ObjectId) -> bool {
        id.is_secret() && id.key() == self.authority().key()
    }

    pub(crate) fn owns(&self, id: &ObjectId, live: &Value) -> bool {
        match items(&live["metadata"]["ownerReferences"]) {
            [] => {
                self.is_authority(id)
                    && live["metadata"]["labels"][CLUSTER_LABEL] == self.etcd.name_any()
            }
            owners => owners.iter().any(|it| it["uid"].as_str() == self.etcd.meta().uid.as_deref()),
        }
    }

    pub(crate) async fn find(&self, id: &ObjectId) -> Result<Option<Value>, ReconcileError> {
        match self.cluster.find(id).await? {
            Some(live) if !self.owns(id, &live) => Err(name_in_use(id)),
            found => Ok(found),
        }
    }

    /// Adds the metadata to `body`. The cluster's labels are copied, so that the same pawl process watches the object.
    pub(crate) fn object(&self, id: &ObjectId, mut body: Value) -> Value {
        let mut labels = self.etcd.labels().clone();
        labels.retain(|name, _| {
            !name.contains("toolkit.fluxcd.io/") && name != "app.kubernetes.io/managed-by"
        });
        labels.insert(CLUSTER_LABEL.to_owned(), self.etcd.name_any());
        let owners = (!self.is_authority(id)).then(|| [self.etcd.controller_owner_ref(&())]);
        let head = json!({ "apiVersion": id.api_version, "kind": id.kind, "metadata": {
            "name": id.name, "namespace": id.namespace, "labels": labels,
            "ownerReferences": owners,
        } });
        json_patch::merge(&mut body, &head);
        body
    }

    /// Writes only if `live` differs. Nulls in `body` are left out. Returns the object as it now is.
    pub(crate) async fn apply(
        &self,
        id: &ObjectId,
        body: Value,
        live: Option<Value>,
    ) -> Result<Value, ReconcileError> {
        let wanted = self.wanted(id, body);
        if let Some(live) = live {
            let mut merged = live.clone();
            json_patch::merge(&mut merged, &wanted);
            let has_owners = |object: &Value| object["metadata"]["ownerReferences"].is_array();
            if merged == live && has_owners(&live) == has_owners(&wanted) {
                return Ok(live);
            }
        }
        Ok(self.cluster.apply(&to_object(wanted)?, ApplyOptions::default()).await?.live)
    }

    pub(crate) async fn ensure(&self, id: &ObjectId, body: Value) -> Result<Value, ReconcileError> {
        self.apply(id, body, self.find(id).await?).await
    }

    /// Dry-runs an apply.
    pub(crate) async fn check(&self, id: &ObjectId, body: Value) -> Result<(), ReconcileError> {
        let options = ApplyOptions { dry_run: true, ..ApplyOptions::default() };
        self.cluster.apply(&to_object(self.wanted(id, body))?, options).await?;
        Ok(())
    }

    fn wanted(&self, id: &ObjectId, body: Value) -> Value {
        let mut wanted = json!({});
        json_patch::merge(&mut wanted, &self.object(id, body));
        if !id.is_secret() {
            wanted["metadata"]["annotations"][DIGEST] = digest::of_json(&wanted).into();
        }
        wanted
    }

    /// Reads a Secret that the user provides, which must have these keys.
    pub(crate) async fn read_secret(
        &self,
        name: &str,
        keys: &[&str],
    ) -> Result<Entries, ReconcileError> {
        let key = Key::of(self.etcd).refer(None, name);
        let unusable =
            |why| ReconcileError::transient("SecretUnusable", format!("Secret {key} {why}"));
        let data = self
            .cluster
            .secret(&key)
            .await?
            .ok_or_else(|| unusable("does not exist".to_owned()))?;
        let entries = entries_of(&data);
        match keys.iter().find(|key| !entries.contains_key(**key)) {
            Some(missing) => Err(unusable(format!("has no key {missing}"))),
            None => Ok(entries),
        }
    }
}

fn to_object(wanted: Value) -> Result<Object, ReconcileError> {
    Object::new(wanted)
        .map_err(|error| ReconcileError::transient("ReconcileError", error.to_string()))
}
