//! Decides when a restore is rehearsed, and by which member. The only state is in the status.

use jiff::{SignedDuration, Timestamp};
use pawl_agent_protocol::schedule::{next_after, parse_schedule};
use pawl_agent_protocol::{Feature, Rehearsing, Request, store_address};
use pawl_api::etcd::{Backup, BackupStatus, Rehearsal, RehearsalResult};
use pawl_api::meta::{Time, whole_seconds};

use super::agents::ask;
use super::backup::is_current;
use super::shard_pass::ShardPass;

/// The default interval. It counts from the last rehearsal, so that clusters do not all rehearse at once.
const DAILY: SignedDuration = SignedDuration::from_hours(24);
/// The retry delay after a rehearsal that did not verify the backup or never ended.
const AGAIN_AFTER: SignedDuration = SignedDuration::from_hours(1);
/// Long enough for one interrupted rehearsal and its retry.
const OVERDUE_AFTER: SignedDuration = SignedDuration::from_hours(2);

/// What rehearsals say of the store that the spec names.
#[derive(Debug, PartialEq)]
pub(crate) enum RehearsalState<'a> {
    Ended { began: Timestamp, result: RehearsalResult, message: &'a str },
    Awaited { due: Timestamp },
    Overdue { due: Timestamp },
}

/// A success counts until the next rehearsal is overdue, and a failure until the next success.
pub(crate) fn rehearsal_state<'a>(
    spec: &Backup,
    status: Option<&'a BackupStatus>,
    created: Timestamp,
    now: Timestamp,
) -> RehearsalState<'a> {
    let last = status.and_then(|it| it.rehearsal.as_ref());
    let began = last.and_then(|it| it.began_at.as_ref()).map_or(created, |it| it.0);
    let due = scheduled_after(spec, began);
    let is_overdue = now.duration_since(due) > OVERDUE_AFTER;
    match last.filter(|it| it.store == Some(store_address(&spec.store))) {
        Some(last) if last.result != RehearsalResult::Verified || !is_overdue => {
            RehearsalState::Ended { began, result: last.result, message: &last.message }
        }
        _ if is_overdue => RehearsalState::Overdue { due },
        _ => RehearsalState::Awaited { due },
    }
}

/// The next scheduled rehearsal after `time`.
fn scheduled_after(spec: &Backup, time: Timestamp) -> Timestamp {
    match spec.verify_schedule.as_deref().map(parse_schedule) {
        None => time.saturating_add(DAILY).unwrap_or(Timestamp::MAX),
        Some(schedule) => schedule.map_or(Timestamp::MAX, |it| next_after(&it, time)),
    }
}

fn due(spec: &Backup, status: &BackupStatus, created: Timestamp) -> Timestamp {
    let Some(Time(began)) = status.rehearsal_began_at else {
        return scheduled_after(spec, created);
    };
    let has_verified = |it: &Rehearsal| {
        it.began_at == status.rehearsal_began_at && it.result == RehearsalResult::Verified
    };
    match status.rehearsal.as_ref().is_some_and(has_verified) {
        true => scheduled_after(spec, began),
        false => {
            scheduled_after(spec, began).min(began.saturating_add(AGAIN_AFTER).unwrap_or(began))
        }
    }
}

/// Copies the latest rehearsal's result from the agents' reports into `status`. Returns it if it is new.
fn take_result(status: &mut BackupStatus, heard: &[Rehearsing]) -> Option<RehearsalResult> {
    let ended = heard.iter().find_map(|it| match it {
        Rehearsing::Ended(ended) if ended.began_at == status.rehearsal_began_at => Some(ended),
        _ => None,
    })?;
    let last = status.rehearsal.as_ref();
    // A skipped rehearsal must not hide an earlier failure.
    let hides_failure = ended.result == RehearsalResult::Skipped
        && last.is_some_and(|last| {
            last.result == RehearsalResult::Failed && last.store == ended.store
        });
    if hides_failure || last == Some(ended) {
        return None;
    }
    status.rehearsal = Some(ended.clone());
    Some(ended.result)
}

