//! Streams that are too large for memory, as a sequence of frames that are computed on demand.
//!
//! Invariant: tables come in their stream's order, and a table is never interrupted by another. Where a chunk's first
//! table has the key of the last one before it, they are pieces of one table, and have the same columns.

use std::collections::VecDeque;

use super::{Frame, TableRef, concat_tables, tables_of};
use crate::context::Context;
use crate::diagnostic::{Error, Result};

/// A stream of tables in chunks. It ends after an error.
pub(crate) type Chunks = Box<dyn Iterator<Item = Result<Frame>> + Send>;

/// Frames that are in memory and in order.
pub(crate) fn chunks_of(frames: Vec<Frame>) -> Chunks {
    Box::new(frames.into_iter().filter(|frame| frame.tables() > 0).map(Ok))
}

/// The frames that `next` gives, call after call, until it gives `None` or fails.
pub(crate) fn generate_chunks(mut next: impl FnMut() -> Result<Option<Vec<Frame>>> + Send + 'static) -> Chunks {
    let mut ready = VecDeque::new();
    let mut has_ended = false;
    Box::new(std::iter::from_fn(move || {
        while ready.is_empty() && !has_ended {
            match next() {
                Ok(Some(frames)) => ready.extend(frames.into_iter().filter(|frame| frame.tables() > 0)),
                Ok(None) => has_ended = true,
                Err(error) => {
                    has_ended = true;
                    return Some(Err(error));
                }
            }
        }
        ready.pop_front().map(Ok)
    }))
}

/// The chunks of each of `streams` in turn. Each is made only when those before it have been read.
pub(crate) fn chain_chunks(streams: impl Iterator<Item = Result<Chunks>> + Send + 'static) -> Chunks {
    let mut all = streams.flat_map(|stream| stream.unwrap_or_else(|error| Box::new(std::iter::once(Err(error)))));
    generate_chunks(move || Ok(all.next().transpose()?.map(|frame| vec![frame])))
}

/// Does the `work` of each task on the query's threads, `at_once` tasks at a time, and gives the frames in order.
pub(crate) fn run_in_waves<T: Send + 'static>(
    mut tasks: impl Iterator<Item = Result<T>> + Send + 'static,
    at_once: usize,
    context: &Context,
    work: impl Fn(T) -> Result<Vec<Frame>> + Send + Sync + 'static,
) -> Chunks {
    let context = context.clone();
    generate_chunks(move || {
        let wave = tasks.by_ref().take(at_once).collect::<Result<Vec<T>>>()?;
        if wave.is_empty() {
            return Ok(None);
        }
        Ok(Some(context.parallel(wave, &work)?.into_iter().flatten().collect()))
    })
}

/// Maps each chunk by itself, in parallel. `map` gets about `bytes` at most, and must keep the order of tables.
pub(crate) fn map_chunks(
    mut chunks: Chunks,
    bytes: usize,
    context: &Context,
    map: impl Fn(Frame) -> Result<Vec<Frame>> + Send + Sync + 'static,
) -> Chunks {
    let mut waiting = VecDeque::new();
    // Small chunks share a task, so that handing it to a thread costs little beside them.
    let mut next_task = move || {
        let (mut task, mut size) = (Vec::new(), 0);
        while size < bytes.div_ceil(2) {
            if waiting.is_empty() {
                waiting.extend(chunks.next().transpose()?.iter().flat_map(|chunk| chunk.split(bytes)));
            }
            let Some(chunk) = waiting.pop_front() else { break };
            size += chunk.bytes();
            task.push(chunk);
        }
        Ok(Some(task).filter(|task| !task.is_empty()))
    };
    let tasks = std::iter::from_fn(move || next_task().transpose());
    run_in_waves(tasks, context.tasks_at_once(), context, move |task: Vec<Frame>| {
        Ok(task.into_iter().map(&map).collect::<Result<Vec<_>>>()?.concat())
    })
}

impl Frame {
    /// Whether this chunk's first table is the last table of the chunk before it.
    pub(crate) fn continues(&self, earlier: &Frame) -> bool {
        let last = earlier.tables() - 1;
        self.keys().count() == earlier.keys().count()
            && self.keys().all(|key| earlier.key(&key.name).is_some_and(|it| it.array.cell(last) == key.array.cell(0)))
    }
}

