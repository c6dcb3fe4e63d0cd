//! `write` and `bucket`, through the binary.

use std::process::Command;

use insta::assert_snapshot;

/// Runs command lines, with `␣` for a space inside an argument, in a folder that has `files` and a store.
fn transcript(files: &[(&str, &str)], commands: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    let run = |line: &&str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_millrace"));
        let output = command
            .current_dir(&folder)
            .env("MILLRACE_DATA", "store")
            .args(line.split(' ').map(|it| it.replace('␣', " ")))
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let status = output.status.code().filter(|&code| code != 0).map(|code| format!("[status {code}]\n"));
        format!("$ millrace {line}\n{text}{}", status.unwrap_or_default())
    };
    commands.iter().map(run).collect()
}

const POINTS: &str = "cpu,host=a\\ 1 load=0.5,cores=4i,bytes=7u,up=true,note=\"a \\\"b\\\"\" 1000000000\n\
                      cpu load=1 2000000000\ncpu,host=b load=2 3000000000\n";

#[test]
fn an_export_comes_back_the_same() {
    let export = |before: &[&str]| {
        let commands = [&["write --bucket b in.lp"], before].concat();
        transcript(&[("in.lp", POINTS)], &commands).rsplit_once("$ ").unwrap().1.split_once('\n').unwrap().1.to_string()
    };
    let direct = export(&["bucket export b"]);
    assert_snapshot!(direct);
    for file in ["out.lp", "out.parquet"] {
        let (out, back) = (format!("bucket export b -o {file}"), format!("write --bucket copy {file}"));
        assert_eq!(export(&[&out, &back, "bucket export copy"]), direct, "{file}");
    }
}

#[test]
fn line_protocol_refuses_what_parquet_holds() {
    assert_snapshot!(transcript(
        &[("in.csv", "_time,_measurement,_field,_value\n2024-01-01T00:00:00Z,m,x,+Inf\n")],
        &[
            "write --bucket b in.csv",
            "bucket export b",
            "bucket export b -o out.parquet",
            "write --bucket c out.parquet",
            "bucket export c --format csv"
        ],
    ));
}

#[test]
fn rows_that_would_overwrite_each_other_are_refused() {
    let hits =
        "time,page,port,ms\n2024-01-01T00:00:00Z,/,80,5\n2024-01-01T00:00:01Z,/,80,6\n2024-01-01T00:00:00Z,/,443,7\n";
    assert_snapshot!(transcript(
        &[("hits.csv", hits), ("in.lp", POINTS)],
        &[
            "write --bucket plain in.lp hits.csv",
            "bucket export plain",
            "write --bucket plain hits.csv --tag port",
            "write --bucket plain hits.csv --append",
            "write --bucket log hits.csv --append",
            "write --bucket log hits.csv",
            "bucket export log --end 2024-01-01T00:00:01Z",
        ],
    ));
}

#[test]
fn an_influxdb_export_names_the_options_that_it_needs() {
    let export = "# DDL\nCREATE DATABASE a WITH NAME autogen\n# DML\n# CONTEXT-DATABASE:a\nm x=1i 1\nm x=2.5 2\n\
                  # CONTEXT-DATABASE:z\nm x=3 1\n";
    assert_snapshot!(transcript(
        &[("in.lp", export)],
        &[
            "write --bucket b in.lp",
            "write --bucket b in.lp --database a",
            "write --bucket b in.lp --database a --field-type x=int",
            "write --bucket b in.lp --database a --field-type m.x=float",
            "bucket export b",
        ],
    ));
}

#[test]
fn a_field_that_changes_its_type_is_imported_and_exported_whole() {
    let lines = "m x=2.5 2000000000000000\nm x=1i 1\n";
    let found = transcript(&[("in.lp", lines)], &["write --bucket b in.lp", "bucket export b", "describe --bucket b"]);
    assert!(found.contains("wrote 2 points") && found.contains(lines) && found.contains("x: int or float"), "{found}");
}

#[test]
fn a_field_of_numbers_and_words_is_split_as_advised() {
    let history = "entity_id,state,last_changed\nhall,20.5,2024-05-13T10:00:00Z\nfan,on,2024-05-13T10:00:00Z\n";
    let commands = ["write --bucket b in.csv", "write --bucket b in.csv --split-field state", "bucket export b"];
    let found = transcript(&[("in.csv", history)], &commands);
    for part in ["give --split-field FIELD", "entity_id=hall state=20.5 ", "entity_id=fan state_string=\"on\" "] {
        assert!(found.contains(part), "{found}");
    }
}

#[test]
fn an_import_that_fails_late_leaves_nothing() {
    let many: String = (0..100_000).map(|time| format!("m x=1 {time}\n")).collect();
    let commands = ["write --bucket b --memory-limit 24MB a.lp b.lp", "bucket list --format csv"];
    assert_snapshot!(transcript(&[("a.lp", &many), ("b.lp", "m x=")], &commands));
}

