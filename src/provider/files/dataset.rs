//! The files of one bucket, read together.

use std::collections::BTreeSet;

use super::discovery;
use super::objects::{ListedObject, ObjectPath, SCHEME};
use super::pruning::prune;
use super::runs::UnsortedPoints;
use super::series::SortedSeries;
use crate::codec::read::columnar::Columnar;
use crate::codec::read::gather::{Gathered, PointFilter, PointRequest};
use crate::codec::read::held::HeldRows;
use crate::codec::read::plain::{Purpose, ReadPlan, Survey, Tally};
use crate::codec::read::points::{self, holds_points};
use crate::codec::read::remote;
use crate::codec::read::roles::{Roles, check_options};
use crate::codec::read::{Format, Input, Options, TableLayout, annotated, lookup, workbook};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::frame::{Array, Cell, Column, Frame, Name, Spill, Type, merge_equal_keys};
use crate::provider::{ScanRequest, SeriesSet};

/// Opening one reads nothing. Folders and globs are listed anew for each read.
pub(crate) struct Dataset {
    paths: Vec<DataPath>,
    given: Option<Input>,
    bucket: Name,
    pub options: Options,
    sheets: workbook::SheetCache,
}

/// Where some of the files are.
pub(crate) enum DataPath {
    Local(String),
    Objects(ObjectPath),
}

/// The contents of one file, as they wait to be handed over as rows.
enum HeldTable {
    Rows(Vec<HeldRows>),
    Series(SortedSeries),
}

impl Dataset {
    /// Each path is a file, a folder or a glob, on a disk or under `s3://`, or `-` for standard input. Object storage
    /// is read with the process's credentials, so the paths must be the operator's.
    pub(crate) fn open(paths: &[impl AsRef<str>], bucket: &str, options: Options) -> Result<Dataset> {
        let parse = |path: &str| Ok(ObjectPath::parse(path)?.map_or(DataPath::Local(path.into()), DataPath::Objects));
        let paths = paths.iter().map(|path| parse(path.as_ref())).collect::<Result<_>>()?;
        Ok(Dataset::new(paths, bucket, options))
    }

    /// The files at a path that a script names, which may not be in object storage.
    pub(crate) fn open_local(path: &str, options: Options) -> Result<Dataset> {
        if path.starts_with(SCHEME) {
            let error = Error::new(ErrorKind::Forbidden, "a script cannot open object storage");
            return Err(error.option_help("mount it with --bucket NAME=s3://BUCKET/PATH, and read that with from()"));
        }
        Ok(Dataset::new(vec![DataPath::Local(path.into())], "", options))
    }

    pub(crate) fn new(paths: Vec<DataPath>, bucket: &str, options: Options) -> Dataset {
        Dataset { paths, given: None, bucket: bucket.into(), options, sheets: Default::default() }
    }

    /// One file that has no path.
    pub(crate) fn of_input(input: Input, bucket: &str, options: Options) -> Dataset {
        Dataset { paths: Vec::new(), given: Some(input), bucket: bucket.into(), options, sheets: Default::default() }
    }

    pub(super) fn is_in_object_storage(&self) -> bool {
        self.paths.iter().any(|path| matches!(path, DataPath::Objects(_)))
    }

    /// The files as they are now.
    pub(crate) fn inputs(&self, context: &Context) -> Result<Vec<Input>> {
        self.inputs_for(&ScanRequest::everything(context))
    }

    /// The files as they are now, without the objects that cannot hold a series that `request` selects.
    pub(super) fn inputs_for(&self, request: &ScanRequest) -> Result<Vec<Input>> {
        let (mut inputs, context) = (Vec::from_iter(self.given.clone()), &request.context);
        let open = |file: discovery::Listed| Ok(Input::open(&file.path, &self.options, context)?.with_tags(file.tags));
        for path in &self.paths {
            inputs.extend(match path {
                DataPath::Local(path) => context.parallel(discovery::list(path, context)?, open)?,
                DataPath::Objects(path) => self.open_selected(&path.list(context)?, request)?,
            });
        }
        Ok(inputs)
    }

