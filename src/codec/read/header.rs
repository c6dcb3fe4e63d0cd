//! Finds the delimiter and the header of a CSV file, below whatever title it has.

use std::collections::BTreeMap;

use super::chunks::Chunk;
use super::csv::{Dialect, Records};
use super::grid::{Grid, MAX_COLUMNS, too_many_columns};
use super::profile::is_value;
use super::stamp::Stamp;
use crate::codec::scan;
use crate::diagnostic::{Result, invalid};
use crate::frame::{FIELD, Name, VALUE};

const SAMPLE_RECORDS: usize = 100;

pub struct Header {
    pub dialect: Dialect,
    pub names: Vec<Name>,
    /// The cells as they were written.
    cells: Vec<String>,
    /// How many cells reach to the last that has a name.
    required: usize,
    /// Where the rows begin.
    pub end: usize,
}

struct Record {
    cells: Vec<String>,
    begin: usize,
    end: usize,
}

impl Record {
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
fn sample(chunk: Chunk, from: usize, dialect: Dialect) -> Vec<Record> {
    let (mut records, mut reader, mut grid) =
        (Vec::new(), Records::new(chunk.text, from, dialect), Grid::new(chunk, 0));
    while records.len() < SAMPLE_RECORDS {
        let begin = reader.at;
        match reader.next(&mut grid) {
            Ok(None) => break,
            Ok(Some(begin)) => records.push(Record { cells: grid.take_record(), begin, end: reader.at }),
            Err(_) => {
                let line = chunk.text[begin..].split_inclusive(dialect.newline as char).next().unwrap_or_default();
                (reader, grid) = (Records::new(chunk.text, begin + line.len(), dialect), Grid::new(chunk, 0));
                records.push(Record { cells: vec![line.into()], begin, end: reader.at });
            }
        }
    }
    records
}

/// How many records have the commonest number of cells, not counting those of a single cell.
fn agreement(records: &[Record]) -> usize {
    let mut counts = BTreeMap::new();
    records.iter().filter(|it| it.cells.len() > 1).for_each(|it| *counts.entry(it.cells.len()).or_insert(0) += 1);
    counts.into_values().max().unwrap_or(0)
}

/// The position of the header. A title has fewer cells than the rows, or else is followed by more words.
fn locate(records: &[Record]) -> Option<usize> {
    let mut filled: Vec<usize> = records.iter().map(Record::filled).collect();
    filled.sort_unstable();
    let usual = filled[filled.len() / 2];
    let is_wide = |it: &Record| it.filled() >= usual.min(2) && 3 * it.filled() >= 2 * usual;
    let mut at = records.iter().position(|it| is_wide(it) && !it.has_time())?;
    let last_values = records.iter().rposition(Record::has_values).unwrap_or(0);
    for (position, record) in records[..last_values].iter().enumerate().skip(at + 1) {
        let title = &records[at];
        let is_apart = record.begin > records[position - 1].end || title.cells[0].starts_with('#');
        let is_better = record.filled() + usize::from(is_apart || title.has_values()) > title.filled();
        match record.has_values() {
            true if record.filled() >= usual && title.filled() >= usual && !title.has_values() => break,
            false if is_better && !record.cells[0].starts_with('#') && position < 30 => at = position,
            _ => {}
        }
    }
    let is_row = |it: &Record| it.has_values() && it.cells.len() == records[at].cells.len() && it.filled() >= usual;
    match records[..at].iter().position(is_row) {
        // The columns are named after dates, and what was taken for the header is a row.
        Some(first) if records[at].has_values() => Some(first),
        _ => (records[..at].iter().filter(|it| is_row(it) && it.has_time()).count() < 3).then_some(at),
    }
}

impl Header {
    pub fn find(head: Chunk) -> Result<Header> {
        let (declared, from) = Dialect::declared(head.text, true);
        // Of equals the last wins, since commas also occur inside numbers.
        let delimiters = if from > 0 { &[declared.delimiter][..] } else { b"|,;\t" };
        let dialects = delimiters.iter().map(|&delimiter| Dialect { delimiter, ..declared });
        let samples = dialects.filter(|it| it.delimiter == b',' || head.text.contains(it.delimiter as char));
        let best = samples.map(|dialect| (dialect, sample(head, from, dialect)));
        let best = best.max_by_key(|(dialect, records)| match agreement(records) {
            0 | 1 if records.len() > 2 => usize::from(dialect.delimiter == b','),
            count => 2 * count,
        });
        let Some((dialect, records)) = best.filter(|(_, records)| !records.is_empty()) else {
            return Ok(Header { dialect: declared, names: Vec::new(), cells: Vec::new(), required: 0, end: from });
        };
        let missing =
            || invalid!("{}: found no header row", head.origin.file).help("add a first row that names the columns");
        let Record { cells, begin, end } = &records[locate(&records).ok_or_else(missing)?];
        Records::new(head.text, *begin, dialect).next(&mut Grid::new(head, 0))?;
        let name = |(at, cell): (usize, &String)| match cell.trim() {
            "" => format!("column{}", at + 1).into(),
            name => name.into(),
        };
        let names: Vec<Name> = cells.iter().enumerate().map(name).collect();
        check_names(&names).map_err(|error| error.context(head.line_at(*begin)))?;
        let required = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        Ok(Header { dialect, names, cells: cells.clone(), required, end: *end })
    }

    /// The rows of a chunk. Where files were joined end to end, the header comes again and is no row.
    pub fn rows<'a>(&self, chunk: Chunk<'a>) -> Result<Grid<'a>> {
        let width = self.names.len();
        let (mut grid, mut records) = (Grid::new(chunk, width), Records::new(chunk.text, 0, self.dialect));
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
            grid.close_record(begin, self.required, width)?;
            let row = grid.rows() - 1;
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
    pub fn is_unnamed(&self, column: usize) -> bool {
        self.cells[column].is_empty()
    }
}

pub fn check_names(names: &[Name]) -> Result<()> {
    if names.len() > MAX_COLUMNS {
        return Err(too_many_columns());
    }
    let mut seen = hashbrown::HashSet::new();
    names
        .iter()
        .find(|name| !seen.insert(*name))
        .map_or(Ok(()), |name| Err(invalid!("two columns are named \"{name}\"")))
}
