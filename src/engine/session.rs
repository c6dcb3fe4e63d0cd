//! Compiles scripts, keeping their definitions.

mod help;
mod imports;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashbrown::HashMap;

use super::{Catalog, Engine, Program};
use crate::context::{Cancel, Context, Language, with_deep_stack};
use crate::diagnostic::{Error, Result, Sources};
use crate::eval::{Evaluator, Host, Permissions, Scope, Surroundings, Types};
use crate::flux::{self, ast, types};
use crate::frame::Name;
use crate::time;
use crate::value::{Effects, Value};
use imports::PackageLoader;

/// A sequence of scripts in which each sees the definitions of those before it.
pub struct Session {
    pub(crate) engine: Engine,
    pub(crate) evaluator: Arc<Evaluator>,
    pub(crate) scope: Scope,
    pub(super) types: Types,
    local_packages: HashMap<Name, Types>,
    /// Where `import "./name"` looks: the folder of the script. Otherwise it is the current one.
    pub(crate) folder: Option<PathBuf>,
    /// The texts that this session's errors point into.
    pub sources: Sources,
    /// Fixes `now()`. Otherwise it is the time at which each script is compiled.
    pub now: Option<i64>,
    /// What the scripts that follow may touch.
    pub permissions: Permissions,
    /// Stops this session's queries. Give a clone to another thread.
    pub cancel: Cancel,
}

impl Session {
    pub(super) fn new(engine: Engine, host: Arc<dyn Host>) -> Session {
        let (cancel, permissions) = (Cancel::default(), Permissions::ALL);
        let context = Context::new(engine.resources.clone(), cancel.clone());
        let evaluator = Evaluator::new(host, engine.rules.clone(), context, permissions, 0);
        let (scope, types, local_packages, sources) = Default::default();
        Session {
            engine,
            evaluator,
            scope,
            types,
            local_packages,
            sources,
            folder: None,
            now: None,
            permissions,
            cancel,
        }
    }

    /// The buckets, as this session may use them.
    pub(crate) fn catalog(&self) -> Catalog {
        self.engine.catalog(self.permissions)
    }

    /// Binds a name for the scripts that follow.
    pub fn define(&mut self, name: &str, value: Value) {
        self.types.remove(name);
        self.scope.set(name, value);
    }

    /// Parses, checks and evaluates a script. Nothing is defined if that fails. `name` is shown in errors.
    pub fn compile(&mut self, name: &str, script: &str) -> Result<Program> {
        with_deep_stack(|| self.compile_syntax(&self.parse(name, script)?))
    }

    /// Parses a script, if its syntax tree fits in memory. `name` is shown in errors.
    pub(crate) fn parse(&self, name: &str, script: &str) -> Result<ast::File> {
        let parse = || flux::parse(script, self.sources.add(name, script));
        if script.len() < 4096 {
            return parse();
        }
        self.new_context().reserve_for(flux::lexer::syntax_bytes(script), parse)?
    }

    /// As [`Session::compile`], for a script that has been parsed.
    pub(crate) fn compile_syntax(&mut self, file: &ast::File) -> Result<Program> {
        self.compile_as(file, Language::Flux)
    }

    /// As [`Session::compile_syntax`], for a script that stands for a query in `language`.
    pub(super) fn compile_as(&mut self, file: &ast::File, language: Language) -> Result<Program> {
        with_deep_stack(|| {
            let context = self.new_context();
            context.set_language(language);
            let _account = context.enter();
            let checked = self.check_syntax(file, &context)?;
            self.evaluator.restart(context, self.permissions, self.now.unwrap_or_else(time::wall_clock))?;
            checked.packages.iter().try_for_each(|(path, package)| self.evaluator.load_package(path, package))?;
            let mut scope = self.scope.clone();
            let (roots, values) = self.evaluator.evaluate(&checked.file, &mut scope)?;
            (self.scope, self.local_packages) = (scope, checked.local_packages);
            self.types.extend(checked.types);
            Ok(Program::new(self.evaluator.clone(), self.engine.store().clone(), roots, values))
        })
    }

    /// Compiles a generated program, which sees no earlier name but the dashboard record `v`, and leaves none.
    pub(crate) fn apart(&mut self, compile: impl FnOnce(&mut Session) -> Result<Program>) -> Result<Program> {
        let (scope, types) = (std::mem::take(&mut self.scope), std::mem::take(&mut self.types));
        if let Some(dashboard) = scope.get("v") {
            self.scope.bind("v".into(), dashboard.clone());
        }
        let program = compile(self);
        with_deep_stack(|| (self.scope, self.types) = (scope, types));
        program
    }

    /// Parses and checks a script, without evaluating it or defining anything.
    pub(crate) fn check(&mut self, name: &str, script: &str) -> Result<()> {
        with_deep_stack(|| self.check_syntax(&self.parse(name, script)?, &self.new_context()).map(|_| ()))
    }

    /// Checks a script, and gives what running it may do, whichever branches it takes. None of it is run.
    pub(crate) fn effects(&mut self, name: &str, script: &str) -> Result<Effects> {
        with_deep_stack(|| self.effects_of_syntax(&self.parse(name, script)?))
    }

    /// As [`Session::effects`], for a script that has been parsed.
    pub(crate) fn effects_of_syntax(&self, file: &ast::File) -> Result<Effects> {
        with_deep_stack(|| {
            let checked = self.check_syntax(file, &self.new_context())?;
            self.evaluator.effects_of_script(&checked.packages, &checked.file)
        })
    }

    pub(super) fn new_context(&self) -> Context {
        Context::new(self.engine.resources.clone(), self.cancel.clone())
    }

    fn check_syntax<'f>(&self, file: &'f ast::File, context: &Context) -> Result<CheckedScript<'f>> {
        let mut loader = PackageLoader::new(&self.sources, self.permissions.files);
        let file = loader.resolve(Cow::Borrowed(file), self.folder.as_deref().unwrap_or(Path::new("")))?;
        let mut local_packages = self.local_packages.clone();
        let outer = Surroundings { context: Some(context), ..self.surroundings() };
        for (path, package) in &loader.packages {
            let (scope, types) = (&Scope::default(), &Types::new());
            let alone = Surroundings { scope, types, local_packages: &local_packages, ..outer };
            let mut exported = types::check(package, &alone)?;
            exported.retain(|_, scheme| scheme.package_path().is_none());
            local_packages.insert(path.clone(), exported);
        }
        let types = types::check(&file, &Surroundings { local_packages: &local_packages, ..outer })?;
        Ok(CheckedScript { file, types, packages: loader.packages, local_packages })
    }

    fn surroundings(&self) -> Surroundings<'_> {
        Surroundings {
            evaluator: &self.evaluator,
            scope: &self.scope,
            types: &self.types,
            local_packages: &self.local_packages,
            context: None,
        }
    }

    /// The warnings of the last script since this was last called.
    pub fn take_warnings(&self) -> Vec<Error> {
        self.evaluator.context().take_warnings()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Freeing a long chain of nodes recurses.
        with_deep_stack(|| self.scope = Scope::default());
    }
}

/// A script that has passed the checker, with the local packages that it needs.
struct CheckedScript<'f> {
    file: Cow<'f, ast::File>,
    types: Types,
    packages: Vec<(Name, ast::File)>,
    local_packages: HashMap<Name, Types>,
}
