//! `filter`.

use crate::context::Context;
use crate::diagnostic::Result;
use crate::exec::operator::{Operator, Strategy};
use crate::expr::{Level, Rows};
use crate::frame::{Frame, VALUE};
use crate::plan::Filter;

impl Operator for Filter {
    fn apply(&self, mut inputs: Vec<Vec<Frame>>, context: &Context) -> Result<Vec<Frame>> {
        context.parallel(inputs.remove(0), |frame| filter(&frame, self, context))
    }

    fn strategy(&self) -> Strategy {
        Strategy::RowWise
    }
}

fn filter(frame: &Frame, spec: &Filter, context: &Context) -> Result<Frame> {
    let predicate = frame.column(VALUE).map_or(spec.predicate.clone(), |values| spec.for_values_of(values.ty()));
    let kept = match Rows::new(&[frame], context).test(&predicate)? {
        (Level::Row, rows) => frame.filter(&rows),
        (Level::Table, tables) => {
            let mut passes = tables.iter();
            frame.narrow(|rows| if passes.next() == Some(true) { rows } else { rows.start..rows.start })
        }
    };
    Ok(if spec.keep_empty { kept } else { kept.without_empty_tables() })
}
