//! Checks of a port on loopback. Each makes a connection of its own, with no resolver and no proxy.

use std::{io, pin::pin};

use anyhow::{Result, anyhow};
use http::{Request, header};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use nix::errno::Errno;
use tokio::net::TcpStream;

use crate::snapshot::checks::{Loopback, Reading};

const LONGEST_HEAD: usize = 32 << 10;

pub async fn tcp(address: Loopback) -> Result<Reading> {
    Ok(Reading::Tcp(connect(address).await?.map(drop)))
}

/// It hangs up once it has the status, so it follows no redirect and waits for no body.
pub async fn http(address: Loopback, path: &str) -> Result<Reading> {
    let request = Request::get(path)
        .header(header::HOST, address.to_string())
        .header(header::USER_AGENT, concat!("nodeward/", env!("CARGO_PKG_VERSION")))
        .header(header::ACCEPT, "*/*")
        .header(header::CONNECTION, "close")
        .body(String::new())?;
    // In words of our own, because an error could quote what the server has sent.
    let in_words = |error: hyper::Error| match error.is_parse() {
        true => "the answer is not HTTP, or its head is too long".to_owned(),
        false => "the connection ended before an answer".to_owned(),
    };
    Ok(Reading::Http(match connect(address).await? {
        Ok(stream) => Box::pin(status(stream, request)).await.map_err(in_words),
        Err(why) => Err(why),
    }))
}

async fn status(stream: TcpStream, request: Request<String>) -> hyper::Result<u16> {
    let (mut sender, connection) =
        http1::Builder::new().max_buf_size(LONGEST_HEAD).handshake(TokioIo::new(stream)).await?;
    let mut response = pin!(sender.send_request(request));
    let response = tokio::select! {
        response = &mut response => response,
        // A connection that has ended has passed its answer or its error on.
        _ = connection => response.await,
    };
    Ok(response?.status().as_u16())
}

/// The outer error is the agent's own, and says nothing of the port.
async fn connect(address: Loopback) -> Result<Result<TcpStream, String>> {
    let mut failure = None;
    for address in address.addresses() {
        match TcpStream::connect(address).await {
            // The kernel may pick a free port as the source too, and join the socket to itself.
            Ok(stream) if stream.local_addr().is_ok_and(|own| own == address) => {
                failure.get_or_insert(io::ErrorKind::ConnectionRefused);
            }
            Ok(stream) => return Ok(Ok(stream)),
            Err(error) if is_own_fault(&error) => {
                return Err(anyhow!(
                    "the agent cannot connect: {error}. Check its limits and its sandbox"
                ));
            }
            Err(error) => _ = failure.get_or_insert(error.kind()),
        }
    }
    Ok(Err(failure.unwrap_or(io::ErrorKind::ConnectionRefused).to_string()))
}

fn is_own_fault(error: &io::Error) -> bool {
    use Errno::{EACCES, EMFILE, ENFILE, ENOBUFS, ENOMEM, EPERM};
    let errno = error.raw_os_error().map(Errno::from_raw);
    matches!(errno, Some(EACCES | EMFILE | ENFILE | ENOBUFS | ENOMEM | EPERM))
}
