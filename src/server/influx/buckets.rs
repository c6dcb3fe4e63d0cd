//! `/api/v2/buckets`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::context::Context;
use crate::engine::{BucketAction, BucketDetails, BucketInfo, Catalog, ORGANIZATION_ID, bucket_id};
use crate::server::ServerState;
use crate::server::body::Document;
use crate::server::failure::{Failure, Outcome};
use crate::server::request::Parameters;
use crate::server::work::blocking;
use crate::time::{self, SECOND};
use crate::views;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BucketSettings {
    name: Option<String>,
    description: Option<String>,
    retention_rules: Option<Vec<RetentionRule>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RetentionRule {
    every_seconds: Option<u64>,
    shard_group_duration_seconds: Option<u64>,
}

fn nanoseconds(seconds: u64) -> i64 {
    i64::try_from(seconds).unwrap_or(i64::MAX).saturating_mul(SECOND)
}

impl BucketSettings {
    /// The retention period if one is given, in which `None` is for ever, and the other settings.
    fn split(&self) -> Outcome<(Option<Option<i64>>, BucketDetails)> {
        let rule = match self.retention_rules.as_deref().unwrap_or_default() {
            [] => RetentionRule::default(),
            [rule] => *rule,
            _ => return Err(Failure::invalid("a bucket can have only one retention rule")),
        };
        let retention = rule.every_seconds.map(|seconds| (seconds > 0).then(|| nanoseconds(seconds)));
        let shard_duration = rule.shard_group_duration_seconds.map(nanoseconds);
        Ok((retention, BucketDetails { description: self.description.clone(), shard_duration }))
    }
}

fn describe(name: &str, retention: Option<i64>) -> Value {
    let rule = json!({"type": "expire", "everySeconds": retention.unwrap_or(0) / SECOND});
    json!({"id": bucket_id(name), "orgID": ORGANIZATION_ID, "type": "user", "name": name, "retentionRules": [rule]})
}

/// Every bucket that the caller may read. Only those of the store have a description and a shard duration.
fn describe_all(catalog: &Catalog) -> Outcome<Vec<Value>> {
    let stored = catalog.list_stored()?;
    let with_details = |BucketInfo { name, retention }| {
        let mut described = describe(&name, retention);
        if let Ok(position) = stored.binary_search_by(|bucket| bucket.name.cmp(&name)) {
            let bucket = &stored[position];
            described["retentionRules"][0]["shardGroupDurationSeconds"] = (bucket.periods().length / SECOND).into();
            described["createdAt"] = time::format(bucket.created).into();
            if !bucket.description.is_empty() {
                described["description"] = bucket.description.as_str().into();
            }
        }
        described
    };
    Ok(catalog.list()?.into_iter().map(with_details).collect())
}

fn with_id(catalog: &Catalog, id: &str) -> Outcome<Value> {
    let found = describe_all(catalog)?.into_iter().find(|bucket| bucket["id"] == id);
    found.ok_or_else(|| Failure::not_found("bucket not found"))
}

/// The name of the bucket with an ID, if the caller may read or write it.
pub(super) fn name_with_id(catalog: &Catalog, id: &str) -> Outcome<String> {
    catalog.name_with_id(id)?.ok_or_else(|| Failure::not_found("bucket not found"))
}

/// The name of the bucket that a request gives by name or by ID.
pub(super) async fn named_in(catalog: &Catalog, parameters: &Parameters) -> Outcome<String> {
    let catalog = catalog.clone();
    if let Some(id) = parameters.get("bucketID").map(String::from) {
        return blocking(move || name_with_id(&catalog, &id)).await;
    }
    let given = parameters.required("bucket")?.to_string();
    if given.len() != ORGANIZATION_ID.len() || !given.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(given);
    }
    blocking(move || Ok(catalog.name_with_id(&given)?.unwrap_or(given))).await
}

pub(super) async fn list(catalog: Catalog, parameters: Parameters) -> Outcome<Json<Value>> {
    let mut buckets = blocking(move || describe_all(&catalog)).await?;
    let (name, id) = (parameters.get("name"), parameters.get("id"));
    buckets.retain(|it| name.is_none_or(|name| it["name"] == name) && id.is_none_or(|id| it["id"] == id));
    let is_exact = id.is_some() || name.and(parameters.get("org").or(parameters.get("orgID"))).is_some();
    if buckets.is_empty() && is_exact {
        return Err(Failure::not_found(format!("bucket {:?} not found", name.or(id).unwrap_or_default())));
    }
    super::page("/api/v2/buckets", buckets, &parameters, 20)
}

pub(super) async fn show(catalog: Catalog, Path(id): Path<String>) -> Outcome<Json<Value>> {
    blocking(move || with_id(&catalog, &id)).await.map(Json)
}

pub(super) async fn create(catalog: Catalog, document: Document) -> Outcome<(StatusCode, Json<Value>)> {
    let settings: BucketSettings = document.json()?;
    let (retention, details) = settings.split()?;
    let name = settings.name.ok_or_else(|| Failure::invalid("a bucket needs a `name`"))?;
    blocking(move || {
        catalog.create_with(&name, retention.flatten(), &details)?;
        // A token may create a bucket that it cannot read.
        let created = with_id(&catalog, &bucket_id(&name)).unwrap_or_else(|_| describe(&name, retention.flatten()));
        Ok((StatusCode::CREATED, Json(created)))
    })
    .await
}

/// Changes only the settings that the request gives.
pub(super) async fn update(
    State(shared): State<Arc<ServerState>>,
    catalog: Catalog,
    Path(id): Path<String>,
    document: Document,
) -> Outcome<Json<Value>> {
    let settings: BucketSettings = document.json()?;
    blocking(move || {
        let name = name_with_id(&catalog, &id)?;
        catalog.authorize(BucketAction::Manage, &name)?;
        let (retention, details) = settings.split()?;
        if settings.name.is_some_and(|new| new != name) {
            return Err(Failure::new(StatusCode::NOT_IMPLEMENTED, "a bucket cannot be renamed"));
        }
        if let Some(retention) = retention {
            let mut resources = shared.engine.resources.clone();
            resources.timeout = None;
            views::set_retention(&catalog, &name, retention, &Context::new(resources, shared.stopping.clone()))?;
        }
        catalog.set_details(&name, &details)?;
        with_id(&catalog, &id).map(Json)
    })
    .await
}

pub(super) async fn delete(catalog: Catalog, Path(id): Path<String>) -> Outcome<StatusCode> {
    blocking(move || {
        catalog.delete(&name_with_id(&catalog, &id)?)?;
        Ok(StatusCode::NO_CONTENT)
    })
    .await
}
