//! `/api/v2/dbrps`: the mappings from InfluxDB 1's databases and retention policies to buckets.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::buckets::name_with_id;
use crate::engine::{Catalog, Mapping, ORGANIZATION_ID, bucket_id};
use crate::server::body::Document;
use crate::server::failure::Outcome;
use crate::server::request::Parameters;
use crate::server::work::blocking;

#[derive(Deserialize)]
struct NewMapping {
    #[serde(rename = "bucketID")]
    bucket_id: String,
    database: String,
    retention_policy: String,
    default: Option<bool>,
}

#[derive(Deserialize)]
struct MappingChanges {
    retention_policy: Option<String>,
    default: Option<bool>,
}

fn describe(mapping: &Mapping) -> Value {
    json!({
        "id": mapping.id,
        "database": mapping.database,
        "retention_policy": mapping.policy,
        "default": mapping.is_default,
        "virtual": mapping.is_virtual,
        "orgID": ORGANIZATION_ID,
        "bucketID": bucket_id(&mapping.bucket),
    })
}

pub(super) async fn list(catalog: Catalog, parameters: Parameters) -> Outcome<Json<Value>> {
    let default = parameters.read("default", "true or false", |text| text.to_lowercase().parse::<bool>().ok())?;
    let passes = |name: &str, value: &str| parameters.get(name).is_none_or(|wanted| wanted == value);
    let mut mappings = blocking(move || Ok(catalog.mappings()?)).await?;
    mappings.retain(|mapping| {
        passes("id", &mapping.id)
            && passes("db", &mapping.database)
            && passes("rp", &mapping.policy)
            && passes("bucketID", &bucket_id(&mapping.bucket))
            && default.is_none_or(|default| default == mapping.is_default)
    });
    Ok(Json(json!({"content": mappings.iter().map(describe).collect::<Value>()})))
}

pub(super) async fn show(catalog: Catalog, Path(id): Path<String>) -> Outcome<Json<Value>> {
    let mapping = blocking(move || Ok(catalog.mapping(&id)?)).await?;
    Ok(Json(json!({"content": describe(&mapping)})))
}

pub(super) async fn create(catalog: Catalog, document: Document) -> Outcome<(StatusCode, Json<Value>)> {
    let new: NewMapping = document.json()?;
    blocking(move || {
        let bucket = name_with_id(&catalog, &new.bucket_id)?;
        let mapping =
            catalog.create_mapping(&new.database, &new.retention_policy, &bucket, new.default == Some(true))?;
        Ok((StatusCode::CREATED, Json(describe(&mapping))))
    })
    .await
}

pub(super) async fn update(catalog: Catalog, Path(id): Path<String>, document: Document) -> Outcome<Json<Value>> {
    let MappingChanges { retention_policy, default } = document.json()?;
    let mapping = blocking(move || Ok(catalog.update_mapping(&id, retention_policy, default)?)).await?;
    Ok(Json(json!({"content": describe(&mapping)})))
}

pub(super) async fn delete(catalog: Catalog, Path(id): Path<String>) -> Outcome<StatusCode> {
    blocking(move || Ok(catalog.delete_mapping(&id)?)).await.map(|()| StatusCode::NO_CONTENT)
}
