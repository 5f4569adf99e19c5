//! Decides one key: whose wish wins, what is written, and what comes back afterwards.

use super::{
    change::Action,
    ledger::{Earlier, Fingerprint, Record},
};
use crate::model::{Kind, Mode, Owner, OwnerId, Wish, resource};

/// An owner that claims a key, or that is held while the ledger records the key under it.
#[derive(Clone, Copy)]
pub struct Stake<'a> {
    pub owner: &'a Owner,
    /// None for a held owner, which counts as wishing for what the ledger records.
    pub wish: Option<&'a Wish>,
}

/// What the ledger says about a key.
pub struct Recorded<'a> {
    pub record: Record,
    /// Those under whom it is recorded, sorted.
    pub owners: Vec<&'a OwnerId>,
    pub earlier: Option<&'a Earlier>,
    /// One of the owners has let go of the key, and asked that it stay.
    pub orphaned: bool,
    /// Those of `owners` whose entry is of an earlier object of the same name, which did so.
    pub predecessors: Vec<&'a OwnerId>,
}

impl Recorded<'_> {
    pub fn is_under(&self, owner: &OwnerId) -> bool {
        self.owners.binary_search(&owner).is_ok()
    }
}

/// All that bears on one key.
pub struct KeyState<'a> {
    pub kind: Kind,
    /// The value on the Node.
    pub actual: Option<&'a str>,
    pub recorded: Option<&'a Recorded<'a>>,
    /// Best rank first.
    pub stakes: Vec<Stake<'a>>,
    /// Why the key goes if no one has a stake in it.
    pub leftover: Option<&'a str>,
    /// A selecting owner names it as a start-up taint.
    pub awaits_lift: bool,
}

/// A value from before our first write.
#[derive(Clone, Copy)]
pub struct Before<'a> {
    pub value: &'a str,
    pub restore: bool,
    /// An owner wished it gone, so it never comes back, whoever sets the key later.
    pub removed: bool,
}

pub struct Decision<'a> {
    pub value: Option<&'a str>,
    /// What the ledger records under each of `owners`.
    pub record: Option<Record>,
    pub owners: Vec<&'a OwnerId>,
    pub before: Option<Before<'a>>,
    /// What a change to `value` is, and for whom.
    pub action: Action,
    pub made_for: Option<&'a OwnerId>,
    /// The stakes whose wish won, and those whose wish lost to the first owner's.
    pub winners: Vec<Stake<'a>>,
    pub losers: Vec<Stake<'a>>,
}

impl<'a> KeyState<'a> {
    pub fn decide(&self) -> Decision<'a> {
        let (seeds, stakes): (Vec<Stake<'a>>, Vec<Stake<'a>>) = self
            .stakes
            .iter()
            .partition(|stake| stake.wish.and_then(Wish::mode) == Some(Mode::Seed));
        let Some(first) = stakes.first() else {
            // An empty value counts as absent, so any other seed would overwrite it.
            let seed = seeds.iter().min_by_key(|seed| seed.wish.and_then(Wish::value) == Some(""));
            return self.unclaimed(seed);
        };

