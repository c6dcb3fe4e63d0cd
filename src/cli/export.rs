//! `bucket export`: all the points of a bucket, as one result.

use super::Options;
use crate::codec::Sink;
use crate::codec::write::Format;
use crate::diagnostic::Result;
use crate::engine::Session;
use crate::frame::Frame;
use crate::time::Interval;
use crate::value::Value;

/// Passes on the tables of all results, as part of one that has begun.
struct SameResult<'a>(&'a mut dyn Sink);

impl Sink for SameResult<'_> {
    fn begin(&mut self, _name: &str) -> Result<()> {
        Ok(())
    }

    fn write(&mut self, frames: &[Frame], continued: bool) -> Result<()> {
        self.0.write(frames, continued)
    }

    fn end(&mut self) -> Result<()> {
        Ok(())
    }
}

/// Prints the points of `bucket` in `range`. A series that has changed its type gives a table for each.
pub(super) fn export(options: &Options, session: &mut Session, bucket: &str, range: Interval) -> Result<()> {
    session.define("start", Value::Time(range.start));
    session.define("stop", Value::Time(range.stop));
    let mut script = String::new();
    for (number, part) in session.catalog().split_by_type(bucket)?.into_iter().enumerate() {
        session.define(&format!("part{number}"), Value::Str(part.into()));
        script += &format!("from(bucket: part{number}) |> range(start, stop)");
        script += &format!(" |> drop(columns: [\"_start\", \"_stop\"]) |> yield(name: \"{number}\")\n");
    }
    let program = session.compile("export", &script)?;
    options.destination(Format::Lp)?.print_through(&program, |sink| {
        sink.begin("_result")?;
        program.run(&mut SameResult(sink))?;
        sink.end()
    })
}
