//! `describe`: how files are read, and what a bucket holds.

mod contents;
mod files;
mod report;

use std::path::Path;

use clap::Subcommand;

use super::mount::{Mount, MountOptions};
use super::{Options, progress, usage};
use crate::codec::read::ColumnRole;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::engine::{Dataset, Engine, Session, TABLE_SCHEME};
use crate::value::Value;
use report::Report;

#[derive(Subcommand)]
pub(crate) enum DescribeCommand {
    /// Show how a file is read, or what the bucket that --bucket names holds
    Describe {
        /// A file, folder or glob, or `-` for standard input
        path: Option<String>,
    },
}

/// Something to describe.
pub(crate) enum Subject {
    Files(Box<Mount>),
    /// A bucket of the store, or `demo`.
    Bucket(String),
}

impl Subject {
    /// Files as the bucket that the options name, or else as one named after them.
    pub(crate) fn of_path(path: &str, options: &MountOptions) -> Result<Subject> {
        let stem = Path::new(path).file_prefix().and_then(|stem| stem.to_str());
        let stem = stem.filter(|stem| *stem != "-" && !stem.contains(['*', '?', '[']));
        let table = path.strip_prefix(TABLE_SCHEME).and_then(|name| name.rsplit('.').next());
        let bucket = options.first_bucket().or(table).or(stem).unwrap_or("data");
        Ok(Subject::Files(options.mount(bucket, path)?.into()))
    }

    /// The last of `mounts` that has the name, or else the engine's bucket.
    pub(crate) fn of_bucket(name: &str, mounts: &[Mount]) -> Subject {
        match mounts.iter().rfind(|mount| mount.bucket == name) {
            Some(mount) => Subject::Files(mount.clone().into()),
            None => Subject::Bucket(name.into()),
        }
    }

    /// The description as far as it got, and the error that stopped it. Warnings go to `session`.
    pub(crate) fn describe(&self, session: &Session) -> (String, Result<()>) {
        let mut report = Report::default();
        let outcome = match self {
            Subject::Files(mount) if mount.is_table() => describe_table(mount, session, &mut report),
            Subject::Files(mount) => describe_files(mount, session, &mut report),
            Subject::Bucket(name) => session.catalog().require(name).and_then(|()| {
                report.fact("Bucket", name);
                describe_contents(&session.engine.with_own_mounts(), name, false, session, &mut report)
            }),
        };
        (report.finish(), outcome)
    }
}

fn describe_files(mount: &Mount, session: &Session, report: &mut Report) -> Result<()> {
    let context = Context::new(session.engine.resources.clone(), session.cancel.clone());
    let dataset = Dataset::open(&[&mount.path], &mount.bucket, mount.options.clone())?;
    progress::during(&context, || files::describe(&dataset, &context, report))?;
    // An engine of its own leaves the session's buckets as they are.
    let engine = Engine::with_resources(session.engine.resources.clone());
    mount.apply(&engine)?;
    describe_contents(&engine, &mount.bucket, dataset.is_lookup(&context), session, report)
}

fn describe_table(mount: &Mount, session: &Session, report: &mut Report) -> Result<()> {
    let context = Context::new(session.engine.resources.clone(), session.cancel.clone());
    let table = session.engine.existing_table(&mount.bucket, &mount.path, mount.options.clone())?;
    let layout = progress::during(&context, || table.layout(&context))?;
    report.fact("Table", &mount.path);
    files::describe_layout(&layout, report);
    let engine = Engine::with_resources(session.engine.resources.clone());
    engine.mount(&mount.bucket, table);
    let is_lookup = layout.columns.iter().any(|column| column.role == ColumnRole::Column);
    describe_contents(&engine, &mount.bucket, is_lookup, session, report)
}

fn describe_contents(
    engine: &Engine,
    bucket: &str,
    is_lookup: bool,
    outer: &Session,
    report: &mut Report,
) -> Result<()> {
    let mut session = engine.session();
    (session.now, session.cancel) = (outer.now, outer.cancel.clone());
    session.define("start", Value::Time(i64::MIN));
    session.define("stop", Value::Time(i64::MAX));
    session.define("n", Value::Int(contents::FIRST_POINTS as i64));
    let script = if is_lookup { "from(bucket)" } else { contents::ENDS_OF_SERIES };
    let collect_part = |part: String| {
        session.define("bucket", part.as_str().into());
        session.compile("describe", script).and_then(|it| progress::during(&it.context(), || it.collect()))
    };
    let parts = engine.session().catalog().split_by_type(bucket)?;
    let results: Result<Vec<_>> = parts.into_iter().map(collect_part).collect();
    // Their places are in a script that the user has not seen.
    let unplaced = |mut error: crate::Error| {
        error.span = Default::default();
        error
    };
    session.take_warnings().into_iter().for_each(|warning| outer.evaluator.context().warn(unplaced(warning)));
    let results = results.map_err(unplaced)?;
    let frames = |name: &str| -> Vec<_> {
        results.iter().flatten().filter(|it| it.name == name).flat_map(|it| it.frames.clone()).collect()
    };
    if is_lookup {
        contents::describe_lookup(&frames("_result"), report);
    } else {
        contents::describe_series(&frames("first"), &frames("last"), report);
    }
    Ok(())
}

impl DescribeCommand {
    pub(crate) fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let DescribeCommand::Describe { path } = self;
        if options.format.is_some() {
            return Err(usage("`describe` writes text, so it takes no --format"));
        }
        let mounts = options.mount.mounts()?;
        let subjects: Vec<Subject> = match path {
            Some(name) if !Path::new(&name).exists() && session.catalog().names()?.contains(&name) => {
                return Err(
                    usage(format!("there is no file {name}")).help(format!("for the bucket, give --bucket {name}"))
                );
            }
            Some(path) => vec![Subject::of_path(&path, &options.mount)?],
            None => options.mount.names().map(|name| Subject::of_bucket(name, &mounts)).collect(),
        };
        if subjects.is_empty() {
            return Err(usage("name a file to describe, or a bucket with --bucket NAME"));
        }
        options.with_output(|out| {
            for (at, subject) in subjects.iter().enumerate() {
                let (text, outcome) = subject.describe(session);
                write!(out, "{}{text}", if at > 0 { "\n" } else { "" })?;
                outcome?;
            }
            Ok(())
        })
    }
}
