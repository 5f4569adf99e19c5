//! A model of the API server for several Nodes, their policies and Leases. While it is stormy, a
//! request may fail, lose its answer, or take effect seconds after its sender has given it up, and
//! each watch lags by itself, ends or breaks.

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

use super::rules::{self, Rules};
use crate::agent::simulation::wire::{
    Answer, Query, list_at, merge, reply, reply_with_events, watch_event,
};

/// A planted fault, which makes the real agent act like a faulty one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    MisreadsLimit,
    /// Each name is free, and the count after a creation shows no other slot.
    CountsOnlyItself,
    DeletesByName,
    /// A patch is applied although the Node has been fenced since.
    NoFence,
    FindsNoOwnSlot,
    /// No slot is seen to be given back.
    DeafWatch,
    SkipsSoak,
    IgnoresHealth,
    /// With a limit of 0, no node is taken to match.
    MissesWhen,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Node,
    Policy,
    Lease,
}

#[derive(Default)]
pub struct State {
    pub is_stormy: bool,
    pub rules: Rules,
    /// By agents, other than watches.
    pub requests: usize,
    pub writes: usize,
    sabotage: Option<Sabotage>,
    objects: BTreeMap<(Kind, String), Value>,
    /// Each with whether it is a deletion. An event's version is its place in here, from 1.
    events: Vec<(Kind, Value, bool)>,
    /// For each Node, the version that it had before its last fence.
    fenced: BTreeMap<String, Value>,
    news: Arc<Notify>,
}

/// What a list or a watch asks for.
#[derive(Clone)]
struct Selection {
    kind: Kind,
    name: Option<String>,
    labels: Option<String>,
}

impl Selection {
    /// A label selector is `key`, `key=value` or `key in (a,b)`, and every value is a digest.
    fn has(&self, kind: Kind, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let matches = |selector: &String| match selector.split_once(['=', ' ']) {
            Some((key, values)) => {
                metadata["labels"][key].as_str().is_some_and(|it| values.contains(it))
            }
            None => metadata["labels"][selector].is_string(),
        };
        kind == self.kind
            && self.name.as_ref().is_none_or(|name| metadata["name"] == *name)
            && self.labels.as_ref().is_none_or(matches)
    }
}

impl State {
    pub fn get(&self, kind: Kind, name: &str) -> Option<&Value> {
        self.objects.get(&(kind, name.to_owned()))
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |((its, _), _)| *its == kind).map(|(_, object)| object)
    }

    pub fn create(&mut self, kind: Kind, name: &str, mut object: Value) {
        let uid = format!("uid-{}", self.events.len());
        merge(&mut object["metadata"], &json!({"name": name, "uid": uid}));
        self.store(kind, name, Some(object));
    }

    /// None deletes it.
    pub fn store(&mut self, kind: Kind, name: &str, new: Option<Value>) {
        if kind == Kind::Policy {
            self.rules.note_policy(name, new.as_ref());
        }
        let (key, is_deletion) = ((kind, name.to_owned()), new.is_none());
        let old = self.objects.remove(&key);
        let Some(mut object) = new.or(old) else { return };
        object["metadata"]["resourceVersion"] = json!((self.events.len() + 1).to_string());
        self.objects.extend((!is_deletion).then(|| (key, object.clone())));
        self.events.push((kind, self.as_read(object), is_deletion));
        self.news.notify_waiters();
    }

    pub fn print_history(&self) {
        for (_, object, is_deletion) in &self.events {
            println!("{} {object}", if *is_deletion { "-" } else { "+" });
        }
    }

    pub fn collect_garbage(&mut self) {
        let is_orphan = |lease: &&Value| {
            let owner = &lease["metadata"]["ownerReferences"][0]["uid"];
            !self.all(Kind::Node).any(|node| node["metadata"]["uid"] == *owner)
        };
        let names = self
            .all(Kind::Lease)
            .filter(is_orphan)
            .filter_map(|it| it["metadata"]["name"].as_str());
        for name in Vec::from_iter(names.map(str::to_owned)) {
            self.store(Kind::Lease, &name, None);
        }
    }

    fn as_read(&self, mut object: Value) -> Value {
        let (limit, rollout) = (&object["spec"]["limit"], object["spec"]["rollout"].is_object());
        let patch = match self.sabotage {
            Some(Sabotage::MisreadsLimit) if limit.is_object() => json!({"limit": {"nodes": 3}}),
            Some(Sabotage::MissesWhen) if limit["nodes"] == 0 => json!({"when": "false"}),
            Some(Sabotage::SkipsSoak) if rollout => json!({"rollout": {"soak": "0s"}}),
            Some(Sabotage::IgnoresHealth) if rollout => json!({"rollout": {"healthy": "true"}}),
            _ => return object,
        };
        merge(&mut object["spec"], &patch);
        object
    }

    fn list(&self, selection: &Selection) -> Value {
        let mut items =
            Vec::from_iter(self.all(selection.kind).filter(|it| selection.has(selection.kind, it)));
        let is_by =
            |key: &str| selection.labels.as_ref().is_some_and(|it| it.contains(&format!("{key}=")));
        match self.sabotage {
            Some(Sabotage::FindsNoOwnSlot) if is_by("holder") => items.clear(),
            Some(Sabotage::CountsOnlyItself) if is_by("semaphore") => {
                let version =
                    |it: &&Value| it["metadata"]["resourceVersion"].as_str()?.parse::<u64>().ok();
                items = Vec::from_iter(items.into_iter().max_by_key(version));
            }
            _ => {}
        }
        list_at(self.events.len(), items.into_iter().map(|it| self.as_read(it.clone())))
    }

    fn write(&mut self, method: &Method, name: &str, mut body: Value) -> (u16, Value) {
        let absent = || (404, json!({"details": {"name": name}}));
        self.writes += 1;
        match *method {
            Method::PATCH => {
                let Some(old) = self.get(Kind::Node, name).cloned() else { return absent() };
                let (sent, present) =
                    (&body["metadata"]["resourceVersion"], &old["metadata"]["resourceVersion"]);
                if sent != present
                    && !(self.sabotage == Some(Sabotage::NoFence)
                        && self.fenced.get(name) == Some(sent))
                {
                    return (409, json!({}));
                }
                if body["metadata"]["labels"]["owner.nodeward.dev/fence"].is_string() {
                    self.fenced.insert(name.into(), sent.clone());
                }
                let mut new = old.clone();
                merge(&mut new, &body);
                rules::check_write(self, &old, &mut new);
                self.store(Kind::Node, name, Some(new));
                (200, json!(self.get(Kind::Node, name)))
            }
            Method::POST => {
                let mut name =
                    body["metadata"]["name"].take().as_str().unwrap_or_default().to_owned();
                if self.sabotage == Some(Sabotage::CountsOnlyItself) {
                    name += &self.events.len().to_string();
                }
                if self.get(Kind::Lease, &name).is_some() {
                    return (409, json!({}));
                }
                self.create(Kind::Lease, &name, body);
                (201, json!(self.get(Kind::Lease, &name)))
            }
            _ => {
                let Some(lease) = self.get(Kind::Lease, name) else { return absent() };
                let is_another = lease["metadata"]["uid"] != body["preconditions"]["uid"];
                if is_another && self.sabotage != Some(Sabotage::DeletesByName) {
                    return (409, json!({}));
                }
                self.store(Kind::Lease, name, None);
                (200, json!({}))
            }
        }
    }

    /// True once in so many times, and only in a storm.
    fn strikes(&self, once_in: u8) -> bool {
        self.is_stormy && fastrand::u8(..once_in) == 0
    }
}

