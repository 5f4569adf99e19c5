//! A Node's condition as a key. Its name is the type, and its value has the status, the reason and
//! the message in one text: `True (TooHot): GPU 0 is hot`. The times are no part of it.

use std::fmt;

use jiff::Timestamp;
use serde_json::{Value, json};

/// The conditions that the kubelet or the network reports. The control plane acts on them, so
/// they are never keys.
const BUILT_IN: [&str; 5] =
    ["Ready", "MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable"];

pub fn is_built_in(kind: &str) -> bool {
    BUILT_IN.iter().any(|own| own.eq_ignore_ascii_case(kind))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Report<'a> {
    pub status: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
}

impl<'a> Report<'a> {
    /// What a policy says while its `when` is false.
    pub const FALSE: Self = Self { status: "False", reason: "WhenIsFalse", message: "" };
    /// The same while it is true, unless the policy gives more.
    pub const TRUE: Self = Self { status: "True", reason: "WhenIsTrue", message: "" };

    pub fn parse(value: &'a str) -> Self {
        let (status, rest) = value.split_once(" (").unwrap_or((value, ""));
        let bare = || (rest.strip_suffix(')').unwrap_or(rest), "");
        let (reason, message) = rest.split_once("): ").unwrap_or_else(bare);
        Self { status, reason, message }
    }

    /// `item` is one of `status.conditions`.
    pub fn of(item: &'a Value) -> Self {
        let text = |field| item[field].as_str().unwrap_or_default();
        Self { status: text("status"), reason: text("reason"), message: text("message") }
    }

    /// The item of `status.conditions`, without its times.
    pub fn item(self, kind: &str) -> Value {
        let mut item = json!({"type": kind, "status": self.status});
        for (field, text) in [("reason", self.reason), ("message", self.message)] {
            if !text.is_empty() {
                item[field] = text.into();
            }
        }
        item
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self { status, reason: "", message: "" } => f.write_str(status),
            Self { status, reason, message: "" } => write!(f, "{status} ({reason})"),
            Self { status, reason, message } => write!(f, "{status} ({reason}): {message}"),
        }
    }
}

/// Changes one condition in the list, and leaves the others as they are. Those who act on a condition
/// count from `lastTransitionTime`, so that moves only with the status.
pub fn edit(list: &mut Vec<Value>, kind: &str, value: Option<&str>, now: Timestamp) {
    let Some(report) = value.map(Report::parse) else {
        return list.retain(|item| item["type"] != kind);
    };
    let now = json!(Timestamp::from_second(now.as_second()).unwrap_or(now));
    let old = list.iter().rposition(|item| item["type"] == kind);
    let unchanged = old.map(|n| &list[n]).filter(|old| old["status"] == report.status);
    let mut item = report.item(kind);
    item["lastTransitionTime"] = unchanged.map_or(&now, |old| &old["lastTransitionTime"]).clone();
    item["lastHeartbeatTime"] = now;
    match old {
        Some(place) => list[place] = item,
        None => list.push(item),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn a_report_is_read_back_whatever_its_message_has() {
        for (reason, message) in
            [("", ""), ("Hot", ""), ("", "a"), ("Hot", "a (b): c)"), ("Is (very) hot", "")]
        {
            let report = Report { status: "True", reason, message };
            assert_eq!(Report::parse(&report.to_string()), report);
        }
    }

    #[test]
    fn only_a_new_status_is_a_transition_and_other_conditions_stay_whole() {
        let time = |second| Timestamp::from_second(second).unwrap();
        let theirs = json!({"type": "Ready", "status": "True", "since": 1});
        let mut list = vec![theirs.clone()];
        for (second, value, since) in [(1, "True (A)", 1), (2, "True (B): c", 1), (3, "False", 3)] {
            edit(&mut list, "Hot", Some(value), time(second));
            assert_eq!((&list[0], Report::of(&list[1]).to_string()), (&theirs, value.into()));
            assert_eq!(list[1]["lastTransitionTime"], json!(time(since)));
        }
        edit(&mut list, "Hot", None, time(4));
        assert_eq!(list, [theirs]);
    }

    #[test]
    fn any_value_gives_a_report_that_starts_with_its_status() {
        Corpus::of(["True (Hot): «a (b): »", "False (A«)»"]).with_pieces("): (").check(|text| {
            let report = Report::parse(text);
            assert!(text.starts_with(report.status) && text.ends_with(report.message));
            report.item("Hot")["reason"].is_string()
        });
    }
}
