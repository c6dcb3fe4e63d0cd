//! Streams a query's reply. The query waits while the client is not reading, and is cancelled when it leaves.
//!
//! The first chunk is held back until it is full, so that most failures still get an error status.

use std::io::{self, Write};
use std::time::Instant;

use axum::body::Body;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE};
use axum::http::{HeaderMap, HeaderValue};
use axum::response::IntoResponse;
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;

use super::ServerState;
use super::failure::{Failure, Outcome};
use super::request::offers;
use crate::context::{Cancel, Context, disown};
use crate::diagnostic::Error;
use crate::engine::Session;

const CHUNK_BYTES: usize = 256 << 10;

/// A reply that fits in a packet gains nothing from compression.
const MIN_COMPRESSED_BYTES: usize = 1400;

struct ReplyChunk {
    bytes: Vec<u8>,
    compressed: bool,
    last: bool,
}

/// Where a query writes its reply.
pub(super) struct Reply {
    pending: Vec<u8>,
    may_compress: bool,
    encoder: Option<GzEncoder<Vec<u8>>>,
    started: bool,
    deadline: Option<Instant>,
    chunks: mpsc::Sender<Outcome<ReplyChunk>>,
}

impl Reply {
    /// Ends a reply whose body already tells of `failure`. If the status has not gone out, that tells of it instead.
    pub(crate) fn fail_unless_started(&self, failure: Failure) -> Outcome<()> {
        if self.started { Ok(()) } else { Err(failure) }
    }

    /// Whether the status has gone out, so that a failure can only break the connection off.
    pub(crate) fn has_started(&self) -> bool {
        self.started
    }

    fn send_pending(&mut self, last: bool) -> io::Result<()> {
        if !self.started && self.may_compress && self.pending.len() >= MIN_COMPRESSED_BYTES {
            self.encoder = Some(GzEncoder::new(Vec::new(), Compression::fast()));
        }
        self.started = true;
        let bytes = match &mut self.encoder {
            None => std::mem::take(&mut self.pending),
            Some(encoder) => {
                encoder.write_all(&self.pending)?;
                self.pending.clear();
                if last {
                    encoder.try_finish()?
                }
                std::mem::take(encoder.get_mut())
            }
        };
        // The connection's thread frees the chunk.
        disown(bytes.capacity());
        let sending = self.chunks.send(Ok(ReplyChunk { bytes, compressed: self.encoder.is_some(), last }));
        let sent = Handle::current().block_on(async {
            match self.deadline {
                Some(deadline) => tokio::time::timeout_at(deadline.into(), sending).await.is_ok_and(|it| it.is_ok()),
                None => sending.await.is_ok(),
            }
        });
        if sent { Ok(()) } else { Err(io::Error::new(io::ErrorKind::BrokenPipe, "the client stopped reading")) }
    }
}

impl Write for Reply {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() >= CHUNK_BYTES {
            self.send_pending(false)?;
        }
        self.pending.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct CancelOnDrop(Cancel);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

pub(super) fn accepts_gzip(headers: &HeaderMap) -> bool {
    offers(headers, ACCEPT_ENCODING).any(|(coding, weight)| coding.eq_ignore_ascii_case("gzip") && weight > 0.0)
}

/// Runs `query` when its turn comes. If it fails after the reply has started, the connection is broken off.
pub(super) async fn stream(
    shared: &ServerState,
    session: Session,
    content_type: &'static str,
    may_compress: bool,
    query: impl FnOnce(&mut Session, &mut Reply) -> Outcome<()> + Send + 'static,
) -> Outcome {
    let place = shared.queries.enter().await?;
    let guard = CancelOnDrop(session.cancel.clone());
    let (chunks, mut receiver) = mpsc::channel(2);
    let deadline = session.engine.resources.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    tokio::task::spawn_blocking(move || {
        let _place = place;
        let _account = Context::new(session.engine.resources.clone(), session.cancel.clone()).enter();
        // Declared after the account, so that its values are freed while that is open.
        let mut session = session;
        let mut reply = Reply { pending: Vec::new(), may_compress, encoder: None, started: false, deadline, chunks };
        // Neither fails unless the client has stopped reading.
        match query(&mut session, &mut reply) {
            Ok(()) => drop(reply.send_pending(true)),
            Err(failure) => drop(reply.chunks.try_send(Err(failure))),
        }
    });
    let broken = || Failure::from(Error::internal("the query ended without finishing its reply"));
    let first = receiver.recv().await.ok_or_else(broken)??;
    let compressed = first.compressed;
    let body = if first.last {
        Body::from(first.bytes)
    } else {
        // The closing failure is reached only if no chunk was the last.
        let all = tokio_stream::once(Ok(first)).chain(ReceiverStream::new(receiver));
        let mut finished = false;
        Body::from_stream(all.chain(tokio_stream::once(Err(broken()))).map_while(move |chunk| {
            let _cancels_with_the_body = &guard;
            let chunk = (!finished).then_some(chunk)?;
            finished = chunk.as_ref().is_ok_and(|chunk| chunk.last);
            Some(chunk.map(|chunk| chunk.bytes).map_err(|failure| failure.message))
        }))
    };
    let mut response = ([(CONTENT_TYPE, content_type)], body).into_response();
    if compressed {
        response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
    }
    Ok(response)
}
