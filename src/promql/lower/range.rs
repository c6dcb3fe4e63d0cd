//! Grids of steps, and what reads a stretch of time before each step: selectors, ranges and subqueries.

use std::fmt;

use super::scalar::{LoweredScalar, duration};
use super::vector::Naming;
use super::{Lowering, Vector};
use crate::diagnostic::{Result, Span, bail, invalid};
use crate::promql::ast::{LabelMatcher, Modifiers, PromExpr, PromExprKind, Range, RangeSource};
use crate::time::{self, MILLISECOND, MINUTE};

/// A subquery's step when it gives none, as with Prometheus's default evaluation interval.
const DEFAULT_STEP: i64 = MINUTE;

/// A Flux record with `start`, `end` and `step`.
#[derive(Clone)]
pub(crate) struct StepGrid {
    pub name: String,
    /// No time that it leads to is further from 1970.
    pub furthest: i64,
}

impl fmt::Display for StepGrid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl StepGrid {
    /// Flux's integers wrap, so times that could overflow are refused here.
    pub(crate) fn reaching(self, further: i64) -> Result<StepGrid> {
        let furthest = self.furthest.checked_add(further.saturating_abs()).filter(|time| *time < i64::MAX);
        Ok(StepGrid {
            furthest: furthest.ok_or_else(|| invalid!("this reaches more than 292 years from 1970"))?,
            ..self
        })
    }

    pub(crate) fn steps(&self, span: Span) -> Vector {
        Vector::new(format!("steps(grid: {self})"), span)
    }
}

/// A Flux duration, with its nanoseconds if they are known, and else zero.
pub(crate) struct Length {
    pub text: String,
    nanos: i64,
}

impl From<i64> for Length {
    fn from(nanos: i64) -> Length {
        Length { text: duration(nanos), nanos }
    }
}

/// Where `offset` and `@` make a selector look.
pub(crate) struct Placement {
    pub grid: StepGrid,
    pub offset: Option<Length>,
    /// `@` fixes the time, so the grid has one step.
    pub pinned: bool,
}

impl Placement {
    /// Moves a result to the steps that were asked for.
    pub(crate) fn restore(&self, vector: Vector, grid: &StepGrid) -> Vector {
        match &self.offset {
            _ if self.pinned => vector.pipe(format!("onEveryStep(grid: {grid})")),
            Some(offset) => vector.pipe(format!("timeShift(duration: {}, columns: [\"_time\"])", offset.text)),
            None => vector,
        }
    }
}

/// A range vector: the samples to read, and the windows to read them in.
pub(crate) struct RangeVector {
    pub rows: Vector,
    pub placement: Placement,
    length: Length,
}

impl RangeVector {
    /// Calls a helper on each window, and leaves the result on the placed grid.
    pub(crate) fn reduce(&self, helper: &str, parameters: &[(&str, LoweredScalar)], span: Span) -> Vector {
        let argument = |(name, value): &(&str, LoweredScalar)| {
            let delayed = self.placement.offset.as_ref().map(|offset| value.delayed(&offset.text));
            format!(", {}", delayed.as_ref().unwrap_or(value).argument(name))
        };
        let (grid, length) = (&self.placement.grid, &self.length.text);
        let arguments: String = parameters.iter().map(argument).collect();
        self.rows.clone().at(span).pipe(format!("{helper}(grid: {grid}, span: {length}{arguments})"))
    }

    /// The samples themselves, for a grid of one step.
    pub(crate) fn raw(&self) -> Vector {
        let covering = format!("covering(grid: {}, span: {})", self.placement.grid, self.length.text);
        let rows = self.rows.clone().pipe(covering).pipe("samples()");
        rows.pipe("bySeries(without: [\"_start\", \"_stop\", \"_measurement\"])")
    }
}

fn nanos(seconds: f64) -> Result<i64> {
    let nanos = ((seconds * 1e3).round() as i64).checked_mul(MILLISECOND).filter(|_| !seconds.is_nan());
    nanos.ok_or_else(|| invalid!("this is not a finite time within 292 years"))
}

