//! The equi-join of `join()`, in which any table of one stream may meet any table of the other.
//!
//! Invariant: each pair of tables with matching rows gives one table. Its rows ascend by the `on` columns, and then
//! follow the left's order and the right's.

mod blocks;
mod side;
mod whole;

use std::sync::{Arc, OnceLock};

use crate::context::Context;
use crate::diagnostic::{Result, Span};
use crate::exec::operator::{Operator, Strategy};
use crate::exec::operators::match_counts::MatchCounts;
use crate::exec::step::Step;
use crate::exec::stream::Stream;
use crate::frame::{
    Chunks, Frame, RowOrder, Sorter, TIME, TableOrder, chain_chunks, coalesce, in_table_order, merge_equal_keys,
};
use crate::plan::EquiJoin;
use side::sort_by_schema;
use whole::{MatchedTables, has_columns};

/// Runs an [`EquiJoin`], and counts what it matches.
pub(crate) struct EquiJoinOperator {
    spec: Arc<EquiJoin>,
    counts: MatchCounts,
    span: OnceLock<Span>,
}

impl EquiJoinOperator {
    pub(crate) fn new(spec: EquiJoin) -> EquiJoinOperator {
        EquiJoinOperator { spec: Arc::new(spec), counts: MatchCounts::default(), span: OnceLock::new() }
    }

    /// The same chunks. Once all have been read, they count as the pairs that were found among `rows`.
    fn counted(self: Arc<Self>, mut joined: Chunks, rows: [usize; 2]) -> Chunks {
        let mut pairs = 0;
        let counted = std::iter::from_fn(move || {
            let chunk = joined.next();
            match &chunk {
                Some(chunk) => pairs += chunk.as_ref().map_or(0, Frame::rows),
                None => self.counts.add(rows, pairs),
            }
            chunk
        });
        Box::new(counted.fuse())
    }
}

impl Operator for EquiJoinOperator {
    fn apply(&self, inputs: Vec<Vec<Frame>>, context: &Context) -> Result<Vec<Frame>> {
        let usable = |mut frames: Vec<Frame>| {
            frames.retain(|frame| has_columns(frame, &self.spec.on));
            coalesce(in_table_order(frames)?)
        };
        let sides = inputs.into_iter().map(usable).collect::<Result<Vec<_>>>()?;
        // There is one frame for each schema, so these pairs are few.
        let pairs = sides[0].iter().flat_map(|left| sides[1].iter().map(move |right| [left, right])).collect();
        let join = |frames: [&Frame; 2]| {
            MatchedTables::new(frames.map(Frame::clone), &self.spec.on)?.join(&self.spec, context)
        };
        let joined = context.parallel(pairs, join)?;
        let rows = |frames: &[Frame]| frames.iter().map(Frame::rows).sum();
        self.counts.add([rows(&sides[0]), rows(&sides[1])], rows(&joined));
        merge_equal_keys(joined, context)
    }

    fn strategy(&self) -> Strategy {
        Strategy::Streaming("external sort of both sides")
    }

    fn stream(self: Arc<Self>, inputs: Vec<Chunks>, context: &Context) -> Result<Chunks> {
        let spec = self.spec.clone();
        let sides = inputs.into_iter().map(|it| sort_by_schema(it, &spec.on, context)).collect::<Result<Vec<_>>>()?;
        let rows = [0, 1].map(|side| sides[side].iter().map(|sorted| sorted.blocks.rows()).sum());
        let gives_one_table = sides.iter().all(|side| matches!(&side[..], [only] if only.is_one_table()));
        let pairs = sides[0].iter().flat_map(|left| sides[1].iter().map(move |right| [left.clone(), right.clone()]));
        let (pairs, query) = (pairs.collect::<Vec<_>>(), context.clone());
        let joined = chain_chunks(pairs.into_iter().map(move |pair| Ok(blocks::join(pair, spec.clone(), &query))));
        let joined = self.counted(joined, rows);
        if gives_one_table {
            return Ok(joined);
        }
        Sorter::sort(joined, RowOrder::of_tables(TableOrder::Key), context)
    }

    /// Ranks and pairs of rows take as much again as the input.
    fn growth(&self) -> usize {
        2
    }

    fn open(&self, step: &Step, _: &[Stream]) -> Result<Option<Stream>> {
        self.span.get_or_init(|| step.node.site.span);
        Ok(None)
    }

    fn report(&self, context: &Context) {
        if let Some(span) = self.span.get().filter(|span| span.is_visible())
            && self.spec.on.iter().any(|name| &**name == TIME)
            && let Some(warning) = self.counts.few_matches()
        {
            context.warn(warning.at(*span));
        }
    }
}
