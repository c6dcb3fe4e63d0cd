//! Accepts connections and serves HTTP on each, over TLS if there is a certificate.
//!
//! Invariant: the accept loop waits for no client, and every wait for one has a timeout.

mod registry;
mod write_timeout;

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::{LogLevel, ServerState};
use registry::{Closing, Registration};
pub(super) use registry::{Connection, Registry};
use write_timeout::WriteTimeout;

/// Room for the longest URL, and the other headers beside it.
const MAX_HEADER_BYTES: usize = 96 << 10;

/// A shortage lasts for many connections, so it is logged at most this often.
const LOG_PERIOD: Duration = Duration::from_secs(10);

/// How long accepting pauses after it has failed.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// How many connections a process with this memory limit can hold. Raises its limit on open files as far as it may.
pub(super) fn capacity(memory_limit: usize) -> usize {
    /// Connections whose headers never end then hold well under half of the memory.
    const MEMORY_PER_CONNECTION: usize = 256 << 10;
    const FEWEST_FOR_MEMORY: usize = 256;
    const USUAL_DESCRIPTORS: u64 = 1024;
    let descriptors = rlimit::increase_nofile_limit(1 << 16).unwrap_or(USUAL_DESCRIPTORS).min(1 << 16) as usize;
    // The other quarter is for the store, mounted and temporary files, and the requests of scripts.
    (descriptors / 4 * 3).min((memory_limit / MEMORY_PER_CONNECTION).max(FEWEST_FOR_MEMORY))
}

/// Accepts connections until it is dropped. Those that are open then go on.
pub(super) async fn accept(listener: TcpListener, routes: Router, shared: Arc<ServerState>) {
    let mut last_logged: Option<Instant> = None;
    let mut log_shortage = |event: String| {
        if last_logged.is_none_or(|last| last.elapsed() >= LOG_PERIOD) {
            last_logged = Some(Instant::now());
            shared.log(LogLevel::Failures, format_args!("{event}"));
        }
    };
    loop {
        match listener.accept().await {
            Ok((socket, peer)) => {
                if shared.connections.is_full() {
                    log_shortage(format!(
                        "at the limit of {} connections, so idle ones are being closed; \
                         it follows from the limits on open files (ulimit -n) and memory",
                        shared.connections.capacity()
                    ));
                }
                let registration = shared.connections.admit().await;
                tokio::spawn(serve(socket, peer, registration, routes.clone(), shared.clone()));
            }
            // The client left while it waited to be accepted.
            Err(error) if matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) => {}
            Err(error) => {
                log_shortage(format!("cannot accept a connection: {error}"));
                shared.connections.evict();
                sleep(RETRY_PAUSE).await;
            }
        }
    }
}

async fn serve(socket: TcpStream, peer: SocketAddr, open: Registration, routes: Router, shared: Arc<ServerState>) {
    let limits = shared.config.limits;
    let first_request_by = Instant::now() + limits.first_request;
    let _ = socket.set_nodelay(true);
    // A query may wait for its reader for as long as it may run.
    let socket = WriteTimeout::new(socket, limits.idle.max(shared.engine.resources.timeout.unwrap_or_default()));
    let Some(tls) = &shared.config.tls else {
        return serve_http(socket, &open.connection, routes, first_request_by, limits.idle).await;
    };
    let handshake = tokio::select! {
        handshake = timeout_at(first_request_by, tls.acceptor().accept(socket)) => handshake,
        _ = open.connection.closing() => return,
    };
    match handshake {
        Ok(Ok(stream)) => serve_http(stream, &open.connection, routes, first_request_by, limits.idle).await,
        // Load balancers check a port by connecting and leaving.
        Ok(Err(error)) if error.kind() != ErrorKind::InvalidData => {}
        Ok(Err(error)) => shared.log(LogLevel::Failures, format_args!("TLS handshake with {peer} failed: {error}")),
        Err(_) => shared.log(LogLevel::All, format_args!("TLS handshake with {peer} timed out")),
    }
}

/// Answers requests until the client leaves, a timeout passes or the connection is told to close.
async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    connection: &Arc<Connection>,
    routes: Router,
    first_request_by: Instant,
    idle: Duration,
) {
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: hyper::Request<Incoming>| {
        connection.note_request();
        request.extensions_mut().insert(connection.clone());
        routes.call(request)
    });
    let mut builder = http1::Builder::new();
    // The wait for a header starts when the previous reply ends, so it is the idle timeout too.
    builder.timer(TokioTimer::new()).header_read_timeout(idle).max_header_size(MAX_HEADER_BYTES);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
    let mut stays_silent = pin!(async {
        sleep_until(first_request_by).await;
        if connection.has_had_request() {
            std::future::pending::<()>().await;
        }
    });
    loop {
        tokio::select! {
            biased;
            _ = &mut serving => return,
            () = &mut stays_silent => return,
            closing = connection.closing() => match closing {
                Closing::Now => return,
                Closing::AfterReply => serving.as_mut().graceful_shutdown(),
            },
        }
    }
}
