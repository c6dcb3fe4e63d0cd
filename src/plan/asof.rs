//! What an as-of join matches: each left row with the one right row that is closest to it in time.

use std::fmt;

use crate::time::Duration;

/// Where an as-of join looks for a left row's partner. Among right rows at one time, the last counts.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AsOf {
    pub direction: Direction,
    /// The most nanoseconds that partners may be apart. It is not negative.
    pub tolerance: Option<i64>,
}

/// Which way in time an as-of join looks. A right row at the left row's own time matches in all of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Backward,
    Forward,
    /// Both ways. Of two rows that are equally far, the earlier counts.
    Nearest,
}

impl Direction {
    pub(crate) const ALL: [Direction; 3] = [Direction::Backward, Direction::Forward, Direction::Nearest];

    /// The word for it in a script.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Direction::Backward => "backward",
            Direction::Forward => "forward",
            Direction::Nearest => "nearest",
        }
    }
}

impl AsOf {
    /// How many nanoseconds before a left row its partner may lie, and how many after it.
    pub(crate) fn limits(self) -> [u64; 2] {
        let limit = self.tolerance.map_or(u64::MAX, i64::unsigned_abs);
        match self.direction {
            Direction::Backward => [limit, 0],
            Direction::Forward => [0, limit],
            Direction::Nearest => [limit, limit],
        }
    }
}

impl fmt::Display for AsOf {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.direction.name())?;
        self.tolerance.map_or(Ok(()), |tolerance| write!(out, " within {}", Duration::from_nanos(tolerance)))
    }
}
