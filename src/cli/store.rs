//! `write` and `bucket`, and the options that say where buckets are kept.

use std::path::PathBuf;

use clap::Subcommand;

use super::export::export;
use super::schema::{self, FieldTypes};
use super::{Options, progress, usage};
use crate::diagnostic::Result;
use crate::engine::{BucketSettings, Catalog, Dataset, Engine, ImportOptions, PointDeletion, Session, TagCondition};
use crate::frame::{Array, Column, Frame, Type};
use crate::server::predicate;
use crate::time::Interval;
use crate::views;

#[derive(clap::Args)]
pub(crate) struct StoreOptions {
    /// The store's directory, created on the first write [default: `millrace` in the user's data directory]
    #[arg(long, global = true, env = "MILLRACE_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Keep buckets and tokens in ClickHouse, at http[s]://[USER:PASSWORD@]HOST:PORT[/DATABASE]
    #[arg(long, global = true, env = "MILLRACE_CLICKHOUSE", hide_env_values = true, value_name = "URL[,URL...]")]
    clickhouse: Option<String>,
    /// The cluster in ClickHouse's `remote_servers` to spread them over
    #[arg(long, global = true, env = "MILLRACE_CLUSTER", value_name = "NAME")]
    cluster: Option<String>,
    /// The server of the tables that --bucket NAME=clickhouse:DB.TABLE mounts [default: that of --clickhouse]
    #[arg(
        long,
        global = true,
        env = "MILLRACE_CLICKHOUSE_TABLES",
        hide_env_values = true,
        value_name = "URL[,URL...]"
    )]
    clickhouse_tables: Option<String>,
}

impl StoreOptions {
    pub(crate) fn apply(&self, engine: &mut Engine) -> Result<()> {
        if let Some(directory) = self.data.clone().or_else(|| Some(dirs::data_local_dir()?.join("millrace"))) {
            engine.open_store(directory);
        }
        let [urls, cluster] = [&self.clickhouse, &self.cluster].map(|it| it.as_deref().filter(|it| !it.is_empty()));
        if let Some(urls) = self.clickhouse_tables.as_deref().filter(|it| !it.is_empty()).or(urls) {
            engine.set_table_server(urls)?;
        }
        match urls {
            Some(urls) => engine.use_clickhouse(urls, cluster),
            None if cluster.is_some() => Err(usage("--cluster needs --clickhouse")),
            None => Ok(()),
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum StoreCommand {
    /// Import files into the store's bucket that --bucket names, all or nothing
    Write {
        /// Files, folders or globs, or `-` for standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<String>,
        /// Create an append bucket, which keeps rows that share a series and a time
        #[arg(long)]
        append: bool,
        /// Convert a field to float, int, uint, bool or string. MEASUREMENT.FIELD also works
        #[arg(long = "field-type", value_name = "FIELD=TYPE", value_parser = field_type)]
        field_types: Vec<(String, Type)>,
        /// Store a field's strings as FIELD_string and its booleans as FIELD_bool, apart from its numbers
        #[arg(long = "split-field", value_name = "FIELD")]
        split_fields: Vec<String>,
    },
    /// Manage the store's buckets
    #[command(subcommand)]
    Bucket(BucketCommand),
}

#[derive(Subcommand)]
pub(crate) enum BucketCommand {
    /// List the store's buckets
    List,
    /// Create an empty bucket. --tag, --field and --time-column give the columns of its events their roles
    Create {
        name: String,
        /// Keep rows that share a series and a time, as an event log needs
        #[arg(long)]
        append: bool,
        /// How long points are kept, such as 30d
        #[arg(long, value_name = "D", value_parser = retention, default_value = FOREVER)]
        retention: Retention,
        #[command(flatten)]
        types: FieldTypes,
    },
    /// List the roles and types that a bucket gives the columns of events
    Show { name: String },
    /// Change how long a bucket keeps its points or, with --tag and --field, the roles of columns from now on
    Update {
        name: String,
        /// Such as 30d, or `forever`
        #[arg(long, value_name = "D", value_parser = retention)]
        retention: Option<Retention>,
        #[command(flatten)]
        types: FieldTypes,
    },
    /// Delete a bucket or, given --start, --end or --where, just those of its points
    Delete {
        name: String,
        /// A test that series must pass, such as host=web1 or _field!=usage
        #[arg(long = "where", value_name = "COLUMN=VALUE", value_parser = conditions)]
        conditions: Vec<Conditions>,
    },
    /// Write out a bucket, from --start up to --end, as line protocol or in the format of -o or --format
    Export { name: String },
}

#[derive(Clone)]
pub(crate) struct Conditions(Vec<TagCondition>);

const FOREVER: &str = "forever";

#[derive(Clone, Copy)]
pub(crate) struct Retention(pub Option<i64>);

pub(super) fn retention(text: &str) -> Result<Retention, &'static str> {
    views::parse_retention(text).map(Retention)
}

pub(super) fn field_type(text: &str) -> Result<(String, Type), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(field, ty)| Some((field.to_string(), Type::from_name(ty)?)));
    parsed.filter(|(_, ty)| *ty != Type::Time).ok_or("expected FIELD=TYPE, with float, int, uint, bool or string")
}

