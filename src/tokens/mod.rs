//! Stored tokens: creating, listing, deactivating and revoking them, on behalf of an engine's caller.
//!
//! Invariant: a caller creates, sees and changes only tokens whose scope its own covers. To it, no other token exists.

mod cache;
mod pipe_rights;
mod record;
mod secret;

use crate::diagnostic::{Error, ErrorKind, Result, bail};
use crate::engine::{Engine, ResourceKind, Right, TokenAction, TokenScope};
use crate::provider::storage::{Registry, RegistryChange, require_bucket_name};
use crate::time;
pub(crate) use cache::TokenCache;
pub(crate) use pipe_rights::{end_rights_to_pipe, require_pipe_name};
pub(crate) use record::AccessToken;
pub(crate) use secret::{REDACTED, generate_secret, redact_generated};

const MAX_NAME_BYTES: usize = 1024;

/// What to change in a token, or to set in a new one.
#[derive(Default)]
pub(crate) struct TokenChanges {
    pub name: Option<String>,
    pub active: Option<bool>,
}

impl TokenChanges {
    fn apply(self, token: &mut AccessToken, now: i64) -> Result<()> {
        if let Some(name) = self.name {
            if name.len() > MAX_NAME_BYTES {
                bail!("a token's name or description takes at most {MAX_NAME_BYTES} bytes");
            }
            token.name = name;
        }
        token.active = self.active.unwrap_or(token.active);
        token.updated = now;
        Ok(())
    }
}

/// Stores a token for `secret`, of which only the hash is kept.
pub(crate) fn create(engine: &Engine, secret: &str, scope: TokenScope, settings: TokenChanges) -> Result<AccessToken> {
    secret::validate(secret)?;
    for right in scope.rights() {
        match (&right.kind, &right.name) {
            (ResourceKind::Buckets, Some(name)) => require_bucket_name(name)?,
            (ResourceKind::Pipes, _) if right.action == TokenAction::Write => bail!("a token can only read pipes"),
            (ResourceKind::Pipes, Some(name)) => require_pipe_name(name)?,
            _ => {}
        }
        engine.caller().scope.require(&right).map_err(|error| error.help("a token can give only what it has"))?;
    }
    let (hash, now) = (secret::hash(secret.as_bytes()), time::wall_clock());
    let mut token =
        AccessToken { id: String::new(), name: String::new(), active: true, scope, created: now, updated: now };
    settings.apply(&mut token, now)?;
    change(engine, |transaction| {
        // A pipe may have been deleted since the caller's token was read.
        if let Some(own) = &engine.caller().token
            && let Some(own) = AccessToken::with_id(transaction, own)?
        {
            let own = own.without_ended_rights(engine)?.scope;
            token.scope.rights().iter().try_for_each(|right| own.require(right))?;
        }
        if let Some(other) = AccessToken::with_hash(transaction, &hash)? {
            return Err(Error::new(ErrorKind::Conflict, format!("the token {} already has this secret", other.id)));
        }
        // IDs ascend with time, so that lists are in order of creation. They count nanoseconds, so no two share one.
        token.id = format!("{:016x}", time::wall_clock());
        token.insert(transaction, &hash)
    })?;
    Ok(token)
}

/// The tokens that the caller may see, in order of creation, and an error for each record that cannot be read.
pub(crate) fn list(engine: &Engine) -> Result<(Vec<AccessToken>, Vec<Error>)> {
    authorize(engine, TokenAction::Read)?;
    let registry = engine.storage().registry()?;
    let (mut tokens, mut errors) = (Vec::new(), Vec::new());
    for id in AccessToken::ids(&*registry)? {
        match AccessToken::with_id(&*registry, &id) {
            Ok(Some(token)) if is_visible(engine, &token) => tokens.push(token.without_ended_rights(engine)?),
            Ok(_) => {}
            Err(error) => errors.push(error.help(format!("`millrace token delete {id}` removes the token"))),
        }
    }
    Ok((tokens, errors))
}

/// The token with this ID.
pub(crate) fn load(engine: &Engine, id: &str) -> Result<AccessToken> {
    authorize(engine, TokenAction::Read)?;
    visible(engine, &*engine.storage().registry()?, id)?.without_ended_rights(engine)
}

