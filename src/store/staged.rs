//! The writes of one query, held back so that they commit together once it has succeeded.

use std::collections::{BTreeMap, BTreeSet};

use parking_lot::Mutex;

use super::{Effort, Store, Transaction, WriteOptions};
use crate::codec::line_protocol::Batch;
use crate::context::Context;
use crate::diagnostic::{Result, Span};

pub struct StagedWrite {
    pub bucket: String,
    pub batch: Batch,
    /// The call to blame if the write fails.
    pub span: Span,
}

#[derive(Default)]
pub struct Staged(BTreeMap<u64, StagedWrite>);

/// The calls whose writes a query has committed already.
#[derive(Default)]
struct Committed(Mutex<BTreeSet<u64>>);

impl Staged {
    /// Writes are made in order of `call`. One that is computed again replaces its earlier self.
    pub fn add(query: &Context, call: u64, write: StagedWrite) {
        if !query.attached::<Committed>().0.lock().contains(&call) {
            query.attached::<Mutex<Staged>>().lock().0.insert(call, write);
        }
    }

    /// Commits what a query has staged so far, so that the rest of it reads that.
    pub fn commit_early(query: &Context, store: &Store) -> Result<()> {
        let staged = Staged::take(query);
        if !staged.is_empty() {
            query.attached::<Committed>().0.lock().extend(staged.0.keys());
            store.transact(|transaction| staged.write(transaction))?;
            Store::release(query);
            store.tidy(Effort::Full, query);
        }
        Ok(())
    }

    pub fn take(query: &Context) -> Staged {
        std::mem::take(&mut query.attached::<Mutex<Staged>>().lock())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn write(self, transaction: &mut Transaction) -> Result<()> {
        self.0.into_values().try_for_each(|StagedWrite { bucket, batch, span }| {
            transaction.write(&bucket, batch, WriteOptions::default()).map(drop).map_err(|error| error.at(span))
        })
    }
}
