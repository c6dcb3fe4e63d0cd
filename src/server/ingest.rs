//! What the routes that take points share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::Request;
use axum::http::StatusCode;

use super::body::Payload;
use super::failure::{Failure, Outcome};
use super::work::blocking_here;
use super::{Limits, ServerState};
use crate::context::{Context, Resources};
use crate::diagnostic::Result;
use crate::engine::{BucketAction, Catalog, WriteOptions};
use crate::points::Batch;

/// What the store allocates to sort, encode and index a batch.
const BYTES_PER_POINT: usize = 32;
const BYTES_PER_SERIES: usize = 256;

/// Where a request's points go, and how its body is read.
pub(super) struct Ingest {
    pub catalog: Catalog,
    pub bucket: String,
    pub options: WriteOptions,
    /// The content encoding of a request that names none.
    pub encoding: &'static str,
}

impl Ingest {
    /// Stores the batch that `decode` makes of the body, and returns its other result once that is durable.
    pub(crate) async fn run<T>(
        self,
        shared: Arc<ServerState>,
        request: Request,
        decode: impl FnOnce(Vec<u8>, &Context) -> Result<(Batch, T)>,
    ) -> Outcome<T> {
        self.catalog.authorize(BucketAction::Write, &self.bucket)?;
        // The place is taken before the body is read, so that a request that waits holds no memory.
        let _place = shared.writes.enter().await?;
        let limits = shared.config.limits;
        let mut payload = Payload::receive(request, limits.body_bytes, for_decoding(&shared.engine.resources)).await?;
        if payload.encoding.is_empty() {
            payload.encoding = self.encoding.into();
        }
        blocking_here(|| {
            let context = payload.context.clone();
            let _account = context.enter();
            let body = payload.decompress(limits.decompressed_bytes, Context::reserve)?;
            let (batch, extra) = decode(body, &context).map_err(Failure::of_body)?;
            let room = batch.len() * BYTES_PER_POINT + batch.keys().len() * BYTES_PER_SERIES;
            let written = context.reserve_for(room, || self.catalog.write(&self.bucket, batch, self.options, &context));
            let written = written.flatten().map_err(Failure::of_body)?;
            shared.metrics.points_written.fetch_add(written.points as u64, Relaxed);
            let Some(reason) = written.reason else { return Ok(extra) };
            let message = format!("partial write: {reason} dropped={}", written.dropped);
            Err(Failure::new(StatusCode::UNPROCESSABLE_ENTITY, message))
        })
    }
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
