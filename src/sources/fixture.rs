//! Runs one source through the planner, on objects written as YAML.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    time::{Duration, Instant},
};

use futures::FutureExt;
use serde_json::{Value, json};

use super::{Enabled, Source};
use crate::{
    config::Config,
    model::{Key, Node, bookkeeping},
    plan::{self, Memory, Plan, Purpose, Situation},
    snapshot::{
        Answer, Boot, ChoreResult, Input, Meta, Query, Snapshot, checks,
        facts::{Fact, Part},
        metrics::Reading,
        series::Page,
    },
};

/// The time of day, at every pass.
pub const NOON: &str = "2026-06-01T12:00:00Z";

pub struct Fixture<S> {
    pub source: S,
    /// A second source that enforces.
    pub beside: Option<Box<dyn Source>>,
    pub config: Config,
    pub node: Node,
    pub now: Instant,
    pub boot: Boot,
    /// Whether a pass stops after the patch of the status, as an agent's does.
    pub one_patch: bool,
    /// Objects that a watch has shown to be deleted, and when.
    pub deleted: Vec<(Value, Instant)>,
    pub memory: Memory,
    /// Kinds that cannot be listed.
    pub unreadable: Vec<&'static str>,
    /// A metric that is not here cannot be fetched.
    pub metrics: BTreeMap<String, Reading>,
    /// By URL. None stands for an endpoint that has always been down.
    pub series: BTreeMap<String, Option<Page>>,
    /// By target, as it is shown.
    pub checks: BTreeMap<String, checks::Reading>,
    pub host: BTreeMap<Part, Fact>,
    /// These have failed. Any other that is not in `host` has no answer yet.
    pub unreadable_facts: Vec<Part>,
    pub chore_results: Vec<ChoreResult>,
    /// What the last pass read each time that changed, and what it read in the end.
    pub asked: BTreeSet<Input>,
    pub inputs: BTreeSet<Input>,
}

impl<S: Source> Fixture<S> {
    /// `node` is YAML for the Node named `n`.
    pub fn new(source: S, node: &str) -> Self {
        Self {
            source,
            beside: None,
            config: Config::default(),
            node: serde_json::from_value(yaml(node)).unwrap(),
            memory: Memory::default(),
            now: Instant::now(),
            boot: Boot::default(),
            one_patch: false,
            deleted: Vec::new(),
            unreadable: Vec::new(),
            metrics: BTreeMap::new(),
            series: BTreeMap::new(),
            checks: BTreeMap::new(),
            host: BTreeMap::new(),
            unreadable_facts: Vec::new(),
            chore_results: Vec::new(),
            asked: BTreeSet::new(),
            inputs: BTreeSet::new(),
        }
    }

    /// Starts an agent with exactly these objects in the cluster, and applies its plan.
    pub fn pass(&mut self, objects: &[Value]) -> Plan {
        self.inputs.clear();
        self.memory = Memory::default();
        self.carry_on(objects)
    }

    /// The same for an agent that is running.
    pub fn carry_on(&mut self, objects: &[Value]) -> Plan {
        let sources = [&self.source as &dyn Source].into_iter().chain(self.beside.as_deref());
        let sources =
            Vec::from_iter(sources.map(|source| Enabled { name: "", source, observe: false }));
        let sets = RefCell::new(vec![self.inputs.clone()]);
        let wanted = |snapshot: &Snapshot| {
            let context = self.config.context("n", snapshot);
            let inputs = self.source.inputs(&context).into_iter();
            sets.borrow_mut().push(inputs.chain(snapshot.requested().cloned()).collect());
            context.inputs(&sources)
        };
        let mut snapshot = self.answer(objects);
        let plan = loop {
            let fetch = async |input: &Input| anyhow::Ok(self.fetch(input, objects));
            snapshot.gather(&wanted, fetch).now_or_never().unwrap().unwrap();
            let plan = self.plan(&sources, &snapshot);
            if !snapshot.adopt_requests() {
                break plan;
            }
        };
        let mut sets = sets.into_inner();
        sets.dedup();
        (self.asked, self.inputs) =
            (sets[1..].iter().flatten().cloned().collect(), sets.pop().unwrap());
        self.node.apply(&plan.edits);
        self.memory.keep_timers_of(plan.memory.clone());
        plan
    }

    /// The same, once `time` has passed.
    pub fn after(&mut self, time: Duration, objects: &[Value]) -> Plan {
        self.now += time;
        self.carry_on(objects)
    }

    /// What `explain` would be told of the key `name`, after a pass with these objects.
    pub fn why_unclaimed(&self, objects: &[Value], name: &str) -> Vec<String> {
        let Self { source, node, config, memory, now, .. } = self;
        let (snapshot, guard) = (self.answer(objects), config.full_guard());
        let context = config.context("n", &snapshot);
        let listers = [Enabled { name: "", source, observe: false }.lister(context)];
        let situation = Situation::new(node, &listers, &guard, memory, *now, Purpose::Write);
        situation.inspect(|view| source.why_unclaimed(&context, view, name))
    }

