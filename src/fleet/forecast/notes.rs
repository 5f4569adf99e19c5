//! What forecasts could not know, and the sentences that tell a person so.

use std::collections::BTreeSet;

use super::Forecaster;
use crate::{
    fleet::first_few,
    model::{HoldReason, OwnerId},
    plan::Plan,
    snapshot::{Input, facts::Part},
};

/// Over all the nodes so far.
#[derive(Default)]
pub struct Unknowns {
    /// The owners that ledgers name, but that no source here enforces.
    not_enforced: BTreeSet<OwnerId>,
    /// The owners that could not be evaluated on some node.
    owners: BTreeSet<OwnerId>,
    /// The names of the inputs that only a node's agent has.
    inputs: BTreeSet<String>,
}

impl Forecaster<'_> {
    /// `unanswered` are the inputs that `plan` had to do without.
    pub(super) fn note_unknowns(&mut self, unanswered: &BTreeSet<Input>, plan: &Plan) {
        let Unknowns { not_enforced, owners, inputs } = &mut self.unknowns;
        for (id, reason) in plan.owners.hold_reasons() {
            not_enforced.extend((*reason == HoldReason::NotEnforced).then(|| id.clone()));
            owners.extend(reason.lacks_an_answer().then(|| id.clone()));
        }
        let own = unanswered.iter().filter(|input| !matches!(input, Input::Objects(_)));
        inputs.extend(own.map(|input| match input {
            Input::Check(..) => "its checks".into(),
            _ => input.to_string(),
        }));
        // If every input has an answer, an owner can only be held for a field that one withholds.
        if unanswered.is_empty()
            && plan.owners.hold_reasons().any(|(_, why)| *why == HoldReason::Input)
        {
            let withheld = |part| Some(format!("{part}.{}", self.snapshot.host(part)?.withheld?));
            inputs.extend(Part::ALL.into_iter().filter_map(withheld));
        }
    }

    /// For a caller that goes on forecasting, while nodes and owners come and go.
    pub fn forget_notes(&mut self) {
        self.settings.forget_notes();
        self.unknowns = Unknowns::default();
    }

    /// What the forecasts so far could not know of the owners that are `asked` about.
    pub fn notes_on(&self, asked: impl Fn(&OwnerId) -> bool) -> Vec<String> {
        let unknown = Vec::from_iter(
            self.unknowns.owners.iter().filter(|id| asked(id)).map(OwnerId::to_string),
        );
        let mut notes = self.settings.notes();
        notes.extend(self.not_enforced(self.unknowns.not_enforced.iter().filter(|id| asked(id))));
        if !unknown.is_empty() {
            let owners = first_few(&unknown);
            notes.push(format!("Only a node's agent can evaluate {owners}, so its ledger counts."));
            notes.extend(self.objects.gaps.iter().map(|gap| unknown_because(gap)));
        }
        notes
    }

    /// What the forecasts so far could not know, as sentences.
    pub fn notes(&self) -> Vec<String> {
        let notes = self
            .settings
            .notes()
            .into_iter()
            .chain(self.not_enforced(self.unknowns.not_enforced.iter()));
        let has_only_files =
            self.objects.cluster.is_none() && self.objects.proposal.saved.is_empty();
        let notes = notes.chain(has_only_files.then(|| match self.objects.has_all_owners() {
            true => "Owners that tie on priority go by name, as their ages are unknown.".into(),
            false => "The cluster may have owners that no file has. Save them with the Nodes, or give --prune if there are none.".into(),
        }));
        let inputs = Vec::from_iter(self.unknowns.inputs.iter().cloned()).join(", ");
        let inputs = (!inputs.is_empty()).then(|| format!("only a node's agent can read {inputs}"));
        notes
            .chain(self.objects.gaps.iter().chain(&inputs).map(|gap| unknown_because(gap)))
            .collect()
    }

    fn not_enforced<'o>(&self, owners: impl Iterator<Item = &'o OwnerId>) -> Vec<String> {
        let note = |kind| match self.settings.any_is_from_cluster() {
            true => format!(
                "Some agents do not enforce {kind}, or read it from another cluster, so only \
                 their ledgers speak for those owners."
            ),
            false => format!(
                "No source in this configuration enforces {kind}, so only the ledgers speak for \
                 those owners. Give the agents' configuration with --config."
            ),
        };
        BTreeSet::from_iter(owners.map(OwnerId::kind)).into_iter().map(note).collect()
    }
}

fn unknown_because(gap: &str) -> String {
    format!("Some owners' wishes are unknown: {gap}.")
}
