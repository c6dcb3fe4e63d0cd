//! Finds the tags that get a new value in nearly every row, and keeps the log from repeating itself.
//!
//! Invariant: its memory is bounded, whatever is sent. What it forgets only delays or repeats a notice.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::quality::RandomState;
use hashbrown::HashMap;
use parking_lot::Mutex;

use crate::codec::read::events::Events;
use crate::frame::Type;
use crate::points::Key;
use crate::time::HOUR;

/// A tag is judged each time that this many rows have had it.
const JUDGED_ROWS: usize = 500;
const REMEMBERED_VALUES: usize = 1 << 18;
/// The most tags that are watched, and the most notices that are remembered.
const MAX_ENTRIES: usize = 1 << 14;

#[derive(Default)]
struct TagHistory {
    /// Since it was last judged.
    rows: usize,
    new_values: usize,
    is_unique: bool,
}

/// What a server remembers of the events that it has taken.
#[derive(Default)]
pub(in crate::server) struct EventNotices {
    hasher: RandomState,
    /// The hashes of recent values of all tags. Half of a hash picks a slot, which holds the other half.
    values: OnceLock<Box<[AtomicU32]>>,
    /// By the hash of a bucket and a tag.
    tags: Mutex<HashMap<u64, TagHistory>>,
    /// When each notice was last logged.
    logged: Mutex<HashMap<u64, i64>>,
}

impl EventNotices {
    /// Takes note of `events`, and returns those of their tags that have lately had a new value in nine rows of ten.
    pub(super) fn unique_tags<'e>(&self, bucket: &str, events: &'e Events) -> Vec<&'e str> {
        let new_values = self.count_new_values(bucket, events);
        let mut tags = self.tags.lock();
        if tags.len() + events.tag_counts.len() > MAX_ENTRIES {
            tags.clear();
        }
        let mut unique = Vec::new();
        for (tag, rows) in &events.tag_counts {
            let id = self.hasher.hash_one((bucket, tag.as_str()));
            let history = tags.entry(id).or_default();
            history.rows += rows;
            history.new_values += new_values.get(&id).unwrap_or(&0);
            if history.rows >= JUDGED_ROWS {
                let is_unique = 10 * history.new_values >= 9 * history.rows;
                *history = TagHistory { is_unique, ..TagHistory::default() };
            }
            unique.extend(history.is_unique.then_some(tag.as_str()));
        }
        unique
    }

    /// By the hash of the bucket and the tag. It looks at each set of tags, not at each row.
    fn count_new_values(&self, bucket: &str, events: &Events) -> HashMap<u64, usize> {
        let slots = self.values.get_or_init(|| (0..REMEMBERED_VALUES).map(|_| AtomicU32::new(0)).collect());
        let (tag_sets, mut counts) = (&events.batch.keys().tag_sets, HashMap::new());
        for code in 0..tag_sets.len() as u32 {
            for (tag, value) in (Key { tag_set: tag_sets.get(code), field: "", ty: Type::Float }).tags() {
                let id = self.hasher.hash_one((bucket, &*tag));
                let hash = self.hasher.hash_one((id, &*value));
                let (slot, mark) = (&slots[hash as usize % REMEMBERED_VALUES], (hash >> 32) as u32);
                if slot.load(Relaxed) != mark {
                    slot.store(mark, Relaxed);
                    *counts.entry(id).or_default() += 1;
                }
            }
        }
        counts
    }

    /// Whether to log a notice about a bucket's tag, or else about its quarantine. Each is logged once an hour.
    pub(super) fn is_due(&self, bucket: &str, tag: Option<&str>, now: i64) -> bool {
        let (id, mut logged) = (self.hasher.hash_one((bucket, tag)), self.logged.lock());
        if logged.get(&id).is_some_and(|then| now - then < HOUR) {
            return false;
        }
        if logged.len() == MAX_ENTRIES {
            logged.clear();
        }
        logged.insert(id, now);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_is_logged_once_an_hour_and_few_are_remembered() {
        let notices = EventNotices::default();
        assert_eq!([0, HOUR - 1, HOUR].map(|now| notices.is_due("b", Some("id"), now)), [true, false, true]);
        assert!((0..20_000).all(|bucket| notices.is_due(&bucket.to_string(), None, 0)));
        assert!(notices.logged.lock().len() <= MAX_ENTRIES);
    }
}
