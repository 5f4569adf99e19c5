//! One HTTP/2 connection for all of an agent's watches. kube's own client takes an HTTP/1.1
//! connection for each, cannot tell a quiet watch from a dead one, and resolves names with the C
//! library.

use std::{io, net::SocketAddr, time::Duration, vec};

use anyhow::{Result, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderValue, Uri, header::USER_AGENT, uri::PathAndQuery};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{HttpConnector, dns::Name, proxy::Tunnel},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::client::{Body, ConfigExt};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;
use tower::{
    BoxError, ServiceBuilder, ServiceExt, service_fn,
    util::{BoxCloneSyncService, MapErr},
};

use super::{
    cause,
    proxy::{Protocol, Proxy, host_and_port},
    tls::ClientCertificate,
    trust::Trust,
};
use crate::{cluster::DEADLINE, platform};

/// As in client-go. Together they bound how long a silent connection goes unnoticed.
const QUIET: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// Room for many streams' windows of 2 MiB, so that watches which wait to be read hold up no patch.
const CONNECTION_WINDOW: u32 = 64 << 20;

/// What the server's own TLS runs over. It is itself TLS only on the way to an `https` proxy.
type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;

/// A client for the server of `url`, with no credentials and no proxy, and the path to ask it for.
pub fn anonymous(url: &Uri) -> Result<(kube::Client, String)> {
    connect_to(url, None, None)
}

/// As [`anonymous`], with a choice of proxy. With no `authority` it trusts the system's.
pub fn connect_to(
    url: &Uri,
    authority: Option<Vec<Vec<u8>>>,
    proxy: Option<Proxy>,
) -> Result<(kube::Client, String)> {
    let mut origin = url.clone().into_parts();
    let path = origin.path_and_query.replace(PathAndQuery::from_static("/"));
    let mut config = kube::Config::new(Uri::from_parts(origin)?);
    config.root_cert = authority;
    Ok((client(config, None, proxy)?, path.map_or("/".into(), |path| path.to_string())))
}

pub fn client(
    mut config: kube::Config,
    certificate: Option<&ClientCertificate>,
    proxy: Option<Proxy>,
) -> Result<kube::Client> {
    let agent = concat!("nodeward/", env!("CARGO_PKG_VERSION"));
    config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));

    let has_tls = |url: &Uri| url.scheme_str() == Some("https");
    let needs_trust = has_tls(&config.cluster_url) || proxy.iter().any(|it| has_tls(&it.address));
    let trust = match config.root_cert.take() {
        _ if config.accept_invalid_certs => Trust::Anyone,
        Some(authority) => Trust::Only(authority),
        None if needs_trust => Trust::System,
        // An image may have no certificates of the system.
        None => Trust::Only(Vec::new()),
    };
    let mut tls = trust.client_config()?;
    certificate.map(|certificate| certificate.add_to(&mut tls)).transpose()?;

    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?));
    }
    let dialer = service_fn(move |server| dial(server, proxy.clone(), tls.clone()));
    let http: Client<_, Body> = Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        // The pool counts a connection as idle however many watches run on it.
        .pool_idle_timeout(None)
        .http2_keep_alive_interval(QUIET)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .http2_initial_connection_window_size(CONNECTION_WINDOW)
        .build(https.enable_all_versions().wrap_connector(BoxCloneSyncService::new(dialer)));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(config.extra_headers_layer().map_err(|error| anyhow!(cause(&error)))?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

async fn dial(server: Uri, proxy: Option<Proxy>, tls: ClientConfig) -> Result<Stream, BoxError> {
    let Some(proxy) = proxy else { return Ok(tcp(server).await?.into()) };
    let (host, port) = host_and_port(&proxy.address);
    // Without this, a proxy that is down would read as a server that is down.
    let blame = |error: BoxError| format!("the proxy {host}:{port}: {}", cause(&*error)).into();
    match proxy.protocol {
        Protocol::Socks5 => through_socks(&server, &proxy).await.map_err(blame),
        Protocol::HttpConnect => through_http(&server, &proxy, tls).await.map_err(blame),
    }
}

/// The proxy resolves the server's name.
async fn through_socks(server: &Uri, proxy: &Proxy) -> Result<Stream, BoxError> {
    let (socket, target) = (tcp(proxy.address.clone()).await?.into_inner(), host_and_port(server));
    let stream = match &proxy.login {
        None => Socks5Stream::connect_with_socket(socket, target).await?,
        Some((user, password)) => {
            Socks5Stream::connect_with_password_and_socket(socket, target, user, password).await?
        }
    };
    Ok(TokioIo::new(stream.into_inner()).into())
}

/// As in kubectl, an `https` proxy's certificate must be from the cluster's authority.
async fn through_http(server: &Uri, proxy: &Proxy, tls: ClientConfig) -> Result<Stream, BoxError> {
    let mut tunnel = Tunnel::new(proxy.address.clone(), to_proxy(tls));
    if let Some((user, password)) = &proxy.login {
        let basic = BASE64_STANDARD.encode(format!("{user}:{password}"));
        tunnel = tunnel.with_auth(format!("Basic {basic}").try_into()?);
    }
    // The tunnel would take 443 for any server whose URL has no port.
    let (host, (_, port)) = (server.host().unwrap_or_default(), host_and_port(server));
    Ok(tunnel.oneshot(format!("https://{host}:{port}").parse()?).await?)
}

/// It is boxed, and has a plain error, so that the compiler can prove its caller to be `Send`.
fn to_proxy(tls: ClientConfig) -> BoxCloneSyncService<Uri, Stream, io::Error> {
    let https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http().enable_http1();
    BoxCloneSyncService::new(MapErr::new(https.wrap_connector(service_fn(tcp)), io::Error::other))
}

async fn resolve(name: Name) -> io::Result<vec::IntoIter<SocketAddr>> {
    let found = platform::resolve(name.as_str()).await;
    let found = found.map_err(|why| io::Error::other(format!("cannot resolve {name}: {why}")))?;
    Ok(Vec::from_iter(found.into_iter().map(|address| SocketAddr::new(address, 0))).into_iter())
}

async fn tcp(url: Uri) -> io::Result<TokioIo<TcpStream>> {
    let mut tcp = HttpConnector::new_with_resolver(service_fn(resolve));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // For a load balancer that speaks only HTTP/1.1, which has no pings.
    tcp.set_keepalive(Some(QUIET + PING_TIMEOUT / 3));
    tcp.set_keepalive_interval(Some(PING_TIMEOUT / 3));
    tcp.set_keepalive_retries(Some(3));
    tcp.set_connect_timeout(Some(DEADLINE / 4));
    tcp.oneshot(url).await.map_err(io::Error::other)
}
