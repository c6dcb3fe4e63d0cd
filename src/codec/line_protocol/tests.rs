//! Text in, points out.

use insta::assert_snapshot;

use crate::codec::line_protocol::line::MAX_STRING_BYTES;
use crate::codec::line_protocol::{ParseOptions, parse, parse_request};
use crate::context::{Cancel, Context, Resources};
use crate::frame::{Cell, Type};
use crate::points::{Batch, Repeats};
use crate::testing::points::{batch, context, describe};

fn points_in(text: &[u8], options: &ParseOptions, context: &Context) -> String {
    match parse(text, options, context).and_then(|batch| batch.into_frames(Repeats::LastWins)) {
        Ok(frames) => describe(&frames).join("\n"),
        Err(error) => format!("{error}{}", error.help.as_ref().map_or(String::new(), |help| format!(" ({help})"))),
    }
}

fn points(text: &str) -> String {
    points_in(text.as_bytes(), &ParseOptions { now: 77, ..ParseOptions::default() }, &context())
}

#[test]
fn reads_every_type_and_escape() {
    assert_snapshot!(points(concat!(
        "m f=1,g=-.5e+01,i=-9223372036854775808i,u=18446744073709551615u,t=T,n=false -9223372036854775806\n",
        "  # a comment\n\n",
        r#"a\ b\,c=d,z=1,k\ \=\,=v\ \=\,\x f\ \=\"="q\"\\\n, =é"   5  "#,
        "\nlines s=\"one\n# two\"",
    )));
}

#[test]
fn merges_points_whatever_the_order_of_tags() {
    assert_eq!(points("m,b=2,a=1 x=1,y=2 5\nm,a=1,b=2 x=3 5"), points("m,a=1,b=2 x=3,y=2 5"));
}

#[test]
fn accepts_windows_text() {
    assert_eq!(points("\u{feff}m x=1 5\r\nm y=2i\r\n\r\nm z=\"a\"\r\n"), points("m x=1 5\nm y=2i\nm z=\"a\""));
}

