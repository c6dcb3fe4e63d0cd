//! `/v0/views`: what the command `view` does, over HTTP.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use super::ServerState;
use super::body::Document;
use super::failure::{Failure, Outcome};
use super::request::Parameters;
use super::work::blocking;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::engine::{BucketAction, Catalog, Engine, ResourceKind, Right, Session, TokenAction};
use crate::flux::lexer::syntax_bytes;
use crate::views::{self, ViewDefinition};

type App = State<Arc<ServerState>>;

pub(super) fn routes() -> Router<Arc<ServerState>> {
    Router::new()
        .route("/v0/views", get(list).post(create))
        .route("/v0/views/{name}", get(show).put(create_or_replace).patch(update).delete(delete))
        .route("/v0/views/{name}/refresh", post(refresh))
        .route("/v0/views/{name}/detach", post(detach))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ViewRequest {
    name: Option<String>,
    flux: Option<String>,
    retention: Option<String>,
}

impl ViewRequest {
    /// The retention period if one is given, in which `None` is for ever.
    fn retention(&self) -> Outcome<Option<Option<i64>>> {
        let parsed = self.retention.as_deref().map(views::parse_retention).transpose();
        parsed.map_err(|expected| Failure::invalid(format!("`retention`: {expected}")))
    }

    fn require_name(&self, name: &str) -> Outcome<()> {
        if self.name.as_deref().is_some_and(|other| other != name) {
            return Err(Failure::invalid("a view cannot be renamed"));
        }
        Ok(())
    }
}

/// Runs `work` in a query's turn. It has no timeout, since a backfill takes as long as the history is.
async fn work_on<T: Send + 'static>(
    shared: &ServerState,
    engine: &Engine,
    work: impl FnOnce(&mut Session, &Context) -> Result<T> + Send + 'static,
) -> Outcome<T> {
    let (place, mut session, mut resources) =
        (shared.queries.enter().await?, shared.session(engine), engine.resources.clone());
    resources.timeout = None;
    let context = Context::new(resources, shared.stopping.clone());
    blocking(move || {
        let _place = place;
        work(&mut session, &context).map_err(|error| Failure::placed(&error, &session.sources))
    })
    .await
}

fn describe(catalog: &Catalog, name: &str, context: &Context) -> Result<Value> {
    let status = views::status(catalog, name, context)?;
    Ok(json!({
        "name": name,
        "flux": status.script,
        "sources": status.sources,
        "readers": status.readers,
        "retention": views::format_retention(status.retention),
        "upToDate": matches!(status.is_fresh, Ok(true)),
        "error": status.is_fresh.err().map(|error| error.to_string()),
        "pendingFlux": status.pending_script,
    }))
}

/// A view after a change, with the warnings of that.
fn describe_changed(catalog: &Catalog, name: &str, context: &Context) -> Result<Json<Value>> {
    let warnings = Vec::from_iter(context.take_warnings().iter().map(ToString::to_string));
    let mut view = describe(catalog, name, context)?;
    view["warnings"] = warnings.into();
    Ok(Json(view))
}

/// A view's script and errors tell of its sources, so the right to read the view is not enough.
fn authorize_reading(engine: &Engine) -> Result<()> {
    engine.caller().scope.require(&Right::to_all(TokenAction::Read, ResourceKind::Buckets))
}

async fn list(State(shared): App, engine: Engine) -> Outcome<Json<Value>> {
    authorize_reading(&engine)?;
    work_on(&shared, &engine, |session, context| {
        let catalog = session.catalog();
        let all: Result<Vec<_>> =
            views::names(&catalog)?.iter().map(|name| describe(&catalog, name, context)).collect();
        Ok(Json(json!({"views": all?})))
    })
    .await
}

async fn show(State(shared): App, engine: Engine, Path(name): Path<String>) -> Outcome<Json<Value>> {
    authorize_reading(&engine)?;
    work_on(&shared, &engine, move |session, context| describe(&session.catalog(), &name, context).map(Json)).await
}

