//! A NodePolicy read into a claim, once for each change of it.
//!
//! The CRD refuses a bad policy, but it may be another release's, so nothing is taken on trust.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use super::{
    api::{DeletionPolicy, Existing, Spec, TaintName},
    condition::{Condition, Mistake},
    rules::{CANARY_RULE, MOST_ANNOTATION_BYTES, MOST_KEYS},
};
use crate::{
    model::{Claim, Effect, Key, Mode, Taints, Wish, settings::Timeout},
    snapshot,
    sources::selector::{LabelSelector, Selector},
};

const CLEAR_AFTER: Duration = Duration::from_secs(30);

/// Each part that can be read by itself is, because even a policy that is unknown as a whole
/// should hold up only the nodes and taints that it may concern.
#[derive(Deserialize)]
#[serde(try_from = "Wire")]
pub struct Policy {
    pub terms: Result<Terms, String>,
    pub selector: Result<Selector, String>,
    pub percent: u8,
    pub spread: Duration,
    pub startup_taints: Taints,
    pub priority: Option<i32>,
    pub orphan: Option<bool>,
    pub dry_run: bool,
}

/// What it wants on a node that it selects.
pub struct Terms {
    /// Less the labels that `condition` computes.
    pub claim: Arc<Claim>,
    pub mode: Mode,
    pub condition: Option<Condition>,
    pub continuous: BTreeSet<Key>,
    pub set_after: Duration,
    pub clear_after: Duration,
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
            terms: snapshot::read(spec.get()).and_then(terms),
            selector: selector(&fields),
            percent: fields.get::<Option<u8>>("percent").ok().flatten().unwrap_or(100),
            spread: time(fields.get("spread").ok().flatten(), Duration::ZERO),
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

fn time(given: Option<Timeout>, default: Duration) -> Duration {
    given.map_or(default, |time| time.0)
}

fn terms(spec: Spec) -> Result<Terms, String> {
    match spec.percent {
        Some(101..) => return Err("percent is above 100".into()),
        Some(..=99) if !spec.startup_taints.is_empty() => return Err(CANARY_RULE.into()),
        _ => {}
    }
    let mode = match spec.existing {
        Existing::Keep => Mode::Keep,
        Existing::Replace => Mode::Replace,
        Existing::Adopt => Mode::Adopt,
    };
    let claim = Arc::new(claim(&spec, mode)?);
    let computed = spec.labels_from.iter().map(|(name, source)| (&**name, &**source));
    let condition = (spec.when.is_some() || !spec.labels_from.is_empty())
        .then(|| Condition::compile(spec.when.as_deref(), computed));
    let first = |all: Vec<Mistake>| format!("{}: {}", all[0].field, all[0].message);
    let continuous = spec.startup_taints.iter().filter(|taint| taint.continuous);
    // Without `when` there is nothing to wait for, also after an edit that drops it.
    let timer =
        |given, default| spec.when.as_ref().map_or(Duration::ZERO, |_| time(given, default));
    Ok(Terms {
        condition: condition.transpose().map_err(first)?,
        continuous: continuous.map(|taint| Key::taint(&taint.key, taint.effect)).collect(),
        set_after: timer(spec.set_after, Duration::ZERO),
        clear_after: timer(spec.clear_after, CLEAR_AFTER),
        claim,
        mode,
    })
}

fn claim(spec: &Spec, mode: Mode) -> Result<Claim, String> {
    let bytes: usize = spec.annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    if bytes > MOST_ANNOTATION_BYTES {
        return Err(format!(
            "it has {bytes} bytes of annotations, and the limit is {MOST_ANNOTATION_BYTES}"
        ));
    }

    let taint = |taint: &TaintName| Key::taint(&taint.key, taint.effect);
    let remove = spec.remove.clone().unwrap_or_default();
    let set = (spec.labels.iter().map(|(name, value)| (Key::label(name), value)))
        .chain(spec.annotations.iter().map(|(name, value)| (Key::annotation(name), value)))
        .chain(spec.taints.iter().map(|taint| (Key::taint(&taint.key, taint.effect), &taint.value)))
        .map(|(key, value)| (key, Wish::Set { value: value.clone(), mode }));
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
    for key in spec.startup_taints.iter().map(|taint| Key::taint(&taint.key, taint.effect)) {
        if claim.keys.contains_key(&key) || !claim.startup_taints.insert(key.clone()) {
            return Err(format!("it names {key} twice"));
        }
    }
    if let Some(key) =
        spec.labels_from.keys().map(|name| Key::label(name)).find(|key| claim.names(key))
    {
        return Err(format!("it names {key} twice"));
    }
    match claim.keys.len() + claim.startup_taints.len() + spec.labels_from.len() {
        0..=MOST_KEYS => Ok(claim),
        keys => Err(format!("it has {keys} keys, and the limit is {MOST_KEYS}")),
    }
}
