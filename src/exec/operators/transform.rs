//! The adapter that runs a [`Transform`]: a plain function on whole tables, with what it does about large ones.

use std::sync::Arc;

use crate::context::Context;
use crate::diagnostic::{Error, Result};
use crate::exec::held::Held;
use crate::exec::operator::{Operator, Strategy, apply_to_whole_table};
use crate::exec::step::Step;
use crate::exec::stream::Stream;
use crate::frame::{Chunks, Frame};
use crate::plan::{LargeData, Transform};

impl Operator for Transform {
    fn apply(&self, inputs: Vec<Vec<Frame>>, context: &Context) -> Result<Vec<Frame>> {
        (self.run)(inputs, context)
    }

    fn strategy(&self) -> Strategy {
        match self.large_data {
            LargeData::WholeInput => Strategy::WholeInput,
            LargeData::WholeTables => Strategy::WHOLE_TABLES,
            LargeData::RowWise => Strategy::RowWise,
            LargeData::LongTable { how, .. } => Strategy::ByTable(how),
            LargeData::Streaming { how, .. } => Strategy::Streaming(how),
            LargeData::Produced(_) => Strategy::Streaming("streams, may spill"),
        }
    }

    fn long_table(self: Arc<Self>, pieces: Chunks, context: &Context) -> Result<Chunks> {
        match &self.large_data {
            LargeData::LongTable { run, .. } => run(pieces, context),
            _ => apply_to_whole_table(&*self, pieces, context),
        }
    }

    fn stream(self: Arc<Self>, inputs: Vec<Chunks>, context: &Context) -> Result<Chunks> {
        match &self.large_data {
            LargeData::Streaming { run, .. } => run(inputs, context),
            _ => Err(Error::internal("a transformation that cannot stream was asked to")),
        }
    }

    fn growth(&self) -> usize {
        self.growth
    }

    fn report(&self, context: &Context) {
        self.warning.iter().filter_map(|warning| warning()).for_each(|warning| context.warn(warning));
    }

    fn open(&self, step: &Step, _: &[Stream]) -> Result<Option<Stream>> {
        let LargeData::Produced(produce) = &self.large_data else { return Ok(None) };
        let held = step.meter.time_work(|| {
            Held::gather(step.node.layout.tables, &step.context, |emit| {
                produce(&step.context, &mut |frame| emit(step.meter.counted(frame)))
            })
        });
        held.map_err(|error| step.node.site.blame(error))?.into_stream(&step.node.layout, &step.context).map(Some)
    }
}
