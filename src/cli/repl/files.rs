//! `:mount` and `:describe`, which take the command line's options for files.

use clap::Parser;

use super::Repl;
use crate::cli::describe::Subject;
use crate::cli::mount::MountOptions;
use crate::cli::output::write_text;
use crate::cli::usage;
use crate::context::Context;
use crate::diagnostic::{Result, bail, invalid};
use crate::engine::Dataset;

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct FileArguments {
    subject: Option<String>,
    #[command(flatten)]
    options: MountOptions,
}

impl FileArguments {
    /// An option in `text` replaces the one of that name that the REPL was started with.
    fn parse(repl: &Repl, text: &str) -> Result<FileArguments> {
        // A path that comes first needs no quotes around its spaces and backslashes.
        let (subject, rest) =
            text.split_at(if text.starts_with("--") { 0 } else { text.find(" --").unwrap_or(text.len()) });
        let subject = match subject.trim() {
            "" => None,
            quoted
                if quoted.ends_with(['"', '\''])
                    && let Some([word]) = shlex::split(quoted).as_deref() =>
            {
                Some(word.clone())
            }
            bare => Some(bare.into()),
        };
        let words = shlex::split(rest).ok_or_else(|| invalid!("a quote is never closed"))?;
        let mut arguments = FileArguments { subject: None, options: repl.options.mount.inherited() };
        arguments.try_update_from(subject.into_iter().chain(words)).map_err(|error| {
            let text = error.to_string();
            let message = text.lines().next().unwrap_or_default().trim_start_matches("error: ");
            usage(message).help("`millrace --help` lists the options for reading files")
        })?;
        Ok(arguments)
    }
}

fn refuse_standard_input(path: &str) -> Result<()> {
    if path == "-" { Err(invalid!("name a file, since standard input is in use")) } else { Ok(()) }
}

pub(crate) fn mount(repl: &mut Repl, text: &str) -> Result<()> {
    let FileArguments { subject, options } = FileArguments::parse(repl, text)?;
    let mut mounts = options.mounts()?;
    match subject.as_deref().map(|subject| subject.split_once('=')) {
        Some(Some((name, path))) => mounts.push(options.mount(name.trim(), path.trim())?),
        None if !mounts.is_empty() => {}
        _ => bail!("`:mount` needs NAME=PATH"),
    }
    let context = Context::new(repl.session.engine.resources.clone(), repl.session.cancel.clone());
    for mount in mounts {
        refuse_standard_input(&mount.path)?;
        // A mount reads nothing until it is queried, which would be late to learn of a mistyped path.
        if mount.is_table() {
            repl.session.engine.existing_table(&mount.bucket, &mount.path, mount.options.clone())?.layout(&context)?;
        } else {
            Dataset::open(&[&mount.path], &mount.bucket, mount.options.clone())?.inputs(&context)?;
        }
        mount.apply(&repl.session.engine)?;
        repl.mounts.push(mount);
    }
    Ok(())
}

pub(crate) fn describe(repl: &mut Repl, text: &str) -> Result<()> {
    let FileArguments { subject, options } = FileArguments::parse(repl, text)?;
    let mounts = [&repl.mounts[..], &options.mounts()?].concat();
    let subject = match (subject, options.first_bucket()) {
        (Some(name), None) if repl.session.catalog().names()?.contains(&name) => {
            if text.contains(" --") {
                bail!("\"{name}\" is a bucket, and options go with a path");
            }
            Subject::of_bucket(&name, &mounts)
        }
        (Some(path), _) => Subject::of_path(&path, &options)?,
        (None, Some(name)) => Subject::of_bucket(name, &mounts),
        (None, None) => bail!("`:describe` needs a bucket or a path"),
    };
    if let Subject::Files(mount) = &subject {
        refuse_standard_input(&mount.path)?;
    }
    let (text, outcome) = subject.describe(repl.session);
    write_text(&text).and(outcome)
}
