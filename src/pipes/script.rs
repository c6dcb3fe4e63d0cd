//! Checks a pipe's script and finds its parameters, without running any of it.
//!
//! `option params` gives parameters their defaults, and so their types. Any other that the script mentions has the
//! types with which the script passes the checker.

use super::parameters::{ParameterType, PipeParameter, TOKEN_PARAMETER};
use super::{ONLY_READING, PARAMS, no_results};
use crate::diagnostic::{Result, bail, invalid};
use crate::engine::{Engine, Session};
use crate::flux::ast::{self, BinaryOp, Expr, ExprKind, Property, Statement, StatementKind, UnaryOp};
use crate::frame::{START, STOP, TIME, VALUE};
use crate::time;
use crate::value::{Effects, Record, Value};

const EXAMPLE: &str = "give defaults in a line such as `option params = {host: \"web1\", start: -1h, limit: 100}`";

/// A parsed script.
pub(super) struct PipeScript {
    /// The script without its `option params`, which would hide the values of a request.
    pub body: ast::File,
    defaults: Vec<Property>,
}

/// What a script does with `params.NAME`.
#[derive(Clone, Copy, PartialEq)]
enum ParameterUse {
    Value,
    /// It is an operand of `<` or the like. The checker allows text there, but no column of numbers would match it.
    Bound,
    /// It is given as a `start` or a `stop`, whose type `range` checks only when it runs.
    Instant,
    /// It is tested for equality with `_value`, which may have any type.
    EqualToValue,
    /// It is tested for equality with a column of times.
    EqualToTime,
    /// It is the operand of `exists`.
    Tested,
}

impl PipeScript {
    pub(super) fn new(mut body: ast::File) -> Result<PipeScript> {
        let binds_params = |statement: &mut Statement| match &statement.kind {
            StatementKind::Option { package: None, name, .. } | StatementKind::Assign { name, .. } => {
                &*name.name == PARAMS
            }
            _ => false,
        };
        let mut defaults = None;
        for statement in body.body.extract_if(.., binds_params) {
            let StatementKind::Option { value: Expr { kind: ExprKind::Record { base: None, fields }, .. }, .. } =
                statement.kind
            else {
                return Err(invalid!("`params` comes from the request").at(statement.span).help(EXAMPLE));
            };
            if defaults.replace(fields).is_some() {
                return Err(invalid!("`option params` is set twice").at(statement.span));
            }
        }
        Ok(PipeScript { body, defaults: defaults.unwrap_or_default() })
    }

    /// Fails unless the script is sound and only reads, whichever branches it takes. Gives its parameters.
    pub(super) fn check(&self, engine: &Engine) -> Result<Vec<PipeParameter>> {
        let mut uses = Vec::new();
        self.body.body.iter().filter_map(Statement::value).for_each(|value| find_uses(value, &mut uses));
        let mut names: Vec<&ast::Ident> = Vec::new();
        for name in self.defaults.iter().map(|field| &field.key).chain(uses.iter().map(|(name, _)| *name)) {
            if &*name.name == TOKEN_PARAMETER {
                return Err(invalid!("`{TOKEN_PARAMETER}` in a pipe's URL is the caller's token")
                    .at(name.span)
                    .help("give the parameter another name"));
            }
            if names.iter().all(|known| known.name != name.name) {
                names.push(name);
            }
        }
        let mut session = engine.session();
        session.permissions = ONLY_READING;
        // The checker lets a null have any type.
        let samples = names.iter().map(|name| (name.name.clone(), Value::NULL)).collect();
        let mut checker = ParameterChecker { session, body: &self.body, samples };
        refuse_effects(checker.effects()?)?;
        if !self.body.body.iter().any(|statement| matches!(statement.kind, StatementKind::Expr(_))) {
            return Err(no_results());
        }
        let mut parameters = Vec::new();
        for name in names.iter().map(|name| &*name.name) {
            let is_used_as = |wanted| uses.iter().any(|(used, how)| &*used.name == name && *how == wanted);
            let parameter = match self.defaults.iter().rfind(|field| &*field.key.name == name) {
                Some(field) => checker.with_default(name, &field.value)?,
                None => {
                    let (types, list) = checker.infer(name, is_used_as);
                    let required = !is_used_as(ParameterUse::Tested);
                    PipeParameter { name: name.into(), types, list, default: None, required }
                }
            };
            checker.assume(name, parameter.types[0], parameter.list);
            checker.effects()?;
            parameters.push(parameter);
        }
        Ok(parameters)
    }
}

/// Checks a script with one type after another for its parameters.
struct ParameterChecker<'a> {
    session: Session,
    body: &'a ast::File,
    /// A value for each parameter, of the type that it is taken to have.
    samples: Record,
}

