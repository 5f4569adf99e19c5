//! One rule against a node's features, some of which may not be known.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    api::{Rule, Term, Texts},
    error::Error,
    features::Features,
    names::{NameMap, Names},
    template::{Template, Value},
    term::{Feature, Hit},
};
use crate::{expr::Budget, model::excerpt};

/// The feature in which later rules find the labels and vars of earlier ones.
pub const MATCHED: &str = "rule.matched";

/// Why an element of [`MATCHED`] may not be as it should.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Uncertainty {
    /// A rule has failed. NFD goes on without it, so a rule that matches all the same counts.
    Failure,
    /// A feature or an object cannot be read, or a rule fails that works in NFD. Nothing that depends on it counts.
    Unreadable,
}

/// What rules match against.
#[derive(Default)]
pub struct Knowledge {
    pub features: Features,
    /// The features that cannot be read just now.
    pub unknown: BTreeSet<&'static str>,
    uncertain: NameMap<Uncertainty>,
    /// The greatest in `uncertain`.
    worst: Option<Uncertainty>,
}

pub enum Outcome<'a> {
    /// If it is `uncertain`, its templates may have left something out.
    Matched {
        labels: Texts,
        vars: Texts,
        uncertain: Option<Uncertainty>,
    },
    /// These terms are in the way: one, or one of each alternative.
    Missed(Vec<&'a Term>),
    /// It depends on this term, of which it is not known whether it matches.
    Undecided(&'a Term, Uncertainty),
    Failed(Error),
}

/// How a list of terms, all of which must match, has fared.
enum Group<'r, 'a> {
    Matched(Vec<(&'r Term, Vec<Hit<'a>>)>, Option<Uncertainty>),
    Missed(&'r Term),
    Undecided(&'r Term, Uncertainty),
}

impl Knowledge {
    pub fn mark_uncertain(&mut self, names: Names, why: Uncertainty) {
        self.uncertain.insert(names, why);
        self.worst = self.worst.max(Some(why));
    }

    pub fn uncertainty(&self, feature: &str, element: &str) -> Option<Uncertainty> {
        match feature {
            MATCHED => self.worst.and_then(|_| self.uncertain.get(element)),
            _ => self.unknown.contains(feature).then_some(Uncertainty::Unreadable),
        }
    }

    fn uncertainty_of(&self, term: &Term, feature: &str) -> Option<Uncertainty> {
        match (&term.match_expressions, &term.match_name) {
            _ if feature != MATCHED => self.uncertainty(feature, ""),
            (Some(all), None) => all.keys().filter_map(|it| self.uncertainty(feature, it)).max(),
            _ => self.worst,
        }
    }

    pub fn apply<'r>(&self, rule: &'r Rule, budget: &mut Budget) -> Outcome<'r> {
        self.try_apply(rule, budget).unwrap_or_else(Outcome::Failed)
    }

    fn try_apply<'r>(&self, rule: &'r Rule, budget: &mut Budget) -> Result<Outcome<'r>, Error> {
        let (mut groups, mut missed, mut open) = (Vec::new(), Vec::new(), None);
        for alternative in &rule.match_any {
            match self.group(&alternative.match_features, budget)? {
                Group::Matched(hits, uncertain) => groups.push((hits, uncertain)),
                Group::Missed(term) => missed.push(term),
                Group::Undecided(term, why) => open = worse(open, term, why),
            }
            if !groups.is_empty() && !rule.has_template() {
                break;
            }
        }
        let lacks_alternative = !rule.match_any.is_empty() && groups.is_empty();
        if lacks_alternative && open.is_none() {
            return Ok(Outcome::Missed(missed));
        }
        if !rule.match_features.is_empty() {
            match self.group(&rule.match_features, budget) {
                Ok(Group::Missed(term)) => return Ok(Outcome::Missed(vec![term])),
                _ if lacks_alternative => {}
                Ok(Group::Undecided(term, why)) => return Ok(Outcome::Undecided(term, why)),
                Ok(Group::Matched(hits, uncertain)) => groups.push((hits, uncertain)),
                Err(error) => return Err(error),
            }
        }
        // Without a template, one alternative that matches is as good as all.
        let open = open.filter(|_| lacks_alternative || rule.has_template());
        if let Some((term, why)) = open
            && (lacks_alternative || why == Uncertainty::Unreadable)
        {
            return Ok(Outcome::Undecided(term, why));
        }
        let uncertain = groups.iter().map(|it| it.1).chain([open.map(|it| it.1)]).flatten().max();
        let mut expand = |field: &str, template: &str, fixed: &Texts| {
            let mut out = Texts::new();
            // NFD does not even parse a template that has no matches to run on.
            if !template.is_empty() && !groups.is_empty() {
                let within = |error: Error| error.within(field);
                let template = Template::parse(template, budget).map_err(within)?;
                for (hits, _) in &groups {
                    template.expand(&data(hits, budget)?, &mut out, budget).map_err(within)?;
                }
            }
            out.extend(fixed.clone());
            Ok::<_, Error>(out)
        };
        Ok(Outcome::Matched {
            labels: expand("labelsTemplate", &rule.labels_template, &rule.labels)?,
            vars: expand("varsTemplate", &rule.vars_template, &rule.vars)?,
            uncertain: uncertain.filter(|_| rule.has_template()),
        })
    }

    /// Goes on past a term that is undecided, because a later one that misses settles the matter.
    fn group<'r: 'a, 'a>(
        &'a self,
        terms: &'r [Term],
        budget: &mut Budget,
    ) -> Result<Group<'r, 'a>, Error> {
        let (mut matched, mut open, mut worst) = (Vec::new(), None, None);
        for term in terms {
            budget.spend(4)?;
            let name = term.feature.to_lowercase();
            let uncertain = self.uncertainty_of(term, &name);
            let hits = match Feature::of(&self.features, &name) {
                Some(feature) if uncertain != Some(Uncertainty::Unreadable) => {
                    feature.hits(term, budget)
                }
                _ => Ok(None),
            };
            worst = worst.max(uncertain);
            match (hits, uncertain) {
                (Ok(Some(hits)), _) => matched.push((term, hits)),
                (Ok(None), None) => return Ok(Group::Missed(term)),
                (Ok(None), Some(why)) => open = worse(open, term, why),
                // It may never be reached.
                (Err(_), _) if open.is_some() => break,
                (Err(error), _) => return Err(error.within(excerpt(&name))),
            }
        }
        Ok(open.map_or(Group::Matched(matched, worst), |(term, why)| Group::Undecided(term, why)))
    }

    /// What keeps `term` from matching, as a clause.
    pub fn why_not(&self, term: &Term) -> String {
        match Feature::of(&self.features, &term.feature.to_lowercase()) {
            Some(feature) => feature.why_not(term),
            None => format!("the node has no feature {}", excerpt(&term.feature)),
        }
    }
}

