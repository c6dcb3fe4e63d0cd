//! A view's query, compiled over all time, and run for one part of its output.

use std::sync::Arc;

use arrow::buffer::BooleanBuffer;

use super::reach::{Shortfall, side_effect};
use super::{View, ViewPart, ViewReach};
use crate::context::{Context, with_deep_stack};
use crate::diagnostic::{Error, ErrorKind, FileId, Result, invalid};
use crate::engine::{Engine, Program, RunReport, Session, collect};
use crate::eval::{EffectfulCall, LANGUAGE_REVISION, Permissions};
use crate::expr::Expr;
use crate::flux::ast;
use crate::frame::{Array, Cell, Column, FIELD, Frame, MEASUREMENT, START, STOP, TIME, Type, VALUE};
use crate::plan::{Op, Plan, Rules, Scan, rebuild, topological};
use crate::points::{Batch, Shape};
use crate::provider::{Provider, ScanRequest, SeriesSet};
use crate::store::{Snapshot, Store, public_name};
use crate::time::Interval;
use crate::value::{Effects, Record, Value};

/// A view's compiled script.
pub(crate) struct ViewQuery {
    name: String,
    program: Program,
    pub reach: ViewReach,
}

/// Whether a stored view can be kept up to date.
pub(crate) enum Maintenance {
    Possible(Box<ViewQuery>),
    /// An earlier version accepted what is refused now. The view reads as its stored rows, and the error says why.
    Stopped(Error),
}

impl Maintenance {
    /// Compiles a stored view's query, and checks it as a new one would be.
    pub(crate) fn of(view: &View, store: &Store, snapshot: &Snapshot, context: &Context) -> Result<Maintenance> {
        let checked = ViewQuery::of(view, store, context)
            .and_then(|query| require_retention(&view.sources, &query.reach, snapshot).map(|()| query));
        match checked {
            Ok(query) => Ok(Maintenance::Possible(Box::new(query))),
            Err(error) if error.kind.may_pass() => Err(error),
            Err(error) => {
                let name = public_name(&view.name);
                let way_out = format!(
                    "it reads as its stored rows: `millrace view detach {name}` keeps them as a plain bucket, \
                     and `view delete` removes them"
                );
                Ok(Maintenance::Stopped(
                    error.context(format!("the view \"{name}\" is not kept up to date")).help(way_out),
                ))
            }
        }
    }
}

impl ViewQuery {
    /// Checks a new view's script. Errors point into `session`'s sources.
    pub(crate) fn define(
        session: &mut Session,
        name: &str,
        file: FileId,
        script: &str,
        snapshot: &Snapshot,
    ) -> Result<View> {
        let syntax = crate::flux::parse(script, file)?;
        let program = compile(session.engine.store(), session.engine.resources.clone(), &syntax)?;
        let root = [only_root(&program)?.clone()];
        let mut sources = Vec::new();
        for node in topological(&root) {
            if let Op::Scan(scan) = &node.op {
                let source = session.catalog().require_stored(snapshot, &scan.bucket);
                sources.push(source.map_err(|error| error.at(node.site.span))?.name);
            }
        }
        sources.sort();
        sources.dedup();
        let views = sources.iter().filter_map(|source| View::find(snapshot, source).transpose());
        let views = views.collect::<Result<Vec<_>>>()?;
        let reach =
            ViewReach::of(&root[0], &|source| views.iter().any(|view| view.name == source && view.stamped_at_end))?;
        require_retention(&sources, &reach, snapshot)?;
        let (name, script, stamped_at_end) = (name.to_string(), script.to_string(), reach.stamped_at_end);
        Ok(View {
            name,
            script,
            sources,
            stamped_at_end,
            sequence: snapshot.sequence(),
            pending: Vec::new(),
            unfilled: Some(i64::MIN),
            revision: LANGUAGE_REVISION,
        })
    }

    /// Compiles a stored view's script.
    fn of(view: &View, store: &Store, context: &Context) -> Result<ViewQuery> {
        with_deep_stack(|| {
            let syntax = crate::flux::parse(&view.script, FileId::HIDDEN)?;
            let program = compile(store, context.resources().clone(), &syntax)?;
            Ok(ViewQuery {
                name: public_name(&view.name).into(),
                reach: ViewReach::of(only_root(&program)?, &|_| false)?,
                program,
            })
        })
    }

