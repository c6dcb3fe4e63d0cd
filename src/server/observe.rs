//! The log and `/metrics`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;

use super::failure::{Failure, Outcome};
use super::health::check_store;
use super::{INFLUXDB_VERSION, ServerState};
use crate::context::memory_in_use;
use crate::engine::{Engine, ResourceKind, Right, TokenAction};
use crate::time;

/// The routes that are counted apart. A fixed list keeps the number of series small.
const ROUTES: [&str; 18] = [
    "/api/v2/query",
    "/api/v2/write",
    "/api/v2/delete",
    "/api/v2/buckets",
    "/api/v2/dbrps",
    "/api/v2/tasks",
    "/api/v1/query",
    "/api/v1/query_range",
    "/api/v1/series",
    "/api/v1/labels",
    "/api/v1/label",
    "/api/v1/write",
    "/v0/events",
    "/v0/pipes",
    "/v0/views",
    "/write",
    "/query",
    "/metrics",
];

const MAX_LOGGED_CHARS: usize = 1000;

/// Which events go to standard error.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum LogLevel {
    Off,
    /// Failed requests and task runs
    Failures,
    /// Every request and task run
    All,
}

type RouteAndStatus = (&'static str, u16);

#[derive(Default)]
pub(super) struct Metrics {
    /// How many requests were answered, and the seconds until their replies began.
    requests: Mutex<BTreeMap<RouteAndStatus, (u64, f64)>>,
    pub points_written: AtomicU64,
    pub task_runs: AtomicU64,
    pub task_failures: AtomicU64,
    pub view_failures: AtomicU64,
}

impl ServerState {
    /// Writes one line, without tokens or control characters.
    pub(super) fn log(&self, level: LogLevel, event: std::fmt::Arguments) {
        if level <= self.config.log {
            let event = self.config.tokens.redact(&event.to_string());
            let printable = event.chars().take(MAX_LOGGED_CHARS).map(|c| if c.is_control() { ' ' } else { c });
            let now = time::wall_clock() / time::MILLISECOND * time::MILLISECOND;
            let line = format!("{} {}\n", time::format(now), printable.collect::<String>());
            // A closed log is no reason to stop serving.
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }
}

fn is_under(path: &str, route: &str) -> bool {
    let without_bucket = path.strip_prefix("/prom/").and_then(|rest| Some(&rest[rest.find('/')?..]));
    without_bucket.unwrap_or(path).strip_prefix(route).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Counts and logs every request. The query string is left out, since it may hold a token.
pub(super) async fn record(State(shared): State<Arc<ServerState>>, request: Request, next: Next) -> Response {
    let (started, method, uri) = (Instant::now(), request.method().clone(), request.uri().clone());
    let route = ROUTES.into_iter().find(|route| is_under(uri.path(), route)).unwrap_or("other");
    let mut response = next.run(request).await;
    let (status, elapsed) = (response.status().as_u16(), started.elapsed());
    let (level, cause) = match response.extensions().get::<Failure>() {
        Some(failure) => (LogLevel::Failures, failure.message.as_str()),
        None => (LogLevel::All, "ok"),
    };
    shared.log(level, format_args!("{method} {} {status} {elapsed:.1?} {cause}", uri.path()));
    response.headers_mut().insert("x-influxdb-version", HeaderValue::from_static(INFLUXDB_VERSION));
    response.headers_mut().insert("x-influxdb-build", HeaderValue::from_static("OSS"));
    let mut requests = shared.metrics.requests.lock();
    let (count, seconds) = requests.entry((route, status)).or_default();
    *count += 1;
    *seconds += elapsed.as_secs_f64();
    response
}

/// The figures cover all buckets, so they are for those who may read all.
pub(super) async fn metrics(State(shared): State<Arc<ServerState>>, engine: Engine) -> Outcome {
    engine.caller().scope.require(&Right::to_all(TokenAction::Read, ResourceKind::Buckets))?;
    let ServerState { metrics, queries, writes, .. } = &*shared;
    let (store, is_healthy) = (shared.engine.store_metrics(), check_store(&shared).await.is_ok());
    let mut text = String::new();
    let mut family = |name: &str, help: &str, samples: Vec<(String, f64)>| {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        let _ = writeln!(text, "# HELP millrace_{name} {help}\n# TYPE millrace_{name} {kind}");
        text.extend(samples.iter().map(|(labels, value)| format!("millrace_{name}{labels} {value}\n")));
    };
    let labels = |(route, status): &RouteAndStatus| format!("{{route=\"{route}\",status=\"{status}\"}}");
    let requests = metrics.requests.lock();
    let both = requests.iter().map(|(key, (count, seconds))| ((labels(key), *count as f64), (labels(key), *seconds)));
    let (counts, seconds) = both.unzip();
    family("http_requests_total", "Requests answered.", counts);
    family("http_request_seconds_total", "Time until replies began.", seconds);
    for (name, help, value) in [
        ("points_written_total", "Field values stored by write requests.", metrics.points_written.load(Relaxed)),
        ("task_runs_total", "Task runs recorded.", metrics.task_runs.load(Relaxed)),
        ("task_failures_total", "Task runs recorded as failed.", metrics.task_failures.load(Relaxed)),
        ("queries_running", "Queries at work.", queries.running() as u64),
        ("queries_waiting", "Queries waiting for their turn.", queries.waiting() as u64),
        ("writes_running", "Writes at work.", writes.running() as u64),
        ("writes_waiting", "Writes waiting for their turn.", writes.waiting() as u64),
        ("connections_open", "Open connections.", shared.connections.count() as u64),
        ("connections_limit", "The most connections at once.", shared.connections.capacity() as u64),
        ("memory_bytes", "Heap in use.", memory_in_use() as u64),
        ("memory_limit_bytes", "The memory limit.", shared.engine.resources.memory_limit as u64),
        ("store_healthy", "Whether the store can take writes.", is_healthy.into()),
        ("store_bytes", "The size of the store's database.", store.disk.file),
        ("store_log_bytes", "The size of its write-ahead log.", store.disk.log),
        ("disk_available_bytes", "Free space on the store's disk.", store.disk.available),
        ("compaction_failures_total", "Compactions that failed.", store.compaction_failures),
        ("flush_failures_total", "Failures to copy the log into the database.", store.flush_failures),
        ("view_refresh_failures_total", "Refreshes of views that failed.", metrics.view_failures.load(Relaxed)),
        ("start_time_seconds", "When the server started.", (shared.started / time::SECOND) as u64),
    ] {
        family(name, help, vec![(String::new(), value as f64)]);
    }
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response())
}
