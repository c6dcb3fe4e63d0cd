//! The routes that list series, labels and the metadata of metrics.

use std::collections::BTreeSet;

use axum::response::Response;
use serde::{Serialize, Serializer};
use serde_json::json;

use super::{Inquiry, TRUNCATED, in_execution, remote_write};
use crate::codec::prometheus::labels_of;
use crate::diagnostic::Error;
use crate::engine::Session;
use crate::frame::Frame;
use crate::promql::series_script;
use crate::server::failure::{Failure, Outcome};
use crate::server::reply::Reply;
use crate::time::Interval;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LabelSet<'a>(Vec<(&'a str, &'a str)>);

impl Serialize for LabelSet<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

#[derive(Serialize)]
struct Envelope<T> {
    status: &'static str,
    data: Vec<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    warnings: Option<[&'static str; 1]>,
}

pub(super) async fn series(inquiry: Inquiry) -> Response {
    let work = |inquiry: &Inquiry, session: &mut Session, reply: &mut Reply| {
        inquiry.parameters.required("match[]")?;
        send_sorted(inquiry, label_sets(&matching(inquiry, session)?).map(LabelSet), reply)
    };
    inquiry.answer(work).await
}

pub(super) async fn label_names(inquiry: Inquiry) -> Response {
    let work = |inquiry: &Inquiry, session: &mut Session, reply: &mut Reply| {
        send_sorted(inquiry, label_sets(&matching(inquiry, session)?).flatten().map(|(name, _)| name), reply)
    };
    inquiry.answer(work).await
}

pub(super) async fn label_values(inquiry: Inquiry) -> Response {
    let work = |inquiry: &Inquiry, session: &mut Session, reply: &mut Reply| {
        let wanted = unescape(&inquiry.target.label).unwrap_or_else(|| inquiry.target.label.clone());
        let frames = matching(inquiry, session)?;
        let values = label_sets(&frames).flatten().filter(|(name, _)| *name == wanted).map(|(_, value)| value);
        send_sorted(inquiry, values, reply)
    };
    inquiry.answer(work).await
}

pub(super) async fn metadata(inquiry: Inquiry) -> Response {
    let work = |inquiry: &Inquiry, session: &mut Session, reply: &mut Reply| {
        let wanted = inquiry.parameters.get("metric");
        // Here a negative limit means none.
        let limit = inquiry.parameters.read("limit", "a number", |text| text.parse::<i64>().ok())?;
        let known = remote_write::stored_metadata(&session.catalog(), &inquiry.target.bucket)?;
        let chosen = known.into_iter().filter(|(name, _)| wanted.is_none_or(|wanted| name == wanted));
        let chosen = chosen.take(limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX));
        send(&super::success(chosen.map(|(name, entry)| (name, json!([entry]))).collect()), reply)
    };
    inquiry.answer(work).await
}

/// One row for each series that matches any `match[]` and has a sample in the range.
fn matching(inquiry: &Inquiry, session: &mut Session) -> Outcome<Vec<Frame>> {
    let selectors: Vec<_> = inquiry.parameters.all("match[]").map(String::from).collect();
    let range = Interval {
        start: inquiry.time("start")?.unwrap_or(-i64::MAX),
        stop: inquiry.time("end")?.map_or(i64::MAX, |end| end + 1),
    };
    if range.is_empty() {
        return Err(Failure::invalid("invalid parameter \"end\": it is before the start"));
    }
    let script = series_script(&selectors, &inquiry.target.bucket, inquiry.shared.config.layout, range)?;
    let results = session.compile("series", &script).and_then(|program| program.collect()).map_err(in_execution)?;
    Ok(results.into_iter().flat_map(|result| result.frames).collect())
}

fn label_sets(frames: &[Frame]) -> impl Iterator<Item = Vec<(&str, &str)>> {
    frames.iter().flat_map(|frame| {
        let rows = frame.ranges().enumerate().flat_map(|(table, rows)| rows.map(move |row| (table, row)));
        rows.map(move |(table, row)| labels_of(frame, table, row))
    })
}

fn send_sorted<T: Ord + Serialize>(
    inquiry: &Inquiry,
    items: impl Iterator<Item = T>,
    reply: &mut Reply,
) -> Outcome<()> {
    let (limit, mut distinct) = (inquiry.limit()?, BTreeSet::new());
    distinct.extend(items);
    let warnings = (distinct.len() > limit).then_some([TRUNCATED]);
    send(&Envelope { status: "success", data: distinct.into_iter().take(limit).collect(), warnings }, reply)
}

pub(super) fn send(body: &impl Serialize, reply: &mut Reply) -> Outcome<()> {
    Ok(serde_json::to_writer(reply, body).map_err(|error| Error::from(std::io::Error::from(error)))?)
}

/// The label name that `U__...` stands for, in which `__` is an underscore and `_2e_` a code point.
fn unescape(name: &str) -> Option<String> {
    let (mut plain, mut rest) = (String::new(), name.strip_prefix("U__")?);
    while let Some((text, escape)) = rest.split_once('_') {
        let (code, after) = escape.split_once('_')?;
        plain.push_str(text);
        plain.push(if code.is_empty() { '_' } else { char::from_u32(u32::from_str_radix(code, 16).ok()?)? });
        rest = after;
    }
    Some(plain + rest)
}
