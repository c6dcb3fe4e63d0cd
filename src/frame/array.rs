//! A typed run of values in Arrow buffers. Cloning and slicing copy nothing.

use std::borrow::Cow;
use std::ops::Range;

use arrow::buffer::{BooleanBuffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::ArrowNativeType;

use super::{Builder, Cell, Strings, Type};

/// In a list of row positions: no row, which reads as null.
pub(crate) const NO_ROW: u32 = u32::MAX;

#[derive(Clone, Debug)]
pub(crate) enum Data {
    Bool(BooleanBuffer),
    Int(ScalarBuffer<i64>),
    UInt(ScalarBuffer<u64>),
    Float(ScalarBuffer<f64>),
    Str(Strings),
    Time(ScalarBuffer<i64>),
}

#[derive(Clone, Debug)]
pub(crate) struct Array {
    data: Data,
    /// Absent unless some value is null. The data under a null is arbitrary.
    nulls: Option<NullBuffer>,
}

/// A way to pick or repeat positions, written once for every width of value.
trait Selection {
    fn values<T: ArrowNativeType>(&self, values: &[T]) -> Vec<T>;
    fn bits(&self, bits: &BooleanBuffer) -> BooleanBuffer;
}

struct Positions<'a>(&'a [u32]);
struct Slices<'a>(&'a [Range<usize>]);
struct RepeatedValues<'a>(&'a [usize]);

impl Selection for Positions<'_> {
    fn values<T: ArrowNativeType>(&self, values: &[T]) -> Vec<T> {
        self.0.iter().map(|&row| values.get(row as usize).copied().unwrap_or_default()).collect()
    }

    fn bits(&self, bits: &BooleanBuffer) -> BooleanBuffer {
        BooleanBuffer::collect_bool(self.0.len(), |at| self.0[at] != NO_ROW && bits.value(self.0[at] as usize))
    }
}

impl Selection for Slices<'_> {
    fn values<T: ArrowNativeType>(&self, values: &[T]) -> Vec<T> {
        let mut out = Vec::with_capacity(self.0.iter().map(Range::len).sum());
        self.0.iter().for_each(|range| out.extend_from_slice(&values[range.clone()]));
        out
    }

    fn bits(&self, bits: &BooleanBuffer) -> BooleanBuffer {
        let mut out = arrow::array::BooleanBufferBuilder::new(0);
        for range in self.0 {
            out.append_packed_range(bits.offset() + range.start..bits.offset() + range.end, bits.values());
        }
        out.finish()
    }
}

impl Selection for RepeatedValues<'_> {
    fn values<T: ArrowNativeType>(&self, values: &[T]) -> Vec<T> {
        let mut out = Vec::with_capacity(self.0[values.len()]);
        values.iter().zip(&self.0[1..]).for_each(|(&value, &end)| out.resize(end, value));
        out
    }

    fn bits(&self, bits: &BooleanBuffer) -> BooleanBuffer {
        let mut out = arrow::array::BooleanBufferBuilder::new(self.0[bits.len()]);
        bits.iter().zip(self.0.windows(2)).for_each(|(bit, ends)| out.append_n(ends[1] - ends[0], bit));
        out.finish()
    }
}

impl Array {
    pub(crate) fn new(data: Data, nulls: Option<NullBuffer>) -> Array {
        Array { data, nulls: nulls.filter(|nulls| nulls.null_count() > 0) }
    }

    pub(crate) fn from_times(times: Vec<i64>) -> Array {
        Data::Time(times.into()).into()
    }

