//! `POST /v0/events`: schemas, the quarantine and retries.

mod properties;
mod quarantine;
mod schemas;

use super::fixture::Client;

/// Sends rows, and returns how many were stored and how many were quarantined.
#[track_caller]
fn send(client: &Client, target: &str, body: impl AsRef<[u8]>) -> (u64, u64) {
    let reply = client.post(&format!("/v0/events?name={target}"), body).expect(202).json();
    (reply["successful_rows"].as_u64().unwrap(), reply["quarantined_rows"].as_u64().unwrap())
}

/// The rows of a bucket, each as the names, types and cells of its columns.
fn rows(client: &Client, bucket: &str) -> Vec<Vec<[String; 3]>> {
    let query = format!("from(bucket: {bucket:?}) |> range(start: 0) |> drop(columns: [\"_start\", \"_stop\"])");
    let request = serde_json::json!({"query": query, "dialect": {"annotations": ["datatype"]}});
    let reply = client.json("POST", "/api/v2/query", request).expect(200);
    let mut reader = csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(reply.text.as_bytes());
    let (mut types, mut names, mut rows) = (csv::StringRecord::new(), csv::StringRecord::new(), Vec::new());
    for record in reader.records().map(Result::unwrap) {
        match (&record[0], record.get(1)) {
            ("#datatype", _) => types = record,
            (_, Some("result")) => names = record,
            _ => rows.push((3..record.len()).map(|at| [&names, &types, &record].map(|it| it[at].into())).collect()),
        }
    }
    rows
}

fn cell<'a>(row: &'a [[String; 3]], name: &str) -> &'a [String; 3] {
    row.iter().find(|cell| cell[0] == name).unwrap()
}

/// A bucket's points, one to a line, with times of this century as `now`.
fn stored(client: &Client, bucket: &str) -> String {
    let line = |row: &Vec<[String; 3]>| {
        let tags = row.iter().filter(|cell| !cell[0].starts_with('_')).map(|cell| format!("{}={} ", cell[0], cell[2]));
        let ([_, ty, value], time) = (cell(row, "_value"), &cell(row, "_time")[2]);
        let time = if time.starts_with("19") { time.trim_start_matches("1970-01-01T") } else { "now" };
        format!("{}{}: {ty} {value} at {time}\n", tags.collect::<String>(), cell(row, "_field")[2])
    };
    rows(client, bucket).iter().map(line).collect()
}

/// One field of a bucket's quarantine, in order of arrival.
fn quarantined(client: &Client, bucket: &str, field: &str) -> Vec<String> {
    let rows = rows(client, &format!("{bucket}_quarantine"));
    rows.iter().filter(|row| cell(row, "_field")[2] == field).map(|row| cell(row, "_value")[2].clone()).collect()
}

/// The points of a bucket, and then its quarantined rows with their causes.
fn outcome(client: &Client, bucket: &str) -> String {
    let both = quarantined(client, bucket, "row").into_iter().zip(quarantined(client, bucket, "cause"));
    stored(client, bucket) + &both.map(|(row, cause)| format!("\n{row}\n  -> {cause}")).collect::<String>()
}
