use std::path::Path;

use insta::assert_snapshot;
use serde_json::json;

use super::fixture::{engine, start, wait_for};
use crate::Engine;
use crate::diagnostic::FileId;
use crate::store::BucketOptions;
use crate::tasks::{self, Task, TaskChanges, TaskOptions, TaskRunner};
use crate::testing::webhook::Webhook;
use crate::time::{self, Interval, MINUTE, SECOND};

/// Writes the slot, and the last success before it, in minutes since 1970.
const BEAT: &str = r#"import "array"
import "influxdata/influxdb/tasks"
minutes = (t) => int(v: t) / 60000000000
beat = array.from(rows: [{
    _time: now(), _measurement: "m", _field: "f",
    _value: "${minutes(t: now())}<${minutes(t: tasks.lastSuccess(orTime: 1970-01-01))}",
}]) |> to(bucket: "out")
"#;

const FAILS_AT_MINUTE_2: &str =
    r#"beat |> map(fn: (r) => ({x: if minutes(t: r._time) == 2 then die(msg: "broken") else 1}))"#;

/// A task created at the start of 1970, which writes to an append bucket so that a repeat would show.
struct Trial {
    engine: Engine,
    id: String,
}

impl Trial {
    fn new(options: &str, script: &str) -> Trial {
        Trial::in_folder(None, options, script)
    }

    fn in_folder(folder: Option<&Path>, options: &str, script: &str) -> Trial {
        let engine = engine();
        let append = BucketOptions { append: true, ..BucketOptions::default() };
        engine.store().transact(|transaction| transaction.create_bucket("out", append)).unwrap();
        let mut session = engine.session();
        (session.now, session.folder) = (Some(0), folder.map(Into::into));
        let flux = format!("{script}\noption task = {{name: \"t\", {options}}}");
        let id = tasks::install(&mut session, "t.flux", flux, false).unwrap().id;
        Trial { engine, id }
    }

    fn task(&self) -> Task {
        tasks::load(&self.engine, &self.id).unwrap()
    }

    /// Makes every attempt that is due, and describes each by its slot's minute and its status.
    fn at(&self, now: i64) -> String {
        let runs = std::iter::from_fn(|| TaskRunner::new(&self.engine).step(&self.id, now).unwrap());
        runs.map(|run| format!("{}:{}", run.slot / MINUTE, run.status.name())).collect::<Vec<_>>().join(" ")
    }

