//! Sends staged points to their shards.
//!
//! Invariant: a series is listed for a week before its points of that week are sent, so no stored point is out of reach.

use std::ops::Range;

use hashbrown::HashSet;
use parking_lot::RwLock;
use xxhash_rust::xxh3::xxh3_128;

use super::ids::{FieldId, SeriesId, week_of};
use super::native::BlockWriter;
use super::records::Destination;
use super::sql::{PRESENT, STALE};
use super::staged::StagedFrame;
use super::tables::{Table, Tables};
use super::writer::by_period;
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::frame::{Cell, Type};
use crate::points::Key;

/// The encoded points that are sent at once, unless memory is short. ClickHouse likes about a million rows.
const MOST_SENT_BYTES: usize = 64 << 20;

/// Something that a write has stored, and that later ones need not check or store again.
#[derive(Clone, Copy)]
pub(super) enum KnownFact {
    /// The series is listed for a week.
    Listed(SeriesId, i64),
    /// The shard period with this start has points of the field's type.
    Type(FieldId, i64),
}

impl KnownFact {
    /// It holds only for one revision of its bucket.
    fn fingerprint(self, bucket: &Destination) -> u128 {
        let [a, b, c, d] = match self {
            KnownFact::Listed(id, week) => [id.field.0, id.tags_high, id.tags_low, week as u64],
            KnownFact::Type(field, start) => [field.0, 0, 0, start as u64],
        };
        xxh3_128([bucket.revision, a, b, c, d].map(u64::to_le_bytes).as_flattened())
    }
}

/// The facts that this process has stored lately. Forgetting one costs only time.
#[derive(Default)]
pub(super) struct KnownFacts(RwLock<HashSet<u128>>);

impl KnownFacts {
    /// Whether a fact is known of the bucket as it is now.
    pub(super) fn has(&self, bucket: &Destination, fact: KnownFact) -> bool {
        self.0.read().contains(&fact.fingerprint(bucket))
    }

    fn add(&self, fingerprints: HashSet<u128>, context: &Context) {
        /// What a fingerprint takes in a set that has just grown.
        const FACT_BYTES: usize = 40;
        const MOST_FACTS: usize = 4 << 20;
        let mut known = self.0.write();
        if known.len() + fingerprints.len() > MOST_FACTS.min(context.query_bytes() / FACT_BYTES) {
            known.clear();
        }
        known.extend(fingerprints);
    }
}

/// The points of one write, on their way.
pub(super) struct Insertion<'a> {
    tables: &'a Tables,
    known: &'a KnownFacts,
    bucket: &'a Destination,
    /// In an append bucket, a point's `arrival` is this plus its position in the write.
    first_arrival: u64,
    context: &'a Context,
    /// For each shard, the blocks that have not been sent.
    series_blocks: Vec<Vec<u8>>,
    point_blocks: Vec<Vec<u8>>,
    /// What will be known once they have been.
    facts: HashSet<u128>,
}

