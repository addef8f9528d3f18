//! One shard in one pass: gather the facts, and carry out the step that they call for.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::ConfigMap;
use pawl_api::etcd::{BackupStatus, OnQuorumLoss, ShardStatus};
use pawl_api::helm::HelmRelease;
use serde_json::{Value, json};

use super::agents::ask;
use super::decide::{self, Facts, Seat, Step, Wait};
use super::deploy::Supplies;
use super::layout::{MOST_MEMBERS, Shard};
use super::owned::{Owner, id_of, name_in_use};
use super::record::{Record, Restore};
use super::report;
use crate::agent::protocol::{Report, Request};
use crate::cluster::{self, Detail, Resource, items, pod_trouble, text};
use crate::runtime::events::{Notice, Severity};
use crate::runtime::obstacle::Obstacle;

const AT_ONCE: Duration = Duration::from_millis(50);
const SOON: Duration = Duration::from_secs(1);
const LATER: Duration = Duration::from_secs(5);

pub(super) struct Tending<'a> {
    pub(super) owner: &'a Owner<'a>,
    pub(super) shard: &'a Shard<'a>,
    pub(super) record: Record,
    /// Of the record's ConfigMap, so that a stale decision cannot be written.
    record_version: Value,
    pub(super) release: Option<Value>,
    set: Option<Value>,
    /// Both by ordinal.
    pub(super) pods: Vec<Option<Value>>,
    pub(super) seats: Vec<Seat>,
    /// As the leader's agent has just reported it.
    pub(super) backup: Option<BackupStatus>,
    restore: Option<&'a Restore>,
    pub(super) notices: Vec<Notice>,
}

pub(super) struct Outcome {
    pub(super) step: Step,
    /// Why the step did not succeed.
    pub(super) failure: Option<String>,
    /// What the spec asks for, and was not written.
    pub(super) held_back: Option<Obstacle>,
    pub(super) look_again_in: Option<Duration>,
}

impl<'a> Tending<'a> {
    pub(super) async fn observe(
        owner: &'a Owner<'a>,
        shard: &'a Shard<'a>,
        restore: Option<&'a Restore>,
    ) -> Result<Self, Obstacle> {
        let (cluster, record_key) = (&owner.cluster, shard.part("record"));
        let release = owner.find(&id_of::<HelmRelease>(shard.key.clone())).await?;
        let set_id = id_of::<StatefulSet>(shard.key.clone());
        let set = cluster.find(&set_id).await?;
        if set
            .as_ref()
            .is_some_and(|set| set["spec"]["selector"]["matchLabels"] != json!(shard.labels()))
        {
            return Err(name_in_use(&set_id));
        }
        let stored = owner.find(&id_of::<ConfigMap>(record_key.clone())).await?.unwrap_or_default();
        let record = match stored.is_null() {
            true => Record::default(),
            false => serde_json::from_str(text(&stored["data"]["record"])).map_err(|error| {
                Obstacle::passing(
                    "RecordUnreadable",
                    format!("cannot read ConfigMap {record_key}: {error}"),
                )
            })?,
        };
        let listed: Vec<Value> = cluster
            .list(&Resource::PODS, &shard.key.namespace, &shard.selector(), Detail::Whole)
            .await?;
        let pod = |ordinal| {
            listed.iter().find(|pod| pod["metadata"]["name"] == shard.part(ordinal).name).cloned()
        };
        let mut pods: Vec<_> = (0..MOST_MEMBERS).map(pod).collect();
        let present = pods.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        pods.truncate(present.max(seats_needed(shard, &record)));

        let asked = pods
            .iter()
            .enumerate()
            .map(|(ordinal, pod)| survey(cluster, shard, ordinal, pod.as_ref()));
        let (seats, mut backups): (Vec<_>, Vec<_>) = join_all(asked).await.into_iter().unzip();
        let record_version = stored["metadata"]["resourceVersion"].clone();
        let restore = restore.filter(|restore| restore.shard == shard.name);
        let mut tending = Self {
            owner,
            shard,
            record,
            record_version,
            release,
            set,
            pods,
            seats,
            backup: None,
            restore,
            notices: Vec::new(),
        };
        tending.backup = tending.facts().leader().and_then(|(leader, _)| backups[leader].take());
        Ok(tending)
    }

    pub(super) fn seats_needed(&self) -> usize {
        let listed = self.facts().listed().into_iter().filter_map(|(ordinal, _)| ordinal).max();
        seats_needed(self.shard, &self.record).max(listed.map_or(0, |last| last + 1))
    }

