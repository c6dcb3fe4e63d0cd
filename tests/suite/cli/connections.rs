//! `serve` as a process: TLS, the limit on open files, and its environment.
#![cfg(unix)]

use std::io::{BufRead, BufReader, Lines, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::Arc;

use tokio_rustls::rustls::pki_types::CertificateDer;
use tokio_rustls::rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned, crypto};

use crate::client::Client;

const TLS: [&str; 4] = ["--tls-cert", "cert.pem", "--tls-key", "key.pem"];

const VARIABLES: [(&str, &str); 3] =
    [("MILLRACE_TOKEN", "secret"), ("MILLRACE_READ_TOKEN", "reader"), ("MILLRACE_SECRET_hook", "hidden")];

struct Serving {
    process: Child,
    log: Lines<BufReader<ChildStderr>>,
}

impl Serving {
    /// The server may have 128 files open.
    fn start(folder: &Path, arguments: &[&str]) -> Serving {
        let mut command = Command::new("sh");
        command.args(["-c", r#"ulimit -n 128 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_millrace")]);
        command.args(["serve", "--data", "data", "--listen", "127.0.0.1:0"]).args(arguments);
        let mut process = command.current_dir(folder).envs(VARIABLES).stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(process.stderr.take().unwrap()).lines();
        Serving { process, log }
    }

    /// What follows `text` in the next line of the log that has it.
    #[track_caller]
    fn logged(&mut self, text: &str) -> String {
        self.log.find_map(|line| Some(line.unwrap().split_once(text)?.1.to_string())).expect(text)
    }

    fn hang_up(&self) {
        Command::new("sh").args(["-c", &format!("kill -HUP {}", self.process.id())]).status().unwrap();
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
    }
}

/// Writes a new certificate and key for `localhost`.
fn issue(folder: &Path, certificate_file: &str, key_file: &str) -> CertificateDer<'static> {
    let issued = rcgen::generate_simple_self_signed(["localhost".to_string()]).unwrap();
    std::fs::write(folder.join(certificate_file), issued.cert.pem()).unwrap();
    std::fs::write(folder.join(key_file), issued.signing_key.serialize_pem()).unwrap();
    issued.cert.der().clone()
}

/// Whether a client that trusts only `certificate` gets an answer to `/ping`.
fn answers(address: SocketAddr, certificate: &CertificateDer<'static>) -> bool {
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto::aws_lc_rs::default_provider()));
    let config = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let session = ClientConnection::new(Arc::new(config.with_no_client_auth()), "localhost".try_into().unwrap());
    let (mut stream, mut reply) = (StreamOwned::new(session.unwrap(), TcpStream::connect(address).unwrap()), [0; 12]);
    let exchange =
        stream.write_all(b"GET /ping HTTP/1.1\r\nhost: x\r\n\r\n").and_then(|()| stream.read_exact(&mut reply));
    exchange.is_ok() && &reply == b"HTTP/1.1 204"
}

#[test]
fn tls_is_served_beside_stalled_handshakes_and_renewed_without_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let first = issue(folder.path(), "cert.pem", "key.pem");
    let mut server = Serving::start(folder.path(), &TLS);
    let address = server.logged("listening on https://").parse().unwrap();
    let _stalled: Vec<_> = (0..120).map(|_| TcpStream::connect(address).unwrap()).collect();
    assert!(answers(address, &first));

    issue(folder.path(), "cert.pem", "elsewhere.pem");
    server.hang_up();
    assert!(server.logged("keeping the old certificate").contains("does not belong"));
    assert!(answers(address, &first));

    let second = issue(folder.path(), "cert.pem", "key.pem");
    server.hang_up();
    server.logged("now serving the new certificate");
    assert!(answers(address, &second) && !answers(address, &first));
}

#[test]
fn wrong_tls_files_are_named() {
    let folder = tempfile::tempdir().unwrap();
    issue(folder.path(), "cert.pem", "key.pem");
    issue(folder.path(), "other-cert.pem", "other-key.pem");
    for (certificate, key, message) in [
        ("missing.pem", "key.pem", "missing.pem"),
        ("key.pem", "cert.pem", "key.pem holds no certificate"),
        ("cert.pem", "cert.pem", "cert.pem holds no private key"),
        ("cert.pem", "other-key.pem", "other-key.pem does not belong"),
    ] {
        let mut server = Serving::start(folder.path(), &["--tls-cert", certificate, "--tls-key", key]);
        server.logged(message);
        assert!(!server.process.wait().unwrap().success());
    }
}

#[test]
fn idle_connections_leave_descriptors_for_clients_and_the_store() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Serving::start(folder.path(), &[]);
    let address = server.logged("listening on http://").parse().unwrap();
    let _idle: Vec<_> = (0..140).map(|_| TcpStream::connect(address).unwrap()).collect();
    server.logged("at the limit of 96 connections");
    server.hang_up();
    let client = Client::anonymous(address).with_token("secret");
    client.write("b", "m v=1 1").expect(204);
    assert_eq!(client.points("b"), "1=1");
}

#[test]
fn secrets_are_listed_only_to_those_whose_scripts_may_read_them() {
    for (arguments, expected) in [(&["--allow-secrets"][..], r#"["hook"]"#), (&[], "[]")] {
        let folder = tempfile::tempdir().unwrap();
        let mut server = Serving::start(folder.path(), arguments);
        let client = Client::anonymous(server.logged("listening on http://").parse().unwrap());
        let names = |token| client.with_token(token).get("/api/v2/orgs/1/secrets").json()["secrets"].to_string();
        assert_eq!([names("secret"), names("reader")], [expected, "[]"]);
    }
}
