//! The binary: its commands, and the REPL on piped input.

mod commands;
mod connections;
mod describe;
mod events;
mod files;
mod limits;
mod neighbours;
mod pipe;
mod repl;
mod serve;
mod source_tools;
mod spilling;
mod store;
mod test;
mod token;
mod translate;
mod view;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};

/// The binary, at a fixed time, working and keeping its store in `folder`.
fn command(folder: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_millrace"));
    command.current_dir(folder).env("MILLRACE_DATA", folder.join("store"));
    command.args(["--now", "2030-01-01T00:00:00Z"]).args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn output(folder: &Path, arguments: &[&str], input: &str) -> Output {
    let mut child = command(folder, arguments).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

/// Standard output, then standard error and a failing status if there are any.
fn transcript(folder: &Path, arguments: &[&str], input: &str) -> String {
    let Output { status, stdout, stderr } = output(folder, arguments, input);
    let mut text = String::from_utf8(stdout).unwrap();
    text.extend((!stderr.is_empty()).then(|| format!("[stderr]\n{}", String::from_utf8_lossy(&stderr))));
    text.extend((!status.success()).then(|| format!("[status {:?}]\n", status.code().unwrap())));
    text
}

fn millrace(arguments: &[&str], input: &str) -> String {
    transcript(tempfile::tempdir().unwrap().path(), arguments, input)
}
