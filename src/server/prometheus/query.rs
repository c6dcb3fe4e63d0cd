//! Instant and range queries.

use std::io::Write;

use axum::response::Response;

use super::order::sort_by_labels;
use super::{Inquiry, in_execution};
use crate::codec::prometheus::json_chunks;
use crate::diagnostic::{Error, Result};
use crate::engine::Session;
use crate::frame::Frame;
use crate::promql::{Form, Query, ResultType, Timing};
use crate::server::failure::{Failure, Outcome};
use crate::server::reply::Reply;
use crate::server::request::missing;
use crate::time::{self, MILLISECOND};

const MAX_STEPS: i128 = 11_000;

pub(super) async fn instant(inquiry: Inquiry) -> Response {
    inquiry
        .answer(|inquiry, session, reply| {
            let time = inquiry.time("time")?.unwrap_or_else(|| time::wall_clock() / MILLISECOND * MILLISECOND);
            evaluate(inquiry, Timing::Instant(time), session, reply)
        })
        .await
}

pub(super) async fn range(inquiry: Inquiry) -> Response {
    inquiry.answer(|inquiry, session, reply| evaluate(inquiry, steps(inquiry)?, session, reply)).await
}

fn steps(inquiry: &Inquiry) -> Outcome<Timing> {
    let start = inquiry.time("start")?.ok_or_else(|| missing("start"))?;
    let end = inquiry.time("end")?.ok_or_else(|| missing("end"))?;
    let step = inquiry.duration("step")?.ok_or_else(|| missing("step"))?;
    Err(Failure::invalid(if end < start {
        "invalid parameter \"end\": it is before the start"
    } else if step <= 0 {
        "invalid parameter \"step\": it must be at least a millisecond"
    } else if (i128::from(end) - i128::from(start)) / i128::from(step) > MAX_STEPS {
        "exceeded maximum resolution of 11,000 points per timeseries; use a longer step"
    } else {
        return Ok(Timing::Range { start, end, step });
    }))
}

fn evaluate(inquiry: &Inquiry, timing: Timing, session: &mut Session, reply: &mut Reply) -> Outcome<()> {
    let mut query = Query::new(inquiry.parameters.required("query")?, &inquiry.target.bucket, timing);
    query.layout = inquiry.shared.config.layout;
    query.lookback = inquiry.duration("lookback_delta")?.filter(|delta| *delta > 0).unwrap_or(query.lookback);
    let limit = inquiry.limit()?;
    let translation =
        session.translate("query", &query, Form::Short).map_err(|error| Failure::placed(&error, &session.sources))?;
    let mut run = || -> Result<()> {
        let program = session.compile_translation(&translation)?;
        let mut frames = program.collect()?.pop().map(|result| result.frames).unwrap_or_default();
        if translation.result == ResultType::Matrix {
            frames = sort_by_labels(frames);
        }
        if limit < usize::MAX && keep_first(&mut frames, limit, translation.result) {
            program.context().warn(Error::invalid(super::TRUNCATED));
        }
        let chunks = json_chunks(translation.result, &frames, &program.context())?;
        drop(frames);
        Ok(chunks.into_iter().try_for_each(|chunk| reply.write_all(&chunk))?)
    };
    run().map_err(in_execution)
}

/// Keeps `limit` series, and says whether there were more. A series is a table of a matrix, or a row of a vector.
fn keep_first(frames: &mut [Frame], limit: usize, result: ResultType) -> bool {
    let mut seen = 0;
    for frame in frames {
        *frame = frame.narrow(|rows| {
            let room = limit.saturating_sub(seen);
            let is_one_series = result == ResultType::Matrix && !rows.is_empty();
            seen += if is_one_series { 1 } else { rows.len() };
            rows.start..if is_one_series && room > 0 { rows.end } else { rows.end.min(rows.start + room) }
        });
        *frame = frame.without_empty_tables();
    }
    seen > limit
}
