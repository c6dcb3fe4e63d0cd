//! Configures a client of S3 from the `AWS_` variables of the environment.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{ClientOptions, RetryConfig};

use super::StoreClient;
use crate::codec::read::remote::ObjectStorage;
use crate::diagnostic::{Result, bail, invalid};

/// A client of one bucket. It makes no request yet.
pub(crate) fn connect(bucket: &str) -> Result<Arc<dyn ObjectStorage>> {
    if bucket.is_empty() || !bucket.chars().all(|it| it.is_ascii_alphanumeric() || "-._".contains(it)) {
        bail!("object storage is named as s3://BUCKET/PATH, with only letters, digits and -._ in the bucket's name");
    }
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty());
    let mut builder = defaults();
    for (name, value) in variables {
        if let Ok(key) = name.to_ascii_lowercase().parse() {
            check_value(&name, key, &value)?;
            builder = builder.with_config(key, value);
        }
    }
    let skips_signature = builder.get_config_value(&AmazonS3ConfigKey::SkipSignature).is_some_and(|it| is_true(&it));
    let store =
        builder.with_bucket_name(bucket).build().map_err(|error| invalid!("cannot use the AWS_ variables: {error}"))?;
    let credentials = (!skips_signature).then(|| store.credentials().clone());
    Ok(Arc::new(StoreClient::new(Arc::new(store), credentials)?))
}

/// A request fails when it stalls, not when it is slow, and is tried again only for as long as a user would wait.
/// As in AWS's own tools, an endpoint that is written with `http://` needs no further consent.
fn defaults() -> AmazonS3Builder {
    let client =
        ClientOptions::new().with_allow_http(true).with_timeout_disabled().with_read_timeout(Duration::from_secs(30));
    let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };
    AmazonS3Builder::new().with_client_options(client).with_retry(retry)
}

/// The words that `object_store` takes for true.
fn is_true(text: &str) -> bool {
    ["1", "true", "on", "yes", "y"].iter().any(|word| text.eq_ignore_ascii_case(word))
}

/// Refuses a value that cannot stand in a request. The error does not show it, since it may be a secret.
fn check_value(name: &str, key: AmazonS3ConfigKey, value: &str) -> Result<()> {
    use AmazonS3ConfigKey::{AccessKeyId, DefaultRegion, Endpoint, Region, S3Endpoint, SecretAccessKey, Token};
    let is_url = ["http://", "https://"].iter().any(|scheme| value.starts_with(scheme)) && !value.contains(['@', ' ']);
    match key {
        Endpoint | S3Endpoint if !is_url => bail!("{name} must be an http:// or https:// address without a password"),
        AccessKeyId | SecretAccessKey | Token | Region | DefaultRegion if value.contains(char::is_control) => {
            bail!("{name} holds a line break or another control character")
        }
        _ => Ok(()),
    }
}
