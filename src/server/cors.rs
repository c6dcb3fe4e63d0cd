//! Lets pages of any origin call the server. That is safe because a token is never a cookie: the page must know it.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::middleware::map_response;
use axum::response::Response;
use tower_http::cors::{AllowHeaders, AllowOrigin, Any, CorsLayer};

use super::ServerState;

/// How long a browser may remember the answer to a preflight.
const MAX_AGE: Duration = Duration::from_secs(3600);

/// Answers preflights before any token is asked for, and adds the headers to every other reply.
pub(super) fn allow_any_origin(routes: Router<Arc<ServerState>>) -> Router<Arc<ServerState>> {
    let cors = CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods([Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE])
        // A wildcard would not cover `Authorization`.
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers(Any)
        .max_age(MAX_AGE);
    routes.layer(cors).layer(map_response(preflight_has_no_content))
}

/// InfluxDB answers a preflight with 204.
async fn preflight_has_no_content(method: Method, mut response: Response) -> Response {
    if method == Method::OPTIONS {
        *response.status_mut() = StatusCode::NO_CONTENT;
    }
    response
}