    fn written(&self) -> String {
        let results = self.engine.query(r#"from(bucket: "out") |> range(start: 0) |> keep(columns: ["_value"])"#);
        let text: String = results.unwrap().iter().map(ToString::to_string).collect();
        text.split_whitespace().filter(|word| word.contains('<')).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn slots() {
    let next_three = |options: &str| {
        let script = TaskOptions::read(&format!("option task = {{name: \"t\", {options}}}"), FileId::HIDDEN).unwrap();
        let slots = std::iter::successors(time::parse("2024-01-10T10:20:30.5Z"), |slot| script.schedule.after(*slot));
        let slots: Vec<_> = slots.skip(1).take(3).collect();
        for pair in slots.windows(2) {
            assert_eq!(script.schedule.at_or_before(pair[1] - 1), Some(pair[0]), "{options}");
            assert_eq!(script.schedule.at_or_before(pair[1]), Some(pair[1]), "{options}");
        }
        format!("{options}\n  {}\n", slots.into_iter().map(time::format).collect::<Vec<_>>().join(" "))
    };
    let every = ["15m", "1w", "3mo"].map(|period| format!("every: {period}"));
    let cron =
        ["0 2 * * *", "*/20 * * * * *", "0 0 13 * FRI", "0 0 0 1 1 * 2025", "@hourly", "@every 90s", "5/20 * * * *"];
    let cron = cron.map(|pattern| format!("cron: {pattern:?}"));
    assert_snapshot!(every.iter().chain(&cron).map(|options| next_three(options)).collect::<String>());
}

#[test]
fn cron_patterns_mean_what_they_do_in_influxdb() {
    let slots = |pattern: &str| {
        let schedule = tasks::Schedule::cron_with_slots(pattern).unwrap();
        std::iter::successors(Some(0), |slot| schedule.after(*slot)).take(9).collect::<Vec<_>>()
    };
    for (pattern, plainly) in [
        ("@every_second", "@every 1s"),
        ("@every_minute", "@every 1m"),
        ("@every_hour", "@every 1h"),
        ("@midnight", "0 0 * * *"),
        ("@every 1h 30m", "@every 90m"),
        ("0 0 * * 1-6/2", "0 0 * * 2,4,6"),
        ("0 0 0 * * Mon-SAT/3,1", "0 0 * * 1,3,6"),
        ("0 0 0 * * SUN-THURS/2 *", "0 0 * * 0,2,4"),
        ("0 0 * * 1/2", "0 0 * * 2,4,6"),
        ("0 0 * * */2", "0 0 * * 0,2,4,6"),
        ("0 0 * * fri-sun", "0 0 * * 5,6,0"),
        ("0 0 * * 1-1/2", "0 0 * * 1"),
        ("1-6/2 0 * * *", "1,3,5 0 * * *"),
    ] {
        assert_eq!(slots(pattern), slots(plainly), "{pattern}");
    }
}

#[test]
fn other_keys_of_the_option_are_the_scripts_own() {
    let server = start();
    let flux = r#"option task = {"the owner": "me", name: "t", every: 1h, source: "demo"}
        from(bucket: task.source) |> range(start: -task.every)"#;
    let task = server.json("POST", "/api/v2/tasks", json!({"flux": flux})).expect(201).json();
    let path = format!("/api/v2/tasks/{}", task["id"].as_str().unwrap());
    let changed = server.json("PATCH", &path, json!({"every": "2h"})).expect(200).json();
    let option = r#"option task = {name: "t", every: 2h, "the owner": "me", source: "demo"}"#;
    assert!(changed["flux"].as_str().unwrap().starts_with(option), "{changed}");
    server.json("PATCH", &path, json!({"cron": "0 0 30 2 *"})).expect(400);
}

#[test]
fn mistakes_are_refused_at_creation() {
    let engine = engine();
    let refusal = |flux: &str| {
        let mut session = engine.session();
        let error = tasks::install(&mut session, "t.flux", flux.into(), false).unwrap_err();
        format!("{flux}\n  {}\n", tasks::summarize(&error, &session.sources))
    };
    let scripts = [
        "buckets()",
        r#"option task = {every: 1h}"#,
        r#"option task = {name: "t"}"#,
        r#"option task = {name: "t", every: 1h, cron: "* * * * *"}"#,
        r#"option task = {name: "t", every: 500ms}"#,
        r#"option task = {name: "t", every: duration(v: "1h")}"#,
        r#"option task = {name: "t", cron: "61 * * * *"}"#,
        r#"option task = {name: "t", cron: "0 0 31 2 *"}"#,
        r#"option task = {name: "t", cron: "@every 1 30m"}"#,
        r#"option task = {name: "t", every: 1h} buckets() |> limit(m: 1)"#,
    ];
    assert_snapshot!(scripts.map(refusal).concat());
    assert!(tasks::ids(&engine).unwrap().is_empty());
}

#[test]
fn missed_slots_are_caught_up_in_order_and_the_offset_only_delays() {
    let trial = Trial::new("every: 1m, offset: 10s", BEAT);
    assert_eq!(trial.at(MINUTE + 9 * SECOND), "");
    assert_eq!(trial.at(MINUTE + 10 * SECOND), "1:success");
    assert_eq!(trial.at(5 * MINUTE), "2:success 3:success 4:success");
    assert_eq!(trial.written(), "1<0 2<1 3<2 4<3");
}

#[test]
fn a_failure_is_retried_with_backoff_then_recorded_and_writes_nothing() {
    let trial = Trial::new("every: 1m", &format!("{BEAT}{FAILS_AT_MINUTE_2}"));
    assert_eq!(trial.at(3 * MINUTE), "1:success 2:scheduled");
    let first_retry = trial.task().due.unwrap();
    assert_eq!(trial.at(first_retry - 1), "");
    assert_eq!(trial.at(first_retry), "2:scheduled");
    let second_retry = trial.task().due.unwrap();
    assert!(first_retry >= 3 * MINUTE + SECOND && second_retry >= first_retry + 3 * SECOND);
    assert_eq!(trial.at(second_retry), "2:failed 3:success");
    assert_eq!(trial.written(), "1<0 3<1");
    let failed = &tasks::runs(&trial.engine, &trial.id).unwrap()[1];
    assert!(failed.attempts == 3 && failed.error.as_ref().unwrap().contains("broken"), "{failed:?}");
}

#[test]
fn a_task_that_keeps_failing_does_not_fall_behind() {
    let trial = Trial::new("every: 1m, retry: 2", r#"from(bucket: "none") |> range(start: -1m)"#);
    assert_eq!(trial.at(MINUTE), "1:scheduled");
    assert_eq!(trial.at(4 * MINUTE), "1:failed 2:failed 3:failed 4:scheduled");
}

#[test]
fn only_the_latest_slot_posts_an_alert() {
    let (webhook, folder) = (Webhook::start(), tempfile::tempdir().unwrap());
    let library = format!("import \"http\"\npage = (n) => http.post(url: \"{}/${{n}}\")\nsame = (n) => n", webhook.url);
    std::fs::write(folder.path().join("lib.flux"), library).unwrap();
    let trial = |body: &str| {
        let script = format!("import \"http\"\nimport \"./lib\"\n{BEAT}n = minutes(t: now())\n{body}");
        Trial::in_folder(Some(folder.path()), "every: 1m", &script)
    };
    let backfill = |trial: &Trial| {
        TaskRunner::new(&trial.engine).backfill(&trial.task(), Interval { start: 0, stop: MINUTE }, &mut |_| {})
    };
    let bodies = [
        &format!("http.post(url: \"{}/${{n}}\")", webhook.url),
        "lib.page(n)",
        "apply = (f) => f(n) apply(f: lib.page)",
        "beat |> map(fn: (r) => ({status: if minutes(t: r._time) > 400 then lib.page(n) else 0}))",
    ];
    for body in bodies {
        let trial = trial(body);
        assert!(backfill(&trial).unwrap_err().message.contains("posts alerts"), "{body}");
        assert_eq!(trial.at(500 * MINUTE + SECOND), "500:success", "{body}");
        assert_eq!(webhook.take(), "500", "{body}");
    }
    let quiet = trial("lib.same(n)");
    assert_eq!(quiet.at(2 * MINUTE), "1:success 2:success");
    backfill(&quiet).unwrap();
}

#[test]
fn slots_whose_points_have_expired_succeed_and_count_them() {
    let trial = Trial::new("every: 1m", BEAT);
    trial.engine.store().transact(|transaction| transaction.set_retention("out", Some(MINUTE))).unwrap();
    assert_eq!(trial.at(2 * MINUTE), "1:success 2:success");
    let run = trial.task().last_run.unwrap();
    assert!(run.to_string().contains("success: dropped 1 of the 1 points for \"out\""), "{run}");
    assert!(run.log.iter().any(|(_, line)| line.starts_with("warning: dropped 1")));
}

#[test]
fn a_damaged_task_holds_up_no_other_and_can_be_deleted() {
    let trial = Trial::new("every: 1m", BEAT);
    let store = trial.engine.store();
    store.transact(|transaction| transaction.put("task/0bad", b"{")).unwrap();
    let error = TaskRunner::new(&trial.engine).run_due(MINUTE, &mut |_, _| {}).unwrap_err();
    assert!(error.message.contains("task/0bad is damaged"), "{error}");
    assert_eq!(trial.written(), "1<0");
    tasks::delete(&trial.engine, "0bad").unwrap();
    TaskRunner::new(&trial.engine).run_due(2 * MINUTE, &mut |_, _| {}).unwrap();
}

#[test]
fn racing_and_interrupted_runners_do_each_slot_once() {
    let trial = Trial::new("every: 1m", BEAT);
    let interrupted = TaskRunner::new(&trial.engine);
    interrupted.cancel.cancel();
    assert!(interrupted.step(&trial.id, MINUTE).unwrap().is_none());
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| trial.at(20 * MINUTE)))));
    trial.at(20 * MINUTE);
    assert_eq!(trial.written(), (1..=20).map(|slot| format!("{slot}<{}", slot - 1)).collect::<Vec<_>>().join(" "));
}

