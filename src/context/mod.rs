//! What one query runs under: its threads, limits, cancellation and warnings.

mod account;
mod commit_queue;
mod guard;
mod lease;
mod memory;
mod pacer;
mod pressure;
mod reservation;
mod resident;
mod threads;

use std::any::Any;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::diagnostic::{Error, ErrorKind, Result};
use account::Account;
pub(crate) use account::{AccountGuard, disown};
pub(crate) use commit_queue::{CommitGroup, CommitQueue};
pub(crate) use guard::guard_decoder;
pub(crate) use lease::LeaseCache;
pub use memory::CountingAllocator;
pub(crate) use memory::{default_memory_limit, memory_in_use};
pub(crate) use pacer::Pacer;
use reservation::MemoryPool;
pub(crate) use reservation::{Evictable, Reservation};
use threads::Workers;

/// Passes over syntax trees and plans recurse. Their depth is limited, and this much stack holds the deepest.
pub(crate) const STACK_BYTES: usize = 256 << 20;

/// The size of a time and a number.
pub(crate) const POINT_BYTES: usize = 16;

/// Runs `work` on a stack that the deepest permitted program fits in.
pub(crate) fn with_deep_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK_BYTES / 2, STACK_BYTES, work)
}

/// Resources shared by all the queries of one engine.
#[derive(Clone)]
pub struct Resources {
    workers: Arc<Workers>,
    memory: Arc<MemoryPool>,
    /// The most bytes that queries may hold. The default is half of the available memory.
    pub memory_limit: usize,
    /// How long one query may take. By default there is no limit.
    pub timeout: Option<Duration>,
    /// How many rows one unit of work aims to hold.
    pub frame_rows: usize,
    /// A smaller limit to size buffers by, so that operators spill early without anything being refused.
    pub(crate) working_limit: Option<usize>,
}

impl Resources {
    /// A pool of `threads` threads, with the default limits. Zero means one per core.
    pub fn new(threads: usize) -> Result<Resources> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build();
        let pool = pool.map_err(|error| Error::limit(format!("cannot start threads: {error}")))?;
        Ok(Resources {
            workers: Arc::new(Workers { pool, callers: AtomicUsize::new(0) }),
            memory: Arc::default(),
            memory_limit: default_memory_limit(),
            timeout: None,
            frame_rows: 1 << 16,
            working_limit: None,
        })
    }

    /// An empty reservation for a cache that outlives queries. The pool empties `cache` when memory is short.
    pub(crate) fn cache_reservation(&self, cache: Weak<dyn Evictable>) -> Reservation {
        Reservation::for_cache(self, cache)
    }

    /// The bytes that buffers are sized by.
    fn working_memory(&self) -> usize {
        self.working_limit.unwrap_or(self.memory_limit)
    }
}

/// Stops a query from another thread.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Makes the running query, and later ones, fail with [`ErrorKind::Cancelled`].
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    /// Lets queries run again.
    pub fn reset(&self) {
        self.0.store(false, Relaxed);
    }
}

/// How much of its input a query has read, in bytes, for a progress bar to poll.
#[derive(Default)]
pub(crate) struct Progress {
    total: AtomicU64,
    done: AtomicU64,
}

impl Progress {
    pub(crate) fn add_total(&self, bytes: u64) {
        self.total.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) {
        self.done.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    pub(crate) fn done(&self) -> u64 {
        self.done.load(Relaxed)
    }
}

/// A cheap handle on one query's limits.
#[derive(Clone)]
pub struct Context {
    state: Arc<State>,
    is_serial: bool,
}

/// A handle on a query that does not keep it alive.
#[derive(Clone)]
pub(crate) struct WeakContext(Weak<State>);

impl WeakContext {
    /// The query's context, unless it has ended.
    pub(crate) fn upgrade(&self) -> Option<Context> {
        self.0.upgrade().map(|state| Context { state, is_serial: false })
    }
}

/// The language that a query's author wrote, and that its messages use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Language {
    #[default]
    Flux,
    Promql,
}

struct State {
    language: Mutex<Language>,
    resources: Resources,
    started: Instant,
    cancel: Cancel,
    warnings: Mutex<Vec<Error>>,
    progress: Progress,
    /// The sum of the query's reservations.
    reserved: Arc<AtomicUsize>,
    account: Arc<Account>,
    /// How many of the calls that are using the thread pool are this query's.
    pool_callers: AtomicUsize,
    attached: Mutex<Vec<Arc<dyn Any + Send + Sync>>>,
}

impl Context {
    /// The timeout counts from this call. On a thread that has [entered](Context::enter) another context, the two
    /// share an account, so that all the queries of one request count as one holder of memory.
    pub(crate) fn new(resources: Resources, cancel: Cancel) -> Context {
        let state = State {
            resources,
            started: Instant::now(),
            cancel,
            language: Mutex::default(),
            warnings: Mutex::default(),
            progress: Progress::default(),
            reserved: Arc::default(),
            account: Account::current_or_new(),
            pool_callers: AtomicUsize::new(0),
            attached: Mutex::default(),
        };
        Context { state: Arc::new(state), is_serial: false }
    }

    /// A handle on the same query, whose [`Context::parallel`] takes one item at a time.
    pub(crate) fn serial(&self) -> Context {
        Context { state: self.state.clone(), is_serial: true }
    }

    /// A handle for what may outlive the query.
    pub(crate) fn downgrade(&self) -> WeakContext {
        WeakContext(Arc::downgrade(&self.state))
    }

    /// Charges this query with what the thread allocates, until the guard is dropped. [`Context::parallel`] and
    /// [`Context::install`] do so for their work; any other thread that works for the query must call this.
    pub(crate) fn enter(&self) -> AccountGuard {
        self.state.account.enter()
    }

