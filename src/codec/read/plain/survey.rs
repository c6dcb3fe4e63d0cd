//! A file of CSV or JSON: where its rows are, and what has been seen of them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use super::document;
use super::habit::Habit;
use super::missing::Missing;
use crate::codec::read::chunks::{ChunkedText, SAMPLE_BYTES, TextChunk};
use crate::codec::read::grid::CellGrid;
use crate::codec::read::header::Header;
use crate::codec::read::margins::LeftOut;
use crate::codec::read::profile::{Profile, Sign};
use crate::codec::read::roles::{self, ColumnKind};
use crate::codec::read::sample::Sample;
use crate::codec::read::{Format, Input, Options, json, names, zones};
use crate::context::Context;
use crate::diagnostic::{ErrorKind, Result, invalid};
use crate::frame::{FIELD, MEASUREMENT, Name, VALUE};
use crate::time::Zone;

/// What the rows are read for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Series,
    /// The rows as they are.
    Table,
}

/// The profiles of some rows.
#[derive(Default)]
pub(crate) struct Tally {
    /// With the chunk and the position at which each column first appears.
    columns: BTreeMap<Name, ([usize; 2], Profile)>,
    /// Where `_field` names the fields, each has values of its own kind.
    pub values: Profiles,
    /// Of the columns that may be labels or measurements. These come from the start of each file alone.
    pub habits: BTreeMap<Name, Habit>,
}

/// A profile for each group of rows, by the name that its [`Split`] gives it.
pub(crate) type Profiles = BTreeMap<String, Profile>;

pub(crate) fn merge_profiles(own: &mut Profiles, other: &Profiles) {
    other.iter().for_each(|(group, profile)| *own.entry(group.clone()).or_default() |= profile);
}

impl Tally {
    fn column(&mut self, name: &Name, first: [usize; 2]) -> &mut Profile {
        let known = self.columns.entry(name.clone()).or_insert((first, Profile::default()));
        known.0 = known.0.min(first);
        &mut known.1
    }

    pub(crate) fn profile(&self, name: &Name) -> &Profile {
        &self.columns[name].1
    }

    pub(crate) fn merge(&mut self, other: &Tally) {
        other.columns.iter().for_each(|(name, (first, profile))| *self.column(name, *first) |= profile);
        merge_profiles(&mut self.values, &other.values);
        other.habits.iter().for_each(|(name, habit)| *self.habits.entry(name.clone()).or_default() += *habit);
    }

    fn add(&mut self, grid: &CellGrid, names: &[Name], format: Format) {
        for (position, name) in names.iter().enumerate() {
            let profile = self.column(name, [grid.chunk.index, position]);
            grid.column(position).for_each(|span| profile.add(grid.text(span), span.is_text()));
        }
        if let Some(split) = Split::by_field(names) {
            split.add(grid, format, &mut self.values);
        }
    }

    fn add_habits(&mut self, grid: &CellGrid, names: &[Name], options: &Options) {
        let select = |test: &dyn Fn(&Name, &Profile) -> bool| {
            (0..names.len()).filter(|&at| test(&names[at], self.profile(&names[at]))).collect::<Vec<_>>()
        };
        let is_doubtful =
            |own: &Profile| own.holds_quantities() || matches!(own.kind(), ColumnKind::Clock | ColumnKind::Digits);
        let doubtful = select(&|_, own| is_doubtful(own));
        let numeric = select(&|_, own| !is_doubtful(own) && own.kind() == ColumnKind::Text && own.is_numeric());
        if doubtful.is_empty() && numeric.is_empty() {
            return;
        }
        let is_time = |name: &Name, own: &Profile| {
            matches!(own.kind(), ColumnKind::Time | ColumnKind::Clock)
                || own.holds_rare_times()
                || names::is_time(name)
                || names::is_calendar(name)
                || options.time_column.as_ref() == Some(name)
        };
        let is_tag = |name: &Name, own: &Profile| {
            let is_text = own.kind() == ColumnKind::Text && !is_doubtful(own);
            (is_text || roles::is_named_for_id(name) || options.tags.contains(name)) && !is_time(name, own)
        };
        let (tags, times) = (select(&is_tag), select(&is_time));
        let others: Vec<usize> = tags.iter().copied().filter(|at| !numeric.contains(at)).collect();
        for (columns, tags) in [(doubtful, tags), (numeric, others)] {
            let habits = Habit::of(grid, &columns, &tags, &times);
            self.habits.extend(columns.iter().map(|&at| names[at].clone()).zip(habits));
        }
    }

    pub(crate) fn names(&self) -> Vec<Name> {
        let mut names: Vec<Name> = self.columns.keys().cloned().collect();
        names.sort_by_key(|name| self.columns[name].0);
        names
    }

