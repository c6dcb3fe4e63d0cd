//! Excel workbooks. A sheet is spelled out as CSV, so that the rules for CSV decide what it means.

mod sheet;
mod xls;

use std::cell::RefCell;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::iter::from_fn;

use bytes::Bytes;
use calamine::{
    Cell, Data, DataRef, DataType, Dimensions, Reader, SheetType, SheetVisible, Sheets, Xls, XlsError, XlsOptions,
    Xlsb, Xlsx, XlsxError,
};
use hashbrown::HashMap;
use parking_lot::Mutex;

use super::columnar::unreadable;
use super::{Format, Input, Options};
use crate::context::{Context, guard_decoder};
use crate::diagnostic::{Error, Result, invalid};
use sheet::Sheet;

/// The workbooks that were read last, each with its sheet. Unpacking one takes longer than all that follows.
#[derive(Default)]
pub(crate) struct SheetCache(Mutex<HashMap<String, (Input, Input)>>);

impl SheetCache {
    /// The inputs, with a sheet in place of each workbook.
    pub(crate) fn in_place_of(&self, inputs: &[Input], options: &Options, context: &Context) -> Result<Vec<Input>> {
        let known = std::mem::take(&mut *self.0.lock());
        let tables = context.parallel(inputs.iter().collect(), |input| match known.get(&input.name) {
            Some((workbook, sheet)) if workbook == input => Ok(sheet.clone()),
            _ if input.format == Format::Workbook => as_csv(input, options, context),
            _ => Ok(input.clone()),
        })?;
        let pairs = inputs.iter().zip(&tables).filter(|(input, _)| input.format == Format::Workbook);
        *self.0.lock() = pairs.map(|(input, sheet)| (input.name.clone(), (input.clone(), sheet.clone()))).collect();
        Ok(tables)
    }
}

/// The sheet that the options name, or else the only visible one that has cells, as CSV with one line for each row.
fn as_csv(input: &Input, options: &Options, context: &Context) -> Result<Input> {
    let (bytes, overrun) = (input.bytes(context)?, RefCell::new(None));
    let read = || {
        let mut workbook = open(Watched { bytes: Cursor::new(bytes), context, overrun: &overrun }, context)?;
        let name = choose(&mut workbook, options.sheet.as_deref())?;
        let mut uncomputed = None;
        let mut sheet = with_cells(&mut workbook, &name, &mut uncomputed, |cells| Sheet::collect(cells, context))?;
        sheet.fill_down(&merged(&mut workbook, &name)?, context)?;
        drop(workbook);
        if let Some(row) = uncomputed {
            let place = format!("{}, sheet \"{name}\", line {}", input.name, u64::from(row) + 1);
            let warning = invalid!("{place}: a formula was saved without its result, so it and any like it are empty");
            context.warn(warning.help("open the workbook in a spreadsheet program and save it again"));
        }
        Ok((name, sheet.into_csv(options, context)?))
    };
    let (name, csv) = guard_decoder(read).map_err(|error| input.blame(overrun.take().unwrap_or(error)))?;
    let mut sheet = Input::of_bytes(&format!("{}, sheet \"{name}\"", input.name), csv.into(), Format::Csv);
    sheet.tags.clone_from(&input.tags);
    sheet.sheet = Some(name);
    Ok(sheet)
}

/// The bytes of a workbook, which end once the query is out of memory or time. That stops the library from
/// unpacking a small archive into more than fits.
#[derive(Clone)]
struct Watched<'a> {
    bytes: Cursor<Bytes>,
    context: &'a Context,
    overrun: &'a RefCell<Option<Error>>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        /// Deflate makes at most about a thousand times as much of these.
        const STEP_BYTES: usize = 4096;
        if let Err(error) = self.context.check() {
            self.overrun.replace(Some(error));
            return Err(io::Error::other("a limit was reached"));
        }
        let len = buffer.len().min(STEP_BYTES);
        self.bytes.read(&mut buffer[..len])
    }
}

impl Seek for Watched<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.bytes.seek(to)
    }
}

type Workbook<'a> = Sheets<Watched<'a>>;
type Cells<'a, 'b> = &'a mut dyn Iterator<Item = Result<Cell<DataRef<'b>>>>;

