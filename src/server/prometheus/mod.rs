//! Prometheus's API, under `/api/v1` for the bucket `prometheus` and under `/prom/BUCKET/api/v1` for any.

mod order;
mod query;
mod remote_write;
mod rules;
mod series;

use std::sync::Arc;

use axum::extract::{FromRequest, FromRequestParts, Path, Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ServerState;
use super::body::Document;
use super::failure::{Failure, Outcome};
use super::health::check_store;
use super::reply::{self, Reply};
use super::request::Parameters;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::{BucketAction, Engine, Session};
use crate::promql;
use crate::time::{self, MILLISECOND};

const DEFAULT_BUCKET: &str = "prometheus";

const TRUNCATED: &str = "results truncated due to limit";

/// How Prometheus and its clients write the earliest and the latest time, whose years RFC 3339 cannot hold.
const MIN_TIME: &str = "-292273086-05-16T16:47:06Z";
const MAX_TIME: &str = "292277025-08-18T07:12:54.999999999Z";

/// The release of Prometheus whose PromQL this is. Grafana chooses features by it.
const PROMETHEUS_VERSION: &str = "3.5.0";

/// The probes, which need no token.
pub(super) fn open() -> Router<Arc<ServerState>> {
    let probes =
        Router::new().route("/-/healthy", get("Prometheus Server is Healthy.\n")).route("/-/ready", get(ready));
    probes.clone().nest("/prom/{bucket}", probes)
}

async fn ready(State(shared): State<Arc<ServerState>>) -> Outcome<&'static str> {
    check_store(&shared).await.map(|()| "Prometheus Server is Ready.\n")
}

pub(super) fn reading() -> Router<Arc<ServerState>> {
    let fixed = |data: Value| {
        let handler = async move || Json(success(data.clone()));
        get(handler.clone()).post(handler)
    };
    let build = json!({
        "version": PROMETHEUS_VERSION,
        "revision": concat!("millrace-", env!("CARGO_PKG_VERSION")),
        "branch": "",
        "buildUser": "",
        "buildDate": "",
        "goVersion": "",
    });
    Router::new()
        .route("/query", get(query::instant).post(query::instant))
        .route("/query_range", get(query::range).post(query::range))
        .route("/series", get(series::series).post(series::series))
        .route("/labels", get(series::label_names).post(series::label_names))
        .route("/label/{label}/values", get(series::label_values))
        .route("/metadata", get(series::metadata))
        .route("/status/buildinfo", fixed(build))
        .route("/rules", get(rules::rules).post(rules::rules))
        .route("/alerts", get(rules::alerts))
        // Grafana asks for these, of which there are none.
        .route("/query_exemplars", fixed(json!([])))
}

pub(super) fn writing() -> Router<Arc<ServerState>> {
    Router::new().route("/write", post(remote_write::write))
}

fn success(data: Value) -> Value {
    json!({"status": "success", "data": data})
}

/// A failure in Prometheus's form.
fn refusal(failure: Failure) -> Response {
    let kind = match failure.status.as_u16() {
        404 => "not_found",
        422 => "execution",
        500 => "internal",
        503 if failure.kind == Some(ErrorKind::Timeout) => "timeout",
        503 => "unavailable",
        _ => "bad_data",
    };
    let body = json!({"status": "error", "errorType": kind, "error": failure.message});
    failure.with_body(body)
}

/// An error in a query that was well formed.
fn in_execution(error: Error) -> Failure {
    match Failure::from(error) {
        Failure { status: StatusCode::BAD_REQUEST, message, .. } => {
            Failure::new(StatusCode::UNPROCESSABLE_ENTITY, message)
        }
        other => other,
    }
}

#[derive(Deserialize)]
struct BucketPath {
    #[serde(default = "default_bucket")]
    bucket: String,
    #[serde(default)]
    label: String,
}

fn default_bucket() -> String {
    DEFAULT_BUCKET.into()
}

/// A request to read, with its parameters from the URL and from a form.
struct Inquiry {
    shared: Arc<ServerState>,
    /// It works for the caller.
    engine: Engine,
    target: BucketPath,
    /// Those of the form join them once the request has its turn.
    parameters: Parameters,
    form: Document,
    gzip: bool,
}

impl FromRequest<Arc<ServerState>> for Inquiry {
    type Rejection = Response;

