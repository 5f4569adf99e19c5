//! NVIDIA gpu-operator's singleton, a ClusterPolicy or a GPUCluster: a node with a GPU has the
//! labels that the operator's DaemonSets select on, and no other node has.

mod api;
mod detect;
mod dra;
mod labels;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use self::{
    api::{ClusterPolicy, GpuCluster, Spec},
    detect::{Detect, gpu_label, gpu_labels},
    labels::{DRA_DRIVER, Operands, deploy, key},
};
use super::{Context, Source};
use crate::{
    model::{
        Claim, Key, Kind, Mode, Owner, OwnerId, Problem, Reason, Taints, Verdict, Wish,
        settings::SourceMode,
    },
    plan::{Ledger, Listing, NodeView, Prospect, Read, Report, Scope},
    snapshot::{Input, Query, Resource, Snapshot, Watched, facts::Part},
};

const ALL_DISABLED: &str = "all-disabled";
/// Node Feature Discovery's label can vanish while its worker restarts. Taking the operands away
/// for that would stop the node's GPU pods, and forget which of them a user had turned off.
const LABEL_GRACE: Duration = Duration::from_mins(5);
const TWO_SINGLETONS: Reason = Reason::fleet_wide("TwoSingletons");

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Nvidia {
    pub mode: SourceMode,
    pub detect: Detect,
}

/// A terminating one still counts: its finalizer needs the operands while it drains.
enum Singleton<'a> {
    None,
    ClusterPolicy(Owner, Result<&'a ClusterPolicy, &'a str>),
    GpuCluster(Owner),
    Both(Box<[Owner; 2]>),
}

impl Source for Nvidia {
    fn kinds(&self) -> &'static [Resource] {
        &[ClusterPolicy::RESOURCE, GpuCluster::RESOURCE]
    }

    fn inputs(&self, context: &Context<'_>) -> Vec<Input> {
        let mut inputs =
            vec![Query::all::<ClusterPolicy>().into(), Query::all::<GpuCluster>().into()];
        let facts = self.facts(context.snapshot).into_iter();
        inputs.extend(facts.map(|part| Input::Host(context.host_root.into(), part)));
        let at_stake = context.node().is_some_and(|node| {
            let owners_of =
                |key: &Key| Ledger::of(node).owners_of(key).into_iter().cloned().collect();
            let gpu = self.detect.has_gpu(context, |label| node.get(label));
            dra::drops_driver(context, node, gpu, owners_of)
        });
        inputs.extend(at_stake.then(|| dra::pods(context).into()));
        inputs
    }

    fn facts(&self, _: &Snapshot) -> Vec<Part> {
        Vec::from_iter((self.detect == Detect::Pci).then_some(Part::Pci))
    }

    fn report(&self, context: &Context<'_>, view: &NodeView<'_>) -> Report {
        let Some(singleton) = singleton(context) else { return Report::unlisted(Taints::NONE) };
        let Some(gpu) = self.detect.has_gpu(context, |label| gpu_label(view, label)) else {
            return undetected(context, singleton);
        };
        let mut listing = match singleton {
            Singleton::None => Listing::default(),
            Singleton::GpuCluster(owner) => labelled(owner, gpu, None, view),
            Singleton::ClusterPolicy(owner, Ok(policy)) => {
                labelled(owner, gpu, Some(&policy.spec), view)
            }
            Singleton::ClusterPolicy(owner, Err(why)) => {
                let cause = format!("it cannot be read: {why}. Correct it");
                held([owner], gpu, Reason::INVALID_OWNER, &cause)
            }
            Singleton::Both(owners) => {
                let cause = format!("{} and {} both exist. Delete one", owners[0].id, owners[1].id);
                held(*owners, gpu, TWO_SINGLETONS, &cause)
            }
        };
        if self.has_lost_its_label(view) {
            listing.owners.iter_mut().for_each(|owner| owner.pace.grace = LABEL_GRACE);
        }
        if dra::drops_driver(context, view.node(), Some(gpu), |key| view.owners_of(key))
            && let Some(problem) = dra::devices_in_use(context)
        {
            listing.pins.entry(deploy(DRA_DRIVER)).or_insert(Some(problem));
        }
        Report::Listed(listing)
    }

    fn scopes<'a>(&'a self, _: Context<'a>) -> Vec<Scope<'a>> {
        let is_ours = |it: &Key| it.kind() == Kind::Label && it.name().starts_with("nvidia.com/");
        let reads = || gpu_labels().into_iter().chain(labels::read()).map(Read::Key).collect();
        vec![Scope {
            claims: Box::new(move |key, _| is_ours(key).then_some(Prospect::Anything)),
            kinds: vec![Kind::Label],
            reads: Box::new(reads),
            ..Scope::default()
        }]
    }

    fn why_unclaimed(&self, context: &Context<'_>, view: &NodeView<'_>, name: &str) -> Vec<String> {
        let ours =
            name.starts_with("nvidia.com/gpu.") && view.node().get(&Key::label(name)).is_none();
        let why = match (
            singleton(context),
            self.detect.has_gpu(context, |label| gpu_label(view, label)),
        ) {
            (Some(Singleton::None), _) => "There is neither a ClusterPolicy nor a GPUCluster.",
            (_, Some(false)) => self.detect.why_no_gpu(),
            (_, None) => "Only the node's agent can tell whether it has a GPU.",
            _ => {
                "The singleton's spec and the node's workload label decide which operands are due."
            }
        };
        Vec::from_iter(ours.then(|| why.to_owned()))
    }
}

