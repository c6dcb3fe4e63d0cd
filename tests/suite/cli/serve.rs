//! `serve` and `task` as processes.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::client::Client;

fn millrace(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_millrace"));
    command.current_dir(folder).args(["--data", "data"]).args(arguments.split(' '));
    command.env_remove("MILLRACE_TOKEN").env_remove("MILLRACE_READ_TOKEN");
    command
}

/// A process that is killed when this is dropped.
pub(super) struct Process(pub Child);

impl Drop for Process {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn serve_keeps_its_token_private_and_stops_cleanly() {
    let (folder, mut tokens) = (tempfile::tempdir().unwrap(), Vec::new());
    for (round, expected) in [(1, "1=1"), (2, "1=1 2=2")] {
        let mut command = millrace(folder.path(), "serve --listen 127.0.0.1:0 --log all");
        let mut server = Process(command.stderr(Stdio::piped()).spawn().unwrap());
        let (mut stderr, mut log) = (BufReader::new(server.0.stderr.take().unwrap()), String::new());
        stderr.read_line(&mut log).unwrap();
        let client = Client::anonymous(log.trim().strip_prefix("listening on http://").unwrap().parse().unwrap());
        let file = folder.path().join("data/token");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let token = std::fs::read_to_string(file).unwrap().trim().to_string();
        client.post(&format!("/write?db=b&precision=s&p={token}"), format!("m v={round} {round}")).expect(204);
        client.with_token(&token).write("b", &token).expect(400);
        assert_eq!(client.with_token(&token).points("b"), expected);
        Command::new("sh").args(["-c", &format!("kill -TERM {}", server.0.id())]).status().unwrap();
        stderr.read_to_string(&mut log).unwrap();
        assert!(server.0.wait().unwrap().success(), "{log}");
        assert!(log.contains("POST /write 204") && !log.contains(&token[..16]), "{log}");
        tokens.push(token);
    }
    assert!(tokens[0].len() == 64 && tokens[0] == tokens[1]);
}

const TICK: &str = r#"import "array"
option task = {name: "tick", every: 1m}
array.from(rows: [{_time: now(), _measurement: "m", _field: "f", _value: 1}]) |> to(bucket: "out")"#;

/// The exit status, and then what was printed.
fn run(folder: &Path, arguments: &str) -> String {
    let output = millrace(folder, arguments).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    format!("{} {printed}", output.status.code().unwrap())
}

#[test]
fn task_commands() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tick.flux"), TICK).unwrap();
    std::fs::write(folder.path().join("bad.flux"), TICK.replace("1m", "1m, retry: 2").replace("1}", "1 / 0}")).unwrap();
    let commands = [
        "task create tick.flux --now 180",
        "task create bad.flux",
        "task run-due --now 300",
        "task run-due --now 300",
        "task backfill tick --start 60 --end 180",
        "task create bad.flux --replace",
        "task run-due --now 360",
        "task runs tock",
    ];
    let transcript = commands.map(|command| format!("$ {command}\n{}\n", run(folder.path(), command).trim_end()));
    insta::assert_snapshot!(transcript.concat());
    let runs = run(folder.path(), "task runs tick --format csv");
    assert!(runs.matches(",success,1,").count() == 4 && runs.contains("00:06:00Z,failed,2,"), "{runs}");
    assert!(run(folder.path(), "task list --format csv").contains(",every 1m,true,1970-01-01T00:07:00Z,failed,"));
    assert_eq!(run(folder.path(), "task delete tick"), "0 ");
    assert!(!run(folder.path(), "task list --format csv").contains("tick"));
}

#[test]
fn killing_a_runner_neither_skips_nor_repeats_a_slot() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(7));
    std::fs::write(folder.path().join("tick.flux"), TICK).unwrap();
    assert_eq!(run(folder.path(), "bucket create out --append"), "0 ");
    run(folder.path(), "task create tick.flux --now 0");
    for _ in 0..12 {
        let mut command = millrace(folder.path(), "task run-due --now 6000");
        let mut runner = Process(command.stderr(Stdio::piped()).spawn().unwrap());
        let mut progress = BufReader::new(runner.0.stderr.take().unwrap());
        progress.read_line(&mut String::new()).unwrap();
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..20_000)));
        drop(runner);
    }
    run(folder.path(), "task run-due --now 6000");
    let script = r#"-e=from(bucket:"out")|>range(start:0)|>elapsed(unit:1m)|>keep(columns:["elapsed"])"#;
    let gaps = run(folder.path(), &format!("run --format ndjson {script}"));
    assert!(gaps.lines().count() == 99 && gaps.lines().all(|line| line.contains("\"elapsed\":1}")), "{gaps}");
}
