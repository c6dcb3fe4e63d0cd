//! Points in the order in which they were written, as columns.

use std::ops::Range;

use hashbrown::HashMap;

use super::grouped::{NULL_WORD, Points, Repeats, value_array};
use super::key::{Key, Keys, spell};
use super::key_columns::{KeyGroup, key_groups};
use crate::diagnostic::{Result, invalid};
use crate::frame::{Array, Cell, Column, Frame, Interner, TIME, Type, VALUE, offsets_of};

/// Points of any series, in any order.
#[derive(Clone, Default)]
pub(crate) struct Batch {
    pub(crate) keys: Keys,
    pub(crate) series: Vec<u32>,
    pub(crate) times: Vec<i64>,
    words: Vec<u64>,
    strings: Interner,
    /// Whether a point got its time from the clock. The same batch again is then no retry, but further points.
    pub(crate) has_clock_times: bool,
}

impl Batch {
    pub(crate) fn with_capacity(series: usize, points: usize) -> Batch {
        let (times, words) = (Vec::with_capacity(points), Vec::with_capacity(points));
        Batch {
            keys: Keys::with_capacity(series),
            series: Vec::with_capacity(points),
            times,
            words,
            ..Batch::default()
        }
    }

    /// The number of points, counting each field of a line as one.
    pub(crate) fn len(&self) -> usize {
        self.series.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    /// About how much memory it takes, with its keys and strings.
    pub(crate) fn bytes(&self) -> usize {
        self.len() * (size_of::<u32>() + size_of::<i64>() + size_of::<u64>()) + self.keys.bytes() + self.strings.bytes()
    }

    /// The series, by the numbers that points refer to them by.
    pub(crate) fn keys(&self) -> &Keys {
        &self.keys
    }

    /// The number that [`Batch::push`] knows a series by. Tags may come in any order, and empty ones are left out.
    /// A field of times is kept as integers.
    pub(crate) fn series(
        &mut self,
        measurement: &str,
        tags: &mut [(&str, &str)],
        field: &str,
        ty: Type,
    ) -> Result<u32> {
        let mut tag_set = String::with_capacity(128);
        spell(measurement, tags, &mut tag_set)?;
        Ok(self.keys.intern(Key { tag_set: &tag_set, field, ty: if ty == Type::Time { Type::Int } else { ty } }))
    }

    /// Adds a value of the series' type. A null is a staleness marker in a float series, and no point in any other.
    #[inline(always)]
    pub(crate) fn push(&mut self, series: u32, time: i64, value: Cell) {
        let word = match value {
            Cell::Null if self.keys.ty(series) == Type::Float => NULL_WORD,
            Cell::Null => return,
            Cell::Bool(value) => value.into(),
            Cell::Int(value) | Cell::Time(value) => value as u64,
            Cell::UInt(value) => value,
            Cell::Float(value) => value.to_bits(),
            Cell::Str(text) => self.strings.intern(text).into(),
        };
        self.push_word(series, time, word);
    }

    #[inline(always)]
    pub(crate) fn push_word(&mut self, series: u32, time: i64, word: u64) {
        self.words.push(word);
        self.series.push(series);
        self.times.push(time);
    }

    /// Adds some rows of `points` to the series `key`.
    pub(crate) fn add_points(&mut self, key: Key, points: &Points, rows: Range<usize>) {
        let series = self.keys.intern(key);
        for row in rows {
            let mut word = points.words[row];
            if key.ty == Type::Str {
                word = self.strings.intern(points.strings.get(word as u32)).into();
            }
            self.push_word(series, points.times[row], word);
        }
    }

    /// Each point's series, time and value.
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (u32, i64, Cell<'_>)> {
        self.series.iter().zip(&self.times).zip(&self.words).map(|((&series, &time), &word)| {
            let value = match self.keys.ty(series) {
                Type::Bool => Cell::Bool(word != 0),
                Type::Int | Type::Time => Cell::Int(word as i64),
                Type::UInt => Cell::UInt(word),
                Type::Float if word == NULL_WORD => Cell::Null,
                Type::Float => Cell::Float(f64::from_bits(word)),
                Type::Str => Cell::Str(self.strings.get(word as u32)),
            };
            (series, time, value)
        })
    }

    /// Adds points that were written later.
    pub(crate) fn append(&mut self, later: Batch) {
        if self.keys.is_empty() {
            return *self = later;
        }
        self.has_clock_times |= later.has_clock_times;
        let own = self.keys.absorb(&later.keys);
        if !later.strings.is_empty() {
            return later.iter().for_each(|(series, time, value)| self.push(own[series as usize], time, value));
        }
        self.series.extend(later.series.iter().map(|&series| own[series as usize]));
        self.times.extend(later.times);
        self.words.extend(later.words);
    }

    /// Keeps the first `len` points. Their series stay, even those that are left without a point.
    pub(crate) fn truncate(&mut self, len: usize) {
        self.series.truncate(len);
        self.times.truncate(len);
        self.words.truncate(len);
    }

    /// The same points, without the series that have none.
    pub(crate) fn without_empty_series(&self) -> Batch {
        let (mut kept, mut own) = (Batch::with_capacity(self.keys.len(), self.len()), vec![None; self.keys.len()]);
        for (series, time, value) in self.iter() {
            let series = *own[series as usize].get_or_insert_with(|| kept.keys.intern(self.keys.get(series)));
            kept.push(series, time, value);
        }
        Batch { has_clock_times: self.has_clock_times, ..kept }
    }

    /// Gives each series the type that `wanted` names for it. A value that the type cannot hold is an error.
    pub(crate) fn cast(&self, wanted: impl Fn(Key) -> Option<Type>) -> Result<Batch> {
        let mut cast = Batch::default();
        let own: Vec<u32> =
            self.keys.iter().map(|key| cast.keys.intern(Key { ty: wanted(key).unwrap_or(key.ty), ..key })).collect();
        for (series, time, value) in self.iter() {
            let (series, mut text) = (own[series as usize], String::new());
            let ty = cast.keys.ty(series);
            let converted = convert(value, ty, &mut text).ok_or_else(|| {
                invalid!("the value {value} of `{}` at {} is no {ty}", cast.keys.get(series), Cell::Time(time))
            })?;
            cast.push(series, time, converted);
        }
        Ok(Batch { has_clock_times: self.has_clock_times, ..cast })
    }

    /// Gives each series the field that `wanted` names for it.
    pub(crate) fn rename_fields(&self, wanted: impl Fn(Key) -> Option<String>) -> Batch {
        let mut renamed = Batch::default();
        let rename = |key: Key| renamed.keys.intern(Key { field: wanted(key).as_deref().unwrap_or(key.field), ..key });
        let own: Vec<u32> = self.keys.iter().map(rename).collect();
        self.iter().for_each(|(series, time, value)| renamed.push(own[series as usize], time, value));
        Batch { has_clock_times: self.has_clock_times, ..renamed }
    }

    /// The points of all series, in the order of their numbers.
    pub(crate) fn into_points(self, repeats: Repeats) -> (Keys, Points) {
        let Batch { keys, series, mut times, mut words, strings, .. } = self;
        let mut counts = vec![0; keys.len()];
        series.iter().for_each(|&series| counts[series as usize] += 1);
        let offsets = offsets_of(counts);
        if !series.is_sorted() {
            let (mut next, mut grouped) = (offsets.clone(), (vec![0; times.len()], vec![0; times.len()]));
            for ((&series, &time), &word) in series.iter().zip(&times).zip(&words) {
                let row = &mut next[series as usize];
                (grouped.0[*row], grouped.1[*row]) = (time, word);
                *row += 1;
            }
            (times, words) = grouped;
        }
        let ranges = (0..).zip(offsets.windows(2).map(|ends| ends[0]..ends[1]));
        if ranges.clone().all(|(_, rows)| times[rows].is_sorted_by(|a, b| a < b)) {
            let series = ranges.map(|(series, rows)| (series, rows.end)).collect();
            return (keys, Points { series, times, words, strings });
        }
        let mut points = Points { strings, ..Points::default() };
        for (series, rows) in ranges {
            points.times.extend_from_slice(&times[rows.clone()]);
            points.words.extend_from_slice(&words[rows]);
            points.close(series, repeats);
        }
        (keys, points)
    }

    /// One table for each series, as a bucket gives them. A field of a measurement must have one type.
    pub(crate) fn into_frames(self, repeats: Repeats) -> Result<Vec<Frame>> {
        let (keys, points) = self.into_points(repeats);
        let mut types = HashMap::new();
        for key in keys.iter() {
            let known = *types.entry((key.measurement(), key.field)).or_insert(key.ty);
            if known != key.ty {
                return Err(key.conflict(known));
            }
        }
        let dictionary = points.strings.clone().finish(Vec::new());
        let frame = |KeyGroup { keys, ty, series }: KeyGroup| {
            let ranges = series.iter().map(|&series| points.rows(series as usize));
            let times = ranges.clone().map(|rows| &points.times[rows]).collect::<Vec<_>>().concat();
            let words = ranges.clone().map(|rows| &points.words[rows]).collect::<Vec<_>>().concat();
            let values = value_array(ty, words, |codes| dictionary.with_codes(codes));
            let rows = [Column::row(TIME, Array::from_times(times)), Column::row(VALUE, values)];
            Frame::new(rows.into_iter().chain(keys.keys().cloned()).collect(), offsets_of(ranges.map(|it| it.len())))
        };
        let filled = (0..).zip(keys.iter()).filter(|(series, _)| !points.rows(*series as usize).is_empty());
        Ok(key_groups(filled).into_iter().map(frame).collect())
    }
}

/// The same value in another type, if that loses nothing.
fn convert<'a>(value: Cell<'a>, ty: Type, text: &'a mut String) -> Option<Cell<'a>> {
    if value.ty().is_none_or(|own| own == ty) {
        return Some(value);
    }
    *text = if let (Cell::Bool(value), true) = (value, ty.is_numeric()) {
        u8::from(value).to_string()
    } else {
        value.to_string()
    };
    match ty {
        Type::Str => Some(Cell::Str(text)),
        Type::Int | Type::Time => text.parse().ok().map(Cell::Int),
        Type::UInt => text.parse().ok().map(Cell::UInt),
        Type::Float => {
            let float: f64 = text.parse().ok()?;
            text.parse().ok().is_none_or(|whole: i128| float as i128 == whole).then_some(Cell::Float(float))
        }
        Type::Bool => ["false", "true", "0", "1"].iter().position(|it| it == text).map(|at| Cell::Bool(at % 2 == 1)),
    }
}