impl ShardPass<'_> {
    pub(crate) fn created_at(&self) -> Timestamp {
        self.shard.etcd.metadata.creation_timestamp.as_ref().map_or(Timestamp::MIN, |time| time.0)
    }

    /// Adds what is known of rehearsals to the leader's report, and begins one if it is due.
    pub(crate) async fn rehearse(&mut self, leader: usize, heard: &[Rehearsing]) {
        let (Some(spec), Some(mut status)) = (&self.shard.etcd.spec.backup, self.backup.take())
        else {
            return;
        };
        if let Some(before) = self.backup_before() {
            status.rehearsal_began_at.clone_from(&before.rehearsal_began_at);
            status.rehearsal.clone_from(&before.rehearsal);
        }
        let (cluster, now) = (self.owner.cluster.clone(), whole_seconds(Timestamp::now()));
        if take_result(&mut status, heard) == Some(RehearsalResult::Failed) {
            // A new snapshot replaces damaged objects, and an idle cluster takes none by itself. A failure shows in
            // BackedUp.
            let pod = self.shard.part(leader);
            tokio::spawn(async move { ask::<String>(&cluster, &pod, &Request::Snapshot).await });
        } else if due(spec, &status, self.created_at()) <= now.0
            && is_current(&status)
            && !heard.contains(&Rehearsing::Running)
            && let Some(ordinal) = self.rehearser(leader)
            && ask::<()>(&cluster, &self.shard.part(ordinal), &Request::Rehearse { at: now.0 })
                .await
                .is_ok()
        {
            status.rehearsal_began_at = Some(now);
        }
        self.backup = Some(status);
    }

    /// The member to rehearse on, a follower if there is one. `None` during a rollout or while a member is unhealthy.
    fn rehearser(&self, leader: usize) -> Option<usize> {
        let facts = self.facts();
        let is_healthy =
            |ordinal| facts.etcd_status(ordinal).is_some_and(|pulse| !pulse.peers.is_empty());
        let is_calm = !facts.is_rolling && (0..self.views.len()).all(is_healthy);
        Some((leader + 1) % self.views.len())
            .filter(|it| is_calm && !self.lacks(*it, Feature::Rehearsals))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use RehearsalResult::{Failed, Skipped, Verified};

    fn at(time: &str) -> Timestamp {
        format!("2030-01-{time}:00Z").parse().unwrap()
    }

    fn ended(time: &str, result: RehearsalResult) -> Rehearsal {
        let mut ended = Rehearsal::default();
        (ended.began_at, ended.result) = (Some(Time(at(time))), result);
        ended
    }

    fn status(began: Option<&str>, last: Option<Rehearsal>) -> BackupStatus {
        let mut status = BackupStatus::default();
        (status.rehearsal_began_at, status.rehearsal) = (began.map(|it| Time(at(it))), last);
        status
    }

    #[test]
    fn a_rehearsal_is_due_daily_or_by_the_schedule_and_sooner_after_one_that_did_not_verify() {
        let began = Some("05T10:00");
        for (schedule, began, last, expected) in [
            (None, None, None, "02T07:30"),
            (Some("0 3 * * *"), None, None, "02T03:00"),
            (None, began, Some(ended("05T10:00", Verified)), "06T10:00"),
            (Some("0 10 * * *"), began, Some(ended("05T10:00", Verified)), "06T10:00"),
            (None, began, Some(ended("05T10:00", Failed)), "05T11:00"),
            (None, began, Some(ended("05T10:00", Skipped)), "05T11:00"),
            (None, began, Some(ended("04T10:00", Verified)), "05T11:00"),
            (Some("*/5 * * * *"), began, None, "05T10:05"),
        ] {
            let mut spec = Backup::default();
            spec.verify_schedule = schedule.map(str::to_owned);
            let status = status(began, last);
            assert_eq!(
                due(&spec, &status, at("01T07:30")),
                at(expected),
                "{schedule:?} {status:?}"
            );
        }
    }

    #[test]
    fn a_result_counts_for_its_own_store_and_a_rehearsal_that_never_ends_is_overdue() {
        let mut spec = Backup::default();
        (spec.store.url, spec.store.endpoint) =
            ("s3://a/".to_owned(), Some("http://here".to_owned()));
        let (here, began, due) = ("s3://a at http://here", at("05T10:00"), at("06T10:00"));
        let stands = |result| RehearsalState::Ended { began, result, message: "" };
        for (last, now, expected) in [
            (None, "02T09:30", RehearsalState::Awaited { due: at("02T07:30") }),
            (None, "02T09:31", RehearsalState::Overdue { due: at("02T07:30") }),
            (Some((Verified, here)), "06T12:00", stands(Verified)),
            (Some((Verified, here)), "06T12:01", RehearsalState::Overdue { due }),
            (Some((Failed, here)), "09T00:00", stands(Failed)),
            (Some((Skipped, here)), "09T00:00", stands(Skipped)),
            (
                Some((Verified, "s3://b at http://here")),
                "05T11:00",
                RehearsalState::Awaited { due },
            ),
            (Some((Failed, "s3://a")), "05T11:00", RehearsalState::Awaited { due }),
            (Some((Verified, "s3://a")), "09T00:00", RehearsalState::Overdue { due }),
        ] {
            let last = last.map(|(result, store)| {
                let mut last = ended("05T10:00", result);
                last.store = Some(store.to_owned());
                last
            });
            let status = status(Some("05T10:00"), last);
            assert_eq!(
                rehearsal_state(&spec, Some(&status), at("01T07:30"), at(now)),
                expected,
                "{status:?}"
            );
        }
    }

    #[test]
    fn a_failure_in_another_store_hides_nothing() {
        let mut status = status(Some("05T10:00"), Some(ended("04T10:00", Failed)));
        let mut skipped = ended("05T10:00", Skipped);
        skipped.store = Some("s3://new".to_owned());
        assert_eq!(take_result(&mut status, &[Rehearsing::Ended(skipped)]), Some(Skipped));
    }

    #[test]
    fn only_the_last_rehearsal_counts_and_once_and_a_skipped_one_hides_no_failure() {
        for (before, (time, result), expected) in [
            (Verified, ("05T10:00", Failed), Some(Failed)),
            (Verified, ("05T10:00", Skipped), Some(Skipped)),
            (Failed, ("05T10:00", Verified), Some(Verified)),
            (Failed, ("05T10:00", Skipped), None),
            (Failed, ("03T10:00", Verified), None),
        ] {
            let mut status = status(Some("05T10:00"), Some(ended("04T10:00", before)));
            let heard = [Rehearsing::Running, Rehearsing::Ended(ended(time, result))];
            assert_eq!([(); 2].map(|()| take_result(&mut status, &heard)), [expected, None]);
            assert_eq!(status.rehearsal.unwrap().result, expected.unwrap_or(before));
        }
    }
}
