//! One HTTP/2 connection for all of an agent's watches. kube's own client takes an HTTP/1.1
//! connection for each, and cannot tell a quiet watch from a dead one.

use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use tower::{BoxError, ServiceBuilder};

/// As in client-go. Together they bound how long a silent connection goes unnoticed.
const QUIET: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// Room for many streams' windows of 2 MiB, so that watches which wait to be read hold up no patch.
const CONNECTION_WINDOW: u32 = 64 << 20;

pub fn client(config: kube::Config) -> Result<kube::Client, BoxError> {
    if config.proxy_url.is_some() {
        return Ok(config.try_into()?);
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // For a load balancer that speaks only HTTP/1.1, which has no pings.
    tcp.set_keepalive(Some(QUIET + PING_TIMEOUT / 3));
    tcp.set_keepalive_interval(Some(PING_TIMEOUT / 3));
    tcp.set_keepalive_retries(Some(3));
    tcp.set_connect_timeout(Some(super::DEADLINE / 4));

    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let http: Client<_, Body> = Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        // The pool counts a connection as idle however many watches run on it.
        .pool_idle_timeout(None)
        .http2_keep_alive_interval(QUIET)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .http2_initial_connection_window_size(CONNECTION_WINDOW)
        .build(tls.enable_all_versions().wrap_connector(tcp));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}
