//! CSV and JSON, which do not say what their columns hold.

mod cells;
mod data_frame;
mod document;
mod habit;
mod layout;
mod measures;
mod missing;
mod outline;
mod pass;
mod series;
mod survey;

use crate::codec::read::gather::{FileRows, Gathered, Gatherer, PointRequest};
use crate::codec::read::held::HeldRows;
use crate::codec::read::profile::{Profile, Sign};
use crate::codec::read::reading::{ColumnEvidence, Reading, argument};
use crate::codec::read::roles::{self, ColumnKind};
use crate::codec::read::stamp::Style;
use crate::codec::read::timing::{self, Search, TimeColumns};
use crate::codec::read::{lookup, names, zones};
use crate::context::Context;
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::{Column, Frame, Name, Spill, VALUE};
use cells::{ChunkCells, ColumnReader};
use measures::{Form, Suspect};
use survey::Split;
pub(crate) use survey::{Purpose, Survey, Tally};

/// How one file is read, given what is known of all of them.
pub(crate) struct ReadPlan<'a> {
    survey: &'a Survey<'a>,
    all: &'a Tally,
    whole_file: Profile,
    /// Those that complete the time count as empty.
    columns: Vec<(Name, ColumnKind)>,
    timing: Option<TimeColumns>,
    /// The columns that the rules, not the options, make a tag or a field.
    undecided: Vec<usize>,
    /// Of those, the first two that are surely fields, and the first two with fractions in JSON strings.
    sure_fields: Vec<usize>,
    quoted_fractions: Vec<usize>,
}

/// Makes the files be surveyed in full.
fn wrong_guess() -> Error {
    Error::invalid("the start of the file does not show what its columns hold")
}

impl<'a> ReadPlan<'a> {
    pub(crate) fn new(survey: &'a Survey<'a>, all: &'a Tally) -> Result<ReadPlan<'a>> {
        let (names, options) = (survey.tally.names(), survey.options);
        let mut whole_file = Profile::default();
        // Names such as `802.11n` say nothing of the decimal mark.
        let profiles = names.iter().map(|name| survey.tally.profile(name));
        profiles
            .filter(|own| own.units.is_empty() || own.kind() != ColumnKind::Text || own.holds_quantities())
            .for_each(|own| whole_file |= own);
        let column = |name: &Name| match all.profile(name).kind() {
            ColumnKind::Time if survey.tally.profile(name).kind() == ColumnKind::Empty => {
                (name.clone(), ColumnKind::Empty)
            }
            kind => (name.clone(), kind),
        };
        let mut columns: Vec<_> = names.iter().map(column).collect();
        let insists = survey.purpose == Purpose::Series || options.time_column.is_some();
        let profiles = names.iter().map(|name| survey.tally.profile(name)).collect();
        let timing = match (Search {
            columns: &columns,
            profiles,
            sample: &survey.sample,
            options,
            insists,
            keys: Default::default(),
        })
        .find()
        {
            Err(_)
                if survey.purpose == Purpose::Table
                    && options.time_column.as_ref().is_none_or(|it| !names.contains(it)) =>
            {
                None
            }
            found => found.map_err(|error| survey.input.blame(error))?,
        };
        timing.iter().flat_map(|timing| &timing.parts).for_each(|part| columns[part.1].1 = ColumnKind::Empty);
        let is_undecided = |&at: &usize| {
            let (name, kind) = &columns[at];
            let is_time = timing.as_ref().is_some_and(|timing| timing.column == at);
            *kind != ColumnKind::Empty
                && !is_time
                && !options.tags.contains(name)
                && (!name.starts_with('_') || &**name == VALUE)
        };
        let is_long = Split::by_field(&names).is_some();
        let undecided: Vec<usize> = (0..names.len()).filter(|at| !is_long && is_undecided(at)).collect();
        let first_two = |test: &dyn Fn(&Name, &Profile) -> bool| {
            undecided.iter().copied().filter(|&at| test(&names[at], all.profile(&names[at]))).take(2).collect()
        };
        let sure_fields = first_two(&|name, own| measures::is_sure_field(name, own) || options.fields.contains(name));
        let quoted_fractions = first_two(&|name, own| {
            own.kind() == ColumnKind::Digits && own.has(Sign::Fraction) && !names::is_version(name)
        });
        Ok(ReadPlan { survey, all, whole_file, columns, timing, undecided, sure_fields, quoted_fractions })
    }

    fn evidence<'e>(&'e self, name: &'e str, own: &'e Profile, everywhere: &'e Profile) -> ColumnEvidence<'e> {
        let has_semicolons = self.survey.header.as_ref().is_some_and(|header| header.dialect.delimiter == b';');
        ColumnEvidence { name, own, everywhere, file: &self.whole_file, has_semicolons, options: self.survey.options }
    }

    fn suspect(&self, column: usize) -> Suspect<'_> {
        let name = &self.columns[column].0;
        Suspect {
            evidence: self.evidence(name, self.survey.tally.profile(name), self.all.profile(name)),
            habit: self.all.habits.get(name).copied().unwrap_or_default(),
            purpose: self.survey.purpose,
            has_other_field: self.sure_fields.iter().any(|&other| other != column),
            quotes_numbers: self.quoted_fractions.iter().any(|&other| other != column),
        }
    }

