//! Reads a request's parameters and headers.

use std::convert::Infallible;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Uri};

use super::failure::{Failure, Outcome};
use crate::time;

/// The name-value pairs of a URL or a form. An empty value counts as absent.
#[derive(Default)]
pub(super) struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub(crate) fn of(uri: &Uri) -> Parameters {
        Parameters::default().and(uri.query().unwrap_or_default().as_bytes())
    }

    pub(crate) fn and(mut self, encoded: &[u8]) -> Parameters {
        self.0.extend(form_urlencoded::parse(encoded).into_owned().filter(|(_, value)| !value.is_empty()));
        self
    }

    pub(crate) fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(known, _)| known == name).map(|(_, value)| value.as_str())
    }

    pub(crate) fn get<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        self.all(name).last()
    }

    pub(crate) fn required<'a>(&'a self, name: &'a str) -> Outcome<&'a str> {
        self.get(name).ok_or_else(|| missing(name))
    }

    /// A parameter that `parse` reads as `what`.
    pub(crate) fn read<T>(&self, name: &str, what: &str, parse: impl Fn(&str) -> Option<T>) -> Outcome<Option<T>> {
        let unreadable = |text| Failure::invalid(format!("invalid parameter \"{name}\": {text:?} is not {what}"));
        self.get(name).map(|text| parse(text).ok_or_else(|| unreadable(text))).transpose()
    }

    pub(crate) fn count(&self, name: &str) -> Outcome<Option<usize>> {
        self.read(name, "a count", |text| text.parse().ok())
    }
}

pub(super) fn missing(name: &str) -> Failure {
    Failure::invalid(format!("missing parameter \"{name}\""))
}

/// The items of a header such as `Accept`, each with its weight `q`.
pub(super) fn offers(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = (&str, f32)> {
    let lists = headers.get_all(name).into_iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(|offer| {
        let mut parts = offer.split(';').map(str::trim);
        let item = parts.next().unwrap_or_default();
        let weight = parts.find_map(|part| part.strip_prefix(['q', 'Q'])?.strip_prefix('=')?.parse().ok());
        (item, weight.unwrap_or(1.0))
    })
}

/// The time in a field of a JSON body.
pub(super) fn rfc3339(name: &str, text: &str) -> Outcome<i64> {
    let unreadable = || format!("`{name}` must be an RFC 3339 time in the years 1678 to 2261, not {text:?}");
    time::parse(text).ok_or_else(|| Failure::invalid(unreadable()))
}

impl<S: Sync> FromRequestParts<S> for Parameters {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Parameters, Infallible> {
        Ok(Parameters::of(&parts.uri))
    }
}
