//! Bad files get an error that says where and why.

use insta::assert_snapshot;

use super::{options, read, read_with};

#[test]
fn messages() {
    let csv = |rows: &str| read("a.csv", format!("time,host,v\n2024-01-01,a,1\n2024-01-02,a,2\n{rows}"));
    let json = |rows: &str| read("a.json", format!("{{\"ts\":1,\"v\":1}}\n{rows}"));
    let messages = [
        csv("2024-01-03,7\n"),
        csv("2024-01-03,a,3,4\n"),
        csv("2024-01-03,\"two\nlines\",3\n2024-01-04,a,oops\n"),
        csv("2024-02-30,a,3\n"),
        csv("3024-01-01,a,3\n"),
        csv(",a,3\n"),
        csv("2024-01-03,\"a,3\n"),
        csv("2024-01-03,\"a\"b,3\n"),
        csv("2024-01-03,a,0.5\n2024-01-04,a,9007199254740993\n"),
        read("a.csv", "2024-01-01,1\n2024-01-02,2\n"),
        read("a.csv", "step,v\n1,1.5\n"),
        read("a.csv", "start,end,v\n2024-01-01,2024-01-02,1\n"),
        read("a.csv", "day,v\n13/01/2024,1\n01/14/2024,2\n"),
        read_with("a.csv", "time,host\n2024-01-01,a\n", &options(|it| it.tags.push("hots".into()))),
        json("{\"ts\":2,\"v\":2\n{\"ts\":3}"),
        json("{\"ts\":2,\"v\":tru}"),
        json("{\"ts\":2,\"v\":[1,}"),
        json("{\"ts\":2,\"v\":1,\"v\":2}"),
        json("{ts:2}"),
        json("3"),
        read("a.json", "[{\"ts\":1},"),
        read("a.lp", "m v=1 1\nm v= 2\n"),
        read("a.parquet", "time,v\n"),
        read("a.csv.gz", [0x1f, 0x8b, 8, 0]),
        read("a.xlsx", b"PK\x03\x04...."),
    ];
    assert!(messages.iter().all(|message| message.starts_with("error: ")), "{messages:#?}");
    assert_snapshot!(messages.concat());
}

#[test]
fn files_without_rows_are_empty_buckets() {
    for (name, text) in [("a.csv", ""), ("a.csv", "time,v\n"), ("a.json", "[]"), ("a.ndjson", "\n"), ("a.lp", "")] {
        assert_eq!(read(name, text), "", "{name}");
    }
}
