//! What NFD's master would make of one node: the worker's labels, those of NodeFeature objects, and
//! then every rule in turn. Where NFD would lose keys to an error, this notes which they could be.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    api::{NodeFeature, Rule, RuleList, Texts},
    default_labels::{DefaultLabel, LOCAL},
    discovery::Unknown,
    error::Error,
    filter,
    host::Host,
    names::{NameMap, Names},
    outputs,
    rule::{Knowledge, MATCHED, Outcome, Uncertainty},
};
use crate::{
    expr::Budget,
    model::{Key, Kind, OwnerId, Problem, Reason, excerpt},
    snapshot::{Meta, Object, Watched},
};

pub const RULE_FAILED: Reason = Reason::local("RuleFailed");
/// The most keys of one rule, as of one policy. It may have as many vars again.
pub const MOST_KEYS: usize = 256;
const MOST_ANNOTATION_BYTES: usize = 16 << 10;
/// The steps that no other rule can take from a rule. They are enough for an ordinary one.
const OWN_STEPS: usize = 5_000;
/// Enough to try a regular expression on the name of each of a kernel's options.
pub const MOST_STEPS: usize = 4_000_000;
const POOL_STEPS: usize = 3 * MOST_STEPS;
/// For the keys and vars of all rules, each with [`BYTES_A_KEY`]. The ledger has to take the keys.
const POOL_BYTES: usize = 192 << 10;
const BYTES_A_KEY: usize = 16;
const MOST_PROBLEMS: usize = 64;

/// Who gives keys, in the order in which they count.
pub enum Publisher<'a> {
    Host(Host),
    ThirdParty(Object<'a, NodeFeature>),
}

/// A value, and who gave it.
pub struct Given {
    pub value: String,
    /// Such as `rule "gpu" of NodeFeatureRule/vendor`.
    pub origin: Arc<str>,
    /// Its place in the order in which keys were given. Later ones win.
    turn: usize,
}

#[derive(Default)]
pub struct Evaluation {
    pub keys: BTreeMap<Key, Given>,
    /// Keys that were given and then dropped, each with a sentence on why.
    pub dropped: BTreeMap<Key, String>,
    pub problems: Vec<Problem>,
    /// The features and elements that dynamic values stand for.
    pub referenced: BTreeSet<(String, String)>,
    /// Whether a feature is unknown because its facts have no answer, which is no problem.
    pub lacks_facts: bool,
    /// The objects of which some result is unknown for want of a feature. The owner stands for any.
    pub undecided: BTreeSet<OwnerId>,
    /// The keys that a rule or a feature might have given had it been known, each with its turn.
    gaps: BTreeMap<Kind, NameMap<usize>>,
    /// The turn of the last object that cannot be read. It may give any key.
    unread_turn: Option<usize>,
}

