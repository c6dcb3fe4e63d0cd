//! Has ClickHouse compute PromQL's range functions, and partial aggregates of them, to meet a [`StepDemand`].
//!
//! Invariant: each series is in one statement, and each statement has few enough series for ClickHouse's memory. The
//! plan's own steps still drop names, merge series and finish aggregations, so they also report the same errors.

mod changes;
mod folds;
mod grid;
mod statement;

use hashbrown::HashMap;

use super::fetch::{Naming, RowSelect};
use super::ids::{FieldId, SeriesId};
use super::relation::Relation;
use super::series::{RemoteSeries, TableShape};
use super::source::Listing;
use super::sql::LISTED_IDS;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{Frame, KeyEquality, Names, Ranks, TIME, Type, VALUE};
use crate::points::KeyGroup;
use crate::provider::StepDemand;
use grid::select_by_series;
use statement::StepSelect;

/// The samples that one statement may gather on a shard, at about 50 bytes each.
const STATEMENT_SAMPLES: f64 = 8e6;
/// Statements grow with the shards only up to this many, since one server sorts all their results.
const MOST_SHARERS: usize = 8;
/// The state of a window or cell takes the memory of this many samples.
const STATE_SAMPLES: f64 = 4.0;
/// One in this many series is measured first, and at most this many.
const PROBED_SERIES: usize = 32;
/// Fewer series than that are not measured, if they have no more states than this.
const FEW_STATES: f64 = 1e5;

/// Whether ClickHouse can meet `demand`.
pub(super) fn can_meet(demand: &StepDemand) -> bool {
    StepSelect::of(demand).is_some()
}

/// For `explain`: the statement that meets `demand` for the series of `relation`.
pub(super) fn describe(demand: &StepDemand, relation: &Relation) -> Option<String> {
    let select = StepSelect::of(demand)?;
    select.for_each_group(relation, 0, "<its group>", 0).or_else(|| Some(select.for_each_series(relation)))
}

/// The series of `groups`, with the rows that `demand` asks for. There are none if fetching the samples costs less.
pub(super) fn open(
    demand: &StepDemand,
    listing: &Listing,
    groups: &[KeyGroup],
    context: &Context,
) -> Result<Option<RemoteSeries>> {
    let Some(select) = StepSelect::of(demand) else { return Ok(None) };
    // Text and booleans are not samples.
    let groups: Vec<KeyGroup> = groups.iter().filter(|group| group.ty.is_numeric()).cloned().collect();
    let mut series = listing.typed_ids(&groups);
    // Neighbours in this order are stored together.
    series.sort_unstable_by_key(|(ty, id)| (*ty as u8, id.tags(), id.field));
    let Some(mut per_statement) = series_per_statement(&select, listing, &series, context)? else { return Ok(None) };
    let numbers = group_numbers(demand, listing, &groups);
    if numbers.is_some() {
        per_statement = per_statement.min(LISTED_IDS);
    }
    let relations: Vec<_> = series.chunks(per_statement).flat_map(|some| listing.relations(some.to_vec())).collect();
    let Statements { selects, reply_ids } = numbers
        .and_then(|numbers| Statements::for_each_group(&select, &relations, &numbers))
        .unwrap_or_else(|| Statements::for_each_series(&select, &relations));

    let has_rows = |series: u32| reply_ids.contains_key(&listing.ids[series as usize]);
    let narrowed =
        |group: &KeyGroup| KeyGroup { ty: Type::Float, ..group.clone() }.narrow(|table| has_rows(group.series[table]));
    let groups: Vec<KeyGroup> = groups.iter().filter_map(narrowed).collect();
    let ids = listing.typed_ids(&groups).iter().map(|(_, id)| reply_ids[id]).collect();
    let shape = |group: KeyGroup| {
        let keys = group.keys.keys().map(|key| key.name.clone());
        let order = [TIME.into(), VALUE.into()].into_iter().chain(keys).collect();
        TableShape { keys: group.keys, values: vec![(VALUE.into(), Type::Float)], order }
    };
    let shapes = groups.into_iter().map(shape).collect();
    Ok(Some(RemoteSeries::new(Listing { ids, ..listing.clone() }, shapes, selects, true, context)))
}

fn row_select(sql: String, series: Vec<SeriesId>) -> RowSelect {
    RowSelect {
        sql,
        sql_for_missing: None,
        types: vec![Type::Float],
        naming: Naming::Full,
        series,
        merges_shards: true,
    }
}

