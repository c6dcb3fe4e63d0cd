//! Runs a plan.
//!
//! Each node of the plan becomes an [`operator::Operator`], and its output a [`Stream`]: a list of partitions that are
//! computed on demand. Small partitions go through a whole chain of operators a batch at a time, on all threads. One
//! that is too large for memory goes through in chunks, by each operator's [`operator::Strategy`].

mod align;
mod held;
mod meter;
mod once;
mod operator;
mod operators;
mod output;
mod physical;
mod scan;
mod step;
mod stream;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::Frame;
use crate::plan::provider::Remote;
use crate::plan::{Measurements, NodeId, Op, Plan, id};
use held::Held;
use meter::Meter;
pub(crate) use once::FinishedSteps;
use operator::Operator;
pub(crate) use operators::{
    combine_equal_rows, in_position_order, map_columns, peek, promql, reduce, rows_between, with_positions,
};
pub(crate) use output::Emit;
pub(crate) use physical::PhysicalPlan;
use physical::Reuse;
use step::Step;
use stream::Stream;

/// Runs the roots of one plan, which share the nodes that they have in common.
pub(crate) struct Executor {
    context: Context,
    physical: PhysicalPlan,
    streams: HashMap<NodeId, Stream>,
    scans: scan::Scans,
    measurements: Option<Arc<Mutex<Measurements>>>,
    /// The operators that have been opened, in that order.
    opened: Vec<Arc<dyn Operator>>,
}

impl Executor {
    /// An executor for `roots`. Nothing is read until one of them is run.
    pub(crate) fn new(roots: &[Plan], context: &Context) -> Executor {
        Executor {
            context: context.clone(),
            physical: PhysicalPlan::new(roots),
            streams: HashMap::new(),
            scans: scan::Scans::new(roots),
            measurements: None,
            opened: Vec::new(),
        }
    }

    /// Also counts rows, time and spilled bytes for each node.
    pub(crate) fn measuring(self) -> Executor {
        Executor { measurements: Some(Arc::default()), ..self }
    }

    /// All of a root's tables, in order.
    pub(crate) fn collect(&mut self, root: &Plan) -> Result<Vec<Frame>> {
        output::collect(&self.stream(root)?)
    }

    /// Passes a root's tables on, in order. A result that may not fit in memory goes out as it is computed.
    pub(crate) fn run(&mut self, root: &Plan, emit: &mut Emit) -> Result<()> {
        output::emit_all(&self.stream(root)?, emit)
    }

    /// Lets operators give their warnings, and returns what was measured.
    pub(crate) fn finish(self) -> Measurements {
        let measurements = self.measurements.map(|all| all.lock().clone()).unwrap_or_default();
        self.opened.iter().for_each(|operator| operator.report(&self.context));
        measurements
    }

    /// The output of a node, for one of its readers.
    fn stream(&mut self, node: &Plan) -> Result<Stream> {
        if let Some(stream) = self.streams.get(&id(node)) {
            return Ok(stream.clone());
        }
        let stream = match self.physical.step(node).reuse {
            Reuse::None => self.open(node, self.context.clone())?,
            Reuse::RunOnce => self.run_once(node)?,
            reuse => {
                let stream = self.open(node, self.context.clone())?;
                if reuse == Reuse::HoldOrRecompute && !stream.fits_in_memory() {
                    stream
                } else {
                    Held::of(&stream)?.into_stream(&node.layout, &self.context)?
                }
            }
        };
        self.streams.insert(id(node), stream.clone());
        Ok(stream)
    }

    /// Runs a step that has effects, unless it has run, and holds its output: later steps may read a partition twice,
    /// as a sample, or never. A row function with effects runs on one thread, so that the lookups in it cannot race.
    fn run_once(&mut self, node: &Plan) -> Result<Stream> {
        let output = match FinishedSteps::output(&self.context, node.step) {
            Some(output) => output,
            None => {
                let context = if node.op.may_have_row_effects() { self.context.serial() } else { self.context.clone() };
                let output = Held::of(&self.open(node, context)?)?;
                FinishedSteps::keep(&self.context, node.step, output.clone());
                output
            }
        };
        output.into_stream(&node.layout, &self.context)
    }

    /// The stream of one node, which does its work in `context`.
    fn open(&mut self, node: &Plan, context: Context) -> Result<Stream> {
        let inputs = node.inputs.iter().map(|input| self.stream(input)).collect::<Result<Vec<_>>>()?;
        let step = Step { node: node.clone(), meter: Meter::new(id(node), self.measurements.clone()), context };
        if let Op::Scan(scan) = &node.op {
            return self.scans.open(scan, step).map_err(|error| node.site.blame(error));
        }
        if let Op::Remote(remote) = &node.op {
            return self.open_remote(remote, step);
        }
        let operator = self.physical.step(node).operator.clone();
        self.opened.push(operator.clone());
        step.open(operator, inputs)
    }

    /// The stream of a sub-plan that a provider has accepted. If the provider declines after all, it runs here.
    fn open_remote(&mut self, remote: &Remote, step: Step) -> Result<Stream> {
        let series = step.meter.time_work(|| remote.query.open(&remote.demand, &step.context));
        if let Some(series) = series.map_err(|error| step.node.site.blame(error))? {
            return self.scans.stream_of(series, None, step);
        }
        let mut local = Executor::new(std::slice::from_ref(&remote.replaces), &step.context);
        let stream = local.stream(&remote.replaces)?;
        self.opened.append(&mut local.opened);
        Ok(stream)
    }
}
