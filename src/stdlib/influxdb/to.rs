//! `to` and `wideTo`. Their step only stages its points; the program commits them when it has succeeded.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::bucket_name;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::eval::Call;
use crate::frame::{FIELD, MEASUREMENT, Name, Names, TIME, VALUE};
use crate::plan::{BucketWrite, Op, OpenWriter, PointColumns};
use crate::provider::WriteRequest;
use crate::value::Value;

/// Writes rows whose arguments say which columns make up a point.
pub(crate) fn to(call: &Call) -> Result<Value> {
    let (time, measurement): (Name, Name) = (call.or("timeColumn", TIME)?, call.or("measurementColumn", MEASUREMENT)?);
    let tags = call.optional::<Vec<Name>>("tagColumns")?.filter(|tags| !tags.is_empty());
    let fields = call.optional::<&Value>("fieldFn")?.map(|_| call.row_function("fieldFn", &["r"])).transpose()?;
    let not_tags = match fields.as_ref().map(|record| record.reads(0)) {
        Some(read @ Names::Only(_)) => read,
        _ => Names::NONE,
    };
    let not_tags = not_tags.with([&*measurement, MEASUREMENT, FIELD, VALUE]);
    write(call, PointColumns::Named { time, measurement, tags, not_tags, fields })
}

/// Writes pivoted rows.
pub(crate) fn wide_to(call: &Call) -> Result<Value> {
    write(call, PointColumns::Pivoted)
}

fn write(call: &Call, columns: PointColumns) -> Result<Value> {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let bucket = bucket_name(call, |id| call.evaluator.host.bucket_with_id(id))?;
    let permissions = call.evaluator.permissions();
    let (host, name) = (call.evaluator.host.clone(), bucket.clone());
    let open_writer: Arc<OpenWriter> = Arc::new(move |context: &Context| {
        host.writer(permissions, &name, &WriteRequest { append: false, context: context.clone() })
    });
    // A bucket that cannot be written to is refused before anything runs.
    open_writer(&call.evaluator.context())?;
    let open_writer = Some(open_writer).filter(|_| !permissions.dry_run);
    call.then(Op::Write(BucketWrite {
        bucket,
        columns,
        open_writer,
        call: CALLS.fetch_add(1, Relaxed),
        span: call.site.span,
    }))
}
