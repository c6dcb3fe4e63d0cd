//! Idle, slow and numerous connections, and requests from other origins.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::thread::sleep;
use std::time::Duration;

use super::fixture::{Client, TOKEN, engine, lines, start, start_with, wait_for};

fn connect(client: &Client) -> TcpStream {
    let socket = TcpStream::connect(client.address).unwrap();
    socket.set_nodelay(true).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    socket
}

/// Sends a request's header, with the full token.
fn begin(socket: &mut TcpStream, path: &str, length: usize) {
    let headers = format!("host: x\r\nauthorization: Token {TOKEN}\r\ncontent-type: application/vnd.flux\r\n");
    socket.write_all(format!("POST {path} HTTP/1.1\r\n{headers}content-length: {length}\r\n\r\n").as_bytes()).unwrap();
}

/// Reads a reply's header, and gives its status.
fn status(socket: &mut TcpStream) -> String {
    let mut header = Vec::new();
    while !header.ends_with(b"\r\n\r\n") {
        let mut byte = [0];
        socket.read_exact(&mut byte).unwrap();
        header.extend(byte);
    }
    String::from_utf8_lossy(&header[9..12]).into()
}

fn write_point(socket: &mut TcpStream) {
    begin(socket, "/write?db=b", 7);
    socket.write_all(b"m v=1 1").unwrap();
    assert_eq!(status(socket), "204");
}

#[track_caller]
fn assert_closes(mut socket: TcpStream) {
    let outcome = socket.read_to_end(&mut Vec::new()).map_err(|error| error.kind());
    assert!(matches!(outcome, Ok(_) | Err(std::io::ErrorKind::ConnectionReset)), "{outcome:?}");
}

#[test]
fn silent_connections_are_closed_sooner_than_idle_ones() {
    let server = start_with(engine(), |config| {
        config.limits.first_request = Duration::from_millis(500);
        config.limits.idle = Duration::from_secs(3);
    });
    let mut agent = connect(&server);
    write_point(&mut agent);
    let (silent, mut halting) = (connect(&server), connect(&server));
    halting.write_all(b"GET /ping HTTP/1.1\r\nhost").unwrap();
    assert_closes(silent);
    assert_closes(halting);
    write_point(&mut agent);
    assert_closes(agent);
}

#[test]
fn connections_without_a_token_make_way_for_others() {
    let server = start_with(engine(), |config| config.limits.connections = 8);
    let mut agent = connect(&server);
    write_point(&mut agent);
    let mut idle: Vec<_> = (0..40).map(|_| connect(&server)).collect();
    server.get("/ping").expect(204);
    write_point(&mut agent);
    assert_closes(idle.remove(0));
}

#[test]
fn idle_agents_make_way_but_a_request_under_way_is_finished() {
    let server = start_with(engine(), |config| config.limits.connections = 8);
    let mut uploading = connect(&server);
    write_point(&mut uploading);
    begin(&mut uploading, "/write?db=b", 7);
    let mut agents = Vec::new();
    for _ in 0..20 {
        agents.push(connect(&server));
        write_point(agents.last_mut().unwrap());
    }
    uploading.write_all(b"m v=1 1").unwrap();
    assert_eq!(status(&mut uploading), "204");
    assert_closes(agents.remove(0));
}

#[test]
fn slow_uploads_hold_up_no_other_write() {
    let server = start_with(engine(), |config| config.limits.writes = 2);
    let mut slow: Vec<_> = (0..6).map(|_| connect(&server)).collect();
    slow.iter_mut().for_each(|socket| begin(socket, "/write?db=b&precision=s", 7));
    sleep(Duration::from_millis(20));
    server.write("b", "m v=9 9").expect(204);
    for (time, socket) in slow.iter_mut().enumerate() {
        write!(socket, "m v=1 {time}").unwrap();
        assert_eq!(status(socket), "204");
    }
    assert_eq!(server.points("b"), "0=1 1=1 2=1 3=1 4=1 5=1 9=9");
}

#[test]
fn a_body_that_trickles_is_given_up() {
    let server = start_with(engine(), |config| config.limits.silence = Duration::from_millis(300));
    let mut socket = connect(&server);
    begin(&mut socket, "/write?db=b", 100_000);
    wait_for(|| socket.write_all(b"\n").is_err());
    assert!(server.get("/metrics").text.contains(r#"{route="/write",status="503"} 1"#));
}

#[test]
fn a_long_reply_outlasts_the_timeouts_only_while_it_is_read() {
    let server = start_with(engine(), |config| config.limits.idle = Duration::from_secs(1));
    server.write("b", lines(100, 100)).expect(204);
    let wide = format!(r#"from(bucket: "b") |> range(start: 0) |> set(key: "k", value: "{}")"#, "x".repeat(5000));
    let mut socket = connect(&server);
    begin(&mut socket, "/api/v2/query", wide.len());
    socket.write_all(wide.as_bytes()).unwrap();
    for _ in 0..8 {
        socket.read_exact(&mut vec![0; 3 << 20]).unwrap();
        sleep(Duration::from_millis(200));
    }
    wait_for(|| server.get("/metrics").text.contains("millrace_connections_open 1\n"));
}

#[test]
fn any_origin_may_call_any_route() {
    let server = start();
    let origin = "https://charts.example";
    let page = Client::anonymous(server.address).with("origin", origin);
    let asking =
        page.with("access-control-request-method", "PATCH").with("access-control-request-headers", "authorization");
    for path in ["/api/v2/query", "/api/v2/buckets/1", "/write", "/prom/b/api/v1/query", "/ping", "/nowhere"] {
        let headers = asking.send("OPTIONS", path, "").expect(204).headers;
        assert_eq!(headers["access-control-allow-origin"], origin);
        assert_eq!(headers["access-control-allow-headers"], "authorization");
        assert!(headers["access-control-allow-methods"].to_str().unwrap().contains("PATCH"));
        assert!(!headers.contains_key("access-control-allow-credentials"));
    }
    let known = page.with_token(TOKEN);
    let replies = [page.flux("buckets()"), known.flux("buckets()"), known.get("/nowhere"), known.get("/api/v2/write")];
    for (reply, status) in replies.into_iter().zip([401, 200, 404, 405]) {
        assert_eq!(reply.expect(status).headers["access-control-allow-origin"], origin);
    }
}
