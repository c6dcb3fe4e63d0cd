//! Parses PromQL tokens with nom. `grammar/promql.ebnf` describes what is accepted.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{cut, opt};
use nom::sequence::{delimited, preceded, terminated};

use super::ast::*;
use super::functions::{AGGREGATIONS, Aggregation, PromFunction, unsupported};
use super::lexer::{self, Lexeme, PromToken};
use super::variables::{VariableContent, Variables};
use crate::diagnostic::{Error, FileId, Result, Span, invalid};

/// How deep brackets, calls and signs may nest.
pub(crate) const MAX_NESTING: u32 = 100;
/// How long a chain of operators may be, counting the levels around it.
pub(crate) const MAX_HEIGHT: u32 = 500;
/// The length of the longest query that is parsed.
pub(crate) const MAX_QUERY_BYTES: usize = 4 << 20;

/// Parses a whole query, in which a lone variable names a metric unless it holds numbers. Spans point into `file`.
pub(crate) fn parse_query(text: &str, file: FileId, variables: &Variables) -> Result<PromExpr> {
    let expr = parse(text, file, variables)?;
    let is_number = matches!(&expr.kind, PromExprKind::Variable(reference, _)
        if variables.get(reference).is_some_and(|it| it.holds == VariableContent::Numbers));
    Ok(if is_number { expr } else { as_series(expr) })
}

/// Parses an expression. Spans point into `file`.
pub(crate) fn parse(text: &str, file: FileId, variables: &Variables) -> Result<PromExpr> {
    if text.len() > MAX_QUERY_BYTES {
        return Err(Error::limit(format!("the query is larger than the limit of {} MiB", MAX_QUERY_BYTES >> 20)));
    }
    let tokens = lexer::lex(text, file, variables)?;
    let mut whole = terminated(expression, lexeme(Lexeme::End, "an operator"));
    match crate::context::with_deep_stack(|| whole.parse(PromInput { tokens: &tokens, at: 0, depth: 0, variables })) {
        Ok((_, expr)) => Ok(expr),
        Err(nom::Err::Error(problem) | nom::Err::Failure(problem)) => Err(problem.into()),
        Err(nom::Err::Incomplete(_)) => Err(Error::internal("the parser asked for more input")),
    }
}

#[derive(Clone, Copy)]
struct PromInput<'a> {
    tokens: &'a [PromToken<'a>],
    at: usize,
    depth: u32,
    variables: &'a Variables,
}

enum Mistake<'a> {
    Expected(&'static str, PromToken<'a>),
    Symbol(&'static str, PromToken<'a>),
    Other(Error),
}

type PromParsed<'a, T> = nom::IResult<PromInput<'a>, T, Mistake<'a>>;

impl<'a> nom::error::ParseError<PromInput<'a>> for Mistake<'a> {
    fn from_error_kind(input: PromInput<'a>, _: nom::error::ErrorKind) -> Self {
        Mistake::Expected("something else", input.ahead(0))
    }

    fn append(_: PromInput<'a>, _: nom::error::ErrorKind, other: Self) -> Self {
        other
    }
}

impl From<Mistake<'_>> for Error {
    fn from(mistake: Mistake) -> Error {
        let (wanted, found) = match mistake {
            Mistake::Other(error) => return error,
            Mistake::Expected(wanted, found) => (wanted.to_string(), found),
            Mistake::Symbol(wanted, found) => (format!("`{wanted}`"), found),
        };
        let shown = if found.kind == Lexeme::End { "the end of the query".into() } else { format!("`{}`", found.text) };
        invalid!("expected {wanted}, found {shown}").at(found.span).label(format!("expected {wanted}"))
    }
}

/// Ends parsing, with no alternative tried.
fn fatal<'a>(error: Error) -> nom::Err<Mistake<'a>> {
    nom::Err::Failure(Mistake::Other(error))
}

impl<'a> PromInput<'a> {
    fn ahead(self, count: usize) -> PromToken<'a> {
        self.tokens[(self.at + count).min(self.tokens.len() - 1)]
    }

    fn sees(self, count: usize, words: &[&str]) -> bool {
        words.iter().any(|word| self.ahead(count).text.eq_ignore_ascii_case(word))
    }

    fn follows(self, words: &[&str]) -> bool {
        self.at > 0 && PromInput { at: self.at - 1, ..self }.sees(0, words)
    }

    fn next(self) -> PromInput<'a> {
        PromInput { at: self.at + 1, ..self }
    }

    fn since(self, start: PromInput) -> Span {
        start.ahead(0).span.to(self.tokens[self.at - 1].span)
    }

    /// Finishes an expression that began at `start`.
    fn node(self, start: PromInput, kind: PromExprKind) -> PromParsed<'a, PromExpr> {
        let expr = PromExpr::new(kind, self.since(start));
        if expr.height > MAX_HEIGHT {
            let message = format!("this chain of operators is longer than the limit of {MAX_HEIGHT}");
            return Err(fatal(Error::limit(message).at(self.tokens[self.at - 1].span)));
        }
        Ok((self, expr))
    }
}