fn conditions(text: &str) -> Result<Conditions, String> {
    match predicate::parse(text) {
        Ok(conditions) if conditions.is_empty() => Err("expected a test such as host=web1".into()),
        Ok(conditions) => Ok(Conditions(conditions)),
        Err(error) => Err([&error.message].into_iter().chain(&error.help).cloned().collect::<Vec<_>>().join("; ")),
    }
}

/// From `--start` up to `--end`, if either is given.
fn range(options: &Options) -> Option<Interval> {
    let (start, stop) = (options.start(), options.end());
    start.or(stop).map(|_| Interval { start: start.unwrap_or(i64::MIN), stop: stop.unwrap_or(i64::MAX) })
}

impl StoreCommand {
    pub(crate) fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let (files, mut import) = match self {
            StoreCommand::Bucket(command) => return command.run(options, session),
            StoreCommand::Write { files, append, field_types, split_fields } => {
                (files, ImportOptions { append, field_types, split_fields, ..ImportOptions::default() })
            }
        };
        let bucket =
            options.mount.first_bucket().ok_or_else(|| usage("name the bucket to write to with --bucket NAME"))?;
        if range(options).is_some() {
            return Err(usage("`write` imports whole files, so it takes neither --start nor --end"));
        }
        let (engine, context) = (&session.engine, session.evaluator.context());
        let mut reading = options.mount.read_options(bucket)?;
        import.follow(&session.catalog().schema_for_writing(bucket)?, &mut reading)?;
        let dataset = Dataset::open(&files, bucket, reading)?;
        let points = progress::during(&context, || engine.import(bucket, &dataset, &import, &context))?;
        eprintln!("wrote {points} point{} to \"{bucket}\"", if points == 1 { "" } else { "s" });
        Ok(())
    }
}

impl BucketCommand {
    fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let (engine, catalog, context) = (session.engine.clone(), session.catalog(), session.evaluator.context());
        match self {
            BucketCommand::List => options.print_listing(&context, "_result", listing(&catalog)?),
            BucketCommand::Create { name, append, retention, types } => {
                catalog.create(&name, append, retention.0, &schema::declared(options, &name, types)?)
            }
            BucketCommand::Show { name } => {
                options.print_listing(&context, "_result", schema::listing(&catalog.schema(&name, &context)?))
            }
            BucketCommand::Update { name, retention, types } => {
                let columns = schema::declared(options, &name, types)?;
                if !columns.is_empty() {
                    catalog.change_schema(&name, &columns, &context)?;
                } else if retention.is_none() {
                    return Err(usage("give --retention, --tag, --field, --field-type or --time-column"));
                }
                let Some(retention) = retention else { return Ok(()) };
                progress::during(&context, || views::set_retention(&catalog, &name, retention.0, &context))?;
                engine.compact(&context);
                Ok(())
            }
            BucketCommand::Delete { name, conditions } if conditions.is_empty() && range(options).is_none() => {
                catalog.delete(&name)?;
                engine.compact(&context);
                Ok(())
            }
            BucketCommand::Delete { name, conditions } => {
                let deletion = PointDeletion {
                    range: range(options).unwrap_or(Interval::ALL),
                    conditions: conditions.into_iter().flat_map(|it| it.0).collect(),
                    refuses_unknown_tags: true,
                };
                let matched = catalog.delete_points(&name, &deletion)?;
                engine.compact(&context);
                eprintln!("{matched} series matched");
                Ok(())
            }
            BucketCommand::Export { name } => export(options, session, &name, range(options).unwrap_or(Interval::ALL)),
        }
    }
}

fn listing(catalog: &Catalog) -> Result<Frame> {
    let buckets = catalog.list_stored()?;
    let counts = buckets.iter().map(|bucket| Ok(catalog.count_series(bucket)? as i64)).collect::<Result<Vec<_>>>()?;
    let kind = |bucket: &BucketSettings| {
        if bucket.view {
            "view"
        } else if bucket.append {
            "append"
        } else {
            "plain"
        }
    };
    let periods: Vec<String> = buckets.iter().map(|bucket| views::format_retention(bucket.retention)).collect();
    let columns = vec![
        Column::row("name", Array::from_strs(buckets.iter().map(|bucket| &*bucket.name))),
        Column::row("kind", Array::from_strs(buckets.iter().map(kind))),
        Column::row("retention", Array::from_strs(periods.iter().map(String::as_str))),
        Column::row("series", counts),
    ];
    Ok(Frame::new(columns, [0, buckets.len()]))
}
