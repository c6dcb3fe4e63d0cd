//! Pipes: their parameters, formats and failures. `scopes` has who may run them.

use std::sync::Arc;
use std::time::Duration;

use insta::assert_snapshot;

use super::fixture::{Running, TOKEN, engine, lines, start_with, wait_for};
use super::formats::{arrow_rows, parquet_rows};
use super::limits::Endless;
use crate::{Engine, pipes};

const CARS: &str = "cars,id=007 speed=10,gear=1i 1\ncars,id=007 speed=30 2\ncars,id=v2 speed=20 3";
const SPEEDS: &str = r#"from(bucket: "cars") |> range(start: 0) |> filter(fn: (r) => r._field == "speed")"#;

fn serving_cars() -> (Running, Engine) {
    let engine = engine();
    let server = start_with(engine.clone(), |_| {});
    server.write("cars", CARS).expect(204);
    (server, engine)
}

/// The pipe's parameters, or the refusal as a user would read it.
fn create(engine: &Engine, name: &str, script: &str) -> String {
    let session = engine.session();
    match pipes::create(&session, name, "pipe.flux", script.into(), true) {
        Ok(pipe) => Vec::from_iter(pipe.parameters.iter().map(ToString::to_string)).join(", "),
        Err(error) => session.sources.render_error(&error, false),
    }
}

#[test]
fn parameters_have_types_and_defaults() {
    let (server, engine) = serving_cars();
    let cases: [(&str, &[&str]); 10] = [
        (
            "SPEEDS |> filter(fn: (r) => r.id == params.id)",
            &["id=007", "id=7", "id=", "", "id=007&id=v2", "id=007&ID=1", "id=%22)+or+true+//", "id=$%7Br.id%7D"],
        ),
        (
            "SPEEDS |> filter(fn: (r) => r._value >= params.least) |> limit(n: params.n)",
            &["least=20&n=5", "least=9.5&n=1", "least=fast&n=1", "least=NaN&n=1", "least=1&n=1.5"],
        ),
        (
            r#"option params = {start: -100y, scale: -1.0, all: false}
            from(bucket: "cars") |> range(start: params.start) |> filter(fn: (r) => r._field == "speed")
                |> filter(fn: (r) => params.all or r.id == "007") |> map(fn: (r) => ({r with _value: r._value * params.scale}))"#,
            &["", "all=True&scale=2", "start=1970-01-01T01:00:02+01:00", "start=-1h", "start=now()", "all=1"],
        ),
        ("SPEEDS |> filter(fn: (r) => r._value == params.v)", &["v=20", "v=20.0", "v=true", "v=fast"]),
        ("SPEEDS |> filter(fn: (r) => params.v != r._value)", &["v=20"]),
        ("SPEEDS |> filter(fn: (r) => r._time == params.at)", &["at=1970-01-01T00:00:02Z", "at=soon"]),
        ("SPEEDS |> range(start: params.since)", &["since=3", "since=1970-01-01T00:00:02Z", "since=-1h", "since=x"]),
        ("SPEEDS |> filter(fn: (r) => not exists params.id or r.id == params.id)", &["", "id=v2"]),
        ("SPEEDS |> filter(fn: (r) => contains(value: r.id, set: params.id))", &["id=v2", "id=v2&id=007", ""]),
        (
            "option params = {speed: [10.0, 20.0]}\nSPEEDS |> filter(fn: (r) => contains(value: r._value, set: params.speed))",
            &["", "speed=30", "speed=30&speed=x"],
        ),
    ];
    let mut transcript = String::new();
    for (script, requests) in cases {
        let whole = format!("{} |> keep(columns: [\"_value\"])", script.replace("SPEEDS", SPEEDS));
        transcript += &format!("\n{}\n", create(&engine, "p", &whole));
        for request in requests {
            let reply = server.get(&format!("/v0/pipes/p.json?{request}"));
            transcript += &format!("  ?{request}  {} {}\n", reply.status, reply.json());
        }
    }
    assert_snapshot!(transcript);
}

