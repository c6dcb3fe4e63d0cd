//! Every route, and every way for a script to name a bucket, with every kind of token.
//!
//! The server has the buckets `alpha`, `beta` and `classified`, the view `summary` of `classified`, the mounted
//! bucket `mounted`, the pipe `digest` of `classified`, and the pipe `chooser` of any bucket.
//! Each case lists the holders that it lets through, and all others must be refused.

mod lifecycle;
mod pipe_tokens;
mod routes;
mod scripts;

use std::sync::Arc;

use serde_json::{Value, json};

use super::fixture::{Client, READ_TOKEN, Reply, Running, TOKEN, engine, start_with};
use crate::engine::{Engine, TokenScope};
use crate::pipes;
use crate::provider::Loaded;
use crate::server::Config;
use crate::tokens::{self, TokenChanges};
use crate::views;

/// The holders of stored tokens, and their rights.
const SCOPED: [(&str, &str); 13] = [
    ("read-a", "read buckets alpha"),
    ("write-a", "write buckets alpha"),
    ("read-a-write-b", "read buckets alpha, write buckets beta"),
    ("read-view", "read buckets summary"),
    ("read-mount", "read buckets mounted"),
    ("write-all", "write buckets"),
    ("buckets", "read buckets, write buckets"),
    ("tasks", "read buckets alpha, write buckets beta, read tasks, write tasks"),
    ("read-tasks", "read buckets alpha, write buckets beta, read tasks"),
    ("tokens", "read buckets alpha, read authorizations, write authorizations"),
    ("read-pipe", "read pipes digest"),
    ("read-pipes", "read pipes"),
    ("unserved", "read dashboards, write dashboards"),
];

/// Those who must get 401 wherever a token is needed.
const STRANGERS: [&str; 4] = ["none", "wrong", "revoked", "inactive"];

const ANY_TOKEN: &str = "full read-only all read-a write-a read-a-write-b read-view read-mount write-all buckets tasks \
                         read-tasks tokens read-pipe read-pipes unserved";
const READ_ALL: &str = "full read-only all buckets";
const READ_A: &str = "full read-only all buckets read-a read-a-write-b tasks read-tasks tokens";
const READ_VIEW: &str = "full read-only all buckets read-view";
const READ_MOUNT: &str = "full read-only all buckets read-mount";
const READ_PIPES: &str = "full read-only all buckets read-pipes";
const READ_PIPE: &str = "full read-only all buckets read-pipes read-pipe";
const WRITE_ALL: &str = "full all buckets write-all";
const WRITE_A: &str = "full all buckets write-all write-a";
const WRITE_B: &str = "full all buckets write-all read-a-write-b tasks read-tasks";
const MANAGE: &str = "full all buckets";

fn is_among(holder: &str, holders: &str) -> bool {
    holders.split_whitespace().any(|name| name == holder)
}

/// InfluxDB's permissions for rights such as `read buckets alpha, write tasks`.
fn permissions(rights: &str) -> Value {
    let permission = |right: &str| {
        let words: Vec<&str> = right.split(' ').collect();
        json!({"action": words[0], "resource": {"type": words[1], "name": words.get(2)}})
    };
    rights.split(", ").map(permission).collect()
}

fn request_token(client: &Client, rights: &str) -> Reply {
    client.json("POST", "/api/v2/authorizations", json!({"orgID": "any", "permissions": permissions(rights)}))
}

/// A client with a new token, and the path of its authorization.
fn issue(client: &Client, rights: &str) -> (Client, String) {
    let created = request_token(client, rights).expect(201).json();
    (client.with_token(created["token"].as_str().unwrap()), created["links"]["self"].as_str().unwrap().to_string())
}

fn set_status(client: &Client, path: &str, status: &str) -> Reply {
    client.json("PATCH", path, json!({"status": status}))
}

/// A client with a token such as `millrace token create --all` makes.
fn issue_for_all(server: &Running, engine: &Engine) -> Client {
    let secret = tokens::generate_secret().unwrap();
    tokens::create(engine, &secret, TokenScope::All, TokenChanges::default()).unwrap();
    server.with_token(&secret)
}

/// A server with the module's buckets.
fn populated(configure: impl FnOnce(&mut Config)) -> (Running, Engine) {
    let engine = engine();
    engine.mount("mounted", Arc::new(Loaded(Vec::new())));
    let server = start_with(engine.clone(), configure);
    for bucket in ["alpha", "beta", "classified", "_monitoring"] {
        server.write(bucket, "m,host=h v=1 1").expect(204);
    }
    let doubled = r#"from(bucket: "classified") |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
        |> map(fn: (r) => ({r with _value: r._value * 2.0}))"#;
    views::create(&mut engine.session(), "summary", "summary.flux", doubled).unwrap();
    for (name, bucket) in [("digest", "\"classified\""), ("chooser", "params.bucket")] {
        let script = format!("from(bucket: {bucket}) |> range(start: 0) |> count()");
        pipes::create(&engine.session(), name, name, script, false).unwrap();
    }
    (server, engine)
}

/// A server, and a client for each kind of token.
struct Trial {
    server: Running,
    holders: Vec<(&'static str, Client)>,
    faults: Vec<String>,
}

impl Trial {
    fn new() -> Trial {
        let (server, engine) = populated(|_| {});
        let everything = "read buckets, write buckets, read tasks, write tasks, read authorizations";
        let (revoked, path) = issue(&server, everything);
        revoked.get("/api/v2/buckets").expect(200);
        server.send("DELETE", &path, "").expect(204);
        let (inactive, path) = issue(&server, everything);
        inactive.get("/api/v2/buckets").expect(200);
        set_status(&server, &path, "inactive").expect(200);
        let mut holders = vec![
            ("none", Client::anonymous(server.address)),
            ("wrong", server.with_token(&tokens::generate_secret().unwrap())),
            ("revoked", revoked),
            ("inactive", inactive),
            ("read-only", server.with_token(READ_TOKEN)),
            ("full", server.with_token(TOKEN)),
            ("all", issue_for_all(&server, &engine)),
        ];
        holders.extend(SCOPED.map(|(holder, rights)| (holder, issue(&server, rights).0)));
        Trial { server, holders, faults: Vec::new() }
    }

    fn client(&self, holder: &str) -> &Client {
        &self.holders.iter().find(|(name, _)| *name == holder).unwrap().1
    }

    /// Notes a fault unless the reply has one of the `expected` statuses, and tells only of what the holder may use.
    fn judge(&mut self, holder: &str, request: &str, reply: &Reply, expected: &[u16]) {
        if !expected.contains(&reply.status) {
            self.faults.push(format!("{holder}: {request}: expected {expected:?}, got {reply}"));
        }
        let users = [
            ("alpha", format!("{READ_A} {WRITE_A}")),
            ("beta", format!("{READ_ALL} {WRITE_B}")),
            ("legacy", format!("{READ_ALL} {WRITE_B}")),
            ("classified", READ_ALL.to_string()),
            ("summary", READ_VIEW.to_string()),
            ("mounted", READ_MOUNT.to_string()),
            ("digest", READ_PIPE.to_string()),
            ("chooser", READ_PIPES.to_string()),
        ];
        for (bucket, users) in users {
            if reply.text.contains(bucket) && !request.contains(bucket) && !is_among(holder, &users) {
                self.faults.push(format!("{holder}: {request}: learnt of {bucket} from {reply}"));
            }
        }
    }

    fn conclude(self) {
        assert!(self.faults.is_empty(), "{} faults:\n{}", self.faults.len(), self.faults.join("\n"));
    }
}
