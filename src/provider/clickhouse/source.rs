//! What a read needs to know of the tables that hold a bucket: which series there are, and the SQL for their points.
//!
//! Invariant: nothing else that reads knows any table or column, so each [`PointSource`] gets all that is pushed down.

use std::sync::Arc;

use super::client::{Client, Statement};
use super::ids::SeriesId;
use super::relation::Relation;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::plan::Scan;
use crate::points::KeyGroup;
use crate::provider::ScanRequest;
use crate::time::Interval;

/// A bucket whose points ClickHouse holds. [`super::scan::provider`] makes a provider of it.
pub(super) trait PointSource: Send + Sync {
    /// The bucket's name, for errors.
    fn name(&self) -> &str;

    /// A text that two sources share only if either can stand in for the other.
    fn identity(&self) -> String;

    /// The series that [`ScanRequest::select`] accepts. Listing one without points in the range does no harm.
    fn list(&self, request: &ScanRequest) -> Result<Listing>;

    /// For `explain`: the statement that lists a scan's series, and a relation like the one for floats among them.
    /// Neither may hold a secret.
    fn example(&self, scan: &Scan) -> (String, Relation);
}

/// The series that a request selects.
#[derive(Clone)]
pub(super) struct Listing {
    /// Their keys and types. [`KeyGroup::series`] holds positions in `ids`.
    pub groups: Vec<KeyGroup>,
    /// Series with the same measurement and tags have the same `tags_high` and `tags_low`. Those with the same `field`
    /// have the same type.
    pub ids: Arc<[SeriesId]>,
    /// The part of the requested range that may have points.
    pub range: Interval,
    pub points: Arc<dyn ListedPoints>,
}

/// The points of the series of one [`Listing`].
pub(super) trait ListedPoints: Send + Sync {
    /// Relations that between them have the points of `series` in `range`, with each series in exactly one.
    ///
    /// The series have one type, and ascend by [`SeriesId::tags`] and then by field. Up to [`super::sql::LISTED_IDS`]
    /// series of one field must give a single relation, or they cannot be joined.
    fn relations(&self, series: &[SeriesId], range: Interval) -> Vec<Relation>;

    /// Among how many shards the series are divided, where each lies on just one.
    fn shard_count(&self) -> usize {
        1
    }

    /// Whether ClickHouse finds the rows of some series through an index. Otherwise each statement may read them all.
    fn indexes_series(&self) -> bool {
        false
    }

    /// Where statements go.
    fn client(&self) -> &Client;

    /// A statement of `query`, with the settings that these tables need.
    fn statement<'a>(&self, sql: String, query: &'a Context) -> Statement<'a>;
}
