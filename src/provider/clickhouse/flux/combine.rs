//! Turns the relations of a class's inputs into those of its rows, by joining them on each shard.
//!
//! Invariant: the series of one relation differ in `tags_high`, so that and the time are enough to match rows.

use std::sync::Arc;

use super::super::relation::Relation;
use super::super::sql::list;
use super::class::{Combination, TableClass};
use super::term::{ALWAYS, Bindings, NEVER, Term, and, not, or, zero};
use crate::expr::Expr;
use crate::frame::{Type, VALUE};
use crate::plan::Reducer;

/// The most series that a join lists in order to match rows by one number.
const MOST_NUMBERED_SERIES: usize = 512;

/// Rows with a time and some values. The relation's own value is not looked at.
pub(super) struct ComputedRows {
    pub relation: Relation,
    pub columns: Vec<Term>,
}

/// The rows that one input has, and no earlier one.
struct Branch {
    input: usize,
    /// The inputs that are joined to it, for their values or to see that they have no such row.
    joined: Vec<usize>,
}

/// How the rows of a class's tables are computed.
pub(super) struct Recipe<'a> {
    class: &'a TableClass,
    outputs: &'a [Arc<Expr>],
    branches: Vec<Branch>,
}

impl<'a> Recipe<'a> {
    /// `reducer` is that of an aggregate of the first output, if nothing else reads the rows.
    pub(super) fn new(class: &'a TableClass, outputs: &'a [Arc<Expr>], reducer: Option<&Reducer>) -> Option<Self> {
        let branches = match class.combination {
            Combination::Pivot => pivot_branches(class, outputs, reducer)?,
            _ => vec![Branch { input: 0, joined: (1..class.inputs.len()).collect() }],
        };
        Some(Recipe { class, outputs, branches })
    }

    /// Whether ClickHouse holds the rows of an input in memory, given relations like those of all inputs.
    pub(super) fn holds(&self, input: usize, relations: &[Relation]) -> bool {
        self.gathers_all(relations) || self.branches.iter().any(|branch| branch.joined.contains(&input))
    }

    /// Of several values for one cell of a pivot the last wins, which only an aggregate can find.
    fn gathers_all(&self, relations: &[Relation]) -> bool {
        self.class.combination == Combination::Pivot && relations.iter().any(|it| !it.tie_breakers.is_empty())
    }

    /// Sets of rows that together are those of the tables, given a relation for each input.
    /// All know a table by the id of its first input.
    pub(super) fn rows(&self, mut relations: Vec<Relation>) -> Option<Vec<ComputedRows>> {
        for (relation, input) in relations.iter_mut().zip(&self.class.inputs) {
            let bindings = Bindings { time: &relation.time, values: &[Term::of(relation)] };
            relation.filter = narrowed(&relation.filter, &bindings.all_hold(&input.filters)?);
        }
        let first = &relations[0];
        let field = format!("toUInt64({})", first.series.first()?.field.0);
        if self.gathers_all(&relations) {
            let all: Vec<usize> = (0..relations.len()).collect();
            let relation = Relation {
                from: format!("({})", gathered(&relations, &all, |relation| Some(&relation.from))?),
                filter: ALWAYS.into(),
                field,
                tags_high: "_m_tags".into(),
                time: "_m_at".into(),
                tie_breakers: Vec::new(),
                ..first.clone()
            };
            let values: Vec<Term> = all.iter().map(|&input| joined_value(input, relations[input].ty)).collect();
            return Some(vec![self.computed(relation, &values)?]);
        }
        let rows = |branch: &Branch| {
            let (mut relation, values) = self.joined(branch, &relations)?;
            if branch.input > 0 {
                relation = Relation { field: field.clone(), series: first.series.clone(), ..relation };
            }
            self.computed(relation, &values)
        };
        self.branches.iter().map(rows).collect()
    }

