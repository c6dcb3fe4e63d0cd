//! Pipes: stored queries that the server runs by name, with values from the URL as the record `params`.
//!
//! Invariant: whoever has a right to a pipe alone gets its results and nothing else. The script changes nothing, reads
//! only the buckets that its text names, and is never quoted to such a reader, nor are the rows on which it fails.

mod buckets;
mod parameters;
mod record;
mod script;

use std::sync::Arc;

use crate::context::with_deep_stack;
use crate::diagnostic::{Error, ErrorKind, Result, invalid};
use crate::engine::{Caller, Engine, Permissions, Program, ResourceKind, Right, Session, TokenAction, TokenScope};
use crate::time;
use crate::tokens;
use crate::value::{Record, Value};
pub(crate) use parameters::{PipeParameter, TOKEN_PARAMETER};
pub(crate) use record::Pipe;
use script::PipeScript;

/// The name by which a script knows its parameters.
const PARAMS: &str = "params";

const ONLY_READING: Permissions =
    Permissions { files: false, network: false, secrets: false, writes: false, dry_run: false };

/// Checks a script and stores it as a pipe. Errors point into `session`'s sources, under `source_name`.
/// A pipe that is replaced keeps its readers.
pub(crate) fn create(session: &Session, name: &str, source_name: &str, script: String, replace: bool) -> Result<Pipe> {
    let engine = &session.engine;
    authorize_changes(engine)?;
    tokens::require_pipe_name(name)?;
    let (parameters, buckets) = with_deep_stack(|| {
        let parsed = PipeScript::new(session.parse(source_name, &script)?)?;
        Ok::<_, Error>((parsed.check(engine)?, buckets::named_in(&parsed.body)))
    })?;
    let now = time::wall_clock();
    let mut pipe = Pipe { name: name.into(), script, parameters, buckets, created: now, updated: now };
    engine.store().transact(|transaction| {
        if Pipe::exists(transaction, name)? {
            if !replace {
                return Err(Error::new(ErrorKind::Conflict, format!("there is already a pipe \"{name}\""))
                    .help("add --replace to give it this script"));
            }
            // A damaged record can be replaced too.
            pipe.created = Pipe::load(transaction, name).map_or(now, |old| old.created);
        }
        pipe.save(transaction)
    })?;
    Ok(pipe)
}

/// Removes a pipe. The tokens that name it get no right to a later pipe of that name.
pub(crate) fn delete(engine: &Engine, name: &str) -> Result<()> {
    authorize_changes(engine)?;
    let store = engine.store();
    // A transaction would create a store that does not exist yet.
    let snapshot = store.snapshot()?;
    if !Pipe::exists(&snapshot, name)? {
        return Err(unknown(engine, name, Pipe::names(&snapshot)?));
    }
    drop(snapshot);
    tokens::end_rights_to_pipe(store, name, |transaction| Pipe::remove(transaction, name))
}

/// The pipes that the caller may read, in order of name, and an error for each record that cannot be read.
pub(crate) fn list(engine: &Engine) -> Result<(Vec<Pipe>, Vec<Error>)> {
    let snapshot = engine.store().snapshot()?;
    let (mut pipes, mut errors) = (Vec::new(), Vec::new());
    for name in Pipe::names(&snapshot)?.iter().filter(|name| may_read(engine, name)) {
        match Pipe::load(&snapshot, name) {
            Ok(pipe) => pipes.push(pipe),
            Err(error) => errors.push(error),
        }
    }
    Ok((pipes, errors))
}

/// The pipe `name`, if the caller may read it. A refusal does not tell whether it exists.
pub(crate) fn load(engine: &Engine, name: &str) -> Result<Pipe> {
    engine.caller().scope.require(&Right::to_pipe(name))?;
    let snapshot = engine.store().snapshot()?;
    if Pipe::exists(&snapshot, name)? {
        Pipe::load(&snapshot, name)
    } else {
        Err(unknown(engine, name, Pipe::names(&snapshot)?))
    }
}

/// Whether the caller may be told why a pipe failed. The cause may quote the script, and rows that it leaves out.
pub(crate) fn may_see_causes(engine: &Engine) -> bool {
    engine.caller().scope.allows(&Right::to_all(TokenAction::Read, ResourceKind::Buckets))
}

impl Pipe {
    /// The record `params` for the name-value pairs of a request. An error names the parameter, and may be shown to anyone.
    pub(crate) fn bind(&self, given: &[(String, String)]) -> Result<Record> {
        parameters::bind(&self.parameters, given)
    }

    /// The session in which it runs for the caller of `engine`, who has been let through by [`load`].
    pub(crate) fn session(&self, engine: &Engine) -> Session {
        let mut session = match &self.buckets {
            Some(buckets) if !may_see_causes(engine) => {
                let scope = TokenScope::of(buckets.iter().map(|name| Right::to_bucket(TokenAction::Read, name)));
                engine.for_caller(Arc::new(Caller { token: engine.caller().token.clone(), scope })).session()
            }
            _ => engine.session(),
        };
        session.permissions = ONLY_READING;
        session
    }

    /// Evaluates the script in its [session](Pipe::session).
    pub(crate) fn compile(&self, session: &mut Session, params: Record) -> Result<Program> {
        session.define(PARAMS, Value::from(params));
        let program = with_deep_stack(|| {
            let script = PipeScript::new(session.parse(&self.name, &self.script)?)?;
            session.compile_syntax(&script.body)
        })?;
        if program.has_streams() { Ok(program) } else { Err(no_results()) }
    }
}

/// A pipe publishes whatever buckets it names, so only those with every right may make one.
fn authorize_changes(engine: &Engine) -> Result<()> {
    if engine.caller().scope == TokenScope::All {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Forbidden, "the token may not change pipes"))
}

fn may_read(engine: &Engine, name: &str) -> bool {
    engine.caller().scope.allows(&Right::to_pipe(name))
}

fn unknown(engine: &Engine, name: &str, known: Vec<String>) -> Error {
    Error::new(ErrorKind::NotFound, format!("there is no pipe \"{name}\""))
        .suggest(name, known.iter().filter(|name| may_read(engine, name)))
}

fn no_results() -> Error {
    invalid!("the script has no results").help("end it with a stream of tables")
}
