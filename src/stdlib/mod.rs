//! The standard library, with one file or folder for each Flux package.

mod array;
mod bitwise;
mod contrib;
mod date;
mod dict;
mod experimental;
mod files;
mod geo;
mod http;
mod influxdata;
mod influxdb;
mod join;
mod json;
mod long_table;
mod math;
pub(crate) mod promql;
mod record;
mod regexp;
mod rule_groups;
mod sampledata;
mod series;
mod strings;
mod system;
pub(crate) mod testing;
mod types;
mod universe;
pub(crate) mod unsupported;
#[cfg(test)]
mod tests;

use crate::diagnostic::{Result, invalid};
use crate::eval::Package;
pub(crate) use influxdata::secret_names;

static GROUPS: &[&[&Package]] = &[
    &[&universe::PACKAGE, &influxdb::PACKAGE, &array::PACKAGE],
    &[&dict::PACKAGE, &math::PACKAGE, &regexp::PACKAGE, &strings::PACKAGE, &types::PACKAGE],
    &[&array::EXPERIMENTAL, &geo::PACKAGE, &record::PACKAGE, &rule_groups::PACKAGE, &sampledata::PACKAGE],
    bitwise::PACKAGES,
    contrib::PACKAGES,
    date::PACKAGES,
    http::PACKAGES,
    influxdata::PACKAGES,
    json::PACKAGES,
    series::PACKAGES,
    system::PACKAGES,
    experimental::PACKAGES,
    files::PACKAGES,
    join::PACKAGES,
    promql::PACKAGES,
    testing::PACKAGES,
    unsupported::PACKAGES,
];

/// Every package of the standard library.
pub(crate) fn packages() -> impl Iterator<Item = &'static Package> {
    GROUPS.iter().flat_map(|group| group.iter().copied())
}

/// The package with that import path.
pub(crate) fn package(path: &str) -> Result<&'static Package> {
    let unknown = || invalid!("there is no package \"{path}\"").suggest(path, packages().map(|package| package.path));
    packages().find(|package| package.path == path).ok_or_else(unknown)
}
