//! `promql`, and the options that it shares with `translate` and `.promql` scripts.

use super::parse::{self, Moment};
use super::{Options, progress, usage};
use crate::codec::prometheus::json_chunks;
use crate::codec::write::Format;
use crate::diagnostic::Result;
use crate::engine::Session;
use crate::promql::{MetricLayout, Query, Timing};
use crate::time::{Duration, MILLISECOND};

const PROMQL: &str = "PromQL options";

const RUN_EXAMPLES: &str = "Examples:
  millrace promql 'sum by (host) (rate(http_requests_total[5m]))' --bucket demo
  millrace promql 'up == 0' --bucket m=metrics.om --time 2024-05-01T12:00:00Z --format json
  millrace promql 'usage_user + usage_system' --bucket demo --start -1h --step 1m --format chart";

#[derive(clap::Args)]
pub(crate) struct PromqlOptions {
    /// The time of an instant query [default: now]
    #[arg(long, global = true, value_name = "T", value_parser = parse::moment, allow_hyphen_values = true, help_heading = PROMQL)]
    time: Option<Moment>,
    /// Where the metric name is
    #[arg(long, global = true, value_name = "L", value_enum, default_value_t, help_heading = PROMQL)]
    pub layout: MetricLayout,
    /// How far back a selector looks for a sample [default: 5m]
    #[arg(long, global = true, value_name = "D", value_parser = parse::duration, help_heading = PROMQL)]
    lookback: Option<Duration>,
}

#[derive(clap::Subcommand)]
pub(crate) enum PromqlCommand {
    /// Run a PromQL query: at --time, or from --start to --end at every --step
    #[command(after_help = RUN_EXAMPLES)]
    Promql {
        #[arg(value_name = "EXPR", allow_hyphen_values = true)]
        expression: String,
    },
}

impl PromqlOptions {
    pub(crate) fn query(&self, text: &str, bucket: &str, options: &Options) -> Result<Query> {
        // Prometheus's times are whole milliseconds.
        let whole = |time: i64| time - time.rem_euclid(MILLISECOND);
        let timing = match (self.time, options.start(), options.end(), options.step) {
            (None, None, None, None) => Timing::Now,
            (Some(time), None, None, None) => Timing::Instant(whole(time.at(options.now()))),
            (None, Some(start), end, Some(step)) => Timing::Range {
                start: whole(start),
                end: whole(end.unwrap_or(options.now())),
                step: step.approximate(),
            },
            (Some(_), ..) => {
                return Err(usage("--time is for an instant query, and --start, --end and --step for a range"));
            }
            _ => return Err(usage("a range query needs --start and --step")),
        };
        let query = Query { layout: self.layout, ..Query::new(text, bucket, timing) };
        Ok(Query { lookback: self.lookback.map_or(query.lookback, Duration::approximate), ..query })
    }
}

/// A query on the first `--bucket`.
pub(crate) fn query(text: &str, options: &Options) -> Result<Query> {
    let bucket =
        options.mount.first_bucket().ok_or_else(|| usage("PromQL needs a bucket: add --bucket NAME[=PATH]"))?;
    options.promql.query(text, bucket, options)
}

/// Runs PromQL into `--format` and `-o`. `name` is shown in errors.
pub(crate) fn run_script(name: &str, text: &str, options: &Options, session: &mut Session) -> Result<()> {
    let (program, result) = session.compile_promql(name, &query(text, options)?)?;
    if options.format() != Some(Format::Json) {
        return options.print(&program);
    }
    let context = program.context();
    let frames =
        progress::during(&context, || program.collect())?.pop().map(|result| result.frames).unwrap_or_default();
    let chunks = json_chunks(result, &frames, &context)?;
    options.with_output(|out| {
        Ok(chunks.iter().map(|chunk| &chunk[..]).chain([&b"\n"[..]]).try_for_each(|it| out.write_all(it))?)
    })
}

impl PromqlCommand {
    pub(crate) fn run(self, options: &Options, session: &mut Session) -> Result<()> {
        let PromqlCommand::Promql { expression } = self;
        run_script("query", &expression, options, session)
    }
}
