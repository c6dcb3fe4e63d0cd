//! Tokens as records of the store or of ClickHouse. This is the only module that knows where they are.
//!
//! `token/ID` holds a token as JSON, to which later versions may only add fields. `token-hash/HASH` holds the ID of the
//! token whose secret has that hash. Invariant: both are written and removed together, and no secret is stored.

use serde::{Deserialize, Serialize};

use super::secret::SecretHash;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::engine::TokenScope;
use crate::provider::storage::{Registry, RegistryChange};

const TOKENS: &str = "token/";
const HASHES: &str = "token-hash/";

/// A stored token.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct AccessToken {
    /// Never used again, even for the same secret.
    pub id: String,
    /// What InfluxDB calls its description. It need not be unique.
    pub name: String,
    pub active: bool,
    /// As stored, it never changes.
    pub scope: TokenScope,
    pub created: i64,
    pub updated: i64,
}

fn hash_key(hash: &SecretHash) -> String {
    format!("{HASHES}{}", hex::encode(hash))
}

impl AccessToken {
    /// The IDs of all tokens, damaged or not, in order of creation.
    pub(super) fn ids(registry: &dyn Registry) -> Result<Vec<String>> {
        registry.record_names(TOKENS)
    }

    /// The token with this ID, if there is one.
    pub(super) fn with_id(registry: &dyn Registry, id: &str) -> Result<Option<AccessToken>> {
        let key = format!("{TOKENS}{id}");
        let damaged = |error| Error::new(ErrorKind::Io, format!("the store's record {key} is damaged: {error}"));
        registry.record(&key)?.map(|bytes| serde_json::from_slice(&bytes).map_err(damaged)).transpose()
    }

    /// The token whose secret has this hash, if there is one.
    pub(super) fn with_hash(registry: &dyn Registry, hash: &SecretHash) -> Result<Option<AccessToken>> {
        let Some(id) = registry.record(&hash_key(hash))? else { return Ok(None) };
        AccessToken::with_id(registry, &String::from_utf8_lossy(&id))
    }

    /// Stores a new token.
    pub(super) fn insert(&self, transaction: &mut dyn RegistryChange, hash: &SecretHash) -> Result<()> {
        transaction.put(&hash_key(hash), self.id.as_bytes())?;
        self.save(transaction)
    }

    /// Stores the changes to a token.
    pub(super) fn save(&self, transaction: &mut dyn RegistryChange) -> Result<()> {
        transaction.put(&format!("{TOKENS}{}", self.id), &serde_json::to_vec(self).map_err(Error::internal)?)
    }

    /// Removes a token, even if it or any other is damaged.
    pub(super) fn remove(transaction: &mut dyn RegistryChange, id: &str) -> Result<()> {
        for hash in transaction.record_names(HASHES)? {
            let key = format!("{HASHES}{hash}");
            if transaction.record(&key).is_ok_and(|owner| owner.as_deref() == Some(id.as_bytes())) {
                transaction.remove(&key)?;
            }
        }
        transaction.remove(&format!("{TOKENS}{id}"))
    }
}
