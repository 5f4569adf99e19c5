//! A NodePolicy read into a claim, once for each change of it.
//!
//! The CRD refuses a bad policy, but it may be another release's, so nothing is taken on trust.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    api::{DeletionPolicy, Existing, Spec, TaintName},
    rules::{MOST_ANNOTATION_BYTES, MOST_KEYS},
};
use crate::{
    plan::{Claim, Effect, Key, Mode, Taints, Wish},
    snapshot,
    sources::selector::{LabelSelector, Selector},
};

/// Each part that can be read by itself is, because even a policy that is unknown as a whole
/// should hold up only the nodes and taints that it may concern.
#[derive(Deserialize)]
#[serde(try_from = "Wire")]
pub struct Policy {
    pub claim: Result<Arc<Claim>, String>,
    pub selector: Result<Selector, String>,
    pub startup_taints: Taints,
    pub priority: Option<i32>,
    pub orphan: Option<bool>,
    pub dry_run: bool,
}

#[derive(Deserialize)]
struct Wire {
    spec: Box<RawValue>,
}

struct Fields(BTreeMap<String, Box<RawValue>>);

impl Fields {
    fn get<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, String> {
        let read =
            |json: &RawValue| snapshot::read(json.get()).map_err(|why| format!("{name}: {why}"));
        self.0.get(name).map_or_else(|| Ok(T::default()), |json| read(json))
    }
}

impl TryFrom<Wire> for Policy {
    type Error = String;

    fn try_from(Wire { spec }: Wire) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct AnyTaint {
            key: String,
            effect: Effect,
        }
        let fields = Fields(snapshot::read(spec.get())?);
        Ok(Self {
            claim: snapshot::read(spec.get()).and_then(claim).map(Arc::new),
            selector: selector(&fields),
            startup_taints: fields.get::<Vec<AnyTaint>>("startupTaints").map_or(
                Taints::Any,
                |taints| {
                    Taints::Only(taints.iter().map(|t| Key::taint(&t.key, t.effect)).collect())
                },
            ),
            priority: fields.get("priority").ok(),
            orphan: fields
                .get("deletionPolicy")
                .ok()
                .map(|p: DeletionPolicy| p == DeletionPolicy::Orphan),
            dry_run: fields.get("dryRun").unwrap_or(false),
        })
    }
}

fn selector(fields: &Fields) -> Result<Selector, String> {
    match (fields.get::<Option<LabelSelector>>("nodeSelector")?, fields.get("allNodes")?) {
        (None, true) => Ok(Selector::default()),
        (Some(selector), false) => Some(Selector::try_from(selector)?)
            .filter(|selector| !selector.is_empty())
            .ok_or_else(|| "nodeSelector is empty".to_owned()),
        _ => Err("it needs exactly one of nodeSelector and allNodes".to_owned()),
    }
}

fn claim(spec: Spec) -> Result<Claim, String> {
    let bytes: usize = spec.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    if bytes > MOST_ANNOTATION_BYTES {
        return Err(format!(
            "it has {bytes} bytes of annotations, and the limit is {MOST_ANNOTATION_BYTES}"
        ));
    }

    let mode = match spec.existing {
        Existing::Keep => Mode::Keep,
        Existing::Replace => Mode::Replace,
        Existing::Adopt => Mode::Adopt,
    };
    let taint = |taint: &TaintName| Key::taint(&taint.key, taint.effect);
    let remove = spec.remove.unwrap_or_default();
    let set = (spec.labels.into_iter().map(|(name, value)| (Key::label(&name), value)))
        .chain(spec.annotations.into_iter().map(|(name, value)| (Key::annotation(&name), value)))
        .chain(
            spec.taints
                .into_iter()
                .map(|taint| (Key::taint(&taint.key, taint.effect), taint.value)),
        )
        .map(|(key, value)| (key, Wish::Set { value, mode }));
    let absent = (remove.labels.iter().map(|name| Key::label(name)))
        .chain(remove.annotations.iter().map(|name| Key::annotation(name)))
        .chain(remove.taints.iter().map(taint))
        .map(|key| (key, Wish::Absent));

    let mut claim =
        Claim { how_to_replace: Some("set spec.existing to Replace"), ..Claim::default() };
    for (key, wish) in set.chain(absent) {
        if claim.keys.insert(key.clone(), wish).is_some() {
            return Err(format!("it names {key} twice"));
        }
    }
    for key in spec.startup_taints.iter().map(taint) {
        if claim.keys.contains_key(&key) || !claim.startup_taints.insert(key.clone()) {
            return Err(format!("it names {key} twice"));
        }
    }
    match claim.keys.len() + claim.startup_taints.len() {
        0..=MOST_KEYS => Ok(claim),
        keys => Err(format!("it has {keys} keys, and the limit is {MOST_KEYS}")),
    }
}
