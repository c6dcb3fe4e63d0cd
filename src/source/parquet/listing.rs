//! Puts what the shares of a scan found together into one list of series.

use std::ops::Range;

use super::cache::CachedChunk;
use super::index::{Block, Index, Piece};
use super::{Files, TIMES};
use crate::frame::{Array, Data, Frame, Interner, Strings, TableRef, offsets_of};

#[derive(Default)]
pub struct Listing {
    pub keys: Vec<Frame>,
    pub series: Vec<Series>,
    /// Each with a cache for each of the file's numbers.
    pub blocks: Vec<(Block, Vec<CachedChunk>)>,
    /// Tag set by tag set, in file order.
    pieces: Vec<Piece>,
    offsets: Vec<usize>,
}

pub struct Series {
    pub key: TableRef,
    /// Which of the file's numbers holds its values.
    pub column: u32,
    tag_set: u32,
}

impl Listing {
    pub fn new(files: &Files, indexes: Vec<Index>) -> Listing {
        let Some(Index { tag_sets, accepted, blocks, pieces }) = indexes.into_iter().reduce(merge) else {
            return Listing::default();
        };
        let with_caches = |block| (block, accepted.iter().map(|_| CachedChunk::default()).collect::<Vec<_>>());
        let mut blocks: Vec<_> = blocks.into_iter().map(with_caches).collect();
        let mut counts = vec![0; tag_sets.count()];
        for piece in &pieces {
            counts[piece.tag_set as usize] += 1;
            let (Block::Stored(_), chunks) = &mut blocks[piece.block as usize] else { continue };
            for column in (TIMES + 1..accepted.len()).filter(|&column| accepted[column][piece.tag_set as usize]) {
                [TIMES, column].iter().for_each(|&column| expect(&mut chunks[column].expected, piece));
            }
        }
        let offsets = offsets_of(counts);
        let (mut next, mut sorted) = (offsets.clone(), vec![Piece::default(); pieces.len()]);
        for piece in pieces {
            sorted[next[piece.tag_set as usize]] = piece;
            next[piece.tag_set as usize] += 1;
        }
        let mut listing = Listing { blocks, pieces: sorted, offsets, ..Listing::default() };
        let found: Vec<u32> = (0..tag_sets.count() as u32).filter(|&id| !listing.pieces_of(id).is_empty()).collect();
        // With one dictionary for each tag, keys are later compared by their codes.
        let dictionary = |strings: &Interner| strings.clone().finish(Vec::new());
        let dictionaries: Vec<Strings> = tag_sets.strings.iter().map(dictionary).collect();
        let (tags, first_block) = ((0..dictionaries.len()).collect::<Vec<_>>(), |id| listing.pieces_of(id)[0].block);
        let (mut keys, mut series) = (Vec::new(), Vec::new());
        // The series of a row group stay close, since they share its pages.
        let close = found.chunk_by(|&a, &b| first_block(a) == first_block(b));
        for (shape, ids) in close.flat_map(|ids| tag_sets.by_shape(ids, &tags)) {
            for (column, accepted) in accepted.iter().enumerate().skip(TIMES + 1) {
                let ids: Vec<u32> = ids.iter().copied().filter(|&id| accepted[id as usize]).collect();
                let values = |&tag: &usize| {
                    let codes: Vec<u32> = ids.iter().map(|&id| tag_sets.code(id, tag)).collect();
                    (tag, Array::from(Data::Str(dictionaries[tag].with_codes(codes))))
                };
                let (frame, values) = (keys.len() as u32, shape.iter().map(values).collect::<Vec<_>>());
                keys.extend((!ids.is_empty()).then(|| files.layout.keys(&values, column, ids.len())));
                let one = |(table, tag_set)| Series { key: TableRef { frame, table }, column: column as u32, tag_set };
                series.extend((0..).zip(ids).map(one));
            }
        }
        (listing.keys, listing.series) = (keys, series);
        listing
    }

    fn pieces_of(&self, tag_set: u32) -> &[Piece] {
        &self.pieces[self.offsets[tag_set as usize]..self.offsets[tag_set as usize + 1]]
    }

    pub fn pieces(&self, series: u32) -> &[Piece] {
        self.pieces_of(self.series[series as usize].tag_set)
    }
}

/// Appends the index of the row groups that follow.
fn merge(mut all: Index, later: Index) -> Index {
    let selected: Vec<u32> = (0..).zip(&later.accepted[TIMES]).filter(|it| *it.1).map(|it| it.0).collect();
    let mut own = vec![0; later.tag_sets.count()];
    let absorbed = all.tag_sets.absorb(&later.tag_sets, &selected);
    selected.iter().zip(absorbed).for_each(|(&id, absorbed)| own[id as usize] = absorbed);
    for (accepted, later) in all.accepted.iter_mut().zip(&later.accepted) {
        accepted.resize(all.tag_sets.count(), false);
        selected.iter().for_each(|&id| accepted[own[id as usize] as usize] = later[id as usize]);
    }
    let first_block = all.blocks.len() as u32;
    let moved =
        |piece: Piece| Piece { tag_set: own[piece.tag_set as usize], block: piece.block + first_block, ..piece };
    all.pieces.extend(later.pieces.into_iter().map(moved));
    all.blocks.extend(later.blocks);
    all
}

fn expect(expected: &mut Vec<Range<u32>>, piece: &Piece) {
    match expected.last_mut() {
        Some(last) if last.end == piece.start => last.end += piece.len,
        _ => expected.push(piece.start..piece.start + piece.len),
    }
}
