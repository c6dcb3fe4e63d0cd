//! Finds the measurements among columns that look like text, so that they do not become tags.

use super::habit::Habit;
use super::survey::Purpose;
use crate::codec::read::profile::{Profile, Sign};
use crate::codec::read::reading::{ColumnEvidence, argument};
use crate::codec::read::roles::{self, ColumnKind};
use crate::codec::read::{factor, label, names, quantity};
use crate::diagnostic::{Error, Result, invalid};

/// What a column is read as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Form {
    /// What most of its cells are.
    Plain,
    /// Text, whatever its cells look like.
    Label,
    /// Numbers with units.
    Quantity,
    /// Numbers in JSON strings.
    Quoted,
    /// Its type or its unit may differ from series to series.
    BySeries,
}

/// A column that is not part of the time, and what the rest of its table has.
pub(crate) struct Suspect<'a> {
    pub evidence: ColumnEvidence<'a>,
    pub habit: Habit,
    pub purpose: Purpose,
    /// Whether another column is surely a field, and whether another holds fractions in JSON strings.
    pub has_other_field: bool,
    pub quotes_numbers: bool,
}

/// Whether a column is a field however it varies.
pub(crate) fn is_sure_field(name: &str, profile: &Profile) -> bool {
    match profile.kind() {
        _ if profile.holds_quantities() => profile.has(Sign::UnitApart),
        ColumnKind::Number | ColumnKind::Bool => true,
        ColumnKind::Integer => !roles::is_named_for_id(name),
        _ => false,
    }
}

