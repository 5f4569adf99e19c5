//! The owner's claim: what the rules give, and the node's present value of each key that they
//! cannot decide.

use std::collections::BTreeSet;

use super::{Nfd, evaluation::Evaluation, owner, takeover};
use crate::{
    model::{Claim, Key, Problem},
    plan::{Entry, NodeView},
};

pub fn of(settings: &Nfd, evaluation: &Evaluation, view: &NodeView<'_>) -> Claim {
    let (node, ledger, owner) = (view.node(), view.ledger(), owner());
    let mut claim = Claim::default();
    evaluation.keys.iter().for_each(|(key, given)| claim.adopt(key.clone(), &given.value));

    // NFD's lists are not kept current, so they count only once.
    let mut left_by_nfd =
        if ledger.is_arriving(&owner) { takeover::listed(node) } else { BTreeSet::new() };
    left_by_nfd.retain(|key| ledger.is_due_from(&owner, key));
    let inherited = left_by_nfd.iter().filter_map(|key| Some((key, node.get(key)?)));
    let entry = ledger.owners.get(&owner);
    let recorded = entry.into_iter().flat_map(Entry::records).filter_map(|(key, record)| {
        // Of a long value the ledger has only a digest.
        let on_node = || node.get(key).filter(|value| record.wishes(Some(value)));
        Some((key, entry?.value_of(key).or_else(on_node)?))
    });
    for (key, value) in recorded.chain(inherited).filter(|(key, _)| evaluation.holds(key)) {
        claim.adopt(key.clone(), value);
    }

    let is_off = |key: &Key| !settings.writes(key.kind());
    claim.keys.retain(|key, _| !is_off(key));
    let is_unwanted = |key: &Key| !is_off(key) && !claim.keys.contains_key(key);
    claim.sweeps = left_by_nfd.into_iter().filter(is_unwanted).collect();
    // No one misses a taint that was dropped, while taints are off.
    let is_moot = |it: &&Problem| {
        it.id.key.iter().any(|key| is_off(key) && evaluation.dropped.contains_key(key))
    };
    claim.problems.extend(evaluation.problems.iter().filter(|it| !is_moot(it)).cloned());
    claim.undecided = evaluation.lacks_facts.then(|| evaluation.undecided.clone());
    view.count_work(claim.keys.len());
    claim
}
