//! Filling gaps, moving times, and thinning rows out.

use std::convert::identity;

use arrow::buffer::BooleanBuffer;

use super::support::{changing, positive};
use crate::diagnostic::{Result, bail, invalid};
use crate::eval::{Builtin, Call};
use crate::frame::{Array, Column, Data, Frame, Name, Role, START, STOP, TIME, VALUE};
use crate::plan::Transform;
use crate::stdlib::long_table::{CARRIES_STATE, last_values, looking_back, map_pieces};
use crate::time::{DAY, Duration, HOUR, Zone, require_unit, truncation, within_range};
use crate::value::{Effects, Value};

pub(crate) fn builtins() -> Vec<Builtin> {
    vec![
        Builtin::new(
            "fill",
            "(<-tables: stream[A], ?column: string, ?value: B, ?usePrevious: bool) => stream[C] \
             where A: Record, C: Record",
            "Replaces nulls with `value`, or with the value before them.",
            fill,
        ),
        Builtin::new(
            "timeShift",
            "(<-tables: stream[A], duration: duration, ?columns: [string]) => stream[A]",
            "Adds a duration to `_start`, `_stop` and `_time`, or to `columns`.",
            |call| {
                let (shift, columns) =
                    (call.get::<Duration>("duration")?, call.columns("columns", &[START, STOP, TIME])?);
                let moved = change_times(columns, identity, move |times| match shift.months {
                    0 => Ok(times.iter().map(|time| time.saturating_add(shift.nanos)).collect()),
                    _ => Ok(times.iter().map(|&time| shift.add_to(time)).collect()),
                });
                call.then(Transform { shift, only_shifts_times: shift.months == 0, ..moved.detail(shift) })
            },
        ),
        Builtin::new(
            "truncateTimeColumn",
            "(<-tables: stream[A], unit: duration, ?timeColumn: string, ?location: {zone: string, offset: duration}) \
             => stream[A] where A: Record",
            "Rounds times down to a whole `unit` on the local clock.",
            |call| {
                let (unit, zone) = (call.get("unit")?, call.get("location")?);
                require_unit("unit", unit)?;
                let truncate = move |times: &[i64]| Ok(times.iter().copied().map(truncation(unit, zone)?).collect());
                let column: Name = call.or("timeColumn", TIME)?;
                // InfluxDB does this with a `map`, which sorts the columns.
                let truncated = change_times(vec![column.clone()], Frame::sorted_by_name, truncate);
                call.then(Transform { rounds: Some((column, unit)), ..truncated })
            },
        ),
        Builtin::new(
            "today",
            "(?location: {zone: string, offset: duration}) => time",
            "The last midnight on the local clock, as of `now()`.",
            |call| Ok(Value::Time(truncation(Duration::from_nanos(DAY), call.get("location")?)?(call.now))),
        )
        .effects(Effects::RELATIVE_TIME)
        .traceable(),
        Builtin::new(
            "hourSelection",
            "(<-tables: stream[A], start: int, stop: int, ?location: {zone: string, offset: duration}, \
             ?timeColumn: string) => stream[A] where A: Record",
            "Keeps rows whose local hour is from `start` to `stop`, both included. The span may cross midnight.",
            hour_selection,
        ),
        Builtin::new(
            "sample",
            "(<-tables: stream[A], n: int, ?pos: int, ?column: string) => stream[A] where A: Record",
            "Keeps every `n`th row, starting at `pos` or else at random.",
            sample,
        ),
    ]
}

fn fill(call: &Call) -> Result<Value> {
    let name: Name = call.or("column", VALUE)?;
    let columns = vec![name.clone()];
    match (call.optional::<&Value>("value")?.map(|it| it.undynamic().clone()), call.or("usePrevious", false)?) {
        (Some(value), false) => {
            call.then(changing(columns, move |frame| fill_with(frame, &name, &value)).row_wise().keeping_table_order())
        }
        (None, true) => {
            let names = columns.clone();
            let history = move |_: &Frame, output: &Frame| Ok(last_values(output, &names));
            let run = looking_back(move |frame, _| Ok(fill_forward(frame, &name)), history);
            call.then(run.in_place(&columns, &columns).keeping_table_order())
        }
        _ => bail!("give either `value` or `usePrevious: true`"),
    }
}

