//! Decides which columns of a table are its time, its tags and its fields.

use super::{Input, Options};
use crate::diagnostic::{Error, Result, bail, invalid};
use crate::frame::{FIELD, MEASUREMENT, Name, START, STOP, TIME, VALUE};

/// What a column holds, as far as its role depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ColumnKind {
    Empty,
    Text,
    /// Text that spells numbers.
    Digits,
    /// Times of day without a date.
    Clock,
    Bool,
    Integer,
    Number,
    Time,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Field {
    /// `None` where the column `_field` names it row by row.
    pub name: Option<Name>,
    /// `None` for a count of rows.
    pub column: Option<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Roles {
    pub names: Vec<Name>,
    pub time: Option<usize>,
    /// The columns that tell series apart, with `_field` and `_measurement` if the table has them.
    pub tags: Vec<usize>,
    /// Key columns that are the same for all rows.
    pub constants: Vec<(Name, Name)>,
    pub fields: Vec<Field>,
    /// Stands for the rows that have no value in any of the fields.
    pub fallback: Field,
}

/// The field of rows that have no other.
pub(crate) const COUNT: &str = "count";

fn position(columns: &[(Name, ColumnKind)], name: &str) -> Option<usize> {
    columns.iter().position(|column| &*column.0 == name)
}

pub(crate) fn is_named_for_time(name: &str) -> bool {
    ["time", "timestamp", "ts"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

pub(crate) fn is_named_for_id(name: &str) -> bool {
    let (stem, last) = name.split_at_checked(name.len().saturating_sub(2)).unwrap_or_default();
    let is_new_word = last == "Id" || last == "ID" && stem.ends_with(char::is_lowercase);
    is_new_word || last.eq_ignore_ascii_case("id") && (stem.is_empty() || stem.ends_with(['_', ' ']))
}

/// Where results hold values of several types, Parquet and Arrow output has a column for each.
fn is_value(name: &str) -> bool {
    matches!(name.strip_prefix(VALUE), Some("" | "_int" | "_uint" | "_float" | "_bool" | "_string" | "_time"))
}

/// Whether the table begins as Flux's results do, perhaps after the annotation column or a data frame's index.
fn is_flux_result(columns: &[(Name, ColumnKind)]) -> bool {
    let has = |name: &str| position(columns, name).is_some();
    let (first, rest) = match columns {
        [(name, kind @ (ColumnKind::Empty | ColumnKind::Integer)), rest @ ..]
            if !["result", TIME].contains(&&**name) =>
        {
            (Some(*kind), rest)
        }
        _ => (None, columns),
    };
    matches!(rest, [(result, _), (table, ColumnKind::Integer), ..] if &**result == "result" && &**table == "table")
        && has(TIME)
        && (first == Some(ColumnKind::Empty) || [START, MEASUREMENT, FIELD, VALUE].into_iter().any(has))
}

/// The columns that may be the time.
pub(crate) fn time_candidates(columns: &[(Name, ColumnKind)], options: &Options) -> Vec<usize> {
    if options.lookup {
        return Vec::new();
    }
    let named = options.time_column.iter().map(|name| &**name).chain([TIME]);
    if let Some(column) = named.into_iter().find_map(|name| position(columns, name)) {
        return vec![column];
    }
    let holds_times = |(name, kind): &(Name, ColumnKind)| match kind {
        _ if [START, STOP].contains(&&**name) || options.tags.contains(name) || options.fields.contains(name) => false,
        ColumnKind::Integer | ColumnKind::Number | ColumnKind::Digits => is_named_for_time(name),
        kind => *kind == ColumnKind::Time,
    };
    (0..columns.len()).filter(|&at| holds_times(&columns[at])).collect()
}

/// The time column of rows that are read as they are, which need not have one.
pub(crate) fn sole_time(columns: &[(Name, ColumnKind)], options: &Options) -> Option<usize> {
    if let [time] = time_candidates(columns, options)[..] { Some(time) } else { None }
}

/// The name of a column among rows that are read as they are. A `_time` that is not the time swaps names with it.
pub(crate) fn row_name(columns: &[(Name, ColumnKind)], column: usize, time: Option<usize>) -> Name {
    match time {
        Some(time) if time == column => TIME.into(),
        Some(time) if &*columns[column].0 == TIME => columns[time].0.clone(),
        _ => columns[column].0.clone(),
    }
}

pub(crate) fn list<'a>(names: impl IntoIterator<Item = &'a Name>) -> String {
    names.into_iter().map(|name| format!("\"{name}\"")).collect::<Vec<_>>().join(", ")
}

pub(crate) fn no_time<'a>(names: impl IntoIterator<Item = &'a Name>) -> Error {
    invalid!("found no column of times among {}", list(names)).option_help(
        "name it with --time-column; a table that has no times is read with --lookup BUCKET, or with file.from",
    )
}

pub(crate) fn several_times<'a>(names: impl IntoIterator<Item = &'a Name>) -> Error {
    invalid!("several columns hold times: {}", list(names)).option_help("choose one with --time-column")
}

