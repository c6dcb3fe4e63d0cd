//! A part of a plan that a provider runs itself, such as a database that is sent SQL.

use std::sync::Arc;

use super::{Demand, SeriesSet};
use crate::context::Context;
use crate::diagnostic::Result;
use crate::frame::Name;
use crate::plan::Plan;

/// What a provider will do in place of a sub-plan that it has [accepted](super::Provider::accept).
pub(crate) trait RemoteQuery: Send + Sync {
    /// Whether it is better than the sub-plan, given the rows that are read. It must read no data.
    fn is_worthwhile(&self, _demand: &Demand) -> bool {
        true
    }

    /// The query in the provider's own terms, for `explain`. It must hold no secret.
    fn describe(&self, demand: &Demand) -> String;

    /// The sub-plan's tables, each with its whole key and all its columns, and ascending by `_time`. A table without
    /// rows is left out of the result. As in a scan, giving more rows than `demand` asks for is never wrong.
    ///
    /// `None` declines after all, as when the series turn out to have a type that the query cannot handle. The sub-plan
    /// then runs here.
    fn open(&self, demand: &Demand, context: &Context) -> Result<Option<Arc<dyn SeriesSet>>>;
}

/// The operator that stands for an accepted sub-plan. It has no inputs.
#[derive(Clone)]
pub(crate) struct Remote {
    /// The bucket whose provider accepted it.
    pub bucket: Name,
    pub query: Arc<dyn RemoteQuery>,
    /// The rows that anything reads.
    pub demand: Demand,
    /// The sub-plan, which runs only if the query declines. Its scans tell why a result is empty.
    pub replaces: Plan,
}
