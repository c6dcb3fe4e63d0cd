//! The [`BucketWriter`] of a bucket in ClickHouse.
//!
//! Invariant: every point is checked and staged before the first is sent, so a mistake in the input writes nothing.

use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashSet;

use super::ClickHouse;
use super::arrivals::Arrivals;
use super::field_types::FieldTypes;
use super::ids::{FieldId, SeriesId, TYPES};
use super::insert::Insertion;
use super::known::Fact;
use super::records::Destination;
use super::staged::{PeriodRows, StagedFrame};
use super::tables::Tables;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::frame::{Chunks, RowOrder, Sorter, Spool, TIME};
use crate::points::{Batch, Keys, Points, key_groups};
use crate::provider::storage::{BucketSettings, Droppable};
use crate::provider::{BucketWriter, Provider, ScanRequest, SeriesSet, WriteRequest, Written, with_staged};
use crate::time::{self, Interval};

/// Points are checked and staged once they take this much, or less if memory is short.
const MOST_BATCH_BYTES: usize = 16 << 20;

/// One write to one bucket.
pub(super) struct RemoteWriter {
    clickhouse: ClickHouse,
    bucket: String,
    request: WriteRequest,
    droppable: Droppable,
    /// Looked up when the first points are staged.
    destination: Option<Destination>,
    unstaged: Batch,
    /// Each frame is a [`StagedFrame`], and newer than those before it.
    staged: Spool,
    types: FieldTypes,
    /// The fields and periods of its points, and those of them that the process has not written before.
    looked_up: HashSet<(FieldId, i64)>,
    unsettled: Vec<(FieldId, i64)>,
    /// For an append bucket.
    arrivals: Arrivals,
    batch_count: usize,
    written: Written,
}

impl RemoteWriter {
    /// Asks ClickHouse nothing yet.
    pub(super) fn new(clickhouse: &ClickHouse, bucket: &str, request: &WriteRequest, droppable: Droppable) -> Self {
        RemoteWriter {
            clickhouse: clickhouse.clone(),
            bucket: bucket.into(),
            request: request.clone(),
            droppable,
            destination: None,
            unstaged: Batch::default(),
            staged: Spool::new(&request.context),
            types: FieldTypes::default(),
            looked_up: HashSet::new(),
            unsettled: Vec::new(),
            arrivals: Arrivals::default(),
            batch_count: 0,
            written: Written::default(),
        }
    }

    fn destination(&self) -> Result<Destination> {
        match &self.destination {
            Some(known) => Ok(known.clone()),
            None => self.clickhouse.tables()?.destination(&self.bucket, self.request.append),
        }
    }

    /// Checks a batch, and keeps the points that the bucket takes.
    pub(super) fn stage(&mut self, batch: Batch) -> Result<()> {
        let destination = self.destination()?;
        let bucket = &destination.settings;
        if batch.has_clock_times {
            self.arrivals.make_unique();
        }
        let (keys, points) = batch.into_points(bucket.repeats());
        if bucket.append {
            self.arrivals.hash(bucket.id, &keys, &points);
        }
        let mut taken = self.admit(&destination, &keys, &points)?;
        taken.sort_unstable_by_key(|period| (period.id, period.start));
        for ty in TYPES {
            let own: Vec<&PeriodRows> = taken.iter().filter(|period| period.id.field.ty() == Some(ty)).collect();
            if !own.is_empty() {
                self.staged.push(&StagedFrame::new(ty, &own, &keys, &points).0, &self.request.context)?;
            }
        }
        self.batch_count += 1;
        self.destination = Some(destination);
        Ok(())
    }

    /// Inserts the staged points.
    fn send(&mut self, tables: &Tables, destination: &Destination) -> Result<()> {
        let (context, is_append) = (&self.request.context, destination.settings.append);
        let mut frames: Chunks = Arc::new(std::mem::replace(&mut self.staged, Spool::new(context))).chunks(context);
        if is_append && self.batch_count > 1 {
            // Points of one series and time are numbered together, whichever batches they came in.
            frames = Sorter::sort(frames, RowOrder::ascending([TIME.into()]), context)?;
        }
        let mut insertion = Insertion::new(tables, &self.clickhouse.0.known, destination, context);
        for frame in frames {
            let frame = StagedFrame(frame?);
            insertion.add(&frame, is_append.then(|| self.arrivals.number(&frame)).as_deref())?;
        }
        insertion.send()
    }

    /// The rows of a batch that the bucket takes.
    fn admit(&mut self, to: &Destination, keys: &Keys, points: &Points) -> Result<Vec<PeriodRows>> {
        let (bucket, retained) = (&to.settings, to.settings.retained(time::wall_clock()));
        let mut offered = Vec::with_capacity(keys.len());
        // Most series lie in the period of the one before.
        let (periods, mut period) = (bucket.periods(), Interval { start: 0, stop: 0 });
        for (series, key) in (0..).zip(keys.iter()) {
            let (id, all) = (SeriesId::of(bucket.id, key), points.rows(series as usize));
            let mut rest = within(retained, &points.times, all.clone());
            if rest.len() < all.len() {
                self.written.drop_unretained(key, &points.times[all], retained, self.droppable)?;
            }
            while let Some(&first) = points.times[rest.clone()].first() {
                if first < period.start || first >= period.stop {
                    period = periods.around(first);
                }
                let rows = within(period, &points.times, rest.clone());
                rest.start = rows.end;
                offered.push(PeriodRows { id, series, start: period.start, rows });
            }
        }
        self.look_up_types(to, &offered)?;

        let mut taken = Vec::with_capacity(offered.len());
        for period in offered {
            match self.types.claim(bucket, period.id.field, period.start) {
                Ok(()) => {
                    self.written.points += period.rows.len();
                    taken.push(period);
                }
                Err(known) => {
                    let key = keys.get(period.series);
                    let reason = || key.conflict(known.ty().unwrap_or(key.ty));
                    self.written.drop_points(period.rows.len(), self.droppable == Droppable::Any, reason)?;
                }
            }
        }
        Ok(taken)
    }

