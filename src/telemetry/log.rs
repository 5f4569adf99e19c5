//! Every kind of log entry. All of them pass through here, so that text from the cluster can
//! neither forge a line nor drive a terminal.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use tracing::Level;

use super::{queue::Queue, stats::STATS};
use crate::{
    model::{Key, OwnerId, Problem, ProblemId},
    plan::Change,
};

/// A message may quote a webhook or a broken owner, and those have no limit of their own.
const LONGEST_TEXT: usize = 2000;

static NODE: OnceLock<String> = OnceLock::new();
/// The least severe level that is logged, and where to. Only the agent has a log.
pub(super) static OUTPUT: OnceLock<(Level, Vec<Arc<Queue>>)> = OnceLock::new();

// The journal's `MESSAGE_ID` for each kind of entry. People filter by these, so none ever changes.
const STATUS: &str = "22894094727e41d4a5e22cba14e4ffc6";
const DETAIL: &str = "04d7b536ec104cd195c1a8dcc57b0454";
const FATAL: &str = "44f829c4d373448f944f0e6b52404704";
const CHANGE: &str = "e32f0890ab104e57a3ac99b836d45f2d";
const CHORE: &str = "70284648d6ea482e93175f44dce80543";
const CHECK: &str = "9c1f6e0b52d84a7fb3a6d47e18c5029d";
const FORESEEN: &str = "33af63a75a1544a6bf15f2b927e258ed";
const PROBLEM: &str = "830dc75d7f594d03a2d85ad53eea9e92";
const SOLVED: &str = "58245901e7ae49d0ab0fe7db7295cd75";
const DROPPED: &str = "6b1d0c5e9a7f4f3c8e2a41d7c90b35f8";

#[derive(Default)]
struct Fields<'a> {
    owner: Option<&'a OwnerId>,
    key: Option<&'a Key>,
    action: Option<&'static str>,
    reason: Option<&'static str>,
    dry_run: bool,
}

/// An entry that can wait for its turn to be written.
pub(super) struct Entry {
    pub time: Timestamp,
    id: &'static str,
    level: Level,
    node: Option<&'static str>,
    owner: Option<String>,
    kind: Option<&'static str>,
    key: Option<String>,
    action: Option<&'static str>,
    reason: Option<&'static str>,
    dry_run: bool,
    pub message: String,
}

impl Entry {
    fn new(id: &'static str, level: Level, fields: Fields<'_>, message: &str) -> Self {
        Self {
            time: Timestamp::now(),
            id,
            level,
            node: NODE.get().map(String::as_str),
            owner: fields.owner.map(|owner| printable(&owner.to_string())),
            kind: fields.key.map(|key| key.kind().noun()),
            key: fields.key.map(|key| printable(key.name())),
            action: fields.action,
            reason: fields.reason,
            dry_run: fields.dry_run,
            message: printable(message),
        }
    }

    /// Stands in place of `count` entries that `sink` never got.
    pub fn gap(count: u64, sink: &str, time: Timestamp) -> Self {
        let message =
            format!("Dropped {count} log lines here, because {sink} did not take them in time.");
        Self { time, ..Self::new(DROPPED, Level::WARN, Fields::default(), &message) }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        let texts = [&self.message].into_iter().chain(&self.owner).chain(&self.key);
        size_of::<Self>() + texts.map(String::capacity).sum::<usize>()
    }

    /// Gives it to this thread's subscriber, which may block.
    pub fn write(&self) {
        // tracing takes only a constant for the level.
        macro_rules! at {
            ($level:expr) => {
                tracing::event!(
                    $level,
                    message_id = self.id,
                    node = self.node,
                    owner = self.owner,
                    kind = self.kind,
                    key = self.key,
                    action = self.action,
                    reason = self.reason,
                    dry_run = self.dry_run.then_some(true),
                    "{}",
                    self.message
                )
            };
        }
        match self.level {
            Level::ERROR => at!(Level::ERROR),
            Level::WARN => at!(Level::WARN),
            Level::INFO => at!(Level::INFO),
            _ => at!(Level::DEBUG),
        }
    }
}

fn emit(id: &'static str, level: Level, fields: Fields<'_>, message: &str) {
    if let Some((_, queues)) = OUTPUT.get().filter(|(least_severe, _)| level <= *least_severe) {
        let entry = Arc::new(Entry::new(id, level, fields, message));
        queues.iter().for_each(|queue| queue.push(entry.clone()));
    }
}

