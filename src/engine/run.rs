//! Optimises plans and runs them. A script's results, the streams that it looks values up in, and the parts of a view
//! all go through [`OptimizedPlan::run`].

use crate::context::{Context, with_deep_stack};
use crate::diagnostic::Result;
use crate::exec::Executor;
use crate::frame::Frame;
use crate::plan::{Measurements, Plan, Rules, optimize};

/// What a run tells besides its tables.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunReport {
    /// For a plan that reads a part of its input, in which a join that matches nothing is no mistake.
    Nothing,
    /// The query is warned of joins that matched nothing.
    Warnings,
    /// Also the rows and time of each node.
    Measurements,
}

/// The roots of a plan after the rules have been applied, in the order in which they were given.
#[derive(Default)]
pub(crate) struct OptimizedPlan {
    pub roots: Vec<Plan>,
}

impl OptimizedPlan {
    /// Applies the rules to the roots that a script made.
    pub(crate) fn new(roots: &[Plan], rules: &Rules, context: &Context) -> OptimizedPlan {
        OptimizedPlan { roots: optimize(roots, rules, context) }
    }

    /// Gives `read` each root in turn, with its position and the executor to read it from. Roots share their work.
    pub(crate) fn run(
        &self,
        report: RunReport,
        context: &Context,
        mut read: impl FnMut(&mut Executor, usize, &Plan) -> Result<()>,
    ) -> Result<Measurements> {
        let _account = context.enter();
        with_deep_stack(|| {
            let mut executor = Executor::new(&self.roots, context);
            if report == RunReport::Measurements {
                executor = executor.measuring();
            }
            for (position, root) in self.roots.iter().enumerate() {
                read(&mut executor, position, root)?;
            }
            Ok(if report == RunReport::Nothing { Measurements::default() } else { executor.finish() })
        })
    }
}

/// All the tables of one stream, in order.
pub(crate) fn collect(stream: &Plan, rules: &Rules, report: RunReport, context: &Context) -> Result<Vec<Frame>> {
    let mut frames = Vec::new();
    OptimizedPlan::new(std::slice::from_ref(stream), rules, context).run(report, context, |executor, _, root| {
        frames = executor.collect(root)?;
        Ok(())
    })?;
    Ok(frames)
}