/// The token with this secret, if there is one that the caller may see.
pub(crate) fn with_secret(engine: &Engine, secret: &str) -> Result<Option<AccessToken>> {
    authorize(engine, TokenAction::Read)?;
    let found = AccessToken::with_hash(&*engine.storage().registry()?, &secret::hash(secret.as_bytes()))?;
    found.filter(|token| is_visible(engine, token)).map(|token| token.without_ended_rights(engine)).transpose()
}

/// The ID of the token with this ID, even if it is damaged, or of the only one with this name.
pub(crate) fn find_id(engine: &Engine, name: &str) -> Result<String> {
    let (tokens, _) = list(engine)?;
    if AccessToken::ids(&*engine.storage().registry()?)?.iter().any(|id| id == name) {
        return Ok(name.into());
    }
    let ids: Vec<&str> = tokens.iter().filter(|token| token.name == name).map(|token| &*token.id).collect();
    match ids[..] {
        [] => Err(Error::new(ErrorKind::NotFound, format!("there is no token \"{name}\""))
            .suggest(name, tokens.iter().map(|token| &token.name))),
        [id] => Ok(id.into()),
        _ => Err(Error::new(ErrorKind::Conflict, format!("{} tokens are named \"{name}\"", ids.len()))
            .help(format!("give one of their IDs: {}", ids.join(", ")))),
    }
}

/// Renames, deactivates or reactivates a token. When this returns, every server goes by the change.
pub(crate) fn update(engine: &Engine, id: &str, changes: TokenChanges) -> Result<AccessToken> {
    let token = change(engine, |transaction| {
        let mut token = visible(engine, transaction, id)?;
        changes.apply(&mut token, time::wall_clock())?;
        token.save(transaction).map(|()| token)
    })?;
    if !token.active {
        cache::outwait_leases();
    }
    token.without_ended_rights(engine)
}

/// Revokes a token. When this returns, no server accepts it.
pub(crate) fn delete(engine: &Engine, id: &str) -> Result<()> {
    change(engine, |transaction| {
        // A damaged record has no scope to compare, and a caller with every right needs none.
        let is_known = AccessToken::ids(transaction)?.iter().any(|known| known == id);
        if !is_known || engine.caller().scope != TokenScope::All {
            visible(engine, transaction, id)?;
        }
        AccessToken::remove(transaction, id)
    })?;
    cache::outwait_leases();
    Ok(())
}

/// Whether the token with this ID is still stored, active or not.
pub(crate) fn exists(registry: &dyn Registry, id: &str) -> Result<bool> {
    Ok(AccessToken::with_id(registry, id)?.is_some())
}

/// Fails if the token with this ID has been revoked or is inactive.
pub(crate) fn require_active(registry: &dyn Registry, id: &str) -> Result<()> {
    let state = match AccessToken::with_id(registry, id)? {
        Some(token) if token.active => return Ok(()),
        Some(_) => "is inactive",
        None => "has been revoked",
    };
    Err(Error::new(ErrorKind::Forbidden, format!("the token {id} {state}")))
}

fn authorize(engine: &Engine, action: TokenAction) -> Result<()> {
    engine.caller().scope.require(&Right::to_all(action, ResourceKind::Tokens))
}

/// Commits a change to tokens. The caller's own is checked again, or a request that was held open across its
/// revocation could make it a successor.
fn change<T>(engine: &Engine, apply: impl FnOnce(&mut dyn RegistryChange) -> Result<T>) -> Result<T> {
    authorize(engine, TokenAction::Write)?;
    engine.storage().transact(|transaction| {
        if let Some(own) = &engine.caller().token {
            require_active(transaction, own)?;
        }
        apply(transaction)
    })
}

fn is_visible(engine: &Engine, token: &AccessToken) -> bool {
    engine.caller().scope.covers(&token.scope)
}

fn visible(engine: &Engine, registry: &dyn Registry, id: &str) -> Result<AccessToken> {
    let found = AccessToken::with_id(registry, id)?.filter(|token| is_visible(engine, token));
    found.ok_or_else(|| Error::new(ErrorKind::NotFound, "authorization not found"))
}
