//! The functions whose partial aggregates are a few numbers that merge, such as a sum or the last sample, in SQL.
//!
//! Windows that do not overlap are plain groups. Others are cut into *cells* at all their edges. The shards aggregate
//! each cell, and the server that was asked merges each window's cells. Invariant: nothing is ever subtracted from a
//! running total, so a huge value, an infinity or a NaN affects only the windows that hold it.

use super::super::relation::Relation;
use super::super::sql::list;
use super::grid::{SERIES, WindowGrid, select_by_series};

/// Sums are kept in two parts: whole multiples of this power of two, which add up exactly and do not overflow, and the
/// rest. So large values that cancel do not swallow small ones, much as in the kernels' compensated sums.
const UNIT: u32 = 1 << 20;

/// A function of some floats.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fold {
    Count,
    /// Always 1.
    Present,
    Sum,
    Avg,
    Min,
    Max,
    First,
    Last,
}

/// How the same part of two partial aggregates is merged.
#[derive(Clone, Copy)]
enum Merge {
    Add,
    /// NaN loses to any number, here and in `Greatest`.
    Least,
    Greatest,
    Earlier,
    Later,
}

impl Merge {
    /// The part's value where there are no samples.
    fn empty(self) -> &'static str {
        if matches!(self, Merge::Least | Merge::Greatest) { "nan" } else { "0." }
    }

    /// Merges two arrays of parts element by element. `counts` are the arrays of their numbers of samples.
    fn of_arrays(self, [earlier, later]: [String; 2], counts: [String; 2]) -> String {
        let paired = |merged: &str| format!("arrayMap((_a, _b) -> {merged}, {earlier}, {later})");
        let counted =
            |merged: &str, count: &str| format!("arrayMap((_a, _b, _n) -> {merged}, {earlier}, {later}, {count})");
        match self {
            Merge::Add => paired("_a + _b"),
            Merge::Least => paired("if(isNaN(_a) OR _b <= _a, _b, _a)"),
            Merge::Greatest => paired("if(isNaN(_a) OR _b >= _a, _b, _a)"),
            Merge::Earlier => counted("if(_n > 0, _a, _b)", &counts[0]),
            Merge::Later => counted("if(_n > 0, _b, _a)", &counts[1]),
        }
    }
}

/// A [`Fold`] of the rows of a query. Its expressions are for one row.
pub(super) struct FoldedRows {
    pub fold: Fold,
    /// A `Float64`.
    pub value: String,
    /// What tells the first and the last row.
    pub rank: String,
    /// A condition on the last row under which there is no result.
    pub is_stale: Option<String>,
}

impl FoldedRows {
    /// The parts of a partial aggregate, each a `Float64`. The first counts the rows, and the last is `is_stale`, if any.
    fn parts(&self) -> Vec<(String, Merge)> {
        let FoldedRows { value, rank, .. } = self;
        let extreme =
            |name: &str| format!("if(countIf(NOT isNaN({value})) = 0, nan, {name}If({value}, NOT isNaN({value})))");
        let mut parts = vec![("toFloat64(count())".to_string(), Merge::Add)];
        match self.fold {
            Fold::Count | Fold::Present => {}
            Fold::Sum | Fold::Avg => {
                let units = format!("round({value} / {UNIT})");
                let rest = format!("if(isFinite({value}), {value} - {units} * {UNIT}, 0)");
                parts.extend([units, rest].map(|addend| (format!("sum({addend})"), Merge::Add)));
            }
            Fold::Min => parts.push((extreme("min"), Merge::Least)),
            Fold::Max => parts.push((extreme("max"), Merge::Greatest)),
            Fold::First => parts.push((format!("argMin({value}, {rank})"), Merge::Earlier)),
            Fold::Last => parts.push((format!("argMax({value}, {rank})"), Merge::Later)),
        }
        parts.extend(self.is_stale.iter().map(|it| (format!("toFloat64(argMax({it}, {rank}))"), Merge::Later)));
        parts
    }

    /// The result, from expressions for the `parts`.
    fn finish(&self, parts: &[String]) -> String {
        let sum = || format!("({} * {UNIT} + {})", parts[1], parts[2]);
        match self.fold {
            Fold::Present => format!("toFloat64({} > 0)", parts[0]),
            Fold::Sum => sum(),
            Fold::Avg => format!("if(isFinite({0}), {0} / {1}, {2} / {1} * {UNIT})", sum(), parts[0], parts[1]),
            Fold::Count => parts[0].clone(),
            _ => parts[1].clone(),
        }
    }

    fn aggregates(&self) -> Vec<String> {
        self.parts().into_iter().map(|(aggregate, _)| aggregate).collect()
    }

    /// The result for the rows of a group.
    pub(super) fn aggregate(&self) -> String {
        self.finish(&self.aggregates())
    }

