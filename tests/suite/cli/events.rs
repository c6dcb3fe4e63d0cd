//! A bucket's schema, through the commands and a server that runs beside them.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use insta::assert_snapshot;

use super::serve::Process;
use super::{command, transcript};
use crate::client::Client;

fn run(folder: &Path, lines: &[&str]) -> String {
    let run = |line: &&str| format!("$ {line}\n{}", transcript(folder, &Vec::from_iter(line.split(' ')), ""));
    lines.iter().map(run).collect()
}

/// Does `work` while a server runs, and returns the server's log.
fn serving(folder: &Path, work: impl FnOnce(&dyn Fn(&str) -> String)) -> String {
    let mut command = command(folder, &["serve", "--listen", "127.0.0.1:0"]);
    let mut server = Process(command.env("MILLRACE_TOKEN", "a-long-secret").spawn().unwrap());
    let (mut stderr, mut log) = (BufReader::new(server.0.stderr.take().unwrap()), String::new());
    stderr.read_line(&mut log).unwrap();
    let client = Client::anonymous(log.trim().strip_prefix("listening on http://").unwrap().parse().unwrap());
    work(&|rows| client.with_token("a-long-secret").post("/v0/events?name=cars", rows).expect(202).text + "\n");
    drop(server);
    stderr.read_to_string(&mut log).unwrap();
    log
}

#[test]
fn a_schema_holds_through_a_restart_and_a_backup_until_it_is_changed() {
    let [first, second] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let (first, second) = (first.path(), second.path());
    let create = "bucket create cars --tag floor --field note --field later --field-type n=int --time-column at";
    let mut shown = run(first, &[create, "bucket show cars"]);
    serving(first, |send| shown += &send(r#"{"at": 1, "floor": 2, "note": "a", "n": 1, "speed": 1, "trip": "x"}"#));
    let backup = second.join("backup");
    transcript(first, &["backup", backup.to_str().unwrap()], "");
    transcript(second, &["restore", "backup"], "");
    serving(second, |send| {
        shown += &send(r#"{"at": 2, "floor": 3, "note": 5, "n": "2", "speed": "88", "trip": "y"} {"at": 2, "n": 0.5}"#);
        shown += &run(second, &["bucket update cars --field trip --field speed"]);
        shown += &send(r#"{"at": 3, "trip": "z"}"#);
    });
    shown += &run(
        second,
        &[
            "bucket show cars",
            "bucket export cars",
            "bucket update cars --field-type speed=int",
            "bucket update cars --tag _field",
            "bucket update cars --tag a --field-type a=int",
            "bucket update cars",
            "bucket update none --tag a",
        ],
    );
    assert_snapshot!(shown);
}

#[test]
fn a_declared_time_goes_first_and_rows_must_have_it() {
    let folder = tempfile::tempdir().unwrap();
    let rows = r#"{"at": 1, "sent": 2, "timestamp": 3} {"timestamp": 4}"#;
    let mut shown = run(folder.path(), &["bucket create cars --append --time-column at"]);
    serving(folder.path(), |send| {
        shown += &send(rows);
        shown += &run(folder.path(), &["bucket update cars --time-column sent"]);
        shown += &send(rows);
    });
    assert_snapshot!(shown + &run(folder.path(), &["bucket show cars", "bucket export cars"]));
}

#[test]
fn the_log_tells_once_of_a_unique_tag_and_of_the_quarantine() {
    let folder = tempfile::tempdir().unwrap();
    let rows = |from: usize| (from..from + 500).map(|id| format!("{{\"event_id\": {id}}}\n")).collect::<String>() + "x";
    let log = serving(folder.path(), |send| assert!([0, 500].map(|from| send(&rows(from)))[1].contains("warnings")));
    let notices = ["`millrace bucket update cars --field event_id`", "went to \"cars_quarantine\""];
    assert_eq!(notices.map(|notice| log.matches(notice).count()), [1, 1], "{log}");
}

#[test]
fn write_follows_the_schema_and_takes_exact_duplicates() {
    let folder = tempfile::tempdir().unwrap();
    let rows = "at,floor,note,n,due\n1970-01-02,2,a,1,1970-01-03\n1970-01-02,2,a,1,1970-01-03\n";
    for (name, last) in [("same.csv", ""), ("other.csv", "1970-01-02,2,a,2,\n"), ("half.csv", "1970-01-04,2,a,0.5,\n")]
    {
        std::fs::write(folder.path().join(name), format!("{rows}{last}")).unwrap();
    }
    let lines = [
        "bucket create cars --tag floor --tag absent --field note --field-type n=int --time-column at",
        "write --bucket cars same.csv",
        "write --bucket cars other.csv",
        "write --bucket cars half.csv",
        "write --bucket cars same.csv --tag note",
        "bucket export cars",
    ];
    assert_snapshot!(run(folder.path(), &lines));
}
