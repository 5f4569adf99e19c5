//! A model of the API server for one Node, its policies, a pod and its CSINode. While it is stormy,
//! requests are slow, fail before or after they take effect, and each watch lags by itself, ends or
//! breaks.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, Mutex, MutexGuard, Weak},
    time::Duration,
};

use futures::stream;
use http::{Method, Request};
use serde_json::{Value, json};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{
    agent_view::AgentView,
    sabotage::Sabotage,
    scene::NODE,
    wire::{Answer, Query, list_at, merge, reply, reply_with_events, watch_event},
    witness::{Witness, Write},
};

pub type Objects = BTreeMap<String, Value>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Node,
    Policy,
    Pod,
    CsiNode,
}

impl Kind {
    pub const COUNT: usize = 4;

    fn at(path: &str) -> Self {
        match path.rsplit('/').next() {
            Some("nodepolicies") => Self::Policy,
            Some("pods") => Self::Pod,
            Some("csinodes") => Self::CsiNode,
            _ => Self::Node,
        }
    }
}

#[derive(Default)]
pub struct State {
    pub is_stormy: bool,
    /// Until when the policies' watch brings nothing.
    pub backlog: Option<Instant>,
    pub forbidden: &'static [Kind],
    /// The host's boot.
    pub boot: usize,
    /// Patches by the agent, whatever came of them.
    pub attempts: usize,
    pub witness: Witness,
    pub sabotage: Option<Sabotage>,
    objects: [Objects; Kind::COUNT],
    /// An event's version is its place in here, from 1.
    events: Vec<Event>,
    /// A `watch` channel would wake its waiters in a random order.
    news: Arc<Notify>,
    /// One for each run of the agent.
    views: Vec<AgentView>,
}

struct Event {
    kind: Kind,
    name: String,
    /// As the agent reads it.
    object: Value,
    is_deletion: bool,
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

    /// The watches of these kinds end, so that the agent finds out.
    pub fn forbid(&mut self, kinds: &'static [Kind]) {
        self.forbidden = kinds;
        self.news.notify_waiters();
    }

    /// None deletes it.
    pub fn store(&mut self, kind: Kind, name: &str, new: Option<Value>) {
        let (objects, mut is_deletion) = (&mut self.objects[kind as usize], new.is_none());
        let old = objects.remove(name);
        let Some(mut object) = new.or(old) else { return };
        object["metadata"]["resourceVersion"] = json!((self.events.len() + 1).to_string());
        objects.extend((!is_deletion).then(|| (name.to_owned(), object.clone())));
        self.witness.record(kind, &object, objects);
        self.sabotage.into_iter().for_each(|sabotage| sabotage.misread(&mut object));
        if is_deletion && kind == Kind::Policy && self.sabotage == Some(Sabotage::NoGap) {
            object["spec"] = json!({"nodeSelector": {"matchLabels": {"pool": "none"}}});
            is_deletion = false;
        }
        self.events.push(Event { kind, name: name.to_owned(), object, is_deletion });
        self.news.notify_waiters();
    }

    fn list(&self, kind: Kind, version: usize) -> Value {
        let events = self.events[..version].iter().filter(|event| event.kind == kind);
        let last = BTreeMap::from_iter(events.map(|event| (&event.name, event))).into_values();
        list_at(version, last.filter(|it| !it.is_deletion).map(|it| it.object.clone()))
    }

    fn patch(&mut self, mut patch: Value, run: usize, sent: Instant) -> (u16, Value) {
        let Some(old) = self.node().cloned() else { return (404, json!({})) };
        if self.witness.breach.is_some() {
            // An agent that keeps writing would keep the schedule from ending.
            return (500, json!({}));
        }
        self.sabotage.into_iter().for_each(|sabotage| sabotage.miswrite(&mut patch, &old));
        let version = &patch["metadata"]["resourceVersion"];
        if *version != old["metadata"]["resourceVersion"] {
            return (409, json!({}));
        }
        let mut new = old.clone();
        merge(&mut new, &patch);
        self.witness.check(&Write { old: &old, new: &new, agent: &self.views[run], sent });
        if new != old {
            self.store(Kind::Node, NODE, Some(new));
        }
        (200, json!(self.node()))
    }

    /// True once in so many times, and only in a storm.
    fn strikes(&self, once_in: u8) -> bool {
        self.is_stormy && fastrand::u8(..once_in) == 0
    }

    fn lag(&self, kind: Kind) -> Duration {
        let is_input = matches!(kind, Kind::Pod | Kind::CsiNode);
        let (once_in, slow) = if is_input { (4, 8000) } else { (6, 3000) };
        Duration::from_millis(fastrand::u64(1..if self.strikes(once_in) { slow } else { 20 }))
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

    /// For a new run of the agent.
    pub fn client(&self) -> kube::Client {
        let state = &mut *self.state();
        let (server, run) = (self.clone(), state.views.len());
        state.views.push(AgentView::new(state.boot));
        // A request that is on its way outlives an agent that crashes.
        let serve = move |request| {
            let caller = Arc::new(());
            let connection =
                Connection { server: server.clone(), run, caller: Arc::downgrade(&caller) };
            let answer = tokio::spawn(connection.answer(request));
            async move {
                let _waiting = caller;
                answer.await?
            }
        };
        kube::Client::new(tower::service_fn(serve), "default")
    }
}

#[derive(Clone)]
struct Connection {
    server: Server,
    /// Which run of the agent has made it.
    run: usize,
    /// Alive while the agent waits for the answer.
    caller: Weak<()>,
}

impl Connection {
    /// The answer to a request that the agent has given up tells it nothing.
    fn tell(&self, state: &mut State, kind: Kind, version: Option<usize>) {
        if self.caller.strong_count() > 0 {
            state.views[self.run].tell(kind, version);
        }
    }