    /// A query for [`SERIES`], `_m_step` and `_m_result`, with a row for each window that gives a result.
    pub(super) fn in_windows(&self, relation: &Relation, grid: WindowGrid) -> String {
        if grid.overlaps() {
            return self.in_overlapping_windows(relation, grid);
        }
        let columns = format!("{} AS _m_step, {} AS _m_result", grid.whole_steps(relation), self.aggregate());
        let stale = self.aggregates().pop().filter(|_| self.is_stale.is_some());
        let having = stale.map(|stale| format!(" HAVING {stale} = 0")).unwrap_or_default();
        select_by_series(relation, &columns, &format!(", _m_step{having}"))
    }

    fn in_overlapping_windows(&self, relation: &Relation, grid: WindowGrid) -> String {
        let Cells { per_step, per_window } = Cells::of(grid);
        // Each array holds, for each cell from `_m_base` on, a part of the `length` cells that begin there. Lengths
        // double, so a window of n cells costs about log(n) merges.
        let mut query = self.cell_arrays(relation, grid);
        let mut length = 1;
        for bit in (0..per_window.ilog2()).rev() {
            query = self.lengthened(&query, length, length);
            length *= 2;
            if per_window >> bit & 1 == 1 {
                query = self.lengthened(&query, 1, length);
                length += 1;
            }
        }
        let parts: Vec<String> = (0..self.parts().len()).map(|part| format!("_m_window{part}")).collect();
        let arrays = list(parts.iter().enumerate().map(|(part, name)| format!("{} AS {name}", array(part, length))));
        let stale = parts.last().filter(|_| self.is_stale.is_some());
        format!(
            "SELECT {SERIES}, intDiv(_m_base + _m_position - 1, {per_step}) AS _m_step, {} AS _m_result FROM ({query}) \
             ARRAY JOIN {arrays}, arrayEnumerate({}) AS _m_position \
             WHERE _m_window0 > 0 AND _m_step * {per_step} = _m_base + _m_position - 1 AND _m_step < {}{}",
            self.finish(&parts),
            array(0, 1),
            grid.count,
            stale.map(|stale| format!(" AND {stale} = 0")).unwrap_or_default()
        )
    }

    /// For each series, an array of each part. They run from `_m_base`, which is the first cell at which a window with
    /// samples can begin, to the last cell with samples.
    fn cell_arrays(&self, relation: &Relation, grid: WindowGrid) -> String {
        let cell = match grid.range % grid.step {
            0 => grid.whole_steps(relation),
            edge => format!("2 * {} + ({} >= {edge})", grid.whole_steps(relation), grid.remainder(relation)),
        };
        let aggregates = self.aggregates().into_iter().enumerate().map(|(part, sql)| format!("{sql} AS _m_part{part}"));
        let cells = select_by_series(relation, &format!("{cell} AS _m_cell, {}", list(aggregates)), ", _m_cell");
        let scattered = |(part, (_, merge)): (usize, (String, Merge))| {
            format!(
                "arrayReduce('groupArrayInsertAt({})', groupArray(_m_part{part}), \
                 arrayMap(_a -> toUInt32(_a - _m_base), groupArray(_m_cell))) AS {}",
                merge.empty(),
                array(part, 1)
            )
        };
        format!(
            "SELECT {SERIES}, greatest(min(_m_cell) - {}, toInt64(0)) AS _m_base, {} FROM ({cells}) GROUP BY {SERIES}",
            Cells::of(grid).per_window - 1,
            list(self.parts().into_iter().enumerate().map(scattered))
        )
    }

    /// Adds to `query` the arrays for `earlier` cells and the `later` ones after them, from those for either length.
    fn lengthened(&self, query: &str, earlier: i64, later: i64) -> String {
        let parts = self.parts();
        let halves = |part: usize| {
            let (after, empty) = (array(part, later), parts[part].1.empty());
            let shifted = format!("arrayResize(arraySlice({after}, {}), length({after}), {empty})", earlier + 1);
            [array(part, earlier), shifted]
        };
        let columns = |part: usize| {
            let merged = parts[part].1.of_arrays(halves(part), halves(0));
            format!("{}, {merged} AS {}", array(part, 1), array(part, earlier + later))
        };
        format!("SELECT {SERIES}, _m_base, {} FROM ({query})", list((0..parts.len()).map(columns)))
    }
}

/// The name of the array that holds one part of stretches of `length` cells.
fn array(part: usize, length: i64) -> String {
    format!("_m_part{part}_of{length}")
}

/// How overlapping windows are cut. Window `j` begins with cell `j * per_step`.
pub(super) struct Cells {
    /// 2 where windows end between the starts of others, and otherwise 1.
    pub per_step: i64,
    pub per_window: i64,
}

impl Cells {
    /// The cells of windows that overlap.
    pub(super) fn of(grid: WindowGrid) -> Cells {
        let steps = grid.range / grid.step;
        match grid.range % grid.step {
            0 => Cells { per_step: 1, per_window: steps },
            _ => Cells { per_step: 2, per_window: 2 * steps + 1 },
        }
    }
}
