//! Plans the statements that give what is demanded of some classes of tables.
//!
//! Invariant: the series of one statement have different short ids, and each table's rows come from one statement, or
//! from several that follow each other in time.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashSet;

use super::super::fetch::{MOST_COLUMNS, RowSelect};
use super::super::ids::SeriesId;
use super::super::relation::Relation;
use super::super::series::TableShape;
use super::super::sql::LISTED_IDS;
use super::class::{Combination, Input, TableClass};
use super::combine::{ComputedRows, Recipe};
use super::merges::{MAPPED_SERIES, Merges, mixes};
use super::select::Select;
use super::slices::Slice;
use super::term::{Bindings, Term};
use crate::diagnostic::Result;
use crate::expr::Expr;
use crate::frame::{Name, Role, TIME, Type, VALUE};
use crate::plan::Reducer;
use crate::provider::{Demand, Edge, Merge};
use crate::time::Interval;

/// Gives the rows of some series in a range.
pub(super) type RowsOf<'a> = dyn Fn(&[SeriesId], Interval) -> Vec<Relation> + 'a;

/// The points of the scans that classes come from.
pub(super) trait ScannedPoints {
    /// The times that all the scans may have.
    fn range(&self) -> Interval;

    /// As [`super::super::source::ListedPoints::relations`], for one of the scans.
    fn relations(&self, scan: usize, series: &[SeriesId], range: Interval) -> Vec<Relation>;

    /// How many series one statement may map to groups.
    fn most_mapped_series(&self) -> usize {
        MAPPED_SERIES
    }

    /// Cuts a join of the tables `ids`, for which ClickHouse would hold the rows of `held`.
    fn slices(&self, ids: &[SeriesId], whole: Slice, held: &dyn Fn(&Slice) -> Vec<Relation>) -> Result<Vec<Slice>>;

    /// Divides series into lists, each with a range that holds the `edge` of its `rows`.
    fn ranges_for_edge(
        &self,
        series: Vec<SeriesId>,
        _edge: Edge,
        _rows: &RowsOf,
    ) -> Result<Vec<(Vec<SeriesId>, Interval)>> {
        Ok(vec![(series, self.range())])
    }
}

/// Tables, and the statements for their rows.
pub(super) struct Statements {
    pub shapes: Vec<TableShape>,
    /// For each table of the shapes, end to end.
    pub ids: Vec<SeriesId>,
    pub selects: Vec<RowSelect>,
}

/// The tables of all the classes that are computed alike, each as the ids of its inputs.
struct TableBatch<'a> {
    class: &'a TableClass,
    outputs: Vec<Arc<Expr>>,
    /// For each input, the series of each table.
    ids: Vec<Vec<SeriesId>>,
}

struct Planner<'a> {
    points: &'a dyn ScannedPoints,
    demand: &'a Demand,
    merges: Option<Merges>,
    /// Whether the first column is sent as floats, whose sum does not wrap around.
    widens: bool,
}

/// The statements for `classes`, unless they cannot be pushed down.
pub(super) fn plan(classes: &[TableClass], demand: &Demand, points: &dyn ScannedPoints) -> Result<Option<Statements>> {
    let (column, merge) = match demand {
        Demand::Aggregate { usage, .. } => (&*usage.column, usage.merge.as_ref()),
        Demand::Top { merge, .. } => (VALUE, merge.as_ref()),
        _ => (VALUE, None),
    };
    let needs_column = !matches!(demand, Demand::Any | Demand::Edge(Edge { skips_nulls: false, .. }));
    let can_reduce = |class: &TableClass| {
        (!needs_column || column != TIME && class.formula(column).is_some())
            && !merge.is_some_and(|it| splits(it, class))
    };
    let (demand, merge) = if classes.iter().all(can_reduce) { (demand, merge) } else { (&Demand::All, None) };
    let reducer = if let Demand::Aggregate { reducer, .. } = demand { Some(reducer) } else { None };
    let only_column = reducer.is_some_and(Reducer::adds_up);
    let shapes: Option<Vec<_>> = classes.iter().map(|class| shape_of(class, column, only_column)).collect();
    let Some(mut shapes) = shapes else { return Ok(None) };

    let first_types: Vec<_> = shapes.iter().map(|shape| shape.values.first().map(|(_, ty)| *ty)).collect();
    // Tables of different types must still fail to merge.
    let widens = matches!(reducer, Some(Reducer::Mean)) && !merge.is_some_and(|it| mixes(classes, it, &first_types));
    for shape in shapes.iter_mut().filter(|shape| widens && shape.values[0].1.is_numeric()) {
        shape.values[0].1 = Type::Float;
    }
    let planner = Planner { points, demand, merges: merge.and_then(|merge| Merges::new(classes, merge)), widens };
    let mut selects = Vec::new();
    for batch in batches(classes, &shapes).into_iter().filter(|_| !points.range().is_empty()) {
        let Some(recipe) = Recipe::new(batch.class, &batch.outputs, reducer) else { return Ok(None) };
        let own = match batch.class.combination {
            Combination::None => planner.of_one_input(&batch, &recipe)?,
            Combination::Join | Combination::Pivot => planner.of_several_inputs(&batch, &recipe)?,
        };
        let Some(own) = own else { return Ok(None) };
        selects.extend(own);
    }
    let ids = classes.iter().flat_map(|class| class.inputs[0].ids.iter().copied()).collect();
    Ok(Some(Statements { shapes, ids, selects }))
}

