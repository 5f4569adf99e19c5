//! A slot as the cluster has it: a Lease whose one owner is its holder's Node.
//! `docs/internals/slots.md` is the format's contract.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Query, Resource, Sought};
use crate::model::{Bound, Semaphore, Standing, bookkeeping::sha256, settings::DnsName};

pub const RESOURCE: Resource =
    Resource { group: "coordination.k8s.io", versions: &["v1"], kind: "Lease", plural: "leases" };
/// Both labels hold a digest, because a name can be longer than a label's value.
pub const SEMAPHORE_LABEL: &str = "nodeward.dev/semaphore";
pub const HOLDER_LABEL: &str = "nodeward.dev/holder";
const OWNER: &str = "nodeward.dev/owner";
const BOUND: &str = "nodeward.dev/bound";
const GROUP: &str = "nodeward.dev/group";
/// Of the owner's name in a Lease's.
const LONGEST_STEM: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub namespace: DnsName,
}

impl Default for Settings {
    fn default() -> Self {
        Self { namespace: DnsName::constant("nodeward-slots") }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Lease")]
pub struct Slot {
    pub name: String,
    pub uid: Arc<str>,
    /// The [`label`] of the semaphore that it counts against, whatever else it says.
    pub label: String,
    /// None unless the Lease is as an agent of this release makes one.
    pub semaphore: Option<Semaphore>,
    pub holder: Option<Holder>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Holder {
    pub name: String,
    pub uid: String,
}

#[derive(Deserialize)]
struct Lease {
    metadata: Metadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    uid: Arc<str>,
    labels: BTreeMap<String, String>,
    annotations: BTreeMap<String, String>,
    owner_references: Vec<Holder>,
}

impl From<Lease> for Slot {
    fn from(Lease { metadata }: Lease) -> Self {
        let Metadata { name, uid, mut labels, annotations, owner_references } = metadata;
        let given = labels.remove(SEMAPHORE_LABEL).unwrap_or_default();
        let described = || {
            let bound = annotations.get(BOUND)?;
            Some(Semaphore {
                owner: serde_json::from_value(json!(annotations.get(OWNER)?)).ok()?,
                bound: Bound::ALL.into_iter().find(|it| it.name() == bound)?,
                group: annotations.get(GROUP).map(|group| group.as_str().into()),
            })
        };
        let semaphore = described().filter(|semaphore| label(semaphore) == given);
        Self { name, uid, label: given, semaphore, holder: owner_references.into_iter().next() }
    }
}

impl Sought for Slot {
    fn ids(&self) -> Vec<&str> {
        vec![self.holder.as_ref().map_or("", |holder| &holder.name)]
    }
}

/// For a command, which lists every slot once and looks each node's up.
pub fn query(settings: &Settings, node: &str) -> Query {
    Query::search::<Slot>(RESOURCE, node).within(None, Some(settings.namespace.as_str()))
}

pub fn label(Semaphore { owner, bound, group }: &Semaphore) -> String {
    let group = group.as_deref().unwrap_or_default();
    sha256(&format!("{}\n{}\n{group}", owner.as_str(), bound.name()))[..32].to_owned()
}

pub fn holder_label(node: &str) -> String {
    sha256(node)[..32].to_owned()
}

/// All of a Lease's name but its last part, which tells the slots apart.
pub fn name_prefix(semaphore: &Semaphore) -> String {
    let owner = semaphore.owner.as_str().rsplit('/').next().unwrap_or_default();
    let stem = owner[..owner.floor_char_boundary(LONGEST_STEM)].trim_end_matches(['.', '-']);
    format!("{stem}-{}-{}-", semaphore.bound.name(), &label(semaphore)[..12])
}

pub fn lease(semaphore: &Semaphore, name: &str, node: &Holder) -> Value {
    let mut annotations = json!({OWNER: semaphore.owner, BOUND: semaphore.bound});
    if let Some(group) = &semaphore.group {
        annotations[GROUP] = json!(group);
    }
    json!({
        "apiVersion": format!("{}/{}", RESOURCE.group, RESOURCE.versions[0]),
        "kind": RESOURCE.kind,
        "metadata": {
            "name": name,
            "labels": {SEMAPHORE_LABEL: label(semaphore), HOLDER_LABEL: holder_label(&node.name)},
            "annotations": annotations,
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}],
        },
        "spec": {"holderIdentity": node.name},
    })
}

/// A node with two slots counts once, and so does each Lease that names no node.
pub fn count_holders<'a>(slots: impl IntoIterator<Item = &'a Slot>) -> usize {
    let holder = |slot: &'a Slot| slot.holder.as_ref().ok_or(&slot.name);
    BTreeSet::from_iter(slots.into_iter().map(holder)).len()
}

/// The result of the chore: where the node stands with each semaphore.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standings {
    pub each: BTreeMap<Semaphore, Standing>,
    pub otherwise: Standing,
}

impl Standings {
    pub fn with(&self, semaphore: &Semaphore) -> Standing {
        self.each.get(semaphore).unwrap_or(&self.otherwise).clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        model::{OwnerId, syntax},
        tests::Corpus,
    };

    fn semaphore(policy: &str) -> Semaphore {
        let owner = OwnerId::new("nodeward.dev", "NodePolicy", None, policy);
        Semaphore { owner, bound: Bound::Limit, group: Some("zone=a".into()) }
    }

    #[test]
    fn a_slot_has_the_documented_name_and_is_read_back() {
        // printf 'NodePolicy.nodeward.dev/hot\nlimit\nzone=a' | sha256sum
        assert_eq!(name_prefix(&semaphore("hot")), "hot-limit-f55fcb43f553-");
        let node = Holder { name: "n".into(), uid: "u".into() };
        let mut json = lease(&semaphore("hot"), "x", &node);
        let slot = Slot::deserialize(&json).unwrap();
        assert_eq!((slot.semaphore, slot.holder), (Some(semaphore("hot")), Some(node)));

        json["metadata"]["annotations"][GROUP] = json!("zone=b");
        let forged = Slot::deserialize(&json).unwrap();
        assert_eq!((forged.semaphore, forged.label), (None, slot.label));
    }

    #[test]
    fn the_longest_names_of_policies_give_valid_and_different_names() {
        let long = |end| name_prefix(&semaphore(&format!("{}{end}", "a.".repeat(126))));
        assert!(syntax::is_dns_name(&(long('b') + "x0123456789abcdef")));
        assert_ne!(long('b'), long('c'));
    }

    #[test]
    fn any_lease_is_of_no_semaphore_or_of_the_one_in_its_label() {
        let owner = OwnerId::new("g", "P", None, "a");
        let given = label(&Semaphore { owner, bound: Bound::Limit, group: Some("a=b".into()) });
        let lease = format!(
            r#"{{"metadata":{{"name":"«a»","labels":{{«"a№":"",»"{SEMAPHORE_LABEL}":"{given}"}},
            "annotations":{{"{OWNER}":"P.g/a","{BOUND}":"limit","{GROUP}":"a=b"}},
            "ownerReferences":[{{"name":"n","uid":"u"}}]}}}}"#
        );
        Corpus::of([&*lease]).check(|json| {
            let Ok(slot) = serde_json::from_str::<Slot>(json) else { return false };
            slot.semaphore.inspect(|it| assert_eq!(label(it), slot.label)).is_some()
        });
    }
}
