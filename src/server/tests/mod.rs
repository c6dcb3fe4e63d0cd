//! The server, on a loopback port of its own for each test, and tasks.

mod connections;
mod events;
mod files;
mod fixture;
mod formats;
mod influx;
mod ingest;
mod limits;
mod pipes;
mod prometheus;
mod safety;
mod scopes;
mod tasks;
mod version_1;
mod views;
