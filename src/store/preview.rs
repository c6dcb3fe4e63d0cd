//! A bucket as it will be once a script's staged points are committed, for `experimental.chain`.
//!
//! A scan holds the staged points that it selects in memory.

use std::sync::Arc;

use super::Store;
use super::staging::StagedBatch;
use crate::diagnostic::Result;
use crate::points::{Batch, Repeats, key_groups};
use crate::provider::{Provider, ScanRequest, SeriesSet, with_staged};
use crate::time::Interval;

pub(super) struct Preview {
    pub store: Store,
    pub bucket: String,
    pub stored: Arc<dyn Provider>,
    /// Oldest first.
    pub staged: Vec<StagedBatch>,
}

impl Preview {
    /// The staged points in `range` of the series that `request` selects.
    fn selected(&self, request: &ScanRequest, range: Interval) -> Result<Batch> {
        let mut selected = Batch::default();
        for staged in &self.staged {
            request.context.reserve(staged.bytes)?;
            let batch = staged.load()?;
            for group in key_groups((0..).zip(batch.keys.iter())) {
                for series in request.select(&group.keys)?.set_indices().map(|table| group.series[table]) {
                    let first = batch.points.rows(series as usize).start;
                    let inside = range.locate(batch.times(series as usize));
                    selected.add_points(
                        batch.keys.get(series),
                        &batch.points,
                        first + inside.start..first + inside.end,
                    );
                }
            }
        }
        Ok(selected)
    }
}

impl Provider for Preview {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let snapshot = self.store.snapshot_of(&request.context)?;
        let bucket = snapshot.bucket(&self.bucket)?;
        let repeats = bucket.as_ref().map_or(Repeats::LastWins, |it| it.repeats());
        let retained = bucket.map_or(Interval::ALL, |it| snapshot.retained(&it));
        with_staged(self.stored.clone(), self.selected(request, request.range.intersect(retained))?, repeats, request)
    }
}
