//! Node Feature Discovery with no worker and no master: the node has the keys that NFD would give
//! it, from the host's features, third parties' NodeFeature objects and every NodeFeatureRule.
//!
//! Later rules override and refer to earlier ones, so they are evaluated together, and one owner
//! claims the result.
//!
//! - [`api`] has the objects, and [`host`] what nfd-worker would have published: the features
//!   from [`discovery`], and the [`default_labels`].
//! - [`evaluation`] merges them, and applies each [`rule`]: its [`term`]s, their [`expression`]s
//!   and its [`template`]s. Then comes NFD's [`filter`].
//! - [`claim`] adds the keys that must stay, also those of a [`takeover`] from NFD.
//! - [`explain`] and [`validate`] serve the commands.

mod api;
mod claim;
mod default_labels;
mod discovery;
mod error;
mod evaluation;
mod explain;
mod expression;
mod features;
mod filter;
mod go_regexp;
mod host;
mod names;
mod outputs;
mod rule;
mod takeover;
mod template;
mod term;
#[cfg(test)]
mod tests;
pub mod validate;

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};

use self::{
    api::{GROUP, NODE_NAME, NodeFeature, RuleList},
    default_labels::Options,
    discovery::Wanted,
    evaluation::{Evaluation, Listener, Publisher},
};
use super::{Context, Source};
use crate::{
    model::{
        Effect, HoldReason, Key, Kind, Owner, OwnerId, Rank, Taints, Verdict,
        settings::{DnsName, SourceMode},
        syntax,
    },
    plan::{Listing, NodeView, Prospect, Report, Scope},
    snapshot::{Input, Object, Query, Resource, Snapshot, Watched, facts::Part},
};

const NAME: &str = "nfd";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Nfd {
    pub mode: SourceMode,
    pub default_labels: bool,
    pub taints: bool,
    /// Where NFD ran. The NodeFeature objects there count before all others.
    pub namespace: DnsName,
    pub worker: Options,
}

impl Default for Nfd {
    fn default() -> Self {
        Self {
            mode: SourceMode::Disabled,
            default_labels: true,
            taints: false,
            namespace: DnsName::constant("node-feature-discovery"),
            worker: Options::default(),
        }
    }
}

impl Source for Nfd {
    fn kinds(&self) -> &'static [Resource] {
        &[RuleList::RESOURCE, NodeFeature::RESOURCE]
    }

    fn domains(&self) -> &'static [&'static str] {
        &filter::DOMAINS
    }

    fn inputs(&self, context: &Context<'_>) -> Vec<Input> {
        let facts = self.facts(context.snapshot).into_iter().map(|part| host_input(context, part));
        queries(context).chain(facts).collect()
    }

    fn facts(&self, snapshot: &Snapshot) -> Vec<Part> {
        Vec::from_iter(host::wanted(self, snapshot).parts())
    }

    fn report(&self, context: &Context<'_>, view: &NodeView<'_>) -> Report {
        let Some(current) = self.current(context) else { return Report::unlisted(Taints::NONE) };
        let facts =
            Vec::from_iter(current.wanted.parts().into_iter().map(|it| host_input(context, it)));
        facts.iter().for_each(|input| context.snapshot.request(NAME, input.clone()));
        // With some facts there is a claim, which leaves alone what depends on the others. That is
        // usual for a command, because no inventory has them all.
        let verdict =
            if !facts.is_empty() && facts.iter().all(|it| context.snapshot.answer(it).is_none()) {
                Verdict::held(HoldReason::Input, Taints::NONE)
            } else {
                Verdict::Claims(Arc::new(claim::of(self, &current.evaluation, view)))
            };
        let owner = Owner { rank: Some(Rank::default()), ..Owner::unranked(owner(), verdict) };
        Report::Listed(Listing { owners: vec![owner], ..Listing::default() })
    }

    fn scopes<'a>(&'a self, context: Context<'a>) -> Vec<Scope<'a>> {
        let kinds =
            [Kind::Label, Kind::Annotation, Kind::Resource, Kind::Taint(Effect::NoSchedule)];
        let kinds = kinds.into_iter().filter(|&kind| self.writes(kind));
        let is_possible = |key: &Key| self.writes(key.kind()) && filter::check(key, None).is_ok();
        let mut scopes = vec![Scope {
            claims: Box::new(move |key, _| is_possible(key).then_some(Prospect::Anything)),
            kinds: kinds.clone().collect(),
            ..Scope::default()
        }];
        // A rule that fails delays only the lifts that depend on its own keys.
        scopes.extend(self.current(&context).map(|current| Scope {
            undecided: Some(owner()),
            kinds: kinds.filter(|&kind| current.evaluation.has_gaps_in(kind)).collect(),
            claims: Box::new(move |key, _| {
                (is_possible(key) && current.evaluation.holds(key)).then_some(Prospect::Anything)
            }),
            ..Scope::default()
        }));
        scopes
    }

    fn why_unclaimed(&self, context: &Context<'_>, _: &NodeView<'_>, name: &str) -> Vec<String> {
        explain::why_unclaimed(self, context, name)
    }

    fn origins(&self, context: &Context<'_>) -> BTreeMap<Key, String> {
        let Some(current) = self.current(context) else { return BTreeMap::new() };
        let evaluation = &current.evaluation;
        let given = evaluation
            .keys
            .iter()
            .filter(|(key, _)| self.writes(key.kind()) && !evaluation.holds(key));
        given.map(|(key, given)| (key.clone(), given.origin.to_string())).collect()
    }
}

