//! Lays points that are not yet committed over a bucket, for `experimental.chain`.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use super::{Loaded, Provider, ScanRequest, SeriesSet, United};
use crate::diagnostic::Result;
use crate::frame::{Frame, TIME, merge_equal_keys};
use crate::points::{Batch, Repeats};

/// Scans `stored` as it will be once `staged` has been written to it.
pub(crate) fn with_staged(
    stored: Arc<dyn Provider>,
    staged: Batch,
    repeats: Repeats,
    request: &ScanRequest,
) -> Result<Arc<dyn SeriesSet>> {
    let request = ScanRequest { needs_time: true, needs_value: true, ..request.clone() };
    let staged = Arc::new(Loaded(staged.into_frames(repeats)?));
    let sets = [stored.scan(&request)?, staged.scan(&request)?];
    let resolve = move |frame: Frame| match repeats {
        Repeats::Keep => frame.in_time_order(),
        Repeats::LastWins => last_at_each_time(&frame.in_time_order()?),
    };
    Ok(Arc::new(United::new(sets, move |stored, staged| {
        merge_equal_keys([stored, staged].concat(), &request.context)?.into_iter().map(&resolve).collect()
    })))
}

fn last_at_each_time(frame: &Frame) -> Result<Frame> {
    let (times, _) = frame.times(TIME)?;
    let is_last = |rows: std::ops::Range<usize>| {
        let times = &times[rows];
        (0..times.len()).map(move |row| times.get(row + 1) != Some(&times[row]))
    };
    Ok(frame.filter(&frame.ranges().flat_map(is_last).collect::<BooleanBuffer>()))
}