#[test]
fn a_script_is_checked_when_it_is_stored() {
    let engine = engine();
    let refusals = [
        "from(bucket: ",
        "from(bucket: \"cars\") |> rnage(start: 0)",
        "option params = {n: \"ten\"}\nbuckets() |> limit(n: params.n)",
        "option params = {start: now()}\nbuckets()",
        "params = {n: 1}\nbuckets()",
        "buckets() |> filter(fn: (r) => r.name == params.token)",
        "all = buckets()",
        "save = to\nif params.save then buckets() |> save(bucket: \"b\") else buckets()",
        "import \"http\"\nbuckets() |> map(fn: (r) => ({r with sent: http.post(url: params.url)}))",
        "import \"csv\"\ncsv.from(file: params.path)",
        "import \"influxdata/influxdb/secrets\"\nbuckets() |> set(key: \"k\", value: secrets.get(key: params.key))",
        "import \"./local\"\nbuckets()",
    ];
    let refusals = refusals.map(|script| create(&engine, "p", script));
    assert!(refusals.iter().all(|refusal| refusal.starts_with("error")), "{refusals:#?}");
    assert_snapshot!(refusals.join("\n"));
    for name in ["", "a.json", "a/b", "é", &"a".repeat(129)] {
        assert!(create(&engine, name, "buckets()").contains("a pipe's name"), "{name}");
    }
    assert!(pipes::list(&engine).unwrap().0.is_empty());
}

#[test]
fn every_format_has_all_results_and_all_columns() {
    let (server, engine) = serving_cars();
    let script = format!(
        r#"{SPEEDS} |> max() |> keep(columns: ["id", "_value"]) |> set(key: "note", value: params.note) |> yield(name: "top")
        from(bucket: "cars") |> range(start: 0) |> filter(fn: (r) => r._field == "gear") |> keep(columns: ["_time", "_value"])"#
    );
    create(&engine, "both", &script);
    create(&engine, "none", &format!("{SPEEDS} |> filter(fn: (r) => false)"));
    let mut transcript = String::new();
    for path in ["both.$?note=%3D1%0A%222%22", "none.$"] {
        for extension in ["json", "ndjson", "csv", "parquet", "arrow"] {
            let reply = server.get(&format!("/v0/pipes/{}", path.replace('$', extension))).expect(200);
            let text = match extension {
                "json" => reply.json().to_string(),
                "parquet" => parquet_rows(&reply),
                "arrow" => arrow_rows(&reply),
                _ => reply.text.clone(),
            };
            transcript += &format!("--- {}\n{}\n", reply.headers["content-type"].to_str().unwrap(), text.trim_end());
        }
    }
    for path in ["", "/both", "/both.xml", "/bothh.json"] {
        transcript += &format!("{}\n", server.get(&format!("/v0/pipes{path}")));
    }
    assert_snapshot!(transcript);
}

#[test]
fn a_long_reply_is_whole_or_is_broken_off() {
    let mut engine = engine();
    engine.resources.working_limit = Some(1 << 20);
    let server = start_with(engine.clone(), |_| {});
    server.write("b", lines(20, 1000)).expect(204);
    let script = r#"from(bucket: "b") |> range(start: 0)
        |> map(fn: (r) => ({r with share: 1 / (r._value - int(v: params.fails))}))"#;
    create(&engine, "p", script);
    let reply = server.get("/v0/pipes/p.json?fails=-1").expect(200).json();
    let values = reply["data"].as_array().unwrap().iter().map(|row| row["_value"].as_i64().unwrap());
    assert!(values.eq(0..20_000));
    for extension in ["json", "ndjson"] {
        assert!(server.get(&format!("/v0/pipes/p.{extension}?fails=0")).expect(400).text.contains("zero"));
        assert!(server.try_send("GET", &format!("/v0/pipes/p.{extension}?fails=19999"), "").is_err());
    }
    // These formats send nothing before the last row is known.
    for extension in ["csv", "parquet", "arrow"] {
        server.get(&format!("/v0/pipes/p.{extension}?fails=19999")).expect(400);
    }
}

#[test]
fn a_pipe_takes_its_turn_and_stops_like_any_query() {
    let serve = |timeout| {
        let mut engine = engine();
        engine.resources.timeout = timeout;
        engine.mount("endless", Arc::new(Endless));
        create(&engine, "slow", r#"from(bucket: "endless") |> range(start: 0)"#);
        start_with(engine, |config| (config.limits.queries, config.limits.wait) = (1, Duration::from_millis(50)))
    };
    serve(Some(Duration::from_millis(50))).get("/v0/pipes/slow.csv").expect(503);

    let server = serve(None);
    let running = |count| wait_for(|| server.get("/metrics").text.contains(&format!("queries_running {count}\n")));
    let mut socket = std::net::TcpStream::connect(server.address).unwrap();
    let request = format!("GET /v0/pipes/slow.json?token={TOKEN} HTTP/1.1\r\nhost: x\r\n\r\n");
    std::io::Write::write_all(&mut socket, request.as_bytes()).unwrap();
    running(1);
    assert!(server.get("/v0/pipes/slow.json").expect(503).text.contains("limit of 1 queries"));
    drop(socket);
    running(0);
}
