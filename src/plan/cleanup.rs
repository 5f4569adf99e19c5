//! The plan for a Node that nodeward leaves for good.

use std::{collections::BTreeSet, time::Instant};

use super::{Guard, Ledger, Lister, Listing, Memory, Plan, Purpose, Report, Situation, plan};
use crate::model::{Node, Owner, OwnerId, Verdict, bookkeeping};

/// As if every owner in the ledger were deleted, also one of a kind that this release lacks.
/// `one_patch` is as in a [`Situation`].
pub fn cleanup(node: &Node, guard: &Guard, orphan: bool, one_patch: bool, now: Instant) -> Plan {
    // `nodeStatus` may have been turned off since, and it says only what agents may do.
    let guard = &Guard { allow_status: true, ..guard.clone() };
    let ledger = Ledger::of(node);
    let owners: BTreeSet<_> = ledger.mentioned().collect();
    let deleted = |id: &&OwnerId| Owner {
        // Without it, each owner's own last word stands.
        orphan: orphan.then_some(true),
        ..Owner::unranked((*id).clone(), Verdict::Deleted)
    };
    let source = Lister {
        kinds: owners.iter().map(|id| id.kind().to_owned()).collect(),
        observe: false,
        scopes: Box::new(()),
        list: Box::new(|_| {
            Report::Listed(Listing {
                owners: owners.iter().map(deleted).collect(),
                ..Listing::default()
            })
        }),
    };
    let (sources, memory) = ([source], Memory::default());
    let situation = Situation::new(node, &sources, guard, &memory, now, Purpose::Forecast);
    let mut plan = plan(&Situation { one_patch, ..situation });
    if orphan && plan.standstill.is_none() {
        // A plan keeps the records of unknown keys. A key that is to stay unowned needs none.
        let carried = node.keys.keys().filter(|key| bookkeeping::contains(key));
        plan.edits.retain(|key, _| !bookkeeping::contains(key));
        plan.edits.extend(carried.map(|key| (key.clone(), None)));
    }
    plan
}
