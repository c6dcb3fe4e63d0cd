//! The PromQL syntax tree. A duration is an expression in seconds.

use super::functions::{Aggregation, PromFunction};
use super::variables::Reference;
use crate::diagnostic::Span;

/// The label that holds a metric's name.
pub(crate) const METRIC_NAME: &str = "__name__";

/// The type of an expression, and so of a query's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResultType {
    Scalar,
    String,
    Vector,
    Matrix,
}

impl ResultType {
    /// As Prometheus's HTTP API writes it.
    pub(crate) fn name(self) -> &'static str {
        ["scalar", "string", "vector", "matrix"][self as usize]
    }

    pub(super) fn described(self) -> &'static str {
        ["a scalar", "a string", "an instant vector", "a range vector"][self as usize]
    }
}

/// An expression and its place.
#[derive(Clone)]
pub(crate) struct PromExpr {
    pub span: Span,
    pub kind: PromExprKind,
    /// What it gives, provided that it passes the checker.
    pub ty: ResultType,
    /// The longest path to a leaf.
    pub height: u32,
}

/// The forms of an expression.
#[derive(Clone)]
pub(crate) enum PromExprKind {
    Number(f64),
    Str(String),
    /// A dashboard's variable as a number, and the seconds in the unit that follows it, or else 1.
    Variable(Reference, f64),
    Selector(Vec<LabelMatcher>, Modifiers),
    Range(Box<Range>),
    Sign {
        negate: bool,
        operand: Box<PromExpr>,
    },
    Binary(Box<Binary>),
    Call(&'static PromFunction, Vec<PromExpr>),
    Aggregate(&'static Aggregation, Grouping, Vec<PromExpr>),
}

/// A test of one label: `=`, `!=`, `=~` or `!~`.
#[derive(Clone)]
pub(crate) struct LabelMatcher {
    pub span: Span,
    pub label: String,
    pub negated: bool,
    pub is_regex: bool,
    pub value: String,
}

/// `offset` and `@`.
#[derive(Clone, Default)]
pub(crate) struct Modifiers {
    pub offset: Option<Box<PromExpr>>,
    pub at: Option<Box<PromExpr>>,
}

/// A range selector or a subquery.
#[derive(Clone)]
pub(crate) struct Range {
    pub source: RangeSource,
    pub length: PromExpr,
    pub modifiers: Modifiers,
}

/// What a [`Range`] takes its samples from.
#[derive(Clone)]
pub(crate) enum RangeSource {
    Selector(Vec<LabelMatcher>),
    Subquery { inner: PromExpr, step: Option<PromExpr> },
}

/// The labels of `by` and `on`, or with `except`, of `without` and `ignoring`.
#[derive(Clone, Default)]
pub(crate) struct Grouping {
    pub labels: Vec<String>,
    pub except: bool,
}

/// A binary operation, with its vector matching.
#[derive(Clone)]
pub(crate) struct Binary {
    pub op: &'static BinaryOperator,
    pub left: PromExpr,
    pub right: PromExpr,
    pub returns_bool: bool,
    pub matching: Option<Grouping>,
    pub many: Option<Many>,
}

/// `group_left` or `group_right`, with the labels to copy from the other side.
#[derive(Clone)]
pub(crate) struct Many {
    pub on_left: bool,
    pub include: Vec<String>,
}

/// An entry of [`OPERATORS`].
pub(crate) struct BinaryOperator {
    pub symbol: &'static str,
    pub precedence: u8,
    pub class: Class,
    /// Its effect on two floats. Comparisons give 1 or 0.
    pub apply: fn(f64, f64) -> f64,
}

/// How an operator is lowered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    /// Written in Flux as it is in PromQL.
    Infix,
    /// A Flux function and its two parameters.
    Function(&'static str, [&'static str; 2]),
    Comparison,
    And,
    Unless,
    Or,
}

impl Class {
    /// Whether it is `and`, `or` or `unless`.
    pub(crate) fn is_set(self) -> bool {
        matches!(self, Class::And | Class::Unless | Class::Or)
    }
}

