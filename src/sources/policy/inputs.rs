//! What expressions read: the feeds that it takes, and their answers as CEL sees them.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeMap, BTreeSet},
};

use serde_json::json;

use super::{
    Policies,
    check_demand::CheckDemand,
    csi_drivers,
    node_input::{NodeInputs, Reader},
    pods,
    reads::{Reads, host_parts, metric_names, under},
};
use crate::{
    expr::{Input, Inputs, Path, Value},
    model::{Key, Reason},
    plan::NodeView,
    snapshot::{
        self, NodeStatus,
        facts::Part,
        metrics::{self, Reading},
        series::{self, Samples},
    },
    sources::Context,
};

pub const INPUT_DISABLED: Reason = Reason::fleet_wide("InputDisabled");

/// Why a policy cannot be evaluated.
pub enum Gap {
    /// This input has no answer now. Its feed says why.
    Unanswered(String),
    /// A problem that lasts until someone acts, with its cause and its cure.
    Unusable(Reason, String),
    /// The policies before it have used up what all of them share.
    Overload,
}

/// The inputs of one round, and which of them the policies that select the node have asked for.
pub struct Demand<'a, 'v> {
    context: &'a Context<'a>,
    view: &'a NodeView<'v>,
    may_read_pods: bool,
    /// The metrics that may be fetched.
    metrics: BTreeSet<&'a str>,
    /// The same for `series`, each with its samples once a policy has read them.
    series: BTreeMap<&'a str, OnceCell<Samples>>,
    checks: CheckDemand<'a>,
    asked: RefCell<Asked<'a>>,
    node: NodeInputs<'a, 'v>,
    /// `readyDaemonSets`, and the same without the pods that a lift may not trust, if there are any.
    daemon_sets: OnceCell<Option<(Value, Option<Value>)>>,
    /// The types of the conditions that a lift may not trust.
    old_conditions: OnceCell<BTreeSet<&'a str>>,
    status_is_outdated: OnceCell<bool>,
}

#[derive(Default)]
struct Asked<'a> {
    parts: BTreeSet<Part>,
    metrics: BTreeSet<&'a str>,
    series: bool,
    pods: bool,
    csi_drivers: bool,
}

impl<'a, 'v> Demand<'a, 'v> {
    /// `policies` come oldest first, so that a newcomer cannot take another's metrics.
    pub fn new(
        context: &'a Context<'a>,
        view: &'a NodeView<'v>,
        settings: &Policies,
        policies: impl Iterator<Item = &'a Reads>,
    ) -> Self {
        let (mut metrics, mut series) = (BTreeSet::new(), BTreeSet::new());
        for reads in policies {
            admit(&mut metrics, &reads.metrics);
            admit(&mut series, &reads.series);
        }
        let node = NodeInputs::new(view, context.snapshot);
        let (asked, daemon_sets, old_conditions, status_is_outdated) = Default::default();
        Self {
            context,
            view,
            may_read_pods: settings.pods,
            metrics,
            series: series.into_iter().map(|name| (name, OnceCell::new())).collect(),
            checks: CheckDemand::new(context, settings.checks),
            asked,
            node,
            daemon_sets,
            old_conditions,
            status_is_outdated,
        }
    }

    /// Notes that a policy which selects the node `reads` these.
    pub fn ask_for(&self, reads: &'a Reads) {
        let mut asked = self.asked.borrow_mut();
        asked.parts.extend(&reads.parts);
        let names = reads.metrics.iter().map(|name| &**name);
        asked.metrics.extend(names.filter(|name| self.metrics.contains(name)));
        asked.series |= reads.series.iter().any(|name| self.series.contains_key(&**name));
        self.checks.ask_for(&reads.checks);
        asked.pods |= reads.pods && self.may_read_pods;
        asked.csi_drivers |= reads.csi_drivers;
    }

