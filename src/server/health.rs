//! `/health` and `/ready`, which need no token. Both fail, with the cause, while the store cannot take writes or
//! ClickHouse cannot be reached.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::failure::{Failure, Outcome};
use super::work::blocking;
use super::{INFLUXDB_VERSION, ServerState};
use crate::time::{self, Duration};

/// Fails unless the store, and ClickHouse if it is used, can take writes.
pub(super) async fn check_store(shared: &Arc<ServerState>) -> Outcome<()> {
    let shared = shared.clone();
    blocking(move || shared.engine.store_fault().map_or(Ok(()), |cause| Err(Failure::unavailable(cause)))).await
}

pub(super) async fn health(State(shared): State<Arc<ServerState>>) -> Response {
    let body = |status: &str, message: &str| {
        json!({
            "name": "influxdb",
            "message": message,
            "status": status,
            "checks": [],
            "version": INFLUXDB_VERSION,
            "commit": concat!("millrace-", env!("CARGO_PKG_VERSION")),
        })
    };
    match check_store(&shared).await {
        Ok(()) => Json(body("pass", "ready for queries and writes")).into_response(),
        Err(failure) => failure.clone().with_body(body("fail", &failure.message)),
    }
}

pub(super) async fn ready(State(shared): State<Arc<ServerState>>) -> Outcome {
    check_store(&shared).await?;
    let up = Duration::from_nanos(time::wall_clock() - shared.started);
    Ok(Json(json!({"status": "ready", "started": time::format(shared.started), "up": up.to_string()})).into_response())
}
