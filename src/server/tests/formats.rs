//! The formats that `Accept` chooses for `/api/v2/query`.

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;

use super::fixture::{Reply, start};

/// A line of `name=value` for each row. Times are left as numbers, since Arrow is built without the zones' names.
fn rows(batches: impl Iterator<Item = Result<RecordBatch, ArrowError>>) -> String {
    let mut text = String::new();
    for batch in batches.map(Result::unwrap) {
        for row in 0..batch.num_rows() {
            for (field, column) in batch.schema().fields().iter().zip(batch.columns()) {
                let is_time = column.data_type().is_temporal();
                let as_number = || arrow::compute::cast(column, &arrow::datatypes::DataType::Int64).unwrap();
                let column = if is_time { as_number() } else { column.clone() };
                let cells = ArrayFormatter::try_new(&column, &FormatOptions::new().with_null("null")).unwrap();
                text += &format!("{}={} ", field.name(), cells.value(row).to_string().escape_default());
            }
            text = format!("{}\n", text.trim_end());
        }
    }
    text
}

pub(super) fn parquet_rows(reply: &Reply) -> String {
    rows(ParquetRecordBatchReader::try_new(bytes::Bytes::from(reply.bytes.clone()), 1024).unwrap())
}

pub(super) fn arrow_rows(reply: &Reply) -> String {
    rows(FileReader::try_new(std::io::Cursor::new(&reply.bytes), None).unwrap())
}

const QUERY: &str = r#"from(bucket: "b") |> range(start: 0) |> keep(columns: ["host", "_value"])"#;

#[test]
fn accept_chooses_by_weight_and_influxdbs_clients_get_csv() {
    const CSV: &str = "text/csv; charset=utf-8";
    const NDJSON: &str = "application/x-ndjson";
    const PARQUET: &str = "application/vnd.apache.parquet";
    let server = start();
    server.write("b", "m,host=a v=1 1").expect(204);
    let annotated = server.flux(QUERY).text;
    for (accept, expected) in [
        ("*/*", CSV),
        ("application/json", CSV),
        ("application/csv", CSV),
        ("text/csv", CSV),
        ("application/json, text/plain, */*", CSV),
        ("text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8", CSV),
        ("", CSV),
        (";;,q=,", CSV),
        ("application/x-ndjson;q=0", CSV),
        ("application/x-ndjson;q=0.5, */*", CSV),
        ("text/csv, application/x-ndjson", CSV),
        ("*/*, application/x-ndjson", NDJSON),
        ("Application/X-NDJSON; charset=utf-8", NDJSON),
        ("application/json, application/jsonl;q=0.1", NDJSON),
        ("text/csv;charset=utf-8; q=0.8, application/x-parquet ; Q=0.9, application/x-ndjson;q=0.2", PARQUET),
    ] {
        let reply = server.with("accept", accept).flux(QUERY).expect(200);
        assert_eq!(reply.headers["content-type"], expected, "{accept}");
        assert_eq!(reply.text == annotated, expected == CSV, "{accept}");
    }
}

#[test]
fn each_format_holds_the_rows_and_an_error_is_json() {
    let server = start();
    server.write("b", "m,host=a v=1.5 1\nm,host=b v=2.5 1").expect(204);
    let ask = |accept: &str| {
        let client = server.with("accept", &format!("application/{accept}"));
        let failing = format!("{QUERY} |> map(fn: (r) => ({{r with n: int(v: r.host)}}))");
        assert_eq!(client.flux(&failing).expect(400).json()["code"], "invalid");
        client.flux(QUERY).expect(200)
    };
    let expected = "_value=1.5 host=a\n_value=2.5 host=b\n";
    assert_eq!(parquet_rows(&ask("vnd.apache.parquet")), expected);
    assert_eq!(arrow_rows(&ask("vnd.apache.arrow.file")), expected);
    assert_eq!(rows(StreamReader::try_new(&*ask("vnd.apache.arrow.stream").bytes, None).unwrap()), expected);
    assert_eq!(ask("x-ndjson").text, "{\"_value\":1.5,\"host\":\"a\"}\n{\"_value\":2.5,\"host\":\"b\"}\n");
}
