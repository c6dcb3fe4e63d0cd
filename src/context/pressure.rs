//! Decides who goes on when the heap is at its limit.
//!
//! An account is refused only if it would not fit even without all the larger ones, or if those do not make room in
//! time. So the largest fails at its next check, and until then the others may take the heap a little past the limit.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use super::account::{Account, unowned_bytes};
use super::memory_in_use;
use crate::diagnostic::{Error, ErrorKind, Result};

/// How long an account waits for larger ones to fail or finish.
pub(super) const PATIENCE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(1);

/// The most that an account may hold and still count as small. A small one never waits or spills for a larger one.
pub(super) fn small_bytes(limit: usize) -> usize {
    limit / 64
}

/// Whether `bytes` more fit without anyone giving way.
#[inline]
pub(super) fn has_room(account: &Account, bytes: usize, limit: usize) -> bool {
    memory_in_use().saturating_add(bytes).saturating_add(account.claimed.load(Relaxed)) <= limit
}

/// The heap as one account sees it, in bytes.
#[derive(Clone, Copy, Debug)]
struct Shares {
    /// What the account holds and asks for.
    own: usize,
    unowned: usize,
    /// What smaller accounts hold, or wait for from this one.
    smaller: isize,
    larger: usize,
}

#[derive(Debug, PartialEq)]
enum Admission {
    Proceed,
    Wait,
    /// It may fit at another time.
    CrowdedOut,
    /// It would not fit in an idle process.
    TooLarge,
}

impl Shares {
    /// Also gives the largest of the larger accounts.
    fn of(account: &Arc<Account>, bytes: usize) -> (Shares, Option<Arc<Account>>) {
        let held = account.held();
        let own = held.saturating_add_unsigned(bytes);
        let smaller = account.claimed.load(Relaxed) as isize + own.min(0);
        let mut shares = Shares { own: own.max(0) as usize, unowned: unowned_bytes(), smaller, larger: 0 };
        let mut larger = Vec::new();
        for other in Account::all().into_iter().filter(|other| !Arc::ptr_eq(other, account)) {
            let size = other.held();
            // Addresses break ties, so that equals do not all fail.
            if size > 0 && (size, Arc::as_ptr(&other)) > (own, Arc::as_ptr(account)) {
                shares.larger += size as usize;
                larger.push(other);
            } else {
                shares.smaller += size;
            }
        }
        // An account whose memory was freed by a thread that did not work for it looks larger than it is.
        shares.larger = shares.larger.min(memory_in_use().saturating_sub(held.max(0) as usize + shares.unowned));
        (shares, larger.into_iter().max_by_key(|other| other.held()))
    }

    fn admission(self, limit: usize) -> Admission {
        let alone = self.own.saturating_add(self.unowned);
        let without_larger = alone.saturating_add_signed(self.smaller);
        if self.own > limit || without_larger > limit {
            let is_to_blame = self.own > limit / 4 && alone > limit - small_bytes(limit);
            return if is_to_blame { Admission::TooLarge } else { Admission::CrowdedOut };
        }
        let ceiling = limit.saturating_add(limit / 4);
        if self.own <= small_bytes(limit) || without_larger.saturating_add(self.larger) <= ceiling {
            return Admission::Proceed;
        }
        Admission::Wait
    }
}

/// Lets `account` take `bytes` more although the heap has no room for them, or refuses.
pub(super) fn arbitrate(account: &Arc<Account>, bytes: usize, limit: usize, patience: Duration) -> Result<()> {
    let started = Instant::now();
    loop {
        let (shares, largest) = Shares::of(account, bytes);
        match shares.admission(limit) {
            Admission::Proceed => return Ok(()),
            Admission::TooLarge => return Err(too_large(limit)),
            Admission::Wait if started.elapsed() < patience => {}
            Admission::Wait | Admission::CrowdedOut => return Err(crowded_out(limit)),
        }
        // Work of about the same size is left to finish, or each newcomer would undo the progress of the last.
        let victim = largest.filter(|largest| largest.held() / 2 > shares.own as isize);
        if let Some(victim) = &victim {
            victim.claimed.fetch_add(bytes, Relaxed);
        }
        std::thread::sleep(POLL);
        if let Some(victim) = &victim {
            victim.claimed.fetch_sub(bytes, Relaxed);
        }
    }
}

fn too_large(limit: usize) -> Error {
    Error::new(ErrorKind::Memory, format!("the query needs more memory than its limit of {}", ByteSize(limit as u64)))
        .help_or_option("narrow the range, filter or aggregate earlier", "raise --memory-limit")
}

fn crowded_out(limit: usize) -> Error {
    let limit = ByteSize(limit as u64);
    let message = format!("the query needs more memory than its limit of {limit} leaves beside other work");
    Error::new(ErrorKind::Overloaded, message).help_or_option("try again", "raise --memory-limit")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admission(own: usize, unowned: usize, smaller: isize, larger: usize) -> Admission {
        Shares { own, unowned, smaller, larger }.admission(6400)
    }

    #[test]
    fn the_largest_account_fails() {
        assert_eq!(admission(6000, 500, 0, 0), Admission::TooLarge);
        assert_eq!(admission(4000, 500, 2000, 0), Admission::CrowdedOut);
        assert_eq!(admission(2000, 500, 0, 4000), Admission::Proceed);
    }

    #[test]
    fn only_a_small_account_goes_on_far_past_the_limit() {
        assert_eq!(admission(100, 500, 0, 20_000), Admission::Proceed);
        assert_eq!(admission(101, 500, 0, 20_000), Admission::Wait);
    }

    #[test]
    fn a_small_account_is_not_blamed_for_a_full_heap() {
        assert_eq!(admission(10, 6400, 0, 0), Admission::CrowdedOut);
    }
}
