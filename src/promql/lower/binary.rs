//! Binary operators. Arithmetic and comparison between vectors group both sides alike and join them on time.

use super::scalar::LoweredScalar;
use super::vector::{FIELD, GroupingColumns, Naming, columns, member};
use super::{Lowering, StepGrid, Vector};
use crate::diagnostic::{Result, Span};
use crate::flux::{quote_name, quote_string};
use crate::promql::ResultType;
use crate::promql::ast::{Binary, Class, Grouping, Many};

const MANY_TO_ONE: &str =
    "many-to-one matching must be explicit (group_left/group_right), but these series on the left share a match group";

impl Binary {
    /// Whether it keeps or drops the left sample instead of computing one.
    fn filters(&self) -> bool {
        self.op.class == Class::Comparison && !self.returns_bool
    }

    /// The arguments `fn` and `when` of a helper that joins. `copies` are further fields of the new row.
    fn join_arguments(&self, [left, right]: [LoweredScalar; 2], copies: &str) -> String {
        let row = |value: &str| format!("fn: (left, right) => ({{left with _value: {value}{copies}}})");
        match self.filters() {
            true => format!("{}, when: (left, right) => {}", row(&left.text), left.test(self.op, &right)),
            false => row(&left.apply(self.op, &right).text),
        }
    }
}