    /// Whether a guess from these rows could be wrong without any later row showing it.
    pub(crate) fn is_inconclusive(&self) -> bool {
        self.values
            .values()
            .any(|profile| !matches!(profile.kind(), ColumnKind::Integer | ColumnKind::Number | ColumnKind::Empty))
    }
}

/// A column whose kind of value depends on the cells in some others.
#[derive(Clone)]
pub(crate) struct Split {
    pub keys: Vec<usize>,
    pub value: usize,
}

impl Split {
    /// For a table that has one point in each row.
    pub(crate) fn by_field(names: &[Name]) -> Option<Split> {
        let position = |name: &str| names.iter().position(|known| &**known == name);
        let keys = position(MEASUREMENT).into_iter().chain([position(FIELD)?]).collect();
        Some(Split { keys, value: position(VALUE)? })
    }

    pub(crate) fn name_group(&self, grid: &CellGrid, row: usize, out: &mut String) {
        out.clear();
        out.extend(self.keys.iter().flat_map(|&column| [grid.cell(row, column), "\0"]));
    }

    pub(crate) fn add(&self, grid: &CellGrid, format: Format, profiles: &mut Profiles) {
        let mut group = String::new();
        for (row, span) in grid.column(self.value).enumerate() {
            self.name_group(grid, row, &mut group);
            if !profiles.contains_key(&group) {
                profiles.insert(group.clone(), Profile::default());
            }
            // JSON also needs its quotes for times and NaN.
            let is_literal = format == Format::Csv && span.is_text() && !span.is_empty();
            match profiles.get_mut(&group) {
                Some(profile) if is_literal => profile.add_text(),
                Some(profile) => profile.add(grid.text(span), span.is_text()),
                None => {}
            }
        }
    }
}

pub(crate) struct Survey<'a> {
    pub input: &'a Input,
    pub options: &'a Options,
    pub purpose: Purpose,
    /// `None` for JSON.
    pub header: Option<Header>,
    pub document: Option<document::DocumentRows>,
    /// The keys of JSON whose objects are read as a column for each member.
    opened: Vec<Name>,
    missing: Missing<'a>,
    /// Where the rows are in the text.
    span: Range<usize>,
    /// `None` until the end of the file has been looked at.
    pub footer: Option<Vec<LeftOut>>,
    pub tally: Tally,
    /// Empty where a column holds whole times.
    pub sample: Sample,
    pub is_complete: bool,
}

