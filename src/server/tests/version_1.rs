//! Databases and retention policies: `/write`, `/query` and their mappings.

use serde_json::{Value, json};

use super::fixture::{Client, READ_TOKEN, Reply, TOKEN, start};
use crate::engine::bucket_id;

fn create_bucket(client: &Client, name: &str) {
    client.json("POST", "/api/v2/buckets", json!({"name": name})).expect(201);
}

fn map(client: &Client, database: &str, policy: &str, bucket: &str) -> Reply {
    let mapping = json!({"database": database, "retention_policy": policy, "bucketID": bucket_id(bucket), "org": "o"});
    client.json("POST", "/api/v2/dbrps", mapping)
}

/// Each mapping as `database.policy`, with `*` for a default and `~` for a virtual one.
fn listed(client: &Client, filter: &str) -> String {
    let show = |it: &Value| {
        let mark = |key: &str, mark| if it[key] == true { mark } else { "" };
        format!("{}.{}{}{}", it["database"], it["retention_policy"], mark("default", "*"), mark("virtual", "~"))
    };
    let reply = client.get(&format!("/api/v2/dbrps?org=o&{filter}")).expect(200).json();
    reply["content"].as_array().unwrap().iter().map(show).collect::<Vec<_>>().join(" ").replace('"', "")
}

fn write(client: &Client, target: &str, value: i32) -> Reply {
    client.post(&format!("/write?precision=s&db={target}"), format!("m v={value} {value}"))
}

fn influxql(client: &Client, query: &str) -> Reply {
    client.post("/query", form_urlencoded::Serializer::new(String::new()).append_pair("q", query).finish())
}

#[test]
fn a_write_finds_its_bucket_by_name() {
    let server = start();
    create_bucket(&server, "tg/autogen");
    write(&server, "tg", 1).expect(204);
    write(&server, "tg&rp=autogen", 2).expect(204);
    write(&server, "tg&rp=week", 3).expect(204);
    assert_eq!([server.points("tg/autogen"), server.points("tg/week")], ["1=1 2=2", "3=3"]);
    assert_eq!(listed(&server, ""), "demo.autogen*~ tg.autogen~ tg.week~");
    create_bucket(&server, "other");
    assert_eq!(map(&server, "tg", "year", "other").expect(201).json()["default"], false);
    write(&server, "tg", 4).expect(204);
    assert_eq!(server.points("tg/autogen"), "1=1 2=2 4=4");
}

#[test]
fn mappings_steer_writes_and_go_with_their_bucket() {
    let server = start();
    ["a", "b"].into_iter().for_each(|name| create_bucket(&server, name));
    let first = map(&server, "tg", "day", "a").expect(201).json();
    let second = map(&server, "tg", "week", "b").expect(201).json();
    let path = |mapping: &Value| format!("/api/v2/dbrps/{}", mapping["id"].as_str().unwrap());
    assert_eq!(server.get(&path(&first)).expect(200).json()["content"], first);
    assert_eq!(map(&server, "tg", "day", "b").expect(422).json()["code"], "conflict");
    map(&server, "tg", "", "b").expect(400);
    map(&server, "tg", "year", "none").expect(404);
    assert_eq!(listed(&server, "db=tg"), "tg.day* tg.week");
    assert_eq!(listed(&server, &format!("bucketID={}&default=true", bucket_id("b"))), "b.autogen*~");
    write(&server, "tg", 1).expect(204);
    write(&server, "tg&rp=week", 2).expect(204);

    server.json("PATCH", &path(&second), json!({"default": true, "retention_policy": "month"})).expect(200);
    assert_eq!(listed(&server, "db=tg"), "tg.day tg.month*");
    write(&server, "tg", 3).expect(204);
    assert_eq!([server.points("a"), server.points("b")], ["1=1", "2=2 3=3"]);

    server.send("DELETE", &format!("/api/v2/buckets/{}", bucket_id("b")), "").expect(204);
    create_bucket(&server, "b");
    assert_eq!(listed(&server, "db=tg"), "tg.day*");
    server.with_token(READ_TOKEN).send("DELETE", &path(&first), "").expect(403);
    server.send("DELETE", &format!("/api/v2/dbrps/{}", bucket_id("a")), "").expect(400);
    server.send("DELETE", &path(&first), "").expect(204);
    server.get(&path(&first)).expect(404);
}

#[test]
fn databases_are_created_and_shown() {
    let server = start();
    let reply =
        influxql(&server, r#"create database "a \"b;"; CREATE DATABASE tg; CREATE DATABASE tg; SHOW DATABASES;"#);
    let series = json!([{"name": "databases", "columns": ["name"], "values": [["a \"b;"], ["demo"], ["tg"]]}]);
    assert_eq!(reply.expect(200).json()["results"][3], json!({"statement_id": 3, "series": series}));
    let anonymous = Client::anonymous(server.address);
    anonymous.get("/query?q=SHOW+DATABASES").expect(401);
    anonymous.get(&format!("/query?q=SHOW+DATABASES&u=me&p={TOKEN}")).expect(200);
    influxql(&anonymous.with_token(&format!("me:{READ_TOKEN}")), "SHOW DATABASES").expect(200);
    influxql(&server.with_token(READ_TOKEN), "CREATE DATABASE tg").expect(403);

    let kept = "CREATE DATABASE kept WITH DURATION 3d REPLICATION 1 SHARD DURATION 2h NAME short";
    influxql(&server, &format!("{kept}; {kept}")).expect(200);
    influxql(&server, &kept.replace("3d", "4d")).expect(422);
    assert_eq!(listed(&server, "db=kept"), "kept.short*");
    assert!(write(&server, "kept", 1).expect(422).text.contains("beyond retention policy"));

    for query in ["CREATE DATABASE new; SELECT * FROM m", "DROP DATABASE tg", "SHOW MEASUREMENTS"] {
        let error = influxql(&server, query).expect(400).json();
        assert!(error["error"].as_str().unwrap().starts_with("InfluxQL is not supported"), "{error}");
    }
    for query in ["", "CREATE DATABASE", "CREATE DATABASE a-b", "CREATE DATABASE \"a", "CREATE DATABASE a WITH NAME"] {
        influxql(&server, query).expect(400);
    }
    assert_eq!(listed(&server, "db=new"), "");
}

#[test]
fn an_agent_may_create_only_the_database_that_it_writes_and_sees_no_other() {
    let server = start();
    ["tg/autogen", "private"].into_iter().for_each(|name| create_bucket(&server, name));
    map(&server, "alias", "autogen", "private").expect(201);
    let right = json!({"action": "write", "resource": {"type": "buckets", "id": bucket_id("tg/autogen")}});
    let token = server.json("POST", "/api/v2/authorizations", json!({"permissions": [right]})).expect(201).json();
    let agent = server.with_token(token["token"].as_str().unwrap());
    assert_eq!(
        influxql(&agent, "CREATE DATABASE \"tg\"").expect(200).json(),
        json!({"results": [{"statement_id": 0}]})
    );
    write(&agent, "tg", 1).expect(204);
    influxql(&agent, "CREATE DATABASE other").expect(403);
    assert!(!write(&agent, "alias", 1).expect(403).text.contains("private"));
    map(&agent, "alias", "week", "tg/autogen").expect(403);
    assert_eq!(listed(&agent, ""), "");
    assert_eq!(influxql(&agent, "SHOW DATABASES").expect(200).json()["results"][0]["series"][0]["values"], json!([]));
}
