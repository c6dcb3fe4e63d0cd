//! The numbers by which ClickHouse's tables know buckets, series and weeks. They are computed, never assigned, so front
//! ends need not agree on anything.
//!
//! Invariant: they are part of the stored format, and never change.

use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

use crate::frame::Type;
use crate::points::Key;
use crate::time::WEEK;

/// The types of fields, by their stored number.
pub(super) const TYPES: [Type; 5] = [Type::Float, Type::Int, Type::UInt, Type::Bool, Type::Str];
const TYPE_BITS: u64 = 7;

/// The id of the bucket that is created under a name after `generation` others were deleted.
pub(super) fn bucket_id(name: &str, generation: u64) -> u64 {
    xxh3_64_with_seed(name.as_bytes(), generation)
}

/// The partition of a time. It rounds towards zero, as ClickHouse's `intDiv` does.
pub(super) fn week_of(time: i64) -> i64 {
    time / WEEK
}

/// A hash of a bucket, a measurement and a field's name, with the field's type in its lowest three bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct FieldId(pub u64);

impl FieldId {
    /// The type of its values.
    pub(super) fn ty(self) -> Option<Type> {
        TYPES.get((self.0 & TYPE_BITS) as usize).copied()
    }

    /// What it shares with the same field's other types.
    pub(super) fn family(self) -> u64 {
        self.0 & !TYPE_BITS
    }

    /// The ids of all the types of a family.
    pub(super) fn all_of(family: u64) -> impl Iterator<Item = FieldId> {
        (0..TYPES.len() as u64).map(move |number| FieldId(family | number))
    }
}

/// Tells a series from all others. Its order is that of the table of points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct SeriesId {
    pub field: FieldId,
    /// The halves of a 128-bit hash of the measurement and tags. The first chooses the shard, so all the fields of a
    /// tag set lie together.
    pub tags_high: u64,
    pub tags_low: u64,
}

impl SeriesId {
    /// 64 bits that nearly always tell it from the other series of a statement.
    pub(super) fn short(&self) -> u64 {
        self.field.0 ^ self.tags_high
    }

    /// What it shares with the other fields of its measurement and tags.
    pub(super) fn tags(&self) -> (u64, u64) {
        (self.tags_high, self.tags_low)
    }

    /// The id of a series of a bucket.
    pub(super) fn of(bucket: u64, key: Key) -> SeriesId {
        let measurement = xxh3_64_with_seed(key.measurement().as_bytes(), bucket);
        let family = xxh3_64_with_seed(key.field.as_bytes(), measurement) & !TYPE_BITS;
        let number = TYPES.iter().position(|ty| *ty == key.ty).unwrap_or_default() as u64;
        let tags = xxh3_128(key.tag_set.as_bytes());
        SeriesId { field: FieldId(family | number), tags_high: (tags >> 64) as u64, tags_low: tags as u64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_ids_never_change() {
        let bucket = bucket_id("home", 1);
        let id = SeriesId::of(bucket, Key { tag_set: "cpu,host=a", field: "usage", ty: Type::UInt });
        assert_eq!((bucket, id.field.0), (17325331177997175390, 6555015145566162314));
        assert_eq!((id.tags_high, id.tags_low), (10760089620529031891, 8463391683314675247));
        assert_eq!(id.field.ty(), Some(Type::UInt));
        assert_eq!([-WEEK, -1, 0, WEEK - 1, WEEK].map(week_of), [-1, 0, 0, 0, 1]);
    }
}
