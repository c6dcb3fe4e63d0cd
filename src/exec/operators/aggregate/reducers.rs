//! The common reductions, over stretches of one column. All but `count` skip nulls.

use std::ops::Range;

use arrow::buffer::{BooleanBuffer, NullBuffer};

use crate::diagnostic::{Result, bail};
use crate::frame::accumulator::{FloatSum, IntegerSum, accumulate_stretches};
use crate::frame::{Array, Data, Frame, NO_ROW, extremes};
use crate::plan::provider::WEIGHT;
use crate::plan::{Reduced, Reducer};

/// Reduces each stretch of `array`, which is a column of `frame` with a value for each row.
pub(crate) fn reduce(reducer: &Reducer, frame: &Frame, array: &Array, stretches: &[Range<usize>]) -> Result<Reduced> {
    let counter = RowCounter::of(frame);
    let present = |rows: &Range<usize>| counter.count(rows, array.nulls());
    let unless_empty = |values: Array| {
        let valid = BooleanBuffer::collect_bool(stretches.len(), |at| present(&stretches[at]) > 0);
        Reduced::Values(values.with_nulls(Some(&NullBuffer::new(valid))))
    };
    let pick = |find: &dyn Fn(Range<usize>) -> Option<usize>| {
        Reduced::Rows(stretches.iter().map(|rows| find(rows.clone()).map_or(NO_ROW, |row| row as u32)).collect())
    };
    let highest = matches!(reducer, Reducer::Max);
    Ok(match (reducer, array.data()) {
        (Reducer::Custom(custom), _) => (custom.run)(frame, array, stretches)?,
        (Reducer::Count, _) => {
            Reduced::Values(stretches.iter().map(|rows| counter.count(rows, None)).collect::<Vec<_>>().into())
        }
        (Reducer::First, _) => pick(&|mut rows| rows.find(|&row| array.is_valid(row))),
        (Reducer::Last, _) => pick(&|mut rows| rows.rfind(|&row| array.is_valid(row))),
        (Reducer::Sum, Data::Int(_) | Data::UInt(_)) => {
            let words = array.zeroed(array.words().unwrap_or_default());
            unless_empty(Data::from_words(array.ty(), accumulate_stretches::<IntegerSum>(&words, stretches)).into())
        }
        (Reducer::Sum | Reducer::Mean, _) if let Some(floats) = array.to_floats() => {
            let mut sums = float_sums(&array.zeroed(&floats), stretches);
            if matches!(reducer, Reducer::Mean) {
                sums.iter_mut().zip(stretches).for_each(|(sum, rows)| *sum /= present(rows) as f64);
            }
            unless_empty(sums.into())
        }
        (Reducer::Min | Reducer::Max, Data::Float(values)) => {
            Reduced::Rows(extremes(values, array.nulls(), stretches, highest))
        }
        (Reducer::Min | Reducer::Max, Data::UInt(values)) => {
            Reduced::Rows(extremes(values, array.nulls(), stretches, highest))
        }
        (Reducer::Min | Reducer::Max, Data::Int(values) | Data::Time(values)) => {
            Reduced::Rows(extremes(values, array.nulls(), stretches, highest))
        }
        _ => bail!("cannot take the {} of {} values", reducer.name(), array.ty()),
    })
}

/// Counts rows, each of which stands for as many as its [`WEIGHT`] says, if the frame has that column.
pub(crate) struct RowCounter(Option<Array>);

impl RowCounter {
    pub(crate) fn of(frame: &Frame) -> RowCounter {
        RowCounter(frame.column(WEIGHT).map(|weights| frame.expand(weights)))
    }

    /// How many rows `rows` stand for, without the `nulls`.
    #[inline]
    pub(crate) fn count(&self, rows: &Range<usize>, nulls: Option<&NullBuffer>) -> i64 {
        match (self.0.as_ref().and_then(Array::words), nulls) {
            (None, None) => rows.len() as i64,
            (None, Some(nulls)) => (rows.len() - nulls.slice(rows.start, rows.len()).null_count()) as i64,
            (Some(weights), None) => weights[rows.clone()].iter().sum::<u64>() as i64,
            (Some(weights), Some(nulls)) => {
                rows.clone().filter(|&row| nulls.is_valid(row)).map(|row| weights[row] as i64).sum()
            }
        }
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn float_sums(values: &[f64], stretches: &[Range<usize>]) -> Vec<f64> {
    accumulate_stretches::<FloatSum>(values, stretches)
}
