//! The planner, driven by hand through a model Node and two model sources.

mod chains;
mod churn;
mod doubt;
mod drift;
mod histories;
mod ledgers;
mod ownership;
mod properties;
mod room;
mod source_tools;
mod startup;
mod status_keys;
mod timers;
mod unknown_keys;

use std::{cell::Cell, cmp::Reverse, sync::Arc, time::Duration};

use super::*;
use crate::model::*;

const KINDS: [&str; 2] = ["A", "B"];

/// `a` is a label, `a:NoSchedule` a taint, `@a` an annotation, and `#a/b` a resource.
fn key(text: &str) -> Key {
    if let Some(name) = text.strip_prefix('#') {
        return Key::resource(name);
    }
    match (text.strip_prefix('@'), text.split_once(':')) {
        (Some(name), _) => Key::annotation(name),
        (None, Some((name, effect))) => Key::taint(name, Effect::parse(effect).unwrap()),
        (None, None) => Key::label(text),
    }
}

/// Words of the form `key=value`, or `key` for an empty value.
fn keys(text: &str) -> Keys {
    let pairs = text.split_whitespace().map(|word| word.split_once('=').unwrap_or((word, "")));
    pairs.map(|(name, value)| (key(name), value.to_owned())).collect()
}

#[derive(Clone, Debug, Default)]
struct Model {
    name: String,
    /// An index into [`KINDS`].
    source: usize,
    priority: i32,
    created: i64,
    generation: i64,
    /// Labels, each with whether it must be there, and with which value if that matters.
    selector: Vec<(Key, bool, String)>,
    claim: Claim,
    broken: bool,
    orphan: bool,
    marked: bool,
    dry_run: bool,
    /// Its condition is false, so it claims no key.
    idle: bool,
    pace: Pace,
}

fn owner(name: &str) -> Model {
    Model { name: name.into(), generation: 1, ..Model::default() }
}

impl Model {
    fn sets(mut self, text: &str, mode: Mode) -> Self {
        let wishes = keys(text).into_iter().map(|(key, value)| (key, Wish::Set { value, mode }));
        self.claim.keys.extend(wishes);
        self
    }

    fn keeps(self, text: &str) -> Self {
        self.sets(text, Mode::Keep)
    }

    fn removes(mut self, name: &str) -> Self {
        self.claim.keys.insert(key(name), Wish::Absent);
        self
    }

    fn lifts(mut self, name: &str) -> Self {
        self.claim.startup_taints.insert(key(name));
        self
    }

    /// `a=b`, `a` for any value, or `!a`.
    fn selects(mut self, text: &str) -> Self {
        for (label, value) in keys(text) {
            let absent = label.name().strip_prefix('!');
            self.selector.push((absent.map_or(label.clone(), key), absent.is_none(), value));
        }
        self
    }

    fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    fn of_source_b(self) -> Self {
        Self { source: 1, ..self }
    }

    fn id(&self) -> OwnerId {
        OwnerId::new("test", KINDS[self.source], None, &self.name)
    }

    fn report(&self, view: &NodeView<'_>) -> Owner {
        let id = self.id();
        let selects = self.selector.iter().all(|(label, present, value)| {
            *present
                == view.seen_by(&id, label).is_some_and(|seen| value.is_empty() || seen == value)
        });
        let verdict = match (self.broken, selects) {
            (true, _) => Verdict::broken(
                Problem::new(Some(&id), Reason::INVALID_OWNER, None, String::new()),
                selects,
                Taints::Only(self.claim.startup_taints.clone()),
            ),
            (false, true) if self.idle => Verdict::Claims(Arc::new(Claim {
                startup_taints: self.claim.startup_taints.clone(),
                idle: true,
                ..Claim::default()
            })),
            (false, true) => Verdict::Claims(Arc::new(self.claim.clone())),
            (false, false) => Verdict::Unselected,
        };
        let created = jiff::Timestamp::from_second(self.created).unwrap();
        Owner {
            id,
            rank: Some(Rank {
                priority: Reverse(self.priority),
                created,
                name: self.name.as_str().into(),
            }),
            verdict,
            revision: Some(Revision {
                uid: format!("{}{}", self.name, self.created),
                generation: self.generation,
            }),
            orphan: Some(self.orphan),
            bounds: None,
            finds_node_new: false,
            labels_its_nodes: self.marked,
            dry_run: self.dry_run,
            has_when: true,
            pace: self.pace,
            recurring: None,
        }
    }

    fn scope(&self) -> Scope<'_> {
        let requirement = |(label, present, value): &(Key, bool, String)| {
            let (present, value) = (*present, value.clone());
            let test = move |seen: Option<&str>| {
                present == seen.is_some_and(|it| value.is_empty() || it == value)
            };
            Read::Requirement(label.clone(), Box::new(test))
        };
        Scope {
            undecided: None,
            owner: Some(self.id()),
            deleted: None,
            names: Box::new(|taint| !self.dry_run && self.claim.startup_taints.contains(taint)),
            claims: Box::new(|key, _| {
                Some(Prospect::Exactly(self.claim.keys.get(key).filter(|_| !self.dry_run)?.value()))
            }),
            kinds: self.claim.keys.keys().map(Key::kind).collect(),
            reads: Box::new(move || self.selector.iter().map(requirement).collect()),
        }
    }
}

