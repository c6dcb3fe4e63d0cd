//! Cuts two sorted streams into parts that can be joined apart. It holds one chunk of the left and two of the right.

use super::last_row;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::exec::operators::join::JoinInputs;
use crate::frame::{Chunks, Frame, RowOrder, TIME, join_pieces};

/// Calls that together join `left` and `right`.
pub(crate) fn join_inputs([left, mut right]: [Chunks; 2], context: &Context) -> Result<JoinInputs> {
    let mut cursor = Cursor {
        order: RowOrder::ascending([TIME.into()]),
        upcoming: right.next().transpose()?,
        left,
        right,
        waiting: None,
        candidates: Vec::new(),
        context: context.clone(),
    };
    cursor.advance_right()?;
    Ok(Box::new(std::iter::from_fn(move || cursor.next_call().transpose())))
}

/// How far both streams have been read.
struct Cursor {
    order: RowOrder,
    left: Chunks,
    right: Chunks,
    /// Left rows that have been read and are in no call yet.
    waiting: Option<Frame>,
    /// A chunk of the right, after the row before it. It has the partners of the waiting rows up to its own end.
    candidates: Vec<Frame>,
    /// The chunk of the right after that one, unless there is none.
    upcoming: Option<Frame>,
    context: Context,
}

impl Cursor {
    fn next_call(&mut self) -> Result<Option<Vec<Vec<Frame>>>> {
        loop {
            self.context.check()?;
            let Some(left) = self.waiting.take().map(Ok).or_else(|| self.left.next()).transpose()? else {
                return Ok(None);
            };
            let Some(last) = self.candidates.last().filter(|_| self.upcoming.is_some()) else {
                return Ok(Some(vec![vec![left], self.candidates.clone()]));
            };
            let (ready, later) = self.order.cut(&left, &self.order.end_of(last), true);
            let call = (ready.rows() > 0).then(|| vec![vec![ready], self.candidates.clone()]);
            if later.tables() > 0 {
                self.waiting = Some(later);
                self.advance_right()?;
            }
            if call.is_some() {
                return Ok(call);
            }
        }
    }

    /// Makes the upcoming chunk the candidates.
    fn advance_right(&mut self) -> Result<()> {
        let Some(mut chunk) = self.upcoming.take() else { return Ok(()) };
        self.upcoming = self.right.next().transpose()?;
        // The last row at a time counts, so rows whose time goes on in the next chunk never do.
        if let Some(start) = self.upcoming.as_ref().map(|next| self.order.start_of(next))
            && self.order.compare(&self.order.end_of(&chunk), &start).is_eq()
        {
            chunk = self.order.cut(&chunk, &start, false).0;
        }
        self.candidates = join_pieces(self.candidates.last().map(last_row).into_iter().chain([chunk]).collect())?;
        Ok(())
    }
}
