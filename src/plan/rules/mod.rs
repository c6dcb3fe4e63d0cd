//! Rewrites of the plan. Each keeps its results, and each can be switched off.

mod fusion;
mod pruning;
mod pushdown;
mod remote;
mod sorts;
mod steps;
mod summaries;

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

use super::{NodeId, Plan, consumers, id, meaning, topological};
use crate::context::Context;
use crate::diagnostic::{Result, invalid};
pub(super) use fusion::{with_unwindow, with_window};

/// Rewrites a whole plan, and gives its roots in the same order.
type Rule = fn(&[Plan], &Context) -> Vec<Plan>;

const INSERT_SORTS: &str = "insert-sorts";

/// The evaluator applies this one, as it meets the helper functions of a translation.
pub(crate) const HELPER_KERNELS: &str = "helper-kernels";

/// Functions that scan a bucket by themselves heed this one too.
pub(crate) const USE_SUMMARIES: &str = "use-summaries";

/// The rules, in the order in which they are applied.
const RULES: &[(&str, Rule)] = &[
    ("push-down", |roots, _| rewrite(roots, pushdown::push_down)),
    (INSERT_SORTS, |roots, _| rewrite(roots, |node, _| sorts::insert(node))),
    ("fuse-windows", |roots, _| rewrite(roots, fusion::fuse_windows)),
    ("satisfy-sorts", |roots, _| sorts::satisfy(roots)),
    ("top-k", |roots, _| rewrite(roots, fusion::fuse_top_k)),
    ("prune-columns", |roots, _| pruning::prune(roots)),
    ("fuse-groups", |roots, _| rewrite(roots, fusion::fuse_groups)),
    ("remote-queries", remote::offer_to_providers),
    (USE_SUMMARIES, |roots, _| rewrite(&rewrite(roots, summaries::use_summaries), |node, _| remote::withdraw(node))),
];

/// Which rules are on. By default all are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Rules {
    disabled: Vec<&'static str>,
}

impl Rules {
    /// The name of every rule.
    pub(crate) fn names() -> impl Iterator<Item = &'static str> {
        RULES.iter().map(|(name, _)| *name).chain([HELPER_KERNELS])
    }

    /// Only sort insertion, which a join's result depends on.
    pub(crate) fn off() -> Rules {
        Rules { disabled: Rules::names().filter(|name| *name != INSERT_SORTS).collect() }
    }

    /// Switches one rule off.
    pub(crate) fn without(mut self, name: &str) -> Result<Rules> {
        let known = Rules::names().find(|known| *known == name);
        let listed = || format!("the rules are: {}", Rules::names().collect::<Vec<_>>().join(", "));
        self.disabled.push(known.ok_or_else(|| invalid!("there is no rule `{name}`").help(listed()))?);
        Ok(self)
    }

    /// Whether the rule `name` is applied.
    pub(crate) fn is_on(&self, name: &str) -> bool {
        !self.disabled.contains(&name)
    }
}

/// The roots of the plan to run, in the same order, from those that a script made.
pub(crate) fn optimize(roots: &[Plan], rules: &Rules, context: &Context) -> Vec<Plan> {
    RULES
        .iter()
        .filter(|(name, _)| rules.is_on(name))
        .fold(meaning::resolve(roots), |roots, (_, rule)| rule(&roots, context))
}

/// The nodes that more than one consumer reads. Fusing one into a consumer would run it twice.
struct SharedNodes(HashSet<NodeId>);

impl SharedNodes {
    fn contains(&self, plan: &Plan) -> bool {
        self.0.contains(&id(plan))
    }
}

/// Offers each node to `rule` once, after its inputs.
fn rewrite(roots: &[Plan], mut rule: impl FnMut(&Plan, &SharedNodes) -> Option<Plan>) -> Vec<Plan> {
    let counts = consumers(roots);
    let mut shared = SharedNodes(HashSet::new());
    rebuild(roots, |original, node| {
        let mut result = rule(&node, &shared).unwrap_or(node);
        if result.layout != original.layout {
            Arc::make_mut(&mut result).layout = original.layout.clone();
        }
        if counts[&id(original)] > 1 {
            shared.0.insert(id(&result));
        }
        result
    })
}

/// Gives `replace` each original node and a copy that reads the replaced inputs.
pub(crate) fn rebuild(roots: &[Plan], mut replace: impl FnMut(&Plan, Plan) -> Plan) -> Vec<Plan> {
    let mut done: HashMap<NodeId, Plan> = HashMap::new();
    for original in topological(roots) {
        let inputs: Vec<Plan> = original.inputs.iter().map(|input| done[&id(input)].clone()).collect();
        let unchanged = inputs.iter().map(id).eq(original.inputs.iter().map(id));
        let node = if unchanged { original.clone() } else { original.replace(original.op.clone(), inputs) };
        done.insert(id(original), replace(original, node));
    }
    roots.iter().map(|root| done[&id(root)].clone()).collect()
}