/// Hears how each rule fares, with the rule's origin and what it was matched against.
pub type Listener<'a> = &'a mut dyn FnMut(&str, &Rule, &Outcome<'_>, &Knowledge);

impl Evaluation {
    /// `rules` must be sorted by name.
    pub fn of(
        owner: &OwnerId,
        publishers: Vec<Publisher<'_>>,
        rules: &[Object<'_, RuleList>],
        listener: Listener<'_>,
    ) -> Self {
        let (result, known) = Default::default();
        let mut run = Run {
            owner,
            result,
            known,
            turn: 0,
            steps: POOL_STEPS,
            bytes: POOL_BYTES,
            doubt_bytes: POOL_BYTES,
        };
        publishers.into_iter().for_each(|publisher| run.publish(publisher));
        for object in rules {
            let id = RuleList::RESOURCE.owner(object.meta);
            match object.body {
                Ok(list) => list.rules.iter().for_each(|rule| run.apply(&id, rule, listener)),
                Err(why) => run.note_unreadable(&id, why),
            }
        }
        run.finish()
    }

    /// Whether `key` must stay as the node has it, because whoever has the last word on it is not known.
    pub fn holds(&self, key: &Key) -> bool {
        let gap = self.gaps.get(&key.kind()).and_then(|gaps| gaps.get(key.name()));
        let given = self.keys.get(key);
        gap.max(self.unread_turn).is_some_and(|turn| given.is_none_or(|given| turn > given.turn))
    }

    /// Whether it holds keys of this kind.
    pub fn has_gaps_in(&self, kind: Kind) -> bool {
        self.unread_turn.is_some() || self.gaps.keys().any(|it| it.is_like(kind))
    }
}

struct Run<'a> {
    owner: &'a OwnerId,
    result: Evaluation,
    known: Knowledge,
    turn: usize,
    /// What is left of the pools.
    steps: usize,
    bytes: usize,
    doubt_bytes: usize,
}

impl Run<'_> {
    fn publish(&mut self, publisher: Publisher<'_>) {
        match publisher {
            Publisher::Host(host) => self.publish_host(host),
            Publisher::ThirdParty(Object { meta, body }) => match body {
                Ok(body) => {
                    self.known.features.merge(body.features.clone());
                    self.give(origin_of(meta).into(), outputs::keys(Kind::Label, &body.labels));
                }
                Err(why) => self.note_unreadable(&NodeFeature::RESOURCE.owner(meta), why),
            },
        }
    }

    fn publish_host(&mut self, Host { features, unknown, labels, unknown_labels }: Host) {
        self.known.features.merge(features);
        self.known.unknown = unknown.keys().copied().collect();
        self.result.lacks_facts = unknown.values().any(|why| matches!(why, Unknown::Unanswered(_)));
        let mut unreadable = unknown.iter().filter_map(|(feature, why)| match why {
            Unknown::Unreadable(cause) => Some((*feature, cause)),
            Unknown::Unanswered(_) => None,
        });
        if let Some((first, cause)) = unreadable.next() {
            let all =
                Vec::from_iter([first].into_iter().chain(unreadable.map(|it| it.0))).join(", ");
            let message = format!("NFD's keys that depend on {all} stay as they are. {cause}");
            self.report(Reason::HOST_UNREADABLE, None, message);
        }
        if unknown_labels.contains(&Names::ALL) {
            self.result.undecided.insert(self.owner.clone());
        }
        // The gaps get the earlier turn, so that a label which could be read is not held.
        self.turn += 1;
        unknown_labels.into_iter().for_each(|names| self.leave_gap(Kind::Label, names));
        self.turn += 1;
        for (name, DefaultLabel { value, feature }) in labels {
            let origin = match feature {
                LOCAL => "host's features.d".into(),
                _ => format!("default labels of {feature}").into(),
            };
            self.result.keys.insert(Key::label(&name), Given { value, origin, turn: self.turn });
        }
    }

    fn note_unreadable(&mut self, object: &OwnerId, why: &str) {
        self.turn += 1;
        self.result.unread_turn = Some(self.turn);
        // NFD may well read it, so no rule may count on what it has not given.
        self.known.mark_uncertain(Names::ALL, Uncertainty::Unreadable);
        // It may quote a value of any length.
        let why = &why[..why.floor_char_boundary(500)];
        let message = format!(
            "{object} cannot be read: {why}. Correct it. Until then no key of NFD's is taken away."
        );
        self.report(Reason::INVALID_OWNER, None, message);
    }

    fn apply(&mut self, object: &OwnerId, rule: &Rule, listener: Listener<'_>) {
        let origin = format!("rule \"{}\" of {object}", excerpt(&rule.name));
        let mut budget = Budget::of(MOST_STEPS.min(OWN_STEPS + self.steps));
        let mut outcome = self.known.apply(rule, &mut budget);
        self.steps = self.steps.saturating_sub(budget.spent().saturating_sub(OWN_STEPS));
        if let Outcome::Matched { labels, vars, .. } = &outcome
            && let Err(why) = self.make_room(&outputs::of(rule, labels), vars)
        {
            outcome = Outcome::Failed(why);
        }
        listener(&origin, rule, &outcome, &self.known);

        let mut references = Texts::new();
        match outcome {
            Outcome::Missed(_) => {}
            Outcome::Undecided(_, why) => {
                if why == Uncertainty::Unreadable {
                    self.result.undecided.insert(object.clone());
                }
                self.doubt(rule, why);
            }
            Outcome::Failed(error) => return self.fail(&origin, rule, &error),
            Outcome::Matched { labels, vars, uncertain } => {
                uncertain.into_iter().for_each(|why| self.doubt(rule, why));
                self.give(origin.into(), outputs::of(rule, &labels));
                references.extend(labels.into_iter().chain(vars));
            }
        }
        self.known.features.attributes.entry(MATCHED.into()).or_default().extend(references);
    }

    fn make_room(&mut self, keys: &BTreeMap<Key, &str>, vars: &Texts) -> Result<(), Error> {
        check_size(keys, vars)?;
        let sizes = keys.iter().map(|(key, value)| key.name().len() + value.len());
        let sizes = sizes.chain(vars.iter().map(|(name, value)| name.len() + value.len()));
        let left = self.bytes.checked_sub(sizes.map(|size| size + BYTES_A_KEY).sum());
        let full = || format!("all rules together give more than {} KiB", POOL_BYTES >> 10);
        self.bytes = left.ok_or_else(|| Error::Failed(full()))?;
        Ok(())
    }

    fn fail(&mut self, origin: &str, rule: &Rule, error: &Error) {
        let (why, reason) = match error {
            Error::Invalid(_) => (Uncertainty::Failure, Reason::INVALID_OWNER),
            Error::Failed(_) => (Uncertainty::Failure, RULE_FAILED),
            Error::Unsupported(_) => (Uncertainty::Unreadable, Reason::INVALID_OWNER),
            Error::OverBudget => (Uncertainty::Unreadable, RULE_FAILED),
        };
        self.doubt(rule, why);
        // The ledger tells problems apart by their keys, so a rule goes by the first of its own.
        let key = outputs::possible(rule).into_iter().next().map(|(kind, names)| match names {
            Names::Exactly(name) => Key::new(kind, &name),
            Names::StartingWith(start) => Key::new(kind, &format!("{start}*")),
        });
        let message = format!(
            "The {origin} fails: {error}. Correct the rule. Until then its keys stay as they are."
        );
        self.report(reason, key.as_ref(), message);
    }

    /// Notes that the rule might have given anything that it can.
    fn doubt(&mut self, rule: &Rule, why: Uncertainty) {
        self.turn += 1;
        for (kind, names) in outputs::possible(rule) {
            let names = self.within_pool(names);
            self.leave_gap(kind, names);
        }
        for names in outputs::possible_references(rule) {
            let names = self.within_pool(names);
            self.known.mark_uncertain(names, why);
        }
    }

    /// Once the names in doubt have used up their pool, every name is in doubt.
    fn within_pool(&mut self, names: Names) -> Names {
        let (Names::Exactly(name) | Names::StartingWith(name)) = &names;
        let left = self.doubt_bytes.checked_sub(name.len() + BYTES_A_KEY);
        self.doubt_bytes = left.unwrap_or(0);
        if left.is_some() { names } else { Names::ALL }
    }

    fn leave_gap(&mut self, kind: Kind, names: Names) {
        // What could be any key is taken to override none, or it would freeze every value.
        let turn = if names == Names::ALL { 0 } else { self.turn };
        self.result.gaps.entry(kind).or_default().insert(names, turn);
    }

    fn give(&mut self, origin: Arc<str>, keys: BTreeMap<Key, &str>) {
        self.turn += 1;
        for (key, value) in keys {
            let given = Given { value: value.into(), origin: origin.clone(), turn: self.turn };
            self.result.keys.insert(key, given);
        }
    }

    /// Resolves dynamic values and filters, last of all: a bad later value removes a good earlier one.
    fn finish(mut self) -> Evaluation {
        for (key, mut given) in std::mem::take(&mut self.result.keys) {
            let wants = |value: &str| {
                format!("The {} gives {}", given.origin, shortened(&key).with_value(value))
            };
            if let Some(reference) = outputs::reference(&key, &given.value) {
                let Some(value) = reference.and_then(|it| self.resolve(&key, it)) else {
                    let why = format!(
                        "{}, but no such attribute of the node is known.",
                        wants(&given.value)
                    );
                    self.result.dropped.insert(key, why);
                    continue;
                };
                given.value = value;
            }
            let Err(refusal) = filter::check(&key, Some(&given.value)) else {
                self.result.keys.insert(key, given);
                continue;
            };
            let why = format!("{}, but {refusal}.", wants(&given.value));
            self.report(refusal.reason(), Some(&key), why.clone());
            self.result.dropped.insert(key, why);
        }
        self.result
    }

    fn resolve(&mut self, key: &Key, (feature, element): (&str, &str)) -> Option<String> {
        self.result.referenced.insert((feature.into(), element.into()));
        let uncertainty = self.known.uncertainty(feature, element);
        if uncertainty.is_some() {
            self.turn += 1;
            self.leave_gap(key.kind(), Names::Exactly(key.name().into()));
        }
        if uncertainty == Some(Uncertainty::Unreadable) {
            self.result.undecided.insert(self.owner.clone());
            return None;
        }
        self.known.features.attributes_of(feature)?.get(element).map(String::from)
    }

    fn report(&mut self, reason: Reason, key: Option<&Key>, message: String) {
        let problem = Problem::new(Some(self.owner), reason, key.map(shortened).as_ref(), message);
        let problems = &mut self.result.problems;
        if problems.len() < MOST_PROBLEMS && problems.iter().all(|it| it.id != problem.id) {
            problems.push(problem);
        }
    }
}

fn origin_of(meta: &Meta) -> String {
    format!("object {}", NodeFeature::RESOURCE.owner(meta))
}

/// A name that is not valid can have any length, and a problem's key goes in the ledger.
fn shortened(key: &Key) -> Key {
    Key::new(key.kind(), &key.name()[..key.name().floor_char_boundary(320)])
}

/// Whether these are too many for one rule.
pub fn check_size(keys: &BTreeMap<Key, &str>, vars: &Texts) -> Result<(), Error> {
    let annotations = keys.iter().filter(|(key, _)| key.kind() == Kind::Annotation);
    let bytes: usize = annotations.map(|(key, value)| key.name().len() + value.len()).sum();
    if keys.len().max(vars.len()) > MOST_KEYS {
        Err(Error::Failed(format!("it gives more than {MOST_KEYS} keys or vars")))
    } else if bytes > MOST_ANNOTATION_BYTES {
        Err(Error::Invalid(format!(
            "it has over {} KiB of annotations",
            MOST_ANNOTATION_BYTES >> 10
        )))
    } else {
        Ok(())
    }
}
