//! Hands over all the points of some files, in pieces of bounded size, for a bucket to be filled with.

use arrow::buffer::BooleanBuffer;

use super::Dataset;
use super::runs::UnsortedPoints;
use super::series::SortedSeries;
use crate::codec::read::Input;
use crate::codec::read::gather::PointFilter;
use crate::codec::read::points::{self, holds_points};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{Frame, KeyEquality, Ranks, VALUE};
use crate::points::Batch;
use crate::provider::SeriesSet;
use crate::provider::repeats::{Contradiction, first_contradiction};
use crate::time::{self, Interval};

/// One piece of an import.
#[expect(clippy::large_enum_variant, reason = "pieces are handed over one at a time, never stored")]
pub(crate) enum Import {
    /// From line protocol or Prometheus text, where a later point replaces an earlier one.
    Points(Batch),
    /// From all the other files, with every row kept. The rows that share a series and a time are in one piece.
    Series(Vec<Frame>),
}

impl Dataset {
    /// Hands over all points and series.
    pub(crate) fn import(&self, context: &Context, take: &mut dyn FnMut(Import) -> Result<()>) -> Result<()> {
        let (inputs, now) = (self.inputs(context)?, time::wall_clock());
        for input in inputs.iter().filter(|input| holds_points(input)) {
            points::read(input, &self.options, now, context, &mut |batch| take(Import::Points(batch)))?;
        }
        let series = self.sort_tables(&inputs, PointFilter::ALL, context)?;
        series.each_piece(&mut |frames| take(Import::Series(frames)))
    }

    /// Names the first two rows behind a piece's `frames` that give a series different values at one time.
    pub(crate) fn find_repeat(&self, frames: &[Frame], context: &Context) -> Result<Option<String>> {
        let Some(Contradiction { frame, table, time, position }) = first_contradiction(frames) else { return Ok(None) };
        let key = frame.with_single_rows([]).take_tables(&[table as u32]);
        let select = |keys: &Frame| {
            let ranks = Ranks::of_keys([&key, keys], KeyEquality::IgnoreEmpty).ids;
            Ok(BooleanBuffer::collect_bool(keys.tables(), |table| ranks[1 + table] == ranks[0]))
        };
        let range = Interval { start: time, stop: time.saturating_add(1) };
        let filter = PointFilter { range, select: Some(&select), lookups: &[], places: true };
        let series = self.sort_tables(&self.inputs(context)?, filter, context)?;
        let found = if series.keys().is_empty() { Vec::new() } else { series.read(&[0], range)? };
        let places = match found.first().and_then(|frame| frame.column(VALUE)) {
            Some(places) if places.array.len() > position => {
                format!("{} and {}", places.array.cell(position - 1), places.array.cell(position))
            }
            _ => "two rows".into(),
        };
        Ok(Some(format!("{places} are both {} at {}", frame.describe_key(table), time::format(time))))
    }

    fn sort_tables(&self, inputs: &[Input], filter: PointFilter, context: &Context) -> Result<SortedSeries> {
        SortedSeries::gather(filter, context, |request| {
            let tables = self.gather_tables(inputs, request)?;
            Ok(UnsortedPoints::new(Vec::new(), tables.points))
        })
    }
}
