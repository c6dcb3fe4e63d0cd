//! Every way for a script to name a bucket, with every kind of token. A function that takes a bucket, or that has the
//! effect of reading or writing one, fails the test until it has a case here.

use super::*;
use crate::engine::bucket_id;
use crate::stdlib;
use crate::value::Effects;

/// What a script does with the bucket `$B`, whose ID is `$ID`.
#[derive(Clone, Copy, PartialEq)]
enum BucketUse {
    Reads,
    Writes,
    ReadsAndWrites,
    /// It takes no bucket, and lists those that the token may read.
    Lists,
    /// It uses `_monitoring`, which no holder names.
    ReadsStatuses,
    WritesStatuses,
    /// It is refused whatever the token.
    Unsupported,
}
use BucketUse::*;

const PRELUDE: &str = r#"
    rows = array.from(rows: [{_measurement: "m", _field: "v", _time: 1970-01-01T00:00:01Z, _value: 1.0}])
    wide = array.from(rows: [{_measurement: "m", _time: 1970-01-01T00:00:01Z, v: 1.0}]) |> group(columns: ["_measurement"])
"#;

const SCHEMA_CALLS: [&str; 7] = [
    r#"tagValues(bucket: $B, tag: "host", start: 0)"#,
    r#"tagKeys(bucket: $B, start: 0)"#,
    r#"fieldKeys(bucket: $B, start: 0)"#,
    r#"measurements(bucket: $B, start: 0)"#,
    r#"measurementTagValues(bucket: $B, measurement: "m", tag: "host", start: 0)"#,
    r#"measurementTagKeys(bucket: $B, measurement: "m", start: 0)"#,
    r#"measurementFieldKeys(bucket: $B, measurement: "m", start: 0)"#,
];

const INFLUXDB: &str = "influxdata/influxdb";
const TICKSCRIPT: &str = "contrib/bonitoo-io/tickscript";
const MONITOR: &str = "influxdata/influxdb/monitor";

/// A package, a script in which it is `p`, and what that does.
const CASES: &[(&str, &str, BucketUse)] = &[
    (INFLUXDB, "p.from(bucket: $B) |> range(start: 0)", Reads),
    (INFLUXDB, "p.from(bucketID: $ID) |> range(start: 0)", Reads),
    ("millrace/rules", r#"p.evaluate(group: "g", interval: 1m, bucket: $B, rules: [])"#, ReadsAndWrites),
    (
        "millrace/promql",
        r#"at = from(bucket: $B) |> range(start: 0) |> toFloat() |> p.scalar(grid: p.instantAt(t: 1970-01-01))
        array.from(rows: [{value: at(r: {_time: 1970-01-01})}])"#,
        Reads,
    ),
    (INFLUXDB, "p.from(bucketID: $B) |> range(start: 0)", Reads),
    (INFLUXDB, r#"from(bucket: $B, org: "other", token: "full-secret") |> range(start: 0)"#, Reads),
    (INFLUXDB, "p.cardinality(bucket: $B, start: 0)", Reads),
    (INFLUXDB, "p.cardinality(bucketID: $ID, start: 0)", Reads),
    (INFLUXDB, "rows |> p.to(bucket: $B)", Writes),
    (INFLUXDB, "rows |> p.to(bucketID: $ID)", Writes),
    (INFLUXDB, "wide |> p.wideTo(bucket: $B)", Writes),
    (INFLUXDB, "wide |> p.wideTo(bucketID: $ID)", Writes),
    (INFLUXDB, "p.buckets()", Lists),
    ("experimental", "wide |> p.to(bucket: $B)", Writes),
    ("experimental", "wide |> p.to(bucketID: $ID)", Writes),
    ("experimental", "p.chain(first: rows, second: from(bucket: $B) |> range(start: 0))", Reads),
    ("experimental", "p.chain(first: rows |> to(bucket: $B), second: rows)", Writes),
    ("experimental/query", "p.fromRange(bucket: $B, start: 0)", Reads),
    ("experimental/query", r#"p.inBucket(bucket: $B, measurement: "m", start: 0)"#, Reads),
    ("contrib/jsternberg/influxdb", "p.from(bucket: $B, start: 0)", Reads),
    ("contrib/jsternberg/influxdb", r#"p.select(from: $B, start: 0, m: "m")"#, Reads),
    ("influxdata/influxdb/v1", "p.databases()", Lists),
    (MONITOR, "p.from(start: 0)", ReadsStatuses),
    (MONITOR, "p.logs(start: 0, fn: (r) => true)", ReadsStatuses),
    (MONITOR, "wide |> p.write()", WritesStatuses),
    (MONITOR, "wide |> p.log()", WritesStatuses),
    (
        MONITOR,
        r#"wide |> p.check(data: {_check_id: "1", _check_name: "c", _type: "t", tags: {}}, messageFn: (r) => "")"#,
        WritesStatuses,
    ),
    (
        MONITOR,
        r#"wide |> p.notify(data: {rule: "r"}, endpoint: (tables=<-) => tables |> set(key: "_sent", value: "true"))"#,
        WritesStatuses,
    ),
    ("experimental/iox", r#"p.from(bucket: $B, measurement: "m")"#, Unsupported),
    ("experimental/iox", r#"p.sql(bucket: $B, query: "")"#, Unsupported),
    // Queries that run while the script is evaluated, or for each row.
    (
        "universe",
        r#"found = from(bucket: $B) |> range(start: 0) |> p.findColumn(fn: (key) => true, column: "_value")
        array.from(rows: [{n: length(arr: found)}])"#,
        Reads,
    ),
    (
        "universe",
        "found = cardinality(bucket: $B, start: 0) |> p.findRecord(fn: (key) => true, idx: 0)
        array.from(rows: [{n: found._value}])",
        Reads,
    ),
    (
        "universe",
        r#"table = cardinality(bucket: $B, start: 0) |> p.tableFind(fn: (key) => true)
        array.from(rows: [{n: (table |> p.getRecord(idx: 0))._value, m: (table |> p.getColumn(column: "_value"))[0]}])"#,
        Reads,
    ),
    ("influxdata/influxdb/sample", "from(bucket: $B) |> range(start: 0) |> p.alignToNow()", Reads),
    (
        "experimental/geo",
        "from(bucket: $B) |> range(start: 0)
            |> p.filterRows(region: {lat: 0.0, lon: 0.0, radius: 1.0}, s2cellIDLevel: 11)",
        Reads,
    ),
    (TICKSCRIPT, r#"wide |> p.alert(check: p.defineCheck(id: "1", name: "c"))"#, WritesStatuses),
    (TICKSCRIPT, r#"wide |> p.deadman(check: p.defineCheck(id: "1", name: "c"), measurement: "m")"#, WritesStatuses),
    (
        INFLUXDB,
        r#"array.from(rows: [{name: $B}]) |> map(fn: (r) => ({n: length(arr:
            from(bucket: r.name) |> range(start: 0) |> findColumn(fn: (key) => true, column: "_value"))}))"#,
        Reads,
    ),
    (
        INFLUXDB,
        r#"array.from(rows: [{name: $B}]) |> map(fn: (r) => ({n: length(arr:
            rows |> to(bucket: r.name) |> findColumn(fn: (key) => true, column: "_value"))}))"#,
        Writes,
    ),
];

