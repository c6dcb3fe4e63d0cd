//! Fingerprints: hashes that stand in for series keys in memory, so that a writer need not hold the keys' text.
//!
//! They have 128 bits, so among a billion series two are equal with a chance of less than 1 in 10^20. They are seeded
//! anew in each process, and never stored in the database.

use std::sync::LazyLock;

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use crate::points::Key;

static SEED: LazyLock<u64> = LazyLock::new(|| fastrand::u64(..));

fn hash(text: &str) -> u128 {
    xxh3_128_with_seed(text.as_bytes(), *SEED)
}

/// The rotation keeps two names apart from the same two swapped.
fn with_field(name_hash: u128, field: &str) -> u128 {
    name_hash ^ hash(field).rotate_left(1)
}

/// The fingerprint of each key's tag set, field and type.
pub(crate) fn of_series<'a>(keys: impl Iterator<Item = Key<'a>>) -> Vec<u128> {
    let (mut tag_set, mut tag_set_hash) = ("", hash(""));
    let fingerprint = |key: Key<'a>| {
        if !std::ptr::eq(tag_set, key.tag_set) {
            tag_set = key.tag_set;
            tag_set_hash = hash(tag_set);
        }
        with_field(tag_set_hash, key.field).wrapping_add(key.ty as u128)
    };
    keys.map(fingerprint).collect()
}

/// The fingerprint of a key's measurement and field.
pub(crate) fn of_family(key: Key) -> u128 {
    with_field(hash(&key.measurement()), key.field)
}

/// Numbers fingerprints from 0, in the order in which they are added.
#[derive(Default)]
pub(crate) struct FingerprintTable {
    fingerprints: Vec<u128>,
    numbers: HashTable<u32>,
}

impl FingerprintTable {
    /// A fingerprint's number. It is found sooner if it is `guess`.
    #[inline]
    pub(crate) fn find(&self, fingerprint: u128, guess: u32) -> Option<u32> {
        let is_it = |number: &u32| self.fingerprints.get(*number as usize) == Some(&fingerprint);
        if is_it(&guess) { Some(guess) } else { self.numbers.find(fingerprint as u64, is_it).copied() }
    }

    /// Adds a fingerprint that is not there yet.
    pub(crate) fn add(&mut self, fingerprint: u128) -> u32 {
        let number = self.fingerprints.len() as u32;
        // Doubling would leave up to half of the writer's largest allocation unused.
        if self.fingerprints.len() == self.fingerprints.capacity() {
            self.fingerprints.reserve_exact(self.fingerprints.len() / 4 + 16);
        }
        self.fingerprints.push(fingerprint);
        self.numbers.insert_unique(fingerprint as u64, number, |&it| self.fingerprints[it as usize] as u64);
        number
    }
}
