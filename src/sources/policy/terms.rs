//! What a policy wants on a node that it selects, unpacked from its table of keys. Only the
//! policies that select this node have their terms in memory.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    api::LabelSet,
    expressions::{Expressions, REMEMBERED},
    key_table::KeyTable,
    keys::Action,
};
use crate::{
    model::{Claim, Key, Kind, Mode, Node, Recurrence, Wish, condition::Report},
    sources::schema::check::Flaw,
};

/// What a key takes in memory besides its text.
pub const KEY_BYTES: usize = 160;

pub struct Terms {
    /// Every key except those that `condition` computes.
    pub claim: Arc<Claim>,
    /// The claim while `when` is false, whose only keys are conditions.
    pub idle: Arc<Claim>,
    pub mode: Mode,
    pub expressions: Option<Expressions>,
    pub recurring: Option<Arc<BTreeMap<Key, Recurrence>>>,
}

impl Terms {
    pub fn new(
        keys: &KeyTable,
        sets: &[LabelSet],
        when: Option<&str>,
        mode: Mode,
    ) -> Result<Self, Vec<Flaw>> {
        let mut claim =
            Claim { how_to_replace: Some("set spec.existing to Replace"), ..Claim::default() };
        let mut idle = Claim { idle: true, ..claim.clone() };
        claim.set_prefixes = sets.iter().map(|set| Key::label(&set.prefix)).collect();
        let (mut recurring, mut computed) = (BTreeMap::new(), Vec::new());
        for row in keys.iter() {
            let value = row.value.unwrap_or_default();
            match row.action {
                Action::Set => {
                    _ = claim.keys.insert(row.key(), Wish::Set { value: value.into(), mode })
                }
                Action::Remove => _ = claim.keys.insert(row.key(), Wish::Absent),
                Action::Lift => _ = claim.startup_taints.insert(row.key()),
                Action::Compute if row.kind == Kind::Condition => {
                    let (report, key) = (Report::parse(value), row.key());
                    let wish = |report: Report<'_>| Wish::Set { value: report.to_string(), mode };
                    claim.keys.insert(key.clone(), wish(Report { message: "", ..report }));
                    idle.keys.insert(key.clone(), wish(Report::FALSE));
                    computed.extend((!report.message.is_empty()).then_some((key, report.message)));
                }
                Action::Compute => computed.push((row.key(), value)),
            }
            if row.continuous || row.every_boot {
                let (continuous, every_boot) = (row.continuous, row.every_boot);
                let value = row.value.map(str::to_owned);
                recurring.insert(row.key(), Recurrence { continuous, every_boot, value });
            }
        }
        let expressions = (when.is_some() || !computed.is_empty() || !sets.is_empty())
            .then(|| Expressions::compile(when, computed.into_iter(), sets))
            .transpose()?;
        idle.startup_taints.clone_from(&claim.startup_taints);
        let recurring = (!recurring.is_empty()).then(|| recurring.into());
        Ok(Self { claim: claim.into(), idle: idle.into(), mode, expressions, recurring })
    }

    /// The keys that the Node has as the policy would set them. A taint's value does not matter.
    /// A label set's are not among them, since others may write under its prefix too.
    pub fn found_on<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = &'a Key> {
        let is_alike = |(key, wish): &(&Key, &Wish)| {
            wish.value().zip(node.get(key)).is_some_and(|(wished, found)| {
                wished == found || matches!(key.kind(), Kind::Taint(_))
            })
        };
        let computed = self.expressions.iter().flat_map(|it| it.computed.keys());
        let set = self.claim.keys.iter().filter(is_alike).map(|(key, _)| key);
        let found = set.chain(computed.filter(|key| node.get(key).is_some()));
        found.filter(|key| !self.idle.keys.contains_key(key))
    }
}

/// About what `keys` take in memory once they are unpacked and planned with.
pub fn bytes_of(keys: &KeyTable, sets: &[LabelSet]) -> usize {
    // Each result of an expression that is remembered has a copy of the claim.
    let computes = keys.with_action(Action::Compute).next().is_some() || !sets.is_empty();
    let copies = if computes { REMEMBERED } else { 1 };
    let bytes = keys.iter().map(|row| match row.action {
        // This also bounds time, and a start-up taint costs a pass as much as a dozen labels.
        Action::Lift => 12 * KEY_BYTES + row.name.len(),
        Action::Compute => KEY_BYTES + row.name.len(),
        Action::Set | Action::Remove => KEY_BYTES + row.name.len() + row.value.map_or(0, str::len),
    });
    copies * bytes.chain(sets.iter().map(|set| KEY_BYTES + set.prefix.len())).sum::<usize>()
}
