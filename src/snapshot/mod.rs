//! What is known right now of the cluster, the host and the node's metrics. Sources say what
//! they need as inputs, feeds and chores fill in the answers, and nothing here does I/O.

mod boot;
pub mod checks;
mod chore;
mod deleted;
mod derived;
pub mod facts;
pub mod finalizer;
pub mod inventory;
pub mod metrics;
mod node_status;
mod object;
mod query;
pub mod series;
pub mod slots;
pub mod spellings;
mod text_map;

use std::{
    any::{Any, TypeId},
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
    sync::Arc,
    time::Instant,
};

use jiff::Timestamp;

pub use self::{
    boot::Boot,
    chore::{Chore, ChoreResult, Chores},
    node_status::NodeStatus,
    object::{Meta, Object, Place, Stored, read},
    query::{Query, Resource, Sought, Target, Watched},
    text_map::TextMap,
};
use self::{
    checks::{Check, Impact, Interest},
    deleted::Deleted,
    derived::Derived,
    facts::{Fact, Part},
    metrics::Reading,
    node_status::StatusCache,
};
use crate::{expr, model::Node};

/// Enough for the maps of the Node as a few rounds of a pass show them.
const SHARED_VALUES: usize = 16;
/// Enough for all of the Node's annotations, and many changes of them.
const SHARED_TEXT_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Objects(Query),
    Metrics(metrics::Query),
    /// From the one endpoint that the query has as its `url`.
    Series(metrics::Query),
    /// A check of the host whose root is here.
    Check(PathBuf, Check),
    /// A part of the facts of the host whose root is here.
    Host(PathBuf, Part),
    /// The result of a chore, by its type.
    Chore(TypeId),
}

