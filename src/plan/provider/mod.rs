//! The interface between a plan and whatever holds a bucket. Plans name providers and providers are offered plans,
//! so it stands here. The providers themselves are in `crate::provider` and `crate::store`.

mod demand;
mod remote;
mod scan;
mod writer;

use std::sync::Arc;

use super::{Plan, Scan};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::Frame;
pub(crate) use demand::{AggregateUse, Demand, Edge, Merge, StepDemand, WEIGHT};
pub(crate) use remote::{Remote, RemoteQuery};
pub(crate) use scan::{ScanRequest, SeriesSet};
pub(crate) use writer::{BucketWriter, StagedWrite, StagedWrites, WriteRequest, Written};

/// What holds a bucket. It must be able to scan, and all else is optional.
pub(crate) trait Provider: Send + Sync {
    /// The series that [`ScanRequest::select`] accepts. Listing one that has no rows in the range does no harm.
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>>;

    /// Takes over a sub-plan that reads only from this provider or its [backend](Provider::backend), if it can give
    /// exactly the same tables. A sub-plan that is declined runs here, and its inputs are offered in turn.
    /// This is asked while a script is compiled, so it must be quick and read no data.
    fn accept(&self, _subplan: &Plan, _context: &Context) -> Option<Arc<dyn RemoteQuery>> {
        None
    }

    /// Names the server that holds the bucket. A sub-plan that reads several buckets with the same backend is offered
    /// to the provider of the first.
    fn backend(&self) -> Option<&str> {
        None
    }

    /// Opens a write, unless the bucket is read-only. Opening one changes nothing and costs little.
    fn writer(&self, _request: &WriteRequest) -> Option<Box<dyn BucketWriter>> {
        None
    }

    /// Whether a scan may have to go through rows that it does not select, so that several are best made as one.
    fn reads_unselected_rows(&self) -> bool {
        false
    }

    /// Whether a scan downloads what it reads. None is then made only to explain an empty result.
    fn downloads_rows(&self) -> bool {
        false
    }

    /// Whether a scan can gain from [`ScanRequest::demand`]. Otherwise it is always asked for all rows.
    fn keeps_summaries(&self) -> bool {
        false
    }

    /// Whether a scan may be able to meet `demand`. Otherwise it is never asked to.
    fn computes_steps(&self, _demand: &StepDemand) -> bool {
        false
    }

    /// Whether a scan can also gain from [`Demand::Top`] and from a [`Merge`], as one that fetches its rows from afar.
    fn reduces_across_series(&self) -> bool {
        false
    }

    /// What it would ask of its server for a scan, for `explain`. It must hold no secret, and is made without asking.
    fn describe_scan(&self, _scan: &Scan) -> Option<String> {
        None
    }

    /// What reads its rows, if it is a lookup table, which has no times and so no series.
    fn as_lookup(self: Arc<Self>, _context: &Context) -> Option<Lookup> {
        None
    }
}

/// Reads the rows of a lookup table.
pub(crate) type Lookup = Box<dyn Fn(&Context) -> Result<Vec<Frame>> + Send + Sync>;
