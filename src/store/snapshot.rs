//! One unchanging state of the store, which is one SQLite transaction.

use std::ops::RangeInclusive;
use std::sync::Arc;

use parking_lot::Mutex;
use prost::Message;
use rusqlite::{Connection, Params, Row};

use super::Store;
use super::cache::ItemCache;
use super::database::{ItemAddress, ItemKind};
use super::disk::DiskUsage;
use super::encoding::{damaged, decompress, label, unseal};
use crate::diagnostic::Result;
use crate::time;

/// Reads the store as it was at one moment.
pub(crate) struct Snapshot {
    pub(super) store: Store,
    /// Absent if the store has not been created.
    connection: Option<Mutex<Connection>>,
    /// Keeps what a transaction or a compaction reads out of the shared cache.
    private: Option<Arc<ItemCache>>,
    writes: bool,
    pub(super) sequence: i64,
    /// What retention counts from.
    pub(super) now: i64,
}

/// A use of the store other than a query.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SnapshotUse {
    Compact,
    Write,
}

impl Snapshot {
    pub(super) fn begin(store: &Store, usage: Option<SnapshotUse>) -> Result<Snapshot> {
        let (database, writes) = (&store.0.database, usage == Some(SnapshotUse::Write));
        let connection = if writes { database.connect_or_create()? } else { database.connect()? }.map(Mutex::new);
        let private = usage.map(|_| Arc::default());
        let mut snapshot = Snapshot { store: store.clone(), connection, private, writes, sequence: 0, now: 0 };
        snapshot.execute(if writes { "BEGIN IMMEDIATE" } else { "BEGIN" }, ())?;
        snapshot.connection.iter().try_for_each(|it| database.check_format(&it.lock(), writes))?;
        snapshot.sequence = snapshot.rows("SELECT sequence FROM clock", (), |row| row.get(0))?.pop().unwrap_or(0);
        snapshot.now = time::wall_clock();
        Ok(snapshot)
    }

    /// Every change that the snapshot holds has a number up to this one, and every later change a higher one.
    pub(crate) fn sequence(&self) -> i64 {
        self.sequence
    }

    /// Whether it belongs to a transaction, and so may see what is not committed.
    pub(super) fn is_writing(&self) -> bool {
        self.writes
    }

    pub(super) fn cache(&self) -> &Arc<ItemCache> {
        self.private.as_ref().unwrap_or(&self.store.0.cache)
    }

    /// Lends its connection to `work`, unless the store has not been created.
    pub(super) fn with_connection<T>(&self, work: impl FnOnce(&mut Connection) -> Result<T>) -> Result<Option<T>> {
        self.connection.as_ref().map(|connection| work(&mut connection.lock())).transpose()
    }

    /// How the disk stands now, with the database as large as it is in this snapshot.
    pub(super) fn disk_usage(&self) -> Result<DiskUsage> {
        self.store.0.database.usage(self.connection.as_ref().map(Mutex::lock).as_deref())
    }

    pub(super) fn rows<T>(
        &self,
        sql: &str,
        parameters: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let Some(connection) = &self.connection else { return Ok(Vec::new()) };
        Ok(connection.lock().prepare_cached(sql)?.query_map(parameters, read)?.collect::<Result<_, _>>()?)
    }

    pub(super) fn execute(&self, sql: &str, parameters: impl Params) -> Result<()> {
        self.rows(sql, parameters, |_| Ok(())).map(drop)
    }

    /// A bucket's items of one kind, by ascending number.
    pub(super) fn items(
        &self,
        bucket: i64,
        kind: ItemKind,
        numbers: RangeInclusive<i64>,
    ) -> Result<Vec<(i64, Vec<u8>)>> {
        let sql = "SELECT number, bytes FROM items WHERE bucket = ? AND kind = ? AND number BETWEEN ? AND ? ORDER BY 1";
        let parameters = (bucket, kind as i64, numbers.start(), numbers.end());
        let check = |(number, sealed)| {
            let bytes = unseal(&label(ItemAddress(bucket, kind, number)), sealed);
            Ok((number, bytes.ok_or_else(|| damaged(format!("item {number} ({kind:?}) fails its checksum")))?))
        };
        self.rows(sql, parameters, |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().map(check).collect()
    }

    pub(super) fn find_item(&self, ItemAddress(bucket, kind, number): ItemAddress) -> Result<Option<Vec<u8>>> {
        Ok(self.items(bucket, kind, number..=number)?.pop().map(|(_, bytes)| bytes))
    }

    pub(super) fn item(&self, address @ ItemAddress(_, kind, number): ItemAddress) -> Result<Vec<u8>> {
        self.find_item(address)?.ok_or_else(|| damaged(format!("item {number} ({kind:?}) is missing")))
    }

    /// A compressed structure, which is empty until it is first stored.
    pub(super) fn structure<M: Message + Default>(&self, address: ItemAddress) -> Result<M> {
        self.find_item(address)?.map_or_else(|| Ok(M::default()), |bytes| decompress(&bytes))
    }

    /// The rows of `sql`, which gives a name and what was sealed under it.
    pub(super) fn named(&self, sql: &str, parameters: impl Params) -> Result<Vec<(String, Vec<u8>)>> {
        let check = |(name, sealed): (String, Vec<u8>)| match unseal(name.as_bytes(), sealed) {
            Some(bytes) => Ok((name, bytes)),
            None => Err(damaged(format!("the entry for \"{name}\" fails its checksum"))),
        };
        self.rows(sql, parameters, |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().map(check).collect()
    }

    /// The value of the record `key`.
    pub(crate) fn record(&self, key: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.named("SELECT key, value FROM records WHERE key = ?", [key])?.pop().map(|(_, value)| value))
    }

    /// What follows `prefix` in the keys that start with it, in order. A damaged record is listed too.
    pub(crate) fn record_names(&self, prefix: &str) -> Result<Vec<String>> {
        let sql = "SELECT key FROM records WHERE key >= ?1 AND key < ?1 || x'ff' ORDER BY key";
        let keys: Vec<String> = self.rows(sql, [prefix], |row| row.get(0))?;
        Ok(keys.iter().filter_map(|key| key.strip_prefix(prefix)).map(String::from).collect())
    }

    /// The records whose keys start with `prefix`, in order of key.
    pub(crate) fn records(&self, prefix: &str) -> Result<Vec<(String, Vec<u8>)>> {
        self.named("SELECT key, value FROM records WHERE key >= ?1 AND key < ?1 || x'ff' ORDER BY key", [prefix])
    }
}

impl Drop for Snapshot {
    fn drop(&mut self) {
        let (database, Some(connection)) = (&self.store.0.database, self.connection.take()) else { return };
        if self.writes {
            database.recycle_writer(connection.into_inner())
        } else {
            database.recycle(connection.into_inner())
        }
    }
}
