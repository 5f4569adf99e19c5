//! The one gate that every write of a key passes, whatever a claim or the ledger says.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::model::{Effect, Key, Kind, Reason, bookkeeping, condition, syntax};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Guard {
    pub allow: Vec<Glob>,
    pub deny: Vec<Glob>,
    pub allow_no_execute: bool,
    /// The setting `nodeStatus`, which stands outside the guard's own section.
    #[serde(skip)]
    pub allow_status: bool,
    /// Those of the enabled sources. Each is free, with its subdomains, unless `deny` lists the key.
    #[serde(skip)]
    pub free_domains: Vec<&'static str>,
}

/// Why a key may not be written. Each completes a sentence that ends in "but".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Veto {
    #[error("that is no valid key: {}.", syntax::key_rule(*.0))]
    BadKey(Kind),
    #[error("that is no valid value: {}.", syntax::value_rule(*.0))]
    BadValue(Kind),
    #[error("nodeward keeps that key for itself. Choose another key.")]
    Bookkeeping,
    #[error("the agent's guard.deny lists it. Choose another key, or change that setting.")]
    Denied,
    #[error("Kubernetes reserves it. Choose another key, or list it in the agent's guard.allow.")]
    Reserved,
    #[error("it would evict pods. Use NoSchedule, or set the agent's guard.allowNoExecute.")]
    NoExecute,
    #[error("Kubernetes itself keeps that condition. Choose another type.")]
    BuiltIn,
    #[error("that is in the Node's status. Set the agent's nodeStatus to true.")]
    Status,
}

impl Veto {
    pub fn reason(self) -> Reason {
        match self {
            Self::BadKey(_) | Self::BadValue(_) => Reason::INVALID_KEY,
            _ => Reason::KEY_GUARDED,
        }
    }
}

impl Guard {
    /// Whether `key` may be given `value`, or removed if there is none.
    pub fn check(&self, key: &Key, value: Option<&str>) -> Result<(), Veto> {
        if !syntax::is_key(key) {
            return Err(Veto::BadKey(key.kind()));
        }
        if bookkeeping::contains(key) {
            return Err(Veto::Bookkeeping);
        }
        if key.kind() == Kind::Condition && condition::is_built_in(key.name()) {
            return Err(Veto::BuiltIn);
        }
        // An annotation's prefix may have capitals, which must not slip past the lists.
        let name = key.name().to_ascii_lowercase();
        let lists = |globs: &[Glob]| globs.iter().any(|glob| glob.0.matches(&name));
        if lists(&self.deny) {
            return Err(Veto::Denied);
        }
        let domain = name.split('/').next().unwrap_or_default();
        let is_freed = || self.free_domains.iter().any(|free| syntax::is_within(domain, free));
        if is_reserved(&name) && !lists(&self.allow) && !is_freed() {
            return Err(Veto::Reserved);
        }
        match value {
            Some(value) if !syntax::is_value(key, value) => Err(Veto::BadValue(key.kind())),
            Some(_) if key.kind() == Kind::Taint(Effect::NoExecute) && !self.allow_no_execute => {
                Err(Veto::NoExecute)
            }
            _ if key.kind().is_of_status() && !self.allow_status => Err(Veto::Status),
            _ => Ok(()),
        }
    }
}

fn is_reserved(name: &str) -> bool {
    match name.split_once('/') {
        None => false,
        Some(("node-role.kubernetes.io", role)) => matches!(role, "control-plane" | "master"),
        Some((
            "readiness.k8s.io"
            | "ignore-taint.cluster-autoscaler.kubernetes.io"
            | "startup-taint.cluster-autoscaler.kubernetes.io"
            | "status-taint.cluster-autoscaler.kubernetes.io",
            _,
        )) => false,
        Some((domain, _)) => {
            ["kubernetes.io", "k8s.io"].iter().any(|reserved| syntax::is_within(domain, reserved))
        }
    }
}

/// A pattern over keys, in any letter case: `*` is any text and `?` one character.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Glob(WildMatch);

