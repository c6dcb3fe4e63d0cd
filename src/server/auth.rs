//! Finds out who sent a request, and gives its handler an engine, catalog or session that keeps to their scope.
//!
//! The checks here only refuse early what could not succeed. The catalog, tasks and tokens decide the rest.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::middleware::Next;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use subtle::ConstantTimeEq;

use super::connections::Connection;
use super::failure::{Failure, Outcome};
use super::request::Parameters;
use super::work::{Gate, blocking};
use super::{Limits, LogLevel, ServerState};
use crate::diagnostic::{Error, Result, bail};
use crate::engine::{Caller, Catalog, Engine, ResourceKind, Right, Session, TokenAction, TokenScope};
use crate::pipes::TOKEN_PARAMETER;
use crate::tokens::{self, REDACTED, TokenCache};

const LOOK_UPS_AT_ONCE: usize = 4;

/// The tokens that a server accepts: the two that it was started with, and those in the store.
pub(crate) struct Tokens {
    full: ConfiguredToken,
    read_only: ConfiguredToken,
    stored: TokenCache,
    /// Anyone can cause a look-up in the store, so only a few threads and connections go to them.
    look_ups: Gate,
}

/// A token that is given to the server, and not kept in the store.
struct ConfiguredToken {
    secret: String,
    holder: Arc<Caller>,
}

/// What a group of routes asks of a token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    AnyToken,
    /// It may write to at least one bucket.
    Writer,
}

impl Tokens {
    pub(crate) fn new(full: &str, read_only: &str) -> Result<Tokens> {
        let (full, read_only) = (full.trim().to_string(), read_only.trim().to_string());
        if full.is_empty() || read_only.is_empty() {
            bail!("a token cannot be empty");
        }
        if full == read_only {
            bail!("the read-only token must differ from the full one");
        }
        let configured = |secret, scope| ConfiguredToken { secret, holder: Arc::new(Caller { token: None, scope }) };
        Ok(Tokens {
            full: configured(full, TokenScope::All),
            read_only: configured(read_only, TokenScope::of([Right::to_all(TokenAction::Read, ResourceKind::Buckets)])),
            stored: TokenCache::default(),
            look_ups: Gate::new("checks of tokens", LOOK_UPS_AT_ONCE, Limits::DEFAULT.wait),
        })
    }

    /// The token in a file. A missing file gets a random one, which only the owner can read.
    pub(crate) fn read_or_generate(path: &Path) -> Result<String> {
        let attempt = || {
            if !path.exists() {
                let mut random = [0; 32];
                getrandom::fill(&mut random).map_err(|error| std::io::Error::other(error.to_string()))?;
                let folder = path.parent().unwrap_or(path);
                std::fs::create_dir_all(folder)?;
                // Temporary files are private from the moment they exist.
                let mut file = tempfile::NamedTempFile::new_in(folder)?;
                writeln!(file, "{}", hex::encode(random))?;
                file.as_file().sync_all()?;
                file.persist_noclobber(path)?;
            }
            std::fs::read_to_string(path)
        };
        attempt().map_err(|error| Error::from(error).context(path.display()))
    }

    /// The holder of a secret, if that is known without reading the store.
    fn recognise(&self, offered: &[u8]) -> Option<Arc<Caller>> {
        let matches = |token: &&ConfiguredToken| bool::from(token.secret.as_bytes().ct_eq(offered));
        let configured = [&self.full, &self.read_only].into_iter().find(matches);
        configured.map(|token| token.holder.clone()).or_else(|| self.stored.recall(offered))
    }

    /// `text` without the two configured tokens, or any that was generated for the store.
    pub(super) fn redact(&self, text: &str) -> String {
        tokens::redact_generated(text).replace(&self.full.secret, REDACTED).replace(&self.read_only.secret, REDACTED)
    }
}

