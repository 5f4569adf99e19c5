//! bootc-operator's pools: a member of a BootcNodePool has the label `bootc.dev/managed`,
//! which upstream's DaemonSet selects on, and no other node has.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};

use super::{
    Context, Source,
    selector::{LabelSelector, Selector},
};
use crate::{
    model::{
        Claim, HoldReason, Key, Kind, Owner, OwnerId, Problem, Reason, Taints, Verdict,
        settings::{SourceMode, Timeout},
    },
    plan::{Leftovers, Listing, NodeView, Prospect, Read, Report, Scope},
    snapshot::{
        Chores, Input, Object, Query, Resource, Watched,
        finalizer::{self, Finalizers},
    },
};

const MANAGED: &str = "bootc.dev/managed";
const POOL_OVERLAP: Reason = Reason::local("PoolOverlap");

#[derive(Deserialize)]
struct Pool {
    spec: PoolSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PoolSpec {
    #[serde(deserialize_with = "valid_selector")]
    node_selector: Selector,
}

fn valid_selector<'de, D: serde::Deserializer<'de>>(input: D) -> Result<Selector, D::Error> {
    LabelSelector::deserialize(input)?.try_into().map_err(serde::de::Error::custom)
}

impl Watched for Pool {
    const RESOURCE: Resource = Resource {
        group: "node.bootc.dev",
        versions: &["v1alpha1"],
        kind: "BootcNodePool",
        plural: "bootcnodepools",
    };
}

/// It has its Node's name, and its controller is the pool that upstream counts the node in.
#[derive(Deserialize)]
struct BootcNode {
    metadata: References,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct References {
    #[serde(default)]
    owner_references: Vec<OwnerReference>,
}

impl Watched for BootcNode {
    const RESOURCE: Resource =
        Resource { kind: "BootcNode", plural: "bootcnodes", ..Pool::RESOURCE };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Bootc {
    pub mode: SourceMode,
    pub hold_deletion: bool,
    pub cleanup_timeout: Timeout,
}

impl Default for Bootc {
    fn default() -> Self {
        let cleanup_timeout = finalizer::DEFAULT_TIMEOUT;
        Self { mode: SourceMode::Disabled, hold_deletion: true, cleanup_timeout }
    }
}

impl Source for Bootc {
    fn kinds(&self) -> &'static [Resource] {
        &[Pool::RESOURCE]
    }

    fn inputs(&self, context: &Context<'_>) -> Vec<Input> {
        let pools = context.snapshot.all::<Pool>().unwrap_or_default();
        let own =
            pools.iter().any(is_live).then(|| Query::all::<BootcNode>().named(context.node_name));
        [Query::all::<Pool>()].into_iter().chain(own).map(Input::from).collect()
    }

    fn report(&self, context: &Context<'_>, view: &NodeView<'_>) -> Report {
        self.membership(context, view).unwrap_or(Report::unlisted(Taints::NONE))
    }

    fn scopes<'a>(&'a self, context: Context<'a>) -> Vec<Scope<'a>> {
        let reads = move || {
            let pools = context.snapshot.all::<Pool>().unwrap_or_default().into_iter();
            let keys = pools.flat_map(|pool| pool.body).flat_map(|it| it.spec.node_selector.keys());
            keys.cloned().map(Read::Key).collect()
        };
        vec![Scope {
            claims: Box::new(|key, _| (*key == Key::label(MANAGED)).then_some(Prospect::Anything)),
            kinds: vec![Kind::Label],
            reads: Box::new(reads),
            ..Scope::default()
        }]
    }

    fn why_unclaimed(&self, context: &Context<'_>, view: &NodeView<'_>, name: &str) -> Vec<String> {
        let pools = context.snapshot.all::<Pool>().filter(|_| name == MANAGED).unwrap_or_default();
        let why = |pool: &Object<'_, Pool>| {
            pool.body
                .ok()?
                .spec
                .node_selector
                .why_unselected(view, &Pool::RESOURCE.owner(pool.meta))
        };
        pools.iter().filter_map(why).collect()
    }

    fn finalized_kind(&self) -> Option<Resource> {
        Some(Pool::RESOURCE)
    }

