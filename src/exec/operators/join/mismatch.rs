//! Explains a join of two non-empty streams that matched nothing, or a join on time that matched hardly anything.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use crate::context::{Context, Language};
use crate::diagnostic::{Error, Result, Span, invalid};
use crate::exec::operators::match_counts::{MatchCounts, SUGGEST_ASOF};
use crate::exec::operators::promql::explain_unmatched;
use crate::exec::stream::{Cuts, Reader, Stream};
use crate::frame::{Chunks, Frame, KeyEquality, Ranks, TIME, TableOrder};
use crate::plan::{AsOf, Direction, Join, Plan};
use crate::time::{Duration, Interval};

/// Notes whether a join has been read to its end, when what it matched tells whether it does what was meant.
pub(crate) struct Watch {
    inputs: Vec<Stream>,
    join: Join,
    span: Span,
    unread: AtomicIsize,
}

impl Watch {
    /// Joins that the user did not write need no watching.
    pub(crate) fn new(plan: &Plan, join: &Join, inputs: &[Stream]) -> Option<Arc<Watch>> {
        let span = plan.site.span;
        span.is_visible()
            .then(|| Arc::new(Watch { inputs: inputs.to_vec(), join: join.clone(), span, unread: 0.into() }))
    }

    /// The same stream, which tells this watch what it gives.
    pub(crate) fn over(self: Arc<Self>, joined: Stream) -> Stream {
        self.unread.store(joined.partitions.len() as isize, Relaxed);
        Stream { reader: Arc::new(WatchedReader { reader: joined.reader.clone(), watch: self }), ..joined }
    }

    fn saw(&self, partitions: usize) {
        self.unread.fetch_sub(partitions as isize, Relaxed);
    }

    /// Warns if the join matched nothing, or hardly anything.
    pub(crate) fn report(&self, counts: &MatchCounts, context: &Context) {
        if self.unread.load(Relaxed) > 0 {
            return;
        }
        let is_inner = self.join.outer == [false; 2];
        // An outer join on equal values may well be meant to find the rows without a partner.
        let warning = if counts.pairs() == 0 && (is_inner || self.join.asof.is_some()) {
            let label = if is_inner { "this join gives no rows" } else { "no row finds a partner" };
            self.explain(context.language()).ok().flatten().map(|warning| warning.at(self.span).label(label))
        } else {
            counts.few_matches().filter(|_| self.could_be_asof()).map(|it| it.at(self.span))
        };
        warning.into_iter().for_each(|warning| context.warn(warning));
    }

    fn is_on_time(&self) -> bool {
        self.join.on[0].iter().any(|name| &**name == TIME)
    }

    /// Whether an as-of join may be what was meant. PromQL's joins are on a grid of steps, which both sides share.
    fn could_be_asof(&self) -> bool {
        self.is_on_time() && self.join.asof.is_none() && self.join.key_equality == KeyEquality::Strict
    }

