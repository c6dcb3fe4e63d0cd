//! Numbers keys in order of first appearance, quickly where they come round in the same order again, as the series
//! of a file in time order do, or the times of series on one grid.

use std::hash::BuildHasher;
use std::ops::Range;

use hashbrown::HashTable;

/// Every key is `width` words.
pub struct Numbering {
    width: usize,
    keys: Vec<u64>,
    /// The first word of each key, which settles most comparisons, and its number.
    table: HashTable<(u64, u32)>,
    hasher: foldhash::fast::RandomState,
}

impl Numbering {
    pub fn new(width: usize) -> Numbering {
        Numbering { width, keys: Vec::new(), table: HashTable::new(), hasher: Default::default() }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn count(&self) -> usize {
        self.table.len()
    }

    /// The distinct keys, end to end.
    pub fn keys(&self) -> &[u64] {
        &self.keys
    }

    #[inline(always)]
    pub fn number(&mut self, key: &[u64]) -> u32 {
        let Numbering { keys, table, hasher, .. } = self;
        let hash_of = |key: &[u64]| key.iter().fold(0, |hash: u64, word| hasher.hash_one(hash ^ word));
        let (hash, width) = (hash_of(key), key.len());
        let rest = |number: u32| &keys[number as usize * width..][1..width];
        let is_same = |&(first, number): &(u64, u32)| first == key[0] && (width == 1 || rest(number) == &key[1..]);
        if let Some(&(_, number)) = table.find(hash, is_same) {
            return number;
        }
        let number = table.len() as u32;
        keys.extend_from_slice(key);
        table.insert_unique(hash, (key[0], number), |&(first, number)| match width {
            1 => hash_of(&[first]),
            _ => hash_of(&keys[number as usize * width..][..width]),
        });
        number
    }

    /// Numbers `keys`, which lie end to end. `visit` gets the numbers in order, some consecutive ones at a time.
    #[inline]
    pub fn number_all(&mut self, keys: &[u64], visit: impl FnMut(Range<u32>)) {
        match self.width {
            1 => self.follow(1, keys, visit),
            width => self.follow(width, keys, visit),
        }
    }

    #[inline(always)]
    fn follow(&mut self, width: usize, mut keys: &[u64], mut visit: impl FnMut(Range<u32>)) {
        while let Some((key, rest)) = keys.split_at_checked(width) {
            let first = self.number(key);
            let followers = common_prefix(&self.keys[(first as usize + 1) * width..], rest) / width;
            visit(first..first + 1 + followers as u32);
            keys = &rest[followers * width..];
        }
    }
}

/// How many leading values are equal.
#[inline(always)]
pub fn common_prefix(a: &[u64], b: &[u64]) -> usize {
    if a.first() != b.first() {
        return 0;
    }
    let are_equal = |(a, b): &(&[u64; 16], &[u64; 16])| (0..16).fold(0, |differ, at| differ | (a[at] ^ b[at])) == 0;
    let whole = 16 * a.as_chunks().0.iter().zip(b.as_chunks().0).take_while(are_equal).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}
