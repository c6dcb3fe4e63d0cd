//! Opens the scans of a plan. Those that read the same files over the same range share one pass over them.

use std::sync::Arc;

use hashbrown::HashMap;

use super::align::by_common_keys;
use super::operators::with_bounds;
use super::step::Step;
use super::stream::{Cuts, KnownCuts, Partition, Properties, Reader, Stream, TABLE_BYTES};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::{Array, Column, Frame, Names, START, STOP};
use crate::plan::{Op, Plan, Scan, topological};
use crate::provider::{ScanRequest, SeriesSet};
use crate::time::Interval;

/// What the scans of a plan share.
pub(crate) struct Scans {
    passes: Vec<Pass>,
    /// For each bound of a scan, a column of it. Keys share these, since there may be millions.
    bounds: HashMap<i64, Array>,
}

struct Pass {
    scans: Vec<Scan>,
    opened: Option<Arc<dyn SeriesSet>>,
}

impl Pass {
    fn serves(&self, scan: &Scan) -> bool {
        Arc::ptr_eq(&self.scans[0].provider, &scan.provider) && self.scans[0].range == scan.range
    }
}

impl Scans {
    pub(crate) fn new(roots: &[Plan]) -> Scans {
        let mut passes: Vec<Pass> = Vec::new();
        for node in topological(roots) {
            let Op::Scan(scan) = &node.op else { continue };
            match passes.iter_mut().find(|pass| pass.serves(scan)) {
                Some(pass) => pass.scans.push(scan.clone()),
                None if scan.provider.reads_unselected_rows() => {
                    passes.push(Pass { scans: vec![scan.clone()], opened: None })
                }
                None => {}
            }
        }
        passes.retain(|pass| pass.scans.len() > 1);
        Scans { passes, bounds: HashMap::new() }
    }

    /// The stream of a scan, with a partition for each series where their keys allow it.
    pub(crate) fn open(&mut self, scan: &Scan, step: Step) -> Result<Stream> {
        let series = step.meter.time_work(|| self.list_series(scan, &step.context))?;
        self.stream_of(series, scan.range, step)
    }

    /// The stream of some series, whose keys get the `bounds`.
    pub(crate) fn stream_of(
        &mut self,
        series: Arc<dyn SeriesSet>,
        bounds: Option<Interval>,
        step: Step,
    ) -> Result<Stream> {
        let reader = ScanReader { series, bounds, step: step.clone(), cuts: KnownCuts::default() };
        let keys = reader.series.keys().iter().map(|keys| self.bounded_keys(keys, bounds));
        let keys: Vec<Frame> = keys.collect();
        let partition = |series: u32| Partition {
            bytes: TABLE_BYTES + reader.series.size(series).0 * reader.series.row_bytes(series),
            location: series,
        };
        let partitions = (0..keys.iter().map(Frame::tables).sum::<usize>() as u32).map(partition).collect();
        let properties = Properties {
            is_exact: true,
            is_uniform: true,
            has_cuts: true,
            table_order: step.node.layout.tables,
            key_names: Names::only(keys.iter().flat_map(Frame::keys).map(|key| &key.name)),
            growth: 1,
        };
        let series = Stream { keys, partitions, properties, reader: Arc::new(reader), context: step.context };
        by_common_keys(series, false)
    }

    /// The key columns of some series, with the `bounds` of their scan.
    fn bounded_keys(&mut self, series: &Frame, bounds: Option<Interval>) -> Frame {
        let count = series.tables();
        let column = |(name, time): (&str, i64)| {
            let times = self.bounds.entry(time).or_insert_with(|| Array::from_times(Vec::new()));
            if times.len() < count {
                *times = Array::from_times(vec![time; count]);
            }
            Column::key(name, times.slice(0..count))
        };
        let bounds = bounds.into_iter().flat_map(|bounds| [(START, bounds.start), (STOP, bounds.stop)]);
        bounds.map(column).fold(series.with_columns(series.keys().cloned()), Frame::with_column)
    }

    fn list_series(&mut self, scan: &Scan, context: &Context) -> Result<Arc<dyn SeriesSet>> {
        let own = scan.request(context);
        let Some(pass) = self.passes.iter_mut().find(|pass| pass.serves(scan)) else {
            return scan.provider.clone().scan(&own);
        };
        own.subset_of(match &pass.opened {
            Some(all) => all.clone(),
            None => {
                let united = pass.scans.iter().map(|scan| scan.request(context)).reduce(ScanRequest::united);
                pass.opened.insert(scan.provider.clone().scan(united.as_ref().unwrap_or(&own))?).clone()
            }
        })
    }
}

/// Reads series from a provider.
struct ScanReader {
    series: Arc<dyn SeriesSet>,
    bounds: Option<Interval>,
    step: Step,
    cuts: KnownCuts,
}

impl ScanReader {
    fn with_bounds(&self, frame: Frame) -> Frame {
        match self.bounds {
            Some(bounds) => with_bounds(&frame, bounds),
            None => frame,
        }
    }
}

impl Reader for ScanReader {
    fn read(&self, ids: &[u32], range: Interval) -> Result<Vec<Frame>> {
        self.step.meter.time(|| {
            let frames = self.series.read(ids, range.intersect(self.bounds.unwrap_or(Interval::ALL)))?;
            let filled = frames.iter().map(Frame::without_empty_tables).filter(|frame| frame.tables() > 0);
            Ok(filled.map(|frame| self.step.node.layout.arrange(self.with_bounds(frame))).collect())
        })
    }

    fn cuts(&self, id: u32) -> Cuts {
        let piece_bytes = 2 * self.step.context.chunk_bytes();
        self.cuts.get_or(id, || self.series.cuts(id, (piece_bytes / self.series.row_bytes(id).max(1)).max(1)))
    }
}
