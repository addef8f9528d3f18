//! Judges the backup status that the leader's agent reports, taking its age into account.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use pawl_agent_protocol::plan::restores_to;
use pawl_agent_protocol::{Entry, Request, Timeline};
use pawl_api::Key;
use pawl_api::etcd::BackupStatus;
use pawl_cluster::Cluster;

use super::agents::Background;

/// Slack on top of the delta period. With a check every 5 s, a stall at the default period shows within 20 s.
const LONGEST_DELAY: Duration = Duration::from_secs(7);
const LEAST_PATIENCE: Duration = Duration::from_secs(12);
/// Extra time for a new backup writer, which first lists the whole store.
const TIME_TO_BEGIN: Duration = Duration::from_secs(45);
const BETWEEN_AUDITS: Duration = Duration::from_secs(60);
const LONGEST_AUDIT: Duration = Duration::from_secs(45);

/// Whether the agent reports a working backup that it has just confirmed to be up to date.
pub(crate) fn is_current(reported: &BackupStatus) -> bool {
    reported.failure.is_none() && reported.current_at.is_some()
}

/// A failure message if nothing has been saved for too long. `now` is by the writer's clock, if that is known.
pub(crate) fn overdue(
    reported: &BackupStatus,
    before: Option<&BackupStatus>,
    period: Duration,
    now: Timestamp,
) -> Option<String> {
    let (since, patience) = match &reported.current_at {
        Some(time) => (time.0, period.saturating_add(LONGEST_DELAY).max(LEAST_PATIENCE)),
        None => (before?.current_at.as_ref()?.0, period.saturating_add(TIME_TO_BEGIN)),
    };
    let age = Duration::try_from(now.duration_since(since)).ok()?;
    (age > patience).then(|| format!("nothing has been saved since {since}"))
}

/// Checks the backup for lost objects on behalf of old agents, which never list the store again by themselves.
#[derive(Default)]
pub(crate) struct Audits {
    began: Option<Instant>,
    /// The listing in progress, with the timeline and revision that the backup had to reach when it began.
    running: Option<(Timeline, i64, Background<Vec<Entry>>)>,
    failure: Option<(Timeline, String)>,
}

impl Audits {
    /// Starts or polls an audit. Returns the failure that the last finished audit of this timeline found.
    pub(crate) async fn advance(
        &mut self,
        cluster: &Cluster,
        writer: Key,
        timeline: Timeline,
        saved: i64,
    ) -> Option<String> {
        let has_run_for = |time| self.began.is_none_or(|began| began.elapsed() > time);
        if let Some((timeline, saved, listing)) = &mut self.running {
            let failure = match listing.answer(Duration::ZERO).await {
                Some(Ok(entries)) if restores_to(&entries, *timeline, *saved) => Some(None),
                Some(Ok(_)) => Some(Some(
                    "the store has lost objects that a restore needs; `pawl etcd snapshot` mends that"
                        .to_owned(),
                )),
                Some(Err(why)) => Some(Some(why.to_string())),
                None => has_run_for(LONGEST_AUDIT)
                    .then(|| Some("the store cannot be listed in time".to_owned())),
            };
            if let Some(failure) = failure {
                self.failure = failure.map(|why| (*timeline, why));
                self.running = None;
            }
        } else if has_run_for(BETWEEN_AUDITS) {
            self.began = Some(Instant::now());
            self.running = Some((timeline, saved, Background::ask(cluster, writer, Request::List)));
        }
        self.failure.clone().filter(|(of, _)| *of == timeline).map(|(_, why)| why)
    }
}

#[cfg(test)]
mod tests {
    use pawl_api::meta::Time;

    use super::*;

    #[test]
    fn a_backup_is_overdue_soon_after_its_period_and_a_new_writer_gets_longer() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let (new, mut saved) = (BackupStatus::default(), BackupStatus::default());
        saved.current_at = Some(Time(at(100)));
        for (reported, period, last_good) in
            [(&saved, 1, 112), (&saved, 5, 112), (&saved, 60, 167), (&new, 5, 150)]
        {
            let is_overdue = |now| {
                overdue(reported, Some(&saved), Duration::from_secs(period), at(now)).is_some()
            };
            assert_eq!([90, last_good, last_good + 1].map(is_overdue), [false, false, true]);
        }
    }
}
