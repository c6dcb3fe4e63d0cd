//! Recognises the secrets of stored tokens, without reading the store for every request.
//!
//! What is read from the store is trusted for one [`LEASE`], counted from before the read. Whoever revokes a token, in
//! any process, waits out a lease after the commit. Invariant: once a revocation has returned, no cache has the token.
//! Unknown secrets are never cached, so a new token works at once and strangers cannot fill the cache.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use parking_lot::RwLock;

use super::AccessToken;
use super::secret::{SecretHash, hash};
use crate::diagnostic::Result;
use crate::engine::{Caller, Engine};

const LEASE: Duration = Duration::from_millis(100);

/// The active tokens that were seen lately, each with the end of its lease.
#[derive(Default)]
pub(crate) struct TokenCache(RwLock<HashMap<SecretHash, (Arc<Caller>, Instant)>>);

impl TokenCache {
    /// The holder of a secret, if that is known without reading the store.
    pub(crate) fn recall(&self, secret: &[u8]) -> Option<Arc<Caller>> {
        let hash = hash(secret);
        self.0.read().get(&hash).filter(|(_, end)| Instant::now() < *end).map(|(caller, _)| caller.clone())
    }

    /// The holder of a secret, if it is that of an active token. It reads the store, and so may block.
    pub(crate) fn look_up(&self, engine: &Engine, secret: &[u8]) -> Result<Option<Arc<Caller>>> {
        let (hash, now) = (hash(secret), Instant::now());
        let found = AccessToken::with_hash(&*engine.storage().registry()?, &hash)?;
        let Some(token) = found.filter(|token| token.active) else { return Ok(None) };
        let caller = Arc::new(Caller { token: Some(token.id), scope: token.scope });
        let mut leases = self.0.write();
        if leases.len() == leases.capacity() {
            leases.retain(|_, (_, end)| now < *end);
        }
        leases.insert(hash, (caller.clone(), now + LEASE));
        Ok(Some(caller))
    }
}

/// Returns when no cache holds anything that was read before this call.
pub(super) fn outwait_leases() {
    std::thread::sleep(LEASE);
}
