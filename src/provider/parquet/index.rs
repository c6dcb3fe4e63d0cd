//! Finds which rows of some row groups belong to which of the selected series.

use std::ops::Range;

use super::interleaved::{PendingRun, RunSorter, Slots, Turn, within};
use super::stripes::Stripes;
use super::tag_sets::{TagSets, by_shape};
use super::tags::{TagChunk, TagRun};
use super::{MountedFile, ParquetFiles, RowGroup, TIMES};
use crate::context::{POINT_BYTES, Reservation};
use crate::diagnostic::Result;
use crate::frame::{Builder, Cell, Spill, Type};
use crate::provider::ScanRequest;
use crate::provider::series_list::FRAME_SERIES;
use crate::provider::sorter::{self, SlotRows, SortedRun};

/// The sorter holds one column of a run at a time.
const SORTED_ROW_BYTES: usize = 8;

/// Where the selected rows of some of the files are.
pub(crate) enum IndexedRows {
    /// Still in a row group, since its series lie in long runs.
    InPlace {
        group: RowGroup,
        stripes: Option<Stripes>,
        runs: Vec<SeriesRun>,
    },
    Sorted(SortedRun),
}

/// Consecutive rows of a row group that have the same tags.
#[derive(Clone, Copy)]
pub(crate) struct SeriesRun {
    pub tag_set: u32,
    pub start: u32,
    pub len: u32,
}

impl SeriesRun {
    fn new(tag_set: u32, rows: Range<u32>) -> SeriesRun {
        SeriesRun { tag_set, start: rows.start, len: rows.len() as u32 }
    }

    pub(crate) fn rows(&self) -> Range<u32> {
        self.start..self.start + self.len
    }
}

/// What one thread found in its share of the row groups.
pub(crate) struct ScanIndex {
    pub tag_sets: TagSets,
    /// For each of the file's numbers, whether each tag set has a selected series that needs it.
    pub accepted: Vec<Vec<bool>>,
    /// In file order.
    pub blocks: Vec<IndexedRows>,
    /// The slots of the sorted runs, and their rows.
    pub slots: Slots,
    pub slot_rows: SlotRows,
    /// Covers the [`SeriesRun`]s that are short, and not the first of their series.
    pub reservation: Reservation,
}

struct Indexer<'a> {
    files: &'a ParquetFiles,
    request: &'a ScanRequest,
    spill: &'a Spill,
    most_tag_sets: usize,
    index: ScanIndex,
    /// Interleaved rows that wait to be sorted into series.
    pending: Vec<PendingRun>,
    /// The row groups from the current one on, until it has been planned to read their times and values.
    unplanned: &'a [RowGroup],
}

impl ScanIndex {
    /// `None` if the groups have more than `most_tag_sets`.
    pub(crate) fn build(
        files: &ParquetFiles,
        groups: &[RowGroup],
        most_tag_sets: usize,
        request: &ScanRequest,
        spill: &Spill,
    ) -> Result<Option<ScanIndex>> {
        let index = ScanIndex {
            tag_sets: TagSets::new(files.roles.tags.len()),
            accepted: vec![Vec::new(); files.numbers().len()],
            blocks: Vec::new(),
            slots: Slots::default(),
            slot_rows: SlotRows::default(),
            reservation: request.context.reservation(),
        };
        let mut indexer =
            Indexer { files, request, spill, most_tag_sets, index, pending: Vec::new(), unplanned: groups };
        for &group in groups {
            request.context.check()?;
            indexer.add(&files.files[group.file], group)?;
            indexer.unplanned = indexer.unplanned.get(1..).unwrap_or_default();
            if indexer.is_overfull() {
                return Ok(None);
            }
        }
        indexer.sort_pending()?;
        Ok(Some(indexer.index))
    }
}

