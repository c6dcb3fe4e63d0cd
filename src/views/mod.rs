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
mod replace;
mod retention;
mod steps;
#[cfg(test)]
mod tests;

pub(crate) use background::keep_fresh;
#[cfg(test)]
pub(crate) use manage::create;
pub(crate) use manage::{Installed, ViewDefinition, delete, detach, detach_stored, install, names, status};
use part::ViewPart;
use query::{Maintenance, ViewQuery};
use reach::ViewReach;
pub(crate) use read::open;
use record::View;
pub(crate) use refresh::refresh;
pub(crate) use retention::{format_retention, parse_retention, set_retention, set_view_retention};
