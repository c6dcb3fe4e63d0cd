//! Sends statements to ClickHouse over HTTP, and repeats them at the next address when one fails.
//!
//! Invariants: every statement may safely run twice, and one that is given up is stopped on its server.

use std::io::{self, BufRead, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use ureq::typestate::WithBody;
use ureq::{Agent, RequestBuilder};

use super::address::Address;
use super::fault::Fault;
use super::native::{self, Next, Values};
use crate::context::Context;
use crate::diagnostic::Error;

/// How often a wait looks whether its query has been cancelled.
const POLL: Duration = Duration::from_millis(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
/// After this much silence a server is pinged, and it is given up if it does not answer in time.
const SILENCE: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
const PIECE_BYTES: usize = 64 << 10;

/// SQL, and how to run it.
#[derive(Clone, Default)]
pub(super) struct Statement<'a> {
    pub sql: String,
    /// The blocks that an `INSERT` takes.
    pub data: Option<Bytes>,
    pub settings: Vec<(&'static str, String)>,
    /// If the user may not change all settings, those that may be sent. The others are left out.
    pub allowed_settings: Option<Arc<hashbrown::HashSet<String>>>,
    /// The query that it serves, whose timeout and cancellation end it.
    pub query: Option<&'a Context>,
    /// How long one attempt may take before the next address is tried.
    pub attempt_limit: Option<Duration>,
    /// A `SELECT` that gives 1 while stale replicas may answer it. It is asked when a shard has no others.
    pub completeness_test: Option<Arc<str>>,
}

impl Statement<'_> {
    /// The same, with a value for one of ClickHouse's settings.
    pub(super) fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.settings.retain(|(known, _)| *known != name);
        self.settings.push((name, value.to_string()));
        self
    }
}

/// The addresses of one server or cluster.
pub(super) struct Client {
    agent: Agent,
    addresses: Vec<Address>,
    /// The address that is tried first.
    preferred: AtomicUsize,
}

