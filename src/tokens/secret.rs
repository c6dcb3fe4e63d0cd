//! The secrets of stored tokens: making them, hashing them and keeping them out of logs.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;
use sha2::{Digest, Sha256};

use crate::diagnostic::{Error, Result, bail};

/// Marks a generated secret, so that it can be told in any text although only its hash is known.
const PREFIX: &str = "millrace_";
const MAX_BYTES: usize = 1024;

/// What stands in a log for a secret.
pub(crate) const REDACTED: &str = "[token]";

/// A secret's SHA-256. Generated secrets are too long to guess, so a slow hash would only slow down requests.
pub(super) type SecretHash = [u8; 32];

pub(super) fn hash(secret: &[u8]) -> SecretHash {
    Sha256::digest(secret).into()
}

/// A new secret of 256 random bits.
pub(crate) fn generate_secret() -> Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random).map_err(Error::internal)?;
    Ok(format!("{PREFIX}{}", hex::encode(random)))
}

/// Refuses a secret that an `Authorization` header could not carry.
pub(super) fn validate(secret: &str) -> Result<()> {
    let is_printable = secret.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
    if secret.is_empty() || secret.len() > MAX_BYTES || !is_printable {
        bail!("a token's secret is one line of 1 to {MAX_BYTES} printable ASCII characters");
    }
    Ok(())
}

/// `text` without any generated secret.
pub(crate) fn redact_generated(text: &str) -> Cow<'_, str> {
    static GENERATED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("{PREFIX}[0-9a-f]{{64}}")).expect("the pattern is valid"));
    GENERATED.replace_all(text, REDACTED)
}
