//! Reads ClickHouse's names of types, as far as they decide how a column is read.

use std::ops::RangeInclusive;

use crate::time::SECOND;

/// A type without `Nullable` and the other wrappers that leave its values as they are.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum BaseType {
    Bool,
    /// An integer of up to 64 bits, with the values that it can have.
    Integer(RangeInclusive<i128>),
    /// An integer of 128 or 256 bits.
    WideInteger,
    /// A decimal without a fraction.
    WholeDecimal,
    /// A float, or a decimal with a fraction.
    Float,
    String,
    FixedString(usize),
    /// The name and the number of each member.
    Enum(Vec<(Vec<u8>, i16)>),
    Uuid,
    Ipv4,
    Ipv6,
    Date,
    Date32,
    DateTime,
    /// With the number of digits in its fraction of a second.
    DateTime64(u32),
    /// An array, a map or a tuple.
    Nested,
    /// Any other type that ClickHouse can spell as text.
    Other,
    /// A type without values to read, such as the state of an aggregate function.
    Unreadable,
}

/// The type of a column.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct ColumnType {
    pub base: BaseType,
    pub is_nullable: bool,
    /// Whether it has any wrapper, which the results of functions may inherit.
    pub is_wrapped: bool,
}

impl ColumnType {
    /// Reads a type as `system.columns` spells it.
    pub(super) fn parse(text: &str) -> ColumnType {
        let (name, arguments) = text.strip_suffix(')').and_then(|it| it.split_once('(')).unwrap_or((text, ""));
        let number = |at: usize| arguments.split(',').nth(at).and_then(|it| it.trim().parse::<u32>().ok());
        let signed = |bits: u32| BaseType::Integer(-(1 << (bits - 1))..=(1 << (bits - 1)) - 1);
        let unsigned = |bits: u32| BaseType::Integer(0..=(1 << bits) - 1);
        let unwrap = |inner| ColumnType { is_wrapped: true, ..ColumnType::parse(inner) };
        let base = match name {
            "Nullable" => return ColumnType { is_nullable: true, ..unwrap(arguments) },
            "LowCardinality" => return unwrap(arguments),
            "SimpleAggregateFunction" => return unwrap(arguments.split_once(", ").unwrap_or_default().1),
            "Bool" => BaseType::Bool,
            "Int8" => signed(8),
            "Int16" => signed(16),
            "Int32" => signed(32),
            "Int64" => signed(64),
            "UInt8" => unsigned(8),
            "UInt16" => unsigned(16),
            "UInt32" => unsigned(32),
            "UInt64" => unsigned(64),
            "Int128" | "Int256" | "UInt128" | "UInt256" => BaseType::WideInteger,
            "Decimal" if number(1) == Some(0) => BaseType::WholeDecimal,
            "Decimal" | "Float32" | "Float64" | "BFloat16" => BaseType::Float,
            "String" => BaseType::String,
            "FixedString" => number(0).map_or(BaseType::Other, |length| BaseType::FixedString(length as usize)),
            "Enum8" | "Enum16" => enum_members(arguments).map_or(BaseType::Other, BaseType::Enum),
            "UUID" => BaseType::Uuid,
            "IPv4" => BaseType::Ipv4,
            "IPv6" => BaseType::Ipv6,
            "Date" => BaseType::Date,
            "Date32" => BaseType::Date32,
            "DateTime" => BaseType::DateTime,
            "DateTime64" => number(0).filter(|digits| *digits <= 9).map_or(BaseType::Other, BaseType::DateTime64),
            "" | "AggregateFunction" | "Nothing" => BaseType::Unreadable,
            _ if arguments.contains("AggregateFunction(") => BaseType::Unreadable,
            "Array" | "Map" | "Tuple" | "Nested" | "JSON" => BaseType::Nested,
            _ => BaseType::Other,
        };
        ColumnType { base, is_nullable: false, is_wrapped: false }
    }
}

/// The nanoseconds in one step of a `DateTime64` whose fraction has so many digits.
pub(super) fn tick_nanos(digits: u32) -> i64 {
    SECOND / 10i64.pow(digits)
}

/// Reads a list such as `'a' = 1, 'b\'c' = 2`.
fn enum_members(text: &str) -> Option<Vec<(Vec<u8>, i16)>> {
    let (mut bytes, mut members) = (text.bytes(), Vec::new());
    while bytes.any(|byte| byte == b'\'') {
        let mut name = Vec::new();
        loop {
            name.push(match bytes.next()? {
                b'\'' => break,
                b'\\' => unescape(bytes.next()?),
                byte => byte,
            });
        }
        let number: String = bytes.by_ref().take_while(|&byte| byte != b',').map(char::from).collect();
        members.push((name, number.trim_start_matches([' ', '=']).parse().ok()?));
    }
    Some(members)
}

fn unescape(letter: u8) -> u8 {
    match letter {
        b'0' => 0,
        b'b' => 0x08,
        b'f' => 0x0c,
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrappers_and_arguments_are_read() {
        let base = |text| ColumnType::parse(text).base;
        let wrapped = ColumnType::parse("LowCardinality(Nullable(FixedString(2)))");
        assert_eq!(wrapped, ColumnType { base: BaseType::FixedString(2), is_nullable: true, is_wrapped: true });
        assert_eq!(base("SimpleAggregateFunction(sum, UInt64)"), BaseType::Integer(0..=u64::MAX.into()));
        assert_eq!(base("Int8"), BaseType::Integer(-128..=127));
        assert_eq!([base("Decimal(9, 0)"), base("Decimal(9, 2)")], [BaseType::WholeDecimal, BaseType::Float]);
        assert_eq!(base("DateTime64(3, 'Asia/Tokyo')"), BaseType::DateTime64(3));
        assert_eq!(base("Array(AggregateFunction(uniq, UInt8))"), BaseType::Unreadable);
        let members = vec![(b"a', (\n".to_vec(), -1), (Vec::new(), 300)];
        assert_eq!(base(r"Enum16('a\', (\n' = -1, '' = 300)"), BaseType::Enum(members));
    }
}
