//! Finds the delimiter and the header of a CSV file, below whatever title it has.

use std::collections::BTreeMap;

use super::chunks::TextChunk;
use super::csv::{CsvDialect, Records};
use super::grid::{CellGrid, MAX_COLUMNS, too_many_columns};
use super::margins::{self, LeftOut, Margin};
use super::profile::{Content, is_value};
use super::stamp::Stamp;
use super::{Options, number};
use crate::codec::scan;
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::{FIELD, Name, VALUE};

const SAMPLE_RECORDS: usize = 100;

pub(crate) struct Header {
    pub dialect: CsvDialect,
    pub names: Vec<Name>,
    /// The cells as they were written.
    cells: Vec<String>,
    /// How many cells reach to the last that has a name.
    required: usize,
    /// Where the rows begin.
    pub end: usize,
    /// The column whose cells show that a line is a row.
    pub time: Option<usize>,
    /// The lines above the rows, other than the header.
    pub left_out: Vec<LeftOut>,
    /// The cells of a row of units, if there is one.
    pub units: Vec<String>,
    /// Each name that an earlier column has too, and what it became.
    pub renamed: Vec<(Name, Name)>,
}

pub(crate) struct HeaderRecord {
    pub cells: Vec<String>,
    pub begin: usize,
    pub end: usize,
}

impl HeaderRecord {
    pub(crate) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell)
    }

    /// The first column often has no name, as in what pandas and R write.
    fn filled(&self) -> usize {
        let filled = self.cells.iter().filter(|cell| !cell.is_empty()).count();
        filled + usize::from(self.cells[0].is_empty() && filled + 1 == self.cells.len())
    }

    fn has_values(&self) -> bool {
        self.cells.iter().any(|cell| is_value(cell))
    }

    fn has_time(&self) -> bool {
        self.cells.iter().any(|cell| cell.parse::<f64>().is_err() && Stamp::parse(cell).is_some())
    }
}

/// A line with faulty quotes counts as one cell: it may be a title, or another delimiter may suit it.
fn sample(chunk: TextChunk, from: usize, dialect: CsvDialect, most: usize) -> Vec<HeaderRecord> {
    let (mut records, mut reader, mut grid) =
        (Vec::new(), Records::new(chunk.text, from, dialect), CellGrid::new(chunk, 0));
    while records.len() < most {
        let begin = reader.at;
        match reader.next(&mut grid) {
            Ok(None) => break,
            Ok(Some(begin)) => records.push(HeaderRecord { cells: grid.take_record(), begin, end: reader.at }),
            Err(_) => {
                let line = chunk.text[begin..].split_inclusive(dialect.newline as char).next().unwrap_or_default();
                (reader, grid) = (Records::new(chunk.text, begin + line.len(), dialect), CellGrid::new(chunk, 0));
                records.push(HeaderRecord { cells: vec![line.into()], begin, end: reader.at });
            }
        }
    }
    records
}

/// How many records have the commonest number of cells, not counting those of a single cell.
fn agreement(records: &[HeaderRecord]) -> usize {
    let mut counts = BTreeMap::new();
    records.iter().filter(|it| it.cells.len() > 1).for_each(|it| *counts.entry(it.cells.len()).or_insert(0) += 1);
    // Below a header, rows may leave out their last cells.
    let header = records.first().filter(|first| first.cells.len() > 1 && !first.has_values());
    let fits = |header: &HeaderRecord, row: &HeaderRecord| {
        (2..header.cells.len()).contains(&row.cells.len()) && row.has_time()
    };
    if let Some(header) = header {
        *counts.entry(header.cells.len()).or_default() += records.iter().filter(|row| fits(header, row)).count();
    }
    counts.into_values().max().unwrap_or(0)
}

