//! The functions of `millrace/promql` that are not helpers: `join`, and the steps that standard Flux cannot say.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use crate::codec::prometheus::labels_of;
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
use crate::eval::{Builtin, Call};
use crate::expr::{Expr, Rows};
use crate::frame::{Chunks, Frame, Name, VALUE};
use crate::plan::Transform;
use crate::value::Value;

pub(crate) fn builtins() -> Vec<Builtin> {
    vec![
        super::join(),
        Builtin::new(
            "limitRatio",
            "(<-tables: stream[A], ratio: (r: A) => float) => stream[A] where A: Record",
            "Keeps a share of the series, chosen by a hash of their labels. A negative ratio chooses from the other end.",
            limit_ratio,
        ),
        Builtin::new(
            "sortByLabel",
            "(<-tables: stream[A], labels: [string], ?desc: bool) => stream[A] where A: Record",
            "Orders rows by these labels, reading runs of digits as numbers, and then by all their labels.",
            sort_by_label,
        ),
    ]
}

/// Where a series lies between 0 and 1.
fn position(frame: &Frame, table: usize) -> f64 {
    let mut hash = xxhash_rust::xxh64::Xxh64::new(0);
    for text in labels_of(frame, table, frame.range(table).start).into_iter().flat_map(|(name, value)| [name, value]) {
        hash.update(text.as_bytes());
        hash.update(&[0xff]);
    }
    hash.digest() as f64 / u64::MAX as f64
}

/// The rows whose `ratio` takes in their table's position. No table may be empty.
fn within_ratio(frame: &Frame, ratio: &Arc<Expr>, position: impl Fn(usize) -> f64, context: &Context) -> Result<Frame> {
    let ratios = Rows::new(&[frame], context).evaluate(ratio)?.into_column(&VALUE.into(), frame.tables())?;
    let ratios =
        ratios.and_then(|it| frame.expand(&it).to_floats()).ok_or_else(|| invalid!("`ratio` must give a float"))?;
    let keeps = |table| {
        let position = position(table);
        ratios[frame.range(table)].iter().map(move |&it| if it < 0.0 { position >= 1.0 + it } else { position < it })
    };
    Ok(frame.filter(&(0..frame.tables()).flat_map(keeps).collect::<BooleanBuffer>()).without_empty_tables())
}

fn limit_ratio(call: &Call) -> Result<Value> {
    let ratio = call.row_function("ratio", &["r"])?;
    let for_pieces = ratio.clone();
    let long_table = move |pieces: Chunks, context: &Context| -> Result<Chunks> {
        let (ratio, context) = (for_pieces.clone(), context.clone());
        let mut of_first_piece = None;
        Ok(Box::new(pieces.map(move |piece| {
            let piece = piece?;
            let own_position = *of_first_piece.get_or_insert_with(|| position(&piece, 0));
            within_ratio(&piece, &ratio, |_| own_position, &context)
        })))
    };
    let whole_tables = Transform::per_frame(move |frame, context| {
        let frame = frame.without_empty_tables();
        within_ratio(&frame, &ratio, |table| position(&frame, table), context)
    });
    call.then(whole_tables.long_table("streams", long_table))
}

fn natural_order(a: &str, b: &str) -> Ordering {
    fn parts(text: &str) -> impl Iterator<Item = (u8, usize, &[u8])> {
        text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()).map(|part| {
            let digits = &part[part.iter().take_while(|&&byte| byte == b'0').count()..];
            if part[0].is_ascii_digit() { (b'0', digits.len(), digits) } else { (part[0], 0, part) }
        })
    }
    parts(a).cmp(parts(b)).then_with(|| a.cmp(b))
}

fn sort_by_label(call: &Call) -> Result<Value> {
    let (names, descending): (Vec<Name>, bool) = (call.get("labels")?, call.or("desc", false)?);
    call.then(Transform::per_frame(move |frame, _| {
        let mut tables = 0..;
        Ok(frame.pick_rows(|rows, picked| {
            let table = tables.next().unwrap_or_default();
            let label =
                |name: &Name, row| frame.column(name).and_then(|it| it.cell(table, row).as_str()).unwrap_or_default();
            let mut rows: Vec<_> = rows.map(|row| (row, labels_of(frame, table, row))).collect();
            rows.sort_by(|a, b| {
                let named =
                    names.iter().map(|name| natural_order(label(name, a.0), label(name, b.0))).find(|it| it.is_ne());
                let order = named.unwrap_or_else(|| a.1.cmp(&b.1));
                if descending { order.reverse() } else { order }
            });
            picked.extend(rows.iter().map(|(row, _)| *row as u32));
        }))
    }))
}
