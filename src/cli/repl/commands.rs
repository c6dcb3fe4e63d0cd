//! The entries that start with a colon.

use std::path::Path;

use clap::ValueEnum;

use super::{INPUT, Language, Repl, files, remark};
use crate::cli::output::write_text;
use crate::cli::{progress, read_script};
use crate::codec::write::Format;
use crate::diagnostic::{Result, bail, invalid};
use crate::engine::ExplainFormat;

/// What follows a command, which decides how it is completed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ArgumentKind {
    Nothing,
    Code,
    Path,
    Bucket,
    Format,
}

/// An entry of [`COMMANDS`].
pub(crate) struct ReplCommand {
    pub name: &'static str,
    /// The argument as help shows it. In brackets, it may be left out.
    pub usage: &'static str,
    pub argument: ArgumentKind,
    help: &'static str,
    run: fn(&mut Repl, &str) -> Result<()>,
}

const fn command(
    name: &'static str,
    (usage, argument): (&'static str, ArgumentKind),
    help: &'static str,
    run: fn(&mut Repl, &str) -> Result<()>,
) -> ReplCommand {
    ReplCommand { name, usage, argument, help, run }
}

const NOTHING: (&str, ArgumentKind) = ("", ArgumentKind::Nothing);

/// Every command of the REPL.
pub(crate) const COMMANDS: &[ReplCommand] = &[
    command("help", ("[NAME]", ArgumentKind::Code), "Show this list, or describe a function or package", help),
    command("type", ("EXPR", ArgumentKind::Code), "Show the type of an expression", |repl, text| {
        write_text(&format!("{}\n", repl.session.type_of(text)?))
    }),
    command(
        "explain",
        ("[QUERY]", ArgumentKind::Code),
        "Show the plan of a query, or of the last result",
        |repl, text| explain(repl, text, false),
    ),
    command(
        "analyze",
        ("[QUERY]", ArgumentKind::Code),
        "Likewise, with the rows and time of each step",
        |repl, text| explain(repl, text, true),
    ),
    command("buckets", NOTHING, "List the buckets", |repl, _| {
        write_text(&repl.session.catalog().names()?.iter().map(|name| format!("{name}\n")).collect::<String>())
    }),
    command("mount", ("NAME=PATH", ArgumentKind::Path), "Make a file, folder or glob a bucket", files::mount),
    command("describe", ("BUCKET|PATH", ArgumentKind::Path), "Show what it holds and how it is read", files::describe),
    command("load", ("FILE", ArgumentKind::Path), "Run a script and keep its definitions", load),
    command("format", ("[FORMAT]", ArgumentKind::Format), "Show or set how results are written", format),
    command("timing", ("[on|off]", ArgumentKind::Nothing), "Show how long each entry takes", timing),
    command("promql", ("[BUCKET]", ArgumentKind::Bucket), "Switch to PromQL", promql),
    command("flux", NOTHING, "Switch to Flux", |repl, _| {
        repl.language = Language::Flux;
        Ok(())
    }),
    command("translate", ("PROMQL", ArgumentKind::Nothing), "Show the Flux that a PromQL query becomes", translate),
    command("quit", NOTHING, "Leave, as Ctrl-D does", |repl, _| {
        repl.is_done = true;
        Ok(())
    }),
];

const KEYS: &str = "
:mount and :describe take the command line's options for files, as in :mount m=m.csv --tag floor.
A line that starts with |> continues the last result. An open bracket or a trailing |> continues the entry.
Tab completes names, buckets and tag values. Ctrl-R searches the history. Ctrl-C cancels a query.
";

/// The command that `name` spells out or abbreviates.
pub(crate) fn find(name: &str) -> Option<&'static ReplCommand> {
    COMMANDS.iter().find(|command| command.name.starts_with(name))
}

/// Runs an entry, given without its colon.
pub(crate) fn run(repl: &mut Repl, entry: &str) -> Result<()> {
    let (name, argument) = entry.split_once(char::is_whitespace).unwrap_or((entry, ""));
    let unknown = || {
        let error = invalid!("there is no command `:{name}`").help("`:help` lists them");
        error.suggest(name, COMMANDS.iter().map(|command| command.name))
    };
    let (command, argument) = (find(name).ok_or_else(unknown)?, argument.trim());
    match (argument, command.usage) {
        ("", usage) if !usage.is_empty() && !usage.starts_with('[') => bail!("`:{}` needs {usage}", command.name),
        (given, "") if !given.is_empty() => bail!("`:{}` takes no argument", command.name),
        _ => (command.run)(repl, argument),
    }
}

