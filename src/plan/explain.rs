//! Draws a plan as an indented tree or as a Graphviz graph.

use std::fmt::Write;
use std::time::Duration;

use bytesize::ByteSize;
use hashbrown::HashMap;

use super::{Limit, Node, NodeId, Op, Plan, Projection, StepParameter, Unwindow, Window, consumers, id, topological};
use crate::frame::{Names, TIME, VALUE};
use crate::time::{self, Interval};

/// What one node produced, and the time that it took by itself, summed over threads.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Measurement {
    pub tables: usize,
    pub rows: usize,
    pub time: Duration,
    /// How many of its partitions were too large for memory, and went through in chunks.
    pub large_partitions: usize,
    pub spilled_bytes: usize,
}

pub(crate) type Measurements = HashMap<NodeId, Measurement>;

/// Gives a node's physical strategy in a few words.
type Strategies<'a> = &'a dyn Fn(&Plan) -> String;

/// Each root above its inputs. A shared node is numbered and drawn once.
pub(crate) fn explain_text(roots: &[Plan], strategies: Strategies, measurements: Option<&Measurements>) -> String {
    let counts = consumers(roots);
    let mut numbers: HashMap<NodeId, usize> = HashMap::new();
    let mut text = String::new();
    let mut pending: Vec<_> = roots.iter().rev().map(|root| (root, String::new(), String::new())).collect();
    while let Some((node, lead, indent)) = pending.pop() {
        if let Some(number) = numbers.get(&id(node)) {
            _ = writeln!(text, "{lead}{} (see #{number})", name(node));
            continue;
        }
        text += &format!("{lead}{}", label(node, strategies, measurements));
        if counts[&id(node)] > 1 {
            numbers.insert(id(node), numbers.len() + 1);
            _ = write!(text, " (shared as #{})", numbers.len());
        }
        text.push('\n');
        for (position, input) in node.inputs.iter().enumerate().rev() {
            let (branch, rail) =
                if position + 1 == node.inputs.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            pending.push((input, format!("{indent}{branch}"), format!("{indent}{rail}")));
        }
    }
    text
}

pub(crate) fn explain_dot(roots: &[Plan], strategies: Strategies, measurements: Option<&Measurements>) -> String {
    let order = topological(roots);
    let numbers: HashMap<NodeId, usize> = order.iter().enumerate().map(|(number, node)| (id(node), number)).collect();
    let mut text = String::from("digraph plan {\n    node [shape=box];\n");
    for (number, node) in order.iter().enumerate() {
        let label = label(node, strategies, measurements).replace('\\', "\\\\").replace('"', "\\\"");
        _ = writeln!(text, "    n{number} [label=\"{label}\"];");
        node.inputs.iter().for_each(|input| _ = writeln!(text, "    n{} -> n{number};", numbers[&id(input)]));
    }
    text + "}\n"
}

fn label(node: &Plan, strategies: Strategies, measurements: Option<&Measurements>) -> String {
    let step = format!("{} {}", name(node), detail(&node.op)).trim_end().replace(char::is_control, " ");
    let mut label = format!("{step}  {{{}}}", strategies(node));
    if let Some(measured) = measurements.map(|all| all.get(&id(node)).copied().unwrap_or_default()) {
        let milliseconds = measured.time.as_secs_f64() * 1e3;
        _ = write!(label, "  [{} tables, {} rows, {milliseconds:.2} ms", measured.tables, measured.rows);
        if measured.large_partitions > 0 {
            _ = write!(label, ", {} partitions in chunks", measured.large_partitions);
        }
        if measured.spilled_bytes > 0 {
            _ = write!(label, ", {} spilled", ByteSize(measured.spilled_bytes as u64));
        }
        label.push(']');
    }
    label
}

fn name(node: &Node) -> String {
    let name = match &node.op {
        Op::Scan(_) => "Scan",
        Op::Range { .. } => "Range",
        Op::Filter(_) => "Filter",
        Op::Project(_) => "Project",
        Op::Map(_) => "Map",
        Op::Group(_) => "Group",
        Op::Sort(_) => "Sort",
        Op::TopK { .. } => "TopK",
        Op::Limit(_) => "Limit",
        Op::Window(_) => "Window",
        Op::Unwindow(_) => "Unwindow",
        Op::Aggregate(aggregate) if aggregate.window.is_some() => "WindowAggregate",
        Op::Aggregate(aggregate) if aggregate.group.is_some() => "GroupAggregate",
        Op::Aggregate(_) => "Aggregate",
        Op::OverTime(_) => "OverTime",
        Op::AcrossSeries(_) => "AcrossSeries",
        Op::Union => "Union",
        Op::MergeJoin(_) => "MergeJoin",
        Op::EquiJoin(_) => "EquiJoin",
        Op::Pivot(_) => "Pivot",
        Op::Yield(_) => "Yield",
        Op::Write(_) => "Write",
        Op::Remote(_) => "Remote",
        Op::Custom(_) => return format!("Transform {}", node.site.function),
    };
    name.to_string()
}

fn interval(interval: Interval) -> String {
    format!("[{}, {})", time::format(interval.start), time::format(interval.stop))
}

