//! The fate of one key: whose wish wins, what is written, and what comes back afterwards.

use super::{
    census::Party,
    change::Action,
    ledger::{Earlier, Fingerprint, Record},
};
use crate::model::{Kind, Mode, OwnerId, Wish};

/// An owner's stake in a key.
#[derive(Clone, Copy)]
pub struct Bid<'a> {
    pub owner: &'a OwnerId,
    pub party: &'a Party,
    /// None for a hold, which stands for what the ledger records.
    pub wish: Option<&'a Wish>,
}

/// What the ledger says about a key.
pub struct Past<'a> {
    pub record: Record,
    /// In order.
    pub holders: Vec<&'a OwnerId>,
    pub earlier: Option<&'a Earlier>,
    /// One of the holders has let go of the key, and asked that it stay.
    pub orphaned: bool,
}

impl Past<'_> {
    pub fn held_by(&self, owner: &OwnerId) -> bool {
        self.holders.binary_search(&owner).is_ok()
    }
}

pub struct Contest<'a> {
    pub kind: Kind,
    /// The value on the Node.
    pub actual: Option<&'a str>,
    pub past: Option<&'a Past<'a>>,
    /// Best rank first.
    pub bids: Vec<Bid<'a>>,
    /// Why the key goes if no one has a stake in it.
    pub leftover: Option<&'a str>,
    /// The key may not be removed now.
    pub pinned: bool,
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

pub struct Outcome<'a> {
    pub value: Option<&'a str>,
    /// What the ledger records under each of `holders`.
    pub record: Option<Record>,
    pub holders: Vec<&'a OwnerId>,
    pub before: Option<Before<'a>>,
    /// What a change to `value` is, and for whom.
    pub action: Action,
    pub owner: Option<&'a OwnerId>,
    /// The bids whose wish won, and those whose wish lost to the first holder's.
    pub winners: Vec<Bid<'a>>,
    pub losers: Vec<Bid<'a>>,
}

impl<'a> Contest<'a> {
    /// Whether the pin is what keeps `outcome` from happening.
    pub fn is_pinned_against(&self, outcome: &Outcome<'_>) -> bool {
        self.pinned && self.actual.is_some() && outcome.value.is_none()
    }

    pub fn decide(&self) -> Outcome<'a> {
        let (seeds, bids): (Vec<Bid<'a>>, Vec<Bid<'a>>) =
            self.bids.iter().partition(|bid| bid.wish.and_then(Wish::mode) == Some(Mode::Seed));
        let Some(first) = bids.first() else {
            // An empty value counts as absent, so any other seed would overwrite it.
            let seed = seeds.iter().min_by_key(|seed| seed.wish.and_then(Wish::value) == Some(""));
            return self.unclaimed(seed);
        };

