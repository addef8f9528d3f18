//! One shard in one pass: gather the facts, and carry out the step that they call for.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::ConfigMap;
use pawl_agent_protocol::Request;
use pawl_agent_protocol::schedule::delta_period;
use pawl_api::etcd::{BackupStatus, OnQuorumLoss, ShardStatus};
use pawl_api::helm::HelmRelease;
use pawl_base::ReconcileError;
use pawl_cluster::pod::Pod;
use pawl_cluster::{Detail, Resource, text};
use pawl_controller::{Event, Severity};
use serde_json::{Value, json};

use super::agents::{AskError, Background, ask};
use super::checks::LastCheck;
use super::decide::{self, Facts, MemberView, Step, Wait};
use super::deploy::ShardInputs;
use super::layout::{self, MOST_MEMBERS, Shard};
use super::memory::ShardState;
use super::owned::{Owner, id_of, name_in_use};
use super::record::{Record, Restore};
use super::survey::{AgentReport, no_pod, survey};
use super::{backup, report};

const AT_ONCE: Duration = Duration::from_millis(50);
const SOON: Duration = Duration::from_secs(1);
const LATER: Duration = Duration::from_secs(5);
const TIME_TO_CATCH_UP: jiff::SignedDuration = jiff::SignedDuration::from_mins(3);
/// How long a pass waits for a background request before leaving it to a later pass.
pub(crate) const TIME_IN_PASS: Duration = Duration::from_secs(1);

pub(crate) struct ShardPass<'a> {
    pub(crate) owner: &'a Owner<'a>,
    pub(crate) shard: &'a Shard<'a>,
    pub(crate) memory: &'a mut ShardState,
    pub(crate) record: Record,
    /// The resourceVersion of the record's ConfigMap, so that a write based on a stale record fails.
    record_version: Value,
    pub(crate) release: Option<Value>,
    pub(crate) set: Option<Value>,
    asked_at: Instant,
    /// `pods` and `views` are indexed by ordinal.
    pub(crate) pods: Vec<Option<Pod>>,
    pub(crate) views: Vec<MemberView>,
    /// The features of each agent, by ordinal; `None` if it has not answered.
    pub(crate) features: Vec<Option<Vec<String>>>,
    /// The claims that are still on the old storage, by ordinal.
    pub(crate) outdated_claims: BTreeMap<usize, Value>,
    /// The backup status that the leader's agent reported in this pass.
    pub(crate) backup: Option<BackupStatus>,
    /// A pod has the liveness probe, but its agent is too old to answer it.
    pub(crate) is_probing_old_agent: bool,
    /// A change of version is waiting for its snapshot.
    pub(crate) awaits_snapshot: bool,
    restore: Option<&'a Restore>,
    pub(crate) events: Vec<Event>,
}