    /// The relation of a branch, and the value of each input in it.
    fn joined(&self, branch: &Branch, relations: &[Relation]) -> Option<(Relation, Vec<Term>)> {
        let mut own = relations[branch.input].clone();
        let mut values: Vec<Term> = relations.iter().map(|relation| Term::null(Some(relation.ty))).collect();
        values[branch.input] = Term::of(&own);
        if branch.joined.is_empty() {
            return Some((own, values));
        }
        let (kind, right) = if self.class.combination == Combination::Join {
            let right = &relations[1];
            let ties = right.tie_breakers.iter().enumerate();
            let named: String = ties.clone().map(|(at, tie)| format!(", {tie} AS _m_order{at}")).collect();
            own.tie_breakers.extend(ties.map(|(at, _)| format!("_m_order{at}")));
            let Term { ty, value, is_null } = Term::of(right);
            let state = if is_null == NEVER { String::new() } else { format!(", {is_null} AS _m_none") };
            values[1] =
                Term { ty, value: "_m_x1".into(), is_null: if is_null == NEVER { is_null } else { "_m_none".into() } };
            let select = format!(
                "SELECT {} AS _m_tags, {} AS _m_at, {value} AS _m_x1{state}{named} FROM {} WHERE {}",
                right.tags_high,
                right.time,
                right.shard_from.as_ref()?,
                right.filter
            );
            (if own.tie_breakers.is_empty() { "ANY INNER" } else { "ALL INNER" }, select)
        } else {
            for &input in &branch.joined {
                if input < branch.input {
                    own.filter += &format!(" AND _m_s{input} = 0");
                } else {
                    values[input] = joined_value(input, relations[input].ty);
                }
            }
            ("ANY LEFT", gathered(relations, &branch.joined, |relation| relation.shard_from.as_ref())?)
        };
        own.from = format!("{} {kind} JOIN {}", own.from, matched(&own, &right));
        Some((own, values))
    }

    fn computed(&self, mut relation: Relation, values: &[Term]) -> Option<ComputedRows> {
        let bindings = Bindings { time: &relation.time, values };
        let columns = self.outputs.iter().map(|output| bindings.term(output)).collect::<Option<_>>()?;
        relation.filter = narrowed(&relation.filter, &bindings.all_hold(&self.class.filters)?);
        Some(ComputedRows { relation, columns })
    }
}

/// What follows `JOIN` to match the rows of `own` with those of the query `right`, by `_m_tags` and `_m_at`.
///
/// One number hashes quicker than two. Each tag set gets a stretch of the numbers for its times, if they all fit.
fn matched(own: &Relation, right: &str) -> String {
    let Relation { tags_high, time, series, range, .. } = own;
    let (count, length) = (series.len() as u64, range.stop.abs_diff(range.start));
    if series.len() > MOST_NUMBERED_SERIES || length.checked_mul(count + 1).is_none() {
        return format!("({right}) AS _m_right ON {tags_high} = _m_tags AND {time} = _m_at");
    }
    // A series that has appeared since the listing gets the last stretch, which the right side leaves empty.
    // The last pair makes both arrays as wide as the other arguments.
    let (tags, rest) = (list(series.iter().map(|id| id.tags_high)), count * length);
    let starts = list((0..count).map(|at| at * length));
    let start = |of: &str| format!("transform({of}, [{tags}, {0}], [{starts}, {0}], toUInt64({rest}))", u64::MAX);
    format!(
        "(SELECT *, toUInt64(_m_at) + ({} AS _m_start) AS _m_key FROM ({right}) WHERE _m_start != {rest}) AS _m_right \
         ON toUInt64({time}) + {} = _m_key",
        start("_m_tags"),
        start(tags_high)
    )
}

fn narrowed(filter: &str, condition: &str) -> String {
    if condition == ALWAYS { filter.into() } else { format!("{filter} AND {condition}") }
}

/// The value of an input in what [`gathered`] gives.
fn joined_value(input: usize, ty: Type) -> Term {
    Term { ty: Some(ty), value: format!("_m_x{input}"), is_null: format!("(_m_s{input} != 1)") }
}

