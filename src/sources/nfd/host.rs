//! What nfd-worker would have published for this node, from the host's facts.

use std::collections::BTreeMap;

use super::{
    Nfd,
    api::{Operator, Rule, RuleList},
    default_labels::DefaultLabel,
    discovery::{self, Unknown, Wanted},
    features::Features,
    names::Names,
    outputs,
};
use crate::{
    snapshot::{Query, Snapshot},
    sources::Context,
};

#[derive(Default)]
pub struct Host {
    pub features: Features,
    pub unknown: BTreeMap<&'static str, Unknown>,
    /// The default labels, and those of `features.d`.
    pub labels: BTreeMap<String, DefaultLabel>,
    /// The labels that may be missing from those, because their features are unknown.
    pub unknown_labels: Vec<Names>,
}

/// What the default labels and the rules read. Only a dynamic value that no rule spells out can
/// read more.
pub fn wanted(settings: &Nfd, snapshot: &Snapshot) -> Wanted {
    let of_rules = snapshot.derive(vec![Query::all::<RuleList>().into()], || {
        let mut wanted = Wanted::default();
        let lists = super::rule_lists(snapshot).into_iter().flatten().filter_map(|it| it.body.ok());
        lists.flat_map(|list| &list.rules).for_each(|rule| add_reads(rule, &mut wanted));
        wanted
    });
    let mut wanted = Wanted::clone(&of_rules);
    if settings.default_labels {
        settings.worker.want_for_labels(&mut wanted);
    }
    settings.worker.restrict(&mut wanted);
    wanted
}

fn add_reads(rule: &Rule, wanted: &mut Wanted) {
    for term in rule.terms() {
        let feature = term.feature.to_lowercase();
        let by_name = term.match_name.as_ref();
        let is_open_ended = by_name.is_some_and(|it| it.op != Operator::In || it.values.is_empty());
        // A template sees all of a device that matches.
        if rule.has_template() || is_open_ended {
            wanted.add(&feature);
        } else {
            let named = term.match_expressions.iter().flat_map(BTreeMap::keys);
            let listed = by_name.into_iter().flat_map(|it| &it.values);
            wanted.add_elements(&feature, named.chain(listed));
        }
    }
    for (key, value) in outputs::of(rule, &rule.labels) {
        if let Some(Some((feature, element))) = outputs::reference(&key, value) {
            wanted.add_elements(feature, [element]);
        }
    }
}

pub fn read(settings: &Nfd, context: &Context<'_>, wanted: &Wanted) -> Host {
    let discovery::Discovery { features, unknown } = discovery::discover(context, wanted);
    let mut host = Host { features, unknown, ..Host::default() };
    if settings.default_labels {
        host.labels = settings.worker.labels(&host.features);
        host.unknown_labels.extend(host.unknown.keys().flat_map(|it| settings.worker.possible(it)));
    }
    host
}
