//! Finds the buckets that a script names in its text, so that no parameter can lead a pipe to another.
//!
//! A name is followed to everything that the script binds to it, in any scope. What this misses gives no right: the
//! catalog refuses a bucket that is not in the answer.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::flux::ast::{self, Body, Expr, ExprKind, Fallback, Statement, StatementKind};

/// The arguments in which functions take a bucket.
const BY_NAME: &str = "bucket";
const BY_ID: &str = "bucketID";

/// Names may be bound to each other many times over, so the search gives up after this many expressions.
const MAX_STEPS: usize = 10_000;

/// The strings that `bucket` arguments may be. There is no answer if one is computed, or is an ID.
pub(super) fn named_in(script: &ast::File) -> Option<BTreeSet<String>> {
    let mut bindings = ScriptBindings::default();
    bindings.note_assignments(&script.body);
    script.body.iter().filter_map(Statement::value).for_each(|value| bindings.note(value));
    if bindings.values.contains_key(BY_ID) {
        return None;
    }
    let (mut names, mut steps) = (BTreeSet::new(), 0);
    for argument in &bindings.bucket_arguments {
        for value in bindings.resolve(argument, &mut Vec::new(), &mut steps)? {
            let ExprKind::Str(name) = &value.kind else { return None };
            names.insert(name.to_string());
        }
    }
    Some(names)
}

#[derive(Default)]
struct ScriptBindings<'a> {
    /// What is assigned to each name, passed under it or given as its default.
    values: HashMap<&'a str, Vec<&'a Expr>>,
    bucket_arguments: Vec<&'a Expr>,
}

impl<'a> ScriptBindings<'a> {
    fn bind(&mut self, name: &'a ast::Ident, value: &'a Expr) {
        self.values.entry(&name.name).or_default().push(value);
    }

    fn note_assignments(&mut self, statements: &'a [Statement]) {
        for statement in statements {
            if let StatementKind::Assign { name, value } | StatementKind::Option { package: None, name, value } =
                &statement.kind
            {
                self.bind(name, value);
            }
        }
    }

    fn note(&mut self, expr: &'a Expr) {
        match &expr.kind {
            ExprKind::Call { arguments, .. } => {
                for argument in arguments {
                    self.bind(&argument.key, &argument.value);
                    self.bucket_arguments.extend((&*argument.key.name == BY_NAME).then_some(&argument.value));
                }
            }
            ExprKind::Function(function) => {
                for parameter in &function.parameters {
                    if let Fallback::Value(default) = &parameter.default {
                        self.bind(&parameter.name, default);
                    }
                }
                if let Body::Block(statements) = &function.body {
                    self.note_assignments(statements);
                }
            }
            _ => {}
        }
        expr.for_each_child(&mut |child| self.note(child));
    }

    /// The expressions that `expr` may stand for, through names, branches and fields of records.
    /// `open` has the names that are being followed.
    fn resolve(&self, expr: &'a Expr, open: &mut Vec<&'a str>, steps: &mut usize) -> Option<Vec<&'a Expr>> {
        *steps += 1;
        if *steps > MAX_STEPS {
            return None;
        }
        let depth = open.len();
        let choices = match &expr.kind {
            ExprKind::Ident(name) if open.contains(&&**name) => Vec::new(),
            ExprKind::Ident(name) if &**name != super::PARAMS => {
                open.push(name);
                self.values.get(&**name)?.clone()
            }
            ExprKind::If { then, otherwise, .. } => vec![&**then, otherwise],
            ExprKind::Member { object, property } => {
                let field = |record: &'a Expr| match &record.kind {
                    ExprKind::Record { fields, .. } => {
                        fields.iter().rfind(|field| field.key.name == property.name).map(|field| &field.value)
                    }
                    _ => None,
                };
                self.resolve(object, open, steps)?.into_iter().map(field).collect::<Option<_>>()?
            }
            _ => return Some(vec![expr]),
        };
        let resolved: Option<Vec<_>> = choices.into_iter().map(|choice| self.resolve(choice, open, steps)).collect();
        open.truncate(depth);
        Some(resolved?.concat())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::FileId;

    #[test]
    fn names_are_followed_and_computed_ones_give_no_answer() {
        let cases = [
            (r#"from(bucket: "a") |> filter(fn: (r) => r._measurement == "b")"#, Some("a")),
            (r#"from(bucket: "a") |> map(fn: (r) => ({r with bucket: "b"}))"#, Some("a")),
            ("name = \"a\"\nfrom(bucket: name)", Some("a")),
            ("option v = {bucket: \"a\", other: \"b\"}\nfrom(bucket: v.bucket)", Some("a")),
            ("f = (bucket) => from(bucket)\nf(bucket: \"a\")", Some("a")),
            ("f = (b=\"a\") => from(bucket: b)\nf(b: \"b\")", Some("a b")),
            (r#"from(bucket: if params.raw then "a" else "b")"#, Some("a b")),
            ("from(bucket: params.b)", None),
            (r#"from(bucket: "a_${params.b}")"#, None),
            (r#"from(bucket: "a" + params.b)"#, None),
            ("f = (b) => from(bucket: b)\nf(b: \"a\")\nf(b: params.b)", None),
            ("f = (params) => 1\nf(params: {b: \"a\"})\nfrom(bucket: params.b)", None),
            (r#"from(bucketID: "0123456789abcdef")"#, None),
        ];
        for (script, expected) in cases {
            let names = named_in(&crate::flux::parse(script, FileId::HIDDEN).unwrap());
            assert_eq!(names.map(|names| Vec::from_iter(names).join(" ")).as_deref(), expected, "{script}");
        }
    }
}
