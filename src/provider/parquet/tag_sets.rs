//! Numbers the sets of tags that the rows of some row groups have.

use std::collections::BTreeMap;
use std::ops::Range;

use super::tags::{ABSENT, TagChunk, TagRun};
use crate::diagnostic::Result;
use crate::frame::Interner;
use crate::provider::packed_tags::TagNumbering;

pub(crate) struct TagSets {
    /// The values of each tag.
    pub strings: Vec<Interner>,
    pub numbering: TagNumbering,
}

impl TagSets {
    pub(crate) fn new(tags: usize) -> TagSets {
        let mut blank = Interner::default();
        blank.intern("");
        TagSets { strings: vec![blank; tags], numbering: TagNumbering::new(tags) }
    }

    pub(crate) fn count(&self) -> usize {
        self.numbering.count()
    }

    /// Makes room in the keys for all the strings that there are now.
    fn fit(&mut self) {
        self.numbering.fit(self.strings.iter().map(Interner::len));
    }

    /// Passes each run of `rows` in which no tag changes to `visit`, with its number.
    pub(crate) fn number_runs(&mut self, rows: u32, columns: &[Vec<TagRun>], mut visit: impl FnMut(Range<u32>, u32)) {
        self.fit();
        let (mut at, mut start) = (vec![0; columns.len()], 0);
        while start < rows {
            let mut end = rows;
            for (runs, at) in columns.iter().zip(&mut at) {
                *at += usize::from(runs[*at].end == start);
                end = end.min(runs[*at].end);
            }
            visit(start..end, self.numbering.number(|tag| columns[tag][at[tag]].code));
            start = end;
        }
    }

    /// Passes the numbers of all rows to `visit`, some consecutive ones at a time. It stops early once there are more
    /// than `most` sets. The first tags are in `chunks`, and the others have the codes `constants` in every row.
    pub(crate) fn number_rows(
        &mut self,
        rows: usize,
        (chunks, constants): (&[TagChunk], &[u32]),
        most: usize,
        mut visit: impl FnMut(Range<u32>),
    ) -> Result<()> {
        self.fit();
        if chunks.is_empty() {
            let id = self.numbering.number(|tag| constants[tag]);
            (0..rows).for_each(|_| visit(id..id + 1));
            return Ok(());
        }
        let mut constant_bits = vec![0; self.numbering.width()];
        for (field, &code) in self.numbering.fields().iter().skip(chunks.len()).zip(constants) {
            constant_bits[field.word] |= u64::from(code) << field.shift;
        }
        let mut columns: Vec<_> = chunks
            .iter()
            .zip(self.numbering.fields())
            .map(|(chunk, field)| (chunk.pages_shifted(field.shift), field.word))
            .collect();
        // Each word of the keys from row `done` on. Columns take turns to add a page, so that these stay in the cache.
        let (mut words, mut done) = (vec![Vec::new(); self.numbering.width()], 0);
        while let Some((pages, word)) = columns.iter_mut().min_by_key(|(pages, _)| pages.rows_done) {
            let complete = pages.rows_done - done;
            match &words[..] {
                [only] => self.numbering.number_all(&only[..complete], &mut visit),
                all => {
                    let keys = (0..complete).flat_map(|row| all.iter().map(move |words| words[row]));
                    self.numbering.number_all(&keys.collect::<Vec<_>>(), &mut visit);
                }
            }
            done += complete;
            if done == rows || self.count() > most {
                break;
            }
            for (words, &bits) in words.iter_mut().zip(&constant_bits) {
                words.drain(..complete);
                words.resize(words.len().max(pages.next_rows()), bits);
            }
            pages.add_next(&mut words[*word][..pages.next_rows()])?;
        }
        Ok(())
    }

    /// The numbers here for the sets `ids` of `other`.
    pub(crate) fn absorb(&mut self, other: &TagSets, ids: &[u32]) -> Vec<u32> {
        let recode = |(own, other): (&mut Interner, &Interner)| {
            (0..other.len() as u32).map(|code| own.intern(other.get(code))).collect()
        };
        let codes: Vec<Vec<u32>> = self.strings.iter_mut().zip(&other.strings).map(recode).collect();
        self.fit();
        ids.iter().map(|&id| self.numbering.number(|tag| codes[tag][other.numbering.code(id, tag) as usize])).collect()
    }
}

/// Splits the sets `ids` by which of `tags` they have, given the `code` of a set's tag.
pub(crate) fn by_shape(
    ids: &[u32],
    tags: &[usize],
    code: impl Fn(u32, usize) -> u32,
) -> BTreeMap<Vec<usize>, Vec<u32>> {
    let has = |id: u32, tag: usize| code(id, tag) != ABSENT;
    let mut shapes: BTreeMap<Vec<usize>, Vec<u32>> = BTreeMap::new();
    for run in ids.chunk_by(|&a, &b| tags.iter().all(|&tag| has(a, tag) == has(b, tag))) {
        shapes.entry(tags.iter().copied().filter(|&tag| has(run[0], tag)).collect()).or_default().extend(run);
    }
    shapes
}
