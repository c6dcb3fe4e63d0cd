//! `/api/v2/buckets`.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::context::Context;
use crate::engine::{BucketAction, BucketInfo, Catalog, ORGANIZATION_ID, bucket_id};
use crate::server::ServerState;
use crate::server::body::Document;
use crate::server::failure::{Failure, Outcome};
use crate::server::request::Parameters;
use crate::server::work::blocking;
use crate::time::SECOND;
use crate::views;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct BucketSettings {
    name: Option<String>,
    retention_rules: Option<Vec<RetentionRule>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RetentionRule {
    #[serde(default)]
    every_seconds: u64,
}

fn retention(rules: &[RetentionRule]) -> Outcome<Option<i64>> {
    match rules {
        [] | [RetentionRule { every_seconds: 0 }] => Ok(None),
        [rule] => Ok(Some(i64::try_from(rule.every_seconds).unwrap_or(i64::MAX).saturating_mul(SECOND))),
        _ => Err(Failure::invalid("a bucket can have only one retention rule")),
    }
}

fn describe(name: &str, retention: Option<i64>) -> Value {
    let rule = json!({"type": "expire", "everySeconds": retention.unwrap_or(0) / SECOND});
    json!({"id": bucket_id(name), "orgID": ORGANIZATION_ID, "type": "user", "name": name, "retentionRules": [rule]})
}

fn with_id(catalog: &Catalog, id: &str) -> Outcome<BucketInfo> {
    let found = catalog.list()?.into_iter().find(|bucket| bucket_id(&bucket.name) == id);
    found.ok_or_else(|| Failure::not_found("bucket not found"))
}

fn name_with_id(catalog: &Catalog, id: &str) -> Outcome<String> {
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
    let mut buckets = blocking(move || Ok(catalog.list()?)).await?;
    let (name, id) = (parameters.get("name"), parameters.get("id"));
    buckets.retain(|it| name.is_none_or(|name| *it.name == *name) && id.is_none_or(|id| bucket_id(&it.name) == id));
    let is_exact = id.is_some() || name.and(parameters.get("org").or(parameters.get("orgID"))).is_some();
    if buckets.is_empty() && is_exact {
        return Err(Failure::not_found(format!("bucket {:?} not found", name.or(id).unwrap_or_default())));
    }
    let all = buckets.iter().map(|bucket| describe(&bucket.name, bucket.retention)).collect();
    super::page("/api/v2/buckets", all, &parameters, 20)
}

pub(super) async fn show(catalog: Catalog, Path(id): Path<String>) -> Outcome<Json<Value>> {
    let bucket = blocking(move || with_id(&catalog, &id)).await?;
    Ok(Json(describe(&bucket.name, bucket.retention)))
}

pub(super) async fn create(catalog: Catalog, document: Document) -> Outcome<(StatusCode, Json<Value>)> {
    let BucketSettings { name, retention_rules } = document.json()?;
    let name = name.ok_or_else(|| Failure::invalid("a bucket needs a `name`"))?;
    let retention = retention(&retention_rules.unwrap_or_default())?;
    blocking(move || {
        catalog.create(&name, false, retention)?;
        Ok((StatusCode::CREATED, Json(describe(&name, retention))))
    })
    .await
}

pub(super) async fn update(
    State(shared): State<Arc<ServerState>>,
    catalog: Catalog,
    Path(id): Path<String>,
    document: Document,
) -> Outcome<Json<Value>> {
    let settings: BucketSettings = document.json()?;
    blocking(move || {
        catalog.authorize(BucketAction::Manage, &name_with_id(&catalog, &id)?)?;
        let BucketInfo { name, retention: before, .. } = with_id(&catalog, &id)?;
        if settings.name.is_some_and(|new| *new != *name) {
            return Err(Failure::new(StatusCode::NOT_IMPLEMENTED, "a bucket cannot be renamed"));
        }
        let after = settings.retention_rules.map_or(Ok(before), |rules| retention(&rules))?;
        let mut resources = shared.engine.resources.clone();
        resources.timeout = None;
        let context = Context::new(resources, shared.stopping.clone());
        views::set_retention(&catalog, &name, after, &context)?;
        Ok(Json(describe(&name, after)))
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