impl Client {
    /// Connects to nothing yet.
    pub(super) fn new(addresses: Vec<Address>) -> Client {
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECT_TIMEOUT))
            // ClickHouse closes a connection that has been idle for three seconds.
            .max_idle_age(Duration::from_secs(2));
        Client { agent: config.build().into(), addresses, preferred: AtomicUsize::new(0) }
    }

    /// Runs a statement whose reply holds nothing but a possible error.
    pub(super) fn execute(&self, statement: &Statement) -> Result<(), Fault> {
        self.run(statement, &mut |reply| {
            // A statement `ON CLUSTER` lists each server before any error.
            for line in reply.split(b'\n') {
                let line = String::from_utf8_lossy(&line?).into_owned();
                if line.contains("Code: ") {
                    return Err(Fault::reported(&line));
                }
            }
            Ok(())
        })
    }

    /// Runs a `SELECT` of `N` columns, and folds its blocks into a value that `start` makes anew for each attempt.
    pub(super) fn select<T, const N: usize>(
        &self,
        statement: Statement,
        start: impl Fn() -> T,
        mut add: impl FnMut(&mut T, &[Values; N]) -> Result<(), Error>,
    ) -> Result<T, Fault> {
        let statement = Statement { sql: format!("{} FORMAT Native", statement.sql), ..statement };
        self.run(&statement, &mut |reply| {
            let mut folded = start();
            loop {
                match native::read_next(reply, N)? {
                    Next::Block(block) => {
                        block.first_chunk().into_iter().try_for_each(|columns| add(&mut folded, columns))?;
                    }
                    Next::Exception(text) => return Err(Fault::reported(&text)),
                    Next::End => return Ok(folded),
                }
            }
        })
    }

    /// Runs a `SELECT` with few rows, and returns what `row` makes of each.
    pub(super) fn rows<T, const N: usize>(
        &self,
        statement: Statement,
        row: impl Fn(&[Values; N], usize) -> T,
    ) -> Result<Vec<T>, Fault> {
        self.select(statement, Vec::new, |rows, block| {
            rows.extend((0..block[0].words.len()).map(|at| row(block, at)));
            Ok(())
        })
    }

    /// Whether any address runs a statement now. It tries each once, and waits for no replica.
    pub(super) fn is_reachable(&self) -> bool {
        let statement = Statement { sql: "SELECT 1".into(), attempt_limit: Some(PING_TIMEOUT), ..Statement::default() };
        let first = self.preferred.load(Relaxed);
        let mut positions = (first..self.addresses.len()).chain(0..first);
        let found = positions.find(|&position| self.gives_one(&self.addresses[position], &statement));
        found.inspect(|&position| self.preferred.store(position, Relaxed)).is_some()
    }

    /// Whether one attempt at a `SELECT` of one number gives 1.
    fn gives_one(&self, address: &Address, statement: &Statement) -> bool {
        let statement = Statement { sql: format!("{} FORMAT Native", statement.sql), ..statement.clone() };
        let outcome = self.attempt(address, &statement, &mut |reply| {
            let is_one = matches!(native::read_next(reply, 1)?, Next::Block(columns) if columns[0].words == [1]);
            Ok(is_one && matches!(native::read_next(reply, 1)?, Next::End))
        });
        outcome.unwrap_or(false)
    }

    fn run<T>(&self, statement: &Statement, read: &mut ReadReply<T>) -> Result<T, Fault> {
        let (mut position, mut first_failure, mut attempts) = (self.preferred.load(Relaxed), None, 0);
        // The fault that is worth the longest wait. A dead address must not cut short the wait for a replica.
        let mut gravest: Option<Fault> = None;
        loop {
            let address = &self.addresses[position];
            let fault = match self.attempt_on_complete_replicas(address, statement, read) {
                Ok(outcome) => return Ok(outcome),
                Err(fault) => fault.at(address),
            };
            if fault.patience().is_none() {
                return Err(fault);
            }
            attempts += 1;
            let waited = first_failure.get_or_insert_with(Instant::now).elapsed();
            let has_tried_all = attempts > self.addresses.len();
            let fault = gravest.take().filter(|earlier| earlier.patience() > fault.patience()).unwrap_or(fault);
            if has_tried_all && Some(waited) > fault.patience() {
                return Err(fault);
            }
            gravest = Some(fault);
            position = (position + 1) % self.addresses.len();
            self.preferred.store(position, Relaxed);
            if has_tried_all {
                std::thread::sleep(POLL.mul_f64(0.5 + fastrand::f64()));
            }
        }
    }

    /// One attempt, and a second on stale replicas if they pass the statement's test both before and after it.
    fn attempt_on_complete_replicas<T>(
        &self,
        address: &Address,
        statement: &Statement,
        read: &mut ReadReply<T>,
    ) -> Result<T, Fault> {
        let (fault, test) = match (self.attempt(address, statement, read), &statement.completeness_test) {
            (Err(fault), Some(test)) if fault.suggests_stale_replicas() => (fault, test),
            (outcome, _) => return outcome,
        };
        let lenient = statement.clone().with("fallback_to_stale_replicas_for_distributed_queries", 1);
        // Any replica of each shard may answer the test, and a repeated one should not always ask the same.
        let test = Statement { sql: test.to_string(), ..lenient.clone() }.with("prefer_localhost_replica", 0);
        if !self.gives_one(address, &test) {
            return Err(fault);
        }
        let outcome = self.attempt(address, &lenient, read)?;
        if self.gives_one(address, &test) { Ok(outcome) } else { Err(fault) }
    }

    fn attempt<T>(&self, address: &Address, statement: &Statement, read: &mut ReadReply<T>) -> Result<T, Fault> {
        statement.query.map_or(Ok(()), Context::check)?;
        let id = format!("millrace-{:032x}", fastrand::u128(..));
        let time_left = statement.query.and_then(Context::time_left);
        let limit = time_left.into_iter().chain(statement.attempt_limit).min();
        // The server stops by itself a little later, in case this process cannot tell it to.
        let backstop = limit.map(|limit| limit + KILL_TIMEOUT);
        let mut request = self.request(address, backstop).query("query_id", &id);
        let time_limit = backstop.map(|limit| ("max_execution_time", limit.as_secs().to_string()));
        let settings = statement.settings.iter().chain(&time_limit).map(|(name, value)| (*name, value.as_str()));
        let is_allowed = |name: &str| statement.allowed_settings.as_ref().is_none_or(|allowed| allowed.contains(name));
        request = request.query_pairs(settings.filter(|(name, _)| is_allowed(name)));
        let body = match &statement.data {
            Some(data) => {
                request = request.query("query", &statement.sql);
                data.clone()
            }
            None => Bytes::from(statement.sql.clone()),
        };
        let (sender, pieces) = mpsc::sync_channel(4);
        std::thread::Builder::new().spawn(move || {
            let outcome = exchange(request, &body, &sender);
            _ = sender.send(outcome.map(|()| Bytes::new()));
        })?;
        let deadline = statement.attempt_limit.map(|limit| Instant::now() + limit);
        // A host that has vanished closes no connection. With no other address to go to, it is worth waiting for.
        let is_alive = || self.addresses.len() == 1 || self.answers_ping(address);
        let (query, piece) = (statement.query, Bytes::new());
        let mut reply = Reply { pieces, piece, has_ended: false, query, deadline, is_alive: &is_alive, fault: None };
        let outcome = read(&mut reply).map_err(|fault| match reply.fault.take() {
            Some(Fault::Connection(_)) | None => fault,
            Some(cause) => cause,
        });
        drop(reply);
        // Closing the connection does not stop a query.
        let kill = || {
            let request = self.request(address, Some(KILL_TIMEOUT));
            move || _ = request.send(format!("KILL QUERY WHERE query_id = '{id}' ASYNC"))
        };
        match &outcome {
            // The process may be about to end.
            Err(Fault::Query(_)) => kill()(),
            // The server may be gone, and the next attempt should not wait for it.
            Err(Fault::Connection(_)) => _ = std::thread::Builder::new().spawn(kill()),
            _ => {}
        }
        outcome
    }

    /// Any reply will do, since a proxy may not know the path.
    fn answers_ping(&self, address: &Address) -> bool {
        let request = self.agent.get(format!("{}/ping", address.origin));
        request.config().timeout_global(Some(PING_TIMEOUT)).build().call().is_ok()
    }

    fn request(&self, address: &Address, limit: Option<Duration>) -> RequestBuilder<WithBody> {
        let request = self.agent.post(format!("{}/", address.origin)).config().timeout_global(limit).build();
        address.authorization.iter().fold(request, |request, value| request.header("Authorization", value))
    }
}