/// What a model source lists besides its owners.
#[derive(Clone, Debug, Default)]
struct Extras {
    leftovers: BTreeSet<Key>,
    pins: BTreeSet<Key>,
    /// Those of an owner whose chore is under way.
    delayed_lifts: BTreeSet<Key>,
}

#[derive(Clone, Debug)]
struct World {
    node: Node,
    owners: Vec<Model>,
    /// Source A could name any start-up taint, and source B none.
    listed: [bool; 2],
    observe: [bool; 2],
    extras: [Extras; 2],
    guard: Guard,
    one_patch: bool,
    memory: Memory,
    now: Instant,
    /// How often a source has been asked.
    listings: Cell<usize>,
}

fn world(text: &str) -> World {
    let mut node = Node::default();
    node.keys = keys(text);
    World {
        node,
        owners: Vec::new(),
        listed: [true; 2],
        observe: [false; 2],
        extras: Default::default(),
        guard: Guard { allow_status: true, ..Guard::default() },
        one_patch: false,
        memory: Memory::default(),
        now: Instant::now(),
        listings: Cell::new(0),
    }
}

/// One of the world's sources.
impl Scopes for (&World, usize) {
    fn scopes(&self) -> Vec<Scope<'_>> {
        let (world, source) = *self;
        let owners = world.owners.iter().filter(|it| it.source == source && world.listed[source]);
        owners.map(Model::scope).collect()
    }
}

impl World {
    fn plan(&self, purpose: Purpose) -> Plan {
        let sources = [0, 1].map(|source| Lister {
            kinds: vec![format!("{}.test", KINDS[source])],
            observe: self.observe[source],
            scopes: Box::new((self, source)),
            list: Box::new(move |view| {
                self.listings.update(|count| count + 1);
                if !self.listed[source] {
                    return Report::unlisted([Taints::Any, Taints::NONE][source].clone());
                }
                let owners = self.owners.iter().filter(|owner| owner.source == source);
                let Extras { leftovers, pins, delayed_lifts } = self.extras[source].clone();
                let busy = Owner::unranked(
                    OwnerId::new("test", KINDS[source], None, "busy"),
                    Verdict::held(HoldReason::Chore, Taints::Only(delayed_lifts)),
                );
                Report::Listed(Listing {
                    owners: owners.map(|owner| owner.report(view)).chain([busy]).collect(),
                    leftovers: leftovers.into_iter().map(|key| (key, String::new())).collect(),
                    pins: pins.into_iter().map(|key| (key, None)).collect(),
                })
            }),
        });
        let Self { node, guard, memory, now, .. } = self;
        let situation = Situation::new(node, &sources, guard, memory, *now, purpose);
        plan(&Situation { one_patch: self.one_patch, ..situation })
    }

    /// Plans and writes once.
    fn pass(&mut self) -> Plan {
        self.memory.reset_for(&self.node);
        let mut plan = self.plan(Purpose::Write);
        if plan.standstill == Some(Standstill::Yielding) {
            (self.now, self.memory) = (plan.deadline.unwrap(), plan.memory);
            plan = self.plan(Purpose::Write);
        }
        self.node.apply(&plan.edits);
        self.memory = plan.memory.clone();
        plan
    }

    /// One pass, after which a second must find nothing to do.
    #[track_caller]
    fn settle(&mut self) -> Plan {
        let plan = self.pass();
        assert_eq!(self.pass().edits, Edits::new(), "a second write");
        plan
    }

    /// Creates or replaces these owners, and settles.
    #[track_caller]
    fn apply(&mut self, owners: impl IntoIterator<Item = Model>) -> Plan {
        for owner in owners {
            self.owners.retain(|other| other.name != owner.name);
            self.owners.push(owner);
        }
        self.settle()
    }

    /// Also lets the time pass for which a start-up taint waits after a deletion.
    #[track_caller]
    fn delete(&mut self, name: &str) -> Plan {
        self.owners.retain(|owner| owner.name != name);
        let plan = self.settle();
        let is_a_gap = |(_, wait): &(_, Wait)| wait.timer == Timer::Replacement;
        let Some((_, gap)) = plan.owners.waits().find(is_a_gap) else { return plan };
        self.now = gap.until;
        self.settle()
    }

    /// Another writer's change.
    fn write(&mut self, name: &str, value: Option<&str>) {
        self.node.apply(&Edits::from([(key(name), value.map(str::to_owned))]));
    }

    fn restart(&mut self) {
        self.memory = Memory::default();
    }

    fn visible(&self) -> Keys {
        self.node.keys.clone().into_iter().filter(|(key, _)| !bookkeeping::contains(key)).collect()
    }

    fn state(&self) -> Option<&str> {
        self.node.get(&bookkeeping::state())
    }

    fn ledger(&self) -> serde_json::Value {
        serde_json::from_str(self.node.get(&bookkeeping::ledger()).unwrap_or("null")).unwrap()
    }

    /// The ledger's problems, as `owner Reason`.
    fn problems(&self) -> Vec<String> {
        let notes = self.ledger()["problems"].as_array().cloned().unwrap_or_default();
        let owner =
            |note: &serde_json::Value| note["owner"].as_str().map_or("-", |id| &id[7..]).to_owned();
        notes
            .iter()
            .map(|note| format!("{} {}", owner(note), note["reason"].as_str().unwrap()))
            .collect()
    }

    #[track_caller]
    fn assert(&self, text: &str, problems: &[&str]) {
        assert_eq!(self.visible(), keys(text));
        assert_eq!(self.problems(), problems);
    }
}