    pub(crate) fn resources(&self) -> &Resources {
        &self.state.resources
    }

    pub(crate) fn progress(&self) -> &Progress {
        &self.state.progress
    }

    /// This query's one value of type `T`, for state that later modules keep per query.
    pub(crate) fn attached<T: Any + Default + Send + Sync>(&self) -> Arc<T> {
        let mut all = self.state.attached.lock();
        all.iter().find_map(|it| it.clone().downcast().ok()).unwrap_or_else(|| {
            let new = Arc::<T>::default();
            all.push(new.clone());
            new
        })
    }

    pub(crate) fn frame_rows(&self) -> usize {
        self.state.resources.frame_rows
    }

    /// An empty reservation for this query.
    pub(crate) fn reservation(&self) -> Reservation {
        Reservation::for_query(self.resources(), self.state.reserved.clone())
    }

    /// The most bytes of rows that one thread may work on at once. It leaves room for the copies that a sort makes.
    pub(crate) fn batch_bytes(&self) -> usize {
        (self.state.resources.working_memory() / 16 / self.threads()).max(1)
    }

    /// The most bytes of rows that all threads together may work on at once.
    pub(crate) fn query_bytes(&self) -> usize {
        self.batch_bytes() * self.threads()
    }

    /// How many chunks are best worked on at once: several for each thread if memory allows, so that few wait.
    pub(crate) fn tasks_at_once(&self) -> usize {
        (self.batch_bytes() / self.chunk_bytes() / 4).clamp(1, 16) * self.threads()
    }

    /// The bytes of rows that one unit of streaming work aims to hold.
    pub(crate) fn chunk_bytes(&self) -> usize {
        (self.batch_bytes() / 4).clamp(1, POINT_BYTES * self.frame_rows())
    }

    /// What is left of the timeout, for calls that block.
    pub(crate) fn time_left(&self) -> Option<Duration> {
        self.state.resources.timeout.map(|timeout| timeout.saturating_sub(self.state.started.elapsed()))
    }

    /// Fails if the query was cancelled, or is out of time or memory. Long loops call this now and then.
    pub(crate) fn check(&self) -> Result<()> {
        self.reserve(0)
    }

    /// As [`Context::check`], and fails if `bytes` more would not fit. Call it before an allocation that the
    /// size of the input does not bound. It may wait a moment for a larger query to give way.
    pub(crate) fn reserve(&self, bytes: usize) -> Result<()> {
        self.reserve_within(bytes, pressure::PATIENCE)
    }

    /// As [`Context::reserve`], for a thread that must not wait.
    pub(crate) fn reserve_now(&self, bytes: usize) -> Result<()> {
        self.reserve_within(bytes, Duration::ZERO)
    }

    /// Reserves `bytes` for `work`, which allocates them without checking. Large ones take turns, since otherwise
    /// several could be given the same room. `work` must not call this again.
    pub(crate) fn reserve_for<T>(&self, bytes: usize, work: impl FnOnce() -> T) -> Result<T> {
        let resources = self.resources();
        let mut turn = None;
        while turn.is_none() && bytes > pressure::small_bytes(resources.memory_limit) {
            self.reserve(bytes)?;
            turn = resources.memory.unchecked_work.try_lock_for(Duration::from_millis(20));
        }
        self.reserve(bytes).map(|()| work())
    }

    fn reserve_within(&self, bytes: usize, patience: Duration) -> Result<()> {
        let State { resources, started, cancel, account, .. } = &*self.state;
        if cancel.0.load(Relaxed) {
            return Err(Error::new(ErrorKind::Cancelled, "the query was cancelled"));
        }
        if let Some(timeout) = resources.timeout.filter(|timeout| started.elapsed() > *timeout) {
            let message = format!("the query took longer than its limit of {timeout:?}");
            return Err(Error::new(ErrorKind::Timeout, message).option_help("raise it with --timeout"));
        }
        let limit = resources.memory_limit;
        if !pressure::has_room(account, bytes, limit) {
            resources.memory.evict_caches();
            if !pressure::has_room(account, bytes, limit) {
                pressure::arbitrate(account, bytes, limit, patience)?;
            }
        }
        resident::trim(bytes, limit);
        Ok(())
    }

    /// [`Context::reserve`] for text that is built and then copied. Short text, made once a row, is not checked.
    #[inline]
    pub(crate) fn reserve_text(&self, bytes: usize) -> Result<()> {
        if bytes < 4096 { Ok(()) } else { self.reserve(bytes.saturating_mul(2)) }
    }

    /// [`Context::reserve`] for a table of eight-byte cells.
    pub(crate) fn reserve_cells(&self, rows: usize, columns: usize) -> Result<()> {
        if rows > u32::MAX as usize {
            return Err(Error::limit(format!("one step would make {rows} rows at once; the limit is {}", u32::MAX)));
        }
        self.reserve(rows.saturating_mul(columns).saturating_mul(8))
    }

    pub(crate) fn language(&self) -> Language {
        *self.state.language.lock()
    }

    /// Says in which language the work that follows was asked for.
    pub(crate) fn set_language(&self, language: Language) {
        *self.state.language.lock() = language;
    }

    /// The warnings so far, which stay.
    pub(crate) fn warnings(&self) -> Vec<Error> {
        self.state.warnings.lock().clone()
    }

    /// Records a warning, once.
    pub(crate) fn warn(&self, warning: Error) {
        let mut warnings = self.state.warnings.lock();
        if !warnings.iter().any(|known| known.message == warning.message && known.span == warning.span) {
            warnings.push(warning);
        }
    }

    pub(crate) fn take_warnings(&self) -> Vec<Error> {
        std::mem::take(&mut self.state.warnings.lock())
    }
}
