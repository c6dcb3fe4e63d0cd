//! `token`, alone and beside a running server.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Read};

use super::serve::Process;
use super::{command, output, transcript};
use crate::client::Client;

#[test]
fn tokens_are_created_listed_and_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let steps = [
        ("create agents --write metrics --stdin", "kept-secret\n"),
        ("create grafana --read metrics --read logs --write notes", ""),
        ("create admin --all", ""),
        ("list --format csv", ""),
        ("create agents --all", ""),
        ("create twin --all --stdin", "kept-secret"),
        ("create blank --all --stdin", "\n"),
        ("create long --all --stdin", "two\nlines\n"),
        ("delete agent", ""),
        ("delete agents", ""),
        ("list --format csv", ""),
    ];
    let run = |(arguments, input): (&str, &str)| {
        let words: Vec<&str> = ["token"].into_iter().chain(arguments.split(' ')).collect();
        format!("$ token {arguments}\n{}", transcript(folder.path(), &words, input))
    };
    let varying = regex::Regex::new(r"[0-9a-f]{64}|[0-9a-f]{16}|\d{4}-[\d-]+T[\d:.]+Z").unwrap();
    insta::assert_snapshot!(varying.replace_all(&steps.map(run).concat(), "*"));
    for mistake in [&["token", "create", "none"][..], &["token", "create", "both", "--all", "--read", "a"]] {
        assert_eq!(output(folder.path(), mistake, "").status.code(), Some(2));
    }
}

#[test]
fn a_running_server_follows_the_commands_and_logs_no_secret() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str, input| transcript(folder.path(), &arguments.split(' ').collect::<Vec<_>>(), input);
    let mut serve = command(folder.path(), &["serve", "--listen", "127.0.0.1:0", "--log", "all"]);
    let mut server = Process(serve.env_remove("MILLRACE_TOKEN").spawn().unwrap());
    let (mut stderr, mut log) = (BufReader::new(server.0.stderr.take().unwrap()), String::new());
    stderr.read_line(&mut log).unwrap();
    let client = Client::anonymous(log.trim().strip_prefix("listening on http://").unwrap().parse().unwrap());

    client.with_token("adopted-secret").write("b", "m v=1 1").expect(401);
    assert_eq!(run("token create agent --write b --stdin", "adopted-secret\n"), "");
    let generated = run("token create reader --read b", "").trim().to_string();
    let (agent, reader) = (client.with_token("adopted-secret"), client.with_token(&generated));
    agent.write("b", "m v=1 1").expect(204);
    client.post("/write?db=b&precision=s&u=any&p=adopted-secret", "m v=2 2").expect(204);
    agent.write("b", "adopted-secret").expect(400);
    agent.get(&format!("/api/v2/authorizations/{generated}")).expect(403);
    assert_eq!(reader.points("b"), "1=1 2=2");
    assert_eq!(run("token delete reader", ""), "");
    reader.get("/api/v2/buckets").expect(401);

    let full = std::fs::read_to_string(folder.path().join("store/token")).unwrap();
    assert!(run("token create old --write b --stdin", &full).contains("warning: the secret is also in"));

    drop(server);
    stderr.read_to_string(&mut log).unwrap();
    assert!(log.contains("/api/v2/authorizations/[token] 403"), "{log}");
    let files = ["store.db", "store.db-wal"].map(|name| std::fs::read(folder.path().join("store").join(name)).unwrap());
    for text in [log, String::from_utf8_lossy(&files.concat()).into_owned()] {
        assert!(!text.contains("adopted-secret") && !text.contains(&generated[9..]));
    }
}