/// Whether a `group` cuts the tables of a class apart.
fn splits(merge: &Merge, class: &TableClass) -> bool {
    merge.regroups && class.frame.columns().iter().any(|it| it.role == Role::Row && merge.key.contains(&it.name))
}

/// The columns that a class's tables get, with `column` as the first of their values.
fn shape_of(class: &TableClass, column: &str, only_column: bool) -> Option<TableShape> {
    let is_kept = |name: &str| !only_column || [TIME, column].contains(&name);
    let frame = class.frame.clone().retain_columns(|it| it.role != Role::Row || is_kept(&it.name));
    let order: Vec<Name> = frame.columns().iter().map(|it| it.name.clone()).collect();
    let mut values = Vec::new();
    for name in order.iter().filter(|name| &***name != TIME) {
        if let Some(formula) = class.formula(name) {
            values.push((name.clone(), class.type_of(formula)?));
        }
    }
    values.sort_by_key(|(name, _)| &**name != column);
    let keys = frame.retain_columns(|it| it.role != Role::Row);
    (class.has_own_times() && values.len() <= MOST_COLUMNS).then_some(TableShape { keys, values, order })
}

/// Puts together the tables that one statement can compute, in the order of their tags.
fn batches<'a>(classes: &'a [TableClass], shapes: &[TableShape]) -> Vec<TableBatch<'a>> {
    let mut alike: BTreeMap<(String, Vec<u64>), TableBatch> = BTreeMap::new();
    for (class, shape) in classes.iter().zip(shapes) {
        let outputs: Vec<_> = shape.values.iter().filter_map(|(name, _)| class.formula(name).cloned()).collect();
        let signature = signature(class, &outputs);
        let fields = |table: usize| match class.combination {
            Combination::None => Vec::new(),
            _ => class.inputs.iter().map(|input| input.ids[table].field.0).collect(),
        };
        let mut by_fields: BTreeMap<Vec<u64>, Vec<usize>> = BTreeMap::new();
        (0..class.frame.tables()).for_each(|table| by_fields.entry(fields(table)).or_default().push(table));
        for (fields, tables) in by_fields {
            let new = || TableBatch { class, outputs: outputs.clone(), ids: vec![Vec::new(); class.inputs.len()] };
            let batch = alike.entry((signature.clone(), fields)).or_insert_with(new);
            for (ids, input) in batch.ids.iter_mut().zip(&class.inputs) {
                ids.extend(tables.iter().map(|&table| input.ids[table]));
            }
        }
    }
    let mut batches: Vec<TableBatch> = alike.into_values().collect();
    // The inputs of a table have the same tags, so they stay at the same position.
    batches
        .iter_mut()
        .flat_map(|batch| &mut batch.ids)
        .for_each(|ids| ids.sort_unstable_by_key(|id| (id.tags(), id.field)));
    batches
}

/// A text that classes share if they are computed alike.
fn signature(class: &TableClass, outputs: &[Arc<Expr>]) -> String {
    let samples = class.samples();
    let bindings = Bindings { time: "t", values: &samples };
    let inputs = class.inputs.iter().zip(&samples).map(|(input, sample)| {
        (input.scan, input.ty, Bindings { time: "t", values: std::slice::from_ref(sample) }.all_hold(&input.filters))
    });
    let outputs: Vec<Option<Term>> = outputs.iter().map(|output| bindings.term(output)).collect();
    format!("{:?}", (class.combination, inputs.collect::<Vec<_>>(), bindings.all_hold(&class.filters), outputs))
}

