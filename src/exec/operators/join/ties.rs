//! Joins rows that all have the same value of `on`, and are too many for memory, as a nested loop over their spools.

use std::sync::Arc;

use super::JoinInputs;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::exec::operators::rounds::Tie;
use crate::frame::{Chunks, Frame, Spool, chain_chunks, collect_chunks};
use crate::plan::Join;

/// Calls that together join `left` and `right`, each with about a chunk of output.
pub(crate) fn nested_loop(left: &Tie, right: &Tie, spec: &Join, context: &Context) -> Result<JoinInputs> {
    let (lefts, rights) = (left.rows.clone().chunks(context), right.rows.clone());
    if left.rows.rows() == 0 || rights.rows() == 0 || has_null(&left.rows.frame(0)?, spec) {
        let (no_left, no_right) = (left.table.clone(), right.table.clone());
        let lefts = lefts.map(move |piece| Ok(vec![vec![piece?], no_right.clone()]));
        let rights = rights.chunks(context).map(move |piece| Ok(vec![no_left.clone(), vec![piece?]]));
        return Ok(Box::new(lefts.chain(rights)));
    }
    if let Some(rights) = gather_few(&rights, context)? {
        let partners = rights[0].rows();
        let lefts = cut_pieces(lefts, move |piece| piece.rows().div_ceil(partners));
        return Ok(Box::new(lefts.map(move |piece| Ok(vec![vec![piece?], rights.clone()]))));
    }
    // The left row is outermost in the output, so each has a pass over the right of its own.
    let context = context.clone();
    Ok(Box::new(cut_pieces(lefts, |_| 1).flat_map(move |row| -> JoinInputs {
        match row {
            Ok(row) => Box::new(rights.clone().chunks(&context).map(move |it| Ok(vec![vec![row.clone()], vec![it?]]))),
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    })))
}

/// Whether the first of some left rows is null in a column of `on`, and so has no partner.
fn has_null(left: &Frame, spec: &Join) -> bool {
    spec.on[0].iter().any(|name| left.column(name).is_none_or(|column| column.cell(0, 0).is_null()))
}

/// All of `rows` as one table, if they are no more than a chunk.
fn gather_few(rows: &Arc<Spool>, context: &Context) -> Result<Option<Vec<Frame>>> {
    let mut bytes = 0;
    for piece in rows.clone().chunks(context) {
        bytes += piece?.bytes();
        if bytes > context.chunk_bytes() {
            return Ok(None);
        }
    }
    collect_chunks(rows.clone().chunks(context), context).map(Some)
}

/// Cuts each piece into ones of as many rows as `rows_at_once` says.
fn cut_pieces(pieces: Chunks, rows_at_once: impl Fn(&Frame) -> usize + Send + 'static) -> Chunks {
    chain_chunks(pieces.map(move |piece| {
        let piece = piece?;
        let (rows, step) = (piece.rows(), rows_at_once(&piece).max(1));
        let slice = move |start: usize| Ok(piece.slice_rows(start..rows.min(start + step)));
        Ok(Box::new((0..rows).step_by(step).map(slice)) as Chunks)
    }))
}