impl Indexer<'_> {
    /// Whether there are too many tag sets to go on. The last row group may then have been left unfinished.
    fn is_overfull(&self) -> bool {
        let sets = &self.index.tag_sets;
        sets.count() > self.most_tag_sets || sets.strings.iter().any(|strings| strings.len() > self.most_tag_sets)
    }

    /// Called where times or values are read while indexing. The row groups that follow are likely to be alike.
    fn plan_numbers(&mut self) {
        if !self.unplanned.is_empty() && self.index.slots.count() > 0 {
            self.files.plan_numbers(std::mem::take(&mut self.unplanned), &self.index.accepted, self.request);
        }
    }

    fn add(&mut self, file: &MountedFile, group: RowGroup) -> Result<()> {
        let (context, most) = (&self.request.context, self.most_tag_sets);
        let read = |(&position, strings)| TagChunk::read(file.chunk(group, position), strings, most, context);
        let chunks: Result<Option<Vec<_>>> = file.tags.iter().zip(&mut self.index.tag_sets.strings).map(read).collect();
        let Some(chunks) = chunks.map_err(|error| file.blame(error))? else { return Ok(()) };
        let strings = &mut self.index.tag_sets.strings[file.tags.len()..];
        let constants: Vec<u32> = file.folder_tags.iter().zip(strings).map(|(value, own)| own.intern(value)).collect();
        let whole_runs = constants.iter().map(|&code| Ok(Some(vec![TagRun { end: group.rows as u32, code }])));
        let runs: Result<Option<Vec<_>>> = chunks.iter().map(TagChunk::runs).chain(whole_runs).collect();
        if let Some(runs) = runs.map_err(|error| file.blame(error))?
            && self.add_in_place(file, group, &runs)?
        {
            return Ok(());
        }
        self.add_interleaved(file, group, chunks, &constants)
    }

    /// False if the rows must be sorted after all: their runs are too many to remember, or in no order of time.
    fn add_in_place(&mut self, file: &MountedFile, group: RowGroup, columns: &[Vec<TagRun>]) -> Result<bool> {
        /// Remembering a run of this many rows costs next to nothing beside the rows.
        const LONG_RUN: u32 = 256;
        let (mut runs, mut next_id) = (Vec::new(), self.index.tag_sets.count() as u32);
        let mut short_repeats = 0;
        self.index.tag_sets.number_runs(group.rows as u32, columns, |rows, tag_set| {
            short_repeats += usize::from(tag_set < next_id && rows.start > 0 && rows.end - rows.start < LONG_RUN);
            next_id = next_id.max(tag_set + 1);
            runs.push(SeriesRun::new(tag_set, rows));
        });
        self.select_new_tag_sets()?;
        if short_repeats > 0 && !self.index.reservation.try_grow(short_repeats * 2 * size_of::<SeriesRun>()) {
            return Ok(false);
        }
        runs.retain(|run| self.index.accepted[TIMES][run.tag_set as usize]);
        let batch_bytes = self.request.context.batch_bytes();
        let is_too_long = |run: &&SeriesRun| run.len as usize * POINT_BYTES > batch_bytes;
        let mut stripes = None;
        if runs.iter().any(|run| is_too_long(&run)) {
            self.plan_numbers();
            let own = stripes.insert(Stripes::new(file, group, self.request).map_err(|error| file.blame(error))?);
            if own.are_measured && runs.iter().filter(is_too_long).any(|run| own.are_shuffled(&run.rows())) {
                return Ok(false);
            }
            let split = |run: SeriesRun| own.split(run.rows()).map(move |rows| SeriesRun::new(run.tag_set, rows));
            runs = runs.into_iter().flat_map(split).collect();
        }
        runs.shrink_to_fit();
        self.sort_pending()?;
        self.index.blocks.push(IndexedRows::InPlace { group, stripes, runs });
        Ok(true)
    }

    fn add_interleaved(
        &mut self,
        file: &MountedFile,
        group: RowGroup,
        chunks: Vec<TagChunk>,
        constants: &[u32],
    ) -> Result<()> {
        let (mut turns, mut row) = (Vec::<Turn>::new(), 0);
        let numbered = self.index.tag_sets.number_rows(group.rows, (&chunks, constants), self.most_tag_sets, |ids| {
            match turns.last_mut() {
                Some(last) if last.ids.end == ids.start => last.ids.end = ids.end,
                _ => turns.push(Turn { row, ids: ids.clone() }),
            }
            row += ids.len() as u32;
        });
        numbered.map_err(|error| file.blame(error))?;
        drop(chunks);
        if self.is_overfull() {
            return Ok(());
        }
        self.select_new_tag_sets()?;
        self.plan_numbers();
        self.index.slots.select(file, group, &mut turns, self.request).map_err(|error| file.blame(error))?;
        let rows = self.index.slots.rows_in(&turns);
        if rows <= sorter::most_run_rows(SORTED_ROW_BYTES, &self.request.context) {
            return self.add_pending(group, turns, rows);
        }
        let step = Stripes::rows_for(self.request);
        for start in (0..group.rows).step_by(step) {
            let own: Vec<Turn> = within(&turns, start..group.rows.min(start + step)).collect();
            let rows = self.index.slots.rows_in(&own);
            self.add_pending(group, own, rows)?;
        }
        Ok(())
    }

    /// Adds `turns` that have so many selected `rows` to the last pending run, or to a new one.
    fn add_pending(&mut self, group: RowGroup, turns: Vec<Turn>, rows: usize) -> Result<()> {
        /// Sorting several runs at once lets idle threads help, as long as they are small to hold until then.
        const WAITING_BYTES: usize = 4 << 20;
        let context = &self.request.context;
        if rows == 0 {
            return Ok(());
        }
        let enough = sorter::run_rows(self.index.slots.count(), SORTED_ROW_BYTES, context);
        let most = sorter::most_run_rows(SORTED_ROW_BYTES, context);
        if self.pending.last().is_none_or(|last| last.rows >= enough || last.rows + rows > most) {
            if self.pending.iter().map(PendingRun::bytes).sum::<usize>() > WAITING_BYTES.min(context.batch_bytes()) {
                self.sort_pending()?;
            }
            self.pending.push(PendingRun::default());
        }
        if let Some(last) = self.pending.last_mut() {
            last.add(group, turns, rows);
        }
        Ok(())
    }

    /// Asks the request which of the tag sets met since the last call it wants.
    fn select_new_tag_sets(&mut self) -> Result<()> {
        let (roles, ScanIndex { tag_sets, accepted, slots, .. }) = (&self.files.roles, &mut self.index);
        let new = accepted[TIMES].len()..tag_sets.count();
        accepted.iter_mut().for_each(|accepted| accepted.resize(new.end, false));
        let read = self.request.tested_columns();
        let tags: Vec<usize> = (0..roles.tags.len()).filter(|&tag| read.contains(&roles.tags[tag])).collect();
        let code = |id: u32, tag: usize| tag_sets.numbering.code(id, tag);
        for start in new.clone().step_by(FRAME_SERIES) {
            let some: Vec<u32> = (start as u32..new.end.min(start + FRAME_SERIES) as u32).collect();
            for (shape, ids) in by_shape(&some, &tags, code) {
                let values = |tag: usize| {
                    let mut builder = Builder::with_capacity(Type::Str, ids.len());
                    for run in ids.chunk_by(|&a, &b| code(a, tag) == code(b, tag)) {
                        builder.repeat(Cell::Str(tag_sets.strings[tag].get(code(run[0], tag))), run.len());
                    }
                    (tag, builder.finish())
                };
                let values: Vec<_> = shape.into_iter().map(values).collect();
                for column in TIMES + 1..accepted.len() {
                    for at in self.request.select(&roles.keys(&values, column, ids.len()))?.set_indices() {
                        accepted[TIMES][ids[at] as usize] = true;
                        accepted[column][ids[at] as usize] = true;
                    }
                }
            }
        }
        accepted[TIMES][new].iter().for_each(|&is_selected| slots.push(is_selected));
        Ok(())
    }

    fn sort_pending(&mut self) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        let is_wanted = |(column, accepted): (usize, &Vec<bool>)| match column {
            TIMES => self.request.needs_time,
            _ => accepted.contains(&true),
        };
        let wanted: Vec<bool> = self.index.accepted.iter().enumerate().map(is_wanted).collect();
        let (files, context, index, spill) = (self.files, &self.request.context, &self.index, self.spill);
        let sort =
            |pending| RunSorter { pending, files, slots: &index.slots, context }.sort(&wanted, spill, &index.slot_rows);
        let runs = context.parallel(std::mem::take(&mut self.pending), sort)?;
        self.index.blocks.extend(runs.into_iter().map(IndexedRows::Sorted));
        Ok(())
    }
}
