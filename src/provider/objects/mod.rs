//! Object storage through the `object_store` crate. Requests run on a runtime of their own, so any thread may wait
//! for them, in a server or not.

mod failure;
mod s3;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::TryStreamExt;
use object_store::aws::AwsCredentialProvider;
use object_store::path::Path;
use object_store::{GetOptions, ObjectMeta, ObjectStore};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use crate::codec::read::remote::{Delivery, InFlight, ObjectStorage, ObjectVersion};
use crate::context::Context;
use crate::diagnostic::{Error, Result, invalid};
pub(crate) use s3::connect;

/// One bucket of an object store.
#[derive(Clone)]
struct StoreClient {
    store: Arc<dyn ObjectStore>,
    /// What signs the requests, if anything does.
    credentials: Option<AwsCredentialProvider>,
    runtime: Handle,
}

/// Stops its task when it is dropped.
struct AbortOnDrop(AbortHandle);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Delivers an error if it is dropped unused, so that no reader waits for a task that has panicked.
struct PendingDelivery(Option<Delivery>);

impl PendingDelivery {
    fn deliver(&mut self, outcome: Result<Vec<u8>>) {
        if let Some(deliver) = self.0.take() {
            deliver(outcome);
        }
    }
}

impl Drop for PendingDelivery {
    fn drop(&mut self) {
        self.deliver(Err(abandoned()));
    }
}

fn abandoned() -> Error {
    Error::internal("a request to object storage ended without an answer")
}

fn path(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| invalid!("{error}"))
}

fn version(meta: ObjectMeta) -> ObjectVersion {
    ObjectVersion { key: meta.location.into(), size: meta.size, modified: meta.last_modified.into(), e_tag: meta.e_tag }
}

/// Whether a reply is of the `listed` version. Not every server heeds `If-Match`.
fn is_same_version(listed: &ObjectVersion, found: &ObjectVersion) -> bool {
    let is_unchanged = match (&listed.e_tag, &found.e_tag) {
        (Some(listed), Some(found)) => listed.trim_matches('"') == found.trim_matches('"'),
        // A header has whole seconds, and a listing may have more digits.
        _ => found.modified < listed.modified + Duration::from_secs(1),
    };
    is_unchanged && listed.size == found.size
}

impl StoreClient {
    fn new(store: Arc<dyn ObjectStore>, credentials: Option<AwsCredentialProvider>) -> Result<StoreClient> {
        /// Enough to decrypt what a fast network brings.
        const MOST_THREADS: usize = 8;
        static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
            let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
            Builder::new_multi_thread().worker_threads(threads).thread_name("object-storage").enable_all().build()
        });
        let runtime = RUNTIME.as_ref().map_err(|error| Error::limit(format!("cannot start threads: {error}")))?;
        Ok(StoreClient { store, credentials, runtime: runtime.handle().clone() })
    }

    /// Waits for `work`, and stops it if the query is cancelled or out of time.
    fn wait<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
        context: &Context,
    ) -> Result<T> {
        let ((sender, receiver), credentials) = (sync_channel(1), self.credentials.clone());
        let signed = async move {
            // Asking first tells missing credentials from a store that cannot be reached.
            if let Some(credentials) = credentials {
                credentials.get_credential().await.map_err(|error| failure::no_credentials(&error))?;
            }
            work.await
        };
        let _task = AbortOnDrop(self.runtime.spawn(async move { _ = sender.send(signed.await) }).abort_handle());
        loop {
            match receiver.recv_timeout(Duration::from_millis(20)) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => context.check()?,
                Err(RecvTimeoutError::Disconnected) => return Err(abandoned()),
            }
        }
    }
}

async fn download(
    store: Arc<dyn ObjectStore>,
    object: ObjectVersion,
    range: Range<u64>,
    mut buffer: Vec<u8>,
) -> Result<Vec<u8>> {
    let len = (range.end - range.start) as usize;
    let options = GetOptions { if_match: object.e_tag.clone(), range: Some(range.into()), ..GetOptions::default() };
    let reply = store.get_opts(&path(&object.key)?, options).await.map_err(failure::of_reading)?;
    if !is_same_version(&object, &version(reply.meta.clone())) {
        return Err(failure::changed());
    }
    let mut body = reply.into_stream();
    while let Some(bytes) = body.try_next().await.map_err(failure::of_reading)? {
        if buffer.len() + bytes.len() > len {
            return Err(failure::wrong_length());
        }
        buffer.extend_from_slice(&bytes);
    }
    if buffer.len() == len { Ok(buffer) } else { Err(failure::wrong_length()) }
}

impl ObjectStorage for StoreClient {
    fn list(&self, folder: &str, context: &Context) -> Result<Vec<ObjectVersion>> {
        let (store, folder) = (self.store.clone(), path(folder)?);
        let list =
            async move { store.list(Some(&folder)).map_ok(version).map_err(failure::of_listing).try_collect().await };
        self.wait(list, context)
    }

    fn find(&self, key: &str, context: &Context) -> Result<Option<ObjectVersion>> {
        let (store, path) = (self.store.clone(), path(key)?);
        let find = async move {
            match store.get_opts(&path, GetOptions { head: true, ..GetOptions::default() }).await {
                Ok(reply) => Ok(Some(version(reply.meta))),
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                Err(error) => Err(failure::of_reading(error)),
            }
        };
        self.wait(find, context)
    }

    fn fetch(&self, object: &ObjectVersion, range: Range<u64>, buffer: Vec<u8>, deliver: Delivery) -> InFlight {
        let mut pending = PendingDelivery(Some(deliver));
        let download = download(self.store.clone(), object.clone(), range, buffer);
        Box::new(AbortOnDrop(self.runtime.spawn(async move { pending.deliver(download.await) }).abort_handle()))
    }
}
