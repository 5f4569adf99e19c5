//! A source stands for one system's kinds of owner. It is pure: it says what it needs to read, which
//! chores it needs done, and what its owners claim. Its type is also its section of the configuration.

pub mod bootc;
pub mod cluster_api;
#[cfg(test)]
mod fixture;
pub mod lvms;
pub mod nfd;
pub mod nvidia;
pub mod policy;
pub mod schema;
mod selector;
pub mod tas;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{
    model::{Key, Node, Owner, OwnerId, Rank, Verdict, settings::SourceMode},
    plan::{Lister, NodeView, Report, Scope, Scopes},
    snapshot::{Chores, Input, Meta, Resource, Snapshot, facts::Part, metrics},
};

macro_rules! register {
    ($($name:ident as $key:literal: $source:ty,)*) => {
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        pub struct Sources {
            $(pub $name: $source,)*
        }

        impl Sources {
            fn all(&self) -> Vec<(&'static str, SourceMode, &dyn Source)> {
                vec![$(($key, self.$name.mode, &self.$name),)*]
            }
        }
    };
}

register! {
    policy as "policy": policy::Policies,
    bootc as "bootc": bootc::Bootc,
    tas as "tas": tas::Tas,
    cluster_api as "clusterApi": cluster_api::ClusterApi,
    nvidia as "nvidia": nvidia::Nvidia,
    lvms as "lvms": lvms::Lvms,
    nfd as "nfd": nfd::Nfd,
}

pub trait Source {
    /// What its settings lack as a whole, once it is enabled.
    fn check(&self) -> Result<(), &'static str> {
        Ok(())
    }

    /// The kinds of owner that it answers for.
    fn kinds(&self) -> &'static [Resource];

    /// What it needs to read, given what is known so far. What only an owner that selects the node
    /// needs, `report` asks for with [`Snapshot::request`].
    fn inputs(&self, context: &Context<'_>) -> Vec<Input>;

    /// The facts that `report` may ask for on some node, so that a command can read them at one go.
    fn facts(&self, _: &Snapshot) -> Vec<Part> {
        Vec::new()
    }

    fn report(&self, context: &Context<'_>, view: &NodeView<'_>) -> Report;

    /// The most that its owners could ask of this node, also while they are unknown.
    fn scopes<'a>(&'a self, context: Context<'a>) -> Vec<Scope<'a>>;

    /// For each owner that could have a say on a key called `name` but has none here, a sentence
    /// on the first thing in its way.
    fn why_unclaimed(&self, context: &Context<'_>, view: &NodeView<'_>, name: &str) -> Vec<String>;

    /// For an owner that merges several objects, which of them each key comes from. Each
    /// completes "It comes from the".
    fn origins(&self, _: &Context<'_>) -> BTreeMap<Key, String> {
        BTreeMap::new()
    }

    /// The domains under `kubernetes.io` that are its system's, and that the guard frees for it.
    fn domains(&self) -> &'static [&'static str] {
        &[]
    }

    /// For an owner of its own whose claim is idle, a sentence on what makes its condition false.
    fn why_idle(&self, _: &Context<'_>, _: &NodeView<'_>, _: &OwnerId) -> Option<String> {
        None
    }

    fn chores(&self, _: &Context<'_>) -> Chores {
        Chores::default()
    }

    /// Whether any of its owners has a limit or a rollout with slots. None while they are unknown,
    /// and for a source whose owners never have one.
    fn uses_slots(&self, _: &Snapshot) -> Option<bool> {
        None
    }

    /// The kind of owner that it may put the cleanup finalizer on.
    fn finalized_kind(&self) -> Option<Resource> {
        None
    }
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub node_name: &'a str,
    pub host_root: &'a Path,
    pub metrics: &'a metrics::Settings,
    pub snapshot: &'a Snapshot,
}

impl<'a> Context<'a> {
    /// The Node as it is stored, if it exists and is known.
    pub fn node(&self) -> Option<&'a Node> {
        self.snapshot.named(self.node_name)??.body.ok()
    }

    /// All that this node's agent reads with these sources.
    pub fn inputs(&self, sources: &[Enabled<'_>]) -> BTreeSet<Input> {
        let inputs = sources.iter().flat_map(|enabled| enabled.source.inputs(self));
        inputs.chain([Input::node(self.node_name)]).collect()
    }
}

#[derive(Clone, Copy)]
pub struct Enabled<'a> {
    /// As in the configuration.
    pub name: &'static str,
    pub source: &'a dyn Source,
    pub observe: bool,
}

impl Sources {
    /// Every kind of owner, whatever the sources' modes are now.
    pub fn kinds(&self) -> Vec<Resource> {
        self.kinds_by_source().concat()
    }

    /// The same, source by source.
    pub fn kinds_by_source(&self) -> Vec<&'static [Resource]> {
        self.all().into_iter().map(|(.., source)| source.kinds()).collect()
    }

    /// Whatever the sources' modes are now.
    pub fn finalized_kinds(&self) -> Vec<Resource> {
        self.all().into_iter().filter_map(|(.., source)| source.finalized_kind()).collect()
    }

    /// The name of the source whose owners are of this kind, whatever its mode.
    pub fn of_kind(&self, api_version: &str, kind: &str) -> Option<&'static str> {
        let group = api_version.split('/').next();
        let is_it = |resource: &Resource| resource.kind == kind && Some(resource.group) == group;
        Some(self.all().into_iter().find(|(.., source)| source.kinds().iter().any(is_it))?.0)
    }

    pub fn enforcing(&self) -> Vec<Enabled<'_>> {
        self.enabled(false).into_iter().filter(|enabled| !enabled.observe).collect()
    }

    /// The sources that are not disabled. In a `dry_run` they all observe.
    pub fn enabled(&self, dry_run: bool) -> Vec<Enabled<'_>> {
        let enabled = |(name, mode, source)| {
            let observe = dry_run || mode == SourceMode::Observe;
            (mode != SourceMode::Disabled).then_some(Enabled { name, source, observe })
        };
        self.all().into_iter().filter_map(enabled).collect()
    }
}

impl<'a> Enabled<'a> {
    pub fn lister(self, context: Context<'a>) -> Lister<'a> {
        Lister {
            kinds: self.source.kinds().iter().map(|r| format!("{}.{}", r.kind, r.group)).collect(),
            observe: self.observe,
            list: Box::new(move |view| self.source.report(&context, view)),
            scopes: Box::new((self.source, context)),
        }
    }
}

impl Scopes for (&dyn Source, Context<'_>) {
    fn scopes(&self) -> Vec<Scope<'_>> {
        self.0.scopes(self.1)
    }
}

/// An owner of priority 0 with nothing special about it.
fn owner(resource: &Resource, meta: &Meta, verdict: Verdict) -> Owner {
    let created = meta.creation_timestamp.unwrap_or_default();
    Owner {
        rank: Some(Rank { priority: Reverse(0), created, name: meta.name.clone() }),
        ..Owner::unranked(resource.owner(meta), verdict)
    }
}
