//! Turns series keys into the key columns of frames. Series keep their order within a group.

use super::Key;
use crate::frame::{Column, Data, Frame, Interner, Name, Strings, Type};

/// Series that have the same tag names and type.
#[derive(Clone)]
pub(crate) struct KeyGroup {
    /// One table for each series, with key columns only, sorted by name.
    pub keys: Frame,
    pub ty: Type,
    pub series: Vec<u32>,
}

impl KeyGroup {
    /// The members whose positions `keep` accepts, if any.
    pub(crate) fn narrow(self, keep: impl Fn(usize) -> bool) -> Option<KeyGroup> {
        if (0..self.series.len()).all(&keep) {
            return Some(self);
        }
        let series: Vec<u32> = (0..self.series.len()).filter(|&at| keep(at)).map(|at| self.series[at]).collect();
        (!series.is_empty()).then(|| KeyGroup { keys: self.keys.filter_tables(keep), ty: self.ty, series })
    }
}

/// Groups numbered keys.
pub(crate) fn key_groups<'a>(keys: impl IntoIterator<Item = (u32, Key<'a>)>) -> Vec<KeyGroup> {
    let mut grouper = KeyGrouper::default();
    grouper.extend(keys);
    grouper.finish()
}

/// As [`key_groups`], for keys that are not all in memory at once. It keeps each distinct value of a column once.
#[derive(Default)]
pub(crate) struct KeyGrouper {
    groups: Vec<GroupDraft>,
    /// Numbers the groups, by a text that spells their type and column names.
    schemas: Interner,
    /// Numbers the columns of all groups by name, and holds the values of each.
    names: Interner,
    dictionaries: Vec<Interner>,
}

struct GroupDraft {
    ty: Type,
    /// For each column, the number of its name and its codes.
    columns: Vec<(u32, Vec<u32>)>,
    series: Vec<u32>,
}

impl KeyGrouper {
    /// Adds keys, each with its series' number.
    pub(crate) fn extend<'a>(&mut self, keys: impl IntoIterator<Item = (u32, Key<'a>)>) {
        let (mut columns, mut schema, mut current) = (Vec::new(), String::new(), 0);
        for (series, key) in keys {
            columns.clear();
            columns.extend(key.columns());
            let names = || columns.iter().map(|(name, _)| &**name);
            let fits = |group: &GroupDraft| {
                group.ty == key.ty && group.columns.iter().map(|(name, _)| self.names.get(*name)).eq(names())
            };
            if !self.groups.get(current).is_some_and(fits) {
                schema.clear();
                schema.push_str(key.ty.name());
                names().for_each(|name| schema.extend([itoa::Buffer::new().format(name.len()), " ", name]));
                current = self.schemas.intern(&schema) as usize;
            }
            if current == self.groups.len() {
                let columns = names().map(|name| (self.names.intern(name), Vec::new())).collect();
                self.groups.push(GroupDraft { ty: key.ty, columns, series: Vec::new() });
                self.dictionaries.resize_with(self.names.len(), Interner::default);
            }
            let group = &mut self.groups[current];
            group.series.push(series);
            for ((name, codes), (_, value)) in group.columns.iter_mut().zip(&columns) {
                let previous = codes.last().copied().unwrap_or(0);
                codes.push(self.dictionaries[*name as usize].intern_at(previous, value));
            }
        }
    }

    /// The groups, in order of first appearance.
    pub(crate) fn finish(mut self) -> Vec<KeyGroup> {
        self.dictionaries.iter_mut().for_each(Interner::shrink_to_fit);
        let dictionaries: Vec<Strings> = self.dictionaries.into_iter().map(|it| it.finish(Vec::new())).collect();
        let column = |(name, mut codes): (u32, Vec<u32>)| {
            codes.shrink_to_fit();
            Column::key(Name::from(self.names.get(name)), Data::Str(dictionaries[name as usize].with_codes(codes)))
        };
        let finish = |GroupDraft { ty, columns, series }| {
            let keys = Frame::single_rows(columns.into_iter().map(column).collect(), series.len());
            KeyGroup { keys: keys.sorted_by_name(), ty, series }
        };
        self.groups.into_iter().map(finish).collect()
    }
}
