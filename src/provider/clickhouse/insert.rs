//! Encodes staged points, and sends them to their shards.
//!
//! Invariant: a series is listed for a week before its points of that week are sent, so no stored point is out of reach.

use std::collections::BTreeMap;
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

use hashbrown::HashSet;

use super::ids::{SeriesId, week_of};
use super::known::{Fact, KnownFacts};
use super::native::BlockWriter;
use super::records::Destination;
use super::replication::Reached;
use super::sql::{PRESENT, STALE};
use super::staged::StagedFrame;
use super::tables::{Table, Tables};
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::frame::{Cell, Type};
use crate::points::Key;

/// The encoded points that are sent at once, unless memory is short. ClickHouse likes about a million rows.
const MOST_SENT_BYTES: usize = 64 << 20;
/// What a point takes in a block, without its string.
const ROW_BYTES: usize = 74;
/// ClickHouse makes a part of each week, one after the other, so this bounds the time that one statement takes.
const WEEKS_PER_INSERT: i64 = 32;

/// Rows of one table of a [`StagedFrame`] that lie in one week.
struct WeekRows {
    table: usize,
    id: SeriesId,
    week: i64,
    rows: Range<usize>,
}

/// What a frame adds to the inserts of one target and stretch of weeks.
#[derive(Default)]
struct InsertRows<'a> {
    new_series: Vec<&'a WeekRows>,
    points: Vec<&'a WeekRows>,
}

/// Blocks in ClickHouse's format, for the two tables.
#[derive(Default)]
struct EncodedRows {
    series: Vec<u8>,
    points: Vec<u8>,
}

/// The points of one write, on their way.
pub(super) struct Insertion<'a> {
    tables: &'a Tables,
    known: &'a Arc<KnownFacts>,
    bucket: &'a Destination,
    context: &'a Context,
    /// For each of the tables' targets, by the number of their stretch of [`WEEKS_PER_INSERT`] weeks.
    unsent: Vec<BTreeMap<i64, EncodedRows>>,
    /// What will be known once they have been sent.
    facts: HashSet<Fact>,
}

impl<'a> Insertion<'a> {
    /// One without points.
    pub(super) fn new(
        tables: &'a Tables,
        known: &'a Arc<KnownFacts>,
        bucket: &'a Destination,
        context: &'a Context,
    ) -> Insertion<'a> {
        let unsent = tables.targets.iter().map(|_| BTreeMap::new()).collect();
        Insertion { tables, known, bucket, context, unsent, facts: HashSet::new() }
    }

    /// Adds points that are newer than those added before, and sends what there is whenever that is enough.
    /// In an append bucket each row has an arrival.
    pub(super) fn add(&mut self, frame: &StagedFrame, arrivals: Option<&[u64]>) -> Result<()> {
        self.context.check()?;
        let (version, times) = (self.tables.clock.next_version(), frame.times());
        let encoder = FrameEncoder { frame, bucket: self.bucket.settings.id, version, arrivals };
        let most_bytes = self.context.batch_bytes().min(MOST_SENT_BYTES);
        let has_strings = frame.values().ty() == Type::Str;
        // A string may be of any length, so they are measured a few at a time.
        let most_rows = if has_strings { 16 } else { most_bytes / ROW_BYTES / 4 + 1 };
        let (mut pending, mut bytes) = (Vec::with_capacity(frame.0.tables()), self.unsent_bytes());
        for (table, (id, mut rest)) in frame.ids().zip(frame.0.ranges()).enumerate() {
            while !rest.is_empty() {
                let next = &times[rest.start..rest.end.min(rest.start + most_rows)];
                let week = week_of(next[0]);
                let rows = rest.start..rest.start + next.partition_point(|&time| week_of(time) == week);
                rest.start = rows.end;
                bytes += rows.len() * ROW_BYTES;
                if has_strings {
                    bytes += rows.clone().map(|row| frame.text(row).len()).sum::<usize>();
                }
                pending.push(WeekRows { table, id, week, rows });
                if bytes >= most_bytes {
                    self.encode(&encoder, &std::mem::take(&mut pending));
                    self.send()?;
                    bytes = 0;
                }
            }
        }
        self.encode(&encoder, &pending);
        Ok(())
    }

    fn unsent_bytes(&self) -> usize {
        self.unsent.iter().flat_map(BTreeMap::values).map(|rows| rows.series.len() + rows.points.len()).sum()
    }

    /// Encodes some rows of a frame for their shards, with those of their series that are not known to be listed.
    fn encode(&mut self, encoder: &FrameEncoder, all: &[WeekRows]) {
        let listed = |rows: &WeekRows| Fact::listed(self.bucket, rows.id, rows.week);
        let mut inserts: BTreeMap<(usize, i64), InsertRows> = BTreeMap::new();
        for (rows, is_listed) in all.iter().zip(self.known.find(all.iter().map(listed))) {
            let insert = (self.tables.target_of(rows.id.tags_high), rows.week.div_euclid(WEEKS_PER_INSERT));
            let InsertRows { new_series, points } = inserts.entry(insert).or_default();
            if !is_listed && self.facts.insert(listed(rows)) {
                new_series.push(rows);
            }
            points.push(rows);
        }
        for ((target, stretch), InsertRows { new_series, points }) in inserts {
            let encoded = self.unsent[target].entry(stretch).or_default();
            if !new_series.is_empty() {
                encoder.series(&new_series, &mut encoded.series);
            }
            encoder.points(&points, &mut encoded.points);
        }
    }

    /// Sends all that has been added, to all shards at once, and returns when every front end can read it.
    pub(super) fn send(&mut self) -> Result<()> {
        let (tables, context) = (self.tables, self.context);
        let mut without_quorum = Vec::new();
        std::thread::scope(|scope| {
            let mut senders = Vec::new();
            for (target, unsent) in self.unsent.iter_mut().enumerate().filter(|(_, unsent)| !unsent.is_empty()) {
                let unsent = std::mem::take(unsent);
                let send = move || send_to_target(tables, target, unsent, context);
                senders.push(std::thread::Builder::new().spawn_scoped(scope, send)?);
            }
            for sender in senders {
                without_quorum.extend(sender.join().map_err(|_| Error::internal("an insert stopped"))??);
            }
            Ok::<_, Error>(())
        })?;
        if !without_quorum.is_empty() {
            let lagging: Vec<Table> = Table::ALL.into_iter().filter(|table| without_quorum.contains(table)).collect();
            tables.await_visibility(&lagging, Some(context))?;
        }
        self.known.add(std::mem::take(&mut self.facts), context);
        Ok(())
    }
}

