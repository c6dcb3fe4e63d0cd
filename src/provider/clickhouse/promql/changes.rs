//! `rate`, `increase` and `delta` in SQL. A shard gathers a series' samples into arrays, and finishes its windows.
//!
//! Invariant: no lambda names an array that it does not iterate over, since ClickHouse would copy that array for each
//! element. So the work is linear in the samples plus the windows.

use super::super::relation::Relation;
use super::super::sql::list;
use super::grid::{WindowGrid, select_by_series};

/// What is known of a window: its number, its samples' count, the offsets and values of the first and the last, and the
/// sum of the values from which a counter fell.
const WINDOW: &str = "_m_step, _m_count, _m_from, _m_to, _m_first, _m_last, _m_lost";
/// Packs two positions among a series' windows into one number.
const PAIR: &str = "4294967296";

/// The change in a window, extended towards its edges.
#[derive(Clone, Copy)]
pub(super) struct Change {
    /// Whether a value that falls has restarted from zero.
    pub is_counter: bool,
    /// What the change is divided by.
    pub per: f64,
}

impl Change {
    /// What follows `FROM` to give a series' id, `_m_step` and `_m_result` for each window with samples at two times.
    pub(super) fn in_windows(self, relation: &Relation, grid: WindowGrid) -> String {
        let samples = sorted_samples(relation, grid);
        if grid.overlaps() {
            return self.in_overlapping_windows(relation, grid, &samples);
        }
        let falls = "arraySum((_a, _b) -> if(_b < _a, _a, 0), arrayPopBack(_m_values), arrayPopFront(_m_values))";
        let columns = format!("{} AS _m_step, {} AS _m_result", grid.whole_steps(relation), self.formula(grid));
        format!(
            "(WITH {samples}, count() AS _m_count, _m_offsets[1] AS _m_from, _m_offsets[-1] AS _m_to, \
             _m_values[1] AS _m_first, _m_values[-1] AS _m_last, {} AS _m_lost {})",
            if self.is_counter { falls } else { "0." },
            select_by_series(relation, &columns, ", _m_step HAVING _m_from < _m_to")
        )
    }

    /// A sample is in the windows from `_m_enters` up to `_m_leaves`. It is the first sample of those that its predecessor
    /// is not in, and the last of those that its successor is not in. Repeating each sample that often gives the first
    /// and the last sample of every window that has any.
    fn in_overlapping_windows(self, relation: &Relation, grid: WindowGrid, samples: &str) -> String {
        let WindowGrid { range, step, count, .. } = grid;
        let (as_first, as_last) = (|array| repeated(array, "_m_opens"), |array| repeated(array, "_m_closes"));
        let rows = "arrayEnumerate(_m_gathered)";
        let definitions = [
            format!(
                "arrayMap(_a -> intDiv(greatest(_a - toInt64({}), toInt64(0)), toInt64({step})), _m_offsets) AS _m_enters",
                range - step
            ),
            format!(
                "arrayMap(_a -> least(intDiv(_a, toInt64({step})) + 1, toInt64({count})), _m_offsets) AS _m_leaves"
            ),
            "arrayMap((_a, _b, _c) -> _b - greatest(_a, _c), _m_enters, _m_leaves, \
             arrayPushFront(arrayPopBack(_m_leaves), toInt64(0))) AS _m_opens"
                .into(),
            format!(
                "arrayMap((_a, _b, _c) -> least(_b, _c) - _a, _m_enters, _m_leaves, \
                 arrayPushBack(arrayPopFront(_m_enters), toInt64({count}))) AS _m_closes"
            ),
            format!("arrayMap((_a, _b) -> _b - _a + 1, {}, {}) AS _m_counts", as_first(rows), as_last(rows)),
            format!("{} AS _m_froms, {} AS _m_tos", as_first("_m_offsets"), as_last("_m_offsets")),
            // A window's number is its position among those with samples, plus the empty ones before it.
            format!("{} AS _m_skipped", as_first("arrayMap((_a, _b) -> _a - _b, _m_leaves, arrayCumSum(_m_opens))")),
            "arrayMap((_a, _b) -> _a + _b - 1, _m_skipped, arrayEnumerate(_m_skipped)) AS _m_numbers".into(),
        ];
        let lost = if self.is_counter { lost_in_restarts() } else { "emptyArrayFloat64()".into() };
        let results = format!(
            "arrayMap(({WINDOW}) -> {}, _m_numbers, _m_counts, _m_froms, _m_tos, {}, {}, \
             arrayResize({lost}, length(_m_froms)))",
            self.formula(grid),
            as_first("_m_values"),
            as_last("_m_values")
        );
        let spanned = |array: &str| format!("arrayFilter((_a, _b, _c) -> _b < _c, {array}, _m_froms, _m_tos)");
        let columns = format!("{} AS _m_steps, {} AS _m_results", spanned("_m_numbers"), spanned(&results));
        format!(
            "(WITH {samples}, {} {}) ARRAY JOIN _m_steps AS _m_step, _m_results AS _m_result",
            list(definitions),
            select_by_series(relation, &columns, "")
        )
    }

