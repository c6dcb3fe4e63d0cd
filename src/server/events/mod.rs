//! `POST /v0/events`: NDJSON rows into a bucket, as in Tinybird's Events API.

mod notices;

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use serde::Serialize;

use super::failure::Outcome;
use super::ingest::{Destination, Ingest};
use super::request::Parameters;
use super::{LogLevel, ServerState};
use crate::codec::read::argument;
use crate::codec::read::events::{Events, body_text};
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::engine::{Catalog, WriteOptions, quarantine_of};
use crate::time;
pub(super) use notices::EventNotices;

const PARAMETERS: [&str; 4] = ["name", "time_column", "wait", "format"];

#[derive(Serialize)]
struct EventsReply {
    successful_rows: usize,
    quarantined_rows: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub(super) async fn write(
    State(shared): State<Arc<ServerState>>,
    catalog: Catalog,
    parameters: Parameters,
    request: Request,
) -> Outcome {
    refuse_unknown_parameters(request.uri())?;
    let bucket = parameters.required("name")?;
    let waits = parameters.read("wait", "true or false", |text| text.to_ascii_lowercase().parse().ok())?;
    parameters.read("format", "ndjson or json", |text| ["ndjson", "json"].contains(&text).then_some(()))?;
    let options = WriteOptions { append: true, partial: false };
    let ingest =
        Ingest { catalog: catalog.clone(), destination: Destination::Bucket(bucket.into()), options, encoding: "" };
    let read = |body: Bytes, context: &Context| {
        let text = body_text(&body);
        let (events, appends) = catalog.read_events(bucket, &text, parameters.get("time_column"), context)?;
        // These go first: if the others then fail, the client sends all again, and these replace themselves.
        catalog.quarantine(bucket, &text, &events.rejected, context)?;
        let reply = report(&shared, bucket, &events, appends);
        Ok((events.batch, reply))
    };
    let (_, reply) = ingest.run(shared.clone(), request, read).await?;
    Ok((if waits == Some(true) { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(reply)).into_response())
}

/// A misspelt parameter would otherwise store rows in a way that the sender did not mean.
fn refuse_unknown_parameters(uri: &Uri) -> Result<()> {
    let mut names = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).map(|(name, _)| name);
    let Some(name) = names.find(|name| !PARAMETERS.contains(&&**name)) else { return Ok(()) };
    let error = invalid!("unknown parameter {name:?}").help(format!("the parameters are {}", PARAMETERS.join(", ")));
    Err(error.suggest(&name, PARAMETERS))
}

/// Tells the log what is new to it, and returns what the sender is told.
fn report(shared: &ServerState, bucket: &str, events: &Events, appends: bool) -> EventsReply {
    let (notices, now) = (&shared.event_notices, time::wall_clock());
    if let Some(first) = events.rejected.first().filter(|_| notices.is_due(bucket, None, now)) {
        let (count, quarantine, cause) = (events.rejected.len(), quarantine_of(bucket), &first.cause);
        shared.log(LogLevel::Failures, format_args!("{count} of a request's events went to \"{quarantine}\": {cause}"));
    }
    let warn = |tag: &str| {
        let command = format!("millrace bucket update {} --field {}", argument(bucket), argument(tag));
        let caveat = if appends { "" } else { ", and events that share their other tags and time replace each other" };
        let warning = format!(
            "the tag \"{tag}\" of \"{bucket}\" has a new value in nearly every row, and each value makes new series; \
             after `{command}` it is a field{caveat}"
        );
        if notices.is_due(bucket, Some(tag), now) {
            shared.log(LogLevel::Failures, format_args!("{warning}"));
        }
        warning
    };
    let warnings = notices.unique_tags(bucket, events).into_iter().map(warn).collect();
    EventsReply { successful_rows: events.fitting_rows, quarantined_rows: events.rejected.len(), warnings }
}