#[test]
fn a_pause_skips_slots_and_a_backfill_leaves_the_schedule_alone() {
    let trial = Trial::new("every: 1m", &format!("{BEAT}{FAILS_AT_MINUTE_2}"));
    let set_active = |active, now| {
        let mut session = trial.engine.session();
        session.now = Some(now);
        tasks::update(&mut session, &trial.id, "", TaskChanges { active: Some(active), ..TaskChanges::default() })
            .unwrap()
    };
    set_active(false, 0);
    assert_eq!(trial.at(9 * MINUTE), "");
    let task = set_active(true, 9 * MINUTE);
    let backfill = |start, stop| TaskRunner::new(&trial.engine).backfill(&task, Interval { start, stop }, &mut |_| {});
    assert!(backfill(0, 4 * MINUTE).unwrap_err().help.as_ref().unwrap().ends_with("--start 1970-01-01T00:01:00Z"));
    backfill(2 * MINUTE, 4 * MINUTE).unwrap();
    assert_eq!(trial.at(10 * MINUTE), "10:success");
    assert_eq!(trial.written(), "1<0 3<0 4<3 10<0");
}

#[test]
fn the_server_schedules_changes_and_deletes_tasks() {
    let server = start();
    let flux = format!("{BEAT}option task = {{name: \"beat\", every: 1s, retry: 2}} // kept");
    let task = server.json("POST", "/api/v2/tasks", json!({"flux": flux, "org": "any"})).expect(201).json();
    let path = format!("/api/v2/tasks/{}", task["id"].as_str().unwrap());
    wait_for(|| server.get(&path).json()["lastRunStatus"] == "success");
    let changes = json!({"status": "inactive", "name": "\"${x}", "cron": "@yearly", "offset": "-5s"});
    let changed = server.json("PATCH", &path, changes).expect(200).json();
    let option = r#"option task = {name: "\"\${x}", cron: "@yearly", offset: -5s, retry: 2} // kept"#;
    assert_eq!(changed["flux"], format!("{BEAT}{option}"));
    server.json("PATCH", &path, json!({"every": "1h", "cron": "@daily"})).expect(400);
    let run = server.json("POST", &format!("{path}/runs"), json!({"scheduledFor": "1970-01-01T00:07:00Z"})).expect(201);
    let run_path = format!("{path}/runs/{}", run.json()["id"].as_str().unwrap());
    wait_for(|| server.get(&run_path).json()["status"] == "success");
    assert!(server.points("out").starts_with("420=7<0 "));
    server.send("DELETE", &run_path, "").expect(422);
    server.send("DELETE", &path, "").expect(204);
    server.get(&run_path).expect(404);
}
