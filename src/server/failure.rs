//! Errors as HTTP replies. Agents drop a batch on most 4xx statuses, so whatever may pass is a 503.

use axum::Json;
use axum::http::header::RETRY_AFTER;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::diagnostic::{Error, ErrorKind, Sources};
use crate::tasks::summarize;

pub(super) type Outcome<T = Response> = Result<T, Failure>;

/// As a response it has InfluxDB's form.
#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub status: StatusCode,
    pub message: String,
    /// That of the error behind it, if there is one.
    pub kind: Option<ErrorKind>,
}

impl Failure {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Failure {
        Failure { status, message: message.into(), kind: None }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Failure {
        Failure::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Failure {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// An error in a script, with its line and column.
    pub(crate) fn placed(error: &Error, sources: &Sources) -> Failure {
        let status = match error.kind {
            ErrorKind::Invalid | ErrorKind::Limit | ErrorKind::Memory | ErrorKind::Unsupported | ErrorKind::Usage => {
                StatusCode::BAD_REQUEST
            }
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::Overloaded | ErrorKind::Timeout | ErrorKind::Cancelled | ErrorKind::Io | ErrorKind::Closed => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            ErrorKind::Internal | ErrorKind::Untraceable | ErrorKind::Reported => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Failure { status, message: summarize(&error.clone().for_client(), sources), kind: Some(error.kind) }
    }

    /// An error in taking in a request's body. A client splits a batch that can never fit, and keeps one that may.
    pub(crate) fn of_body(error: Error) -> Failure {
        match error.kind {
            ErrorKind::Memory => Failure::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "the request needs more memory than the server's limit; send it in smaller parts",
            ),
            ErrorKind::Overloaded => Failure::unavailable("the server is at its memory limit"),
            _ => error.into(),
        }
    }

    pub(crate) fn with_body(self, body: Value) -> Response {
        let mut response = (self.status, Json(body)).into_response();
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("2"));
        }
        // For the log.
        response.extensions_mut().insert(self);
        response
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        Failure::placed(&error, &Sources::default())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let code = match self.status.as_u16() {
            400 => "invalid",
            401 => "unauthorized",
            403 => "forbidden",
            404 => "not found",
            405 => "method not allowed",
            413 => "request too large",
            415 => "unsupported media type",
            422 if self.kind == Some(ErrorKind::Conflict) => "conflict",
            422 => "unprocessable entity",
            501 => "not implemented",
            503 => "unavailable",
            _ => "internal error",
        };
        let body = json!({"code": code, "message": self.message});
        ([("x-platform-error-code", code)], self.with_body(body)).into_response()
    }
}
