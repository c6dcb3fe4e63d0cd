//! Every route with every kind of token. A route or a method that has no case here fails the test.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::json;

use super::*;
use crate::engine::{ORGANIZATION_ID, bucket_id};
use crate::server::{Server, Tokens};

/// In place of holders: no token is needed.
const OPEN: &str = "open";
const READ_TASKS: &str = "full all tasks read-tasks";
const WRITE_TASKS: &str = "full all tasks";
const TOKENS: &str = "full all tokens";
const OPERATORS: &str = "full all";

const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

const POINT: &str = "m,host=h v=1 1";
const DELETION: &str = r#"{"start": "2000-01-01T00:00:00Z", "stop": "2001-01-01T00:00:00Z"}"#;
const QUERY: &str = r#"{"query": "buckets()"}"#;
const TASK: &str = r#"{"flux": "option task = {name: \"t\", every: 10000d}\nbuckets()"}"#;
const EDIT: &str = r#"{"flux": "option task = {name: \"edited\", every: 10000d}\nbuckets()"}"#;
const AUTHORIZATION: &str =
    r#"{"permissions": [{"action": "read", "resource": {"type": "buckets", "id": "<#alpha>"}}]}"#;
const GREATER: &str = r#"{"permissions": [{"action": "read", "resource": {"type": "buckets"}}]}"#;
const MAPPING: &str = r#"{"database": "<new>", "retention_policy": "autogen", "bucketID": "<#alpha>"}"#;
const VIEW: &str = r#"{"flux": "from(bucket: \"classified\")"}"#;
const NAMED_VIEW: &str = r#"{"name": "<new>", "flux": "from(bucket: \"classified\") // first"}"#;
const PAUSE: &str = r#"{"status": "inactive"}"#;
/// An empty request of remote write, compressed.
const NO_SAMPLES: &str = "\0";