    fn chores(&self, context: &Context<'_>) -> Chores {
        let due =
            Finalizers::due::<Pool>(context.snapshot, self.hold_deletion, self.cleanup_timeout);
        Chores::default().with(due)
    }
}

impl Bootc {
    /// `None` if the answer depends on something unknown.
    fn membership(&self, context: &Context<'_>, view: &NodeView<'_>) -> Option<Report> {
        let label = Key::label(MANAGED);
        let mut pools = context.snapshot.all::<Pool>()?;
        pools.sort_by_key(|pool| (pool.meta.creation_timestamp, &pool.meta.name));
        let mut owners: Vec<Owner> =
            pools.iter().map(|pool| self.unselecting_owner(pool)).collect();
        let selects = |&i: &usize| {
            pools[i].body.is_ok_and(|pool| pool.spec.node_selector.selects(view, &owners[i].id))
        };
        let live = (0..pools.len()).filter(|&i| is_live(&pools[i]));
        let selecting: Vec<usize> = live.filter(selects).collect();

        match (selecting.as_slice(), view.node().get(&label)) {
            ([], None) => {}
            // Upstream may be in mid-drain, and never labels again. So what is there is kept,
            // but what someone removes is not put back.
            ([], Some(value)) => {
                // A pool that cannot be read may well select this node.
                let unread = pools.iter().position(|pool| is_live(pool) && pool.body.is_err());
                if let Some(pool) = controller(context, &pools)?.or(unread) {
                    owners[pool].verdict = keeps(&owners[pool], &label, value);
                }
            }
            (&[only], _) => owners[only].verdict = claims(&label, "", Vec::new()),
            (&[oldest, ..], _) => {
                let home = controller(context, &pools)?.filter(|pool| selecting.contains(pool));
                let home = home.unwrap_or(oldest);
                let home_id = owners[home].id.clone();
                for &pool in &selecting {
                    owners[pool].verdict = overlaps(&owners[pool].id, &home_id, &label);
                }
                owners[home].verdict = claims(&label, "", Vec::new());
            }
        }

        let leftovers = Leftovers::from([(label, "no BootcNodePool selects this node".into())]);
        Some(Report::Listed(Listing { owners, leftovers, ..Listing::default() }))
    }

    /// The pool as an owner, if it neither selects the node nor controls its BootcNode.
    fn unselecting_owner(&self, pool: &Object<'_, Pool>) -> Owner {
        let mut owner = super::owner(&Pool::RESOURCE, pool.meta, Verdict::Deleted);
        owner.labels_its_nodes = self.hold_deletion || finalizer::is_on(pool.meta);
        if is_live(pool) {
            owner.verdict =
                pool.body.map_or_else(|why| invalid(&owner.id, why), |_| Verdict::Unselected);
        }
        owner
    }
}

fn is_live(pool: &Object<'_, Pool>) -> bool {
    !pool.meta.is_terminating()
}

/// The place in `pools` of the live one that controls this node's BootcNode, if there is one.
/// A terminating pool does not count: it and its BootcNodes would wait on each other. The outer
/// `None` means that the BootcNode is unknown.
fn controller(context: &Context<'_>, pools: &[Object<'_, Pool>]) -> Option<Option<usize>> {
    if !pools.iter().any(is_live) {
        return Some(None);
    }
    let Some(own) = context.snapshot.named::<BootcNode>(context.node_name)? else {
        return Some(None);
    };
    let references = &own.body.ok()?.metadata.owner_references;
    let controls =
        |uid: &str| references.iter().any(|r| r.controller == Some(true) && r.uid == uid);
    Some(pools.iter().position(|pool| is_live(pool) && controls(&pool.meta.uid)))
}

fn claims(label: &Key, value: &str, problems: Vec<Problem>) -> Verdict {
    let mut claim = Claim { problems, ..Claim::default() };
    claim.adopt(label.clone(), value);
    Verdict::Claims(Arc::new(claim))
}

/// Claims the value that the Node has now, and still reports a pool that cannot be read.
fn keeps(pool: &Owner, label: &Key, value: &str) -> Verdict {
    let problems = match pool.verdict.hold_reason() {
        Some(HoldReason::Problem { problem, .. }) => vec![problem.clone()],
        _ => Vec::new(),
    };
    claims(label, value, problems)
}

fn overlaps(pool: &OwnerId, home: &OwnerId, label: &Key) -> Verdict {
    let message = format!(
        "{pool} selects this node, but its {label} belongs to {home}, and a node is in one pool only. \
         Change one of their selectors."
    );
    let problems = vec![Problem::new(Some(pool), POOL_OVERLAP, Some(label), message)];
    Verdict::Claims(Arc::new(Claim { problems, ..Claim::default() }))
}

fn invalid(pool: &OwnerId, why: &str) -> Verdict {
    let message = format!(
        "{pool} cannot be read, so label {MANAGED} stays as it is: {why}. Correct the pool's selector."
    );
    let problem = Problem::new(Some(pool), Reason::INVALID_OWNER, None, message);
    Verdict::broken(problem, false, Taints::NONE)
}