/// Fails if the options name a column that is in no file.
pub(crate) fn check_options(known: &[Name], options: &Options) -> Result<()> {
    let mut named = options.time_column.iter().chain(&options.time_of_day).chain(&options.tags).chain(&options.fields);
    match named.find(|name| !known.is_empty() && !known.contains(name) && !options.optional.contains(name)) {
        Some(name) => Err(invalid!("the files have no column \"{name}\"")
            .help(format!("the columns are {}", list(known)))
            .suggest(name, known)),
        None => Ok(()),
    }
}

impl Roles {
    /// Columns that are [`ColumnKind::Empty`] get no role.
    pub(super) fn decide(
        columns: &[(Name, ColumnKind)],
        input: &Input,
        bucket: &Name,
        options: &Options,
    ) -> Result<Roles> {
        let names: Vec<Name> = columns.iter().map(|column| column.0.clone()).collect();
        let is_empty = columns.iter().all(|column| column.1 == ColumnKind::Empty);
        let time = match time_candidates(columns, options)[..] {
            [time] => Some(time),
            [] if is_empty => None,
            [] => return Err(no_time(&names)),
            ref several => return Err(several_times(several.iter().map(|&at| &names[at]))),
        };
        let kind_of = |name: &str| position(columns, name).map(|at| columns[at].1);
        let is_long = kind_of(FIELD).is_some() && kind_of(VALUE).is_some();
        let is_result = is_flux_result(columns);
        let (mut tags, mut fields) = (Vec::new(), Vec::new());
        for (at, (name, kind)) in columns.iter().enumerate().filter(|(at, _)| Some(*at) != time) {
            let mut field = |name: Option<&Name>| fields.push(Field { name: name.cloned(), column: Some(at) });
            match &**name {
                START | STOP => {}
                "result" | "table" if is_result && !options.tags.contains(name) && !options.fields.contains(name) => {}
                MEASUREMENT if options.measurement.is_some() => {}
                _ if is_long && is_value(name) => field(None),
                _ if *kind == ColumnKind::Empty => {}
                FIELD if !is_long => bail!("there is a column \"{FIELD}\" but no \"{VALUE}\""),
                FIELD | MEASUREMENT => tags.push(at),
                _ if options.fields.contains(name) && is_long => {
                    bail!("\"{name}\" cannot be a field: \"{FIELD}\" names the fields here")
                }
                VALUE | TIME => field(Some(name)),
                _ if options.fields.contains(name) => field(Some(name)),
                _ if is_long || options.tags.contains(name) => tags.push(at),
                _ if matches!(kind, ColumnKind::Text | ColumnKind::Digits) => tags.push(at),
                _ if *kind == ColumnKind::Integer && is_named_for_id(name) => tags.push(at),
                _ => field(Some(name)),
            }
        }
        let fallback = Field { name: (!is_long).then(|| COUNT.into()), column: None };
        if fields.is_empty() {
            fields.push(fallback.clone());
        }
        let measurement = (MEASUREMENT.into(), options.measurement.as_ref().unwrap_or(bucket).clone());
        let mut constants: Vec<(Name, Name)> = Vec::new();
        for constant in input.tags.iter().cloned().chain([measurement]) {
            let is_taken =
                tags.iter().any(|&at| names[at] == constant.0) || constants.iter().any(|it| it.0 == constant.0);
            if !is_taken && ![TIME, VALUE, FIELD].contains(&&*constant.0) {
                constants.push(constant);
            }
        }
        Ok(Roles { names, time, tags, constants, fields, fallback })
    }

    /// A null marks a series as stale, unless it may be that another column has the row's value.
    pub(crate) fn keeps_nulls(&self) -> bool {
        self.is_long() && self.fields.len() == 1
    }

    /// Whether a row can fail to give a point.
    pub(crate) fn may_have_bare_rows(&self) -> bool {
        !self.keeps_nulls() && !self.tags.is_empty() && self.fields.iter().all(|field| field.column.is_some())
    }

    /// Whether the table may have values of its own in the field `count`.
    pub(crate) fn may_have_count(&self) -> bool {
        self.fields.iter().any(|field| field.column.is_some() && field.name.as_deref().is_none_or(|it| it == COUNT))
    }

    pub(crate) fn is_long(&self) -> bool {
        self.fields.iter().any(|field| field.name.is_none())
    }
}
