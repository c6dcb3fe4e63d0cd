//! Spells a column's values in SQL, as the types that queries see.
//!
//! Invariant: each expression has the type `UInt8`, `Int64`, `UInt64`, `Float64` or `String`, is never null, and gives
//! what Millrace reads from the same value in a Parquet file.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::name::identifier;
use super::types::{BaseType, ColumnType, tick_nanos};
use crate::codec::read::columnar::text_of_bytes;
use crate::frame::{Cell, Name, Type};
use crate::provider::clickhouse::sql::{list, quote};
use crate::time::{DAY, SECOND, Zone};

/// A column of a table.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TableColumn {
    pub name: Name,
    pub ty: ColumnType,
    /// The zone in which a date's day begins.
    pub zone: Zone,
    /// Whether the server has `DateTime64` and `toJSONString`.
    pub is_server_recent: bool,
}

impl TableColumn {
    /// The column itself, on which ClickHouse's indexes work.
    pub(super) fn raw(&self) -> String {
        identifier(&self.name)
    }

    /// The type that queries see.
    pub(super) fn value_type(&self) -> Type {
        match &self.ty.base {
            BaseType::Bool => Type::Bool,
            BaseType::Integer(values) if *values.start() == 0 => Type::UInt,
            BaseType::Integer(_) | BaseType::WholeDecimal => Type::Int,
            BaseType::Float | BaseType::WideInteger => Type::Float,
            BaseType::Date | BaseType::Date32 | BaseType::DateTime | BaseType::DateTime64(_) => Type::Time,
            _ => Type::Str,
        }
    }

    /// `expression` as a plain `ty`, with `default` in the place of null.
    fn plain(&self, expression: &str, ty: &str, default: &str) -> String {
        if self.ty.is_nullable {
            format!("CAST(ifNull({expression}, {default}) AS {ty})")
        } else if self.ty.is_wrapped {
            format!("CAST({expression} AS {ty})")
        } else {
            expression.into()
        }
    }

    /// Its value. A boolean is 0 or 1, and a time is nanoseconds. It means nothing where [`Self::has_value`] is false.
    pub(super) fn value(&self) -> String {
        let number = |ty: &str| self.plain(&format!("to{ty}({})", self.raw()), ty, &format!("to{ty}(0)"));
        match self.value_type() {
            Type::Bool | Type::Int => number("Int64"),
            Type::UInt => number("UInt64"),
            Type::Float => number("Float64"),
            Type::Time => self.nanoseconds(),
            Type::Str => self.readable(),
        }
    }

    /// The condition for rows that have a value, unless all do. A time beyond the years 1677 to 2262 is none.
    pub(super) fn has_value(&self) -> Option<String> {
        let is_wide = matches!(self.ty.base, BaseType::Date32 | BaseType::DateTime64(_));
        let fits = is_wide.then(|| format!("abs({}) <= {}", self.ticks(), i64::MAX / self.tick_nanos()));
        let tests = Vec::from_iter(self.is_not_null().into_iter().chain(fits));
        (!tests.is_empty()).then(|| format!("({})", tests.join(" AND ")))
    }

    /// The condition for rows in which it is not null, if it may be.
    pub(super) fn is_not_null(&self) -> Option<String> {
        self.ty.is_nullable.then(|| format!("CAST(isNotNull({}) AS UInt8)", self.raw()))
    }

    /// The count from 1970 that a date or time is stored as.
    pub(super) fn ticks(&self) -> String {
        let function = if matches!(self.ty.base, BaseType::DateTime64(_)) { "reinterpretAsInt64" } else { "toInt64" };
        self.plain(&format!("{function}({})", self.raw()), "Int64", "0")
    }

    /// The nanoseconds in one of [`Self::ticks`].
    pub(super) fn tick_nanos(&self) -> i64 {
        match self.ty.base {
            BaseType::Date | BaseType::Date32 => DAY,
            BaseType::DateTime64(digits) => tick_nanos(digits),
            _ => SECOND,
        }
    }

    fn nanoseconds(&self) -> String {
        let (ticks, unit) = (self.ticks(), self.tick_nanos());
        if unit != DAY || self.zone == Zone::UTC {
            return format!("({ticks} * {unit})");
        }
        if let Some(offset) = self.zone.fixed_offset() {
            return format!("({ticks} * {unit} - toInt64({offset}))");
        }
        let (raw, zone) = (self.raw(), quote(self.zone.to_string()));
        if self.is_server_recent {
            let seconds = self.plain(&format!("toInt64(toDateTime64(toDate32({raw}), 0, {zone}))"), "Int64", "0");
            return format!("({seconds} * {SECOND})");
        }
        // A `DateTime` wraps around before 1970, but its difference from the local clock is right in 32 bits.
        let wrapped = self.plain(&format!("toInt64(toDateTime({raw}, {zone}))"), "Int64", "0");
        format!("(({ticks} * 86400 - toInt32({ticks} * 86400 - {wrapped})) * {SECOND})")
    }

    /// Its value as ClickHouse spells it, or the empty string for null.
    fn spelt(&self) -> String {
        let raw = self.raw();
        let text = match &self.ty.base {
            BaseType::String => raw,
            BaseType::Nested if self.is_server_recent => format!("toJSONString({raw})"),
            // Old servers would look up the number that lies under a null, which no member may have.
            BaseType::Enum(members) if self.ty.is_nullable && !self.is_server_recent => {
                let (numbers, names) = (list(members.iter().map(|it| it.1)), members.iter().map(|it| quote(&it.0)));
                format!("transform(toInt16({raw}), [{numbers}], [{}], '')", list(names))
            }
            _ => format!("toString({raw})"),
        };
        // Types such as `Variant` have nulls without being `Nullable`.
        let text = if self.ty.base == BaseType::Other { format!("ifNull({text}, '')") } else { text };
        self.plain(&text, "String", "''")
    }

