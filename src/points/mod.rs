//! Series keys and batches of points, which every kind of write becomes before it reaches a bucket.
//!
//! Invariant: a tag set has one spelling, so two keys name the same series exactly when their text and type are equal.

mod batch;
mod grouped;
mod key;
mod key_columns;
mod shape;

pub(crate) use batch::Batch;
pub(crate) use grouped::{NULL_WORD, Points, Repeats, has_null_word, value_array};
pub(crate) use key::{Key, Keys, is_reserved, spell, unreserved};
pub(crate) use key_columns::{KeyGroup, KeyGrouper, key_groups};
pub(crate) use shape::Shape;
