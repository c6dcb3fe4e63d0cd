//! Who may see and change a task, and on whose authority it runs.

use super::Task;
use super::record::not_found;
use crate::diagnostic::Result;
use crate::engine::{Engine, ResourceKind, Right, Session, TokenAction};
use crate::store::Snapshot;
use crate::tokens;

/// Fails unless the engine's caller may do `action` with tasks.
pub(super) fn authorize(engine: &Engine, action: TokenAction) -> Result<()> {
    engine.caller().scope.require(&Right::to_all(action, ResourceKind::Tasks))
}

/// Whether the engine's caller could run the task's script itself. A script and its errors tell of what it reads.
pub(super) fn is_visible(engine: &Engine, task: &Task) -> bool {
    engine.caller().scope.covers_scripts_of(&task.scope)
}

/// The task with this ID, for the engine's caller to do `action` with.
pub(super) fn load(engine: &Engine, action: TokenAction, snapshot: &Snapshot, id: &str) -> Result<Task> {
    authorize(engine, action)?;
    let task = Task::load(snapshot, id)?;
    if is_visible(engine, &task) { Ok(task) } else { Err(not_found()) }
}

/// Records that `session` has changed the task's script. Its caller takes the place of authors that were revoked.
pub(super) fn note_author(task: &mut Task, session: &Session, snapshot: &Snapshot) -> Result<()> {
    let caller = session.engine.caller();
    task.grants = session.permissions.into();
    task.folder = session.folder.clone();
    for author in std::mem::take(&mut task.authors) {
        if tokens::exists(snapshot, &author)? {
            task.authors.insert(author);
        }
    }
    task.authors.extend(caller.token.clone());
    Ok(())
}

/// Fails unless every token that the task runs for is still active.
pub(super) fn require_authors(task: &Task, snapshot: &Snapshot) -> Result<()> {
    let checked = task.authors.iter().try_for_each(|author| tokens::require_active(snapshot, author));
    checked.map_err(|error| error.context("the task may not run"))
}
