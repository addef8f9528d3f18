//! Which agent features the spec needs. A cluster keeps its old agent when pawl is upgraded. No I/O.

use pawl_agent_protocol::Feature;
use pawl_api::etcd::EtcdClusterSpec;

use super::shard_pass::ShardPass;

pub(crate) const AGENT_TOO_OLD: &str = "AgentTooOld";
pub(crate) const ADVICE: &str =
    "Set spec.agentImage to the controller's image, which rolls the members with quorum kept";

/// Each spec field that is set, with the feature it needs. `restoreFrom` counts only until the shard has a timeline.
fn needed(spec: &EtcdClusterSpec, has_begun: bool) -> Vec<(&'static str, Feature)> {
    let (backup, origin) =
        (spec.backup.as_ref(), spec.restore_from.as_ref().filter(|_| !has_begun));
    let fields = [
        (
            "backup.encryption",
            Feature::Encryption,
            backup.is_some_and(|it| it.store.encryption.is_some()),
        ),
        (
            "restoreFrom.encryption",
            Feature::Encryption,
            origin.is_some_and(|it| it.store.encryption.is_some()),
        ),
        (
            "backup.verifySchedule",
            Feature::Rehearsals,
            backup.is_some_and(|it| it.verify_schedule.is_some()),
        ),
        (
            "backup.serviceAccountName",
            Feature::Identity,
            backup.is_some_and(|it| it.store.service_account_name.is_some()),
        ),
        (
            "restoreFrom.serviceAccountName",
            Feature::Identity,
            origin.is_some_and(|it| it.store.service_account_name.is_some()),
        ),
        ("backup.keep", Feature::Tiers, backup.is_some_and(|it| it.keep.is_some())),
        ("restoreFrom.snapshotOnly", Feature::Tiers, origin.is_some_and(|it| it.snapshot_only)),
        (
            "restoreFrom.snapshotFile",
            Feature::Import,
            origin.is_some_and(|it| it.snapshot_file.is_some()),
        ),
    ];
    fields.into_iter().filter(|it| it.2).map(|(field, feature, _)| (field, feature)).collect()
}

impl ShardPass<'_> {
    /// Whether the member's agent is known to lack `feature`. False if the agent has not answered.
    pub(crate) fn lacks(&self, ordinal: usize, feature: Feature) -> bool {
        self.features[ordinal]
            .as_ref()
            .is_some_and(|has| !has.iter().any(|it| it == feature.name()))
    }

    /// Explains why backups stop if the agent cannot encrypt. The agent is given no store keys then, and would itself
    /// blame the store's Secret.
    pub(crate) fn why_not_encrypted(&self, writer: usize) -> Option<String> {
        self.shard.etcd.spec.backup.as_ref()?.store.encryption.as_ref()?;
        let why =
            self.unknown_settings(writer).filter(|_| self.lacks(writer, Feature::Encryption))?;
        Some(format!("Backups stop, so that none is in plain text. {why}"))
    }

    /// Names the settings that this member's agent cannot carry out, and the step to take.
    pub(crate) fn unknown_settings(&self, ordinal: usize) -> Option<String> {
        let mut needed = needed(&self.shard.etcd.spec, self.record.timeline.is_some());
        needed.retain(|(_, feature)| !self.shard.is_ephemeral() && self.lacks(ordinal, *feature));
        let fields: Vec<_> = needed.iter().map(|(field, _)| format!("spec.{field}")).collect();
        let pod = self.shard.part(ordinal).name;
        (!fields.is_empty())
            .then(|| format!("The agent of {pod} does not know {}. {ADVICE}", fields.join(" or ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::cluster_of;

    #[test]
    fn a_snapshot_file_needs_an_agent_that_imports_until_the_cluster_has_begun() {
        let origin = "restoreFrom: {url: 's3://a', secretRef: {name: a}, snapshotFile: a.db}";
        let spec = cluster_of(origin).spec;
        assert_eq!(needed(&spec, false), [("restoreFrom.snapshotFile", Feature::Import)]);
        assert_eq!(needed(&spec, true), []);
    }
}
