//! The server's certificate and key, which can be renewed while it runs.
//!
//! Invariant: files that cannot be used never replace ones that could.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ServerConfig};

use super::{LogLevel, ServerState};
use crate::diagnostic::{Error, Result, invalid};

/// How often the files are read again without being asked.
const RELOAD_PERIOD: Duration = Duration::from_secs(60);

/// A certificate chain and its private key, from two PEM files.
pub(crate) struct Tls {
    certificate_file: PathBuf,
    key_file: PathBuf,
    current: Mutex<Identity>,
}

struct Identity {
    chain: Vec<CertificateDer<'static>>,
    acceptor: TlsAcceptor,
}

impl Tls {
    /// Reads both files, and checks that the key is the certificate's.
    pub(crate) fn load(certificate_file: &Path, key_file: &Path) -> Result<Tls> {
        let current = Mutex::new(Identity::read(certificate_file, key_file)?);
        Ok(Tls { certificate_file: certificate_file.into(), key_file: key_file.into(), current })
    }

    /// Reads the files again for new connections, and says whether the certificate has changed.
    fn reload(&self) -> Result<bool> {
        let new = Identity::read(&self.certificate_file, &self.key_file)?;
        let mut current = self.current.lock();
        let has_changed = new.chain != current.chain;
        if has_changed {
            *current = new;
        }
        Ok(has_changed)
    }

    /// What makes the handshake of a new connection.
    pub(super) fn acceptor(&self) -> TlsAcceptor {
        self.current.lock().acceptor.clone()
    }
}

impl Identity {
    fn read(certificate_file: &Path, key_file: &Path) -> Result<Identity> {
        let read = |path: &Path| std::fs::read(path).map_err(|error| Error::from(error).context(path.display()));
        let (certificate_name, key_name) = (certificate_file.display(), key_file.display());
        let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(certificate_file)?).collect();
        let chain = chain.ok().filter(|chain| !chain.is_empty()).ok_or_else(|| {
            invalid!("{certificate_name} holds no certificate in PEM form")
                .help("--tls-cert takes a file with `-----BEGIN CERTIFICATE-----`, the server's own first")
        })?;
        let key = PrivateKeyDer::from_pem_slice(&read(key_file)?).map_err(|_| {
            invalid!("{key_name} holds no private key in PEM form")
                .help("--tls-key takes a file with `-----BEGIN PRIVATE KEY-----`, without a passphrase")
        })?;
        let builder = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(Error::internal)?.with_no_client_auth();
        let mut config = builder.with_single_cert(chain.clone(), key).map_err(|error| match error {
            rustls::Error::InconsistentKeys(_) => {
                invalid!("the key in {key_name} does not belong to the first certificate in {certificate_name}")
            }
            other => invalid!("cannot use {certificate_name} with {key_name}: {other}"),
        })?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Identity { chain, acceptor: TlsAcceptor::from(Arc::new(config)) })
    }
}

/// Reloads the certificate, if there is one, once a minute and whenever [`ServerState::reload`] is notified.
pub(super) async fn keep_current(shared: Arc<ServerState>) {
    loop {
        let _ = tokio::time::timeout(RELOAD_PERIOD, shared.reload.notified()).await;
        let shared = shared.clone();
        let reloading = tokio::task::spawn_blocking(move || match shared.config.tls.as_ref().map(Tls::reload) {
            Some(Ok(true)) => shared.log(LogLevel::Failures, format_args!("now serving the new certificate")),
            Some(Err(error)) => shared.log(LogLevel::Failures, format_args!("keeping the old certificate: {error}")),
            Some(Ok(false)) | None => {}
        });
        let _ = reloading.await;
    }
}
