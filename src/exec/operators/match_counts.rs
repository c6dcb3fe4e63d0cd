//! Counts what a join matches, to warn of one on time whose sides have clocks that seldom coincide.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::diagnostic::{Error, invalid};

/// The help for a join on time that matches little or nothing.
pub(crate) const SUGGEST_ASOF: &str = "if the clocks of the two sides differ, `asof.join` from the package \
                                       \"millrace/asof\" matches each row with the closest in time";

/// How many rows a join has had the chance to match, and how many pairs it found.
#[derive(Default)]
pub(crate) struct MatchCounts {
    rows: [AtomicUsize; 2],
    pairs: AtomicUsize,
}

impl MatchCounts {
    /// Counts the `rows` of the left and of the right among which `pairs` were found.
    pub(crate) fn add(&self, rows: [usize; 2], pairs: usize) {
        for (count, more) in self.rows.iter().zip(rows) {
            count.fetch_add(more, Relaxed);
        }
        self.pairs.fetch_add(pairs, Relaxed);
    }

    pub(crate) fn pairs(&self) -> usize {
        self.pairs.load(Relaxed)
    }

    /// The warning for a join on time that matched under 1% of its smaller side, unless that is too small to tell.
    pub(crate) fn few_matches(&self) -> Option<Error> {
        let rows = self.rows[0].load(Relaxed).min(self.rows[1].load(Relaxed));
        let warning = || invalid!("the join matched under 1% of its rows").help(SUGGEST_ASOF);
        (rows >= 100 && self.pairs() < rows.div_ceil(100)).then(warning)
    }
}
