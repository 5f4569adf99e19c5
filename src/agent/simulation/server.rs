//! A model of the API server for one Node and its policies. While it is stormy, requests are slow,
//! fail before or after they take effect, and each watch lags by itself, ends or breaks.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::stream;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::{Bytes, Frame};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use super::{
    rules::Witness,
    scene::{LINKS, NODE},
};
use crate::model::bookkeeping::LEDGER;

type Body = UnsyncBoxBody<Bytes, io::Error>;
pub type Objects = BTreeMap<String, Value>;

/// What a faulty agent would have sent in place of its patch, or have read in place of a policy.
#[derive(Clone, Copy, Debug)]
pub enum Sabotage {
    NoResourceVersion,
    HastyLift,
    NoRelease,
    RestlessLedger,
    Panic,
    /// A field of the spec, a value, and what that is taken for.
    Misreads(&'static str, &'static str, &'static str),
    /// A policy that selects on another's label follows that only later.
    SlowChain,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Node,
    Policy,
}

#[derive(Default)]
pub struct State {
    pub is_stormy: bool,
    /// Patches by the agent, whatever came of them.
    pub attempts: usize,
    pub witness: Witness,
    objects: [Objects; 2],
    /// An event's version is its place in here, from 1.
    events: Vec<(Kind, String)>,
    /// A `watch` channel would wake its waiters in a random order.
    news: Arc<Notify>,
    sabotage: Option<Sabotage>,
}

impl State {
    pub fn node(&self) -> Option<&Value> {
        self.objects[Kind::Node as usize].get(NODE)
    }

    pub fn policies(&self) -> &Objects {
        &self.objects[Kind::Policy as usize]
    }

    pub fn version(&self) -> usize {
        self.events.len()
    }

    /// None deletes it.
    pub fn store(&mut self, kind: Kind, name: &str, new: Option<Value>) {
        let objects = &mut self.objects[kind as usize];
        let verb = if new.is_some() { "MODIFIED" } else { "DELETED" };
        let old = objects.remove(name);
        let Some(mut object) = new.or(old) else { return };
        object["metadata"]["resourceVersion"] = json!((self.events.len() + 1).to_string());
        let event = json!({"type": verb, "object": as_read(&object, self.sabotage)});
        self.events.push((kind, format!("{event}\n")));
        if kind == Kind::Node {
            self.witness.nodes.push((Instant::now(), object.clone()));
        }
        objects.extend((verb != "DELETED").then(|| (name.to_owned(), object)));
        if kind == Kind::Policy {
            self.witness.policies.push((self.events.len(), objects.clone()));
        }
        self.news.notify_waiters();
    }

    fn patch(&mut self, mut patch: Value, sent: Instant) -> (u16, Value) {
        let Some(old) = self.node().cloned() else { return (404, json!({})) };
        self.sabotage.into_iter().for_each(|sabotage| sabotage.apply(&mut patch, &old));
        let version = &patch["metadata"]["resourceVersion"];
        if *version != old["metadata"]["resourceVersion"] {
            return (409, json!({}));
        }
        let mut new = old.clone();
        merge(&mut new, &patch);
        self.witness.check_write(&old, &new, sent);
        if new != old {
            self.store(Kind::Node, NODE, Some(new));
        }
        (200, json!(self.node()))
    }

    /// True once in so many times, and only in a storm.
    fn strikes(&self, once_in: u8) -> bool {
        self.is_stormy && fastrand::u8(..once_in) == 0
    }

    fn lag(&self) -> Duration {
        Duration::from_millis(fastrand::u64(1..if self.strikes(6) { 3000 } else { 20 }))
    }
}

pub fn merge(target: &mut Value, patch: &Value) {
    let Value::Object(members) = patch else { return *target = patch.clone() };
    if !target.is_object() {
        *target = json!({});
    }
    for (name, value) in members {
        match value {
            Value::Null => drop(target.as_object_mut().and_then(|map| map.remove(name))),
            _ => merge(&mut target[name], value),
        }
    }
}

fn as_read(object: &Value, sabotage: Option<Sabotage>) -> Value {
    let mut object = object.clone();
    let spec = &mut object["spec"];
    let is_selected_on = |link| spec["nodeSelector"]["matchLabels"].get(link).is_some();
    match sabotage {
        Some(Sabotage::Misreads(field, value, other)) if spec.get(field) == Some(&json!(value)) => {
            spec[field] = json!(other);
        }
        Some(Sabotage::SlowChain) if LINKS.into_iter().any(is_selected_on) => {
            merge(spec, &json!({"when": "true", "setAfter": "1s"}));
        }
        _ => {}
    }
    object
}

impl Sabotage {
    fn apply(self, patch: &mut Value, node: &Value) {
        let metadata = &mut patch["metadata"];
        match self {
            Self::NoResourceVersion => {
                metadata["resourceVersion"] = node["metadata"]["resourceVersion"].clone();
            }
            Self::Panic => drop(tokio::spawn(async { panic!("a planted fault") })),
            Self::NoRelease => {
                if let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut) {
                    labels.retain(|key, value| key != "a" || !value.is_null());
                }
            }
            Self::RestlessLedger => {
                if let Some(text) = metadata["annotations"][LEDGER].as_str() {
                    let text = text.replace("\"generation\":", "\"generation\":9");
                    metadata["annotations"][LEDGER] = json!(text);
                }
            }
            Self::Misreads(..) | Self::SlowChain => {}
            Self::HastyLift => {
                let taints = patch["spec"].get("taints").unwrap_or(&node["spec"]["taints"]);
                let others = taints.as_array().into_iter().flatten().filter(|t| t["key"] != "boot");
                patch["spec"]["taints"] = others.cloned().collect();
            }
        }
    }
}