impl Lowering<'_> {
    pub(super) fn binary(&mut self, binary: &Binary, grid: &StepGrid, span: Span) -> Result<Vector> {
        let Binary { left, right, .. } = binary;
        if left.ty == ResultType::Scalar || right.ty == ResultType::Scalar {
            return self.with_scalar(binary, grid, span);
        }
        let key = self.grouping(binary.matching.as_ref().unwrap_or(&Grouping { labels: Vec::new(), except: true }))?;
        let (left, right) = (self.vector(left, grid)?, self.vector(right, grid)?);
        let left = left.fill_for(&key, Some(&right));
        let right = right.fill_for(&key, Some(&left));
        match &binary.many {
            _ if binary.op.class.is_set() => Ok(self.set_operation(binary.op.class, left, right, &key, span)),
            Some(many) => self.many_to_one(binary, many, [left, right], &key, span),
            None => Ok(self.one_to_one(binary, [left, right], &key, span)),
        }
    }

    fn with_scalar(&mut self, binary: &Binary, grid: &StepGrid, span: Span) -> Result<Vector> {
        let (vector, left, right) = match binary.left.ty {
            ResultType::Scalar => (&binary.right, self.scalar(&binary.left, grid)?, LoweredScalar::atom("r._value")),
            _ => (&binary.left, LoweredScalar::atom("r._value"), self.scalar(&binary.right, grid)?),
        };
        let vector = self.vector(vector, grid)?.at(span);
        Ok(match binary.filters() {
            true => vector.filter(&left.test(binary.op, &right)),
            false => vector.with_value(&left.apply(binary.op, &right).text),
        })
    }

    fn one_to_one(&mut self, binary: &Binary, [left, right]: [Vector; 2], key: &GroupingColumns, span: Span) -> Vector {
        let naming = left.naming;
        let keeps_name =
            binary.filters() && naming != Naming::Unnamed && key.except && !key.columns.iter().any(|it| it == FIELD);
        let may_repeat = !is_series_by_series(key, [&left, &right]);
        // A label that was filled in is not in the group key yet.
        let must_regroup = may_repeat || !left.filled.is_empty() || !right.filled.is_empty();
        if !must_regroup && !binary.filters() {
            return self.series_by_series(binary, [left, right], span).reduced_to(key);
        }
        let (left, right) = if may_repeat { self.with_unique_right(left, right, key, span) } else { (left, right) };
        let mut prepare = |side: &Vector, value: &'static str, keeps_name: bool| {
            let renamed = |side: Vector| side.pipe(format!("rename(columns: {{_value: \"{value}\"}})"));
            let prepared = if !key.except {
                renamed(side.clone()).pipe(format!("group(columns: {})", key.array(&[])))
            } else if must_regroup || keeps_name {
                let columns = key.array(&[FIELD, "_time", value]);
                renamed(side.clone()).pipe(format!("group(columns: {columns}, mode: \"except\")"))
            } else {
                renamed(side.clone().unnamed())
            };
            self.name(&if must_regroup { prepared.pipe("sort(columns: [\"_time\"])") } else { prepared })
        };
        let names = [prepare(&left, "_lv", keeps_name), prepare(&right, "_rv", false)];
        let combine = "(left, right) => ({left with _rv: right._rv})";
        let join = format!("promql.join(left: {}, right: {}, fn: {combine})", names[0], names[1]);
        let mut vector = left.restart(join, span).reduced_to(key);
        if may_repeat {
            vector = vector.pipe(format!("unambiguous(problem: {})", quote_string(MANY_TO_ONE)));
        }
        let (left, right) = (LoweredScalar::atom("r._lv"), LoweredScalar::atom("r._rv"));
        vector = match binary.filters() {
            true => vector.filter(&left.test(binary.op, &right)).assign("_value", "r._lv"),
            false => vector.assign("_value", &left.apply(binary.op, &right).text),
        };
        if !key.except {
            let vector = vector.pipe(format!("keep(columns: {})", key.array(&["_time", "_value"])));
            return if binary.filters() { vector } else { vector.unnamed() };
        }
        let dropped = key.array(if must_regroup && !keeps_name { &[FIELD, "_lv", "_rv"] } else { &["_lv", "_rv"] });
        if !keeps_name {
            return vector.pipe(format!("drop(columns: {dropped})"));
        }
        let regroup = if may_repeat { "aligned" } else { "bySeries" };
        vector.pipe(format!("{regroup}(without: {dropped})")).named(naming)
    }

    /// Arithmetic on sides whose tables pair up as they are, once their names are gone.
    fn series_by_series(&mut self, binary: &Binary, sides: [Vector; 2], span: Span) -> Vector {
        let [left, right] = sides.map(Vector::unnamed);
        let combine = binary.join_arguments(["left._value", "right._value"].map(LoweredScalar::atom), "");
        let join = format!("promql.join(left: {}, right: {}, {combine})", self.name(&left), self.name(&right));
        left.restart(join, span)
    }

    /// Both sides of a match, with a check that no two series on the right share a match group.
    fn with_unique_right(
        &mut self,
        left: Vector,
        right: Vector,
        key: &GroupingColumns,
        span: Span,
    ) -> (Vector, Vector) {
        let (name, source) = (self.name(&left), left.source);
        let check = format!("oneInEachGroup(other: {name}, {})", key.arguments());
        (left.restart(name, source), right.at(span).pipe(check))
    }

    fn many_to_one(
        &mut self,
        binary: &Binary,
        many: &Many,
        mut sides: [Vector; 2],
        key: &GroupingColumns,
        span: Span,
    ) -> Result<Vector> {
        let mut values = ["left._value", "right._value"].map(LoweredScalar::atom);
        if !many.on_left {
            sides.reverse();
            values.reverse();
        }
        let [vector, one] = sides;
        let copied: Vec<String> = columns(&many.include)?.into_iter().filter(|column| !key.holds(column)).collect();
        let one = self.name(&one.fill(&copied));
        let copies: String = copied.iter().map(|it| format!(", {}: {}", quote_name(it), member("right", it))).collect();
        let copies_name = copied.iter().any(|column| column == FIELD);
        let keeps_name = binary.filters() || copies_name && !binary.returns_bool;
        let arguments = binary.join_arguments(values, &copies);
        let side = if many.on_left { "" } else { ", side: \"left\"" };
        let without = if keeps_name { ", without: []" } else { "" };
        let join = format!("joinMany(one: {one}, {}{side}, {arguments}{without})", key.arguments());
        let mut vector = vector.at(span).pipe(join);
        vector.filled.extend(copied);
        vector.padded = true;
        Ok(match keeps_name {
            true if copies_name => vector.named(Naming::Mixed),
            true => vector,
            false => vector.name_dropped(),
        })
    }

    fn set_operation(
        &mut self,
        class: Class,
        left: Vector,
        right: Vector,
        key: &GroupingColumns,
        span: Span,
    ) -> Vector {
        let matched = |own: Vector, other: &str| {
            let wanted = if class == Class::And { "" } else { ", matched: false" };
            let mut kept = own.at(span).pipe(format!("whereMatched(other: {other}, {}{wanted})", key.arguments()));
            kept.padded = true;
            kept
        };
        if class != Class::Or {
            return matched(left, &self.name(&right));
        }
        let left = left.fill(&right.filled);
        let right = right.fill(&left.filled);
        let naming = if [left.naming, right.naming] == [Naming::Unnamed; 2] { Naming::Unnamed } else { Naming::Mixed };
        let first = self.name(&left);
        let rest = matched(right, &first);
        let union = format!("union(tables: [{first}, {}])", self.name(&rest));
        rest.restart(union, span).pipe("aligned()").named(naming)
    }
}

/// Whether no two series of a side can share a match group: all labels count, and names alone tell none apart.
fn is_series_by_series(key: &GroupingColumns, sides: [&Vector; 2]) -> bool {
    key.except && key.is_empty() && sides.iter().all(|side| side.naming != Naming::Mixed)
}
