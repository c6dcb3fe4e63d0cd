//! The one place where a script reaches the network. Every request is bounded in time and in size.

use std::io::Read;
use std::net::IpAddr;
use std::sync::LazyLock;
use std::time::Duration;

use ureq::Agent;
use ureq::http::{self, Uri};
use ureq::tls::TlsConfig;

use crate::context::Context;
use crate::diagnostic::{Error, ErrorKind, Result, bail, invalid};
use crate::eval::Call;
use crate::value::Effects;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_BODY_BYTES: usize = 100 << 20;

/// A request that a script makes.
pub(crate) struct HttpRequest {
    pub method: String,
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// In nanoseconds. Zero or less means the default.
    pub timeout: i64,
    pub skip_verification: bool,
    dry_run: bool,
}

/// The reply to an [`HttpRequest`].
#[derive(Default)]
pub(crate) struct HttpResponse {
    pub status: i64,
    /// Names are capitalised as in `Content-Type`, and the values of a repeated one are joined.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl HttpRequest {
    /// A request for the call's `url`, if the query may use the network.
    pub(crate) fn new(call: &Call, method: &str) -> Result<HttpRequest> {
        HttpRequest::to(call, method, call.get("url")?)
    }

    /// As [`HttpRequest::new`], for any address.
    pub(crate) fn to(call: &Call, method: &str, url: &str) -> Result<HttpRequest> {
        call.require(Effects::NETWORK)?;
        let (method, url) = (method.into(), url.replace(' ', "%20"));
        Ok(HttpRequest {
            method,
            url,
            headers: Vec::new(),
            body: Vec::new(),
            timeout: 0,
            skip_verification: false,
            dry_run: call.evaluator.permissions().dry_run,
        })
    }

    /// A dry run sends nothing, and gets an empty success. Errors name only the host, as URLs often hold tokens.
    pub(crate) fn send(&self, context: &Context) -> Result<HttpResponse> {
        let uri: Uri = self.url.parse().map_err(|error| invalid!("`url` is not valid: {error}"))?;
        let (Some("http" | "https"), Some(host)) = (uri.scheme_str(), uri.host()) else {
            bail!("`url` must start with http:// or https://, and name a host");
        };
        let start = http::Request::builder().method(self.method.as_str()).uri(&uri);
        let request = self.headers.iter().fold(start, |request, (name, value)| request.header(name, value));
        let request = request.body(()).map_err(|error| invalid!("the request is not valid: {error}"))?;
        if self.dry_run {
            return Ok(HttpResponse { status: 200, ..HttpResponse::default() });
        }
        context.check()?;
        let outcome = match self.body.is_empty() && !matches!(self.method.as_str(), "POST" | "PUT" | "PATCH") {
            true => self.run(request, host, context),
            false => self.run(request.map(|()| &self.body[..]), host, context),
        };
        context.check()?;
        outcome.map_err(|error| error.context(format!("the request to {host} failed")))
    }

    fn run(
        &self,
        request: http::Request<impl ureq::AsSendBody>,
        host: &str,
        context: &Context,
    ) -> Result<HttpResponse> {
        static AGENTS: [LazyLock<Agent>; 2] = [LazyLock::new(|| agent(false)), LazyLock::new(|| agent(true))];
        let agent = &AGENTS[usize::from(self.skip_verification)];
        let wanted = if self.timeout > 0 { Duration::from_nanos(self.timeout as u64) } else { DEFAULT_TIMEOUT };
        let timeout = wanted.min(context.time_left().unwrap_or(wanted));
        let mut settings = agent.configure_request(request).timeout_global(Some(timeout));
        if host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback()) {
            settings = settings.proxy(None);
        }
        let (head, body) = agent.run(settings.build()).map_err(failure)?.into_parts();
        let (mut reader, mut body) = (body.into_reader(), Vec::new());
        while reader.by_ref().take(1 << 20).read_to_end(&mut body).map_err(|error| failure(error.into()))? > 0 {
            context.reserve(body.len())?;
            if body.len() > MAX_BODY_BYTES {
                return Err(Error::limit(format!(
                    "the reply is larger than the limit of {} MiB",
                    MAX_BODY_BYTES >> 20
                )));
            }
        }
        let header = |name: &http::HeaderName| {
            let values = head.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            (crate::stdlib::strings::capitalise_words(name.as_str()), values.collect::<Vec<_>>().join(", "))
        };
        Ok(HttpResponse {
            status: head.status.as_u16().into(),
            headers: head.headers.keys().map(header).collect(),
            body,
        })
    }

    /// The body of a successful reply.
    pub(crate) fn download(&self, context: &Context) -> Result<Vec<u8>> {
        match self.send(context)? {
            HttpResponse { status: 200..300, body, .. } => Ok(body),
            HttpResponse { status, .. } => {
                Err(Error::new(ErrorKind::Io, format!("the server answered with status {status}")))
            }
        }
    }
}

/// Connections are pooled by agent, so those that were never verified have one of their own.
fn agent(skip_verification: bool) -> Agent {
    Agent::config_builder()
        .http_status_as_error(false)
        .user_agent(concat!("millrace/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().disable_verification(skip_verification).build())
        .build()
        .new_agent()
}

fn failure(error: ureq::Error) -> Error {
    match error {
        ureq::Error::Timeout(_) => Error::new(ErrorKind::Timeout, "it timed out"),
        ureq::Error::BadUri(_) => invalid!("the address is not valid"),
        error => Error::new(ErrorKind::Io, error.to_string()),
    }
}