impl Planner<'_> {
    fn select(&self, recipe: &Recipe, relations: Vec<Relation>) -> Option<Option<RowSelect>> {
        let mut branches = recipe.rows(relations)?;
        if branches.is_empty() {
            return Some(None);
        }
        for column in branches.iter_mut().flat_map(|rows| rows.columns.first_mut()) {
            if self.widens && column.ty.is_some_and(Type::is_numeric) {
                *column = column.to_float();
            }
        }
        Select { branches: &branches, demand: self.demand, merges: self.merges.as_ref() }.statement().map(Some)
    }

    fn of_one_input(&self, batch: &TableBatch, recipe: &Recipe) -> Result<Option<Vec<RowSelect>>> {
        let relations = |series: &[SeriesId], range| self.points.relations(batch.class.inputs[0].scan, series, range);
        // A row counts as null if the first of its computed columns is.
        let rows = |series: &[SeriesId], range| {
            let computed = relations(series, range).into_iter().filter_map(|it| recipe.rows(vec![it])).flatten();
            let with_nulls = |rows: ComputedRows| Relation {
                is_null: rows.columns.first().map(|column| column.is_null.clone()),
                ..rows.relation
            };
            computed.map(with_nulls).collect()
        };
        let mut selects = Vec::new();
        for series in self.lists(&batch.ids[0]) {
            let parts = match self.demand {
                Demand::Edge(edge) => self.points.ranges_for_edge(series, *edge, &rows)?,
                _ => vec![(series, self.points.range())],
            };
            for relation in parts.iter().flat_map(|(series, range)| relations(series, *range)) {
                let Some(own) = self.select(recipe, vec![relation]) else { return Ok(None) };
                selects.extend(own);
            }
        }
        Ok(Some(selects))
    }

    /// Cuts series into lists that one statement can tell apart, each in the order of their tags.
    fn lists(&self, series: &[SeriesId]) -> Vec<Vec<SeriesId>> {
        let mut seen = HashSet::with_capacity(series.len());
        let (mut series, clashing): (Vec<SeriesId>, Vec<_>) = series.iter().partition(|id| seen.insert(id.short()));
        let mut lists: Vec<Vec<SeriesId>> = clashing.into_iter().map(|id| vec![id]).collect();
        let adds_up = matches!(self.demand, Demand::Aggregate { reducer, .. } if reducer.adds_up());
        let has_windows = !matches!(self.demand, Demand::Aggregate { windows: None, .. });
        let Some(merges) = self.merges.as_ref().filter(|merges| adds_up || merges.can_select && has_windows) else {
            lists.push(series);
            return lists;
        };
        // A statement's series lie closest together if it has few fields.
        series.sort_unstable();
        let (most, mut small) = (self.points.most_mapped_series(), Vec::new());
        for field in series.chunk_by(|a, b| a.field == b.field) {
            if field.len() > most / 2 {
                let is_unmapped = adds_up && merges.is_one_field_of_one_group(field);
                let parts = if is_unmapped { 1 } else { field.len().div_ceil(most) };
                lists.extend(field.chunks(field.len().div_ceil(parts)).map(Vec::from));
                continue;
            }
            if small.len() + field.len() > most {
                lists.push(std::mem::take(&mut small));
            }
            small.extend_from_slice(field);
        }
        lists.extend(Some(small).filter(|small| !small.is_empty()));
        lists.iter_mut().for_each(|list| list.sort_unstable_by_key(|id| (id.tags(), id.field)));
        lists
    }

    fn of_several_inputs(&self, batch: &TableBatch, recipe: &Recipe) -> Result<Option<Vec<RowSelect>>> {
        let first = &batch.ids[0];
        if first.windows(2).any(|pair| pair[0].tags_high == pair[1].tags_high) {
            return Ok(None);
        }
        let relations_of = |slice: &Slice| {
            let of_input = |(input, ids): (&Input, &Vec<SeriesId>)| {
                let mut found = self.points.relations(input.scan, &ids[slice.tables.clone()], slice.range);
                found.pop().filter(|only| found.is_empty() && only.shard_from.is_some())
            };
            batch.class.inputs.iter().zip(&batch.ids).map(of_input).collect::<Option<Vec<Relation>>>()
        };
        let held = |slice: &Slice| {
            let all = relations_of(slice).unwrap_or_default();
            (0..all.len()).filter(|&input| recipe.holds(input, &all)).map(|input| all[input].clone()).collect()
        };
        let mut selects = Vec::new();
        for start in (0..first.len()).step_by(LISTED_IDS) {
            let whole = Slice { tables: start..first.len().min(start + LISTED_IDS), range: self.points.range() };
            for slice in self.points.slices(first, whole, &held)? {
                let Some(own) = relations_of(&slice).and_then(|all| self.select(recipe, all)) else { return Ok(None) };
                selects.extend(own);
            }
        }
        Ok(Some(selects))
    }
}
