//! The HTTP server: InfluxDB 2's and Prometheus's APIs over one [`Engine`].

mod auth;
mod body;
mod connections;
mod cors;
mod events;
mod failure;
mod formats;
mod health;
mod influx;
mod ingest;
mod observe;
mod pipes;
mod prometheus;
mod reply;
mod request;
mod scheduler;
mod tls;
mod views;
mod work;
#[cfg(test)]
mod tests;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use tokio::runtime::Runtime;
use tokio::sync::{Notify, watch};

use crate::context::{Cancel, STACK_BYTES};
use crate::diagnostic::{Error, Result};
use crate::engine::{Engine, Permissions};
use crate::promql::MetricLayout;
use crate::time;
use auth::Access;
pub(crate) use auth::Tokens;
use connections::Registry;
use failure::Failure;
pub(crate) use influx::predicate;
pub(crate) use observe::LogLevel;
use observe::Metrics;
pub(crate) use tls::Tls;
use work::Gate;

/// The release of InfluxDB whose API this is. Clients choose features by it.
const INFLUXDB_VERSION: &str = "v2.7.12";

/// How long a stop waits for requests under way.
const GRACE: Duration = Duration::from_secs(10);

/// Limits on requests. Those on a query's time and on memory are the engine's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub body_bytes: usize,
    pub decompressed_bytes: usize,
    pub queries: usize,
    pub writes: usize,
    /// How long a request may wait for its turn.
    pub wait: Duration,
    /// The most connections at once, if the limits on open files and memory allow so many.
    pub connections: usize,
    /// How long a new connection may take over its handshake and its first request's header.
    pub first_request: Duration,
    /// How long a connection may wait between requests.
    pub idle: Duration,
    /// How long a body may go without a new byte.
    pub silence: Duration,
}

impl Limits {
    pub(crate) const DEFAULT: Limits = Limits {
        body_bytes: 64 << 20,
        decompressed_bytes: 256 << 20,
        queries: 16,
        writes: 16,
        wait: Duration::from_secs(30),
        connections: usize::MAX,
        first_request: Duration::from_secs(10),
        idle: Duration::from_secs(180),
        silence: Duration::from_secs(30),
    };
}

pub(crate) struct Config {
    pub tokens: Tokens,
    pub limits: Limits,
    /// What scripts sent with the full token may do.
    pub allowed: Permissions,
    /// Where PromQL finds the names of metrics.
    pub layout: MetricLayout,
    pub log: LogLevel,
    /// Without it the server speaks plain HTTP.
    pub tls: Option<Tls>,
}

#[cfg(test)]
impl Config {
    /// Scripts may read and write buckets, and nothing else.
    pub(crate) fn new(tokens: Tokens) -> Config {
        let allowed = Permissions { files: false, network: false, secrets: false, ..Permissions::ALL };
        Config {
            tokens,
            limits: Limits::DEFAULT,
            allowed,
            layout: MetricLayout::default(),
            log: LogLevel::Failures,
            tls: None,
        }
    }
}

/// What every handler can reach.
struct ServerState {
    engine: Engine,
    config: Config,
    connections: Registry,
    queries: Gate,
    writes: Gate,
    metrics: Metrics,
    event_notices: events::EventNotices,
    started: i64,
    /// Stops the work that no request waits for.
    stopping: Cancel,
    /// Asks for the certificate to be read again.
    reload: Notify,
}

/// A server that is listening, and will answer once it runs.
pub(crate) struct Server {
    listener: TcpListener,
    runtime: Runtime,
    shared: Arc<ServerState>,
    stop: watch::Sender<bool>,
}

