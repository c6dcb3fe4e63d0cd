//! How to read a column of text, given what its cells hold.

use super::grid::{CellGrid, unreadable};
use super::number::{self, Decimal};
use super::profile::{Profile, Sign};
use super::quantity::{self, Scale};
use super::roles::ColumnKind;
use super::stamp::{DateOrder, Style, Times};
use super::{Options, factor, names, spelling, zones};
use crate::diagnostic::{Result, invalid};
use crate::frame::{Array, Type};

/// What is known of a column of one file.
pub(crate) struct ColumnEvidence<'a> {
    pub name: &'a str,
    pub own: &'a Profile,
    /// The column of that name in all files, and all columns of this file.
    pub everywhere: &'a Profile,
    pub file: &'a Profile,
    /// Those who separate cells with semicolons mostly group thousands with points.
    pub has_semicolons: bool,
    pub options: &'a Options,
}

impl ColumnEvidence<'_> {
    pub(crate) fn reading(&self) -> Result<Reading> {
        let all = self.everywhere;
        let is_field = self.options.fields.iter().any(|name| &**name == self.name);
        Ok(match all.kind() {
            ColumnKind::Digits if is_field => Reading::Float(None),
            ColumnKind::Empty => Reading::Empty,
            ColumnKind::Text | ColumnKind::Digits | ColumnKind::Clock => Reading::Text,
            ColumnKind::Bool => Reading::Bool,
            ColumnKind::Time => Reading::Time(self.style()?),
            ColumnKind::Integer | ColumnKind::Number if all.has(Sign::Long) && !all.has(Sign::Fraction) => {
                let is_unsigned = all.has(Sign::Unsigned) && !all.has(Sign::Negative);
                if is_unsigned { Reading::UInt } else { Reading::Int }
            }
            ColumnKind::Integer | ColumnKind::Number => Reading::Float(self.decimal()?),
        })
    }

    /// How the column's units are made one, if they can be. The words of `subject` say what it measures.
    pub(crate) fn scale(&self, subject: &str) -> Option<Scale> {
        let all = self.everywhere;
        let parts = all.units.iter().map(|unit| factor::split(quantity::among(unit, &all.units), subject, all));
        let parts: Vec<(f64, &str)> = parts.collect::<Option<_>>()?;
        let first = parts.iter().map(|part| part.1).find(|unit| !unit.is_empty()).unwrap_or("");
        let multiplier = |&(factor, unit): &(f64, &str)| match unit.is_empty() {
            true => quantity::may_go_without(first).then_some(factor),
            false => Some(factor * quantity::ratio(unit, first)?),
        };
        let units = all.units.iter().zip(&parts).map(|(unit, part)| Some((unit.clone(), multiplier(part)?)));
        let (units, has_bare) = (units.collect::<Option<_>>()?, all.has(Sign::Bare));
        // A bare number may change what the letters of the others mean, so it must have been seen.
        let allows_bare =
            quantity::may_go_without(first) && (has_bare || !all.units.iter().any(|it| factor::may_be_factor(it)));
        (allows_bare || !has_bare).then(|| Scale { mark: Decimal::Point, unit: first.into(), allows_bare, units })
    }

    pub(crate) fn quantities(&self, subject: &str) -> Result<Reading> {
        let (all, name, option) = (self.everywhere, self.name, argument(self.name));
        let Some(scale) = self.scale(subject) else {
            let named = all.units.iter().map(|unit| format!("\"{unit}\""));
            let units: Vec<String> = named.chain(all.has(Sign::Bare).then(|| "none".into())).collect();
            let error = match all.units.iter().find(|unit| factor::split(unit, subject, all).is_none()) {
                Some(unit) => invalid!("column \"{name}\": it is not clear what \"{unit}\" does to its numbers"),
                None => invalid!("column \"{name}\": its units cannot be made one: {}", units.join(", ")),
            };
            let help = format!("export it without units, or keep it as text with --field {option} or --tag {option}");
            return Err(error.option_help(help));
        };
        Ok(Reading::Quantity(Scale { mark: self.decimal()?.unwrap_or(Decimal::Point), ..scale }))
    }

    fn decimal(&self) -> Result<Option<Decimal>> {
        let own = self.own;
        let is_open = own.has(Sign::OpenComma) || own.has(Sign::OpenPoint) && self.has_semicolons;
        if !own.has(Sign::Respelled) && !is_open {
            return Ok(self.options.decimal.filter(|it| *it == Decimal::Comma));
        }
        let found =
            self.options.decimal.or_else(|| [own, self.file, self.everywhere].into_iter().find_map(Profile::decimal));
        match (found, &own.open_number) {
            (None, Some(example)) if is_open && !own.has(Sign::Point) => {
                let error =
                    invalid!("column \"{}\": the mark in {example} may start decimals or group thousands", self.name);
                Err(error.option_help("name the decimal mark with --decimal point or --decimal comma"))
            }
            _ => Ok(found.or(Some(Decimal::Point))),
        }
    }

    pub(crate) fn style(&self) -> Result<Style> {
        let (own, Options { zone, precision, date_order, .. }) = (self.own, self.options);
        if date_order.is_none() && own.may_have_year_first() {
            let error =
                invalid!("column \"{}\": in dates such as {}, the year may come first", self.name, own.example());
            return Err(error.option_help("settle it with --date-order ymd, --date-order dmy or --date-order mdy"));
        }
        let order = date_order.or_else(|| [own, self.file, self.everywhere].into_iter().find_map(Profile::date_order));
        if let (None, Some(example)) = (order, &own.open_date) {
            let cause = match own.has(Sign::DayFirst) {
                true => "some dates have the day first and others the month".into(),
                false => format!("dates such as {example} are ambiguous: the day or the month may come first"),
            };
            return Err(invalid!("column \"{}\": {cause}", self.name)
                .option_help("settle it with --date-order dmy or --date-order mdy"));
        }
        let zone = match zones::in_name(self.name, *zone) {
            Err(_) if own.has(Sign::Offset) || own.may_be_epoch() => *zone,
            stated => stated?.unwrap_or(*zone),
        };
        let intervals = own.has(Sign::OddOffset) && !own.has(Sign::NotInterval);
        let style = Style { zone, order, intervals, precision: *precision, ..Style::default() };
        if names::is_month_or_period(self.name) && spelling::short_month(own.example()).is_some() {
            return Ok(Style { calendar: true, ..style });
        }
        let are_short_dates = order == Some(DateOrder::Ymd) && own.longest == 6;
        if own.all_numbers() <= own.times || are_short_dates || precision.is_none() && !own.has(Sign::NotCompactDate) {
            return Ok(style);
        }
        // Counts that reach our own days show their unit, whatever the name says.
        let named_unit = names::time_unit(self.name).filter(|_| !own.may_be_epoch());
        if let precision @ Some(_) = precision.or(named_unit) {
            return Ok(Style { epoch: true, precision, ..style });
        }
        let is_calendar = names::is_calendar(self.name);
        let counts_seconds = ["ts", "timestamp"].iter().any(|name| self.name.eq_ignore_ascii_case(name));
        let has_years = own.may_be_years() && is_calendar || own.is_within(1800.0..=2200.0) && !own.has(Sign::NotWhole);
        if (has_years || own.may_be_compact_months()) && !counts_seconds {
            return Ok(Style { calendar: true, ..style });
        }
        if !own.has(Sign::NotSerialDate) {
            let error = invalid!("column \"{}\": its numbers may be a spreadsheet's count of days", self.name);
            return Err(error.option_help(
                "format the column as dates and save it again, or give --precision s if they are seconds",
            ));
        }
        if is_calendar && own.is_within(0.0..=1e8) {
            let error = invalid!("column \"{}\": its numbers are neither years nor whole dates", self.name);
            return Err(error.option_help(match own.longest {
                6 => "if 240131 is 2024-01-31, give --date-order ymd",
                _ => "save dates such as 2024-01-31 in it, or read the rows as they are with file.from",
            }));
        }
        Ok(Style { epoch: true, ..style })
    }
}

