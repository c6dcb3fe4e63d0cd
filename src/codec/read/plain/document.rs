//! Finds the rows inside a JSON document, such as a web API's reply, which wraps them in an object.

use std::ops::Range;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Map, Value};

use super::data_frame;
use super::outline::Outline;
use crate::codec::read::chunks::ChunkedText;
use crate::codec::read::profile::Content;
use crate::codec::read::reading::argument;
use crate::codec::read::{Format, Input, Options, names, number, roles, zones};
use crate::context::Context;
use crate::diagnostic::{Error, Result, invalid};
use crate::time::Zone;

const MAX_DEPTH: usize = 8;
/// About how much more memory a parsed value takes than its text.
const TREE_GROWTH: usize = 24;

/// The rows of a document.
pub(crate) struct DocumentRows {
    /// The keys that lead to them, joined by dots.
    pub path: String,
    /// Where they are in the text, or in `rewritten`.
    pub span: Range<usize>,
    /// Rows that were not objects, as objects.
    pub rewritten: Option<Input>,
    /// The zone that another member of the document states.
    pub zone: Option<Zone>,
}

#[derive(Clone, Copy, PartialEq)]
enum TableForm {
    Objects,
    /// An array of arrays.
    Tuples,
    /// An object with an array for each column.
    Columns,
    /// An object whose keys are times.
    ByTime,
    Empty,
}

struct Table {
    path: String,
    span: Range<usize>,
    form: TableForm,
    /// The member `columns` beside it.
    header: Option<Range<usize>>,
    /// The members of the document that each row gets too.
    inherited: ObjectMembers,
    zone: Option<Zone>,
}

type ObjectMembers = Vec<(String, Range<usize>)>;

/// The value that starts at `at`, after any spaces, and where it is.
fn value_at<T: DeserializeOwned>(text: &str, at: usize) -> Option<(T, Range<usize>)> {
    let start = text.len() - text.get(at..)?.trim_start().len();
    let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<T>();
    Some((values.next()?.ok()?, start..start + values.byte_offset()))
}

/// The position after `mark`, if only spaces stand before it.
fn after(text: &str, at: usize, mark: char) -> Option<usize> {
    text[at..].trim_start().strip_prefix(mark).map(|rest| text.len() - rest.len())
}

/// The members of the object that starts at `at`, and where it ends.
fn members(text: &str, at: usize) -> Option<(ObjectMembers, usize)> {
    let (mut at, mut members) = (after(text, at, '{')?, Vec::new());
    loop {
        if let Some(end) = after(text, at, '}') {
            return Some((members, end));
        }
        let (key, span) = value_at::<String>(text, if members.is_empty() { at } else { after(text, at, ',')? })?;
        let (_, span) = value_at::<IgnoredAny>(text, after(text, span.end, ':')?)?;
        at = span.end;
        members.push((key, span));
    }
}

fn is_time(key: &str, value: &str) -> bool {
    match Content::of(value.trim_matches('"')) {
        _ if value.starts_with(['{', '[']) => false,
        Content::Time => true,
        Content::Number => names::mentions_time(key) && value.len() >= 4,
        _ => false,
    }
}

fn has_time(text: &str, members: &ObjectMembers) -> bool {
    members.iter().any(|(key, span)| is_time(key, &text[span.clone()]))
}

fn has_numbers(text: &str, members: &ObjectMembers) -> bool {
    let is_number =
        |key: &str, value: &str| number::float(value).is_some() && !is_time(key, value) && !roles::is_named_for_id(key);
    members.iter().any(|(key, span)| is_number(key, &text[span.clone()]))
}

fn array_form(text: &str, at: usize) -> Option<TableForm> {
    let first = after(text, at, '[')?;
    match after(text, first, '[') {
        Some(inner) => after(text, inner, '{').or(after(text, inner, '[')).is_none().then_some(TableForm::Tuples),
        None => {
            after(text, first, '{').map(|_| TableForm::Objects).or(after(text, first, ']').map(|_| TableForm::Empty))
        }
    }
}