pub(crate) struct Outcome {
    pub(crate) step: Step,
    /// Why the step did not succeed.
    pub(crate) failure: Option<String>,
    /// Why part of the spec was not applied.
    pub(crate) held_back: Option<ReconcileError>,
    pub(crate) look_again_in: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
enum StepError {
    #[error("cannot write its record: {0}")]
    Record(pawl_cluster::Error),
    #[error(transparent)]
    Cluster(pawl_cluster::Error),
    #[error(transparent)]
    Agent(AskError),
}

impl<'a> ShardPass<'a> {
    pub(crate) async fn observe(
        owner: &'a Owner<'a>,
        shard: &'a Shard<'a>,
        memory: &'a mut ShardState,
        restore: Option<&'a Restore>,
    ) -> Result<Self, ReconcileError> {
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
                ReconcileError::transient(
                    "RecordUnreadable",
                    format!("cannot read ConfigMap {record_key}: {error}"),
                )
            })?,
        };
        let listed: Vec<Pod> = cluster
            .list(&Resource::PODS, &shard.key.namespace, &shard.selector(), Detail::Whole)
            .await?;
        let pod =
            |ordinal| listed.iter().find(|pod| pod.name() == shard.part(ordinal).name).cloned();
        let mut pods: Vec<_> = (0..MOST_MEMBERS).map(pod).collect();
        let present = pods.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        pods.truncate(present.max(members_needed(shard, &record)));

        let asked_at = Instant::now();
        let (views, mut heard): (Vec<_>, Vec<_>) =
            survey(cluster, shard, &pods).await.into_iter().unzip();
        let is_probing_old_agent = pods.iter().zip(&heard).any(|(pod, heard)| {
            heard.as_ref().is_some_and(|it| it.is_old_agent)
                && pod.as_ref().is_some_and(|it| {
                    it.spec.containers.first().is_some_and(|it| it.liveness_probe.is_some())
                })
        });
        let record_version = stored["metadata"]["resourceVersion"].clone();
        let restore = restore.filter(|restore| restore.shard == shard.name);
        let mut pass = Self {
            owner,
            shard,
            memory,
            record,
            record_version,
            release,
            set,
            asked_at,
            pods,
            views,
            features: heard.iter().map(|it| Some(it.as_ref()?.features.clone())).collect(),
            outdated_claims: BTreeMap::new(),
            backup: None,
            is_probing_old_agent,
            awaits_snapshot: false,
            restore,
            events: Vec::new(),
        };
        let leader = pass.facts().leader().map(|(leader, _)| leader);
        let rehearsals: Vec<_> =
            heard.iter().flatten().flat_map(|it| it.rehearsal.clone()).collect();
        if let Some((leader, heard)) = leader.and_then(|it| Some((it, heard[it].take()?))) {
            pass.backup = pass.check_backup(leader, heard).await;
            pass.rehearse(leader, &rehearsals).await;
        }
        let activity =
            pass.facts().activity(match pass.backup.as_ref().is_some_and(backup::is_current) {
                true => LastCheck::BackupCurrent,
                false => LastCheck::BackupNotCurrent,
            });
        pass.memory.checks.note(activity, asked_at, Instant::now());
        Ok(pass)
    }

    async fn check_backup(&mut self, leader: usize, heard: AgentReport) -> Option<BackupStatus> {
        let mut reported = heard.backup.filter(|_| self.shard.is_backed_up())?;
        let (before, period) =
            (self.backup_before(), delta_period(self.shard.etcd.spec.backup.as_ref()));
        let mut failure = backup::overdue(&reported, before, period, heard.at);
        if let (true, Some(timeline), Some(saved)) =
            (heard.is_old_agent, self.record.timeline, reported.revision)
        {
            let audit = self.memory.audits.advance(
                &self.owner.cluster,
                self.shard.part(leader),
                timeline,
                saved,
            );
            failure = failure.or(audit.await);
        }
        reported.failure = self.why_not_encrypted(leader).or(reported.failure).or(failure);
        Some(reported)
    }

    pub(crate) fn members_needed(&self) -> usize {
        let listed = self.facts().listed().into_iter().filter_map(|(ordinal, _)| ordinal).max();
        members_needed(self.shard, &self.record).max(listed.map_or(0, |last| last + 1))
    }

    pub(crate) fn before(&self) -> Option<&'a ShardStatus> {
        self.shard.etcd.status.as_ref()?.shards.iter().find(|it| it.name == self.shard.name)
    }

    /// The backup status from the last pass, unless it belongs to another timeline.
    pub(crate) fn backup_before(&self) -> Option<&'a BackupStatus> {
        let timeline = self.record.timeline.map(String::from);
        self.before().filter(|it| it.timeline == timeline)?.backup.as_ref()
    }

    pub(crate) fn facts(&self) -> Facts<'_> {
        let seen = self.before().and_then(|it| it.revision).unwrap_or_default();
        let backup = self.before().and_then(|it| it.backup.as_ref());
        let recovery = self.shard.etcd.spec.recovery.as_ref();
        Facts {
            shard: self.shard,
            record: &self.record,
            views: &self.views,
            request: self
                .restore
                .filter(|restore| self.record.handled.as_ref() != Some(&restore.id)),
            on_quorum_loss: recovery
                .and_then(|it| it.on_quorum_loss)
                .unwrap_or(OnQuorumLoss::Manual),
            seen: seen.max(self.record.revision),
            published: self.before().and_then(|it| it.timeline.as_ref()?.parse().ok()),
            last_check: self.memory.checks.last(),
            is_backup_failing: backup.is_some_and(|it| it.failure.is_some()),
            is_rolling: self.awaits_snapshot || self.is_rolling(),
            yet_to_move: self.outdated_claims.keys().copied().collect(),
            unplaced: (0..self.pods.len()).filter(|ordinal| self.is_unplaced(*ordinal)).collect(),
            is_time_to_defragment: layout::defragmentation_window(self.shard.etcd)
                .is_ok_and(|window| window.is_none_or(|it| it.contains(Timestamp::now()))),
        }
    }

    /// Whether an EmptyDir member has no scheduled pod, and so no data. During a move its data may still be on a claim.
    fn is_unplaced(&self, ordinal: usize) -> bool {
        let is_on_empty_dir = self.shard.is_ephemeral()
            && !self.record.is_moving
            && self.set.as_ref().is_some_and(|set| set["spec"]["volumeClaimTemplates"].is_null());
        is_on_empty_dir && self.pods[ordinal].as_ref().is_none_or(|it| it.spec.node_name.is_none())
    }

    /// Whether a change is on its way from the HelmRelease to the pods.
    pub(crate) fn is_rolling(&self) -> bool {
        let (Some(release), Some(set)) = (&self.release, &self.set) else { return true };
        let is_outdated = |pod: &Pod| pod.revision() != set["status"]["updateRevision"].as_str();
        release["status"]["lastAttemptedGeneration"] != release["metadata"]["generation"]
            || set["status"]["observedGeneration"] != set["metadata"]["generation"]
            || self.pods.iter().flatten().any(is_outdated)
    }

    pub(crate) async fn reconcile(
        &mut self,
        inputs: Option<&ShardInputs<'_>>,
        place: usize,
    ) -> Outcome {
        let held_back = match inputs {
            Some(inputs) => self.deploy(inputs, place).await.err(),
            None => super::settings::stop_plain_uploads(self.owner, self.shard).await.err(),
        };
        let step = decide::decide(&self.facts());
        self.events.extend(report::revision_regression(&self.facts()));
        let step = match self.memory.defragmentation {
            Some((ordinal, _)) => decide::beside_defragmentation(&self.facts(), step, ordinal),
            None => step,
        };
        if let Some(postponed) = self.memory.repeats.postponed(&step, Instant::now()) {
            let look_again_in = Some(postponed.by.min(LATER));
            return Outcome { step, failure: postponed.failure, held_back, look_again_in };
        }
        let event = report::event(&self.facts(), &step);
        let Some(result) = self.carry_out(&step).await else {
            return Outcome { step, failure: None, held_back, look_again_in: Some(SOON) };
        };
        let failure = result.err().map(|error| error.to_string());
        if !matches!(step, Step::Steady | Step::Wait(_)) {
            self.memory.repeats.note(&step, failure.clone(), Instant::now());
        }
        self.events.extend(event.filter(|_| failure.is_none()));
        let look_again_in = match (&step, &failure) {
            (Step::Steady, _) => self
                .has_just_fallen_behind()
                .then(|| SOON.saturating_sub(self.asked_at.elapsed()).max(AT_ONCE)),
            (
                Step::Wait(
                    Wait::QuorumLost { .. }
                    | Wait::Alarm(_)
                    | Wait::RestoreFailed(_)
                    | Wait::LossUnknown(_)
                    | Wait::Refused(_)
                    | Wait::Absent(_),
                ),
                _,
            ) => Some(LATER),
            (Step::Wait(_), _) | (_, Some(_)) => Some(SOON),
            _ => Some(AT_ONCE),
        };
        Outcome { step, failure, held_back, look_again_in }
    }

    /// Whether the backup fell behind recently. It is then polled faster, since no restore is automatic while it lags.
    fn has_just_fallen_behind(&self) -> bool {
        let behind = self.backup.as_ref().filter(|it| !backup::is_current(it));
        let since = behind.and_then(|it| it.current_at.as_ref());
        since.is_some_and(|since| Timestamp::now().duration_since(since.0) < TIME_TO_CATCH_UP)
    }

    /// `None` while the step goes on in the background.
    async fn carry_out(&mut self, step: &Step) -> Option<Result<(), StepError>> {
        let (cluster, shard) = (&self.owner.cluster, self.shard);
        Some(match step {
            Step::Steady | Step::Wait(_) => Ok(()),
            Step::Write(record) => self.write(record).await.map_err(StepError::Record),
            Step::Ask { ordinal, request: Request::Defragment } => {
                let ask = || {
                    (*ordinal, Background::ask(cluster, shard.part(ordinal), Request::Defragment))
                };
                let (_, running) = self.memory.defragmentation.get_or_insert_with(ask);
                let answer = running.answer(TIME_IN_PASS).await?;
                self.memory.defragmentation = None;
                answer.map_err(StepError::Agent)
            }
            Step::Ask { ordinal, request } => {
                ask(cluster, &shard.part(ordinal), request).await.map_err(StepError::Agent)
            }
            Step::Admit { leader, ordinal, join } => {
                let add = Request::AddLearner { peer_url: shard.peer_url(*ordinal) };
                match ask(cluster, &shard.part(leader), &add).await {
                    Ok(()) => {
                        ask(cluster, &shard.part(ordinal), &Request::Order(join.clone())).await
                    }
                    refused => refused,
                }
                .map_err(StepError::Agent)
            }
            Step::ReplacePod(ordinal) => {
                self.delete_pod(*ordinal).await.map_err(StepError::Cluster)
            }
            Step::ReplaceVolume(ordinal) => {
                self.replace_volume(*ordinal).await.map_err(StepError::Cluster)
            }
        })
    }

    pub(crate) async fn write(&mut self, record: &Record) -> Result<(), pawl_cluster::Error> {
        let key = self.shard.part("record");
        let data = json!({ "record": json!(record).to_string(), "leastTimeline": record.least_timeline().to_string() });
        let body = json!({ "metadata": { "resourceVersion": self.record_version }, "data": data });
        let object = self.owner.object(&id_of::<ConfigMap>(key.clone()), body);
        self.record_version =
            self.owner.cluster.put(&Resource::CONFIG_MAPS, &key, &object).await?.into();
        self.record.clone_from(record);
        // A move can raise the number of members beyond the pods that this pass has observed.
        let count = self.views.len().max(members_needed(self.shard, record));
        self.pods.resize(count, None);
        self.views.resize(count, no_pod());
        Ok(())
    }

    pub(crate) fn notify(&mut self, severity: Severity, reason: &str, message: String) {
        self.events.push(Event::new(severity, reason, message));
    }
}

/// How many pods the shard needs. Recorded members count, since a member must leave etcd before its pod is deleted.
fn members_needed(shard: &Shard, record: &Record) -> usize {
    record
        .members
        .keys()
        .map(|ordinal| ordinal + 1)
        .fold(record.replicas(shard), usize::max)
        .min(MOST_MEMBERS)
}
