//! Checks types and the rules that the grammar leaves open.

use super::ast::*;
use super::functions::{FunctionForm, LastParameter};
use crate::diagnostic::{Result, Span, invalid};

/// Checks a whole query.
pub(crate) fn check(expr: &PromExpr) -> Result<()> {
    expr.children().into_iter().try_for_each(check)?;
    match &expr.kind {
        PromExprKind::Number(_) | PromExprKind::Str(_) | PromExprKind::Variable(..) => Ok(()),
        PromExprKind::Selector(_, modifiers) => check_modifiers(modifiers),
        PromExprKind::Range(range) => {
            if let RangeSource::Subquery { inner, step } = &range.source {
                expect(inner, &[ResultType::Vector], "a subquery")?;
                step.iter().try_for_each(check_duration)?;
            }
            check_duration(&range.length).and_then(|()| check_modifiers(&range.modifiers))
        }
        PromExprKind::Sign { operand, .. } => expect(operand, &[ResultType::Scalar, ResultType::Vector], "a sign"),
        PromExprKind::Binary(binary) => check_binary(binary).map_err(|error| error.at(expr.span)),
        PromExprKind::Call(function, given) => {
            check_call(function.name, function.parameters, function.last, given, expr.span)
        }
        PromExprKind::Aggregate(aggregation, _, given) => {
            check_call(aggregation.name, aggregation.parameters(), LastParameter::Once, given, expr.span)
        }
    }
}

/// Requires an expression to have one of the `allowed` types. `user` is what the error says needs it.
pub(crate) fn expect(expr: &PromExpr, allowed: &[ResultType], user: &str) -> Result<()> {
    if allowed.contains(&expr.ty) {
        return Ok(());
    }
    let wanted = allowed.iter().map(|ty| ty.described()).collect::<Vec<_>>().join(" or ");
    let error = invalid!("{user} needs {wanted}, not {}", expr.ty.described());
    let error = error.at(expr.span).label(format!("this is {}", expr.ty.described()));
    Err(match (expr.ty, allowed) {
        (ResultType::Vector, [ResultType::Matrix]) => {
            error.help("add a range such as `[5m]`, or a subquery such as `[5m:1m]`")
        }
        (ResultType::Vector, [ResultType::Scalar]) => error.help("`scalar(...)` gives the value of a single series"),
        (ResultType::Scalar, [ResultType::Vector]) => error.help("`vector(...)` makes a series of a scalar"),
        (ResultType::Matrix, _) => error.help("reduce the range with a function such as `rate` or `avg_over_time`"),
        _ => error,
    })
}

fn check_call(
    name: &str,
    parameters: &[ResultType],
    last: LastParameter,
    given: &[PromExpr],
    span: Span,
) -> Result<()> {
    let count = parameters.len();
    let (allowed, wanted) = match last {
        LastParameter::Once => (count..=count, count.to_string()),
        LastParameter::Optional => (count - 1..=count, format!("{} or {count}", count - 1)),
        LastParameter::AnyNumber => (count - 1..=usize::MAX, format!("{} or more", count - 1)),
        LastParameter::OnceOrMore => (count..=count + 9, format!("{count} to {}", count + 9)),
    };
    if !allowed.contains(&given.len()) {
        let noun = if wanted == "1" { "argument" } else { "arguments" };
        return Err(invalid!("`{name}` takes {wanted} {noun}, not {}", given.len()).at(span));
    }
    let user = format!("`{name}`");
    given.iter().enumerate().try_for_each(|(at, argument)| expect(argument, &[parameters[at.min(count - 1)]], &user))
}

fn check_binary(binary: &Binary) -> Result<()> {
    let Binary { op, left, right, returns_bool, matching, many } = binary;
    let allowed: &[_] =
        if op.class.is_set() { &[ResultType::Vector] } else { &[ResultType::Scalar, ResultType::Vector] };
    [left, right].into_iter().try_for_each(|side| expect(side, allowed, &format!("`{}`", op.symbol)))?;
    let scalars = [left, right].into_iter().filter(|side| side.ty == ResultType::Scalar).count();
    let matched = matching.iter().filter(|it| !it.except).flat_map(|it| &it.labels);
    let copied_too = matched.into_iter().find(|label| many.as_ref().is_some_and(|many| many.include.contains(label)));
    Err(match copied_too {
        _ if *returns_bool && op.class != Class::Comparison => invalid!("`bool` belongs only after a comparison"),
        _ if !returns_bool && op.class == Class::Comparison && scalars == 2 => {
            invalid!("a comparison of two scalars needs `bool`").help(format!("write `{} bool`", op.symbol))
        }
        _ if scalars > 0 && matching.as_ref().is_some_and(|it| !it.labels.is_empty()) => {
            invalid!("labels can be matched only between two instant vectors")
        }
        _ if op.class.is_set() && many.is_some() => invalid!("`{}` takes no `group_left` or `group_right`", op.symbol),
        Some(label) => invalid!("the label `{label}` cannot be both matched on and copied"),
        None => return Ok(()),
    })
}

fn check_modifiers(modifiers: &Modifiers) -> Result<()> {
    modifiers.offset.as_deref().into_iter().try_for_each(check_duration)?;
    let Some(at) = modifiers.at.as_deref() else { return Ok(()) };
    match &at.kind {
        PromExprKind::Number(_) | PromExprKind::Variable(..) => Ok(()),
        PromExprKind::Sign { operand, .. } if matches!(operand.kind, PromExprKind::Number(_)) => Ok(()),
        PromExprKind::Call(function, _) if ["start", "end"].contains(&function.name) => Ok(()),
        _ => Err(invalid!("`@` needs a time in Unix seconds, `start()` or `end()`").at(at.span)),
    }
}

/// Requires an expression to be a duration.
pub(super) fn check_duration(expr: &PromExpr) -> Result<()> {
    let allowed = match &expr.kind {
        PromExprKind::Number(_) | PromExprKind::Variable(..) | PromExprKind::Sign { .. } => true,
        PromExprKind::Binary(binary) => matches!(binary.op.class, Class::Infix | Class::Function(..)),
        PromExprKind::Call(function, _) => matches!(function.form, FunctionForm::Scalar { in_durations: true, .. }),
        _ => false,
    };
    if !allowed {
        let help = "durations are made of numbers, arithmetic, `step()`, `range()`, `min_of` and `max_of`";
        return Err(invalid!("expected a duration such as `5m`").at(expr.span).help(help));
    }
    expr.children().into_iter().try_for_each(check_duration)
}