    fn form(&self, column: usize) -> Form {
        if self.undecided.binary_search(&column).is_ok() { self.suspect(column).form() } else { Form::Plain }
    }

    fn time(&self) -> Option<usize> {
        self.timing.as_ref().map(|timing| timing.column)
    }

    fn completes_time(&self, column: usize) -> bool {
        self.timing.iter().flat_map(|timing| &timing.parts).any(|part| part.1 == column)
    }

    /// One option covers a whole folder, so what a file says of its own zone goes first.
    fn with_stated_zone(&self, style: Style) -> Result<Style> {
        let parts = self.timing.iter().flat_map(|timing| &timing.parts).filter(|part| part.0 != timing::TimePart::Zone);
        for at in parts.map(|part| part.1).chain(self.time().filter(|_| !style.epoch)) {
            let name = &self.columns[at].0;
            if !self.survey.tally.profile(name).has(Sign::Offset)
                && let Some(zone) = zones::in_name(name, self.survey.options.zone)?
            {
                return Ok(Style { zone, ..style });
            }
        }
        Ok(Style { zone: self.survey.stated_zone().unwrap_or(style.zone), ..style })
    }

    /// One for each column.
    fn readers(&self, is_text: impl Fn(usize) -> bool) -> Result<Vec<ColumnReader>> {
        let reader = |(column, (name, kind)): (usize, &(Name, ColumnKind))| {
            let evidence = self.suspect(column).evidence;
            let reading = match (kind, self.form(column)) {
                _ if Some(column) == self.time() => Reading::Time(self.with_stated_zone(evidence.style()?)?),
                _ if self.completes_time(column) => Reading::Text,
                (ColumnKind::Empty, _) => Reading::Empty,
                (ColumnKind::Integer, _) if is_text(column) && roles::is_named_for_id(name) => Reading::Identifier,
                _ if is_text(column) => Reading::Text,
                (_, Form::Label) => Reading::Text,
                (_, Form::Quantity) => evidence.quantities(name)?,
                (_, Form::Quoted) => Reading::Float(None),
                (_, Form::Plain | Form::BySeries) => evidence.reading()?,
            };
            Ok(ColumnReader { name: name.clone(), column, reading, groups: None })
        };
        let readers = self.columns.iter().enumerate().map(reader).collect::<Result<_>>();
        readers.map_err(|error| self.survey.input.blame(error))
    }

    fn names(&self) -> Vec<Name> {
        self.columns.iter().map(|column| column.0.clone()).collect()
    }

    /// Why the table, if it has no time, cannot be a lookup.
    fn objection(&self) -> Option<Error> {
        let described = self.columns.iter().map(|(name, kind)| lookup::LookupColumn {
            name,
            kind: *kind,
            profile: self.all.profile(name),
        });
        lookup::objection(&described.collect::<Vec<_>>(), self.survey.options)
    }

    pub(crate) fn is_lookup(&self) -> bool {
        self.timing.is_none()
            && self.columns.iter().any(|column| column.1 != ColumnKind::Empty)
            && self.objection().is_none()
    }

    /// The points that each thread finds. `file` is the position of this one among the files.
    pub(crate) fn gather(&self, file: usize, bucket: &Name, request: PointRequest) -> Result<Vec<Gathered>> {
        let context = request.context;
        let (roles, readers) = self.roles(bucket, context)?;
        let start = || Gatherer::new(&roles, request);
        let add = |gatherer: &mut Gatherer, cells: &ChunkCells| gatherer.add(cells, [file, cells.grid.chunk.index, 0]);
        let gatherers = self.fold((&readers, &roles.tags), context, start, add)?;
        let doubtful = self.undecided.iter().filter(|column| roles.tags.contains(column));
        doubtful
            .filter_map(|&column| self.clock_warning(column).or_else(|| self.suspect(column).warning()))
            .for_each(|warning| context.warn(warning));
        self.undecided.iter().filter_map(|&column| self.lone_clock_warning(column)).for_each(|it| context.warn(it));
        Ok(gatherers.into_iter().map(|gatherer| gatherer.gathered).collect())
    }

