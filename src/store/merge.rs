//! Chooses the runs that compaction merges next.
//!
//! Invariant: only neighbouring runs merge, so the order of writes is kept. A compressed run joins only newer ones of
//! about its weight, so that a point is rewritten a logarithmic number of times.

use std::ops::Range;

use super::Effort;
use super::header::BlockHeader;
use super::pack::WEIGHT_BYTES;

/// No merge makes a heavier run, which bounds its time.
pub(crate) const RUN_WEIGHT: u64 = 32 << 20;
/// The same for fresh runs, which a merge goes through many times and so wants in memory.
const FRESH_WEIGHT: u64 = 8 << 20;
/// While writes go on, runs of one kind are merged when there are this many.
const BUSY_RUNS: usize = 32;
/// However short memory is, this many runs may be merged at once.
const LEAST_FAN_IN: usize = 4;

struct RunSummary {
    blocks: Range<usize>,
    weight: u64,
    compressed: bool,
    /// About what its largest block takes in memory. A merge has a block of each run in use.
    block_bytes: u64,
}

/// Neighbouring runs that may be merged.
struct MergeWindow {
    runs: Range<usize>,
    weight: u64,
    fresh_weight: u64,
    /// Whether only the lack of memory keeps another run out.
    is_full: bool,
}

impl MergeWindow {
    /// The longest window whose last run comes just before `end`.
    fn before(runs: &[RunSummary], end: usize, effort: Effort, memory: u64) -> MergeWindow {
        let (mut window, mut bytes) = (MergeWindow { runs: end..end, weight: 0, fresh_weight: 0, is_full: false }, 0);
        for older in runs[..end].iter().rev() {
            let joins = (!older.compressed || older.weight <= 2 * window.weight)
                && (effort == Effort::Full || older.compressed == runs[end - 1].compressed)
                && window.fresh_weight < FRESH_WEIGHT
                && window.weight + older.weight <= RUN_WEIGHT;
            if !window.runs.is_empty() && !joins {
                break;
            }
            bytes += older.block_bytes;
            if window.runs.len() >= LEAST_FAN_IN && bytes > memory {
                window.is_full = true;
                break;
            }
            window.runs.start -= 1;
            window.weight += older.weight;
            window.fresh_weight += if older.compressed { 0 } else { older.weight };
        }
        window
    }

    fn is_due(&self, effort: Effort) -> bool {
        match effort {
            Effort::Busy => self.is_full || self.runs.len() >= BUSY_RUNS || self.fresh_weight >= FRESH_WEIGHT,
            Effort::Full => self.runs.len() > 1 || self.fresh_weight > 0,
        }
    }
}

/// The positions in `headers` of the newest runs that are worth merging, with blocks in use that fit in `memory` bytes.
pub(crate) fn choose_merge(headers: &[BlockHeader], effort: Effort, memory: usize) -> Option<Range<usize>> {
    let mut runs: Vec<RunSummary> = Vec::new();
    for blocks in headers.chunk_by(|a, b| a.run == b.run) {
        let (start, weights) = (runs.last().map_or(0, |run| run.blocks.end), blocks.iter().map(|it| it.weight));
        runs.push(RunSummary {
            blocks: start..start + blocks.len(),
            weight: weights.clone().sum(),
            compressed: blocks[0].compressed,
            block_bytes: weights.max().unwrap_or(0) * WEIGHT_BYTES,
        });
    }
    let windows = (1..=runs.len()).rev().map(|end| MergeWindow::before(&runs, end, effort, memory as u64));
    let mut due = windows.filter(|window| window.is_due(effort));
    let mut chosen = due.next()?;
    // Where it takes several passes, the lightest runs go first. Else the newest would be rewritten in each merge.
    if chosen.is_full {
        chosen = [chosen].into_iter().chain(due.filter(|it| it.is_full)).min_by_key(|window| window.weight)?;
    }
    Some(runs[chosen.runs.start].blocks.start..runs[chosen.runs.end - 1].blocks.end)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_little_memory_many_runs_merge_in_a_few_passes() {
        const WEIGHT: u64 = 150_000;
        let block = |run, compressed| BlockHeader { run, compressed, weight: WEIGHT, ..BlockHeader::default() };
        let (mut headers, mut rewritten): (Vec<_>, _) = ((0..200).map(|run| block(run, false)).collect(), 0);
        while let Some(blocks) = choose_merge(&headers, Effort::Full, 8 * (WEIGHT * WEIGHT_BYTES) as usize) {
            assert!(headers[blocks.clone()].chunk_by(|a, b| a.run == b.run).count() <= 8);
            let run = headers[blocks.end - 1].run;
            rewritten += blocks.len();
            headers[blocks].fill(block(run, true));
        }
        assert!(headers.chunk_by(|a, b| a.run == b.run).count() <= 4 && rewritten <= 4 * 200, "{rewritten}");
    }
}
