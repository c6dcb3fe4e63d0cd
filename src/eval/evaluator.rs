//! The state that statements share: loaded packages, options, the time, and the streams that must run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};

use hashbrown::HashMap;
use parking_lot::{Mutex, RwLock};

use super::effects::{EffectLog, EffectfulCall, Permissions};
use super::interpreter::{Argument, Interpreter};
use super::results::{Root, roots};
use super::scope::{Binding, Function, Module, OptionKey, Scope};
use super::{BuiltinBody, Host, PRELUDE, Package, inference};
use crate::context::Context;
use crate::diagnostic::{Result, bail, invalid};
use crate::flux::ast::{self, ExprKind, Ident, Statement, StatementKind};
use crate::frame::{Frame, Name};
use crate::plan::{HELPER_KERNELS, Op, Plan, Rules, Site};
use crate::value::{Effects, Time, Value};

/// Evaluates one script after another, and keeps the packages and options that they share.
pub(crate) struct Evaluator {
    pub host: Arc<dyn Host>,
    pub rules: Rules,
    query: RwLock<CurrentQuery>,
    /// What relative times count from: the query's clock, or what `option now` gives.
    now: AtomicI64,
    modules: RwLock<HashMap<Name, Arc<Module>>>,
    options: RwLock<HashMap<OptionKey, Value>>,
    /// Whether the script has no `option` statement left to run.
    options_are_final: AtomicBool,
    noted: Mutex<Vec<Plan>>,
    effects: Mutex<EffectLog>,
}

/// What changes from one script to the next.
#[derive(Clone)]
struct CurrentQuery {
    context: Context,
    permissions: Permissions,
    clock: i64,
}

impl Evaluator {
    /// `clock` is what `now()` gives unless the script says otherwise.
    pub(crate) fn new(
        host: Arc<dyn Host>,
        rules: Rules,
        context: Context,
        permissions: Permissions,
        clock: i64,
    ) -> Arc<Evaluator> {
        let query = RwLock::new(CurrentQuery { context, permissions, clock });
        let (modules, options, options_are_final, noted, effects) = Default::default();
        Arc::new(Evaluator {
            host,
            rules,
            query,
            now: clock.into(),
            modules,
            options,
            options_are_final,
            noted,
            effects,
        })
    }

    /// Starts another query with the same definitions.
    pub(crate) fn restart(self: &Arc<Self>, context: Context, permissions: Permissions, clock: i64) -> Result<()> {
        *self.query.write() = CurrentQuery { context, permissions, clock };
        self.options_are_final.store(false, Relaxed);
        self.noted.lock().clear();
        self.read_now()?;
        self.effects.lock().calls.clear();
        Ok(())
    }

    /// Makes each call that has an effect fail from now on, once it has been recorded.
    pub(crate) fn refuse_effects(&self) {
        self.effects.lock().refuses_all = true;
    }

    /// The query's first call with each effect.
    pub(crate) fn effectful_calls(&self) -> Vec<EffectfulCall> {
        self.effects.lock().calls.clone()
    }

    /// Notes the effects of a call that is about to be made.
    pub(super) fn record(&self, effects: Effects, site: Site) -> Result<()> {
        if effects.is_empty() { Ok(()) } else { self.effects.lock().record(effects, site) }
    }

    /// What calling a function may do, whichever branches it takes.
    pub(super) fn effects_of_function(self: &Arc<Self>, function: &Value) -> Result<Effects> {
        inference::of_function(self, function, self.options_are_final.load(Relaxed))
    }

    /// What a script and its local packages may do, whichever branches they take. None of it is run.
    pub(crate) fn effects_of_script(
        self: &Arc<Self>,
        packages: &[(Name, ast::File)],
        script: &ast::File,
    ) -> Result<Effects> {
        inference::of_script(self, packages, script)
    }

    /// The limits of the current query.
    pub(crate) fn context(&self) -> Context {
        self.query.read().context.clone()
    }

    /// What the current query may do.
    pub(crate) fn permissions(&self) -> Permissions {
        self.query.read().permissions
    }

    /// The time at which the current query began, whatever `option now` says.
    pub(crate) fn clock(&self) -> i64 {
        self.query.read().clock
    }

    /// The time that relative ranges count from.
    pub(crate) fn now(&self) -> i64 {
        self.now.load(Relaxed)
    }

