//! The node's own slots, and what is to be done about each. No I/O.
//!
//! A request can take effect after its sender has given up or died. So a slot that was found in a
//! list may be about to be deleted, and only one that this run has made and counted admits the node.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    model::{Need, Semaphore, Standing},
    plan::Needs,
    snapshot::slots::{Slot, count_holders},
};

#[derive(Default)]
pub struct Holdings {
    /// By UID.
    slots: BTreeMap<Arc<str>, Own>,
}

struct Own {
    slot: Slot,
    semaphore: Semaphore,
    phase: Phase,
    /// This run has made it, so no deletion of it is on its way.
    is_made_here: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Phase {
    /// Made, and not yet counted. No write rests on it.
    Fresh,
    /// Counted as one of at most so many holders.
    Admitted(u32),
    Held,
    /// Found, and a new count has shown that it admits to nothing.
    Spent,
    /// It is to be deleted, and never counts again.
    Leaving,
}

/// The next step for one semaphore.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Wait for a free slot, and race for it.
    Contend {
        size: u32,
    },
    /// Make a slot under a name that no one else tries.
    Add,
    Count,
}

impl Holdings {
    /// Takes in a list of all the node's slots.
    pub fn replace(&mut self, listed: Vec<Slot>) {
        let mut known = std::mem::take(&mut self.slots);
        for slot in listed {
            match known.remove_entry(&slot.uid) {
                Some((uid, own)) => drop(self.slots.insert(uid, own)),
                None => self.insert(slot, Phase::Held, false),
            }
        }
    }

    pub fn add_made(&mut self, slot: Slot) {
        self.insert(slot, Phase::Fresh, true);
    }

    fn insert(&mut self, slot: Slot, phase: Phase, is_made_here: bool) {
        if let Some(semaphore) = slot.semaphore.clone() {
            self.slots.insert(slot.uid.clone(), Own { slot, semaphore, phase, is_made_here });
        }
    }

