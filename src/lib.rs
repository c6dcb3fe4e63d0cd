//! Millrace runs Flux and PromQL over files and over its own store. [`Engine`] is the place to start.
//!
//! ```
//! let engine = millrace::Engine::new()?;
//! for result in engine.query(r#"from(bucket: "demo") |> range(start: -1h) |> mean()"#)? {
//!     for batch in result.record_batches()? {
//!         println!("{}: {} rows", result.name, batch.num_rows());
//!     }
//! }
//! # Ok::<(), millrace::Error>(())
//! ```
//!
//! The default features `cli` and `server` are for the `millrace` binary. A program that embeds the engine needs neither.
//! The default feature `s3` reads files in object storage.

#![deny(missing_docs, unreachable_pub)]
#![cfg_attr(
    not(feature = "cli"),
    allow(dead_code, unused_imports, reason = "the front ends use what the library does not")
)]

// Each module uses only those listed before it, which a test checks.
pub mod diagnostic;
pub mod context;
pub mod time;
mod flux;
mod promql;
mod grafana;
mod rule_groups;
pub mod frame;
pub mod value;
mod expr;
mod points;
pub mod codec;
mod plan;
mod provider;
pub mod source;
mod store;
mod exec;
pub mod eval;
mod stdlib;
pub mod engine;
mod tokens;
mod views;
mod tasks;
mod pipes;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(test)]
mod testing;

pub use diagnostic::{Error, Result};
pub use engine::{Engine, Program, QueryResult, Session};

// The constructors stand here, above every module, because they join the engine to the views that are built on it.
impl Engine {
    /// An engine that uses every core and up to half of the available memory.
    pub fn new() -> Result<Engine> {
        Ok(Engine::with_resources(context::Resources::new(0)?))
    }

    /// An engine with the given threads and limits.
    pub fn with_resources(resources: context::Resources) -> Engine {
        Engine::assemble(resources, views::open)
    }
}