/// The position of a header below a table of one row that describes the file, with no time or with a span of two.
fn below_small_table(records: &[HeaderRecord]) -> Option<usize> {
    let [names, about, header, rows @ ..] = records else { return None };
    let times = about.cells.iter().filter(|cell| Content::of(cell) == Content::Time).count();
    let is_about = !names.has_values() && about.has_values() && about.cells.len() == names.cells.len() && times != 1;
    let is_apart = header.begin > about.end || header.filled() != names.filled();
    let is_header =
        header.filled() > 1 && !header.cells[0].is_empty() && !header.has_values() && header.cells != names.cells;
    let has_rows = rows.first().is_some_and(|row| row.has_time() && row.cells.len() == header.cells.len());
    // With times of its own, the first table may be data unless the second is narrower.
    (is_about && is_apart && is_header && has_rows && (times == 0 || header.cells.len() < names.cells.len()))
        .then_some(2)
}

/// The position of the header. A title has fewer cells than the rows, or else is followed by more words.
fn locate(records: &[HeaderRecord]) -> Option<usize> {
    if let Some(header) = below_small_table(records) {
        return Some(header);
    }
    let median = |mut filled: Vec<usize>| {
        filled.sort_unstable();
        filled.get(filled.len() / 2).copied().unwrap_or(0)
    };
    // A long preamble may outnumber the rows, which are those with a time.
    let timed = records.iter().rev().take_while(|it| it.has_time()).map(HeaderRecord::filled);
    let usual = median(records.iter().map(HeaderRecord::filled).collect()).max(median(timed.collect()));
    let width = records[records.len() - 1].cells.len();
    let is_wide = |it: &HeaderRecord| it.filled() >= usual.min(2) && 3 * it.filled() >= 2 * usual;
    let mut at = records.iter().position(|it| is_wide(it) && !it.has_time())?;
    // Settings may be a small table of their own, which a blank line sets apart from the rows with times.
    if let Some(own) = records.iter().position(HeaderRecord::has_time).and_then(|first| first.checked_sub(1))
        && own > at
        && records[own].begin > records[own - 1].end
        && !records[own].has_values()
        && records[own].filled() == width
        && records[at].cells.len() != width
    {
        return Some(own);
    }
    let last_values = records.iter().rposition(HeaderRecord::has_values).unwrap_or(0);
    for (position, record) in records[..last_values].iter().enumerate().skip(at + 1) {
        let title = &records[at];
        let is_apart = record.begin > records[position - 1].end || title.cells[0].starts_with('#');
        let is_better = record.filled() + usize::from(is_apart || title.has_values()) > title.filled()
            || title.has_values() && title.cells.len() != width && record.cells.len() == width && is_wide(record);
        match record.has_values() {
            true if record.filled() >= usual && title.filled() >= usual && !title.has_values() => break,
            // A row of units has none for the time.
            false if record.cells[0].is_empty() && title.filled() == record.cells.len() && !title.has_values() => {}
            false if is_better && !record.cells[0].starts_with('#') && position < 30 => at = position,
            _ => {}
        }
    }
    let is_row =
        |it: &HeaderRecord| it.has_values() && it.cells.len() == records[at].cells.len() && it.filled() >= usual;
    match records[..at].iter().position(is_row) {
        // The columns are named after dates, and what was taken for the header is a row.
        Some(first) if records[at].has_values() => Some(first),
        _ => (records[..at].iter().filter(|it| is_row(it) && it.has_time()).count() < 3).then_some(at),
    }
}

/// Whether what stands in the place of the header is a row like the `next`.
fn is_row(record: &HeaderRecord, next: Option<&HeaderRecord>) -> bool {
    let contents: Vec<Content> = record.cells.iter().map(|cell| Content::of(cell)).collect();
    let is_value = |content: &Content| matches!(content, Content::Number | Content::Time | Content::Clock);
    let Some(next) = next else { return contents.iter().all(is_value) };
    let is_alike = |(at, &own): (usize, &Content)| {
        let other = Content::of(next.cell(at));
        own == other
            || own == Content::Nothing && !is_value(&other)
            || other == Content::Nothing && own != Content::Words
            || own == Content::Nothing && at > 0
    };
    // Columns may be named by numbers: by their positions, or by years or the steps of a scale beside a label.
    let numbers: Vec<f64> = record.cells.iter().filter_map(|cell| number::float(cell)).collect();
    let are_positions = numbers.len() > 1 && numbers.iter().zip(0..).all(|(&number, at)| number == f64::from(at));
    let are_years = numbers.iter().all(|number| (1800.0..2200.0).contains(number) && number.fract() == 0.0);
    let is_scale = numbers.len() > 1 && numbers.is_sorted_by(|a, b| a < b) && numbers.iter().all(|it| it.abs() < 1e7);
    let has_times = contents.iter().any(|content| matches!(content, Content::Time | Content::Clock));
    let are_names = !has_times && (are_positions || contents[0] == Content::Words && (are_years || is_scale));
    contents.iter().any(is_value) && contents.iter().enumerate().all(is_alike) && !are_names
}

