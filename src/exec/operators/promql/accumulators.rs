//! PromQL's accumulators. They serve both the sliding windows of one series and the series of a group.

use crate::frame::accumulator::Accumulator;

/// An accumulator of floats whose state is a few floats, and so can be kept in columns.
pub(crate) trait FloatAccumulator: Accumulator<Value = f64, State: AsRef<[f64]> + AsMut<[f64]>> {}

impl<A: Accumulator<Value = f64, State: AsRef<[f64]> + AsMut<[f64]>>> FloatAccumulator for A {}

/// The sum, and what rounding took from it.
pub(crate) struct CompensatedSum;

impl Accumulator for CompensatedSum {
    type Value = f64;
    type State = [f64; 2];
    const EMPTY: [f64; 2] = [0.0; 2];

    fn of(value: f64) -> [f64; 2] {
        [value, -0.0]
    }

    fn merge([a, lost_a]: [f64; 2], [b, lost_b]: [f64; 2]) -> [f64; 2] {
        let total = a + b;
        let added = total - a;
        [total, lost_a + lost_b + (a - (total - added) + (b - added))]
    }

    fn finish([sum, lost]: [f64; 2]) -> f64 {
        if sum.is_finite() { sum + lost } else { sum }
    }
}

/// A [`CompensatedSum`], the count, and a scaled sum that cannot overflow.
pub(crate) struct CompensatedMean;

const SCALE: f64 = 4_294_967_296.0;

impl Accumulator for CompensatedMean {
    type Value = f64;
    type State = [f64; 4];
    const EMPTY: [f64; 4] = [0.0; 4];

    fn of(value: f64) -> [f64; 4] {
        [value, -0.0, 1.0, value / SCALE]
    }

    fn merge(a: [f64; 4], b: [f64; 4]) -> [f64; 4] {
        let [sum, lost] = CompensatedSum::merge([a[0], a[1]], [b[0], b[1]]);
        [sum, lost, a[2] + b[2], a[3] + b[3]]
    }

    fn finish([sum, lost, count, scaled]: [f64; 4]) -> f64 {
        if sum.is_finite() { (sum + lost) / count } else { scaled / count * SCALE }
    }
}

/// The number of values, or without `EXACT`, 1.
pub(crate) struct ValueCount<const EXACT: bool>;

impl<const EXACT: bool> Accumulator for ValueCount<EXACT> {
    type Value = f64;
    type State = [f64; 1];
    const EMPTY: [f64; 1] = [0.0];

    fn of(_: f64) -> [f64; 1] {
        [1.0]
    }

    fn merge([a]: [f64; 1], [b]: [f64; 1]) -> [f64; 1] {
        [a + b]
    }

    fn finish([count]: [f64; 1]) -> f64 {
        if EXACT { count } else { 1.0 }
    }
}

/// The greatest value, or without `GREATEST`, the least. NaN loses to any number.
pub(crate) struct Extreme<const GREATEST: bool>;

impl<const GREATEST: bool> Extreme<GREATEST> {
    /// Whether `later` takes the place of `earlier`. It does in a tie.
    pub(crate) fn later_wins(earlier: f64, later: f64) -> bool {
        earlier.is_nan() | if GREATEST { later >= earlier } else { later <= earlier }
    }
}

impl<const GREATEST: bool> Accumulator for Extreme<GREATEST> {
    type Value = f64;
    type State = [f64; 1];
    const EMPTY: [f64; 1] = [f64::NAN];

    fn of(value: f64) -> [f64; 1] {
        [value]
    }

    fn merge([earlier]: [f64; 1], [later]: [f64; 1]) -> [f64; 1] {
        [if Self::later_wins(earlier, later) { later } else { earlier }]
    }

    fn finish([value]: [f64; 1]) -> f64 {
        value
    }
}

/// The population variance, or with `ROOT` the standard deviation: a count, a mean and a sum of squares.
pub(crate) struct Variance<const ROOT: bool>;

impl<const ROOT: bool> Accumulator for Variance<ROOT> {
    type Value = f64;
    type State = [f64; 3];
    const EMPTY: [f64; 3] = [0.0; 3];

    fn of(value: f64) -> [f64; 3] {
        [1.0, value, if value.is_finite() { 0.0 } else { f64::NAN }]
    }

    fn merge(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
        let (gap, share) = (b[1] - a[1], b[0] / (a[0] + b[0]));
        [a[0] + b[0], a[1] + gap * share, a[2] + b[2] + gap * a[0] * (gap * share)]
    }

    fn finish([count, _, squares]: [f64; 3]) -> f64 {
        if ROOT { (squares / count).sqrt() } else { squares / count }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_cuts_do_not_matter<A: Accumulator<Value = f64>>(expected: f64) {
        let values = [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0];
        for cut in 1..values.len() {
            let [earlier, later] = [&values[..cut], &values[cut..]].map(|part| A::update(A::EMPTY, part));
            let found = A::finish(A::merge(earlier, later));
            assert!((found - expected).abs() < 1e-12, "{} cut at {cut}: {found}", std::any::type_name::<A>());
        }
    }

    #[test]
    fn states_merge_wherever_values_are_cut() {
        assert_cuts_do_not_matter::<crate::frame::accumulator::FloatSum>(40.0);
        assert_cuts_do_not_matter::<CompensatedSum>(40.0);
        assert_cuts_do_not_matter::<CompensatedMean>(5.0);
        assert_cuts_do_not_matter::<ValueCount<true>>(8.0);
        assert_cuts_do_not_matter::<Extreme<false>>(2.0);
        assert_cuts_do_not_matter::<Extreme<true>>(9.0);
        assert_cuts_do_not_matter::<Variance<true>>(2.0);
    }
}