    /// Runs a script's statements in `scope`. Returns the streams to run and the values of its other bare expressions.
    pub(crate) fn evaluate(self: &Arc<Self>, file: &ast::File, scope: &mut Scope) -> Result<(Vec<Root>, Vec<Value>)> {
        // Relative ranges count from the option's final value, even if they are written before it.
        if let Some(now) = file.body.iter().rev().find_map(literal_now) {
            self.now.store(now, Relaxed);
            self.effects.lock().now_is_set = true;
        }
        let (streams, values): (Vec<_>, Vec<_>) = self
            .run_file(file, &"main".into(), scope)?
            .into_iter()
            .partition(|value| matches!(value, Value::Stream(_)));
        let bare = streams.iter().map(Value::read).collect::<Result<_>>()?;
        Ok((roots(std::mem::take(&mut self.noted.lock()), bare)?, values))
    }

    /// Runs a local package's statements, so that importing `path` finds what they define.
    pub(crate) fn load_package(self: &Arc<Self>, path: &Name, file: &ast::File) -> Result<()> {
        let mut module = Module { path: path.clone(), scope: Scope::default() };
        self.run_file(file, path, &mut module.scope)?;
        self.modules.write().insert(path.clone(), Arc::new(module));
        Ok(())
    }

    /// Calls a function from outside any script, such as from an operator.
    pub(crate) fn invoke(self: &Arc<Self>, function: &Value, arguments: &[(&str, Value)]) -> Result<Value> {
        Interpreter::new(self, &self.context()).call(function, None, arguments.iter().map(Argument::unplaced).collect())
    }

    /// Runs a stream now. Tables are in order.
    pub(crate) fn collect(&self, stream: &Plan) -> Result<Vec<Frame>> {
        self.host.collect(stream, &self.rules, &self.context())
    }

    fn run_file(self: &Arc<Self>, file: &ast::File, package: &Name, scope: &mut Scope) -> Result<Vec<Value>> {
        for import in &file.imports {
            let module = self.import(&import.path).map_err(|error| error.at(import.span))?;
            scope.set(import.name(), module.into());
        }
        let context = self.context();
        let interpreter = Interpreter::new(self, &context);
        let mut bare = Vec::new();
        let last_option = file.body.iter().rposition(|it| matches!(it.kind, StatementKind::Option { .. }));
        for (position, statement) in file.body.iter().enumerate() {
            if &**package == "main" && last_option.is_none_or(|last| last < position) {
                self.options_are_final.store(true, Relaxed);
            }
            context.check().map_err(|error| error.at(statement.span))?;
            match &statement.kind {
                StatementKind::Assign { name, value } => {
                    let value = interpreter.evaluate(value, scope)?;
                    let kernel = self.rules.is_on(HELPER_KERNELS).then(|| self.host.kernel(&name.name, &value));
                    scope.set(name.name.clone(), kernel.flatten().map_or(value, |it| Function::Builtin(it).into()))
                }
                StatementKind::Option { package: owner, name, value } => {
                    let value = interpreter.evaluate(value, scope)?;
                    self.declare_option(package, owner.as_ref(), name, value, scope)
                        .map_err(|error| error.at(name.span))?;
                }
                StatementKind::Expr(value) => bare.push(interpreter.evaluate(value, scope)?),
                StatementKind::TestCase { .. } => {}
                StatementKind::Return(_) => {
                    return Err(invalid!("`return` is only allowed in a function").at(statement.span));
                }
                StatementKind::Builtin { name, .. } => {
                    return Err(invalid!("a script cannot declare the builtin `{}`", name.name).at(statement.span));
                }
            }
        }
        Ok(bare)
    }

    fn declare_option(
        self: &Arc<Self>,
        package: &Name,
        owner: Option<&Ident>,
        name: &Ident,
        value: Value,
        scope: &mut Scope,
    ) -> Result<()> {
        let option_in = |scope: &Scope| {
            if let Some(Binding::Option(key)) = scope.get(&name.name) { Some(key.clone()) } else { None }
        };
        let key = match owner.map(|owner| (owner, scope.get(&owner.name))) {
            Some((_, Some(Binding::Value(Value::Package(handle))))) if let Some(module) = handle.get::<Module>() => {
                option_in(&module.scope)
                    .ok_or_else(|| invalid!("package {} has no option `{}`", module.path, name.name))?
            }
            Some((owner, _)) => bail!("`{}` is not an imported package", owner.name),
            None => {
                let inherited = if &**package == "main" { option_in(&self.import(PRELUDE[0])?.scope) } else { None };
                let key = inherited.unwrap_or_else(|| (package.clone(), name.name.clone()));
                scope.bind(name.name.clone(), Binding::Option(key.clone()));
                key
            }
        };
        let sets_now = (&*key.0, &*key.1) == (PRELUDE[0], "now") && &**package != PRELUDE[0];
        self.options.write().insert(key, value);
        if sets_now {
            self.read_now()?;
            self.effects.lock().now_is_set = true;
        }
        Ok(())
    }

