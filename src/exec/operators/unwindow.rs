//! The end of an `aggregateWindow`: the windows of a series become one table again.

use super::range::with_bounds_in;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::exec::operator::{Operator, Strategy};
use crate::frame::{Frame, NO_ROW, Names, START, STOP, regroup};
use crate::plan::{Projection, Unwindow};

impl Operator for Unwindow {
    fn apply(&self, mut inputs: Vec<Vec<Frame>>, context: &Context) -> Result<Vec<Frame>> {
        unwindow(inputs.remove(0), self, context)
    }

    fn strategy(&self) -> Strategy {
        Strategy::RowWise
    }
}

/// Stamps the rows of each window with a time, and merges the windows of each series.
pub(crate) fn unwindow(frames: Vec<Frame>, spec: &Unwindow, context: &Context) -> Result<Vec<Frame>> {
    let fill = |frame: Frame| match spec.fill_empty {
        true => frame.pick_rows(
            |rows, out| if rows.is_empty() { out.push(NO_ROW) } else { out.extend(rows.map(|it| it as u32)) },
        ),
        false => frame.without_empty_tables(),
    };
    regroup(frames.into_iter().map(fill).collect(), context, |frame| {
        let copy = Projection::Duplicate { column: spec.time_source.clone(), to: spec.time_target.clone() };
        Ok((with_bounds_in(copy.applied_to(frame)?, [START, STOP], spec.bounds), Names::NONE))
    })
}
