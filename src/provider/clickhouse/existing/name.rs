//! The names of tables and columns. Invariant: a name enters a statement only through [`identifier`] or as a literal.

use std::fmt;

use crate::diagnostic::{Error, ErrorKind, Result};
use crate::provider::clickhouse::sql::quote;

/// What a mount's path starts with if it names a table.
pub(crate) const TABLE_SCHEME: &str = "clickhouse:";

/// A name in backticks. ClickHouse reads the same escapes there as in a string.
pub(super) fn identifier(name: &str) -> String {
    format!("`{}`", quote(name).trim_matches('\''))
}

/// A table, and the database that it is in.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    /// Reads `clickhouse:DATABASE.TABLE`. No error quotes it, since it may be an address with a password.
    pub(super) fn parse(path: &str) -> Result<TableName> {
        let text = path.strip_prefix(TABLE_SCHEME).unwrap_or(path);
        let parts = match text.strip_prefix('`') {
            Some(rest) => rest.split_once("`."),
            None => text.split_once('.'),
        };
        let is_address = text.contains("//") || text.contains(':') && text.contains('@');
        let Some((database, table)) = parts.filter(|parts| !is_address && !parts.0.is_empty() && !parts.1.is_empty())
        else {
            return Err(Error::new(ErrorKind::Usage, "a table is mounted as NAME=clickhouse:DATABASE.TABLE")
                .help("the server's address goes in --clickhouse-tables or MILLRACE_CLICKHOUSE_TABLES"));
        };
        let table = table.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).unwrap_or(table);
        Ok(TableName { database: database.into(), table: table.into() })
    }

    /// The name as a statement spells it.
    pub(super) fn sql(&self) -> String {
        format!("{}.{}", identifier(&self.database), identifier(&self.table))
    }
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{TABLE_SCHEME}{}.{}", self.database, self.table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_names() {
        let sql = |path| TableName::parse(path).unwrap().sql();
        assert_eq!(sql("clickhouse:web.hits"), "`web`.`hits`");
        assert_eq!(sql("clickhouse:web.a.b c"), "`web`.`a.b c`");
        assert_eq!(sql("clickhouse:`a.b`.`c`"), "`a.b`.`c`");
        assert_eq!(sql(r"clickhouse:a.'x`; DROP\'"), r"`a`.`\x27x\x60\x3B DROP\x5C\x27`");
    }

    #[test]
    fn an_address_is_refused_and_not_quoted() {
        for path in ["hunter2", "hunter2.", "http://ann:hunter2@a/web.hits", "//ann:hunter2@a.b", "ann:hunter2@a.b"] {
            let error = TableName::parse(&format!("clickhouse:{path}")).unwrap_err();
            assert!(!format!("{error:?}").contains("hunter2"));
        }
    }
}