/// The precedence of `^`.
pub(crate) const POWER: u8 = 6;

const fn operator(symbol: &'static str, precedence: u8, class: Class, apply: fn(f64, f64) -> f64) -> BinaryOperator {
    BinaryOperator { symbol, precedence, class, apply }
}

/// Every binary operator.
pub(crate) static OPERATORS: [BinaryOperator; 16] = [
    operator("or", 1, Class::Or, |a, _| a),
    operator("and", 2, Class::And, |a, _| a),
    operator("unless", 2, Class::Unless, |a, _| a),
    operator("==", 3, Class::Comparison, |a, b| f64::from(a == b)),
    operator("!=", 3, Class::Comparison, |a, b| f64::from(a != b)),
    operator("<", 3, Class::Comparison, |a, b| f64::from(a < b)),
    operator("<=", 3, Class::Comparison, |a, b| f64::from(a <= b)),
    operator(">", 3, Class::Comparison, |a, b| f64::from(a > b)),
    operator(">=", 3, Class::Comparison, |a, b| f64::from(a >= b)),
    operator("+", 4, Class::Infix, |a, b| a + b),
    operator("-", 4, Class::Infix, |a, b| a - b),
    operator("*", 5, Class::Infix, |a, b| a * b),
    operator("/", 5, Class::Infix, |a, b| a / b),
    operator("%", 5, Class::Function("math.mod", ["x", "y"]), |a, b| a % b),
    operator("atan2", 5, Class::Function("math.atan2", ["y", "x"]), f64::atan2),
    operator("^", POWER, Class::Function("math.pow", ["x", "y"]), f64::powf),
];

impl BinaryOperator {
    pub(crate) fn named(symbol: &str) -> Option<&'static BinaryOperator> {
        OPERATORS.iter().find(|op| op.symbol.eq_ignore_ascii_case(symbol))
    }
}

impl PromExpr {
    pub(crate) fn new(kind: PromExprKind, span: Span) -> PromExpr {
        let ty = match &kind {
            PromExprKind::Number(_) | PromExprKind::Variable(..) => ResultType::Scalar,
            PromExprKind::Str(_) => ResultType::String,
            PromExprKind::Range(_) => ResultType::Matrix,
            PromExprKind::Sign { operand, .. } => operand.ty,
            PromExprKind::Binary(binary) if binary.left.ty == ResultType::Scalar => binary.right.ty,
            PromExprKind::Call(function, _) => function.returns(),
            PromExprKind::Selector(..) | PromExprKind::Binary(_) | PromExprKind::Aggregate(..) => ResultType::Vector,
        };
        let expr = PromExpr { span, kind, ty, height: 0 };
        PromExpr { height: expr.children().iter().map(|child| child.height).max().unwrap_or(0) + 1, ..expr }
    }

    /// The direct sub-expressions, durations included.
    pub(crate) fn children(&self) -> Vec<&PromExpr> {
        match &self.kind {
            PromExprKind::Number(_) | PromExprKind::Str(_) | PromExprKind::Variable(..) => Vec::new(),
            PromExprKind::Selector(_, modifiers) => modifiers.parts().collect(),
            PromExprKind::Range(range) => {
                let subquery = match &range.source {
                    RangeSource::Selector(_) => [None, None],
                    RangeSource::Subquery { inner, step } => [Some(inner), step.as_ref()],
                };
                subquery.into_iter().flatten().chain([&range.length]).chain(range.modifiers.parts()).collect()
            }
            PromExprKind::Sign { operand, .. } => vec![operand],
            PromExprKind::Binary(binary) => vec![&binary.left, &binary.right],
            PromExprKind::Call(_, arguments) | PromExprKind::Aggregate(_, _, arguments) => arguments.iter().collect(),
        }
    }

    /// The text of a string literal.
    pub(crate) fn text(&self) -> &str {
        if let PromExprKind::Str(text) = &self.kind { text } else { "" }
    }
}

impl Modifiers {
    fn parts(&self) -> impl Iterator<Item = &PromExpr> {
        self.offset.as_deref().into_iter().chain(self.at.as_deref())
    }
}
