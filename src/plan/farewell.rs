//! The plan for a Node that nodeward leaves for good.

use std::{collections::BTreeSet, time::Instant};

use super::{
    Family, Guard, Ledger, Listing, Memory, Node, Owner, OwnerId, Plan, Report, Situation, Verdict,
    plan,
};

/// As if every owner in the ledger were deleted, also one of a kind that this release lacks.
pub fn farewell(node: &Node, guard: &Guard, orphan: bool, now: Instant) -> Plan {
    let ledger = Ledger::of(node);
    let owners: BTreeSet<_> = ledger.mentioned().collect();
    let deleted = |id: &&OwnerId| Owner {
        // Without it, each owner's own last word stands.
        orphan: orphan.then_some(true),
        ..Owner::unranked((*id).clone(), Verdict::Deleted)
    };
    let family = Family {
        kinds: owners.iter().map(|id| id.kind().to_owned()).collect(),
        observe: false,
        ask: Box::new(|_| {
            Report::Listed(Listing {
                owners: owners.iter().map(deleted).collect(),
                ..Listing::default()
            })
        }),
    };
    plan(&Situation {
        node,
        families: &[family],
        guard,
        memory: &Memory::impatient(),
        now,
        rehearsal: false,
        withheld: &BTreeSet::new(),
    })
}
