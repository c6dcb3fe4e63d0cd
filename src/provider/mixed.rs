//! Reads series whose field has changed its type. Each type is stored as a series of its own, with the same key.
//!
//! Invariant: a scan lists a key once. Its table has one type of value, or reading it fails and says what to do.

use std::sync::Arc;

use roaring::RoaringBitmap;

use super::{Demand, ScanRequest, SeriesSet, United};
use crate::context::Language;
use crate::diagnostic::{Error, Result, invalid};
use crate::frame::{Array, Cell, Column, Data, Frame, KeyEquality, Ranks, Type, VALUE, merge_equal_keys};
use crate::points::KeyGroup;

/// Opens the series of some groups, whose keys differ.
type OpenSeries<'a> = dyn Fn(Vec<KeyGroup>, &ScanRequest) -> Result<Arc<dyn SeriesSet>> + 'a;

/// What a provider can tell of the points that series have in a scan's range.
pub(crate) struct PointProbes<'a> {
    /// Those of some series that are quickly seen to have none.
    pub surely_empty: &'a dyn Fn(&RoaringBitmap) -> Result<RoaringBitmap>,
    /// The time of one of a series' points, if it has any.
    pub some_time: &'a dyn Fn(u32) -> Result<Option<i64>>,
}

/// One type of a key that has several.
struct Variant<'a> {
    group: &'a KeyGroup,
    table: usize,
    /// The time of one of its points.
    time: i64,
}

/// Opens `groups` of `bucket` as one set, in which each key is one series.
pub(crate) fn open_mixed(
    bucket: &str,
    groups: Vec<KeyGroup>,
    request: &ScanRequest,
    probes: PointProbes,
    open: &OpenSeries,
) -> Result<Arc<dyn SeriesSet>> {
    let ranks = Ranks::of_keys(groups.iter().map(|group| &group.keys), KeyEquality::Strict);
    if ranks.all_distinct() {
        return open(groups, request);
    }
    let tables: Vec<_> = groups.iter().flat_map(|it| (0..it.series.len()).map(move |table| (it, table))).collect();
    let buckets = ranks.buckets();
    let shared_keys = || buckets.iter().filter(|members| members.len() > 1);
    let series_of = |&member: &u32| tables[member as usize].0.series[tables[member as usize].1];
    let namesakes: RoaringBitmap = shared_keys().flatten().map(series_of).collect();
    let mut empty = (probes.surely_empty)(&namesakes)?;
    let (mut mixed, mut refusal) = (RoaringBitmap::new(), None);
    for same_key in shared_keys() {
        request.context.check()?;
        let mut members: Vec<u32> = same_key.iter().copied().filter(|it| !empty.contains(series_of(it))).collect();
        let are_numbers = members.iter().all(|&member| tables[member as usize].0.ty.is_numeric());
        let is_refused = request.needs_value && !(are_numbers && request.widens_numbers);
        // An error must rest on points that are there. One is enough to fail the query.
        if members.len() > 1 && is_refused && refusal.is_none() {
            let mut variants = Vec::new();
            for (group, table) in members.iter().map(|&member| tables[member as usize]) {
                match (probes.some_time)(group.series[table])? {
                    Some(time) => variants.push(Variant { group, table, time }),
                    None => _ = empty.insert(group.series[table]),
                }
            }
            members.retain(|it| !empty.contains(series_of(it)));
            refusal = (variants.len() > 1).then(|| changed_type(bucket, variants, request.context.language()));
        }
        if members.len() > 1 {
            mixed.extend(members.iter().map(series_of));
        }
    }
    let chosen = |keep: &dyn Fn(&KeyGroup, u32) -> bool| -> Vec<KeyGroup> {
        groups.iter().filter_map(|it| it.clone().narrow(|table| keep(it, it.series[table]))).collect()
    };
    let plain = chosen(&|_, series| !empty.contains(series) && !mixed.contains(series));
    if mixed.is_empty() {
        return open(plain, request);
    }
    // The types of one key are merged row by row, so no row may stand for others.
    let request = ScanRequest { needs_time: true, demand: Demand::All, ..request.clone() };
    let mut widened = open(Vec::new(), &request)?;
    for ty in [Type::Float, Type::Int, Type::UInt, Type::Bool, Type::Str] {
        let of_type = open(chosen(&|group, series| group.ty == ty && mixed.contains(series)), &request)?;
        let (context, refusal) = (request.context.clone(), refusal.clone());
        widened = Arc::new(United::new([widened, of_type], move |earlier, later| {
            let frames: Vec<Frame> = earlier.into_iter().chain(later).map(with_floats).collect();
            if let Some(error) = refusal.as_ref().filter(|_| !frames.is_empty()) {
                return Err(error.clone());
            }
            merge_equal_keys(frames, &context)?.into_iter().map(Frame::in_time_order).collect()
        }));
    }
    Ok(Arc::new(United::new([open(plain, &request)?, widened], |plain, widened| Ok([plain, widened].concat()))))
}

fn with_floats(frame: Frame) -> Frame {
    let Ok(values) = frame.values(VALUE) else { return frame };
    let Some(floats) = values.to_floats() else { return frame };
    let floats = Array::new(Data::Float(floats), values.nulls().cloned());
    frame.with_column(Column::row(VALUE, floats))
}

fn changed_type(bucket: &str, mut variants: Vec<Variant>, language: Language) -> Error {
    variants.sort_by_key(|variant| variant.time);
    let Variant { group, table, .. } = variants[0];
    let key: Vec<String> = group.keys.keys().map(|it| format!("{}={}", it.name, it.array.cell(table))).collect();
    let types: Vec<String> = variants.iter().map(|it| format!("{} at {}", it.group.ty, Cell::Time(it.time))).collect();
    let error =
        invalid!("the series {} of \"{}\" changes its type: it is {}", key.join(","), bucket, types.join(", and "));
    error.help(if language == Language::Flux && variants.iter().all(|it| it.group.ty.is_numeric()) {
        "add `|> toFloat()` after the filters, or choose a range that has one of the types"
    } else {
        "choose a range that has one of the types, filter this field out, or delete the points of the wrong type"
    })
}
