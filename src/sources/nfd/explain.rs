//! Why the rules do not give a key.

use super::{
    Nfd,
    api::Rule,
    names::{DEFAULT_PREFIX, Names},
    outputs,
    rule::{Knowledge, MATCHED, Outcome, Uncertainty},
};
use crate::{model::excerpt, sources::Context};

const MOST_RULES: usize = 20;
const MOST_ALTERNATIVES: usize = 8;

pub fn why_unclaimed(settings: &Nfd, context: &Context<'_>, name: &str) -> Vec<String> {
    let (mut in_the_way, mut givers) = (Vec::new(), Vec::new());
    let mut hear = |origin: &str, rule: &Rule, outcome: &Outcome<'_>, known: &Knowledge| {
        if let Outcome::Matched { labels, .. } = outcome {
            let given = outputs::of(rule, labels).into_iter().filter(|it| it.0.name() == name);
            givers
                .extend(given.map(|(key, value)| (origin.to_owned(), key.with_value(value), key)));
        } else if in_the_way.len() < MOST_RULES
            // A template that could give any name would come up for every key.
            && outputs::possible(rule).iter().any(|(_, it)| *it != Names::ALL && it.contains(name))
        {
            in_the_way.push(format!("The {origin} {}.", obstacle(outcome, known)));
        }
    };
    let again =
        settings.current(context).and_then(|it| settings.evaluate(context, &it.wanted, &mut hear));
    let Some(evaluation) = again else { return Vec::new() };

    let is_decided = evaluation.keys.keys().any(|key| key.name() == name && !evaluation.holds(key));
    let mut reasons = if is_decided { Vec::new() } else { in_the_way };
    for (origin, given, key) in givers.into_iter().take(MOST_RULES) {
        let winner = evaluation.keys.get(&key).filter(|it| *it.origin != origin);
        if !settings.writes(key.kind()) {
            reasons.push(format!("The {origin} gives {given}, but sources.nfd.taints is off."));
        } else if let Some(winner) = winner {
            reasons.push(format!(
                "The {origin} gives {given}, but the {} comes later.",
                winner.origin
            ));
        }
    }
    reasons
        .extend(evaluation.dropped.iter().filter(|it| it.0.name() == name).map(|it| it.1.clone()));
    if reasons.is_empty() && !is_decided && name.starts_with(DEFAULT_PREFIX) {
        reasons.push(
            "No NodeFeatureRule names it, so only the default labels or features.d could give it."
                .into(),
        );
    }
    reasons
}

/// Completes "The rule".
fn obstacle(outcome: &Outcome<'_>, known: &Knowledge) -> String {
    match outcome {
        Outcome::Matched { .. } => "matches".into(),
        Outcome::Failed(error) => format!("fails: {error}"),
        Outcome::Missed(terms) => {
            let clauses = terms.iter().take(MOST_ALTERNATIVES).map(|term| known.why_not(term));
            format!("does not match: {}", Vec::from_iter(clauses).join("; and "))
        }
        Outcome::Undecided(term, why) if term.feature.eq_ignore_ascii_case(MATCHED) => {
            let state = if *why == Uncertainty::Failure { "fails" } else { "is undecided" };
            format!("is undecided, because it refers to an earlier rule that {state}")
        }
        Outcome::Undecided(term, _) => {
            format!("is undecided, because {} is not known here", excerpt(&term.feature))
        }
    }
}
