//! A proxy on loopback between one agent and the real API server, which fails as it is told to.

use std::{
    future::pending,
    path::PathBuf,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, bail};
use http::{Request, Response, header::HOST};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Bytes, Incoming},
    server::conn::http2,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::Body;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch, task::JoinHandle};
use tokio_rustls::TlsAcceptor;

use crate::{Api, ControlPlane, api::RUNTIME, server::identity};

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The server never sees the request.
    Status(u16),
    /// 429 as the server sheds load: in plain text, with a header that asks for this many seconds.
    Busy(u8),
    /// What a watch from too old a version gets: 200, and then an error in the stream.
    Expired,
    /// 200, and then nothing, as for a watch from a version that a restore has undone.
    Mute,
    /// The server acts, and the stream is reset.
    LoseAnswer,
    /// The server acts, and no answer ever comes.
    Stall,
    /// The answer has the second text in place of the first, which must be as long.
    Garble(&'static str, &'static str),
}

type Answer = UnsyncBoxBody<Bytes, kube::Error>;
type Rule = Box<dyn FnMut(&str, &str) -> Option<Fault> + Send>;

#[derive(Default)]
struct Shared {
    rule: Mutex<Option<Rule>>,
    faults: AtomicUsize,
    /// Each value that is sent reaches the open connections: true silences them, false closes them.
    silence: watch::Sender<bool>,
}

pub struct Proxy {
    pub kubeconfig: PathBuf,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

impl ControlPlane {
    /// It acts as `node`'s agent.
    pub fn proxy(&self, node: &str) -> Result<Proxy> {
        let upstream = Api::connect(&self.agent_kubeconfig(node)?)?;
        let (mut tls, certificate) = identity()?;
        tls.alpn_protocols = vec![b"h2".into()];
        let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("https://{}", listener.local_addr()?);
        let kubeconfig = crate::control_plane::kubeconfig(
            &self.sandbox,
            &url,
            &self.sandbox.write("proxy.crt", &certificate)?,
            json!({}),
        )?;
        let shared = Arc::<Shared>::default();
        let task = RUNTIME.spawn(accept(listener, Arc::new(tls).into(), upstream, shared.clone()));
        Ok(Proxy { kubeconfig, shared, task })
    }
}

impl Proxy {
    /// `rule` gets each request's method and URI from now on.
    pub fn inject(&self, rule: impl FnMut(&str, &str) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Some(Box::new(rule));
    }

    pub fn heal(&self) {
        self.inject(|_, _| None);
    }

    /// Closes the connections that are open.
    pub fn cut(&self) {
        self.shared.silence.send_replace(false);
    }

    /// The connections that are open stay so, and never say another word. New ones work.
    pub fn silence(&self) {
        self.shared.silence.send_replace(true);
    }

    /// How many faults it has injected.
    pub fn faults(&self) -> usize {
        self.shared.faults.load(Ordering::Relaxed)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
        self.cut();
    }
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, upstream: Api, shared: Arc<Shared>) {
    while let Ok((stream, _)) = listener.accept().await {
        let (tls, upstream, shared) = (tls.clone(), upstream.clone(), shared.clone());
        tokio::spawn(async move {
            let mut silence = shared.silence.subscribe();
            stream.set_nodelay(true)?;
            let stream = TokioIo::new(tls.accept(stream).await?);
            let service = service_fn(|request| forward(request, upstream.clone(), shared.clone()));
            let mut connection =
                http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service);
            tokio::select! {
                _ = &mut connection => {}
                _ = silence.changed() => drop(silence.wait_for(|&is_silent| !is_silent).await),
            }
            anyhow::Ok(())
        });
    }
}

async fn forward(
    request: Request<Incoming>,
    upstream: Api,
    shared: Arc<Shared>,
) -> Result<Response<Answer>> {
    let (mut head, body) = request.into_parts();
    let path = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
    let fault =
        shared.rule.lock().unwrap().as_mut().and_then(|rule| rule(head.method.as_str(), &path));
    let count = || shared.faults.fetch_add(1, Ordering::Relaxed);
    let status = |code: u16| json!({"kind": "Status", "code": code, "message": "injected"});
    let line = |answer: Value| Body::from(format!("{answer}\n").into_bytes()).boxed_unsync();
    let own = match fault {
        Some(Fault::Status(code)) => Some((code, line(status(code)))),
        Some(Fault::Busy(_)) => Some((429, line(json!("Too many requests")))),
        Some(Fault::Expired) => Some((200, line(json!({"type": "ERROR", "object": status(410)})))),
        Some(Fault::Mute) => {
            Some((200, StreamBody::new(futures::stream::pending()).boxed_unsync()))
        }
        _ => None,
    };
    if let Some((code, answer)) = own {
        count();
        let mut response = Response::builder().status(code);
        if let Some(Fault::Busy(seconds)) = fault {
            response = response.header("retry-after", u16::from(seconds));
        }
        return Ok(response.body(answer)?);
    }

    (head.uri, head.version) = (path.parse()?, http::Version::HTTP_11);
    head.headers.remove(HOST);
    let body = body.collect().await?.to_bytes();
    let response = upstream.0.send(Request::from_parts(head, body.into())).await?;
    fault.is_some().then(count);
    match fault {
        Some(Fault::LoseAnswer) => bail!("the answer is lost"),
        Some(Fault::Stall) => pending().await,
        Some(Fault::Garble(from, to)) => {
            let garble =
                move |bytes: Bytes| String::from_utf8_lossy(&bytes).replace(from, to).into();
            Ok(response.map(|body| body.map_frame(move |it| it.map_data(garble)).boxed_unsync()))
        }
        _ => Ok(response.map(BodyExt::boxed_unsync)),
    }
}
