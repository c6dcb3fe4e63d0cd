//! What running test cases needs. Replacements for `testing.load` send their data through a bucket, so that tests cover pushdown too.

use std::sync::{Arc, LazyLock};

use super::Session;
use crate::context::Context;
use crate::diagnostic::Result;
use crate::eval::{Builtin, Call, Function};
use crate::frame::Frame;
use crate::plan::{Op, Scan};
use crate::points::{Batch, Shape};
use crate::provider::{Loaded, Provider};
use crate::stdlib::testing::{self, series_of};
use crate::store::{Effort, Store, WriteOptions};
use crate::value::Value;

const BUCKET: &str = "test";

/// The kind of bucket that test data goes through.
#[derive(Clone, Copy)]
pub(crate) enum TestBucket {
    Memory,
    Store,
}

static LOADERS: LazyLock<[Builtin; 2]> = LazyLock::new(|| {
    [TestBucket::Memory, TestBucket::Store].map(|load| {
        let signature = "(<-tables: stream[A]) => stream[A]";
        Builtin::new("load", signature, "Writes tables to a bucket and reads them back.", move |call| load.run(call))
    })
});

impl Session {
    /// Makes `testing.load` send its tables through a bucket, if they are valid points.
    pub(crate) fn load_test_data_through(&self, bucket: TestBucket) -> Result<()> {
        self.evaluator.set_option("testing", "load", Function::Builtin(&LOADERS[bucket as usize]).into())
    }

    /// Whether a script has called one of the assertions of the package `testing`.
    pub(crate) fn has_asserted(&self) -> bool {
        testing::has_asserted(&self.evaluator)
    }
}

impl TestBucket {
    fn run(self, call: &Call) -> Result<Value> {
        let input = call.input()?;
        let series = series_of(&call.collect(&input)?, call.context).filter(|series| !series.is_empty());
        let provider: Arc<dyn Provider> = match (series, self) {
            (None, _) => return Ok(input.into()),
            (Some(series), TestBucket::Memory) => Arc::new(Loaded(series)),
            (Some(series), TestBucket::Store) => stored(&series, call.context)?,
        };
        call.node(Op::Scan(Scan::new(BUCKET.into(), provider)), Vec::new())
    }
}

fn stored(series: &[Frame], context: &Context) -> Result<Arc<dyn Provider>> {
    let (store, mut batch) = (Store::temporary()?, Batch::default());
    for frame in series {
        batch.add_rows(frame, &Shape::of_bucket(frame)?)?;
    }
    store.write(BUCKET, batch, WriteOptions::default())?;
    store.compact(Effort::Full, context)?;
    Ok(store.source(BUCKET))
}
