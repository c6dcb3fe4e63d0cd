//! A compiled script, ready to run or to explain.

use std::sync::Arc;

use super::QueryResult;
use super::run::{OptimizedPlan, RunReport};
use crate::codec::Sink;
use crate::context::{Context, with_deep_stack};
use crate::diagnostic::Result;
use crate::eval::{Evaluator, Root};
use crate::exec::{Executor, FinishedSteps, PhysicalPlan};
use crate::plan::{Plan, explain_dot, explain_text};
use crate::provider::{StagedWrite, StagedWrites};
use crate::store::{Store, Transaction};
use crate::value::Value;

/// How [`Program::explain`] draws a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExplainFormat {
    /// An indented tree.
    Text,
    /// A graph for Graphviz.
    Dot,
}

/// A compiled script, from [`Session::compile`](super::Session::compile).
pub struct Program {
    evaluator: Arc<Evaluator>,
    /// The query that it was compiled in, whose snapshot must not outlive it.
    compiled_in: Context,
    roots: Vec<Root>,
    optimized: OptimizedPlan,
    /// Where its writes are committed.
    store: Store,
    /// The values of top-level expressions that are not streams.
    pub(crate) values: Vec<Value>,
}

impl Program {
    pub(super) fn new(evaluator: Arc<Evaluator>, store: Store, roots: Vec<Root>, values: Vec<Value>) -> Program {
        let plans: Vec<Plan> = roots.iter().map(|root| root.plan.clone()).collect();
        Program {
            optimized: OptimizedPlan::new(&plans, &evaluator.rules, &evaluator.context()),
            store,
            compiled_in: evaluator.context(),
            evaluator,
            roots,
            values,
        }
    }

    /// The streams to run, as the script wrote them.
    pub(crate) fn roots(&self) -> &[Root] {
        &self.roots
    }

    /// The optimised plan of each root.
    pub(crate) fn plans(&self) -> &[Plan] {
        &self.optimized.roots
    }

    /// Whether there is anything to run.
    pub(crate) fn has_streams(&self) -> bool {
        !self.roots.is_empty()
    }

    /// The query's limits, for a writer to work under.
    pub fn context(&self) -> Context {
        self.evaluator.context()
    }

    /// Sends each result to `sink`, with its tables in order, and then commits the script's writes.
    pub fn run(&self, sink: &mut dyn Sink) -> Result<()> {
        let staged = self.stage(sink)?;
        if staged.is_empty() { Ok(()) } else { self.commit(staged, |_| Ok(())) }
    }

    /// As [`Program::run`], with `also` in the same commit as the script's writes to the store. `may_commit` is asked
    /// before any write commits, since those to ClickHouse commit ahead of the store's.
    pub(crate) fn run_and_commit(
        &self,
        sink: &mut dyn Sink,
        may_commit: impl FnOnce() -> Result<()>,
        also: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<()> {
        let staged = self.stage(sink)?;
        may_commit()?;
        self.commit(staged, also)
    }

    fn commit(&self, staged: Vec<StagedWrite>, also: impl FnOnce(&mut Transaction) -> Result<()>) -> Result<()> {
        self.store.commit_staged(staged, &self.context(), also)
    }

    fn stage(&self, sink: &mut dyn Sink) -> Result<Vec<StagedWrite>> {
        let _account = self.context().enter();
        let outcome = self.execute(sink);
        let staged = StagedWrites::take(&self.context());
        Store::release(&self.context());
        FinishedSteps::forget(&self.context());
        outcome.map(|()| staged)
    }

    fn execute(&self, sink: &mut dyn Sink) -> Result<()> {
        let write_result = |executor: &mut Executor, position: usize, root: &Plan| {
            let Some(name) = &self.roots[position].name else { return executor.run(root, &mut |_, _| Ok(())) };
            sink.begin(name)?;
            executor.run(root, &mut |frames, continued| sink.write(frames, continued))?;
            sink.end()
        };
        self.optimized.run(RunReport::Warnings, &self.context(), write_result).map(drop)
    }

    /// Runs the program, and holds all of its results in memory.
    pub fn collect(&self) -> Result<Vec<QueryResult>> {
        let mut results = Vec::new();
        self.run(&mut results)?;
        Ok(results)
    }

    /// The optimised plan. With `analyze` it is also run, to show rows and time for each node.
    pub fn explain(&self, format: ExplainFormat, analyze: bool) -> Result<String> {
        let discard = |executor: &mut Executor, _, root: &Plan| executor.run(root, &mut |_, _| Ok(()));
        let measurements = analyze.then(|| self.optimized.run(RunReport::Measurements, &self.context(), discard));
        let measurements = measurements.transpose()?;
        let draw = if format == ExplainFormat::Dot { explain_dot } else { explain_text };
        Ok(with_deep_stack(|| {
            let physical = PhysicalPlan::new(self.plans());
            draw(self.plans(), &|node| physical.describe(node), measurements.as_ref())
        }))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        Store::release(&self.compiled_in);
        // Freeing a long chain of nodes recurses.
        with_deep_stack(|| drop((std::mem::take(&mut self.optimized), std::mem::take(&mut self.roots))));
    }
}