impl<'a> Survey<'a> {
    /// Looks at the start of the file.
    pub(crate) fn start(
        input: &'a Input,
        options: &'a Options,
        purpose: Purpose,
        context: &Context,
    ) -> Result<Survey<'a>> {
        Survey::of_first(SAMPLE_BYTES, input, options, purpose, context)
    }

    pub(crate) fn of_first(
        bytes: usize,
        input: &'a Input,
        options: &'a Options,
        purpose: Purpose,
        context: &Context,
    ) -> Result<Survey<'a>> {
        let (header, document) = match input.format {
            Format::Json => (None, document::find(input, options, context)?),
            _ => (Some(Header::find(ChunkedText::head(input, options)?.check()?, options)?), None),
        };
        let span = document.as_ref().map_or(header.as_ref().map_or(0, |it| it.end)..usize::MAX, |it| it.span.clone());
        let (opened, tally, footer) = (Vec::new(), Tally::default(), header.is_none().then(Vec::new));
        let mut survey = Survey {
            input,
            options,
            purpose,
            header,
            document,
            opened,
            missing: Missing::default(),
            span,
            footer,
            tally,
            sample: Sample::default(),
            is_complete: false,
        };
        let (text, is_whole) =
            survey.with_chunks(None, |mut chunks| Ok((chunks.next(bytes)?.owned()?, chunks.finished)))?;
        let mut sample = text.chunk();
        if is_whole {
            survey.cut_footer(sample, survey.span.start);
            sample.text = &sample.text[..sample.text.len().min(survey.span.len())];
        }
        let (mut grid, mut names, _) = survey.rows(sample, &mut json::ObjectKeys::default(), context)?;
        if survey.header.is_none() {
            survey.opened = json::objects_to_open(&grid, &names, options, purpose == Purpose::Series);
        }
        if !survey.opened.is_empty() {
            (grid, names, _) = survey.rows(sample, &mut json::ObjectKeys::of(&[], &survey.opened), context)?;
        }
        survey.missing = Missing::new(&options.missing, &grid, &names);
        survey.missing.replace(&mut grid, &names);
        survey.tally.add(&grid, &names, input.format);
        survey.tally.add_habits(&grid, &names, options);
        let is_whole_time = |name: &Name| names::is_time(name) && survey.tally.profile(name).has(Sign::NotMidnight);
        if !names.iter().any(is_whole_time)
            || names.iter().any(|it| survey.tally.profile(it).kind() == ColumnKind::Clock)
        {
            for (at, name) in names.iter().enumerate() {
                survey.sample.add(name, grid.column(at).map(|span| grid.text(span)));
            }
        }
        (survey.is_complete, survey.sample.is_partial) = (is_whole, !is_whole);
        Ok(survey)
    }

    /// Ends the rows before any footer in the last stretch of the file, which begins at `offset`.
    fn cut_footer(&mut self, tail: TextChunk, offset: usize) {
        let Some(header) = &self.header else { return };
        let (begin, lines) = header.footer(tail);
        if !lines.is_empty() {
            self.span.end = offset + begin;
        }
        self.footer = Some(lines);
    }

    /// Looks at the end of the file, and unless that has a footer, at every row.
    pub(crate) fn look_further(&mut self, context: &Context) -> Result<()> {
        if self.footer.is_none() {
            self.footer = Some(Vec::new());
            match self.with_chunks(None, |chunks| chunks.tail(context)) {
                Ok((offset, tail)) => self.cut_footer(tail.chunk(), self.span.start + offset),
                // Reading the rows will name the first fault, which this may not be.
                Err(error) if error.kind == ErrorKind::Invalid => {}
                Err(error) => return Err(error),
            }
            if self.span.end < usize::MAX {
                return Ok(());
            }
        }
        if !self.is_complete {
            let tallies = self.fold(context, &[], Tally::default, |tally, grid, names| {
                tally.add(grid, names, self.input.format);
                Ok(())
            })?;
            let mut whole = Tally { habits: std::mem::take(&mut self.tally.habits), ..Tally::default() };
            tallies.iter().for_each(|tally| whole.merge(tally));
            for (name, (_, profile)) in &mut whole.columns {
                profile.order_as(self.tally.columns.get(name).map(|start| &start.1));
            }
            (self.tally, self.is_complete) = (whole, true);
        }
        Ok(())
    }

    fn with_chunks<T>(&self, progress: Option<&Context>, read: impl FnOnce(ChunkedText) -> Result<T>) -> Result<T> {
        let cut =
            |bytes: &[u8]| self.header.as_ref().map_or_else(|| json::cut(bytes), |header| header.dialect.cut(bytes));
        let newline = self.header.as_ref().map_or(b'\n', |header| header.dialect.newline);
        let (input, options) = match self.document.as_ref().and_then(|rows| rows.rewritten.as_ref()) {
            Some(rewritten) => (rewritten, &Options::default()),
            None => (self.input, self.options),
        };
        read(ChunkedText::new(input, newline, &cut, options, progress)?.until(self.span.end).skip(self.span.start)?)
    }

    /// The cells of a chunk, the names of their columns, and how many JSON arrays it leaves open.
    fn rows<'c>(
        &self,
        chunk: TextChunk<'c>,
        keys: &mut json::ObjectKeys,
        context: &Context,
    ) -> Result<(CellGrid<'c>, Vec<Name>, isize)> {
        match &self.header {
            Some(header) => Ok((header.rows(chunk)?, header.names.clone(), 0)),
            None => keys.rows(chunk, context).map(|(grid, open)| (grid, keys.names().map(Name::from).collect(), open)),
        }
    }

    /// Hands every chunk to one of the threads, as a grid that begins with the `known` columns.
    pub(crate) fn fold<S: Send>(
        &self,
        context: &Context,
        known: &[Name],
        start: impl Fn() -> S + Sync,
        work: impl Fn(&mut S, &CellGrid, &[Name]) -> Result<()> + Sync,
    ) -> Result<Vec<S>> {
        context.progress().add_total(self.input.size);
        let (keys, open_arrays) = (json::ObjectKeys::of(known, &self.opened), AtomicIsize::new(0));
        let states = self.with_chunks(Some(context), |chunks| {
            chunks.fold(
                context,
                |_| (),
                start,
                |state, chunk, ()| {
                    let (mut grid, names, open) = self.rows(chunk, &mut keys.clone(), context)?;
                    self.missing.replace(&mut grid, &names);
                    open_arrays.fetch_add(open, Relaxed);
                    work(state, &grid, &names)
                },
            )
        })?;
        match open_arrays.into_inner() {
            0 => Ok(states),
            _ => Err(self
                .input
                .blame(invalid!("the brackets of the array do not match"))
                .help("the file may have been cut short")),
        }
    }

    /// The zone in a member of the document, or in a line of names and a line of values above the header.
    pub(crate) fn stated_zone(&self) -> Option<Zone> {
        let Some(header) = &self.header else { return self.document.as_ref()?.zone };
        let delimiter = char::from(header.dialect.delimiter);
        header.left_out.windows(2).find_map(|lines| {
            zones::in_settings(&lines[0].text.split(delimiter).zip(lines[1].text.split(delimiter)).collect::<Vec<_>>())
        })
    }

    pub(crate) fn left_out(&self) -> impl Iterator<Item = &LeftOut> {
        self.header.iter().flat_map(|header| &header.left_out).chain(self.footer.iter().flatten())
    }
}