/// One table from its pieces, which are frames of one table each.
pub(crate) fn concat_pieces(pieces: &[Frame]) -> Result<Frame> {
    concat_tables(pieces, &[&tables_of(pieces)])
}

/// The same tables in the same order, each of them whole.
pub(crate) fn join_pieces(chunks: Vec<Frame>) -> Result<Vec<Frame>> {
    let mut whole = Vec::new();
    // The pieces of the last table so far, which the next chunk may continue.
    let mut open: Vec<Frame> = Vec::new();
    let mut chunks = chunks.into_iter().filter(|chunk| chunk.tables() > 0).peekable();
    while let Some(chunk) = chunks.next() {
        let goes_on = chunks.peek().is_some_and(|next| next.continues(&chunk));
        let first = usize::from(!open.is_empty());
        if first == 1 {
            open.push(chunk.slice_tables(0..1));
            if goes_on && chunk.tables() == 1 {
                continue;
            }
            whole.push(concat_pieces(&std::mem::take(&mut open))?);
        }
        let end = chunk.tables() - usize::from(goes_on);
        whole.extend((first < end).then(|| chunk.slice_tables(first..end)));
        open.extend(goes_on.then(|| chunk.slice_tables(end..end + 1)));
    }
    Ok(whole)
}

/// All the tables of `chunks`, whole and in order. It fails as soon as they are known not to fit in memory.
pub(crate) fn collect_chunks(chunks: Chunks, context: &Context) -> Result<Vec<Frame>> {
    let (mut frames, mut bytes) = (Vec::new(), 0);
    for chunk in chunks {
        let chunk = chunk?.detached();
        bytes += chunk.bytes();
        // Joining the pieces copies them.
        context.reserve(bytes)?;
        frames.push(chunk);
    }
    join_pieces(frames)
}

/// Leaves out the pieces without rows of tables that have other pieces, and checks that pieces have the same columns.
pub(crate) fn tidy_pieces(mut chunks: Chunks) -> Chunks {
    // The last table so far, without rows. Unless it `has_rows`, it has not been passed on yet.
    let mut last: Option<Frame> = None;
    let mut has_rows = false;
    generate_chunks(move || {
        let Some(chunk) = chunks.next().transpose()? else {
            return Ok(last.take().filter(|_| !has_rows).map(|empty| vec![empty]));
        };
        if chunk.tables() == 0 {
            return Ok(Some(Vec::new()));
        }
        let mut ready = Vec::new();
        let mut tables = 0..chunk.tables();
        match last.take() {
            Some(earlier) if chunk.continues(&earlier) => {
                if chunk.range(0).is_empty() && (has_rows || chunk.tables() == 1) {
                    tables.start = 1;
                } else if has_rows && !chunk.same_schema(&earlier) {
                    ready.push(with_columns_of(&earlier, &chunk)?);
                    tables.start = 1;
                }
                if tables.is_empty() {
                    last = Some(earlier);
                    return Ok(Some(ready));
                }
            }
            Some(empty) if !has_rows => ready.push(empty),
            _ => {}
        }
        last = Some(chunk.empty_table(tables.end - 1));
        has_rows = !chunk.range(tables.end - 1).is_empty();
        ready.push(chunk.slice_tables(tables.start..tables.end - usize::from(!has_rows)));
        Ok(Some(ready))
    })
}

/// The first table of `chunk`, with the columns of an `earlier` piece of it that has no rows.
fn with_columns_of(earlier: &Frame, chunk: &Frame) -> Result<Frame> {
    let pieces = [0, 1].map(|frame| TableRef { frame, table: 0 });
    let united = concat_tables(&[earlier.clone(), chunk.clone()], &[&pieces])?;
    match united.columns().get(earlier.columns().len()) {
        None => Ok(united),
        Some(new) => Err(Error::limit(format!(
            "column \"{}\" first appears far into a table that is too long for memory",
            new.name
        ))
        .help_or_option("give every row a value for it", "raise --memory-limit")),
    }
}
