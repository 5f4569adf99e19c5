//! One term of a rule against one feature.

use std::{collections::BTreeSet, fmt};

use super::{
    api::{Expression, Operator, Term},
    error::Error,
    expression::{Element, Matcher},
    features::{AttributeView, Attributes, Features},
};
use crate::{expr::Budget, model::excerpt};

/// Something that a term has matched, which templates can list.
#[derive(Clone, Copy)]
pub enum Hit<'a> {
    Flag(&'a str),
    Attribute(&'a str, &'a str),
    Instance(&'a Attributes),
}

/// One feature, in each of the shapes that it has.
pub struct Feature<'a> {
    flags: Option<&'a BTreeSet<String>>,
    attributes: Option<AttributeView<'a>>,
    instances: Option<&'a Vec<Attributes>>,
}

impl<'a> Feature<'a> {
    /// None if the node does not have it.
    pub fn of(features: &'a Features, name: &str) -> Option<Self> {
        let (flags, attributes) = (features.flags.get(name), features.attributes_of(name));
        let instances = features.instances.get(name);
        let exists = flags.is_some() || attributes.is_some() || instances.is_some();
        exists.then_some(Self { flags, attributes, instances })
    }

    /// None if the term does not match.
    pub fn hits(&self, term: &'a Term, budget: &mut Budget) -> Result<Option<Vec<Hit<'a>>>, Error> {
        let mut hits = Vec::new();
        if let Some(expressions) = &term.match_expressions {
            budget.spend(expressions.len())?;
            let matchers =
                Vec::from_iter(expressions.iter().map(|(n, it)| (&**n, Matcher::new(it))));
            let of_elements = self.elements(&matchers, budget)?;
            let instances = self.instances_where(|instance| {
                budget.spend(1)?;
                all(&matchers, |name, matcher| matcher.matches(element(instance, name), budget))
            })?;
            if of_elements.is_none() && instances.is_empty() {
                return Ok(None);
            }
            hits.extend(of_elements.into_iter().flatten().chain(instances));
        }
        if let Some(expression) = &term.match_name {
            let named = self.named(&Matcher::new(expression), budget);
            let named = named.map_err(|error| error.within("matchName"))?;
            if named.is_empty() {
                return Ok(None);
            }
            hits.extend(named);
        }
        Ok(Some(hits))
    }

    /// Flags and attributes count together: either may satisfy an expression, but a name must be
    /// in neither to not exist.
    fn elements(
        &self,
        matchers: &[(&'a str, Matcher<'_>)],
        budget: &mut Budget,
    ) -> Result<Option<Vec<Hit<'a>>>, Error> {
        if self.flags.is_none() && self.attributes.is_none() {
            return Ok(None);
        }
        let mut hits = Vec::new();
        let is_match = all(matchers, |name, matcher| {
            let as_flag = self.flags.map(|flags| {
                (
                    if flags.contains(name) { Element::Flag } else { Element::Missing },
                    Hit::Flag(name),
                )
            });
            let as_attribute = self.attributes.map(|all| {
                let value = all.get(name);
                (
                    value.map_or(Element::Missing, Element::Value),
                    Hit::Attribute(name, value.unwrap_or("")),
                )
            });
            let (mut any, mut every) = (false, true);
            for (element, hit) in as_flag.into_iter().chain(as_attribute) {
                let is_hit = matcher.matches(element, budget)?;
                hits.extend(is_hit.then_some(hit));
                (any, every) = (any || is_hit, every && is_hit);
            }
            Ok(if matcher.expression.op == Operator::DoesNotExist { every } else { any })
        })?;
        Ok(is_match.then_some(hits))
    }

