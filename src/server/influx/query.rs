//! `POST /api/v2/query`: Flux in, and annotated CSV out unless `Accept` asks for another format.

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use serde::Deserialize;

use super::externs::{self, Extern};
use crate::codec::json_tree_bytes;
use crate::codec::write::{AnnotatedCsv, Dialect};
use crate::diagnostic::{ErrorKind, Result};
use crate::engine::{Engine, Program, Session};
use crate::server::body::Document;
use crate::server::failure::{Failure, Outcome};
use crate::server::formats::RowFormat;
use crate::server::reply::{self, Reply};
use crate::server::request::rfc3339;
use crate::server::{LogLevel, ServerState};

/// What Go writes for a time that is not set.
const UNSET_TIME: &str = "0001-01-01T00:00:00Z";

#[derive(Default, Deserialize)]
struct QueryRequest {
    query: Option<String>,
    #[serde(rename = "type")]
    language: Option<String>,
    dialect: Option<RequestedDialect>,
    #[serde(rename = "extern")]
    prelude: Option<Extern>,
    params: Option<serde_json::Map<String, serde_json::Value>>,
    now: Option<String>,
}

#[derive(Default, Deserialize)]
struct RequestedDialect {
    header: Option<bool>,
    delimiter: Option<String>,
    annotations: Option<Vec<String>>,
}

impl RequestedDialect {
    fn validate(self) -> Outcome<Dialect> {
        let delimiter = match self.delimiter.unwrap_or_default().as_bytes() {
            [] => b',',
            &[byte] if !matches!(byte, b'"' | b'\r' | b'\n') => byte,
            _ => return Err(Failure::invalid("the delimiter must be one byte, and not a quote or a line break")),
        };
        let annotation =
            |name: String| name.parse().map_err(|_| Failure::invalid(format!("unknown annotation {name:?}")));
        let annotations = self.annotations.into_iter().flatten().map(annotation).collect::<Outcome<_>>()?;
        Ok(Dialect { header: self.header.unwrap_or(true), delimiter, annotations })
    }
}

impl QueryRequest {
    fn read(document: Document) -> Outcome<QueryRequest> {
        if document.media_type != "application/vnd.flux" {
            return document.expand(json_tree_bytes(&document.bytes), Document::json);
        }
        let script = String::from_utf8(document.bytes).map_err(|_| Failure::invalid("the script is not UTF-8"))?;
        Ok(QueryRequest { query: Some(script), ..QueryRequest::default() })
    }

    fn compile(self, session: &mut Session) -> Result<Program> {
        let script = self.query.unwrap_or_default();
        let mut file = session.parse("query", &script)?;
        if let Some(prelude) = self.prelude {
            prelude.merge_into(&mut file).map_err(|error| error.context("extern"))?;
        }
        if let Some(params) = self.params {
            session.define("params", externs::parameter(params.into()).map_err(|error| error.context("params"))?);
        }
        session.compile_syntax(&file)
    }
}

pub(super) async fn query(
    State(shared): State<Arc<ServerState>>,
    engine: Engine,
    headers: HeaderMap,
    document: Document,
) -> Outcome {
    let (session, format, logger) = (shared.session(&engine), RowFormat::accepted(&headers), shared.clone());
    let gzip = format.is_none_or(RowFormat::is_compressible) && reply::accepts_gzip(&headers);
    let work = move |session: &mut Session, reply: &mut Reply| {
        answer(QueryRequest::read(document)?, format, session, reply, &logger)
    };
    reply::stream(&shared, session, format.unwrap_or(RowFormat::Csv).content_type(), gzip, work).await
}

fn answer(
    mut query: QueryRequest,
    format: Option<RowFormat>,
    session: &mut Session,
    reply: &mut Reply,
    shared: &ServerState,
) -> Outcome<()> {
    if let Some(other) = query.language.take().filter(|language| !matches!(language.as_str(), "" | "flux")) {
        return Err(Failure::invalid(format!("unknown query type {other:?}: this route runs Flux")));
    }
    if query.query.as_ref().is_none_or(|script| script.trim().is_empty()) {
        return Err(Failure::invalid("the request has no `query`"));
    }
    let dialect = query.dialect.take().unwrap_or_default().validate()?;
    session.now = query.now.take().filter(|now| now != UNSET_TIME).map(|now| rfc3339("now", &now)).transpose()?;
    let program = query.compile(session).map_err(|error| Failure::placed(&error, &session.sources))?;
    if !program.has_streams() {
        let advice = "to return a value, put it in a table with array.from";
        return Err(Failure::invalid(format!("this Flux script returns no streaming data; {advice}")));
    }
    if let Some(format) = format {
        if let Err(error) = format.write(&program, reply) {
            let failure = Failure::placed(&error, &session.sources);
            // These formats have no place for an error, so the connection is broken off and only the log can say why.
            if reply.has_started() && !matches!(error.kind, ErrorKind::Closed | ErrorKind::Cancelled) {
                shared.log(LogLevel::Failures, format_args!("a query's reply was broken off: {}", failure.message));
            }
            return Err(failure);
        }
    } else {
        let mut csv = AnnotatedCsv::new(reply, dialect, &program.context());
        if let Err(error) = program.run(&mut csv) {
            let failure = Failure::placed(&error, &session.sources);
            csv.error(&failure.message)?;
            return csv.into_inner().fail_unless_started(failure);
        }
    }
    // The reply has no place for warnings, and those of a script that writes may count points that it dropped.
    if program.plans().iter().any(|plan| plan.op.has_effect()) {
        for warning in session.take_warnings() {
            shared.log(LogLevel::Failures, format_args!("a query that writes: {warning}"));
        }
    }
    Ok(())
}
