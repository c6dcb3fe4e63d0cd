//! Tokens from their creation to their revocation, and the tasks that run for them.

use super::*;
use crate::engine::bucket_id;
use crate::server::tests::fixture::wait_for;
use crate::store::Store;

const TASK_RIGHTS: &str = "read buckets alpha, write buckets beta, read tasks, write tasks";

#[test]
fn an_authorization_has_influxdbs_form_and_shows_its_secret_once() {
    let (server, engine) = populated(|_| {});
    let permission =
        json!({"action": "write", "resource": {"type": "buckets", "id": bucket_id("alpha"), "orgID": "1"}});
    let request = json!({"description": "agent", "orgID": "1", "permissions": [permission]});
    let mut created = server.json("POST", "/api/v2/authorizations", request).expect(201).json();
    let secret = std::mem::replace(&mut created["token"], "".into()).as_str().unwrap().to_string();
    let path = created["links"]["self"].as_str().unwrap().to_string();
    assert_eq!(server.get(&path).expect(200).json(), created);
    assert_eq!(
        created["permissions"].to_string().replace(&bucket_id("alpha"), "ID"),
        r#"[{"action":"write","resource":{"type":"buckets","orgID":"0000000000000001","org":"millrace","id":"ID","name":"alpha"}}]"#
    );
    let records = engine.store().snapshot().unwrap().records("").unwrap();
    assert!(
        !records.iter().any(|(key, bytes)| format!("{key}{}", String::from_utf8_lossy(bytes)).contains(&secret[9..]))
    );

    issue(&server, "read buckets");
    let count = |filter: &str| {
        let listed = server.get(&format!("/api/v2/authorizations?{filter}")).expect(200).json();
        listed["authorizations"].as_array().unwrap().len()
    };
    let filters =
        ["", "org=any&user=any", "userID=0000000000000002", "userID=1", &format!("token={secret}"), "token=x"];
    assert_eq!(filters.map(count), [2, 2, 2, 0, 1, 0]);

    created["description"] = "renamed".into();
    assert_eq!(server.json("PATCH", &path, created).expect(200).json()["description"], "renamed");
    server.json("PATCH", &path, json!({"permissions": permissions("write buckets")})).expect(400);
    set_status(&server, &path, "paused").expect(400);
}

#[test]
fn a_permission_is_refused_rather_than_widened() {
    let (server, _) = populated(|_| {});
    for (resource, status) in [
        (json!({"type": "buckets", "id": "0123456789abcdef"}), 404),
        (json!({"type": "buckets", "id": ""}), 404),
        (json!({"type": "buckets", "name": ""}), 400),
        (json!({"type": "tasks", "id": "0123456789abcdef"}), 400),
        (json!({"type": "bucket"}), 400),
        (json!({}), 400),
    ] {
        let permissions = json!([{"action": "read", "resource": resource}]);
        server.json("POST", "/api/v2/authorizations", json!({"permissions": permissions})).expect(status);
    }
    request_token(&server, "delete buckets").expect(400);
    server.post("/api/v2/authorizations", "{}").expect(400);

    let (minter, _) = issue(&server, "read buckets alpha, write buckets beta, write authorizations");
    for greater in ["write buckets alpha", "read buckets beta", "read buckets", "read tasks", "read authorizations"] {
        request_token(&minter, &format!("read buckets alpha, {greater}")).expect(403);
    }
    assert_eq!(issue(&minter, "read buckets alpha").0.points("alpha"), "1=1");
}

#[test]
fn a_token_in_use_stops_and_starts_with_the_call_that_changes_it() {
    let (server, engine) = populated(|_| {});
    let (agent, path) = issue(&server, "write buckets alpha");
    let write = || agent.write("alpha", "m,host=h v=1 1").status;
    assert_eq!(write(), 204);
    set_status(&server, &path, "inactive").expect(200);
    assert_eq!(write(), 401);
    set_status(&server, &path, "active").expect(200);
    assert_eq!(write(), 204);
    // It shares nothing with the server but the files, as a command would.
    let mut apart = Engine::with_resources(engine.resources.clone());
    apart.set_store(Store::open(engine.store().directory().unwrap()));
    tokens::delete(&apart, path.rsplit('/').next().unwrap()).unwrap();
    assert_eq!(write(), 401);
    server.get(&path).expect(404);
    assert!(engine.store().snapshot().unwrap().records("token").unwrap().is_empty());
}

#[test]
fn a_request_that_began_before_a_revocation_cannot_make_a_token_after_it() {
    let (server, engine) = populated(|_| {});
    let (_, path) = issue(&server, "write authorizations");
    let token = tokens::load(&engine, path.rsplit('/').next().unwrap()).unwrap();
    let admitted =
        engine.for_caller(Arc::new(crate::engine::Caller { token: Some(token.id), scope: token.scope.clone() }));
    let successor = |secret| tokens::create(&admitted, secret, token.scope.clone(), TokenChanges::default());
    successor("early").unwrap();
    server.send("DELETE", &path, "").expect(204);
    assert!(successor("late").unwrap_err().message.ends_with("has been revoked"));
}

#[test]
fn a_damaged_token_opens_nothing_and_can_be_deleted() {
    let (server, engine) = populated(|_| {});
    let ((damaged, path), (sound, _)) = (issue(&server, "read buckets"), issue(&server, "read buckets"));
    let key = format!("token/{}", path.rsplit('/').next().unwrap());
    engine.store().transact(|transaction| transaction.put(&key, b"{}")).unwrap();
    damaged.get("/api/v2/buckets").expect(503);
    sound.get("/api/v2/buckets").expect(200);
    let (listed, errors) = tokens::list(&engine).unwrap();
    assert_eq!((listed.len(), errors.len()), (1, 1));
    server.send("DELETE", &path, "").expect(204);
    damaged.get("/api/v2/buckets").expect(401);
}

