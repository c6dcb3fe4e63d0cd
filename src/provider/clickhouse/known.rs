//! Remembers what this process's writes have stored, so that later ones need not check or store it again.
//!
//! Invariant: a fact is added only once every front end can read it, and forgetting one costs only time.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use hashbrown::HashSet;
use parking_lot::RwLock;
use xxhash_rust::xxh3::xxh3_128;

use super::ids::{FieldId, SeriesId};
use super::records::Destination;
use crate::context::{Context, Evictable, Reservation};

/// What a fact takes in a set that has just grown.
const FACT_BYTES: usize = 40;
/// All facts are forgotten this often, so that those of past weeks and of series that have ended do not pile up.
const LIFETIME: Duration = Duration::from_secs(6 * 3600);

/// A hash of something that holds for one revision of a bucket.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Fact(u128);

impl Fact {
    /// The series is listed for a week.
    pub(super) fn listed(bucket: &Destination, series: SeriesId, week: i64) -> Fact {
        Fact::of([bucket.revision, series.field.0, series.tags_high, series.tags_low, week as u64])
    }

    /// The shard period from `start` has points of the field's type.
    pub(super) fn typed(bucket: &Destination, field: FieldId, start: i64) -> Fact {
        Fact::of([bucket.revision, field.0, start as u64])
    }

    fn of<const N: usize>(words: [u64; N]) -> Fact {
        Fact(xxh3_128(words.map(u64::to_le_bytes).as_flattened()))
    }
}

/// The facts that this process has stored lately. It is a cache of the memory pool.
#[derive(Default)]
pub(super) struct KnownFacts(RwLock<Option<FactSet>>);

struct FactSet {
    facts: HashSet<Fact>,
    reservation: Reservation,
    created: Instant,
}

impl KnownFacts {
    /// For each of `facts`, whether it is known.
    pub(super) fn find(&self, facts: impl Iterator<Item = Fact>) -> Vec<bool> {
        let known = self.0.read();
        facts.map(|fact| known.as_ref().is_some_and(|known| known.facts.contains(&fact))).collect()
    }

    /// Remembers `facts`, or forgets all if there is no room for them.
    pub(super) fn add(self: &Arc<Self>, facts: HashSet<Fact>, context: &Context) {
        if facts.is_empty() {
            return;
        }
        // The pool holds its own lock while it evicts, so this comes before ours.
        let reservation = context.resources().cache_reservation(Arc::downgrade(self) as Weak<dyn Evictable>);
        let mut known = self.0.write();
        known.take_if(|set| set.created.elapsed() > LIFETIME);
        let set = known.get_or_insert_with(|| FactSet { facts: HashSet::new(), reservation, created: Instant::now() });
        let new = facts.iter().filter(|fact| !set.facts.contains(*fact)).count();
        if set.reservation.try_grow(new * FACT_BYTES) {
            set.facts.extend(facts);
        } else {
            *known = None;
        }
    }
}

impl Evictable for KnownFacts {
    fn evict(&self) {
        *self.0.write() = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::context::{Cancel, Resources};

    #[test]
    fn facts_stay_within_the_budget_of_caches() {
        let mut resources = Resources::new(1).unwrap();
        resources.working_limit = Some(4 * 100 * FACT_BYTES);
        let (known, context) = (Arc::new(KnownFacts::default()), Context::new(resources, Cancel::default()));
        let counts = (0..1000).map(|number| {
            known.add([Fact::of([number])].into(), &context);
            known.find((0..=number).map(|number| Fact::of([number]))).iter().filter(|is_known| **is_known).count()
        });
        assert_eq!(counts.max(), Some(100));
    }
}
