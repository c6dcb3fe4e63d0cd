//! Ends the rights to a pipe when it is deleted, so that they open no later pipe of the same name.
//!
//! Pipes are in the local store, while tokens may be in ClickHouse and serve other processes' pipes too. So the tokens
//! stay as they are, and the local record `pipe-deleted/NAME` holds the time up to which they do not count here.

use super::{AccessToken, cache};
use crate::diagnostic::{Result, bail};
use crate::engine::{Engine, ResourceKind, TokenScope};
use crate::store::{Store, Transaction};
use crate::time;

const MAX_NAME_BYTES: usize = 128;

fn key(pipe: &str) -> String {
    format!("pipe-deleted/{pipe}")
}

/// Fails unless a pipe can have this name, which stands in its URL as it is.
pub(crate) fn require_pipe_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
    if name.is_empty() || name.len() > MAX_NAME_BYTES || !is_plain {
        bail!("a pipe's name is 1 to {MAX_NAME_BYTES} ASCII letters, digits, `_` and `-`");
    }
    Ok(())
}

/// Commits `delete`, and with it takes the pipe from all tokens that name it. When this returns, every server knows.
pub(crate) fn end_rights_to_pipe(
    store: &Store,
    pipe: &str,
    delete: impl FnOnce(&mut Transaction) -> Result<()>,
) -> Result<()> {
    store.transact(|transaction| {
        delete(transaction)?;
        transaction.put(&key(pipe), &time::wall_clock().to_be_bytes())
    })?;
    cache::outwait_leases();
    Ok(())
}

impl AccessToken {
    /// The token without its rights to the pipes that have been deleted since it was created. Do not store the result.
    pub(super) fn without_ended_rights(mut self, engine: &Engine) -> Result<AccessToken> {
        for right in self.scope.rights() {
            if let (ResourceKind::Pipes, Some(pipe), TokenScope::Only(rights)) =
                (&right.kind, &right.name, &mut self.scope)
                && let Some(deleted) = engine.store().snapshot()?.record(&key(pipe))?
                && deleted.try_into().map_or(i64::MAX, i64::from_be_bytes) >= self.created
            {
                rights.remove(&right);
            }
        }
        Ok(self)
    }
}