/// Inserts one target's rows, and returns the table of each insert that not all replicas are known to have.
fn send_to_target(
    tables: &Tables,
    target: usize,
    unsent: BTreeMap<i64, EncodedRows>,
    context: &Context,
) -> Result<Vec<Table>> {
    let _account = context.enter();
    let mut without_quorum = Vec::new();
    for EncodedRows { series, points } in unsent.into_values() {
        for (table, blocks) in [(Table::Series, series), (Table::Points, points)] {
            if !blocks.is_empty() && tables.insert(table, target, blocks.into(), Some(context))? != Reached::All {
                without_quorum.push(table);
            }
        }
    }
    Ok(without_quorum)
}

/// Writes rows of one frame as blocks, with the columns of [`Table::columns`].
struct FrameEncoder<'a> {
    frame: &'a StagedFrame,
    bucket: u64,
    version: u64,
    arrivals: Option<&'a [u64]>,
}

impl FrameEncoder<'_> {
    fn series(&self, series: &[&WeekRows], out: &mut Vec<u8>) {
        let keys: Vec<Key> = series.iter().map(|series| self.frame.key(series.table)).collect();
        let tags = || keys.iter().flat_map(|key| key.tags());
        let tag_counts: Vec<usize> = keys.iter().map(|key| key.tags().count()).collect();
        let mut block = BlockWriter::new(out, 11, series.len());
        block.words("bucket", "UInt64", repeat_n(self.bucket, series.len()));
        block.words("week", "Int64", series.iter().map(|series| series.week as u64));
        block.words("field", "UInt64", series.iter().map(|series| series.id.field.0));
        block.words("tags_high", "UInt64", series.iter().map(|series| series.id.tags_high));
        block.words("tags_low", "UInt64", series.iter().map(|series| series.id.tags_low));
        block.words("version", "UInt64", repeat_n(self.version, series.len()));
        block.texts("measurement", keys.iter().map(|key| key.measurement().into_owned()));
        block.texts("field_name", keys.iter().map(|key| key.field));
        block.texts("tag_set", keys.iter().map(|key| key.tag_set));
        block.lists("tag_names", tag_counts.iter().copied(), tags().map(|(name, _)| name));
        block.lists("tag_values", tag_counts.iter().copied(), tags().map(|(_, value)| value));
    }

    fn points(&self, points: &[&WeekRows], out: &mut Vec<u8>) {
        /// More than the names and types of the columns take.
        const HEADER_BYTES: usize = 512;
        let (times, values) = (self.frame.times(), self.frame.values());
        let count = points.iter().map(|series| series.rows.len()).sum();
        let rows = || points.iter().flat_map(|series| series.rows.clone());
        let ids = || points.iter().flat_map(|series| repeat_n(series.id, series.rows.len()));
        let zeros = || repeat_n(0, count);
        out.reserve(HEADER_BYTES + count * ROW_BYTES);

        let mut block = BlockWriter::new(out, 11, count);
        block.words("bucket", "UInt64", repeat_n(self.bucket, count));
        block.words("field", "UInt64", ids().map(|id| id.field.0));
        block.words("tags_high", "UInt64", ids().map(|id| id.tags_high));
        block.words("tags_low", "UInt64", ids().map(|id| id.tags_low));
        block.words("time", "Int64", rows().map(|row| times[row] as u64));
        match self.arrivals {
            Some(arrivals) => block.words("arrival", "UInt64", rows().map(|row| arrivals[row])),
            None => block.words("arrival", "UInt64", zeros()),
        }
        block.words("version", "UInt64", repeat_n(self.version, count));
        match values.nulls() {
            Some(nulls) => block.bytes("state", rows().map(|row| if nulls.is_valid(row) { PRESENT } else { STALE })),
            None => block.bytes("state", repeat_n(PRESENT, count)),
        }
        let words = values.words().unwrap_or_default();
        match values.ty() {
            Type::Float => {
                block.words(
                    "float_value",
                    "Float64",
                    rows().map(|row| if values.is_valid(row) { words[row] } else { 0 }),
                );
            }
            _ => block.words("float_value", "Float64", zeros()),
        }
        match values.ty() {
            Type::Int | Type::UInt => block.words("int_value", "Int64", rows().map(|row| words[row])),
            Type::Bool => {
                block.words(
                    "int_value",
                    "Int64",
                    rows().map(|row| matches!(values.cell(row), Cell::Bool(true)).into()),
                );
            }
            _ => block.words("int_value", "Int64", zeros()),
        }
        match values.ty() {
            Type::Str => block.texts("string_value", rows().map(|row| self.frame.text(row))),
            _ => block.texts("string_value", repeat_n("", count)),
        }
    }
}
