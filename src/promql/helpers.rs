//! The Flux functions that translations share. They are kept, with their comments, in `helpers.flux`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use crate::diagnostic::{FileId, Span};
use crate::flux::ast::{self, ExprKind, StatementKind};
use crate::flux::lexer::{TokenKind, lex};

/// The package that has the helpers, and the steps that standard Flux cannot say.
pub(crate) const PACKAGE_PATH: &str = "millrace/promql";

/// The Flux of that package.
pub(crate) const SOURCE: &str = include_str!("helpers.flux");

/// What the statements of a translation call that package when standard Flux will not do.
const EXTRA: &str = "extra";

/// An import or a function.
#[derive(Debug)]
pub(crate) struct Helper {
    name: String,
    text: &'static str,
    pub definition: Definition,
    mentions: BTreeSet<&'static str>,
    bound: BTreeSet<Arc<str>>,
}

/// What a helper's name stands for: an import, or a function.
#[derive(Debug)]
pub(crate) enum Definition {
    Package(Arc<str>),
    Function(Arc<ast::Function>),
}

/// Each comes after those it uses.
static HELPERS: LazyLock<Vec<Helper>> = LazyLock::new(|| {
    let file = crate::flux::parse(SOURCE, FileId::HIDDEN).unwrap_or_default();
    let packages = file.imports.iter().map(|import| Helper {
        name: import.name().to_string(),
        text: &SOURCE[import.span.range()],
        definition: Definition::Package(import.path.clone()),
        mentions: BTreeSet::new(),
        bound: BTreeSet::new(),
    });
    let mut previous_end = file.imports.last().map_or(0, |import| import.span.end as usize);
    let functions = file.body.iter().filter_map(|statement| {
        let end = statement.span.end as usize;
        let text = SOURCE[std::mem::replace(&mut previous_end, end)..end].trim();
        let StatementKind::Assign { name, value } = &statement.kind else { return None };
        let ExprKind::Function(function) = &value.kind else { return None };
        let definition = Definition::Function(function.clone());
        Some(Helper {
            name: name.name.to_string(),
            text,
            definition,
            mentions: mentions(text),
            bound: bound_names(value),
        })
    });
    packages.chain(functions).collect()
});

impl Helper {
    /// Whether `name` is one of its parameters or local names, none of which it also uses for anything outside.
    pub(crate) fn binds(&self, name: &str) -> bool {
        self.bound.contains(name)
    }
}

/// The names that a function, and those inside it, bind.
fn bound_names(function: &ast::Expr) -> BTreeSet<Arc<str>> {
    let (mut names, mut pending) = (BTreeSet::new(), vec![function]);
    while let Some(expr) = pending.pop() {
        if let ExprKind::Function(function) = &expr.kind {
            names.extend(outline(function).into_iter().map(|(name, _)| name.into()));
        }
        expr.for_each_child(&mut |child| pending.push(child));
    }
    names
}

/// A function's parameters and statements: the name that each binds, and which kind it is.
fn outline(function: &ast::Function) -> Vec<(&str, u8)> {
    let parameters = function.parameters.iter().map(|parameter| match parameter.default {
        ast::Fallback::Required => (&*parameter.name.name, 0),
        ast::Fallback::Pipe => (&*parameter.name.name, 1),
        ast::Fallback::Value(_) => (&*parameter.name.name, 2),
    });
    let statements = if let ast::Body::Block(statements) = &function.body { &statements[..] } else { &[] };
    let statements = statements.iter().map(|statement| match &statement.kind {
        StatementKind::Assign { name, .. } => (&*name.name, 3),
        _ => ("", 4),
    });
    parameters.chain(statements).collect()
}

/// Whether two functions have the same syntax tree, wherever and however they were written.
pub(crate) fn same_function(a: &Arc<ast::Function>, b: &Arc<ast::Function>) -> bool {
    let wrap = |function: &Arc<ast::Function>| ast::Expr::new(ExprKind::Function(function.clone()), Span::default());
    same_tree(&wrap(a), &wrap(b))
}

fn same_tree(a: &ast::Expr, b: &ast::Expr) -> bool {
    use ExprKind::*;
    let same_keys =
        |a: &[ast::Property], b: &[ast::Property]| a.iter().map(|it| &it.key.name).eq(b.iter().map(|it| &it.key.name));
    let same_node = match (&a.kind, &b.kind) {
        (Ident(a), Ident(b)) | (Str(a), Str(b)) => a == b,
        (Int(a), Int(b)) => a == b,
        (Float(a), Float(b)) => a == b,
        (Duration(a), Duration(b)) => a == b,
        (Regex(a), Regex(b)) => a.as_str() == b.as_str(),
        (Record { fields: a, .. }, Record { fields: b, .. })
        | (Call { arguments: a, .. }, Call { arguments: b, .. }) => same_keys(a, b),
        (Function(a), Function(b)) => outline(a) == outline(b),
        (Member { property: a, .. }, Member { property: b, .. }) => a.name == b.name,
        (Unary { op: a, .. }, Unary { op: b, .. }) => a == b,
        (Binary { op: a, .. }, Binary { op: b, .. }) => a == b,
        (Array(_), Array(_)) | (Index { .. }, Index { .. }) | (If { .. }, If { .. }) => true,
        _ => false,
    };
    let [a, b] = [a, b].map(|expr| {
        let mut children = Vec::new();
        expr.for_each_child(&mut |child| children.push(child));
        children
    });
    same_node && a.len() == b.len() && a.into_iter().zip(b).all(|(a, b)| same_tree(a, b))
}