#[test]
fn a_right_follows_the_name_of_its_bucket_and_metadata_does_not() {
    let (server, _) = populated(|_| {});
    let (agent, _) = issue(&server, "write buckets later");
    // A request of remote write that describes the metric `up`.
    let described = snap::raw::Encoder::new().compress_vec(b"\x1a\x06\x08\x02\x12\x02up").unwrap();
    let metadata = || server.get("/prom/later/api/v1/metadata").expect(200).json()["data"].to_string();
    agent.post("/prom/later/api/v1/write", described).expect(204);
    assert!(metadata().contains("gauge"));
    server.send("DELETE", &format!("/api/v2/buckets/{}", bucket_id("later")), "").expect(204);
    agent.write("later", "m v=2 2").expect(204);
    assert_eq!((server.points("later"), metadata()), ("2=2".into(), "{}".into()));
}

fn copying(from: &str, to: &str) -> String {
    let option = r#"option task = {name: "copy", every: 10000d, retry: 1}"#;
    format!("{option}\nfrom(bucket: {from}) |> range(start: 0) |> to(bucket: {to:?})")
}

/// The path of a new task.
fn create_task(client: &Client, flux: String) -> String {
    let created = client.json("POST", "/api/v2/tasks", json!({"flux": flux})).expect(201).json();
    format!("/api/v2/tasks/{}", created["id"].as_str().unwrap())
}

/// Runs a task as the scheduler would, and gives its error or `success`.
fn run_task(server: &Running, engine: &Engine, path: &str) -> String {
    let id = path.rsplit('/').next().unwrap();
    let number = crate::tasks::request_run(engine, id, crate::time::wall_clock()).unwrap().number;
    wait_for(|| {
        crate::tasks::TaskRunner::new(engine).step(id, crate::time::wall_clock()).unwrap();
        crate::tasks::run(engine, id, number).unwrap().finished.is_some()
    });
    let task = server.get(path).expect(200).json();
    task.get("lastRunError").unwrap_or(&task["lastRunStatus"]).as_str().unwrap().to_string()
}

#[test]
fn a_task_stays_in_its_creators_scope_whoever_edits_it() {
    let (server, engine) = populated(|_| {});
    let (creator, _) = issue(&server, TASK_RIGHTS);
    let task = create_task(&creator, copying("\"alpha\"", "beta"));
    assert_eq!(run_task(&server, &engine, &task), "success");
    for editor in [&creator, &issue_for_all(&server, &engine), &*server] {
        for (edit, refusal) in [
            (json!({"flux": copying("\"classified\"", "beta")}), "may not read \"classified\""),
            (json!({"flux": copying("\"alpha\"", "alpha")}), "may not write \"alpha\""),
            (json!({"flux": copying("task.name", "beta"), "name": "classified"}), "may not read \"classified\""),
        ] {
            editor.json("PATCH", &task, edit).expect(200);
            assert!(run_task(&server, &engine, &task).ends_with(refusal));
        }
    }
}

#[test]
fn a_task_stops_with_any_token_that_wrote_it() {
    let (server, engine) = populated(|_| {});
    let ((creator, created_by), (editor, edited_by)) = (issue(&server, TASK_RIGHTS), issue(&server, TASK_RIGHTS));
    let task = create_task(&creator, copying("\"alpha\"", "beta"));
    editor.json("PATCH", &task, json!({"offset": "1s"})).expect(200);
    server.write("alpha", "m,host=h v=2 2").expect(204);
    for author in [&created_by, &edited_by] {
        set_status(&server, author, "inactive").expect(200);
        assert!(run_task(&server, &engine, &task).ends_with("is inactive"));
        set_status(&server, author, "active").expect(200);
    }
    server.send("DELETE", &created_by, "").expect(204);
    assert!(run_task(&server, &engine, &task).ends_with("has been revoked"));
    assert_eq!(server.points("beta"), "1=1");

    editor.json("PATCH", &task, json!({"flux": copying("\"alpha\"", "beta") + " // taken over"})).expect(200);
    assert_eq!(run_task(&server, &engine, &task), "success");
    assert_eq!(server.points("beta"), "1=1 2=2");
}

#[test]
fn a_stored_token_cannot_steer_a_task_that_reads_files() {
    let (server, engine) = populated(|config| config.allowed.files = true);
    let folder = tempfile::tempdir().unwrap();
    let [own, other] = ["own.csv", "other.csv"].map(|name| folder.path().join(name));
    [&own, &other].iter().for_each(|file| std::fs::write(file, "word\nprivate\n").unwrap());
    let option = format!("option task = {{name: {own:?}, every: 10000d, retry: 1}}");
    let task = create_task(&server, format!("import \"csv\"\n{option}\ncsv.from(file: task.name, mode: \"raw\")"));
    assert_eq!(run_task(&server, &engine, &task), "success");
    let admin = issue_for_all(&server, &engine);
    admin.json("PATCH", &task, json!({"name": other})).expect(403);
    admin.json("PATCH", &task, json!({"name": own, "every": "9000d"})).expect(200);
    assert_eq!(run_task(&server, &engine, &task), "success");
}
