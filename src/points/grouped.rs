//! Points grouped by series. Every value is one word: a number's bits, 0 or 1, or a string's code.

use arrow::buffer::BooleanBuffer;

use crate::frame::{Array, Data, Interner, Strings, Type};

/// A null in a float series. It is the NaN that Prometheus uses as its staleness marker.
pub(crate) const NULL_WORD: u64 = 0x7ff0_0000_0000_0002;

/// What becomes of points that share a series and a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Repeats {
    LastWins,
    Keep,
}

/// Each series' points ascend by time.
#[derive(Clone, Default)]
pub(crate) struct Points {
    /// Each series, and where its points end.
    pub series: Vec<(u32, usize)>,
    pub times: Vec<i64>,
    pub words: Vec<u64>,
    pub strings: Interner,
}

impl Points {
    pub(crate) fn rows(&self, position: usize) -> std::ops::Range<usize> {
        position.checked_sub(1).map_or(0, |previous| self.series[previous].1)..self.series[position].1
    }

    /// Makes a series of the points added since the last one, which are in the order in which they were written.
    pub(crate) fn close(&mut self, series: u32, repeats: Repeats) {
        let start = self.series.last().map_or(0, |last| last.1);
        if !self.times[start..].is_sorted_by(|a, b| a < b) {
            let mut rows: Vec<(i64, u64)> = self.times.drain(start..).zip(self.words.drain(start..)).collect();
            rows.sort_by_key(|row| row.0);
            for same in rows.chunk_by(|a, b| a.0 == b.0 && repeats == Repeats::LastWins) {
                self.times.push(same[0].0);
                self.words.push(same[same.len() - 1].1);
            }
        }
        self.series.push((series, self.times.len()));
    }
}

/// Reads words as values. `dictionary` is called only for strings.
pub(crate) fn value_array(ty: Type, words: Vec<u64>, dictionary: impl FnOnce(Vec<u32>) -> Strings) -> Array {
    if ty == Type::Str {
        return Data::Str(dictionary(words.iter().map(|&word| word as u32).collect())).into();
    }
    let has_nulls = ty == Type::Float && has_null_word(&words);
    let nulls = has_nulls.then(|| BooleanBuffer::collect_bool(words.len(), |row| words[row] != NULL_WORD).into());
    Array::new(Data::from_words(ty, words), nulls)
}

/// Whether any word of a float series is a null.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub(crate) fn has_null_word(words: &[u64]) -> bool {
    let mut found = 0;
    for &word in words {
        found |= u64::from(word == NULL_WORD);
    }
    found != 0
}
