//! Annotated CSV: blocks that each have annotation rows, a header and data.

use std::sync::Arc;

use super::block::AnnotatedBlock;
use super::chunks::{ChunkedText, TextChunk, UncheckedChunk};
use super::csv::{CsvDialect, Records};
use super::gather::{Gathered, Gatherer, PointRequest};
use super::grid::CellGrid;
use super::held::HeldRows;
use super::repeated_hour::RepeatedHours;
use super::roles::{self, Roles};
use super::typed::{self, Typed};
use super::{Input, Options};
use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::frame::{Name, Spill};

const ANNOTATIONS: [&str; 6] = ["datatype", "group", "default", "constant", "concat", "timezone"];

/// Takes rows of a block, and whether the annotations of another follow them.
type TakeRows<'a> = &'a mut dyn FnMut(&Arc<AnnotatedBlock>, CellGrid, bool) -> Result<()>;

/// A place in a file: among the annotations of a block, or in its data.
#[derive(Clone, Default)]
pub(super) struct BlockCursor {
    annotations: Vec<(String, Vec<String>)>,
    block: Option<Arc<AnnotatedBlock>>,
}

/// The dialect that the first annotation shows, and where the content begins.
pub(super) fn dialect(head: &str) -> (CsvDialect, usize) {
    let (declared, from) = CsvDialect::declared(head, false);
    let first = head.split(['\n', '\r']).find(|line| ANNOTATIONS.iter().any(|name| line.contains(name)));
    let found = first.and_then(|line| line.bytes().find(|byte| b",;\t".contains(byte))).filter(|_| from == 0);
    let delimiter = found.unwrap_or(declared.delimiter);
    // Spaces are part of a string, unless the annotations show that every cell has one.
    let trims =
        first.is_some_and(|line| line.split(delimiter as char).nth(1).is_some_and(|cell| cell.starts_with(' ')));
    (CsvDialect { delimiter, trims, ..declared }, from)
}

impl BlockCursor {
    /// Whether annotations have been read that no header has followed yet.
    pub(crate) fn awaits_header(&self) -> bool {
        !self.annotations.is_empty()
    }

    /// Moves through a chunk, and hands over each stretch of data rows, also an empty one.
    pub(crate) fn walk(
        &mut self,
        chunk: TextChunk,
        dialect: CsvDialect,
        options: &Options,
        take: TakeRows,
    ) -> Result<()> {
        let mut records = Records::new(chunk.text, 0, dialect);
        let mut grid = CellGrid::new(chunk, self.block.as_ref().map_or(0, |block| block.width()));
        while let Some(begin) = records.next(&mut grid)? {
            let first = grid.cell(grid.rows(), 0).trim_start();
            // InfluxDB does not insist on the first `#`.
            let is_comment =
                first.starts_with('#') || first == "datatype" && self.block.is_none() && self.annotations.is_empty();
            match self.block.as_deref().filter(|_| !is_comment) {
                Some(block) if block.is_error => {
                    return Err(Error::invalid(grid.take_record().get(1).cloned().unwrap_or_default()));
                }
                Some(block) => grid.close_record(begin, block.required, block.allowed)?,
                None if is_comment => {
                    let mut values = grid.take_record();
                    let first = values[0].trim_start_matches([' ', '\t', '#']).to_string();
                    let (name, value) = first.split_once(' ').unwrap_or((&first, ""));
                    if ANNOTATIONS.contains(&name) && !values[0].contains("# ") {
                        if let Some(block) = self.block.take() {
                            take(&block, std::mem::replace(&mut grid, CellGrid::new(chunk, 0)), true)?;
                        }
                        values[0] = value.into();
                        self.annotations.push((name.into(), values));
                    }
                }
                None => {
                    let block =
                        AnnotatedBlock::new(&std::mem::take(&mut self.annotations), &grid.take_record(), options);
                    let block = block.map_err(|error| error.context(chunk.line_at(begin)))?;
                    (grid.width, self.block) = (block.width(), Some(Arc::new(block)));
                }
            }
        }
        self.block.as_ref().map_or(Ok(()), |block| take(block, grid, false))
    }
}