impl ParameterChecker<'_> {
    fn effects(&mut self) -> Result<Effects> {
        self.session.define(PARAMS, self.samples.clone().into());
        self.session.effects_of_syntax(self.body)
    }

    fn assume(&mut self, name: &str, ty: ParameterType, list: bool) {
        let sample = if list { vec![ty.sample()].into() } else { ty.sample() };
        self.samples = self.samples.with([(name.into(), sample)]);
    }

    fn allows(&mut self, name: &str, ty: ParameterType, list: bool) -> bool {
        self.assume(name, ty, list);
        self.effects().is_ok()
    }

    /// The types of a parameter without a default, and whether it is a list.
    fn infer(&mut self, name: &str, is_used_as: impl Fn(ParameterUse) -> bool) -> (Vec<ParameterType>, bool) {
        use ParameterType::*;
        let by_use: [(ParameterUse, &[ParameterType]); 3] = [
            (ParameterUse::EqualToTime, &[Time]),
            (ParameterUse::Instant, &[Int, Time, Duration]),
            (ParameterUse::EqualToValue, &[Float, Bool, String]),
        ];
        for (_, fitting) in by_use.into_iter().filter(|(how, _)| is_used_as(*how)) {
            let types = Vec::from_iter(fitting.iter().copied().filter(|ty| self.allows(name, *ty, false)));
            if !types.is_empty() {
                return (types, false);
            }
        }
        if !is_used_as(ParameterUse::Bound) && self.allows(name, String, false) {
            return (vec![String], false);
        }
        let number = [Float, Int].into_iter().find(|ty| self.allows(name, *ty, false));
        let others = [Time, Duration, Bool].into_iter().filter(|ty| self.allows(name, *ty, false));
        let types: Vec<_> = number.into_iter().chain(others).collect();
        if !types.is_empty() {
            return (types, false);
        }
        let item = [String, Float, Int, Time].into_iter().find(|ty| self.allows(name, *ty, true));
        (vec![item.unwrap_or(String)], item.is_some())
    }

    /// A time may also be given as a duration, and the reverse, where the script takes both, as `range` does.
    fn with_default(&mut self, name: &str, default: &Expr) -> Result<PipeParameter> {
        let (items, list) = match &default.kind {
            ExprKind::Array(items) => (&items[..], true),
            _ => (std::slice::from_ref(default), false),
        };
        let literals = items.iter().map(literal).collect::<Option<Vec<_>>>();
        let Some(literals) = literals.filter(|all| all.is_sorted_by(|a, b| a.0 == b.0)) else {
            return Err(invalid!(
                "a default is a literal string, number, boolean, time or duration, or an array of one of these"
            )
            .at(default.span)
            .help(EXAMPLE));
        };
        let ty = literals.first().map_or(ParameterType::String, |(ty, _)| *ty);
        let other = match ty {
            ParameterType::Time => Some(ParameterType::Duration),
            ParameterType::Duration => Some(ParameterType::Time),
            _ => None,
        };
        let types = [ty].into_iter().chain(other.filter(|other| !list && self.allows(name, *other, false))).collect();
        let default = Some(literals.into_iter().map(|(_, text)| text).collect());
        Ok(PipeParameter { name: name.into(), types, list, default, required: false })
    }
}

/// The type of a literal, and its value as a request would spell it.
fn literal(expr: &Expr) -> Option<(ParameterType, String)> {
    Some(match &expr.kind {
        ExprKind::Str(text) => (ParameterType::String, text.to_string()),
        ExprKind::Int(number) => (ParameterType::Int, number.to_string()),
        ExprKind::Float(number) => (ParameterType::Float, number.to_string()),
        ExprKind::Ident(word) => (ParameterType::Bool, word.parse::<bool>().ok()?.to_string()),
        ExprKind::Time(time) => (ParameterType::Time, time::format(*time)),
        ExprKind::Duration(duration) => (ParameterType::Duration, duration.to_string()),
        ExprKind::Unary { op: UnaryOp::Negate, operand }
            if matches!(operand.kind, ExprKind::Int(_) | ExprKind::Float(_) | ExprKind::Duration(_)) =>
        {
            literal(operand).map(|(ty, text)| (ty, format!("-{text}")))?
        }
        _ => return None,
    })
}

/// `NAME`, if the expression is `params.NAME`.
fn parameter_name(expr: &Expr) -> Option<&ast::Ident> {
    let ExprKind::Member { object, property } = &expr.kind else { return None };
    matches!(&object.kind, ExprKind::Ident(name) if &**name == PARAMS).then_some(property)
}

/// The use of a parameter that is tested for equality with `other`.
fn equal_to(other: &Expr) -> ParameterUse {
    let ExprKind::Member { property, .. } = &other.kind else { return ParameterUse::Value };
    match &*property.name {
        VALUE => ParameterUse::EqualToValue,
        TIME | START | STOP => ParameterUse::EqualToTime,
        _ => ParameterUse::Value,
    }
}

fn find_uses<'a>(expr: &'a Expr, uses: &mut Vec<(&'a ast::Ident, ParameterUse)>) {
    let mut note = |operand: &'a Expr, how| uses.extend(parameter_name(operand).map(|name| (name, how)));
    match &expr.kind {
        ExprKind::Function(function) if function.parameters.iter().any(|it| &*it.name.name == PARAMS) => return,
        ExprKind::Unary { op: UnaryOp::Exists, operand } => note(operand, ParameterUse::Tested),
        ExprKind::Binary { op: BinaryOp::Lt | BinaryOp::Le | BinaryOp::Gt | BinaryOp::Ge, left, right } => {
            note(left, ParameterUse::Bound);
            note(right, ParameterUse::Bound);
        }
        ExprKind::Binary { op: BinaryOp::Eq | BinaryOp::Ne, left, right } => {
            note(left, equal_to(right));
            note(right, equal_to(left));
        }
        ExprKind::Call { arguments, .. } => {
            let instants = arguments.iter().filter(|argument| matches!(&*argument.key.name, "start" | "stop"));
            instants.for_each(|argument| note(&argument.value, ParameterUse::Instant));
        }
        _ => note(expr, ParameterUse::Value),
    }
    expr.for_each_child(&mut |child| find_uses(child, uses));
}

fn refuse_effects(effects: Effects) -> Result<()> {
    let refused = [
        (Effects::WRITES, "write to buckets: use a task"),
        (Effects::NETWORK | Effects::SENDS, "use the network: use a task"),
        (Effects::FILES, "read files: mount them as a bucket, with `millrace serve --bucket NAME=PATH`"),
        (Effects::SECRETS, "read secrets"),
    ];
    if let Some((_, what)) = refused.iter().find(|(refused, _)| effects.intersects(*refused)) {
        bail!("a pipe cannot {what}");
    }
    Ok(())
}
