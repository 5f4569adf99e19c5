//! A model API server that stores any object and records what it is asked. Unlike the two for
//! random schedules, it has any kind, and fails only when a test says so.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::stream;
use http::{Method, Request};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};

use crate::agent::simulation::wire::{
    Answer, Query, list_at, merge, reply, reply_with_events, watch_event,
};

pub const NODES: &str = "/api/v1/nodes";
pub const PODS: &str = "/api/v1/pods";
pub const POLICIES: &str = "/apis/nodeward.dev/v1alpha1/nodepolicies";
pub const GROUPS: &str = "/apis/lvm.topolvm.io/v1alpha1/namespaces/default/lvmvolumegroups";

const LATENCY: Duration = Duration::from_millis(10);
/// In virtual time. Only a failure waits this long.
const PATIENCE: Duration = Duration::from_hours(2);

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Forbidden,
    Unreachable,
    Silent,
}

#[derive(Clone, Default)]
pub struct Server(Arc<Mutex<State>>);

#[derive(Default)]
pub struct State {
    /// By collection and name.
    objects: BTreeMap<(String, String), Value>,
    /// Every watch event, with its object's collection and name. The first has resource version 1.
    events: Vec<(String, String, Value)>,
    /// Wakes the watches for a new event or an outage.
    news: Arc<Notify>,
    /// While it is set, every request for a single object with this method fails in this way.
    pub fault: Option<(Method, Fault)>,
    is_down: bool,
    /// The time, method and name of each request for a single object.
    requests: Vec<(Instant, Method, String)>,
    /// What the agent has created, which is only Events.
    pub created: Vec<Value>,
}

impl State {
    pub fn get(&self, collection: &str, name: &str) -> Option<&Value> {
        self.objects.get(&(collection.into(), name.into()))
    }

    /// Creates the object if it is absent.
    pub fn patch(&mut self, collection: &str, name: &str, patch: &Value) -> Value {
        let place = (collection.to_owned(), name.to_owned());
        let new = || json!({"metadata": {"name": name, "uid": name, "generation": 1}});
        let mut object = self.objects.remove(&place).unwrap_or_else(new);
        merge(&mut object, patch);
        let metadata = &mut object["metadata"];
        metadata["resourceVersion"] = json!((self.events.len() + 1).to_string());
        let is_held = metadata["finalizers"].as_array().is_some_and(|all| !all.is_empty());
        let stays = is_held || metadata["deletionTimestamp"].is_null();
        let event = watch_event(&object, !stays);
        self.events.push((place.0.clone(), place.1.clone(), event));
        self.objects.extend(stays.then(|| (place, object.clone())));
        self.news.notify_waiters();
        object
    }

    pub fn register(&mut self, node: &str) {
        self.patch(NODES, node, &json!({}));
    }

    pub fn delete(&mut self, collection: &str, name: &str) {
        let deleted = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
        self.patch(collection, name, &deleted);
    }

    /// While it is down it refuses every connection, and the watches break.
    pub fn set_down(&mut self, is_down: bool) {
        self.is_down = is_down;
        self.news.notify_waiters();
    }

    pub fn times_of(&self, method: Method, name: &str) -> Vec<Instant> {
        let matching = self.requests.iter().filter(|it| it.1 == method && it.2 == name);
        matching.map(|(time, ..)| *time).collect()
    }
}

/// The objects that a list or a watch asks for.
#[derive(Clone)]
struct Selection {
    collection: String,
    name: Option<String>,
    label: Option<String>,
}

impl Selection {
    fn has(&self, collection: &str, name: &str, object: &Value) -> bool {
        collection == self.collection
            && self.name.as_ref().is_none_or(|wanted| wanted == name)
            && self.label.as_ref().is_none_or(|key| object["metadata"]["labels"][key].is_string())
    }
}

impl Server {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn client(&self) -> kube::Client {
        let server = self.clone();
        kube::Client::new(tower::service_fn(move |it| server.clone().answer(it)), "default")
    }

    /// Returns when the condition came to hold, to a second.
    pub async fn until(&self, what: &str, condition: impl Fn(&State) -> bool) -> Instant {
        let started = Instant::now();
        while !condition(&self.state()) {
            assert!(started.elapsed() < PATIENCE, "timed out waiting until {what}");
            sleep(Duration::from_secs(1)).await;
        }
        Instant::now()
    }

    async fn answer(self, request: Request<kube::client::Body>) -> io::Result<Answer> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await.map_err(io::Error::other)?;
        sleep(LATENCY).await;
        if self.state().is_down {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        let path = head.uri.path();
        if head.method == Method::POST {
            self.state().created.push(serde_json::from_slice(&body)?);
            return Ok(reply(201, json!({})));
        }
        if [NODES, PODS, POLICIES, GROUPS].contains(&path) {
            return Ok(self.list_or_watch(path, &Query::of(&head.uri)));
        }

        let (collection, name) = path.rsplit_once('/').unwrap();
        self.state().requests.push((Instant::now(), head.method.clone(), name.into()));
        let fault = self.state().fault.clone().filter(|(method, _)| *method == head.method);
        let failure = |code| reply(code, json!({"code": code, "details": {"name": name}}));
        match fault {
            Some((_, Fault::Forbidden)) => return Ok(failure(403)),
            Some((_, Fault::Unreachable)) => return Err(io::ErrorKind::ConnectionRefused.into()),
            Some((_, Fault::Silent)) => return std::future::pending().await,
            None => {}
        }
        let mut state = self.state();
        Ok(match state.get(collection, name).cloned() {
            None => failure(404),
            Some(object) if head.method == Method::GET => reply(200, object),
            Some(_) => reply(200, state.patch(collection, name, &serde_json::from_slice(&body)?)),
        })
    }

    fn list_or_watch(self, collection: &str, query: &Query) -> Answer {
        let (name, label) = (query.name(), query.label_selector());
        let selection = Selection { collection: collection.into(), name, label };
        if query.is_watch() {
            return self.watch(selection, query.version(), query.end());
        }
        let state = self.state();
        let selected = state.objects.iter().filter(|((of, name), it)| selection.has(of, name, it));
        reply(200, list_at(state.events.len(), selected.map(|(_, object)| object.clone())))
    }

    fn watch(self, selection: Selection, version: usize, end: Instant) -> Answer {
        let next = move |mut seen: usize| {
            let (server, selection) = (self.clone(), selection.clone());
            async move {
                loop {
                    if server.state().is_down {
                        return Some((Err(io::ErrorKind::ConnectionReset.into()), seen));
                    }
                    let news = server.state().news.clone();
                    let Some((of, name, event)) = server.state().events.get(seen).cloned() else {
                        timeout_at(end, news.notified()).await.ok()?;
                        continue;
                    };
                    seen += 1;
                    if selection.has(&of, &name, &event["object"]) {
                        return Some((Ok(event), seen));
                    }
                }
            }
        };
        reply_with_events(stream::unfold(version, next))
    }
}
