//! The record that the store keeps of a view, and which of its rows that record shows to be stale.

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};

use super::{ViewPart, ViewReach};
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::eval::LANGUAGE_REVISION;
use crate::store::{Snapshot, is_draft};
use crate::time::Interval;

const PREFIX: &str = "view/";

/// What the store keeps about a view: a JSON record, to which later versions may only add fields.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct View {
    pub name: String,
    pub script: String,
    /// The buckets and views that it reads.
    pub sources: Vec<String>,
    /// Whether its rows carry the end of their window.
    pub stamped_at_end: bool,
    /// Changes to the sources up to this number are in the stored rows or in `pending`.
    pub sequence: i64,
    /// Parts that are known to be stale.
    pub pending: Vec<ViewPart>,
    /// Times from here on have not been backfilled yet.
    pub unfilled: Option<i64>,
    /// The [`LANGUAGE_REVISION`] under which the rows outside `pending` were computed. A version that does not know
    /// this field leaves it out when it refreshes the view, which makes it 0 again.
    #[serde(default)]
    pub revision: u32,
}

impl View {
    /// The key of a view's record in the store.
    pub(crate) fn key(name: &str) -> String {
        format!("{PREFIX}{name}")
    }

    /// The bytes of its record.
    pub(crate) fn encode(&self) -> Result<Vec<u8>> {
        serde_json::to_vec(self).map_err(Error::internal)
    }

    /// The view `name`, if there is one.
    pub(crate) fn find(snapshot: &Snapshot, name: &str) -> Result<Option<View>> {
        let decode = |bytes: Vec<u8>| {
            serde_json::from_slice(&bytes)
                .map_err(|error| Error::new(ErrorKind::Io, format!("its record is damaged: {error}")))
        };
        snapshot.record(&View::key(name)).and_then(|record| record.map(decode).transpose()).map_err(|error| {
            let way_out = format!("`millrace view detach --stored {name}` keeps its stored rows as a plain bucket");
            error.context(format!("view \"{name}\"")).help(way_out)
        })
    }

    /// The view `name`, which must exist.
    pub(crate) fn require(snapshot: &Snapshot, name: &str) -> Result<View> {
        View::find(snapshot, name)?.ok_or_else(|| View::unknown(snapshot, name))
    }

    /// The error for a name that no view has.
    pub(crate) fn unknown(snapshot: &Snapshot, name: &str) -> Error {
        let error = Error::new(ErrorKind::NotFound, format!("there is no view \"{name}\""));
        error.suggest(name, View::names(snapshot).unwrap_or_default().into_iter().filter(|name| !is_draft(name)))
    }

    /// Each view and draft after those that it reads. One that is damaged is listed too, and fails only when it is used.
    pub(crate) fn names(snapshot: &Snapshot) -> Result<Vec<String>> {
        let with_bucket = |name: String| match snapshot.require(&name) {
            Ok(bucket) => (bucket.id, name, bucket.watchers),
            Err(_) => (i64::MAX, name, Vec::new()),
        };
        let mut views = Vec::from_iter(snapshot.record_names(PREFIX)?.into_iter().map(with_bucket));
        views.sort();
        // The order of creation is not enough: a view that has been replaced is younger than its readers.
        let mut unlisted_sources: HashMap<&String, usize> = HashMap::new();
        views.iter().flat_map(|(.., watchers)| watchers).for_each(|it| *unlisted_sources.entry(it).or_default() += 1);
        let (mut names, mut waiting) = (Vec::new(), Vec::from_iter(&views));
        while !waiting.is_empty() {
            let is_ready = |name| unlisted_sources.get(name).is_none_or(|count| *count == 0);
            let (_, name, watchers) =
                waiting.remove(waiting.iter().position(|(_, name, _)| is_ready(name)).unwrap_or(0));
            watchers.iter().for_each(|it| *unlisted_sources.entry(it).or_insert(1) -= 1);
            names.push(name.clone());
        }
        Ok(names)
    }

    /// Whether a refresh has nothing to do.
    pub(crate) fn is_fresh(&self, snapshot: &Snapshot) -> Result<bool> {
        Ok(!self.has_work_left() && !self.has_unseen_changes(snapshot)?)
    }

    /// Whether there is something to compute even if no source changes.
    pub(crate) fn has_work_left(&self) -> bool {
        !self.pending.is_empty() || self.unfilled.is_some() || self.revision != LANGUAGE_REVISION
    }

    /// Whether a source has changed since the last refresh.
    pub(crate) fn has_unseen_changes(&self, snapshot: &Snapshot) -> Result<bool> {
        for source in &self.sources {
            if !snapshot.touched(&snapshot.require(source)?, self.sequence)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The parts of the backfilled rows that are stale, given changes to the sources that are not recorded too.
    /// Rows whose input has begun to expire are frozen, so that none is replaced by a partial one.
    pub(crate) fn stale(
        &self,
        snapshot: &Snapshot,
        reach: &ViewReach,
        unrecorded: Vec<ViewPart>,
    ) -> Result<Vec<ViewPart>> {
        let mut changes = unrecorded;
        let start = self.kept_from(snapshot)?.max(self.frozen_before(snapshot, reach)?);
        let open = Interval { start, stop: self.unfilled.unwrap_or(i64::MAX) };
        for source in &self.sources {
            changes.extend(ViewPart::touched(snapshot, &snapshot.require(source)?, self.sequence, reach)?);
        }
        if self.revision != LANGUAGE_REVISION {
            changes.push(ViewPart::of_all_series(Interval::ALL));
        }
        let parts = changes.into_iter().map(|part| part.through(reach)).chain(self.pending.iter().cloned());
        Ok(ViewPart::merge(parts.filter_map(|part| part.within(open)).collect()))
    }

    /// The time before which the input of its rows has begun to expire.
    pub(crate) fn frozen_before(&self, snapshot: &Snapshot, reach: &ViewReach) -> Result<i64> {
        let mut expired = None;
        for source in &self.sources {
            expired = expired.max(snapshot.expired_before(&snapshot.require(source)?));
        }
        Ok(expired.map_or(i64::MIN, |time| time.saturating_add(reach.behind)))
    }

    /// The part that has not been backfilled.
    pub(crate) fn backlog(&self, snapshot: &Snapshot) -> Result<Option<ViewPart>> {
        let Some(unfilled) = self.unfilled else { return Ok(None) };
        Ok(Some(ViewPart::of_all_series(Interval { start: unfilled.max(self.kept_from(snapshot)?), stop: i64::MAX })))
    }

    /// The time before which the view's own retention period has taken its rows.
    fn kept_from(&self, snapshot: &Snapshot) -> Result<i64> {
        Ok(snapshot.expired_before(&snapshot.require(&self.name)?).unwrap_or(i64::MIN))
    }
}
