//! Reads the batches of an Arrow file or stream.

use std::io::Read;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::{FileReader, StreamReader};

use super::{BatchSize, Batches, Positioned, unreadable};
use crate::context::{Context, Reservation, guard_decoder};
use crate::diagnostic::Result;
use crate::frame::offsets_of;

/// Its batches are groups that threads share out, if they fit in memory. Otherwise all of them are one group, which
/// is read from the file in order.
pub(crate) struct IpcFile {
    bytes: Positioned,
    pub schema: SchemaRef,
    held: Option<(Vec<RecordBatch>, Reservation)>,
}

fn reader(bytes: &Positioned) -> Result<Box<dyn RecordBatchReader>> {
    let mut magic = Vec::new();
    bytes.cursor(0).take(6).read_to_end(&mut magic).map_err(unreadable)?;
    Ok(match &magic[..] {
        b"ARROW1" => Box::new(FileReader::try_new_buffered(bytes.cursor(0), None).map_err(unreadable)?),
        _ => Box::new(StreamReader::try_new_buffered(bytes.cursor(0), None).map_err(unreadable)?),
    })
}

fn batch_bytes(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(|column| column.to_data().get_slice_memory_size().unwrap_or_default()).sum()
}

/// The ascending `columns` of a batch, in slices of at most `size`.
fn slices(batch: Result<RecordBatch>, columns: &[usize], size: BatchSize) -> Vec<Result<RecordBatch>> {
    let batch = match batch.and_then(|batch| batch.project(columns).map_err(unreadable)) {
        Ok(batch) => batch,
        failure => return vec![failure],
    };
    let rows = batch.num_rows();
    let step = size.rows_of(batch_bytes(&batch) / rows.max(1), columns.len());
    (0..rows).step_by(step).map(|start| Ok(batch.slice(start, step.min(rows - start)))).collect()
}

impl IpcFile {
    pub(crate) fn open(bytes: Positioned, context: &Context) -> Result<IpcFile> {
        let reader = reader(&bytes)?;
        let (schema, mut batches, mut reservation) = (reader.schema(), Vec::new(), context.reservation());
        for batch in reader {
            context.check()?;
            let batch = batch.map_err(unreadable)?;
            if !reservation.try_grow(batch_bytes(&batch)) {
                return Ok(IpcFile { bytes, schema, held: None });
            }
            batches.push(batch);
        }
        Ok(IpcFile { bytes, schema, held: Some((batches, reservation)) })
    }

    /// The row at which each group begins, and one that no group reaches past.
    pub(crate) fn starts(&self) -> Vec<usize> {
        match &self.held {
            Some((batches, _)) => offsets_of(batches.iter().map(RecordBatch::num_rows)),
            None => vec![0, usize::MAX],
        }
    }

    /// The ascending `columns` of a group.
    pub(super) fn batches(&self, group: usize, columns: &[usize], size: BatchSize) -> Result<Batches> {
        if let Some((batches, _)) = &self.held {
            return Ok(Box::new(slices(Ok(batches[group].clone()), columns, size).into_iter()));
        }
        let (mut reader, columns) = (guard_decoder(|| reader(&self.bytes))?, columns.to_vec());
        let next = move || guard_decoder(|| reader.next().transpose().map_err(unreadable)).transpose();
        Ok(Box::new(std::iter::from_fn(next).flat_map(move |batch| slices(batch, &columns, size))))
    }
}
