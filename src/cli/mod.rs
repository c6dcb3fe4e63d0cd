//! The command line. Results go to standard output and everything else to standard error.

mod backup;
mod describe;
mod empty;
mod export;
mod interrupt;
mod mount;
mod options;
mod output;
mod params;
mod parse;
mod pipe;
mod progress;
mod promql;
mod repl;
mod schema;
mod script;
mod serve;
mod show;
mod source_tools;
mod store;
mod task;
mod terminal;
mod test;
mod token;
mod translate;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::diagnostic::{Error, ErrorKind, Result, Sources};
use crate::engine::Session;
pub(crate) use options::Options;
pub(crate) use script::read_script;

const EXAMPLES: &str = r#"Examples:
  millrace                                    Start the REPL
  millrace --bucket cars=cars.csv             Start it with a file as the bucket "cars"
  millrace describe cars.csv                  Show how a file is read
  millrace run -e 'from(bucket: "demo") |> range(start: -1h) |> mean()'
  millrace run report.flux --bucket logs='logs/*.ndjson' -o report.parquet
  millrace promql 'rate(requests_total[5m])' --bucket m=m.lp --start -1h --end now --step 1m
  millrace write --bucket metrics export.lp   Import into the store
  millrace serve                              Answer InfluxDB and Prometheus clients"#;

/// Runs Flux and PromQL over files and over its own store. Without a command, starts the REPL.
#[derive(Parser)]
#[command(name = "millrace", version, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Script(script::ScriptCommand),
    #[command(flatten)]
    SourceTools(source_tools::SourceToolsCommand),
    #[command(flatten)]
    Test(test::TestCommand),
    #[command(flatten)]
    Promql(promql::PromqlCommand),
    #[command(flatten)]
    Translate(translate::TranslateCommand),
    #[command(flatten)]
    Describe(describe::DescribeCommand),
    #[command(flatten)]
    Store(store::StoreCommand),
    #[command(flatten)]
    Backup(backup::BackupCommand),
    #[command(flatten)]
    View(view::ViewCommand),
    #[command(flatten)]
    Task(task::TaskCommand),
    #[command(flatten)]
    Pipe(pipe::PipeCommand),
    #[command(flatten)]
    Token(token::TokenCommand),
    #[command(flatten)]
    Serve(serve::ServeCommand),
    /// Print the script that completes commands in a shell
    #[command(
        after_help = "Example:\n  millrace completions bash > ~/.local/share/bash-completion/completions/millrace"
    )]
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let Cli { command, options } = Cli::parse();
    let mut session = match options.engine() {
        Ok(engine) => engine.session(),
        Err(error) => return conclude(&Sources::default(), &error),
    };
    let outcome = options.prepare(&mut session).and_then(|()| execute(command, &options, &mut session));
    report_warnings(&session);
    let status = outcome.map_or_else(|error| conclude(&session.sources, &error), |()| ExitCode::SUCCESS);
    // Freeing what was read, just before the process ends, would only take time.
    std::mem::forget(session);
    status
}

fn execute(command: Option<Command>, options: &Options, session: &mut Session) -> Result<()> {
    let Some(command) = command else { return repl::run(options, session) };
    match command {
        Command::Script(command) => command.run(options, session),
        Command::SourceTools(command) => command.run(options, session),
        Command::Test(command) => command.run(options, session),
        Command::Promql(command) => command.run(options, session),
        Command::Translate(command) => command.run(options, session),
        Command::Describe(command) => command.run(options, session),
        Command::Store(command) => command.run(options, session),
        Command::Backup(command) => command.run(session),
        Command::View(command) => command.run(options, session),
        Command::Task(command) => command.run(options, session),
        Command::Pipe(command) => command.run(options, session),
        Command::Token(command) => command.run(options, session),
        Command::Serve(command) => command.run(options, session),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "millrace", &mut script);
            options.with_output(|out| Ok(out.write_all(&script)?))
        }
    }
}

fn conclude(sources: &Sources, error: &Error) -> ExitCode {
    draw(sources, error);
    match error.kind {
        ErrorKind::Closed => ExitCode::SUCCESS,
        ErrorKind::Usage => ExitCode::from(2),
        _ => ExitCode::FAILURE,
    }
}

fn draw(sources: &Sources, error: &Error) {
    if !matches!(error.kind, ErrorKind::Closed | ErrorKind::Reported) {
        terminal::say(&sources.render_error(error, terminal::stderr().color));
    }
}

/// Draws an error on standard error.
pub(crate) fn report(session: &Session, error: &Error) {
    draw(&session.sources, error);
}

/// Draws the warnings that the session has gathered.
pub(crate) fn report_warnings(session: &Session) {
    for warning in session.take_warnings() {
        terminal::say(&session.sources.render_warning(&warning, terminal::stderr().color));
    }
}

/// Ends the program with status 1 and no further message.
pub(crate) fn failed() -> Error {
    Error::new(ErrorKind::Reported, "failed")
}

/// Ends the program with status 2.
pub(crate) fn usage(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Usage, message)
}
