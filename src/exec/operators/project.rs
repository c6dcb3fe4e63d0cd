//! `keep`, `drop`, `rename`, `duplicate` and `set`, which change columns and touch no row.

use crate::context::Context;
use crate::diagnostic::Result;
use crate::exec::operator::{Operator, Strategy};
use crate::frame::{Frame, Names, rekey};
use crate::plan::Projection;

impl Operator for Projection {
    fn apply(&self, mut inputs: Vec<Vec<Frame>>, context: &Context) -> Result<Vec<Frame>> {
        rekey(inputs.remove(0), context, |frame| Ok((self.applied_to(frame)?, Names::NONE)))
    }

    fn strategy(&self) -> Strategy {
        Strategy::RowWise
    }
}
