//! Views over fields that change their type.

use super::{create, engine, load, refresh, values};
use crate::time::{self, SECOND};

#[test]
fn a_view_goes_on_through_a_change_of_type() {
    let (engine, monday) = (engine(), time::parse("2024-01-08T00:00:00Z").unwrap());
    let query = r#"read(bucket: "b") |> filter(fn: (r) => r._field == "v")
        |> aggregateWindow(every: 1h, fn: mean, createEmpty: false)"#;
    load(&engine, "b", &format!("m v=2i,other=1 {}", monday - 10 * SECOND));
    assert_eq!(create(&engine, "early", query), "");
    refresh(&engine, "early");
    load(&engine, "b", &format!("m v=2.5,other=\"text\" {}", monday + 10 * SECOND));
    assert_eq!(create(&engine, "late", query), "");
    for view in ["early", "late"] {
        assert_eq!(values(&engine, view), "2 2.5");
        refresh(&engine, view);
        assert_eq!(values(&engine, view), "2 2.5");
    }
}
