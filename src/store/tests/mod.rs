//! The store, and the functions that write to it.

mod backup;
mod bulk;
mod durability;
mod faults;
mod flux;
mod model;
mod series;
mod summaries;
mod transactions;
mod types;

use crate::context::Context;
use crate::frame::Frame;
use crate::provider::ScanRequest;
use crate::store::{Store, WriteOptions};
use crate::testing::points::{batch, context, describe};
use crate::time::Interval;
use crate::{Engine, Result};

fn engine_on(store: &Store) -> Engine {
    let mut engine = Engine::with_resources(context().resources().clone());
    engine.set_store(store.clone());
    engine
}

#[track_caller]
fn write(store: &Store, bucket: &str, lines: &str) {
    store.write(bucket, batch(lines), WriteOptions::default()).unwrap();
}

fn read_in(query: &Context, store: &Store, bucket: &str, range: Interval) -> Result<Vec<Frame>> {
    let found = store.source(bucket).scan(&ScanRequest { range, ..ScanRequest::everything(query) })?;
    let series: Vec<u32> = (0..found.keys().iter().map(Frame::tables).sum::<usize>() as u32).collect();
    found.read(&series, range)
}

#[track_caller]
fn read(store: &Store, bucket: &str) -> Vec<String> {
    describe(&read_in(&context(), store, bucket, Interval::ALL).unwrap())
}
