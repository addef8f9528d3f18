//! The shards that a spec asks for, and the names of their parts. No I/O.

use std::collections::BTreeMap;

use pawl_api::Key;
use pawl_api::etcd::{
    CLUSTER_LABEL, ContainerResources, DEFAULT_SHARD, EtcdCluster, GroupResource, ManagementType,
    SHARD_LABEL, Scheduling, Storage, StorageKind, TlsMode,
};
use pawl_base::{InvalidWindow, Window};

pub(crate) const MOST_MEMBERS: usize = 5;
const DEFAULT_REPLICAS: u8 = 3;
const DEFAULT_SIZE: &str = "8Gi";
/// The largest database size that etcd recommends.
const LARGEST_QUOTA: i64 = 8 << 30;

pub struct Shard<'a> {
    pub etcd: &'a EtcdCluster,
    pub name: &'a str,
    /// The name of the shard's StatefulSet, HelmRelease and RolloutPolicy.
    pub key: Key,
    pub(crate) replicas: usize,
    pub(crate) resources: &'a [GroupResource],
    pub(crate) storage: Option<&'a Storage>,
    pub(crate) scheduling: Option<&'a Scheduling>,
    pub(crate) container_resources: Option<&'a ContainerResources>,
    endpoints: &'a [String],
}

/// The default shard comes first.
pub fn shards(etcd: &EtcdCluster) -> Vec<Shard<'_>> {
    let (spec, key) = (&etcd.spec, Key::of(etcd));
    let others = spec.shards.iter().map(|shard| Shard {
        etcd,
        name: &shard.name,
        key: key.refer(None, &format!("{}-{}", key.name, shard.name)),
        replicas: shard.replicas.unwrap_or(DEFAULT_REPLICAS).into(),
        resources: &shard.resources,
        storage: shard.storage.as_ref(),
        scheduling: shard.scheduling.as_ref(),
        container_resources: shard.container_resources.as_ref(),
        endpoints: &shard.endpoints,
    });
    let default = Shard {
        etcd,
        name: DEFAULT_SHARD,
        key: key.clone(),
        replicas: spec.replicas.unwrap_or(DEFAULT_REPLICAS).into(),
        resources: &[],
        storage: spec.storage.as_ref(),
        scheduling: spec.scheduling.as_ref(),
        container_resources: spec.container_resources.as_ref(),
        endpoints: &spec.endpoints,
    };
    [default].into_iter().chain(others).collect()
}

pub(crate) fn tls_mode(etcd: &EtcdCluster) -> TlsMode {
    etcd.spec.tls.as_ref().map(|tls| tls.mode).unwrap_or_default()
}

pub(crate) fn defragmentation_window(etcd: &EtcdCluster) -> Result<Option<Window>, InvalidWindow> {
    etcd.spec.defragmentation_window.as_deref().map(str::parse).transpose()
}

pub(crate) fn client_secret(etcd: &EtcdCluster) -> Option<String> {
    let given = etcd.spec.tls.as_ref().and_then(|tls| tls.client_secret_ref.as_ref());
    let is_made =
        etcd.spec.management_type == ManagementType::Managed && tls_mode(etcd) == TlsMode::Managed;
    given
        .map(|secret| secret.name.clone())
        .or_else(|| is_made.then(|| format!("{}-client", Key::of(etcd).name)))
}