impl<'a> Insertion<'a> {
    /// `content` is a hash of all the write's points.
    pub(super) fn new(
        tables: &'a Tables,
        known: &'a KnownFacts,
        bucket: &'a Destination,
        content: u64,
        context: &'a Context,
    ) -> Insertion<'a> {
        let blocks = vec![Vec::new(); tables.shard_count()];
        let (series_blocks, point_blocks, facts) = (blocks.clone(), blocks, HashSet::new());
        Insertion { tables, known, bucket, first_arrival: content / 2, context, series_blocks, point_blocks, facts }
    }

    /// Adds points that are newer than those added before, and sends what there is once that is enough.
    pub(super) fn add(&mut self, frame: &StagedFrame) -> Result<()> {
        self.context.check()?;
        let (version, times) = (self.tables.next_version(), frame.times());
        let mut shards = vec![(Vec::new(), Vec::new()); self.tables.shard_count()];
        for (key, rows) in frame.keys().zip(frame.0.ranges()) {
            let id = SeriesId::of(self.bucket.settings.id, key);
            let (new_series, points) = &mut shards[self.tables.shard_of(id.tags_high)];
            for in_week in times[rows.clone()].chunk_by(|a, b| week_of(*a) == week_of(*b)) {
                let week = week_of(in_week[0]);
                if self.is_new(KnownFact::Listed(id, week)) {
                    new_series.push((key, id, week));
                }
            }
            for (start, _) in by_period(&self.bucket.settings, times, rows.clone()) {
                self.is_new(KnownFact::Type(id.field, start));
            }
            points.push((id, rows));
        }
        for (shard, (new_series, points)) in shards.iter().enumerate() {
            if !new_series.is_empty() {
                self.encode_series(shard, new_series, version);
            }
            if !points.is_empty() {
                self.encode_points(shard, frame, points, version);
            }
        }
        let bytes: usize = self.series_blocks.iter().chain(&self.point_blocks).map(Vec::len).sum();
        if bytes >= self.context.batch_bytes().min(MOST_SENT_BYTES) { self.send() } else { Ok(()) }
    }

    /// Notes a fact that sending will bring about, and says whether it was unknown.
    fn is_new(&mut self, fact: KnownFact) -> bool {
        !self.known.has(self.bucket, fact) && self.facts.insert(fact.fingerprint(self.bucket))
    }

    fn encode_series(&mut self, shard: usize, series: &[(Key, SeriesId, i64)], version: u64) {
        let (bucket, keys) = (self.bucket.settings.id, || series.iter().map(|(key, ..)| *key));
        let mut block = BlockWriter::new(&mut self.series_blocks[shard], 11, series.len());
        block.words("bucket", "UInt64", keys().map(|_| bucket));
        block.words("week", "Int64", series.iter().map(|(.., week)| *week as u64));
        block.words("field", "UInt64", series.iter().map(|(_, id, _)| id.field.0));
        block.words("tags_high", "UInt64", series.iter().map(|(_, id, _)| id.tags_high));
        block.words("tags_low", "UInt64", series.iter().map(|(_, id, _)| id.tags_low));
        block.words("version", "UInt64", keys().map(|_| version));
        block.texts("measurement", keys().map(|key| key.measurement().into_owned()));
        block.texts("field_name", keys().map(|key| key.field));
        block.texts("tag_set", keys().map(|key| key.tag_set));
        let counts = || keys().map(|key| key.tags().count());
        block.lists("tag_names", counts(), keys().flat_map(Key::tags).map(|(name, _)| name));
        block.lists("tag_values", counts(), keys().flat_map(Key::tags).map(|(_, value)| value));
    }

    fn encode_points(&mut self, shard: usize, frame: &StagedFrame, series: &[(SeriesId, Range<usize>)], version: u64) {
        let (bucket, first_arrival) = (self.bucket.settings.id, self.first_arrival);
        let (times, values, positions) = (frame.times(), frame.values(), frame.positions());
        let rows = || series.iter().flat_map(|(_, rows)| rows.clone());
        let ids = || series.iter().flat_map(|(id, rows)| rows.clone().map(move |_| id));
        let word = |row| match values.cell(row) {
            Cell::Float(value) => value.to_bits(),
            Cell::Int(value) => value as u64,
            Cell::UInt(value) => value,
            Cell::Bool(value) => value.into(),
            _ => 0,
        };
        let is_float = values.ty() == Type::Float;
        let count = series.iter().map(|(_, rows)| rows.len()).sum();
        let mut block = BlockWriter::new(&mut self.point_blocks[shard], 11, count);
        block.words("bucket", "UInt64", rows().map(|_| bucket));
        block.words("field", "UInt64", ids().map(|id| id.field.0));
        block.words("tags_high", "UInt64", ids().map(|id| id.tags_high));
        block.words("tags_low", "UInt64", ids().map(|id| id.tags_low));
        block.words("time", "Int64", rows().map(|row| times[row] as u64));
        block.words("arrival", "UInt64", rows().map(|row| positions.map_or(0, |it| first_arrival + it[row])));
        block.words("version", "UInt64", rows().map(|_| version));
        block.bytes("state", rows().map(|row| if values.is_valid(row) { PRESENT } else { STALE }));
        block.words("float_value", "Float64", rows().map(|row| if is_float { word(row) } else { 0 }));
        block.words("int_value", "Int64", rows().map(|row| if is_float { 0 } else { word(row) }));
        block.texts("string_value", rows().map(|row| values.cell(row).as_str().unwrap_or_default()));
    }

    /// Sends all that has been added, and returns once every shard has it.
    pub(super) fn send(&mut self) -> Result<()> {
        let (tables, context) = (self.tables, self.context);
        for (table, blocks) in [(Table::Series, &mut self.series_blocks), (Table::Points, &mut self.point_blocks)] {
            std::thread::scope(|scope| {
                let mut inserts = Vec::new();
                for (shard, blocks) in blocks.iter_mut().map(std::mem::take).enumerate().filter(|it| !it.1.is_empty()) {
                    let insert = move || tables.insert(table, shard, blocks.into(), Some(context));
                    inserts.push(std::thread::Builder::new().spawn_scoped(scope, insert)?);
                }
                inserts.into_iter().try_for_each(|it| it.join().map_err(|_| Error::internal("an insert stopped"))?)
            })?;
        }
        self.known.add(std::mem::take(&mut self.facts), context);
        Ok(())
    }
}
