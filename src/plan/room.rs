//! What fits on the Node. Its annotations share 256 KiB, and the ledger is one of them.
//!
//! Room is worked out before the write. What the ledger has keeps its place, and what is new gets
//! the rest in rank order. Problems and waits only report, so they take what is left after that.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Entry, Fingerprint, Ledger, Note};
use crate::model::{
    Claim, Key, Keys, Kind, Mode, Node, OwnerId, Wish, annotation_bytes, bookkeeping,
};

/// The API server's limit.
const ANNOTATION_BYTES: usize = 256 * 1024;
/// What a new owner leaves free for other writers. One that is in the ledger may take half of it,
/// so that a flood of new owners does not keep it from acting, and reports another quarter.
const RESERVE: usize = 4 * 1024;
/// The most that an entry takes, besides the owner's name and keys.
const ENTRY_BYTES: usize = 200;
/// The most that a record takes, besides the key's name and the fingerprint.
const RECORD_BYTES: usize = r#""taint::PreferNoSchedule":,"#.len();
/// The same for an earlier value.
const EARLIER_BYTES: usize = RECORD_BYTES + r#"{"value":,"restore":true}"#.len();

/// The bytes that the ledger may have beside the other annotations in `keys`, and the reserve
/// within those. On a Node that is nearly full the reserve shrinks, so that a small owner fits.
fn space_for_ledger(keys: &Keys) -> (usize, usize) {
    let text = keys.get(&bookkeeping::ledger());
    let own = text.map_or(0, |text| bookkeeping::LEDGER.len() + text.len());
    let others = annotation_bytes(keys) - own + bookkeeping::LEDGER.len();
    let space = ANNOTATION_BYTES.saturating_sub(others);
    (space, RESERVE.min(space / 4))
}

fn bytes_of(ledger: &Ledger) -> usize {
    ledger.render().map_or(0, |text| text.len())
}

/// What one owner does not get.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Shortage {
    /// These stay as the ledger has them.
    pub keys: BTreeSet<Key>,
    /// Whether the ledger cannot take the owner's entry or its records. If it can, each of `keys`
    /// is an annotation that is itself too large.
    pub is_of_ledger: bool,
}

/// Hands out the room during the rounds in which owners settle.
pub struct Room<'a> {
    node: &'a Node,
    ledger: &'a Ledger,
    /// The free bytes and the reserve within them. Most passes ask for none, and do not count.
    free: Option<(usize, usize)>,
    /// Room is never taken back, or an owner could lose it to one that its own label brings in.
    granted: BTreeMap<OwnerId, usize>,
}

impl<'a> Room<'a> {
    pub fn new(node: &'a Node, ledger: &'a Ledger) -> Self {
        Self { node, ledger, free: None, granted: BTreeMap::new() }
    }

    /// Gives the owner the room that its claim needs, or as much as is of use.
    pub fn grant(&mut self, id: &OwnerId, claim: &Claim) -> Option<Shortage> {
        let (node, ledger) = (self.node, self.ledger);
        let entry = ledger.owners.get(id).filter(|_| ledger.has_followed(id));
        let due = claim.initial.iter().filter(|(key, _)| ledger.is_due_from(id, key));
        let wishes = claim.keys.iter().chain(due);
        let growing = wishes.map(|(key, wish)| (key, growth(node, entry, key, wish)));
        let growing = growing.filter(|(_, bytes)| *bytes > 0);
        if entry.is_some() && growing.clone().next().is_none() {
            return None;
        }

        let available = self.available(id, entry.is_some());
        let is_annotation = |(key, _): &(&Key, usize)| key.kind() == Kind::Annotation;
        let for_entry = if entry.is_some() { 0 } else { ENTRY_BYTES + id.as_str().len() };
        let add = |sum: usize, bytes| Some(sum + bytes).filter(|sum| *sum <= available);
        let records = growing.clone().filter(|it| !is_annotation(it)).map(|(_, bytes)| bytes);
        let Some(mut taken) = records.chain([for_entry]).try_fold(0, add) else {
            let keys = entry.map(|_| growing.map(|(key, _)| key.clone()).collect());
            return Some(Shortage { keys: keys.unwrap_or_default(), is_of_ledger: true });
        };
        let mut keys = BTreeSet::new();
        for (key, bytes) in growing.filter(is_annotation) {
            match add(taken, bytes) {
                Some(sum) => taken = sum,
                None => drop(keys.insert(key.clone())),
            }
        }
        self.take(id, taken);
        (!keys.is_empty()).then_some(Shortage { keys, is_of_ledger: false })
    }

