//! `/api/v2/authorizations`, which are the stored tokens, and the one user whom clients look up on the way.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ORGANIZATION;
use super::tasks::{read_status, status_word};
use crate::engine::{Engine, ORGANIZATION_ID, ResourceKind, Right, TokenAction, TokenScope, bucket_id};
use crate::server::body::Document;
use crate::server::failure::{Failure, Outcome};
use crate::server::request::Parameters;
use crate::server::work::blocking;
use crate::server::{ServerState, auth};
use crate::time;
use crate::tokens::{self, AccessToken, TokenChanges};

const PATH: &str = "/api/v2/authorizations";

/// The one user, who holds every token and answers to any name.
const USER: &str = "millrace";
const USER_ID: &str = "0000000000000002";

/// The types of resource that InfluxDB 2 has. Clients ask for rights to all of them to make an all-access token.
const RESOURCE_TYPES: [&str; 23] = [
    "authorizations",
    "buckets",
    "dashboards",
    "orgs",
    "sources",
    "tasks",
    "telegrafs",
    "users",
    "variables",
    "scrapers",
    "secrets",
    "labels",
    "views",
    "documents",
    "notificationRules",
    "notificationEndpoints",
    "checks",
    "dbrp",
    "notebooks",
    "annotations",
    "remotes",
    "replications",
    "instance",
];

pub(super) fn routes() -> Router<Arc<ServerState>> {
    Router::new()
        .route("/api/v2/authorizations", get(list).post(create))
        .route("/api/v2/authorizations/{id}", get(show).patch(update).delete(delete))
        .route_layer(from_fn_with_state(ResourceKind::Tokens, auth::require_right))
        .route("/api/v2/me", get(async || Json(user(None))))
        .route("/api/v2/users", get(users))
        .route("/api/v2/users/{id}", get(show_user))
        .route("/api/v2/resources", get(async || Json(RESOURCE_TYPES)))
}

fn user(name: Option<&str>) -> Value {
    let links = json!({"self": format!("/api/v2/users/{USER_ID}")});
    json!({"id": USER_ID, "name": name.unwrap_or(USER), "status": "active", "links": links})
}

async fn users(parameters: Parameters) -> Json<Value> {
    Json(json!({"links": {"self": "/api/v2/users"}, "users": [user(parameters.get("name"))]}))
}

async fn show_user(Path(id): Path<String>) -> Outcome<Json<Value>> {
    if id == USER_ID { Ok(Json(user(None))) } else { Err(Failure::not_found("user not found")) }
}

#[derive(Deserialize)]
struct AuthorizationSettings {
    description: Option<String>,
    status: Option<String>,
    permissions: Option<Vec<RequestedPermission>>,
}

#[derive(Deserialize)]
struct RequestedPermission {
    action: TokenAction,
    resource: RequestedResource,
}

#[derive(Deserialize)]
struct RequestedResource {
    #[serde(rename = "type")]
    kind: ResourceKind,
    id: Option<String>,
    name: Option<String>,
}

impl AuthorizationSettings {
    /// The scope that it asks for, if it asks for any right.
    fn scope(&mut self, engine: &Engine) -> Outcome<Option<TokenScope>> {
        let permissions = self.permissions.take().unwrap_or_default();
        let rights = permissions.into_iter().map(|it| it.right(engine)).collect::<Outcome<Vec<_>>>()?;
        Ok((!rights.is_empty()).then(|| TokenScope::of(rights)))
    }

    fn changes(self) -> Outcome<TokenChanges> {
        Ok(TokenChanges { name: self.description, active: read_status(self.status)? })
    }
}

