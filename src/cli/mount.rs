//! The options that mount files as buckets.

use std::path::Path;

use encoding_rs::Encoding;

use super::usage;
use crate::codec::line_protocol;
use crate::codec::read::{self, DateOrder, Decimal, Options};
use crate::diagnostic::{Error, Result};
use crate::engine::{Engine, TABLE_SCHEME};
use crate::frame::Name;
use crate::source::files;

const FILES: &str = "Reading files (a value may start with BUCKET: to hold for that bucket alone)";

/// Files as a bucket.
#[derive(Clone)]
pub(crate) struct Mount {
    pub bucket: String,
    pub path: String,
    pub options: Options,
}

impl Mount {
    /// Whether it names a table in ClickHouse.
    pub(crate) fn is_table(&self) -> bool {
        self.path.starts_with(TABLE_SCHEME)
    }

    pub(crate) fn apply(&self, engine: &Engine) -> Result<()> {
        if self.is_table() {
            engine.mount(&self.bucket, engine.existing_table(&self.bucket, &self.path, self.options.clone())?);
            return Ok(());
        }
        engine.mount(&self.bucket, files::mount(&self.bucket, &self.path, self.options.clone())?);
        Ok(())
    }
}

#[derive(Clone, clap::Args)]
pub(crate) struct MountOptions {
    /// Name a bucket, or mount a file, folder, glob, `-` or clickhouse:DB.TABLE as one
    #[arg(long = "bucket", global = true, value_name = "NAME[=PATH]", help_heading = FILES)]
    buckets: Vec<String>,
    /// The column that holds the time
    #[arg(long, global = true, value_name = "COLUMN", help_heading = FILES)]
    time_column: Vec<String>,
    /// The column whose times of day go with the dates of the time column
    #[arg(long, global = true, value_name = "COLUMN", help_heading = FILES)]
    time_of_day: Vec<String>,
    /// Read a column as a tag
    #[arg(long = "tag", global = true, value_name = "COLUMN", help_heading = FILES)]
    tags: Vec<String>,
    /// Read a column as a field
    #[arg(long = "field", global = true, value_name = "COLUMN", help_heading = FILES)]
    fields: Vec<String>,
    /// The measurement of a table's rows [default: the bucket's name]
    #[arg(long, global = true, value_name = "NAME", help_heading = FILES)]
    measurement: Vec<String>,
    /// The zone of times that name none, such as Europe/Paris or +01:00 [default: UTC]
    #[arg(long, global = true, value_name = "ZONE", allow_hyphen_values = true, help_heading = FILES)]
    timezone: Vec<String>,
    /// Whether 03/04/2024 has the day (dmy) or the month (mdy) first, or 24/04/03 the year (ymd)
    #[arg(long, global = true, value_name = "ORDER", help_heading = FILES)]
    date_order: Vec<String>,
    /// The decimal mark: point or comma
    #[arg(long, global = true, value_name = "MARK", help_heading = FILES)]
    decimal: Vec<String>,
    /// A word that stands for no value among numbers, such as n/e
    #[arg(long, global = true, value_name = "WORD", allow_hyphen_values = true, help_heading = FILES)]
    missing: Vec<String>,
    /// The encoding of text that is not UTF-8, such as windows-1252
    #[arg(long, global = true, value_name = "NAME", help_heading = FILES)]
    encoding: Vec<String>,
    /// The unit of times that are numbers: ns, us, ms or s
    #[arg(long, global = true, value_name = "UNIT", help_heading = FILES)]
    precision: Vec<String>,
    /// The part of an InfluxDB export to read
    #[arg(long, global = true, value_name = "DATABASE[/POLICY]", help_heading = FILES)]
    database: Vec<String>,
    /// Name the columns of CSV that has no header, such as time,temp
    #[arg(long = "columns", global = true, value_name = "NAMES", help_heading = FILES)]
    column_names: Vec<String>,
    /// The array that holds the rows of a JSON document, such as data.items
    #[arg(long, global = true, value_name = "KEY", help_heading = FILES)]
    json_array: Vec<String>,
    /// The sheet of a workbook to read
    #[arg(long, global = true, value_name = "NAME", help_heading = FILES)]
    sheet: Vec<String>,
    /// Read this bucket as a lookup table, whose rows have no time
    #[arg(long = "lookup", global = true, value_name = "BUCKET", help_heading = FILES)]
    lookups: Vec<String>,
    /// For an entry of the REPL, the options that it was started with.
    #[arg(skip)]
    startup: Option<Box<MountOptions>>,
}

fn choice<T: clap::ValueEnum>(text: &str) -> Result<T> {
    let names: Vec<_> =
        T::value_variants().iter().filter_map(|it| Some(it.to_possible_value()?.get_name().to_string())).collect();
    T::from_str(text, true).map_err(|_| Error::invalid(format!("expected {}, found \"{text}\"", names.join(" or "))))
}