#[derive(Clone)]
pub struct Server(Arc<Mutex<State>>);

impl Server {
    pub fn new(sabotage: Option<Sabotage>) -> Self {
        Self(Arc::new(Mutex::new(State { is_stormy: true, sabotage, ..State::default() })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn client(&self) -> kube::Client {
        let server = self.clone();
        // A request that is on its way outlives an agent that crashes.
        let serve = move |request| {
            let answer = tokio::spawn(server.clone().answer(request));
            async { answer.await? }
        };
        kube::Client::new(tower::service_fn(serve), "default")
    }

    async fn pause(&self) {
        let lag = self.state().lag();
        sleep(lag).await;
    }

    async fn answer(self, request: Request<kube::client::Body>) -> io::Result<Response<Body>> {
        let ((head, body), sent) = (request.into_parts(), Instant::now());
        let body = body.collect_bytes().await.map_err(io::Error::other)?;
        let kind = if head.uri.path().contains("/nodes") { Kind::Node } else { Kind::Policy };
        let query = head.uri.query().unwrap_or_default().split('&');
        let query: BTreeMap<_, _> = query.filter_map(|pair| pair.split_once('=')).collect();
        self.state().attempts += usize::from(head.method == Method::PATCH);
        self.pause().await;

        let (code, answer) = {
            let mut state = self.state();
            match head.method {
                _ if state.strikes(12) => (fastrand::choice([429, 500, 503]).unwrap(), json!({})),
                Method::PATCH => state.patch(serde_json::from_slice(&body)?, sent),
                Method::POST => (201, json!({})),
                _ if query.contains_key("watch") => {
                    let [version, seconds] = ["resourceVersion", "timeoutSeconds"]
                        .map(|name| query[name].parse().unwrap());
                    if kind == Kind::Policy {
                        state.witness.heard(version);
                    }
                    let end = Instant::now() + Duration::from_secs(seconds as u64);
                    return Ok(Response::new(self.clone().watch(kind, version, end)));
                }
                _ => {
                    let items = state.objects[kind as usize].values();
                    let items = Vec::from_iter(items.map(|item| as_read(item, state.sabotage)));
                    let version = state.version().to_string();
                    (200, json!({"metadata": {"resourceVersion": version}, "items": items}))
                }
            }
        };
        self.pause().await;
        if self.state().strikes(10) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        let body = http_body_util::Full::from(answer.to_string()).map_err(io::Error::other);
        Ok(Response::builder().status(code).body(body.boxed_unsync()).unwrap())
    }

    fn watch(self, kind: Kind, version: usize, end: Instant) -> Body {
        let next = move |(server, mut seen): (Self, usize)| async move {
            loop {
                let (event, news) = {
                    let state = server.state();
                    (state.events.get(seen).cloned(), state.news.clone())
                };
                let Some((of, line)) = event else {
                    timeout_at(end, news.notified()).await.ok()?;
                    continue;
                };
                seen += 1;
                if of != kind {
                    continue;
                }
                server.pause().await;
                let strikes = server.state().strikes(10);
                let line = match strikes.then(|| fastrand::u8(..3)) {
                    None => Ok(line),
                    Some(0) => return None,
                    Some(1) => {
                        Ok(format!("{}\n", json!({"type": "ERROR", "object": {"code": 410}})))
                    }
                    Some(_) => Err(io::ErrorKind::ConnectionReset.into()),
                };
                return Some((line.map(|line| Frame::data(Bytes::from(line))), (server, seen)));
            }
        };
        StreamBody::new(stream::unfold((self, version), next)).boxed_unsync()
    }
}
