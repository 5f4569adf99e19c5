//! What a policy's status should say, given its part of the tally. No I/O and no clock.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use crate::{
    fleet::{
        count, first_few,
        progress::State,
        tally::{OwnerStatus, Straggler},
    },
    model::{Bound, Reason},
    sources::policy::status::{Condition, Counts, Status},
    telemetry::log,
};

/// In seconds. A Node's age is by the API server's clock, and a condition's by the publisher's.
const CLOCK_SKEW: i64 = 60;
const LONGEST_REASON: usize = 64;
const MOST_GROUPS: usize = 3;

/// What is known of a policy without a look at any node.
pub struct Subject {
    pub generation: i64,
    pub is_terminating: bool,
    pub is_dry_run: bool,
    pub is_enforced: bool,
    pub why_unreadable: Option<String>,
    /// The type checker's first error and first warning, each with its field.
    pub mistake: Option<String>,
    pub warning: Option<String>,
}

/// The one condition that is True. kstatus would take Reconciling before Stalled if both were.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Ready,
    Reconciling,
    Stalled,
}

impl Phase {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ready => "Ready",
            Self::Reconciling => "Reconciling",
            Self::Stalled => "Stalled",
        }
    }
}

/// A status without its times.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub generation: i64,
    pub counts: Counts,
    pub phase: Phase,
    pub reason: String,
    pub message: String,
}

impl Summary {
    /// `unread` are the Nodes of which nothing can be told. `stored` says whether the policy has
    /// been Ready, so a restart forgets nothing.
    pub fn of(
        subject: &Subject,
        owner: &OwnerStatus,
        unread: &[Arc<str>],
        stored: &Status,
    ) -> Self {
        let ready =
            stored.true_condition(subject.generation).filter(|it| it.r#type == Phase::Ready.name());
        let behind = Behind::of(owner, ready.map(|it| it.last_transition_time.as_second()));
        let (phase, reason, mut message) = verdict(subject, owner, unread, &behind);
        message.extend(subject.warning.iter().map(|warning| format!(" Warning: {warning}.")));
        let counts = Counts {
            selected: owner.selected as i64,
            matched: owner.matched as i64,
            current: owner.current as i64,
            pending: owner.pending as i64,
            waiting: owner.waiting as i64,
            limited: owner.limited as i64,
            problem: owner.problem as i64,
            not_ready: owner.not_ready as i64,
        };
        let (generation, message) = (subject.generation, log::printable(&message));
        Self { generation, counts, phase, reason: reason.into(), message }
    }

    /// A condition keeps its time from `stored` while its status and its generation stay.
    pub fn status(&self, stored: &Status, now: Timestamp) -> Status {
        let now = Timestamp::from_second(now.as_second()).unwrap_or(now);
        let condition = |phase: Phase| {
            let status = if phase == self.phase { "True" } else { "False" };
            let old = stored.conditions.iter().find(|it| {
                it.r#type == phase.name()
                    && it.status == status
                    && it.observed_generation == self.generation
            });
            let has_message = phase == self.phase || phase == Phase::Ready;
            Condition {
                r#type: phase.name().into(),
                status: status.into(),
                observed_generation: self.generation,
                last_transition_time: old.map_or(now, |it| it.last_transition_time),
                reason: self.reason.clone(),
                message: if has_message { self.message.clone() } else { String::new() },
            }
        };
        Status {
            observed_generation: Some(self.generation),
            nodes: Some(self.counts),
            conditions: [Phase::Ready, Phase::Reconciling, Phase::Stalled].map(condition).into(),
        }
    }

    pub fn is_in(&self, stored: &Status) -> bool {
        self.status(stored, Timestamp::UNIX_EPOCH) == *stored
    }
}

/// The nodes that are not current, by what that means for Ready.
#[derive(Default)]
struct Behind<'a> {
    problems: Vec<&'a Straggler>,
    limited: Vec<&'a Straggler>,
    pending: Vec<&'a Straggler>,
    /// These three do not keep the policy from being Ready.
    waiting: Vec<&'a Straggler>,
    new: Vec<&'a Straggler>,
    not_ready: Vec<&'a Straggler>,
}

impl<'a> Behind<'a> {
    fn of(owner: &'a OwnerStatus, ready_since: Option<i64>) -> Self {
        // If no node has followed, an outage of them all must not turn the policy green.
        let has_any_followed = owner.current > 0
            || owner
                .stragglers
                .iter()
                .any(|it| it.state == State::Waiting && it.recorded.this_generation);
        let rollout = owner.slots.iter().find(|it| it.bound == Bound::Rollout);
        let is_soaking = |node: &str| rollout.is_some_and(|it| it.is_held_by(node));
        let mut behind = Self::default();
        for node in &owner.stragglers {
            let Straggler { state, recorded, registered, not_ready, .. } = *node;
            // The clocks may differ. A node that has followed an earlier generation is surely old,
            // so only one that has not gets the benefit of that doubt.
            let skew = if recorded.any_generation { 0 } else { CLOCK_SKEW };
            let list = match (state, ready_since) {
                (State::Waiting, _) if recorded.this_generation => &mut behind.waiting,
                (State::Limited, _) => &mut behind.limited,
                // The change itself may have brought a holder down.
                _ if not_ready && has_any_followed && !is_soaking(&node.node) => {
                    &mut behind.not_ready
                }
                (State::Problem, _) => &mut behind.problems,
                (_, Some(_)) if recorded.taint_waits => &mut behind.waiting,
                (_, Some(since)) if registered + skew >= since => &mut behind.new,
                _ => &mut behind.pending,
            };
            list.push(node);
        }
        behind
    }
}