/// A symbol, or a keyword in either case.
fn word<'a>(text: &'static str) -> impl Fn(PromInput<'a>) -> PromParsed<'a, ()> {
    move |input| match input.sees(0, &[text]) {
        true => Ok((input.next(), ())),
        false => Err(nom::Err::Error(Mistake::Symbol(text, input.ahead(0)))),
    }
}

/// Which of two keywords comes next: false for the first.
fn either<'a>(first: &'static str, second: &'static str) -> impl Fn(PromInput<'a>) -> PromParsed<'a, bool> {
    move |input| alt((word(first).map(|()| false), word(second).map(|()| true))).parse(input)
}

fn lexeme<'a>(kind: Lexeme, wanted: &'static str) -> impl Fn(PromInput<'a>) -> PromParsed<'a, PromToken<'a>> {
    move |input| match input.ahead(0) {
        token if token.kind == kind => Ok((input.next(), token)),
        token => Err(nom::Err::Error(Mistake::Expected(wanted, token))),
    }
}

/// Items between brackets, separated by commas. A trailing comma is allowed.
fn list<'a, T>(
    [open, close]: [&'static str; 2],
    item: fn(PromInput<'a>) -> PromParsed<'a, T>,
) -> impl Fn(PromInput<'a>) -> PromParsed<'a, Vec<T>> {
    move |input| {
        let ((mut input, ()), mut items, mut more) = (word(open)(input)?, Vec::new(), true);
        while more && !input.sees(0, &[close]) {
            let (rest, (value, comma)) = (cut(item), opt(word(","))).parse(input)?;
            items.push(value);
            (input, more) = (rest, comma.is_some());
        }
        Ok((cut(word(close)).parse(input)?.0, items))
    }
}

fn expression(input: PromInput) -> PromParsed<PromExpr> {
    binary(input, 0)
}

/// An expression whose operators bind at least as tightly as `lowest`. Every recursive rule passes through here.
fn binary(start: PromInput, lowest: u8) -> PromParsed<PromExpr> {
    if start.depth >= MAX_NESTING {
        let message = format!("this is nested deeper than the limit of {MAX_NESTING} levels");
        return Err(fatal(Error::limit(message).at(start.ahead(0).span)));
    }
    let (mut input, mut left) =
        signed(PromInput { depth: start.depth + 1, ..start }, |input| binary(input, POWER), postfix)?;
    while let Some(op) = BinaryOperator::named(input.ahead(0).text).filter(|op| op.precedence >= lowest) {
        let (rest, (returns_bool, clauses)) = (opt(word("bool")), opt((matching, opt(many)))).parse(input.next())?;
        if rest.sees(0, &["fill", "fill_left", "fill_right"]) && rest.sees(1, &["("]) {
            return Err(fatal(unsupported("fill modifiers are").at(rest.ahead(0).span)));
        }
        let tighter = if op.precedence == POWER { POWER } else { op.precedence + 1 };
        let (rest, right) = cut(|input| binary(input, tighter)).parse(rest)?;
        let (matching, many) = clauses.map_or((None, None), |(matching, many)| (Some(matching), many));
        let [first, right] =
            [left, right].map(|side| if op.class.is_set() || matching.is_some() { as_series(side) } else { side });
        let binary = Binary { op, left: first, right, returns_bool: returns_bool.is_some(), matching, many };
        (input, left) = rest.node(start, PromExprKind::Binary(binary.into()))?;
    }
    Ok((PromInput { depth: start.depth, ..input }, left))
}

/// A sign and its `operand`, or else `plain`.
fn signed<'a>(
    start: PromInput<'a>,
    operand: fn(PromInput<'a>) -> PromParsed<'a, PromExpr>,
    plain: fn(PromInput<'a>) -> PromParsed<'a, PromExpr>,
) -> PromParsed<'a, PromExpr> {
    match opt((either("+", "-"), cut(operand))).parse(start)? {
        (rest, Some((negate, operand))) => rest.node(start, PromExprKind::Sign { negate, operand: operand.into() }),
        (_, None) => plain(start),
    }
}

fn matching(input: PromInput) -> PromParsed<Grouping> {
    (either("on", "ignoring"), cut(labels)).map(|(except, labels)| Grouping { labels, except }).parse(input)
}

fn many(input: PromInput) -> PromParsed<Many> {
    let (rest, (on_left, include)) = (either("group_right", "group_left"), opt(labels)).parse(input)?;
    Ok((rest, Many { on_left, include: include.unwrap_or_default() }))
}

fn grouping(input: PromInput) -> PromParsed<Grouping> {
    (either("by", "without"), cut(labels)).map(|(except, labels)| Grouping { labels, except }).parse(input)
}

fn labels(input: PromInput) -> PromParsed<Vec<String>> {
    list(["(", ")"], label)(input)
}

fn label(input: PromInput) -> PromParsed<String> {
    let name = alt((lexeme(Lexeme::Variable, "a label name"), lexeme(Lexeme::Name, "a label name")));
    alt((string, name.map(|name| name.text.to_string()))).parse(input)
}

fn string(input: PromInput) -> PromParsed<String> {
    let (rest, token) = lexeme(Lexeme::Str, "a string")(input)?;
    Ok((rest, lexer::unquote(token.text).map_err(|error| fatal(error.at(token.span)))?))
}

/// A primary expression with its ranges and modifiers.
fn postfix(start: PromInput) -> PromParsed<PromExpr> {
    let (mut input, mut expr) = primary(start)?;
    let mut bare = !start.sees(0, &["("]);
    loop {
        let here = input.ahead(0).span;
        let (rest, kind) = if input.sees(0, &["["]) {
            range(input, expr, bare)?
        } else if input.sees(0, &["offset", "@"]) {
            let (rest, is_at) = either("offset", "@")(input)?;
            let (rest, value) = cut(|input| signed(input, primary, primary)).parse(rest)?;
            let modifiers = match &mut expr.kind {
                PromExprKind::Selector(_, modifiers) if bare => modifiers,
                PromExprKind::Range(range) if bare => &mut range.modifiers,
                _ => return Err(fatal(invalid!("this modifier must follow a selector or a subquery").at(here))),
            };
            if if is_at { &mut modifiers.at } else { &mut modifiers.offset }.replace(value.into()).is_some() {
                return Err(fatal(invalid!("this modifier is given twice").at(here)));
            }
            (rest, expr.kind)
        } else if input.sees(0, &["anchored", "smoothed"]) {
            return Err(fatal(unsupported("anchored and smoothed selectors are").at(here)));
        } else {
            return Ok((input, expr));
        };
        (input, expr) = rest.node(start, kind)?;
        bare = true;
    }
}

fn range(input: PromInput, operand: PromExpr, bare: bool) -> PromParsed<PromExprKind> {
    let step = opt(preceded(word(":"), opt(expression)));
    let (rest, (length, step)) = cut(delimited(word("["), (expression, step), word("]"))).parse(input)?;
    let source = match (step, &operand.kind) {
        (Some(step), _) => RangeSource::Subquery { inner: operand, step },
        (None, PromExprKind::Selector(matchers, Modifiers { offset: None, at: None })) if bare => {
            RangeSource::Selector(matchers.clone())
        }
        _ => {
            let error = invalid!("a range must follow a selector directly").at(rest.since(input));
            return Err(fatal(
                error.help("put `offset` and `@` after the range, or write a subquery such as `[5m:1m]`"),
            ));
        }
    };
    Ok((rest, PromExprKind::Range(Range { source, length, modifiers: Modifiers::default() }.into())))
}

fn primary(start: PromInput) -> PromParsed<PromExpr> {
    let token = start.ahead(0);
    let aggregation = || AGGREGATIONS.iter().find(|it| it.name.eq_ignore_ascii_case(token.text));
    let (rest, kind) = match token.kind {
        Lexeme::Number | Lexeme::Duration => (start.next(), PromExprKind::Number(lexer::number(token).map_err(fatal)?)),
        Lexeme::Str => string.map(PromExprKind::Str).parse(start)?,
        Lexeme::Variable if let Some((reference, unit)) = lexer::variable_with_unit(token.text, start.variables) => {
            let number = PromExpr::new(PromExprKind::Variable(reference, unit), token.span);
            let is_modified = start.sees(1, &["offset", "@"]) && !start.follows(&["offset", "@", "-"]);
            (start.next(), if is_modified { as_series(number) } else { number }.kind)
        }
        Lexeme::Name if start.sees(1, &["("]) && start.variables.occur_in(token.text) => {
            return Err(fatal(unsupported("a variable in place of a function is").at(token.span)));
        }
        Lexeme::Name if start.sees(0, &["inf"]) => (start.next(), PromExprKind::Number(f64::INFINITY)),
        Lexeme::Name if start.sees(0, &["nan"]) => (start.next(), PromExprKind::Number(f64::NAN)),
        Lexeme::Name
            if start.sees(1, &["(", "by", "without"])
                && let Some(found) = aggregation() =>
        {
            aggregate(start.next(), found)?
        }
        Lexeme::Name if start.sees(1, &["("]) => {
            let function = PromFunction::named(token.text).map_err(|error| fatal(error.at(token.span)))?;
            arguments
                .map(|given| PromExprKind::Call(function, fitted(given, function.parameters)))
                .parse(start.next())?
        }
        _ if token.kind == Lexeme::Name || token.text == "{" => selector(start)?,
        _ if token.text == "(" => return cut(delimited(word("("), expression, word(")"))).parse(start),
        _ => return Err(nom::Err::Error(Mistake::Expected("an expression", token))),
    };
    rest.node(start, kind)
}

fn arguments(input: PromInput) -> PromParsed<Vec<PromExpr>> {
    list(["(", ")"], expression)(input)
}

fn aggregate<'a>(input: PromInput<'a>, aggregation: &'static Aggregation) -> PromParsed<'a, PromExprKind> {
    let after = (arguments, opt(grouping)).map(|(arguments, grouping)| (grouping.unwrap_or_default(), arguments));
    let (rest, (grouping, arguments)) = cut(alt(((grouping, cut(arguments)), after))).parse(input)?;
    Ok((rest, PromExprKind::Aggregate(aggregation, grouping, fitted(arguments, aggregation.parameters()))))
}

/// The same arguments, in which a lone variable names a metric if its parameter takes series.
fn fitted(arguments: Vec<PromExpr>, parameters: &[ResultType]) -> Vec<PromExpr> {
    let fit =
        |(at, argument)| if parameters.get(at) == Some(&ResultType::Vector) { as_series(argument) } else { argument };
    arguments.into_iter().enumerate().map(fit).collect()
}

/// An expression that stands where series must. If it is one of the user's variables, that names a metric.
fn as_series(expr: PromExpr) -> PromExpr {
    match &expr.kind {
        PromExprKind::Variable(reference, 1.0) if reference.time_variable().is_none() => {
            let name = metric_named(format!("${{{}}}", reference.name), expr.span);
            PromExpr::new(PromExprKind::Selector(vec![name], Modifiers::default()), expr.span)
        }
        _ => expr,
    }
}

fn metric_named(value: String, span: Span) -> LabelMatcher {
    LabelMatcher { span, label: METRIC_NAME.into(), negated: false, is_regex: false, value }
}

fn selector(input: PromInput) -> PromParsed<PromExprKind> {
    let (rest, (name, braced)) =
        (opt(lexeme(Lexeme::Name, "a metric")), opt(list(["{", "}"], matcher))).parse(input)?;
    let mut matchers = braced.unwrap_or_default();
    if let Some(name) = name {
        if let Some(again) = matchers.iter().find(|matcher| matcher.label == METRIC_NAME) {
            return Err(fatal(invalid!("the metric name is given twice").at(again.span)));
        }
        matchers.insert(0, metric_named(name.text.into(), name.span));
    }
    Ok((rest, PromExprKind::Selector(matchers, Modifiers::default())))
}

fn matcher(start: PromInput) -> PromParsed<LabelMatcher> {
    let (input, label) = label(start)?;
    let test = input.ahead(0);
    if !input.sees(0, &["=", "!=", "=~", "!~"]) {
        return match start.ahead(0).kind {
            Lexeme::Str => Ok((input, metric_named(label, input.since(start)))),
            _ => Err(nom::Err::Failure(Mistake::Expected("`=`, `!=`, `=~` or `!~`", test))),
        };
    }
    let (rest, value) = cut(string).parse(input.next())?;
    let (negated, is_regex) = (test.text.starts_with('!'), test.text.ends_with('~'));
    Ok((rest, LabelMatcher { span: rest.since(start), label, negated, is_regex, value }))
}
