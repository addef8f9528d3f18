//! Brings a shard's objects in line with the spec. A change that is not safe yet is held back.

use std::time::Instant;

use pawl_agent_protocol::Request;
use pawl_agent_protocol::settings::Settings;
use pawl_api::Key;
use pawl_api::helm::HelmRelease;
use pawl_api::rollout::RolloutPolicy;
use pawl_base::ReconcileError;
use pawl_cluster::{Cluster, ObjectId};
use pawl_controller::Severity::Normal;
use serde::Deserialize;

use super::agents::Background;
use super::certificates::Mounted;
use super::decide::Step;
use super::layout::bytes;
use super::manifests::{self, Pinned};
use super::owned::id_of;
use super::record::Record;
use super::settings;
use super::shard_pass::{ShardPass, TIME_IN_PASS};
use super::version::Version;

/// What every shard's objects are made from.
pub(crate) struct ShardInputs<'a> {
    pub(crate) settings: Settings,
    pub(crate) tls: Vec<Option<Mounted>>,
    pub(crate) default_agent_image: Option<&'a str>,
    /// With the controller's own rights.
    pub(crate) home: &'a Cluster,
}

/// OpenShift gives each namespace a range of users, and admits no pod that asks for another.
async fn assigns_users(cluster: &Cluster, namespace: &str) -> Result<bool, pawl_cluster::Error> {
    let found = cluster.find(&ObjectId::new("v1", "Namespace", Key::new("", namespace))).await?;
    Ok(found.is_some_and(|it| {
        it["metadata"]["annotations"]["openshift.io/sa.scc.uid-range"].is_string()
    }))
}

