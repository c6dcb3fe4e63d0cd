//! Follows a sub-plan from the keys of its scans to [classes of tables](TableClass), without reading any point.
//!
//! Invariant: after each step all keys differ, and the series of one table have the same tags and so share a shard.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::super::ids::SeriesId;
use super::class::{Combination, Input, TableClass, computed_column, fields_of, with_operands};
use crate::context::Context;
use crate::expr::{Expr, RowOp};
use crate::frame::{Cell, Column, FIELD, Frame, KeyEquality, Name, Ranks, Role, START, STOP, TIME, TableOrder, VALUE};
use crate::plan::{Join, Op, Pivot, Plan, Scan};
use crate::points::KeyGroup;

/// The most steps in a sub-plan, and the most fields that one table of a pivot may have.
const MOST_STEPS: usize = 64;
const MOST_FIELDS: usize = 4;

/// The scans of a sub-plan from left to right, if it has only steps of the kinds that can be pushed down.
pub(super) fn scans_of(plan: &Plan) -> Option<Vec<&Scan>> {
    let is_time = |names: &[Name]| matches!(names, [only] if &**only == TIME);
    let (mut scans, mut pending) = (Vec::new(), vec![plan]);
    for _ in 0..MOST_STEPS {
        let Some(node) = pending.pop() else { return Some(scans) };
        let is_known = match &node.op {
            Op::Scan(scan) => {
                scans.push(scan);
                scan.range.is_some()
            }
            Op::Filter(filter) => !filter.keep_empty,
            Op::Project(_) | Op::Map(_) => true,
            Op::Sort(sort) => !sort.descending && is_time(&sort.columns),
            Op::MergeJoin(join) => {
                join.asof.is_none() && join.outer == [false; 2] && join.on.iter().all(|on| is_time(on))
            }
            Op::Pivot(Pivot { row_key, column_key, value }) => {
                is_time(row_key) && matches!(&column_key[..], [only] if &**only == FIELD) && &**value == VALUE
            }
            _ => false,
        };
        is_known.then_some(())?;
        pending.extend(node.inputs.iter().rev());
    }
    None
}

/// The tables of a sub-plan. `listed` has the series of each of [`scans_of`] it, with their ids.
pub(super) fn derive(plan: &Plan, listed: &[(&[KeyGroup], &[SeriesId])], context: &Context) -> Option<Vec<TableClass>> {
    Deriver { listed, next_scan: 0, context }.classes(plan)
}

struct Deriver<'a> {
    listed: &'a [(&'a [KeyGroup], &'a [SeriesId])],
    next_scan: usize,
    context: &'a Context,
}

impl Deriver<'_> {
    fn classes(&mut self, plan: &Plan) -> Option<Vec<TableClass>> {
        let context = self.context;
        let mut inputs = plan.inputs.iter().map(|input| self.classes(input)).collect::<Option<Vec<_>>>()?;
        let mut each = |step: &dyn Fn(TableClass) -> Option<Vec<TableClass>>| {
            let stepped = inputs.remove(0).into_iter().map(|class| context.check().ok().and_then(|()| step(class)));
            Some(stepped.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect::<Vec<_>>())
        };
        let classes = match &plan.op {
            Op::Scan(scan) => {
                let (number, (groups, ids)) = (self.next_scan, self.listed[self.next_scan]);
                self.next_scan += 1;
                let classes = groups.iter().map(|group| TableClass::of_series(group, ids, number, scan.range));
                classes.map(|class| class.with_values_if(scan.columns.contains(VALUE))).collect()
            }
            Op::Filter(filter) => return each(&|class| class.filter(filter, context)),
            Op::Sort(_) => {
                return each(&|class| {
                    (class.has_own_times() && class.combination != Combination::Pivot).then(|| vec![class])
                });
            }
            Op::Project(projection) => each(&|class| class.project(projection))?,
            Op::Map(record) => each(&|class| class.map(record, context))?,
            Op::MergeJoin(spec) => join([&inputs[0], &inputs[1]], spec, context)?,
            Op::Pivot(_) => pivot(&inputs[0], plan.inputs[0].layout.tables)?,
            _ => return None,
        };
        Ranks::of_keys(classes.iter().map(|class| &class.frame), KeyEquality::Strict).all_distinct().then_some(classes)
    }
}

