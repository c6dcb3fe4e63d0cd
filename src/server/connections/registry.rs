//! Counts the open connections, and chooses which one to close when there is no room for another.
//!
//! Invariant: a connection that has shown a token is never cut off within a request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::extract::Request;
use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

/// How long a connection gets to close before another is asked to.
const EVICTION_PAUSE: Duration = Duration::from_millis(20);

/// When a connection is to close.
#[derive(Clone, Copy)]
pub(super) enum Closing {
    Now,
    /// Once the request under way, if any, has its reply.
    AfterReply,
}

/// What is known of one open connection. Each of its requests has it as an extension.
pub(crate) struct Connection {
    opened: Instant,
    last_request: Mutex<Option<Instant>>,
    is_authenticated: AtomicBool,
    is_evicted: AtomicBool,
    close: Notify,
}

impl Connection {
    /// Notes on its connection that a request has shown a valid token.
    pub(crate) fn note_token(request: &Request) {
        if let Some(connection) = request.extensions().get::<Arc<Connection>>() {
            connection.is_authenticated.store(true, Relaxed);
        }
    }

    pub(super) fn note_request(&self) {
        *self.last_request.lock() = Some(Instant::now());
    }

    pub(super) fn has_had_request(&self) -> bool {
        self.last_request.lock().is_some()
    }

    /// Waits until the connection is told to close.
    pub(super) async fn closing(&self) -> Closing {
        self.close.notified().await;
        if self.is_evicted.load(Relaxed) && self.is_anonymous() { Closing::Now } else { Closing::AfterReply }
    }

    fn is_anonymous(&self) -> bool {
        !self.is_authenticated.load(Relaxed)
    }

    fn last_used(&self) -> Instant {
        self.last_request.lock().unwrap_or(self.opened)
    }
}

/// The open connections, by the address of each.
type OpenConnections = Arc<Mutex<HashMap<usize, Arc<Connection>>>>;

/// The connections of a server.
pub(crate) struct Registry {
    capacity: usize,
    room: Arc<Semaphore>,
    open: OpenConnections,
}

/// Keeps a connection in the registry until it is dropped.
pub(super) struct Registration {
    pub connection: Arc<Connection>,
    open: OpenConnections,
    _room: Option<OwnedSemaphorePermit>,
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.open.lock().remove(&Arc::as_ptr(&self.connection).addr());
    }
}

impl Registry {
    pub(crate) fn new(capacity: usize) -> Registry {
        Registry { capacity, room: Arc::new(Semaphore::new(capacity)), open: Arc::default() }
    }

    /// The most connections that are open at once.
    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many connections are open.
    pub(crate) fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub(super) fn is_full(&self) -> bool {
        self.room.available_permits() == 0
    }

    /// Registers a new connection, closing others until there is room for it.
    pub(super) async fn admit(&self) -> Registration {
        let room = loop {
            if self.is_full() {
                self.evict();
            }
            if let Ok(room) = tokio::time::timeout(EVICTION_PAUSE, self.room.clone().acquire_owned()).await {
                break room.ok();
            }
        };
        let connection = Arc::new(Connection {
            opened: Instant::now(),
            last_request: Mutex::new(None),
            is_authenticated: AtomicBool::new(false),
            is_evicted: AtomicBool::new(false),
            close: Notify::new(),
        });
        self.open.lock().insert(Arc::as_ptr(&connection).addr(), connection.clone());
        Registration { connection, open: self.open.clone(), _room: room }
    }

    /// Tells the least recently used connection to close. Those that have shown no token go first, unless they hold
    /// only a quarter of the room: every connection starts without one, and needs time to show it.
    pub(super) fn evict(&self) {
        let open = self.open.lock();
        let candidates = || open.values().filter(|connection| !connection.is_evicted.load(Relaxed));
        let anonymous_first = candidates().filter(|connection| connection.is_anonymous()).count() > open.len() / 4;
        let chosen = candidates().min_by_key(|it| (it.is_anonymous() != anonymous_first, it.last_used()));
        if let Some(connection) = chosen {
            connection.is_evicted.store(true, Relaxed);
            connection.close.notify_one();
        }
    }

    /// Closes each connection after its reply, and waits for them all.
    pub(crate) async fn close_all(&self) {
        self.open.lock().values().for_each(|connection| connection.close.notify_one());
        let _all_room = self.room.acquire_many(self.capacity as u32).await;
    }
}
