//! Which bucket a name means, and who may use it.

use crate::codec::line_protocol::{ParseOptions, parse};
use crate::context::{Cancel, Context};
use crate::diagnostic::{ErrorKind, Result};
use crate::engine::{Catalog, Engine, Permissions, PointDeletion, WriteOptions};
use crate::provider::WriteRequest;
use crate::store::Store;
use crate::testing::run_on;
use crate::time::{DAY, Interval};
use crate::views;

const COPY: &str = r#"from(bucket: "raw") |> range(start: v.timeRangeStart, stop: v.timeRangeStop)"#;

/// An engine with the stored buckets `raw` and `spare`, and the view `copy`.
fn engine() -> (Engine, Context) {
    let mut engine = Engine::new().unwrap();
    engine.set_store(Store::temporary().unwrap());
    let context = Context::new(engine.resources.clone(), Cancel::default());
    for bucket in ["raw", "spare"] {
        write(&engine.catalog(Permissions::ALL), bucket, &context).unwrap();
    }
    views::create(&mut engine.session(), "copy", "copy.flux", COPY).unwrap();
    (engine, context)
}

fn write(catalog: &Catalog, bucket: &str, context: &Context) -> Result<()> {
    let batch = parse(b"m,host=a x=1 1\nm,host=b x=2 1", &ParseOptions::default(), context)?;
    catalog.write(bucket, batch, WriteOptions::default(), context).map(drop)
}

fn deletion(tag: &str, equal: bool, refuses_unknown_tags: bool) -> PointDeletion {
    PointDeletion { range: Interval::ALL, conditions: vec![(tag.into(), equal, "a".into())], refuses_unknown_tags }
}

/// The outcome of each way to change the bucket `spare`.
fn changes(catalog: &Catalog, context: &Context) -> Vec<Result<()>> {
    vec![
        write(catalog, "spare", context),
        catalog.writer("spare", &WriteRequest { append: false, context: context.clone() }).map(drop),
        catalog.delete_points("spare", &deletion("host", true, true)).map(drop),
        views::set_retention(catalog, "spare", Some(DAY), context),
        catalog.delete("spare"),
        catalog.create("spare", false, None, &Default::default()),
    ]
}

#[track_caller]
fn assert_forbidden(outcomes: Vec<Result<()>>) {
    for (position, outcome) in outcomes.into_iter().enumerate() {
        assert_eq!(outcome.map_err(|error| error.kind), Err(ErrorKind::Forbidden), "change {position}");
    }
}

#[test]
fn a_mount_hides_the_store_and_the_store_hides_the_demo() {
    let (engine, context) = engine();
    let catalog = engine.catalog(Permissions::ALL);
    let series = |name| {
        let query = Context::new(engine.resources.clone(), Cancel::default());
        catalog.series_keys(name, &query).unwrap().iter().map(|keys| keys.tables()).sum::<usize>()
    };
    assert_eq!([series("raw"), series("copy")], [2, 2]);
    assert!(series("demo") > 2);
    write(&catalog, "demo", &context).unwrap();
    assert_eq!(series("demo"), 2);
    engine.mount_empty("demo");
    assert_eq!(series("demo"), 0);
    assert_eq!(catalog.names().unwrap(), ["copy", "demo", "raw", "spare"]);
    assert_eq!(catalog.require("row").unwrap_err().kind, ErrorKind::NotFound);
}

#[test]
fn a_name_that_files_hide_cannot_be_changed() {
    let (engine, context) = engine();
    engine.mount_empty("spare");
    assert_forbidden(changes(&engine.catalog(Permissions::ALL), &context));
}

#[test]
fn a_caller_who_may_not_write_reads_everything_and_changes_nothing() {
    let (engine, context) = engine();
    let mut session = engine.session();
    session.permissions.writes = false;
    let catalog = session.catalog();
    assert_forbidden(changes(&catalog, &context));
    assert_forbidden(vec![
        catalog.describe_metrics("raw", &[("up".into(), Vec::new())]),
        views::create(&mut session, "another", "copy.flux", COPY),
        views::refresh(&catalog, "copy", &context),
        views::detach(&catalog, "copy", &context),
        views::detach_stored(&catalog, "copy"),
        views::delete(&catalog, "copy"),
    ]);
    assert_eq!(catalog.names().unwrap(), ["copy", "demo", "raw", "spare"]);
    let read = r#"from(bucket: "copy") |> range(start: 0) |> group() |> sum() |> keep(columns: ["_value"])"#;
    assert_eq!(session.compile("read", read).unwrap().collect().unwrap()[0].to_string(), run_on(&engine, read));
    for outcome in changes(&engine.catalog(Permissions::ALL), &context) {
        outcome.unwrap();
    }
}

#[test]
fn a_deletion_refuses_a_misspelt_tag_that_would_match_everything() {
    let (engine, _) = engine();
    let delete = |deletion| engine.catalog(Permissions::ALL).delete_points("spare", &deletion).ok();
    assert_eq!(delete(deletion("hots", false, false)), None);
    assert_eq!(delete(deletion("hots", true, true)), None);
    assert_eq!(delete(deletion("hots", true, false)), Some(0));
    assert_eq!(delete(deletion("host", false, false)), Some(1));
}
