//! What fits on the Node. Its annotations share 256 KiB, and the ledger is one of them.
//!
//! Room is worked out before the write. What the ledger has keeps its place, and what is new gets
//! the rest in rank order. Problems and waits only report, so they take what is left after that.

use std::collections::{BTreeMap, BTreeSet};

use super::ledger::{Entry, Fingerprint, Ledger, Note, Record, status_records};
use crate::model::{
    Claim, Key, Keys, Kind, Mode, Node, Owner, OwnerId, Wish, annotation_bytes, bookkeeping,
};

/// The API server's limit.
const ANNOTATION_BYTES: usize = 256 * 1024;
/// What a new owner leaves free for other writers. One that is in the ledger may take half of it,
/// so that a flood of new owners does not keep it from acting, and reports another quarter.
const RESERVE: usize = 4 * 1024;
/// What the ledger may have to add around its first entry, earlier value and note.
const FRAME_BYTES: usize =
    r#"{"version":1,"owners":{},"earlier":{},"problems":[{"reason":"NoRoom"}]}"#.len();
/// The most that an entry of status keys takes, besides the owner's name and the keys.
const STATUS_ENTRY_BYTES: usize = r#""":,"set":{},"wanted":{},"absent":[],"orphan":true,"#.len();
/// The most that an earlier value takes, besides the key and the value.
const EARLIER_BYTES: usize = r#"{"value":,"restore":true}"#.len();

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
    /// The annotations that are to be repaired, each with whether it still fits.
    repairs: BTreeMap<Key, bool>,
}

impl<'a> Room<'a> {
    pub fn new(node: &'a Node, ledger: &'a Ledger) -> Self {
        Self { node, ledger, free: None, granted: BTreeMap::new(), repairs: BTreeMap::new() }
    }

    /// Sets aside what the owner's annotations need to come back, before anyone is granted the
    /// room that their removal has freed. A repair may take the reserve too.
    pub fn keep_for_repairs(&mut self, id: &OwnerId, claim: &Claim) {
        let (node, ledger) = (self.node, self.ledger);
        let annotations = claim.keys.iter().filter(|(key, _)| key.kind() == Kind::Annotation);
        for (key, wish) in annotations.filter(|(key, wish)| node.get(key) != wish.value()) {
            let Some(entry) = ledger.owners.get(id) else { return };
            let is_wished = |record: Record| match record {
                Record::Wanted(_) if node.get(key).is_some() => false,
                _ => record.wishes(wish.value()),
            };
            if !self.repairs.contains_key(key) && entry.record_of(key).is_some_and(is_wished) {
                let bytes = on_node(key, wish.value()).saturating_sub(on_node(key, node.get(key)));
                let (free, _) = self.free();
                let left = free.checked_sub(bytes);
                *free = left.unwrap_or(*free);
                self.repairs.insert(key.clone(), left.is_some());
            }
        }
    }

