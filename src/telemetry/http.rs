//! `/healthz`, `/readyz` and `/metrics`.

use std::{collections::VecDeque, convert::Infallible, future::ready, time::Duration};

use anyhow::{Context, Result};
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use nix::sys::socket::{self, Backlog};
use tokio::{
    net::{TcpListener, TcpStream},
    task::yield_now,
    time::{sleep, timeout},
};

use super::service;
use crate::{model::settings::Address, runtime::Task};

/// With these, whoever can reach the port cannot use up the agent's memory or descriptors.
const MOST_CONNECTIONS: usize = 128;
const LONGEST_CONNECTION: Duration = Duration::from_secs(5);
const LONGEST_REQUEST: usize = 16 << 10;
/// Connections to accept before any is served. It is well below [`MOST_CONNECTIONS`], so that a
/// request is read before newer connections can push it out.
const BATCH: usize = 16;

/// Gives the page `/metrics`.
type Metrics = fn() -> String;

/// Serves in the background from now on.
pub async fn listen(address: &Address, metrics: Metrics) -> Result<()> {
    let listener = TcpListener::bind(&*address.candidates()).await;
    let listener = listener.with_context(|| format!("cannot listen on {address}"))?;
    // A burst overflows tokio's short queue, and a probe that it turns away waits a second.
    socket::listen(&listener, Backlog::MAXCONN)?;
    tokio::spawn(serve(listener, metrics));
    Ok(())
}

/// A new connection never waits for room: it takes that of the oldest. An honest client is done
/// within a round trip, so the oldest is an idle or a slow one.
async fn serve(listener: TcpListener, metrics: Metrics) {
    let mut connections = VecDeque::<Task>::new();
    loop {
        for _ in 0..BATCH {
            let accepted = listener.accept().await;
            connections.retain(|connection| !connection.0.is_finished());
            if accepted.is_err() || connections.len() == MOST_CONNECTIONS {
                connections.pop_front();
            }
            match accepted {
                Ok((stream, _)) => connections.push_back(Task::spawn(async move {
                    let _ = timeout(LONGEST_CONNECTION, converse(stream, metrics)).await;
                })),
                // Mostly for lack of file descriptors, which an immediate retry does not cure.
                Err(_) if connections.is_empty() => sleep(Duration::from_millis(100)).await,
                Err(_) => break,
            }
        }
        yield_now().await;
    }
}

async fn converse(stream: TcpStream, metrics: Metrics) -> Result<()> {
    // So an idle connection has no buffers.
    stream.readable().await?;
    let answer = service_fn(move |request| ready(Ok::<_, Infallible>(answer(&request, metrics))));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .max_buf_size(LONGEST_REQUEST)
        .serve_connection(TokioIo::new(stream), answer);
    Ok(Box::pin(connection).await?)
}

fn answer<B>(request: &Request<B>, metrics: Metrics) -> Response<String> {
    const TEXT: &str = "text/plain; charset=utf-8";
    let check = |fault: Option<String>| match fault {
        None => (StatusCode::OK, TEXT, "ok\n".into()),
        Some(why) => (StatusCode::SERVICE_UNAVAILABLE, TEXT, why + "\n"),
    };
    let (status, kind, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/healthz") => check(service::why_stuck()),
        (&Method::GET | &Method::HEAD, "/readyz") => check(service::why_unready()),
        (&Method::GET | &Method::HEAD, "/metrics") => {
            let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
            (StatusCode::OK, kind, metrics())
        }
        _ => (StatusCode::NOT_FOUND, TEXT, "GET /healthz, /readyz or /metrics\n".into()),
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, kind);
    response.body(body).expect("its headers are constants")
}