    pub fn remove(&mut self, slot: &Slot) {
        self.slots.remove(&slot.uid);
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// After a break, the cluster may have gone back to a time before any of them.
    pub fn distrust(&mut self) {
        for own in self.slots.values_mut().filter(|own| matches!(own.phase, Phase::Admitted(_))) {
            own.phase = Phase::Held;
        }
    }

    /// Decides the fresh slot of `semaphore` by a list of `all` its slots, made after that one was.
    /// Of two nodes that both made one, the later list shows both.
    pub fn count(&mut self, semaphore: &Semaphore, all: &[Slot], size: u32, used: Option<&str>) {
        let exists = |uid: &str| all.iter().any(|slot| *slot.uid == *uid);
        self.slots.retain(|uid, own| own.semaphore != *semaphore || exists(uid));
        let kept = used.and_then(|uid| self.slots.get(uid));
        let fits =
            count_holders(all) <= size as usize || kept.is_some_and(|own| own.phase == Phase::Held);
        for own in self.slots.values_mut().filter(|own| own.semaphore == *semaphore) {
            own.phase = match (own.phase, fits) {
                (Phase::Fresh, true) => Phase::Admitted(size),
                (Phase::Fresh, false) => Phase::Leaving,
                (Phase::Held, false) => Phase::Spent,
                (phase, _) => phase,
            };
        }
    }

    /// Brings each slot in line with `needs`, and with the Node that has this UID, if there is one.
    pub fn follow(&mut self, needs: &Needs, node_uid: Option<&str>) {
        let mut covers = BTreeMap::new();
        for (uid, own) in &mut self.slots {
            let need = needs.get(&own.semaphore);
            own.phase = match (own.phase, need) {
                _ if own.slot.holder.as_ref().map(|it| it.uid.as_str()) != node_uid => {
                    Phase::Leaving
                }
                (Phase::Leaving, _) => Phase::Leaving,
                // An admission serves once, so keys that a restore takes away do not return on it.
                (_, Some(Need::Occupy)) | (Phase::Spent, Some(Need::Stay { .. })) => Phase::Held,
                (Phase::Fresh, None | Some(Need::Stay { .. })) => Phase::Leaving,
                // The limit was lowered since the count, or the plan would have gone ahead.
                (Phase::Admitted(then), Some(Need::Join { size, .. })) if then > *size => {
                    Phase::Held
                }
                (phase, _) => phase,
            };
            let is_in_use = match need {
                Some(Need::Occupy) => true,
                Some(Need::Stay { used }) => used.as_deref() == Some(uid),
                Some(Need::Join { .. }) | None => false,
            };
            if is_in_use && own.is_made_here && own.phase != Phase::Leaving {
                covers.insert(own.semaphore.clone(), uid.clone());
            }
        }
        for (uid, own) in &mut self.slots {
            if covers.get(&own.semaphore).is_some_and(|cover| cover != uid) {
                own.phase = Phase::Leaving;
            }
        }
    }

    /// Whether a slot is due to be given back, on which a write of the Node may have rested.
    pub fn has_spare(&self, needs: &Needs, spares: impl Fn(&Semaphore) -> bool) -> bool {
        self.slots.values().any(|own| own.is_spare(needs, &spares))
    }

    pub fn give_back(&mut self, needs: &Needs, spares: impl Fn(&Semaphore) -> bool) {
        for own in self.slots.values_mut().filter(|own| own.is_spare(needs, &spares)) {
            own.phase = Phase::Leaving;
        }
    }

    pub fn leaving(&self) -> impl Iterator<Item = &Slot> {
        self.slots.values().filter(|own| own.phase == Phase::Leaving).map(|own| &own.slot)
    }

    pub fn steps<'a>(&self, needs: &'a Needs) -> Vec<(&'a Semaphore, Step)> {
        let mut phases = BTreeMap::<_, Vec<_>>::new();
        self.slots
            .values()
            .for_each(|own| phases.entry(&own.semaphore).or_default().push(own.phase));
        let step = |(semaphore, need): (&'a Semaphore, &Need)| {
            let phases = phases.get(semaphore).map_or(&[][..], Vec::as_slice);
            let held = phases.iter().filter(|phase| **phase == Phase::Held).count();
            let step = match need {
                // Of two that were found, either may be about to go. A third replaces both.
                Need::Occupy if held != 1 => Step::Add,
                Need::Occupy | Need::Stay { .. } => return None,
                Need::Join { .. } if phases.iter().any(|it| matches!(it, Phase::Admitted(_))) => {
                    return None;
                }
                Need::Join { .. } if phases.contains(&Phase::Fresh) => Step::Count,
                Need::Join { .. } if held > 0 => Step::Add,
                Need::Join { size, .. } => Step::Contend { size: *size },
            };
            Some((semaphore, step))
        };
        needs.iter().filter_map(step).collect()
    }

    /// Only for the semaphores of which the node has a slot that counts.
    pub fn standings(&self) -> BTreeMap<Semaphore, Standing> {
        let mut all = BTreeMap::new();
        for (uid, Own { semaphore, phase, .. }) in &self.slots {
            match *phase {
                Phase::Admitted(size) => {
                    all.insert(semaphore.clone(), Standing::Admitted { slot: uid.clone(), size });
                }
                Phase::Held => drop(all.entry(semaphore.clone()).or_insert(Standing::Holds)),
                Phase::Fresh | Phase::Spent | Phase::Leaving => {}
            }
        }
        all
    }
}

impl Own {
    fn is_spare(&self, needs: &Needs, spares: impl Fn(&Semaphore) -> bool) -> bool {
        match (self.phase, needs.get(&self.semaphore)) {
            (Phase::Fresh | Phase::Leaving, _) => false,
            (Phase::Spent, Some(Need::Join { .. })) => true,
            _ => spares(&self.semaphore),
        }
    }
}