/// Hands each stretch of data rows to one of the threads, with the options that go with it, and its place.
fn fold<S: Send + Default>(
    input: &Input,
    options: &Options,
    context: &Context,
    work: impl Fn(&mut S, Typed, &Options, [usize; 2]) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    RepeatedHours::settle(|hours| fold_once(input, options, hours, context, &work))
}

fn fold_once<S: Send + Default>(
    input: &Input,
    options: &Options,
    hours: &RepeatedHours,
    context: &Context,
    work: impl Fn(&mut S, Typed, &Options, [usize; 2]) -> Result<()> + Sync,
) -> Result<Vec<S>> {
    let (dialect, from) = dialect(ChunkedText::head(input, options)?.check()?.text);
    let cut = |bytes: &[u8]| dialect.cut(bytes);
    let mut cursor = BlockCursor::default();
    // A thread must know the block that its chunk starts in. Faults are left for the thread to report.
    let prepare = |raw: &UncheckedChunk| {
        let before = cursor.clone();
        let bytes = raw.bytes();
        let starts_line = |at: usize| {
            bytes[..at].iter().rfind(|byte| !b" \t\"".contains(byte)).is_none_or(|&byte| byte == dialect.newline)
        };
        if cursor.block.is_none() || memchr::memchr_iter(b'#', bytes).any(starts_line) {
            _ = raw.check().and_then(|chunk| cursor.walk(chunk, dialect, options, &mut |_, _, _| Ok(())));
        }
        before
    };
    context.progress().add_total(input.size);
    let chunks = ChunkedText::new(input, dialect.newline, &cut, options, Some(context))?.skip(from)?;
    chunks.fold(context, prepare, S::default, |state, chunk, mut cursor| {
        cursor.walk(chunk, dialect, options, &mut |block, mut grid, _| {
            let Some(&start) = grid.starts.first() else { return Ok(()) };
            let (mut arrays, options) = (block.arrays(&mut grid, None)?, block.options(options));
            block.place_repeated_hour(&mut arrays, &grid, hours);
            let mut columns: Vec<_> = block
                .columns
                .iter()
                .zip(&arrays)
                .map(|(it, array)| (it.name.clone(), typed::kind_of(array.ty())))
                .collect();
            typed::find_times(&mut columns, |column| Ok(arrays[column].clone()), &options)?;
            let style =
                |column: usize| Ok::<_, Error>((column, typed::style(&columns[column].0, &arrays[column], &options)?));
            let time =
                roles::sole_time(&columns, &options).map(style).transpose().map_err(|error| input.blame(error))?;
            let rows = Typed { columns: &columns, arrays, len: grid.rows(), time, place: &|row| grid.place(row) };
            work(state, rows, &options, [chunk.index, start as usize])
        })
    })
}

/// The points of a file, and the names of its columns.
pub(crate) fn gather(
    (file, input): (usize, &Input),
    bucket: &Name,
    options: &Options,
    request: PointRequest,
) -> Result<(Vec<Gathered>, Vec<Name>)> {
    let found = fold(
        input,
        options,
        request.context,
        |(parts, names): &mut (Vec<Gathered>, Vec<Name>), rows, options, [chunk, start]| {
            let roles = Roles::decide(rows.columns, input, bucket, options).map_err(|error| input.blame(error))?;
            let mut gatherer = Gatherer::new(&roles, request);
            gatherer.add(&rows, [file, chunk, start])?;
            parts.push(gatherer.gathered);
            names.extend(roles.names.iter().filter(|name| !names.contains(name)).cloned().collect::<Vec<_>>());
            Ok(())
        },
    )?;
    let (parts, names): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    Ok((parts.into_iter().flatten().collect(), names.concat()))
}

/// The rows in their order.
pub(crate) fn table(input: &Input, options: &Options, spill: &Spill, context: &Context) -> Result<Vec<HeldRows>> {
    let found = fold(input, options, context, |held: &mut Vec<_>, rows, _, place| {
        HeldRows::hold(&rows.table()?, spill, context).map(|rows| held.push((place, rows)))
    })?;
    let mut held: Vec<_> = found.into_iter().flatten().collect();
    held.sort_by_key(|(place, _)| *place);
    Ok(held.into_iter().flat_map(|(_, rows)| rows).collect())
}