    /// Opens those of the `objects` that the request does not rule out by their folders.
    fn open_selected(&self, objects: &[ListedObject], request: &ScanRequest) -> Result<Vec<Input>> {
        let (context, selected) = (&request.context, prune(objects, &[], request));
        let inputs = self.open_objects(&selected, context)?;
        if selected.len() == objects.len() {
            return Ok(inputs);
        }
        // The first object and those that are read anyway tell whether files have columns named as their folders.
        let (first, mut columns) = (self.open_objects(&objects[..1], context)?, BTreeSet::new());
        for input in first.iter().chain(&inputs) {
            if !input.is_parquet_in_place() {
                return self.open_objects(objects, context);
            }
            let file = Columnar::open(input, &self.options, Purpose::Series, context)?;
            columns.extend(file.columns.into_iter().map(|(name, _)| name));
        }
        self.open_objects(&prune(objects, &Vec::from_iter(columns), request), context)
    }

    fn open_objects(&self, objects: &[ListedObject], context: &Context) -> Result<Vec<Input>> {
        remote::plan_opening(&objects.iter().map(|listed| listed.object.clone()).collect::<Vec<_>>(), context);
        let open =
            |it: &ListedObject| Ok(Input::open_object(&it.object, &self.options, context)?.with_tags(it.tags.clone()));
        context.parallel(objects.iter().collect(), open)
    }

    /// The first file, unless it is a pipe, which is left alone until it is scanned.
    fn first_input(&self, context: &Context) -> Result<Option<Input>> {
        match self.paths.first() {
            Some(DataPath::Local(path)) => {
                let first = discovery::list(path, context)?.into_iter().next().filter(|file| file.path.is_file());
                first.map(|file| Input::open(&file.path, &self.options, context)).transpose()
            }
            Some(DataPath::Objects(path)) => Ok(self.open_objects(&path.list(context)?[..1], context)?.pop()),
            None => Ok(None),
        }
    }

    /// Plans what a scan will fetch of all the Parquet objects, so that requests run ahead from one into the next.
    fn plan_scan(&self, inputs: &[Input], request: PointRequest) {
        let ranges = |input: &Input| {
            // A fault is reported when the file is read.
            let file = Columnar::open(input, &self.options, Purpose::Series, request.context).ok()?;
            Some(file.remote_ranges(&file.roles(&self.bucket).ok()?, request.filter))
        };
        let objects = inputs.iter().filter(|input| input.is_remote() && input.is_parquet_in_place());
        remote::plan_reads(objects.filter_map(ranges).flatten(), request.context);
    }

    /// The roles of a Parquet file's columns, if its statistics show that each row has a time and gives a point.
    pub(super) fn parquet_roles(&self, input: &Input, context: &Context) -> Result<Option<Roles>> {
        let file = Columnar::open(input, &self.options, Purpose::Series, context)?;
        let roles = file.roles(&self.bucket)?;
        check_options(&roles.names, &self.options).map(|()| file.has_whole_rows(&roles).then_some(roles))
    }

    /// The points of those of the `inputs` that are tables.
    pub(super) fn gather_tables(&self, inputs: &[Input], request: PointRequest) -> Result<Gathered> {
        let (bucket, options, context) = (&self.bucket, &self.options, request.context);
        self.plan_scan(inputs, request);
        let parts =
            self.each_file(inputs, Purpose::Series, context, |file, input, plan| match (plan, input.format) {
                (Some(plan), _) => Ok((plan.gather(file, bucket, request)?, Vec::new())),
                (_, Format::AnnotatedCsv) => annotated::gather((file, input), bucket, options, request),
                (_, Format::Parquet | Format::Arrow) => {
                    let table = Columnar::open(input, options, Purpose::Series, context)?;
                    Ok((table.gather(file, bucket, request)?, table.columns.into_iter().map(|it| it.0).collect()))
                }
                _ => Ok(Default::default()),
            })?;
        Ok(Gathered::merge(parts.into_iter().flatten().collect(), inputs.iter().any(holds_points), context))
    }