fn no_header(head: TextChunk, records: &[HeaderRecord]) -> Error {
    let row = &records[first_full(records)];
    let is_time = |cell: &String| {
        Content::of(cell) == Content::Time
            || number::float(cell).is_some_and(|it| it >= 1e7 || (1800.0..2200.0).contains(&it))
    };
    let time = row.cells.iter().position(is_time);
    let name = |at: usize| if Some(at) == time { "time".into() } else { format!("column{}", at + 1) };
    let names: Vec<String> = (0..row.cells.len()).map(name).collect();
    invalid!("{}: there is no header row", head.origin.file)
        .option_help(format!("add one, or name the columns, as with --columns {}", names.join(",")))
}

/// The first record that is neither a comment nor a title of one cell.
fn first_full(records: &[HeaderRecord]) -> usize {
    records.iter().position(|it| !it.cells[0].starts_with('#') && (it.filled() > 1 || it.has_values())).unwrap_or(0)
}

/// Gives the later of equal names a number, as in `Charges_2`, and returns each with its new name.
fn rename_repeats(names: &mut [Name]) -> Vec<(Name, Name)> {
    let mut taken: hashbrown::HashSet<Name> = names.iter().cloned().collect();
    let (mut counts, mut renamed) = (hashbrown::HashMap::new(), Vec::new());
    for name in names {
        let count = counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if *count > 1 {
            while !taken.insert(format!("{name}_{count}").into()) {
                *count += 1;
            }
            let new = Name::from(format!("{name}_{count}"));
            renamed.push((std::mem::replace(name, new.clone()), new));
        }
    }
    renamed
}

