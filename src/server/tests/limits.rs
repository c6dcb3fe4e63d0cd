use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use super::fixture::{Client, Running, TOKEN, engine, gzip, lines, start_with, wait_for};
use crate::Result;
use crate::provider::{Provider, ScanRequest, SeriesSet};

/// A bucket whose scan goes on until its query is stopped.
pub(super) struct Endless;

impl Provider for Endless {
    fn scan(self: Arc<Self>, request: &ScanRequest) -> Result<Arc<dyn SeriesSet>> {
        loop {
            request.context.check()?;
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

const ENDLESS: &str = r#"from(bucket: "endless") |> range(start: 0)"#;

fn one_query_at_a_time(timeout: Option<Duration>) -> Running {
    let mut engine = engine();
    engine.resources.timeout = timeout;
    engine.mount("endless", Arc::new(Endless));
    start_with(engine, |config| (config.limits.queries, config.limits.wait) = (1, Duration::from_millis(50)))
}

/// Sends a query and leaves its reply unread.
fn begin(client: &Client, script: &str, extra_header: &str) -> TcpStream {
    let mut socket = TcpStream::connect(client.address).unwrap();
    let headers = format!("host: x\r\nauthorization: Token {TOKEN}\r\ncontent-type: application/vnd.flux\r\n");
    let length = script.len();
    write!(socket, "POST /api/v2/query HTTP/1.1\r\n{headers}{extra_header}content-length: {length}\r\n\r\n{script}")
        .unwrap();
    socket
}

fn wait_until_running(client: &Client, queries: usize) {
    wait_for(|| client.get("/metrics").text.contains(&format!("millrace_queries_running {queries}\n")));
}

#[test]
fn large_bodies_are_refused_whole() {
    let server = start_with(engine(), |config| {
        (config.limits.body_bytes, config.limits.decompressed_bytes) = (1000, 5000);
    });
    let padded = |size: usize| format!("m v={} {size}\n{}", size, "\n".repeat(size))[..size].to_string();
    server.write("b", padded(1000)).expect(204);
    assert_eq!(server.write("b", padded(1001)).expect(413).json()["code"], "request too large");
    server.write("b", padded(4 << 20)).expect(413);
    let compressing = server.with("content-encoding", "gzip");
    compressing.write("b", gzip(padded(5000).as_bytes())).expect(204);
    compressing.write("b", gzip(padded(5001).as_bytes())).expect(413);
    server.post("/api/v1/write", snap::raw::Encoder::new().compress_vec(&[0; 5001]).unwrap()).expect(413);
    assert_eq!(server.points("b"), "1000=1000 5000=5000");
}

#[test]
fn a_busy_server_asks_for_a_retry_and_a_disconnect_frees_it() {
    let server = one_query_at_a_time(None);
    let socket = begin(&server, ENDLESS, "");
    wait_until_running(&server, 1);
    assert!(server.flux("buckets()").expect(503).headers.contains_key("retry-after"));
    assert_eq!(server.get("/api/v1/query?query=1").expect(503).json()["errorType"], "unavailable");
    server.write("b", "m v=1 1").expect(204);
    drop(socket);
    wait_until_running(&server, 0);
    server.flux("buckets()").expect(200);
}

#[test]
fn queries_time_out() {
    let server = one_query_at_a_time(Some(Duration::from_millis(200)));
    assert!(server.flux(ENDLESS).expect(503).text.contains("longer than its limit of 200ms"));
    wait_until_running(&server, 0);
    let reply = server.get("/prom/endless/api/v1/query?query=up&timeout=10ms").expect(503);
    assert!(reply.json()["errorType"] == "timeout" && reply.text.contains("10ms"), "{reply}");
}

#[test]
fn a_reply_waits_for_its_reader() {
    let server = one_query_at_a_time(None);
    server.write("b", lines(100, 100)).expect(204);
    let wide = format!(r#"from(bucket: "b") |> range(start: 0) |> set(key: "k", value: "{}")"#, "x".repeat(5000));
    let mut socket = begin(&server, &wide, "");
    socket.read_exact(&mut [0; 100]).unwrap();
    std::thread::sleep(Duration::from_millis(300));
    server.flux("buckets()").expect(503);
    drop(socket);
    wait_until_running(&server, 0);
}

#[test]
fn replies_are_compressed_only_on_request() {
    let server = one_query_at_a_time(None);
    server.write("b", lines(1, 100)).expect(204);
    for (offer, expected) in [("br, GZIP;q=0.5", true), ("gzip;q=0", false), ("br", false)] {
        let (mut reply, headers) = (Vec::new(), format!("accept-encoding: {offer}\r\nconnection: close\r\n"));
        begin(&server, r#"from(bucket: "b") |> range(start: 0)"#, &headers).read_to_end(&mut reply).unwrap();
        assert_eq!(String::from_utf8_lossy(&reply).contains("content-encoding: gzip"), expected, "{offer}");
        wait_until_running(&server, 0);
    }
}

#[test]
fn gzip_is_read_whatever_size_its_end_states() {
    let server = start_with(engine(), |config| config.limits.decompressed_bytes = 5000);
    let compressing = server.with("content-encoding", "gzip");
    compressing.write("b", [gzip(b"m v=1 1\nm v=2 2\n"), gzip(b"m v=3 3")].concat()).expect(204);
    compressing.write("b", [gzip(&[b'\n'; 5000]), gzip(b"m v=4 4")].concat()).expect(413);
    let whole = gzip(lines(1, 100).as_bytes());
    compressing.write("b", &whole[..whole.len() / 2]).expect(400);
    assert_eq!(server.points("b"), "1=1 2=2 3=3");
}