    /// Checks it again, given which of its sources stamp their windows with the end.
    pub(crate) fn reach_given(&self, stamped_at_end: &dyn Fn(&str) -> bool) -> Result<ViewReach> {
        with_deep_stack(|| ViewReach::of(only_root(&self.program)?, stamped_at_end))
    }

    /// The points of one part of the view, from the snapshot that `context` reads.
    pub(crate) fn compute(&self, part: &ViewPart, context: &Context) -> Result<Batch> {
        let frames = self.run(&part.clone().through(&self.reach), context).or_else(|error| match error.kind {
            // A column that a pivot makes elsewhere may be missing from this part alone.
            ErrorKind::Invalid => self.run(&ViewPart::of_all_series(Interval::ALL), context),
            _ => Err(error),
        });
        let (request, mut batch) = (part.request(context), Batch::default());
        let mut add = |frame: &Frame| {
            let accepted = request.select(frame)?;
            let frame = frame.filter_tables(|table| accepted.value(table) && !frame.range(table).is_empty());
            if frame.tables() == 0 {
                return Ok(());
            }
            let (times, array) = frame.times(TIME)?;
            let inside = BooleanBuffer::collect_bool(times.len(), |row| part.range().contains(times[row]));
            self.add_points(&frame.filter(&(&inside & &array.validity())), &mut batch, context)
        };
        let added = frames.and_then(|frames| frames.iter().try_for_each(&mut add));
        added.map(|()| batch).map_err(|error| error.context(format!("view \"{}\"", self.name)))
    }

    /// Runs the plan as if its sources held only `input`.
    fn run(&self, input: &ViewPart, context: &Context) -> Result<Vec<Frame>> {
        with_deep_stack(|| {
            let narrowed = rebuild(std::slice::from_ref(only_root(&self.program)?), |_, node| {
                let Op::Scan(scan) = &node.op else { return node };
                let provider = Arc::new(Narrowed { whole: scan.provider.clone(), part: input.clone() });
                node.replace(Op::Scan(Scan { provider, ..scan.clone() }), Vec::new())
            });
            collect(&narrowed[0], &Rules::default(), RunReport::Nothing, context)
        })
    }

    /// The key becomes tags, and `_field` and `_value`, or else the other columns, become fields.
    fn add_points(&self, frame: &Frame, batch: &mut Batch, context: &Context) -> Result<()> {
        let constant = |name: &str, text: &str| {
            Column::constant(name, Array::constant(Type::Str, Cell::Str(text), frame.tables()))
        };
        // `join()` adds a suffix to the bounds of each side.
        let is_bound =
            |it: &Column| it.ty() == Type::Time && [START, STOP].iter().any(|bound| it.name.starts_with(bound));
        let is_plain = |column: &&Column| ![MEASUREMENT, FIELD, TIME].contains(&&*column.name) && !is_bound(column);
        let fields: Vec<(Column, &Column)> = match frame.column(FIELD).zip(frame.column(VALUE)) {
            Some((field, value)) => vec![(field.clone(), value)],
            None => frame
                .columns()
                .iter()
                .filter(is_plain)
                .filter(|it| !it.is_key())
                .map(|it| (constant(FIELD, &it.name), it))
                .collect(),
        };
        let as_tag = |key: &Column| {
            let texts: Vec<String> = key.array.cells().map(|cell| cell.to_string()).collect();
            key.with_array(Array::from_strs(texts.iter().map(String::as_str)))
        };
        let tags: Vec<Column> = frame.keys().filter(is_plain).map(as_tag).collect();
        let measurement = frame.column(MEASUREMENT).cloned().unwrap_or_else(|| constant(MEASUREMENT, &self.name));
        context.reserve_cells(frame.rows(), 3 * fields.len())?;
        for (field, value) in fields {
            let columns = [measurement.clone(), frame.require(TIME)?.clone(), field, value.clone()];
            let points =
                frame.with_columns(columns.into_iter().chain(tags.clone())).filter(&frame.expand(value).validity());
            let points = points.without_empty_tables();
            if let ([measurement, time, field, value, tags @ ..], 1..) = (points.columns(), points.rows()) {
                let (measurement, time, fields) =
                    (measurement.clone(), time.clone(), vec![(field.clone(), value.clone())]);
                batch
                    .add_rows(&points, &Shape { measurement, time, tags: tags.to_vec(), fields, finite_only: false })?;
            }
        }
        Ok(())
    }
}

