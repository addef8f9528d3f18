//! What a shard's conditions say, and what they tell the person on call to do.

use jiff::Timestamp;
use pawl_agent_protocol::Feature;
use pawl_api::etcd::{Backup, RehearsalResult, ShardStatus};
use pawl_api::meta::ConditionStatus::{False, True, Unknown};
use pawl_cluster::pod::Pod;
use pawl_cluster::{condition, text};

use super::members::member;
use super::steps::doing;
use super::{HEALTHY, PROGRESSING, RESTORE_FAILED, UNCHECKED, Verdict};
use crate::backup::is_current;
use crate::checks::LONGEST_UNOBSERVED;
use crate::decide::{Doubt, MemberView, Step, Wait};
use crate::features::{ADVICE, AGENT_TOO_OLD};
use crate::rehearsals::{RehearsalState, rehearsal_state};
use crate::shard_pass::{Outcome, ShardPass};

pub(super) fn judge(pass: &ShardPass, Outcome { step, failure, .. }: &Outcome) -> Verdict {
    let (shard, facts) = (pass.shard, pass.facts());
    let (pod, command) = (
        |ordinal: usize| shard.part(ordinal).name,
        format!("pawl etcd restore {}", shard.as_arguments()),
    );
    let about = |ordinal: usize| {
        format!("{}: {}", pod(ordinal), member(&facts, ordinal).message.unwrap_or("it runs".into()))
    };
    let working = |message| Verdict(Unknown, PROGRESSING, message);
    let release = pass.release.clone().unwrap_or_default();
    let is_of_generation = |found: &&serde_json::Value| {
        found["observedGeneration"] == release["metadata"]["generation"]
    };
    let release_is = |status| {
        condition(&release, "Ready", status).filter(is_of_generation).map(|it| text(&it["message"]))
    };
    let is_whole = pass.record.members.len() >= shard.replicas && pass.record.in_doubt.is_none();
    // The client Service leads only to pods that are Ready.
    let unready = pass
        .pods
        .iter()
        .take(shard.replicas)
        .position(|it| !it.as_ref().is_some_and(Pod::is_ready));
    let verdict = match step {
        Step::Steady if release_is("True").is_some() => match unready {
            Some(ordinal) => working(format!("Waiting for the pod {} to be Ready", pod(ordinal))),
            None => Verdict(True, HEALTHY, format!("{} member(s) are healthy", shard.replicas)),
        },
        Step::Steady | Step::Wait(Wait::Rollout) if pass.awaits_snapshot => {
            working("Taking a snapshot before the change of version".to_owned())
        }
        Step::Wait(Wait::Rollout) if facts.record.is_moving => {
            working("Moving the members to other storage".to_owned())
        }
        Step::Steady | Step::Wait(Wait::Rollout) => working("Rolling out a change".to_owned()),
        Step::Wait(Wait::Member(ordinal))
            if is_whole
                && pass.record.intent.is_none()
                && (!(facts.is_rolling || facts.record.is_moving)
                    || pass.pods[*ordinal].as_ref().and_then(Pod::problem).is_some()) =>
        {
            Verdict(False, "Degraded", about(*ordinal))
        }
        Step::Wait(Wait::Member(ordinal))
            if matches!(facts.views[*ordinal], MemberView::Stranded(_)) =>
        {
            let reason =
                if facts.record.intent.is_some() { "WaitingForMember" } else { "Degraded" };
            Verdict(False, reason, about(*ordinal))
        }
        Step::Wait(Wait::Member(ordinal)) => working(format!("Waiting for {}", about(*ordinal))),
        Step::Wait(Wait::Building(ordinal)) => working(about(*ordinal)),
        Step::Wait(Wait::Absent(ordinal)) => {
            let message = format!(
                "The restore waits for {}. Its volume may hold the newest data; `{command} --accept-loss` does without",
                about(*ordinal)
            );
            Verdict(False, "WaitingForMember", message)
        }
        Step::Wait(Wait::RestoreFailed(why))
            if why.contains("would be lost") && pass.record.timeline.is_some() =>
        {
            Verdict(
                False,
                RESTORE_FAILED,
                format!("Stopped: {why}. `{command} --accept-loss` goes on without them"),
            )
        }
        Step::Wait(Wait::RestoreFailed(why)) if why.to_lowercase().contains("no space left") => {
            Verdict(
                False,
                RESTORE_FAILED,
                format!(
                    "Cannot start: {why}. Grow the volume, or run `pawl etcd tidy {}`",
                    shard.as_arguments()
                ),
            )
        }
        Step::Wait(Wait::RestoreFailed(why)) => {
            Verdict(False, RESTORE_FAILED, format!("Cannot start: {why}"))
        }
        Step::Wait(Wait::LossUnknown(Doubt::NoRecentCheck)) => {
            let message = format!(
                "Quorum is lost for good. pawl did not see etcd in the {} s before that, so it cannot tell what a \
                 restore would lose. `{command}` says how old the backup is, and asks",
                LONGEST_UNOBSERVED.as_secs()
            );
            Verdict(False, RESTORE_FAILED, message)
        }
        Step::Wait(Wait::LossUnknown(Doubt::BackupNotCurrent)) => {
            let saved = pass.before().and_then(|it| it.backup.as_ref()?.revision);
            let message = format!(
                "Stopped: the backup was not current when the data was lost, so any writes since would be lost \
                 (etcd was last seen at revision {}, and the backup at {}). `{command} --accept-loss` goes on without them",
                facts.seen,
                saved.unwrap_or_default()
            );
            Verdict(False, RESTORE_FAILED, message)
        }
        Step::Wait(Wait::Refused(ordinal)) => {
            Verdict(False, "AccessDenied", format!("etcd refuses pawl on {}", about(*ordinal)))
        }
        Step::Wait(Wait::NoQuorum)
            if pass.before().is_some_and(|it| it.reason == PROGRESSING)
                && pass.record.members.len() == 1 =>
        {
            working(format!(
                "Waiting for {}",
                pass.record.members.keys().map(|ordinal| about(*ordinal)).collect::<String>()
            ))
        }
        Step::Wait(Wait::NoQuorum) => {
            let views: Vec<_> = (0..facts.views.len()).map(about).collect();
            Verdict(
                False,
                "NoQuorum",
                format!(
                    "There is no quorum ({}). If it cannot come back, run `{command}`",
                    views.join("; ")
                ),
            )
        }
        Step::Wait(Wait::QuorumLost { lost }) => {
            let lost: Vec<_> = lost.iter().map(|ordinal| about(*ordinal)).collect();
            Verdict(
                False,
                "QuorumLost",
                format!(
                    "Quorum is lost for good ({}). To recover, run `{command}`",
                    lost.join("; ")
                ),
            )
        }
        Step::Wait(Wait::Alarm(alarm)) if alarm == "NOSPACE" => Verdict(
            False,
            "Alarm",
            "etcd is full and takes no writes: delete keys and compact, or raise spec.quota"
                .to_owned(),
        ),
        Step::Wait(Wait::Alarm(alarm)) => {
            Verdict(False, "Alarm", format!("etcd has raised the alarm {alarm}"))
        }
        step => {
            let doing = doing(shard, &facts, step);
            working(failure.as_ref().map_or(doing.clone(), |why| format!("{doing}: {why}")))
        }
    };
    match release_is("False") {
        Some(why) if verdict.0 == Unknown => Verdict(
            False,
            "ReleaseFailed",
            format!("{}. HelmRelease {}: {why}", verdict.2, shard.key),
        ),
        _ => verdict,
    }
}