async fn create(State(shared): App, engine: Engine, document: Document) -> Outcome<(StatusCode, Json<Value>)> {
    install(&shared, &engine, None, document).await
}

async fn create_or_replace(
    State(shared): App,
    engine: Engine,
    Path(name): Path<String>,
    document: Document,
) -> Outcome<(StatusCode, Json<Value>)> {
    install(&shared, &engine, Some(name), document).await
}

/// Answers once the rows are stored. A name in the path may be that of a view, which is then replaced.
async fn install(
    shared: &ServerState,
    engine: &Engine,
    in_path: Option<String>,
    document: Document,
) -> Outcome<(StatusCode, Json<Value>)> {
    let (request, replace): (ViewRequest, _) = (document.json()?, in_path.is_some());
    let name = in_path.or(request.name.clone()).ok_or_else(|| Failure::invalid("a view needs a `name`"))?;
    engine.own_catalog().authorize(BucketAction::Manage, &name)?;
    request.require_name(&name)?;
    let retention = request.retention()?;
    let script = request.flux.ok_or_else(|| Failure::invalid("a view needs its script in `flux`"))?;
    let room = syntax_bytes(&script);
    blocking(move || document.expand(room, |_| Ok(()))).await?;
    work_on(shared, engine, move |session, context| {
        let definition = ViewDefinition { name: &name, file_name: "view", script: &script, retention };
        let catalog = session.catalog();
        let status = if views::install(session, &definition, replace, context)? == views::Installed::Created {
            let kept = "the view exists: refresh it to resume its backfill, or replace or delete it";
            views::refresh(&catalog, &name, context).map_err(|error| error.help(kept))?;
            StatusCode::CREATED
        } else {
            StatusCode::OK
        };
        Ok((status, describe_changed(&catalog, &name, context)?))
    })
    .await
}

async fn update(
    State(shared): App,
    engine: Engine,
    Path(name): Path<String>,
    document: Document,
) -> Outcome<Json<Value>> {
    engine.own_catalog().authorize(BucketAction::Manage, &name)?;
    let request: ViewRequest = document.json()?;
    request.require_name(&name)?;
    let (Some(retention), None) = (request.retention()?, &request.flux) else {
        return Err(Failure::invalid("PATCH takes `retention` alone, and PUT replaces a view's script"));
    };
    work_on(&shared, &engine, move |session, context| {
        views::set_view_retention(&session.catalog(), &name, retention, context)?;
        describe_changed(&session.catalog(), &name, context)
    })
    .await
}

async fn refresh(State(shared): App, engine: Engine, Path(name): Path<String>) -> Outcome<Json<Value>> {
    engine.own_catalog().authorize(BucketAction::Manage, &name)?;
    work_on(&shared, &engine, move |session, context| {
        views::refresh(&session.catalog(), &name, context)?;
        describe_changed(&session.catalog(), &name, context)
    })
    .await
}

async fn detach(
    State(shared): App,
    engine: Engine,
    Path(name): Path<String>,
    parameters: Parameters,
) -> Outcome<StatusCode> {
    engine.own_catalog().authorize(BucketAction::Manage, &name)?;
    let stored = parameters.read("stored", "true or false", |text| text.parse().ok())?.unwrap_or(false);
    let work = move |session: &mut Session, context: &Context| {
        let catalog = session.catalog();
        if stored { views::detach_stored(&catalog, &name) } else { views::detach(&catalog, &name, context) }
    };
    work_on(&shared, &engine, work).await.map(|()| StatusCode::NO_CONTENT)
}

async fn delete(catalog: Catalog, Path(name): Path<String>) -> Outcome<StatusCode> {
    blocking(move || Ok(views::delete(&catalog, &name)?)).await.map(|()| StatusCode::NO_CONTENT)
}
