//! A part of a bucket: an interval of time, and the series whose tags have certain values.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::ViewReach;
use crate::context::Context;
use crate::diagnostic::{Result, Span};
use crate::expr::{Expr, RowOp};
use crate::flux::ast::BinaryOp;
use crate::provider::ScanRequest;
use crate::store::{Bucket, Snapshot};
use crate::time::Interval;

/// A tag with more values than this no longer narrows a part.
const MOST_VALUES: usize = 64;
/// Beyond this many parts, the closest are joined.
const MOST_PARTS: usize = 32;

/// Some rows of a view or of its sources.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ViewPart {
    pub start: i64,
    pub stop: i64,
    /// A series is in the part if each of these tags has one of its values.
    tags: BTreeMap<String, BTreeSet<String>>,
}

impl ViewPart {
    /// Every series, in an interval.
    pub(crate) fn of_all_series(Interval { start, stop }: Interval) -> ViewPart {
        ViewPart { start, stop, tags: BTreeMap::new() }
    }

    /// What the changes numbered above `after` touched.
    pub(super) fn touched(
        snapshot: &Snapshot,
        bucket: &Bucket,
        after: i64,
        reach: &ViewReach,
    ) -> Result<Vec<ViewPart>> {
        let regions = snapshot.touched(bucket, after)?.into_iter().map(|region| (region.range, region.series));
        let part = |(range, series): (Interval, RoaringBitmap)| {
            let mut part = ViewPart::of_all_series(range);
            if series.len() > (MOST_VALUES * MOST_VALUES) as u64 {
                return Ok(part);
            }
            for (position, group) in snapshot.keys(bucket, &series)?.iter().enumerate() {
                let stable = group.keys.keys().filter(|key| reach.tags.contains(&key.name));
                let tags =
                    stable.map(|key| (key.name.to_string(), key.array.cells().map(|it| it.to_string()).collect()));
                let own = ViewPart { tags: tags.collect(), ..part.clone() };
                if position == 0 {
                    part = own.clone();
                }
                part = part.with_series_of(own);
            }
            Ok(part)
        };
        join_close(regions.collect(), |a, b| a | b).into_iter().map(part).collect()
    }

    /// The times that it covers.
    pub(crate) fn range(&self) -> Interval {
        Interval { start: self.start, stop: self.stop }
    }

    /// What it has in common with `range`, if anything.
    pub(crate) fn within(&self, range: Interval) -> Option<ViewPart> {
        let Interval { start, stop } = self.range().intersect(range);
        (start < stop).then(|| ViewPart { start, stop, tags: self.tags.clone() })
    }

    /// What is left of it after `beginning`, if anything.
    pub(crate) fn after(&self, beginning: &ViewPart) -> Option<ViewPart> {
        self.within(Interval { start: beginning.stop, stop: i64::MAX })
    }

    /// The output that this input can change, which is also the input that this output depends on.
    pub(crate) fn through(mut self, reach: &ViewReach) -> ViewPart {
        self.tags.retain(|name, _| reach.tags.contains(name));
        ViewPart { start: self.start.saturating_sub(reach.time), stop: self.stop.saturating_add(reach.time), ..self }
    }

    /// Widens it to hold the series of `other` too.
    fn with_series_of(mut self, mut other: ViewPart) -> ViewPart {
        self.tags.retain(|name, values| {
            other.tags.remove(name).is_some_and(|more| {
                values.extend(more);
                values.len() <= MOST_VALUES
            })
        });
        self
    }

    /// Parts that cover these, ascending and apart in time.
    pub(super) fn merge(parts: Vec<ViewPart>) -> Vec<ViewPart> {
        let joined = join_close(parts.into_iter().map(|part| (part.range(), part)).collect(), ViewPart::with_series_of);
        joined.into_iter().map(|(Interval { start, stop }, part)| ViewPart { start, stop, ..part }).collect()
    }

    /// The test that its series pass, unless it has them all.
    pub(super) fn predicate(&self) -> Option<Arc<Expr>> {
        let binary = |op, left, right| Expr::new(RowOp::Binary(op, left, right), Span::default());
        Expr::all(self.tags.iter().filter_map(|(name, values)| {
            let equals = |value: &String| {
                binary(BinaryOp::Eq, Expr::column(0, &name.as_str().into()), Expr::of(&value.as_str().into()))
            };
            values.iter().map(equals).reduce(|left, right| binary(BinaryOp::Or, left, right))
        }))
    }

    /// Asks a provider for this part.
    pub(crate) fn request(&self, context: &Context) -> ScanRequest {
        ScanRequest {
            range: self.range(),
            predicate: self.predicate(),
            widens_numbers: true,
            ..ScanRequest::everything(context)
        }
    }
}

/// Joins intervals that overlap, and the closest others while there are too many.
fn join_close<T>(mut items: Vec<(Interval, T)>, join: impl Fn(T, T) -> T) -> Vec<(Interval, T)> {
    items.sort_by_key(|(range, _)| range.start);
    let mut reached = items.first().map_or(0, |(range, _)| range.start);
    let gap = |(range, _): &(Interval, T)| {
        let gap = range.start.saturating_sub(reached);
        reached = reached.max(range.stop);
        gap
    };
    let mut gaps: Vec<i64> = items.iter().map(gap).collect();
    gaps.sort_unstable_by_key(|&gap| std::cmp::Reverse(gap));
    let widest_bridged = gaps.get(MOST_PARTS - 1).map_or(0, |&gap| gap.max(0));
    let mut joined: Vec<(Interval, T)> = Vec::new();
    for (range, item) in items {
        let earlier = joined.pop_if(|(last, _)| range.start.saturating_sub(last.stop) <= widest_bridged);
        joined.push(match earlier {
            Some((last, so_far)) => (last.hull(range), join(so_far, item)),
            None => (range, item),
        });
    }
    joined
}
