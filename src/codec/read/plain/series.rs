//! The roles of the columns, and the readers of those whose type goes by the series.

use std::collections::BTreeSet;

use super::cells::ColumnReader;
use super::measures::{Form, Suspect, check_counting};
use super::survey::{Profiles, Split, Survey, merge_profiles};
use super::{ReadPlan, wrong_guess};
use crate::codec::read::Options;

use crate::codec::read::grid::CellGrid;
use crate::codec::read::profile::Profile;
use crate::codec::read::reading::Reading;
use crate::codec::read::roles::{ColumnKind, Field, Roles};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{Name, VALUE};

impl ReadPlan<'_> {
    /// A reader of a column for each kind of value that its groups have.
    fn split_readers<'p>(
        &self,
        split: &Split,
        groups: impl Iterator<Item = (&'p String, Result<Reading>)>,
    ) -> Result<Vec<ColumnReader>> {
        let mut readings: Vec<(Reading, BTreeSet<String>)> = Vec::new();
        for (group, reading) in groups {
            let reading = match reading.map_err(|error| self.survey.input.blame(error))? {
                Reading::Empty => Reading::Float(None),
                reading => reading,
            };
            match readings.iter_mut().find(|known| known.0 == reading) {
                Some(known) => _ = known.1.insert(group.clone()),
                None => readings.push((reading, [group.clone()].into())),
            }
        }
        let is_mixed = readings.len() > 1;
        let reader = |(reading, groups)| ColumnReader {
            name: self.columns[split.value].0.clone(),
            column: split.value,
            reading,
            groups: is_mixed.then(|| (split.clone(), groups)),
        };
        Ok(readings.into_iter().map(reader).collect())
    }

    /// The readers of a column whose type goes by the series, or none if the tags do not sort it out.
    fn series_readers(&self, split: Split, context: &Context) -> Result<Vec<ColumnReader>> {
        let (Survey { input, is_complete, .. }, name) = (self.survey, &self.columns[split.value].0);
        if !is_complete {
            return Err(wrong_guess());
        }
        let add = |profiles: &mut Profiles, grid: &CellGrid, _: &[Name]| {
            split.add(grid, input.format, profiles);
            Ok(())
        };
        let mut profiles = Profiles::new();
        let found = self.survey.fold(context, &self.names(), Profiles::new, add)?;
        found.iter().for_each(|found| merge_profiles(&mut profiles, found));
        profiles.values_mut().for_each(|own| own.order_as(Some(self.all.profile(name))));
        let is_numeric = |own: &Profile| {
            own.holds_quantities()
                || matches!(own.kind(), ColumnKind::Integer | ColumnKind::Number | ColumnKind::Digits)
        };
        if self.survey.tally.profile(name).all_numbers() > 0 && !profiles.values().any(is_numeric) {
            return Ok(Vec::new());
        }
        let reading = |group: &str, own: &Profile| match own.kind() {
            _ if own.holds_quantities() => self.evidence(name, own, own).quantities(&format!("{name} {group}")),
            _ if own.total() == 0 => Ok(Reading::Empty),
            ColumnKind::Digits => Ok(Reading::Float(None)),
            _ => self.evidence(name, own, own).reading(),
        };
        self.split_readers(&split, profiles.iter().map(|(group, own)| (group, reading(group, own))))
    }

    /// The roles of the columns, and the readers that they refer to.
    pub(super) fn roles(&self, bucket: &Name, context: &Context) -> Result<(Roles, Vec<ColumnReader>)> {
        let Survey { input, options, .. } = self.survey;
        let has_cells = self.columns.iter().any(|column| column.1 != ColumnKind::Empty);
        if let Some(error) = (self.timing.is_none() && has_cells).then(|| self.objection()).flatten() {
            return Err(input.blame(error));
        }
        let forms: Vec<Form> = (0..self.columns.len()).map(|at| self.form(at)).collect();
        let time_column = self.time().map(|at| self.columns[at].0.clone()).or(options.time_column.clone());
        let options = Options { time_column, ..(*options).clone() };
        let mut columns = self.columns.clone();
        for (column, form) in columns.iter_mut().zip(&forms) {
            match form {
                Form::Plain => {}
                Form::Label => column.1 = ColumnKind::Text,
                Form::Quantity | Form::Quoted | Form::BySeries => column.1 = ColumnKind::Number,
            }
        }
        let decide =
            |columns: &[_]| Roles::decide(columns, input, bucket, &options).map_err(|error| input.blame(error));
        let keys = decide(&columns)?.tags;
        let mut splits = Vec::new();
        for value in (0..columns.len()).filter(|&at| forms[at] == Form::BySeries) {
            match self.series_readers(Split { keys: keys.clone(), value }, context)? {
                readers if readers.is_empty() => columns[value].1 = self.columns[value].1,
                readers => splits.push((value, readers)),
            }
        }
        let mut roles = decide(&columns)?;
        let tags = self.undecided.iter().filter(|column| roles.tags.contains(column));
        let tags: Vec<Suspect> = tags.map(|&column| self.suspect(column)).collect();
        tags.iter().try_for_each(Suspect::check_tag).map_err(|error| input.blame(error))?;
        if roles.fields.iter().all(|field| field.column.is_none()) {
            check_counting(&tags).map_err(|error| input.blame(error))?;
        }
        if let Some(split) = Split::by_field(&roles.names).filter(|_| roles.is_long()) {
            let values = self.survey.tally.values.iter();
            let readings =
                values.map(|(field, own)| (field, self.evidence(VALUE, own, &self.all.values[field]).reading()));
            splits.push((split.value, self.split_readers(&split, readings)?));
            roles.fields = vec![Field { name: None, column: Some(split.value) }];
        }
        let is_field = |column| roles.fields.iter().any(|field| field.column == Some(column));
        let mut readers = self.readers(|column| !is_field(column) || splits.iter().any(|split| split.0 == column))?;
        for (column, more) in splits {
            let whole = roles.fields.extract_if(.., |field| field.column == Some(column)).last();
            let name = whole.and_then(|field| field.name);
            let added = readers.len()..readers.len() + more.len();
            roles.fields.extend(added.map(|at| Field { name: name.clone(), column: Some(at) }));
            readers.extend(more);
        }
        Ok((roles, readers))
    }
}
