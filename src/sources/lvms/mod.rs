//! The LVM Storage operator's volume groups: a node is not ready for pods until each group that
//! selects it has its wiped-devices marker, or nothing to wipe. `chores::lvms` does the work on
//! markers and disks, and this source reads how that stands.

pub mod api;
mod device_glob;
pub mod duty;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

pub use self::device_glob::DeviceGlob;
use self::{
    api::{Spec, VolumeGroup},
    duty::{Charge, Duty, Order, Outcome, Shared, Standing, Standings, Wiped},
};
use super::{Context, Source};
use crate::{
    model::{
        Claim, Doubt, Effect, Key, Mode, Owner, OwnerId, Problem, Reason, Taints, Verdict, Wish,
        settings::{DnsName, SourceMode, Timeout},
    },
    plan::{Listing, Report, Views},
    snapshot::{Input, Meta, Object, Query, Resource, Watched},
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
    fn mode(&self) -> SourceMode {
        self.mode
    }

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

    fn report(&self, context: &Context<'_>, views: &Views<'_>) -> Report {
        let Some(groups) = context.snapshot.objects::<VolumeGroup>(self.query()) else {
            return Report::unlisted(only_ours());
        };
        let mut owners: Vec<_> = groups.iter().map(|group| select(group, context, views)).collect();
        // The annotation is one text for all groups, so each that was wiped claims all of it.
        let wiped: BTreeMap<_, _> = (groups.iter().zip(&owners))
            .filter(|(_, owner)| matches!(owner.verdict, Verdict::Claims(_) | Verdict::Unknown(_)))
            .filter_map(|(Object { meta, .. }, _)| {
                Some((&meta.name, context.snapshot.standings.get(&meta.uid)?.wiped.as_ref()?))
            })
            .collect();

        let mut listing = Listing::default();
        for (group, owner) in groups.iter().zip(&mut owners) {
            let Verdict::Claims(claim) = &mut owner.verdict else { continue };
            let claim = Arc::make_mut(claim);
            if wiped.contains_key(&group.meta.name) {
                let value = serde_json::json!(wiped).to_string();
                let wish = Wish::Set { value, mode: Mode::Adopt };
                claim.keys.insert(Key::annotation(WIPED_DEVICES), wish);
            }
            match obstacles(group, context) {
                Some(problems) => claim.problems = problems.to_vec(),
                None => {
                    listing.delayed_lifts.insert(not_ready());
                    // The answer is on its way, and only that is worth a write.
                    if claim.keys.is_empty() {
                        owner.verdict = Verdict::Unheard;
                    }
                }
            }
        }
        Report::Listed(Listing { owners, ..listing })
    }

    fn gates(&self, context: &Context<'_>, views: &Views<'_>, name: &str) -> Vec<String> {
        let groups = context.snapshot.objects::<VolumeGroup>(self.query());
        let Some(groups) = groups.filter(|_| [NOT_READY, WIPED_DEVICES].contains(&name)) else {
            return Vec::new();
        };
        if groups.is_empty() {
            return vec![format!("{} has no LVMVolumeGroup.", self.namespace.as_str())];
        }
        let gate = |group| match select(group, context, views) {
            Owner { id, verdict: Verdict::Unselected, .. } => {
                Some(format!("{id} does not select this node."))
            }
            Owner { id, verdict: Verdict::Claims(_), .. } => obstacles(group, context)
                .is_none()
                .then(|| format!("{id} has no marker for this node, so its wipe is not done.")),
            _ => None,
        };
        groups.iter().filter_map(gate).collect()
    }

    fn volume_groups(&self, context: &Context<'_>) -> Option<Charge<'_>> {
        let groups = context.snapshot.objects::<VolumeGroup>(self.query())?;
        let live = || groups.iter().map(|group| group.meta).filter(|meta| !meta.is_terminating());
        let duty = |meta: &Meta, group: &VolumeGroup| {
            let order = context.node().zip(group.spec.as_ref().ok()).and_then(|(node, spec)| {
                (!meta.is_terminating() && spec.wipes_on(context.node_name, node)).then(|| Order {
                    paths: spec.to_wipe.0.clone(),
                    other_groups: live()
                        .map(|m| m.name.clone())
                        .filter(|n| *n != meta.name)
                        .collect(),
                    paused: node.is_paused(),
                })
            });
            Duty {
                generation: meta.generation,
                marked: group.marked.contains(context.node_name),
                node_exists: context.node().is_some(),
                order,
            }
        };
        let duties = groups.iter().filter_map(|&Object { meta, body }| {
            let group = body.ok()?;
            Some((Shared { meta: meta.clone(), marked: group.marked.clone() }, duty(meta, group)))
        });
        Some(Charge { settings: self, groups: duties.collect() })
    }
}

impl Lvms {
    /// What the markers and the Node show of the chores, for someone who is not on the node.
    pub fn evident_standings(&self, context: &Context<'_>) -> Standings {
        let annotation = context.node().and_then(|node| node.get(&Key::annotation(WIPED_DEVICES)));
        let mut wiped: BTreeMap<String, Wiped> =
            annotation.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        let groups = context.snapshot.objects::<VolumeGroup>(self.query()).unwrap_or_default();
        let standing = |Object { meta, body }: Object<'_, VolumeGroup>| {
            let marked = body.is_ok_and(|group| group.marked.contains(context.node_name));
            let outcome = if marked { Outcome::Marked } else { Outcome::Pending };
            (meta.uid.clone(), Standing { outcome, wiped: wiped.remove(&*meta.name), done: None })
        };
        groups.into_iter().map(standing).collect()
    }

    pub fn query(&self) -> Query {
        Query::all::<VolumeGroup>().within(None, Some(self.namespace.as_str()))
    }
}

fn spec<'a>(group: &Object<'a, VolumeGroup>) -> Result<&'a Spec, &'a str> {
    group.body?.spec.as_ref().map_err(String::as_str)
}

fn select(group: &Object<'_, VolumeGroup>, context: &Context<'_>, views: &Views<'_>) -> Owner {
    let mut owner = super::owner(&VolumeGroup::RESOURCE, group.meta, Verdict::Deleted);
    if group.meta.is_terminating() {
        return owner;
    }
    let label = |key: &Key| views.seen_by(&owner.id, key);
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
    match (&context.snapshot.standings.get(&group.meta.uid)?.outcome, marked) {
        (Outcome::Marked, true) => Some(&[]),
        (Outcome::Examined { generation, problems }, false) => {
            (*generation == group.meta.generation).then_some(problems)
        }
        _ => None,
    }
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
    Verdict::Unknown(Doubt { problem, selects: false, startup_taints: only_ours() })
}