#[test]
fn buckets_are_created_changed_and_deleted() {
    assert_snapshot!(transcript(
        &[("in.lp", POINTS)],
        &[
            "write in.lp",
            "write --bucket b=in.lp in.lp",
            "bucket create log --append --retention 30",
            "bucket create log --append --retention 30d",
            "bucket create log",
            "write --bucket log in.lp",
            "write --bucket b in.lp",
            "bucket list --format csv",
            "bucket update log --retention forever",
            "bucket delete b --where _field!=load",
            "bucket delete b --start 2 --end 3",
            "bucket export b",
            "bucket delete c",
            "bucket delete b",
            "bucket list --format csv",
        ],
    ));
}

#[test]
fn a_delete_takes_only_the_series_that_its_test_means() {
    let left = |test: &str| {
        let commands = ["write --bucket b in.lp", &format!("bucket delete b --where {test}"), "bucket export b"];
        let text = transcript(&[("in.lp", "m,t=7 f=1 1\nm,t=8 f=2 1")], &commands);
        (
            text.contains("1 series matched"),
            text.contains("[status"),
            text.rsplit_once("export b\n").unwrap().1.to_string(),
        )
    };
    for test in ["t!=7", "t␣!=␣7", "t!=\"7\"", "t='8'", "t=8␣AND␣_field=f"] {
        assert_eq!(left(test), (true, false, "m,t=7 f=1 1\n".into()), "{test}");
    }
    for test in ["_value!=1", "_time!=1", "_start!=1", "_stop!=1", "t==7", "t=~7", "t!~7", "T!=7", "t!=", "␣"] {
        assert_eq!(left(test), (false, true, "m,t=7 f=1 1\nm,t=8 f=2 1\n".into()), "{test}");
    }
}

#[test]
fn an_import_drops_and_counts_expired_points() {
    let files = [("points.lp", "m f=1 1\nm f=2 2\nm f=3\n")];
    let output =
        transcript(&files, &["bucket create b --retention 1d", "write --bucket b points.lp", "bucket export b"]);
    for expected in ["wrote 1 point to", "dropped 2 of the 3 points for \"b\": points beyond retention", "\nm f=3 "] {
        assert!(output.contains(expected) && !output.contains("[status"), "{output}");
    }
}

#[test]
fn a_retention_period_shorter_than_the_windows_of_a_view_is_refused() {
    let daily = r#"from(bucket: "raw") |> range(start: v.timeRangeStart, stop: v.timeRangeStop)
        |> aggregateWindow(every: 1d, fn: sum, createEmpty: false)"#;
    let commands = [
        "bucket create raw",
        "view create daily daily.flux",
        "bucket update raw --retention 12h",
        "bucket update daily --retention 30d",
        "bucket list --format csv",
        "view list --format csv",
    ];
    let output = transcript(&[("daily.flux", daily)], &commands);
    assert!(output.contains("error: the view \"daily\" has windows of 1d"), "{output}");
    assert_eq!(output.matches("[status 1]").count(), 1, "{output}");
    assert!(
        ["raw,plain,forever", "daily,view,4w2d", "daily,raw,true"].iter().all(|it| output.contains(it)),
        "{output}"
    );
}

#[test]
fn a_large_import_lets_others_write_and_is_all_or_nothing_when_killed() {
    const POINTS: usize = 400_000;
    let folder = tempfile::tempdir().unwrap();
    let many: String = (0..POINTS).map(|n| format!("m,host={} x={n} {}\n", n % 10, n / 10)).collect();
    std::fs::write(folder.path().join("many.lp"), many).unwrap();
    std::fs::write(folder.path().join("one.lp"), "m x=1 1").unwrap();
    let command = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_millrace"));
        command.current_dir(&folder).env("MILLRACE_DATA", "store").args(arguments);
        command
    };
    let mut import = command(&["write", "--bucket", "b", "--memory-limit", "24MB", "many.lp"]).spawn().unwrap();
    // The file appears when the import starts to store blocks.
    let lock = folder.path().join("store/pending.lock");
    while !lock.exists() && import.try_wait().unwrap().is_none() {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    assert!(lock.exists() && command(&["write", "--bucket", "other", "one.lp"]).output().unwrap().status.success());
    import.kill().unwrap();
    import.wait().unwrap();
    let script = r#"from(bucket: "b") |> range(start: 0) |> group() |> count()"#;
    let output = command(&["run", "--format", "csv", "-e", script]).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(text.contains("could not find bucket \"b\"") || text.contains(&POINTS.to_string()), "{text}");
    assert_eq!(command(&["bucket", "export", "other"]).output().unwrap().stdout, b"m x=1 1\n");
}