/// How many of `series` fit in a statement, going by a few of them. There is no number if they have under two samples
/// for each state that ClickHouse would compute, as when the step is close to the samples' spacing.
fn series_per_statement(
    select: &StepSelect,
    listing: &Listing,
    series: &[(Type, SeriesId)],
    context: &Context,
) -> Result<Option<usize>> {
    if series.len() < PROBED_SERIES && series.len() as f64 * select.states(f64::INFINITY, u64::MAX) <= FEW_STATES {
        return Ok(Some(PROBED_SERIES));
    }
    let stride = (series.len() / PROBED_SERIES).max(PROBED_SERIES);
    let probed: Vec<_> = series.iter().copied().step_by(stride).collect();
    let (mut samples, mut states, mut measured) = (0.0, 0.0, 0);
    for relation in listing.relations(probed.clone()) {
        let columns = format!("count(), toUInt64(max({0}) - min({0}))", relation.time);
        let statement = listing.points.statement(select_by_series(&relation, &columns, ""), context);
        let sizes = listing
            .points
            .client()
            .rows(statement, |[_, _, _, counts, spans], row| (counts.words[row] as f64, spans.words[row]))?;
        measured += sizes.len();
        for (count, span) in sizes {
            samples += count;
            states += select.states(count, span);
        }
    }
    if measured == 0 {
        // Nothing is known of the others, so they may have a sample in every window.
        states = select.states(f64::INFINITY, u64::MAX);
    } else if samples < 2.0 * states {
        return Ok(None);
    }
    let held = (STATE_SAMPLES * states + select.gathered(samples)) / measured.max(1) as f64;
    let sharers = if select.gathers_samples() { listing.points.shard_count().min(MOST_SHARERS) } else { 1 };
    Ok(Some((STATEMENT_SAMPLES * sharers as f64 / held).max(1.0) as usize))
}

/// The number of each series' group, if an aggregation is demanded. There are none if series merge when their names are
/// dropped, since only their own values can show whether they clash.
fn group_numbers(demand: &StepDemand, listing: &Listing, groups: &[KeyGroup]) -> Option<HashMap<SeriesId, u32>> {
    let labels = &demand.across.as_ref()?.labels;
    let ranks = |names: &Names, equality| {
        let keys = groups.iter().map(|group| group.keys.clone().retain_columns(|key| names.contains(&key.name)));
        Ranks::of_keys(&keys.collect::<Vec<Frame>>(), equality)
    };
    let kept = Names::except(demand.over_time.dropped_keys());
    ranks(&kept, KeyEquality::IgnoreEmpty).all_distinct().then(|| {
        let ids = listing.typed_ids(groups).into_iter().map(|(_, id)| id);
        ids.zip(ranks(&kept.intersect(labels), KeyEquality::Strict).ids).collect()
    })
}

/// The statements of one scan.
#[derive(Default)]
struct Statements {
    selects: Vec<RowSelect>,
    /// For each series that gets rows, the id that they have in the replies.
    reply_ids: HashMap<SeriesId, SeriesId>,
}

impl Statements {
    fn for_each_series(select: &StepSelect, relations: &[Relation]) -> Statements {
        let mut all = Statements::default();
        for relation in relations {
            let series = relation.series.clone();
            all.reply_ids.extend(series.iter().map(|id| (*id, *id)));
            all.selects.push(row_select(select.for_each_series(relation), series));
        }
        all
    }

    /// A group's partial aggregate from a statement becomes the rows of its first series in that statement.
    fn for_each_group(
        select: &StepSelect,
        relations: &[Relation],
        group_numbers: &HashMap<SeriesId, u32>,
    ) -> Option<Statements> {
        let mut all = Statements::default();
        for (statement, relation) in relations.iter().enumerate() {
            // Groups are numbered anew in each statement, so that the reply's numbers are short.
            let (mut own_numbers, mut series) = (HashMap::<u32, u32>::new(), Vec::new());
            for id in &relation.series {
                let next = series.len() as u32;
                if *own_numbers.entry(group_numbers[id]).or_insert(next) == next {
                    let reply_id = SeriesId { field: FieldId(statement as u64), tags_high: next.into(), tags_low: 0 };
                    all.reply_ids.insert(*id, reply_id);
                    series.push(reply_id);
                }
            }
            let outside = Relation { field: "_m_field".into(), tags_high: "_m_high".into(), ..relation.clone() };
            let group = outside.group_number(|id| own_numbers[&group_numbers[id]])?;
            let sql = select.for_each_group(relation, statement, &group, series.len())?;
            all.selects.push(row_select(sql, series));
        }
        Some(all)
    }
}
