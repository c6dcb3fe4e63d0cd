//! `POST /v0/events`: NDJSON rows into an append bucket, as in Tinybird's Events API.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use hashbrown::HashMap;
use serde_json::json;

use super::ServerState;
use super::failure::Outcome;
use super::ingest::{Destination, Ingest};
use super::request::Parameters;
use crate::codec::read::Options;
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::{Catalog, Dataset, Import, WriteOptions};
use crate::points::{Batch, Shape};
use crate::time;

pub(super) async fn write(
    State(shared): State<Arc<ServerState>>,
    catalog: Catalog,
    parameters: Parameters,
    request: Request,
) -> Outcome {
    let bucket = parameters.required("name")?.to_string();
    let status = if parameters.get("wait") == Some("true") { StatusCode::OK } else { StatusCode::ACCEPTED };
    let options = WriteOptions { append: true, partial: false };
    let ingest =
        Ingest { catalog: catalog.clone(), destination: Destination::Bucket(bucket.clone()), options, encoding: "" };
    let reading = read_options(&parameters);
    let read = move |body, context: &Context| {
        require_append(&catalog, &bucket, context)?;
        let (batch, rows) = decode(body, &bucket, reading, context)?;
        let expired = catalog.oldest_writable_time(&bucket)?.map_or(0, |oldest| rows_before(&batch, oldest).min(rows));
        Ok((batch, json!({"successful_rows": rows - expired, "quarantined_rows": expired})))
    };
    let (_, counts) = ingest.run(shared, request, read).await?;
    Ok((status, Json(counts)).into_response())
}

/// How many rows have a time before `oldest`. A row gave each of its fields one point, so among the rows that share
/// their tags and time, the commonest field counts them.
fn rows_before(batch: &Batch, oldest: i64) -> usize {
    let (mut points, mut rows) = (HashMap::new(), HashMap::new());
    for (series, time, _) in batch.iter().filter(|(_, time, _)| *time < oldest) {
        let of_field: &mut usize = points.entry((series, time)).or_default();
        *of_field += 1;
        let of_tags: &mut usize = rows.entry((batch.keys().get(series).tag_set, time)).or_default();
        *of_tags = (*of_tags).max(*of_field);
    }
    rows.values().sum()
}

/// An event often holds several times, so the usual name settles which is its own.
fn read_options(parameters: &Parameters) -> Options {
    let (named, usual) = (parameters.get("time_column"), "timestamp");
    Options {
        time_column: Some(named.unwrap_or(usual).into()),
        optional: named.is_none().then(|| usual.into()).into_iter().collect(),
        default_time: Some(time::wall_clock()),
        ..Options::default()
    }
}

/// In any other bucket, two events with the same tags and time would silently become one.
fn require_append(catalog: &Catalog, name: &str, context: &Context) -> Result<()> {
    if !catalog.can_append(name, context)? {
        let message = format!("events need an append bucket, and \"{name}\" merges rows that share a series and time");
        return Err(Error::new(ErrorKind::Conflict, message).help("choose a new name, which creates one"));
    }
    Ok(())
}

fn decode(body: Bytes, bucket: &str, options: Options, context: &Context) -> Result<(Batch, usize)> {
    let mut batch = Batch::default();
    let rows = Dataset::of_json("body", body, bucket, options).import(context, &mut |piece| match piece {
        Import::Points(points) => {
            batch.append(points);
            Ok(())
        }
        Import::Series(frames) => frames.iter().try_for_each(|frame| {
            context.reserve_cells(frame.rows(), 3)?;
            batch.add_rows(frame, &Shape::of_bucket(frame)?)
        }),
    })?;
    Ok((batch, rows))
}
