//! What one query has fetched of objects, or plans to. The unit is a block, which takes one request.
//!
//! Readers take small parts in any order, so a block is kept once it has come: in memory as far as a reservation
//! allows, and otherwise in temporary files, of which the oldest is dropped. Only a thread that reads starts
//! requests, and all of them stop when the query does.
//!
//! Invariant: the blocks of one object do not overlap.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use arrow::buffer::Buffer;
use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

use super::{InFlight, RemoteObject, RemoteRange};
use crate::context::{Context, Reservation};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::frame::TemporaryFile;

/// The most requests that a query has under way before anything waits for them.
const MOST_AHEAD: usize = 32;

/// Fetching a gap of this size costs far less than another request.
const MOST_GAP_BYTES: u64 = 32 << 10;

/// The least that is fetched for a read that was not planned.
const UNPLANNED_BYTES: u64 = 64 << 10;

/// A query keeps at most two temporary files of this size. Unit tests get small ones, so that their blocks expire.
const SPILL_FILE_BYTES: u64 = if cfg!(test) { 256 << 10 } else { 2 << 30 };

/// The most bytes in one request. Eight such requests fit in what the query may work on at once.
pub(super) fn block_bytes(context: &Context) -> u64 {
    (context.query_bytes() / 8).clamp(1 << 10, 4 << 20) as u64
}

/// The blocks of one query.
#[derive(Default)]
pub(super) struct Downloads {
    /// By object and start.
    blocks: Mutex<BTreeMap<(u64, u64), Arc<RemoteBlock>>>,
    requests_in_flight: AtomicUsize,
    bytes_in_flight: AtomicUsize,
    /// Covers the blocks in memory.
    reservation: Mutex<Option<Reservation>>,
    /// The newest is last.
    spill_files: Mutex<VecDeque<Arc<TemporaryFile>>>,
    /// Whether some of the blocks were in a file that has been dropped.
    has_expired_blocks: AtomicBool,
    /// The first error that a reader got, by object.
    failures: Mutex<BTreeMap<u64, Error>>,
}

struct RemoteBlock {
    object: Arc<RemoteObject>,
    range: Range<u64>,
    state: Mutex<BlockState>,
    delivered: Condvar,
    /// The plans that it has joined since it was last read, each with its position there.
    plans: Mutex<Vec<(PlannedBlocks, usize)>>,
}

/// Blocks in the order in which they will be read.
type PlannedBlocks = Arc<[Weak<RemoteBlock>]>;

enum BlockState {
    Planned,
    Requested { _request: InFlight },
    InMemory(Bytes),
    Spilled { file: Weak<TemporaryFile>, offset: u64 },
    Failed(Error),
}

impl RemoteBlock {
    fn new(object: &Arc<RemoteObject>, range: Range<u64>) -> Arc<RemoteBlock> {
        let state = Mutex::new(BlockState::Planned);
        Arc::new(RemoteBlock {
            object: object.clone(),
            range,
            state,
            delivered: Condvar::new(),
            plans: Mutex::default(),
        })
    }

    fn len(&self) -> usize {
        (self.range.end - self.range.start) as usize
    }

    fn has_expired(&self) -> bool {
        matches!(&*self.state.lock(), BlockState::Spilled { file, .. } if file.strong_count() == 0)
    }

    /// Waits for as much of `range` as the block holds. `None` if it has expired.
    fn read(&self, range: &Range<u64>, context: &Context) -> Result<Option<Bytes>> {
        let start = (range.start - self.range.start) as usize;
        let len = (range.end.min(self.range.end) - range.start) as usize;
        loop {
            let mut state = self.state.lock();
            match &*state {
                BlockState::InMemory(bytes) => return Ok(Some(bytes.slice(start..start + len))),
                BlockState::Failed(error) => return Err(error.clone()),
                BlockState::Spilled { file, offset } => {
                    let (Some(file), offset) = (file.upgrade(), offset + start as u64) else { return Ok(None) };
                    drop(state);
                    return Ok(Some(Buffer::from(file.read(offset, len)?).into()));
                }
                BlockState::Planned | BlockState::Requested { .. } => {
                    self.delivered.wait_for(&mut state, Duration::from_millis(20));
                }
            }
            drop(state);
            context.check()?;
        }
    }
}

/// `ranges` within their objects, with each joined to the one before if it follows closely.
fn coalesced(ranges: Vec<RemoteRange>) -> Vec<RemoteRange> {
    let mut joined: Vec<RemoteRange> = Vec::new();
    for (object, range) in ranges {
        let range = range.start..range.end.min(object.version.size);
        match joined.last_mut() {
            _ if range.is_empty() => {}
            Some((last, known))
                if last.id == object.id && (known.start..=known.end + MOST_GAP_BYTES).contains(&range.start) =>
            {
                known.end = known.end.max(range.end);
            }
            _ => joined.push((object, range)),
        }
    }
    joined
}

/// The block that holds a byte of an object.
fn block_at(blocks: &BTreeMap<(u64, u64), Arc<RemoteBlock>>, object: u64, position: u64) -> Option<Arc<RemoteBlock>> {
    let (_, block) = blocks.range((object, 0)..=(object, position)).next_back()?;
    (position < block.range.end).then(|| block.clone())
}