#[derive(Clone)]
pub struct Server(Arc<Mutex<State>>);

impl Server {
    pub fn new(sabotage: Option<Sabotage>) -> Self {
        Self(Arc::new(Mutex::new(State { sabotage, ..State::default() })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn client(&self) -> kube::Client {
        let server = self.clone();
        let serve = move |request: Request<kube::client::Body>| {
            let is_given_up = request.method() != Method::GET && server.state().strikes(6);
            let delay =
                Duration::from_millis(if is_given_up { fastrand::u64(..10_000) } else { 0 });
            let answer = server.clone().answer(request);
            // The task outlives an agent that crashes.
            let answer = tokio::spawn(async move {
                sleep(delay).await;
                answer.await
            });
            async move { if is_given_up { Err(io::ErrorKind::TimedOut.into()) } else { answer.await? } }
        };
        kube::Client::new(tower::service_fn(serve), "default")
    }

    async fn lag(&self) {
        let longest = if self.state().strikes(8) { 3000 } else { 20 };
        sleep(Duration::from_millis(fastrand::u64(1..longest))).await;
    }

    async fn answer(self, request: Request<kube::client::Body>) -> io::Result<Answer> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await.map_err(io::Error::other)?;
        let query = Query::of(&head.uri);
        let last = head.uri.path().rsplit('/').next().unwrap_or_default();
        let selection = Selection {
            kind: match last {
                "nodepolicies" => Kind::Policy,
                "leases" => Kind::Lease,
                _ => Kind::Node,
            },
            name: query.name(),
            labels: query.label_selector(),
        };
        self.lag().await;
        let (code, answer) = {
            let mut state = self.state();
            state.requests += usize::from(!query.is_watch());
            match head.method {
                _ if state.strikes(15) => (fastrand::choice([429, 500, 503]).unwrap(), json!({})),
                _ if last == "events" => (201, json!({})),
                Method::GET if query.is_watch() => {
                    return Ok(self.clone().watch(selection, query.version(), query.end()));
                }
                Method::GET => (200, state.list(&selection)),
                _ => state.write(&head.method, last, serde_json::from_slice(&body)?),
            }
        };
        self.lag().await;
        if self.state().strikes(12) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        Ok(reply(code, answer))
    }

    /// The version of the next event after `seen`, and that event. None if the watch ends first.
    async fn next_event(
        &self,
        selection: &Selection,
        seen: usize,
        end: Instant,
    ) -> Option<(usize, Value)> {
        loop {
            let news = {
                let state = self.state();
                let is_deaf =
                    selection.kind == Kind::Lease && state.sabotage == Some(Sabotage::DeafWatch);
                let mut events = state.events[seen..].iter().zip(seen + 1..);
                let next = events.find(|((kind, it, is_gone), _)| {
                    selection.has(*kind, it) && !(is_deaf && *is_gone)
                });
                if let Some(((_, object, is_deletion), version)) = next {
                    return Some((version, watch_event(object, *is_deletion)));
                }
                state.news.clone()
            };
            timeout_at(end, news.notified()).await.ok()?;
        }
    }

    fn watch(self, selection: Selection, version: usize, end: Instant) -> Answer {
        let next = move |(this, selection, seen): (Self, Selection, usize)| async move {
            let (version, event) = this.next_event(&selection, seen, end).await?;
            this.lag().await;
            let event = match this.state().strikes(20).then(fastrand::bool) {
                None => Ok(event),
                Some(true) => Err(io::ErrorKind::ConnectionReset.into()),
                Some(false) => return None,
            };
            Some((event, (this, selection, version)))
        };
        reply_with_events(stream::unfold((self, selection, version), next))
    }
}