fn open<'a>(file: Watched<'a>, context: &Context) -> Result<Workbook<'a>> {
    let not_excel = |cause: &dyn std::fmt::Display| {
        invalid!("cannot read it as an Excel workbook: {cause}")
            .help("unpack a zip archive, or save it as .xlsx or CSV")
    };
    let is_zip = file.bytes.get_ref().starts_with(b"PK");
    match Xlsx::new(file.clone()) {
        Ok(workbook) => Ok(Sheets::Xlsx(workbook)),
        Err(XlsxError::Password) => Err(invalid!("the workbook has a password").help("save it without one")),
        Err(error) if is_zip => Xlsb::new(file).map(Sheets::Xlsb).map_err(|_| not_excel(&error)),
        Err(_) => {
            // The library holds all sheets of this format at once, each as a full rectangle of values and formulas.
            context.reserve(xls::copied_text_bytes(file.clone()).map_err(|error| not_excel(&error))?)?;
            let mut limits = XlsOptions::default();
            limits.max_cells = context.resources().memory_limit / (4 * size_of::<Data>());
            Xls::new_with_options(file, limits).map(Sheets::Xls).map_err(|error| match error {
                XlsError::CellLimitExceeded { requested, .. } => {
                    Error::limit(format!("the sheets span {requested} cells, which is past the memory limit"))
                        .help_or_option("save it as .xlsx", "raise --memory-limit")
                }
                _ => not_excel(&error),
            })
        }
    }
}

fn choose(workbook: &mut Workbook, wanted: Option<&str>) -> Result<String> {
    let sheets = workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let names: Vec<String> = sheets.map(|sheet| sheet.name.clone()).collect();
    let list = |names: &[String]| names.iter().map(|name| format!("\"{name}\"")).collect::<Vec<_>>().join(", ");
    if let Some(wanted) = wanted {
        // Excel does not tell names apart by their case.
        let found = names.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
        let missing = || invalid!("there is no sheet \"{wanted}\"").help(format!("the sheets are {}", list(&names)));
        return found.cloned().ok_or_else(missing);
    }
    let mut filled = Vec::new();
    for name in &names {
        if with_cells(workbook, name, &mut None, |cells| Ok(cells.next().transpose()?.is_some()))? {
            filled.push(name.clone());
        }
    }
    let is_visible = |name: &String| {
        workbook.sheets_metadata().iter().any(|sheet| sheet.name == *name && sheet.visible == SheetVisible::Visible)
    };
    if filled.iter().any(is_visible) {
        filled.retain(is_visible);
    }
    if filled.len() > 1 {
        return Err(
            invalid!("several sheets have cells: {}", list(&filled)).option_help("choose one with --sheet NAME")
        );
    }
    filled.into_iter().chain(names).next().ok_or_else(|| invalid!("the workbook has no sheet of cells"))
}

/// The ranges of cells that are merged, in the formats for which the library knows them.
fn merged(workbook: &mut Workbook, name: &str) -> Result<Vec<Dimensions>> {
    match workbook {
        Sheets::Xlsx(workbook) => workbook.merge_cells_by_sheet_name(name).map_err(unreadable),
        Sheets::Xls(workbook) => workbook.merge_cells_by_sheet_name(name).map_err(unreadable),
        _ => Ok(Vec::new()),
    }
}

/// The cells of a sheet that are not empty. Where the format allows, they are read as they are asked for.
/// `uncomputed` gets the first row in which a formula has no result.
fn with_cells<T>(
    workbook: &mut Workbook,
    name: &str,
    uncomputed: &mut Option<u32>,
    take: impl FnOnce(Cells) -> Result<T>,
) -> Result<T> {
    fn is_filled(cell: &Result<Cell<DataRef>>) -> bool {
        !cell.as_ref().is_ok_and(|cell| cell.get_value().is_empty() || cell.get_value().get_string() == Some(""))
    }
    match workbook {
        Sheets::Xlsx(workbook) => {
            let mut reader = workbook.worksheet_cells_reader(name).map_err(unreadable)?;
            let mut next = || {
                let Some(cell) = reader.next_cell_with_formula_metadata().map_err(unreadable)? else { return Ok(None) };
                if cell.formula.is_some() && cell.value.is_empty() {
                    uncomputed.get_or_insert(cell.pos.0);
                }
                Ok(Some(Cell::new(cell.pos, cell.value)))
            };
            take(&mut from_fn(|| next().transpose()).filter(is_filled))
        }
        Sheets::Xlsb(workbook) => {
            let mut reader = workbook.worksheet_cells_reader(name).map_err(unreadable)?;
            take(&mut from_fn(|| reader.next_cell().map_err(unreadable).transpose()).filter(is_filled))
        }
        whole => {
            let range = whole.worksheet_range(name).map_err(unreadable)?;
            let (top, left) = range.start().unwrap_or_default();
            let cells = range.used_cells();
            let cells =
                cells.map(|(row, column, it)| Ok(Cell::new((top + row as u32, left + column as u32), borrowed(it))));
            take(&mut cells.filter(is_filled))
        }
    }
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(value) => DataRef::Int(*value),
        Data::Float(value) => DataRef::Float(*value),
        Data::Bool(value) => DataRef::Bool(*value),
        Data::DateTime(value) => DataRef::DateTime(*value),
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => DataRef::SharedString(text),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}