    /// Learns which types the periods of `offered` have. ClickHouse is asked only about those that are new to the process.
    fn look_up_types(&mut self, to: &Destination, offered: &[PeriodRows]) -> Result<()> {
        let pairs = offered.iter().map(|period| (period.id.field, period.start));
        let new: Vec<(FieldId, i64)> = pairs.filter(|pair| self.looked_up.insert(*pair)).collect();
        let are_known = self.clickhouse.0.known.find(new.iter().map(|&(field, start)| Fact::typed(to, field, start)));
        let mut unsettled = HashSet::new();
        for ((field, start), is_known) in new.into_iter().zip(are_known) {
            if is_known {
                self.types.add(field, start);
            } else {
                unsettled.insert((field, start));
            }
        }
        self.unsettled.extend(&unsettled);
        if to.creation.is_some() {
            return Ok(());
        }
        self.types.load(&*self.clickhouse.tables()?, &to.settings, &unsettled, &self.request.context)
    }

    /// The bucket as it is now, created if need be. It must be the one that the points were checked against.
    fn confirm(&self, expected: &Destination) -> Result<Destination> {
        let Some(record) = &expected.creation else { return Ok(expected.clone()) };
        let tables = self.clickhouse.tables()?;
        tables.create_for_write(record)?;
        let found = tables.destination(&self.bucket, self.request.append)?;
        let identity = |it: &Destination| (it.settings.id, it.settings.append);
        if found.creation.is_some() || identity(&found) != identity(expected) {
            return Err(Error::new(ErrorKind::Overloaded, "another writer has replaced the bucket").help("try again"));
        }
        Ok(found)
    }
}

/// Those of `rows`, whose times ascend, that lie in `range`.
fn within(range: Interval, times: &[i64], rows: Range<usize>) -> Range<usize> {
    let inside = range.locate(&times[rows.clone()]);
    rows.start + inside.start..rows.start + inside.end
}

impl BucketWriter for RemoteWriter {
    fn write(&mut self, points: Batch) -> Result<()> {
        self.unstaged.append(points);
        let is_full = self.unstaged.bytes() >= self.request.context.batch_bytes().min(MOST_BATCH_BYTES);
        if is_full { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.unstaged);
        if batch.is_empty() { Ok(()) } else { self.stage(batch) }
    }

    fn commit(mut self: Box<Self>) -> Result<Written> {
        self.flush()?;
        let Some(expected) = &self.destination else { return Ok(self.written) };
        let (destination, tables) = (self.confirm(expected)?, self.clickhouse.tables()?);
        self.send(&tables, &destination).map_err(|mut error| {
            // Whatever the cause, clients must keep the batch and send it again as it is.
            if error.kind != ErrorKind::Cancelled {
                error.kind = ErrorKind::Io;
            }
            error.context("the write may be incomplete").help("send it again, which doubles nothing")
        })?;
        let given = self.unsettled.iter().filter(|(field, start)| self.types.has(*field, *start));
        let facts = given.map(|&(field, start)| Fact::typed(&destination, field, start));
        self.clickhouse.0.known.add(facts.collect(), &self.request.context);
        Ok(self.written)
    }

    fn appends(&self) -> Result<bool> {
        Ok(self.destination()?.settings.append)
    }

    fn preview(&self, stored: Arc<dyn Provider>) -> Arc<dyn Provider> {
        let Some(destination) = &self.destination else { return stored };
        let staged = (0..self.staged.frame_count()).map(|at| self.staged.frame(at).map(StagedFrame)).collect();
        Arc::new(RemotePreview { stored, bucket: destination.settings.clone(), staged })
    }
}

/// A bucket as it will be once a script's staged points are committed. It holds them in memory.
struct RemotePreview {
    stored: Arc<dyn Provider>,
    bucket: BucketSettings,
    staged: Result<Vec<StagedFrame>>,
}

impl RemotePreview {
    fn selected(&self, request: &ScanRequest) -> Result<Batch> {
        let mut selected = Batch::default();
        for frame in self.staged.as_ref().map_err(Clone::clone)? {
            request.context.reserve(frame.0.bytes())?;
            let (times, values) = (frame.times(), frame.values());
            for group in key_groups((0..).zip(frame.keys())) {
                for table in request.select(&group.keys)?.set_indices().map(|at| group.series[at] as usize) {
                    let series = selected.keys.intern(frame.key(table));
                    let rows = within(request.range, times, frame.0.range(table));
                    rows.for_each(|row| selected.push(series, times[row], values.cell(row)));
                }
            }
        }
        Ok(selected)
    }
}

impl Provider for RemotePreview {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        with_staged(self.stored.clone(), self.selected(request)?, self.bucket.repeats(), request)
    }
}