/// The class of each table of some classes, end to end, and its position there.
fn tables_in<'a>(classes: impl IntoIterator<Item = &'a TableClass>) -> Vec<(usize, u32)> {
    let tables = |(at, class): (usize, &TableClass)| (0..class.frame.tables() as u32).map(move |table| (at, table));
    classes.into_iter().enumerate().flat_map(tables).collect()
}

/// The one input of a class that is to meet others, with the class's filters.
fn as_input(class: &TableClass) -> Option<Input> {
    let is_plain = class.combination == Combination::None && class.has_own_times();
    is_plain.then(|| Input { filters: class.filters.clone(), ..class.inputs[0].clone() })
}

fn share_tags(inputs: &[Input]) -> bool {
    inputs.iter().all(|input| input.ids.iter().map(SeriesId::tags).eq(inputs[0].ids.iter().map(SeriesId::tags)))
}

/// An inner join on time. One that pairs no tables is left to Millrace, which explains why.
fn join([left, right]: [&[TableClass]; 2], spec: &Join, context: &Context) -> Option<Vec<TableClass>> {
    let both: Vec<&TableClass> = left.iter().chain(right).collect();
    let tables = tables_in(both.iter().copied());
    let mut pairs: BTreeMap<[usize; 2], [Vec<u32>; 2]> = BTreeMap::new();
    for members in Ranks::of_keys(both.iter().map(|class| &class.frame), spec.key_equality).buckets().iter() {
        match members.iter().map(|&member| tables[member as usize]).collect::<Vec<_>>()[..] {
            [] | [_] => {}
            [(a, in_a), (b, in_b)] if a < left.len() && b >= left.len() => {
                let [lefts, rights] = pairs.entry([a, b]).or_default();
                lefts.push(in_a);
                rights.push(in_b);
            }
            _ => return None,
        }
    }
    let mut classes = Vec::new();
    for ([a, b], [lefts, rights]) in pairs {
        classes.extend(join_classes(both[a].take(&lefts), &both[b].take(&rights), spec, context)?);
    }
    (!classes.is_empty()).then_some(classes)
}

/// Joins each table of `left` with the one at the same position in `right`.
fn join_classes(left: TableClass, right: &TableClass, spec: &Join, context: &Context) -> Option<Vec<TableClass>> {
    let inputs = Some(vec![as_input(&left)?, as_input(right)?]).filter(|inputs| share_tags(inputs))?;
    // The right's columns stand beside the left's, under names that no other has.
    let renamed = |name: &Name| Name::from(format!("\0{name}"));
    let mut fields = fields_of(&spec.combine, &[&left.frame, &right.frame])?;
    for (_, value) in &mut fields {
        *value =
            with_columns(value, &|side, name| Expr::column(0, &if side == 0 { name.clone() } else { renamed(name) }))?;
    }
    let mut both = TableClass { inputs, filters: Vec::new(), combination: Combination::Join, ..left };
    for column in right.frame.columns() {
        let column = match right.formula(&column.name) {
            Some(formula) => {
                both.formulas.push(with_columns(formula, &|_, name| Expr::column(usize::from(&**name != TIME), name))?);
                computed_column(renamed(&column.name), both.formulas.len() - 1, right.frame.tables())
            }
            None => column.unkeyed().renamed(renamed(&column.name)),
        };
        both.frame = both.frame.with_column(column);
    }
    let keyed = |(class, columns): (TableClass, Vec<Column>)| {
        let mut joined = class.frame.with_columns(columns);
        for key in class.frame.keys() {
            let is_kept = match joined.column(&key.name) {
                Some(made) => made.role != Role::Row && made.array.cells().eq(key.array.cells()),
                None => [START, STOP].contains(&&*key.name),
            };
            joined = is_kept.then(|| joined.with_column(key.clone()))?;
        }
        Some(TableClass { frame: joined.sorted_by_name(), ..class })
    };
    both.compute(&fields, context)?.into_iter().map(keyed).collect()
}

