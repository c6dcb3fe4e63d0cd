//! `pipe`, and the commands that show, pause and resume a task.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use super::serve::Process;
use super::{command, transcript};
use crate::client::Client;

const SPEEDS: &str = r#"option params = {least: 0.0}

from(bucket: "cars")
    |> range(start: 0)
    |> filter(fn: (r) => r.id == params.id and r._value >= params.least)
    |> map(fn: (r) => ({speed: 100 / int(v: r._value)}))
"#;

/// Each command with its output, without what changes from run to run.
pub(super) fn session(folder: &Path, steps: &[(&str, &str)]) -> String {
    let run = |(arguments, input): &(&str, &str)| {
        format!("$ {arguments}\n{}", transcript(folder, &Vec::from_iter(arguments.split(' ')), input))
    };
    let varying = regex::Regex::new(r"[0-9a-f]{64}|[0-9a-f]{16}|\d{4}-[\d-]+T[\d:]+\.\d+Z").unwrap();
    varying.replace_all(&String::from_iter(steps.iter().map(run)), "*").into_owned()
}

#[test]
fn pipes_are_created_shown_replaced_and_deleted() {
    let steps = [
        ("pipe delete speeds", ""),
        ("pipe create speeds -", SPEEDS),
        ("pipe create speeds -", "buckets()"),
        ("pipe create speeds - --replace", "buckets( "),
        ("pipe show speeds", ""),
        ("token create site --pipe speeds --read notes", ""),
        ("token create wrong --pipe speeds.json", ""),
        ("pipe create any -", "from(bucket: params.b) |> range(start: params.start)"),
        ("pipe create speeds - --replace", "from(bucket: \"demo\") |> range(start: -1h)"),
        ("pipe list --format csv", ""),
        ("token list --format csv", ""),
        ("pipe delete speed", ""),
        ("pipe delete speeds", ""),
        ("pipe show speeds", ""),
        ("token list --format csv", ""),
    ];
    insta::assert_snapshot!(session(tempfile::tempdir().unwrap().path(), &steps));
}

#[test]
fn a_restored_store_serves_its_pipes_to_their_tokens() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str, input| {
        let text = session(folder.path(), &[(arguments, input)]);
        assert!(!text.contains("[status"), "{text}");
    };
    run("pipe create speeds -", SPEEDS);
    run("token create old --pipe speeds --stdin", "old-secret");
    run("pipe delete speeds", "");
    run("pipe create speeds -", SPEEDS);
    run("token create site --pipe speeds --stdin", "site-secret");
    run("backup all.backup", "");
    std::fs::remove_dir_all(folder.path().join("store")).unwrap();
    run("restore all.backup", "");

    let mut serve = command(folder.path(), &["serve", "--listen", "127.0.0.1:0"]);
    let mut server = Process(serve.env("MILLRACE_TOKEN", "full-secret").spawn().unwrap());
    let (mut stderr, mut log) = (BufReader::new(server.0.stderr.take().unwrap()), String::new());
    stderr.read_line(&mut log).unwrap();
    let client = Client::anonymous(log.trim().strip_prefix("listening on http://").unwrap().parse().unwrap());
    client.with_token("full-secret").write("cars", "m,id=a v=20 1\nm,id=b v=0 1").expect(204);
    let get = |request: &str| client.get(&format!("/v0/pipes/speeds.csv?{request}"));
    assert_eq!(get("id=a&token=site-secret").text, "speed\n5\n");
    get("id=a&token=old-secret").expect(403);
    assert!(!get("id=b&token=site-secret").expect(400).text.contains("zero"));
    run("pipe create speeds - --replace", "import \"array\"\narray.from(rows: [{n: 1}])");
    assert_eq!(get("token=site-secret").text, "n\n1\n");
    run("pipe delete speeds", "");
    get("token=site-secret").expect(403);

    drop(server);
    stderr.read_to_string(&mut log).unwrap();
    assert!(log.contains("pipe \"speeds\": error @6:") && log.contains("zero") && !log.contains("-secret"), "{log}");
}

#[test]
fn a_paused_task_runs_nothing_and_resumes_at_its_next_slot() {
    let script = "option task = {name: \"tick\", every: 1h}\nbuckets()\n";
    let steps = [
        ("task create -", script),
        ("task run-due --now 2030-01-01T01:00:00Z", ""),
        ("task pause tick", ""),
        ("task pause tick", ""),
        ("task run-due --now 2030-01-01T05:00:00Z", ""),
        ("task show tick", ""),
        ("task resume tick --now 2030-01-01T05:30:00Z", ""),
        ("task run-due --now 2030-01-01T06:00:00Z", ""),
        ("task show tick", ""),
        ("task pause tock", ""),
    ];
    insta::assert_snapshot!(session(tempfile::tempdir().unwrap().path(), &steps));
}