impl Header {
    pub(crate) fn find(head: TextChunk, options: &Options) -> Result<Header> {
        let (declared, from) = CsvDialect::declared(head.text, true);
        // Of equals the last wins, since commas also occur inside numbers.
        let delimiters = if from > 0 { &[declared.delimiter][..] } else { b"|,;\t" };
        let dialects = delimiters.iter().map(|&delimiter| CsvDialect { delimiter, ..declared });
        let samples = dialects.filter(|it| it.delimiter == b',' || head.text.contains(it.delimiter as char));
        let best = samples.map(|dialect| (dialect, sample(head, from, dialect, SAMPLE_RECORDS)));
        let best = best.max_by_key(|(dialect, records)| match agreement(records) {
            0 | 1 if records.len() > 2 => usize::from(dialect.delimiter == b','),
            count => 2 * count,
        });
        let (dialect, records) = best.unwrap_or((declared, Vec::new()));
        let (cells, titles, below) = if records.is_empty() {
            (Vec::new(), &records[..], &records[..])
        } else if options.columns.is_empty() {
            let at = locate(&records).filter(|&at| !is_row(&records[at], records.get(at + 1)));
            let at = at.ok_or_else(|| no_header(head, &records))?;
            Records::new(head.text, records[at].begin, dialect).next(&mut CellGrid::new(head, 0))?;
            (records[at].cells.clone(), &records[..at], &records[at + 1..])
        } else {
            let (titles, rows) = records.split_at(first_full(&records));
            (options.columns.iter().map(ToString::to_string).collect(), titles, rows)
        };
        let name = |(at, cell): (usize, &String)| match cell.trim() {
            "" => format!("column{}", at + 1).into(),
            name => name.into(),
        };
        let mut names: Vec<Name> = cells.iter().enumerate().map(name).collect();
        let renamed = rename_repeats(&mut names);
        check_names(&names).map_err(|error| error.context(head.line_at(titles.last().map_or(from, |it| it.end))))?;
        let (time, skipped) = margins::first_row(&names, below, options);
        let (remarks, above) = (&below[..skipped], records.len() - below.len() + skipped);
        let titles = titles.iter().map(|record| LeftOut::new(head, record, Margin::Title));
        Ok(Header {
            dialect,
            names,
            required: cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1),
            cells,
            end: records[..above].last().map_or(from, |record| record.end),
            time,
            left_out: titles.chain(remarks.iter().map(|record| LeftOut::new(head, record, Margin::Units))).collect(),
            units: remarks.iter().find(|it| !it.cells[0].starts_with('#')).map_or(Vec::new(), |it| it.cells.clone()),
            renamed,
        })
    }

    /// The lines that follow the rows in the last stretch of a file, and where they begin.
    pub(crate) fn footer(&self, tail: TextChunk) -> (usize, Vec<LeftOut>) {
        let records = if self.time.is_some() { sample(tail, 0, self.dialect, usize::MAX) } else { Vec::new() };
        let footer = margins::footer(self, &records);
        let lines = footer.iter().map(|record| LeftOut::new(tail, record, Margin::Footer));
        (footer.first().map_or(tail.text.len(), |first| first.begin), lines.collect())
    }

    /// The rows of a chunk. Where files were joined end to end, the header comes again and is no row.
    pub(crate) fn rows<'a>(&self, chunk: TextChunk<'a>) -> Result<CellGrid<'a>> {
        let width = self.names.len();
        let (mut grid, mut records) = (CellGrid::new(chunk, width), Records::new(chunk.text, 0, self.dialect));
        grid.cells.reserve(chunk.text.len() / 6);
        let last = self.required.saturating_sub(1);
        let (ending, mut misses) = (self.cells.last().map_or(&[][..], |cell| cell.as_bytes()), 0);
        let position = |name: &str| self.names.iter().position(|known| &**known == name);
        let long = position(FIELD).zip(position(VALUE));
        loop {
            // In a file of quoted cells, trying the quick way first would be wasted on every row.
            if misses < 16 {
                let before = grid.rows();
                records.plain_rows(&mut grid, |cell| scan::same(cell, ending));
                misses = if grid.rows() == before { misses + 1 } else { 0 };
            }
            let Some(begin) = records.next(&mut grid)? else { break };
            let (row, found) = (grid.rows(), grid.cells.len() - grid.rows() * width);
            if found < self.required {
                grid.short_rows.push((row, found));
            }
            grid.close_record(begin, self.required.min(found), width)?;
            // Quotes make a value text, unless the file puts them around everything or a number's comma needs them.
            if let Some((field, value)) = long
                && grid.is_quoted(row, value)
                && !grid.is_quoted(row, field)
                && !grid.cell(row, value).contains(',')
            {
                grid.cells[row * width + value] = grid.span(row, value).as_text();
            }
            let repeats = |column: usize| grid.cell(row, column).trim_start_matches('\u{feff}') == self.cells[column];
            if grid.span(row, last).len() == self.cells[last].len() && (0..width).all(repeats) {
                grid.starts.pop();
                grid.cells.truncate(row * width);
            }
        }
        Ok(grid)
    }

    /// Whether a column has no name in the file.
    pub(crate) fn is_unnamed(&self, column: usize) -> bool {
        self.cells[column].is_empty()
    }
}

pub(crate) fn check_names(names: &[Name]) -> Result<()> {
    if names.len() > MAX_COLUMNS {
        return Err(too_many_columns());
    }
    let mut seen = hashbrown::HashSet::new();
    names
        .iter()
        .find(|name| !seen.insert(*name))
        .map_or(Ok(()), |name| Err(invalid!("two columns are named \"{name}\"")))
}
