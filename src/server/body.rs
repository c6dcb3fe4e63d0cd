//! Receives and decompresses a request's body.
//!
//! Invariant: every buffer is reserved before it is filled, and charged to the request's own account.

use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{FromRequest, Request};
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use bytes::Bytes;
use bytesize::ByteSize;
use flate2::bufread::MultiGzDecoder;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};
use tokio_stream::StreamExt;

use super::ServerState;
use super::failure::{Failure, Outcome};
use crate::context::{Cancel, Context, Resources};
use crate::diagnostic::Result;

/// The limit on bodies that hold no points, such as scripts.
const MAX_DOCUMENT_BYTES: usize = 8 << 20;

/// The slowest that a body may arrive on average, once it has taken as long as one silence may.
const MIN_BYTES_PER_SECOND: u64 = 500;

/// A body gets room on the word of its header only as it arrives. Up to the usual size it gets many times what has
/// come, so that it is not copied.
const EARLY_GROWTH: usize = 256;
const USUAL_BODY_BYTES: usize = 1 << 20;

/// How a buffer is asked for: [`Context::reserve`], or [`Context::reserve_now`] on a thread that serves connections.
type Reserve = fn(&Context, usize) -> Result<()>;

/// A header's value in lower case, without its parameters.
fn bare_header(headers: &HeaderMap, name: HeaderName) -> String {
    let text = headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    text.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn too_large(what: &str, limit: usize) -> Failure {
    let message = format!("the {what} is larger than the limit of {}", ByteSize(limit as u64));
    Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}

/// Gives `buffer` room for `capacity` bytes in all.
fn grow(buffer: &mut Vec<u8>, capacity: usize, context: &Context, reserve: Reserve) -> Outcome<()> {
    let _account = context.enter();
    reserve(context, capacity).map_err(Failure::of_body)?;
    buffer.reserve_exact(capacity - buffer.len());
    // Another request may have been given the same room meanwhile.
    reserve(context, 0).map_err(Failure::of_body)
}

/// A body as it was sent.
pub(super) struct Payload {
    bytes: Bytes,
    pub encoding: String,
    pub media_type: String,
    /// The request's account. It has no timeout, since the client sets the pace.
    pub context: Context,
}

impl Payload {
    /// Receives up to `limit` bytes, unless none arrive for as long as `silence`.
    pub(crate) async fn receive(
        request: Request,
        limit: usize,
        silence: Duration,
        mut resources: Resources,
    ) -> Outcome<Payload> {
        resources.timeout = None;
        let context = Context::new(resources, Cancel::default());
        let (Parts { headers, .. }, body) = request.into_parts();
        let announced = body.size_hint().exact().map(|size| size as usize);
        let largest = announced.unwrap_or(limit);
        let mut kept = if largest > limit { Err(too_large("body", limit)) } else { Ok(Vec::new()) };
        let (mut chunks, mut received) = (body.into_data_stream(), 0);
        // A body that comes in one piece stays in the connection's buffer.
        let mut whole = None;
        let started = Instant::now();
        let deadline = |received: usize| {
            let earned = Duration::from_secs(received as u64 / MIN_BYTES_PER_SECOND);
            Instant::now().min(started + earned) + silence
        };
        let stalled = |_| Failure::unavailable("the request's body stopped arriving, or arrives too slowly");
        // Reading on after a refusal lets the client finish sending, and so see it and split or keep its batch.
        while received <= limit.saturating_mul(4).max(MAX_DOCUMENT_BYTES)
            && let Some(chunk) = timeout_at(deadline(received), chunks.next()).await.map_err(stalled)?
        {
            let chunk = chunk.map_err(|error| Failure::unavailable(format!("cannot read the body: {error}")))?;
            received += chunk.len();
            if announced == Some(chunk.len()) && kept.is_ok() {
                whole = Some(chunk);
                continue;
            }
            let _account = context.enter();
            kept = kept.and_then(|mut bytes| {
                if received > limit {
                    return Err(too_large("body", limit));
                }
                if received > bytes.capacity() {
                    let trusted = (4 * received).max((EARLY_GROWTH * received).min(USUAL_BODY_BYTES));
                    let ahead = if announced.is_some() { trusted } else { 2 * received };
                    grow(&mut bytes, ahead.min(largest).max(received), &context, Context::reserve_now)?;
                }
                bytes.extend_from_slice(&chunk);
                Ok(bytes)
            });
        }
        let (encoding, media_type) = (bare_header(&headers, CONTENT_ENCODING), bare_header(&headers, CONTENT_TYPE));
        Ok(Payload { bytes: whole.unwrap_or(kept?.into()), encoding, media_type, context })
    }

    /// The body without its content encoding, if that is within `limit`.
    pub(crate) fn decompress(self, limit: usize, reserve: Reserve) -> Outcome<Bytes> {
        let _account = self.context.enter();
        let compressed = self;
        match compressed.encoding.as_str() {
            "" | "identity" => Ok(compressed.bytes),
            "gzip" | "x-gzip" => compressed.gunzip(limit, reserve).map(Bytes::from),
            "snappy" => compressed.unsnap(limit, reserve).map(Bytes::from),
            other => Err(Failure::new(
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("the content encoding {other:?} is not supported; use gzip or snappy"),
            )),
        }
    }

    fn damaged(&self, error: impl std::fmt::Display) -> Failure {
        Failure::invalid(format!("the body is not valid {}: {error}", self.encoding))
    }

    /// An empty buffer for a decompressed body of `size` bytes.
    fn buffer(&self, size: usize, limit: usize, reserve: Reserve) -> Outcome<Vec<u8>> {
        if size > limit {
            return Err(too_large("decompressed body", limit));
        }
        let mut plain = Vec::new();
        grow(&mut plain, size, &self.context, reserve).map(|()| plain)
    }

    fn unsnap(&self, limit: usize, reserve: Reserve) -> Outcome<Vec<u8>> {
        let size = snap::raw::decompress_len(&self.bytes).map_err(|error| self.damaged(error))?;
        let mut plain = self.buffer(size, limit, reserve)?;
        plain.resize(size, 0);
        snap::raw::Decoder::new().decompress(&self.bytes, &mut plain).map_err(|error| self.damaged(error))?;
        Ok(plain)
    }

    /// Gzip ends with the size of its last member, which is nearly always the only one. Where that size is wrong or
    /// would be refused, the body is measured first, by decompressing it without keeping it.
    fn gunzip(&self, limit: usize, reserve: Reserve) -> Outcome<Vec<u8>> {
        let most = limit.min(self.context.resources().memory_limit);
        let stated = self.bytes.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
        if stated <= most
            && let Some(plain) = self.gunzip_within(stated, limit, reserve)?
        {
            return Ok(plain);
        }
        let mut decoder = MultiGzDecoder::new(&*self.bytes).take(most as u64 + 1);
        let size = io::copy(&mut decoder, &mut io::sink()).map_err(|error| self.damaged(error))?;
        self.gunzip_within(size as usize, limit, reserve)?.ok_or_else(|| too_large("decompressed body", most))
    }

    /// There is none if it is longer than `size`.
    fn gunzip_within(&self, size: usize, limit: usize, reserve: Reserve) -> Outcome<Option<Vec<u8>>> {
        let mut plain = self.buffer(size, limit, reserve)?;
        let mut decoder = MultiGzDecoder::new(&*self.bytes);
        decoder.by_ref().take(size as u64).read_to_end(&mut plain).map_err(|error| self.damaged(error))?;
        let further = decoder.read(&mut [0]).map_err(|error| self.damaged(error))?;
        Ok((further == 0).then_some(plain))
    }
}

/// The body of a request that carries no points.
pub(super) struct Document {
    pub bytes: Vec<u8>,
    pub media_type: String,
    /// The account that holds the bytes.
    context: Context,
}

impl Document {
    /// Reads the body as a type whose size is near that of its text.
    pub(crate) fn json<T: DeserializeOwned>(&self) -> Outcome<T> {
        let bytes = if self.bytes.is_empty() { b"{}" } else { &*self.bytes };
        serde_json::from_slice(bytes).map_err(|error| Failure::invalid(format!("cannot read the JSON body: {error}")))
    }

    /// Runs `parse`, which makes up to `bytes` of the body, once there is room. It may wait.
    pub(crate) fn expand<T>(&self, bytes: usize, parse: impl FnOnce(&Document) -> Outcome<T>) -> Outcome<T> {
        self.context.reserve_for(bytes, || parse(self)).map_err(Failure::of_body)?
    }
}

impl FromRequest<Arc<ServerState>> for Document {
    type Rejection = Failure;

    async fn from_request(request: Request, shared: &Arc<ServerState>) -> Outcome<Document> {
        let (silence, resources) = (shared.config.limits.silence, shared.engine.resources.clone());
        let payload = Payload::receive(request, MAX_DOCUMENT_BYTES, silence, resources).await?;
        let (media_type, context) = (payload.media_type.clone(), payload.context.clone());
        let bytes = payload.decompress(MAX_DOCUMENT_BYTES, Context::reserve_now)?;
        let _account = context.enter();
        Ok(Document { bytes: bytes.into(), media_type, context })
    }
}
