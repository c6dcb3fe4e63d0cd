//! One pass over the rows, which checks that they bear the plan out.

use parking_lot::Mutex;

use super::cells::{ChunkCells, ColumnReader};
use super::{ReadPlan, wrong_guess};
use crate::codec::read::grid::CellGrid;
use crate::codec::read::margins::Margin;
use crate::codec::read::profile::{Content, Sign};
use crate::codec::read::reading::Reading;
use crate::codec::read::repeated_hour::RepeatedHours;
use crate::codec::read::roles::ColumnKind;
use crate::codec::read::{names, number};
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::frame::VALUE;

type CellTest = fn(&str) -> bool;

impl ReadPlan<'_> {
    /// Whether a chunk shows that the start of the file misled. Faults in the columns that the query reads show by
    /// themselves, but these would change the series.
    fn contradicts(&self, reader: &ColumnReader, grid: &CellGrid) -> bool {
        match reader.reading {
            _ if reader.groups.is_some() => true,
            Reading::Empty => grid.column(reader.column).any(|span| !span.is_empty()),
            Reading::Float(_) | Reading::Int | Reading::UInt => {
                grid.has_padded_cell(reader.column, number::is_code)
                    || &*reader.name == VALUE && grid.column(reader.column).any(|span| span.is_text())
            }
            _ => false,
        }
    }

    /// The columns of text that would be read otherwise if a later cell passed the test that goes with them.
    fn watched(&self, readers: &[ColumnReader]) -> Vec<(usize, CellTest)> {
        let watch = |reader: &ColumnReader| {
            let own = self.all.profile(&reader.name);
            let is_undecided = self.undecided.binary_search(&reader.column).is_ok() && own.all_numbers() == 0;
            let test: CellTest = match reader.reading {
                Reading::Text if own.is_all_missing() => |text| match text.starts_with(char::is_alphabetic) {
                    true => number::boolean(text).is_some(),
                    false => {
                        !number::is_absent(text) && !matches!(Content::of(text), Content::Nothing | Content::Words)
                    }
                },
                Reading::Text if is_undecided && names::is_value(&reader.name) => |text| number::float(text).is_some(),
                Reading::Text if is_undecided && self.sure_fields.is_empty() && !own.has_digits() => {
                    |text| text.ends_with(|last: char| last.is_ascii_digit()) && Content::of(text) == Content::Number
                }
                _ => return None,
            };
            Some((reader.column, test))
        };
        readers[..self.columns.len()].iter().filter_map(watch).collect()
    }

    /// Fails if a row that lacks cells has a number where text belongs, so that the gap may not be at its end.
    fn check_short_rows(&self, grid: &CellGrid) -> Result<()> {
        for &(row, cells) in &grid.short_rows {
            let is_misplaced = |&at: &usize| {
                let own = self.all.profile(&self.columns[at].0);
                self.columns[at].1 == ColumnKind::Text
                    && !own.has(Sign::Code)
                    && number::float(grid.cell(row, at)).is_some()
            };
            if (0..cells).any(|at| is_misplaced(&at)) {
                let error = invalid!("the header has {} columns, but this row has {cells}", self.columns.len());
                return Err(error.context(grid.place(row)).help("it is not clear which is missing: add an empty cell"));
            }
        }
        Ok(())
    }

    pub(super) fn fold<S: Send>(
        &self,
        (readers, tags): (&[ColumnReader], &[usize]),
        context: &Context,
        start: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, &ChunkCells) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        let (known, watched, cut_line) = (self.names(), self.watched(readers), Mutex::new(None));
        let pass = |hours: &RepeatedHours| {
            self.survey.fold(context, &known, &start, |state, grid, names| {
                let is_seen = |&(at, test): &(usize, CellTest)| grid.column(at).any(|span| test(grid.text(span)));
                let is_contradicted =
                    || readers.iter().any(|it| self.contradicts(it, grid)) || watched.iter().any(is_seen);
                if !self.survey.is_complete && (names.len() > known.len() || is_contradicted()) {
                    return Err(wrong_guess());
                }
                self.check_short_rows(grid)?;
                if let Some(&(row, _)) = grid.short_rows.last().filter(|short| short.0 + 1 == grid.rows())
                    && !grid.chunk.text.ends_with(['\n', '\r'])
                {
                    *cut_line.lock() = Some(grid.place(row));
                }
                work(state, &ChunkCells { grid, readers, timing: self.timing.as_ref(), tags, hours })
            })
        };
        let states = RepeatedHours::settle(pass)?;
        if let Some(place) = cut_line.into_inner() {
            let warning = invalid!("{place}: the last row lacks cells, which count as empty");
            context.warn(warning.help("the file may have been cut short"));
        }
        self.warn_of_changes(readers, context);
        Ok(states)
    }

    /// Says what was left out, renamed or converted.
    fn warn_of_changes(&self, readers: &[ColumnReader], context: &Context) {
        const MAX_QUOTED_CHARS: usize = 200;
        for line in self.survey.left_out().filter(|line| line.margin != Margin::Title) {
            let quoted: String = line.text.chars().take(MAX_QUOTED_CHARS).collect();
            context.warn(invalid!("{}: left out this line, which is not a row of data: {quoted}", line.place));
        }
        for (written, name) in self.survey.header.iter().flat_map(|header| &header.renamed) {
            let warning = invalid!("several columns are named \"{written}\", so one is read as \"{name}\"");
            context.warn(self.survey.input.blame(warning));
        }
        for reader in readers {
            if let Reading::Quantity(scale) = &reader.reading
                && scale.converts()
            {
                context.warn(invalid!(
                    "\"{}\" has several units, so all its values are given in {}",
                    reader.name,
                    scale.unit()
                ));
            }
        }
    }
}