    /// For a field such as `Reading time` that follows bare dates, and so could be their times of day.
    fn lone_clock_warning(&self, column: usize) -> Option<Error> {
        let (timing, (name, kind)) = (self.timing.as_ref()?, &self.columns[column]);
        let dates = self.all.profile(&self.columns[timing.column].0);
        let follows_dates = column == timing.column + 1 && dates.times > 0 && !dates.has(Sign::TimeOfDay);
        let is_open = !names::is_duration(name) && !self.survey.options.fields.contains(name);
        let help = || format!("say which it is with --time-of-day {0} or --field {0}", argument(name));
        (*kind == ColumnKind::Clock
            && timing.parts.is_empty()
            && follows_dates
            && is_open
            && names::mentions_time(name))
        .then(|| {
            invalid!("\"{name}\" is not part of the time, although it could be the time of day").option_help(help())
        })
    }

    /// For a tag whose codes, such as `0915`, could be the times of day that the dates lack.
    fn clock_warning(&self, column: usize) -> Option<Error> {
        let (timing, name) = (self.timing.as_ref()?, &self.columns[column].0);
        let (own, dates) = (self.all.profile(name), self.all.profile(&self.columns[timing.column].0));
        let lacks_clock = timing.parts.is_empty() && dates.times > 0 && !dates.has(Sign::TimeOfDay);
        let may_be_clock = own.holds_padded_numbers() && own.longest == 4 && !own.has(Sign::NotDigitClock);
        let help = || format!("say which it is with --time-of-day {0} or --tag {0}", argument(name));
        (lacks_clock && may_be_clock && !roles::is_named_for_id(name))
            .then(|| invalid!("\"{name}\" is a tag, although its cells could be times of day").option_help(help()))
    }

    /// The readers of rows that are read as they are.
    fn table_readers(&self) -> Result<Vec<ColumnReader>> {
        let options = self.survey.options;
        self.readers(|column| {
            let (name, kind) = &self.columns[column];
            // As a number, the version 1.10 would be 1.1.
            let is_version =
                self.timing.is_none() && names::is_version(name) && self.all.profile(name).has(Sign::Fraction);
            !options.fields.contains(name)
                && (options.tags.contains(name)
                    || is_version
                    || *kind == ColumnKind::Integer && roles::is_named_for_id(name))
        })
    }

    /// The rows in their order.
    pub(crate) fn table(&self, spill: &Spill, context: &Context) -> Result<Vec<HeldRows>> {
        let (readers, header) = (self.table_readers()?, self.survey.header.as_ref());
        let is_blank = |it: &ColumnReader| {
            it.reading == Reading::Empty && header.is_some_and(|header| header.is_unnamed(it.column))
        };
        let shown: Vec<&ColumnReader> =
            readers.iter().filter(|it| !self.completes_time(it.column) && !is_blank(it)).collect();
        let is_tag = |it: &&&ColumnReader| {
            matches!(it.reading, Reading::Text | Reading::Identifier) && self.columns[it.column].1 != ColumnKind::Clock
        };
        let tags: Vec<usize> = shown.iter().filter(is_tag).map(|it| it.column).collect();
        let add = |frames: &mut Vec<(usize, Vec<HeldRows>)>, cells: &ChunkCells| {
            let rows = cells.grid.all_rows();
            let column = |it: &&ColumnReader| {
                Ok(Column::row(roles::row_name(&self.columns, it.column, self.time()), cells.values(it.column, &rows)?))
            };
            let frame = Frame::new(shown.iter().map(column).collect::<Result<_>>()?, [0, rows.len()]);
            frames.push((cells.grid.chunk.index, HeldRows::hold(&frame, spill, context)?));
            Ok(())
        };
        let mut frames: Vec<_> = self.fold((&readers, &tags), context, Vec::new, add)?.into_iter().flatten().collect();
        frames.sort_by_key(|frame| frame.0);
        Ok(frames.into_iter().flat_map(|frame| frame.1).collect())
    }
}