    pub fn request_feeds(&self) {
        let Context { node_name, host_root, metrics, snapshot } = *self.context;
        let asked = self.asked.borrow();
        let host = asked.parts.iter().map(|&part| snapshot::Input::Host(host_root.into(), part));
        let pods = asked.pods.then(|| pods::query(node_name).into());
        let csi_node = asked.csi_drivers.then(|| csi_drivers::query(node_name).into());
        // One scrape has every name, and stays the same whichever policies select the node.
        let is_scraped = metrics.url.is_some() && !asked.metrics.is_empty();
        let names = if is_scraped { &self.metrics } else { &asked.metrics };
        let inputs = host.chain(pods).chain(csi_node).chain(metrics.inputs(node_name, names));
        let series = asked
            .series
            .then(|| metrics.series_inputs(node_name, &self.series.keys().copied().collect()));
        let inputs = inputs.chain(series.into_iter().flatten()).chain(self.checks.inputs());
        inputs.for_each(|input| snapshot.request("policy", input));
    }

    /// What `paths` lead to. `reads` is what was asked for on their behalf.
    pub fn answer(
        &self,
        paths: &[Path],
        reads: &Reads,
        reader: &mut Reader<'_>,
    ) -> Result<Inputs, Gap> {
        let mut inputs = Inputs::default();
        for paths in paths.chunk_by(|a, b| a.input == b.input) {
            let input = paths[0].input;
            inputs.set(
                input,
                match input {
                    Input::Node => self.node.of(paths, reader),
                    Input::Conditions => self.node.conditions(paths, reader),
                    Input::ReadyDaemonSets => self.ready_daemon_sets()?,
                    Input::CsiDrivers => self.csi_drivers()?,
                    Input::Metrics => self.metrics(paths)?,
                    Input::Host => self.host(paths)?,
                    Input::Checks => self.checks.answer(&reads.checks)?,
                    Input::Series => self.series(paths)?,
                },
            );
        }
        Ok(inputs)
    }

    /// Whether the kubelet has yet to report in this boot.
    pub fn status_is_outdated(&self) -> bool {
        let (boot, ledger) = (&self.context.snapshot.boot, self.view.ledger());
        *self.status_is_outdated.get_or_init(|| boot.outdates(self.status(), ledger))
    }

    /// `inputs` without the pods and conditions that may be from before this boot, if it has any.
    pub fn without_old_reports(&self, reads: &Reads, inputs: &Inputs) -> Option<Inputs> {
        let pods = self.daemon_sets.get().and_then(Option::as_ref).filter(|_| reads.pods);
        let pods = pods.and_then(|(_, trusted)| trusted.clone());
        let old = self.old_conditions.get_or_init(|| {
            let since = self.context.snapshot.boot.reports_count_from(self.view.ledger());
            let old = since.into_iter().flat_map(|since| self.status().reported_before(since));
            // One of an owner's has no heartbeat, and is as new as that owner's claim.
            old.filter(|name| self.view.owners_of(&Key::condition(name)).is_empty()).collect()
        });
        let conditions =
            inputs.value(Input::Conditions).filter(|_| reads.conditions && !old.is_empty());
        let conditions =
            conditions.map(|all| Value::map(all.members().filter(|(name, _)| !old.contains(name))));
        let mut fewer = None;
        for (input, trusted) in [(Input::ReadyDaemonSets, pods), (Input::Conditions, conditions)] {
            if let Some(trusted) = trusted {
                fewer.get_or_insert_with(|| inputs.clone()).set(input, trusted);
            }
        }
        fewer
    }

