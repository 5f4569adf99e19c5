//! Cluster API: the node takes its labels, annotations and taints from its Machine or
//! MachinePool, and loses `node.cluster.x-k8s.io/uninitialized` in that same write.

mod api;
mod finder;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

use self::{
    api::{Machine, Metadata, Pool, Propagation},
    finder::{Finder, Found},
};
use super::{Context, Source};
use crate::{
    model::{
        Claim, Effect, Key, Kind, Mode, Node, Taints, Verdict, Wish,
        settings::{DnsName, Pattern, SourceMode, TaintName},
        syntax::is_within,
    },
    plan::{Listing, NodeView, Prospect, Report, Scope},
    snapshot::{Input, Meta, Resource, Watched},
};

const NODE_DOMAIN: &str = "node.cluster.x-k8s.io";
const UNINITIALIZED: &str = "node.cluster.x-k8s.io/uninitialized";
const OUTDATED: &str = "node.cluster.x-k8s.io/outdated-revision";
/// How upstream remembers what it copied. Only upstream may write them.
const TRACKING: [&str; 3] =
    ["labels-from-machine", "annotations-from-machine", "taints-from-machine"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterApi {
    pub mode: SourceMode,
    /// For the management cluster. Without one, this cluster manages itself.
    pub kubeconfig: Option<PathBuf>,
    pub namespace: Option<DnsName>,
    pub cluster_name: Option<DnsName>,
    pub label_patterns: Vec<Pattern>,
    pub annotation_patterns: Vec<Pattern>,
    pub startup_taints: Vec<TaintName>,
}

impl Source for ClusterApi {
    fn check(&self) -> Result<(), &'static str> {
        let complete = self.namespace.is_some() && self.cluster_name.is_some();
        complete
            .then_some(())
            .ok_or("sources.clusterApi is on, so it needs both namespace and clusterName")
    }

    fn kinds(&self) -> &'static [Resource] {
        &[Machine::RESOURCE, Pool::RESOURCE]
    }

    fn inputs(&self, context: &Context<'_>) -> Vec<Input> {
        let Some(node) = context.node() else { return Vec::new() };
        let mut finder = Finder::new(self, context.snapshot, node);
        drop(finder.find());
        finder.queries.into_iter().map(Input::from).collect()
    }

    /// A Machine that is gone or unknown gives `Unlisted`, so that its keys and its taints stay.
    fn report(&self, context: &Context<'_>, view: &NodeView<'_>) -> Report {
        // The Node as it is stored, which is the one that the inputs were chosen for.
        let find = |node| Finder::new(self, context.snapshot, node).find();
        let (resource, meta, claim) = match context.node().map_or(Err(None), find) {
            Ok(Found::Machine { meta, machine, interruptible }) => {
                let mut claim = self.of_machine(meta, machine, view.node());
                if interruptible {
                    claim.adopt(Key::label(&upstream("interruptible")), "");
                }
                (Machine::RESOURCE, meta, claim)
            }
            Ok(Found::Pool { meta, pool }) => {
                let controller = Some(("MachinePool", &*meta.name));
                (Pool::RESOURCE, meta, self.claim(meta, &pool.spec.template.metadata, controller))
            }
            Err(remark) => {
                return Report::Unlisted { could_name: Taints::Only(self.lifted()), remark };
            }
        };
        let owner = super::owner(&resource, meta, Verdict::Claims(Arc::new(claim)));
        Report::Listed(Listing { owners: vec![owner], ..Listing::default() })
    }

    fn scopes<'a>(&'a self, _: Context<'a>) -> Vec<Scope<'a>> {
        let lifted = self.lifted();
        let claims = |key: &Key, is_absent| {
            let is_copied = match key.kind() {
                Kind::Label => self.copies_label(key.name()),
                Kind::Annotation => self.copies_annotation(key.name()),
                Kind::Resource | Kind::Condition => return None,
                Kind::Taint(_) => is_absent,
            };
            (is_copied || key.name().starts_with(&upstream(""))).then_some(Prospect::Anything)
        };
        vec![Scope {
            names: Box::new(move |taint| lifted.contains(taint)),
            claims: Box::new(claims),
            kinds: vec![Kind::Label, Kind::Annotation, Kind::Taint(Effect::NoSchedule)],
            ..Scope::default()
        }]
    }

    fn why_unclaimed(&self, context: &Context<'_>, _: &NodeView<'_>, name: &str) -> Vec<String> {
        let ours = domain(name).ends_with("cluster.x-k8s.io")
            || self.lifted().iter().any(|taint| taint.name() == name);
        let why = || {
            let found = Finder::new(self, context.snapshot, context.node()?).find();
            let metadata = match found {
                Ok(Found::Machine { machine, .. }) => &machine.metadata,
                Ok(Found::Pool { pool, .. }) => &pool.spec.template.metadata,
                Err(wait) => return Some(wait.filter(|_| ours)?.message),
            };
            let left = metadata.labels.contains_key(name) && !self.copies_label(name)
                || metadata.annotations.contains_key(name) && !self.copies_annotation(name);
            left.then(|| "Its Cluster API owner has it, but it matches no pattern to copy.".into())
        };
        Vec::from_iter(why())
    }
}