    /// Gives the owner the room that its claim and its `returning` start-up taints need, or as
    /// much as is of use.
    pub fn grant(
        &mut self,
        owner: &Owner,
        returning: Option<&BTreeMap<Key, Wish>>,
    ) -> Option<Shortage> {
        let (node, ledger, id) = (self.node, self.ledger, &owner.id);
        let entry = ledger.owners.get(id).filter(|entry| entry.has_followed());
        let claimed = owner.claim().into_iter().flat_map(|claim| {
            let due = claim.initial.iter().filter(|(key, _)| ledger.is_due_from(id, key));
            claim.keys.iter().chain(due)
        });
        let wishes = claimed.chain(returning.into_iter().flatten());
        let unrepaired = self.repairs.iter().filter(|(key, fits)| {
            !**fits && owner.claim().is_some_and(|claim| claim.keys.contains_key(key))
        });
        let mut keys = BTreeSet::from_iter(unrepaired.map(|(key, _)| key.clone()));
        let growing = wishes.clone().map(|(key, wish)| (key, growth(node, entry, key, wish)));
        let growing = growing.filter(|(_, bytes)| *bytes > 0);

        if entry.is_none() || growing.clone().next().is_some() {
            let available = self.available(id, entry.is_some());
            let is_annotation = |(key, _): &(&Key, usize)| key.kind() == Kind::Annotation;
            let new_entry = || entry_bytes(owner, wishes.clone(), node, ledger);
            let for_entry = std::iter::once_with(|| entry.map_or_else(new_entry, |_| 0));
            // The owner stands once more in the field of each kind of status key.
            let is_new = |kind: &Kind| {
                growing.clone().any(|(key, _)| key.kind() == *kind)
                    && entry.is_none_or(|entry| entry.keys().all(|key| key.kind() != *kind))
            };
            let again = status_records::FRAME_BYTES + STATUS_ENTRY_BYTES + id.as_str().len();
            let for_entry =
                for_entry.chain(Kind::OF_STATUS.into_iter().filter(is_new).map(|_| again));
            let add = |sum: usize, bytes| Some(sum + bytes).filter(|sum| *sum <= available);
            let records = growing.clone().filter(|it| !is_annotation(it)).map(|(_, bytes)| bytes);
            let Some(mut taken) = records.chain(for_entry).try_fold(0, add) else {
                // A new owner is held, or has nothing but returning taints.
                match entry {
                    Some(_) => keys.extend(growing.map(|(key, _)| key.clone())),
                    None => keys.extend(returning.into_iter().flat_map(BTreeMap::keys).cloned()),
                }
                return Some(Shortage { keys, is_of_ledger: true });
            };
            for (key, bytes) in growing.clone().filter(is_annotation) {
                match add(taken, bytes) {
                    Some(sum) => taken = sum,
                    None => drop(keys.insert(key.clone())),
                }
            }
            // An entry that records nothing would take room, and a problem, for each such owner.
            if entry.is_none() && !keys.is_empty() && growing.count() == keys.len() {
                return Some(Shortage { keys, is_of_ledger: true });
            }
            self.take(id, taken);
        }
        (!keys.is_empty()).then_some(Shortage { keys, is_of_ledger: false })
    }

    /// Whether the ledger could take the owner now. It sets nothing aside.
    pub fn could_hold(&mut self, owner: &Owner) -> bool {
        let (free, granted) = (*self.free(), self.granted.get(&owner.id).copied());
        let shortage = self.grant(owner, None);
        self.free = Some(free);
        self.granted.insert(owner.id.clone(), granted.unwrap_or(0));
        !shortage.is_some_and(|it| it.is_of_ledger)
    }

    fn free(&mut self) -> &mut (usize, usize) {
        self.free.get_or_insert_with(|| {
            let (space, reserve) = space_for_ledger(&self.node.keys);
            (space.saturating_sub(bytes_of(&essential(self.ledger))), reserve)
        })
    }

    fn available(&mut self, id: &OwnerId, is_recorded: bool) -> usize {
        let (free, reserve) = *self.free();
        let granted = self.granted.get(id).copied().unwrap_or(0);
        let kept = if is_recorded { reserve / 2 } else { reserve };
        granted + free.saturating_sub(kept.max(FRAME_BYTES))
    }

    fn take(&mut self, id: &OwnerId, bytes: usize) {
        let granted = self.granted.entry(id.clone()).or_default();
        if let Some((free, _)) = &mut self.free {
            *free -= bytes.saturating_sub(*granted);
        }
        *granted = bytes.max(*granted);
    }
}