impl Suspect<'_> {
    fn is_named_field(&self) -> bool {
        self.evidence.options.fields.iter().any(|name| &**name == self.evidence.name)
    }

    pub(crate) fn form(&self) -> Form {
        let (name, all, habit) = (self.evidence.name, self.evidence.everywhere, self.habit);
        let is_field = self.is_named_field();
        if !is_field && (roles::is_named_for_id(name) || names::is_version(name)) {
            return Form::Plain;
        }
        let may_be_label = !is_field && self.has_other_field;
        let is_key = may_be_label && habit.tells_rows_apart() && habit.repeats();
        let is_steady = habit.is_steady() && (habit.has_long_series() || !all.has(Sign::Fraction));
        let is_name = may_be_label && (habit.tells_rows_apart() || is_steady);
        if all.holds_quantities() {
            let is_money = all.units.iter().any(|unit| quantity::may_go_without(unit));
            let has_factors = all.units.iter().any(|unit| factor::may_be_factor(unit));
            let is_amount = is_money || names::is_value(name) || has_factors;
            let scale = self.evidence.scale(name);
            let is_key = is_key && !is_money || may_be_label && !is_amount && habit.alone_tells_rows_apart();
            let is_named = label::is_named_for_label(name);
            let has_degrees = all.units.iter().any(|unit| unit.starts_with('°'));
            let is_attribute = match scale {
                Some(_) => !is_amount && habit.follows_tags() && is_named,
                None => {
                    !is_amount && habit.follows_tags() && !has_degrees
                        || !all.has(Sign::Fraction) && (is_named || names::mentions(name, "size"))
                }
            };
            // Each row of a ledger may have tags of its own, which says nothing of its amount.
            let is_name = is_name && !(has_factors && (names::is_value(name) || factor::is_named_for_count(name)));
            let is_label = may_be_label && is_attribute || if all.has(Sign::UnitApart) { is_key } else { is_name };
            return match scale {
                _ if is_label || may_be_label && self.may_be_address() => Form::Label,
                Some(_) => Form::Quantity,
                None if is_field || self.purpose == Purpose::Table => Form::Label,
                // A table of names and values has a unit for each name.
                None if names::is_value(name) && self.may_differ_by_series() => Form::BySeries,
                None => Form::Quantity,
            };
        }
        let is_value = names::is_value(name);
        match all.kind() {
            ColumnKind::Clock if is_key => Form::Label,
            ColumnKind::Text
                if all.holds_padded_numbers()
                    && (all.has(Sign::NotWhole) || names::has_unit(name) || is_value && !self.has_other_field)
                    && !is_key =>
            {
                Form::Quantity
            }
            ColumnKind::Digits if self.purpose == Purpose::Table || is_field => Form::Plain,
            ColumnKind::Digits if all.is_mixed() && is_value => Form::BySeries,
            ColumnKind::Digits if (all.has(Sign::Fraction) || names::has_unit(name) || is_value) && !is_name => {
                Form::Quoted
            }
            ColumnKind::Digits if factor::is_named_for_count(name) && !label::is_named_for_label(name) && !is_name => {
                Form::Quoted
            }
            ColumnKind::Digits if self.quotes_numbers && !(habit.tells_rows_apart() && habit.repeats()) => Form::Quoted,
            _ if !all.is_mixed() => Form::Plain,
            // One stray word among numbers is a fault.
            ColumnKind::Integer if all.total() - all.all_numbers() == 1 && !all.has(Sign::State) => Form::Plain,
            ColumnKind::Integer if self.purpose == Purpose::Series => Form::BySeries,
            ColumnKind::Integer if is_value || all.has(Sign::State) || !all.has(Sign::Fraction) => Form::Label,
            _ if self.purpose == Purpose::Table => Form::Plain,
            ColumnKind::Text | ColumnKind::Bool if !is_field && (is_value || self.has_buried_fractions()) => {
                Form::BySeries
            }
            _ => Form::Plain,
        }
    }

    /// Whether the units may be those of several things. Signs and magnitudes alone belong to one.
    fn may_differ_by_series(&self) -> bool {
        let units = &self.evidence.everywhere.units;
        !units.iter().any(|unit| factor::is_credit_or_debit(unit))
            && !units.iter().all(|unit| factor::may_be_factor(unit))
    }

    /// Whether the cells are numeric, and the name does not say that they are labels.
    fn may_measure(&self) -> bool {
        let (name, all) = (self.evidence.name, self.evidence.everywhere);
        !label::is_named_for_label(name) && (all.is_numeric() || all.is_mixed() && names::is_value(name))
    }

    /// Whether whole numbers are followed by what may as well name a place, as in `12A`, `4K` and `12 Elm`.
    fn may_be_address(&self) -> bool {
        let all = self.evidence.everywhere;
        let is_place = |unit: &String| match all.has(Sign::UnitApart) {
            true => {
                !quantity::is_known(unit) && unit.starts_with(char::is_uppercase) && unit.ends_with(char::is_lowercase)
            }
            false if ["K", "M"].contains(&&**unit) => {
                let name = self.evidence.name;
                all.units.len() == 1 && !factor::is_named_for_count(name) && !names::is_value(name)
            }
            false => ["A", "B"].contains(&&**unit),
        };
        !all.has(Sign::Fraction) && all.units.iter().all(is_place)
    }

    /// Whether words outnumber the only measurements of the table.
    fn has_buried_fractions(&self) -> bool {
        let all = self.evidence.everywhere;
        !self.has_other_field && all.has(Sign::NotWhole) && !all.has(Sign::Numbered) && !all.has(Sign::Code)
    }

    fn advice(&self) -> String {
        let name = argument(self.evidence.name);
        format!("say which it is with --field {name} or --tag {name}")
    }

    /// Fails if the column is about to be a tag, although it is all that the table measures.
    pub(crate) fn check_tag(&self) -> Result<()> {
        let (name, all) = (self.evidence.name, self.evidence.everywhere);
        let cause = match all.kind() {
            _ if self.has_other_field || roles::is_named_for_id(name) || names::is_version(name) => return Ok(()),
            ColumnKind::Text if all.holds_remarked_numbers() => "has something other than a unit beside its numbers",
            ColumnKind::Text if self.has_buried_fractions() && all.is_mixed() => "holds numbers, but more words",
            _ => return Ok(()),
        };
        Err(invalid!("column \"{name}\" {cause}").option_help(self.text_advice()))
    }

    fn text_advice(&self) -> String {
        let (name, all) = (argument(self.evidence.name), self.evidence.everywhere);
        let has_words = all.is_mixed() && !all.has(Sign::Digit) || all.has(Sign::UnitApart);
        let first = if has_words { "name words for no value with --missing WORD" } else { "save it as plain numbers" };
        format!("{first}, or keep it as text with --field {name} or --tag {name}")
    }

    /// For a column that became a tag, if it may hold measurements all the same.
    pub(crate) fn warning(&self) -> Option<Error> {
        let (name, all) = (self.evidence.name, self.evidence.everywhere);
        let cause = match all.kind() {
            _ if roles::is_named_for_id(name) => return None,
            ColumnKind::Digits if all.has(Sign::NotWhole) => "its numbers are written as strings",
            _ if names::is_version(name) => return None,
            _ if all.holds_quantities() && self.habit.tells_rows_apart() => {
                (all.has(Sign::UnitApart) && all.has(Sign::Fraction)).then_some("it tells rows of one time apart")?
            }
            _ if all.holds_quantities() && self.may_be_address() => "its cells may be names",
            _ if all.holds_quantities() && self.evidence.scale(name).is_none() => "its units cannot be made one",
            _ if all.holds_quantities() => "it does not change over time",
            ColumnKind::Text if all.holds_remarked_numbers() => "it has something other than a unit beside its numbers",
            ColumnKind::Text
                if all.has(Sign::NestedNumber) && !self.has_other_field && all.example().starts_with('[') =>
            {
                "it holds lists"
            }
            ColumnKind::Text if all.has(Sign::NestedNumber) && !self.has_other_field => {
                let warning = invalid!("\"{name}\" is a tag, although it has numbers inside");
                let option = argument(name);
                return Some(
                    warning
                        .option_help(format!("read one with --field {option}.KEY, or confirm it with --tag {option}")),
                );
            }
            ColumnKind::Text
                if all.is_mixed() && (all.has(Sign::NotWhole) && !all.has(Sign::Numbered) || names::is_value(name)) =>
            {
                "most of its cells are not numbers"
            }
            ColumnKind::Text if self.may_measure() && !self.habit.tells_rows_apart() && !self.habit.is_steady() => {
                "its cells cannot be read as numbers"
            }
            _ => return None,
        };
        Some(invalid!("\"{name}\" is a tag, because {cause}").option_help(self.advice()))
    }
}

/// Fails if a table without fields is no log of events, because some of its `tags` may be what it measures.
pub(crate) fn check_counting(tags: &[Suspect]) -> Result<()> {
    let doubtful: Vec<&Suspect> = tags.iter().filter(|tag| tag.may_measure()).collect();
    let Some((first, others)) = doubtful.split_first() else { return Ok(()) };
    let (name, all) = (first.evidence.name, first.evidence.everywhere);
    let (cause, mut help) = match all.kind() {
        ColumnKind::Digits => ("holds numbers in strings, which may be measurements or labels", first.advice()),
        _ => ("may hold measurements, but its cells cannot all be read as numbers", first.text_advice()),
    };
    if !others.is_empty() {
        let names: Vec<String> = others.iter().map(|other| argument(other.evidence.name)).collect();
        help += &format!("; the same goes for {}", names.join(", "));
    }
    Err(invalid!("column \"{name}\" {cause}").option_help(help))
}
