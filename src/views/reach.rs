//! Decides whether a plan can be kept up to date part by part, and says what to change if it cannot.

use hashbrown::HashMap;

use crate::diagnostic::{Error, Result, invalid};
use crate::frame::{FIELD, Names, TIME};
use crate::plan::{AsOf, Filter, Join, NodeId, Op, Plan, TimeReach, Window, id, topological};
use crate::time::Duration;

/// How far, in time and across series, one point of a source can change a view's rows.
pub(crate) struct ViewReach {
    /// A row depends only on input at most this far from its `_time`.
    pub time: i64,
    /// How far before its `_time` that input can begin.
    pub behind: i64,
    /// It depends only on series that agree with it in these tags.
    pub tags: Names,
    /// Whether rows carry the end of their window.
    pub stamped_at_end: bool,
    /// The longest stretch of input that one row needs, such as a window.
    widest: i64,
}

/// A retention period that is too short for a view's windows ever to be complete.
pub(crate) struct Shortfall {
    pub kept: Duration,
    pub window: Duration,
}

impl ViewReach {
    /// Refuses a plan that cannot be kept up to date part by part. `stamped_at_end` tells that of a source.
    pub(crate) fn of(root: &Plan, stamped_at_end: &dyn Fn(&str) -> bool) -> Result<ViewReach> {
        let mut reaches: HashMap<NodeId, TimeReach> = HashMap::new();
        let mut tags = Names::except([FIELD]);
        for node in topological(std::slice::from_ref(root)) {
            let inputs: Vec<&TimeReach> = node.inputs.iter().map(|input| &reaches[&id(input)]).collect();
            let reach = check_step(node, &inputs, stamped_at_end).map_err(|error| error.at(node.site.span))?;
            tags = tags.intersect(&node.op.key_change().stable);
            reaches.insert(id(node), reach);
        }
        let reach = &reaches[&id(root)];
        let Some(time) = reach.column(TIME) else {
            return Err(invalid!("a view's rows need a `_time` that follows from the times of their input")
                .at(root.site.span)
                .help("keep `_time`; after `window`, add `|> duplicate(column: \"_start\", as: \"_time\")`"));
        };
        let stamped_at_end = time.ends_of.is_some();
        Ok(ViewReach { time: reach.distance, behind: time.behind, tags, stamped_at_end, widest: reach.widest })
    }

    /// What a source with this retention period would lack. It must keep points for as long as the longest window.
    pub(crate) fn shortfall(&self, retention: Option<i64>) -> Option<Shortfall> {
        let kept = retention.filter(|kept| *kept < self.widest)?;
        Some(Shortfall { kept: Duration::from_nanos(kept), window: Duration::from_nanos(self.widest) })
    }
}

/// The refusal of a call that writes or posts.
pub(super) fn side_effect(function: &str) -> Error {
    invalid!("a view cannot have side effects").help(format!("remove `{function}`: the view stores its result"))
}

/// The reach of one step's output, unless a view may not have the step.
fn check_step(node: &Plan, inputs: &[&TimeReach], stamped_at_end: &dyn Fn(&str) -> bool) -> Result<TimeReach> {
    let function = node.site.function;
    match &node.op {
        op if op.has_effect() => Err(side_effect(function)),
        Op::Scan(scan) => {
            let ends_of = stamped_at_end(&scan.bucket).then(|| format!("the view \"{}\"", scan.bucket).into());
            Ok(TimeReach::of_bucket(ends_of))
        }
        _ if inputs.is_empty() => {
            Err(invalid!("a view can read only buckets in the store")
                .help("write these rows to a bucket, and use `from`"))
        }
        Op::Filter(Filter { keep_empty: true, .. }) => {
            Err(invalid!("a view cannot keep empty tables").help("remove `onEmpty: \"keep\"`"))
        }
        op => {
            if let Op::Window(window) = op {
                check_window(window, inputs[0])?;
            }
            TimeReach::after(op, inputs).ok_or_else(|| unbounded(op, function))
        }
    }
}

fn check_window(window: &Window, input: &TimeReach) -> Result<()> {
    if window.create_empty {
        return Err(invalid!("a view covers all time, so it cannot have a row for every empty window")
            .help("add `createEmpty: false`"));
    }
    let time = input.column(&window.time_column).filter(|_| !window.windows.is_infinite());
    let Some(source) = time.and_then(|time| time.ends_of.as_ref()) else { return Ok(()) };
    let error = invalid!(
        "{source} stamps each window with its end, so windowing it again would move the last window of each period \
         into the next"
    );
    Err(error.help(format!("give `aggregateWindow` in {source} `timeSrc: \"_start\"`")))
}

fn unbounded(op: &Op, function: &str) -> Error {
    if let Op::MergeJoin(Join { asof: Some(AsOf { tolerance: None, .. }), .. }) = op {
        return invalid!(
            "without a tolerance, one late point could change any amount of an as-of join, so a view cannot keep it \
             up to date"
        )
        .help("say how far apart partners may be, as in `tolerance: 5m`");
    }
    invalid!("one late point could change any amount of what `{function}` gives, so a view cannot keep it up to date").help(
        "use it inside `aggregateWindow`, after `window` or `group(columns: [\"_time\"])`, or on reading; or use a task",
    )
}
