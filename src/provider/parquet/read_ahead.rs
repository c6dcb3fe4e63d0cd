//! Tells object storage which column chunks a scan is about to read. For local files, nothing here has an effect.

use super::index::{IndexedRows, ScanIndex};
use super::{ParquetFiles, RowGroup, TIMES};
use crate::codec::read::remote::{RemoteRange, plan_reads};
use crate::provider::ScanRequest;

impl ParquetFiles {
    /// Plans to read the tags of `groups`.
    pub(super) fn plan_tags(&self, groups: &[RowGroup], request: &ScanRequest) {
        let ranges = |group: &RowGroup| {
            let file = &self.files[group.file];
            file.parquet.remote_ranges(group.number, file.tags.iter().copied())
        };
        plan_reads(groups.iter().flat_map(ranges), &request.context);
    }

    /// Plans to read the times and values of `groups`, in the columns that have `accepted` series so far.
    pub(super) fn plan_numbers(&self, groups: &[RowGroup], accepted: &[Vec<bool>], request: &ScanRequest) {
        let is_wanted: Vec<bool> = accepted.iter().map(|sets| sets.contains(&true)).collect();
        let ranges = |group: &RowGroup| self.number_ranges(*group, |column| is_wanted[column], request);
        plan_reads(groups.iter().flat_map(ranges), &request.context);
    }

    /// Plans to read the times and values of the selected series that are still in their row groups.
    pub(super) fn plan_rows_in_place(&self, indexes: &[ScanIndex], request: &ScanRequest) {
        let mut ranges = Vec::new();
        for index in indexes {
            for block in &index.blocks {
                if let IndexedRows::InPlace { group, runs, .. } = block {
                    let is_wanted = |column: usize| runs.iter().any(|run| index.accepted[column][run.tag_set as usize]);
                    ranges.extend(self.number_ranges(*group, is_wanted, request));
                }
            }
        }
        plan_reads(ranges, &request.context);
    }

    fn number_ranges(
        &self,
        group: RowGroup,
        is_wanted: impl Fn(usize) -> bool,
        request: &ScanRequest,
    ) -> Vec<RemoteRange> {
        let (file, needs_time) = (&self.files[group.file], request.needs_time || !group.inside);
        let columns = (0..file.numbers.len()).filter(|&column| (column != TIMES || needs_time) && is_wanted(column));
        file.parquet.remote_ranges(group.number, columns.map(|column| file.numbers[column].position))
    }
}
