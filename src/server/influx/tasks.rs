//! `/api/v2/tasks`, with runs and logs.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::diagnostic::Result;
use crate::engine::{Engine, ORGANIZATION_ID, ResourceKind, Session};
use crate::flux::lexer::syntax_bytes;
use crate::server::body::Document;
use crate::server::failure::{Failure, Outcome};
use crate::server::request::{Parameters, rfc3339};
use crate::server::work::blocking;
use crate::server::{ServerState, auth};
use crate::tasks::{self, OptionChanges, Task, TaskChanges, TaskRun};
use crate::time::{self, Duration, SECOND};

type App = State<Arc<ServerState>>;
type JsonOutcome = Outcome<Json<Value>>;

pub(super) fn routes() -> Router<Arc<ServerState>> {
    Router::new()
        .route("/api/v2/tasks", get(list).post(create))
        .route("/api/v2/tasks/{id}", get(show).patch(update).delete(delete))
        .route("/api/v2/tasks/{id}/labels", get(async || Json(json!({"labels": []}))))
        .route("/api/v2/tasks/{id}/logs", get(logs))
        .route("/api/v2/tasks/{id}/runs", get(list_runs).post(request_run))
        .route("/api/v2/tasks/{id}/runs/{run}", get(show_run).delete(cancel_run))
        .route("/api/v2/tasks/{id}/runs/{run}/logs", get(logs))
        .route("/api/v2/tasks/{id}/runs/{run}/retry", post(retry_run))
        // Even reading takes a right, since scripts hold the addresses and keys of webhooks.
        .route_layer(from_fn_with_state(ResourceKind::Tasks, auth::require_right))
}

/// The task, and maybe the run, in a path.
#[derive(Deserialize)]
struct TaskPath {
    id: String,
    run: Option<String>,
}

impl TaskPath {
    fn run_number(&self) -> u64 {
        self.run.as_ref().and_then(|run| u64::from_str_radix(run, 16).ok()).unwrap_or(0)
    }

    /// The run in the path, or else all the runs of the task.
    async fn runs(self, engine: Engine) -> Outcome<Vec<TaskRun>> {
        if self.run.is_some() {
            return Ok(vec![self.run(engine).await?]);
        }
        blocking(move || Ok(tasks::runs(&engine, &self.id)?)).await
    }

    async fn run(self, engine: Engine) -> Outcome<TaskRun> {
        blocking(move || Ok(tasks::run(&engine, &self.id, self.run_number())?)).await
    }
}

#[derive(Deserialize)]
struct TaskSettings {
    flux: Option<String>,
    description: Option<String>,
    status: Option<String>,
    name: Option<String>,
    every: Option<String>,
    cron: Option<String>,
    offset: Option<String>,
}

impl TaskSettings {
    fn changes(self) -> Outcome<TaskChanges> {
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let duration = |text: Option<String>| {
            let read = |text: String| Duration::parse(&text).ok_or(format!("{text:?} is not a duration"));
            given(text).map(read).transpose().map_err(Failure::invalid)
        };
        let active = read_status(self.status)?;
        let (every, offset) = (duration(self.every)?, duration(self.offset)?);
        let options = OptionChanges { name: given(self.name), every, cron: given(self.cron), offset };
        Ok(TaskChanges { flux: given(self.flux), options, description: self.description, active })
    }
}

/// Whether a status, if one is given, says that a task or a token is active.
pub(super) fn read_status(status: Option<String>) -> Outcome<Option<bool>> {
    match status.as_deref() {
        None | Some("") => Ok(None),
        Some("active") => Ok(Some(true)),
        Some("inactive") => Ok(Some(false)),
        Some(other) => Err(Failure::invalid(format!("a status is active or inactive, not {other:?}"))),
    }
}

/// The status of a task or a token.
pub(super) fn status_word(active: bool) -> &'static str {
    if active { "active" } else { "inactive" }
}