    /// The cells must be null or of type `ty`.
    pub(crate) fn from_cells<'a>(ty: Type, cells: impl IntoIterator<Item = Cell<'a>>) -> Array {
        let mut builder = Builder::new(ty);
        cells.into_iter().for_each(|cell| builder.push(cell));
        builder.finish()
    }

    pub(crate) fn from_strs<'a>(strings: impl IntoIterator<Item = &'a str>) -> Array {
        Array::from_cells(Type::Str, strings.into_iter().map(Cell::Str))
    }

    pub(crate) fn constant(ty: Type, cell: Cell, len: usize) -> Array {
        let mut builder = Builder::new(ty);
        builder.repeat(cell, len);
        builder.finish()
    }

    /// Joins arrays of type `ty` end to end.
    pub(crate) fn concat<'a>(ty: Type, arrays: impl IntoIterator<Item = &'a Array>) -> Array {
        let arrays: Vec<&Array> = arrays.into_iter().collect();
        if let [only] = arrays[..] {
            return only.clone();
        }
        let mut builder = Builder::with_capacity(ty, arrays.iter().map(|array| array.len()).sum());
        arrays.into_iter().for_each(|array| builder.extend(array, 0..array.len()));
        builder.finish()
    }

    /// Whether all the arrays are present and plainly repeat one value. False may also mean that it is not plain.
    pub(crate) fn are_constant<'a>(arrays: impl IntoIterator<Item = Option<&'a Array>>) -> bool {
        fn repeats<T: PartialEq>(values: &[T]) -> bool {
            values[1..] == values[..values.len() - 1]
        }
        let mut value = None;
        arrays.into_iter().all(|array| match array {
            Some(array) if array.is_empty() => true,
            Some(array) if array.nulls.is_none() && *value.get_or_insert(array.cell(0)) == array.cell(0) => {
                match &array.data {
                    Data::Str(strings) => repeats(&strings.codes),
                    _ => array.words().is_some_and(repeats),
                }
            }
            _ => false,
        })
    }

    /// Whether both are the very same buffers.
    pub(crate) fn is(&self, other: &Array) -> bool {
        let same_values = match (&self.data, &other.data) {
            (Data::Str(a), Data::Str(b)) => {
                a.codes.ptr_eq(&b.codes) && std::sync::Arc::ptr_eq(&a.dictionary, &b.dictionary)
            }
            _ => self.ty() == other.ty() && self.words().zip(other.words()).is_some_and(|(a, b)| std::ptr::eq(a, b)),
        };
        same_values && self.nulls == other.nulls
    }

    pub(crate) fn data(&self) -> &Data {
        &self.data
    }

    pub(crate) fn nulls(&self) -> Option<&NullBuffer> {
        self.nulls.as_ref()
    }

    /// The same values, null also where `more` says so.
    pub(crate) fn with_nulls(&self, more: Option<&NullBuffer>) -> Array {
        Array::new(self.data.clone(), NullBuffer::union(self.nulls(), more))
    }

    pub(crate) fn ty(&self) -> Type {
        match self.data {
            Data::Bool(_) => Type::Bool,
            Data::Int(_) => Type::Int,
            Data::UInt(_) => Type::UInt,
            Data::Float(_) => Type::Float,
            Data::Str(_) => Type::Str,
            Data::Time(_) => Type::Time,
        }
    }

    pub(crate) fn len(&self) -> usize {
        match &self.data {
            Data::Bool(values) => values.len(),
            Data::Int(values) | Data::Time(values) => values.len(),
            Data::UInt(values) => values.len(),
            Data::Float(values) => values.len(),
            Data::Str(strings) => strings.codes.len(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how much memory the values take, with all of a dictionary that others may share.
    pub(crate) fn bytes(&self) -> usize {
        match &self.data {
            Data::Bool(values) => values.len() / 8,
            Data::Str(Strings { codes, dictionary }) => {
                4 * codes.len() + 8 * dictionary.offsets().len() + dictionary.values().len()
            }
            _ => 8 * self.len(),
        }
    }

    #[inline]
    pub(crate) fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    /// One bit per value, set where it is not null.
    pub(crate) fn validity(&self) -> BooleanBuffer {
        self.nulls.as_ref().map_or_else(|| BooleanBuffer::new_set(self.len()), |nulls| nulls.inner().clone())
    }

    #[inline]
    pub(crate) fn cell(&self, row: usize) -> Cell<'_> {
        match &self.data {
            _ if !self.is_valid(row) => Cell::Null,
            Data::Bool(values) => Cell::Bool(values.value(row)),
            Data::Int(values) => Cell::Int(values[row]),
            Data::UInt(values) => Cell::UInt(values[row]),
            Data::Float(values) => Cell::Float(values[row]),
            Data::Str(strings) => Cell::Str(strings.get(row)),
            Data::Time(values) => Cell::Time(values[row]),
        }
    }

    pub(crate) fn cells(&self) -> impl ExactSizeIterator<Item = Cell<'_>> + DoubleEndedIterator {
        (0..self.len()).map(|row| self.cell(row))
    }

    pub(crate) fn times(&self) -> Option<&ScalarBuffer<i64>> {
        if let Data::Time(times) = &self.data { Some(times) } else { None }
    }

    /// The values of any numeric array, as floats.
    pub(crate) fn to_floats(&self) -> Option<ScalarBuffer<f64>> {
        match &self.data {
            Data::Float(values) => Some(values.clone()),
            Data::Int(values) => Some(values.iter().map(|&value| value as f64).collect()),
            Data::UInt(values) => Some(values.iter().map(|&value| value as f64).collect()),
            _ => None,
        }
    }

    /// The bits of an array of eight-byte values.
    pub(crate) fn words(&self) -> Option<&[u64]> {
        match &self.data {
            Data::Int(values) | Data::Time(values) => Some(values.inner().typed_data()),
            Data::UInt(values) => Some(values),
            Data::Float(values) => Some(values.inner().typed_data()),
            Data::Bool(_) | Data::Str(_) => None,
        }
    }

    /// `values`, of which there is one for each row, with zero in place of each null.
    pub(crate) fn zeroed<'a, T: Copy + Default>(&self, values: &'a [T]) -> Cow<'a, [T]> {
        let Some(nulls) = self.nulls() else { return values.into() };
        values.iter().zip(nulls).map(|(&value, valid)| if valid { value } else { T::default() }).collect()
    }

    pub(crate) fn slice(&self, range: Range<usize>) -> Array {
        let (start, len) = (range.start, range.len());
        let data = match &self.data {
            Data::Bool(values) => Data::Bool(values.slice(start, len)),
            Data::Int(values) => Data::Int(values.slice(start, len)),
            Data::UInt(values) => Data::UInt(values.slice(start, len)),
            Data::Float(values) => Data::Float(values.slice(start, len)),
            Data::Str(strings) => Data::Str(strings.with_codes(strings.codes.slice(start, len))),
            Data::Time(values) => Data::Time(values.slice(start, len)),
        };
        Array::new(data, self.nulls.as_ref().map(|nulls| nulls.slice(start, len)))
    }

    /// The same values in buffers of their own, if they are a small slice of a larger one or of a dictionary.
    pub(crate) fn detached(&self) -> Array {
        if let Data::Str(strings) = &self.data
            && strings.has_unused_text()
        {
            return Array::new(Data::Str(strings.without_unused_text()), self.nulls.clone());
        }
        let buffer = match &self.data {
            Data::Bool(_) => None,
            Data::Int(values) | Data::Time(values) => Some(values.inner()),
            Data::UInt(values) => Some(values.inner()),
            Data::Float(values) => Some(values.inner()),
            Data::Str(strings) => Some(strings.codes.inner()),
        };
        if buffer.is_some_and(|buffer| buffer.capacity() <= 2 * buffer.len()) {
            return self.clone();
        }
        self.select(Slices(std::slice::from_ref(&(0..self.len()))))
    }

    /// The values at `rows`; [`NO_ROW`] gives null.
    pub(crate) fn take(&self, rows: &[u32]) -> Array {
        let taken = self.select(Positions(rows));
        if self.nulls.is_some() || rows.iter().fold(0, |highest, &row| highest.max(row)) != NO_ROW {
            return taken;
        }
        taken.with_nulls(Some(&BooleanBuffer::collect_bool(rows.len(), |at| rows[at] != NO_ROW).into()))
    }

    /// The values in `ranges`, end to end. Adjoining ranges copy nothing.
    pub(crate) fn take_ranges(&self, ranges: &[Range<usize>]) -> Array {
        match (ranges.first(), ranges.last()) {
            (Some(first), Some(last)) if ranges.windows(2).all(|pair| pair[0].end == pair[1].start) => {
                self.slice(first.start..last.end)
            }
            _ => self.select(Slices(ranges)),
        }
    }

    /// Value `i` repeated over `offsets[i]..offsets[i + 1]`.
    pub(crate) fn repeat(&self, offsets: &[usize]) -> Array {
        self.select(RepeatedValues(offsets))
    }

    fn select(&self, selection: impl Selection) -> Array {
        let data = match &self.data {
            Data::Bool(values) => Data::Bool(selection.bits(values)),
            Data::Str(strings) => Data::Str(strings.with_codes(selection.values(&strings.codes))),
            _ => Data::from_words(self.ty(), selection.values(self.words().unwrap_or_default())),
        };
        Array::new(data, self.nulls.as_ref().map(|nulls| selection.bits(nulls.inner()).into()))
    }
}

