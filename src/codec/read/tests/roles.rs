//! Which columns become the time, tags and fields.

use insta::assert_snapshot;

use super::{READ_ALL, describe, folder, options, query, read, read_with};
use crate::codec::read::{Format, Input, Options};
use crate::context::{Cancel, Context, Resources};
use crate::provider::files::{Dataset, Import};

const WIDE: &str =
    "when,host,user_id,zip,load,note\n2024-01-02,a,7,02134,2,\n2024-01-01,a,7,02134,1.5,\n2024-01-01,,8,10001,3,\n";

#[test]
fn text_and_identifiers_are_tags_and_numbers_are_fields() {
    assert_snapshot!(read("a.csv", WIDE), @r"
    _field=load, user_id=8, zip=10001: 2024-01-01 3
    _field=load, host=a, user_id=7, zip=02134: 2024-01-01 1.5, 2024-01-02 2
    ");
}

#[test]
fn numbers_in_disguise() {
    assert_eq!(read("a.csv", "day,unit_id,v\n2024-01-01,7.0,1\n"), "_field=v, unit_id=7: 2024-01-01 1\n");
    let quoted = r#"{"day": "2024-01-01", "v": "1.5"}"#;
    assert_eq!(read("a.json", quoted), "_field=v: 2024-01-01 1.5\n");
    let steady = r#"{"day": "2024-01-01", "v": "1.5", "w": 2} {"day": "2024-01-02", "v": "1.5", "w": 3}"#;
    assert!(read("a.json", steady).contains("--field v"));
    let named = read_with("a.json", steady, &options(|it| it.fields.push("v".into())));
    assert_eq!(named, "_field=v: 2024-01-01 1.5, 2024-01-02 1.5\n_field=w: 2024-01-01 2, 2024-01-02 3\n");
}

#[test]
fn options_override_the_rules() {
    let chosen = options(|it| {
        (it.tags, it.fields) = (vec!["load".into()], vec!["host".into(), "user_id".into()]);
        (it.time_column, it.measurement) = (Some("b".into()), Some("m".into()));
    });
    assert_snapshot!(read_with("a.csv", "a,b,host,user_id,load\n2020-01-01,2024-01-01,x,7,1.50\n", &chosen), @r#"
    _field=a, _measurement=m, load=1.50: 2024-01-01 2020-01-01
    _field=host, _measurement=m, load=1.50: 2024-01-01 "x"
    _field=user_id, _measurement=m, load=1.50: 2024-01-01 7
    "#);
}

#[test]
fn events_are_counted_and_nested_values_stay_json() {
    let event = r#"{"timestamp": "2024-01-01", "version": "2", "payload": {"path": ["}\n{"]}}"#;
    assert_snapshot!(read("a.ndjson", [event, event].join("\n")), @r#"
    _field=count, payload={"path": ["}\n{"]}, version=2: 2024-01-01 1i, 2024-01-01 1i
    warning: the series _field=count, payload={"path": ["}\n{"]}, version=2 has several rows at 2024-01-01T00:00:00Z
      all of them are kept; if a column tells them apart, make it a tag with --tag COLUMN
    "#);
}

#[test]
fn each_field_of_a_long_table_has_its_own_type() {
    let text = "_time,_field,_value,cpu\n2024-01-01,load,1,0\n2024-01-01,up,true,0\n2024-01-01,state,idle,0\n\
                2024-01-01,bytes,18446744073709551615,\n2024-01-02,state,busy,0\n";
    assert_snapshot!(read("a.csv", text), @r#"
    _field=bytes: 2024-01-01 18446744073709551615u
    _field=load, cpu=0: 2024-01-01 1
    _field=state, cpu=0: 2024-01-01 "idle", 2024-01-02 "busy"
    _field=up, cpu=0: 2024-01-01 true
    "#);
}

#[test]
fn file_from_gives_the_rows_as_they_are() {
    let folder = folder(&[("a.csv", WIDE.as_bytes()), ("owners.csv", b"host,owner\na,Ann\nb,'=Bo\n")]);
    let from = |path: &str, rest: &str| {
        query(
            folder.path(),
            path,
            &Options::default(),
            &format!("import \"millrace/file\"\nfile.from(path: \"PATH\"{rest}"),
        )
    };
    assert_snapshot!(from("owners.csv", ")"), @r#": "a" "Ann", "b" "=Bo""#);
    assert_snapshot!(from("a.csv", r#", tags: ["user_id"], timezone: "-01:00") |> keep(columns: ["_time", "user_id", "load"])"#), @r"
    user_id=7: 2024-01-02T01:00:00Z 2, 2024-01-01T01:00:00Z 1.5
    user_id=8: 2024-01-01T01:00:00Z 3
    ");
    assert!(from("a.csv", r#", tags: ["hots"])"#).contains("did you mean `host`?"));
}

#[test]
fn no_row_is_taken_for_the_header() {
    let script = "import \"millrace/file\"\nfile.from(path: \"PATH\") |> keep(columns: [\"name\"])";
    for text in ["name,code\na,1\nb,x\nc,y\nd,-\ne,z\n", "name,2024-01-01\na,1\nb,2\nc,3\nd,4\ne,5\n"] {
        let names = query(folder(&[("a.csv", text.as_bytes())]).path(), "a.csv", &Options::default(), script);
        assert_eq!(names, ": \"a\", \"b\", \"c\", \"d\", \"e\"\n", "{text}");
    }
}

#[test]
fn files_need_permission() {
    let mut session = crate::Engine::new().unwrap().session();
    session.permissions.files = false;
    for script in ["import \"csv\"\ncsv.from(file: \"a\")", "import \"millrace/file\"\nfile.from(path: \"a\")"] {
        let error = session.compile("test.flux", script).err().unwrap();
        assert_eq!(error.kind, crate::diagnostic::ErrorKind::Forbidden);
    }
}

#[test]
fn an_import_names_the_rows_that_collide() {
    let context = Context::new(Resources::new(2).unwrap(), Cancel::default());
    let rows = "time,host,v\n1970-01-01,a,1\n1970-01-01,b,2\n1970-01-01,b,2\n1970-01-01,b,3";
    let dataset = Dataset::of_input(Input::of_bytes("body", rows.into(), Format::Csv), "b", Options::default());
    let mut series = Vec::new();
    let outcome = dataset.import(&context, &mut |piece| {
        if let Import::Series(frames) = piece {
            series = frames;
        }
        Ok(())
    });
    outcome.unwrap();
    assert_eq!(describe(&series).lines().count(), 2);
    assert_eq!(
        dataset.find_repeat(&series, &context).unwrap().unwrap(),
        "body, line 4 and body, line 5 are both _field=v, _measurement=b, host=b at 1970-01-01T00:00:00Z"
    );
}

#[test]
fn an_empty_tag_is_absent_to_a_filter_that_is_applied_while_reading() {
    let rows = r#"{"time": 1700000000, "dc": "", "v": 1.5}
{"time": 1700000001, "dc": "x", "v": 2.5}"#;
    let folder = folder(&[("a.ndjson.zst", &zstd::encode_all(rows.as_bytes(), 1).unwrap())]);
    let script = format!("{READ_ALL} |> filter(fn: (r) => not exists r.dc)");
    let found = query(folder.path(), "a.ndjson.zst", &Options::default(), &script);
    assert!(found.contains("1.5") && !found.contains("2.5"), "{found}");
}
