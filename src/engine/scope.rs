//! Who is asking, and what their token lets them use.
//!
//! Invariant: a scope only grants. Whatever it does not name is refused, so a new kind of resource starts out closed.
//! Buckets are named, not numbered: a right holds before its bucket exists, and again after it is made anew.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::diagnostic::{Error, ErrorKind, Result};
use crate::eval::Permissions;

/// On whose behalf an engine works. By default it is the operator, who may do anything.
#[derive(Clone, Debug, Default)]
pub(crate) struct Caller {
    /// The ID of the stored token that the caller showed, if it was one.
    pub token: Option<String>,
    pub scope: TokenScope,
}

/// What a token may use.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TokenScope {
    /// Every right, those that later versions add included.
    #[default]
    All,
    Only(BTreeSet<Right>),
}

/// Leave to read or to write one resource, or all of a kind. Neither action implies the other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Right {
    pub action: TokenAction,
    pub kind: ResourceKind,
    /// The one resource that it is limited to.
    pub name: Option<String>,
}

/// What a right lets its holder do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TokenAction {
    Read,
    Write,
}

/// What a right is about. It is stored and sent under InfluxDB's word for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ResourceKind {
    /// Views and mounted buckets too.
    Buckets,
    Tasks,
    #[serde(rename = "authorizations")]
    Tokens,
    Secrets,
    /// Named queries, which can only be read. The right to read all buckets includes them.
    Pipes,
    /// A kind that this version does not have, such as InfluxDB's dashboards. A right to it opens nothing.
    #[serde(untagged)]
    Other(String),
}

impl ResourceKind {
    /// The kinds whose rights add up to all that this version has.
    const SERVED: [ResourceKind; 4] =
        [ResourceKind::Buckets, ResourceKind::Tasks, ResourceKind::Tokens, ResourceKind::Secrets];
}

impl Right {
    /// The right to all resources of a kind.
    pub(crate) fn to_all(action: TokenAction, kind: ResourceKind) -> Right {
        Right { action, kind, name: None }
    }

    /// The right to one bucket.
    pub(crate) fn to_bucket(action: TokenAction, name: &str) -> Right {
        Right { action, kind: ResourceKind::Buckets, name: Some(name.into()) }
    }

    /// The right to run one pipe.
    pub(crate) fn to_pipe(name: &str) -> Right {
        Right { action: TokenAction::Read, kind: ResourceKind::Pipes, name: Some(name.into()) }
    }

    /// Whether it bears on what a script can do.
    fn is_used_by_scripts(&self) -> bool {
        matches!((&self.kind, self.action), (ResourceKind::Buckets, _) | (ResourceKind::Secrets, TokenAction::Read))
    }
}

/// For example `read "home"` or `write all tasks`.
impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let action = match self.action {
            TokenAction::Read => "read",
            TokenAction::Write => "write",
        };
        let kind = match &self.kind {
            ResourceKind::Buckets => "buckets",
            ResourceKind::Tasks => "tasks",
            ResourceKind::Tokens => "tokens",
            ResourceKind::Secrets => "secrets",
            ResourceKind::Pipes => "pipes",
            ResourceKind::Other(word) => word,
        };
        match &self.name {
            None => write!(f, "{action} all {kind}"),
            Some(name) if self.kind == ResourceKind::Buckets => write!(f, "{action} \"{name}\""),
            Some(name) if self.kind == ResourceKind::Pipes => write!(f, "{action} the pipe \"{name}\""),
            Some(name) => write!(f, "{action} \"{name}\" of {kind}"),
        }
    }
}

impl TokenScope {
    /// A scope with just these rights.
    pub(crate) fn of(rights: impl IntoIterator<Item = Right>) -> TokenScope {
        TokenScope::Only(rights.into_iter().collect())
    }

    /// Its rights, spelt out.
    pub(crate) fn rights(&self) -> Vec<Right> {
        let both =
            |kind: ResourceKind| [TokenAction::Read, TokenAction::Write].map(|it| Right::to_all(it, kind.clone()));
        match self {
            TokenScope::All => ResourceKind::SERVED.into_iter().flat_map(both).collect(),
            TokenScope::Only(rights) => rights.iter().cloned().collect(),
        }
    }

    /// Whether it has `wanted`, or that right to all resources of the kind.
    pub(crate) fn allows(&self, wanted: &Right) -> bool {
        match self {
            TokenScope::All => true,
            TokenScope::Only(rights) => {
                let has_all = |kind| rights.contains(&Right::to_all(wanted.action, kind));
                let runs_pipe = wanted.kind == ResourceKind::Pipes && wanted.action == TokenAction::Read;
                rights.contains(wanted) || has_all(wanted.kind.clone()) || runs_pipe && has_all(ResourceKind::Buckets)
            }
        }
    }

    /// Fails unless it [allows](TokenScope::allows) `wanted`. The error does not depend on what exists.
    pub(crate) fn require(&self, wanted: &Right) -> Result<()> {
        if self.allows(wanted) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Forbidden, format!("the token may not {wanted}")))
    }

    /// Whether it allows `action` on at least one bucket.
    pub(crate) fn allows_some_bucket(&self, action: TokenAction) -> bool {
        match self {
            TokenScope::All => true,
            TokenScope::Only(rights) => rights.iter().any(|it| it.action == action && it.kind == ResourceKind::Buckets),
        }
    }

    /// Whether it allows all that `other` does.
    pub(crate) fn covers(&self, other: &TokenScope) -> bool {
        other.rights().iter().all(|right| self.allows(right))
    }

    /// Whether it lets a script do all that `other` does.
    pub(crate) fn covers_scripts_of(&self, other: &TokenScope) -> bool {
        other.rights().iter().filter(|right| right.is_used_by_scripts()).all(|right| self.allows(right))
    }

    /// What is left of `offered` for a script that runs in this scope.
    pub(crate) fn restrict(&self, offered: Permissions) -> Permissions {
        Permissions {
            // The store and the server's tokens are files too.
            files: offered.files && *self == TokenScope::All,
            // An agent's token lies on many machines, and must not be a way into the server's network.
            network: offered.network && self.allows_some_bucket(TokenAction::Read),
            secrets: offered.secrets && self.allows(&Right::to_all(TokenAction::Read, ResourceKind::Secrets)),
            writes: offered.writes && self.allows_some_bucket(TokenAction::Write),
            dry_run: offered.dry_run,
        }
    }
}

impl Caller {
    /// What is left of `offered` for a script that this caller sends.
    pub(crate) fn restrict(&self, offered: Permissions) -> Permissions {
        // With files, a stored token could read the full one, and so outlast its own revocation.
        self.scope.restrict(Permissions { files: offered.files && self.token.is_none(), ..offered })
    }
}
