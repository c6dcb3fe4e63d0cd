//! The merge join. Invariant: both inputs ascend by their `on` columns, and have their tables in key order.

mod asof;
mod merge;
mod mismatch;
mod ties;

use std::sync::{Arc, OnceLock};

use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::exec::operator::{Operator, Pairing, Strategy};
use crate::exec::operators::match_counts::MatchCounts;
use crate::exec::operators::rounds::Rounds;
use crate::exec::step::Step;
use crate::exec::stream::Stream;
use crate::frame::{Chunks, Frame, KeyEquality, RowOrder, TableOrder, run_in_waves};
use crate::plan::Join;
use mismatch::Watch;
use ties::nested_loop;

/// The inputs of calls of the in-memory join, in the order of their output.
type JoinInputs = Box<dyn Iterator<Item = Result<Vec<Vec<Frame>>>> + Send>;

/// Joins the rows of tables with equal keys.
pub(crate) struct MergeJoin {
    spec: Join,
    /// The columns of each side, for an outer join to fill with nulls where that side is absent.
    samples: [Vec<Frame>; 2],
    /// Whether partners come in the same order on both sides.
    can_stream: bool,
    counts: Arc<MatchCounts>,
    watch: OnceLock<Arc<Watch>>,
}

impl MergeJoin {
    pub(crate) fn new(spec: Join) -> MergeJoin {
        MergeJoin {
            spec,
            samples: Default::default(),
            can_stream: true,
            counts: Arc::default(),
            watch: OnceLock::new(),
        }
    }
}

impl Operator for MergeJoin {
    fn apply(&self, inputs: Vec<Vec<Frame>>, context: &Context) -> Result<Vec<Frame>> {
        merge::join([&inputs[0], &inputs[1]], &self.samples, &self.spec, &self.counts, context)
    }

    fn strategy(&self) -> Strategy {
        if self.can_stream { Strategy::Streaming("streams both sides") } else { Strategy::WholeInput }
    }

    fn stream(self: Arc<Self>, inputs: Vec<Chunks>, context: &Context) -> Result<Chunks> {
        let sides: [Chunks; 2] = inputs.try_into().map_err(|_| Error::internal("a join has two inputs"))?;
        let (calls, at_once) = match self.spec.asof {
            Some(_) => (asof::join_inputs(sides, context)?, context.tasks_at_once()),
            None => (in_rounds(sides, &self.spec, context)?, context.threads()),
        };
        let query = context.clone();
        let join = move |sides: Vec<Vec<Frame>>| TableOrder::Key.sort(self.apply(sides, &query)?);
        Ok(run_in_waves(calls, at_once, context, join))
    }

    fn pairing(&self) -> Pairing {
        let required = (0..2).filter(|side| !self.spec.outer[1 - side]).collect();
        Pairing { key_equality: self.spec.key_equality, required }
    }

    fn open(&self, step: &Step, inputs: &[Stream]) -> Result<Option<Stream>> {
        let mut join = MergeJoin { counts: self.counts.clone(), ..MergeJoin::new(self.spec.clone()) };
        join.can_stream = self.spec.key_equality == KeyEquality::Strict || have_plain_keys(inputs);
        for side in (0..2).filter(|side| self.spec.outer[1 - side]) {
            join.samples[side] = inputs[side].sample()?;
        }
        let join = Arc::new(join);
        let mut joined = step.connect(join.clone(), inputs.to_vec())?;
        if let Some(asof) = self.spec.asof {
            joined = asof::in_pieces(joined, join, asof, step, inputs)?;
        }
        Ok(Some(match Watch::new(&step.node, &self.spec, inputs) {
            Some(watch) => self.watch.get_or_init(|| watch).clone().over(joined),
            None => joined,
        }))
    }

    fn report(&self, context: &Context) {
        self.watch.get().iter().for_each(|watch| watch.report(&self.counts, context));
    }
}

/// Calls that together join the equal rows of both sides.
fn in_rounds(sides: [Chunks; 2], spec: &Join, context: &Context) -> Result<JoinInputs> {
    let orders = spec.on.clone().map(RowOrder::ascending);
    let mut rounds = Rounds::new(sides.into_iter().zip(orders), context)?;
    let (spec, context) = (spec.clone(), context.clone());
    let mut long_tie: JoinInputs = Box::new(std::iter::empty());
    let mut next_call = move || {
        if let Some(call) = long_tie.next() {
            return call.map(Some);
        }
        let round = rounds.next_round()?;
        if let Some(ties) = rounds.take_long_tie()? {
            long_tie = nested_loop(&ties[0], &ties[1], &spec, &context)?;
        }
        Ok(round)
    };
    Ok(Box::new(std::iter::from_fn(move || next_call().transpose())))
}

/// Whether all tables have the same key columns, without nulls, so that no way to compare keys is looser than another.
fn have_plain_keys(inputs: &[Stream]) -> bool {
    inputs.iter().all(|input| {
        input.properties.is_exact
            && input.keys[0].keys().count() == inputs[0].keys[0].keys().count()
            && input.keys[0].keys().all(|key| key.array.nulls().is_none() && inputs[0].keys[0].key(&key.name).is_some())
    })
}