fn help(repl: &mut Repl, name: &str) -> Result<()> {
    if name.is_empty() {
        let line = |it: &ReplCommand| format!("{:<23}{}\n", format!(":{} {}", it.name, it.usage), it.help);
        return write_text(&(COMMANDS.iter().map(line).collect::<String>() + KEYS));
    }
    let entry = repl.session.help(name.trim_matches('"').trim_end_matches("()"))?;
    write_text(&format!("{}\n", format!("{}: {}\n{}", entry.name, entry.signature, entry.help).trim_end()))
}

fn explain(repl: &mut Repl, text: &str, analyze: bool) -> Result<()> {
    let was_dry = std::mem::replace(&mut repl.session.permissions.dry_run, true);
    let program = match repl.language.clone() {
        Language::Promql { bucket } if !text.is_empty() && !super::entry::continues(text) => {
            repl.compile_promql(text, &bucket)
        }
        _ => repl.last.query(text, repl.session).and_then(|source| repl.session.compile(INPUT, &source)),
    };
    repl.session.permissions.dry_run = was_dry;
    let program = program?;
    if !program.has_streams() {
        bail!("only a stream of tables has a plan");
    }
    write_text(&progress::during(&program.context(), || program.explain(ExplainFormat::Text, analyze))?)
}

fn load(repl: &mut Repl, path: &str) -> Result<()> {
    let path = path.trim_matches('"');
    if path == "-" {
        bail!("`:load` needs a file, since standard input is in use");
    }
    let text = read_script(path)?;
    if crate::cli::script::is_promql(Path::new(path)) {
        let program = repl.compile_promql(&text, &bucket(repl))?;
        return repl.show(&program);
    }
    let folder = std::mem::replace(&mut repl.session.folder, Path::new(path).parent().map(Path::to_owned));
    let program = repl.compile_flux(path, &text);
    repl.session.folder = folder;
    repl.show(&program?)
}

/// The formats that can be shown as results arrive.
pub(crate) fn formats() -> impl Iterator<Item = (String, Format)> {
    let textual = Format::value_variants().iter().filter(|format| !format.is_binary() && **format != Format::Json);
    textual.filter_map(|format| Some((format.to_possible_value()?.get_name().to_string(), *format)))
}

fn format(repl: &mut Repl, name: &str) -> Result<()> {
    let listed = formats().map(|(name, _)| name).collect::<Vec<_>>().join(", ");
    if name.is_empty() {
        let current = repl.destination.format.to_possible_value().unwrap_or_default();
        return write_text(&format!("{} (of {listed})\n", current.get_name()));
    }
    let unknown = || invalid!("the REPL has no format `{name}`").help(format!("its formats are: {listed}"));
    (_, repl.destination.format) = formats().find(|(known, _)| known == name).ok_or_else(unknown)?;
    Ok(())
}

fn timing(repl: &mut Repl, setting: &str) -> Result<()> {
    repl.timing = match setting {
        "" => !repl.timing,
        "on" => true,
        "off" => false,
        _ => bail!("`:timing` is `on` or `off`"),
    };
    remark(if repl.timing { "Timing is on" } else { "Timing is off" });
    Ok(())
}

/// The bucket that PromQL reads unless another is named.
fn bucket(repl: &Repl) -> String {
    match &repl.language {
        Language::Promql { bucket } => bucket.clone(),
        Language::Flux => repl.options.mount.first_bucket().unwrap_or(super::DEMO).to_string(),
    }
}

fn promql(repl: &mut Repl, name: &str) -> Result<()> {
    let bucket = if name.is_empty() { bucket(repl) } else { name.to_string() };
    repl.session.catalog().require(&bucket)?;
    remark(&format!("PromQL on the bucket {bucket:?}; `:flux` switches back"));
    repl.language = Language::Promql { bucket };
    Ok(())
}

fn translate(repl: &mut Repl, text: &str) -> Result<()> {
    let query = repl.options.promql.query(text, &bucket(repl), repl.options)?;
    write_text(&repl.session.translate(INPUT, &query, crate::promql::Form::Short)?.flux)
}
