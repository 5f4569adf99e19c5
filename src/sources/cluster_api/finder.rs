//! Finds the node's Machine or MachinePool by its provider ID.
//!
//! The server cannot select on that, so the cluster's objects are searched until one matches,
//! and from then on only that one is watched. One walk gives both the answer and the queries
//! that it rests on, so the two cannot disagree.

use super::{
    ClusterApi,
    api::{Candidate, Cluster, Infrastructure, InfrastructureStatus, Machine, Pool, Reference},
    upstream,
};
use crate::{
    model::{Key, Node, OwnerId, Problem, Reason, syntax::is_dns_name},
    snapshot::{Meta, Object, Query, Snapshot, Sought, Watched},
};

const NO_CLUSTER: Reason = Reason::local("NoCluster");
const NO_INFRASTRUCTURE: Reason = Reason::local("NoInfrastructure");
const NO_MACHINE: Reason = Reason::local("NoMachine");
const NO_PROVIDER_ID: Reason = Reason::local("NoProviderID");
const PAUSED: Reason = Reason::local("OwnerPaused");

pub enum Found<'a> {
    Machine { meta: &'a Meta, machine: &'a Machine, interruptible: bool },
    Pool { meta: &'a Meta, pool: &'a Pool },
}

/// Why there is no answer. Without a problem, a query is unanswered or the wait is ordinary.
pub type Miss = Option<Problem>;

pub struct Finder<'a> {
    settings: &'a ClusterApi,
    snapshot: &'a Snapshot,
    node: &'a Node,
    pub queries: Vec<Query>,
}

/// How the search among one kind of object stands.
enum Lead<'a, T> {
    /// It has the provider ID, or it cannot be read and may have it.
    Confirmed(Object<'a, T>),
    /// A query has no answer yet.
    Pending,
    None,
}

impl<'a> Finder<'a> {
    pub fn new(settings: &'a ClusterApi, snapshot: &'a Snapshot, node: &'a Node) -> Self {
        Self { settings, snapshot, node, queries: Vec::new() }
    }

