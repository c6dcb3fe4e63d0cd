//! Files in object storage, read by ranges. `provider::objects` speaks the protocol.
//!
//! Invariant: all the bytes that a [`RemoteFile`] gives are of the one version of its object that was listed.

mod downloads;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use bytes::Bytes;

use super::Format;
use super::columnar::ParquetFooter;
use super::input::Compression;
use crate::context::{Context, WeakContext};
use crate::diagnostic::{Error, Result};
use downloads::Downloads;

/// How much of a text is fetched to open it, which is enough to find its format and survey its first rows.
const HEAD_BYTES: u64 = 256 << 10;

/// How much of the end of a Parquet file is fetched in the hope that it holds the footer.
const TAIL_BYTES: u64 = 64 << 10;

/// One version of an object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ObjectVersion {
    pub key: String,
    pub size: u64,
    pub modified: SystemTime,
    pub e_tag: Option<String>,
}

/// Takes the outcome of a fetch.
pub(crate) type Delivery = Box<dyn FnOnce(Result<Vec<u8>>) + Send>;

/// A request that is under way. Dropping it stops the request.
pub(crate) type InFlight = Box<dyn Send>;

/// One bucket of an object store.
pub(crate) trait ObjectStorage: Send + Sync {
    /// Every object in a folder and its subfolders, in any order. The top folder is `""`.
    fn list(&self, folder: &str, context: &Context) -> Result<Vec<ObjectVersion>>;

    /// The object with exactly this key.
    fn find(&self, key: &str, context: &Context) -> Result<Option<ObjectVersion>>;

    /// Starts to fetch `range` into the empty `buffer`, and returns at once. `deliver` is called on another thread,
    /// with an error if the object is no longer this version.
    fn fetch(&self, object: &ObjectVersion, range: Range<u64>, buffer: Vec<u8>, deliver: Delivery) -> InFlight;
}

/// A version of an object, with what has been learnt of it. It outlives queries.
pub(crate) struct RemoteObject {
    /// Unique in the process.
    id: u64,
    pub url: String,
    pub version: ObjectVersion,
    storage: Arc<dyn ObjectStorage>,
    pub(super) format: OnceLock<(Format, Option<Compression>)>,
    pub(super) footer: OnceLock<ParquetFooter>,
}

impl RemoteObject {
    pub(crate) fn new(url: String, version: ObjectVersion, storage: Arc<dyn ObjectStorage>) -> Arc<RemoteObject> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        Arc::new(RemoteObject { id, url, version, storage, format: OnceLock::new(), footer: OnceLock::new() })
    }

    /// Whether its name says that it is Parquet without compression around it.
    pub(crate) fn is_named_parquet(&self) -> bool {
        let extension = self.version.key.rsplit('.').next().unwrap_or_default();
        Format::of_name(&format!(".{extension}")) == Some(Format::Parquet)
    }

    /// The bytes that opening it reads.
    fn opening_range(&self) -> Range<u64> {
        let size = self.version.size;
        if self.is_named_parquet() { size.saturating_sub(TAIL_BYTES)..size } else { 0..size.min(HEAD_BYTES) }
    }
}

/// Some bytes of an object.
pub(crate) type RemoteRange = (Arc<RemoteObject>, Range<u64>);

/// Announces that the query will read `ranges` in about this order. Nothing is fetched until one of them is read.
/// Those after it are then fetched ahead, side by side, and neighbours in one request.
pub(crate) fn plan_reads(ranges: impl IntoIterator<Item = RemoteRange>, context: &Context) {
    let ranges: Vec<RemoteRange> = ranges.into_iter().collect();
    if !ranges.is_empty() {
        context.attached::<Downloads>().plan(ranges, context);
    }
}

/// Plans the reads that opening all of `objects` takes, and those that follow at once in texts.
pub(crate) fn plan_opening(objects: &[Arc<RemoteObject>], context: &Context) {
    let unopened = objects.iter().filter(|object| object.footer.get().is_none());
    plan_reads(unopened.map(|object| (object.clone(), object.opening_range())), context);
    let texts = objects.iter().filter(|object| !object.is_named_parquet());
    plan_reads(texts.map(|object| (object.clone(), HEAD_BYTES..downloads::block_bytes(context))), context);
}

/// An object as one query reads it. Two are equal if they are the same version.
#[derive(Clone)]
pub(crate) struct RemoteFile {
    pub object: Arc<RemoteObject>,
    /// Weak, since caches keep inputs to compare them with those of later queries.
    query: WeakContext,
}

impl PartialEq for RemoteFile {
    fn eq(&self, other: &RemoteFile) -> bool {
        self.object.id == other.object.id
    }
}

impl RemoteFile {
    pub(super) fn new(object: Arc<RemoteObject>, context: &Context) -> RemoteFile {
        RemoteFile { object, query: context.downgrade() }
    }

    fn context(&self) -> Result<Context> {
        self.query.upgrade().ok_or_else(|| Error::internal("an object was read after its query had ended"))
    }

    /// The first bytes of a `range` that is not empty and lies in the object: at least one, and perhaps all.
    pub(super) fn read_some(&self, range: Range<u64>) -> Result<Bytes> {
        let context = self.context()?;
        context.attached::<Downloads>().read(&self.object, range, &context)
    }

    /// All the bytes of a `range` that lies in the object.
    pub(super) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let (len, mut bytes) = ((range.end - range.start) as usize, Vec::new());
        while bytes.len() < len {
            let more = self.read_some(range.start + bytes.len() as u64..range.end)?;
            if more.len() == len {
                return Ok(more);
            }
            if bytes.is_empty() {
                self.context()?.reserve(len)?;
                bytes.reserve_exact(len);
            }
            bytes.extend_from_slice(&more);
        }
        Ok(bytes.into())
    }

    /// Plans the reads of a stream that has come to `position`, and returns the position at which to call this again.
    pub(super) fn plan_stream(&self, position: u64) -> Result<u64> {
        const BLOCKS_AHEAD: u64 = 8;
        let context = self.context()?;
        // Most streams are opened only to look at their start.
        if position < HEAD_BYTES {
            plan_reads([(self.object.clone(), 0..HEAD_BYTES)], &context);
            return Ok(HEAD_BYTES);
        }
        let block = downloads::block_bytes(&context);
        let next = (position / block + 1) * block;
        plan_reads([(self.object.clone(), position..next + BLOCKS_AHEAD * block)], &context);
        Ok(next)
    }

    /// Plans the reads of some `ranges` of this object.
    pub(crate) fn plan(&self, ranges: impl IntoIterator<Item = Range<u64>>) {
        if let Some(context) = self.query.upgrade() {
            plan_reads(ranges.into_iter().map(|range| (self.object.clone(), range)), &context);
        }
    }

    /// Why a read of this object failed, if one did. Decoders pass on only the text of such an error.
    pub(super) fn failure(&self) -> Option<Error> {
        self.query.upgrade()?.attached::<Downloads>().failure(&self.object)
    }
}
