//! Where groups of rules keep their state: in the local store, beside the tasks that evaluate them.

use super::{BucketAction, Catalog};
use crate::diagnostic::Result;
use crate::eval::StateChange;
use crate::rule_groups::RuleGroup;
use crate::store::bucket_id;

/// What the keys of the states of a bucket's groups start with.
pub(super) fn rule_state_prefix(bucket: &str) -> String {
    format!("rule-group/{}/", bucket_id(bucket))
}

fn key(group: &RuleGroup) -> String {
    rule_state_prefix(&group.bucket) + &group.id()
}

impl Catalog {
    /// What a group has stored, for a caller who may read its bucket.
    pub(crate) fn rule_state(&self, group: &RuleGroup) -> Result<Option<Vec<u8>>> {
        self.authorize(BucketAction::Read, &group.bucket)?;
        self.store.snapshot()?.record(&key(group))
    }

    /// Changes that, for a caller who may write to the bucket.
    pub(super) fn change_rule_state(&self, group: &RuleGroup, change: StateChange) -> Result<()> {
        self.authorize(BucketAction::Write, &group.bucket)?;
        self.store.transact(|transaction| {
            let changed = change(transaction.record(&key(group))?)?;
            transaction.put(&key(group), &changed)
        })
    }
}
