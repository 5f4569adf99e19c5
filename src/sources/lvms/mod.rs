//! The LVM Storage operator's volume groups: a node is not ready for pods until each group that
//! selects it has its wiped-devices marker, or nothing to wipe. `chores::lvms` does the work on
//! markers and disks, and this source reads how that stands.

pub mod api;
pub mod chore;
mod device_glob;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

pub use self::device_glob::DeviceGlob;
use self::{
    api::{Spec, VolumeGroup},
    chore::{LocalGroup, MarkedGroup, MarkerStatus, MarkerStatuses, Markers, Phase, WipeRequest},
};
use super::{Context, Source};
use crate::{
    model::{
        Claim, Effect, HoldReason, Key, Kind, Node, Owner, OwnerId, Problem, Reason, Taints,
        Verdict,
        settings::{DnsName, SourceMode, Timeout},
    },
    plan::{Listing, NodeView, Prospect, Read, Report, Scope},
    snapshot::{Chores, Input, Meta, Object, Query, Resource, Watched},
};

const NOT_READY: &str = "nodeward.dev/storage-not-ready";
const WIPED_DEVICES: &str = "nodeward.dev/wiped-devices";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Lvms {
    pub mode: SourceMode,
    pub namespace: DnsName,
    pub sweep: bool,
    pub sweep_interval: Timeout,
    pub departed_grace: Timeout,
    pub wipe: Wipe,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wipe {
    pub allow: Vec<DeviceGlob>,
}

impl Default for Lvms {
    fn default() -> Self {
        Self {
            mode: SourceMode::Disabled,
            namespace: DnsName::constant("openshift-lvm-storage"),
            sweep: true,
            sweep_interval: Timeout(Duration::from_secs(300)),
            departed_grace: Timeout(Duration::from_secs(600)),
            wipe: Wipe::default(),
        }
    }
}

impl Source for Lvms {
    fn check(&self) -> Result<(), &'static str> {
        (self.sweep_interval.min(self.departed_grace).0 >= Duration::from_secs(1))
            .then_some(())
            .ok_or("sources.lvms needs a sweepInterval and a departedGrace of at least 1s")
    }

    fn kinds(&self) -> &'static [Resource] {
        &[VolumeGroup::RESOURCE]
    }

    fn inputs(&self, _: &Context<'_>) -> Vec<Input> {
        vec![self.query().into()]
    }

    fn report(&self, context: &Context<'_>, view: &NodeView<'_>) -> Report {
        let Some(groups) = context.snapshot.objects::<VolumeGroup>(self.query()) else {
            return Report::unlisted(only_ours());
        };
        let mut owners: Vec<_> = groups.iter().map(|group| select(group, context, view)).collect();
        // The annotation is one text for all groups, so each that was wiped claims all of it.
        let wiped: BTreeMap<_, _> = (groups.iter().zip(&owners))
            .filter(|(_, owner)| owner.claim().is_some() || owner.has_problem())
            .filter_map(|(Object { meta, .. }, _)| {
                Some((&meta.name, status(context, meta)?.wiped.as_ref()?))
            })
            .collect();

        for (group, owner) in groups.iter().zip(&mut owners) {
            let Verdict::Claims(claim) = &mut owner.verdict else { continue };
            let claim = Arc::make_mut(claim);
            if wiped.contains_key(&group.meta.name) {
                claim.adopt(Key::annotation(WIPED_DEVICES), &serde_json::json!(wiped).to_string());
            }
            match obstacles(group, context) {
                Some(problems) => claim.problems = problems.to_vec(),
                None if !claim.keys.is_empty() => claim.provisional = true,
                // A claim would write `waiting` now, and again after the chore. A hold writes nothing.
                None => owner.verdict = Verdict::held(HoldReason::Chore, only_ours()),
            }
        }
        Report::Listed(Listing { owners, ..Listing::default() })
    }

    fn scopes<'a>(&'a self, context: Context<'a>) -> Vec<Scope<'a>> {
        let reads = move || {
            let groups = context.snapshot.objects::<VolumeGroup>(self.query()).unwrap_or_default();
            let keys = groups.iter().flat_map(spec).flat_map(Spec::labels_read);
            keys.cloned().map(Read::Key).collect()
        };
        let wiped = Key::annotation(WIPED_DEVICES);
        vec![Scope {
            names: Box::new(|taint| *taint == not_ready()),
            claims: Box::new(move |key, _| (*key == wiped).then_some(Prospect::Anything)),
            kinds: vec![Kind::Annotation],
            reads: Box::new(reads),
            ..Scope::default()
        }]
    }

    fn why_unclaimed(&self, context: &Context<'_>, view: &NodeView<'_>, name: &str) -> Vec<String> {
        let groups = context.snapshot.objects::<VolumeGroup>(self.query());
        let Some(groups) = groups.filter(|_| [NOT_READY, WIPED_DEVICES].contains(&name)) else {
            return Vec::new();
        };
        if groups.is_empty() {
            return vec![format!("{} has no LVMVolumeGroup.", self.namespace.as_str())];
        }
        let why = |group| match select(group, context, view) {
            Owner { id, verdict: Verdict::Unselected, .. } => {
                Some(format!("{id} does not select this node."))
            }
            Owner { id, verdict: Verdict::Claims(_), .. } => obstacles(group, context)
                .is_none()
                .then(|| format!("{id} has no marker for this node, so its wipe is not done.")),
            _ => None,
        };
        groups.iter().filter_map(why).collect()
    }

    fn chores(&self, context: &Context<'_>) -> Chores {
        Chores::default().with(self.markers(context))
    }
}

