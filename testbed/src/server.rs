//! A small HTTP server on loopback, to stand for a metrics adapter, a webhook or a bad endpoint.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use anyhow::Result;
use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};

pub enum Reply {
    Whole(u16, String),
    /// This text over and over, until the client hangs up.
    Endless(u16, String),
    /// Nothing, until the client hangs up.
    Silence,
}

pub struct Server {
    pub port: u16,
    /// In PEM. Only a TLS server presents it.
    pub certificate: String,
    stopped: Arc<AtomicBool>,
}

impl Server {
    /// `answer` gets each request's path and body.
    pub fn start(
        tls: bool,
        answer: impl Fn(&str, &str) -> Reply + Send + Sync + 'static,
    ) -> Result<Self> {
        let (config, certificate) = identity()?;
        let (config, answer) = (Arc::new(config), Arc::new(answer));
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server =
            Self { port: listener.local_addr()?.port(), certificate, stopped: Arc::default() };
        let stopped = server.stopped.clone();
        thread::spawn(move || {
            for stream in
                listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::Relaxed))
            {
                let (config, answer) = (config.clone(), answer.clone());
                thread::spawn(move || {
                    if !tls {
                        return serve(stream, &*answer);
                    }
                    serve(
                        StreamOwned::new(
                            ServerConnection::new(config).map_err(io::Error::other)?,
                            stream,
                        ),
                        &*answer,
                    )
                });
            }
        });
        Ok(server)
    }
}

/// The TLS settings of a server on 127.0.0.1, and its new certificate in PEM.
pub(crate) fn identity() -> Result<(ServerConfig, String)> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "ring is the provider that kube already builds")]
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key)?;
    Ok((config, identity.cert.pem()))
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn serve(stream: impl Read + Write, answer: &dyn Fn(&str, &str) -> Reply) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> =
        (&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head
        .iter()
        .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    (&mut stream).take(length.unwrap_or(0)).read_to_string(&mut body)?;
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();

    let stream = stream.get_mut();
    let head = |code| {
        format!("HTTP/1.1 {code} -\r\nConnection: close\r\nContent-Type: application/json\r\n")
    };
    match answer(path, &body) {
        Reply::Whole(code, text) => {
            write!(stream, "{}Content-Length: {}\r\n\r\n{text}", head(code), text.len())?
        }
        Reply::Endless(code, text) => {
            write!(stream, "{}\r\n", head(code))?;
            let block = text.repeat(1024);
            loop {
                stream.write_all(block.as_bytes())?;
            }
        }
        Reply::Silence => drop(io::copy(stream, &mut io::sink())?),
    }
    stream.flush()
}
