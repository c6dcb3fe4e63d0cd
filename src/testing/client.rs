//! A client for the server. The tests of the binary include this file too.

use std::net::SocketAddr;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

pub(crate) struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub bytes: Vec<u8>,
}

impl Reply {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {}", self.text))
    }

    #[track_caller]
    pub(crate) fn expect(self, status: u16) -> Reply {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }
}

impl std::fmt::Display for Reply {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.status, self.text.replace("\r\n", "\n"))
    }
}

#[derive(Clone)]
pub(crate) struct Client {
    pub address: SocketAddr,
    headers: Vec<(String, String)>,
}

impl Client {
    pub(crate) fn anonymous(address: SocketAddr) -> Client {
        Client { address, headers: Vec::new() }
    }

    pub(crate) fn with(&self, name: &str, value: &str) -> Client {
        let others = self.headers.iter().filter(|(known, _)| known != name).cloned();
        Client { address: self.address, headers: others.chain([(name.into(), value.into())]).collect() }
    }

    pub(crate) fn with_token(&self, token: &str) -> Client {
        self.with("authorization", &format!("Token {token}"))
    }

    pub(crate) fn send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.try_send(method, path, body).unwrap()
    }

    /// Fails if the server breaks the connection off.
    pub(crate) fn try_send(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Result<Reply, ureq::Error> {
        let request = Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let config = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build();
        let (parts, mut body) = config.new_agent().run(request.body(body.as_ref()).unwrap())?.into_parts();
        let bytes = body.with_config().limit(u64::MAX).read_to_vec()?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(Reply { status: parts.status.as_u16(), headers: parts.headers, text, bytes })
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        self.send("GET", path, "")
    }

    pub(crate) fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Reply {
        self.send("POST", path, body)
    }

    pub(crate) fn json(&self, method: &str, path: &str, body: Value) -> Reply {
        self.send(method, path, body.to_string())
    }

    pub(crate) fn write(&self, bucket: &str, lines: impl AsRef<[u8]>) -> Reply {
        self.post(&format!("/api/v2/write?org=any&bucket={bucket}&precision=s"), lines)
    }

    pub(crate) fn flux(&self, script: &str) -> Reply {
        self.with("content-type", "application/vnd.flux").post("/api/v2/query?org=any", script)
    }

    /// Each point of a bucket as `seconds=value`, in the order of their series.
    #[track_caller]
    pub(crate) fn points(&self, bucket: &str) -> String {
        let row = r#"(r) => ({point: "${int(v: r._time) / 1000000000}=${r._value}"})"#;
        let reply = self.flux(&format!("from(bucket: {bucket:?}) |> range(start: 0) |> map(fn: {row})")).expect(200);
        let points = reply.text.lines().filter_map(|line| line.rsplit(',').next().filter(|cell| cell.contains('=')));
        points.collect::<Vec<_>>().join(" ")
    }
}
