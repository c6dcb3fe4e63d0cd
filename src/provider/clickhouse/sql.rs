//! Spells values and conditions in SQL. Invariant: text from users enters a statement only through [`quote`].

use std::collections::BTreeSet;
use std::fmt::{Display, Write};

use super::ids::{SeriesId, week_of};
use crate::frame::{FIELD, MEASUREMENT, Name};
use crate::time::Interval;

/// The values of the column `state`. A staleness marker reads as null, and a deleted point not at all.
pub(super) const PRESENT: u8 = 0;
pub(super) const STALE: u8 = 1;
pub(super) const DELETED: u8 = 2;

/// The most ids in one list, and the most bytes of tests on tags. ClickHouse takes statements of up to 256 kB.
pub(super) const LISTED_IDS: usize = 2048;
const LOOKUP_BYTES: usize = 128 << 10;

/// A string literal. All but a few harmless characters are written as their bytes.
pub(super) fn quote(text: impl AsRef<[u8]>) -> String {
    let mut literal = String::from("'");
    for &byte in text.as_ref() {
        if byte.is_ascii_alphanumeric() || b" _-./:".contains(&byte) {
            literal.push(byte.into());
        } else {
            _ = write!(literal, "\\x{byte:02X}");
        }
    }
    literal + "'"
}

/// The items, with commas between them.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The condition for a bucket's points in `range`.
pub(super) fn points_in(bucket: u64, range: Interval) -> String {
    format!("bucket = {bucket} AND time >= {} AND time < {}", range.start, range.stop)
}

/// Numbers the stretches of `length` nanoseconds from `origin`, which no row's `time` may precede.
pub(super) fn stretch_number(time: &str, origin: i64, length: u64) -> String {
    // The difference may wrap around, and is right again without its sign.
    format!("intDiv(toUInt64({time} - toInt64({origin})), {length})")
}

/// Lists the series in `table` that may have points in `range`, and pass at least those of `lookups` that fit.
pub(super) fn list_series(table: &str, bucket: u64, range: Interval, lookups: &[(Name, Vec<Name>)]) -> String {
    let (first, last) = (week_of(range.start), week_of(range.stop.saturating_sub(1)));
    let mut tests = String::new();
    for (name, values) in lookups.iter().filter(|(_, values)| !values.is_empty()) {
        let column = match &**name {
            MEASUREMENT => "measurement".into(),
            FIELD => "field_name".into(),
            tag => format!("tag_values[indexOf(tag_names, {})]", quote(tag)),
        };
        let test = format!(" AND {column} IN ({})", list(values.iter().map(|value| quote(&**value))));
        if values.len() <= LISTED_IDS && tests.len() + test.len() <= LOOKUP_BYTES {
            tests += &test;
        }
    }
    format!(
        "SELECT DISTINCT tag_set, field_name, field FROM {table} WHERE bucket = {bucket} AND week >= {first} \
         AND week <= {last}{tests} ORDER BY tag_set, field_name, field"
    )
}

/// Conditions that between them select the points of `series`, each with the series that it is for. A condition also
/// selects the other pairs of its fields and tag sets. With `whole_fields` it does not test tags at all.
pub(super) fn series_conditions(series: &mut [SeriesId], whole_fields: bool) -> Vec<(String, &[SeriesId])> {
    let among = |column: &str, series: &[SeriesId], part: fn(&SeriesId) -> u64| {
        format!("{column} IN ({})", list(series.iter().map(part).collect::<BTreeSet<_>>()))
    };
    let fields = |series: &[SeriesId]| among("field", series, |id| id.field.0);
    if !whole_fields {
        series.sort_unstable_by_key(|id| (id.tags_high, id.tags_low, id.field));
        let condition = |some| {
            let (high, low) = (among("tags_high", some, |id| id.tags_high), among("tags_low", some, |id| id.tags_low));
            (format!("{} AND {high} AND {low}", fields(some)), some)
        };
        return series.chunks(LISTED_IDS).map(condition).collect();
    }
    series.sort_unstable();
    let (mut rest, mut conditions) = (&*series, Vec::new());
    while !rest.is_empty() {
        let length = rest.chunk_by(|a, b| a.field == b.field).take(LISTED_IDS).map(<[_]>::len).sum();
        let (some, later) = rest.split_at(length);
        conditions.push((fields(some), some));
        rest = later;
    }
    conditions
}

#[cfg(test)]
mod tests {
    use super::super::ids::FieldId;
    use super::*;

    #[test]
    fn text_stays_text() {
        assert_eq!(quote("a'); DROP --\\\n{x}é"), r"'a\x27\x29\x3B DROP --\x5C\x0A\x7Bx\x7D\xC3\xA9'");
        let lookups = [("_field".into(), vec!["f".into()]), ("h'".into(), vec!["a".into(), "'".into()])];
        insta::assert_snapshot!(list_series("s", 7, Interval { start: 0, stop: 1 }, &lookups), @r"SELECT DISTINCT tag_set, field_name, field FROM s WHERE bucket = 7 AND week >= 0 AND week <= 0 AND field_name IN ('f') AND tag_values[indexOf(tag_names, 'h\x27')] IN ('a', '\x27') ORDER BY tag_set, field_name, field");
    }

    #[test]
    fn a_test_that_is_too_long_is_left_to_millrace() {
        let lookups = [("host".into(), vec!["x".repeat(LOOKUP_BYTES).into()])];
        assert_eq!(list_series("s", 7, Interval::ALL, &lookups), list_series("s", 7, Interval::ALL, &[]));
    }

    #[test]
    fn every_series_is_in_one_condition_of_bounded_length() {
        let id = |n: u64| SeriesId { field: FieldId(!(n / 2)), tags_high: !n, tags_low: !n };
        let mut series: Vec<SeriesId> = (0..10_000).map(id).collect();
        for (whole_fields, count) in [(false, 5), (true, 3)] {
            let conditions = series_conditions(&mut series, whole_fields);
            assert_eq!(conditions.len(), count);
            assert_eq!(conditions.iter().map(|(_, some)| some.len()).sum::<usize>(), 10_000);
            assert!(conditions.iter().all(|(sql, _)| sql.len() < 200_000 && sql.contains("tags") != whole_fields));
        }
    }
}
