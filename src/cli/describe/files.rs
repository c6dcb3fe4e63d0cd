//! Says how each file is read. Files that are read alike are described once.

use super::contents::type_names;
use super::report::{Report, excerpt, first_of};
use crate::codec::read::{
    ColumnLayout, ColumnRole, DateOrder, Format, Input, LeftOut, Margin, TableLayout, TimeLayout, TimeSpelling,
};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::engine::Dataset;
use crate::time::{MICROSECOND, MILLISECOND, SECOND};

const MOST_LINES: usize = 10;
const MOST_FILES: usize = 3;

/// Files that are read alike. The first stands for them all.
struct Alike<'a> {
    inputs: Vec<&'a Input>,
    format: String,
    layout: Option<&'a TableLayout>,
    left_out: Vec<&'a LeftOut>,
}

fn are_alike(a: &TableLayout, b: &TableLayout) -> bool {
    let time = |layout: &TableLayout| layout.time.clone().map(|time| (time.columns, time.spelling, time.zone));
    a.columns == b.columns && time(a) == time(b)
}

/// Adds how each of the files is read to `report`.
pub(crate) fn describe(dataset: &Dataset, context: &Context, report: &mut Report) -> Result<()> {
    let inputs = dataset.inputs(context)?;
    let (layouts, mut groups) = (dataset.layouts(&inputs, context)?, Vec::<Alike>::new());
    for (input, layout) in inputs.iter().zip(&layouts) {
        let (format, layout) = (format(input, layout.as_ref()), layout.as_ref());
        let is_own = |it: &Alike| it.format == format && it.layout.zip(layout).is_none_or(|(a, b)| are_alike(a, b));
        let at = groups.iter().position(is_own).unwrap_or(groups.len());
        if at == groups.len() {
            groups.push(Alike { inputs: Vec::new(), format, layout, left_out: Vec::new() });
        }
        groups[at].inputs.push(input);
        groups[at].left_out.extend(layout.iter().flat_map(|layout| &layout.left_out));
    }
    groups.iter().for_each(|group| group.describe(report));
    Ok(())
}

impl Alike<'_> {
    fn describe(&self, report: &mut Report) {
        let names = first_of(self.inputs.iter().map(|input| input.name.clone()), MOST_FILES);
        report.fact(if self.inputs.len() == 1 { "File" } else { "Files" }, names.join(", "));
        report.fact("Format", &self.format);
        report.facts("Left out", first_of(self.left_out.iter().map(|line| left_out(line)), MOST_LINES));
        let Some(layout) = self.layout else { return report.end_block() };
        describe_layout(layout, report);
    }
}

/// Adds a table's time and the roles of its columns to `report`.
pub(crate) fn describe_layout(layout: &TableLayout, report: &mut Report) {
    match &layout.time {
        Some(time) => describe_time(time, report),
        None => report.fact("Time", "none"),
    }
    report.end_block();
    describe_columns(&layout.columns, report);
}

fn format(input: &Input, layout: Option<&TableLayout>) -> String {
    let name = match input.format {
        Format::Csv => match layout.and_then(|layout| layout.delimiter) {
            Some(',') | None => "CSV".into(),
            Some('\t') => "CSV, separated by tabs".into(),
            Some(delimiter) => format!("CSV, separated by \"{delimiter}\""),
        },
        Format::Json => match layout.and_then(|layout| layout.json_array.as_ref()) {
            Some(key) => format!("JSON, with the rows in \"{key}\""),
            None => "JSON".into(),
        },
        Format::Workbook => match layout.and_then(|layout| layout.sheet.as_ref()) {
            Some(sheet) => format!("Excel workbook, sheet \"{sheet}\""),
            None => "Excel workbook".into(),
        },
        Format::AnnotatedCsv => "Annotated CSV".into(),
        Format::LineProtocol => "Line protocol".into(),
        Format::Prometheus => "Prometheus".into(),
        Format::Parquet => "Parquet".into(),
        Format::Arrow => "Arrow IPC".into(),
    };
    if input.is_compressed() { name + ", compressed" } else { name }
}

fn left_out(line: &LeftOut) -> String {
    let why = match line.margin {
        Margin::Title => "above the header",
        Margin::Units => "under the header",
        Margin::Footer => "after the rows",
    };
    format!("{}, {why}: {}", line.place, excerpt(&line.text))
}

fn describe_time(time: &TimeLayout, report: &mut Report) {
    let spelling = match time.spelling {
        TimeSpelling::Text(None) => "text",
        TimeSpelling::Text(Some(DateOrder::Dmy)) => "text with the day first",
        TimeSpelling::Text(Some(DateOrder::Ymd)) => "text with the year first",
        TimeSpelling::Text(Some(DateOrder::Mdy)) => "text with the month first",
        TimeSpelling::Epoch(crate::time::HOUR) => "hours since 1970",
        TimeSpelling::Epoch(crate::time::MINUTE) => "minutes since 1970",
        TimeSpelling::Epoch(SECOND) => "seconds since 1970",
        TimeSpelling::Epoch(MILLISECOND) => "milliseconds since 1970",
        TimeSpelling::Epoch(MICROSECOND) => "microseconds since 1970",
        TimeSpelling::Epoch(_) => "nanoseconds since 1970",
        TimeSpelling::Calendar => "years or months",
        TimeSpelling::Typed { .. } => "typed as a time",
    };
    report.fact("Time", time.columns.join(" + "));
    let example = if time.example.is_empty() { String::new() } else { format!(", such as {}", excerpt(&time.example)) };
    report.fact("Spelling", format!("{spelling}{example}"));
    let zone = match time.spelling {
        TimeSpelling::Epoch(_) | TimeSpelling::Typed { is_local: false } => "none is needed".into(),
        TimeSpelling::Text(_) => format!("{}, where a time names none", time.zone),
        TimeSpelling::Calendar | TimeSpelling::Typed { is_local: true } => time.zone.to_string(),
    };
    report.fact("Zone", zone);
}

fn describe_columns(columns: &[ColumnLayout], report: &mut Report) {
    let has_units = columns.iter().any(|column| column.unit.is_some());
    report.row(["Column", "Role", "Type", if has_units { "Unit" } else { "" }]);
    for ColumnLayout { name, role, types, unit } in columns {
        let role = match role {
            ColumnRole::Time => "time",
            ColumnRole::Tag => "tag",
            ColumnRole::Field => "field",
            ColumnRole::Column => "column",
            ColumnRole::LeftOut => "left out",
        };
        report.row([name, role, &type_names(types), unit.as_deref().unwrap_or_default()]);
    }
    report.end_block();
}