impl Server {
    pub(crate) fn bind(address: impl ToSocketAddrs, engine: Engine, config: Config) -> Result<Server> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        // With a stack this deep, no query has to map one of its own.
        let runtime =
            tokio::runtime::Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()?;
        let Limits { queries, writes, wait, .. } = config.limits;
        let capacity = connections::capacity(engine.resources.memory_limit).min(config.limits.connections);
        let shared = ServerState {
            engine,
            config,
            connections: Registry::new(capacity),
            queries: Gate::new("queries", queries, wait),
            writes: Gate::new("writes", writes, wait),
            metrics: Metrics::default(),
            event_notices: Default::default(),
            started: time::wall_clock(),
            stopping: Cancel::default(),
            reload: Notify::new(),
        };
        Ok(Server { listener, runtime, shared: Arc::new(shared), stop: watch::Sender::new(false) })
    }

    pub(crate) fn address(&self) -> Result<SocketAddr> {
        Ok(self.listener.local_addr()?)
    }

    /// A function that makes [`Server::run`] finish.
    pub(crate) fn stopper(&self) -> impl Fn() + Send + Sync + use<> {
        let stop = self.stop.clone();
        move || _ = stop.send_replace(true)
    }

    /// Makes Ctrl-C and SIGTERM stop the server.
    pub(crate) fn stop_on_signals(&self) -> Result<()> {
        let _inside = self.runtime.enter();
        #[cfg(unix)]
        let signals = {
            use tokio::signal::unix::{SignalKind, signal};
            [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]
        };
        #[cfg(windows)]
        let signals = [tokio::signal::windows::ctrl_c()?];
        for mut signal in signals {
            let stop = self.stopper();
            tokio::spawn(async move { signal.recv().await.map(|()| stop()) });
        }
        Ok(())
    }

    /// Makes SIGHUP reload the certificate, if there is one, instead of ending the process.
    pub(crate) fn reload_on_hangup(&self) -> Result<()> {
        #[cfg(unix)]
        {
            use tokio::signal::unix::{SignalKind, signal};
            let _inside = self.runtime.enter();
            let (mut hangups, shared) = (signal(SignalKind::hangup())?, self.shared.clone());
            tokio::spawn(async move {
                while hangups.recv().await.is_some() {
                    shared.reload.notify_one();
                }
            });
        }
        Ok(())
    }

    /// Serves until it is stopped. Then it lets requests under way finish, and compacts the store.
    pub(crate) fn run(self) -> Result<()> {
        let Server { listener, runtime, shared, stop } = self;
        let logger = shared.clone();
        let compactor =
            shared.engine.compact_in_background(move |error| logger.log(LogLevel::Failures, format_args!("{error}")));
        let keeping_fresh = shared.clone();
        let refresher = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let report = |error| {
                keeping_fresh.metrics.view_failures.fetch_add(1, Relaxed);
                keeping_fresh.log(LogLevel::Failures, format_args!("{error}"));
            };
            crate::views::keep_fresh(&keeping_fresh.engine, &keeping_fresh.stopping, report)
        })?;
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener)?;
            tokio::spawn(scheduler::schedule_tasks(shared.clone()));
            tokio::spawn(scheduler::drop_expired_points(shared.clone()));
            tokio::spawn(tls::keep_current(shared.clone()));
            let accepting = tokio::spawn(connections::accept(listener, routes(&shared), shared.clone()));
            let _ = stop.subscribe().wait_for(|stopped| *stopped).await;
            shared.stopping.cancel();
            shared.engine.stop_waiting_for_lock();
            accepting.abort();
            let _ = accepting.await;
            let _ = tokio::time::timeout(GRACE, shared.connections.close_all()).await;
            Ok::<_, Error>(())
        })?;
        shared.stopping.cancel();
        // Dropping the connections that are left cancels their queries.
        runtime.shutdown_timeout(GRACE);
        let refreshed = refresher.join().map_err(|_| Error::internal("refreshing views stopped"));
        compactor.stop().and(refreshed)
    }
}

fn routes(shared: &Arc<ServerState>) -> Router {
    let needing = |access| from_fn_with_state((shared.clone(), access), auth::require);
    let reading = Router::new()
        .merge(influx::reading())
        .nest("/api/v1", prometheus::reading())
        .nest("/prom/{bucket}/api/v1", prometheus::reading())
        .merge(pipes::routes())
        .merge(views::routes())
        .route("/metrics", get(observe::metrics))
        .fallback(async || Failure::not_found("path not found"))
        .layer(needing(Access::AnyToken));
    let writing = Router::new()
        .merge(influx::writing())
        .nest("/api/v1", prometheus::writing())
        .nest("/prom/{bucket}/api/v1", prometheus::writing())
        .route("/v0/events", post(events::write))
        .route_layer(needing(Access::Writer));
    let all = influx::open()
        .merge(prometheus::open())
        .merge(reading)
        .merge(writing)
        .method_not_allowed_fallback(async || Failure::new(StatusCode::METHOD_NOT_ALLOWED, "method not allowed"));
    cors::allow_any_origin(all).layer(from_fn_with_state(shared.clone(), observe::record)).with_state(shared.clone())
}
