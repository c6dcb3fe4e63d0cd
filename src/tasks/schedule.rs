//! The slots of a task. They are whole seconds in UTC.

use chrono::{DateTime, Datelike};
use croner::Cron;

use crate::diagnostic::{Result, bail, invalid};
use crate::time::{Duration, SECOND};

/// InfluxDB counts periods from the year 1, which puts weekly slots on Mondays.
const SECONDS_BEFORE_1970: i64 = 62_135_596_800;

/// The times at which a task runs.
#[derive(Clone, Debug)]
pub(crate) enum Schedule {
    Seconds(i64),
    Months(i64),
    Cron(Box<Cron>),
}

impl Schedule {
    /// The schedule for `every`.
    pub(crate) fn every(period: Duration) -> Result<Schedule> {
        match period {
            Duration { months: 0, nanos } if nanos > 0 && nanos % SECOND == 0 => Ok(Schedule::Seconds(nanos / SECOND)),
            Duration { months, nanos: 0 } if months > 0 => Ok(Schedule::Months(months)),
            _ => bail!("a task's period must be a positive number of whole seconds or of whole months, not {period}"),
        }
    }

    /// The schedule for `cron`.
    pub(crate) fn cron(pattern: &str) -> Result<Schedule> {
        let Some(period) = pattern.trim().strip_prefix("@every").filter(|rest| !rest.starts_with('_')) else {
            return Ok(Schedule::Cron(Box::new(super::cron::parse(pattern)?)));
        };
        let unreadable = || invalid!("{:?} is not a duration", period.trim());
        let parts: Vec<&str> = period.split_whitespace().collect();
        // Joined, `1 30m` would read as 130 minutes.
        if parts.iter().any(|part| Duration::parse(part).is_none()) {
            return Err(unreadable());
        }
        Schedule::every(Duration::parse(&parts.concat()).ok_or_else(unreadable)?)
    }

    /// As [`Schedule::cron`], and refuses a pattern that no time matches, such as the 31st of February.
    pub(crate) fn cron_with_slots(pattern: &str) -> Result<Schedule> {
        let schedule = Schedule::cron(pattern)?;
        if schedule.after(0).is_none() {
            bail!("no date matches the cron pattern, so the task would never run");
        }
        Ok(schedule)
    }

    /// The first slot later than `time`.
    pub(crate) fn after(&self, time: i64) -> Option<i64> {
        match self {
            Schedule::Cron(cron) => cron.find_next_occurrence(&whole_second(time)?, false).ok()?.timestamp_nanos_opt(),
            _ => self.periodic(time, 1),
        }
    }

    /// The last slot that is not later than `time`.
    pub(crate) fn at_or_before(&self, time: i64) -> Option<i64> {
        match self {
            Schedule::Cron(cron) => {
                cron.find_previous_occurrence(&whole_second(time)?, true).ok()?.timestamp_nanos_opt()
            }
            _ => self.periodic(time, 0),
        }
    }

    /// The start of the period that lies `ahead` of the one holding `time`.
    fn periodic(&self, time: i64, ahead: i64) -> Option<i64> {
        let start = |position: i64, period: i64| (position.div_euclid(period) + ahead).checked_mul(period);
        let date = whole_second(time)?;
        match *self {
            Schedule::Seconds(period) => {
                (start(date.timestamp() + SECONDS_BEFORE_1970, period)? - SECONDS_BEFORE_1970).checked_mul(SECOND)
            }
            Schedule::Months(period) => {
                let months = start(i64::from(date.year() - 1970) * 12 + i64::from(date.month0()), period)?;
                Some(Duration { months, nanos: 0 }.add_to(0)).filter(|slot| slot % SECOND == 0)
            }
            Schedule::Cron(_) => None,
        }
    }
}

fn whole_second(time: i64) -> Option<DateTime<chrono::Utc>> {
    DateTime::from_timestamp(time.div_euclid(SECOND), 0)
}
