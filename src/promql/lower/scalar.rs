//! Scalars. Each is a Flux expression that may read the step's time as `r._time`.

use super::{Lowering, StepGrid, Vector};
use crate::diagnostic::{Result, bail};
use crate::flux::quote_string;
use crate::promql::ast::{BinaryOperator, Class, POWER, PromExpr, PromExprKind};
use crate::promql::functions::FunctionForm;
use crate::time::Duration;

/// A PromQL scalar as the text of a Flux expression.
#[derive(Clone)]
pub(crate) struct LoweredScalar {
    pub text: String,
    /// That of its outermost operator.
    precedence: u8,
    pub known: Option<f64>,
}

/// Binds tighter than any operator.
const ATOM: u8 = POWER + 1;

/// Nanoseconds as a Flux duration.
pub(crate) fn duration(nanos: i64) -> String {
    if nanos == 0 { "0s".into() } else { Duration::from_nanos(nanos).to_string() }
}

impl From<f64> for LoweredScalar {
    fn from(value: f64) -> LoweredScalar {
        let text = match value {
            _ if value.is_nan() => "math.NaN()".into(),
            _ if value.is_infinite() => format!("math.mInf(sign: {})", value.signum()),
            _ if value.fract() == 0.0 => format!("{value}.0"),
            _ => value.to_string(),
        };
        LoweredScalar { known: Some(value), ..LoweredScalar::atom(text) }
    }
}

impl LoweredScalar {
    pub(crate) fn atom(text: impl Into<String>) -> LoweredScalar {
        LoweredScalar { text: text.into(), precedence: ATOM, known: None }
    }

    /// Fills `$0`, `$1` and so on. They must stand where any expression may, unless they are atoms.
    pub(crate) fn template(template: &str, arguments: &[LoweredScalar]) -> String {
        let fill =
            |(at, argument): (usize, &LoweredScalar), text: String| text.replace(&format!("${at}"), &argument.text);
        arguments.iter().enumerate().fold(template.into(), |text, argument| fill(argument, text))
    }

    fn binding(&self, precedence: u8) -> String {
        if self.precedence < precedence { format!("({})", self.text) } else { self.text.clone() }
    }

    /// The operator's own result, which for a comparison is a bool.
    pub(crate) fn test(&self, op: &BinaryOperator, right: &LoweredScalar) -> String {
        format!("{} {} {}", self.binding(op.precedence), op.symbol, right.binding(op.precedence + 1))
    }

    pub(crate) fn apply(&self, op: &BinaryOperator, right: &LoweredScalar) -> LoweredScalar {
        let (text, precedence) = match (self.known.zip(right.known), op.class) {
            (Some((left, right)), _) => return (op.apply)(left, right).into(),
            (_, Class::Function(name, [a, b])) => (format!("{name}({a}: {}, {b}: {})", self.text, right.text), ATOM),
            (_, Class::Comparison) => (format!("if {} then 1.0 else 0.0", self.test(op, right)), 0),
            _ => (self.test(op, right), op.precedence),
        };
        LoweredScalar { text, precedence, known: None }
    }

    /// As [`LoweredScalar::apply`], given the operator's symbol.
    pub(crate) fn combine(&self, symbol: &str, right: &LoweredScalar) -> LoweredScalar {
        BinaryOperator::named(symbol).map_or_else(|| self.clone(), |op| self.apply(op, right))
    }

    pub(crate) fn varies(&self) -> bool {
        self.text.contains("r._time")
    }

    /// The same values, for steps that were moved earlier by `offset`.
    pub(crate) fn delayed(&self, offset: &str) -> LoweredScalar {
        LoweredScalar {
            text: self.text.replace("r._time", &format!("after(t: r._time, ns: int(v: {offset}))")),
            ..self.clone()
        }
    }

    /// Fails with `message` unless the value is valid. `test` says the same in Flux, about `$0`.
    pub(crate) fn require(self, valid: fn(f64) -> bool, test: &str, message: &str) -> Result<LoweredScalar> {
        match self.known {
            Some(value) if valid(value) => Ok(self),
            Some(_) => bail!("{message}"),
            None => {
                let test = LoweredScalar::template(test, &[LoweredScalar::atom(self.binding(ATOM))]);
                let text = format!("if {test} then {} else die(msg: {})", self.text, quote_string(message));
                Ok(LoweredScalar { text, precedence: 0, known: None })
            }
        }
    }

    /// As the argument `name` of a helper.
    pub(crate) fn argument(&self, name: &str) -> String {
        format!("{name}: (r) => {}", self.text)
    }
}

impl Lowering<'_> {
    pub(super) fn scalar(&mut self, expr: &PromExpr, grid: &StepGrid) -> Result<LoweredScalar> {
        Ok(match &expr.kind {
            PromExprKind::Number(value) => (*value).into(),
            PromExprKind::Variable(reference, 1.0) => self.variable_number(reference).map_err(|it| it.at(expr.span))?,
            PromExprKind::Variable(reference, unit) => {
                self.variable_number(reference).map_err(|it| it.at(expr.span))?.combine("*", &(*unit).into())
            }
            PromExprKind::Sign { negate: false, operand } => self.scalar(operand, grid)?,
            PromExprKind::Sign { negate: true, operand } => {
                LoweredScalar::from(-1.0).combine("*", &self.scalar(operand, grid)?)
            }
            PromExprKind::Binary(binary) => {
                self.scalar(&binary.left, grid)?.apply(binary.op, &self.scalar(&binary.right, grid)?)
            }
            PromExprKind::Call(function, arguments) if let FunctionForm::Scalar { template, .. } = function.form => {
                LoweredScalar::atom(LoweredScalar::template(template, &self.scalars(arguments, grid)?))
            }
            PromExprKind::Call(_, arguments) => {
                let mut values = self.vector(&arguments[0], grid)?.at(expr.span).pipe(format!("scalar(grid: {grid})"));
                values.stem = "scalar".into();
                LoweredScalar::atom(format!("{}(r: {{_time: r._time}})", self.name(&values)))
            }
            _ => bail!("expected a scalar"),
        })
    }

    /// Those of the arguments that are scalars.
    pub(super) fn scalars(&mut self, arguments: &[PromExpr], grid: &StepGrid) -> Result<Vec<LoweredScalar>> {
        let scalars = arguments.iter().filter(|argument| argument.ty == crate::promql::ResultType::Scalar);
        scalars.map(|argument| self.scalar(argument, grid)).collect()
    }

    /// A scalar as one series without labels.
    pub(super) fn scalar_series(&mut self, expr: &PromExpr, grid: &StepGrid) -> Result<Vector> {
        Ok(grid.steps(expr.span).with_value(&self.scalar(expr, grid)?.text))
    }
}