impl Lvms {
    fn markers(&self, context: &Context<'_>) -> Option<Markers> {
        let groups = context.snapshot.objects::<VolumeGroup>(self.query())?;
        let live = || groups.iter().map(|group| group.meta).filter(|meta| !meta.is_terminating());
        // A Node that cannot be parsed exists all the same.
        let exists = context.snapshot.named::<Node>(context.node_name).map(|it| it.is_some());
        let request = |meta: &Meta, group: &VolumeGroup| {
            let (node, spec) = (context.node()?, group.spec.as_ref().ok()?);
            let others = live().map(|other| other.name.clone()).filter(|name| *name != meta.name);
            (!meta.is_terminating() && spec.wipes_on(context.node_name, node)).then(|| {
                WipeRequest {
                    paths: spec.to_wipe.0.clone(),
                    other_groups: others.collect(),
                    allow: self.wipe.allow.clone(),
                    paused: node.is_paused(),
                }
            })
        };
        let groups_here = groups.iter().filter_map(|&Object { meta, body }| {
            let group = body.ok()?;
            let local = LocalGroup {
                generation: meta.generation,
                marked: group.marked.contains(context.node_name),
                node_exists: exists == Some(true),
                request: request(meta, group),
            };
            Some((MarkedGroup { meta: meta.clone(), marked: group.marked.clone() }, local))
        });
        let node_is_gone = exists == Some(false);
        Some(Markers { settings: self.clone(), groups: groups_here.collect(), node_is_gone })
    }

    fn query(&self) -> Query {
        Query::all::<VolumeGroup>().within(None, Some(self.namespace.as_str()))
    }
}

fn spec<'a>(group: &Object<'a, VolumeGroup>) -> Result<&'a Spec, &'a str> {
    group.body?.spec.as_ref().map_err(String::as_str)
}

fn select(group: &Object<'_, VolumeGroup>, context: &Context<'_>, view: &NodeView<'_>) -> Owner {
    let mut owner = super::owner(&VolumeGroup::RESOURCE, group.meta, Verdict::Deleted);
    if group.meta.is_terminating() {
        return owner;
    }
    let label = |key: &Key| view.seen_by(&owner.id, key);
    owner.verdict = match spec(group).and_then(|spec| spec.selects(context.node_name, label)) {
        Ok(true) => Verdict::Claims(Arc::new(Claim {
            startup_taints: [not_ready()].into(),
            ..Claim::default()
        })),
        Ok(false) => Verdict::Unselected,
        Err(why) => invalid(&owner.id, why),
    };
    owner
}

/// What keeps a selecting group from being ready here, if that is known yet.
fn obstacles<'a>(group: &Object<'_, VolumeGroup>, context: &Context<'a>) -> Option<&'a [Problem]> {
    if spec(group).ok()?.to_wipe.0.is_empty() {
        return Some(&[]);
    }
    let marked = group.body.ok()?.marked.contains(context.node_name);
    match (&status(context, group.meta)?.phase, marked) {
        (Phase::Marked, true) => Some(&[]),
        (Phase::Examined { generation, problems }, false) => {
            (*generation == group.meta.generation).then_some(problems)
        }
        _ => None,
    }
}

fn status<'a>(context: &Context<'a>, group: &Meta) -> Option<&'a MarkerStatus> {
    context.snapshot.chore_result::<MarkerStatuses>()?.get(&group.uid)
}

fn not_ready() -> Key {
    Key::taint(NOT_READY, Effect::NoSchedule)
}

fn only_ours() -> Taints {
    Taints::Only([not_ready()].into())
}

fn invalid(group: &OwnerId, why: &str) -> Verdict {
    let message = format!(
        "{group} cannot be read, so nothing is wiped for it and taint {NOT_READY} stays: {why}. \
         Correct its spec."
    );
    let problem = Problem::new(Some(group), Reason::INVALID_OWNER, None, message);
    Verdict::broken(problem, false, only_ours())
}