        let (agreeing, others): (Vec<Bid<'a>>, Vec<Bid<'a>>) =
            bids.iter().partition(|bid| self.agree(first, bid));
        let winners: Vec<_> = agreeing.iter().copied().filter(|bid| bid.wish.is_some()).collect();
        let shared_with_a_hold = winners.len() < agreeing.len();
        let outcome = match winners.first().and_then(|bid| bid.wish) {
            None => self.unchanged(),
            Some(Wish::Absent) => self.remove(),
            Some(Wish::Set { value, .. }) => self.set(value, &winners, shared_with_a_hold),
        };
        Outcome {
            holders: agreeing.iter().map(|bid| bid.owner).collect(),
            owner: winners.first().map(|bid| bid.owner),
            winners,
            losers: others.into_iter().filter(|bid| bid.wish.is_some()).collect(),
            ..outcome
        }
    }

    /// Whether the key is ours, and no one claims or holds it any longer.
    pub fn is_let_go(&self) -> bool {
        self.bids.is_empty() && self.owned().is_some() && self.is_our_doing()
    }

    /// The Node and the ledger as they are.
    pub fn unchanged(&self) -> Outcome<'a> {
        Outcome {
            holders: self.past.map(|past| past.holders.clone()).unwrap_or_default(),
            before: self.before(),
            ..outcome(self.actual, self.past.map(|past| past.record.clone()), Action::Set)
        }
    }

    /// The value that the key would have, had we never written it.
    pub fn original(&self) -> Option<&'a str> {
        if self.is_our_doing() { self.before().map(|before| before.value) } else { self.actual }
    }

    /// Whether the Node has the key as we left it.
    fn is_our_doing(&self) -> bool {
        self.past.is_some_and(|past| {
            !matches!(past.record, Record::Wanted(_)) && past.record.wishes(self.actual)
        })
    }

    /// The past, if it says that the key is ours.
    fn owned(&self) -> Option<&'a Past<'a>> {
        self.past.filter(|past| matches!(past.record, Record::Set(_)))
    }

    fn before(&self) -> Option<Before<'a>> {
        match (self.owned(), self.actual) {
            // An orphaned key counts as having been there first.
            (Some(past), Some(value)) if past.orphaned && self.is_our_doing() => {
                Some(Before { value, restore: true, removed: false })
            }
            _ => self.past?.earlier.map(|e| Before {
                value: &e.value,
                restore: e.restore,
                removed: e.removed,
            }),
        }
    }

    fn agree(&self, a: &Bid<'_>, b: &Bid<'_>) -> bool {
        match (a.wish, b.wish) {
            (Some(a), Some(b)) => a.value() == b.value(),
            (Some(wish), None) | (None, Some(wish)) => {
                self.past.is_some_and(|past| past.record.wishes(wish.value()))
            }
            (None, None) => true,
        }
    }

    fn unclaimed(&self, seed: Option<&Bid<'a>>) -> Outcome<'a> {
        let mut result = outcome(self.actual, None, Action::Release);
        if let Some(past) = self.owned().filter(|_| self.is_our_doing()) {
            // A start-up taint that we adopted is the kubelet's again, and only a lift ends it.
            let returns = |before: &Before<'_>| before.restore || self.awaits_lift;
            result.value = self.before().filter(returns).map(|before| before.value);
            result.action = if result.value.is_some() { Action::Restore } else { Action::Release };
            result.owner = past.holders.first().copied();
        }
        match (seed, self.leftover) {
            (Some(seed), _) if result.value.is_none_or(str::is_empty) => Outcome {
                owner: Some(seed.owner),
                winners: vec![*seed],
                ..outcome(seed.wish.and_then(Wish::value), None, Action::Set)
            },
            (None, Some(why)) if result.value.is_some() => {
                outcome(None, None, Action::Sweep(why.to_owned()))
            }
            _ => result,
        }
    }

    fn remove(&self) -> Outcome<'a> {
        Outcome {
            // Selectors go on seeing a removed label, or a policy that renames one would
            // deselect itself. Nothing reads the rest, so it is not kept.
            before: self.original().filter(|_| self.kind == Kind::Label).map(|value| Before {
                value,
                restore: false,
                removed: true,
            }),
            ..outcome(None, Some(Record::Absent), Action::Remove)
        }
    }

    /// The boldest mode among the `winners` acts for them all.
    fn set(&self, value: &'a str, winners: &[Bid<'a>], shared_with_a_hold: bool) -> Outcome<'a> {
        let any = |modes: &[Mode]| {
            winners.iter().filter_map(|bid| bid.wish?.mode()).any(|mode| modes.contains(&mode))
        };
        let restore = any(&[Mode::Keep, Mode::Replace])
            || shared_with_a_hold && self.before().is_some_and(|before| before.restore);
        let ours = |before: Option<Before<'a>>, action| Outcome {
            before: before.map(|before| Before { restore: restore && !before.removed, ..before }),
            ..outcome(Some(value), Some(Record::Set(Fingerprint::of(value))), action)
        };
        let theirs =
            |found| outcome(found, Some(Record::Wanted(Fingerprint::of(value))), Action::Restore);
        let fills = |found: &str| found.is_empty() || found == value;

        let still_ours = self.owned().filter(|past| {
            winners.iter().any(|bid| past.held_by(bid.owner))
                || !past.orphaned && self.is_our_doing() && past.record.wishes(Some(value))
        });
        if let Some(past) = still_ours {
            let edited = !self.is_our_doing() && !self.actual.is_none_or(fills);
            if edited && !any(&[Mode::Keep, Mode::Replace, Mode::Adopt]) {
                return theirs(self.actual);
            }
            let action = if past.record.wishes(Some(value)) { Action::Repair } else { Action::Set };
            return ours(self.before(), action);
        }

        let before = match self.actual {
            _ if self.is_our_doing() => self.before(),
            actual => actual.map(|value| Before { value, restore, removed: false }),
        };
        // What was removed, or adopted by an owner that has left, is in no one's way.
        let contested =
            self.past.is_some_and(|past| self.bids.iter().any(|bid| past.held_by(bid.owner)));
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

fn outcome(value: Option<&str>, record: Option<Record>, action: Action) -> Outcome<'_> {
    Outcome {
        value,
        record,
        holders: Vec::new(),
        before: None,
        action,
        owner: None,
        winners: Vec::new(),
        losers: Vec::new(),
    }
}
