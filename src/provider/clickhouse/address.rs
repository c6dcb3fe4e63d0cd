//! Reads the value of `--clickhouse`. Invariant: no error quotes it, since it may hold a password.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use percent_encoding::percent_decode_str;
use ureq::http::Uri;

use crate::diagnostic::{Error, ErrorKind, Result};

const DEFAULT_DATABASE: &str = "millrace";

/// One server's HTTP interface.
pub(super) struct Address {
    /// The scheme, host and port, which may be shown.
    pub origin: String,
    /// The value of the header `Authorization`.
    pub authorization: Option<String>,
    password: String,
}

impl Address {
    /// `text` without the password.
    pub(super) fn redact(&self, text: &str) -> String {
        if self.password.is_empty() { text.into() } else { text.replace(&self.password, "[redacted]") }
    }
}

/// The addresses in a list of `http[s]://[USER[:PASSWORD]@]HOST[:PORT][/DATABASE]`, and their one database.
pub(super) fn parse(urls: &str) -> Result<(Vec<Address>, String)> {
    let (mut addresses, mut databases) = (Vec::new(), Vec::new());
    for (position, url) in urls.split(',').enumerate() {
        let (address, database) = parse_one(url.trim()).ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("ClickHouse's address number {} is not valid", position + 1)).help(
                "write http[s]://[USER:PASSWORD@]HOST:PORT[/DATABASE], with %2C for a comma in the password, and \
                 only letters, digits and _ in the database's name",
            )
        })?;
        addresses.push(address);
        databases.push(database);
    }
    databases.dedup();
    match databases[..] {
        [database] => Ok((addresses, database.into())),
        _ => Err(Error::new(ErrorKind::Usage, "ClickHouse's addresses must all name the same database")),
    }
}

fn parse_one(url: &str) -> Option<(Address, &str)> {
    let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"))?;
    let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (host, database) = rest.split_once('/').unwrap_or((rest, ""));
    let origin = format!("{scheme}://{host}");
    let uri: Uri = origin.parse().ok()?;
    let is_host_and_port = uri.host().is_some_and(|name| name == host) || uri.port_u16().is_some();
    let is_name = database.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_host_and_port || !is_name || host.contains(['?', '#']) {
        return None;
    }
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let [user, password] = [user, password].map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
    let authorization =
        (!credentials.is_empty()).then(|| format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
    Some((Address { origin, authorization, password }, if database.is_empty() { DEFAULT_DATABASE } else { database }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_kept_apart_from_what_is_shown() {
        let (addresses, database) = parse("https://ann:p%2C/@ss@a:8443/db, http://[::1]:8123/db").unwrap();
        assert_eq!((&*addresses[0].origin, &*addresses[1].origin), ("https://a:8443", "http://[::1]:8123"));
        assert_eq!(addresses[0].authorization, Some(format!("Basic {}", BASE64_STANDARD.encode("ann:p,/@ss"))));
        assert_eq!(addresses[0].redact("bad p,/@ss"), "bad [redacted]");
        assert_eq!((&addresses[1].authorization, &*database), (&None, "db"));
        assert_eq!(parse("http://a/").unwrap().1, "millrace");
    }

    #[test]
    fn a_mistake_is_not_quoted() {
        let mistakes = [
            "ann:hunter2@a",
            "http://ann:hunter2",
            "http://ann:hunter2,x@a",
            "http://a:1/?password=hunter2",
            "http://a:1?password=hunter2",
            "http://ann:hunter2@a/x`y",
            "http://ann:hunter2@a/x,http://b/y",
        ];
        for urls in mistakes {
            let error = parse(urls).err().expect(urls);
            assert!(!format!("{error:?}").contains("hunter2"));
        }
    }
}