impl Lowering<'_> {
    pub(super) fn length(&mut self, expr: &PromExpr, grid: &StepGrid) -> Result<Length> {
        if let Some(text) = self.variable_duration(expr) {
            return Ok(Length { text, nanos: 0 });
        }
        let seconds = self.scalar(expr, grid)?;
        match seconds.known {
            Some(seconds) => Ok(nanos(seconds).map_err(|error| error.at(expr.span))?.into()),
            None => Ok(self.lasting(&seconds.text)),
        }
    }

    /// The length of so many `seconds`, which are not known until the script runs.
    fn lasting(&mut self, seconds: &str) -> Length {
        Length { text: self.define("length", "", (format!("lasting(n: {seconds})"), Vec::new())), nanos: 0 }
    }

    fn positive_length(&mut self, expr: &PromExpr, grid: &StepGrid) -> Result<Length> {
        if self.variable_duration(expr).is_some() {
            return self.length(expr, grid);
        }
        let positive = |seconds| seconds >= 0.001;
        let checked = self.scalar(expr, grid)?.require(positive, "$0 >= 0.001", "a duration must be greater than 0");
        match checked.map_err(|error| error.at(expr.span))? {
            LoweredScalar { known: None, text, .. } => Ok(self.lasting(&text)),
            _ => self.length(expr, grid),
        }
    }

    fn grid(&mut self, value: String, note: &str, furthest: i64, span: Span) -> StepGrid {
        StepGrid { name: self.define("grid", note, (value, vec![span])), furthest }
    }

    fn place(&mut self, modifiers: &Modifiers, grid: &StepGrid) -> Result<Placement> {
        let mut placed = grid.clone();
        if let Some(at) = &modifiers.at {
            let seconds = self.scalar(at, grid)?;
            let (time, furthest) = match (&at.kind, seconds.known) {
                (PromExprKind::Variable(..), _) => {
                    (format!("time(v: int(v: lasting(n: {})))", seconds.text), grid.furthest)
                }
                (PromExprKind::Call(edge, _), _) => (format!("grid.{}", edge.name), grid.furthest),
                (_, seconds) => {
                    let time = nanos(seconds.unwrap_or(f64::NAN)).map_err(|error| error.at(at.span))?;
                    (time::format(time), time.abs())
                }
            };
            placed = self.grid(format!("instantAt(t: {time})"), "", furthest, at.span).reaching(self.query.lookback)?;
        }
        let mut offset = None;
        if let Some(expr) = &modifiers.offset {
            let length = self.length(expr, grid)?;
            let value = format!("earlier(grid: {placed}, offset: {})", length.text);
            placed = self.grid(value, "", placed.furthest, expr.span).reaching(length.nanos)?;
            offset = Some(length);
        }
        Ok(Placement { grid: placed, offset, pinned: modifiers.at.is_some() })
    }

    /// An instant selector. `helper` makes a value from the newest sample.
    pub(super) fn instant(
        &mut self,
        matchers: &[LabelMatcher],
        modifiers: &Modifiers,
        helper: &str,
        grid: &StepGrid,
        span: Span,
    ) -> Result<Vector> {
        let (placement, length) = (self.place(modifiers, grid)?, Length::from(self.query.lookback));
        let samples = RangeVector { rows: self.select(matchers, &placement.grid, &length, span)?, placement, length };
        Ok(samples.placement.restore(samples.reduce(helper, &[], span), grid))
    }

    fn range(&mut self, range: &Range, grid: &StepGrid, span: Span) -> Result<RangeVector> {
        let (mut placement, length) = (self.place(&range.modifiers, grid)?, self.positive_length(&range.length, grid)?);
        placement.grid = placement.grid.reaching(length.nanos).map_err(|error| error.at(span))?;
        let rows = match &range.source {
            RangeSource::Selector(matchers) => self.select(matchers, &placement.grid, &length, span)?,
            RangeSource::Subquery { inner, step } => {
                let step = step.as_ref().map_or(Ok(DEFAULT_STEP.into()), |step| self.positive_length(step, grid))?;
                let value = format!("subquery(grid: {}, span: {}, step: {})", placement.grid, length.text, step.text);
                let steps = self.grid(value, "", placement.grid.furthest, span).reaching(step.nanos)?;
                self.vector(inner, &steps)?
            }
        };
        Ok(RangeVector { rows, placement, length })
    }

    /// The one argument of a call that is a range vector.
    pub(super) fn samples(&mut self, arguments: &[PromExpr], grid: &StepGrid) -> Result<RangeVector> {
        let range = |it: &'_ PromExpr| {
            if let PromExprKind::Range(range) = &it.kind { Some((range.clone(), it.span)) } else { None }
        };
        let Some((range, span)) = arguments.iter().find_map(range) else { bail!("expected a range vector") };
        self.range(&range, grid, span)
    }

    pub(super) fn raw_samples(&mut self, range: &Range, grid: &StepGrid, span: Span) -> Result<Vector> {
        Ok(self.range(range, grid, span)?.raw().named(Naming::Mixed))
    }
}
