//! Why a statement failed, and whether sending it again may help.

use std::time::Duration;

use super::address::Address;
use crate::diagnostic::{Error, ErrorKind};

/// ClickHouse's codes for the errors that callers act on.
pub(super) const UNKNOWN_TABLE: u32 = 60;
pub(super) const UNKNOWN_DATABASE: u32 = 81;
pub(super) const DDL_TIMEOUT: u32 = 159;
const ALL_CONNECTION_TRIES_FAILED: u32 = 279;
pub(super) const TOO_FEW_LIVE_REPLICAS: u32 = 285;
pub(super) const EARLIER_QUORUM_PENDING: u32 = 286;
pub(super) const UNKNOWN_STATUS_OF_INSERT: u32 = 319;
const ALL_REPLICAS_ARE_STALE: u32 = 369;

/// How long to wait for replicas. ZooKeeper takes 30 seconds by default to notice that one is gone.
pub(super) const REPLICATION_PATIENCE: Duration = Duration::from_secs(45);

/// A connection between servers broke, or one of them is shutting down.
const CONNECTION_ERRORS: [u32; 11] = [3, 32, 33, 95, 96, 209, 210, 236, ALL_CONNECTION_TRIES_FAILED, 394, 1000];
/// Replicas are waiting for ZooKeeper, for each other, or for merges.
const REPLICATION_ERRORS: [u32; 7] = [225, 242, 244, 252, 254, ALL_REPLICAS_ARE_STALE, 999];

/// A failed attempt at a statement.
pub(super) enum Fault {
    /// The address did not answer, or its reply broke off.
    Connection(String),
    /// ClickHouse reported an error.
    Exception { code: u32, message: String },
    /// The query that the statement serves has failed, as by its timeout.
    Query(Error),
}

impl Fault {
    /// The error that a reply's text reports. One without a code comes from something in between, such as a proxy.
    pub(super) fn reported(text: &str) -> Fault {
        const SHOWN_CHARACTERS: usize = 600;
        let text = text.find("Code: ").map_or(text, |start| &text[start..]);
        let code = text.strip_prefix("Code: ").and_then(|rest| rest.split([',', '.']).next()?.parse().ok());
        let end = ["Stack trace", "__exception__"].iter().filter_map(|mark| text.find(mark)).min();
        let words: Vec<&str> = text[..end.unwrap_or(text.len())].split_whitespace().collect();
        let message = words.join(" ").chars().filter(|it| !it.is_control()).take(SHOWN_CHARACTERS).collect();
        match code {
            Some(code) => Fault::Exception { code, message },
            None => Fault::Connection(format!("unexpected reply: {message}")),
        }
    }

    /// The same fault, as it may be shown once it has happened at `address`.
    pub(super) fn at(self, address: &Address) -> Fault {
        match self {
            Fault::Connection(text) => Fault::Connection(format!("{}: {}", address.origin, address.redact(&text))),
            Fault::Exception { code, message } => Fault::Exception { code, message: address.redact(&message) },
            Fault::Query(error) => Fault::Query(error),
        }
    }

    /// Whether ClickHouse reported one of these errors.
    pub(super) fn is_any_of(&self, codes: &[u32]) -> bool {
        matches!(self, Fault::Exception { code, .. } if codes.contains(code))
    }

    /// Whether the cause may be that a shard has only stale replicas. A stale server whose peers are down reports those.
    pub(super) fn suggests_stale_replicas(&self) -> bool {
        self.is_any_of(&[ALL_REPLICAS_ARE_STALE, ALL_CONNECTION_TRIES_FAILED])
    }

    /// For how long the statement is worth repeating, if at all.
    pub(super) fn patience(&self) -> Option<Duration> {
        if self.is_any_of(&REPLICATION_ERRORS) {
            return Some(REPLICATION_PATIENCE);
        }
        if self.is_any_of(&CONNECTION_ERRORS) {
            return Some(Duration::from_secs(2));
        }
        matches!(self, Fault::Connection(_)).then_some(Duration::from_secs(1))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Fault {
        Fault::Query(error)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Fault {
        Fault::Connection(error.to_string())
    }
}

/// Millrace writes all the SQL, so no failure is the user's mistake, and clients are told to try again.
impl From<Fault> for Error {
    fn from(fault: Fault) -> Error {
        match fault {
            Fault::Connection(message) => Error::new(ErrorKind::Io, format!("cannot reach ClickHouse: {message}")),
            Fault::Exception { message, .. } => Error::new(ErrorKind::Io, format!("ClickHouse failed: {message}")),
            Fault::Query(error) => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_servers_give_their_codes() {
        let old = Fault::reported("Code: 285, e.displayText() = DB::Exception: few\nStack trace:\n0. x");
        assert!(old.is_any_of(&[TOO_FEW_LIVE_REPLICAS]) && old.patience().is_none());
        assert_eq!(Error::from(old).message, "ClickHouse failed: Code: 285, e.displayText() = DB::Exception: few");
        let new = Fault::reported("\r\n__exception__\r\ntag\r\nCode: 242. DB::Exception: x\r\n9 tag\r\n__exception__");
        assert!(new.is_any_of(&[242]) && new.patience().is_some());
        assert!(matches!(Fault::reported("<html>Bad Gateway</html>"), Fault::Connection(_)));
    }
}
