//! What is known right now of the cluster, the host and the node's metrics. Sources say what
//! they need as inputs, feeds and chores fill in the answers, and nothing here does I/O.

mod chore;
pub mod facts;
pub mod finalizer;
pub mod metrics;
mod node_status;
mod object;
mod query;

use std::{
    any::{Any, TypeId},
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
    sync::Arc,
};

pub use self::{
    chore::{Chore, ChoreResult, Chores},
    node_status::NodeStatus,
    object::{Meta, Object, Place, Stored, read},
    query::{Query, Resource, Sought, Target, Watched},
};
use self::{
    facts::{Fact, Part},
    metrics::Reading,
};
use crate::model::Node;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Objects(Query),
    Metrics(metrics::Query),
    /// A part of the facts of the host whose root is here.
    Host(PathBuf, Part),
    /// The result of a chore, by its type.
    Chore(TypeId),
}

pub enum Answer {
    Objects(BTreeMap<Place, Stored>),
    Metrics(BTreeMap<String, Reading>),
    Host(Fact),
    Chore(ChoreResult),
}

impl Input {
    pub fn node(name: &str) -> Self {
        Query::all::<Node>().named(name).into()
    }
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
            Self::Chore(_) => f.write_str("the result of a chore"),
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
    /// Made when an expression first reads it, and shared by all until the Node changes.
    node_status: OnceCell<NodeStatus>,
}

impl Snapshot {
    /// Asks for exactly the inputs that are `wanted`, which depends on what is answered so far.
    /// `fetch` hears of each new one, and gives its answer if it has that at hand.
    pub async fn gather<E>(
        &mut self,
        wanted: impl Fn(&Self) -> BTreeSet<Input>,
        mut fetch: impl AsyncFnMut(&Input) -> Result<Option<Answer>, E>,
    ) -> Result<(), E> {
        loop {
            let (mut new, known) = (wanted(self), self.answers.len());
            self.retain(|input| matches!(input, Input::Chore(_)) || new.remove(input));
            // An answer that is dropped may have been the reason for another input.
            let mut has_changed = self.answers.len() < known;
            for input in new {
                let answer = fetch(&input).await?;
                has_changed |= answer.is_some();
                self.set(input, answer);
            }
            if !has_changed {
                return Ok(());
            }
        }
    }

    pub fn asks_for(&self, input: &Input) -> bool {
        self.answers.contains_key(input)
    }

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

    /// The Node, if it is known, exists and can be read, for a caller that outlasts this borrow.
    pub fn shared_node(&self, name: &str) -> Option<(Meta, Arc<Node>)> {
        let Answer::Objects(nodes) = self.answers.get(&Input::node(name))?.as_ref()? else {
            return None;
        };
        let Stored { meta, body } = nodes.values().next()?.clone();
        Some((meta, body.ok()?.downcast().ok()?))
    }

    /// `node` must be this snapshot's own.
    pub fn node_status(&self, node: &Node) -> &NodeStatus {
        self.node_status.get_or_init(|| NodeStatus::of(node))
    }

    pub fn chore_result<R: Any>(&self) -> Option<&R> {
        match self.answers.get(&Input::Chore(TypeId::of::<R>()))?.as_ref()? {
            Answer::Chore(result) => result.downcast_ref(),
            _ => None,
        }
    }

    pub fn set_chore_results(&mut self, results: Vec<ChoreResult>) {
        for result in results {
            self.set(Input::Chore((*result).type_id()), Some(Answer::Chore(result)));
        }
    }

    /// Answers the query that the agent of this Node has for it.
    pub fn set_node(&mut self, name: &str, node: Node) {
        let stored = Stored { meta: Meta::default(), body: Ok(Arc::new(node)) };
        self.set(Input::node(name), Some(Answer::from_iter([stored])));
    }

    /// Without an answer, the input is still asked for.
    pub fn set(&mut self, input: Input, answer: Option<Answer>) {
        self.touch(&input);
        self.answers.insert(input, answer);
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

    pub fn retain(&mut self, mut keep: impl FnMut(&Input) -> bool) {
        self.answers.retain(|input, _| keep(input));
    }

    fn touch(&mut self, input: &Input) {
        if matches!(input, Input::Objects(query) if query.reads::<Node>()) {
            self.node_status.take();
        }
    }
}
