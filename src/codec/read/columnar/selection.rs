//! Decides which columns and row groups a scan reads of a file.

use super::{Columnar, ColumnarFile, Meaning, WantedColumns};
use crate::codec::read::gather::PointFilter;
use crate::codec::read::remote::RemoteRange;
use crate::codec::read::roles::Roles;
use crate::frame::Name;
use crate::time::Zone;

impl Columnar<'_> {
    /// What must be read to find the points that pass `filter`.
    pub(super) fn select<'r>(&self, roles: &'r Roles, filter: PointFilter) -> WantedColumns<'r> {
        let needs_all = roles.may_have_bare_rows() && filter.may_want(&roles.fallback);
        let fields = roles.fields.iter().filter(|it| needs_all || filter.may_want(it)).filter_map(|it| it.column);
        let times = roles.time.into_iter().chain(self.parts.iter().map(|part| part.1));
        let mut columns: Vec<usize> = fields.chain(times).chain(roles.tags.iter().copied()).collect();
        columns.sort_unstable();
        columns.dedup();
        let skipped_groups = self.ruled_out(roles, filter);
        WantedColumns { columns, skipped_groups, time: roles.time, tags: &roles.tags, needs_time: true }
    }

    /// The row groups, in ascending order, whose statistics show that they have no point that passes `filter`.
    fn ruled_out(&self, roles: &Roles, filter: PointFilter) -> Vec<usize> {
        let ColumnarFile::Parquet(file) = &self.content else { return Vec::new() };
        // What a reading of the clock means may depend on the rows around it.
        let is_absolute = |time: usize| matches!(self.meanings[time], Meaning::Time { is_local: false, .. });
        if !self.parts.is_empty() || self.options.zone != Zone::UTC && !roles.time.is_some_and(is_absolute) {
            return Vec::new();
        }
        let time = match roles.time.and_then(|time| file.flat_column(&roles.names[time])) {
            Some((position, Meaning::Time { unit, .. })) => Some((position, unit)),
            _ => None,
        };
        let is_tag = |name: &Name| roles.tags.iter().any(|&tag| roles.names[tag] == *name);
        let lookups = filter.lookups.iter().filter(|(name, _)| is_tag(name));
        let lookups: Vec<_> = lookups.filter_map(|(name, values)| Some((file.text_column(name)?, values))).collect();
        let is_ruled_out = |&group: &usize| {
            let extent = time.map(|(position, unit)| file.time_extent(group, position, unit));
            extent.is_some_and(|(extent, is_bounded)| is_bounded && extent.intersect(filter.range).is_empty())
                || lookups.iter().any(|(position, values)| !file.may_hold(group, *position, values))
        };
        (0..self.starts.len() - 1).filter(is_ruled_out).collect()
    }

    /// What a scan with `filter` will fetch, if this is Parquet in object storage.
    pub(crate) fn remote_ranges(&self, roles: &Roles, filter: PointFilter) -> Vec<RemoteRange> {
        self.remote_ranges_of(&self.select(roles, filter))
    }

    pub(super) fn remote_ranges_of(&self, selection: &WantedColumns) -> Vec<RemoteRange> {
        let ColumnarFile::Parquet(file) = &self.content else { return Vec::new() };
        let groups = (0..self.starts.len() - 1).filter(|&group| !selection.skips(group));
        groups.flat_map(|group| file.remote_ranges(group, file.leaves(&selection.columns))).collect()
    }
}
