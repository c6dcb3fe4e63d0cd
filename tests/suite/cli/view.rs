//! `view show`, `view update` and `view create --replace`.
#![cfg(unix)]

use std::time::Duration;

use super::pipe::session;
use super::serve::Process;
use super::{command, transcript};

fn mapped(bucket: &str, value: &str) -> String {
    let all = format!("from(bucket: {bucket:?}) |> range(start: v.timeRangeStart, stop: v.timeRangeStop)");
    format!("{all}\n    |> map(fn: (r) => ({{r with _value: {value}}}))\n")
}

#[test]
fn a_view_is_shown_replaced_and_given_a_period() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("points.lp"), "m,host=h x=2i 1\nm,host=h x=3i 4102444800000000000").unwrap();
    let steps = [
        ("write --bucket b points.lp", ""),
        ("view create v - --replace", &*mapped("b", "r._value")),
        ("view create next - --retention 7d", &mapped("v", "12 / r._value")),
        ("view create v -", &mapped("b", "r._value * 2")),
        ("view create v - --replace", &mapped("b", "int(v: r.host)")),
        ("view create v - --replace", &mapped("b", "r._value * 2")),
        ("bucket export v", ""),
        ("bucket export next", ""),
        ("view create v - --replace --retention 30d", &mapped("b", "r._value - 3")),
        ("view show v", ""),
        ("view update next --retention forever", ""),
        ("view update b --retention 1d", ""),
        ("view show nxt", ""),
        ("view list --format csv", ""),
    ];
    insta::assert_snapshot!(session(folder.path(), &steps));
}

#[test]
fn a_killed_replacement_shows_the_old_rows_until_a_refresh_completes_it() {
    const POINTS: i64 = 20_000;
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &str, input: &str| transcript(folder.path(), &Vec::from_iter(arguments.split(' ')), input);
    let lines = (0..POINTS).map(|at| format!("m,host=h{} x=1i {at}\n", at % 5));
    std::fs::write(folder.path().join("points.lp"), String::from_iter(lines)).unwrap();
    run("write --bucket b points.lp", "");
    run("view create v -", &mapped("b", "r._value"));
    run("view create next -", &mapped("v", "r._value"));
    let totals = r#"total = (bucket) => from(bucket) |> group() |> sum() |> keep(columns: ["_value"])
        union(tables: [total(bucket: "v"), total(bucket: "next")])"#;
    let shows = |factor: i64| run("run - --format csv", totals) == format!("_value\n{0}\n{0}\n", factor * POINTS);
    let (mut current, mut interrupted) = (1, 0);
    // Each kill comes later than the one before, until one comes too late.
    for factor in 2.. {
        std::fs::write(folder.path().join("new.flux"), mapped("b", &format!("r._value * {factor}"))).unwrap();
        let arguments = ["view", "create", "v", "new.flux", "--replace", "--memory-limit", "8MB"];
        let process = Process(command(folder.path(), &arguments).spawn().unwrap());
        std::thread::sleep(Duration::from_secs_f64(0.005 * 1.5_f64.powi(factor as i32)));
        drop(process);
        if shows(factor) {
            break;
        }
        assert!(shows(current));
        if run("view show v", "").contains("// replacement: pending") {
            interrupted += 1;
            assert_eq!(run("view refresh", ""), "");
            assert!(shows(factor));
            current = factor;
        }
        assert!(factor < 20, "no replacement was completed");
    }
    assert!(interrupted > 0);
}
