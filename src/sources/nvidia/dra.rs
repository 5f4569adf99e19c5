//! Keeps the DRA driver on a node while pods there have resource claims.

use super::{
    Singleton,
    api::Pod,
    is_singleton,
    labels::{DRA_DRIVER, deploy},
    singleton,
};
use crate::{
    model::{Key, Node, OwnerId, Problem, Reason},
    snapshot::{Query, Watched},
    sources::Context,
};

const PODS_UNKNOWN: Reason = Reason::local("PodsUnknown");
const DEVICES_IN_USE: Reason = Reason::local("DevicesInUse");

/// Whether this source would take the DRA driver off a GPU node, which is when pods matter.
pub fn drops_driver(
    context: &Context<'_>,
    node: &Node,
    gpu: Option<bool>,
    owners_of: impl Fn(&Key) -> Vec<OwnerId>,
) -> bool {
    let label = deploy(DRA_DRIVER);
    gpu == Some(true)
        && node.get(&label).is_some()
        && match singleton(context) {
            Some(Singleton::ClusterPolicy(_, Ok(_))) => true,
            Some(Singleton::None) => owners_of(&label).iter().any(is_singleton),
            _ => false,
        }
}

pub fn pods(context: &Context<'_>) -> Query {
    Query::all::<Pod>().with_field("spec.nodeName", context.node_name)
}

/// Why the DRA driver may not leave this node yet: without it, pods with claims never finish.
pub fn devices_in_use(context: &Context<'_>) -> Option<Problem> {
    let (reason, cause) = match context.snapshot.objects::<Pod>(pods(context)) {
        None => {
            let cause = "this node's pods, which may have resource claims, cannot be read. \
                         Let the agent list and watch pods";
            (PODS_UNKNOWN, cause.to_owned())
        }
        Some(pods) => {
            let pod = pods.iter().find(|pod| {
                pod.body.map_or(true, |body| body.needs_dra(pod.meta.is_terminating()))
            })?;
            let pod = Pod::RESOURCE.owner(pod.meta);
            (DEVICES_IN_USE, format!("{pod} has resource claims. Let it finish, or delete it"))
        }
    };
    let label = deploy(DRA_DRIVER);
    let message = format!("The {label} is no longer due, but stays while {cause}.");
    Some(Problem::new(None, reason, Some(&label), message))
}