/// A name as it is typed after an option.
pub(crate) fn argument(name: &str) -> String {
    match name.chars().all(|letter| letter.is_alphanumeric() || "_-.,".contains(letter)) {
        true => name.into(),
        false => format!("'{}'", name.replace('\'', r"'\''")),
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reading {
    Empty,
    Text,
    /// Integers as text. A column with gaps is often saved as floats, so `7.0` is `7`.
    Identifier,
    Bool,
    Int,
    UInt,
    /// Without a mark, only numbers as programs write them.
    Float(Option<Decimal>),
    Quantity(Scale),
    Time(Style),
}

impl Reading {
    pub(crate) fn read(
        &self,
        grid: &CellGrid,
        column @ (position, name): (usize, &str),
        rows: &[u32],
    ) -> Result<Array> {
        let refuse = |wanted: &'static str| {
            move |text: &str| {
                let is_long = number::float(text).is_some_and(|value| number::loses_digits(text, value));
                let wanted = if is_long { "a number like the others without losing digits" } else { wanted };
                let help = || match text.contains(|it: char| it.is_ascii_digit()) {
                    true => format!("correct the cell, or read the column as text with --tag {}", argument(name)),
                    false => format!(
                        "if it stands for no value, give --missing {}; if the column is a label, give --tag {}",
                        argument(text),
                        argument(name)
                    ),
                };
                (!number::is_absent(text)).then(|| unreadable(text, wanted).option_help(help()))
            }
        };
        let exact = |text: &str| {
            let is_faithful = |value: &f64| !number::loses_digits(text, *value) || value.to_string() == text;
            number::float(text).filter(|value| is_faithful(value) && !number::is_code(text)).map(f64::to_bits)
        };
        match *self {
            Reading::Empty | Reading::Text => Ok(grid.strings(position, rows)),
            Reading::Identifier => {
                Ok(grid.edited_strings(position, rows, |text| text.strip_suffix(".0").unwrap_or(text)))
            }
            Reading::Bool => grid.values(
                column,
                rows,
                Type::Bool,
                |text, _| number::boolean(text).map(u64::from),
                refuse("true or false"),
            ),
            Reading::Int => {
                let parse = |text: &str, _| text.parse::<i64>().ok().map(|value| value as u64);
                grid.values(column, rows, Type::Int, parse, refuse("an integer"))
            }
            Reading::UInt => grid.values(column, rows, Type::UInt, |text, _| text.parse().ok(), refuse("an integer")),
            Reading::Float(None) => {
                let parse = |text, row| grid.short_number(row, position).map(f64::to_bits).or_else(|| exact(text));
                grid.values(column, rows, Type::Float, parse, refuse("a number"))
            }
            Reading::Float(Some(mark)) => {
                let unmarked = |text: &str| exact(text).filter(|_| mark == Decimal::Point || !text.contains('.'));
                let parse = |text: &str, _| unmarked(text).or_else(|| exact(&number::respell(text, mark)?));
                let wanted = if mark == Decimal::Point {
                    "a number with a decimal point"
                } else {
                    "a number with a decimal comma"
                };
                grid.values(column, rows, Type::Float, parse, refuse(wanted))
            }
            Reading::Quantity(ref scale) => {
                let parse = |text, _| scale.read(text).map(f64::to_bits);
                grid.values(column, rows, Type::Float, parse, refuse("a number in the unit of the others"))
            }
            Reading::Time(style) => {
                let mut times = Times::new(style);
                let parse = |text, _| times.read(text).map(|time| time as u64);
                let refuse = |text: &str| (!number::is_absent(text)).then(|| style.explain(text));
                grid.values(column, rows, Type::Time, parse, refuse)
            }
        }
    }

    pub(crate) fn ty(&self) -> Type {
        match self {
            Reading::Empty | Reading::Text | Reading::Identifier => Type::Str,
            Reading::Bool => Type::Bool,
            Reading::Int => Type::Int,
            Reading::UInt => Type::UInt,
            Reading::Float(_) | Reading::Quantity(_) => Type::Float,
            Reading::Time(_) => Type::Time,
        }
    }
}
