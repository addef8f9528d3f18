//! Brings a shard's objects in line with the spec. A change that is not safe yet is held back.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use pawl_api::etcd::{EtcdCluster, Store};
use pawl_api::helm::HelmRelease;
use pawl_api::rollout::RolloutPolicy;
use serde_json::json;

use super::agents::ask;
use super::certificates::Mounted;
use super::manifests::{self, Pinned};
use super::owned::{Owner, id_of};
use super::tend::Tending;
use super::version::Version;
use crate::agent::protocol::Request;
use crate::agent::settings::{Keys, Settings, WithKeys};
use crate::runtime::events::Severity::Normal;
use crate::runtime::obstacle::Obstacle;

const REFUSED: &str = "VersionRefused";

/// What every shard's objects are made from.
pub(super) struct Supplies<'a> {
    pub(super) settings: Settings,
    pub(super) tls: Vec<Option<Mounted>>,
    pub(super) default_agent_image: Option<&'a str>,
}

/// `restoreFrom` is read only until every shard has begun, so that its Secret may then go.
pub(super) async fn settings(owner: &Owner<'_>, has_begun: bool) -> Result<Settings, Obstacle> {
    let (EtcdCluster { spec, .. }, mut settings) = (owner.etcd, Settings::default());
    if let Some(backup) = spec.backup.clone() {
        crate::agent::schedule(&backup).map_err(|why| {
            Obstacle::stalled("InvalidSchedule", format!("spec.backup.fullSchedule: {why}"))
        })?;
        settings.backup = Some(WithKeys { keys: keys(owner, &backup.store).await?, spec: backup });
    }
    if let Some(origin) = spec.restore_from.clone().filter(|_| !has_begun) {
        settings.restore_from =
            Some(WithKeys { keys: keys(owner, &origin.store).await?, spec: origin });
    }
    Ok(settings)
}

async fn keys(owner: &Owner<'_>, store: &Store) -> Result<Keys, Obstacle> {
    let entries = owner.read_secret(&store.secret_ref.name, &[]).await?.into_iter();
    Ok(entries.filter_map(|(name, value)| Some((name, String::from_utf8(value.0).ok()?))).collect())
}

impl Tending<'_> {
    /// An error after the objects were written says what was held back.
    pub(super) async fn deploy(
        &mut self,
        supplies: &Supplies<'_>,
        place: usize,
    ) -> Result<(), Obstacle> {
        let (owner, shard, spec) = (self.owner, self.shard, &self.shard.etcd.spec);
        let mut settings =
            if shard.is_ephemeral() { Settings::default() } else { supplies.settings.clone() };
        shard.name.clone_into(&mut settings.shard);
        let file = ByteString(json!(settings).to_string().into_bytes());
        owner
            .ensure(
                &id_of::<Secret>(shard.part("agent")),
                json!({ "data": { "settings.json": file } }),
            )
            .await?;

        let before = self.pinned();
        let agent_image = (spec.agent_image.as_deref())
            .or(before.as_ref().map(|it| &*it.agent_image))
            .or(shard.etcd.status.as_ref().and_then(|status| status.agent_image.as_deref()))
            .or(supplies.default_agent_image)
            .ok_or_else(|| {
                let message = "outside a pod, pawl knows no image of itself; pass --agent-image, or set spec.agentImage";
                Obstacle::stalled("NoAgentImage", message.to_owned())
            })?;
        let (agent_image, replicas) = (agent_image.to_owned(), self.seats_needed());
        let (pinned, held_back) = match (self.next_version(before.as_ref()).await, before) {
            (Ok((image, version)), _) => (Pinned { image, version, agent_image, replicas }, Ok(())),
            (Err(obstacle), Some(before)) => {
                (Pinned { agent_image, replicas, ..before }, Err(obstacle))
            }
            (Err(obstacle), None) => return Err(obstacle),
        };
        // The policy comes first, so that the StatefulSet never has another strategy.
        owner.ensure(&id_of::<RolloutPolicy>(shard.key.clone()), manifests::policy(shard)).await?;
        let release = manifests::release(shard, &pinned, supplies.tls[place].as_ref());
        self.release = Some(
            owner
                .apply(&id_of::<HelmRelease>(shard.key.clone()), release, self.release.clone())
                .await?,
        );
        held_back
    }

    pub(super) fn pinned(&self) -> Option<Pinned> {
        serde_json::from_value(self.release.as_ref()?["spec"]["values"].clone()).ok()
    }

    /// The image and version of the spec, once they may be rolled out.
    async fn next_version(
        &mut self,
        before: Option<&Pinned>,
    ) -> Result<(String, String), Obstacle> {
        let (spec, refused) = (&self.shard.etcd.spec, |why| Obstacle::stalled(REFUSED, why));
        let version = Version::of(spec).map_err(refused)?;
        let wanted = (spec.image.clone().unwrap_or_default(), version.to_string());
        let settled = self.record.version.as_deref().and_then(Version::parse);
        if before.is_some_and(|it| (&it.image, &it.version) == (&wanted.0, &wanted.1)) {
            return Ok(wanted);
        }
        settled.map_or(Ok(()), |settled| version.check_step_from(settled)).map_err(refused)?;
        // Going back to what has run must work even when nothing else does.
        if before.is_none() || settled == Some(version) || self.shard.is_ephemeral() {
            return Ok(wanted);
        }
        let held = |why| {
            Obstacle::passing(
                "SnapshotFailed",
                format!("etcd {version} waits for a snapshot: {why}"),
            )
        };
        match self.facts().leader() {
            Some((leader, _)) => {
                let place: String =
                    ask(&self.owner.cluster, &self.shard.part(leader), &Request::Snapshot)
                        .await
                        .map_err(held)?;
                self.notify(
                    Normal,
                    "SnapshotTaken",
                    format!("Saved {place} before the change to etcd {version}"),
                );
            }
            None if settled.is_some_and(|settled| !settled.is_of_series(version)) => {
                return Err(held("there is no quorum".into()));
            }
            None => {}
        }
        Ok(wanted)
    }
}