    fn available(&mut self, id: &OwnerId, is_recorded: bool) -> usize {
        let (free, reserve) = *self.free.get_or_insert_with(|| {
            let (space, reserve) = space_for_ledger(&self.node.keys);
            (space.saturating_sub(bytes_of(&Reports::of(self.ledger).keeping(0))), reserve)
        });
        let granted = self.granted.get(id).copied().unwrap_or(0);
        granted + free.saturating_sub(if is_recorded { reserve / 2 } else { reserve })
    }

    fn take(&mut self, id: &OwnerId, bytes: usize) {
        let granted = self.granted.entry(id.clone()).or_default();
        if let Some((free, _)) = &mut self.free {
            *free -= bytes.saturating_sub(*granted);
        }
        *granted = bytes.max(*granted);
    }
}

/// The most that meeting a wish can add to the Node's annotations. A repair counts as nothing.
fn growth(node: &Node, entry: Option<&Entry>, key: &Key, wish: &Wish) -> usize {
    let (record, found) = (entry.and_then(|entry| entry.record_of(key)), node.get(key));
    if record.as_ref().is_some_and(|record| record.wishes(wish.value())) {
        return 0;
    }
    let bytes = |value: Option<&str>| {
        let is_annotation = key.kind() == Kind::Annotation;
        let own = |value: &str| if is_annotation { key.name().len() + value.len() } else { 0 };
        value.map_or(0, |value| Fingerprint::bytes_for(value) + own(value))
    };
    if record.is_some_and(|record| record.wishes(found)) {
        return bytes(wish.value()).saturating_sub(bytes(found));
    }
    let displaces = wish.mode().map_or(key.kind() == Kind::Label, |mode| mode != Mode::Keep);
    let earlier = found.filter(|_| displaces).map_or(0, |value| {
        EARLIER_BYTES + key.name().len() + serde_json::Value::from(value).to_string().len()
    });
    RECORD_BYTES + key.name().len() + bytes(wish.value()) + earlier
}

/// A ledger taken apart: what it must have, and what only reports, the most important first.
struct Reports<'a> {
    essential: Ledger,
    waits: Vec<(&'a OwnerId, &'a Key)>,
    notes: Vec<&'a Note>,
    whole: &'a Ledger,
}

impl<'a> Reports<'a> {
    fn of(whole: &'a Ledger) -> Self {
        let mut essential = whole.clone();
        essential.problems.clear();
        essential.owners.values_mut().for_each(|entry| entry.waiting.clear());
        essential.owners.retain(|_, entry| !entry.is_blank());
        let (waits, notes) = (whole.waiting().collect(), whole.problems.iter().collect());
        Self { essential, waits, notes, whole }
    }

    /// The ledger with the first `count` reports. Notes of the whole node come first, then waits.
    fn keeping(&self, count: usize) -> Ledger {
        let mut ledger = self.essential.clone();
        let of_node = self.notes.iter().take_while(|note| note.owner.is_none()).count();
        let waits = self.waits.len().min(count.saturating_sub(of_node));
        for &(id, taint) in &self.waits[..waits] {
            let entry = ledger.owners.entry(id.clone()).or_insert_with(|| {
                let mut entry = self.whole.owners[id].clone();
                entry.waiting.clear();
                entry
            });
            entry.waiting.insert(taint.clone());
        }
        ledger.problems.extend(self.notes.iter().take(count - waits).copied().cloned());
        ledger
    }
}

/// The size up to which a ledger keeps its reports. It may stay as large as it is on the Node.
fn bytes_with_reports(keys: &Keys) -> usize {
    let (space, reserve) = space_for_ledger(keys);
    let present = keys.get(&bookkeeping::ledger()).map_or(0, String::len);
    (space - reserve / 4).max(present.min(space))
}

pub fn has_room_for_reports(ledger: &Ledger, keys: &Keys) -> bool {
    bytes_of(ledger) <= bytes_with_reports(keys)
}

/// Drops the last of the ledger's reports until it fits beside `keys`.
pub fn shed_reports(ledger: &Ledger, keys: &Keys) -> Ledger {
    let (reports, most) = (Reports::of(ledger), bytes_with_reports(keys));
    // The first note stays in any case, so that the state label tells of the problem.
    let counts = Vec::from_iter(2..(reports.waits.len() + reports.notes.len()).min(most / 10) + 1);
    let fitting = counts.partition_point(|&count| bytes_of(&reports.keeping(count)) <= most);
    reports.keeping(fitting + 1)
}

/// Whether the API server takes a ledger of this text beside `keys`.
pub fn fits(text: &str, keys: &Keys) -> bool {
    text.len() <= space_for_ledger(keys).0
}