fn only_if(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

fn windows(window: &Window) -> String {
    format!("{}{}", window.windows, only_if(window.create_empty, ", with empty windows"))
}

fn stamp(unwindow: &Unwindow) -> String {
    format!("{} from {}", unwindow.time_target, unwindow.time_source)
}

/// A function of PromQL, with its other arguments if it has any.
fn promql_call(name: &str, parameters: &[StepParameter]) -> String {
    let arguments: Vec<String> = parameters.iter().map(|parameter| parameter.show(&["r"])).collect();
    if arguments.is_empty() { name.to_string() } else { format!("{name}({})", arguments.join(", ")) }
}

fn detail(op: &Op) -> String {
    match op {
        Op::Scan(scan) => {
            let range = scan.range.map(|range| format!(" in {}", interval(range)));
            let predicate = scan.predicate.as_ref().map(|predicate| format!(" where {}", predicate.show(&["r"])));
            let hint = scan.hint.as_ref().map(|hint| format!(", trying {}", hint.show(&["r"])));
            let skipped = [TIME, VALUE].into_iter().filter(|name| !scan.columns.contains(name));
            let parts =
                range.into_iter().chain(predicate).chain(hint).chain(skipped.map(|name| format!(", without {name}")));
            let demand = scan.demand.describe().map(|demand| format!(", {demand}"));
            let remote = scan.provider.describe_scan(scan).map(|remote| format!(", {remote}"));
            format!("{:?}{}", scan.bucket, parts.chain(demand).chain(remote).collect::<String>())
        }
        Op::Range { range, .. } => interval(*range),
        Op::Filter(filter) => filter.predicate.show(&["r"]) + only_if(filter.keep_empty, ", keeping empty tables"),
        Op::Project(Projection::Keep(names @ Names::Only(_))) => format!("keep {names}"),
        Op::Project(Projection::Keep(names)) => format!("drop {}", names.complement()),
        Op::Project(Projection::Rename(pairs)) => {
            format!(
                "rename {}",
                pairs.iter().map(|(from, to)| format!("{from} to {to}")).collect::<Vec<_>>().join(", ")
            )
        }
        Op::Project(Projection::Duplicate { column, to }) => format!("duplicate {column} as {to}"),
        Op::Project(Projection::Set { column, value }) => format!("set {column} to {value:?}"),
        Op::Map(record) => record.show(&["r"]),
        Op::Group(group) => format!("by {}", group.key),
        Op::Sort(sort) => {
            let (direction, proof) = (only_if(sort.descending, " descending"), only_if(sort.satisfied, " (satisfied)"));
            format!("by [{}]{direction}{proof}", sort.columns.join(", "))
        }
        Op::Limit(Limit { count, offset, from_end }) => {
            let skipping = format!(", skipping {offset}");
            format!("{} {count}{}", if *from_end { "last" } else { "first" }, only_if(*offset > 0, &skipping))
        }
        Op::TopK { sort, count, .. } => format!("{count} {}", detail(&Op::Sort(sort.clone()))),
        Op::Window(window) => windows(window),
        Op::Unwindow(unwindow) => stamp(unwindow),
        Op::Aggregate(aggregate) => {
            let group = aggregate.group.iter().map(|group| format!("by {}", group.key));
            let fused = group.chain(aggregate.window.iter().map(windows)).chain(aggregate.unwindow.iter().map(stamp));
            format!(
                "{}({}){}",
                aggregate.reducer.name(),
                aggregate.column,
                fused.map(|it| format!(", {it}")).collect::<String>()
            )
        }
        Op::OverTime(spec) => {
            let (call, range) =
                (promql_call(spec.function.name(), &spec.parameters), time::Duration::from_nanos(spec.range));
            format!("{call}, range: {range}, steps: {}", spec.steps.count())
        }
        Op::AcrossSeries(spec) => {
            format!("{} by {}", promql_call(spec.function.name(), spec.function.parameters()), spec.labels)
        }
        Op::Union => String::new(),
        Op::MergeJoin(join) => {
            let method = ["", "right ", "left ", "full "][usize::from(join.outer[0]) * 2 + usize::from(join.outer[1])];
            let pair = |(left, right)| if left == right { format!("{left}") } else { format!("{left} = {right}") };
            let on: Vec<String> = join.on[0].iter().zip(&join.on[1]).map(pair).collect();
            let asof = join.asof.map_or(String::new(), |asof| format!(" {asof}"));
            format!("{method}on [group key, {}{asof}] as {}", on.join(", "), join.combine.show(&["left", "right"]))
        }
        Op::EquiJoin(join) => format!("on [{}]", join.on.join(", ")),
        Op::Pivot(pivot) => {
            format!("[{}] into columns, by [{}]", pivot.column_key.join(", "), pivot.row_key.join(", "))
        }
        Op::Yield(name) => format!("{name:?}"),
        Op::Write(write) => format!("to {:?}", write.bucket),
        Op::Remote(remote) => format!("{:?}: {}", remote.bucket, remote.query.describe(&remote.demand)),
        Op::Custom(custom) => custom.detail.clone(),
    }
}
