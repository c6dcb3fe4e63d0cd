//! What holds for any rows.

use fastrand::Rng;

use super::{outcome, quarantined, send, stored};
use crate::server::tests::fixture::start;

const FIRST: &str = r#"{"timestamp": 0, "number": 0, "car": "a", "speed": 1, "n": 9007199254740993, "on": true}"#;
const VALUES: [&str; 14] = [
    "1",
    "-2.5",
    "1e3",
    "9007199254740993",
    "\"88\"",
    "\"1.5\"",
    "\"fast\"",
    "\"a\\\"b\"",
    "\"\"",
    "null",
    "true",
    "{\"a\": [1]}",
    "[]",
    "oops",
];

/// A row whose field `number` tells it from all others. One in eight is cut short.
fn random_row(number: usize, random: &mut Rng) -> String {
    let time = if random.u8(..10) == 0 { "\"soon\"".into() } else { random.u8(..20).to_string() };
    let mut row = format!("{{\"number\": {number}, \"timestamp\": {time}");
    for column in ["car", "speed", "n", "on"] {
        if random.u8(..3) == 0 {
            row += &format!(", \"{column}\": {}", VALUES[random.usize(..VALUES.len())]);
        }
    }
    row.push('}');
    if random.u8(..8) == 0 {
        row.truncate(random.usize(16..row.len()));
    }
    row
}

#[test]
fn a_body_that_is_read_in_parts_stores_what_short_ones_do() {
    let (server, mut random) = (start(), Rng::with_seed(0));
    let padding = " ".repeat(1000);
    let padded = |number| random_row(number, &mut random).replacen(' ', &padding, 1);
    let mut rows: Vec<String> = (1..=400).map(padded).collect();
    rows.push(r#"{"timestamp": 1, "late": 1}"#.into());
    ["long", "short"].into_iter().for_each(|bucket| _ = send(&server, bucket, FIRST));
    send(&server, "long", rows.join("\n"));
    rows.chunks(100).for_each(|part| _ = send(&server, "short", part.join("\n")));
    assert_eq!(stored(&server, "long"), stored(&server, "short"));
    assert_eq!(quarantined(&server, "long", "row"), quarantined(&server, "short", "row"));
}

#[test]
fn any_split_into_requests_stores_the_same_and_loses_no_row() {
    let server = start();
    for seed in 0..8 {
        let mut random = Rng::with_seed(seed);
        let rows: Vec<String> = (1..=120).map(|number| random_row(number, &mut random)).collect();
        let [whole, split] = ["whole", "split"].map(|name| format!("{name}{seed}"));
        [&whole, &split].into_iter().for_each(|bucket| _ = send(&server, bucket, FIRST));
        let counts = send(&server, &whole, rows.join("\n"));
        let parts = rows.chunk_by(|_, _| random.u8(..12) > 0).map(|part| send(&server, &split, part.join("\n")));
        assert_eq!(parts.fold((0, 0), |sum, part| (sum.0 + part.0, sum.1 + part.1)), counts, "seed {seed}");
        assert_eq!(stored(&server, &whole), stored(&server, &split), "seed {seed}");
        let rejected = quarantined(&server, &whole, "row");
        assert_eq!(rejected, quarantined(&server, &split, "row"), "seed {seed}");

        let points = stored(&server, &whole);
        for (number, row) in (1..).zip(&rows) {
            let copies = points.matches(&format!("number: double {number} at")).count();
            assert_eq!(copies + usize::from(rejected.contains(row)), 1, "{row}\n{}", outcome(&server, &whole));
        }
        assert_eq!(counts, ((rows.len() - rejected.len()) as u64, rejected.len() as u64));
        assert!(counts.0 > 20 && counts.1 > 20);
    }
}