    /// The rows as they are, in one table.
    pub(crate) fn table(&self, context: &Context) -> Result<Vec<Frame>> {
        let mut frames = Vec::new();
        self.each_frame(context, &mut |frame| {
            frames.push(frame);
            context.check()
        })?;
        merge_equal_keys(frames, context)
    }

    /// Hands over the rows as they are, in order and in frames of bounded size. A table gives frames without a key,
    /// and a file of points gives its series.
    pub(crate) fn each_frame(&self, context: &Context, take: &mut dyn FnMut(Frame) -> Result<()>) -> Result<()> {
        let (inputs, spill) = (self.inputs(context)?, &Spill::new(context));
        let tables = self.each_file(&inputs, Purpose::Table, context, |_, input, plan| {
            let table = self.hold_table(input, plan, spill, context)?;
            let mut names: BTreeSet<&Name> = match &table {
                HeldTable::Rows(rows) => rows.iter().flat_map(HeldRows::names).collect(),
                HeldTable::Series(series) => series.keys().iter().flat_map(Frame::keys).map(|it| &it.name).collect(),
            };
            // Outside CSV and JSON the time column has been renamed, so it is taken to have been there.
            names.extend(
                input.tags.iter().map(|tag| &tag.0).chain(self.options.time_column.iter().filter(|_| plan.is_none())),
            );
            let names = names.into_iter().cloned().collect();
            Ok((table, names))
        })?;
        for (input, table) in inputs.iter().zip(tables) {
            let mut take = |frame: Frame| if frame.rows() > 0 { take(with_folder_tags(&frame, input)) } else { Ok(()) };
            match table {
                HeldTable::Rows(rows) => rows.into_iter().try_for_each(|rows| take(rows.into_frame()?))?,
                HeldTable::Series(series) => {
                    series.each_piece(&mut |frames| frames.into_iter().try_for_each(&mut take))?
                }
            }
        }
        Ok(())
    }

    fn hold_table(
        &self,
        input: &Input,
        plan: Option<&ReadPlan>,
        spill: &Spill,
        context: &Context,
    ) -> Result<HeldTable> {
        let options = &self.options;
        match (plan, input.format) {
            (Some(plan), _) => plan.table(spill, context).map(HeldTable::Rows),
            (_, Format::AnnotatedCsv) => annotated::table(input, options, spill, context).map(HeldTable::Rows),
            (_, Format::Parquet | Format::Arrow) => {
                Columnar::open(input, options, Purpose::Table, context)?.table(spill, context).map(HeldTable::Rows)
            }
            _ => {
                let series = SortedSeries::gather(PointFilter::ALL, context, |request| {
                    let points = points::gather(std::slice::from_ref(input), options, request)?;
                    Ok(UnsortedPoints::new(points, Vec::new()))
                });
                series.map(HeldTable::Series)
            }
        }
    }

    /// How each of the `inputs` is read, if it is a table without annotations. This looks at every row of text.
    pub(crate) fn layouts(&self, inputs: &[Input], context: &Context) -> Result<Vec<Option<TableLayout>>> {
        let purpose = if self.is_lookup(context) { Purpose::Table } else { Purpose::Series };
        self.each_file(inputs, purpose, context, |_, input, plan| {
            let layout = match (plan, input.format) {
                (Some(plan), _) => Some(plan.layout(&self.bucket, context)?),
                (_, Format::Parquet | Format::Arrow) => {
                    let file = Columnar::open(input, &self.options, purpose, context)?;
                    Some(file.layout((purpose == Purpose::Series).then_some(&self.bucket))?)
                }
                _ => None,
            };
            Ok((layout, Vec::new()))
        })
    }