impl Shard<'_> {
    pub fn is_ephemeral(&self) -> bool {
        self.storage.is_some_and(|storage| storage.kind == StorageKind::EmptyDir)
    }

    pub fn is_backed_up(&self) -> bool {
        self.etcd.spec.backup.is_some() && !self.is_ephemeral()
    }

    /// An object of the shard, such as its `record` or its pod `0`.
    pub fn part(&self, suffix: impl std::fmt::Display) -> Key {
        self.key.refer(None, &format!("{}-{suffix}", self.key.name))
    }

    pub(crate) fn claim(&self, ordinal: usize) -> Key {
        self.key.refer(None, &format!("data-{}", self.part(ordinal).name))
    }

    pub(crate) fn labels(&self) -> BTreeMap<&'static str, String> {
        [(CLUSTER_LABEL, Key::of(self.etcd).name), (SHARD_LABEL, self.name.to_owned())].into()
    }

    pub(crate) fn selector(&self) -> String {
        self.labels()
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub(crate) fn member_host(&self, ordinal: usize) -> String {
        format!("{}.{}.{}.svc", self.part(ordinal).name, self.part("peer").name, self.key.namespace)
    }

    pub(crate) fn peer_url(&self, ordinal: usize) -> String {
        format!("{}://{}:2380", self.scheme(), self.member_host(ordinal))
    }

    pub(crate) fn client_urls(&self) -> Vec<String> {
        match self.etcd.spec.management_type {
            ManagementType::Unmanaged => self.endpoints.to_vec(),
            ManagementType::Managed => {
                vec![format!(
                    "{}://{}.{}.svc:2379",
                    self.scheme(),
                    self.part("client").name,
                    self.key.namespace
                )]
            }
        }
    }

    fn scheme(&self) -> &'static str {
        if tls_mode(self.etcd) == TlsMode::Disabled { "http" } else { "https" }
    }

    pub(crate) fn size(&self) -> &str {
        let claim =
            self.etcd.spec.storage.as_ref().and_then(|storage| storage.persistent_volume.as_ref());
        claim.and_then(|claim| claim.size.as_deref()).unwrap_or(DEFAULT_SIZE)
    }

    /// etcd's quota: by default a quarter of the volume, since a restore needs the old database and two copies of the
    /// new.
    pub(crate) fn quota(&self) -> i64 {
        self.quota_within(bytes(self.size()))
    }

    pub(crate) fn quota_within(&self, volume: i64) -> i64 {
        self.etcd.spec.quota.as_deref().map_or((volume / 4).min(LARGEST_QUOTA), bytes)
    }

    /// The arguments that select this shard in `pawl etcd restore` and similar commands.
    pub fn as_arguments(&self) -> String {
        let Key { namespace, name } = Key::of(self.etcd);
        let shard = if self.name == DEFAULT_SHARD {
            String::new()
        } else {
            format!(" --shard {}", self.name)
        };
        format!("{name} -n {namespace}{shard}")
    }
}

/// Parses a size such as `8Gi`. The CRD and the API server both write a whole number and a unit.
pub(crate) fn bytes(size: &str) -> i64 {
    let (number, unit) =
        size.split_at(size.find(|c: char| !c.is_ascii_digit()).unwrap_or(size.len()));
    let power = ["K", "M", "G", "T", "P", "E"]
        .iter()
        .zip(1..)
        .find(|(it, _)| unit.to_uppercase().starts_with(*it))
        .map_or(0, |(_, power)| power);
    number
        .parse::<i64>()
        .unwrap_or_default()
        .saturating_mul(if unit.ends_with('i') { 1024_i64 } else { 1000 }.pow(power))
}

#[cfg(test)]
pub(crate) fn cluster_of(spec: &str) -> EtcdCluster {
    let object = format!("{{metadata: {{name: main, namespace: db, uid: u}}, spec: {{{spec}}}}}");
    serde_json::from_value(pawl_yaml::to_json(object.as_bytes()).unwrap()).unwrap()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quota_is_a_quarter_of_the_volume_unless_it_is_given() {
        for (spec, expected) in [
            ("", 2 << 30),
            ("storage: {persistentVolume: {size: 400M}}", 100_000_000),
            ("storage: {persistentVolume: {size: 999999Ti}}", 8 << 30),
            ("quota: 16Gi", 16 << 30),
        ] {
            assert_eq!(shards(&cluster_of(spec))[0].quota(), expected, "{spec}");
        }
    }
}
