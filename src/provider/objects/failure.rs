//! Says why a request failed.
//!
//! Invariant: of a server's reply, only the status and the error code are shown. The rest may repeat the request's
//! key id, signature and session token.

use std::error::Error as _;

use object_store::Error as StoreError;
use object_store::client::HttpError;

use crate::diagnostic::{Error, ErrorKind};

/// The error for an object that is no longer the version that was listed.
pub(super) fn changed() -> Error {
    Error::new(ErrorKind::Io, "the object changed while it was being read").help("run the query again")
}

/// The error for a reply that does not have the bytes that were asked for.
pub(super) fn wrong_length() -> Error {
    Error::new(ErrorKind::Io, "the object store sent more or fewer bytes than were asked for")
}

/// The error for a failure to get credentials from the services that hand them out.
pub(super) fn no_credentials(error: &StoreError) -> Error {
    Error::new(ErrorKind::Io, format!("found no credentials for object storage ({})", cause(error)))
        .help("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket")
}

/// The error for a failed listing.
pub(super) fn of_listing(error: StoreError) -> Error {
    match error {
        StoreError::NotFound { .. } => Error::new(ErrorKind::NotFound, "the object store has no such bucket"),
        _ => of_any_request(&error),
    }
}

/// The error for a failed request for one object.
pub(super) fn of_reading(error: StoreError) -> Error {
    match error {
        StoreError::NotFound { .. } | StoreError::Precondition { .. } => changed(),
        _ => of_any_request(&error),
    }
}

/// All are [`ErrorKind::Io`]: it is the operator's access that failed, not that of whoever sent the query.
fn of_any_request(error: &StoreError) -> Error {
    let failed = |what: &str| Error::new(ErrorKind::Io, format!("{what} ({})", cause(error)));
    match error {
        StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. } => failed("access is denied")
            .help("check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and that they may list and get these objects"),
        StoreError::InvalidPath { source } => Error::invalid(format!("an object's key cannot be used: {source}")),
        _ if sources(error).any(|source| source.is::<HttpError>()) => {
            failed("cannot reach the object store").help("check AWS_ENDPOINT_URL and AWS_REGION")
        }
        _ => failed("the object store refused the request").help("check AWS_REGION and AWS_ENDPOINT_URL"),
    }
}

fn sources(error: &StoreError) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(error.source(), |&source| source.source())
}

/// The innermost reason, in a few words.
fn cause(error: &StoreError) -> String {
    let text = sources(error).last().map(ToString::to_string).unwrap_or_default();
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
    let code = code.filter(|code| code.len() <= 64 && code.chars().all(|it| it.is_ascii_alphabetic()));
    // `object_store` gives a reply only as text, in the form "what happened: status: body".
    let mut parts = text.split(": ");
    let what = parts.next().unwrap_or_default();
    let status = parts.next().filter(|part| part.split(' ').next().is_some_and(|it| it.parse::<u16>().is_ok()));
    [Some(status.unwrap_or(what)), code].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
