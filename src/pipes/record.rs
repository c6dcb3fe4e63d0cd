//! Pipes as the local store keeps them: JSON records, to which later versions may only add fields.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::PipeParameter;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::store::{Snapshot, Transaction};

const PREFIX: &str = "pipe/";

/// A named query.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Pipe {
    pub name: String,
    pub script: String,
    pub parameters: Vec<PipeParameter>,
    /// The buckets that it reads for anyone who may read it. There is no such list if the script computes a bucket's
    /// name, and it then reads with its caller's own rights.
    pub buckets: Option<BTreeSet<String>>,
    pub created: i64,
    pub updated: i64,
}

fn key(name: &str) -> String {
    format!("{PREFIX}{name}")
}

impl Pipe {
    /// The names of all pipes, damaged or not, in order.
    pub(super) fn names(snapshot: &Snapshot) -> Result<Vec<String>> {
        snapshot.record_names(PREFIX)
    }

    /// Whether a pipe has this name, even a damaged one.
    pub(super) fn exists(snapshot: &Snapshot, name: &str) -> Result<bool> {
        Ok(snapshot.record_names(&key(name))?.iter().any(String::is_empty))
    }

    /// The pipe `name`, which [exists](Pipe::exists).
    pub(super) fn load(snapshot: &Snapshot, name: &str) -> Result<Pipe> {
        // The decoder's message may quote the script.
        let damaged = |_| Error::new(ErrorKind::Io, format!("the record of the pipe \"{name}\" is damaged"));
        let pipe =
            snapshot.record(&key(name)).and_then(|it| serde_json::from_slice(&it.unwrap_or_default()).map_err(damaged));
        pipe.map_err(|error| error.help(format!("`millrace pipe create --replace {name} FILE` stores it again")))
    }

    pub(super) fn save(&self, transaction: &mut Transaction) -> Result<()> {
        transaction.put(&key(&self.name), &serde_json::to_vec(self).map_err(Error::internal)?)
    }

    pub(super) fn remove(transaction: &mut Transaction, name: &str) -> Result<()> {
        transaction.remove(&key(name))
    }
}