fn without_nulls(mut object: Value) -> Value {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

fn describe(task: &Task) -> Result<Value> {
    let (options, last) = (task.options()?, task.last_run.as_ref());
    Ok(without_nulls(json!({
        "id": task.id,
        "orgID": ORGANIZATION_ID,
        "org": super::ORGANIZATION,
        "name": task.name,
        "description": task.description,
        "status": status_word(task.active),
        "flux": task.flux,
        "every": options.every.map(|every| every.to_string()),
        "cron": options.cron,
        "offset": (!options.offset.is_zero()).then(|| options.offset.to_string()),
        "latestCompleted": time::format(task.position),
        "lastRunStatus": last.map(|run| run.status.name()),
        "lastRunError": last.and_then(|run| run.error.as_ref()),
        "createdAt": time::format(task.created),
        "updatedAt": time::format(task.updated),
        "labels": [],
    })))
}

fn run_id(run: &TaskRun) -> String {
    format!("{:016x}", run.number)
}

fn events(run: &TaskRun) -> Vec<Value> {
    let event = |(time, message): &(i64, String)| json!({"runID": run_id(run), "time": time::format(*time), "message": message});
    run.log.iter().map(event).collect()
}

fn describe_run(task_id: &str, run: &TaskRun) -> Value {
    without_nulls(json!({
        "id": run_id(run),
        "taskID": task_id,
        "status": run.status.name(),
        "scheduledFor": time::format(run.slot),
        "startedAt": run.started.map(time::format),
        "finishedAt": run.finished.map(time::format),
        "log": events(run),
    }))
}

async fn list(engine: Engine, parameters: Parameters) -> JsonOutcome {
    blocking(move || {
        let (tasks, _) = tasks::list(&engine)?;
        let mut tasks = tasks.iter().map(describe).collect::<Result<Vec<_>>>()?;
        tasks.retain(|task| ["name", "status"].iter().all(|key| parameters.get(key).is_none_or(|it| task[key] == it)));
        super::page("/api/v2/tasks", tasks, &parameters, 100)
    })
    .await
}

async fn change(
    shared: Arc<ServerState>,
    engine: Engine,
    document: Document,
    apply: impl FnOnce(&mut Session, TaskChanges) -> Result<Task> + Send + 'static,
) -> JsonOutcome {
    let changes = document.json::<TaskSettings>()?.changes()?;
    blocking(move || {
        // The script is parsed several times on its way, and not always under a reservation.
        document.expand(changes.flux.as_deref().map_or(0, syntax_bytes), |_| Ok(()))?;
        let mut session = shared.session(&engine);
        let task = apply(&mut session, changes).map_err(|error| Failure::placed(&error, &session.sources))?;
        Ok(Json(describe(&task)?))
    })
    .await
}

async fn create(State(shared): App, engine: Engine, document: Document) -> Outcome<(StatusCode, Json<Value>)> {
    Ok((
        StatusCode::CREATED,
        change(shared, engine, document, |session, changes| tasks::create(session, "task", changes)).await?,
    ))
}

async fn update(State(shared): App, engine: Engine, Path(id): Path<String>, document: Document) -> JsonOutcome {
    change(shared, engine, document, move |session, changes| tasks::update(session, &id, "task", changes)).await
}

async fn show(engine: Engine, Path(target): Path<TaskPath>) -> JsonOutcome {
    blocking(move || Ok(Json(describe(&tasks::load(&engine, &target.id)?)?))).await
}

async fn delete(engine: Engine, Path(id): Path<String>) -> Outcome<StatusCode> {
    blocking(move || Ok(tasks::delete(&engine, &id)?)).await.map(|()| StatusCode::NO_CONTENT)
}

async fn list_runs(engine: Engine, Path(target): Path<TaskPath>, parameters: Parameters) -> JsonOutcome {
    let bound = |name| parameters.read(name, "an RFC 3339 time", time::parse);
    let (after, before, id) = (bound("afterTime")?, bound("beforeTime")?, target.id.clone());
    let mut runs = target.runs(engine).await?;
    runs.retain(|run| after.is_none_or(|after| run.slot > after) && before.is_none_or(|before| run.slot < before));
    let newest_first = runs.iter().rev().map(|run| describe_run(&id, run)).collect();
    super::page(&format!("/api/v2/tasks/{id}/runs"), newest_first, &parameters, 100)
}

async fn show_run(engine: Engine, Path(target): Path<TaskPath>) -> JsonOutcome {
    let id = target.id.clone();
    Ok(Json(describe_run(&id, &target.run(engine).await?)))
}

async fn logs(engine: Engine, Path(target): Path<TaskPath>) -> JsonOutcome {
    Ok(Json(json!({"events": target.runs(engine).await?.iter().flat_map(events).collect::<Vec<_>>()})))
}

async fn enqueue(engine: Engine, id: String, slot: i64) -> JsonOutcome {
    blocking(move || Ok(Json(describe_run(&id, &tasks::request_run(&engine, &id, slot)?)))).await
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RunRequest {
    scheduled_for: Option<String>,
}

async fn request_run(engine: Engine, Path(id): Path<String>, document: Document) -> Outcome<(StatusCode, Json<Value>)> {
    let given = document.json::<RunRequest>()?.scheduled_for;
    let slot = given.map_or(Ok(time::wall_clock() / SECOND * SECOND), |text| rfc3339("scheduledFor", &text))?;
    Ok((StatusCode::CREATED, enqueue(engine, id, slot).await?))
}

async fn retry_run(engine: Engine, Path(target): Path<TaskPath>) -> JsonOutcome {
    let id = target.id.clone();
    let run = target.run(engine.clone()).await?;
    enqueue(engine, id, run.slot).await
}

async fn cancel_run(engine: Engine, Path(target): Path<TaskPath>) -> Outcome<StatusCode> {
    let cancel = move || Ok(tasks::cancel_run(&engine, &target.id, target.run_number())?);
    blocking(cancel).await.map(|()| StatusCode::NO_CONTENT)
}
