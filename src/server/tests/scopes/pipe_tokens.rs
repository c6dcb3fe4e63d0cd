//! A token for a pipe alone reads through it what it could not read directly, and nothing else.

use super::*;

fn store(engine: &Engine, name: &str, script: &str) {
    pipes::create(&engine.session(), name, name, script.into(), true).unwrap();
}

#[test]
fn no_parameter_leads_a_pipe_to_another_bucket() {
    let (server, engine) = populated(|_| {});
    let (client, _) = issue(&server, "read pipes p, read buckets beta");
    let status = |script: &str, query: &str| {
        store(&engine, "p", &format!("{script} |> range(start: 0)"));
        client.get(&format!("/v0/pipes/p.json?{query}")).status
    };
    let chosen = r#"from(bucket: if params.b == "a" then "alpha" else "summary")"#;
    assert_eq!([status(chosen, "b=a"), status(chosen, "b=s")], [200, 200]);
    // Not even to a bucket that the script names elsewhere, and of which it may show only a part.
    let beside =
        "from(bucket: \"classified\") |> range(start: 0) |> count() |> yield(name: \"n\")\nfrom(bucket: params.b)";
    assert_eq!([status(beside, "b=classified"), status(beside, "b=beta")], [403, 403]);
    let by_id = format!("b={}", crate::engine::bucket_id("classified"));
    assert_eq!(status("from(bucketID: params.b)", &by_id), 404);
    let selected = "import \"contrib/jsternberg/influxdb\"\ninfluxdb.select(from: params.b, start: 0, m: \"m\")";
    assert_eq!(status(selected, "b=classified"), 403);
    let any = "from(bucket: params.b)";
    assert_eq!([status(any, "b=beta"), status(any, "b=classified"), status(any, "b=absent")], [200, 403, 403]);

    store(&engine, "p", "unused = from(bucket: \"alpha\")\nbuckets() |> keep(columns: [\"name\"])");
    assert_eq!(client.get("/v0/pipes/p.csv").text, "name\nalpha\n");
}

#[test]
fn a_failure_tells_it_nothing_of_the_script_or_the_rows() {
    let (server, engine) = populated(|_| {});
    server.write("classified", "m,host=hidden-host v=1 1").expect(204);
    let (client, _) = issue(&server, "read pipes p, read pipes absent");
    let script = r#"option params = {column: "hidden-default"}
        from(bucket: "classified") |> range(start: 0) |> filter(fn: (r) => r.host != "h")
            |> map(fn: (r) => ({n: int(v: r.host), m: params.column}))"#;
    store(&engine, "p", script);
    assert!(server.get("/v0/pipes/p.json").expect(400).text.contains("hidden-host"));
    let message = |path: &str, status| client.get(path).expect(status).json()["message"].clone();
    assert_eq!(message("/v0/pipes/p.json", 400), "the pipe \"p\" failed (the server's log says more)");
    assert_eq!(message("/v0/pipes/p.json?x=1", 400), "unknown parameter \"x\" (the pipe takes column)");
    assert_eq!(message("/v0/pipes/absent.json", 404), "there is no pipe \"absent\"");
    assert_eq!(message("/v0/pipes/digest.json", 403), "the token may not read the pipe \"digest\"");
    assert_eq!(message("/v0/pipes/other.json", 403), "the token may not read the pipe \"other\"");
    let parameter = json!({"name": "column", "types": ["string"], "list": false, "required": false});
    assert_eq!(client.get("/v0/pipes").json(), json!({"pipes": [{"name": "p", "parameters": [parameter]}]}));
}

#[test]
fn a_right_outlasts_a_new_script_but_not_the_pipe() {
    let (server, engine) = populated(|_| {});
    let (old, path) = issue(&server, "read pipes p, read pipes digest, write authorizations");
    for _ in 0..2 {
        store(&engine, "p", "buckets()");
        old.get("/v0/pipes/p.json").expect(200);
    }
    request_token(&old, "read pipes p").expect(201);
    request_token(&old, "read pipes").expect(403);
    request_token(&server, "write pipes p").expect(400);

    pipes::delete(&engine, "p").unwrap();
    store(&engine, "p", "buckets()");
    old.get("/v0/pipes/p.json").expect(403);
    old.get("/v0/pipes/digest.json").expect(200);
    request_token(&old, "read pipes p").expect(403);
    assert_eq!(server.get(&path).json()["permissions"].as_array().unwrap().len(), 2);
    issue(&server, "read pipes p").0.get("/v0/pipes/p.json").expect(200);
}

#[test]
fn only_a_pipes_url_may_hold_the_token() {
    let (server, _) = populated(|_| {});
    let stranger = Client::anonymous(server.address);
    stranger.get(&format!("/v0/pipes/digest.json?token={READ_TOKEN}")).expect(200);
    stranger.get("/v0/pipes/digest.json?token=wrong").expect(401);
    stranger.get(&format!("/api/v2/buckets?token={READ_TOKEN}")).expect(401);
}
