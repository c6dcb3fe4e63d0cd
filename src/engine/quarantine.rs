//! Keeps the events that do not fit a bucket, whole and with their causes, in the bucket `NAME_quarantine`.
//!
//! Each has a time of its own, at its arrival. A request that is sent again gets the same times, and so replaces itself.

use std::collections::VecDeque;

use parking_lot::Mutex;
use xxhash_rust::xxh3::Xxh3;

use super::schemas::ensure_bucket;
use super::{BucketAction, Catalog};
use crate::codec::read::events::RejectedRow;
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::frame::{Cell, Type};
use crate::points::Batch;
use crate::provider::storage::WriteOptions;
use crate::time::{self, DAY, MINUTE};

/// The retention period of a new quarantine.
const RETENTION: i64 = 30 * DAY;
/// For how long a request is recognised when it comes again, and how many are.
const RETRY_PERIOD: i64 = 30 * MINUTE;
const REMEMBERED_REQUESTS: usize = 4096;
/// What the store allocates for a row, beside copies of its text.
const ROW_BYTES: usize = 128;

/// The name of a bucket's quarantine.
pub(crate) fn quarantine_of(bucket: &str) -> String {
    format!("{bucket}_quarantine")
}

/// Gives quarantined rows their times.
#[derive(Default)]
pub(super) struct QuarantineClock(Mutex<GivenTimes>);

#[derive(Default)]
struct GivenTimes {
    /// The hash of each recent request and the time of its first row, oldest first.
    requests: VecDeque<(u128, i64)>,
    /// The first time that no row has had.
    next: i64,
}

impl QuarantineClock {
    /// The first of the consecutive nanoseconds that belong to a request's rows.
    fn first_time(&self, request: u128, rows: usize, now: i64) -> i64 {
        let GivenTimes { requests, next } = &mut *self.0.lock();
        let mut recent = requests.iter().rev().take_while(|(_, first)| *first > now - RETRY_PERIOD);
        if let Some(&(_, first)) = recent.find(|(known, _)| *known == request) {
            return first;
        }
        if requests.len() == REMEMBERED_REQUESTS {
            requests.pop_front();
        }
        let first = now.max(*next);
        *next = first + rows as i64;
        requests.push_back((request, first));
        first
    }
}

impl Catalog {
    /// Stores the `rows` of `body` that do not fit the bucket `name`. The right to write to that bucket is enough.
    pub(crate) fn quarantine(&self, name: &str, body: &str, rows: &[RejectedRow], context: &Context) -> Result<()> {
        let Some(first) = rows.first() else { return Ok(()) };
        self.authorize(BucketAction::Write, name)?;
        self.write_quarantine(name, body, rows, context).map_err(|error| {
            if error.kind.may_pass() {
                return error;
            }
            // The cause may tell of a bucket outside the caller's scope.
            let quarantine = quarantine_of(name);
            let detail = self.authorize(BucketAction::Read, &quarantine).map(|()| format!(": {error}"));
            let message =
                format!("{}; \"{quarantine}\" cannot take the row{}", first.cause, detail.unwrap_or_default());
            Error::new(ErrorKind::Conflict, message).help("no row was stored")
        })
    }

    fn write_quarantine(&self, name: &str, body: &str, rows: &[RejectedRow], context: &Context) -> Result<()> {
        let quarantine = quarantine_of(name);
        if self.mounted(&quarantine).is_some() {
            return Err(super::catalog::read_only(&quarantine));
        }
        let mut hash = Xxh3::new();
        for part in [name, body].into_iter().chain(rows.iter().flat_map(|row| [row.text, &row.cause])) {
            hash.update(&part.len().to_le_bytes());
            hash.update(part.as_bytes());
        }
        let first_time = self.quarantine_clock.first_time(hash.digest128(), rows.len(), time::wall_clock());

        let bytes: usize = rows.iter().map(|row| ROW_BYTES + 3 * (row.text.len() + row.cause.len())).sum();
        context.reserve_for(bytes, || {
            let mut batch = Batch::with_capacity(2, 2 * rows.len());
            let causes = batch.series(name, &mut [], "cause", Type::Str)?;
            let texts = batch.series(name, &mut [], "row", Type::Str)?;
            for (time, row) in (first_time..).zip(rows) {
                batch.push(causes, time, Cell::Str(&row.cause));
                batch.push(texts, time, Cell::Str(row.text));
            }
            // Two front ends may give rows the same time. ClickHouse's append buckets keep both, and still know a retry.
            let append = !self.storage.is_local();
            if self.storage.registry()?.settings(&quarantine)?.is_none() {
                self.storage
                    .transact(|transaction| ensure_bucket(transaction, &quarantine, append, Some(RETENTION)))?;
            }
            self.storage
                .write_batch(&quarantine, batch, WriteOptions { append: true, partial: false }, context)
                .map(drop)
        })?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_given_once_and_few_requests_are_remembered() {
        let clock = QuarantineClock::default();
        assert_eq!([1, 2, 1].map(|request| clock.first_time(request, 10, 100)), [100, 110, 100]);
        assert_eq!(clock.first_time(1, 10, 100 + RETRY_PERIOD), 100 + RETRY_PERIOD);
        (0..5000).for_each(|request| _ = clock.first_time(request + 10, 1, DAY + request as i64 * MINUTE));
        assert_eq!(clock.0.lock().requests.len(), REMEMBERED_REQUESTS);
    }
}