        let (agreeing, others): (Vec<Stake<'a>>, Vec<Stake<'a>>) =
            stakes.iter().partition(|stake| self.agree(first, stake));
        let winners: Vec<_> =
            agreeing.iter().copied().filter(|stake| stake.wish.is_some()).collect();
        let shared_with_a_hold = winners.len() < agreeing.len();
        let decision = match winners.first().and_then(|stake| stake.wish) {
            None => self.unchanged(),
            Some(Wish::Absent) => self.remove(),
            Some(Wish::Set { value, .. }) => self.set(value, &winners, shared_with_a_hold),
        };
        Decision {
            owners: agreeing.iter().map(|stake| &stake.owner.id).collect(),
            made_for: winners.first().map(|stake| &stake.owner.id),
            winners,
            losers: others.into_iter().filter(|stake| stake.wish.is_some()).collect(),
            ..decision
        }
    }

    /// Whether the key is ours, and no one claims or holds it any longer.
    pub fn is_let_go(&self) -> bool {
        self.stakes.is_empty() && self.owned().is_some() && self.is_our_doing()
    }

    /// The Node and the ledger as they are.
    pub fn unchanged(&self) -> Decision<'a> {
        Decision {
            owners: self.recorded.map(|recorded| recorded.owners.clone()).unwrap_or_default(),
            before: self.before(),
            ..decision(
                self.actual,
                self.recorded.map(|recorded| recorded.record.clone()),
                Action::Set,
            )
        }
    }

    /// The value that the key would have, had we never written it.
    pub fn original(&self) -> Option<&'a str> {
        if self.is_our_doing() { self.before().map(|before| before.value) } else { self.actual }
    }

    /// Whether the Node has the key as we left it. A kubelet that zeroes a resource does not make
    /// it its own, so one of ours is still taken back.
    fn is_our_doing(&self) -> bool {
        let is_zeroed = self.kind == Kind::Resource && self.actual == Some(resource::ZEROED);
        self.recorded.is_some_and(|recorded| match recorded.record {
            Record::Wanted(_) => false,
            Record::Set(_) if is_zeroed => true,
            _ => recorded.record.wishes(self.actual),
        })
    }

    /// The ledger's record, if that says that the key is ours.
    fn owned(&self) -> Option<&'a Recorded<'a>> {
        self.recorded.filter(|recorded| matches!(recorded.record, Record::Set(_)))
    }

    fn before(&self) -> Option<Before<'a>> {
        match (self.owned(), self.actual) {
            // An orphaned key counts as having been there first.
            (Some(recorded), Some(value)) if recorded.orphaned && self.is_our_doing() => {
                Some(Before { value, restore: true, removed: false })
            }
            _ => self.recorded?.earlier.map(|e| Before {
                value: &e.value,
                restore: e.restore,
                removed: e.removed,
            }),
        }
    }

    fn agree(&self, a: &Stake<'_>, b: &Stake<'_>) -> bool {
        match (a.wish, b.wish) {
            (Some(a), Some(b)) => a.value() == b.value(),
            (Some(wish), None) | (None, Some(wish)) => {
                self.recorded.is_some_and(|recorded| recorded.record.wishes(wish.value()))
            }
            (None, None) => true,
        }
    }

    fn unclaimed(&self, seed: Option<&Stake<'a>>) -> Decision<'a> {
        let mut result = decision(self.actual, None, Action::Release);
        if let Some(recorded) = self.owned().filter(|_| self.is_our_doing()) {
            // A start-up taint that we adopted is the kubelet's again, and only a lift ends it.
            let returns = |before: &Before<'_>| before.restore || self.awaits_lift;
            result.value = self.before().filter(returns).map(|before| before.value);
            result.action = if result.value.is_some() { Action::Restore } else { Action::Release };
            result.made_for = recorded.owners.first().copied();
        }
        match (seed, self.leftover) {
            (Some(seed), _) if result.value.is_none_or(str::is_empty) => Decision {
                made_for: Some(&seed.owner.id),
                winners: vec![*seed],
                ..decision(seed.wish.and_then(Wish::value), None, Action::Set)
            },
            (None, Some(why)) if result.value.is_some() => {
                decision(None, None, Action::Sweep(why.to_owned()))
            }
            _ => result,
        }
    }

    fn remove(&self) -> Decision<'a> {
        Decision {
            // Selectors go on seeing a removed label, or a policy that renames one would
            // deselect itself. Nothing reads the rest, so it is not kept.
            before: self.original().filter(|_| self.kind == Kind::Label).map(|value| Before {
                value,
                restore: false,
                removed: true,
            }),
            ..decision(None, Some(Record::Absent), Action::Remove)
        }
    }

    /// If the `winners` have different modes, the one that overwrites most acts for them all.
    fn set(&self, value: &'a str, winners: &[Stake<'a>], shared_with_a_hold: bool) -> Decision<'a> {
        let any = |modes: &[Mode]| {
            winners.iter().filter_map(|stake| stake.wish?.mode()).any(|mode| modes.contains(&mode))
        };
        // A held owner has no mode to ask. But one that left the value alone did not adopt it.
        let was_kept = self.recorded.is_some_and(|it| matches!(it.record, Record::Wanted(_)));
        let restore = any(&[Mode::Keep, Mode::Replace])
            || shared_with_a_hold && (was_kept || self.before().is_some_and(|it| it.restore));
        let ours = |before: Option<Before<'a>>, action| Decision {
            before: before.map(|before| Before { restore: restore && !before.removed, ..before }),
            ..decision(Some(value), Some(Record::Set(Fingerprint::of(value))), action)
        };
        let theirs =
            |found| decision(found, Some(Record::Wanted(Fingerprint::of(value))), Action::Restore);
        let fills = |found: &str| found.is_empty() || found == value;

        // A key that is ours stays so, unless every winner is content with another writer's edit.
        let still_ours = self.owned().filter(|recorded| {
            // An agent that saw the deletion has given the key up, so one that missed it must too.
            let has_it = |id| recorded.is_under(id) && !recorded.predecessors.contains(&id);
            winners.iter().any(|stake| has_it(&stake.owner.id))
                || !recorded.orphaned && self.is_our_doing() && recorded.record.wishes(Some(value))
        });
        if let Some(recorded) = still_ours {
            let edited = !self.is_our_doing() && !self.actual.is_none_or(fills);
            if edited && !any(&[Mode::Keep, Mode::Replace, Mode::Adopt]) {
                return theirs(self.actual);
            }
            let action =
                if recorded.record.wishes(Some(value)) { Action::Repair } else { Action::Set };
            return ours(self.before(), action);
        }

        let before = match self.actual {
            _ if self.is_our_doing() => self.before(),
            actual => actual.map(|value| Before { value, restore, removed: false }),
        };
        // What was removed, or adopted by an owner that has left, is in no one's way.
        let contested = self.recorded.is_some_and(|recorded| {
            self.stakes.iter().any(|stake| recorded.is_under(&stake.owner.id))
        });
        let found = before
            .filter(|before| {
                !before.removed && (!self.is_our_doing() || before.restore || contested)
            })
            .map(|before| before.value);
        if any(&[Mode::Replace, Mode::Adopt])
            || found.is_none_or(|f| any(&[Mode::Fill]) && fills(f))
        {
            ours(before, Action::Set)
        } else {
            theirs(found)
        }
    }
}

fn decision(value: Option<&str>, record: Option<Record>, action: Action) -> Decision<'_> {
    Decision {
        value,
        record,
        owners: Vec::new(),
        before: None,
        action,
        made_for: None,
        winners: Vec::new(),
        losers: Vec::new(),
    }
}