#[test]
fn scales_times_by_the_precision() {
    let options = ParseOptions { precision: 1000, now: 7999, database: None };
    assert_snapshot!(points_in(b"m x=1 -5\nm x=2", &options, &context()), @r"
    _field=x, _measurement=m: -5000 Float(1.0)
    _field=x, _measurement=m: 7000 Float(2.0)
    ");
}

#[test]
fn names_the_place_of_each_mistake() {
    let lines = [
        "m",
        "m,a x=1",
        "m,a= x=1",
        "m,=b x=1",
        "m,a=b=c x=1",
        "m,a=1, x=1",
        "m,a=1,a=2 x=1",
        "m,time=1 x=1",
        "m,_field=1 x=1",
        ",a=1 x=1",
        "m ",
        "m x",
        "m =1",
        "m x=",
        "m x=1,",
        "é x=NaN",
        "m x=-inf",
        "m x=+1",
        "m x=1e999",
        "m x=1.5i",
        "m x=-1u",
        "m x=9223372036854775808i",
        "m x=yes",
        "m x=\"a",
        "m x=\"a\"b",
        "m x=1 1.5",
        "m x=1 -",
        "m x=1 5 6",
        "m x=1 9223372036854775807",
        "m x=1 99999999999999999999999",
        "m x=1i",
    ];
    let mut report: Vec<String> = lines.iter().map(|line| points(&format!("m x=0 1\n{line}\n"))).collect();
    report.push(points(&format!("m,a={} x=1", "b".repeat(70_000))).replace("bb", ""));
    report.push(points(&format!("m x=\"{}\"", "b".repeat(MAX_STRING_BYTES + 1))).replace("bb", ""));
    report.push(points_in(b"m x=\"caf\xe9\"", &ParseOptions::default(), &context()));
    assert_snapshot!(report.join("\n"));
}

#[test]
fn reads_one_database_of_an_export() {
    let export = b"# INFLUXDB EXPORT: 1677-09-21T00:12:43Z - 2262-04-11T23:47:16Z\n# DDL\n\
        CREATE DATABASE home WITH NAME autogen\nCREATE RETENTION POLICY hourly ON work DURATION 0s\n# DML\n\
        # CONTEXT-DATABASE:home\n# CONTEXT-RETENTION-POLICY:autogen\n# writing tsm data\nm x=1 1\n\
        # CONTEXT-DATABASE:work\n# CONTEXT-RETENTION-POLICY:autogen\nm x=2 1\n\
        # CONTEXT-DATABASE:work\n# CONTEXT-RETENTION-POLICY:hourly\nm x=3 1\n\
        # CONTEXT-DATABASE:home\n# CONTEXT-RETENTION-POLICY:autogen\n# writing wal data\nm x=4 2\n";
    let read = |database: Option<&str>| {
        points_in(export, &ParseOptions { database: database.map(Into::into), ..ParseOptions::default() }, &context())
    };
    assert_snapshot!([None, Some("home"), Some("work"), Some("work/hourly"), Some("play")].map(read).join("\n\n"));
}

#[test]
fn casts_only_what_the_type_can_hold() {
    let cast = |lines, ty| batch(lines).cast(|_| Some(ty)).and_then(|it| it.into_frames(Repeats::Keep));
    let floats = cast("m x=1i 1\nm x=2.5 2\nm x=\"3\" 3\nm x=t 4", Type::Float).unwrap();
    assert_eq!(describe(&floats).join("\n"), points("m x=1 1\nm x=2.5 2\nm x=3 3\nm x=1 4"));
    assert!(cast("m x=2.5 1", Type::Int).is_err());
    assert!(cast("m x=9007199254740993i 1", Type::Float).is_err());
}

#[test]
fn keys_hold_any_text() {
    let (mut batch, odd) = (Batch::default(), "a\\,= \n\\");
    let series = batch.series(odd, &mut [("z", ""), (odd, odd)], odd, Type::Float).unwrap();
    batch.push(series, 1, Cell::Null);
    let expected = format!("_field={odd}, _measurement={odd}, {odd}={odd}: 1 Null");
    assert_eq!(describe(&batch.into_frames(Repeats::Keep).unwrap()), [expected]);
}

/// Damaged text gives points or an error, and the same ones however it is cut up for threads.
#[test]
fn threads_do_not_change_the_outcome() {
    let mut resources = Resources::new(3).unwrap();
    resources.frame_rows = 1;
    let (cut, mut random) = (Context::new(resources, Cancel::default()), fastrand::Rng::with_seed(1));
    let lines = ["m,b=é,a=1 x=1,y=2i 1700000000123456789\n", "n s=\"a\nm x=9 9\n\\\"\" 3\n", "m\\ ,a=\\, x=2\n", "#\n"];
    let (options, mut parsed) = (ParseOptions::default(), 0);
    for _ in 0..1500 {
        let mut text: Vec<char> = (0..8).flat_map(|_| random.choice(lines).unwrap().chars()).collect();
        for _ in 0..random.usize(0..3) {
            let at = random.usize(..text.len());
            text[at] = random.choice("\\\", =\n\r-é1i".chars().collect::<Vec<_>>()).unwrap();
        }
        let text: String = text[..text.len() - random.usize(0..4)].iter().collect();
        let whole = points_in(text.as_bytes(), &options, &context());
        assert_eq!(whole, points_in(text.as_bytes(), &options, &cut), "{text:?}");
        parsed += usize::from(whole.starts_with("_field"));
    }
    assert!(parsed > 300);
}

#[test]
fn series_are_numbered_by_first_appearance_in_any_order() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..200 {
        let (mut batch, mut seen, mut host) = (Batch::default(), Vec::new(), 0);
        let (fields, moves) = (random.usize(1..30), random.usize(2..50));
        for _ in 0..150 {
            if random.usize(..moves) == 0 {
                host = random.usize(..host + 3);
            }
            let key = (host.to_string(), random.usize(..fields).to_string(), [Type::Int, Type::Str][random.usize(..2)]);
            let number = batch.series("m", &mut [("host", &key.0)], &key.1, key.2).unwrap();
            if !seen.contains(&key) {
                seen.push(key.clone());
            }
            assert_eq!(seen[number as usize], key);
        }
        assert_eq!(batch.keys().len(), seen.len());
    }
}

#[test]
fn values_read_the_same_in_the_middle_of_a_text_and_at_its_end() {
    let values = "0i 7i 007i -7i 12345678i 1234567890123456i 9223372036854775807i 9223372036854775808i \
        99999999999999999999i -9223372036854775808i i 1ii 1i2 1.5i 1u 0 01 -0 1.5 .5 5. 1e3 1.2.3 - 1-";
    for value in values.split_whitespace() {
        let first_point = |rest: &str| {
            let parsed = parse(format!("m x={value}{rest}").as_bytes(), &ParseOptions::default(), &context());
            parsed.ok().map(|batch| format!("{:?}", batch.iter().next().unwrap().2))
        };
        let expected = match value.split_at(value.len() - 1) {
            (digits, "i") => digits.parse().ok().map(Cell::Int),
            (digits, "u") => digits.parse().ok().map(Cell::UInt),
            _ => value.parse().ok().map(Cell::Float),
        };
        for rest in ["", " 1", ",y=1 1767225600000000000\n# more than a word of text", "\r\n# more than a word of text"]
        {
            assert_eq!(first_point(rest), expected.map(|cell| format!("{cell:?}")), "{value}{rest}");
        }
    }
}

