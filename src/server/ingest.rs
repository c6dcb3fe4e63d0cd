//! What the routes that take points share.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::Request;
use axum::http::StatusCode;
use tokio::sync::OwnedSemaphorePermit;

use super::body::Payload;
use super::failure::{Failure, Outcome};
use super::work::blocking_here;
use super::{Limits, ServerState};
use crate::context::{Context, Resources};
use crate::diagnostic::{Error, Result};
use crate::engine::{BucketAction, Catalog, WriteOptions, Written};
use crate::points::Batch;

/// What the store allocates to sort, encode and index a batch.
const BYTES_PER_POINT: usize = 32;
const BYTES_PER_SERIES: usize = 256;

/// How long a write keeps its place while its body arrives.
const PROMPT_BODY: Duration = Duration::from_millis(50);

/// Where a request's points go.
pub(super) enum Destination {
    Bucket(String),
    /// A database of InfluxDB 1. Its bucket is looked up with the rest of the work, which saves a change of thread.
    Database {
        name: String,
        policy: Option<String>,
    },
}

/// Where a request's points go, and how its body is read.
pub(super) struct Ingest {
    pub catalog: Catalog,
    pub destination: Destination,
    pub options: WriteOptions,
    /// The content encoding of a request that names none.
    pub encoding: &'static str,
}

impl Ingest {
    /// Stores the batch that `decode` makes of the body. Once that is durable, returns what the bucket took of it, and
    /// the other result of `decode`.
    pub(crate) async fn run<T>(
        self,
        shared: Arc<ServerState>,
        request: Request,
        decode: impl FnOnce(Bytes, &Context) -> Result<(Batch, T)>,
    ) -> Outcome<(Written, T)> {
        if let Destination::Bucket(name) = &self.destination {
            self.catalog.authorize(BucketAction::Write, name)?;
        }
        let limits = shared.config.limits;
        let (_place, mut payload) = receive_in_turn(&shared, request).await?;
        if payload.encoding.is_empty() {
            payload.encoding = self.encoding.into();
        }
        blocking_here(|| {
            let context = payload.context.clone();
            let _account = context.enter();
            let bucket = match self.destination {
                Destination::Bucket(name) => name,
                Destination::Database { name, policy } => self.catalog.bucket_for_database(&name, policy.as_deref())?,
            };
            let body = payload.decompress(limits.decompressed_bytes, Context::reserve)?;
            let (batch, extra) = decode(body, &context).map_err(Failure::of_body)?;
            let room = batch.len() * BYTES_PER_POINT + batch.keys().len() * BYTES_PER_SERIES;
            let written = context.reserve_for(room, || self.catalog.write(&bucket, batch, self.options, &context));
            let written = written.flatten().map_err(Failure::of_body)?;
            shared.metrics.points_written.fetch_add(written.points as u64, Relaxed);
            Ok((written, extra))
        })
    }
}

/// The reply to a write of which something was left out. InfluxDB's clients look for the words "partial write".
pub(super) fn partial_write(status: StatusCode, reason: &Error, dropped: usize) -> Failure {
    Failure::new(status, format!("partial write: {reason} dropped={dropped}"))
}

/// A write's body, and its place among the writes at work.
///
/// The place is taken first, so that a request that waits holds no memory. A body that is slow to come gives the place
/// up, and waits for another once it is whole.
async fn receive_in_turn(shared: &ServerState, request: Request) -> Outcome<(OwnedSemaphorePermit, Payload)> {
    let Limits { body_bytes, silence, .. } = shared.config.limits;
    let place = shared.writes.enter().await?;
    let mut receiving = pin!(Payload::receive(request, body_bytes, silence, for_decoding(&shared.engine.resources)));
    if let Ok(payload) = tokio::time::timeout(PROMPT_BODY, &mut receiving).await {
        return Ok((place, payload?));
    }
    drop(place);
    let payload = receiving.await?;
    Ok((shared.writes.enter().await?, payload))
}

/// Many writes decode at once, so under a low memory limit each takes smaller steps between its checks.
fn for_decoding(resources: &Resources) -> Resources {
    /// What the text that a parser takes for one row of `frame_rows` can become.
    const ROW_BYTES: usize = 1024;
    let rows = resources.memory_limit / Limits::DEFAULT.writes / ROW_BYTES / 4;
    let mut narrowed = resources.clone();
    narrowed.frame_rows = resources.frame_rows.min(rows.max(1024));
    narrowed
}
