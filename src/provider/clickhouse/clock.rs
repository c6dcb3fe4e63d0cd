//! The versions of new rows, which decide which of two writes is the newer.
//!
//! Invariant: a process's versions ascend whatever its clock does, and follow ClickHouse's clock to within about a
//! second. Within that second they follow the local clock, since old servers tell only whole seconds.

use std::time::Instant;

use parking_lot::Mutex;

use crate::time::{self, SECOND};

/// Gives versions, in nanoseconds.
pub(super) struct VersionClock(Mutex<ClockState>);

struct ClockState {
    /// The time at `read_at`. From there it advances with the monotonic clock.
    reading: i64,
    read_at: Instant,
    last_version: u64,
}

impl Default for VersionClock {
    fn default() -> VersionClock {
        VersionClock(Mutex::new(ClockState { reading: time::wall_clock(), read_at: Instant::now(), last_version: 0 }))
    }
}

impl VersionClock {
    /// Takes note that ClickHouse gave `second` as its time, in reply to a statement that was sent at `asked_at`.
    pub(super) fn observe(&self, second: u64, asked_at: Instant) {
        let mut state = self.0.lock();
        let (local, now) = (time::wall_clock(), Instant::now());
        let earliest = (second as i64).saturating_mul(SECOND);
        let latest = earliest.saturating_add(SECOND + (now - asked_at).as_nanos() as i64);
        state.reading = local.clamp(earliest, latest);
        state.read_at = now;
    }

    /// A version above all that it has given. The number after it is left free for a deletion's marker.
    pub(super) fn next_version(&self) -> u64 {
        let mut state = self.0.lock();
        let now = state.reading as u64 + state.read_at.elapsed().as_nanos() as u64;
        state.last_version = now.max(state.last_version + 2);
        state.last_version
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_clock_that_is_wrong_gives_way_to_the_server() {
        let local = (time::wall_clock() / SECOND) as u64;
        for server in [local + 3600, local - 3600] {
            let clock = VersionClock::default();
            clock.observe(server, Instant::now());
            assert!((server..server + 60).contains(&(clock.next_version() / SECOND as u64)));
        }
    }

    #[test]
    fn versions_ascend_when_the_time_steps_back() {
        let clock = VersionClock::default();
        let first = clock.next_version();
        clock.observe(1000, Instant::now());
        assert_eq!([clock.next_version(), clock.next_version()], [first + 2, first + 4]);
    }
}