fn worse<'r>(
    known: Option<(&'r Term, Uncertainty)>,
    term: &'r Term,
    why: Uncertainty,
) -> Option<(&'r Term, Uncertainty)> {
    known.filter(|known| known.1 >= why).or(Some((term, why)))
}

/// What a template sees: under `.domain.feature`, as the terms spell it, the list of their hits.
fn data(matched: &[(&Term, Vec<Hit<'_>>)], budget: &mut Budget) -> Result<Value, Error> {
    fn map<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
        Value::Map(Arc::new(members.into_iter().map(|(name, it)| (name.into(), it)).collect()))
    }
    let mut domains: BTreeMap<&str, BTreeMap<&str, Vec<Value>>> = BTreeMap::new();
    for (term, hits) in matched {
        let (domain, feature) = term.feature.split_once('.').unwrap_or((&term.feature, ""));
        let list = domains.entry(domain).or_default().entry(feature).or_default();
        for hit in hits {
            let members = match *hit {
                Hit::Flag(name) => vec![("Name", name)],
                Hit::Attribute(name, value) => vec![("Name", name), ("Value", value)],
                Hit::Instance(all) => all.iter().map(|(name, it)| (&**name, &**it)).collect(),
            };
            // A map takes some 600 bytes, however few members it has.
            budget
                .text(640 + members.iter().map(|it| 96 + it.0.len() + it.1.len()).sum::<usize>())?;
            list.push(map(members.into_iter().map(|(name, it)| (name, Value::String(it.into())))));
        }
    }
    let lists = |all: BTreeMap<_, Vec<Value>>| {
        map(all.into_iter().map(|(name, it)| (name, Value::List(it.into()))))
    };
    Ok(map(domains.into_iter().map(|(name, features)| (name, lists(features)))))
}
