//! Recognises the secrets of stored tokens, without reading the store for every request.
//!
//! Whoever revokes a token, in any process, waits out a lease after the commit. Invariant: once a revocation has
//! returned, no cache has the token.
//! Unknown secrets are never cached, so a new token works at once and strangers cannot fill the cache.

use std::sync::Arc;

use super::AccessToken;
use super::secret::{SecretHash, hash};
use crate::context::LeaseCache;
use crate::diagnostic::Result;
use crate::engine::{Caller, Engine};

type CallersBySecret = LeaseCache<SecretHash, Arc<Caller>, 100>;

/// The active tokens that were seen lately.
#[derive(Default)]
pub(crate) struct TokenCache(CallersBySecret);

impl TokenCache {
    /// The holder of a secret, if that is known without reading the store.
    pub(crate) fn recall(&self, secret: &[u8]) -> Option<Arc<Caller>> {
        self.0.get(&hash(secret))
    }

    /// The holder of a secret, if it is that of an active token. It reads the store, and so may block.
    pub(crate) fn look_up(&self, engine: &Engine, secret: &[u8]) -> Result<Option<Arc<Caller>>> {
        let hash = hash(secret);
        self.0.get_or_read(hash, || {
            let token = AccessToken::with_hash(&*engine.storage().registry()?, &hash)?.filter(|token| token.active);
            let token = token.map(|token| token.without_ended_rights(engine)).transpose()?;
            Ok(token.map(|token| Arc::new(Caller { token: Some(token.id), scope: token.scope })))
        })
    }
}

/// Returns when no cache holds anything that was read before this call.
pub(super) fn outwait_leases() {
    CallersBySecret::outwait();
}