#[test]
fn a_stream_gives_the_same_wherever_its_windows_end() {
    let lines: String = (0..40).map(|n| format!("m,t=é{n} s=\"a\nm x=1\n\\\"{n}\",x={n} {n}\n")).collect();
    let export = format!("\u{feff}# CONTEXT-DATABASE:a\n{lines}# CONTEXT-DATABASE:b\nm y=1 1\n# CONTEXT-DATABASE:a\n");
    let options = ParseOptions { database: Some("a".into()), ..ParseOptions::default() };
    let shown = |parsed: crate::Result<Batch>| match parsed {
        Ok(batch) => describe(&batch.into_frames(Repeats::Keep).unwrap()),
        Err(error) => vec![error.message.clone()],
    };
    for ending in ["m z=1 1", "m z=oops 1\nm z=1 1\n", "m z=\"open\nm z=1 1\n"] {
        let text = export.clone() + ending;
        let expected = shown(parse(text.as_bytes(), &options, &context()));
        assert!(expected.len() == 81 || expected[0].contains("line 125, column 5"), "{expected:?}");
        for window in 1..100 {
            let mut resources = context().resources().clone();
            resources.working_limit = Some(64 * window);
            let (context, mut all) = (crate::context::Context::new(resources, Default::default()), Batch::default());
            let parsed = super::parse_stream(&mut text.as_bytes(), &options, &context, &mut |batch| {
                all.append(batch);
                Ok(())
            });
            assert_eq!(shown(parsed.map(|()| all)), expected);
        }
    }
}

#[test]
fn reads_the_odd_lines_that_influxdb_keeps() {
    for (odd, plain) in [
        (r#"m s="{"a":1,"b": "c"}",t=2"#, r#"m s="{\"a\":1,\"b\": \"c\"}",t=2"#),
        (r#"m s="a "b" c""#, r#"m s="a \"b\" c""#),
        (r#"m s="a""b""#, r#"m s="a\"\"b""#),
        ("m s=\"{\n\"a\":\n1}\"", "m s=\"{\n\\\"a\\\":\n1}\""),
        ("m,t==a v=1", r"m,t=\=a v=1"),
        ("m,_start=a,_stop=b,_time=c,_value=d v=1", "m,_start_=a,_stop_=b,_time_=c,_value_=d v=1"),
    ] {
        assert!(points(odd).contains("_measurement=m"), "{}", points(odd));
        assert_eq!(points(odd), points(plain));
    }
    let broken_names = "m\\\nn,t\\\nu=a\\\nb f\\\ng=1 5\n";
    assert_eq!(points(broken_names), "_field=f\\\ng, _measurement=m\\\nn, t\\\nu=a\\\nb: 5 Float(1.0)");
    for window in 1..40 {
        let mut resources = context().resources().clone();
        resources.working_limit = Some(64 * window);
        let (context, mut count) = (Context::new(resources, Cancel::default()), 0);
        let take = &mut |batch: Batch| {
            count += batch.len();
            Ok(())
        };
        super::parse_stream(&mut broken_names.repeat(9).as_bytes(), &ParseOptions::default(), &context, take).unwrap();
        assert_eq!(count, 9);
    }
}

/// A request gives the points of its good lines, whatever lies between them and however it is cut up for threads.
#[test]
fn a_faulty_line_of_a_request_costs_only_itself() {
    let good = ["m,a=1 x=1,y=2i", "m s=\"a\nm x=9 9\n\"", "m s=\"{\"a\":1}\"", "m,a=b\\\nc x=2"];
    let faulty = [
        "m",
        "m,a= x=1",
        "m,a=\"b x=",
        "m x=\"text\",z=oops",
        "m x=1 soon",
        "m x=1\\",
        "m s=\"never closed",
        "m s=\"a\"b",
        "m x=NaN,s=\"a\ninner x=1 1\n\"",
        "m s=\"a\ninner x=1 1\n\" soon",
        "m,a=\\\ninner,b= x=1",
    ];
    let mut resources = Resources::new(3).unwrap();
    resources.frame_rows = 1;
    let (cut, mut random) = (Context::new(resources, Cancel::default()), fastrand::Rng::with_seed(1));
    for _ in 0..300 {
        let (mut text, mut kept, mut count) = (String::new(), String::new(), 0);
        for time in 0..8 {
            let line = format!("{} {time}\n", random.choice(good).unwrap());
            text += &line;
            kept += &line;
            if random.bool() {
                text += &format!("{}\nm,a=1 x=0,s=\"b\" {}\n", random.choice(faulty).unwrap(), time + 10);
                kept += &format!("m,a=1 x=0,s=\"b\" {}\n", time + 10);
                count += 1;
            }
        }
        for context in [&context(), &cut] {
            let (batch, dropped) = parse_request(text.as_bytes(), &ParseOptions::default(), context).unwrap();
            assert_eq!(describe(&batch.into_frames(Repeats::LastWins).unwrap()).join("\n"), points(&kept), "{text}");
            assert_eq!(dropped.map_or(0, |lines| lines.count), count, "{text}");
        }
    }
}
