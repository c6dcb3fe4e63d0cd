//! Finds the rows that `min` and `max` select.

use std::ops::Range;

use arrow::buffer::NullBuffer;

use super::NO_ROW;
use super::accumulator::LANES;

/// The first row of each stretch with its lowest or highest value. NaN wins only where there is nothing else.
#[multiversion::multiversion(targets("x86_64+avx2"))]
pub(crate) fn extremes<T: Copy + PartialOrd>(
    values: &[T],
    nulls: Option<&NullBuffer>,
    stretches: &[Range<usize>],
    highest: bool,
) -> Vec<u32> {
    let mut found = Vec::with_capacity(stretches.len());
    for rows in stretches {
        found.push(if highest {
            extreme(values, nulls, rows.clone(), |a, b| a > b)
        } else {
            extreme(values, nulls, rows.clone(), |a, b| a < b)
        });
    }
    found
}

#[inline(always)]
fn extreme<T: Copy + PartialOrd>(
    values: &[T],
    nulls: Option<&NullBuffer>,
    rows: Range<usize>,
    beats: impl Fn(T, T) -> bool,
) -> u32 {
    let valid = |row: &usize| nulls.is_none_or(|nulls| nulls.is_valid(*row));
    let Some(first) = rows.clone().find(|row| valid(row) && values[*row].partial_cmp(&values[*row]).is_some()) else {
        return rows.into_iter().find(valid).map_or(NO_ROW, |row| row as u32);
    };
    if nulls.is_some() || rows.len() < 2 * LANES {
        return (first..rows.end)
            .filter(valid)
            .fold(first, |best, row| if beats(values[row], values[best]) { row } else { best }) as u32;
    }
    let better = |best: T, value: T| if beats(value, best) { value } else { best };
    let (chunks, rest) = values[first..rows.end].as_chunks::<LANES>();
    let lanes = chunks
        .iter()
        .fold([values[first]; LANES], |best, chunk| std::array::from_fn(|lane| better(best[lane], chunk[lane])));
    let best = lanes.iter().chain(rest).copied().fold(values[first], better);
    (first + values[first..rows.end].iter().position(|&value| value == best).unwrap_or(0)) as u32
}
