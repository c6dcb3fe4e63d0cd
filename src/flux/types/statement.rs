//! Imports, definitions and their scopes.

use hashbrown::{HashMap, HashSet};

use super::kinds::Basic;
use super::store::TypeId;
use super::{Checker, Name, Scheme};
use crate::diagnostic::{Result, invalid};
use crate::flux::ast::{Expr, File, Statement, StatementKind};

/// Where the packages that people forget to import are.
const PACKAGE_FOLDERS: [&str; 3] = ["", "influxdata/influxdb/", "experimental/"];

impl Checker<'_> {
    pub(super) fn file(&mut self, file: &File) -> HashMap<Name, Scheme> {
        let mut defined = HashMap::new();
        for import in &file.imports {
            let scheme = self.environment.import(&import.path).map(|()| Scheme::package(&import.path));
            let scheme = scheme.map_err(|error| self.report(error, import.span));
            defined.insert(import.name().into(), scheme.unwrap_or_else(|_| Scheme::any()));
        }
        self.scopes.push(defined.clone());
        self.statements(&file.body, Some(&mut defined));
        // A test case sees every top-level name. One that extends another also sees names in that one's file.
        for statement in &file.body {
            if let StatementKind::TestCase { body, extends: None, .. } = &statement.kind {
                self.scopes.push(HashMap::new());
                self.statements(body, Some(&mut HashMap::new()));
                self.scopes.pop();
            }
        }
        defined
    }

    /// Binds names in the innermost scope and gives the type returned. A top level also lists them in `defined`.
    pub(super) fn statements(
        &mut self,
        statements: &[Statement],
        mut defined: Option<&mut HashMap<Name, Scheme>>,
    ) -> TypeId {
        let mut assigned = HashSet::new();
        for statement in statements {
            let (name, value) = match &statement.kind {
                StatementKind::Assign { name, value } => {
                    if !assigned.insert(&name.name) {
                        let error = invalid!("`{}` is assigned twice", name.name).label("this is the second time");
                        self.report(error.help("a name keeps its value; give the new value another name"), name.span);
                    }
                    (name, value)
                }
                StatementKind::Option { package: None, name, value } => (name, value),
                StatementKind::Option { package: Some(package), name, value } => {
                    let owner = self.identifier(&package.name);
                    let owner = self.or_report(owner, package.span);
                    let option = self.member(owner, &name.name);
                    let option = self.or_report(option, name.span);
                    let found = self.expression_for(value, option);
                    self.expect(option, found, value.span, format_args!("option `{}`", name.name));
                    continue;
                }
                StatementKind::Return(value) if defined.is_none() => return self.expression(value),
                StatementKind::Return(_) => {
                    self.report(invalid!("`return` is only allowed in a function"), statement.span);
                    continue;
                }
                StatementKind::Builtin { name, .. } => {
                    self.report(invalid!("a script cannot declare the builtin `{}`", name.name), statement.span);
                    continue;
                }
                StatementKind::Expr(value) => {
                    self.polymorphic(value);
                    continue;
                }
                StatementKind::TestCase { .. } => continue,
            };
            let (ty, scheme) = self.polymorphic(value);
            if let Some(defined) = &mut defined {
                defined.insert(name.name.clone(), scheme.clone());
            }
            if let Some(scope) = self.scopes.last_mut() {
                scope.insert(name.name.clone(), if scheme.has_variables() { scheme } else { Scheme::exactly(ty) });
            }
        }
        self.store.fresh()
    }

    pub(super) fn polymorphic(&mut self, value: &Expr) -> (TypeId, Scheme) {
        self.store.level += 1;
        let ty = self.expression(value);
        self.store.level -= 1;
        if self.has_given_up() {
            return (ty, Scheme::any());
        }
        let scheme = self.store.generalize(ty).map_err(|error| self.report(error, value.span));
        (ty, scheme.unwrap_or_else(|_| Scheme::any()))
    }

    pub(super) fn identifier(&mut self, name: &str) -> Result<TypeId> {
        let local = self.scopes.iter().rev().find_map(|scope| scope.get(name)).cloned();
        if let Some(scheme) = local.or_else(|| self.environment.lookup(name)) {
            self.store.spend(1)?;
            return Ok(self.store.instantiate(&scheme));
        }
        if matches!(name, "true" | "false") {
            return Ok(Basic::Bool.into());
        }
        let error = invalid!("undefined identifier {name}");
        let mut paths = PACKAGE_FOLDERS.iter().map(|folder| format!("{folder}{name}"));
        Err(match (name, paths.find(|path| self.environment.import(path).is_ok())) {
            (_, Some(path)) => error.help(format!("add `import \"{path}\"` at the top")),
            ("v", _) => {
                error.option_help("`v` holds a dashboard's variables; set them with --start, --end, --step or --param")
            }
            ("null", _) => error.help("Flux has no null literal; test for a value with `exists`"),
            _ => {
                let locals = self.scopes.iter().flat_map(|scope| scope.keys().cloned());
                error.suggest(name, locals.chain(self.environment.names()))
            }
        })
    }
}
