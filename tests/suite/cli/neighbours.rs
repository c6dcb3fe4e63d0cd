//! A server under its memory limit: only the request that is too large is refused.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::client::Client;

struct Server {
    process: Child,
    client: Client,
    _folder: tempfile::TempDir,
}

impl Server {
    fn start(memory_limit: &str) -> Server {
        let folder = tempfile::tempdir().unwrap();
        let arguments = ["serve", "--listen", "127.0.0.1:0", "--log", "off", "--memory-limit", memory_limit];
        let mut process = super::command(folder.path(), &arguments).env("MILLRACE_TOKEN", "secret").spawn().unwrap();
        let mut line = String::new();
        BufReader::new(process.stderr.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("listening on http://").unwrap().parse().unwrap();
        Server { process, client: Client::anonymous(address).with_token("secret"), _folder: folder }
    }

    /// Fails if the resident size has ever passed one and a half times the limit, plus the debug build's own code and
    /// what it needs when idle.
    fn assert_stayed_near(&self, limit_megabytes: usize) {
        let Ok(status) = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())) else { return };
        let size = |name: &str| {
            let kilobytes = status.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB")).unwrap();
            kilobytes.trim().parse::<usize>().unwrap() / 1000
        };
        let (peak, code) = (size("VmHWM:"), size("RssFile:"));
        assert!(peak < limit_megabytes * 3 / 2 + code + 30, "{peak} MB, of which {code} MB are code");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Takes memory in steps too small to be refused beforehand, until it holds `count` times 2 kB.
fn greedy(count: usize) -> String {
    format!(
        r#"import "array" import "strings"
        text = strings.repeat(v: "a", i: 1000)
        all = linearBins(start: 0.0, width: 1.0, count: {count}) |> array.map(fn: (x) => text + text)
        array.from(rows: [{{n: length(arr: all)}}])"#
    )
}

#[test]
fn small_requests_succeed_beside_a_greedy_client() {
    let server = Server::start("40MB");
    let (refusals, is_over) = (AtomicUsize::new(0), AtomicBool::new(false));
    std::thread::scope(|scope| {
        let small = scope.spawn(|| {
            let mut round = 0;
            while !is_over.load(Relaxed) && (round < 100 || refusals.load(Relaxed) < 5) {
                round += 1;
                server.client.write("b", format!("m v={round} 1")).expect(204);
                assert_eq!(server.client.points("b"), format!("1={round}"));
            }
        });
        while !small.is_finished() {
            let reply = server.client.flux(&greedy(100_000));
            is_over.store(reply.status != 400, Relaxed);
            assert!(reply.expect(400).text.contains("more memory than its limit"));
            refusals.fetch_add(1, Relaxed);
        }
    });
    server.assert_stayed_near(40);
}

#[test]
fn of_many_middling_queries_some_finish_and_the_rest_may_try_again() {
    let server = Server::start("40MB");
    let statuses: Vec<u16> = std::thread::scope(|scope| {
        let queries: Vec<_> = (0..12).map(|_| scope.spawn(|| server.client.flux(&greedy(8000)).status)).collect();
        queries.into_iter().map(|query| query.join().unwrap()).collect()
    });
    assert!(statuses.contains(&200) && statuses.iter().all(|status| matches!(status, 200 | 503)), "{statuses:?}");
    server.assert_stayed_near(40);
}

#[test]
fn bodies_expand_within_the_limit() {
    let server = Server::start("40MB");
    let compressing = server.client.with("content-encoding", "gzip");
    let comments = |megabytes: usize| gzip(format!("#{}\n", "a".repeat(999_998)).repeat(megabytes).as_bytes());
    let (never, alone) = (comments(50), comments(25));
    let statuses = |body: &[u8]| -> Vec<u16> {
        std::thread::scope(|scope| {
            let writes: Vec<_> = (0..12).map(|_| scope.spawn(|| compressing.write("b", body).status)).collect();
            writes.into_iter().map(|write| write.join().unwrap()).collect()
        })
    };
    assert_eq!(statuses(&never), [413; 12]);
    let crowded = statuses(&alone);
    assert!(crowded.contains(&204) && crowded.iter().all(|status| matches!(status, 204 | 503)), "{crowded:?}");

    let empty_metadata = gzip(&[0x1a, 0].repeat(2_000_000));
    compressing.post("/api/v1/write", empty_metadata).expect(204);
    let empty_samples = [&[0x0a, 0x80, 0x80, 0x80, 0x04][..], &[0x12, 0].repeat(1 << 22)].concat();
    compressing.post("/api/v1/write", gzip(&empty_samples)).expect(413);
    let zeros = vec!["0"; 1_000_000].join(",");
    server.client.post("/api/v2/query", format!(r#"{{"query": "1", "params": {{"a": [{zeros}]}}}}"#)).expect(413);
    assert!(server.client.flux(&format!("[{zeros}]")).expect(400).text.contains("more memory than its limit"));
    server.assert_stayed_near(40);
}

#[test]
fn events_that_can_never_fit_are_too_large() {
    let server = Server::start("40MB");
    let events: String = (0..50_000).map(|at| format!("{{\"k{}\":1}}\n", at % 9000)).collect();
    assert_eq!(server.client.post("/v0/events?name=wide", events).expect(202).json()["successful_rows"], 6000);
    server.client.post("/v0/events?name=wide", "x\n".repeat(1_000_000)).expect(413);
    server.client.post("/v0/events?name=wide", r#"{"k0":1}"#).expect(202);
    server.assert_stayed_near(40);
}
