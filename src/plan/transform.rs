//! The open kind of operator: a function on frames, and what the planner may assume about it.

use std::sync::Arc;

use super::{KeyChange, Op};
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::frame::{Chunks, Frame, Name, Names};
use crate::time::Duration;
use crate::value::Effects;

type RunOnTables = dyn Fn(Vec<Vec<Frame>>, &Context) -> Result<Vec<Frame>> + Send + Sync;
type RunOnPieces = dyn Fn(Chunks, &Context) -> Result<Chunks> + Send + Sync;
type RunOnChunks = dyn Fn(Vec<Chunks>, &Context) -> Result<Chunks> + Send + Sync;
type Warn = dyn Fn() -> Option<Error> + Send + Sync;
type Produce = dyn Fn(&Context, &mut dyn FnMut(Frame) -> Result<()>) -> Result<()> + Send + Sync;

/// What a [`Transform`] does with more rows than fit in memory. `how` says it in a few words, for `explain`.
pub(crate) enum LargeData {
    /// They are refused.
    WholeInput,
    /// It runs on a few tables at a time. A table that does not fit is refused.
    WholeTables,
    /// It runs on one chunk at a time.
    RowWise,
    /// It runs on a few tables at a time, and `run` takes a table that does not fit.
    LongTable { how: &'static str, run: Box<RunOnPieces> },
    /// `run` takes all of them.
    Streaming { how: &'static str, run: Box<RunOnChunks> },
    /// It has no input, and emits its frames one at a time.
    Produced(Box<Produce>),
}

/// The defaults assume the least. Each promise made lets the planner prune, skip sorts or run in parallel.
pub(crate) struct Transform {
    /// Shown by `explain` after the function's name.
    pub detail: String,
    pub keys: KeyChange,
    /// The columns that it reads itself.
    pub reads: Names,
    /// The columns that reach its output with their values unchanged, if anything reads them there.
    pub passes: Names,
    /// Whether rows stay in their order and in their table, so that an order on passed columns survives.
    pub keeps_order: bool,
    /// Whether each output row comes from one input row. A view can then be kept up to date through it.
    pub is_row_wise: bool,
    /// Whether tables keep the order that they came in. Otherwise they go on in key order.
    pub keeps_table_order: bool,
    /// Whether it reads a lookup table, whose rows hold at all times.
    pub is_lookup: bool,
    /// Whether it must run even if no result depends on it.
    pub has_effect: bool,
    /// What the functions that it calls may do. The evaluator fills this in.
    pub row_effects: Effects,
    /// How far it moves the stream's bounds.
    pub shift: Duration,
    /// Whether all that it does is add a constant to some columns of times.
    pub only_shifts_times: bool,
    /// A column of times that it rounds down, and the unit.
    pub rounds: Option<(Name, Duration)>,
    /// Gets whole tables from each input. Tables that agree on the stable key columns arrive in one call.
    pub run: Box<RunOnTables>,
    pub large_data: LargeData,
    /// How many times the size of its input its output may have.
    pub growth: usize,
    /// Gives a warning about what it has seen, once the plan has run.
    pub warning: Option<Box<Warn>>,
}

impl Transform {
    /// Sees all of its inputs at once, of which there may be any number.
    pub(crate) fn new(
        run: impl Fn(Vec<Vec<Frame>>, &Context) -> Result<Vec<Frame>> + Send + Sync + 'static,
    ) -> Transform {
        Transform {
            detail: String::new(),
            keys: KeyChange::UNKNOWN,
            reads: Names::ALL,
            passes: Names::NONE,
            keeps_order: false,
            is_row_wise: false,
            keeps_table_order: false,
            is_lookup: false,
            has_effect: false,
            row_effects: Effects::empty(),
            shift: Duration::ZERO,
            only_shifts_times: false,
            rounds: None,
            run: Box::new(run),
            large_data: LargeData::WholeInput,
            growth: 1,
            warning: None,
        }
    }

    /// Has no input.
    pub(crate) fn source(run: impl Fn(&Context) -> Result<Vec<Frame>> + Send + Sync + 'static) -> Transform {
        Transform::new(move |_, context| run(context))
    }

    /// Has no input, and passes its frames to the function that it is given, in any amount and any order.
    /// Tables with equal keys merge, in the order in which they are emitted.
    pub(crate) fn producer(
        produce: impl Fn(&Context, &mut dyn FnMut(Frame) -> Result<()>) -> Result<()> + Send + Sync + 'static,
    ) -> Transform {
        let unused = Transform::source(|_| Err(Error::internal("a producer was run as a function")));
        Transform { large_data: LargeData::Produced(Box::new(produce)), ..unused }
    }

    /// A source of one table without columns or rows.
    pub(crate) fn one_empty_table() -> Transform {
        Transform::source(|_| Ok(vec![Frame::new(Vec::new(), [0, 0])]))
    }

    /// Works on each table by itself and leaves its key alone.
    pub(crate) fn per_frame(run: impl Fn(&Frame, &Context) -> Result<Frame> + Send + Sync + 'static) -> Transform {
        let each =
            move |inputs: Vec<Vec<Frame>>, context: &Context| context.parallel(inputs.concat(), |it| run(&it, context));
        Transform::new(each).keys(KeyChange::NONE).by_table()
    }

    pub(crate) fn keys(self, keys: KeyChange) -> Transform {
        Transform { keys, ..self }
    }

    pub(crate) fn detail(self, detail: impl ToString) -> Transform {
        Transform { detail: detail.to_string(), ..self }
    }

    /// Promises that it reads only `reads`, and that all columns but `writes` pass through, with rows in order.
    pub(crate) fn in_place<S: AsRef<str>>(
        self,
        reads: impl IntoIterator<Item = S>,
        writes: impl IntoIterator<Item = S>,
    ) -> Transform {
        Transform { reads: Names::only(reads), passes: Names::except(writes), keeps_order: true, ..self }
    }

    /// Promises that it reads only these columns and the key.
    pub(crate) fn reading<S: AsRef<str>>(self, reads: impl IntoIterator<Item = S>) -> Transform {
        Transform { reads: Names::only(reads), ..self }
    }

    /// Promises that each output row comes from one input row alone.
    pub(crate) fn row_wise(self) -> Transform {
        Transform { is_row_wise: true, large_data: LargeData::RowWise, ..self }
    }

    /// Promises that it gives the same for a table's pieces as for the whole, without [`Transform::row_wise`]'s promise
    /// to views.
    pub(crate) fn chunk_wise(self) -> Transform {
        Transform { large_data: LargeData::RowWise, ..self }
    }

    /// Promises that tables do not affect each other, though they may come to share a key and merge.
    pub(crate) fn by_table(self) -> Transform {
        Transform { large_data: LargeData::WholeTables, ..self }
    }

    /// As [`Transform::by_table`], with a function for a table that is too long for memory. It gets the table in
    /// pieces, each with at least one row, and must give what the plain function would for the whole.
    pub(crate) fn long_table(
        self,
        how: &'static str,
        run: impl Fn(Chunks, &Context) -> Result<Chunks> + Send + Sync + 'static,
    ) -> Transform {
        Transform { large_data: LargeData::LongTable { how, run: Box::new(run) }, ..self }
    }

    /// Adds a function for inputs that are too large for memory. It must give what the plain function would, with
    /// tables in key order unless the step [keeps their order](Transform::keeping_table_order).
    pub(crate) fn streaming(
        self,
        how: &'static str,
        run: impl Fn(Vec<Chunks>, &Context) -> Result<Chunks> + Send + Sync + 'static,
    ) -> Transform {
        Transform { large_data: LargeData::Streaming { how, run: Box::new(run) }, ..self }
    }

    /// Warns that its output may have `growth` times the size of its input, so that it gets smaller batches.
    pub(crate) fn growing(self, growth: usize) -> Transform {
        Transform { growth, ..self }
    }

    /// See [`Transform::warning`].
    pub(crate) fn warning(self, warning: impl Fn() -> Option<Error> + Send + Sync + 'static) -> Transform {
        Transform { warning: Some(Box::new(warning)), ..self }
    }

    pub(crate) fn keeping_table_order(self) -> Transform {
        Transform { keeps_table_order: true, ..self }
    }

    pub(crate) fn with_effect(self) -> Transform {
        Transform { has_effect: true, ..self }
    }
}

impl From<Transform> for Op {
    fn from(transform: Transform) -> Op {
        Op::Custom(Arc::new(transform))
    }
}
