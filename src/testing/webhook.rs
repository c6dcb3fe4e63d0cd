//! A server for scripts to post to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// A server on loopback that notes the path and body of each request before it answers.
pub(crate) struct Webhook {
    pub url: String,
    requests: Arc<Mutex<Vec<(String, String)>>>,
}

impl Webhook {
    pub(crate) fn start() -> Webhook {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let webhook = Webhook { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = webhook.requests.clone();
        std::thread::spawn(move || {
            for mut socket in listener.incoming().map(Result::unwrap) {
                let mut reader = BufReader::new(&socket);
                let lines = reader.by_ref().lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let body = std::io::read_to_string(reader.take(length.unwrap_or(0))).unwrap();
                requests.lock().unwrap().push((head[0].split(' ').nth(1).unwrap()[1..].to_string(), body));
                socket.write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").unwrap();
            }
        });
        webhook
    }

    /// The paths that were asked for since the last call, sorted.
    pub(crate) fn take(&self) -> String {
        let mut paths: Vec<_> = self.requests.lock().unwrap().drain(..).map(|(path, _)| path).collect();
        paths.sort();
        paths.join(" ")
    }

    /// The bodies that were sent since the last call, in order.
    pub(crate) fn take_bodies(&self) -> Vec<String> {
        self.requests.lock().unwrap().drain(..).map(|(_, body)| body).collect()
    }
}