/// The same expression on the columns that `change` gives for each input and name.
fn with_columns(expr: &Arc<Expr>, change: &dyn Fn(usize, &Name) -> Arc<Expr>) -> Option<Arc<Expr>> {
    match &expr.kind {
        RowOp::Column(input, name) => Some(change(*input, name)),
        _ => with_operands(expr, &|operand| with_columns(operand, change)),
    }
}

/// A pivot of fields into columns, by time. `order` is that of the tables that it reads.
fn pivot(classes: &[TableClass], order: TableOrder) -> Option<Vec<TableClass>> {
    let frames: Vec<Frame> = classes.iter().map(|class| class.frame.clone()).collect();
    let kept: Vec<Frame> = frames.iter().map(|frame| frame.clone().retain_columns(|it| &*it.name != FIELD)).collect();
    let (tables, former) = (tables_in(classes), order.rank(&frames).ids);
    // For the classes and names of a table's fields, the tables that have each.
    let mut alike: BTreeMap<Vec<(usize, &str)>, Vec<Vec<u32>>> = BTreeMap::new();
    for members in Ranks::of_keys(&kept, KeyEquality::Strict).buckets().iter().filter(|it| !it.is_empty()) {
        let mut members = Some(members.to_vec()).filter(|members| members.len() <= MOST_FIELDS)?;
        members.sort_by_key(|&member| former[member as usize]);
        let field = |&member: &u32| {
            let (class, table) = tables[member as usize];
            let Cell::Str(name) = frames[class].key(FIELD)?.array.cell(table as usize) else { return None };
            Some((class, name))
        };
        let fields = members.iter().map(field).collect::<Option<_>>()?;
        let lists = alike.entry(fields).or_insert_with(|| vec![Vec::new(); members.len()]);
        lists.iter_mut().zip(&members).for_each(|(list, &member)| list.push(tables[member as usize].1));
    }
    let pivoted = |(fields, lists): (Vec<(usize, &str)>, Vec<Vec<u32>>)| {
        let member = |(&(class, name), tables): (&(usize, &str), &Vec<u32>)| (classes[class].take(tables), name.into());
        pivot_classes(&fields.iter().zip(&lists).map(member).collect::<Vec<_>>())
    };
    alike.into_iter().map(pivoted).collect()
}

/// Makes one table of those at the same position in each class, whose values go to the named column.
fn pivot_classes(members: &[(TableClass, Name)]) -> Option<TableClass> {
    let (first, tables) = (&members[0].0.frame, members[0].0.frame.tables());
    let carried = first.clone().retain_columns(|it| &*it.name == TIME || it.is_key() && &*it.name != FIELD);
    let mut frame = carried.with_column(computed_column(TIME, 0, tables));
    let (mut formulas, mut inputs) = (vec![Expr::column(0, &TIME.into())], Vec::new());
    for (class, name) in members {
        if frame.column(name).is_some() || !class.formula(VALUE)?.is_column(0, VALUE) {
            return None;
        }
        frame = frame.with_column(computed_column(name.clone(), formulas.len(), tables));
        formulas.push(Expr::column(inputs.len(), &VALUE.into()));
        inputs.push(as_input(class)?);
    }
    let inputs = Some(inputs).filter(|inputs| share_tags(inputs))?;
    Some(TableClass { frame, formulas, filters: Vec::new(), inputs, combination: Combination::Pivot })
}