/// Refuses sources that do not keep points for as long as the longest window.
fn require_retention(sources: &[String], reach: &ViewReach, snapshot: &Snapshot) -> Result<()> {
    for source in sources {
        if let Some(Shortfall { kept, window }) = reach.shortfall(snapshot.require(source)?.retention) {
            return Err(invalid!(
                "\"{source}\" keeps points for {kept}, so a window of {window} would never be complete"
            )
            .help("make a view with shorter windows, and a view of that one"));
        }
    }
    Ok(())
}

/// Compiles against the store alone. Any effect is refused, since the view would not notice what changes its outcome.
fn compile(store: &Store, resources: crate::context::Resources, script: &ast::File) -> Result<Program> {
    let mut engine = Engine::assemble(resources, super::open);
    engine.set_store(store.clone());
    let mut session = engine.session();
    session.permissions = Permissions { files: false, network: false, secrets: false, writes: false, dry_run: true };
    session.evaluator.refuse_effects();
    let all_time = [("timeRangeStart", Value::Time(i64::MIN + 1)), ("timeRangeStop", Value::Time(i64::MAX))];
    session.define("v", Record::from_iter(all_time).into());
    let program = session.compile_syntax(script);
    // The record is asked, rather than the error, because a script can catch errors.
    session.evaluator.effectful_calls().first().map_or(program, |call| Err(refusal(call).at(call.site.span)))
}

fn refusal(&EffectfulCall { effects, site }: &EffectfulCall) -> Error {
    if effects.contains(Effects::READS) {
        invalid!("a view cannot look values up, since it would not notice when they change")
            .help("use a join, or a task")
    } else if effects.contains(Effects::WRITES) {
        side_effect(site.function)
    } else if effects.intersects(Effects::NETWORK | Effects::FILES | Effects::SECRETS) {
        invalid!("a view cannot use the network, files or secrets").help("use a task")
    } else {
        invalid!("a view cannot depend on the current time")
            .help("use `range(start: v.timeRangeStart, stop: v.timeRangeStop)`; for work tied to the clock, use a task")
    }
}

fn only_root(program: &Program) -> Result<&Plan> {
    match program.roots() {
        [only] => Ok(&only.plan),
        [] => Err(invalid!("a view's script must end with a stream of tables")),
        [_, second, ..] => {
            Err(invalid!("a view has one result").at(second.plan.site.span).help("`union` them, or make two views"))
        }
    }
}

/// A bucket that holds only one part of another.
struct Narrowed {
    whole: Arc<dyn Provider>,
    part: ViewPart,
}

impl Provider for Narrowed {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        let predicate = Expr::all(self.part.predicate().into_iter().chain(request.predicate.clone()));
        let range = request.range.intersect(self.part.range());
        // A part may span a change of type that none of the view's windows does, and must not stop the view for good.
        let request = ScanRequest { range, predicate, widens_numbers: true, ..request.clone() };
        let series = self.whole.clone().scan(&request)?;
        Ok(Arc::new(NarrowedSeries { series, range }))
    }
}

struct NarrowedSeries {
    series: Arc<dyn SeriesSet>,
    range: Interval,
}

impl SeriesSet for NarrowedSeries {
    fn keys(&self) -> &[Frame] {
        self.series.keys()
    }

    fn size(&self, series: u32) -> (usize, Interval) {
        self.series.size(series)
    }

    fn row_bytes(&self, series: u32) -> usize {
        self.series.row_bytes(series)
    }

    fn read(&self, series: &[u32], range: Interval) -> Result<Vec<Frame>> {
        self.series.read(series, range.intersect(self.range))
    }
}
