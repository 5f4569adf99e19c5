//! Reads a NodePolicy into the form that the agent works with, once for each change of it.
//!
//! The agent checks the rules itself, because the cluster's CRD may be that of another release.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{
    api::{DeletionPolicy, Existing, Spec},
    condition::Condition,
    keys::{Action, NamedKey, named_keys},
    rules::{Rule, SELECTOR_RULES, SPEC_RULES},
};
use crate::{
    model::{Claim, Effect, Key, Mode, Taints, Wish, settings::Timeout},
    snapshot,
    sources::selector::{LabelSelector, Selector},
};

const CLEAR_AFTER: Duration = Duration::from_secs(30);

/// The fields outside `terms` are read one by one. So a policy that cannot be read as a whole still
/// says which nodes and start-up taints it concerns, and delays no others.
#[derive(Deserialize)]
#[serde(try_from = "RawPolicy")]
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

/// What the policy wants on a node that it selects.
pub struct Terms {
    /// Every key except the labels that `condition` computes.
    pub claim: Arc<Claim>,
    pub mode: Mode,
    pub condition: Option<Condition>,
    /// The start-up taints that are put back while `when` is false.
    pub continuous: BTreeSet<Key>,
    pub set_after: Duration,
    pub clear_after: Duration,
}

#[derive(Deserialize)]
struct RawPolicy {
    spec: Box<RawValue>,
}

/// The fields of a spec, not yet parsed.
struct Fields(BTreeMap<String, Box<RawValue>>);

impl Fields {
    fn get<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T, String> {
        let read =
            |json: &RawValue| snapshot::read(json.get()).map_err(|why| format!("{name}: {why}"));
        self.0.get(name).map_or_else(|| Ok(T::default()), |json| read(json))
    }
}

impl TryFrom<RawPolicy> for Policy {
    type Error = String;

    fn try_from(RawPolicy { spec }: RawPolicy) -> Result<Self, String> {
        let fields = Fields(snapshot::read(spec.get())?);
        Ok(Self {
            terms: snapshot::read(spec.get()).and_then(terms),
            selector: selector(&fields),
            percent: fields.get::<Option<u8>>("percent").ok().flatten().unwrap_or(100),
            spread: time(fields.get("spread").ok().flatten(), Duration::ZERO),
            startup_taints: startup_taints(&fields).map_or(Taints::Any, Taints::Only),
            priority: fields.get("priority").ok(),
            orphan: fields.get("deletionPolicy").ok().map(|p| DeletionPolicy::Orphan == p),
            dry_run: fields.get("dryRun").unwrap_or(false),
        })
    }
}

fn selector(fields: &Fields) -> Result<Selector, String> {
    let selector: Option<LabelSelector> = fields.get("nodeSelector")?;
    let all_nodes: bool = fields.get("allNodes")?;
    enforce(SELECTOR_RULES, &json!({"nodeSelector": selector, "allNodes": all_nodes}), &[])?;
    selector.map_or(Ok(Selector::default()), Selector::try_from)
}

fn startup_taints(fields: &Fields) -> Result<BTreeSet<Key>, String> {
    // Unlike `api::StartupTaint` it allows unknown fields, which a later release may add.
    #[derive(Deserialize)]
    struct AnyTaint {
        key: String,
        effect: Effect,
    }
    let taints: Vec<AnyTaint> = fields.get("startupTaints")?;
    Ok(taints.iter().map(|taint| Key::taint(&taint.key, taint.effect)).collect())
}

fn enforce(rules: &[Rule], spec: &Value, keys: &[NamedKey<'_>]) -> Result<(), String> {
    let mut flaws = rules.iter().flat_map(|rule| (rule.check)(spec, keys));
    flaws.next().map_or(Ok(()), |flaw| Err(flaw.message))
}

fn time(given: Option<Timeout>, default: Duration) -> Duration {
    given.map_or(default, |time| time.0)
}

fn terms(spec: Spec) -> Result<Terms, String> {
    let json = json!(spec);
    let keys = named_keys(&json);
    enforce(SPEC_RULES, &json, &keys)?;
    let mode = match spec.existing {
        Existing::Keep => Mode::Keep,
        Existing::Replace => Mode::Replace,
        Existing::Adopt => Mode::Adopt,
    };
    let computed = spec.labels_from.iter().map(|(name, source)| (&**name, &**source));
    let condition = (spec.when.is_some() || !spec.labels_from.is_empty())
        .then(|| Condition::compile(spec.when.as_deref(), computed))
        .transpose()
        .map_err(|flaws| format!("{}: {}", flaws[0].field, flaws[0].message))?;
    let continuous = keys.iter().filter(|named| named.continuous);
    // Without `when` there is nothing to wait for, also after an edit that drops it.
    let timer =
        |given, default| spec.when.as_ref().map_or(Duration::ZERO, |_| time(given, default));
    Ok(Terms {
        continuous: continuous.map(|named| named.key.clone()).collect(),
        claim: Arc::new(claim(keys, mode)),
        mode,
        condition,
        set_after: timer(spec.set_after, Duration::ZERO),
        clear_after: timer(spec.clear_after, CLEAR_AFTER),
    })
}

fn claim(keys: Vec<NamedKey<'_>>, mode: Mode) -> Claim {
    let mut claim =
        Claim { how_to_replace: Some("set spec.existing to Replace"), ..Claim::default() };
    for NamedKey { key, action, value, .. } in keys {
        match action {
            Action::Set => _ = claim.keys.insert(key, Wish::Set { value: value.into(), mode }),
            Action::Remove => _ = claim.keys.insert(key, Wish::Absent),
            Action::Lift => _ = claim.startup_taints.insert(key),
            // `Condition` adds these on each node, once it has their values.
            Action::Compute => {}
        }
    }
    claim
}