    async fn from_request(request: Request, shared: &Arc<ServerState>) -> Result<Inquiry, Response> {
        let (mut parts, body) = request.into_parts();
        let target = Path::from_request_parts(&mut parts, shared).await;
        let Path::<BucketPath>(target) = target.map_err(|error| refusal(Failure::invalid(error.body_text())))?;
        let engine = Engine::from_request_parts(&mut parts, shared).await.map_err(refusal)?;
        engine.own_catalog().authorize(BucketAction::Read, &target.bucket).map_err(|error| refusal(error.into()))?;
        let (in_url, gzip) = (Parameters::of(&parts.uri), reply::accepts_gzip(&parts.headers));
        let form = Document::from_request(Request::from_parts(parts, body), shared).await.map_err(refusal)?;
        Ok(Inquiry { shared: shared.clone(), engine, target, parameters: in_url, form, gzip })
    }
}

impl Inquiry {
    async fn answer(mut self, work: fn(&Inquiry, &mut Session, &mut Reply) -> Outcome<()>) -> Response {
        let (shared, gzip) = (self.shared.clone(), self.gzip);
        let session = shared.session(&self.engine);
        let query = move |session: &mut Session, reply: &mut Reply| {
            self.read_form()?;
            if let Some(asked) = self.duration("timeout")?.filter(|asked| *asked > 0) {
                let (asked, limit) = (std::time::Duration::from_nanos(asked as u64), session.engine.resources.timeout);
                session.engine.resources.timeout = Some(limit.map_or(asked, |limit| limit.min(asked)));
            }
            self.stand_in_for_unwritten_bucket(session)?;
            work(&self, session, reply)
        };
        reply::stream(&shared, session, "application/json", gzip, query).await.map_err(refusal).into_response()
    }

    fn read_form(&mut self) -> Outcome<()> {
        /// Two short strings, in a list that has just doubled.
        const PAIR_BYTES: usize = 128;
        let bytes = self.form.bytes.len() + memchr::memchr_iter(b'&', &self.form.bytes).count() * PAIR_BYTES;
        let in_url = std::mem::take(&mut self.parameters);
        self.parameters = self.form.expand(bytes, |form| Ok(in_url.and(&form.bytes)))?;
        Ok(())
    }

    /// The default bucket reads as empty until its first write.
    fn stand_in_for_unwritten_bucket(&self, session: &mut Session) -> Result<()> {
        let is_missing =
            || session.catalog().require(DEFAULT_BUCKET).is_err_and(|error| error.kind == ErrorKind::NotFound);
        if self.target.bucket == DEFAULT_BUCKET && is_missing() {
            let empty = Engine::with_resources(session.engine.resources.clone());
            empty.mount_empty(DEFAULT_BUCKET);
            let mut stand_in = empty.session();
            (stand_in.cancel, stand_in.permissions) = (session.cancel.clone(), session.permissions);
            *session = stand_in;
        }
        Ok(())
    }

    /// A time to the millisecond. One that nanoseconds cannot hold stops at the nearest that they can.
    fn time(&self, name: &str) -> Outcome<Option<i64>> {
        const LIMIT: i64 = i64::MAX / MILLISECOND - time::DAY / MILLISECOND;
        let milliseconds = |text: &str| match text.parse::<f64>() {
            Ok(seconds) => seconds.is_finite().then_some((seconds * 1e3).round() as i64),
            Err(_) if text == MIN_TIME => Some(i64::MIN),
            Err(_) if text == MAX_TIME => Some(i64::MAX),
            Err(_) => chrono::DateTime::parse_from_rfc3339(text).ok().map(|time| time.timestamp_millis()),
        };
        let time = self.parameters.read(name, "Unix seconds or an RFC 3339 time", milliseconds)?;
        Ok(time.map(|time| time.clamp(-LIMIT, LIMIT) * MILLISECOND))
    }

    fn duration(&self, name: &str) -> Outcome<Option<i64>> {
        self.parameters.read(name, "seconds or a duration such as 1m30s", |text| match text.parse::<f64>() {
            Ok(seconds) => ((seconds * 1e3).round() as i64).checked_mul(MILLISECOND).filter(|_| seconds.is_finite()),
            Err(_) => promql::parse_duration(text),
        })
    }

    fn limit(&self) -> Outcome<usize> {
        Ok(self.parameters.count("limit")?.filter(|limit| *limit > 0).unwrap_or(usize::MAX))
    }
}