pub enum Answer {
    Objects(BTreeMap<Place, Stored>),
    Metrics(BTreeMap<String, Reading>),
    Series(series::Page),
    Check(checks::Reading),
    Host(Fact),
    Chore(ChoreResult),
    /// There is none, and its feed has said why.
    Failure,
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
            Self::Metrics(_) | Self::Series(_) => f.write_str("this node's metrics"),
            Self::Check(_, check) => write!(f, "the check of {}", check.target),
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

/// An input, and the name of the source that asks for it.
type Request = (&'static str, Input);

/// Each getter gives `None` where the answer is unknown.
#[derive(Default)]
pub struct Snapshot {
    /// Every input that is asked for, with its answer while that is complete and current.
    answers: BTreeMap<Input, Option<Answer>>,
    node_status: StatusCache,
    /// The inputs that the last plan needed for the owners that select the node, and those that
    /// the plan that is being made has needed so far.
    requested: BTreeSet<Request>,
    requests: RefCell<BTreeSet<Request>>,
    /// The same for how those plans have used each check's result.
    interests: BTreeMap<Check, Interest>,
    new_interests: RefCell<BTreeMap<Check, Interest>>,
    shared_values: RefCell<Vec<expr::Value>>,
    /// With the sum of their lengths.
    shared_texts: RefCell<(BTreeSet<Arc<str>>, usize)>,
    derived: Derived,
    pub boot: Boot,
    pub deleted: Deleted,
    /// The time of day, by which a Node's age is judged.
    pub clock: Timestamp,
    /// How often the Node has been listed. After a break the cluster may have gone back to a backup.
    pub node_lists: u64,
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
            new.extend(self.requested().cloned());
            new.extend(self.stand_ins(&new));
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

    /// The metrics that were asked for earlier, while those that replace them have no answer. So a
    /// policy that names one more metric does not make the others unknown.
    fn stand_ins(&self, wanted: &BTreeSet<Input>) -> Vec<Input> {
        let has_answer = |input: &&Input| {
            matches!(self.answer(input), Some(Answer::Metrics(_) | Answer::Series(_)))
        };
        let awaited = wanted.iter().filter(|input| !has_answer(input));
        let replaces = |new: &Input, old: &Input| match (new, old) {
            (Input::Metrics(new), Input::Metrics(old)) => !new.names.is_disjoint(&old.names),
            (Input::Series(new), Input::Series(old)) => {
                new.settings == old.settings && !new.names.is_disjoint(&old.names)
            }
            _ => false,
        };
        let answered = self.answers.keys().filter(has_answer);
        answered.filter(|old| awaited.clone().any(|new| replaces(new, old))).cloned().collect()
    }

    /// Notes that an owner which selects the node reads `input`. Only a plan can tell which do.
    pub fn request(&self, source: &'static str, input: Input) {
        self.requests.borrow_mut().insert((source, input));
    }

    /// Notes how an owner uses the result of a check that it has requested.
    pub fn note_interest(&self, check: &Check, interest: &Interest) {
        self.new_interests.borrow_mut().entry(check.clone()).or_default().merge(interest);
    }

    /// What it would mean for the last plan if `reading` became the answer to `input`.
    pub fn impact(&self, input: &Input, reading: &checks::Reading) -> Impact {
        match (input, self.answer(input)) {
            (Input::Check(_, check), Some(Answer::Check(old))) => {
                self.interests.get(check).map_or(Impact::Pass, |it| it.impact(old, reading))
            }
            _ => Impact::PassAndLog,
        }
    }

    /// Ends a plan: the next gathering is for what it has requested. Returns whether any is new.
    pub fn adopt_requests(&mut self) -> bool {
        self.requested = self.requests.take();
        self.interests = self.new_interests.take();
        !self.requested().all(|input| self.asks_for(input))
    }

    pub fn requested(&self) -> impl Iterator<Item = &Input> {
        self.requested.iter().map(|(_, input)| input)
    }

    pub fn requested_by(&self, source: &str) -> impl Iterator<Item = &Input> {
        self.requested.iter().filter(move |(name, _)| *name == source).map(|(_, input)| input)
    }

    /// An equal value from earlier, if there is one. Then all who keep a large value share one
    /// copy, and tell at a glance that it has not changed.
    pub fn share(&self, value: expr::Value) -> expr::Value {
        let mut values = self.shared_values.borrow_mut();
        let shared = values.iter().position(|it| *it == value).map_or(value, |n| values.remove(n));
        values.truncate(SHARED_VALUES - 1);
        values.insert(0, shared.clone());
        shared
    }

    /// The same for a long string. A Node can have so many that they would push the maps out.
    pub fn share_text(&self, text: &str) -> expr::Value {
        let (texts, bytes) = &mut *self.shared_texts.borrow_mut();
        if let Some(shared) = texts.get(text) {
            return shared.clone().into();
        }
        if *bytes > SHARED_TEXT_BYTES {
            (*texts, *bytes) = Default::default();
        }
        let shared = Arc::<str>::from(text);
        texts.insert(shared.clone());
        *bytes += text.len();
        shared.into()
    }

    /// What `make` gives, which must depend on nothing but the answers to `inputs`. It is kept
    /// until one of those changes.
    pub fn derive<T: Any + Send + Sync>(
        &self,
        inputs: Vec<Input>,
        make: impl FnOnce() -> T,
    ) -> Arc<T> {
        self.derived.get_or_make(inputs, make)
    }

    pub fn answer(&self, input: &Input) -> Option<&Answer> {
        self.answers.get(input)?.as_ref()
    }

    pub fn has_failed(&self, input: &Input) -> bool {
        matches!(self.answer(input), Some(Answer::Failure))
    }

    /// The version of each object that answers `input`.
    pub fn versions(&self, input: &Input) -> Option<BTreeMap<Place, &str>> {
        let Answer::Objects(objects) = self.answer(input)? else { return None };
        Some(
            objects.iter().map(|(place, it)| (place.clone(), &*it.meta.resource_version)).collect(),
        )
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
        match self.answer(&query.into())? {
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
        let Answer::Objects(nodes) = self.answer(&Input::node(name))? else {
            return None;
        };
        let Stored { meta, body } = nodes.values().next()?.clone();
        Some((meta, body.ok()?.downcast().ok()?))
    }

    /// `node` must be this snapshot's own.
    pub fn node_status(&self, node: &Node) -> &NodeStatus {
        self.node_status.get(node)
    }

    pub fn chore_result<R: Any>(&self) -> Option<&R> {
        match self.answer(&Input::Chore(TypeId::of::<R>()))? {
            Answer::Chore(result) => result.downcast_ref(),
            _ => None,
        }
    }

    pub fn set_chore_results(&mut self, results: Vec<ChoreResult>) {
        self.retain(|input| !matches!(input, Input::Chore(_)));
        results.into_iter().for_each(|result| self.add_chore_result(result));
    }

    pub fn add_chore_result(&mut self, result: ChoreResult) {
        self.set(Input::Chore((*result).type_id()), Some(Answer::Chore(result)));
    }

    /// Answers the query that the agent of this Node has for it.
    pub fn set_node(&mut self, name: &str, node: Node) {
        let stored = Stored { meta: Meta::default(), body: Ok(Arc::new(node)) };
        self.set(Input::node(name), Some(Answer::from_iter([stored])));
    }

    /// Without an answer, the input is still asked for.
    pub fn set(&mut self, input: Input, answer: Option<Answer>) {
        self.touch(&input);
        self.node_lists +=
            u64::from(is_of_nodes(&input) && matches!(answer, Some(Answer::Objects(_))));
        self.answers.insert(input, answer);
    }

    /// Returns false if `object` is the Node, with nothing new but its heartbeat.
    pub fn put(&mut self, input: &Input, object: Stored, now: Instant) -> bool {
        self.derived.forget(input);
        let Some(Some(Answer::Objects(objects))) = self.answers.get_mut(input) else { return true };
        let place = object.meta.place();
        let node = |stored| Stored::object::<Node>(stored)?.body.ok();
        let boot = self.boot.time.or(self.boot.agent_start);
        let is_a_heartbeat = is_of_nodes(input)
            && self.node_status.follow(objects.get(&place).and_then(node), node(&object), boot);

        let is_terminating = object.meta.is_terminating();
        let old = objects.insert(place, object);
        self.note_deletion(
            input,
            old.filter(|it| is_terminating && !it.meta.is_terminating()),
            now,
        );
        !is_a_heartbeat
    }

    /// Gives an object its new version, and keeps its body with all that is cached there.
    pub fn set_version(&mut self, input: &Input, meta: Meta) {
        if let Some(Some(Answer::Objects(objects))) = self.answers.get_mut(input)
            && let Some(object) = objects.get_mut(&meta.place())
        {
            object.meta.resource_version = meta.resource_version;
        }
    }

    pub fn remove(&mut self, input: &Input, meta: &Meta, now: Instant) {
        self.touch(input);
        if let Some(Some(Answer::Objects(objects))) = self.answers.get_mut(input) {
            let old = objects.remove(&meta.place());
            self.note_deletion(input, old, now);
        }
    }

    fn note_deletion(&mut self, input: &Input, old: Option<Stored>, now: Instant) {
        if let (Input::Objects(query), Some(old)) = (input, old)
            && query.is_shared()
        {
            self.deleted.add(old, now);
        }
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Input) -> bool) {
        for (input, _) in self.answers.extract_if(.., |input, _| !keep(input)) {
            self.derived.forget(&input);
        }
    }

    fn touch(&mut self, input: &Input) {
        self.derived.forget(input);
        if is_of_nodes(input) {
            self.node_status.forget();
        }
    }
}

fn is_of_nodes(input: &Input) -> bool {
    matches!(input, Input::Objects(query) if query.reads::<Node>())
}
