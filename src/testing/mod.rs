//! What the unit tests of several modules share. Most tests are query text in, text out: see [`run`].

pub(crate) mod client;
pub(crate) mod ebnf;
mod folder;
pub(crate) mod points;
pub(crate) mod series;
pub(crate) mod spilling;
pub(crate) mod webhook;
pub(crate) mod workbooks;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Engine;
use crate::codec::line_protocol::{self, ParseOptions};
use crate::context::Context;
use crate::plan::Rules;
use crate::points::Repeats;
use crate::provider::Loaded;
pub(crate) use folder::folder;

/// The bucket of [`engine_with_metrics`].
pub(crate) const METRICS: &str = "metrics";

/// An engine with one bucket, which holds these lines of line protocol.
pub(crate) fn engine_with_metrics(lines: &str) -> Engine {
    let engine = Engine::new().unwrap();
    let context = Context::new(engine.resources.clone(), Default::default());
    let batch = line_protocol::parse(lines.as_bytes(), &ParseOptions::default(), &context).unwrap();
    engine.mount(METRICS, Arc::new(Loaded(batch.into_frames(Repeats::LastWins).unwrap())));
    engine
}

/// The results of a script and its warnings, or its error, as a user would read them.
pub(crate) fn run_on(engine: &Engine, script: &str) -> String {
    let mut session = engine.session();
    session.now = crate::time::parse("2030-01-01T00:00:00Z");
    let outcome = session.compile("test.flux", script).and_then(|program| {
        let values = program.values.iter().map(|value| format!("{value}\n"));
        Ok(values.chain(program.collect()?.iter().map(ToString::to_string)).collect::<String>())
    });
    let text = outcome.unwrap_or_else(|error| session.sources.render_error(&error, false));
    session.take_warnings().iter().fold(text, |text, warning| text + &session.sources.render_warning(warning, false))
}

/// As [`run_on`], checking that the answer is the same with rules off, tiny frames and no room in memory.
#[track_caller]
pub(crate) fn run(script: &str) -> String {
    let mut engine = Engine::new().unwrap();
    let answer = run_on(&engine, script);
    engine.rules = Rules::off();
    engine.resources.frame_rows = 1;
    assert_eq!(answer, run_on(&engine, script), "the answer changes with rules off and tiny frames");
    engine.resources.working_limit = Some(1);
    assert_eq!(answer, run_on(&engine, script), "the answer changes when everything spills");
    answer
}

/// A path in the reference material beside the project, if that is there.
pub(crate) fn shared(path: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path);
    if !path.exists() {
        assert!(std::env::var_os("CI").is_none(), "{} is missing", path.display());
        eprintln!("skipped: {} is missing", path.display());
    }
    path.exists().then_some(path)
}