    /// Whether the files are a table without times, which [`Dataset::table`] reads. Faults are left for a scan to report.
    pub(crate) fn is_lookup(&self, context: &Context) -> bool {
        /// Enough to see the time of nearly any file that has one.
        const GLANCE_BYTES: usize = 2 << 10;
        let options = &self.options;
        let is_lookup = |input: &Input, plan: Option<&ReadPlan>| match (plan, input.format) {
            (Some(plan), _) => Ok::<_, Error>(plan.is_lookup()),
            (_, Format::Parquet | Format::Arrow) => {
                let file = Columnar::open(input, options, Purpose::Series, context)?;
                if file.has_times() {
                    return Ok(false);
                }
                let first = file.table(&Spill::new(context), context)?.into_iter().next();
                Ok(first.map(HeldRows::into_frame).transpose()?.is_some_and(|frame| lookup::is_lookup(&frame, options)))
            }
            _ => Ok(false),
        };
        let check = || {
            let Some(first) = self.first_input(context)? else { return Ok(false) };
            let first = &self.sheets.in_place_of(&[first], options, context)?[0];
            let is_text = matches!(first.format, Format::Csv | Format::Json);
            let glance = is_text
                .then(|| Survey::of_first(GLANCE_BYTES, first, options, Purpose::Series, context))
                .transpose()?;
            if !is_lookup(first, glance.as_ref().map(|it| ReadPlan::new(it, &it.tally)).transpose()?.as_ref())? {
                return Ok(false);
            }
            let each = |_, input: &Input, plan: Option<&ReadPlan>| Ok((is_lookup(input, plan)?, Vec::new()));
            Ok::<_, Error>(
                self.each_file(&self.inputs(context)?, Purpose::Series, context, each)?.into_iter().all(|is| is),
            )
        };
        options.lookup || check().unwrap_or(false)
    }

    /// Reads each file, with a plan if it is CSV or JSON. `read` also returns the columns that it met.
    fn each_file<T: Send>(
        &self,
        inputs: &[Input],
        purpose: Purpose,
        context: &Context,
        read: impl Fn(usize, &Input, Option<&ReadPlan>) -> Result<(T, Vec<Name>)> + Sync,
    ) -> Result<Vec<T>> {
        let inputs = &self.sheets.in_place_of(inputs, &self.options, context)?;
        let start = |input| {
            Some(input)
                .filter(|it: &&Input| matches!(it.format, Format::Csv | Format::Json))
                .map(|it| Survey::start(it, &self.options, purpose, context))
                .transpose()
        };
        let mut surveys = context.parallel(inputs.iter().collect(), start)?;
        loop {
            let mut all = Tally::default();
            surveys.iter().flatten().for_each(|survey| all.merge(&survey.tally));
            let is_guess = surveys.iter().flatten().any(|survey| !survey.is_complete);
            let attempt = || {
                let mut names = all.names();
                if surveys.iter().all(Option::is_some) {
                    check_options(&names, &self.options)?;
                }
                let files = inputs.iter().zip(&surveys).enumerate().collect();
                let found = context.parallel(files, |(file, (input, survey))| {
                    read(file, input, survey.as_ref().map(|it| ReadPlan::new(it, &all)).transpose()?.as_ref())
                })?;
                let (found, more): (Vec<T>, Vec<_>) = found.into_iter().unzip();
                names.extend(more.into_iter().flatten());
                names.sort();
                names.dedup();
                check_options(&names, &self.options).map(|()| found)
            };
            match (!(is_guess && all.is_inconclusive())).then(attempt) {
                Some(Err(error)) if is_guess && error.kind == ErrorKind::Invalid => {}
                Some(outcome) => return outcome,
                None => {}
            }
            context.parallel(surveys.iter_mut().flatten().collect(), |survey| survey.look_further(context))?;
        }
    }
}

/// Adds the tags that a file has from its folders, where the rows have no such column.
fn with_folder_tags(frame: &Frame, input: &Input) -> Frame {
    let constant = |(name, value): &(Name, Name)| {
        Column::constant(name.clone(), Array::constant(Type::Str, Cell::Str(value), frame.tables()))
    };
    let added = input.tags.iter().filter(|tag| frame.column(&tag.0).is_none()).map(constant);
    frame.with_columns(frame.columns().iter().cloned().chain(added))
}
