//! Why a policy gives a node no keys, or not the one that a person asks about.

use super::{
    expressions::Expressions, inputs::Gap, judge::Judge, label_sets, node_input::Reader,
    workload::Workload,
};
use crate::{
    model::{Key, excerpt},
    snapshot::Meta,
};

impl Judge<'_, '_, '_> {
    /// For a policy whose `when` is false.
    pub fn why_idle(&self) -> Option<String> {
        let Self { id, policy, demand, .. } = *self;
        let body = policy.body.as_ref().ok()?;
        let terms = body.unpack(policy);
        let (expressions, hidden) = (terms.expressions.as_ref()?, &terms.claim.startup_taints);
        let mut reader = Reader { owner: id, hidden, bytes: 0, most_bytes: usize::MAX };
        demand.ask_for(&body.reads);
        let inputs = demand.answer(&expressions.paths, &body.reads, &mut reader).ok()?;
        Some(format!("{id} has a `when` that is false here: {}.", expressions.why_false(&inputs)))
    }

    /// The first thing that keeps the policy from claiming a key called `name`, if it names one.
    pub fn why_unclaimed(&self, name: &str, meta: &Meta, place: u8) -> Option<String> {
        let Self { view, id, policy, .. } = *self;
        let body = policy.body.as_ref().ok()?;
        let named = policy.keys.iter().find(|row| row.name == name).map(|row| row.key());
        let of_a_set =
            Some(Key::label(name)).filter(|it| label_sets::may_give(&policy.label_sets, it));
        let (is_named, key) = (named.is_some(), &named.or(of_a_set)?);
        if meta.is_terminating() {
            return Some(format!("{id} is being deleted."));
        }
        if let Some(why) = policy.selector.as_ref().ok()?.why_unselected(view, id) {
            return Some(why);
        }
        if place > policy.percent {
            let percent = policy.percent;
            return Some(format!("{id} has percent: {percent}, and this node is in from {place}."));
        }
        let terms = body.unpack(policy);
        let when =
            terms.expressions.as_ref().map(Expressions::when)?.map(excerpt).unwrap_or_default();
        match self.claim(body, &terms, &mut Workload::default().share()) {
            Ok(claim) if claim.idle => self.why_idle(),
            Ok(claim) if claim.names(key) => None,
            Err(Gap::Overload) => None,
            Ok(_) if !is_named => Some(format!(
                "{id} has a label set with that prefix, which does not give that name here."
            )),
            Ok(_) => Some(format!("{id} computes it, and its expression gives no value here.")),
            Err(Gap::Unusable(_, why)) => Some(format!("{id} is held, because {why}.")),
            Err(Gap::Unanswered(_)) if view.ledger().why_held(id).is_some() => {
                view.ledger().why_held(id).map(|note| {
                    format!(
                        "{id} is held, because the node's agent reports {}. Its log has the cause.",
                        note.reason
                    )
                })
            }
            Err(Gap::Unanswered(input)) => match view.ledger().owners.get(id) {
                Some(entry) if entry.generation != Some(meta.generation) => Some(format!(
                    "{id} depends on {input}, and the node's agent has not acted on its last edit."
                )),
                Some(entry) if entry.idle => Some(format!(
                    "{id} has a `when` that the node's agent last recorded as false: {when}"
                )),
                Some(entry) if entry.records().any(|(recorded, _)| recorded == key) => None,
                _ => Some(format!("{id} depends on {input}, which only the node's agent knows.")),
            },
        }
    }
}