    fn named(&self, matcher: &Matcher<'a>, budget: &mut Budget) -> Result<Vec<Hit<'a>>, Error> {
        let mut hits = Vec::new();
        for name in self.flags.into_iter().flatten() {
            hits.extend(matcher.matches(Element::Value(name), budget)?.then_some(Hit::Flag(name)));
        }
        if let Some(attributes) = self.attributes {
            hits.extend(attributes_named(attributes, matcher, budget)?);
        }
        hits.extend(self.instances_where(|instance| {
            budget.spend(1)?;
            instance.keys().try_fold(false, |any, name| {
                Ok(matcher.matches(Element::Value(name), budget)? || any)
            })
        })?);
        Ok(hits)
    }

    fn instances_where(
        &self,
        mut test: impl FnMut(&'a Attributes) -> Result<bool, Error>,
    ) -> Result<Vec<Hit<'a>>, Error> {
        let hit = |it| test(it).map(|is_hit| is_hit.then_some(Hit::Instance(it))).transpose();
        self.instances.into_iter().flatten().filter_map(hit).collect()
    }

    /// What keeps `term` from matching, as a clause.
    pub fn why_not(&self, term: &'a Term) -> String {
        let (name, budget) = (excerpt(&term.feature), &mut Budget::default());
        let expressions = term.match_expressions.iter().flatten();
        let matchers = Vec::from_iter(expressions.map(|(name, it)| (&**name, Matcher::new(it))));
        let is_met = |matchers: &[(&'a str, Matcher<'_>)], budget: &mut Budget| {
            let by_instance = |instance: &Attributes| {
                all(matchers, |name, it| it.matches(element(instance, name), budget)) == Ok(true)
            };
            self.instances.into_iter().flatten().any(by_instance)
                || !matches!(self.elements(matchers, budget), Ok(None))
        };
        if let Some(expression) = &term.match_name
            && (term.match_expressions.is_none() || is_met(&matchers, budget))
        {
            return format!("no name in {name} satisfies {expression}");
        }
        // One expression that nothing satisfies says more than all of them together.
        let alone = matchers.chunks(1).find(|one| !is_met(one, budget));
        match alone.unwrap_or(&matchers) {
            [] => format!("{name} is empty"),
            [(element, matcher)] if self.instances.is_none() => {
                let found = match self.attributes.and_then(|all| all.get(element)) {
                    Some(value) => format!("is {}", excerpt(value)),
                    None if self.flags.is_some_and(|all| all.contains(*element)) => "exists".into(),
                    None => "does not exist".into(),
                };
                let (element, expression) = (excerpt(element), matcher.expression);
                format!("{name} needs {element} {expression}, but it {found}")
            }
            unmet => format!("no {name} has {}", Conjunction(unmet)),
        }
    }
}

struct Conjunction<'a>(&'a [(&'a str, Matcher<'a>)]);

impl fmt::Display for Conjunction<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().take(8).enumerate().try_for_each(|(place, (name, matcher))| {
            let and = if place > 0 { " and " } else { "" };
            write!(f, "{and}{} {}", excerpt(name), matcher.expression)
        })
    }
}

/// In order of name. Those in a list are looked up, because a kernel has ten thousand options.
fn attributes_named<'a>(
    attributes: AttributeView<'a>,
    matcher: &Matcher<'a>,
    budget: &mut Budget,
) -> Result<Vec<Hit<'a>>, Error> {
    let (Expression { op, values, .. }, mut hits) = (matcher.expression, Vec::new());
    if *op == Operator::In && !values.is_empty() {
        for name in BTreeSet::from_iter(values.iter().map(String::as_str)) {
            budget.spend(1)?;
            budget.text(name.len())?;
            hits.extend(attributes.get(name).map(|value| Hit::Attribute(name, value)));
        }
    } else {
        for (name, value) in attributes.iter() {
            let is_hit = matcher.matches(Element::Value(name), budget)?;
            hits.extend(is_hit.then_some(Hit::Attribute(name, value)));
        }
    }
    Ok(hits)
}

fn element<'a>(attributes: &'a Attributes, name: &str) -> Element<'a> {
    attributes.get(name).map_or(Element::Missing, |value| Element::Value(value))
}

/// Whether all of `matchers` pass `test`. NFD tries them in random order, so there a miss hides an
/// error only sometimes. Here a miss always hides it.
fn all<'a>(
    matchers: &[(&'a str, Matcher<'_>)],
    mut test: impl FnMut(&'a str, &Matcher<'_>) -> Result<bool, Error>,
) -> Result<bool, Error> {
    let mut result = Ok(true);
    for (name, matcher) in matchers {
        match test(name, matcher) {
            Ok(true) => {}
            end @ (Ok(false) | Err(Error::OverBudget)) => return end,
            Err(error) => result = result.and(Err(error.within(excerpt(name)))),
        }
    }
    result
}
