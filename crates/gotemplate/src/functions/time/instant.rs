//! Go's `time.Time`: an instant and the zone in which it is shown.

use std::time::SystemTime;

use jiff::civil::{self, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::duration::{Duration, SECOND};
use crate::Str;

const SECONDS_PER_DAY: i64 = 86_400;
/// The calendar repeats every 400 years, which extends jiff's range of years to Go's.
const SECONDS_PER_CYCLE: i64 = 146_097 * SECONDS_PER_DAY;
const EPOCH: DateTime = civil::datetime(1970, 1, 1, 0, 0, 0, 0);
/// The start of the year 1.
const ZERO_UNIX: i64 = -62_135_596_800;

#[derive(Clone)]
pub(super) enum Zone {
    /// A zone with rules, and the name that it was asked for by.
    Rules(TimeZone, Str),
    /// Seconds east of UTC, and an abbreviation that may be empty.
    Fixed(i32, Str),
}

impl Zone {
    pub(super) fn utc() -> Self {
        Self::Fixed(0, "UTC".into())
    }

    pub(super) fn local() -> Self {
        Self::Rules(TimeZone::try_system().unwrap_or(TimeZone::UTC), "Local".into())
    }

    /// `Local`, or a zone of the system's database. Any other name means UTC, as in Sprig.
    pub(super) fn named(name: &[u8]) -> Self {
        match str::from_utf8(name) {
            Ok("Local") => Self::local(),
            Ok("" | "UTC") | Err(_) => Self::utc(),
            Ok(name) => {
                // jiff ignores case; Go does not.
                let rules = TimeZone::get(name).ok().filter(|zone| zone.iana_name() == Some(name));
                rules.map_or_else(Self::utc, |rules| Self::Rules(rules, name.into()))
            }
        }
    }

    pub(super) fn name(&self) -> &Str {
        let (Self::Rules(_, name) | Self::Fixed(_, name)) = self;
        name
    }

    pub(super) fn at(&self, unix: i64) -> Offset {
        match self {
            Self::Fixed(seconds, name) => {
                Offset { seconds: *seconds, abbreviation: name.clone(), is_dst: false }
            }
            Self::Rules(rules, _) => {
                let nearest = if unix < 0 { Timestamp::MIN } else { Timestamp::MAX };
                let info = rules.to_offset_info(Timestamp::from_second(unix).unwrap_or(nearest));
                Offset {
                    seconds: info.offset().seconds(),
                    abbreviation: info.abbreviation().into(),
                    is_dst: info.dst().is_dst(),
                }
            }
        }
    }
}

/// What a zone is at one instant.
pub(super) struct Offset {
    pub(super) seconds: i32,
    pub(super) abbreviation: Str,
    pub(super) is_dst: bool,
}

/// What clock and calendar show.
pub(super) struct Wall {
    pub(super) year: i64,
    /// Right in everything but its year.
    pub(super) civil: DateTime,
    pub(super) offset: Offset,
}

#[derive(Clone)]
pub(super) struct Time {
    unix: i64,
    nanosecond: i32,
    pub(super) zone: Zone,
    /// Go prints a reading of the monotonic clock with a time that came from `now`.
    pub(super) monotonic: Option<Duration>,
}

impl Time {
    pub(super) fn now() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self::from_nanoseconds(since_epoch.as_nanos() as i128, Zone::local())
    }

    pub(super) fn with_monotonic(self, reading: std::time::Duration) -> Self {
        Self { monotonic: Some(Duration(reading.as_nanos() as i64)), ..self }
    }

    pub(super) fn zero() -> Self {
        Self::from_unix(ZERO_UNIX)
    }

    pub(super) fn from_unix(unix: i64) -> Self {
        Self { unix, nanosecond: 0, zone: Zone::utc(), monotonic: None }
    }

    fn from_nanoseconds(nanoseconds: i128, zone: Zone) -> Self {
        let second = i128::from(SECOND);
        let (unix, nanosecond) =
            (nanoseconds.div_euclid(second) as i64, nanoseconds.rem_euclid(second) as i32);
        Self { unix, nanosecond, zone, monotonic: None }
    }

    /// The time that `zone` shows as this date and time of day. Months and days out of range carry.
    pub(super) fn from_wall([year, month, day]: [i64; 3], clock: Duration, zone: Zone) -> Self {
        let months = (i128::from(year) - 1970) * 12 + i128::from(month) - 1;
        let (cycles, months) = (months.div_euclid(400 * 12), months.rem_euclid(400 * 12));
        let first = civil::date(1970 + (months / 12) as i16, (months % 12) as i8 + 1, 1);
        let seconds = cycles * i128::from(SECONDS_PER_CYCLE)
            + i128::from(first.duration_since(EPOCH.date()).as_secs())
            + (i128::from(day) - 1) * i128::from(SECONDS_PER_DAY);
        let mut time =
            Self::from_nanoseconds(seconds * i128::from(SECOND) + i128::from(clock.0), zone);
        let offset_near = |unix: i64| time.unix.wrapping_sub(time.zone.at(unix).seconds.into());
        time.unix = offset_near(offset_near(time.unix));
        time
    }

    pub(super) fn wall(&self) -> Wall {
        let offset = self.zone.at(self.unix);
        let local = self.unix.wrapping_add(offset.seconds.into());
        let in_cycle = SignedDuration::new(local.rem_euclid(SECONDS_PER_CYCLE), self.nanosecond);
        let civil = EPOCH.saturating_add(in_cycle);
        Wall {
            year: i64::from(civil.year()) + 400 * local.div_euclid(SECONDS_PER_CYCLE),
            civil,
            offset,
        }
    }

    pub(super) fn unix(&self) -> i64 {
        self.unix
    }

    pub(super) fn unix_nanoseconds(&self) -> i128 {
        i128::from(self.unix) * i128::from(SECOND) + i128::from(self.nanosecond)
    }

    pub(super) fn in_zone(&self, zone: Zone) -> Self {
        Self { zone, monotonic: None, ..*self }
    }

    pub(super) fn add(&self, change: Duration) -> Self {
        let moved = Self::from_nanoseconds(
            self.unix_nanoseconds() + i128::from(change.0),
            self.zone.clone(),
        );
        Self {
            monotonic: self
                .monotonic
                .and_then(|reading| reading.0.checked_add(change.0))
                .map(Duration),
            ..moved
        }
    }

    pub(super) fn add_date(&self, [years, months, days]: [i64; 3]) -> Self {
        let Wall { year, civil, .. } = self.wall();
        let date = [
            year.wrapping_add(years),
            months.wrapping_add(civil.month().into()),
            days.wrapping_add(civil.day().into()),
        ];
        let clock = civil.time().duration_since(civil::Time::midnight());
        Self::from_wall(date, Duration::saturating(clock.as_nanos()), self.zone.clone())
    }

    pub(super) fn since(&self, earlier: &Self) -> Duration {
        Duration::saturating(self.unix_nanoseconds() - earlier.unix_nanoseconds())
    }

    /// Down to a multiple of `unit` since the zero time.
    pub(super) fn truncate(&self, unit: Duration) -> Self {
        let since_zero = self.unix_nanoseconds() - Self::zero().unix_nanoseconds();
        let excess = since_zero.rem_euclid(unit.0.max(1).into());
        Self::from_nanoseconds(self.unix_nanoseconds() - excess, self.zone.clone())
    }
}