/// The result for the present objects and facts.
struct Current {
    /// The host's features that it has read.
    wanted: Wanted,
    evaluation: Evaluation,
}

impl Nfd {
    pub fn is_on(&self) -> bool {
        self.mode != SourceMode::Disabled
    }

    fn writes(&self, kind: Kind) -> bool {
        self.taints || !matches!(kind, Kind::Taint(_))
    }

    /// None until the objects are listed. It does not depend on the Node, so few passes pay for it.
    fn current(&self, context: &Context<'_>) -> Option<Arc<Current>> {
        let make = || {
            let quiet: Listener<'_> = &mut |_, _, _, _| {};
            let foreseen = host::wanted(self, context.snapshot);
            let mut evaluation = self.evaluate(context, &foreseen, quiet)?;
            // A template or a NodeFeature can give a dynamic value that needs more of the host.
            let mut wanted = foreseen.clone();
            evaluation
                .referenced
                .iter()
                .for_each(|(feature, it)| wanted.add_elements(feature, [it]));
            self.worker.restrict(&mut wanted);
            if wanted != foreseen {
                evaluation = self.evaluate(context, &wanted, quiet)?;
            }
            Some(Arc::new(Current { wanted, evaluation }))
        };
        let facts = Part::ALL.into_iter().map(|part| host_input(context, part));
        Option::clone(&context.snapshot.derive(queries(context).chain(facts).collect(), make))
    }

    fn evaluate(
        &self,
        context: &Context<'_>,
        wanted: &Wanted,
        listener: Listener<'_>,
    ) -> Option<Evaluation> {
        let (rules, publishers) =
            (rule_lists(context.snapshot)?, self.publishers(context, wanted)?);
        Some(Evaluation::of(&owner(), publishers, &rules, listener))
    }

    /// In NFD's order. The host takes the place of the object that nfd-worker kept for the node.
    fn publishers<'a>(&self, context: &Context<'a>, wanted: &Wanted) -> Option<Vec<Publisher<'a>>> {
        let query = node_features(context.node_name);
        let mut objects =
            query.map_or(Some(Vec::new()), |it| context.snapshot.objects::<NodeFeature>(it))?;
        let is_elsewhere =
            |it: &Object<'_, _>| it.meta.namespace.as_deref() != Some(self.namespace.as_str());
        objects.retain(|it| {
            let is_the_workers = it.body.is_ok_and(|body| body.is_the_workers)
                || !is_elsewhere(it) && *it.meta.name == *context.node_name;
            !is_the_workers && !it.meta.is_terminating()
        });
        objects.sort_by_key(|it| (is_elsewhere(it), &it.meta.name, &it.meta.namespace));
        let place =
            objects.partition_point(|it| !is_elsewhere(it) && *it.meta.name < *context.node_name);
        let mut publishers = Vec::from_iter(objects.into_iter().map(Publisher::ThirdParty));
        publishers.insert(place, Publisher::Host(host::read(self, context, wanted)));
        Some(publishers)
    }
}

fn owner() -> OwnerId {
    OwnerId::merged(GROUP, RuleList::RESOURCE.kind)
}

fn host_input(context: &Context<'_>, part: Part) -> Input {
    Input::Host(context.host_root.into(), part)
}

fn queries(context: &Context<'_>) -> impl Iterator<Item = Input> + use<> {
    [Query::all::<RuleList>()].into_iter().chain(node_features(context.node_name)).map(Input::from)
}

/// None if the node's name is too long for a label, so that no object can be about it.
fn node_features(node: &str) -> Option<Query> {
    let fits = syntax::is_value(&Key::label(NODE_NAME), node);
    fits.then(|| Query::all::<NodeFeature>().with_own_label(NODE_NAME, node))
}

/// By name, which is the order in which they count.
fn rule_lists(snapshot: &Snapshot) -> Option<Vec<Object<'_, RuleList>>> {
    let mut lists = snapshot.all::<RuleList>()?;
    lists.retain(|it| !it.meta.is_terminating());
    lists.sort_by_key(|it| &it.meta.name);
    Some(lists)
}