/// What a request may mean as its secret, the likeliest first.
fn offered_secrets(request: &Request) -> Vec<Vec<u8>> {
    let is_version_1 = matches!(request.uri().path(), "/write" | "/query");
    let password = |pair: &[u8]| memchr::memchr(b':', pair).map(|colon| pair[colon + 1..].to_vec());
    let header = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let mut offered = Vec::new();
    if let Some((scheme, credentials)) = header {
        let credentials = credentials.trim().as_bytes();
        match scheme.to_ascii_lowercase().as_str() {
            "token" if is_version_1 => offered.extend([credentials.to_vec()].into_iter().chain(password(credentials))),
            "token" | "bearer" => offered.push(credentials.to_vec()),
            "basic" => offered.extend(BASE64_STANDARD.decode(credentials).ok().and_then(|pair| password(&pair))),
            _ => {}
        }
    }
    if is_version_1 {
        offered.extend(Parameters::of(request.uri()).get("p").map(|secret| secret.as_bytes().to_vec()));
    }
    if request.uri().path().starts_with(super::pipes::PATH) {
        offered.extend(Parameters::of(request.uri()).get(TOKEN_PARAMETER).map(|secret| secret.as_bytes().to_vec()));
    }
    offered
}

/// The holder of one of the `offered` secrets, and that secret. The store is read off the I/O threads.
async fn authenticate(shared: &Arc<ServerState>, mut offered: Vec<Vec<u8>>) -> Outcome<(Arc<Caller>, Vec<u8>)> {
    let unauthorized = || Failure::new(StatusCode::UNAUTHORIZED, "unauthorized access");
    if offered.is_empty() {
        return Err(unauthorized());
    }
    for position in 0..offered.len() {
        if let Some(caller) = shared.config.tokens.recognise(&offered[position]) {
            return Ok((caller, offered.swap_remove(position)));
        }
    }
    let place = shared.config.tokens.look_ups.enter().await?;
    let shared = shared.clone();
    blocking(move || {
        let _place = place;
        for secret in offered {
            // The cause may name the data directory, and the sender may be anyone.
            let found = shared.config.tokens.stored.look_up(&shared.engine, &secret).map_err(|error| {
                shared.log(LogLevel::Failures, format_args!("cannot check a token: {error}"));
                Failure::unavailable("the token cannot be checked, because the store cannot be read")
            })?;
            if let Some(caller) = found {
                return Ok((caller, secret));
            }
        }
        Err(unauthorized())
    })
    .await
}

/// Lets through only requests that have the `needed` access, and notes their caller for the handler.
pub(super) async fn require(
    State((shared, needed)): State<(Arc<ServerState>, Access)>,
    mut request: Request,
    next: Next,
) -> Outcome {
    let offered = offered_secrets(&request);
    let (caller, secret) = authenticate(&shared, offered).await?;
    Connection::note_token(&request);
    if needed == Access::Writer && !caller.scope.allows_some_bucket(TokenAction::Write) {
        return Err(Failure::new(StatusCode::FORBIDDEN, "a read-only token cannot use this route"));
    }
    request.extensions_mut().insert(caller);
    let mut response = next.run(request).await;
    // This copy of the failure goes to the log, which cannot tell an adopted secret from other text.
    if let Some(failure) = response.extensions_mut().get_mut::<Failure>() {
        failure.message = failure.message.replace(&*String::from_utf8_lossy(&secret), REDACTED);
    }
    Ok(response)
}

/// Within [`require`], lets through only callers who may read all resources of a kind, or write them if the method
/// changes anything.
pub(super) async fn require_right(
    State(kind): State<ResourceKind>,
    Extension(caller): Extension<Arc<Caller>>,
    request: Request,
    next: Next,
) -> Outcome {
    let action = if request.method().is_safe() { TokenAction::Read } else { TokenAction::Write };
    caller.scope.require(&Right::to_all(action, kind))?;
    Ok(next.run(request).await)
}

/// A handler that takes an engine gets one that works for the request's caller.
impl FromRequestParts<Arc<ServerState>> for Engine {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<ServerState>) -> Outcome<Engine> {
        let caller =
            parts.extensions.get::<Arc<Caller>>().ok_or_else(|| Error::internal("the route checks no token"))?;
        Ok(shared.engine.for_caller(caller.clone()))
    }
}

/// A handler that takes a catalog gets the buckets as the request's caller may use them.
impl FromRequestParts<Arc<ServerState>> for Catalog {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, shared: &Arc<ServerState>) -> Outcome<Catalog> {
        Ok(Engine::from_request_parts(parts, shared).await?.own_catalog().clone())
    }
}

impl ServerState {
    /// A session for scripts that the caller of `engine` sends, with what both it and the operator allow.
    pub(super) fn session(&self, engine: &Engine) -> Session {
        let mut session = engine.session();
        session.permissions = engine.caller().restrict(self.config.allowed);
        session
    }
}