    fn explain(&self, language: Language) -> Result<Option<Error>> {
        let [left, right] = [keys_with_rows(&self.inputs[0])?, keys_with_rows(&self.inputs[1])?];
        if left.is_empty() || right.is_empty() {
            return Ok(None);
        }
        let split: usize = left.iter().map(Frame::tables).sum();
        let overlap = |ranks: Ranks| {
            ranks.buckets().iter().any(|it| (it[0] as usize) < split && it[it.len() - 1] as usize >= split)
        };
        let nothing = |cause: String| invalid!("the join matched nothing: {cause}");
        let has_equal_keys = overlap(Ranks::of_keys(left.iter().chain(&right), self.join.key_equality));
        if language == Language::Promql {
            let apart =
                invalid!("the match found nothing: series with equal labels never have values at the same step");
            return Ok(if has_equal_keys { Some(apart.info()) } else { explain_unmatched(&left, &right) });
        }
        if has_equal_keys {
            let equal_keys = |but: &str| nothing(format!("tables with equal keys exist, but {but}"));
            return Ok(Some(match self.join.asof {
                Some(asof) => equal_keys(&format!("no right row is {} a left one", describe_search(asof))),
                None if self.could_be_asof() => equal_keys("their times never coincide").help(SUGGEST_ASOF),
                None if self.is_on_time() => equal_keys("their times never coincide")
                    .help("align the times of both sides first, with `truncateTimeColumn` or `aggregateWindow`"),
                None => equal_keys(&format!("never agree on {}", self.join.on[0].join(", "))),
            }));
        }
        let names =
            |side: &[Frame]| side.iter().flat_map(Frame::keys).map(|key| key.name.clone()).collect::<BTreeSet<_>>();
        let (on_left, on_right) = (names(&left), names(&right));
        let mut causes = Vec::new();
        let mut culprits = Vec::new();
        for name in on_left.union(&on_right) {
            let all = left.iter().chain(&right);
            let parts: Vec<_> = all.map(|frame| (frame.key(name).map(|key| &key.array), frame.tables())).collect();
            if overlap(Ranks::of_parts(&parts, self.join.key_equality)) {
                continue;
            }
            let example = |side: &[Frame]| side.iter().find_map(|it| Some(it.key(name)?.array.cell(0).to_string()));
            culprits.push(format!("{name:?}"));
            causes.push(match (example(&left), example(&right)) {
                (Some(a), Some(b)) => format!("key column \"{name}\" differs ({a:?} on the left, {b:?} on the right)"),
                (a, _) => {
                    format!("\"{name}\" is in the key only on the {}", if a.is_some() { "left" } else { "right" })
                }
            });
        }
        Ok(Some(match causes.is_empty() {
            true => nothing(format!(
                "no two group keys are equal; the left has ({}) and the right has ({})",
                left[0].describe_key(0),
                right[0].describe_key(0)
            ))
            .help("use `group` on both sides to choose the columns that must match"),
            false => nothing(causes.join("; ")).help(format!(
                "only tables with equal group keys are joined: `drop(columns: [{}])` on both sides, or regroup them",
                culprits.join(", ")
            )),
        }))
    }
}

/// Where an as-of join looks, as in "within 5s before".
fn describe_search(asof: AsOf) -> String {
    let tolerance = asof.tolerance.map(Duration::from_nanos);
    match (asof.direction, tolerance) {
        (Direction::Backward, None) => "at or before".into(),
        (Direction::Forward, None) => "at or after".into(),
        (Direction::Nearest, None) => "at any time from".into(),
        (Direction::Backward, Some(tolerance)) => format!("within {tolerance} before"),
        (Direction::Forward, Some(tolerance)) => format!("within {tolerance} after"),
        (Direction::Nearest, Some(tolerance)) => format!("within {tolerance} of"),
    }
}

/// The keys of the tables that have rows. That of a long table may be repeated.
fn keys_with_rows(stream: &Stream) -> Result<Vec<Frame>> {
    let mut keys = Vec::new();
    for frame in stream.frames(stream.batches(&stream.in_order(&stream.ids(), TableOrder::Key))) {
        keys.extend(Some(frame?.without_empty_tables().with_single_rows([])).filter(|keys| keys.tables() > 0));
    }
    Ok(keys)
}

struct WatchedReader {
    reader: Arc<dyn Reader>,
    watch: Arc<Watch>,
}

impl Reader for WatchedReader {
    fn read(&self, ids: &[u32], range: Interval) -> Result<Vec<Frame>> {
        self.reader.read(ids, range).inspect(|_| self.watch.saw(ids.len()))
    }

    fn chunks(&self, id: u32) -> Option<Chunks> {
        let (mut chunks, watch) = (self.reader.chunks(id)?, self.watch.clone());
        let watched = std::iter::from_fn(move || {
            let chunk = chunks.next();
            watch.saw(usize::from(chunk.is_none()));
            chunk
        });
        Some(Box::new(watched.fuse()))
    }

    fn cuts(&self, id: u32) -> Cuts {
        self.reader.cuts(id)
    }
}
