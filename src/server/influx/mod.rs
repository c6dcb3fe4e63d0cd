//! InfluxDB 2's API. There is one organization, which answers to any name.

mod authorizations;
mod buckets;
mod dbrps;
mod externs;
mod influxql;
pub(crate) mod predicate;
mod query;
mod tasks;
mod write;

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, patch, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::ServerState;
use super::failure::Outcome;
use super::health::{health, ready};
use super::request::Parameters;
use crate::engine::{Engine, ORGANIZATION_ID, secret_names};

const ORGANIZATION: &str = "millrace";

/// The routes that need no token.
pub(super) fn open() -> Router<Arc<ServerState>> {
    Router::new()
        .route("/ping", get(StatusCode::NO_CONTENT))
        .route("/health", get(health))
        .route("/ready", get(ready))
        // There is nothing to set up.
        .route("/api/v2/setup", get(async || Json(json!({"allowed": false}))))
}

pub(super) fn reading() -> Router<Arc<ServerState>> {
    Router::new()
        .route("/api/v2/query", post(query::query))
        .route("/api/v2/buckets", get(buckets::list))
        .route("/api/v2/buckets/{id}", get(buckets::show))
        .route("/api/v2/orgs", get(organizations))
        .route("/api/v2/orgs/{id}", get(async || Json(organization(None))))
        .route("/api/v2/orgs/{id}/secrets", get(secrets))
        .route("/api/v2/dbrps", get(dbrps::list))
        .route("/api/v2/dbrps/{id}", get(dbrps::show))
        .route("/query", get(influxql::query).post(influxql::query))
        // These ask for rights of their own.
        .merge(tasks::routes())
        .merge(authorizations::routes())
}

pub(super) fn writing() -> Router<Arc<ServerState>> {
    Router::new()
        .route("/api/v2/write", post(write::version_2))
        .route("/write", post(write::version_1))
        .route("/api/v2/delete", post(write::delete))
        .route("/api/v2/buckets", post(buckets::create))
        .route("/api/v2/buckets/{id}", patch(buckets::update).delete(buckets::delete))
        .route("/api/v2/dbrps", post(dbrps::create))
        .route("/api/v2/dbrps/{id}", patch(dbrps::update).delete(dbrps::delete))
}

fn organization(name: Option<&str>) -> Value {
    json!({"id": ORGANIZATION_ID, "name": name.unwrap_or(ORGANIZATION), "status": "active"})
}

async fn organizations(parameters: Parameters) -> Json<Value> {
    Json(json!({"links": {"self": "/api/v2/orgs"}, "orgs": [organization(parameters.get("org"))]}))
}

/// The names of the secrets that the caller's scripts may read.
async fn secrets(State(shared): State<Arc<ServerState>>, engine: Engine) -> Json<Value> {
    let names = if shared.session(&engine).permissions.secrets { secret_names() } else { Vec::new() };
    let organization = format!("/api/v2/orgs/{ORGANIZATION_ID}");
    Json(json!({"links": {"org": organization, "self": format!("{organization}/secrets")}, "secrets": names}))
}

/// The part of a list that `after`, `offset` and `limit` ask for, under the last word of its `path`.
fn page(path: &str, mut items: Vec<Value>, parameters: &Parameters, usual_limit: usize) -> Outcome<Json<Value>> {
    let after = parameters.get("after").map(|id| items.iter().position(|item| item["id"] == id));
    let first = match after {
        Some(position) => position.map_or(items.len(), |position| position + 1),
        None => parameters.count("offset")?.unwrap_or(0).min(items.len()),
    };
    items.drain(..first);
    let limit = parameters.count("limit")?.filter(|limit| *limit > 0).unwrap_or(usual_limit);
    let mut links = json!({"self": path});
    if items.len() > limit {
        links["next"] = format!("{path}?limit={limit}&offset={}", first + limit).into();
        items.truncate(limit);
    }
    Ok(Json(json!({"links": links, path.rsplit('/').next().unwrap_or(path): items})))
}