impl TryFrom<String> for Glob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // A pattern that can match no key would leave its keys unguarded in silence.
        let fits = |c: char| c.is_ascii_alphanumeric() || "-_./*?".contains(c);
        if text.is_empty() || text.ends_with('/') || !text.chars().all(fits) {
            return Err(format!(
                "{text:?} can match no key; write a key, with * for any text and ? for one character"
            ));
        }
        Ok(Self(WildMatch::new(&text.to_ascii_lowercase())))
    }
}

impl From<Glob> for String {
    fn from(glob: Glob) -> Self {
        glob.0.pattern()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn guard(allow: &[&str], deny: &[&str]) -> Guard {
        let globs =
            |list: &[&str]| list.iter().map(|g| g.to_string().try_into().unwrap()).collect();
        Guard { allow: globs(allow), deny: globs(deny), ..Guard::default() }
    }

    #[test]
    fn the_built_in_list() {
        for (name, expected) in [
            ("example.com/a", Ok(())),
            ("kubernetes.io", Ok(())),
            ("kubernetes.io/hostname", Err(Veto::Reserved)),
            ("Topology.Kubernetes.IO/zone", Err(Veto::Reserved)),
            ("a.b.k8s.io/c", Err(Veto::Reserved)),
            ("notkubernetes.io/a", Ok(())),
            ("kubernetes.io.example.com/a", Ok(())),
            ("node.cluster.x-k8s.io/uninitialized", Ok(())),
            ("node-role.kubernetes.io/worker", Ok(())),
            ("node-role.kubernetes.io/control-plane", Err(Veto::Reserved)),
            ("node-role.kubernetes.io/master", Err(Veto::Reserved)),
            ("a.node-role.kubernetes.io/worker", Err(Veto::Reserved)),
            ("readiness.k8s.io/network", Ok(())),
            ("startup-taint.cluster-autoscaler.kubernetes.io/a", Ok(())),
            ("ignore-taint.cluster-autoscaler.kubernetes.io/a", Ok(())),
            ("status-taint.cluster-autoscaler.kubernetes.io/a", Ok(())),
            ("a.status-taint.cluster-autoscaler.kubernetes.io/a", Err(Veto::Reserved)),
            ("cluster-autoscaler.kubernetes.io/scale-down-disabled", Err(Veto::Reserved)),
            ("nodeward.dev/storage-not-ready", Ok(())),
        ] {
            for value in [Some("x"), None] {
                assert_eq!(
                    guard(&[], &[]).check(&Key::annotation(name), value),
                    expected,
                    "{name}"
                );
            }
        }
    }

    #[test]
    fn deny_decides_before_allow_and_allow_before_the_built_in_list() {
        let guard = guard(&["*.kubernetes.io/*"], &["*/zon?", "Example.com/*"]);
        for (name, expected) in [
            ("topology.kubernetes.io/region", Ok(())),
            ("topology.kubernetes.io/zone", Err(Veto::Denied)),
            ("kubernetes.io/os", Err(Veto::Reserved)),
            ("example.com/A", Err(Veto::Denied)),
        ] {
            assert_eq!(guard.check(&Key::label(name), Some("x")), expected, "{name}");
        }
    }

    #[test]
    fn bookkeeping_cannot_be_allowed() {
        for name in [
            "nodeward.dev/ledger",
            "nodeward.dev/state",
            "nodeward.dev/paused",
            "owner.nodeward.dev/a",
        ] {
            assert_eq!(guard(&["*"], &[]).check(&Key::label(name), None), Err(Veto::Bookkeeping));
        }
    }

    #[test]
    fn no_execute_needs_leave_to_be_set_but_not_to_be_lifted() {
        let taint = Key::taint("a", Effect::NoExecute);
        assert_eq!(guard(&["*"], &[]).check(&taint, Some("")), Err(Veto::NoExecute));
        assert_eq!(guard(&[], &[]).check(&taint, None), Ok(()));
        let lenient = Guard { allow_no_execute: true, ..Guard::default() };
        assert_eq!(lenient.check(&taint, Some("")), Ok(()));
    }
}
