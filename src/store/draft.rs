//! Drafts: buckets that are filled out of sight, and then take the place of a view's bucket in one commit.
//!
//! A draft has the name of its bucket and a control character, which no other name has. The catalog never sees one.

use super::{Bucket, Transaction};
use crate::diagnostic::Result;

const MARK: char = '\u{1f}';

/// The name of the draft of the bucket `name`.
pub(crate) fn draft_name(name: &str) -> String {
    format!("{name}{MARK}")
}

/// Whether `name` is that of a draft.
pub(crate) fn is_draft(name: &str) -> bool {
    name.ends_with(MARK)
}

/// The name that users know: `name` itself, or that of the bucket whose draft it is.
pub(crate) fn public_name(name: &str) -> &str {
    name.strip_suffix(MARK).unwrap_or(name)
}

impl Transaction<'_> {
    /// Creates an empty draft with the settings of the bucket `name`, and returns its id. There must be none yet.
    pub(crate) fn create_draft(&mut self, name: &str) -> Result<i64> {
        let bucket = self.require(name)?;
        let draft = self.empty_bucket(&draft_name(name)).with_settings_of(&bucket);
        self.has_changes = true;
        self.save(&draft).map(|()| draft.id)
    }

    /// Makes the draft of `name` that bucket, with its watchers and present settings. The bucket's own points go.
    /// The draft is whole from `rebuilt_from` on, even where the bucket's points had expired.
    pub(crate) fn publish_draft(&mut self, name: &str, rebuilt_from: i64) -> Result<()> {
        let (old, draft) = (self.require(name)?, self.require(&draft_name(name))?);
        self.has_changes = true;
        self.changes_catalog = true;
        self.remove_all_items(old.id)?;
        self.execute("DELETE FROM buckets WHERE name = ?", [&draft.name])?;
        // The draft was filled under the retention period that it began with.
        let lacking = old.expired.map(|time| time.min(rebuilt_from)).filter(|time| *time > i64::MIN);
        let expired = lacking.max(self.expired_before(&draft));
        let (name, watchers) = (old.name.clone(), old.watchers.clone());
        self.save(&Bucket { name, watchers, expired, ..draft.with_settings_of(&old) })
    }
}

impl Bucket {
    fn with_settings_of(self, other: &Bucket) -> Bucket {
        let &Bucket { append, retention, view, created, shard_duration, .. } = other;
        let description = other.description.clone();
        Bucket { append, retention, view, created, shard_duration, description, ..self }
    }
}
