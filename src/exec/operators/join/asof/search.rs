//! Finds the partners of ascending times among other ascending times, in one pass over both.

use std::hint::select_unpredictable;

use crate::exec::operators::matching::always_rises;
use crate::frame::NO_ROW;
use crate::plan::AsOf;

/// Sets `partners` to the row of each left time's partner, or [`NO_ROW`]. The right rows are numbered from `first`.
pub(super) fn find_partners(left: &[i64], right: &[i64], first: u32, asof: AsOf, partners: &mut [u32]) {
    if always_rises(right) {
        return find_among_distinct(left, right, first, asof, partners);
    }
    let is_last_at_its_time = |&row: &usize| right.get(row + 1) != Some(&right[row]);
    let rows: Vec<usize> = (0..right.len()).filter(is_last_at_its_time).collect();
    let distinct: Vec<i64> = rows.iter().map(|&row| right[row]).collect();
    find_among_distinct(left, &distinct, 0, asof, partners);
    for partner in partners {
        *partner = rows.get(*partner as usize).map_or(NO_ROW, |&row| first + row as u32);
    }
}

/// As [`find_partners`], where no time repeats on the right.
fn find_among_distinct(left: &[i64], right: &[i64], first: u32, asof: AsOf, partners: &mut [u32]) {
    let Some(last) = right.len().checked_sub(1) else { return partners.fill(NO_ROW) };
    count_up_to(left, right, partners);
    let [most_before, most_after] = asof.limits();
    for (&time, partner) in left.iter().zip(partners) {
        let count = *partner as usize;
        let (before, after) = (count.saturating_sub(1).min(last), count.min(last));
        let (gap_before, gap_after) = (time.wrapping_sub(right[before]) as u64, right[after].wrapping_sub(time) as u64);
        let has_before = (count > 0) & (gap_before <= most_before);
        let has_after = (count <= last) & (gap_after <= most_after);
        let takes_before = has_before & !(has_after & (gap_after < gap_before));
        let row = first + select_unpredictable(takes_before, before, after) as u32;
        *partner = select_unpredictable(has_before | has_after, row, NO_ROW);
    }
}

/// Sets `counts` to how many right times are at or before each left one.
///
/// Two clocks interleave unpredictably, so a merge that branches on each row is slow. This compares a block of left
/// times with a block of right ones, all with all, which takes a few vector instructions.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn count_up_to(left: &[i64], right: &[i64], counts: &mut [u32]) {
    const LEFTS: usize = 8;
    const RIGHTS: usize = 12;
    let mut passed = left.first().map_or(0, |first| right.partition_point(|time| time <= first));
    let (blocks, rest) = left.as_chunks::<LEFTS>();
    let (block_counts, rest_counts) = counts.as_chunks_mut::<LEFTS>();
    for (times, counts) in blocks.iter().zip(block_counts) {
        // How many of the right times that were compared are after each of `times`.
        let mut later = [0_i64; LEFTS];
        let mut count_later = |others: &[i64]| {
            for other in others {
                for lane in 0..LEFTS {
                    later[lane] += i64::from(*other > times[lane]);
                }
            }
        };
        let mut compared = passed;
        loop {
            let Some(others) = right[compared..].first_chunk::<RIGHTS>() else {
                count_later(&right[compared..]);
                compared = right.len();
                break;
            };
            count_later(others);
            compared += RIGHTS;
            if others[RIGHTS - 1] > times[LEFTS - 1] {
                break;
            }
        }
        *counts = later.map(|later| (compared as i64 - later) as u32);
        passed = counts[LEFTS - 1] as usize;
    }
    for (time, count) in rest.iter().zip(rest_counts) {
        passed += right[passed..].iter().take_while(|other| *other <= time).count();
        *count = passed as u32;
    }
}