fn cases() -> Vec<(&'static str, String, BucketUse)> {
    let mut cases: Vec<_> = CASES.iter().map(|&(package, call, usage)| (package, call.to_string(), usage)).collect();
    for package in ["influxdata/influxdb/schema", "influxdata/influxdb/v1"] {
        cases.extend(SCHEMA_CALLS.map(|call| (package, format!("p.{call}"), Reads)));
    }
    cases
}

#[test]
fn every_way_to_name_a_bucket_with_every_kind_of_token() {
    let mut trial = Trial::new();
    for (package, call, usage) in cases() {
        let targets: &[(&str, &str)] = match usage {
            Reads => &[("alpha", READ_A), ("summary", READ_VIEW), ("mounted", READ_MOUNT)],
            Writes => &[("alpha", WRITE_A), ("beta", WRITE_B)],
            ReadsAndWrites => &[("alpha", "full all buckets")],
            Lists | Unsupported => &[("alpha", ANY_TOKEN)],
            ReadsStatuses => &[("", READ_ALL)],
            WritesStatuses => &[("", WRITE_ALL)],
        };
        for (bucket, holders) in targets {
            let call = call.replace("$B", &format!("{bucket:?}")).replace("$ID", &format!("{:?}", bucket_id(bucket)));
            let script = format!("import \"array\"\nimport p {package:?}\n{PRELUDE}\n{call}");
            let refusals: &[u16] = if call.contains("bucketID") { &[403, 404] } else { &[403] };
            for (holder, client) in trial.holders.clone() {
                let expected: &[u16] = match usage {
                    _ if STRANGERS.contains(&holder) => &[401],
                    Unsupported => &[400],
                    _ if is_among(holder, holders) => &[200],
                    _ => refusals,
                };
                trial.judge(holder, &call, &client.flux(&script), expected);
            }
        }
    }
    trial.conclude();
}