impl Nvidia {
    /// Whether we have labelled a GPU here, and nothing says any longer whether there is one.
    fn has_lost_its_label(&self, view: &NodeView<'_>) -> bool {
        let (node, present) = (view.node(), key("gpu.present"));
        self.detect == Detect::Labels
            && gpu_labels().iter().all(|label| gpu_label(view, label).is_none())
            && node.get(&present) == Some("true")
            && view.owners_of(&present).iter().any(is_singleton)
    }
}

/// The report while the host's PCI devices do not say whether there is a GPU.
fn undetected(context: &Context<'_>, singleton: Singleton<'_>) -> Report {
    let is_pending = context.snapshot.host(Part::Pci).is_none()
        && !context.snapshot.has_failed(&Input::Host(context.host_root.into(), Part::Pci));
    let owners = match singleton {
        _ if is_pending => return Report::unlisted(Taints::NONE),
        Singleton::None => return Report::unlisted(Taints::NONE),
        Singleton::ClusterPolicy(owner, _) | Singleton::GpuCluster(owner) => vec![owner],
        Singleton::Both(owners) => owners.to_vec(),
    };
    let cause = "host.pci cannot be read in full. Run `nodeward facts` on the node to see why";
    Report::Listed(held(owners, true, Reason::HOST_UNREADABLE, cause))
}

fn is_singleton(owner: &OwnerId) -> bool {
    owner.kind().ends_with(".nvidia.com")
}

fn singleton<'a>(context: &Context<'a>) -> Option<Singleton<'a>> {
    let policies = context.snapshot.all::<ClusterPolicy>()?;
    let policy =
        policies.iter().min_by_key(|policy| (policy.meta.creation_timestamp, &policy.meta.name));
    let clusters = context.snapshot.all::<GpuCluster>()?;
    let cluster = clusters.iter().find(|cluster| &*cluster.meta.name == "gpu-cluster");
    let owner = |resource, meta| super::owner(&resource, meta, Verdict::Unselected);
    let policy = policy.map(|it| (owner(ClusterPolicy::RESOURCE, it.meta), it.body));
    let cluster = cluster.map(|it| owner(GpuCluster::RESOURCE, it.meta));
    Some(match (policy, cluster) {
        (None, None) => Singleton::None,
        (Some((policy, body)), None) => Singleton::ClusterPolicy(policy, body),
        (None, Some(cluster)) => Singleton::GpuCluster(cluster),
        (Some((policy, _)), Some(cluster)) => Singleton::Both(Box::new([policy, cluster])),
    })
}

/// The singleton's claim on a node of which it is known whether it has a GPU. `spec` is none for a
/// GPUCluster.
fn labelled(mut owner: Owner, gpu: bool, spec: Option<&Spec>, view: &NodeView<'_>) -> Listing {
    let node = view.node();
    let mut claim = Claim::default();
    let mut set = |key: Key, value: &str, mode| {
        claim.keys.insert(key, Wish::Set { value: value.into(), mode })
    };

    let present = key("gpu.present");
    if gpu
        || node.get(&present) == Some("true")
        || view.owners_of(&present).iter().any(is_singleton)
    {
        set(present, &gpu.to_string(), Mode::Adopt);
    }
    let Operands { due, tolerated } = match spec {
        _ if !gpu => Operands::default(),
        Some(spec) => labels::of_cluster_policy(spec, node),
        None => labels::of_gpu_cluster(),
    };
    // A tolerated `true` is ours, so that it goes with the singleton, unless it is another source's.
    let kept = tolerated.filter(|name| {
        let owners = view.owners_of(&deploy(name));
        node.get(&deploy(name)) == Some("true")
            && (owners.is_empty() || owners.iter().any(is_singleton))
    });
    for name in due.iter().copied().chain(kept) {
        set(deploy(name), "true", Mode::Fill);
    }
    if gpu && spec.is_some_and(Spec::disables_mig) && labels::is_mig_capable(node) {
        set(key("mig.config"), ALL_DISABLED, Mode::Seed);
    }

    let why = format!("{} runs no such operand on this node", owner.id);
    let unwanted =
        labels::known().into_iter().filter(|name| !due.contains(name) && tolerated != Some(name));
    let leftovers = unwanted.map(|name| (deploy(name), why.clone())).collect();
    owner.verdict = Verdict::Claims(Arc::new(claim));
    Listing { owners: vec![owner], leftovers, ..Listing::default() }
}

/// Keeps every label, also those of an earlier singleton that these have replaced.
fn held(
    owners: impl IntoIterator<Item = Owner>,
    gpu: bool,
    reason: Reason,
    cause: &str,
) -> Listing {
    let verdict = |id: &OwnerId| {
        let message = format!("The nvidia.com labels of {id} stay as they are, because {cause}.");
        Verdict::broken(Problem::new(Some(id), reason, None, message), gpu, Taints::NONE)
    };
    let owners = owners.into_iter().map(|owner| Owner { verdict: verdict(&owner.id), ..owner });
    let keys = labels::known().into_iter().map(deploy).chain([key("gpu.present")]);
    Listing {
        owners: owners.collect(),
        pins: keys.map(|key| (key, None)).collect(),
        ..Listing::default()
    }
}
