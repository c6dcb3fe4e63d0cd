//! Copies the points of fragments out of their chunks.

use std::sync::Arc;

use arrow::array::LargeStringArray;
use arrow::buffer::Buffer;
use arrow::datatypes::ArrowNativeType;
use hashbrown::HashMap;

use super::{Fragments, ReadOptions};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::Type;
use crate::points::Points;
use crate::store::Snapshot;
use crate::store::block::{ChunkOffset, Timeline};

/// The chunks that one read has used lately, which spares it the shared cache's lock.
pub(super) struct ChunkReader<'a> {
    fragments: &'a Fragments,
    snapshot: &'a Snapshot,
    held: Vec<Buffer>,
    /// The position in `held` by block and chunk.
    positions: HashMap<(u32, u32), u32>,
    /// For each block, the chunk of times and of values that was used last, and its position.
    latest: Vec<[(u32, u32); 2]>,
    /// The block whose strings were used last, and those.
    strings: Option<(u32, Arc<LargeStringArray>)>,
    bytes: usize,
    most_bytes: usize,
}

const TIMES: usize = 0;
const VALUES: usize = 1;
const UNUSED: (u32, u32) = (u32::MAX, 0);

impl<'a> ChunkReader<'a> {
    /// A reader that holds up to about `most_bytes` of chunks.
    pub(super) fn new(fragments: &'a Fragments, snapshot: &'a Snapshot, most_bytes: usize) -> ChunkReader<'a> {
        let latest = vec![[UNUSED; 2]; fragments.blocks.len()];
        // Each block has a chunk in use, so with many blocks more are worth holding.
        let most_bytes = most_bytes.min((8 << 20) + (32 << 10) * latest.len());
        ChunkReader {
            fragments,
            snapshot,
            held: Vec::new(),
            positions: HashMap::new(),
            latest,
            strings: None,
            bytes: 0,
            most_bytes,
        }
    }

    /// Adds the points of one fragment of the series at `position`, given by its block, timeline and values.
    #[inline(always)]
    pub(super) fn append(
        &mut self,
        position: usize,
        (number, timeline, values): (u32, &Timeline, ChunkOffset),
        ReadOptions { range, with_values, context, .. }: ReadOptions,
        points: &mut Points,
    ) -> Result<()> {
        let fragments = self.fragments;
        let (block, deletions) = &fragments.blocks[number as usize];
        let deletions = deletions.iter().filter(|deletion| deletion.series.contains(fragments.series[position].0));
        let (before, mut rows) = (points.times.len(), 0..timeline.length as usize);
        if timeline.length == 1 {
            points.times.push(timeline.extent.start);
        } else {
            let times = self.words(TIMES, number, timeline.times, timeline.length)?;
            if !range.covers(timeline.extent) {
                rows = range.locate(times);
            }
            if let Some(edge) = fragments.edge_of(position)
                && rows.len() > edge.rows
                && deletions.clone().next().is_none()
            {
                rows = if edge.from_end { rows.end - edge.rows..rows.end } else { rows.start..rows.start + edge.rows };
            }
            points.times.extend_from_slice(&times[rows.clone()]);
        }
        if !with_values || rows.is_empty() {
            points.words.resize(points.times.len(), 0);
        } else {
            match &self.words(VALUES, number, values, timeline.length)?[rows] {
                // Fresh writes hold many fragments of one point, for which a call to copy costs most.
                [only] => points.words.push(*only),
                words => points.words.extend_from_slice(words),
            }
        }
        for deletion in deletions {
            let gone = deletion.range.locate(&points.times[before..]);
            points.times.drain(before + gone.start..before + gone.end);
            points.words.drain(before + gone.start..before + gone.end);
        }
        if with_values && block.chunk_type(values.chunk) == Type::Str {
            let strings = self.strings(number, context)?;
            for same in points.words[before..].chunk_by_mut(|a, b| a == b) {
                same.fill(points.strings.intern(strings.value(same[0] as usize)).into());
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn words<T: ArrowNativeType>(&mut self, role: usize, block: u32, start: ChunkOffset, length: u32) -> Result<&[T]> {
        if self.latest[block as usize][role].0 != start.chunk {
            self.latest[block as usize][role] = (start.chunk, self.hold(block, start.chunk)?);
        }
        let chunk = &self.held[self.latest[block as usize][role].1 as usize];
        Ok(&chunk.typed_data()[start.offset as usize..][..length as usize])
    }

    /// Equal strings are held once, so no estimate tells ahead what a read takes. It is checked at each block instead.
    fn strings(&mut self, block: u32, context: Option<&Context>) -> Result<&LargeStringArray> {
        let current = match self.strings.take().filter(|(known, _)| *known == block) {
            Some(current) => current,
            None => {
                context.map_or(Ok(()), Context::check)?;
                (block, self.fragments.blocks[block as usize].0.strings(self.snapshot)?)
            }
        };
        Ok(&self.strings.insert(current).1)
    }

    fn hold(&mut self, block: u32, chunk: u32) -> Result<u32> {
        if let Some(&position) = self.positions.get(&(block, chunk)) {
            return Ok(position);
        }
        if self.bytes > self.most_bytes {
            self.held.clear();
            self.positions.clear();
            self.latest.fill([UNUSED; 2]);
            self.bytes = 0;
        }
        let words = self.fragments.blocks[block as usize].0.chunk(self.snapshot, chunk)?;
        self.bytes += words.len();
        self.positions.insert((block, chunk), self.held.len() as u32);
        self.held.push(Buffer::clone(&words));
        Ok(self.held.len() as u32 - 1)
    }
}