    fn read_now(self: &Arc<Self>) -> Result<()> {
        let now = match self.option(PRELUDE[0], "now") {
            Some(function) => self.invoke(&function, &[])?.read::<Time>()?.0,
            None => self.clock(),
        };
        self.now.store(now, Relaxed);
        Ok(())
    }

    /// The current value of an option. A script's own options are in the package `main`.
    pub(crate) fn option(&self, package: &str, name: &str) -> Option<Value> {
        self.options.read().get(&(Name::from(package), Name::from(name))).cloned()
    }

    /// Sets a package's option from outside any script.
    pub(crate) fn set_option(self: &Arc<Self>, package: &str, name: &str, value: Value) -> Result<()> {
        self.import(package)?;
        self.options.write().insert((package.into(), name.into()), value);
        Ok(())
    }

    /// A package's definitions, which are evaluated on its first import.
    pub(crate) fn import(self: &Arc<Self>, path: &str) -> Result<Arc<Module>> {
        if let Some(module) = self.modules.read().get(path) {
            return Ok(module.clone());
        }
        let package = self.host.package(path)?;
        let shared = package.modules.as_ref().map(|both| &both[usize::from(self.rules.is_on(HELPER_KERNELS))]);
        let module = match shared.and_then(|shared| shared.get()) {
            Some(module) => module.clone(),
            None => self.evaluate_package(package)?,
        };
        let module = shared.map_or(&module, |shared| shared.get_or_init(|| module.clone())).clone();
        Ok(self.modules.write().entry(module.path.clone()).or_insert(module).clone())
    }

    fn evaluate_package(self: &Arc<Self>, package: &'static Package) -> Result<Arc<Module>> {
        let mut module = Module { path: package.path.into(), scope: Scope::default() };
        for builtin in package.builtins() {
            let value = if let BuiltinBody::Constant(value) = &builtin.body {
                value.clone()
            } else {
                Function::Builtin(builtin).into()
            };
            module.scope.set(builtin.name, value);
        }
        self.run_file(package.syntax()?, &module.path, &mut module.scope)?;
        Ok(Arc::new(module))
    }

    /// The present value of a binding.
    pub(crate) fn resolve(&self, binding: &Binding) -> Value {
        match binding {
            Binding::Value(value) => value.clone(),
            Binding::Option(key) => self.options.read().get(key).cloned().unwrap_or(Value::NULL),
        }
    }

    /// The value of `package.name`.
    pub(super) fn member(&self, module: &Module, name: &Ident) -> Result<Value> {
        let missing = || {
            invalid!("package {} has no `{}`", module.path, name.name)
                .at(name.span)
                .suggest(&name.name, module.scope.names())
        };
        Ok(self.resolve(module.scope.get(&name.name).ok_or_else(missing)?))
    }

    /// The value of a name that needs no import.
    pub(crate) fn prelude(self: &Arc<Self>, name: &str) -> Result<Option<Value>> {
        Ok(self.prelude_binding(name)?.map(|binding| self.resolve(&binding)))
    }

    /// What a name that needs no import is bound to.
    pub(super) fn prelude_binding(self: &Arc<Self>, name: &str) -> Result<Option<Binding>> {
        for path in PRELUDE {
            if let Some(binding) = self.import(path)?.scope.get(name) {
                return Ok(Some(binding.clone()));
            }
        }
        Ok(None)
    }

    /// Remembers a node if it runs whether or not anything uses it.
    pub(super) fn note(&self, node: &Plan) {
        if matches!(node.op, Op::Yield(_)) || node.op.has_effect() {
            self.noted.lock().push(node.clone());
        }
    }
}

/// The time in `option now = () => 2024-01-01T00:00:00Z`.
fn literal_now(statement: &Statement) -> Option<i64> {
    let StatementKind::Option { package: None, name, value } = &statement.kind else { return None };
    let ExprKind::Function(function) = &value.kind else { return None };
    match &function.body {
        ast::Body::Expr(ast::Expr { kind: ExprKind::Time(time), .. }) if &*name.name == "now" => Some(*time),
        _ => None,
    }
}
