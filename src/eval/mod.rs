//! The evaluator. Evaluating a script runs no query: calls such as `filter` add nodes to a plan.

mod builtin;
mod call;
mod effects;
mod host;
mod inference;
mod interpreter;
mod reference;
mod results;
mod scope;
mod evaluator;
mod trace;
mod typing;
#[cfg(test)]
mod tests;

use std::sync::{Arc, OnceLock};

use crate::diagnostic::{FileId, Result};
use crate::flux::types::Scheme;
use crate::flux::{self, ast};
pub(crate) use builtin::{Builtin, BuiltinBody};
pub(crate) use call::Call;
pub(crate) use effects::EffectfulCall;
pub use effects::Permissions;
pub(crate) use evaluator::Evaluator;
pub(crate) use host::*;
pub(crate) use reference::HelpEntry;
pub(crate) use results::Root;
pub(crate) use scope::{Binding, Function, Module, Scope};
pub(crate) use typing::{Surroundings, Types};

/// A package of the standard library: builtins, and then definitions in Flux that may use them.
/// Names that start with `_` are left out of help. The comment above a Flux definition is its help line.
pub(crate) struct Package {
    pub path: &'static str,
    pub help: &'static str,
    pub flux: &'static str,
    declare: fn() -> Vec<Builtin>,
    builtins: OnceLock<Vec<Builtin>>,
    syntax: OnceLock<Result<ast::File>>,
    /// The type of each statement of `flux` that has been needed.
    types: OnceLock<Vec<OnceLock<Scheme>>>,
    /// If it is [shared](Package::shared), its definitions without kernels and with them.
    modules: Option<[OnceLock<Arc<Module>>; 2]>,
}

impl Package {
    /// A package whose builtins `declare` gives when they are first needed.
    pub(crate) const fn new(
        path: &'static str,
        help: &'static str,
        declare: fn() -> Vec<Builtin>,
        flux: &'static str,
    ) -> Package {
        Package {
            path,
            help,
            flux,
            declare,
            builtins: OnceLock::new(),
            syntax: OnceLock::new(),
            types: OnceLock::new(),
            modules: None,
        }
    }

    /// Has it evaluated once for all sessions, which is right if it and its imports define nothing but functions.
    pub(crate) const fn shared(mut self) -> Package {
        // A constant function may not drop the value that it replaces.
        std::mem::forget(self.modules.replace([OnceLock::new(), OnceLock::new()]));
        self
    }

    /// Its definitions in Rust.
    pub(crate) fn builtins(&self) -> &[Builtin] {
        self.builtins.get_or_init(self.declare)
    }

    /// Its definitions in Flux, parsed.
    pub(crate) fn syntax(&self) -> Result<&ast::File> {
        let parsed = self.syntax.get_or_init(|| flux::parse(self.flux, FileId::HIDDEN));
        parsed.as_ref().map_err(|error| crate::diagnostic::Error::internal(format!("package {}: {error}", self.path)))
    }
}

/// The revision of what scripts mean. Raise it in any release that changes the result of a query that a view may
/// have: rows that were stored under another revision are then computed again.
pub(crate) const LANGUAGE_REVISION: u32 = 1;

/// The packages whose names need no import.
pub(crate) const PRELUDE: [&str; 2] = ["universe", "influxdata/influxdb"];