/// Adds the tables in an object, which may be one itself.
fn collect(text: &str, path: &[&str], span: Range<usize>, own: &ObjectMembers, tables: &mut Vec<Table>) {
    let is_column = |(_, span): &&(String, Range<usize>)| {
        text[span.clone()].starts_with('[') && array_form(text, span.start).is_none()
    };
    let columns: Vec<_> = own.iter().filter(is_column).collect();
    let form = if columns.len() > 1 && columns.iter().any(|(key, _)| names::mentions_time(key)) {
        Some(TableForm::Columns)
    } else {
        let is_key = |key: &str| Content::of(key) == Content::Time;
        (!own.is_empty() && own.iter().all(|(key, _)| is_key(key))).then_some(TableForm::ByTime)
    };
    if let Some(form) = form {
        return tables.push(Table {
            path: path.join("."),
            span,
            form,
            header: None,
            inherited: Vec::new(),
            zone: None,
        });
    }
    let header = own.iter().find(|(key, _)| key == "columns").map(|(_, span)| span.clone());
    for (key, span) in own {
        let path = [path, &[key]].concat();
        if let Some(form) = array_form(text, span.start) {
            tables.push(Table {
                path: path.join("."),
                span: span.clone(),
                form,
                header: header.clone(),
                inherited: Vec::new(),
                zone: None,
            });
        } else if let Some((inner, _)) = (path.len() < MAX_DEPTH).then(|| members(text, span.start)).flatten() {
            collect(text, &path, span.clone(), &inner, tables);
        }
    }
}

impl Table {
    /// Those of its first row, if that is an object.
    fn first_members(&self, text: &str) -> ObjectMembers {
        members(text, self.span.start + 1).map(|(members, _)| members).unwrap_or_default()
    }

    fn has_times(&self, text: &str) -> bool {
        match self.form {
            TableForm::Objects => has_time(text, &self.first_members(text)),
            TableForm::Tuples => {
                let first = after(text, self.span.start + 1, '[').and_then(|at| value_at::<IgnoredAny>(text, at));
                let is_epoch = |cell: &str| number::float(cell).is_some_and(|count| count >= 1e9);
                first.is_some_and(|(_, span)| is_epoch(&text[span.clone()]) || is_time("", &text[span]))
            }
            TableForm::Columns | TableForm::ByTime => true,
            TableForm::Empty => false,
        }
    }

    fn objects(&self, text: &str, options: &Options, context: &Context) -> Result<Vec<Map<String, Value>>> {
        let whole: Value = serde_json::from_str(&text[self.span.clone()]).map_err(|error| invalid!("{error}"))?;
        match whole {
            Value::Array(tuples) => {
                let written = self.header.clone().and_then(|span| serde_json::from_str(&text[span]).ok());
                let given = options.columns.iter().map(ToString::to_string).collect::<Vec<_>>();
                let names: Vec<String> = written.filter(|_| given.is_empty()).unwrap_or(given);
                context.reserve(tuples.len().saturating_mul(2 * names.concat().len()))?;
                let row = |tuple: Value| match tuple {
                    Value::Object(cells) => Ok(cells),
                    Value::Array(cells) if cells.len() == names.len() => Ok(names.iter().cloned().zip(cells).collect()),
                    other => Err(invalid!("the columns of a row such as {other} need a name each")
                        .option_help("give the names with --columns, as in --columns time,value")),
                };
                tuples.into_iter().map(row).collect()
            }
            Value::Object(rows) if self.form == TableForm::ByTime => {
                let row = |(time, value): (String, Value)| {
                    let cells = match value {
                        Value::Object(cells) => cells,
                        value => Map::from_iter([("value".into(), value)]),
                    };
                    [(crate::frame::TIME.into(), time.into())].into_iter().chain(cells).collect()
                };
                Ok(rows.into_iter().map(row).collect())
            }
            whole => {
                let members = whole.as_object().into_iter().flatten();
                let columns: Vec<_> = members.filter_map(|(name, cells)| Some((name, cells.as_array()?))).collect();
                let len = columns.first().map_or(0, |column| column.1.len());
                if let Some((name, _)) = columns.iter().find(|column| column.1.len() != len) {
                    return Err(invalid!("the arrays \"{}\" and \"{name}\" differ in length", columns[0].0));
                }
                context.reserve(len.saturating_mul(columns.iter().map(|column| 2 * column.0.len()).sum()))?;
                let row =
                    |at: usize| columns.iter().map(|(name, cells)| (name.to_string(), cells[at].clone())).collect();
                Ok((0..len).map(row).collect())
            }
        }
    }
}