impl ClusterApi {
    fn cluster_name(&self) -> &str {
        self.cluster_name.as_ref().map_or("", DnsName::as_str)
    }

    fn lifted(&self) -> BTreeSet<Key> {
        let own = self.startup_taints.iter().map(|taint| taint.0.clone());
        own.chain([Key::taint(UNINITIALIZED, Effect::NoSchedule)]).collect()
    }

    fn copies_label(&self, name: &str) -> bool {
        let domain = domain(name);
        domain == "node-role.kubernetes.io"
            || is_within(domain, "node-restriction.kubernetes.io")
            || is_within(domain, NODE_DOMAIN)
            || self.label_patterns.iter().any(|pattern| pattern.matches(name))
    }

    fn copies_annotation(&self, name: &str) -> bool {
        is_within(domain(name), NODE_DOMAIN)
            || self.annotation_patterns.iter().any(|pattern| pattern.matches(name))
    }

    /// What a Machine and a pool have in common. `controller` is a kind and a name.
    fn claim(&self, meta: &Meta, given: &Metadata, controller: Option<(&str, &str)>) -> Claim {
        let mut claim =
            Claim { startup_taints: self.lifted(), content_with_guarded: true, ..Claim::default() };
        for (name, value) in given.labels.iter().filter(|(name, _)| self.copies_label(name)) {
            claim.adopt(Key::label(name), value);
        }
        let mut annotate = |name, value| claim.adopt(Key::annotation(&upstream(name)), value);
        annotate("cluster-name", self.cluster_name());
        annotate("cluster-namespace", meta.namespace.as_deref().unwrap_or_default());
        if let Some((kind, name)) = controller {
            annotate("owner-kind", kind);
            annotate("owner-name", name);
        }
        claim
    }

    fn of_machine(&self, meta: &Meta, Machine { metadata, spec }: &Machine, node: &Node) -> Claim {
        let controller = metadata.owner_references.iter().find(|it| it.controller == Some(true));
        let mut claim = self.claim(meta, metadata, controller.map(|it| (&*it.kind, &*it.name)));
        claim.adopt(Key::annotation(&upstream("machine")), &meta.name);
        for (name, value) in &metadata.annotations {
            let copied = self.copies_annotation(name);
            let key = Key::annotation(name);
            if copied && !claim.keys.contains_key(&key) && !TRACKING.map(upstream).contains(name) {
                claim.adopt(key, value);
            }
        }

        let upstream_initialised =
            node.get(&Key::annotation(&upstream("taints-from-machine"))).is_some();
        for taint in spec.taints.iter().filter(|taint| taint.key != OUTDATED) {
            let key = Key::taint(&taint.key, taint.effect);
            match taint.propagation {
                Propagation::Always => claim.adopt(key, &taint.value),
                Propagation::OnInitialization => {
                    if !upstream_initialised {
                        let seed = Wish::Set { value: taint.value.clone(), mode: Mode::Seed };
                        claim.initial.insert(key.clone(), seed);
                    }
                    claim.disowned.insert(key);
                }
            }
        }
        claim
    }
}

/// The key called `name` under Cluster API's own prefix.
fn upstream(name: &str) -> String {
    format!("cluster.x-k8s.io/{name}")
}

/// The text before the slash, or the whole key.
fn domain(key: &str) -> &str {
    key.split_once('/').map_or(key, |(domain, _)| domain)
}