fn verdict<'a>(
    subject: &Subject,
    owner: &OwnerStatus,
    unread: &[Arc<str>],
    behind: &Behind<'a>,
) -> (Phase, &'a str, String) {
    let generation = subject.generation;
    if subject.is_terminating {
        let left = names("Yet to release its keys", &Vec::from_iter(&owner.stragglers));
        return (Phase::Reconciling, "Deleting", format!("The policy is being deleted.{left}"));
    }
    if !subject.is_enforced {
        let message = "The agents do not enforce NodePolicies. Set sources.policy.mode to enforce.";
        return (Phase::Stalled, "NotEnforced", message.into());
    }
    if let Some(why) = &subject.why_unreadable {
        return (Phase::Stalled, Reason::INVALID_OWNER.name, why.clone());
    }
    if let Some(mistake) = &subject.mistake {
        let message = format!("An expression can never work ({mistake}). Correct it.");
        return (Phase::Stalled, "InvalidExpression", message);
    }
    if let Some(rollout) = owner.slots.iter().find(|it| it.halted) {
        return (
            Phase::Stalled,
            "RolloutHalted",
            format!("{rollout} Roll the change back, or mend those nodes."),
        );
    }
    if let [_, ..] = behind.problems[..] {
        let groups = groups(&behind.problems);
        let cause = groups[0].iter().find_map(|it| it.cause.as_deref());
        let cause = cause.map_or_else(
            || format!("Run `nodeward explain {}`.", groups[0][0].node),
            str::to_owned,
        );
        return (Phase::Stalled, reason_of(groups[0][0]), format!("{} {cause}", describe(&groups)));
    }
    if let Some(error) = &owner.error {
        return (Phase::Stalled, Reason::INVALID_OWNER.name, error.clone());
    }
    let slots = |bound| {
        let busy = owner.slots.iter().filter(|it| it.bound == bound);
        let busy =
            busy.filter(|it| bound == Bound::Rollout || !it.waiting.is_empty() || it.over > 0);
        String::from_iter(busy.take(MOST_GROUPS).map(|it| format!(" {it}")))
    };
    if !behind.limited.is_empty() {
        let nodes = count(behind.limited.len(), "node");
        let unnamed = || names("Waiting", &behind.limited);
        let slots = Some(slots(Bound::Limit)).filter(|it| !it.is_empty()).unwrap_or_else(unnamed);
        return (
            Phase::Stalled,
            "LimitReached",
            format!("Its limit keeps {nodes} waiting.{slots}"),
        );
    }
    if !behind.pending.is_empty() {
        let (causes, slots) = (describe(&groups(&behind.pending)), slots(Bound::Rollout));
        let message = format!("Not every node has followed. {causes}{slots}");
        return (Phase::Reconciling, "Pending", message);
    }
    if !unread.is_empty() {
        let message = format!(
            "This release cannot read the Node or the ledger of {}. Upgrade the publisher.",
            first_few(unread)
        );
        return (Phase::Reconciling, "NodesUnreadable", message);
    }
    let selected = count(owner.selected, "selected node");
    let (reason, summary) = match owner.selected {
        _ if subject.is_dry_run => (
            "DryRun",
            format!(
                "It is a dry run, and changes nothing on {selected}. `nodeward plan --ignore-dry-run` shows what it would do."
            ),
        ),
        0 => ("NoNodes", "It selects no node.".into()),
        _ if owner.current == 0 && !behind.new.is_empty() => (
            "NewNodes",
            format!("Generation {generation} is not yet current on any of {selected}."),
        ),
        _ => (
            "Followed",
            format!("Generation {generation} is current on {} of {selected}.", owner.current),
        ),
    };
    let remarks = [
        names("Waiting on a start-up taint", &behind.waiting),
        names("New, and yet to follow", &behind.new),
        names("NotReady, and behind", &behind.not_ready),
        slots(Bound::Limit),
    ];
    (Phase::Ready, reason, summary + &remarks.concat())
}

/// Nodes that are behind for the same cause, the largest group first.
fn groups<'a>(nodes: &[&'a Straggler]) -> Vec<Vec<&'a Straggler>> {
    let mut alike = BTreeMap::<_, Vec<_>>::new();
    nodes.iter().for_each(|&node| alike.entry(&node.detail).or_default().push(node));
    let mut groups = Vec::from_iter(alike.into_values());
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}

fn describe(groups: &[Vec<&Straggler>]) -> String {
    let sentence = |group: &Vec<&Straggler>| {
        let nodes = first_few(&Vec::from_iter(group.iter().map(|it| &it.node)));
        format!("On {nodes}: {}.", group[0].detail)
    };
    let others: usize = groups.iter().skip(MOST_GROUPS).map(Vec::len).sum();
    let others = (others > 0).then(|| format!("On {}: other causes.", count(others, "more node")));
    Vec::from_iter(groups.iter().take(MOST_GROUPS).map(sentence).chain(others)).join(" ")
}

/// A further sentence, if there are any.
fn names(words: &str, nodes: &[&Straggler]) -> String {
    let names = Vec::from_iter(nodes.iter().map(|it| &it.node));
    if names.is_empty() { String::new() } else { format!(" {words}: {}.", first_few(&names)) }
}

/// The reason in the node's ledger. A node can write anything there, and this becomes a metric's label.
fn reason_of(node: &Straggler) -> &str {
    let is_a_word = |word: &&str| {
        (1..=LONGEST_REASON).contains(&word.len())
            && word.bytes().all(|it| it.is_ascii_alphabetic())
    };
    node.detail.split(' ').next().filter(is_a_word).unwrap_or("Problem")
}
