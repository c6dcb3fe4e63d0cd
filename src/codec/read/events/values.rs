//! Converts a member of an event to its column's type. Invariant: a conversion that would lose anything fails.

use std::borrow::Cow;

use super::rows::{JsonKind, Member, spelt_number};
use crate::codec::read::grid::unreadable;
use crate::codec::read::number;
use crate::codec::read::stamp::{DateOrder, Stamp, Style, Times};
use crate::diagnostic::Result;
use crate::frame::{Cell, Type};

/// From here on, floats no longer hold every integer.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

impl Member<'_> {
    /// The number that it is, or that it spells.
    #[inline]
    pub(super) fn number(&self) -> Option<f64> {
        match self.kind {
            JsonKind::Number(value) => Some(value),
            JsonKind::String => spelt_number(self.text.trim()),
            JsonKind::Bool(_) | JsonKind::Nested => None,
        }
    }

    /// Whether it is an integer that `value`, the nearest float, would print with other digits.
    #[inline]
    pub(super) fn is_too_long_for(&self, value: f64) -> bool {
        value.abs() >= EXACT_INTEGERS && {
            let digits = self.text.trim().trim_start_matches(['-', '+']);
            digits.bytes().all(|byte| byte.is_ascii_digit()) && value.abs().to_string() != digits
        }
    }

    fn integer<T: TryFrom<i128>>(&self) -> Option<T> {
        let value = self.number()?;
        let is_whole = value.fract() == 0.0 && value.abs() < EXACT_INTEGERS;
        self.text.trim().parse().ok().or(is_whole.then_some(value as i128))?.try_into().ok()
    }

    /// Its value in a field of numbers or booleans.
    #[inline]
    pub(super) fn to_scalar(&self, ty: Type) -> Result<Cell<'static>> {
        let (value, wanted) = match ty {
            Type::Int => (self.integer().map(Cell::Int), "an int"),
            Type::UInt => (self.integer().map(Cell::UInt), "a uint"),
            Type::Bool => (number::boolean(&self.text).map(Cell::Bool), "true or false"),
            _ => match self.number() {
                Some(value) if self.is_too_long_for(value) => (None, "a float without losing digits"),
                value => (value.map(Cell::Float), "a float"),
            },
        };
        value.ok_or_else(|| unreadable(&self.text, wanted))
    }

    /// Its value as a tag. Some writers put `.0` after every integer, which must not make another series.
    #[inline]
    pub(super) fn as_tag(&self) -> &str {
        match self.kind {
            JsonKind::Number(_) => self.text.strip_suffix(".0").unwrap_or(&self.text),
            _ => &self.text,
        }
    }
}

/// Reads the times of events. Each must be clear by itself, since its neighbours depend on how rows were batched.
pub(super) struct EventTimes<'a>(Times<'a>);

impl<'a> EventTimes<'a> {
    pub(super) fn new() -> EventTimes<'a> {
        EventTimes(Times::new(Style { epoch: true, ..Style::default() }))
    }

    #[inline]
    pub(super) fn read(&mut self, member: &Member<'a>) -> Result<i64> {
        // As in `20240131` and `20240131093000`, which as counts would lie in 1970.
        let may_be_compact = matches!(member.text.as_bytes(), [b'1', b'9', ..] | [b'2', b'0', ..])
            && [8, 14].contains(&member.text.len());
        let usual = match member.text {
            _ if may_be_compact && Stamp::parse(&member.text).is_some() => None,
            Cow::Borrowed(text) => self.0.read(text),
            Cow::Owned(ref text) => EventTimes::new().0.read(text),
        };
        usual.map_or_else(|| date_in_either_order(&member.text), Ok)
    }
}

/// The time of a date that can be read in only one way, whether it has the day or the month first.
fn date_in_either_order(text: &str) -> Result<i64> {
    let read = |order| Times::new(Style { order: Some(order), ..Style::default() }).read(text);
    match (read(DateOrder::Dmy), read(DateOrder::Mdy)) {
        (Some(one), Some(other)) if one != other => {
            Err(unreadable(text, "a time, since the day or the month may come first"))
        }
        (one, other) => one.or(other).ok_or_else(|| unreadable(text, "a time")),
    }
}
