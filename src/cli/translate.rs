//! The command `translate`, for one query, a dashboard or a file of rules.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use super::{Options, failed, parse, promql, read_script, report, terminal, usage};
use crate::diagnostic::{Error, Result};
use crate::engine::Session;
use crate::grafana::translate_dashboard;
use crate::promql::{DEFAULT_SCRAPE_INTERVAL, Findings, Form, Query, Timing, Variables};
use crate::rule_groups::{GroupScript, RuleKind, RuleTarget, translate_file};
use crate::time::{Duration, MINUTE};

const EXAMPLES: &str = "Examples:
  millrace translate 'errors_total / on (job) requests_total' --bucket metrics --short
  millrace translate 'rate(requests_total{job=~\"$job\"}[$__rate_interval])' --bucket metrics --dashboard
  millrace translate board.json --bucket metrics -o board-flux.json
  millrace translate rules.yml --bucket metrics --alertmanager http://localhost:9093 -o tasks";

#[derive(clap::Subcommand)]
pub(crate) enum TranslateCommand {
    /// Turn a PromQL query, a Grafana dashboard or a file of Prometheus's rules into Flux
    #[command(after_help = EXAMPLES)]
    Translate(TranslateArguments),
}

#[derive(clap::Args)]
pub(crate) struct TranslateArguments {
    /// A query, or a file that ends in .json, .yml or .yaml
    #[arg(value_name = "EXPR|FILE", allow_hyphen_values = true)]
    input: String,
    /// Import the helpers from millrace/promql, which InfluxDB lacks, instead of defining them
    #[arg(long)]
    short: bool,
    /// Write a query for a Grafana panel, with its times and variables
    #[arg(long)]
    dashboard: bool,
    /// What $__rate_interval is worked out from [default: 15s]
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    scrape_interval: Option<Duration>,
    #[command(flatten)]
    rules: RuleOptions,
}

/// What a file of rules leaves to Prometheus's own configuration.
#[derive(clap::Args)]
pub(crate) struct RuleOptions {
    /// For rules: post alerts to this Alertmanager. Repeat it for each member of a cluster
    #[arg(long, value_name = "URL", value_parser = web_address)]
    alertmanager: Vec<String>,
    /// For rules: the interval of a group that has none [default: 1m]
    #[arg(long, value_name = "D", value_parser = parse::duration)]
    evaluation_interval: Option<Duration>,
}

fn web_address(text: &str) -> Result<String, &'static str> {
    let is_valid = text.parse::<ureq::http::Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    is_valid.then(|| text.into()).ok_or("expected a URL such as http://localhost:9093")
}

fn has_extension(path: &Path, wanted: &[&str]) -> bool {
    path.extension().is_some_and(|extension| wanted.iter().any(|it| extension.eq_ignore_ascii_case(it)))
}

/// Whether a path names a file of Prometheus's rules.
pub(super) fn is_rule_file(path: &Path) -> bool {
    has_extension(path, &["yml", "yaml", "rules"])
}

impl TranslateCommand {
    pub(crate) fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let TranslateCommand::Translate(arguments) = self;
        let (path, mut findings) = (Path::new(&arguments.input), Findings::default());
        let form = if arguments.short { Form::Short } else { Form::Standard };
        if is_rule_file(path) {
            write_scripts(&arguments.rules.translate(path, options, session, &mut findings)?, options)?;
        } else if has_extension(path, &["json"]) {
            let base = arguments.for_panel(promql::query("", options)?)?;
            let json = translate_dashboard(&read_script(path)?, &base, form, &session.sources, &mut findings);
            let json = json.map_err(|error| error.context(path.display()))?;
            options.with_output(|out| Ok(out.write_all(json.as_bytes())?))?;
        } else {
            let query = promql::query(&arguments.input, options)?;
            let query = if arguments.dashboard { arguments.for_panel(query)? } else { query };
            let translation = session.translate("query", &query, form)?;
            for call in &translation.nonstandard {
                terminal::say(&format!("note: InfluxDB lacks {call}, so this program runs only on Millrace\n"));
            }
            options.with_output(|out| Ok(out.write_all(translation.flux.as_bytes())?))?;
        }
        conclude(&findings, session)
    }
}

impl TranslateArguments {
    fn for_panel(&self, mut query: Query) -> Result<Query> {
        if query.timing != Timing::Now {
            return Err(usage("a dashboard gives its queries their times, so leave out the time options"));
        }
        query.timing = Timing::Dashboard;
        query.panel.variables = Arc::new(Variables::used_in(&query.text));
        query.panel.scrape_interval = self.scrape_interval.map_or(DEFAULT_SCRAPE_INTERVAL, Duration::approximate);
        Ok(query)
    }
}

impl RuleOptions {
    /// The script of each group in a file.
    pub(super) fn translate(
        &self,
        path: &Path,
        options: &Options,
        session: &Session,
        findings: &mut Findings,
    ) -> Result<Vec<GroupScript>> {
        let target = RuleTarget {
            query: promql::query("", options)?,
            interval: self.evaluation_interval.map_or(MINUTE, Duration::approximate),
            alertmanagers: self.alertmanager.clone(),
        };
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let scripts = translate_file(&name, &read_script(path)?, &target, &session.sources, findings);
        let scripts = scripts.map_err(|error| error.context(path.display()))?;
        let mut rules = scripts.iter().flat_map(|script| &script.group.rules);
        if self.alertmanager.is_empty() && rules.any(|rule| rule.kind == RuleKind::Alerting) {
            terminal::say("note: without --alertmanager, alerts are recorded and reported but posted nowhere\n");
        }
        Ok(scripts)
    }
}

/// Writes a file for each script into the folder `-o`. Without that, one script can be printed.
fn write_scripts(scripts: &[GroupScript], options: &Options) -> Result<()> {
    let Some(folder) = options.output.as_deref().filter(|path| *path != Path::new("-")) else {
        if scripts.len() > 1 {
            return Err(usage(format!("the file has {} groups, each a script of its own: add -o DIR", scripts.len())));
        }
        return options.with_output(|out| Ok(scripts.iter().try_for_each(|it| out.write_all(it.flux.as_bytes()))?));
    };
    /// The most characters of a group's ID that a file's name takes.
    const LONGEST_NAME: usize = 100;
    let cannot_write = |error| Error::from(error).context(format!("cannot write to {}", folder.display()));
    std::fs::create_dir_all(folder).map_err(cannot_write)?;
    let mut taken = BTreeSet::new();
    for GroupScript { group, flux } in scripts {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._".contains(c);
        let mut name: String =
            group.id().chars().map(|c| if is_plain(c) { c } else { '-' }).take(LONGEST_NAME).collect();
        while !taken.insert(name.to_lowercase()) {
            name = format!("{name}-{}", taken.len());
        }
        let path = folder.join(format!("{}.flux", name.trim_start_matches(['.', '-'])));
        std::fs::write(&path, flux).map_err(cannot_write)?;
        terminal::say(&format!("wrote {}\n", path.display()));
    }
    Ok(())
}

/// Shows what a translation could not do, and fails if it left anything out.
pub(super) fn conclude(findings: &Findings, session: &Session) -> Result<()> {
    for warning in &findings.warnings {
        terminal::say(&session.sources.render_warning(warning, terminal::stderr().color));
    }
    findings.failures.iter().for_each(|failure| report(session, failure));
    if findings.failures.is_empty() {
        return Ok(());
    }
    terminal::say(&format!("{} could not be translated; the rest was\n", findings.failures.len()));
    Err(failed())
}