    pub(super) fn before(&self) -> Option<&'a ShardStatus> {
        self.shard.etcd.status.as_ref()?.shards.iter().find(|it| it.name == self.shard.name)
    }

    pub(super) fn facts(&self) -> Facts<'_> {
        let seen = self.before().and_then(|it| it.revision).unwrap_or_default();
        let healthy_backup =
            self.before().and_then(|it| it.backup.as_ref()).filter(|it| it.failure.is_none());
        let recovery = self.shard.etcd.spec.recovery.as_ref();
        Facts {
            shard: self.shard,
            record: &self.record,
            seats: &self.seats,
            request: self
                .restore
                .filter(|restore| self.record.handled.as_ref() != Some(&restore.id)),
            on_quorum_loss: recovery
                .and_then(|it| it.on_quorum_loss)
                .unwrap_or(OnQuorumLoss::Manual),
            seen: seen.max(self.record.revision),
            expected: healthy_backup
                .and_then(|it| it.revision)
                .unwrap_or(seen)
                .max(self.record.revision),
            is_rolling: self.is_rolling(),
        }
    }

    /// Whether a change is on its way from the HelmRelease to the pods.
    fn is_rolling(&self) -> bool {
        let (Some(release), Some(set)) = (&self.release, &self.set) else { return true };
        let is_outdated = |pod: &Value| {
            pod["metadata"]["labels"]["controller-revision-hash"] != set["status"]["updateRevision"]
        };
        release["status"]["lastAttemptedGeneration"] != release["metadata"]["generation"]
            || set["status"]["observedGeneration"] != set["metadata"]["generation"]
            || self.pods.iter().flatten().any(is_outdated)
    }

    pub(super) async fn tend(&mut self, supplies: Option<&Supplies<'_>>, place: usize) -> Outcome {
        let held_back = match supplies {
            Some(supplies) => self.deploy(supplies, place).await.err(),
            None => None,
        };
        let step = decide::decide(&self.facts());
        self.notices.extend(report::relapse(&self.facts()));
        let notice = report::notice(&self.facts(), &step);
        let failure = self.carry_out(&step).await.err();
        self.notices.extend(notice.filter(|_| failure.is_none()));
        let look_again_in = match (&step, &failure) {
            (Step::Steady, _) => None,
            (Step::Ask { request: Request::Defragment, .. }, Some(_)) => None,
            (
                Step::Wait(
                    Wait::QuorumLost { .. }
                    | Wait::Alarm(_)
                    | Wait::RestoreFailed(_)
                    | Wait::Absent(_),
                ),
                _,
            ) => Some(LATER),
            (Step::Wait(_), _) | (_, Some(_)) => Some(SOON),
            _ => Some(AT_ONCE),
        };
        Outcome { step, failure, held_back, look_again_in }
    }

    async fn carry_out(&mut self, step: &Step) -> Result<(), String> {
        let (cluster, shard) = (&self.owner.cluster, self.shard);
        match step {
            Step::Steady | Step::Wait(_) => Ok(()),
            Step::Write(record) => self
                .write(record)
                .await
                .map_err(|error| format!("cannot write its record: {error}")),
            Step::Ask { seat, request } => ask(cluster, &shard.part(seat), request).await,
            Step::Admit { leader, seat, join } => {
                let add = Request::AddLearner { peer_url: shard.peer_url(*seat) };
                ask::<()>(cluster, &shard.part(leader), &add).await?;
                ask(cluster, &shard.part(seat), &Request::Order(join.clone())).await
            }
        }
    }

    async fn write(&mut self, record: &Record) -> Result<(), cluster::Error> {
        let key = self.shard.part("record");
        let data = json!({ "record": json!(record).to_string(), "leastTimeline": record.least_timeline().to_string() });
        let body = json!({ "metadata": { "resourceVersion": self.record_version }, "data": data });
        let object = self.owner.object(&id_of::<ConfigMap>(key.clone()), body);
        self.record_version =
            self.owner.cluster.put(&Resource::CONFIG_MAPS, &key, &object).await?.into();
        self.record.clone_from(record);
        Ok(())
    }

    pub(super) fn notify(&mut self, severity: Severity, reason: &str, message: String) {
        self.notices.push(Notice::new(severity, reason, message));
    }
}

/// A member is removed from etcd before its pod goes.
fn seats_needed(shard: &Shard, record: &Record) -> usize {
    record
        .members
        .keys()
        .map(|ordinal| ordinal + 1)
        .fold(shard.replicas, usize::max)
        .min(MOST_MEMBERS)
}

async fn survey(
    cluster: &cluster::Cluster,
    shard: &Shard<'_>,
    ordinal: usize,
    pod: Option<&Value>,
) -> (Seat, Option<BackupStatus>) {
    let Some(pod) = pod else { return (Seat::Absent("there is no such pod".to_owned()), None) };
    if !items(&pod["status"]["containerStatuses"])
        .iter()
        .any(|it| it["state"]["running"].is_object())
    {
        return (Seat::Absent(pod_trouble(pod).unwrap_or("it does not run yet".to_owned())), None);
    } else if pod["metadata"]["deletionTimestamp"].is_string() {
        return (Seat::Silent("it is being deleted".to_owned()), None);
    }
    match ask(cluster, &shard.part(ordinal), &Request::Report).await {
        Ok(Report { state, backup }) => (Seat::Answered(state), backup),
        Err(why) => (Seat::Silent(format!("its agent does not answer: {why}")), None),
    }
}
