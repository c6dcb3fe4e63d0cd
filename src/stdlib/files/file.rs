//! The `millrace/file` package.

use crate::codec::read::{self};
use crate::diagnostic::Result;
use crate::eval::{Builtin, Call, Package};
use crate::frame::{Name, Names, regroup};
use crate::plan::Transform;
use crate::provider::files::Dataset;
use crate::value::{Effects, Value};

pub(crate) static PACKAGE: Package = Package::new("millrace/file", "Reads the rows of files.", builtins, "");

fn builtins() -> Vec<Builtin> {
    vec![Builtin::new(
        "from",
        "(path: string, ?time: string, ?tags: [string], ?timezone: string, ?sheet: string) => stream[A] where A: Record",
        "Reads the rows of a file, folder or glob as they are. The time column becomes `_time`, and `tags` are the group key.",
        from,
    ).effects(Effects::FILES)]
}

fn from(call: &Call) -> Result<Value> {
    let mut options = super::file_options(call)?;
    let (path, tags): (Name, _) = (call.get("path")?, call.columns("tags", &[])?);
    let time: Option<Name> = call.optional("time")?;
    options.optional.retain(|name| !tags.contains(name) && Some(name) != time.as_ref());
    options.fields.retain(|name| !tags.contains(name));
    options.tags.extend(tags.iter().cloned());
    options.time_column = time.or(options.time_column);
    options.zone = call.optional("timezone")?.map_or(Ok(options.zone), read::zone)?;
    options.sheet = call.optional::<&str>("sheet")?.map(Into::into).or(options.sheet);
    let dataset = Dataset::open_local(&path, options)?;
    let rows = Transform::producer(move |context, emit| {
        dataset.each_frame(context, &mut |frame| {
            let tables = regroup(vec![frame], context, |frame| Ok((frame.clone(), Names::only(&tags))))?;
            tables.into_iter().try_for_each(&mut *emit)
        })
    });
    call.node(rows.detail(path), Vec::new())
}