/// The most that a new entry takes without its records. Each byte too many here is handed out only
/// when the pass builds again, so the count is exact for keys that no one else has.
fn entry_bytes<'a>(
    owner: &Owner,
    wishes: impl Iterator<Item = (&'a Key, &'a Wish)> + Clone,
    node: &Node,
    ledger: &Ledger,
) -> usize {
    let mut entry = Entry::default();
    entry.follow(owner);
    entry.orphan = owner.orphan == Some(true);
    let is_taken = |key: &Key| node.get(key).is_some() || ledger.earlier.contains_key(key);
    // The comma before each field is paid for by the last of its records, which needs none.
    let fields = [
        (r#""set":{}"#, wishes.clone().any(|(_, wish)| wish.value().is_some())),
        (r#""wanted":{}"#, wishes.clone().any(|(key, _)| is_taken(key))),
        (r#""absent":[]"#, wishes.clone().any(|(_, wish)| wish.value().is_none())),
        (r#""due":[]"#, owner.claim().is_some_and(|claim| !claim.initial.is_empty())),
    ];
    let fields: usize = fields.iter().filter(|(_, is_used)| *is_used).map(|it| it.0.len()).sum();
    let own = serde_json::to_vec(&entry).map_or(0, |it| it.len());
    r#""":,"#.len() + owner.id.as_str().len() + own + fields
}

/// What `key` takes in the ledger as the name of a member, with the comma.
fn name_bytes(key: &Key) -> usize {
    let effect = if let Kind::Taint(effect) = key.kind() { effect.as_str().len() + 1 } else { 0 };
    r#"":":,"#.len() + key.kind().noun().len() + key.name().len() + effect
}

/// What `key` itself takes of the Node's annotations.
fn on_node(key: &Key, value: Option<&str>) -> usize {
    value.filter(|_| key.kind() == Kind::Annotation).map_or(0, |it| key.name().len() + it.len())
}

/// The most that meeting a wish can add to the Node's annotations. A repair counts as nothing.
fn growth(node: &Node, entry: Option<&Entry>, key: &Key, wish: &Wish) -> usize {
    let record = entry.and_then(|entry| entry.record_of(key));
    let takes_over = || {
        matches!(
            (&record, wish.mode()),
            (Some(Record::Wanted(_)), Some(Mode::Replace | Mode::Adopt))
        )
    };
    if record.as_ref().is_some_and(|record| record.wishes(wish.value())) && !takes_over() {
        return 0;
    }
    let found = node.get(key);
    let bytes = |value: Option<&str>| value.map_or(0, Fingerprint::bytes_for) + on_node(key, value);
    if matches!(&record, Some(record @ Record::Set(_)) if record.wishes(found)) {
        return bytes(wish.value()).saturating_sub(bytes(found));
    }
    let displaces = wish.mode().map_or(key.kind() == Kind::Label, |mode| mode != Mode::Keep);
    let earlier = found.filter(|_| displaces).map_or(0, |value| {
        EARLIER_BYTES + name_bytes(key) + serde_json::Value::from(value).to_string().len()
    });
    name_bytes(key) + bytes(wish.value()) + earlier
}

/// `whole` without its problems and waits.
fn essential(whole: &Ledger) -> Ledger {
    let mut ledger = whole.successor();
    ledger.earlier.clone_from(&whole.earlier);
    let entries = whole.owners.iter().map(|(id, entry)| (id.clone(), entry.without_waits()));
    ledger.owners.extend(entries.filter(|(_, entry)| !entry.is_blank()));
    ledger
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
        let (waits, notes) = (whole.waiting().collect(), whole.problems.iter().collect());
        Self { essential: essential(whole), waits, notes, whole }
    }

    /// The ledger with the first `count` reports. Notes of the whole node come first, then waits.
    fn keeping(&self, count: usize) -> Ledger {
        let mut ledger = self.essential.clone();
        let of_node = self.notes.iter().take_while(|note| note.owner.is_none()).count();
        let waits = self.waits.len().min(count.saturating_sub(of_node));
        for &(id, taint) in &self.waits[..waits] {
            let blank = || self.whole.owners[id].without_waits();
            ledger.owners.entry(id.clone()).or_insert_with(blank).waiting.insert(taint.clone());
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

/// The ledger's text, with no report at all if that is what it takes for the API server to accept
/// it beside `keys`. None if even that is too long.
pub fn render(ledger: &Ledger, keys: &Keys) -> Option<Option<String>> {
    let (space, _) = space_for_ledger(keys);
    let fits = |text: &Option<String>| text.as_ref().is_none_or(|text| text.len() <= space);
    Some(ledger.render()).filter(fits).or_else(|| Some(essential(ledger).render()).filter(fits))
}