    /// Its text as queries see it, which is hexadecimal if it is not UTF-8. Old servers cannot tell, and send the bytes.
    fn readable(&self) -> String {
        let text = self.spelt();
        if !self.is_server_recent || !matches!(self.ty.base, BaseType::String | BaseType::FixedString(_)) {
            return text;
        }
        format!("if(isValidUTF8({text}), {text}, concat('0x', lower(hex({text}))))")
    }

    /// Text that tells its values apart, and that [`Self::tag`] makes a tag of. It is empty where there is no value.
    pub(super) fn text(&self) -> String {
        if self.value_type() == Type::Str || self.ty.base == BaseType::WideInteger {
            return self.readable();
        }
        let text = format!("toString({})", self.value());
        match self.has_value() {
            Some(has_value) => format!("if({has_value}, {text}, '')"),
            None => text,
        }
    }

    /// The tag that [`Self::text`] stands for.
    pub(super) fn tag(&self, text: &[u8]) -> String {
        let text = text_of_bytes(text);
        let cell = match self.value_type() {
            _ if text.is_empty() || self.ty.base == BaseType::WideInteger => None,
            Type::Bool => Some(Cell::Bool(text != "0")),
            Type::Float => text.parse().ok().map(Cell::Float),
            Type::Time => text.parse().ok().map(Cell::Time),
            Type::Int | Type::UInt | Type::Str => None,
        };
        cell.map_or_else(|| text.into_owned(), |cell| cell.to_string())
    }

    /// A test of the raw column that every row passes whose tag is among `tags`, if the type has one.
    pub(super) fn is_among<'a>(&self, tags: impl IntoIterator<Item = &'a str>) -> Option<String> {
        let mut literals = Vec::new();
        for tag in tags {
            // An empty tag is absent, and so may be a null.
            if tag.is_empty() {
                return None;
            }
            literals.extend(self.literals(tag)?);
        }
        Some(if literals.is_empty() { "0".into() } else { format!("{} IN ({})", self.raw(), list(literals)) })
    }

    /// The values that may have this tag. Only those of the column's type are given, since ClickHouse refuses others.
    fn literals(&self, tag: &str) -> Option<Vec<String>> {
        let undecodable = tag.strip_prefix("0x").and_then(|digits| hex::decode(digits).ok());
        let spellings = [tag.as_bytes().to_vec()].into_iter().chain(undecodable);
        let only = |literal: Option<String>| Vec::from_iter(literal);
        Some(match &self.ty.base {
            BaseType::String => spellings.map(quote).collect(),
            BaseType::FixedString(length) => {
                let fitting = spellings.filter(|bytes| bytes.len() <= *length);
                fitting.map(|bytes| format!("toFixedString({}, {length})", quote(bytes))).collect()
            }
            BaseType::Enum(members) => {
                spellings.filter(|bytes| members.iter().any(|member| member.0 == *bytes)).map(quote).collect()
            }
            BaseType::Bool => only(tag.parse::<bool>().ok().map(|it| it.to_string())),
            BaseType::Integer(values) => {
                only(tag.parse().ok().filter(|it| values.contains(it)).map(|it: i128| it.to_string()))
            }
            BaseType::Uuid => {
                let is_uuid =
                    tag.split('-').map(|group| hex::decode(group).map_or(0, |it| it.len())).eq([4, 2, 2, 2, 6]);
                only(is_uuid.then(|| quote(tag)))
            }
            BaseType::Ipv4 => only(tag.parse::<Ipv4Addr>().ok().map(|it| format!("toIPv4('{it}')"))),
            BaseType::Ipv6 => only(tag.parse::<Ipv6Addr>().ok().map(|it| format!("toIPv6('{it}')"))),
            _ => return None,
        })
    }
}

#[cfg(test)]
impl TableColumn {
    /// A column of a recent server, in UTC.
    pub(super) fn of(name: &str, ty: &str) -> TableColumn {
        TableColumn { name: name.into(), ty: ColumnType::parse(ty), zone: Zone::UTC, is_server_recent: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_are_tested_on_the_raw_column_with_values_of_its_type() {
        let tags = ["a'", "7", "300", "0xff", "true", "10.0.0.1", "00000000-0000-0000-0000-00000000000a"];
        let types =
            ["Nullable(UInt8)", "FixedString(1)", r"Enum8('a\'' = 1)", "Bool", "UUID", "IPv4", "IPv6", "Float32"];
        let tests = types.map(|ty| TableColumn::of("c", ty).is_among(tags).unwrap_or("none".into()));
        insta::assert_snapshot!(tests.join("\n"), @r"
        `c` IN (7)
        `c` IN (toFixedString('7', 1), toFixedString('\xFF', 1))
        `c` IN ('a\x27')
        `c` IN (true)
        `c` IN ('00000000-0000-0000-0000-00000000000a')
        `c` IN (toIPv4('10.0.0.1'))
        0
        none
        ");
        assert_eq!(TableColumn::of("c", "String").is_among(["a", ""]), None);
    }

    #[test]
    fn tags_are_spelt_as_in_files() {
        let tag = |ty, text: &[u8]| TableColumn::of("c", ty).tag(text);
        assert_eq!([tag("Bool", b"1"), tag("Nullable(Bool)", b""), tag("String", b"\xff")], ["true", "", "0xff"]);
        assert_eq!([tag("Float32", b"1e3"), tag("Date", b"0")], ["1000", "1970-01-01T00:00:00Z"]);
    }
}
