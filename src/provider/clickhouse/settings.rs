//! The settings of ClickHouse that right answers rest on. A user's profile may have others, which would cut answers short.

/// A setting's name, the value that it must have, and the year from which on all releases know it.
const REQUIRED: [(&str, &str, u32); 18] = [
    ("skip_unavailable_shards", "0", 0),
    ("limit", "0", 22),
    ("offset", "0", 22),
    ("extremes", "0", 0),
    ("prefer_column_name_to_alias", "0", 22),
    ("aggregate_functions_null_for_empty", "0", 21),
    ("distributed_group_by_no_merge", "0", 0),
    ("timeout_overflow_mode", "throw", 0),
    ("timeout_overflow_mode_leaf", "throw", 24),
    ("read_overflow_mode", "throw", 0),
    ("read_overflow_mode_leaf", "throw", 21),
    ("result_overflow_mode", "throw", 0),
    ("group_by_overflow_mode", "throw", 0),
    ("sort_overflow_mode", "throw", 0),
    ("distinct_overflow_mode", "throw", 0),
    ("set_overflow_mode", "throw", 0),
    ("join_overflow_mode", "throw", 0),
    ("transfer_overflow_mode", "throw", 0),
];

/// The names and values of those that the releases of a year know, such as 22 for 22.8. Others would be refused.
pub(super) fn required(year: u32) -> impl Iterator<Item = (&'static str, &'static str)> {
    REQUIRED.into_iter().filter(move |(.., since)| *since <= year).map(|(name, value, _)| (name, value))
}