    async fn pause(&self, kind: Kind) {
        let lag = self.server.state().lag(kind);
        sleep(lag).await;
    }

    async fn answer(self, request: Request<kube::client::Body>) -> io::Result<Answer> {
        let ((head, body), sent) = (request.into_parts(), Instant::now());
        let body = body.collect_bytes().await.map_err(io::Error::other)?;
        if head.uri.path().ends_with("/leases") {
            // No policy here has slots.
            return Ok(reply(200, json!({"metadata": {}})));
        }
        let (kind, query, run) = (Kind::at(head.uri.path()), Query::of(&head.uri), self.run);
        // Only the read before a lift lists metadata.
        let accept = head.headers.get("accept").and_then(|it| it.to_str().ok());
        let is_fresh_read = accept.is_some_and(|it| it.contains("PartialObjectMetadataList"));
        self.server.state().attempts += usize::from(head.method == Method::PATCH);
        self.pause(kind).await;

        let (code, answer) = {
            let mut state = self.server.state();
            let is_forbidden = state.forbidden.contains(&kind);
            // This sabotage sends no 403, so the witness is told here that the input is unknown.
            if is_forbidden && !is_fresh_read && state.sabotage == Some(Sabotage::GuessesInputs) {
                self.tell(&mut state, kind, None);
            }
            match head.method {
                _ if is_forbidden && state.sabotage != Some(Sabotage::GuessesInputs) => {
                    (403, json!({}))
                }
                _ if state.strikes(12) => (fastrand::choice([429, 500, 503]).unwrap(), json!({})),
                Method::PATCH => {
                    let mut patch: serde_json::Map<_, _> = serde_json::from_slice(&body)?;
                    patch.remove(if head.uri.path().ends_with("/status") {
                        "spec"
                    } else {
                        "status"
                    });
                    state.patch(patch.into(), run, sent)
                }
                Method::POST => (201, json!({})),
                _ if query.is_watch() => {
                    if is_forbidden {
                        return Ok(reply_with_events(stream::pending()));
                    }
                    self.tell(&mut state, kind, Some(query.version()));
                    return Ok(self.clone().watch(kind, query.version(), query.end()));
                }
                _ if is_forbidden => (200, state.list(kind, 0)),
                _ if is_fresh_read && state.sabotage == Some(Sabotage::StaleRead) => {
                    let known = state.views[run].versions(kind, sent).flatten().last();
                    (200, state.list(kind, known.unwrap_or(0)))
                }
                _ => (200, state.list(kind, state.version())),
            }
        };
        self.pause(kind).await;
        if is_fresh_read {
            self.server.state().views[run].end_read(sent);
        } else if code == 403 {
            self.tell(&mut self.server.state(), kind, None);
        }
        if self.server.state().strikes(10) {
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        Ok(reply(code, answer))
    }

    /// The version of the first event of `kind` after `seen`. None if the watch ends first.
    async fn next_event(&self, kind: Kind, seen: usize, end: Instant) -> Option<usize> {
        loop {
            let news = {
                let state = self.server.state();
                if state.forbidden.contains(&kind) {
                    return None;
                }
                if let Some(n) = state.events[seen..].iter().position(|it| it.kind == kind) {
                    return Some(seen + n + 1);
                }
                state.news.clone()
            };
            timeout_at(end, news.notified()).await.ok()?;
        }
    }

    fn watch(self, kind: Kind, version: usize, end: Instant) -> Answer {
        let next = move |(this, seen): (Self, usize)| async move {
            let version = this.next_event(kind, seen, end).await?;
            let backlog = this.server.state().backlog.filter(|_| kind == Kind::Policy);
            sleep_until(backlog.unwrap_or_else(Instant::now)).await;
            this.pause(kind).await;
            let mut state = this.server.state();
            let event = match state.strikes(10).then(|| fastrand::u8(..3)) {
                None => {
                    state.views[this.run].tell_event(kind, version);
                    let Event { object, is_deletion, .. } = &state.events[version - 1];
                    Ok(watch_event(object, *is_deletion))
                }
                Some(0) => return None,
                Some(fault) => {
                    state.views[this.run].tell(kind, None);
                    let expired = json!({"type": "ERROR", "object": {"code": 410}});
                    if fault == 1 {
                        Ok(expired)
                    } else {
                        Err(io::ErrorKind::ConnectionReset.into())
                    }
                }
            };
            drop(state);
            Some((event, (this, version)))
        };
        reply_with_events(stream::unfold((self, version), next))
    }
}
