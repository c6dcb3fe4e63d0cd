//! The store's [`BucketWriter`], and the commit that a script's writes share.
//!
//! Points are staged without the write lock. A small write is then made in the committing transaction, and a large one
//! is prepared ahead of it. Invariant: all the writes of one commit appear at once, or none does.

use std::any::Any;
use std::sync::Arc;

use super::bulk::BulkWrite;
use super::preview::Preview;
use super::staging::{Staging, staged_batch_bytes};
use super::{Effort, Store, Transaction};
use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result, Span};
use crate::points::Batch;
use crate::provider::storage::Droppable;
use crate::provider::{BucketWriter, Provider, StagedWrite, WriteRequest, Written};

pub(super) struct StoreWriter {
    store: Store,
    bucket: String,
    request: WriteRequest,
    staging: Staging,
    /// The call to blame if the write fails.
    span: Span,
}

impl StoreWriter {
    pub(crate) fn new(store: &Store, bucket: &str, request: &WriteRequest) -> StoreWriter {
        StoreWriter {
            store: store.clone(),
            bucket: bucket.into(),
            request: request.clone(),
            staging: Staging::new(&request.context),
            span: Span::default(),
        }
    }

    /// Writes all the staged points in `transaction`.
    fn write_in(&self, transaction: &mut Transaction) -> Result<Written> {
        let mut written = Written::default();
        for batch in &self.staging.batches {
            let added = transaction.write_named(&self.bucket, &*batch.load()?, self.request.append, Droppable::Expired);
            written.add(added.map_err(|error| error.at(self.span))?);
        }
        Ok(written)
    }
}

impl BucketWriter for StoreWriter {
    fn write(&mut self, points: Batch) -> Result<()> {
        self.staging.add(points)
    }

    fn flush(&mut self) -> Result<()> {
        self.staging.flush()
    }

    fn commit(self: Box<Self>) -> Result<Written> {
        let (store, context, mut total) = (self.store.clone(), self.request.context.clone(), Written::default());
        store.commit_writers(vec![*self], &context, |_, written| total.add(written), |_| Ok(()))?;
        Ok(total)
    }

    fn appends(&self) -> Result<bool> {
        Ok(self.store.snapshot()?.bucket(&self.bucket)?.map_or(self.request.append, |known| known.append))
    }

    fn preview(&self, stored: Arc<dyn Provider>) -> Arc<dyn Provider> {
        let staged = self.staging.batches.clone();
        Arc::new(Preview { store: self.store.clone(), bucket: self.bucket.clone(), stored, staged })
    }
}

/// The writes of one commit to one bucket, oldest first, and their blocks if they are large.
type BucketWrites<'a> = (&'a [StoreWriter], Option<BulkWrite>);

impl Store {
    /// Commits a script's writes. Those to this store commit together, and with all that `also` does. Those to other
    /// providers commit first, one by one. Points that have expired are dropped, with a warning to `query`.
    pub(crate) fn commit_staged(
        &self,
        writes: Vec<StagedWrite>,
        query: &Context,
        also: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<()> {
        let warn = |bucket: &str, span: Span, written: Written| {
            if let Some(warning) = written.warning(bucket) {
                query.warn(warning.at(span));
            }
        };
        let mut own = Vec::new();
        for StagedWrite { bucket, writer, span } in writes {
            let store = (&*writer as &dyn Any).downcast_ref::<StoreWriter>().map(|writer| &writer.store);
            if store.is_some_and(|store| Arc::ptr_eq(&store.0, &self.0)) {
                let writer = (writer as Box<dyn Any>).downcast::<StoreWriter>();
                own.push(StoreWriter { span, ..*writer.map_err(|_| Error::internal("a writer changed its type"))? });
            } else {
                warn(&bucket, span, writer.commit().map_err(|error| error.at(span))?);
            }
        }
        self.commit_writers(own, query, |writer, written| warn(&writer.bucket, writer.span, written), also)
    }

    /// Commits and then compacts. `report` hears what each writer has stored, before `also` runs.
    fn commit_writers(
        &self,
        mut writers: Vec<StoreWriter>,
        context: &Context,
        report: impl FnMut(&StoreWriter, Written),
        also: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<()> {
        let _account = context.enter();
        self.fit_caches_to(context.resources());
        writers.iter_mut().try_for_each(StoreWriter::flush)?;
        writers.sort_by(|a, b| a.bucket.cmp(&b.bucket));
        self.reclaim_if_tight(context);
        self.commit_sorted(&writers, context, report, also).inspect_err(|_| self.reclaim_if_tight(context))?;
        drop(writers);
        self.compact_after_commit(Effort::Full, context);
        Ok(())
    }

    /// Commits writers that are in order of bucket.
    fn commit_sorted(
        &self,
        writers: &[StoreWriter],
        context: &Context,
        mut report: impl FnMut(&StoreWriter, Written),
        also: impl FnOnce(&mut Transaction) -> Result<()>,
    ) -> Result<()> {
        // The transaction is declared last, so that it ends first.
        let mut prepared = Vec::new();
        let mut transaction = self.prepare_and_begin(writers, &mut prepared, context)?;
        for (writers, bulk) in &mut prepared {
            let written = match bulk {
                Some(bulk) => bulk.publish(&mut transaction).map(|()| bulk.written.clone())?,
                None => writers.iter().map(|writer| writer.write_in(&mut transaction)).collect::<Result<_>>()?,
            };
            writers.iter().zip(written).for_each(|(writer, written)| report(writer, written));
        }
        also(&mut transaction)?;
        transaction.commit()
    }

    /// Prepares the large writes, and begins a transaction in which they can all be published. If another writer
    /// creates or deletes a bucket meanwhile, it starts again from the staged points.
    fn prepare_and_begin<'a>(
        &self,
        writers: &'a [StoreWriter],
        prepared: &mut Vec<BucketWrites<'a>>,
        context: &Context,
    ) -> Result<Transaction<'_>> {
        const ATTEMPTS: usize = 3;
        'attempts: for _ in 0..ATTEMPTS {
            prepared.clear();
            for writers in writers.chunk_by(|a, b| a.bucket == b.bucket) {
                let bytes: usize = writers.iter().flat_map(|it| &it.staging.batches).map(|batch| batch.bytes).sum();
                if bytes < staged_batch_bytes(context) {
                    prepared.push((writers, None));
                    continue;
                }
                let sources: Vec<_> = writers.iter().map(|writer| (&writer.staging, writer.span)).collect();
                match BulkWrite::prepare(self, &writers[0].bucket, writers[0].request.append, &sources, context)? {
                    Some(bulk) => prepared.push((writers, Some(bulk))),
                    None => continue 'attempts,
                }
            }
            let transaction = self.begin()?;
            for writer in writers.iter().filter(|writer| writer.request.append) {
                if transaction.bucket(&writer.bucket)?.is_some_and(|bucket| !bucket.append) {
                    let message = format!("\"{}\" was created meanwhile, and is not an append bucket", writer.bucket);
                    return Err(Error::invalid(message).help("write to a new bucket"));
                }
            }
            for bulk in prepared.iter().filter_map(|(_, bulk)| bulk.as_ref()) {
                if !bulk.can_publish(&transaction)? {
                    continue 'attempts;
                }
            }
            return Ok(transaction);
        }
        Err(Error::new(ErrorKind::Overloaded, "other writers kept replacing the bucket").help("try again"))
    }
}