impl MountOptions {
    /// The buckets that `--bucket` names or mounts.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        self.buckets.iter().filter_map(|spec| spec.split('=').next())
    }

    /// What an entry of the REPL starts from: these options, without their buckets.
    pub(crate) fn inherited(&self) -> MountOptions {
        MountOptions { buckets: Vec::new(), startup: Some(self.clone().into()), ..self.clone() }
    }

    pub(crate) fn first_bucket(&self) -> Option<&str> {
        self.names().next()
    }

    /// The values that hold for `bucket`, each with whether it was meant for that one alone. Those come last.
    fn values<'a>(&self, given: &'a [String], bucket: &str) -> Vec<(bool, &'a str)> {
        let value = |text: &'a String| match self
            .names()
            .chain(self.startup.iter().flat_map(|startup| startup.names()))
            .chain([bucket])
            .find_map(|name| Some((name, text.strip_prefix(name)?.strip_prefix(':')?)))
        {
            Some((name, value)) => (name == bucket).then_some((true, value)),
            None => Some((false, text.as_str())),
        };
        let mut values: Vec<_> = given.iter().filter_map(value).collect();
        values.sort_by_key(|value| value.0);
        values
    }

    fn last<T>(
        &self,
        option: &str,
        given: &[String],
        bucket: &str,
        parse: impl Fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let wrong = |error: Error| {
            let mut wrong = usage(format!("--{option}: {error}"));
            wrong.help.clone_from(&error.help);
            wrong
        };
        self.values(given, bucket).last().map(|value| parse(value.1).map_err(wrong)).transpose()
    }

    pub(crate) fn read_options(&self, bucket: &str) -> Result<Options> {
        let columns =
            |given| self.values(given, bucket).into_iter().map(|value| Name::from(value.1)).collect::<Vec<_>>();
        let is_shared = self.names().any(|name| name != bucket) || bucket.is_empty();
        let named = [&self.time_column, &self.time_of_day, &self.tags, &self.fields];
        let named = named.into_iter().flat_map(|given| self.values(given, bucket));
        let text = |given| self.values(given, bucket).pop().map(|value| value.1);
        let header = text(&self.column_names).into_iter().flat_map(|names| names.split(','));
        let mut options = Options {
            time_column: columns(&self.time_column).pop(),
            time_of_day: columns(&self.time_of_day).pop(),
            tags: columns(&self.tags),
            fields: columns(&self.fields),
            measurement: columns(&self.measurement).pop(),
            optional: named.filter(|(own, _)| is_shared && !own).map(|value| value.1.into()).collect(),
            zone: self.last("timezone", &self.timezone, bucket, read::zone)?.unwrap_or_default(),
            date_order: self.last("date-order", &self.date_order, bucket, choice::<DateOrder>)?,
            decimal: self.last("decimal", &self.decimal, bucket, choice::<Decimal>)?,
            missing: self.values(&self.missing, bucket).into_iter().map(|value| value.1.into()).collect(),
            encoding: self.last::<&Encoding>("encoding", &self.encoding, bucket, read::encoding)?,
            precision: self.last("precision", &self.precision, bucket, line_protocol::precision)?,
            database: text(&self.database).map(Into::into),
            columns: header.map(|name| name.trim().into()).collect(),
            json_array: text(&self.json_array).map(Into::into),
            sheet: text(&self.sheet).map(Into::into),
            lookup: self.lookups.iter().any(|name| name == bucket),
        };
        if let Some(startup) = &self.startup {
            options.optional.extend(startup.read_options(bucket)?.optional);
        }
        match options.tags.iter().find(|name| options.fields.contains(name)) {
            Some(name) => Err(usage(format!("\"{name}\" cannot be both a --tag and a --field"))),
            None => Ok(options),
        }
    }

    pub(crate) fn apply(&self, engine: &Engine) -> Result<()> {
        engine.set_read_options(self.read_options("")?);
        self.mounts()?.iter().try_for_each(|mount| mount.apply(engine))
    }

    /// Those that `--bucket NAME=PATH` asks for.
    pub(crate) fn mounts(&self) -> Result<Vec<Mount>> {
        let mut mounts: Vec<Mount> = Vec::new();
        for (name, path) in self.buckets.iter().filter_map(|spec| spec.split_once('=')) {
            if mounts.iter().any(|earlier| earlier.bucket == name) {
                return Err(usage(format!("the bucket \"{name}\" is mounted twice"))
                    .help("a folder or a quoted glob mounts several files"));
            }
            mounts.push(self.mount(name, path)?);
        }
        match self.buckets.iter().find(|spec| !spec.contains('=') && spec.contains('.') && Path::new(spec).is_file()) {
            Some(path) => {
                Err(usage(format!("--bucket {path} has no name")).help(format!("write --bucket NAME={path}")))
            }
            None => Ok(mounts),
        }
    }

    pub(crate) fn mount(&self, bucket: &str, path: &str) -> Result<Mount> {
        if bucket.is_empty() || path.is_empty() {
            return Err(usage("a mount is NAME=PATH, such as cpu=cpu.csv"));
        }
        Ok(Mount { bucket: bucket.into(), path: path.into(), options: self.read_options(bucket)? })
    }
}
