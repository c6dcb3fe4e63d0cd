//! Finds which rows of some row groups belong to which of the selected series.

use super::interleaved::{Draft, Held, Slots, Turn};
use super::tag_sets::TagSets;
use super::tags::{Run, TagChunk};
use super::{File, Files, Group, TIMES};
use crate::diagnostic::Result;
use crate::frame::{Builder, Cell, Names, Spill, Type};
use crate::source::Request;

/// Where rows are.
pub enum Block {
    Stored(Group),
    Held(Held),
}

/// Consecutive rows with the same tags.
#[derive(Clone, Copy, Default)]
pub struct Piece {
    pub tag_set: u32,
    pub block: u32,
    /// Where its fields start, and its times, which it may share with other pieces.
    pub start: u32,
    pub time_start: u32,
    pub len: u32,
}

pub struct Index {
    pub tag_sets: TagSets,
    /// For each of the file's numbers, whether each tag set has a selected series that needs it.
    pub accepted: Vec<Vec<bool>>,
    pub blocks: Vec<Block>,
    /// In file order.
    pub pieces: Vec<Piece>,
}

struct Indexer<'a> {
    files: &'a Files,
    request: &'a Request,
    spill: &'a Spill,
    index: Index,
    slots: Slots,
    /// Interleaved rows that wait to be sorted into series.
    drafts: Vec<Draft>,
}

impl Index {
    pub fn build(files: &Files, groups: &[Group], request: &Request, spill: &Spill) -> Result<Index> {
        let (tag_sets, accepted) = (TagSets::new(files.layout.tags.len()), vec![Vec::new(); files.numbers().len()]);
        let index = Index { tag_sets, accepted, blocks: Vec::new(), pieces: Vec::new() };
        let mut indexer = Indexer { files, request, spill, index, slots: Slots::default(), drafts: Vec::new() };
        for &group in groups {
            request.context.check()?;
            indexer.add(&files.files[group.file], group)?;
        }
        indexer.sort_drafts()?;
        Ok(indexer.index)
    }
}

impl Indexer<'_> {
    fn add(&mut self, file: &File, group: Group) -> Result<()> {
        let read = |(&position, strings)| TagChunk::read(file.chunk(group, position), strings);
        let chunks: Result<Vec<_>> = file.tags.iter().zip(&mut self.index.tag_sets.strings).map(read).collect();
        let chunks = chunks.map_err(|error| file.blame(error))?;
        let runs: Result<Option<Vec<_>>> = chunks.iter().map(TagChunk::runs).collect();
        match runs.map_err(|error| file.blame(error))? {
            Some(runs) => self.add_runs(group, &runs)?,
            None => self.add_rows(file, group, &chunks)?,
        }
        file.tags.iter().for_each(|&position| file.release(group, position, &self.request.context));
        Ok(())
    }

    fn add_runs(&mut self, group: Group, columns: &[Vec<Run>]) -> Result<()> {
        self.sort_drafts()?;
        let (mut pieces, block) = (Vec::new(), self.index.blocks.len() as u32);
        self.index.tag_sets.number_runs(group.rows as u32, columns, |rows, tag_set| {
            pieces.push(Piece { tag_set, block, start: rows.start, time_start: rows.start, len: rows.len() as u32 });
        });
        self.select_new_tag_sets()?;
        self.index.pieces.extend(pieces.into_iter().filter(|piece| self.index.accepted[TIMES][piece.tag_set as usize]));
        self.index.blocks.push(Block::Stored(group));
        Ok(())
    }

    fn add_rows(&mut self, file: &File, group: Group, chunks: &[TagChunk]) -> Result<()> {
        let context = &self.request.context;
        let (mut turns, mut row) = (Vec::<Turn>::new(), 0);
        let numbered = self.index.tag_sets.number_rows(group.rows, chunks, |ids| {
            match turns.last_mut() {
                Some(last) if last.ids.end == ids.start => last.ids.end = ids.end,
                _ => turns.push(Turn { row, ids: ids.clone() }),
            }
            row += ids.len() as u32;
        });
        numbered.map_err(|error| file.blame(error))?;
        self.select_new_tag_sets()?;
        if self.drafts.last().is_none_or(|draft| draft.is_full(&self.slots, context)) {
            // Sorting several at once lets idle threads help, as long as they are small to hold until then.
            let bytes: usize = self.drafts.iter().map(Draft::bytes).sum();
            if bytes > (context.resources().memory_limit / 32 / context.threads()).min(4 << 20) {
                self.sort_drafts()?;
            }
            self.drafts.push(Draft::default());
        }
        let Some(draft) = self.drafts.last_mut() else { return Ok(()) };
        draft.add(file, group, turns, &self.slots, self.request).map_err(|error| file.blame(error))
    }

    /// Asks the request which of the tag sets met since the last call it wants.
    fn select_new_tag_sets(&mut self) -> Result<()> {
        let (layout, Index { tag_sets, accepted, .. }) = (&self.files.layout, &mut self.index);
        let new: Vec<u32> = (accepted[TIMES].len() as u32..tag_sets.count() as u32).collect();
        accepted.iter_mut().for_each(|accepted| accepted.resize(tag_sets.count(), false));
        let read = self.request.predicate.as_ref().map_or(Names::NONE, |predicate| predicate.reads(0));
        let tags: Vec<usize> = (0..layout.tags.len()).filter(|&tag| read.contains(&layout.tags[tag])).collect();
        for (shape, ids) in tag_sets.by_shape(&new, &tags) {
            let values = |tag: usize| {
                let mut builder = Builder::with_capacity(Type::Str, ids.len());
                for run in ids.chunk_by(|&a, &b| tag_sets.code(a, tag) == tag_sets.code(b, tag)) {
                    builder.repeat(Cell::Str(tag_sets.strings[tag].get(tag_sets.code(run[0], tag))), run.len());
                }
                (tag, builder.finish())
            };
            let values: Vec<_> = shape.into_iter().map(values).collect();
            for column in TIMES + 1..accepted.len() {
                for at in self.request.select(&layout.keys(&values, column, ids.len()))?.set_indices() {
                    (accepted[TIMES][ids[at] as usize], accepted[column][ids[at] as usize]) = (true, true);
                }
            }
        }
        self.slots.extend(new.iter().map(|&id| accepted[TIMES][id as usize]));
        Ok(())
    }

    fn sort_drafts(&mut self) -> Result<()> {
        let mut drafts = std::mem::take(&mut self.drafts);
        drafts.retain(|draft| !draft.is_empty());
        if drafts.is_empty() {
            return Ok(());
        }
        let is_wanted = |(column, accepted): (usize, &Vec<bool>)| match column {
            TIMES => self.request.needs_time,
            _ => accepted.contains(&true),
        };
        let wanted: Vec<bool> = self.index.accepted.iter().enumerate().map(is_wanted).collect();
        let context = &self.request.context;
        let sort = |draft: Draft| draft.sort(self.files, &self.slots, &wanted, self.spill, context);
        for (held, pieces) in context.parallel(drafts, sort)? {
            let block = self.index.blocks.len() as u32;
            self.index.pieces.extend(pieces.into_iter().map(|piece| Piece { block, ..piece }));
            self.index.blocks.push(Block::Held(held));
        }
        Ok(())
    }
}
