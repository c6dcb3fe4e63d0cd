//! The server that holds existing tables, and the settings that its user may change.
//!
//! Invariants: nothing but `SELECT` and `KILL QUERY` is sent, and no statement runs under a setting that lets
//! ClickHouse give a part of an answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result};
use crate::provider::clickhouse::client::{Client, Statement};
use crate::provider::clickhouse::{address, settings};

/// How long what is known of the server's release and the user's profile is trusted.
const PROFILE_LIFETIME: Duration = Duration::from_secs(60);
/// How long a server may take to tell of itself or of a table, before the next address is tried.
const LOOKUP_LIMIT: Duration = Duration::from_secs(10);
/// Past this, the server sorts and groups on disk, unless the profile has a threshold of its own.
const SPILL_BYTES: usize = 1 << 30;

/// The addresses at which existing tables are read. Making one sends nothing.
pub(crate) struct TableServer {
    client: Arc<Client>,
    latest: Mutex<Option<(Instant, Arc<Connection>)>>,
}

/// A server whose release and settings are known.
pub(super) struct Connection {
    pub client: Arc<Client>,
    /// Whether it has the types and functions of 2022.
    pub is_recent: bool,
    changeable: Arc<HashSet<String>>,
    overrides: Vec<(&'static str, String)>,
}

/// A setting as the user's profile has it.
struct Setting {
    value: String,
    is_changeable: bool,
}

impl Setting {
    /// Reads a name, 1 if it may be changed, and a value, with spaces between them.
    fn parse(line: &str) -> Option<(String, Setting)> {
        let (name, rest) = line.split_once(' ')?;
        let (is_free, value) = rest.split_once(' ')?;
        Some((name.into(), Setting { value: value.into(), is_changeable: is_free == "1" }))
    }
}

/// Settings that are never sent, since they would change what a user's view means. Statements only gain speed by the
/// first, and the second concerns outer joins, which they make only where rows cannot share a series and a time.
const UNTOUCHED: [&str; 2] = ["distributed_group_by_no_merge", "join_use_nulls"];

/// Settings that a query always sees as 0 in `system.settings`, so they are always sent. A user who may not change them
/// may still send the value that they have, and is otherwise refused by name.
const HIDDEN: [&str; 2] = ["limit", "offset"];

impl TableServer {
    /// `urls` is a list with commas, of servers that all have the same tables.
    pub(crate) fn new(urls: &str) -> Result<TableServer> {
        Ok(TableServer { client: Arc::new(Client::new(address::parse(urls)?.0)), latest: Mutex::default() })
    }

    /// The same connection until [`PROFILE_LIFETIME`] has passed, and then a new one.
    pub(super) fn connect(&self, context: &Context) -> Result<Arc<Connection>> {
        let latest = self.latest.lock().clone();
        if let Some((_, connection)) = latest.filter(|(since, _)| since.elapsed() < PROFILE_LIFETIME) {
            return Ok(connection);
        }
        let connection = Arc::new(Connection::open(self.client.clone(), context)?);
        *self.latest.lock() = Some((Instant::now(), connection.clone()));
        Ok(connection)
    }
}

impl Connection {
    fn open(client: Arc<Client>, context: &Context) -> Result<Connection> {
        let plain = Connection { client, is_recent: false, changeable: Arc::default(), overrides: Vec::new() };
        let release = plain.lookup("SELECT toString(version())".into(), context);
        let years = plain.client.rows(release, |[it], row| it.text(row).split('.').next()?.parse::<u32>().ok())?;
        let year = years.into_iter().flatten().next().unwrap_or_default();
        // A setting with bounds is left alone too. Old servers have no constraints.
        let is_free = if year >= 20 { "readonly = 0 AND isNull(min) AND isNull(max)" } else { "1" };
        // It is a single row, since the profile may have a `limit`.
        let line = format!("concat(name, ' ', toString(toUInt8({is_free})), ' ', replaceAll(value, '\\n', ' '))");
        let sql = format!("SELECT arrayStringConcat(groupArray({line}), '\\n') FROM system.settings");
        let listing = plain.client.rows(plain.lookup(sql, context), |[it], row| it.text(row).into_owned())?.concat();
        let mut profile: HashMap<String, Setting> = listing.lines().filter_map(Setting::parse).collect();
        if profile.get("readonly").is_some_and(|it| it.value == "1") {
            profile.values_mut().for_each(|setting| setting.is_changeable = false);
        }
        profile
            .iter_mut()
            .filter(|(name, _)| UNTOUCHED.contains(&name.as_str()))
            .for_each(|(_, it)| it.is_changeable = false);
        for (_, setting) in profile.iter_mut().filter(|(name, _)| HIDDEN.contains(&name.as_str())) {
            *setting = Setting { value: "unknown".into(), is_changeable: true };
        }
        let overrides = overrides(&profile)?;
        let changeable = profile.into_iter().filter(|(_, it)| it.is_changeable).map(|(name, _)| name).collect();
        Ok(Connection { is_recent: year >= 22, changeable: Arc::new(changeable), overrides, ..plain })
    }

    /// A statement of `query`. Of any settings that are added to it, only those that the user may change are sent.
    pub(super) fn statement<'a>(&self, sql: String, query: &'a Context) -> Statement<'a> {
        let (settings, allowed_settings) = (self.overrides.clone(), Some(self.changeable.clone()));
        Statement { sql, query: Some(query), settings, allowed_settings, ..Statement::default() }
    }

    /// A statement that reads a few rows, and so tells a server that hangs from one that is at work.
    pub(super) fn lookup<'a>(&self, sql: String, query: &'a Context) -> Statement<'a> {
        Statement { attempt_limit: Some(LOOKUP_LIMIT), ..self.statement(sql, query) }
    }
}

/// The settings to send with each statement. Fails if the profile fixes one at a value that could cut an answer short.
fn overrides(profile: &HashMap<String, Setting>) -> Result<Vec<(&'static str, String)>> {
    let mut overrides = Vec::new();
    for (name, required) in settings::required(u32::MAX) {
        let Some(Setting { value, is_changeable }) = profile.get(name).filter(|it| it.value != required) else {
            continue;
        };
        if !is_changeable {
            let message = format!("ClickHouse's user has {name} = {value} and may not change it");
            let help =
                format!("answers could be wrong or incomplete; give its profile {name} = {required}, or readonly = 2");
            return Err(Error::new(ErrorKind::Io, message).help(help));
        }
        overrides.push((name, required.into()));
    }
    let thresholds = ["max_bytes_before_external_sort", "max_bytes_before_external_group_by"];
    let unset = thresholds.into_iter().filter(|name| profile.get(*name).is_some_and(|it| it.value == "0"));
    overrides.extend(unset.map(|name| (name, SPILL_BYTES.to_string())));
    Ok(overrides)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_setting_that_cuts_answers_short_is_overridden_or_refused() {
        let profile = |is_changeable| {
            let setting = |(name, value): (&str, &str)| (name.into(), Setting { value: value.into(), is_changeable });
            [("limit", "0"), ("result_overflow_mode", "break")].into_iter().map(setting).collect()
        };
        assert_eq!(overrides(&profile(true)).unwrap(), [("result_overflow_mode", "throw".into())]);
        let refusal = overrides(&profile(false)).unwrap_err();
        assert_eq!(refusal.message, "ClickHouse's user has result_overflow_mode = break and may not change it");
    }
}