/// The table that holds the rows, or `None` if the text is one row, or several values.
fn choose(text: &str, options: &Options) -> Result<Option<Table>> {
    let mut tables = Vec::new();
    let top = members(text, 0).filter(|(_, end)| text[*end..].trim().is_empty()).map(|(members, _)| members);
    match &top {
        Some(top) => collect(text, &[], 0..text.len(), top, &mut tables),
        None if array_form(text, 0) == Some(TableForm::Tuples) => {
            return Ok(Some(Table {
                path: String::new(),
                span: 0..text.len(),
                form: TableForm::Tuples,
                header: None,
                inherited: Vec::new(),
                zone: None,
            }));
        }
        None => return Ok(None),
    }
    let advise = |error: Error, tables: &[Table]| match tables.iter().find(|it| it.has_times(text)).or(tables.first()) {
        Some(table) => error.option_help(format!("choose one, as with --json-array {}", argument(&table.path))),
        None => error,
    };
    let list = |tables: &[Table]| tables.iter().map(|it| format!("\"{}\"", it.path)).collect::<Vec<_>>().join(", ");
    let top = top.unwrap_or_default();
    let at = if let Some(wanted) = &options.json_array {
        let missing =
            || advise(invalid!("there are no rows under \"{wanted}\", only under {}", list(&tables)), &tables);
        let found = tables.iter().position(|table| table.path == *wanted);
        if tables.is_empty() { None } else { Some(found.ok_or_else(missing)?) }
    } else if is_event(text, &top, &tables) {
        None
    } else {
        if tables.iter().any(|table| table.form != TableForm::Empty) {
            tables.retain(|table| table.form != TableForm::Empty);
        }
        if tables.len() > 1 && tables[0].form != TableForm::Empty {
            return Err(advise(invalid!("several arrays may hold the rows: {}", list(&tables)), &tables));
        }
        (!tables.is_empty()).then_some(0)
    };
    let Some(mut table) = at.map(|at| tables.swap_remove(at)) else { return Ok(None) };
    let needs_time =
        table.form != TableForm::Empty && !table.has_times(text) && has_numbers(text, &table.first_members(text));
    let is_inherited = |(key, span): &(String, Range<usize>)| {
        options.tags.iter().any(|tag| **tag == **key) || needs_time && is_time(key, &text[span.clone()])
    };
    let settings: Vec<_> = top.iter().map(|(key, span)| (&**key, &text[span.clone()])).collect();
    table.zone = zones::in_settings(&settings);
    table.inherited = top.into_iter().filter(is_inherited).collect();
    Ok(Some(table))
}

/// Whether an object is one row: it has a time, its lists have none, and they do not hold its only numbers.
fn is_event(text: &str, top: &ObjectMembers, tables: &[Table]) -> bool {
    let is_measured = |table: &Table| has_numbers(text, &table.first_members(text));
    has_time(text, top)
        && !tables.iter().any(|table| table.has_times(text))
        && (has_numbers(text, top) || !tables.iter().any(is_measured))
}

