//! The printed program, and the map from its calls back to the PromQL.

use super::helpers::{self, PACKAGE_PATH};
use super::{MetricLayout, Query, ResultType, Timing, Variables};
use crate::diagnostic::{Error, FileId, Result, Span, invalid};
use crate::flux::lexer::{TokenKind, lex};
use crate::flux::{self, ast};

/// The names that Grafana replaces in a Flux query wherever they follow a word and a dot, as in `v.bucket`.
const GRAFANA_MACROS: [&str; 6] =
    ["bucket", "defaultBucket", "organization", "timeRangeStart", "timeRangeStop", "windowPeriod"];

/// Where a translation's helpers come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Form {
    /// It defines them, in standard Flux.
    Standard,
    /// It imports them from `millrace/promql`.
    Short,
}

/// The Flux program that answers one PromQL query.
#[derive(Clone, Debug)]
pub(crate) struct Translation {
    pub flux: String,
    pub result: ResultType,
    /// The calls of a standard translation that InfluxDB lacks.
    pub nonstandard: Vec<String>,
    /// The whole query.
    pub span: Span,
    /// For each of the last statements, the origin of each step of its pipeline.
    origins: Vec<Vec<Span>>,
}

/// What the translation of a whole file could not do. Each names its place in the file.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// The queries and rules that are not translated.
    pub failures: Vec<Error>,
    /// What is translated only in part.
    pub warnings: Vec<Error>,
}

/// Unformatted Flux, with the origin of each step of its pipeline.
pub(super) struct FluxStatement {
    pub text: String,
    pub origins: Vec<Span>,
}

/// `text` as a comment, whatever it holds.
pub(crate) fn comment(text: &str) -> String {
    text.lines()
        .map(|line| format!("// {}", line.replace(char::is_control, " ")).trim_end().to_string() + "\n")
        .collect()
}

/// A formatted script in the short form, from statements that call helpers by their bare names. It also imports `packages`.
pub(crate) fn short_script(body: &str, packages: &[&'static str]) -> Result<String> {
    let (imports, body) = helpers::imported_by(body, packages);
    after(&imports, &body)
}

/// `body`, formatted, after a `preamble` that is formatted already.
fn after(preamble: &str, body: &str) -> Result<String> {
    let body = flux::format(body, FileId::HIDDEN)?;
    Ok(if preamble.is_empty() { body } else { format!("{preamble}\n\n{body}") })
}

/// The same script, in which Grafana replaces only what it is meant to.
pub(crate) fn for_grafana(script: &str, variables: &Variables) -> Result<String> {
    let tokens = lex(script, FileId::HIDDEN);
    let text = |at: usize| &script[tokens[at].span.range()];
    let (mut out, mut done) = (String::new(), 0);
    for (at, token) in tokens.iter().enumerate() {
        let replacement = match token.kind {
            TokenKind::Text if variables.occur_in(text(at)) => {
                let error = invalid!("a variable cannot be translated where it stands in \"{}\"", text(at));
                return Err(error.help("a label that a query writes must have a fixed name"));
            }
            TokenKind::Comment => variables.defused(text(at)),
            TokenKind::Text | TokenKind::Regex => without_macros(text(at)),
            TokenKind::Dot if text(at - 1) != "v" && starts_with_macro(text(at + 1)) => {
                out += &script[done..token.span.start as usize];
                out += &format!("[\"{}\"]", text(at + 1));
                done = tokens[at + 1].span.end as usize;
                continue;
            }
            _ => continue,
        };
        out += &script[done..token.span.start as usize];
        out += &replacement;
        done = token.span.end as usize;
    }
    Ok(out + &script[done..])
}

fn starts_with_macro(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphabetic()).next().is_some_and(|word| GRAFANA_MACROS.contains(&word))
}

/// The text of a string or a regex, with the first letter of each macro's name as an escape.
fn without_macros(text: &str) -> String {
    let escaped = |(at, part): (usize, &str)| match part.as_bytes() {
        [first, ..] if at > 0 && starts_with_macro(part) => format!("\\x{first:02x}{}", &part[1..]),
        _ => part.to_string(),
    };
    text.split('.').enumerate().map(escaped).collect::<Vec<_>>().join(".")
}

impl Translation {
    pub(super) fn new(
        query: &Query,
        form: Form,
        statements: Vec<FluxStatement>,
        result: ResultType,
        span: Span,
    ) -> Result<Translation> {
        let body = statements.iter().map(|statement| &*statement.text).collect::<Vec<_>>().join("\n\n");
        let mut header = format!("PromQL: {}", query.text.trim().replace('\n', "\n    "));
        let mut nonstandard = Vec::new();
        if form == Form::Standard {
            let name = match query.layout {
                MetricLayout::Field => "its _field",
                MetricLayout::Measurement => "its _measurement",
                MetricLayout::MeasurementField => "its _measurement and _field, joined by \"_\"",
            };
            header += &format!("\nData: a metric's name is {name}, and its labels are the other group key columns.");
            nonstandard.extend(helpers::nonstandard_calls(&body).map(|name| format!("{PACKAGE_PATH}.{name}")));
        }
        let script = match form {
            Form::Standard => after(&helpers::definitions_for(&body), &body),
            Form::Short => short_script(&body, &[]),
        };
        let mut flux = comment(&header) + &script.map_err(|error| error.at(span))?;
        if query.timing == Timing::Dashboard {
            flux = for_grafana(&flux, &query.panel.variables).map_err(|error| error.at(span))?;
        }
        let origins = statements.into_iter().map(|statement| statement.origins).collect();
        Ok(Translation { flux, result, nonstandard, span, origins })
    }

    /// The printed text, parsed again. Its calls point into the PromQL, and nothing into the Flux.
    pub(crate) fn syntax(&self) -> Result<ast::File> {
        let mut file = flux::parse(&self.flux, FileId::HIDDEN).map_err(|error: Error| error.at(self.span))?;
        for (statement, origins) in file.body.iter_mut().rev().zip(self.origins.iter().rev()) {
            let (ast::StatementKind::Assign { value, .. } | ast::StatementKind::Expr(value)) = &mut statement.kind
            else {
                continue;
            };
            let mut step = Some(value);
            for &origin in origins.iter().rev() {
                let Some(ast::Expr { span, kind: ast::ExprKind::Call { callee, pipe, .. }, .. }) = step else { break };
                (*span, callee.span) = (origin, origin);
                step = pipe.as_deref_mut();
            }
        }
        Ok(file)
    }
}