/// A request, its body, who is let through, and the status that they get. See [`Trial::fill`] for what is in `<>`.
type Case = (&'static str, &'static str, &'static str, u16);

const CASES: &[Case] = &[
    ("GET /ping", "", OPEN, 204),
    ("GET /health", "", OPEN, 200),
    ("GET /ready", "", OPEN, 200),
    ("GET /-/healthy", "", OPEN, 200),
    ("GET /-/ready", "", OPEN, 200),
    ("GET /prom/alpha/-/healthy", "", OPEN, 200),
    ("GET /prom/alpha/-/ready", "", OPEN, 200),
    ("GET /api/v2/setup", "", OPEN, 200),
    ("GET /metrics", "", READ_ALL, 200),
    ("GET /no/such/route", "", ANY_TOKEN, 404),
    ("GET /api/v2/orgs", "", ANY_TOKEN, 200),
    ("GET /api/v2/orgs/<org>", "", ANY_TOKEN, 200),
    ("GET /api/v2/orgs/<org>/secrets", "", ANY_TOKEN, 200),
    ("GET /api/v2/me", "", ANY_TOKEN, 200),
    ("GET /api/v2/users", "", ANY_TOKEN, 200),
    ("GET /api/v2/users/0000000000000002", "", ANY_TOKEN, 200),
    ("GET /api/v2/resources", "", ANY_TOKEN, 200),
    ("POST /api/v2/query", QUERY, ANY_TOKEN, 200),
    // Points.
    ("POST /api/v2/write?bucket=alpha", POINT, WRITE_A, 204),
    ("POST /api/v2/write?bucket=beta", POINT, WRITE_B, 204),
    ("POST /api/v2/write?bucket=<new>", POINT, WRITE_ALL, 204),
    ("POST /api/v2/write?bucket=alpha", "not a point", WRITE_A, 400),
    ("POST /api/v2/write?bucket=<#alpha>", POINT, WRITE_A, 204),
    ("POST /api/v2/write?bucketID=<#alpha>", POINT, WRITE_A, 204),
    ("POST /api/v2/write?bucket=summary", POINT, "", 0),
    ("POST /api/v2/write?bucket=mounted", POINT, "", 0),
    ("POST /write?db=alpha", POINT, WRITE_A, 204),
    ("POST /write?db=alpha&rp=week", POINT, WRITE_ALL, 204),
    ("POST /v0/events?name=<new>", r#"{"v": 1}"#, WRITE_ALL, 202),
    ("POST /v0/events?name=alpha", r#"{"v": 1}"#, WRITE_A, 202),
    ("POST /api/v2/delete?bucket=alpha", DELETION, WRITE_A, 204),
    ("POST /api/v2/delete?bucketID=<#beta>", DELETION, WRITE_B, 204),
    ("POST /api/v2/delete?bucket=clasified", DELETION, WRITE_ALL, 404),
    // Buckets.
    ("GET /api/v2/buckets", "", ANY_TOKEN, 200),
    ("GET /api/v2/buckets?id=<#alpha>", "", READ_A, 200),
    ("GET /api/v2/buckets/<#alpha>", "", READ_A, 200),
    ("GET /api/v2/buckets/<#summary>", "", READ_VIEW, 200),
    ("GET /api/v2/buckets/<#mounted>", "", READ_MOUNT, 200),
    ("POST /api/v2/buckets", r#"{"name": "<new>"}"#, WRITE_ALL, 201),
    ("POST /api/v2/buckets", r#"{"name": "alpha"}"#, WRITE_ALL, 422),
    ("PATCH /api/v2/buckets/<#alpha>", "{}", MANAGE, 200),
    ("DELETE /api/v2/buckets/<#spare>", "", MANAGE, 204),
    ("DELETE /api/v2/buckets/<#classified>", "", MANAGE, 422),
    // InfluxDB 1's databases. `legacy` is mapped to `beta`.
    ("POST /write?db=legacy", POINT, WRITE_B, 204),
    ("GET /query?q=SHOW+DATABASES", "", ANY_TOKEN, 200),
    ("GET /query?q=SELECT+*+FROM+m&db=alpha", "", ANY_TOKEN, 400),
    ("POST /query", "q=CREATE+DATABASE+alpha", WRITE_A, 200),
    ("POST /query", "q=CREATE+DATABASE+legacy", WRITE_B, 200),
    ("POST /query", "q=CREATE+DATABASE+<new>", WRITE_ALL, 200),
    ("POST /query", "q=CREATE+DATABASE+alpha+WITH+DURATION+1d", WRITE_ALL, 422),
    ("GET /api/v2/dbrps", "", ANY_TOKEN, 200),
    ("GET /api/v2/dbrps/<#alpha>", "", READ_A, 200),
    ("GET /api/v2/dbrps/<#mapping>", "", READ_A, 200),
    ("POST /api/v2/dbrps", MAPPING, MANAGE, 201),
    ("PATCH /api/v2/dbrps/<#mapping>", r#"{"retention_policy": "week"}"#, MANAGE, 200),
    ("DELETE /api/v2/dbrps/<#mapping>", "", MANAGE, 204),
    // Views.
    ("GET /v0/views", "", READ_ALL, 200),
    ("GET /v0/views/summary", "", READ_ALL, 200),
    ("GET /v0/views/sumary", "", READ_ALL, 404),
    ("POST /v0/views", NAMED_VIEW, MANAGE, 201),
    ("PUT /v0/views/<spare view>", VIEW, MANAGE, 200),
    ("PATCH /v0/views/summary", r#"{"retention": "forever"}"#, MANAGE, 200),
    ("POST /v0/views/summary/refresh", "", MANAGE, 200),
    ("POST /v0/views/<spare view>/detach", "", MANAGE, 204),
    ("DELETE /v0/views/<spare view>", "", MANAGE, 204),
    // Pipes.
    ("GET /v0/pipes", "", ANY_TOKEN, 200),
    ("GET /v0/pipes/digest.json", "", READ_PIPE, 200),
    ("GET /v0/pipes/digest.parquet", "", READ_PIPE, 200),
    ("GET /v0/pipes/digest.csv?bucket=alpha", "", READ_PIPE, 400),
    ("GET /v0/pipes/chooser.json?bucket=classified", "", READ_ALL, 200),
    ("GET /v0/pipes/digets.json", "", READ_PIPES, 404),
    // Tasks.
    ("GET /api/v2/tasks", "", READ_TASKS, 200),
    ("POST /api/v2/tasks", TASK, WRITE_TASKS, 201),
    ("GET /api/v2/tasks/<task>", "", READ_TASKS, 200),
    ("GET /api/v2/tasks/<task>/labels", "", READ_TASKS, 200),
    ("GET /api/v2/tasks/<task>/logs", "", READ_TASKS, 200),
    ("GET /api/v2/tasks/<task>/runs", "", READ_TASKS, 200),
    ("GET /api/v2/tasks/<task>/runs/1", "", READ_TASKS, 200),
    ("GET /api/v2/tasks/<task>/runs/1/logs", "", READ_TASKS, 200),
    ("POST /api/v2/tasks/<task>/runs", "", WRITE_TASKS, 201),
    ("POST /api/v2/tasks/<task>/runs/1/retry", "", WRITE_TASKS, 200),
    ("DELETE /api/v2/tasks/<task>/runs/1", "", WRITE_TASKS, 422),
    ("PATCH /api/v2/tasks/<task>", EDIT, WRITE_TASKS, 200),
    ("DELETE /api/v2/tasks/<spare task>", "", WRITE_TASKS, 204),
    ("GET /api/v2/tasks/<greater task>", "", OPERATORS, 200),
    ("GET /api/v2/tasks/<greater task>/logs", "", OPERATORS, 200),
    ("GET /api/v2/tasks/<greater task>/runs", "", OPERATORS, 200),
    ("GET /api/v2/tasks/<greater task>/runs/1", "", OPERATORS, 200),
    ("GET /api/v2/tasks/<greater task>/runs/1/logs", "", OPERATORS, 200),
    ("POST /api/v2/tasks/<greater task>/runs", "", OPERATORS, 201),
    ("POST /api/v2/tasks/<greater task>/runs/1/retry", "", OPERATORS, 200),
    ("DELETE /api/v2/tasks/<greater task>/runs/1", "", OPERATORS, 422),
    ("PATCH /api/v2/tasks/<greater task>", EDIT, OPERATORS, 200),
    ("DELETE /api/v2/tasks/<spare greater task>", "", OPERATORS, 204),
    // Tokens.
    ("GET /api/v2/authorizations", "", TOKENS, 200),
    ("POST /api/v2/authorizations", AUTHORIZATION, TOKENS, 201),
    ("POST /api/v2/authorizations", GREATER, OPERATORS, 201),
    ("GET /api/v2/authorizations/<token>", "", TOKENS, 200),
    ("PATCH /api/v2/authorizations/<token>", PAUSE, TOKENS, 200),
    ("DELETE /api/v2/authorizations/<token>", "", TOKENS, 204),
    ("GET /api/v2/authorizations/<greater token>", "", OPERATORS, 200),
    ("PATCH /api/v2/authorizations/<greater token>", "{}", OPERATORS, 200),
    ("DELETE /api/v2/authorizations/<greater token>", "", OPERATORS, 204),
    // Prometheus. Those that read a bucket are in `PROMETHEUS_READS`.
    ("POST /api/v1/write", NO_SAMPLES, WRITE_ALL, 204),
    ("POST /prom/alpha/api/v1/write", NO_SAMPLES, WRITE_A, 204),
    ("GET /prom/summary/api/v1/query?query=v", "", READ_VIEW, 200),
    ("GET /prom/mounted/api/v1/query?query=v", "", READ_MOUNT, 200),
    ("GET /prom/clasified/api/v1/query?query=v", "", READ_ALL, 404),
];

/// The methods and paths, under `api/v1`, that read the bucket.
const PROMETHEUS_READS: [(&str, &str); 8] = [
    ("GET POST", "query?query=sum(rate(v[1m]))"),
    ("GET POST", "query_range?query=v&start=1&end=2&step=1"),
    ("GET POST", "series?match[]=v"),
    ("GET POST", "labels"),
    ("GET", "label/host/values"),
    ("GET", "metadata"),
    ("GET POST", "rules"),
    ("GET", "alerts"),
];

/// The paths under `api/v1` whose answer is the same for every bucket.
const PROMETHEUS_CONSTANTS: [&str; 2] = ["status/buildinfo", "query_exemplars"];

fn cases() -> Vec<(String, &'static str, &'static str, u16)> {
    let mut cases: Vec<_> =
        CASES.iter().map(|&(request, body, holders, status)| (request.to_string(), body, holders, status)).collect();
    for (prefix, readers) in [("/api/v1", READ_ALL), ("/prom/alpha/api/v1", READ_A)] {
        let reads = PROMETHEUS_READS.map(|(methods, path)| (methods, path, readers));
        let constants = PROMETHEUS_CONSTANTS.map(|path| ("GET POST", path, ANY_TOKEN));
        for (methods, path, holders) in reads.into_iter().chain(constants) {
            cases.extend(methods.split(' ').map(|method| (format!("{method} {prefix}/{path}"), "", holders, 200)));
        }
    }
    cases
}

/// The IDs of a task by the holder `tasks` and of one by the full token, each with a run that has ended.
struct StandingTasks {
    lesser: String,
    greater: String,
}

impl Trial {
    fn new_task(&self, holder: &str) -> String {
        let script = if holder == "full" { TASK.replace("buckets()", "buckets() // classified") } else { TASK.into() };
        self.client(holder).post("/api/v2/tasks", script).expect(201).json()["id"].as_str().unwrap().into()
    }

    fn task_with_run(&self, holder: &str) -> String {
        let id = self.new_task(holder);
        self.server.post(&format!("/api/v2/tasks/{id}/runs"), "").expect(201);
        // If the scheduler was quicker, the run has ended all the same.
        self.server.send("DELETE", &format!("/api/v2/tasks/{id}/runs/1"), "");
        id
    }

    /// Replaces each `<thing>` with a name or an ID. What a request may use up is made anew.
    fn fill(&self, text: &str, tasks: &StandingTasks) -> String {
        let Some((before, rest)) = text.split_once('<') else { return text.into() };
        let (thing, after) = rest.split_once('>').unwrap();
        let token = |rights| request_token(&self.server, rights).expect(201).json()["id"].as_str().unwrap().into();
        let filling = match thing {
            "org" => ORGANIZATION_ID.into(),
            "new" => format!("new{}", fastrand::u64(..)),
            "task" => tasks.lesser.clone(),
            "greater task" => tasks.greater.clone(),
            "spare task" => self.new_task("tasks"),
            "spare greater task" => self.new_task("full"),
            "token" => token("read buckets alpha"),
            "greater token" => token("read buckets classified"),
            "#mapping" => {
                let created = self.server.post("/api/v2/dbrps", self.fill(MAPPING, tasks)).expect(201);
                created.json()["id"].as_str().unwrap().into()
            }
            "spare view" => {
                let created = self.server.post("/v0/views", self.fill(NAMED_VIEW, tasks)).expect(201);
                created.json()["name"].as_str().unwrap().into()
            }
            "#spare" => {
                self.server.write("spare", POINT).expect(204);
                bucket_id("spare")
            }
            bucket => bucket_id(bucket.strip_prefix('#').unwrap()),
        };
        format!("{before}{filling}{}", self.fill(after, tasks))
    }
}

#[test]
fn every_route_with_every_kind_of_token() {
    let mut trial = Trial::new();
    let tasks = StandingTasks { lesser: trial.task_with_run("tasks"), greater: trial.task_with_run("full") };
    let legacy = json!({"database": "legacy", "retention_policy": "autogen", "bucketID": bucket_id("beta")});
    trial.server.json("POST", "/api/v2/dbrps", legacy).expect(201);
    for (request, body, holders, status) in cases() {
        // What is asked for by ID is not found by those who may not see it.
        let is_by_id = request.contains("<#") || request.contains("greater") || body.contains("<#");
        let refusals: &[u16] = if is_by_id { &[403, 404] } else { &[403] };
        let mut filled = None;
        for (holder, client) in trial.holders.clone() {
            let (line, content) =
                filled.get_or_insert_with(|| (trial.fill(&request, &tasks), trial.fill(body, &tasks)));
            let (method, path) = line.split_once(' ').unwrap();
            let reply = client.send(method, path, &*content);
            let asked = format!("{line} {content}");
            if holders == OPEN || is_among(holder, holders) {
                trial.judge(holder, &asked, &reply, &[status]);
                filled = None;
            } else if STRANGERS.contains(&holder) {
                trial.judge(holder, &asked, &reply, &[401]);
            } else {
                trial.judge(holder, &asked, &reply, refusals);
            }
        }
    }
    trial.conclude();
}

/// The paths that the server routes, such as `/api/v2/tasks/{id}`. A router tells them only in its debugging text.
fn routed_paths() -> BTreeSet<String> {
    let config = Config::new(Tokens::new(TOKEN, READ_TOKEN).unwrap());
    let server = Server::bind("127.0.0.1:0", engine(), config).unwrap();
    let text = format!("{:?}", crate::server::routes(&server.shared));
    let paths = Regex::new(r#"RouteId\(\d+\): "(/[^"]*)""#).unwrap();
    let paths = paths.captures_iter(&text).map(|found| found[1].to_string());
    paths.filter(|path| !path.contains("__private__axum")).collect()
}

#[test]
fn every_route_has_a_case() {
    let (server, _) = populated(|_| {});
    let (paths, cases, parameter) = (routed_paths(), cases(), Regex::new(r"\{[^}]*\}").unwrap());
    assert!(paths.len() > 40 && paths.contains("/api/v2/tasks/{id}/runs"), "the routes were not found: {paths:?}");
    let mut missing = Vec::new();
    for path in &paths {
        let pattern = Regex::new(&format!(r"^(\w+) {}(\?|$)", parameter.replace_all(path, "[^/?]+"))).unwrap();
        let tried: Vec<_> = cases.iter().filter_map(|case| Some(pattern.captures(&case.0)?[1].to_string())).collect();
        for method in METHODS.into_iter().filter(|method| !tried.iter().any(|it| it == method)) {
            // `/` is listed for the fallback, which has the case of a path that is not found.
            let status = server.send(method, &parameter.replace_all(path, "x"), "").status;
            if status != 405 && (path != "/" || status != 404) {
                missing.push(format!("{method} {path}"));
            }
        }
    }
    assert!(missing.is_empty(), "add these to CASES, with the holders that may use them: {missing:#?}");
}

#[test]
fn a_refusal_does_not_tell_whether_the_bucket_exists() {
    let (server, _) = populated(|_| {});
    let (client, _) = issue(&server, "read buckets alpha, write buckets alpha, write authorizations");
    let replies = |name: &str| {
        let id = bucket_id(name);
        let permission = json!({"action": "read", "resource": {"type": "buckets", "id": id}});
        let replies = [
            client.write(name, POINT),
            client.write(&id, POINT),
            client.post(&format!("/api/v2/write?bucketID={id}"), POINT),
            client.post(&format!("/write?db={name}"), POINT),
            client.post(&format!("/v0/events?name={name}"), "{}"),
            client.post(&format!("/api/v2/delete?bucket={name}"), DELETION),
            client.get(&format!("/api/v2/buckets?name={name}")),
            client.get(&format!("/api/v2/buckets?name={name}&org=any")),
            client.get(&format!("/api/v2/buckets/{id}")),
            client.send("PATCH", &format!("/api/v2/buckets/{id}"), "{}"),
            client.send("DELETE", &format!("/api/v2/buckets/{id}"), ""),
            client.json("POST", "/api/v2/buckets", json!({"name": name})),
            client.json("POST", "/api/v2/authorizations", json!({"permissions": [permission]})),
            client.post("/query", format!("q=CREATE+DATABASE+{name}")),
            client.get(&format!("/api/v2/dbrps/{id}")),
            client.get(&format!("/api/v2/dbrps?db={name}")),
            client.json("POST", "/api/v2/dbrps", json!({"database": "d", "retention_policy": "p", "bucketID": id})),
            client.get(&format!("/prom/{name}/api/v1/labels")),
            client.flux(&format!("from(bucket: {name:?}) |> range(start: 0)")),
            client.flux(&format!("from(bucketID: {id:?}) |> range(start: 0)")),
            client.flux(&format!("from(bucket: \"alpha\") |> range(start: 0) |> to(bucket: {name:?})")),
        ];
        replies.map(|reply| reply.to_string().replace(&id, "ID").replace(name, "NAME"))
    };
    for existing in ["classified", "summary", "mounted", "demo"] {
        assert_eq!(replies(existing), replies("nonexistent"));
    }
}
