//! `map`. Its function may have effects, so it is evaluated once for each row, whatever comes of it.

use std::sync::Arc;

use crate::context::Context;
use crate::diagnostic::Result;
use crate::exec::operator::{Operator, Strategy};
use crate::expr::{Expr, Fields, RowOp, Rows};
use crate::frame::{Column, Frame, Name, Names, rekey};

/// Makes a new row from each row, with the record that the expression builds.
pub(crate) struct Map(pub Arc<Expr>);

impl Operator for Map {
    fn apply(&self, mut inputs: Vec<Vec<Frame>>, context: &Context) -> Result<Vec<Frame>> {
        map(inputs.remove(0), &self.0, context)
    }

    fn strategy(&self) -> Strategy {
        Strategy::RowWise
    }

    /// Two new columns are as large as a time and a value.
    fn growth(&self) -> usize {
        match &self.0.kind {
            RowOp::Record { fields, .. } => 1 + fields.len() / 2,
            _ => 1,
        }
    }
}

fn map(frames: Vec<Frame>, record: &Arc<Expr>, context: &Context) -> Result<Vec<Frame>> {
    let has_fields = |columns: &[Column]| !columns.is_empty() || record.passes(0) != Names::NONE;
    let mapped = context.parallel(frames, |frame| {
        let frame = frame.without_empty_tables();
        let fields = Rows::new(&[&frame], context).record(record)?;
        as_columns(fields, frame)
    })?;
    let mut mapped: Vec<_> = mapped.into_iter().flatten().filter(|(columns, _)| has_fields(columns)).collect();
    if let RowOp::Record { base, fields } = &record.kind
        && record.keeps_column_order()
    {
        for (columns, frame) in &mut mapped {
            let inherited = frame.columns().iter().filter(|_| base.is_some()).map(|column| &column.name);
            let order: Vec<&Name> = inherited.chain(fields.iter().map(|(name, _)| name)).collect();
            columns.sort_by_cached_key(|column| order.iter().position(|name| **name == column.name));
        }
    }
    map_columns(mapped, context)
}

/// A column may have one type in one table and another in the next. Each table then gets a frame of its own.
fn as_columns(fields: Fields, frame: Frame) -> Result<Vec<(Vec<Column>, Frame)>> {
    if fields.fit_columns() {
        return Ok(vec![(fields.into_columns(frame.tables())?, frame)]);
    }
    let alone = |table: usize| {
        let columns = fields.of_table(table, frame.range(table))?.into_columns(1)?;
        Ok((columns, frame.take_tables(&[table as u32])))
    };
    (0..frame.tables()).map(alone).collect()
}

/// Replaces each frame's columns. Those that were in the key stay in it, so tables may split or merge.
pub(crate) fn map_columns(mapped: Vec<(Vec<Column>, Frame)>, context: &Context) -> Result<Vec<Frame>> {
    let (columns, frames): (Vec<_>, Vec<_>) = mapped.into_iter().unzip();
    let mut columns = columns.into_iter();
    rekey(frames, context, |frame| {
        Ok((frame.with_columns(columns.next().unwrap_or_default()), Names::only(frame.keys().map(|key| &key.name))))
    })
}
