//! `/v0/pipes`: runs the named queries.

use std::sync::Arc;

use axum::extract::{Path, RawQuery, State};
use axum::http::HeaderMap;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::failure::{Failure, Outcome};
use super::formats::RowFormat;
use super::reply::{self, Reply};
use super::work::blocking;
use super::{LogLevel, ServerState};
use crate::diagnostic::ErrorKind;
use crate::engine::{Engine, Session};
use crate::pipes::{self, Pipe, PipeParameter};

/// What the path of each pipe starts with.
pub(super) const PATH: &str = "/v0/pipes/";

pub(super) fn routes() -> Router<Arc<ServerState>> {
    Router::new().route("/v0/pipes", get(list)).route("/v0/pipes/{file}", get(run))
}

/// What a caller needs in order to use each of its pipes. A default is part of the script, and so is left out.
async fn list(engine: Engine) -> Outcome<Json<Value>> {
    let parameter =
        |it: &PipeParameter| json!({"name": it.name, "types": it.types, "list": it.list, "required": it.required});
    let describe =
        |pipe: &Pipe| json!({"name": pipe.name, "parameters": Vec::from_iter(pipe.parameters.iter().map(parameter))});
    let (pipes, _) = blocking(move || Ok(pipes::list(&engine)?)).await?;
    Ok(Json(json!({"pipes": Vec::from_iter(pipes.iter().map(describe))})))
}

/// The pipe and the format in `NAME.EXTENSION`.
fn split(file: &str) -> Outcome<(String, RowFormat)> {
    let (name, extension) = file.rsplit_once('.').unwrap_or_default();
    let format = RowFormat::EXTENSIONS.iter().find(|(known, _)| *known == extension);
    format.map(|(_, format)| (name.into(), *format)).ok_or_else(|| {
        let known = RowFormat::EXTENSIONS.map(|(extension, _)| extension).join(", .");
        Failure::not_found(format!("a pipe's path ends in its format, which is one of .{known}"))
    })
}

async fn run(
    State(shared): State<Arc<ServerState>>,
    engine: Engine,
    Path(file): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Outcome {
    let ((name, format), reader) = (split(&file)?, engine.clone());
    let pipe = blocking(move || Ok(pipes::load(&reader, &name)?)).await?;
    let given: Vec<_> = form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect();
    let (params, session, logger) = (pipe.bind(&given)?, pipe.session(&engine), shared.clone());
    let work = move |session: &mut Session, reply: &mut Reply| {
        let outcome = pipe.compile(session, params).and_then(|program| format.write(&program, reply));
        outcome.map_err(|error| {
            let (failure, is_told) = (Failure::placed(&error, &session.sources), pipes::may_see_causes(&engine));
            let client_left = matches!(error.kind, ErrorKind::Closed | ErrorKind::Cancelled);
            if (reply.has_started() || !is_told) && !client_left {
                logger.log(LogLevel::Failures, format_args!("pipe {:?}: {}", pipe.name, failure.message));
            }
            if is_told { failure } else { without_cause(failure, &pipe.name) }
        })
    };
    let gzip = format.is_compressible() && reply::accepts_gzip(&headers);
    reply::stream(&shared, session, format.content_type(), gzip, work).await
}

fn without_cause(failure: Failure, name: &str) -> Failure {
    let what = match failure.kind {
        Some(ErrorKind::Timeout) => "took too long",
        Some(ErrorKind::Memory | ErrorKind::Overloaded) => "ran out of memory",
        Some(ErrorKind::Forbidden) => "asked for something that the token may not read",
        _ => "failed",
    };
    Failure { message: format!("the pipe \"{name}\" {what} (the server's log says more)"), ..failure }
}