    pub fn find(&mut self) -> Result<Found<'a>, Miss> {
        if self.node.provider_id.is_empty() {
            let cause = "this Node has no spec.providerID yet. Check its cloud provider";
            return Err(waiting(NO_PROVIDER_ID, cause));
        }
        let cluster_name = self.settings.cluster_name();
        let cluster = self.ask::<Cluster>(Query::all::<Cluster>().named(cluster_name));
        let found = self.owner()?;
        let (id, meta, metadata) = match found {
            Found::Machine { meta, machine, .. } => {
                (Machine::RESOURCE.owner(meta), meta, &machine.metadata)
            }
            Found::Pool { meta, pool } => (Pool::RESOURCE.owner(meta), meta, &pool.metadata),
        };
        if meta.is_terminating() {
            // The node is being drained, or `clusterctl move` is taking the object elsewhere.
            return Err(None);
        }
        let cluster = only(cluster, &id, NO_CLUSTER, &format!("Cluster/{cluster_name}"))?;
        if cluster.spec.paused || metadata.annotations.contains_key(&upstream("paused")) {
            let message = format!(
                "{id} or its Cluster is paused, so its keys and start-up taints stay as they are until it is resumed."
            );
            return Err(Some(Problem::new(Some(&id), PAUSED, None, message)));
        }
        Ok(found)
    }

    fn owner(&mut self) -> Result<Found<'a>, Miss> {
        // The annotations of an earlier pass let a restart go straight to the name.
        let noted = |name| self.node.get(&Key::annotation(&upstream(name)));
        let machine_name = noted("machine");
        let pool_name = noted("owner-name")
            .filter(|_| machine_name.is_none() && noted("owner-kind") == Some("MachinePool"));

        match self.follow::<Machine>(machine_name) {
            Lead::Confirmed(machine) => return self.machine(&machine),
            Lead::Pending => return Err(None),
            Lead::None => {}
        }
        // A node that had a Machine is no pool's: it keeps that Machine's keys.
        let mut pool = Lead::None;
        if machine_name.is_none() {
            pool = self.follow::<Pool>(pool_name);
            if matches!(pool, Lead::None) {
                pool = self.search::<Pool>();
            }
        }
        let pool = match pool {
            Lead::Confirmed(pool) => self.pool(&pool),
            Lead::Pending => Err(None),
            Lead::None => Ok(None),
        };
        // Once the Node's annotations name its pool, the costly search of Machines is skipped.
        if pool_name.is_some() && !matches!(pool, Ok(None)) {
            return pool?.ok_or(None);
        }
        match self.search::<Machine>() {
            Lead::Confirmed(machine) => self.machine(&machine),
            Lead::Pending => Err(None),
            Lead::None => pool?.ok_or_else(|| {
                let (id, cluster) = (&self.node.provider_id, self.settings.cluster_name());
                let cause = format!(
                    "no Machine of cluster {cluster} has the provider ID {id}, and no pool without \
                     Machines. If that lasts, check sources.clusterApi"
                );
                waiting(NO_MACHINE, &cause)
            }),
        }
    }

    fn machine(&mut self, &Object { meta, body }: &Object<'a, Machine>) -> Result<Found<'a>, Miss> {
        let id = Machine::RESOURCE.owner(meta);
        let machine = body.map_err(|why| unreadable(&id, Reason::INVALID_OWNER, "it", why))?;
        let status = self.infrastructure(&id, meta, &machine.spec.infrastructure_ref)?;
        Ok(Found::Machine { meta, machine, interruptible: status.interruptible })
    }

    /// None if the pool has Machines, one of which is the owner.
    fn pool(&mut self, object: &Object<'a, Pool>) -> Result<Option<Found<'a>>, Miss> {
        let Object { meta, body } = *object;
        let id = Pool::RESOURCE.owner(meta);
        let pool = body.map_err(|why| unreadable(&id, Reason::INVALID_OWNER, "it", why))?;
        let status = self.infrastructure(&id, meta, &pool.spec.template.spec.infrastructure_ref)?;
        Ok(status.infrastructure_machine_kind.is_empty().then_some(Found::Pool { meta, pool }))
    }

    fn infrastructure(
        &mut self,
        id: &OwnerId,
        meta: &Meta,
        reference: &Reference,
    ) -> Result<&'a InfrastructureStatus, Miss> {
        let answer = self.ask::<Infrastructure>(reference.0.clone());
        let object = only(answer, id, NO_INFRASTRUCTURE, &reference.0.to_string());
        // Cluster API deletes it before a terminating owner, so its absence is then no problem.
        object.map(|object| &object.status).map_err(|why| why.filter(|_| !meta.is_terminating()))
    }

    /// Stays with the object that is being watched, also while that watch is broken. Without
    /// one, it tries the name that is `noted` in the Node's annotations.
    fn follow<T: Watched + Sought>(&mut self, noted: Option<&str>) -> Lead<'a, T> {
        let mut watched = self.snapshot.watched_names::<T>();
        let watched = watched.find(|name| !matches!(self.lead::<T>(name), Lead::None));
        let name = watched.or(noted.filter(|name| is_dns_name(name)));
        name.map_or(Lead::None, |name| self.confirm(name))
    }

    fn search<T: Watched + Sought>(&mut self) -> Lead<'a, T> {
        let query = Query::search::<Candidate>(T::RESOURCE, &self.node.provider_id);
        let query = query.with_label("cluster.x-k8s.io/cluster-name", self.settings.cluster_name());
        let Some(candidates) = self.ask::<Candidate>(query) else { return Lead::Pending };
        let metas = candidates.iter().map(|found| found.meta);
        let best = metas.min_by_key(|meta| (meta.is_terminating(), meta.creation_timestamp));
        match best.map(|meta| self.confirm(&meta.name)) {
            None => Lead::None,
            // The search and the watch of that name disagree, so wait until one has caught up.
            Some(Lead::None) => Lead::Pending,
            Some(lead) => lead,
        }
    }

    fn confirm<T: Watched + Sought>(&mut self, name: &str) -> Lead<'a, T> {
        self.queries.push(self.scoped(Query::all::<T>().named(name)));
        self.lead(name)
    }

    fn lead<T: Watched + Sought>(&self, name: &str) -> Lead<'a, T> {
        let query = self.scoped(Query::all::<T>().named(name));
        let Some(mut objects) = self.snapshot.objects::<T>(query) else { return Lead::Pending };
        let is_ours = |object: &Object<'_, T>| {
            object.body.map_or(true, |body| body.matches(&self.node.provider_id))
        };
        objects.pop().filter(is_ours).map_or(Lead::None, Lead::Confirmed)
    }

    fn ask<T: 'static>(&mut self, query: Query) -> Option<Vec<Object<'a, T>>> {
        let query = self.scoped(query);
        self.queries.push(query.clone());
        self.snapshot.objects(query)
    }

    fn scoped(&self, query: Query) -> Query {
        let ClusterApi { kubeconfig, namespace, .. } = self.settings;
        query.within(kubeconfig.clone(), namespace.as_ref().map(|name| name.as_str()))
    }
}

/// The one object, called `what`, that `owner` depends on.
fn only<'a, T>(
    answer: Option<Vec<Object<'a, T>>>,
    owner: &OwnerId,
    reason: Reason,
    what: &str,
) -> Result<&'a T, Miss> {
    let body = answer.ok_or(None)?.pop().map_or(Err("it does not exist"), |object| object.body);
    body.map_err(|why| unreadable(owner, reason, what, why))
}

fn waiting(reason: Reason, cause: &str) -> Miss {
    let message =
        format!("Cluster API's keys and start-up taints stay as they are, because {cause}.");
    Some(Problem::new(None, reason, None, message))
}

fn unreadable(owner: &OwnerId, reason: Reason, what: &str, why: &str) -> Miss {
    let message = format!(
        "The keys and start-up taints of {owner} stay as they are, because {what} cannot be read: {why}. Check that object."
    );
    Some(Problem::new(Some(owner), reason, None, message))
}
