//! The groups of Prometheus's rules that tasks evaluate.

use super::Task;
use crate::diagnostic::Result;
use crate::engine::{BucketAction, Engine};
use crate::rule_groups::{GroupState, RuleGroup, StoredStates, groups_in};

/// The groups of the active tasks that write to `bucket`, each with its latest state. They are for whoever may read
/// the bucket, which holds their series and alerts anyway.
pub(crate) fn rule_groups(engine: &Engine, bucket: &str) -> Result<Vec<(RuleGroup, Option<GroupState>)>> {
    let catalog = engine.own_catalog();
    catalog.authorize(BucketAction::Read, bucket)?;
    let (tasks, _) = Task::all(&*engine.store().snapshot()?)?;
    let mut groups = Vec::new();
    for task in tasks.iter().filter(|task| task.active) {
        for group in groups_of(task)?.into_iter().filter(|group| group.bucket == bucket) {
            let state = StoredStates::decode(catalog.rule_state(&group)?)?.latest;
            groups.push((group, state));
        }
    }
    Ok(groups)
}

/// The groups that a task evaluates.
pub(crate) fn groups_of(task: &Task) -> Result<Vec<RuleGroup>> {
    let mut groups = groups_in(&task.flux);
    for group in &mut groups {
        group.interval = task.options()?.every.map_or(0, |every| every.approximate());
    }
    Ok(groups)
}
