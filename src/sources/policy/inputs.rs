//! What expressions read: the feeds that it takes, and their answers as CEL sees them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::{node_input, pods};
use crate::{
    expr::{Input, Inputs, Path, Value},
    model::{OwnerId, Reason},
    plan::NodeView,
    snapshot,
    snapshot::{facts::Part, metrics, metrics::Reading},
    sources::Context,
};

/// Why a policy cannot be evaluated.
pub enum Gap {
    /// This input has no answer now. Its feed says why.
    Unanswered(String),
    /// It stays so until someone acts on the words.
    Unusable(Reason, String),
}

/// The policies that one node may have to evaluate, and what they mention.
pub struct Demand<'a> {
    context: &'a Context<'a>,
    may_read_pods: bool,
    wants_pods: bool,
    parts: BTreeSet<Part>,
    metrics: BTreeSet<&'a str>,
}

impl<'a> Demand<'a> {
    /// `policies` come oldest first, so that a newcomer cannot take another's metrics.
    pub fn new(
        context: &'a Context<'a>,
        may_read_pods: bool,
        policies: impl Iterator<Item = &'a [Path]>,
    ) -> Self {
        let (mut wants_pods, mut parts, mut names) = (false, BTreeSet::new(), BTreeSet::new());
        for paths in policies {
            wants_pods |= under(paths, Input::ReadyDaemonSets).next().is_some();
            parts.extend(under(paths, Input::Host).flat_map(host_parts));
            let new: BTreeSet<_> = metric_names(paths).filter(|n| !names.contains(n)).collect();
            if names.len() + new.len() <= metrics::MOST_NAMES {
                names.extend(new);
            }
        }
        Self { context, may_read_pods, wants_pods, parts, metrics: names }
    }

    pub fn feeds(&self) -> Vec<snapshot::Input> {
        let Context { node_name, host_root, metrics, .. } = *self.context;
        let host = self.parts.iter().map(|&part| snapshot::Input::Host(host_root.into(), part));
        let pods = (self.wants_pods && self.may_read_pods).then(|| pods::query(node_name).into());
        host.chain(pods).chain(metrics.inputs(node_name, &self.metrics)).collect()
    }

    /// What `paths` lead to, for `owner`. It does not see the taints in `hidden`.
    pub fn answer(
        &self,
        paths: &[Path],
        view: &NodeView<'_>,
        owner: &OwnerId,
        hidden: &BTreeSet<crate::model::Key>,
    ) -> Result<Inputs, Gap> {
        let status = || self.context.snapshot.node_status(view.node());
        let mut inputs = Inputs::default();
        for paths in paths.chunk_by(|a, b| a.input == b.input) {
            let input = paths[0].input;
            inputs.set(
                input,
                match input {
                    Input::Node => node_input::of(paths, view, status, owner, hidden),
                    Input::Conditions => status().conditions.clone(),
                    Input::ReadyDaemonSets => self.ready_daemon_sets()?,
                    Input::Metrics => self.metrics(paths)?,
                    Input::Host => self.host(paths)?,
                },
            );
        }
        Ok(inputs)
    }

    fn ready_daemon_sets(&self) -> Result<Value, Gap> {
        if !self.may_read_pods {
            let why =
                "it reads readyDaemonSets. Set sources.policy.pods in the agent's configuration";
            return Err(Gap::Unusable(Reason::fleet_wide("InputDisabled"), why.into()));
        }
        let ready = pods::ready_daemon_sets(self.context);
        Ok((&json!(ready.ok_or_else(|| Gap::Unanswered("this node's pods".into()))?)).into())
    }

    fn metrics(&self, paths: &[Path]) -> Result<Value, Gap> {
        let mut values = BTreeMap::new();
        for name in metric_names(paths) {
            if !self.metrics.contains(name) {
                let most = metrics::MOST_NAMES;
                let why = format!("policies name more than {most} metrics in all. Use fewer");
                return Err(Gap::Unusable(Reason::INVALID_OWNER, why));
            }
            match self.context.snapshot.metric(name) {
                None => return Err(Gap::Unanswered(format!("the metric {name}"))),
                Some(Reading::Value(number)) => drop(values.insert(name, number.to_f64().into())),
                Some(Reading::Missing) => {}
                Some(Reading::Ambiguous) => {
                    return Err(Gap::Unusable(metrics::AMBIGUOUS, metrics::ambiguity(name)));
                }
            }
        }
        Ok(Value::map(values))
    }

    fn host(&self, paths: &[Path]) -> Result<Value, Gap> {
        let mut parts = BTreeMap::new();
        for keys in under(paths, Input::Host) {
            for part in host_parts(keys) {
                let fact = self.context.snapshot.host(part);
                let fact = fact.filter(|fact| fact.is_sure_of(keys.get(1).map(String::as_str)));
                let fact = fact.ok_or_else(|| Gap::Unanswered(part.to_string()))?;
                parts.insert(part.name(), fact.input.clone());
            }
        }
        Ok(Value::map(parts))
    }
}

fn under(paths: &[Path], input: Input) -> impl Iterator<Item = &[String]> {
    paths.iter().filter(move |path| path.input == input).map(|path| path.keys.as_slice())
}

fn metric_names(paths: &[Path]) -> impl Iterator<Item = &str> {
    under(paths, Input::Metrics).filter_map(|keys| keys.first().map(String::as_str))
}

fn host_parts(keys: &[String]) -> impl Iterator<Item = Part> {
    Part::ALL.into_iter().filter(|part| keys.first().is_none_or(|name| name == part.name()))
}
