//! Tells a lookup table, which has no time, from a table whose time was not understood.

use super::names::Unit;
use super::profile::{Content, Profile, Sign};
use super::reading::argument;
use super::roles::{self, ColumnKind};
use super::{Options, names, spelling, typed};
use crate::diagnostic::{Error, invalid};
use crate::frame::{Frame, Name};

/// A column of a table in which no time was found.
pub(crate) struct LookupColumn<'a> {
    pub name: &'a Name,
    pub kind: ColumnKind,
    pub profile: &'a Profile,
}

impl LookupColumn<'_> {
    /// Whether `--time-column` would make sense of it.
    fn holds_numbered_times(&self, is_first: bool) -> bool {
        let is_identifier = roles::is_named_for_id(self.name) || self.name.to_lowercase().contains("serial");
        let own = self.profile;
        !is_identifier
            && (own.may_be_epoch()
                || names::mentions_time(self.name) && own.is_within(1e8..=1e19)
                || own.may_be_compact_dates()
                || is_first && own.is_within(1800.0..=2100.0))
    }

    /// Whether it holds the numbers of one time, as a column `2020`, `2020 [YR2020]` or `Jan-24` does.
    fn is_named_by_time(&self) -> bool {
        let first = self.name.split(' ').next().unwrap_or_default();
        let has_digit = self.name.contains(|letter: char| letter.is_ascii_digit());
        self.profile.has_digits()
            && (first.parse().is_ok_and(|year: u32| (1800..2200).contains(&year))
                || matches!(Content::of(self.name), Content::Time | Content::Clock)
                || has_digit && spelling::is_time_like(self.name))
    }

    fn may_be_time(&self) -> bool {
        let is_named = names::is_time(self.name) || names::mentions_time(self.name) && self.profile.has_digits();
        let is_period = [Unit::Quarter, Unit::Month, Unit::Week].iter().any(|unit| unit.is_named(self.name));
        self.kind != ColumnKind::Empty
            && (is_named
                || is_period
                || self.profile.has_only_words()
                    && !self.profile.has(Sign::NotMonthName)
                    && self.profile.has(Sign::Varied)
                || self.kind == ColumnKind::Clock
                || self.profile.has(Sign::TimeLike)
                || self.profile.has(Sign::NestedNumber) && self.profile.example().starts_with('['))
    }
}

/// Why a table without a time column cannot be taken for a lookup, if it cannot.
pub(crate) fn objection(columns: &[LookupColumn], options: &Options) -> Option<Error> {
    const LOOKUP: &str = "a table that has no times is read with --lookup BUCKET, or with file.from";
    let is_free =
        |(_, it): &(usize, &LookupColumn)| !options.tags.contains(it.name) && !options.fields.contains(it.name);
    let free = || columns.iter().enumerate().filter(is_free);
    let error = roles::no_time(columns.iter().map(|column| column.name));
    if let Some((_, column)) = free().find(|(at, column)| column.holds_numbered_times(*at == 0)) {
        let (name, example) = (argument(column.name), column.profile.example());
        return Some(
            error.option_help(format!(
                "if numbers such as {example} are the times, give --time-column {name}; {LOOKUP}"
            )),
        );
    }
    if let Some((_, column)) = free().find(|(_, column)| column.may_be_time()) {
        let error =
            invalid!("{}: cannot read {:?} in \"{}\" as one", error.message, column.profile.example(), column.name);
        return Some(error.help(format!("times look like 2024-01-31T09:30:00Z or 31/01/2024 09:30; {LOOKUP}")));
    }
    let months = || free().filter(|(_, it)| it.profile.has_digits() && spelling::month(it.name).is_some());
    if let Some((_, column)) = free().find(|(_, it)| it.is_named_by_time()).or_else(|| months().nth(1)) {
        let error = invalid!("{}: the times are in the names of columns, such as \"{}\"", error.message, column.name);
        return Some(error.help(format!("save it with a row for each time; {LOOKUP}")));
    }
    let is_key = |column: &LookupColumn| {
        matches!(column.kind, ColumnKind::Text | ColumnKind::Digits) && !column.profile.holds_quantities()
            || roles::is_named_for_id(column.name)
            || options.tags.contains(column.name)
    };
    let is_told = options.time_column.as_ref().is_some_and(|name| !options.optional.contains(name));
    (is_told || !columns.iter().any(is_key)).then(|| error.option_help(format!("name it with --time-column; {LOOKUP}")))
}

/// Whether rows whose file gives their types, and which have no time column, are a lookup.
pub(crate) fn is_lookup(rows: &Frame, options: &Options) -> bool {
    let profiles: Vec<Profile> = rows.columns().iter().map(|column| typed::profile(&column.array)).collect();
    let columns = rows.columns().iter().zip(&profiles);
    let columns = columns.map(|(column, profile)| LookupColumn {
        name: &column.name,
        kind: typed::kind_of(column.ty()),
        profile,
    });
    rows.rows() > 0 && objection(&columns.collect::<Vec<_>>(), options).is_none()
}