    fn plan(&self, sources: &[Enabled<'_>], snapshot: &Snapshot) -> Plan {
        let Self { node, config, memory, now, boot, .. } = self;
        let listers =
            Vec::from_iter(sources.iter().map(|it| it.lister(config.context("n", snapshot))));
        let guard = config.full_guard();
        let situation = Situation::new(node, &listers, &guard, memory, *now, Purpose::Write);
        plan::plan(&Situation {
            boot_id: boot.id.as_deref(),
            one_patch: self.one_patch,
            ..situation
        })
    }

    pub fn answer(&self, objects: &[Value]) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.boot = self.boot.clone();
        snapshot.clock = NOON.parse().unwrap();
        snapshot.set_chore_results(self.chore_results.clone());
        snapshot.set_node("n", self.node.clone());
        for (object, time) in &self.deleted {
            let inputs = self.source.inputs(&self.config.context("n", &snapshot));
            let answers =
                inputs.iter().filter_map(|it| self.fetch(it, std::slice::from_ref(object)));
            for answer in answers {
                let Answer::Objects(found) = answer else { continue };
                found.into_values().for_each(|stored| snapshot.deleted.add(stored, *time));
            }
        }
        for input in &self.inputs {
            snapshot.set(input.clone(), self.fetch(input, objects));
        }
        snapshot
    }

    fn fetch(&self, input: &Input, objects: &[Value]) -> Option<Answer> {
        match input {
            Input::Objects(query) => {
                (!self.unreadable.contains(&query.kind())).then(|| list(query, objects))
            }
            Input::Host(_, part) if self.unreadable_facts.contains(part) => Some(Answer::Failure),
            Input::Host(_, part) => self.host.get(part).cloned().map(Answer::Host),
            Input::Metrics(query) => {
                let reading = |name: &String| Some((name.clone(), self.metrics.get(name)?.clone()));
                query.names.iter().map(reading).collect::<Option<_>>().map(Answer::Metrics)
            }
            Input::Series(query) => {
                let url = query.settings.url.clone().map(String::from).unwrap_or_default();
                Some(self.series.get(&url)?.clone().map_or(Answer::Failure, Answer::Series))
            }
            Input::Check(_, check) => {
                self.checks.get(&check.target.to_string()).cloned().map(Answer::Check)
            }
            Input::Chore(_) => None,
        }
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        self.node.get(&Key::label(name))
    }

    /// Another writer's change.
    pub fn write(&mut self, key: Key, value: Option<&str>) {
        self.node.apply(&[(key, value.map(str::to_owned))].into());
    }

    /// The keys that are not bookkeeping, as in `label a=b`.
    pub fn keys(&self) -> Vec<String> {
        let keys = self.node.keys.iter().filter(|(key, _)| !bookkeeping::contains(key));
        keys.map(|(key, value)| key.with_value(value)).collect()
    }
}

fn list(query: &Query, objects: &[Value]) -> Answer {
    let found = objects.iter().filter(|object| {
        let has = |(field, value): &(&str, String)| {
            field.split('.').fold(*object, |part, name| &part[name]) == value
        };
        object["kind"] == query.kind()
            && query.field.as_ref().is_none_or(has)
            && query
                .label
                .as_ref()
                .is_none_or(|(key, value)| object["metadata"]["labels"][key] == *value)
            && query
                .namespace
                .as_ref()
                .is_none_or(|namespace| object["metadata"]["namespace"] == *namespace)
    });
    found
        .map(Value::to_string)
        .filter_map(|json| query.store(&Meta::parse(&json).unwrap(), &json))
        .collect()
}

pub fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// An object whose UID is its name.
pub fn object(kind: &str, name: &str, spec: &str) -> Value {
    json!({"kind": kind, "metadata": {"name": name, "uid": name, "generation": 1}, "spec": yaml(spec)})
}

/// Sets the field at a path like `metadata/namespace`.
pub fn with(mut object: Value, path: &str, value: &str) -> Value {
    *path.split('/').fold(&mut object, |part, name| &mut part[name]) = yaml(value);
    object
}

pub fn terminating(object: Value) -> Value {
    with(object, "metadata/deletionTimestamp", "2026-01-01T00:00:00Z")
}

pub fn younger(object: Value) -> Value {
    with(object, "metadata/creationTimestamp", "2026-01-01T00:00:00Z")
}

pub fn reasons(plan: &Plan) -> Vec<&'static str> {
    plan.problems.iter().map(|problem| problem.id.reason.name).collect()
}