type ReadReply<'a, T> = dyn FnMut(&mut dyn BufRead) -> Result<T, Fault> + 'a;

/// Sends a request, and passes its reply on in pieces that are not empty. It blocks, so it has a thread of its own.
fn exchange(
    request: RequestBuilder<WithBody>,
    body: &[u8],
    pieces: &SyncSender<Result<Bytes, Fault>>,
) -> Result<(), Fault> {
    let response = request.send(body).map_err(|error| Fault::Connection(error.to_string()))?;
    let status = response.status();
    let mut reader = io::BufReader::with_capacity(PIECE_BYTES, response.into_body().into_reader());
    if status != 200 {
        return Err(Fault::reported(&format!("{status} {}", native::read_message(&mut reader)?)));
    }
    loop {
        let piece = Bytes::copy_from_slice(reader.fill_buf()?);
        reader.consume(piece.len());
        if piece.is_empty() || pieces.send(Ok(piece)).is_err() {
            return Ok(());
        }
    }
}

/// The body of a reply. Reading it fails as soon as its query does.
struct Reply<'a> {
    /// An empty piece is the end.
    pieces: Receiver<Result<Bytes, Fault>>,
    piece: Bytes,
    has_ended: bool,
    query: Option<&'a Context>,
    deadline: Option<Instant>,
    /// Asks whether the server is still there.
    is_alive: &'a dyn Fn() -> bool,
    /// Why reading failed, which an `io::Error` cannot carry.
    fault: Option<Fault>,
}

impl Reply<'_> {
    fn next_piece(&self) -> Result<Bytes, Fault> {
        let mut last_sign = Instant::now();
        loop {
            self.query.map_or(Ok(()), Context::check)?;
            match self.pieces.recv_timeout(POLL) {
                Ok(piece) => return piece,
                Err(RecvTimeoutError::Timeout) if self.deadline.is_none_or(|it| Instant::now() < it) => {}
                Err(_) => return Err(Fault::Connection("it did not answer in time".into())),
            }
            if last_sign.elapsed() > SILENCE {
                if !(self.is_alive)() {
                    return Err(Fault::Connection("it has stopped answering".into()));
                }
                last_sign = Instant::now();
            }
        }
    }
}

impl BufRead for Reply<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.piece.is_empty() && !self.has_ended {
            self.piece = self.next_piece().map_err(|fault| {
                let message = if let Fault::Connection(message) = &fault { message.clone() } else { String::new() };
                self.fault = Some(fault);
                io::Error::other(message)
            })?;
            self.has_ended = self.piece.is_empty();
        }
        Ok(&self.piece)
    }

    fn consume(&mut self, length: usize) {
        self.piece.advance(length);
    }
}

impl Read for Reply<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(out)?;
        self.consume(length);
        Ok(length)
    }
}
