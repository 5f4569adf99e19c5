//! Reads a NodePolicy into the form that the agent works with, once for each change of it.
//!
//! The agent checks the rules itself, because the cluster's CRD may be that of another release.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};

use super::{
    api::{DeletionPolicy, Existing, LabelSet, Spec},
    bounds::BoundTerms,
    checks::Checks,
    key_table::KeyTable,
    keys::{NamedKey, named_keys},
    label_sets,
    reads::Reads,
    rules::{Rule, SELECTOR_RULES, SPEC_RULES},
    terms::{self, Terms},
};
use crate::{
    expr::BYTES_A_STEP,
    model::{Effect, Mode, settings::Timeout},
    snapshot,
    sources::selector::{LabelSelector, Selector},
};

const CLEAR_AFTER: Duration = Duration::from_secs(30);

/// The fields outside `body` are read one by one. So a policy that cannot be read as a whole still
/// says which nodes and keys it concerns, and delays no start-up taint that does not depend on it.
#[derive(Deserialize)]
#[serde(try_from = "RawPolicy")]
pub struct Policy {
    pub body: Result<Body, String>,
    pub selector: Result<Selector, String>,
    pub keys: KeyTable,
    pub label_sets: Box<[LabelSet]>,
    /// It has a field that this release cannot read, which may name further keys.
    pub may_have_more_keys: bool,
    pub may_name_any_taint: bool,
    /// About what its terms take in memory.
    pub bytes: usize,
    pub percent: u8,
    pub spread: Duration,
    pub priority: Option<i32>,
    pub orphan: Option<bool>,
    pub dry_run: bool,
}

/// The rest of a policy that is valid.
pub struct Body {
    pub reads: Reads,
    pub set_after: Duration,
    pub clear_after: Duration,
    pub when: Option<Box<str>>,
    pub bounds: Option<Box<BoundTerms>>,
    mode: Mode,
    terms: Mutex<Option<Arc<Terms>>>,
}

impl Body {
    /// `policy` is the one that has this body. The result is kept until [`Self::pack`].
    pub fn unpack(&self, policy: &Policy) -> Arc<Terms> {
        let Policy { keys, label_sets, .. } = policy;
        let unpack =
            || Terms::new(keys, label_sets, self.when.as_deref(), self.mode).ok().map(Arc::new);
        self.terms().get_or_insert_with(|| unpack().expect("it compiled when it was read")).clone()
    }

    /// What its keys depend on, and what its rollout does.
    pub fn all_reads(&self) -> impl Iterator<Item = &Reads> {
        let healthy = self.bounds.as_ref().and_then(|bounds| bounds.healthy());
        [&self.reads].into_iter().chain(healthy.map(|healthy| &healthy.reads))
    }

    pub fn is_unpacked(&self) -> bool {
        self.terms().is_some()
    }

    pub fn pack(&self) {
        self.terms().take();
    }

    fn terms(&self) -> MutexGuard<'_, Option<Arc<Terms>>> {
        self.terms.lock().unwrap_or_else(PoisonError::into_inner)
    }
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
        let typed: Result<Spec, _> = snapshot::read(spec.get());
        let json =
            typed.as_ref().map_or_else(|_| spec.get().parse().unwrap_or_default(), |it| json!(it));
        let named = named_keys(&json);
        let may_have_more_keys = typed.is_err();
        let valid = typed.and_then(|spec| enforce(SPEC_RULES, &json, &named).map(|()| spec));
        let (keys, label_sets) = (KeyTable::new(named), label_sets::of(&json));
        let body = valid.and_then(|spec| body(spec, &keys, &Checks::of(&json)));
        Ok(Self {
            bytes: terms::bytes_of(&keys, &label_sets)
                + body.as_ref().map_or(0, |(_, bytes)| *bytes),
            body: body.map(|(body, _)| body),
            keys,
            label_sets,
            may_have_more_keys,
            selector: selector(&fields),
            percent: fields.get::<Option<u8>>("percent").ok().flatten().unwrap_or(100),
            spread: time(fields.get("spread").ok().flatten(), Duration::ZERO),
            may_name_any_taint: fields.get::<Vec<AnyTaint>>("startupTaints").is_err(),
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

/// Unlike `api::StartupTaint` it allows unknown fields, which a later release may add.
#[derive(Deserialize)]
struct AnyTaint {
    #[serde(rename = "key")]
    _key: String,
    #[serde(rename = "effect")]
    _effect: Effect,
}

fn enforce(rules: &[Rule], spec: &Value, keys: &[NamedKey<'_>]) -> Result<(), String> {
    let mut flaws = rules.iter().flat_map(|rule| (rule.check)(spec, keys));
    flaws.next().map_or(Ok(()), |flaw| Err(flaw.message))
}

fn time(given: Option<Timeout>, default: Duration) -> Duration {
    given.map_or(default, |time| time.0)
}

/// Also returns about what its expressions take in memory.
fn body(spec: Spec, keys: &KeyTable, checks: &Checks) -> Result<(Body, usize), String> {
    let mode = match spec.existing {
        Existing::Keep => Mode::Keep,
        Existing::Replace => Mode::Replace,
        Existing::Adopt => Mode::Adopt,
    };
    let Terms { expressions, .. } = Terms::new(keys, &spec.label_sets, spec.when.as_deref(), mode)
        .map_err(|flaws| format!("{}: {}", flaws[0].field, flaws[0].message))?;
    // Without `when` there is nothing to wait for, also after an edit that drops it.
    let timer =
        |given, default| spec.when.as_ref().map_or(Duration::ZERO, |_| time(given, default));
    let mut reads = expressions.as_ref().map(|it| Reads::of(&it.paths)).unwrap_or_default();
    let all = expressions.iter().flat_map(|it| it.all());
    reads.checks = checks.used_by(all.map(|(field, it, _)| (field, it)))?;
    let body = Body {
        reads,
        set_after: timer(spec.set_after, Duration::ZERO),
        clear_after: timer(spec.clear_after, CLEAR_AFTER),
        mode,
        when: spec.when.as_deref().map(Into::into),
        bounds: BoundTerms::of(&spec, checks)?,
        terms: Mutex::default(),
    };
    Ok((body, expressions.map_or(0, |it| it.steps_to_compile * BYTES_A_STEP)))
}