#[test]
fn every_function_that_names_a_bucket_has_a_case() {
    let (engine, cases) = (engine(), cases());
    let (mut found, mut missing) = (0, Vec::new());
    for package in stdlib::packages() {
        let mut session = engine.session();
        for entry in session.reference(package).unwrap() {
            let takes_bucket = entry.parameters.iter().any(|name| name == "bucket" || name == "bucketID");
            let mention = format!("import p {:?}\ndisplay(v: p.{})", package.path, entry.name);
            if takes_bucket
                || session.effects("mention", &mention).unwrap().intersects(Effects::READS | Effects::WRITES)
            {
                found += 1;
                let call = format!("p.{}(", entry.name);
                if !cases.iter().any(|(path, script, _)| *path == package.path && script.contains(&call)) {
                    missing.push(format!("{}: {}", package.path, entry.name));
                }
            }
        }
    }
    assert!(found > 30, "only {found} functions were found");
    assert!(missing.is_empty(), "add these to CASES, with what they do to the bucket: {missing:#?}");
}

#[test]
fn lists_and_hints_name_just_what_the_token_may_read() {
    let (server, _) = populated(|_| {});
    let rights =
        "read buckets alpha, read buckets summary, write buckets beta, read buckets clasified, write buckets bet";
    let (client, _) = issue(&server, rights);
    let listed = client.get("/api/v2/buckets").expect(200).json();
    let names: Vec<_> = listed["buckets"].as_array().unwrap().iter().map(|bucket| &bucket["name"]).collect();
    assert_eq!(names, ["alpha", "summary"]);
    let names = client.flux(r#"buckets() |> keep(columns: ["name"])"#).expect(200).text;
    assert_eq!(
        names.lines().filter_map(|line| line.strip_prefix(",_result,0,")).collect::<Vec<_>>(),
        ["alpha", "summary"]
    );

    let deletion = |predicate| json!({"start": "1970-01-01", "stop": "1971-01-01", "predicate": predicate});
    for missing in [
        client.flux(r#"from(bucket: "clasified") |> range(start: 0)"#),
        client.json("POST", "/api/v2/delete?bucket=bet", deletion("")),
    ] {
        assert!(missing.expect(404).text.contains("(the buckets are: alpha, summary)"));
    }
    let misspelt = |client: &Client| client.json("POST", "/api/v2/delete?bucket=beta", deletion("hostt!=\"a\""));
    assert!(misspelt(&server).expect(400).text.contains("did you mean"));
    assert!(!misspelt(&client).expect(400).text.contains("did you mean"));
}

#[test]
fn the_reader_of_a_view_gets_its_stale_parts_and_nothing_else_of_its_sources() {
    let (server, engine) = populated(|_| {});
    let (reader, _) = issue(&server, "read buckets summary, read buckets numbers");
    for second in 2..=4 {
        server.write("classified", format!("m,host=h v={second} {second}")).expect(204);
        assert!(reader.points("summary").ends_with(&format!("{second}={}", 2 * second)));
    }

    let parsed = r#"from(bucket: "words") |> range(start: v.timeRangeStart, stop: v.timeRangeStop) |> toInt()"#;
    server.write("words", r#"m v="password" 1"#).expect(204);
    views::create(&mut engine.session(), "numbers", "numbers.flux", parsed).unwrap();
    let read = r#"from(bucket: "numbers") |> range(start: 0)"#;
    assert!(server.flux(read).expect(400).text.contains("password"));
    let told = reader.flux(read).expect(400).text;
    assert!(told.contains("could not be computed") && !told.contains("password") && !told.contains("words"), "{told}");
}

#[test]
fn what_the_operator_allows_goes_only_to_tokens_that_it_cannot_lift() {
    let (server, engine) = populated(|config| config.allowed = crate::engine::Permissions::ALL);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.csv");
    std::fs::write(&file, "word\nprivate\n").unwrap();
    let scripts = [
        format!("import \"csv\"\ncsv.from(file: {file:?}, mode: \"raw\")"),
        "import \"influxdata/influxdb/secrets\"\nx = secrets.get(key: \"NOT_SET\")\nbuckets()".into(),
        format!("import \"http\"\nx = http.post(url: \"http://{}/ping\")\nbuckets()", server.address),
    ];
    let allowed = |client: &Client| scripts.each_ref().map(|script| client.flux(script).status != 403);
    assert_eq!(allowed(&server), [true, true, true]);
    assert_eq!(allowed(&issue_for_all(&server, &engine)), [false, true, true]);
    assert_eq!(allowed(&issue(&server, "read buckets alpha, read secrets").0), [false, true, true]);
    assert_eq!(allowed(&issue(&server, "read buckets alpha").0), [false, false, true]);
    assert_eq!(allowed(&server.with_token(READ_TOKEN)), [false, false, true]);
    assert_eq!(allowed(&issue(&server, "write buckets alpha").0), [false, false, false]);
}