impl RequestedPermission {
    /// Whatever narrows a permission is honoured or refused, since ignoring it would give more than was asked for.
    fn right(self, engine: &Engine) -> Outcome<Right> {
        let RequestedResource { kind, id, name } = self.resource;
        let name = match (&kind, id, name) {
            (ResourceKind::Other(word), ..) if !RESOURCE_TYPES.contains(&word.as_str()) => {
                return Err(Failure::invalid(format!("unknown resource type {word:?}")));
            }
            (ResourceKind::Other(_) | ResourceKind::Pipes, id, name) => id.or(name),
            (_, None, None) => None,
            (ResourceKind::Buckets, None, Some(name)) => Some(name),
            (ResourceKind::Buckets, Some(id), Some(name)) if bucket_id(&name) == id => Some(name),
            (ResourceKind::Buckets, Some(id), _) => {
                let found = engine.own_catalog().name_with_id(&id)?;
                Some(found.ok_or_else(|| Failure::not_found(format!("bucket {id:?} not found")))?)
            }
            _ => return Err(Failure::invalid("a permission for tasks, authorizations or secrets covers them all")),
        };
        Ok(Right { action: self.action, kind, name })
    }
}

fn describe_right(right: &Right) -> Value {
    let mut resource = json!({"type": right.kind, "orgID": ORGANIZATION_ID, "org": ORGANIZATION});
    if let Some(name) = &right.name {
        if right.kind == ResourceKind::Buckets {
            resource["id"] = bucket_id(name).into();
            resource["name"] = name.as_str().into();
        } else {
            resource["id"] = name.as_str().into();
        }
    }
    json!({"action": right.action, "resource": resource})
}

/// The secret is empty, as it is in an InfluxDB that keeps hashes.
fn describe(token: &AccessToken) -> Value {
    json!({
        "id": token.id,
        "token": "",
        "status": status_word(token.active),
        "description": token.name,
        "orgID": ORGANIZATION_ID,
        "org": ORGANIZATION,
        "userID": USER_ID,
        "user": USER,
        "permissions": token.scope.rights().iter().map(describe_right).collect::<Vec<_>>(),
        "links": {"self": format!("{PATH}/{}", token.id), "user": format!("/api/v2/users/{USER_ID}")},
        "createdAt": time::format(token.created),
        "updatedAt": time::format(token.updated),
    })
}

async fn list(engine: Engine, parameters: Parameters) -> Outcome<Json<Value>> {
    blocking(move || {
        let mut tokens = match parameters.get("token") {
            Some(secret) => Vec::from_iter(tokens::with_secret(&engine, secret)?),
            None => tokens::list(&engine)?.0,
        };
        let passes = |filter, value: &str| parameters.get(filter).is_none_or(|wanted| wanted == value);
        tokens.retain(|token| passes("id", &token.id) && passes("userID", USER_ID));
        super::page(PATH, tokens.iter().map(describe).collect(), &parameters, usize::MAX)
    })
    .await
}

async fn show(engine: Engine, Path(id): Path<String>) -> Outcome<Json<Value>> {
    blocking(move || Ok(Json(describe(&tokens::load(&engine, &id)?)))).await
}

async fn create(engine: Engine, document: Document) -> Outcome<(StatusCode, Json<Value>)> {
    blocking(move || {
        let mut settings: AuthorizationSettings = document.json()?;
        let scope = settings.scope(&engine)?.ok_or_else(|| Failure::invalid("an authorization needs `permissions`"))?;
        let secret = tokens::generate_secret()?;
        let mut reply = describe(&tokens::create(&engine, &secret, scope, settings.changes()?)?);
        reply["token"] = secret.into();
        Ok((StatusCode::CREATED, Json(reply)))
    })
    .await
}

async fn update(engine: Engine, Path(id): Path<String>, document: Document) -> Outcome<Json<Value>> {
    blocking(move || {
        let mut settings: AuthorizationSettings = document.json()?;
        // Some clients send the whole authorization back. Other permissions must not seem to have been applied.
        if let Some(scope) = settings.scope(&engine)?
            && scope != TokenScope::of(tokens::load(&engine, &id)?.scope.rights())
        {
            return Err(Failure::invalid("permissions cannot be changed: create another authorization"));
        }
        Ok(Json(describe(&tokens::update(&engine, &id, settings.changes()?)?)))
    })
    .await
}

async fn delete(engine: Engine, Path(id): Path<String>) -> Outcome<StatusCode> {
    blocking(move || Ok(tokens::delete(&engine, &id)?)).await.map(|()| StatusCode::NO_CONTENT)
}
