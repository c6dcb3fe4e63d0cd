//! Decodes a column of times or values in one row group, page by page and in any order.

use std::sync::Arc;

use arrow::buffer::NullBuffer;
use parking_lot::Mutex;
use parquet::basic::{Encoding, Type as Physical};
use parquet::data_type::{BoolType, DoubleType, FloatType, Int32Type, Int64Type};
use parquet::file::page_index::offset_index::PageLocation;

use super::hybrid::{self, damaged};
use super::pages::{ChunkPages, ColumnChunk, DataPage, reserve_page};
use super::{MountedFile, NumberColumn, RowGroup};
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::frame::{Array, Data, Type};

/// One word for each row.
pub(crate) struct Words {
    pub words: Vec<u64>,
    pub nulls: Option<NullBuffer>,
}

impl Words {
    pub(crate) fn into_array(self, ty: Type) -> Array {
        Array::new(Data::from_words(ty, self.words), self.nulls)
    }
}

pub(crate) struct Numbers {
    group: RowGroup,
    column: NumberColumn,
    /// The row at which each data page starts, and the last one ends.
    pub starts: Vec<usize>,
    locations: Vec<PageLocation>,
    dictionary: Mutex<Option<Arc<Vec<u64>>>>,
    /// A reader, and the data page that it has come to. Starting a decompressor is slow, so it is used again.
    cursor: Mutex<Option<(ChunkPages, usize)>>,
}

impl Numbers {
    pub(crate) fn open(file: &MountedFile, group: RowGroup, column: usize, context: &Context) -> Result<Numbers> {
        let column = file.numbers[column];
        file.parquet.plan_chunks(group.number, [column.position].into_iter());
        let locations = file.chunk(group, column.position).locate_pages()?;
        let starts: Vec<usize> =
            locations.iter().map(|page| page.first_row_index as usize).chain([group.rows]).collect();
        reserve_page(starts.windows(2).map(|ends| ends[1] - ends[0]).max().unwrap_or(0), context)?;
        let (dictionary, cursor) = Default::default();
        Ok(Numbers { group, column, starts, locations, dictionary, cursor })
    }

    /// About how much [`Numbers::forget`] would free.
    pub(crate) fn bytes(&self) -> usize {
        const DECOMPRESSOR_BYTES: usize = 128 << 10;
        DECOMPRESSOR_BYTES + self.dictionary.lock().as_ref().map_or(0, |words| size_of_val(&words[..]))
    }

    /// Frees what can be made again.
    pub(crate) fn forget(&self) {
        *self.dictionary.lock() = None;
        *self.cursor.lock() = None;
    }

    /// Data page `number`, with timestamps in nanoseconds.
    pub(crate) fn page(&self, file: &MountedFile, number: usize) -> Result<Words> {
        let (chunk, NumberColumn { ty, scale, .. }) = (file.chunk(self.group, self.column.position), self.column);
        let page = self.decompress(chunk, number)?;
        if page.rows != self.starts[number + 1] - self.starts[number] {
            return Err(damaged());
        }
        if ty == Type::Time && page.nulls.is_some() {
            return Err(invalid!("a row has no time"));
        }
        let integer = |value: i64| value.saturating_mul(scale) as u64;
        let present = match (page.encoding(), chunk.meta.column_type()) {
            _ if page.uses_dictionary() => {
                let mut words = vec![0; page.present()];
                hybrid::look_up(&page.values, &self.dictionary(chunk)?, &mut words).map(|()| words)?
            }
            (_, Physical::BOOLEAN) => chunk.general::<BoolType>(&page)?.into_iter().map(u64::from).collect(),
            (Encoding::PLAIN, _) => self.plain(chunk, &page.values, page.present())?,
            (_, Physical::INT32) => {
                chunk.general::<Int32Type>(&page)?.into_iter().map(|it| integer(it.into())).collect()
            }
            (_, Physical::INT64) => {
                self.checked(chunk.general::<Int64Type>(&page)?.into_iter().map(integer).collect())?
            }
            (_, Physical::FLOAT) => {
                chunk.general::<FloatType>(&page)?.into_iter().map(|it| f64::from(it).to_bits()).collect()
            }
            _ => chunk.general::<DoubleType>(&page)?.into_iter().map(f64::to_bits).collect(),
        };
        Ok(Words { words: page.spread(present), nulls: page.nulls })
    }

    fn decompress(&self, chunk: ColumnChunk, number: usize) -> Result<DataPage> {
        let cursor = self.cursor.lock().take().filter(|(_, next)| *next <= number);
        let (mut reader, mut next) = match cursor {
            Some(cursor) => cursor,
            None => (chunk.reader_of(self.locations.clone())?, 0),
        };
        while let Some(page) = reader.peek()?.filter(|it| it.is_dict || next < number) {
            next += usize::from(!page.is_dict);
            reader.skip()?;
        }
        let page = reader.read()?.ok_or_else(damaged)?;
        *self.cursor.lock() = Some((reader, number + 1));
        chunk.open(page)
    }

    fn dictionary(&self, chunk: ColumnChunk) -> Result<Arc<Vec<u64>>> {
        match &mut *self.dictionary.lock() {
            Some(known) => Ok(known.clone()),
            vacant => {
                let page = chunk.reader()?.read()?;
                let page = page.filter(|page| page.is_dictionary_page()).ok_or_else(damaged)?;
                Ok(vacant.insert(self.plain(chunk, page.buffer(), page.num_values() as usize)?.into()).clone())
            }
        }
    }

    fn plain(&self, chunk: ColumnChunk, bytes: &[u8], count: usize) -> Result<Vec<u64>> {
        fn words<const N: usize>(bytes: &[u8], count: usize, word: impl Fn([u8; N]) -> u64) -> Result<Vec<u64>> {
            Ok(bytes.as_chunks().0.get(..count).ok_or_else(damaged)?.iter().map(|&it| word(it)).collect())
        }
        match (chunk.meta.column_type(), self.column.scale) {
            (Physical::INT32, _) => words(bytes, count, |it| i64::from(i32::from_le_bytes(it)) as u64),
            (Physical::FLOAT, _) => words(bytes, count, |it| f64::from(f32::from_le_bytes(it)).to_bits()),
            (_, 1) => self.checked(words(bytes, count, u64::from_le_bytes)?),
            (_, scale) => self.checked(words(bytes, count, |it| i64::from_le_bytes(it).saturating_mul(scale) as u64)?),
        }
    }

    /// Refuses timestamps that did not fit in nanoseconds, or that stand for infinity.
    fn checked(&self, words: Vec<u64>) -> Result<Vec<u64>> {
        if self.column.scale != 1 || self.column.ty == Type::Time && !self.group.is_bounded {
            words.iter().try_for_each(|&time| crate::time::within_range(time as i64).map(drop))?;
        }
        Ok(words)
    }
}
