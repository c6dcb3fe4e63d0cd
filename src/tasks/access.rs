//! Who may see and change a task, and on whose authority it runs.

use super::Task;
use super::record::not_found;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::{Engine, Permissions, ResourceKind, Right, Session, TokenAction};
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

/// Records that `session` has changed the task's script or options. Its caller takes the place of authors that were revoked.
pub(super) fn note_author(task: &mut Task, session: &Session) -> Result<()> {
    let caller = session.engine.caller();
    for author in std::mem::take(&mut task.authors) {
        if tokens::exists(&*session.engine.storage().registry()?, &author)? {
            task.authors.insert(author);
        }
    }
    task.authors.extend(caller.token.clone());
    Ok(())
}

/// Fails unless `session` may reach all that the task's script may. A name is free text, which could steer the script.
pub(super) fn require_grants(task: &Task, session: &Session) -> Result<()> {
    let (granted, own) = (Permissions::from(task.grants), session.permissions);
    if granted.files && !own.files || granted.network && !own.network || granted.secrets && !own.secrets {
        let message = "the task may use files, secrets or the network, so this token may not rename it";
        return Err(Error::new(ErrorKind::Forbidden, message).help("use the full token, or send the whole script"));
    }
    Ok(())
}

/// Fails unless every token that the task runs for is still active.
pub(super) fn require_authors(task: &Task, engine: &Engine) -> Result<()> {
    let checked =
        task.authors.iter().try_for_each(|author| tokens::require_active(&*engine.storage().registry()?, author));
    checked.map_err(|error| error.context("the task may not run"))
}