/// A `SELECT` with a row for each tag set and time of some inputs. It has each one's last value there, and a state that
/// is 0 without a row, 1 for a value and 2 for a null.
fn gathered(relations: &[Relation], inputs: &[usize], table: fn(&Relation) -> Option<&String>) -> Option<String> {
    let is_alone = inputs.len() == 1;
    let [value_name, state_name] = if is_alone { ["_m_x", "_m_s"] } else { ["_m_own_x", "_m_own_s"] };
    let select = |&input: &usize| {
        let relation = &relations[input];
        let Term { value, is_null, .. } = Term::of(relation);
        let (mut own, mut grouping) = ([value, format!("materialize(toUInt8(1 + {is_null}))")], "");
        if !relation.tie_breakers.is_empty() {
            own = own.map(|column| format!("argMax({column}, ({}))", list(&relation.tie_breakers)));
            grouping = " GROUP BY _m_tags, _m_at";
        }
        let columns = inputs.iter().map(|&other| {
            let absent = [Some(relations[other].ty), None].map(|ty| format!("materialize({})", zero(ty)));
            let [value, state] = if other == input { &own } else { &absent };
            format!("{value} AS {value_name}{other}, {state} AS {state_name}{other}")
        });
        let (Relation { tags_high, time, filter, .. }, from) = (relation, table(relation)?);
        let columns = list(columns);
        Some(format!("SELECT {tags_high} AS _m_tags, {time} AS _m_at, {columns} FROM {from} WHERE {filter}{grouping}"))
    };
    let all = inputs.iter().map(select).collect::<Option<Vec<_>>>()?.join(" UNION ALL ");
    if is_alone {
        return Some(all);
    }
    let columns =
        |n| format!("anyIf({value_name}{n}, {state_name}{n} != 0) AS _m_x{n}, max({state_name}{n}) AS _m_s{n}");
    Some(format!("SELECT _m_tags, _m_at, {} FROM ({all}) GROUP BY _m_tags, _m_at", list(inputs.iter().map(columns))))
}

/// The branches of a pivot that may have rows, if the steps after it get the same from them in time order.
fn pivot_branches(class: &TableClass, outputs: &[Arc<Expr>], reducer: Option<&Reducer>) -> Option<Vec<Branch>> {
    let (samples, count) = (class.samples(), class.inputs.len());
    // The condition for a row and its outputs, where the inputs that are not `present` are as `absent` says.
    let translated = |present: &dyn Fn(usize) -> bool, absent: fn(Option<Type>) -> Term| {
        let value = |input: usize| if present(input) { samples[input].clone() } else { absent(samples[input].ty) };
        let bindings = Bindings { time: "t", values: &(0..count).map(value).collect::<Vec<_>>() };
        let columns: Option<Vec<Term>> = outputs.iter().map(|output| bindings.term(output)).collect();
        Some((bindings.all_hold(&class.filters)?, columns?))
    };
    // A field without points in the range makes no column, which must not show.
    for subset in 1..1usize << count {
        let (passes, columns) = translated(&|input| subset >> input & 1 == 1, |_| Term::null(None))?;
        if passes != NEVER && columns.iter().any(|column| column.ty.is_none()) {
            return None;
        }
    }
    let is_read = |input: usize| outputs.iter().chain(&class.filters).any(|it| it.reads(input).contains(VALUE));
    let (mut branches, mut with_values) = (Vec::new(), 0);
    for input in 0..count {
        let (passes, columns) = translated(&|other| other >= input, Term::null)?;
        if passes == NEVER {
            continue;
        }
        let has_values = columns.iter().fold(NEVER.into(), |any: String, column| or(&any, &not(&column.is_null)));
        with_values += usize::from(has_values != NEVER);
        // A null only shows that its window has a row, so it does no harm to give one for a row that has a value.
        let skips_nulls = reducer.is_some_and(|reducer| !matches!(reducer, Reducer::Count));
        let needs_others = !skips_nulls || and(&passes, &not(&has_values)) != ALWAYS;
        let joined = (0..count).filter(|&other| needs_others && (other < input || other > input && is_read(other)));
        branches.push(Branch { input, joined: joined.collect() });
    }
    let ignores_order = reducer.is_some_and(|reducer| reducer.adds_up() || with_values <= 1 && outputs.len() == 1);
    (branches.len() <= 1 || ignores_order).then_some(branches)
}
