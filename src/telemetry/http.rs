//! `/healthz`, `/readyz` and `/metrics`.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{service, stats::STATS};
use crate::model::settings::Address;

/// With these, whoever can reach the port cannot use up the agent's memory or descriptors.
const MOST_CONNECTIONS: usize = 64;
const LONGEST_CONNECTION: Duration = Duration::from_secs(5);
const LONGEST_REQUEST: usize = 16 << 10;

/// Serves in the background from now on.
pub async fn listen(address: &Address) -> Result<()> {
    let listener = TcpListener::bind(&*address.candidates()).await;
    tokio::spawn(serve(listener.with_context(|| format!("cannot listen on {address}"))?));
    Ok(())
}

async fn serve(listener: TcpListener) {
    let permits = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Mostly for lack of file descriptors, which an immediate retry does not cure.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let answer = service_fn(async |request| Ok::<_, Infallible>(answer(&request)));
        let connection = http1::Builder::new()
            .keep_alive(false)
            .max_buf_size(LONGEST_REQUEST)
            .serve_connection(TokioIo::new(stream), answer);
        tokio::spawn(async move {
            let _ = timeout(LONGEST_CONNECTION, connection).await;
            drop(permit);
        });
    }
}

fn answer<B>(request: &Request<B>) -> Response<String> {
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
            (StatusCode::OK, kind, STATS.render())
        }
        _ => (StatusCode::NOT_FOUND, TEXT, "GET /healthz, /readyz or /metrics\n".into()),
    };
    let response = Response::builder().status(status).header(CONTENT_TYPE, kind);
    response.body(body).expect("its headers are constants")
}
