//! The command `serve`: its options and tokens, and the start of the server.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Options, parse, terminal};
use crate::diagnostic::Result;
use crate::engine::{Engine, Permissions, Session};
use crate::server::{Config, Limits, LogLevel, Server, Tls, Tokens};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

const SCRIPTS: &str = "What scripts sent over HTTP may do";
const LIMITS: &str = "Limits";

const HELP: &str = "Requests need the token in MILLRACE_TOKEN, or the read-only one in MILLRACE_READ_TOKEN. \
One that is not set is generated, and kept in the data directory as `token` or `read-token`. \
Here --timeout defaults to 5m.

Example:
  millrace serve --bucket cars=cars.csv";

#[derive(clap::Subcommand)]
pub(crate) enum ServeCommand {
    /// Answer InfluxDB and Prometheus clients, run tasks and refresh views
    #[command(after_help = HELP)]
    Serve(Serve),
}

#[derive(clap::Args)]
pub(crate) struct Serve {
    /// Port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8086")]
    listen: String,
    /// Serve HTTPS with this PEM certificate chain. New files are picked up within a minute, or on SIGHUP
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// What to log on standard error
    #[arg(long, value_enum, default_value_t = LogLevel::Failures)]
    log: LogLevel,

    /// Read any file that this process can
    #[arg(long, help_heading = SCRIPTS)]
    allow_files: bool,
    /// Read secrets
    #[arg(long, help_heading = SCRIPTS)]
    allow_secrets: bool,
    /// Make requests to other servers, as alerts do
    #[arg(long, help_heading = SCRIPTS)]
    allow_network: bool,

    /// The largest write, as sent [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size, help_heading = LIMITS)]
    max_body_size: Option<usize>,
    /// The largest write, once decompressed [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse::size, help_heading = LIMITS)]
    max_decompressed_size: Option<usize>,
    /// How many queries run at once
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULT.queries, value_parser = places(), help_heading = LIMITS)]
    max_queries: usize,
    /// How many writes run at once
    #[arg(long, value_name = "N", default_value_t = Limits::DEFAULT.writes, value_parser = places(), help_heading = LIMITS)]
    max_writes: usize,
}

fn places() -> clap::builder::RangedU64ValueParser<usize> {
    (1..=200).into()
}

/// A token, and where the operator can find it.
fn token(variable: &str, file: &Path) -> Result<(String, String)> {
    match std::env::var(variable).ok().filter(|token| !token.is_empty()) {
        Some(token) => Ok((token, variable.to_string())),
        None => Ok((Tokens::read_or_generate(file)?, file.display().to_string())),
    }
}

/// The variable or file in which `secret` is the full or the read-only token, if there is one.
pub(super) fn place_of_secret(engine: &Engine, secret: &str) -> Option<String> {
    let directory = engine.create_data_directory().ok()?;
    let variables = ["MILLRACE_TOKEN", "MILLRACE_READ_TOKEN"].map(|name| (std::env::var(name).ok(), name.to_string()));
    let files = ["token", "read-token"].map(|name| directory.join(name));
    let files = files.map(|file| (std::fs::read_to_string(&file).ok(), file.display().to_string()));
    let mut places = variables.into_iter().chain(files);
    places.find(|(text, _)| text.as_deref().map(str::trim) == Some(secret)).map(|(_, place)| place)
}

impl ServeCommand {
    pub(crate) fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let ServeCommand::Serve(serve) = self;
        let tls_files = serve.tls_cert.as_ref().zip(serve.tls_key.as_ref());
        let tls = tls_files.map(|(certificate, key)| Tls::load(certificate, key)).transpose()?;
        let is_encrypted = tls.is_some();
        let mut engine = session.engine.clone();
        engine.resources.timeout.get_or_insert(DEFAULT_TIMEOUT);
        let directory = engine.create_data_directory()?;
        let (full, full_place) = token("MILLRACE_TOKEN", &directory.join("token"))?;
        let (read_only, read_only_place) = token("MILLRACE_READ_TOKEN", &directory.join("read-token"))?;
        let Serve { allow_files: files, allow_secrets: secrets, allow_network: network, log, .. } = serve;
        let limits = Limits {
            body_bytes: serve.max_body_size.unwrap_or(Limits::DEFAULT.body_bytes),
            decompressed_bytes: serve.max_decompressed_size.unwrap_or(Limits::DEFAULT.decompressed_bytes),
            queries: serve.max_queries,
            writes: serve.max_writes,
            ..Limits::DEFAULT
        };
        let allowed = Permissions { files, secrets, network, ..Permissions::ALL };
        let config = Config {
            tokens: Tokens::new(&full, &read_only)?,
            limits,
            allowed,
            layout: options.promql.layout,
            log,
            tls,
        };
        let server = Server::bind(&serve.listen, engine, config).map_err(|error| {
            error.context(format!("cannot listen on {}", serve.listen)).help("choose with --listen HOST:PORT")
        })?;
        server.stop_on_signals()?;
        // A service manager sends SIGHUP to reload, and a terminal when it closes.
        if is_encrypted || !std::io::stderr().is_terminal() {
            server.reload_on_hangup()?;
        }
        let scheme = if is_encrypted { "https" } else { "http" };
        let address = server.address()?;
        terminal::say(&format!("listening on {scheme}://{address}\n"));
        terminal::say(&format!("the token is in {full_place}, and the read-only token in {read_only_place}\n"));
        if !is_encrypted && !address.ip().is_loopback() {
            terminal::say("warning: tokens and data cross the network unencrypted; give --tls-cert and --tls-key\n");
        }
        server.run()
    }
}
