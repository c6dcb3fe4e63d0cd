//! An as-of join of long series in pieces of time, which run on all threads and let later steps do the same.
//!
//! The two sides are stored in blocks that end at different times. Each is therefore read in its own pieces, which
//! are kept until the join has passed them, and the output is cut wherever either side is.

use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;

use super::last_row;
use crate::context::Reservation;
use crate::diagnostic::Result;
use crate::exec::align::Aligned;
use crate::exec::operator::Operator;
use crate::exec::operators::join::MergeJoin;
use crate::exec::step::Step;
use crate::exec::stream::{Cuts, KnownCuts, Properties, Reader, Stream, divide};
use crate::frame::{Chunks, Frame, Names, TIME, join_pieces};
use crate::plan::{AsOf, Direction};
use crate::time::Interval;

/// The stream `whole`, which `join` makes of `inputs`, with its long partitions computed in pieces where possible.
pub(crate) fn in_pieces(
    whole: Stream,
    join: Arc<MergeJoin>,
    asof: AsOf,
    step: &Step,
    inputs: &[Stream],
) -> Result<Stream> {
    let cut = Stream { properties: Properties { has_cuts: true, ..whole.properties.clone() }, ..whole.clone() };
    let applies = whole.properties.is_exact
        && inputs.iter().all(|input| input.properties.has_cuts)
        && cut.ids().into_iter().any(|id| cut.is_long(id));
    if !applies {
        return Ok(whole);
    }
    let properties = Properties { has_cuts: join.spec.keeps_order_of(0), ..whole.properties.clone() };
    let reader = PieceReader {
        aligned: Aligned::new(inputs.to_vec(), &Names::ALL, &join.pairing(), false)?,
        whole: cut,
        step: step.clone(),
        join,
        asof,
        series: Mutex::default(),
        cuts: KnownCuts::default(),
    };
    Ok(Stream { reader: Arc::new(reader), properties, ..whole })
}

struct PieceReader {
    /// The join's output without pieces.
    whole: Stream,
    aligned: Aligned,
    step: Step,
    join: Arc<MergeJoin>,
    asof: AsOf,
    /// The left and the right of each partition that has been asked for.
    series: Mutex<HashMap<u32, Arc<[CutSeries; 2]>>>,
    cuts: KnownCuts,
}

impl PieceReader {
    fn series(&self, id: u32) -> Arc<[CutSeries; 2]> {
        if let Some(known) = self.series.lock().get(&id) {
            return known.clone();
        }
        let sides = [0, 1].map(|side| CutSeries::new(&self.aligned.inputs[side], self.aligned.members(side, &[id])));
        self.series.lock().entry(id).or_insert(Arc::new(sides)).clone()
    }

    /// The output for the left rows in `range`, which lies within one piece of each side.
    fn piece(&self, [left, right]: &[CutSeries; 2], range: Interval) -> Result<Vec<Frame>> {
        let rows = left.read(left.piece_at(range.start))?.map(|piece| piece.during(range)).transpose()?;
        left.pass(range);
        let rows = rows.filter(|rows| rows.rows() > 0);
        let candidates = rows.as_ref().map(|rows| self.candidates(right, rows)).transpose()?;
        right.pass(range);
        match rows.zip(candidates) {
            Some((rows, candidates)) => self.step.apply(&*self.join, vec![vec![rows], candidates]),
            None => Ok(Vec::new()),
        }
    }

    /// The rows of `right` among which the partners of `left` are.
    fn candidates(&self, right: &CutSeries, left: &Frame) -> Result<Vec<Frame>> {
        let (left_times, _) = left.times(TIME)?;
        let (first, last) = (left_times[0], left_times[left_times.len() - 1]);
        let number = right.piece_at(first);
        let (mut own, mut looks_back, mut looks_ahead) = (None, true, true);
        if let Some(piece) = right.read(number)? {
            let (times, _) = piece.times(TIME)?;
            let start = times.partition_point(|&time| time <= first);
            let next = times.get(times.partition_point(|&time| time < last));
            let end = next.map_or(times.len(), |next| times.partition_point(|time| time <= next));
            own = Some(piece.slice_rows(start.saturating_sub(1)..end));
            looks_back = start == 0 && self.asof.direction != Direction::Forward;
            looks_ahead = next.is_none() && self.asof.direction != Direction::Backward;
        }
        // Without a row of its own, a neighbour on either side also shows the types of a left join's nulls.
        let earlier = right.first_edges((0..number).rev().take_while(|_| looks_back))?;
        let later = right.first_edges((number + 1..right.pieces.len()).take_while(|_| looks_ahead))?;
        join_pieces([earlier.map(|it| it.last), own, later.map(|it| it.first)].into_iter().flatten().collect())
    }
}

