//! The headers of a bucket, which a process reads once and then brings up to date.
//!
//! Invariant: a committed header never changes and its id is never used again. So the list of any committed state
//! becomes that of another by comparing ids, which come from SQLite's index alone.

use std::sync::Arc;

use super::database::{ItemAddress, ItemKind};
use super::header::BlockHeader;
use super::{Bucket, Snapshot};
use crate::diagnostic::Result;

/// About what a bitmap takes in memory beyond its stored size.
const BITMAP_BYTES: usize = 128;

/// A bucket's headers at one state of the store.
#[derive(Clone, Default)]
struct HeaderList {
    sequence: i64,
    /// Ascending.
    ids: Arc<Vec<i64>>,
    /// Oldest first.
    headers: Arc<Vec<BlockHeader>>,
    bytes: usize,
}

impl HeaderList {
    fn new(sequence: i64, ids: Vec<i64>, mut headers: Vec<BlockHeader>) -> HeaderList {
        // The pieces that a purge makes of one block share its place, and follow one another by id.
        headers.sort_by_key(|header| (header.run, header.position, header.id));
        let bitmaps: usize = headers.iter().map(|it| BITMAP_BYTES + it.series.serialized_size()).sum();
        let bytes = size_of_val(&ids[..]) + size_of_val(&headers[..]) + bitmaps;
        HeaderList { sequence, ids: Arc::new(ids), headers: Arc::new(headers), bytes }
    }
}

impl Snapshot {
    /// A bucket's blocks, oldest first.
    pub(super) fn headers(&self, bucket: &Bucket) -> Result<Arc<Vec<BlockHeader>>> {
        let (shared, address) = (&self.store.0.cache, ItemAddress(bucket.id, ItemKind::Header, 0));
        let known = shared.peek::<HeaderList>((address, -1)).unwrap_or_default();
        if known.sequence == self.sequence {
            return Ok(known.headers.clone());
        }
        let load = || self.updated_headers(bucket.id, &known).map(|list| (list.clone(), list.bytes));
        // What a transaction sees may never be committed, and what an older snapshot sees is of no use to later ones.
        if self.is_writing() || self.sequence < known.sequence {
            return Ok(self.cache().get((address, self.sequence), load)?.headers.clone());
        }
        let (list, bytes) = load()?;
        let headers = list.headers.clone();
        shared.replace((address, -1), list, bytes);
        Ok(headers)
    }

    /// The list of this snapshot, for which only the headers that `known` lacks are read.
    fn updated_headers(&self, bucket: i64, known: &HeaderList) -> Result<HeaderList> {
        let sql = "SELECT number FROM items WHERE bucket = ? AND kind = ? ORDER BY 1";
        let ids: Vec<i64> = self.rows(sql, (bucket, ItemKind::Header as i64), |row| row.get(0))?;
        if ids == *known.ids {
            return Ok(HeaderList { sequence: self.sequence, ..known.clone() });
        }
        // Changes are mostly among the newest blocks, so only those after the common start are looked up.
        let common = ids.iter().zip(&*known.ids).take_while(|(own, other)| own == other).count();
        let (own, former) = (&ids[common..], &known.ids[common..]);
        let is_gone = |id: i64| former.binary_search(&id).is_ok() && own.binary_search(&id).is_err();
        let mut headers = Vec::with_capacity(ids.len());
        headers.extend(known.headers.iter().filter(|header| !is_gone(header.id)).cloned());
        let is_new = |id: &i64| former.binary_search(id).is_err();
        for alike in own.chunk_by(|a, b| is_new(a) == is_new(b)).filter(|alike| is_new(&alike[0])) {
            for (_, bytes) in self.items(bucket, ItemKind::Header, alike[0]..=alike[alike.len() - 1])? {
                headers.push(BlockHeader::from_bytes(&bytes)?);
            }
        }
        Ok(HeaderList::new(self.sequence, ids, headers))
    }
}