pub(super) fn judge_rehearsal(pass: &ShardPass, spec: &Backup, shard: &ShardStatus) -> Verdict {
    match rehearsal_state(spec, shard.backup.as_ref(), pass.created_at(), Timestamp::now()) {
        RehearsalState::Ended { began, result: RehearsalResult::Failed, message: why } => {
            Verdict(False, "RehearsalFailed", format!("The rehearsal of {began} failed: {why}"))
        }
        _ if (0..pass.views.len()).any(|ordinal| pass.lacks(ordinal, Feature::Rehearsals)) => {
            Verdict(
                Unknown,
                AGENT_TOO_OLD,
                format!("The agent cannot rehearse a restore. {ADVICE}"),
            )
        }
        RehearsalState::Ended { began, result: RehearsalResult::Skipped, message: why } => Verdict(
            Unknown,
            "RehearsalSkipped",
            format!("The rehearsal of {began} was skipped: {why}"),
        ),
        RehearsalState::Awaited { due } => Verdict(
            Unknown,
            PROGRESSING,
            format!("Waiting for the first rehearsal with this store, which is due at {due}"),
        ),
        RehearsalState::Overdue { due } => Verdict(
            Unknown,
            "RehearsalOverdue",
            format!(
                "A rehearsal was due at {due}. It needs a current backup, and all members healthy"
            ),
        ),
        RehearsalState::Ended { began, result: RehearsalResult::Verified, message: found } => {
            Verdict(True, "Verified", format!("The rehearsal of {began} found that {found}"))
        }
    }
}

/// The BackedUp condition. It is True only if the leader's agent has confirmed the backup in this pass.
pub(super) fn judge_backup(pass: &ShardPass, shard: &ShardStatus) -> Verdict {
    let backup = shard.backup.clone().unwrap_or_default();
    let spec = pass.shard.etcd.spec.backup.as_ref();
    let is_to_encrypt = spec.is_some_and(|it| it.store.encryption.is_some());
    match (backup.failure, backup.revision) {
        (Some(why), _) => Verdict(False, "BackupFailed", why),
        (None, None) => {
            Verdict(Unknown, PROGRESSING, "Waiting for the first full snapshot".to_owned())
        }
        (None, Some(_)) if !pass.backup.as_ref().is_some_and(is_current) => {
            Verdict(Unknown, UNCHECKED, "No leader's agent has just seen the store".to_owned())
        }
        (None, Some(_)) if is_to_encrypt && backup.encrypted_for.is_empty() => {
            Verdict(Unknown, PROGRESSING, "Waiting for a snapshot with the age keys".to_owned())
        }
        (None, Some(_)) => {
            let message = "The store has a full snapshot, and the changes since";
            match backup.retention_failure {
                Some(why) => {
                    Verdict(True, "RetentionFailed", format!("{message}. Old backups stay: {why}"))
                }
                None => Verdict(True, "Current", message.to_owned()),
            }
        }
    }
}
