//! Makes up series for a sub-plan, by which it can be judged and explained before anything is asked of ClickHouse.

use std::collections::BTreeSet;

use super::super::ids::{FieldId, SeriesId};
use super::super::relation::Relation;
use super::super::source::PointSource;
use super::class::TableClass;
use super::derive::derive;
use super::slices::Slice;
use super::statements::{ScannedPoints, plan};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{Array, Column, FIELD, Frame, MEASUREMENT, Name, Names, Type, VALUE};
use crate::plan::{Op, Plan, Projection, Scan, topological};
use crate::points::KeyGroup;
use crate::provider::Demand;
use crate::time::Interval;

/// The tables of a sub-plan for made-up series, and what their statements would be.
pub(super) struct Example {
    classes: Vec<TableClass>,
    ty: Type,
    /// For each scan, the statement that lists its series, and a relation for them.
    scans: Vec<(String, Relation)>,
}

impl Example {
    /// For a scan that is read as it is.
    pub(super) fn of_scan(scan: &Scan, source: &dyn PointSource) -> Example {
        let (group, ids) = made_up(scan, &Names::NONE, &Names::NONE, Type::Float);
        let class = TableClass::of_series(&group, &ids, 0, None).with_values_if(scan.columns.contains(VALUE));
        Example { classes: vec![class], ty: Type::Float, scans: vec![source.example(scan)] }
    }

    /// For the first type of series on which a sub-plan can be pushed down and has rows.
    pub(super) fn of_plan(
        plan: &Plan,
        scans: &[&Scan],
        source: &dyn PointSource,
        context: &Context,
    ) -> Option<Example> {
        let (mut tags, mut read) = (Names::NONE, Names::NONE);
        for node in topological(std::slice::from_ref(plan)) {
            match &node.op {
                Op::Project(Projection::Rename(pairs)) => tags = tags.with(pairs.iter().map(|(from, _)| from)),
                Op::Project(Projection::Duplicate { column, .. }) => tags = tags.with([column]),
                Op::Map(record) => read = read.union(&record.reads_for(0, &Names::NONE)),
                Op::Filter(filter) => read = read.union(&filter.predicate.reads(0)),
                _ => {}
            }
        }
        // After a pivot, the columns that the script names are more likely fields than tags.
        let pivots = topological(std::slice::from_ref(plan)).iter().any(|node| matches!(node.op, Op::Pivot(_)));
        let (tags, fields) = if pivots { (Names::NONE, read.union(&tags)) } else { (read.union(&tags), Names::NONE) };
        let for_type = |ty: Type| {
            let series: Vec<_> = scans.iter().map(|scan| made_up(scan, &tags, &fields, ty)).collect();
            let listed: Vec<_> = series.iter().map(|(group, ids)| (std::slice::from_ref(group), &ids[..])).collect();
            let classes = derive(plan, &listed, context).filter(|classes| !classes.is_empty())?;
            let scans = scans.iter().map(|scan| source.example(scan)).collect();
            classes.iter().all(TableClass::has_own_times).then_some(Example { classes, ty, scans })
        };
        [Type::Float, Type::Int, Type::UInt, Type::Str, Type::Bool].into_iter().find_map(for_type)
    }

    /// Whether ClickHouse would send fewer rows than the scans have, even if all are demanded.
    pub(super) fn drops_rows(&self) -> bool {
        self.classes.iter().any(|class| !class.filters.is_empty() || class.inputs.len() > 1)
    }

    /// The statement that lists the series of the first scan, and a relation for them.
    pub(super) fn first_scan(&self) -> &(String, Relation) {
        &self.scans[0]
    }

    /// The first statement for rows, unless the tables cannot be pushed down for `demand`.
    pub(super) fn select(&self, demand: &Demand) -> Option<String> {
        Some(plan(&self.classes, demand, self).ok()??.selects.into_iter().next()?.sql)
    }

    /// The statements, for `explain`.
    pub(super) fn describe(&self, select: &str) -> String {
        let listings: String = self.scans.iter().map(|(listing, _)| format!("{listing}; ")).collect();
        format!("in ClickHouse: {listings}then, for {}s: {select}", self.ty)
    }
}

impl ScannedPoints for Example {
    fn range(&self) -> Interval {
        self.scans.iter().fold(Interval::ALL, |range, (_, relation)| range.intersect(relation.range))
    }

    fn relations(&self, scan: usize, series: &[SeriesId], _: Interval) -> Vec<Relation> {
        let mut relation = Relation { series: series.to_vec(), ..self.scans[scan].1.clone() };
        if self.ty != relation.ty {
            relation = Relation { ty: self.ty, value: "<value>".into(), is_null: None, ..relation };
        }
        vec![relation]
    }

    fn slices(&self, _: &[SeriesId], whole: Slice, _: &dyn Fn(&Slice) -> Vec<Relation>) -> Result<Vec<Slice>> {
        Ok(vec![whole])
    }
}

/// One tag set with each of the fields that a scan names, or else with `fields`. It has `tags` and those that the scan
/// tests.
fn made_up(scan: &Scan, tags: &Names, fields: &Names, ty: Type) -> (KeyGroup, Vec<SeriesId>) {
    /// More fields than this show nothing new.
    const MOST_FIELDS: usize = 8;
    let lookups: Vec<_> = scan.predicate.iter().flat_map(|predicate| predicate.allowed_values()).collect();
    let allowed = |name: &str| lookups.iter().find(|(it, values)| &**it == name && !values.is_empty()).map(|it| &it.1);
    let own = |names: &Names| -> BTreeSet<Name> {
        let Names::Only(names) = names else { return BTreeSet::new() };
        names.iter().filter(|name| !name.starts_with('_')).cloned().collect()
    };
    let mut fields = allowed(FIELD).map_or_else(|| own(fields), |named| named.iter().cloned().collect());
    if fields.is_empty() {
        fields.insert("field".into());
    }
    let fields: Vec<Name> = fields.into_iter().take(MOST_FIELDS).collect();
    let (count, mut names) = (fields.len(), own(tags));
    names.extend(lookups.iter().map(|(name, _)| name.clone()).chain([MEASUREMENT.into()]));
    let constant = |name: &Name| {
        let value = allowed(name).map_or(name, |values| &values[0]);
        Column::key(name.clone(), Array::from_strs(std::iter::repeat_n(&**value, count)))
    };
    let columns = names.iter().filter(|name| &***name != FIELD).map(constant);
    let columns = columns.chain([Column::key(FIELD, Array::from_strs(fields.iter().map(|name| &**name)))]);
    let keys = Frame::single_rows(columns.collect(), count).sorted_by_name();
    let ids = (0..count as u64).map(|field| SeriesId { field: FieldId(field), tags_high: 0, tags_low: 0 }).collect();
    (KeyGroup { keys, ty, series: (0..count as u32).collect() }, ids)
}