/// The helper of that name.
pub(crate) fn named(name: &str) -> Option<&'static Helper> {
    HELPERS.iter().find(|helper| helper.name == name)
}

/// The imports and definitions that `body` needs as standard Flux.
pub(super) fn definitions_for(body: &str) -> String {
    let (imports, functions): (Vec<_>, Vec<_>) =
        needed_by(body).into_iter().partition(|helper| matches!(helper.definition, Definition::Package(_)));
    let mut imports: Vec<String> = imports.iter().map(|import| import.text.into()).collect();
    imports.extend(nonstandard_calls(body).next().map(|_| format!("import {EXTRA} \"{PACKAGE_PATH}\"")));
    let imports = imports.join("\n");
    let parts = [&*imports].into_iter().chain(functions.iter().map(|function| function.text));
    parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// The imports of `packages` and of all that `body` needs if its helpers come from the package, and `body` as it then reads.
pub(super) fn imported_by(body: &str, packages: &[&'static str]) -> (String, String) {
    const OWN: &str = "promql";
    const INTERNAL: &str = "internal";
    let mut imports: BTreeMap<&str, Option<&str>> = packages.iter().map(|path| (*path, None)).collect();
    let (mut short, mut done) = (String::new(), 0);
    for Use { name, member, start } in uses(body) {
        let (path, alias, qualified) = match (named(name).map(|helper| &helper.definition), member) {
            (Some(Definition::Function(_)), None) => (PACKAGE_PATH, None, format!("{OWN}.{name}")),
            (None, Some(_)) if name == EXTRA => (PACKAGE_PATH, None, OWN.into()),
            // The package has `join` too. The rest of `internal/promql` needs another name beside it.
            (Some(Definition::Package(_)), Some("join")) if name == OWN => (PACKAGE_PATH, None, OWN.into()),
            (Some(Definition::Package(path)), Some(_)) if name == OWN => (&**path, Some(INTERNAL), INTERNAL.into()),
            (Some(Definition::Package(path)), Some(_)) => (&**path, None, name.into()),
            _ => continue,
        };
        imports.insert(path, alias);
        short += &body[done..start];
        short += &qualified;
        done = start + name.len();
    }
    let import = |(path, alias): (&str, Option<&str>)| match alias {
        Some(alias) => format!("import {alias} \"{path}\""),
        None => format!("import \"{path}\""),
    };
    (imports.into_iter().map(import).collect::<Vec<_>>().join("\n"), short + &body[done..])
}

/// The functions that `body` calls and standard Flux cannot say.
pub(super) fn nonstandard_calls(body: &str) -> impl Iterator<Item = &str> {
    uses(body).into_iter().filter(|it| it.name == EXTRA).filter_map(|it| it.member)
}

/// The helpers that `script` needs, in the order in which to define them.
fn needed_by(script: &str) -> Vec<&'static Helper> {
    let mut wanted = mentions(script);
    let mut is_wanted = |helper: &&'static Helper| {
        wanted.contains(&*helper.name) && {
            wanted.extend(&helper.mentions);
            true
        }
    };
    let mut needed: Vec<_> = HELPERS.iter().rev().filter(&mut is_wanted).collect();
    needed.reverse();
    needed
}

/// A name that is called, or whose member is read.
struct Use<'a> {
    name: &'a str,
    member: Option<&'a str>,
    start: usize,
}

fn uses(script: &str) -> Vec<Use<'_>> {
    let tokens = lex(script, FileId::HIDDEN);
    let text = |at: usize| &script[tokens[at].span.range()];
    let is_name =
        |&at: &usize| tokens[at].kind == TokenKind::Ident && (at == 0 || tokens[at - 1].kind != TokenKind::Dot);
    let used = |at: usize| {
        let member = match tokens[at + 1].kind {
            TokenKind::OpenParen => None,
            TokenKind::Dot => Some(text(at + 2)),
            _ => return None,
        };
        Some(Use { name: text(at), member, start: tokens[at].span.start as usize })
    };
    (0..tokens.len()).filter(is_name).filter_map(used).collect()
}

fn mentions(script: &str) -> BTreeSet<&str> {
    uses(script).into_iter().map(|it| it.name).collect()
}