impl Reader for PieceReader {
    fn read(&self, ids: &[u32], range: Interval) -> Result<Vec<Frame>> {
        let id = match *ids {
            [only] if self.whole.is_long(only) => only,
            _ => {
                let read = |side: usize, range| self.aligned.inputs[side].read(self.aligned.members(side, ids), range);
                return self.step.apply(&*self.join, vec![read(0, range)?, read(1, Interval::ALL)?]);
            }
        };
        let series = self.series(id);
        let pieces = divide(range, &self.cuts(id));
        join_pieces(self.step.context.parallel(pieces, |piece| self.piece(&series, piece))?.concat())
    }

    fn chunks(&self, id: u32) -> Option<Chunks> {
        self.whole.reader.chunks(id)
    }

    fn cuts(&self, id: u32) -> Cuts {
        self.cuts.get_or(id, || {
            let series = self.series(id);
            let mut cuts: Vec<i64> = series.iter().flat_map(|it| &it.pieces[1..]).map(|it| it.range.start).collect();
            cuts.sort_unstable();
            cuts.dedup();
            cuts
        })
    }
}

/// One side of a partition, in the pieces that it is best read in.
struct CutSeries {
    stream: Stream,
    /// Its partition in `stream`, unless this side lacks it.
    ids: Vec<u32>,
    /// They ascend, and cover all time.
    pieces: Vec<Piece>,
}

struct Piece {
    range: Interval,
    known: Mutex<KnownPiece>,
}

/// What is kept of a piece that has been read.
struct KnownPiece {
    /// Its rows, while the join still needs them and there is room.
    rows: Option<(Frame, Reservation)>,
    /// Absent until it is read, and then `None` if it has no rows.
    edges: Option<Option<Edges>>,
    /// How many nanoseconds of it the join has yet to pass.
    remaining: u64,
}

/// The rows of a piece that left rows outside it can match.
#[derive(Clone)]
struct Edges {
    /// The last row at its first time.
    first: Frame,
    last: Frame,
}

impl Edges {
    fn of(rows: &Frame) -> Result<Edges> {
        let (times, _) = rows.times(TIME)?;
        let at_first_time = times.partition_point(|&time| time <= times[0]);
        Ok(Edges { first: last_row(&rows.slice_rows(0..at_first_time)), last: last_row(rows) })
    }
}

impl CutSeries {
    fn new(stream: &Stream, ids: Vec<u32>) -> CutSeries {
        let piece = |range: Interval| {
            let known = KnownPiece { rows: None, edges: None, remaining: range.stop.abs_diff(range.start) };
            Piece { range, known: Mutex::new(known) }
        };
        let pieces = stream.pieces(&ids, Interval::ALL).into_iter().map(piece).collect();
        CutSeries { stream: stream.clone(), ids, pieces }
    }

    /// The number of the piece that holds `time`.
    fn piece_at(&self, time: i64) -> usize {
        self.pieces.partition_point(|piece| piece.range.start <= time) - 1
    }

    /// The rows of a piece as one table, if it has any.
    fn read(&self, number: usize) -> Result<Option<Frame>> {
        let piece = &self.pieces[number];
        match &*piece.known.lock() {
            KnownPiece { rows: Some((rows, _)), .. } => return Ok(Some(rows.clone())),
            KnownPiece { edges: Some(None), .. } => return Ok(None),
            _ => {}
        }
        // No lock is held meanwhile, since a thread that waits for parallel work takes up other pieces.
        let rows = self.stream.read(self.ids.clone(), piece.range)?.into_iter().find(|frame| frame.rows() > 0);
        let (mut known, mut reservation) = (piece.known.lock(), self.stream.context.reservation());
        known.edges = Some(rows.as_ref().map(Edges::of).transpose()?);
        if let Some(rows) = rows.as_ref().filter(|rows| known.remaining > 0 && reservation.try_grow(rows.bytes())) {
            known.rows = Some((rows.clone(), reservation));
        }
        Ok(rows)
    }

    /// Notes that the join is done with `range`, which lies within one piece.
    fn pass(&self, range: Interval) {
        let mut known = self.pieces[self.piece_at(range.start)].known.lock();
        known.remaining = known.remaining.saturating_sub(range.stop.abs_diff(range.start));
        if known.remaining == 0 {
            known.rows = None;
        }
    }

    /// The edges of the first of the pieces `numbers` that has rows.
    fn first_edges(&self, numbers: impl Iterator<Item = usize>) -> Result<Option<Edges>> {
        for number in numbers {
            self.stream.context.check()?;
            let known = self.pieces[number].known.lock().edges.clone();
            let edges = match known {
                Some(edges) => edges,
                None => self.read(number)?.as_ref().map(Edges::of).transpose()?,
            };
            if edges.is_some() {
                return Ok(edges);
            }
        }
        Ok(None)
    }
}
