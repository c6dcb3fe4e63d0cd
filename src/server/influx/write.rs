//! Writing line protocol, and deleting points.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use serde::Deserialize;

use super::{buckets, predicate};
use crate::codec::line_protocol::{self, DroppedLines, ParseOptions};
use crate::diagnostic::ErrorKind;
use crate::engine::{Catalog, PointDeletion, WriteOptions, Written};
use crate::server::ServerState;
use crate::server::body::Document;
use crate::server::failure::{Failure, Outcome};
use crate::server::ingest::{Destination, Ingest, partial_write};
use crate::server::request::{Parameters, rfc3339};
use crate::server::work::blocking;
use crate::time::{self, HOUR, Interval, MICROSECOND, MILLISECOND, MINUTE, SECOND};

/// InfluxDB 2 takes the first four, and InfluxDB 1 all.
const PRECISIONS: [(&str, i64); 8] = [
    ("ns", 1),
    ("us", MICROSECOND),
    ("ms", MILLISECOND),
    ("s", SECOND),
    ("n", 1),
    ("u", MICROSECOND),
    ("m", MINUTE),
    ("h", HOUR),
];

pub(super) async fn version_2(
    State(shared): State<Arc<ServerState>>,
    catalog: Catalog,
    parameters: Parameters,
    request: Request,
) -> Outcome<StatusCode> {
    let bucket = buckets::named_in(&catalog, &parameters).await?;
    write(shared, catalog, Destination::Bucket(bucket), precision(&parameters, &PRECISIONS[..4])?, request).await
}

pub(super) async fn version_1(
    State(shared): State<Arc<ServerState>>,
    catalog: Catalog,
    parameters: Parameters,
    request: Request,
) -> Outcome<StatusCode> {
    let (name, policy) = (parameters.required("db")?.to_string(), parameters.get("rp").map(String::from));
    write(shared, catalog, Destination::Database { name, policy }, precision(&parameters, &PRECISIONS)?, request).await
}

fn precision(parameters: &Parameters, units: &[(&str, i64)]) -> Outcome<i64> {
    let size = |text: &str| units.iter().find(|(name, _)| *name == text).map(|(_, size)| *size);
    Ok(parameters.read("precision", "one of ns, us, ms and s", size)?.unwrap_or(1))
}

async fn write(
    shared: Arc<ServerState>,
    catalog: Catalog,
    destination: Destination,
    precision: i64,
    request: Request,
) -> Outcome<StatusCode> {
    let options = ParseOptions { precision, now: time::wall_clock(), ..ParseOptions::default() };
    // An agent drops a refused batch, so one conflicting point must not cost it the others.
    let ingest = Ingest { catalog, destination, options: WriteOptions { append: false, partial: true }, encoding: "" };
    let parse = move |body: Bytes, context: &_| match line_protocol::parse_request(&body, &options, context)? {
        // A body without one good line creates no bucket.
        (batch, Some(lines)) if batch.is_empty() && is_malformed(&lines) => Err(lines.reason),
        parsed => Ok(parsed),
    };
    let (Written { dropped, reason, .. }, lines) = ingest.run(shared, request, parse).await?;
    let status = if lines.as_ref().is_some_and(is_malformed) {
        StatusCode::BAD_REQUEST
    } else {
        StatusCode::UNPROCESSABLE_ENTITY
    };
    match (lines, reason) {
        (Some(lines), _) => Err(partial_write(status, &lines.reason, lines.count + dropped)),
        (None, Some(reason)) => Err(partial_write(status, &reason, dropped)),
        (None, None) => Ok(StatusCode::NO_CONTENT),
    }
}

/// Whether any of the lines has a mistake, and is not just too large.
fn is_malformed(lines: &DroppedLines) -> bool {
    lines.reason.kind != ErrorKind::Limit
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Deletion {
    start: String,
    stop: String,
    predicate: Option<String>,
}

pub(super) async fn delete(catalog: Catalog, parameters: Parameters, document: Document) -> Outcome<StatusCode> {
    let Deletion { start, stop, predicate } = document.json()?;
    let range = Interval { start: rfc3339("start", &start)?, stop: rfc3339("stop", &stop)?.saturating_add(1) };
    if range.is_empty() {
        return Err(Failure::invalid("`stop` is before `start`"));
    }
    let conditions = predicate::parse(&predicate.unwrap_or_default())?;
    let bucket = buckets::named_in(&catalog, &parameters).await?;
    let deletion = PointDeletion { range, conditions, refuses_unknown_tags: false };
    blocking(move || Ok(catalog.delete_points(&bucket, &deletion)?)).await.map(|_| StatusCode::NO_CONTENT)
}
