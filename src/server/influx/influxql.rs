//! `/query`: the two statements of InfluxQL that InfluxDB 1's writers send when they start.
//!
//! Invariant: no statement of a request runs unless all of them can be read.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use axum::Json;
use axum::response::{IntoResponse, Response};
use regex::Regex;
use serde_json::{Value, json};

use crate::engine::{Catalog, PolicySettings};
use crate::server::body::Document;
use crate::server::failure::{Failure, Outcome};
use crate::server::request::Parameters;
use crate::server::work::blocking;
use crate::time::Duration;

const MAX_FORM_BYTES: usize = 64 << 10;

const UNSUPPORTED: &str = "InfluxQL is not supported, except for CREATE DATABASE and SHOW DATABASES; \
    query with Flux at /api/v2/query, or with PromQL";

/// A quoted name, a word, or any other letter.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""(?:\\.|[^"\\])*"|\w+|\S"#).expect("the pattern is valid"));

enum Statement {
    CreateDatabase(String, PolicySettings),
    ShowDatabases,
}

pub(super) async fn query(catalog: Catalog, parameters: Parameters, form: Document) -> Response {
    match blocking(move || answer(&catalog, parameters, &form)).await {
        Ok(results) => Json(json!({"results": results})).into_response(),
        Err(failure) => {
            let body = json!({"error": failure.message});
            failure.with_body(body)
        }
    }
}

fn answer(catalog: &Catalog, parameters: Parameters, form: &Document) -> Outcome<Vec<Value>> {
    if form.bytes.len() > MAX_FORM_BYTES {
        return Err(Failure::invalid(UNSUPPORTED));
    }
    let parameters = parameters.and(&form.bytes);
    let tokens: Vec<&str> = TOKEN.find_iter(parameters.required("q")?).map(|token| token.as_str()).collect();
    let statements = tokens.split(|token| *token == ";").filter(|tokens| !tokens.is_empty());
    let statements: Vec<Statement> = statements.map(parse).collect::<Outcome<_>>()?;
    let run = |(number, statement)| {
        let mut result = json!({"statement_id": number});
        match statement {
            Statement::CreateDatabase(name, settings) => catalog.create_database(&name, &settings)?,
            Statement::ShowDatabases => {
                let names: BTreeSet<_> = catalog.mappings()?.into_iter().map(|mapping| [mapping.database]).collect();
                result["series"] = json!([{"name": "databases", "columns": ["name"], "values": names}]);
            }
        }
        Ok(result)
    };
    statements.into_iter().enumerate().map(run).collect()
}

fn parse(mut tokens: &[&str]) -> Outcome<Statement> {
    let statement = if take_keywords(&mut tokens, "SHOW DATABASES") {
        Some(Statement::ShowDatabases)
    } else if take_keywords(&mut tokens, "CREATE DATABASE") {
        create_database(&mut tokens)
    } else {
        return Err(Failure::invalid(UNSUPPORTED));
    };
    statement.filter(|_| tokens.is_empty()).ok_or_else(|| {
        Failure::invalid(
            "error parsing query: expected SHOW DATABASES, or \
             CREATE DATABASE \"name\" [WITH [DURATION 30d] [REPLICATION 1] [SHARD DURATION 1d] [NAME \"policy\"]]",
        )
    })
}

fn create_database(tokens: &mut &[&str]) -> Option<Statement> {
    let (database, mut settings) = (take_name(tokens)?, PolicySettings::default());
    if take_keywords(tokens, "WITH") {
        if take_keywords(tokens, "DURATION") {
            settings.retention = Some(take_duration(tokens)?).filter(|period| *period > 0);
        }
        if take_keywords(tokens, "REPLICATION") {
            tokens.split_off_first()?.parse::<u32>().ok()?;
        }
        if take_keywords(tokens, "SHARD DURATION") {
            settings.shard_duration = Some(take_duration(tokens)?);
        }
        if take_keywords(tokens, "NAME") {
            settings.name = Some(take_name(tokens)?);
        }
    }
    Some(Statement::CreateDatabase(database, settings))
}

/// Takes the words off the tokens if they all come next, in any case.
fn take_keywords(tokens: &mut &[&str], words: &str) -> bool {
    let mut rest = *tokens;
    let matches = words.split(' ').all(|word| rest.split_off_first().is_some_and(|it| it.eq_ignore_ascii_case(word)));
    if matches {
        *tokens = rest;
    }
    matches
}

fn take_name(tokens: &mut &[&str]) -> Option<String> {
    let token = *tokens.split_off_first()?;
    if token.starts_with('"') {
        // Its escapes are among JSON's.
        return serde_json::from_str(token).ok();
    }
    token.starts_with(|first: char| first.is_alphabetic() || first == '_').then(|| token.to_string())
}

/// Nanoseconds, with zero for `INF`.
fn take_duration(tokens: &mut &[&str]) -> Option<i64> {
    if take_keywords(tokens, "INF") {
        return Some(0);
    }
    Duration::parse(tokens.split_off_first()?).filter(|duration| duration.months == 0).map(|duration| duration.nanos)
}
