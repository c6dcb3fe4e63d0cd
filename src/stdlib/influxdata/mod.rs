//! The packages beneath `influxdata/influxdb`, and `experimental/query`.

mod influxql;
mod schema;

use crate::diagnostic::{Error, ErrorKind, Result};
use crate::eval::{Builtin, Call, Package};
use crate::frame::Type;
use crate::value::{Effects, Value};

/// The packages of this module.
pub(crate) static PACKAGES: &[&Package] = &[&SCHEMA, &V1, &MONITOR, &TASKS, &SECRETS, &SAMPLE, &QUERY];

static SCHEMA: Package =
    Package::new("influxdata/influxdb/schema", "What a bucket holds.", schema::builtins, include_str!("schema.flux"));
static V1: Package =
    Package::new("influxdata/influxdb/v1", "For users of InfluxDB 1.", influxql::builtins, include_str!("v1.flux"));
static MONITOR: Package =
    Package::new("influxdata/influxdb/monitor", "Checks and notifications.", Vec::new, include_str!("monitor.flux"));
static TASKS: Package =
    Package::new("influxdata/influxdb/tasks", "For scripts that run as tasks.", tasks, include_str!("tasks.flux"));
static SECRETS: Package = Package::new("influxdata/influxdb/secrets", "Values kept out of scripts.", secrets, "");
static SAMPLE: Package =
    Package::new("influxdata/influxdb/sample", "InfluxData's public data sets.", Vec::new, include_str!("sample.flux"));
static QUERY: Package =
    Package::new("experimental/query", "Short forms of common reads.", Vec::new, include_str!("query.flux"));

fn tasks() -> Vec<Builtin> {
    vec![Builtin::constant("_never", "time", "No time at all.", Value::Null(Some(Type::Time)))]
}

fn secrets() -> Vec<Builtin> {
    let help = "The value of the environment variable named `MILLRACE_SECRET_` and then `key`.";
    vec![Builtin::new("get", "(key: string) => string", help, secret).effects(Effects::SECRETS)]
}

/// What the name of a secret's environment variable starts with.
const SECRET_PREFIX: &str = "MILLRACE_SECRET_";

/// The keys that `secrets.get` knows, in order.
pub(crate) fn secret_names() -> Vec<String> {
    let key =
        |(variable, _): (std::ffi::OsString, _)| Some(variable.to_str()?.strip_prefix(SECRET_PREFIX)?.to_string());
    let mut names: Vec<String> = std::env::vars_os().filter_map(key).collect();
    names.sort();
    names
}

fn secret(call: &Call) -> Result<Value> {
    call.require(Effects::SECRETS)?;
    let key: &str = call.get("key")?;
    let variable = format!("{SECRET_PREFIX}{key}");
    // A name with `=` in it would be compared with part of another variable's value.
    std::env::var(&variable).ok().filter(|_| !key.contains('=')).map(Value::from).ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("there is no secret {key:?}"))
            .help(format!("set the variable {variable}"))
    })
}
