//! What is known right now of the cluster, the host and the node's metrics. Sources say what
//! they need as inputs, the agent's feeds fill in the answers, and nothing here does I/O.

pub mod facts;
pub mod metrics;
mod node_status;
mod object;
mod query;

use std::{cell::OnceCell, collections::BTreeMap, fmt, path::PathBuf, sync::Arc};

use self::{
    facts::{Fact, Part},
    metrics::Reading,
};
pub use self::{
    node_status::NodeStatus,
    object::{Meta, Object, Place, Stored, read},
    query::{Query, Resource, Sought, Target, Watched},
};
use crate::{model::Node, sources::lvms::duty::Standings};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Objects(Query),
    Metrics(metrics::Query),
    /// A part of the facts of the host whose root is here.
    Host(PathBuf, Part),
}

pub enum Answer {
    Objects(BTreeMap<Place, Stored>),
    Metrics(BTreeMap<String, Reading>),
    Host(Fact),
}

impl From<Query> for Input {
    fn from(query: Query) -> Self {
        Self::Objects(query)
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Objects(query) => query.fmt(f),
            Self::Metrics(_) => f.write_str("this node's metrics"),
            Self::Host(_, part) => part.fmt(f),
        }
    }
}

impl FromIterator<Stored> for Answer {
    fn from_iter<I: IntoIterator<Item = Stored>>(objects: I) -> Self {
        Self::Objects(objects.into_iter().map(|object| (object.meta.place(), object)).collect())
    }
}

/// Each getter gives `None` where the answer is unknown.
#[derive(Default)]
pub struct Snapshot {
    /// Every input that is asked for, with its answer while that is complete and current.
    answers: BTreeMap<Input, Option<Answer>>,
    /// How the chores on volume groups stand.
    pub standings: Standings,
    /// Made when an expression first reads it, and shared by all until the Node changes.
    node_status: OnceCell<NodeStatus>,
}

impl Snapshot {
    pub fn all<T: Watched>(&self) -> Option<Vec<Object<'_, T>>> {
        self.objects(Query::all::<T>())
    }

    /// The cluster-scoped `T` of this name, if it exists.
    pub fn named<T: Watched>(&self, name: &str) -> Option<Option<Object<'_, T>>> {
        Some(self.objects(Query::all::<T>().named(name))?.pop())
    }

    pub fn objects<T: 'static>(&self, query: Query) -> Option<Vec<Object<'_, T>>> {
        match self.answers.get(&query.into())?.as_ref()? {
            Answer::Objects(objects) => objects.values().map(Stored::object).collect(),
            _ => None,
        }
    }

    /// The names by which objects read as `T` are being watched, whether answered or not.
    pub fn watched_names<T: 'static>(&self) -> impl Iterator<Item = &str> {
        self.answers.keys().filter_map(|input| match input {
            Input::Objects(query) if query.reads::<T>() => query.name(),
            _ => None,
        })
    }

    pub fn metric(&self, name: &str) -> Option<&Reading> {
        self.answers.values().flatten().find_map(|answer| match answer {
            Answer::Metrics(readings) => readings.get(name),
            _ => None,
        })
    }

    pub fn host(&self, part: Part) -> Option<&Fact> {
        self.answers.iter().find_map(|entry| match entry {
            (Input::Host(_, its), Some(Answer::Host(fact))) if *its == part => Some(fact),
            _ => None,
        })
    }

    /// `node` must be this snapshot's own.
    pub fn node_status(&self, node: &Node) -> &NodeStatus {
        self.node_status.get_or_init(|| NodeStatus::of(node))
    }

    /// Answers an agent's query for its own Node, and returns that.
    pub fn set_node(&mut self, name: &str, node: Node) -> Input {
        let stored = Stored { meta: Meta::default(), body: Ok(Arc::new(node)) };
        let input = Query::all::<Node>().named(name).into();
        self.replace(&input, Answer::from_iter([stored]));
        input
    }

    pub fn replace(&mut self, input: &Input, answer: Answer) {
        self.touch(input);
        self.answers.insert(input.clone(), Some(answer));
    }

    pub fn put(&mut self, input: &Input, object: Stored) {
        self.touch(input);
        if let Some(Some(Answer::Objects(objects))) = self.answers.get_mut(input) {
            objects.insert(object.meta.place(), object);
        }
    }

    pub fn remove(&mut self, input: &Input, meta: &Meta) {
        if let Some(Some(Answer::Objects(objects))) = self.answers.get_mut(input) {
            objects.remove(&meta.place());
        }
    }

    /// It is asked for, and has no answer.
    pub fn await_answer(&mut self, input: &Input) {
        self.answers.insert(input.clone(), None);
    }

    pub fn forget(&mut self, input: &Input) {
        self.answers.remove(input);
    }

    fn touch(&mut self, input: &Input) {
        if matches!(input, Input::Objects(query) if query.reads::<Node>()) {
            self.node_status.take();
        }
    }
}