/// `None` unless the whole document is a data frame.
fn data_frame_rows(input: &Input, text: &str, options: &Options, context: &Context) -> Result<Option<DocumentRows>> {
    let first = after(text, 0, '{').and_then(|at| value_at::<String>(text, at));
    let Some((key, span)) = first.filter(|_| options.json_array.is_none() && options.columns.is_empty()) else {
        return Ok(None);
    };
    let label = after(text, span.end, ':').and_then(|at| value_at::<String>(text, after(text, at, '{')?));
    let Some((top, _)) = (key == "columns" || label.is_some()).then(|| members(text, 0)).flatten() else {
        return Ok(None);
    };
    let keys: Vec<&str> = top.iter().map(|(key, _)| &**key).collect();
    if !data_frame::is_likely(&keys, label.as_ref().map(|(label, _)| &**label)) {
        return Ok(None);
    }
    // Each row repeats the names of the columns.
    let (names, rows) = match key == "columns" && label.is_none() {
        true => (top[0].1.len(), text[top[1].1.clone()].matches(',').count() + 1),
        false => (keys.concat().len(), text[top[0].1.clone()].matches(',').count() + 1),
    };
    context.reserve(rows.saturating_mul(2 * names).saturating_add(2 * text.len() * TREE_GROWTH))?;
    let Some(rows) = data_frame::rows(text) else { return Ok(None) };
    let lines: String = rows.into_iter().map(|row| format!("{}\n", Value::Object(row))).collect();
    let (span, name) = (0..lines.len(), format!("{} (rows as lines)", input.name));
    let rewritten = Some(Input::of_bytes(&name, lines.into(), Format::Json));
    Ok(Some(DocumentRows { path: String::new(), span, rewritten, zone: None }))
}

/// `None` if the file is nothing but rows.
pub(crate) fn find(input: &Input, options: &Options, context: &Context) -> Result<Option<DocumentRows>> {
    let name = input.name.to_lowercase();
    if options.json_array.is_none() && [".ndjson", ".jsonl"].iter().any(|it| name.contains(it)) {
        return Ok(None);
    }
    let head = String::from_utf8_lossy(ChunkedText::first_bytes(input, options)?.as_slice()).into_owned();
    let is_followed = value_at::<IgnoredAny>(&head, 0).is_some_and(|(_, span)| !head[span.end..].trim().is_empty());
    if is_followed || after(&head, 0, '{').is_none() && array_form(&head, 0) != Some(TableForm::Tuples) {
        return Ok(None);
    }
    let Some(outline) = Outline::read(input, options, context)? else { return Ok(None) };
    if let Ok(text) = str::from_utf8(&outline.text) {
        match find_in(input, text, options, context) {
            found if outline.is_whole() => return found,
            Ok(None) => return Ok(None),
            Ok(Some(rows)) if rows.rewritten.is_none() => {
                return Ok(Some(DocumentRows { span: outline.locate(rows.span.clone()), ..rows }));
            }
            // Rows that must be rewritten need the whole text.
            _ => {}
        }
    }
    drop(outline);
    input.with_text(options, context, |text| find_in(input, text, options, context))
}

fn find_in(input: &Input, text: &str, options: &Options, context: &Context) -> Result<Option<DocumentRows>> {
    if let Some(rows) = data_frame_rows(input, text, options, context)? {
        return Ok(Some(rows));
    }
    let Some(table) = choose(text, options).map_err(|error| input.blame(error))? else { return Ok(None) };
    if matches!(table.form, TableForm::Objects | TableForm::Empty) && table.inherited.is_empty() {
        return Ok(Some(DocumentRows { path: table.path, span: table.span, rewritten: None, zone: table.zone }));
    }
    context.reserve(table.span.len() * TREE_GROWTH)?;
    let objects = table.objects(text, options, context).map_err(|error| input.blame(error))?;
    let repeated: usize = table.inherited.iter().map(|(key, span)| key.len() + span.len()).sum();
    context.reserve(objects.len().saturating_mul(repeated))?;
    let inherited = |(key, span): &(String, Range<usize>)| Some((key.clone(), value_at(text, span.start)?.0));
    let inherited: Map<String, Value> = table.inherited.iter().filter_map(inherited).collect();
    let line =
        |own: Map<String, Value>| format!("{}\n", Value::Object(inherited.clone().into_iter().chain(own).collect()));
    let lines: String = objects.into_iter().map(line).collect();
    let (span, name) = (0..lines.len(), format!("{} (rows as lines)", input.name));
    Ok(Some(DocumentRows {
        path: table.path,
        span,
        rewritten: Some(Input::of_bytes(&name, lines.into(), Format::Json)),
        zone: table.zone,
    }))
}
