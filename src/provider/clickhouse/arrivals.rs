//! Tells apart the points of an append bucket that share a series and a time, by their `arrival`.
//!
//! Invariant: a point's arrival depends on the points of its write, and not on how they were cut into batches. So a write
//! that is sent again replaces itself, through any front end.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::ids::SeriesId;
use super::staged::StagedFrame;
use crate::frame::Type;
use crate::points::{Keys, Points};

/// The arrivals of one write. A point's is a hash of all the points, plus the number of earlier ones at its series and time.
#[derive(Default)]
pub(super) struct Arrivals {
    /// The sum of the points' hashes, which no order changes.
    content: u64,
    /// The series and time of the latest point that was numbered, and its number among those that have them.
    latest: Option<(SeriesId, i64)>,
    repeats: u64,
}

impl Arrivals {
    /// Adds points to the hash. All must be added before any is numbered.
    pub(super) fn hash(&mut self, bucket: u64, keys: &Keys, points: &Points) {
        for (series, key) in keys.iter().enumerate() {
            let id = SeriesId::of(bucket, key).short();
            for row in points.rows(series) {
                let (seed, word) = (xxh3_64_with_seed(&points.times[row].to_le_bytes(), id), points.words[row]);
                self.content = self.content.wrapping_add(match key.ty {
                    Type::Str => xxh3_64_with_seed(points.strings.get(word as u32).as_bytes(), seed),
                    _ => xxh3_64_with_seed(&word.to_le_bytes(), seed),
                });
            }
        }
    }

    /// Makes the write differ from any other with the same points.
    pub(super) fn make_unique(&mut self) {
        self.content = self.content.wrapping_add(fastrand::u64(..));
    }

    /// The arrival of each row of a frame. Points of one series and time must follow each other, also across frames.
    pub(super) fn number(&mut self, frame: &StagedFrame) -> Vec<u64> {
        let (times, mut arrivals) = (frame.times(), Vec::with_capacity(frame.times().len()));
        for (id, rows) in frame.ids().zip(frame.0.ranges()) {
            for &time in &times[rows] {
                let is_repeat = self.latest.replace((id, time)) == Some((id, time));
                self.repeats = if is_repeat { self.repeats + 1 } else { 0 };
                arrivals.push(self.content / 2 + self.repeats);
            }
        }
        arrivals
    }
}
