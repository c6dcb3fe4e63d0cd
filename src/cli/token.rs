//! The command `token`, which creates, lists and revokes the server's scoped tokens.

use std::io::Read;

use super::task::column;
use super::{Options, terminal};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::{Engine, Right, Session, TokenAction, TokenScope};
use crate::frame::{Cell, Frame, Type};
use crate::tokens::{self, AccessToken, TokenChanges};

const EXAMPLES: &str = "Examples:
  millrace token create agents --write metrics
  millrace token create grafana --read metrics --read logs
  millrace token create website --pipe top_pages
  millrace token create agents --write metrics --stdin < old-secret";

/// More than any secret, so that a file given by mistake is refused without being read to its end.
const MAX_INPUT_BYTES: u64 = 1 << 16;

#[derive(clap::Subcommand)]
pub(crate) enum TokenCommand {
    /// Manage the tokens that the server accepts
    #[command(subcommand)]
    Token(TokenSubcommand),
}

#[derive(clap::Subcommand)]
pub(crate) enum TokenSubcommand {
    /// Store a token and print its secret, which cannot be shown again
    #[command(after_help = EXAMPLES)]
    Create(NewToken),
    /// Show each token and what it may do
    List,
    /// Revoke a token, given by name or ID. A running server refuses it at once
    Delete { name: String },
}

#[derive(clap::Args)]
pub(crate) struct NewToken {
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    name: String,
    /// Let it read this bucket or view
    #[arg(long, value_name = "BUCKET", required_unless_present_any = ["write", "pipe", "all"])]
    read: Vec<String>,
    /// Let it write and delete points in this bucket, which need not exist yet
    #[arg(long, value_name = "BUCKET")]
    write: Vec<String>,
    /// Let it run this pipe, even if it may not read the pipe's buckets
    #[arg(long, value_name = "PIPE")]
    pipe: Vec<String>,
    /// Let it use and manage all buckets, tasks and tokens
    #[arg(long, conflicts_with_all = ["read", "write", "pipe"])]
    all: bool,
    /// Adopt the secret on standard input instead of generating one, and print nothing
    #[arg(long)]
    stdin: bool,
}

impl TokenCommand {
    pub(crate) fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let (TokenCommand::Token(command), engine) = (self, &session.engine);
        match command {
            TokenSubcommand::Create(token) => token.create(options, engine),
            TokenSubcommand::List => {
                let (tokens, damaged) = tokens::list(engine)?;
                options.print_listing(&session.evaluator.context(), "tokens", listing(&tokens))?;
                Error::gather(damaged)
            }
            TokenSubcommand::Delete { name } => tokens::delete(engine, &tokens::find_id(engine, &name)?),
        }
    }
}

impl NewToken {
    fn scope(&self) -> TokenScope {
        if self.all {
            return TokenScope::All;
        }
        let reading = self.read.iter().map(|bucket| Right::to_bucket(TokenAction::Read, bucket));
        let writing = self.write.iter().map(|bucket| Right::to_bucket(TokenAction::Write, bucket));
        TokenScope::of(reading.chain(writing).chain(self.pipe.iter().map(|pipe| Right::to_pipe(pipe))))
    }

    fn create(self, options: &Options, engine: &Engine) -> Result<()> {
        if tokens::list(engine)?.0.iter().any(|token| token.name == self.name) {
            return Err(Error::new(ErrorKind::Conflict, format!("there is already a token \"{}\"", self.name))
                .help("choose another name, or delete that token first"));
        }
        if options.output.is_some() {
            return Err(super::usage(
                "`token create` takes no -o: redirect its output to a file that only you can read",
            ));
        }
        let secret = if self.stdin { read_secret()? } else { tokens::generate_secret()? };
        tokens::create(engine, &secret, self.scope(), TokenChanges { name: Some(self.name.clone()), active: None })?;
        if !self.stdin {
            return options.with_output(|out| Ok(writeln!(out, "{secret}")?));
        }
        if let Some(place) = super::serve::place_of_secret(engine, &secret) {
            terminal::say(&format!(
                "warning: the secret is also in {place}, and keeps those rights until the server starts with another\n"
            ));
        }
        Ok(())
    }
}

fn read_secret() -> Result<String> {
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_INPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_string())
}

fn listing(tokens: &[AccessToken]) -> Frame {
    let describe = |token: &AccessToken| match &token.scope {
        TokenScope::All => "all".to_string(),
        TokenScope::Only(rights) => rights.iter().map(Right::to_string).collect::<Vec<_>>().join(", "),
    };
    let scopes: Vec<String> = tokens.iter().map(describe).collect();
    let columns = vec![
        column("name", Type::Str, tokens, |token| Some(Cell::Str(&token.name))),
        column("id", Type::Str, tokens, |token| Some(Cell::Str(&token.id))),
        column("active", Type::Bool, tokens, |token| Some(Cell::Bool(token.active))),
        column("created", Type::Time, tokens, |token| Some(Cell::Time(token.created))),
        column("scope", Type::Str, &scopes, |scope| Some(Cell::Str(scope))),
    ];
    Frame::new(columns, [0, tokens.len()])
}