fn fill_with(frame: &Frame, name: &Name, value: &Value) -> Result<Frame> {
    let cell = value.cell().ok_or_else(|| invalid!("a column cannot hold a value of type {}", value.type_name()))?;
    let Some(ty) = cell.ty() else { return Ok(frame.clone()) };
    // An outer join has to guess the type of a column when one side has no rows at all.
    let is_typed = |column: &&Column| column.ty() == ty || column.is_key() || column.array.validity().has_true();
    let Some(column) = frame.column(name).filter(is_typed) else {
        return Ok(frame
            .clone()
            .with_column(Column::constant(name.clone(), Array::constant(ty, cell, frame.tables()))));
    };
    if column.ty() != ty {
        return Err(invalid!("column \"{name}\" holds {}, but `value` is {ty}", column.ty())
            .help("write a float with a point, as in `0.0`, and an int without"));
    }
    let Some(nulls) = column.array.nulls() else { return Ok(frame.clone()) };
    let (gaps, filler) = (!nulls.inner(), Array::constant(ty, cell, 1));
    let filled = match (column.array.words(), filler.words()) {
        (Some(words), Some(&[word])) => {
            let mut words = words.to_vec();
            gaps.set_indices().for_each(|row| words[row] = word);
            Data::from_words(ty, words).into()
        }
        _ => {
            let mut rows: Vec<u32> = (0..gaps.len() as u32).collect();
            gaps.set_indices().for_each(|row| rows[row] = gaps.len() as u32);
            Array::concat(ty, [&column.array, &filler]).take(&rows)
        }
    };
    Ok(frame.clone().with_column(column.with_array(filled)))
}

fn fill_forward(frame: &Frame, name: &str) -> Frame {
    let Some(column) = frame.column(name).filter(|column| column.role == Role::Row) else { return frame.clone() };
    let Some(nulls) = column.array.nulls() else { return frame.clone() };
    let mut sources: Vec<u32> = (0..frame.rows() as u32).collect();
    let gaps = !nulls.inner();
    for rows in frame.ranges() {
        let gaps = gaps.slice(rows.start, rows.len());
        gaps.set_indices()
            .filter(|&gap| gap > 0)
            .for_each(|gap| sources[rows.start + gap] = sources[rows.start + gap - 1]);
    }
    frame.clone().with_column(column.with_array(column.array.take(&sources)))
}

/// Changes those of `columns` that exist.
fn change_times(
    columns: Vec<Name>,
    arrange: fn(Frame) -> Frame,
    change: impl Fn(&[i64]) -> Result<Vec<i64>> + Send + Sync + 'static,
) -> Transform {
    changing(columns.clone(), move |frame| {
        let changed = |column: &Column| match column.array.times() {
            _ if !columns.contains(&column.name) => Ok(column.clone()),
            Some(times) => {
                let changed = change(times)?;
                // Bounds may stand for all time, and then stay at its ends.
                if ![START, STOP].contains(&&*column.name) {
                    (0..changed.len())
                        .filter(|&row| column.array.is_valid(row))
                        .try_for_each(|row| within_range(changed[row]).map(drop))?;
                }
                Ok(column.with_array(Array::from_times(changed).with_nulls(column.array.nulls())))
            }
            None => bail!("column \"{}\" holds {}, not time", column.name, column.ty()),
        };
        Ok(arrange(frame.with_columns(frame.columns().iter().map(changed).collect::<Result<Vec<_>>>()?)))
    })
    .row_wise()
}

fn hour_selection(call: &Call) -> Result<Value> {
    let hour = |name| match call.get::<i64>(name)? {
        hour @ 0..24 => Ok(hour),
        hour => bail!("`{name}` must be an hour from 0 to 23, but it is {hour}"),
    };
    let (start, stop, zone) = (hour("start")?, hour("stop")?, call.get::<Zone>("location")?);
    let time_column: Name = call.or("timeColumn", TIME)?;
    let reads = [time_column.clone()];
    let run = Transform::per_frame(move |frame, _| {
        let (times, array) = frame.times(&time_column)?;
        let hours_in = |time: i64| (zone.to_local(time).div_euclid(HOUR) - start).rem_euclid(24);
        let inside =
            BooleanBuffer::collect_bool(times.len(), |row| hours_in(times[row]) <= (stop - start).rem_euclid(24));
        Ok(frame.filter(&(&inside & &array.validity())))
    });
    call.then(run.in_place(&reads, &[]).row_wise())
}

fn sample(call: &Call) -> Result<Value> {
    let step = positive(call, "n")?;
    let first = match usize::try_from(call.or::<i64>("pos", -1)?) {
        Ok(first) if first >= step => bail!("`pos` must be less than `n`, but it is {first}"),
        Ok(first) => first,
        Err(_) => fastrand::usize(..step),
    };
    let pick = move |frame: &Frame, skipped: usize| {
        frame.pick_rows(|rows, out| out.extend(rows.skip(skipped).step_by(step).map(|row| row as u32)))
    };
    let run =
        Transform::per_frame(move |frame, _| Ok(pick(frame, first))).long_table(CARRIES_STATE, move |pieces, _| {
            let mut skipped = first;
            map_pieces(pieces, move |piece| {
                let picked = pick(&piece, skipped).detached();
                skipped = skipped.saturating_add(picked.rows().saturating_mul(step)) - piece.rows();
                Ok(picked)
            })
        });
    call.then(run.in_place::<&str>([], []))
}
