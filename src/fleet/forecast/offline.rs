//! Without a cluster, the files are all that is known. This keeps an owner that they lack from
//! looking deleted.

use std::{collections::BTreeSet, sync::Arc};

use super::Forecaster;
use crate::{
    fleet::objects::Proposal,
    model::{HoldReason, Node, Owner, Taints, Verdict},
    plan::{Ledger, Lister, Listing, NodeView, Report},
};

impl Forecaster<'_> {
    /// `source` itself, if all its owners are known.
    pub(super) fn filled_in<'s>(&'s self, source: Lister<'s>, ledger: &'s Ledger) -> Lister<'s> {
        if self.objects.cluster.is_some() || self.objects.has_saved(&source.kinds) {
            return source;
        }
        let kinds = source.kinds.clone();
        let list = move |view: &NodeView<'_>| {
            let mut report = (source.list)(view);
            if let Report::Listed(listing) = &mut report {
                self.fill_in(listing, view.node(), ledger, &kinds);
            }
            report
        };
        Lister { list: Box::new(list), ..source }
    }

    /// An owner in the files is taken to be the ledger's owner of that name. One that only the
    /// ledger names is held, because it may exist.
    fn fill_in(&self, listing: &mut Listing, node: &Node, ledger: &Ledger, kinds: &[String]) {
        for Owner { id, revision, .. } in &mut listing.owners {
            let recorded = ledger.owners.get(id).and_then(|entry| entry.uid.as_ref());
            if let (Some(revision), Some(uid)) = (revision, recorded) {
                revision.uid.clone_from(uid);
            }
        }
        let Proposal { deleted, prune, .. } = self.objects.proposal;
        if !prune {
            listing.leftovers.clear();
            listing.owners.iter_mut().for_each(|owner| keep_what_others_gave(owner, node, ledger));
            let given: BTreeSet<_> = listing.owners.iter().map(|owner| owner.id.clone()).collect();
            let others = BTreeSet::from_iter(ledger.mentioned()).into_iter().filter(|id| {
                kinds.iter().any(|kind| kind == id.kind())
                    && !given.contains(id)
                    && !deleted.iter().any(|name| name.names(id))
            });
            let held = || Verdict::held(HoldReason::NotInFiles, Taints::NONE);
            listing.owners.extend(others.map(|id| Owner::unranked(id.clone(), held())));
        }
    }
}

/// A merged owner's keys may come from objects that no file has.
fn keep_what_others_gave(owner: &mut Owner, node: &Node, ledger: &Ledger) {
    let (true, Verdict::Claims(claim)) = (owner.id.is_merged(), &mut owner.verdict) else { return };
    let claim = Arc::make_mut(claim);
    claim.sweeps.clear();
    for (key, _) in ledger.owners.get(&owner.id).into_iter().flat_map(|entry| entry.records()) {
        if let Some(value) = node.get(key).filter(|_| !claim.keys.contains_key(key)) {
            claim.adopt(key.clone(), value);
        }
    }
}
