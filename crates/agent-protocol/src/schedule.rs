//! When backups are due. The controller validates a schedule with the same code that the agents run.

use std::time::Duration;

use croner::Cron;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use pawl_api::etcd::Backup;

pub const DEFAULT_DELTA_PERIOD: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum InvalidSchedule {
    #[error("{0:?} is not a cron expression: {1}")]
    Syntax(String, croner::errors::CronError),
    #[error("the schedule {0:?} is never due")]
    NeverDue(String),
}

pub fn delta_period(backup: Option<&Backup>) -> Duration {
    backup
        .and_then(|backup| backup.delta_period)
        .map_or(DEFAULT_DELTA_PERIOD, pawl_api::Duration::get)
}

pub fn schedule(backup: &Backup) -> Result<Cron, InvalidSchedule> {
    parse_schedule(backup.full_schedule.as_deref().unwrap_or("0 * * * *"))
}

pub fn parse_schedule(text: &str) -> Result<Cron, InvalidSchedule> {
    let cron = text.parse().map_err(|error| InvalidSchedule::Syntax(text.to_owned(), error))?;
    match next_after(&cron, Timestamp::now()) {
        never if never == Timestamp::MAX => Err(InvalidSchedule::NeverDue(text.to_owned())),
        _ => Ok(cron),
    }
}

pub fn next_after(schedule: &Cron, time: Timestamp) -> Timestamp {
    let next = schedule.find_next_occurrence(&time.to_zoned(TimeZone::UTC), false);
    next.map_or(Timestamp::MAX, |next| next.timestamp())
}
