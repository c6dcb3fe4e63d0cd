//! The command `pipe`, which stores the named queries that the server runs.

use std::path::PathBuf;

use super::show::print_script;
use super::task::column;
use super::{Options, read_script, terminal};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::Session;
use crate::frame::{Cell, Frame, Type};
use crate::pipes::{self, Pipe};
use crate::time;

const EXAMPLES: &str = "Example:
  millrace pipe create speeds speeds.flux
  curl -H \"Authorization: Bearer $MILLRACE_TOKEN\" 'localhost:8086/v0/pipes/speeds.json?vehicle=v1'";

#[derive(clap::Subcommand)]
pub(crate) enum PipeCommand {
    /// Manage the named queries that the server runs
    #[command(subcommand)]
    Pipe(PipeAction),
}

#[derive(clap::Subcommand)]
pub(crate) enum PipeAction {
    /// Store a Flux query, which `serve` then runs at /v0/pipes/NAME.json, .csv, .ndjson, .parquet and .arrow
    #[command(after_help = EXAMPLES)]
    Create {
        name: String,
        file: PathBuf,
        /// If a pipe has this name, give it the new script and keep its tokens
        #[arg(long)]
        replace: bool,
    },
    /// Show each pipe, its parameters and the buckets that it reads
    List,
    /// Print a pipe's parameters and script
    Show { name: String },
    /// Remove a pipe, and the tokens' rights to it
    Delete { name: String },
}

impl PipeCommand {
    pub(crate) fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let (PipeCommand::Pipe(action), engine) = (self, &session.engine);
        match action {
            PipeAction::Create { name, file, replace } => {
                let pipe = pipes::create(session, &name, &file.display().to_string(), read_script(&file)?, replace)?;
                terminal::say(&format!("stored the pipe {name:?}: GET /v0/pipes/{name}.json\n"));
                warn_about_buckets(session, &pipe);
                Ok(())
            }
            PipeAction::List => {
                let (pipes, damaged) = pipes::list(engine)?;
                options.print_listing(&session.evaluator.context(), "pipes", listing(&pipes))?;
                Error::gather(damaged)
            }
            PipeAction::Show { name } => {
                let pipe = pipes::load(engine, &name)?;
                let mut facts = vec![("pipe", name), ("reads", buckets(&pipe))];
                facts.extend(pipe.parameters.iter().map(|parameter| ("parameter", parameter.to_string())));
                facts.extend([("created", time::format(pipe.created)), ("updated", time::format(pipe.updated))]);
                print_script(options, &facts, &pipe.script)
            }
            PipeAction::Delete { name } => pipes::delete(engine, &name),
        }
    }
}

/// A missing bucket is no error, since the server may mount it, or a first write create it.
fn warn_about_buckets(session: &Session, pipe: &Pipe) {
    let Some(buckets) = &pipe.buckets else {
        return terminal::say(
            "warning: the script computes a bucket's name, so it reads only what each caller's token may read itself\n",
        );
    };
    for bucket in buckets {
        if session.catalog().require(bucket).is_err_and(|error| error.kind == ErrorKind::NotFound) {
            terminal::say(&format!("warning: there is no bucket {bucket:?} yet\n"));
        }
    }
}

fn buckets(pipe: &Pipe) -> String {
    match &pipe.buckets {
        Some(names) => Vec::from_iter(names.iter().map(String::as_str)).join(", "),
        None => "(what the caller may read)".into(),
    }
}

fn listing(pipes: &[Pipe]) -> Frame {
    let parameters = |pipe: &Pipe| Vec::from_iter(pipe.parameters.iter().map(ToString::to_string)).join(", ");
    let (parameters, buckets) =
        (Vec::from_iter(pipes.iter().map(parameters)), Vec::from_iter(pipes.iter().map(buckets)));
    let columns = vec![
        column("name", Type::Str, pipes, |pipe| Some(Cell::Str(&pipe.name))),
        column("parameters", Type::Str, &parameters, |text| Some(Cell::Str(text))),
        column("reads", Type::Str, &buckets, |text| Some(Cell::Str(text))),
        column("updated", Type::Time, pipes, |pipe| Some(Cell::Time(pipe.updated))),
    ];
    Frame::new(columns, [0, pipes.len()])
}
