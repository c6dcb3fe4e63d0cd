//! Serves several requests from one scan.

use std::sync::Arc;

use super::{Demand, ScanRequest, SeriesSet};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::flux::ast::BinaryOp;
use crate::frame::Frame;
use crate::time::Interval;

impl ScanRequest {
    /// A request for all that either asks for. Both must have the same range.
    pub(crate) fn united(self, other: ScanRequest) -> ScanRequest {
        let either = |own: Option<Arc<Expr>>, other: Option<Arc<Expr>>| Expr::chain(BinaryOp::Or, [own?, other?]);
        let has_hint = self.hint.is_some() || other.hint.is_some();
        ScanRequest {
            hint: either(self.narrowest_predicate(), other.narrowest_predicate()).filter(|_| has_hint),
            predicate: either(self.predicate, other.predicate),
            needs_time: self.needs_time || other.needs_time,
            needs_value: self.needs_value || other.needs_value,
            demand: Demand::All,
            ..self
        }
    }

    /// The series of a wider scan that this request selects.
    pub(crate) fn subset_of(&self, all: Arc<dyn SeriesSet>) -> Result<Arc<dyn SeriesSet>> {
        let (mut keys, mut numbers, mut first) = (Vec::new(), Vec::new(), 0);
        for frame in all.keys() {
            let accepted: Vec<u32> = self.select(frame)?.set_indices_u32().collect();
            numbers.extend(accepted.iter().map(|table| first + table));
            keys.push(frame.with_single_rows([]).take_tables(&accepted));
            first += frame.tables() as u32;
        }
        Ok(Arc::new(Subset { all, keys, numbers }))
    }
}

/// Some of the series of a set, numbered afresh.
struct Subset {
    all: Arc<dyn SeriesSet>,
    keys: Vec<Frame>,
    /// Each series' number in `all`.
    numbers: Vec<u32>,
}

impl SeriesSet for Subset {
    fn keys(&self) -> &[Frame] {
        &self.keys
    }

    fn size(&self, series: u32) -> (usize, Interval) {
        self.all.size(self.numbers[series as usize])
    }

    fn row_bytes(&self, series: u32) -> usize {
        self.all.row_bytes(self.numbers[series as usize])
    }

    fn cuts(&self, series: u32, piece_rows: usize) -> Vec<i64> {
        self.all.cuts(self.numbers[series as usize], piece_rows)
    }

    fn read(&self, series: &[u32], range: Interval) -> Result<Vec<Frame>> {
        self.all.read(&series.iter().map(|&series| self.numbers[series as usize]).collect::<Vec<_>>(), range)
    }
}