    fn status(&self) -> &'a NodeStatus {
        self.context.snapshot.node_status(self.view.node())
    }

    fn ready_daemon_sets(&self) -> Result<Value, Gap> {
        if !self.may_read_pods {
            let why =
                "it reads readyDaemonSets. Set sources.policy.pods in the agent's configuration";
            return Err(Gap::Unusable(INPUT_DISABLED, why.into()));
        }
        let both = self.daemon_sets.get_or_init(|| {
            let since =
                self.context.snapshot.boot.pods_count_from(self.view.node(), self.view.ledger());
            let all = pods::ready_daemon_sets(self.context, None)?;
            let trusted = pods::ready_daemon_sets(self.context, since).filter(|it| *it != all);
            Some(((&json!(all)).into(), trusted.map(|it| (&json!(it)).into())))
        });
        Ok(both.as_ref().ok_or_else(|| Gap::Unanswered("this node's pods".into()))?.0.clone())
    }

    fn csi_drivers(&self) -> Result<Value, Gap> {
        let names = csi_drivers::registered(self.context, self.view.node());
        Ok((&json!(names.ok_or_else(|| Gap::Unanswered("this node's CSINode".into()))?)).into())
    }

    fn metrics(&self, paths: &[Path]) -> Result<Value, Gap> {
        let mut values = BTreeMap::new();
        for name in metric_names(paths, Input::Metrics) {
            if !self.metrics.contains(name) {
                return Err(too_many_names());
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

    fn series(&self, paths: &[Path]) -> Result<Value, Gap> {
        let Context { snapshot, metrics: settings, .. } = *self.context;
        let mut lists = BTreeMap::new();
        for name in metric_names(paths, Input::Series) {
            let samples = self.series.get(name).ok_or_else(too_many_names)?;
            match samples.get_or_init(|| snapshot.series(settings, name)) {
                Samples::Unknown => return Err(Gap::Unanswered(format!("the series of {name}"))),
                _ if !settings.has_endpoint() => {
                    let why = "it reads series. Set metrics.url or metrics.urls in the agent's configuration";
                    return Err(Gap::Unusable(INPUT_DISABLED, why.into()));
                }
                Samples::TooMany => {
                    let why = format!(
                        "this node has more than {} series of {name}, or too much text in their \
                         labels. Have the exporter give fewer",
                        series::MOST_SAMPLES
                    );
                    return Err(Gap::Unusable(Reason::local("TooManySeries"), why));
                }
                Samples::List(list) => drop(lists.insert(name, list.clone())),
            }
        }
        Ok(Value::map(lists))
    }

    fn host(&self, paths: &[Path]) -> Result<Value, Gap> {
        let mut parts = BTreeMap::new();
        for keys in under(paths, Input::Host) {
            for part in host_parts(keys) {
                parts.insert(part.name(), self.fact(part, keys.get(1).map(String::as_str))?);
            }
        }
        Ok(Value::map(parts))
    }

    /// A fact that cannot be read is a problem of this node, unlike an outage of the cluster.
    fn fact(&self, part: Part, key: Option<&str>) -> Result<Value, Gap> {
        let Context { snapshot, host_root, .. } = *self.context;
        let cure = match snapshot.host(part) {
            Some(fact) if fact.is_sure_of(key) => return Ok(fact.input()),
            Some(fact) => fact.cause().ok_or_else(|| Gap::Unanswered(part.to_string()))?.to_owned(),
            None if snapshot.has_failed(&snapshot::Input::Host(host_root.into(), part)) => {
                part.cure()
            }
            None => return Err(Gap::Unanswered(part.to_string())),
        };
        let why = format!("{part} cannot be read. {}", cure.trim_end_matches('.'));
        Err(Gap::Unusable(Reason::HOST_UNREADABLE, why))
    }
}

/// Adds all of one policy's `names` to those that are fetched, or none.
fn admit<'a>(fetched: &mut BTreeSet<&'a str>, names: &'a [Box<str>]) {
    let new = names.iter().map(|name| &**name).filter(|name| !fetched.contains(name));
    let new = Vec::from_iter(new);
    if fetched.len() + new.len() <= metrics::MOST_NAMES {
        fetched.extend(new);
    }
}

fn too_many_names() -> Gap {
    let why = format!("policies name more than {} metrics in all. Use fewer", metrics::MOST_NAMES);
    Gap::Unusable(Reason::INVALID_OWNER, why)
}