pub fn name_node(name: &str) {
    NODE.get_or_init(|| name.to_owned());
}

pub fn status(message: &str) {
    emit(STATUS, Level::INFO, Fields::default(), message);
}

pub fn wait(owner: &OwnerId, wait: &impl std::fmt::Display) {
    let fields = Fields { owner: Some(owner), ..Fields::default() };
    emit(STATUS, Level::INFO, fields, &format!("{owner} waits {wait}."));
}

pub fn check(message: &str) {
    emit(CHECK, Level::INFO, Fields { action: Some("check"), ..Fields::default() }, message);
}

pub fn detail(message: &str) {
    emit(DETAIL, Level::DEBUG, Fields::default(), message);
}

pub fn fatal(message: &str) {
    emit(FATAL, Level::ERROR, Fields::default(), message);
}

pub fn change(change: &Change) {
    STATS.changes.get_or_create(&[("action", change.action.name())]).inc();
    emit(CHANGE, Level::INFO, change.into(), &change.done());
}

pub fn foreseen_change(change: &Change) {
    emit(FORESEEN, Level::INFO, Fields { dry_run: true, ..change.into() }, &change.foreseen());
}

pub fn chore(owner: &OwnerId, action: &'static str, message: &str) {
    let fields = Fields { owner: Some(owner), action: Some(action), ..Fields::default() };
    emit(CHORE, Level::INFO, fields, message);
}

pub fn foreseen_chore(owner: &OwnerId, action: &'static str, message: &str) {
    let fields = Fields { owner: Some(owner), action: Some(action), ..Fields::default() };
    emit(FORESEEN, Level::INFO, Fields { dry_run: true, ..fields }, message);
}

pub fn problem(problem: &Problem) {
    STATS.problems.get_or_create(&[("reason", problem.id.reason.name)]).inc();
    emit(PROBLEM, Level::WARN, (&problem.id).into(), &problem.message);
}

pub fn foreseen_problem(problem: &Problem) {
    let message = format!("Would have a problem: {}", problem.message);
    emit(FORESEEN, Level::WARN, Fields { dry_run: true, ..(&problem.id).into() }, &message);
}

pub fn solved(id: &ProblemId) {
    let owner = id.owner.as_ref().map(|owner| format!(" of {owner}")).unwrap_or_default();
    let key = id.key.as_ref().map(|key| format!(" with {key}")).unwrap_or_default();
    let message = format!("The {} problem{owner}{key} is over.", id.reason.name);
    emit(SOLVED, Level::INFO, Fields { action: Some("solved"), ..id.into() }, &message);
}

impl<'a> From<&'a Change> for Fields<'a> {
    fn from(change: &'a Change) -> Self {
        let (owner, key) = (change.owner.as_ref(), Some(&change.key));
        Self { owner, key, action: Some(change.action.name()), ..Self::default() }
    }
}

impl<'a> From<&'a ProblemId> for Fields<'a> {
    fn from(id: &'a ProblemId) -> Self {
        Self {
            owner: id.owner.as_ref(),
            key: id.key.as_ref(),
            reason: Some(id.reason.name),
            ..Self::default()
        }
    }
}

/// `text` on one line, with whatever does not print spelt out. A long one loses its middle,
/// because the cure stands at the end.
pub fn printable(text: &str) -> String {
    let length = text.chars().count();
    let omitted = LONGEST_TEXT / 2..length.saturating_sub(LONGEST_TEXT / 2);
    let mut result = String::with_capacity(text.len().min(LONGEST_TEXT));
    for (place, character) in text.chars().enumerate() {
        match character {
            _ if omitted.contains(&place) => {
                result.extend((place == omitted.start).then_some("[...]"))
            }
            '"' | '\'' | '\\' => result.push(character),
            _ => result.extend(character.escape_debug()),
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_one_harmless_line() {
        assert_eq!(
            printable("a\nb\r\x1b[2J\u{9b}\u{202e} \"é\""),
            r#"a\nb\r\u{1b}[2J\u{9b}\u{202e} "é""#
        );
        assert_eq!(printable(&"é".repeat(2000)), "é".repeat(2000));
        let long = format!("start{}end", "é".repeat(5000));
        assert_eq!(
            printable(&long),
            format!("start{}[...]{}end", "é".repeat(995), "é".repeat(997))
        );
    }
}