impl Downloads {
    /// Covers `ranges` with blocks, and links those so that reading one requests the next.
    pub(super) fn plan(&self, ranges: Vec<RemoteRange>, context: &Context) {
        let (mut blocks, mut planned) = (self.blocks.lock(), Vec::new());
        if self.has_expired_blocks.swap(false, Relaxed) {
            blocks.retain(|_, block| !block.has_expired());
        }
        for (object, mut range) in coalesced(ranges) {
            while !range.is_empty() {
                let block = block_at(&blocks, object.id, range.start).unwrap_or_else(|| {
                    let next = blocks.range((object.id, range.start)..(object.id, range.end)).next();
                    let end = next.map_or(range.end, |(_, next)| next.range.start);
                    let block = RemoteBlock::new(&object, range.start..end.min(range.start + block_bytes(context)));
                    blocks.insert((object.id, range.start), block.clone());
                    block
                });
                range.start = block.range.end;
                planned.push(block);
            }
        }
        let plan: PlannedBlocks = planned.iter().map(Arc::downgrade).collect();
        for (position, block) in planned.iter().enumerate().rev().skip(1) {
            block.plans.lock().push((plan.clone(), position));
        }
    }

    /// The bytes from the start of `range` to its end, or to that of the block there.
    pub(super) fn read(&self, object: &Arc<RemoteObject>, range: Range<u64>, context: &Context) -> Result<Bytes> {
        self.try_read(object, range, context).inspect_err(|error| {
            self.failures.lock().entry(object.id).or_insert_with(|| error.clone());
            // A session keeps its last query's context, so the requests are stopped here.
            if matches!(error.kind, ErrorKind::Cancelled | ErrorKind::Timeout) {
                self.blocks.lock().clear();
            }
        })
    }

    /// The first error that reading an object gave.
    pub(super) fn failure(&self, object: &RemoteObject) -> Option<Error> {
        self.failures.lock().get(&object.id).cloned()
    }

    fn try_read(&self, object: &Arc<RemoteObject>, range: Range<u64>, context: &Context) -> Result<Bytes> {
        loop {
            context.check()?;
            let known = block_at(&self.blocks.lock(), object.id, range.start);
            let Some(block) = known else {
                self.plan(vec![(object.clone(), range.start..range.end.max(range.start + UNPLANNED_BYTES))], context);
                continue;
            };
            self.request(&block, context);
            let plans = std::mem::take(&mut *block.plans.lock());
            plans.iter().for_each(|(plan, position)| self.request_ahead(&plan[position + 1..], context));
            match block.read(&range, context)? {
                Some(bytes) => return Ok(bytes),
                None => self.blocks.lock().retain(|_, block| !block.has_expired()),
            }
        }
    }

    /// Requests the first of the `following` blocks, as far as there is room for more requests.
    fn request_ahead(&self, following: &[Weak<RemoteBlock>], context: &Context) {
        for block in following.iter().take(MOST_AHEAD).filter_map(Weak::upgrade) {
            let bytes = self.bytes_in_flight.load(Relaxed) + block.len();
            if self.requests_in_flight.load(Relaxed) >= MOST_AHEAD || bytes > context.query_bytes() {
                return;
            }
            self.request(&block, context);
        }
    }

    /// Starts the request for a block, unless that has been done.
    fn request(&self, block: &Arc<RemoteBlock>, context: &Context) {
        let mut state = block.state.lock();
        if !matches!(*state, BlockState::Planned) {
            return;
        }
        let (len, query, target) = (block.len(), context.downgrade(), Arc::downgrade(block));
        self.requests_in_flight.fetch_add(1, Relaxed);
        self.bytes_in_flight.fetch_add(len, Relaxed);
        let deliver = move |outcome: Result<Vec<u8>>| {
            let (Some(context), Some(block)) = (query.upgrade(), target.upgrade()) else { return };
            let (_account, downloads) = (context.enter(), context.attached::<Downloads>());
            let kept = outcome.and_then(|bytes| downloads.keep(bytes, &context));
            downloads.requests_in_flight.fetch_sub(1, Relaxed);
            downloads.bytes_in_flight.fetch_sub(len, Relaxed);
            *block.state.lock() = kept.unwrap_or_else(BlockState::Failed);
            block.delivered.notify_all();
        };
        // The buffer is made on this thread, so that the query is charged for it.
        let (RemoteObject { storage, version, .. }, buffer) = (&*block.object, Vec::with_capacity(len));
        let request = storage.fetch(version, block.range.clone(), buffer, Box::new(deliver));
        *state = BlockState::Requested { _request: request };
    }

    /// Puts the bytes of a block in memory or in a temporary file.
    fn keep(&self, bytes: Vec<u8>, context: &Context) -> Result<BlockState> {
        let mut guard = self.reservation.lock();
        let reservation = guard.get_or_insert_with(|| context.reservation());
        // Blocks never give their memory back, so they leave most of the query's share to its operators.
        if reservation.bytes() + bytes.len() <= context.query_bytes() && reservation.try_grow(bytes.len()) {
            return Ok(BlockState::InMemory(bytes.into()));
        }
        drop(guard);
        let mut files = self.spill_files.lock();
        if files.is_empty() {
            files.push_back(TemporaryFile::new(context));
        }
        let newest = files[files.len() - 1].clone();
        let offset = newest.append(&[&bytes])?;
        if offset + bytes.len() as u64 >= SPILL_FILE_BYTES {
            if files.len() > 1 {
                files.pop_front();
                self.has_expired_blocks.store(true, Relaxed);
            }
            files.push_back(TemporaryFile::new(context));
        }
        Ok(BlockState::Spilled { file: Arc::downgrade(&newest), offset })
    }
}
