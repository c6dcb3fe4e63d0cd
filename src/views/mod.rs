//! Views: stored queries. A read equals the query run over all time, cut to the reader's range.
//!
//! A view's rows are stored in a bucket of its name. Its sources record what each commit touches, and the query's
//! reach turns that into the parts of the view that are stale. A read computes those parts on the spot.
//! Rows that were computed under another [`crate::eval::LANGUAGE_REVISION`] are all stale, but for those that are frozen.

mod background;
mod manage;
mod part;
mod query;
mod reach;
mod read;
mod record;
mod refresh;
mod retention;
mod steps;
#[cfg(test)]
mod tests;

pub(crate) use background::keep_fresh;
pub(crate) use manage::{create, delete, detach, detach_stored, names, status};
use part::ViewPart;
use query::{Maintenance, ViewQuery};
use reach::ViewReach;
pub(crate) use read::open;
use record::View;
pub(crate) use refresh::refresh;
pub(crate) use retention::set_retention;
