//! Stores many blocks in short transactions, so that they all appear in one last small commit.
//!
//! A block is *pending* while its directory and data are stored and its header is not. No reader can find it.
//!
//! Invariant: a claim covers everything that is pending. Publishing removes the claims, so what a claim covers can
//! always be deleted. While a process has claims it holds a shared lock on a file, so those that exist while nobody
//! holds that lock were left by a process that was killed.

use std::fs::{File, TryLockError};

use prost::Message;

use super::block::PackedBlock;
use super::database::{ItemAddress, ItemKind, let_others_write};
use super::encoding::decode;
use super::header::BlockHeader;
use super::{Bucket, Snapshot, Store, Transaction};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};

const LOCK_FILE: &str = "pending.lock";
/// The most bytes of blocks in one transaction, give or take a block.
const STEP_BYTES: usize = 16 << 20;
/// Claims are items of this bucket, an id that none is given.
const NO_BUCKET: i64 = 0;

#[derive(Clone, PartialEq, Message)]
struct StoredClaim {
    #[prost(int64, tag = 1)]
    bucket: i64,
    #[prost(int64, repeated, tag = 2)]
    blocks: Vec<i64>,
    /// Whether the bucket itself is pending, and so all of its items are.
    #[prost(bool, tag = 3)]
    is_whole_bucket: bool,
}

/// New blocks of one bucket. Dropping it deletes those that were stored but not published, which takes the write lock:
/// it must outlive the transaction that publishes them.
pub(super) struct PendingBlocks {
    store: Store,
    bucket: i64,
    step_bytes: usize,
    /// The blocks that are stored, and those that are not yet.
    stored: Vec<BlockHeader>,
    buffered: Vec<PackedBlock>,
    buffered_bytes: usize,
    claims: Vec<i64>,
    lock: Option<File>,
}

impl PendingBlocks {
    pub(crate) fn new(store: &Store, bucket: i64, context: &Context) -> PendingBlocks {
        PendingBlocks {
            store: store.clone(),
            bucket,
            step_bytes: STEP_BYTES.min(context.query_bytes()),
            stored: Vec::new(),
            buffered: Vec::new(),
            buffered_bytes: 0,
            claims: Vec::new(),
            lock: None,
        }
    }

    /// Keeps the bucket's keys from being dropped. If it is not listed yet, all the items that it gets are claimed too.
    pub(crate) fn claim_keys(&mut self, is_whole_bucket: bool) -> Result<()> {
        self.claim(|_| Ok(StoredClaim { is_whole_bucket, ..StoredClaim::default() }))
    }

    /// Adds a block. It may take the write lock, so the caller must not hold it.
    pub(crate) fn push(&mut self, block: PackedBlock) -> Result<()> {
        self.buffered_bytes += block.directory.len() + block.data.len();
        self.buffered.push(block);
        if self.buffered_bytes < self.step_bytes {
            return Ok(());
        }
        self.buffered_bytes = 0;
        let (bucket, blocks, mut headers) = (self.bucket, std::mem::take(&mut self.buffered), Vec::new());
        self.claim(|transaction| {
            for block in blocks {
                headers.push(transaction.put_block_body(bucket, block)?);
            }
            Ok(StoredClaim { blocks: headers.iter().map(|header| header.id).collect(), ..StoredClaim::default() })
        })?;
        self.stored.extend(headers);
        Ok(())
    }

    /// Commits what `put` stores, together with the claim that it returns.
    fn claim(&mut self, put: impl FnOnce(&mut Transaction) -> Result<StoredClaim>) -> Result<()> {
        if self.lock.is_none() {
            let file = self.store.open_lock_file()?;
            file.lock_shared()?;
            self.lock = Some(file);
        }
        let number = self.store.transact(|transaction| {
            let claim = StoredClaim { bucket: self.bucket, ..put(transaction)? };
            let number = transaction.next_number();
            transaction.put_item(ItemAddress(NO_BUCKET, ItemKind::Claim, number), claim.encode_to_vec())?;
            Ok(number)
        })?;
        self.claims.push(number);
        Ok(())
    }

    /// Makes all the blocks part of their bucket when `transaction` commits. `finish` may change each header.
    pub(crate) fn publish(
        &mut self,
        transaction: &mut Transaction,
        mut finish: impl FnMut(&mut BlockHeader),
    ) -> Result<()> {
        for &number in &self.claims {
            if transaction.claim(number)?.is_none() {
                let message = format!("the write's blocks were cleared away, since {LOCK_FILE} was removed meanwhile");
                return Err(Error::new(ErrorKind::Io, message));
            }
            transaction.remove_items(NO_BUCKET, ItemKind::Claim, number, number)?;
        }
        for block in std::mem::take(&mut self.buffered) {
            self.stored.push(transaction.put_block_body(self.bucket, block)?);
        }
        for header in &mut self.stored {
            finish(header);
            transaction.put_header(self.bucket, header)?;
        }
        Ok(())
    }
}

impl Drop for PendingBlocks {
    fn drop(&mut self) {
        if self.claims.is_empty() {
            return;
        }
        // Whatever cannot be deleted now goes at a later compaction.
        if let Ok(mut left) = self.store.claims() {
            left.retain(|number| self.claims.binary_search(number).is_ok());
            _ = self.store.delete_claimed(&left);
        }
    }
}

impl Snapshot {
    /// Whether anything of a bucket is pending.
    pub(super) fn has_claims_on(&self, bucket: &Bucket) -> Result<bool> {
        for (_, bytes) in self.items(NO_BUCKET, ItemKind::Claim, 0..=i64::MAX)? {
            if decode::<StoredClaim>(&bytes)?.bucket == bucket.id {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn claim(&self, number: i64) -> Result<Option<StoredClaim>> {
        self.find_item(ItemAddress(NO_BUCKET, ItemKind::Claim, number))?.map(|bytes| decode(&bytes)).transpose()
    }
}

impl Store {
    fn open_lock_file(&self) -> Result<File> {
        Ok(File::options().read(true).append(true).create(true).open(self.create_directory()?.join(LOCK_FILE))?)
    }

    /// The numbers of all claims, ascending.
    pub(super) fn claims(&self) -> Result<Vec<i64>> {
        let claims = self.snapshot()?.items(NO_BUCKET, ItemKind::Claim, 0..=i64::MAX)?;
        Ok(claims.into_iter().map(|(number, _)| number).collect())
    }

    /// Deletes what killed processes left pending, unless a live one has claims.
    pub(super) fn delete_orphans(&self) -> Result<()> {
        if self.claims()?.is_empty() {
            return Ok(());
        }
        let lock = self.open_lock_file()?;
        let orphans = match lock.try_lock() {
            Ok(()) => self.claims()?,
            Err(TryLockError::WouldBlock) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        };
        drop(lock);
        self.delete_claimed(&orphans)
    }

    /// The newest go first, so that the claim on a whole bucket finds only its keys left.
    fn delete_claimed(&self, claims: &[i64]) -> Result<()> {
        for &number in claims.iter().rev() {
            self.transact(|transaction| {
                let Some(claim) = transaction.claim(number)? else { return Ok(()) };
                claim.blocks.iter().try_for_each(|&block| transaction.remove_block(claim.bucket, block))?;
                if claim.is_whole_bucket {
                    transaction.remove_all_items(claim.bucket)?;
                }
                transaction.remove_items(NO_BUCKET, ItemKind::Claim, number, number)
            })?;
            let_others_write();
        }
        Ok(())
    }
}
