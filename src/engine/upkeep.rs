//! Looking after the engine's store: backups, its health and its metrics.

use std::path::Path;

use super::Engine;
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::store::{BackupSummary, StoreMetrics};

impl Engine {
    /// Writes one state of the store to a new file. `overwrite` lets it replace an earlier backup.
    pub(crate) fn back_up(&self, path: &Path, overwrite: bool, context: &Context) -> Result<BackupSummary> {
        if !self.storage().is_local() {
            return Err(invalid!("a backup cannot hold the buckets and tokens that are in ClickHouse").help(
                "back those up with ClickHouse's own tools; without --clickhouse, this backs up the local store",
            ));
        }
        let outcome = self.store().back_up(path, overwrite, context);
        outcome.map_err(|error| error.context(format!("cannot back up to {}", path.display())))
    }

    /// Makes the store from a backup. Its directory must be missing or empty.
    pub(crate) fn restore(&self, path: &Path, context: &Context) -> Result<BackupSummary> {
        self.store().restore(path, context).map_err(|error| error.context(format!("cannot restore {}", path.display())))
    }

    /// Why the store or ClickHouse cannot take writes now, if so. Anyone may ask, so it does not say where they are.
    pub(crate) fn store_fault(&self) -> Option<String> {
        if let Some(fault) = self.storage().remote_fault() {
            return Some(fault);
        }
        let fault = self.store().check_health().err()?.message.clone();
        let Some(directory) = self.store().directory() else { return Some(fault) };
        Some(fault.replace(&format!(" in {}:", directory.display()), ":"))
    }

    /// The sizes of the store's files, and the failures of its background work.
    pub(crate) fn store_metrics(&self) -> StoreMetrics {
        self.store().metrics()
    }

    /// Makes writes give up on another process's lock within seconds from now on, so that this one can stop.
    pub(crate) fn stop_waiting_for_lock(&self) {
        self.store().stop_waiting_for_lock();
    }
}
