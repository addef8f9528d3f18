//! What a shard's conditions say, and what they tell the person on call to do.

use jiff::Timestamp;
use pawl_api::etcd::{Backup, RehearsalResult, ShardStatus};
use pawl_api::meta::ConditionStatus::{False, True, Unknown};

use super::members::member;
use super::steps::doing;
use super::{HEALTHY, PROGRESSING, RESTORE_FAILED, UNCHECKED, Verdict};
use crate::agent::protocol::Feature;
use crate::cluster::{condition, pod_trouble, text};
use crate::managed::backup::is_current;
use crate::managed::checks::LONGEST_UNOBSERVED;
use crate::managed::decide::{Doubt, Seat, Step, Wait};
use crate::managed::features::{ADVICE, AGENT_TOO_OLD};
use crate::managed::rehearsals::{Standing, standing};
use crate::managed::tend::{Outcome, Tending};

pub(super) fn judge(tending: &Tending, Outcome { step, failure, .. }: &Outcome) -> Verdict {
    let (shard, facts) = (tending.shard, tending.facts());
    let (pod, command) = (
        |seat: usize| shard.part(seat).name,
        format!("pawl etcd restore {}", shard.as_arguments()),
    );
    let about = |seat: usize| {
        format!("{}: {}", pod(seat), member(&facts, seat).message.unwrap_or("it runs".into()))
    };
    let working = |message| Verdict(Unknown, PROGRESSING, message);
    let release = tending.release.clone().unwrap_or_default();
    let is_of_generation = |found: &&serde_json::Value| {
        found["observedGeneration"] == release["metadata"]["generation"]
    };
    let release_is = |status| {
        condition(&release, "Ready", status).filter(is_of_generation).map(|it| text(&it["message"]))
    };
    let is_whole =
        tending.record.members.len() >= shard.replicas && tending.record.in_doubt.is_none();
    // The client Service leads only to pods that are Ready.
    let is_ready = |pod: &serde_json::Value| condition(pod, "Ready", "True").is_some();
    let unready =
        tending.pods.iter().take(shard.replicas).position(|it| !it.as_ref().is_some_and(is_ready));
    let verdict = match step {
        Step::Steady if release_is("True").is_some() => match unready {
            Some(seat) => working(format!("Waiting for the pod {} to be Ready", pod(seat))),
            None => Verdict(True, HEALTHY, format!("{} member(s) are healthy", shard.replicas)),
        },
        Step::Steady | Step::Wait(Wait::Rollout) if tending.awaits_snapshot => {
            working("Taking a snapshot before the change of version".to_owned())
        }
        Step::Wait(Wait::Rollout) if facts.record.is_moving => {
            working("Moving the members to other storage".to_owned())
        }
        Step::Steady | Step::Wait(Wait::Rollout) => working("Rolling out a change".to_owned()),
        Step::Wait(Wait::Member(seat))
            if is_whole
                && tending.record.intent.is_none()
                && (!(facts.is_rolling || facts.record.is_moving)
                    || tending.pods[*seat].as_ref().and_then(pod_trouble).is_some()) =>
        {
            Verdict(False, "Degraded", about(*seat))
        }
        Step::Wait(Wait::Member(seat)) if matches!(facts.seats[*seat], Seat::Stranded(_)) => {
            let reason =
                if facts.record.intent.is_some() { "WaitingForMember" } else { "Degraded" };
            Verdict(False, reason, about(*seat))
        }
        Step::Wait(Wait::Member(seat)) => working(format!("Waiting for {}", about(*seat))),
        Step::Wait(Wait::Building(seat)) => working(about(*seat)),
        Step::Wait(Wait::Absent(seat)) => {
            let message = format!(
                "The restore waits for {}. Its volume may hold the newest data; `{command} --accept-loss` does without",
                about(*seat)
            );
            Verdict(False, "WaitingForMember", message)
        }
        Step::Wait(Wait::RestoreFailed(why))
            if why.contains("would be lost") && tending.record.timeline.is_some() =>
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
            let saved = tending.before().and_then(|it| it.backup.as_ref()?.revision);
            let message = format!(
                "Stopped: the backup was not current when the data was lost, so any writes since would be lost \
                 (etcd was last seen at revision {}, and the backup at {}). `{command} --accept-loss` goes on without them",
                facts.seen,
                saved.unwrap_or_default()
            );
            Verdict(False, RESTORE_FAILED, message)
        }
        Step::Wait(Wait::Refused(seat)) => {
            Verdict(False, "AccessDenied", format!("etcd refuses pawl on {}", about(*seat)))
        }
        Step::Wait(Wait::NoQuorum)
            if tending.before().is_some_and(|it| it.reason == PROGRESSING)
                && tending.record.members.len() == 1 =>
        {
            working(format!(
                "Waiting for {}",
                tending.record.members.keys().map(|seat| about(*seat)).collect::<String>()
            ))
        }
        Step::Wait(Wait::NoQuorum) => {
            let seats: Vec<_> = (0..facts.seats.len()).map(about).collect();
            Verdict(
                False,
                "NoQuorum",
                format!(
                    "There is no quorum ({}). If it cannot come back, run `{command}`",
                    seats.join("; ")
                ),
            )
        }
        Step::Wait(Wait::QuorumLost { lost }) => {
            let lost: Vec<_> = lost.iter().map(|seat| about(*seat)).collect();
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

pub(super) fn judge_rehearsal(tending: &Tending, spec: &Backup, shard: &ShardStatus) -> Verdict {
    match standing(spec, shard.backup.as_ref(), tending.created_at(), Timestamp::now()) {
        Standing::Ended { began, result: RehearsalResult::Failed, message: why } => {
            Verdict(False, "RehearsalFailed", format!("The rehearsal of {began} failed: {why}"))
        }
        _ if (0..tending.seats.len()).any(|seat| tending.lacks(seat, Feature::Rehearsals)) => {
            Verdict(
                Unknown,
                AGENT_TOO_OLD,
                format!("The agent cannot rehearse a restore. {ADVICE}"),
            )
        }
        Standing::Ended { began, result: RehearsalResult::Skipped, message: why } => Verdict(
            Unknown,
            "RehearsalSkipped",
            format!("The rehearsal of {began} was skipped: {why}"),
        ),
        Standing::Awaited { due } => Verdict(
            Unknown,
            PROGRESSING,
            format!("Waiting for the first rehearsal with this store, which is due at {due}"),
        ),
        Standing::Overdue { due } => Verdict(
            Unknown,
            "RehearsalOverdue",
            format!(
                "A rehearsal was due at {due}. It needs a current backup, and all members healthy"
            ),
        ),
        Standing::Ended { began, result: RehearsalResult::Verified, message: found } => {
            Verdict(True, "Verified", format!("The rehearsal of {began} found that {found}"))
        }
    }
}

/// Only a report from this very pass makes it True.
pub(super) fn judge_backup(tending: &Tending, shard: &ShardStatus) -> Verdict {
    let backup = shard.backup.clone().unwrap_or_default();
    let spec = tending.shard.etcd.spec.backup.as_ref();
    let is_to_encrypt = spec.is_some_and(|it| it.store.encryption.is_some());
    match (backup.failure, backup.revision) {
        (Some(why), _) => Verdict(False, "BackupFailed", why),
        (None, None) => {
            Verdict(Unknown, PROGRESSING, "Waiting for the first full snapshot".to_owned())
        }
        (None, Some(_)) if !tending.backup.as_ref().is_some_and(is_current) => {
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