impl ShardPass<'_> {
    /// Writes the shard's objects. If part of the spec was held back, the rest is written and the error says why.
    pub(crate) async fn deploy(
        &mut self,
        inputs: &ShardInputs<'_>,
        place: usize,
    ) -> Result<(), ReconcileError> {
        let (owner, shard, spec) = (self.owner, self.shard, &self.shard.etcd.spec);
        settings::write(owner, shard, &inputs.settings).await?;

        let before = self.pinned()?;
        let agent_image = (spec.agent_image.as_deref())
            .or(before.as_ref().map(|it| &*it.agent_image))
            .or(shard.etcd.status.as_ref().and_then(|status| status.agent_image.as_deref()))
            .or(inputs.default_agent_image)
            .ok_or_else(|| {
                let message = "outside a pod, pawl knows no image of itself; pass --agent-image, or set spec.agentImage";
                ReconcileError::stalled("NoAgentImage", message.to_owned())
            })?;
        // Only the controller's own image is known to have an agent that answers the probe.
        let liveness_probe = match &before {
            _ if self.is_probing_old_agent => false,
            Some(before) if before.agent_image == agent_image => before.liveness_probe,
            _ => inputs.default_agent_image == Some(agent_image),
        };
        let agent_image = agent_image.to_owned();
        let assigned_user = match &before {
            Some(before) => before.assigned_user,
            None => assigns_users(inputs.home, &shard.key.namespace).await?,
        };
        let storage = self.next_template(before.as_ref().map(|it| &it.storage)).await?;
        let ((image, version), held_back) =
            match (self.next_version(before.as_ref()).await, &before) {
                (Ok(next), _) => (next, Ok(())),
                (Err(error), Some(it)) => ((it.image.clone(), it.version.clone()), Err(error)),
                (Err(error), None) => return Err(error),
            };
        let capacity = self.fit_claims(&storage).await;
        // Raise the quota only once the volumes have grown, or the database could fill them.
        let is_grown =
            capacity.as_ref().is_ok_and(|capacity| capacity.bytes == bytes(shard.size()));
        let quota_bytes = match (before, &capacity) {
            (Some(before), _) if !is_grown => before.quota_bytes,
            (_, Ok(capacity)) => shard.quota_within(capacity.bytes).to_string(),
            (_, Err(_)) => shard.quota().to_string(),
        };
        let held_back =
            capacity.and_then(|capacity| capacity.refusal.map_or(Ok(()), Err)).and(held_back);
        let replicas = self.members_needed();
        let pinned = Pinned {
            image,
            version,
            agent_image,
            replicas,
            storage,
            quota_bytes,
            liveness_probe,
            assigned_user,
        };
        // Write the RolloutPolicy first, so that the StatefulSet has the right update strategy from the start.
        let policy = manifests::policy(shard, self.record.is_moving);
        owner.ensure(&id_of::<RolloutPolicy>(shard.key.clone()), policy).await?;
        let id = id_of::<HelmRelease>(shard.key.clone());
        let release = manifests::release(shard, &pinned, inputs.tls[place].as_ref());
        if let Some(set) = self.set_to_recreate(&pinned.storage) {
            // Dry-run the new HelmRelease first. If it were rejected, the old one would keep recreating the
            // StatefulSet.
            owner.check(&id, release).await?;
            self.orphan_pods(set).await?;
            return held_back;
        }
        self.release = Some(owner.apply(&id, release, self.release.clone()).await?);
        held_back.and(self.follow_move(&pinned.storage).await)
    }

    /// What the HelmRelease has now. Without that, a change of version or storage could not be told, nor made safely.
    pub(crate) fn pinned(&self) -> Result<Option<Pinned>, ReconcileError> {
        let values = self.release.as_ref().map(|release| &release["spec"]["values"]);
        values.map(Pinned::deserialize).transpose().map_err(|error| {
            let Key { namespace, name } = &self.shard.key;
            let message = format!(
                "the values of HelmRelease {namespace}/{name} were changed, and cannot be read: {error}. \
                 Put back those that `helm get values {name} -n {namespace}` shows"
            );
            ReconcileError::transient("ValuesUnreadable", message)
        })
    }

    /// The image and version to deploy: the spec's once they may be rolled out, and the current ones until then.
    async fn next_version(
        &mut self,
        before: Option<&Pinned>,
    ) -> Result<(String, String), ReconcileError> {
        let spec = &self.shard.etcd.spec;
        let version = Version::of(spec)?;
        let wanted = (spec.image.clone().unwrap_or_default(), version.to_string());
        let settled = self.record.version.as_deref().and_then(Version::parse);
        if before.is_some_and(|it| (&it.image, &it.version) == (&wanted.0, &wanted.1)) {
            self.record_snapshot(None).await?;
            return Ok(wanted);
        }
        settled.map_or(Ok(()), |settled| version.check_step_from(settled))?;
        // Returning to the last healthy version needs no snapshot, so that it works even when the shard is broken.
        let needs_snapshot = settled != Some(version)
            && !self.shard.is_ephemeral()
            && self.record.snapshot_for.as_ref() != Some(&wanted.1);
        let Some(before) = before.filter(|_| needs_snapshot) else { return Ok(wanted) };
        let held = |why| {
            ReconcileError::transient(
                "SnapshotFailed",
                format!("etcd {version} waits for a snapshot: {why}"),
            )
        };
        let leader = self.facts().leader().map(|(leader, _)| leader);
        if leader.is_none() && self.memory.snapshot.is_none() {
            return match settled.is_some_and(|settled| !settled.is_of_series(version)) {
                true => Err(held("there is no quorum".into())),
                false => Ok(wanted),
            };
        }
        match self.snapshot(leader.unwrap_or_default()).await {
            None => Ok((before.image.clone(), before.version.clone())),
            Some(place) => {
                let message =
                    format!("Saved {} before the change to etcd {version}", place.map_err(held)?);
                self.notify(Normal, "SnapshotTaken", message);
                self.record_snapshot(Some(wanted.1.clone())).await?;
                Ok(wanted)
            }
        }
    }

    /// Takes a snapshot in the background. Returns its location, or `None` while it is not finished.
    async fn snapshot(&mut self, leader: usize) -> Option<Result<String, String>> {
        let (memory, step) =
            (&mut self.memory, Step::Ask { ordinal: leader, request: Request::Snapshot });
        self.awaits_snapshot = true;
        if memory.snapshot.is_none()
            && let Some(postponed) = memory.repeats.postponed(&step, Instant::now())
        {
            self.awaits_snapshot = postponed.failure.is_none();
            return postponed.failure.map(Err);
        }
        let ask =
            || Background::ask(&self.owner.cluster, self.shard.part(leader), Request::Snapshot);
        let answer = memory.snapshot.get_or_insert_with(ask).answer(TIME_IN_PASS).await?;
        let answer = answer.map_err(|error| error.to_string());
        (memory.snapshot, self.awaits_snapshot) = (None, false);
        memory.repeats.note(&step, answer.clone().err(), Instant::now());
        Some(answer)
    }

    /// Notes in the record that the snapshot was taken. The HelmRelease cannot show that: its update may be refused.
    async fn record_snapshot(
        &mut self,
        snapshot_for: Option<String>,
    ) -> Result<(), ReconcileError> {
        self.memory.snapshot = None;
        if self.record.snapshot_for != snapshot_for {
            self.write(&Record { snapshot_for, ..self.record.clone() }).await?;
        }
        Ok(())
    }
}