impl Data {
    /// Reads words as values of any type but string. A non-zero word is true.
    pub(crate) fn from_words(ty: Type, words: Vec<u64>) -> Data {
        Data::from_buffer(ty, words.into())
    }

    pub(crate) fn from_buffer(ty: Type, words: ScalarBuffer<u64>) -> Data {
        match ty {
            Type::Bool => Data::Bool(BooleanBuffer::collect_bool(words.len(), |row| words[row] != 0)),
            Type::Int => Data::Int(words.into_inner().into()),
            Type::Float => Data::Float(words.into_inner().into()),
            Type::Time => Data::Time(words.into_inner().into()),
            Type::UInt | Type::Str => Data::UInt(words),
        }
    }
}

impl From<Data> for Array {
    fn from(data: Data) -> Array {
        Array { data, nulls: None }
    }
}

impl From<BooleanBuffer> for Array {
    fn from(bits: BooleanBuffer) -> Array {
        Data::Bool(bits).into()
    }
}

/// A Rust number that a column can hold.
pub(crate) trait Number: ArrowNativeType {
    fn data(values: ScalarBuffer<Self>) -> Data;
}

impl Number for i64 {
    fn data(values: ScalarBuffer<i64>) -> Data {
        Data::Int(values)
    }
}

impl Number for u64 {
    fn data(values: ScalarBuffer<u64>) -> Data {
        Data::UInt(values)
    }
}

impl Number for f64 {
    fn data(values: ScalarBuffer<f64>) -> Data {
        Data::Float(values)
    }
}

impl<T: Number> From<Vec<T>> for Array {
    fn from(values: Vec<T>) -> Array {
        T::data(values.into()).into()
    }
}

impl<T: Number> FromIterator<Option<T>> for Array {
    fn from_iter<I: IntoIterator<Item = Option<T>>>(items: I) -> Array {
        let mut nulls = arrow::array::NullBufferBuilder::new(0);
        let unpack = |item: Option<T>| {
            nulls.append(item.is_some());
            item.unwrap_or_default()
        };
        let values: Vec<T> = items.into_iter().map(unpack).collect();
        Array::new(T::data(values.into()), nulls.finish())
    }
}