    /// Prometheus's extrapolation, from the names in [`WINDOW`]. Its conditions round exactly as those of the kernel in
    /// `exec::operators::promql` do, since the result jumps where they turn.
    fn formula(self, grid: WindowGrid) -> String {
        let (sampled, change) = ("((_m_to - _m_from) / 1e9)", "(_m_last - _m_first + _m_lost)");
        let reach = |nanos: String| {
            let (gap, interval) = (format!("({nanos}) / 1e9"), format!("{sampled} / (_m_count - 1)"));
            format!("if({gap} >= {interval} * 1.1, {interval} / 2, {gap})")
        };
        let opening = format!("_m_step * toInt64({})", grid.step);
        let mut to_start = reach(format!("_m_from + 1 - {opening}"));
        let to_end = reach(format!("{opening} + toInt64({}) - _m_to", grid.range - 1));
        if self.is_counter {
            to_start = format!(
                "if({sampled} * _m_first < {to_start} * {change} AND {change} > 0 AND _m_first >= 0, \
                 {sampled} * (_m_first / {change}), {to_start})"
            );
        }
        format!("{change} * (({sampled} + {to_start} + {to_end}) / {sampled} / {:?})", self.per)
    }
}

/// Defines `_m_offsets` and `_m_values`, the samples of a group in order, and `_m_gathered`, their offsets in any.
///
/// Rows mostly arrive in order, and sorting them anyway would take as long as reading them. ClickHouse 18 evaluates both
/// branches of an `if`, so the sort is given an empty array instead.
fn sorted_samples(relation: &Relation, grid: WindowGrid) -> String {
    let ties = relation.tie_breakers.iter().map(|column| format!("groupArray({column})"));
    let keys: Vec<String> = ["_m_gathered".into()].into_iter().chain(ties).collect();
    let names = list((0..keys.len()).map(|key| format!("_k{key}")));
    let unsorted = |array: &str| format!("arraySlice({array}, _m_in_order + 1)");
    let in_order = |array: &str, sorted: String| format!("arrayConcat(arrayResize({array}, _m_in_order), {sorted})");
    let values = format!("groupArray(toFloat64({}))", relation.value);
    let unsorted_keys = list(keys.iter().map(|key| unsorted(key)));
    format!(
        "groupArray({}) AS _m_gathered, (arrayCount(_a -> _a <= 0, arrayDifference(_m_gathered)) = 1) * count() AS \
         _m_in_order, {} AS _m_offsets, {} AS _m_values",
        grid.offset(relation),
        in_order("_m_gathered", format!("arraySort({})", unsorted("_m_gathered"))),
        in_order(&values, format!("arraySort((_a, {names}) -> ({names}), {}, {unsorted_keys})", unsorted(&values)))
    )
}

/// Each element of `array`, as many times as `counts` says.
fn repeated(array: &str, counts: &str) -> String {
    format!(
        "arrayReduce('groupArrayArray', arrayMap((_a, _n) -> arrayResize([_a], _n, _a), \
         arrayFilter((_a, _n) -> _n > 0, {array}, {counts}), arrayFilter(_n -> _n > 0, {counts})))"
    )
}

/// For each window with samples, up to the last with a restart, the sum of the values from which the counter fell.
///
/// A fall counts in the windows that have opened but not closed at the sample before it. It is added to each of them,
/// since a difference of running totals would lose small falls after a large one.
fn lost_in_restarts() -> String {
    let falls = "arrayMap((_a, _b) -> _b < _a, _m_values, arrayPushBack(arrayPopFront(_m_values), nan))";
    let at_falls = |array: &str| format!("arrayFilter((_a, _b) -> _b, {array}, {falls})");
    // Falls that count in the same windows are added up first, which bounds the work by the windows.
    let by_span = format!(
        "arrayReduce('sumMap', arrayMap((_a, _b) -> [toUInt64(_a * {PAIR} + _b - _a)], {}, {}), \
         arrayMap(_a -> [_a], {}))",
        at_falls("arrayCumSum(_m_closes)"),
        at_falls("arrayCumSum(_m_opens)"),
        at_falls("_m_values")
    );
    let by_window = format!(
        "arrayReduce('sumMap', arrayMap(_a -> arrayMap(_b -> toUInt32(intDiv(_a, {PAIR}) + _b), range(_a % {PAIR})), \
         tupleElement({by_span} AS _m_by_span, 1)), arrayMap((_a, _b) -> arrayResize([_b], _a % {PAIR}, _b), \
         tupleElement(_m_by_span, 1), tupleElement(_m_by_span, 2)))"
    );
    format!(
        "arrayReduce('groupArrayInsertAt', tupleElement({by_window} AS _m_by_window, 2), tupleElement(_m_by_window, 1))"
    )
}
