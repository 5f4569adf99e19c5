//! What `explain` can say of a policy's checks. No result is stored anywhere, so it is either read
//! on the node itself, or deduced from what the ledger says of `when`.

use std::fmt;

use serde::Serialize;

use super::{
    check_demand::{self, CHECK_UNKNOWN},
    checks::Used,
    expressions::compile,
    label_sets,
    parse::Policy,
    place::Place,
};
use crate::{
    expr::{Budget, Input, Inputs, Value},
    model::{Key, OwnerId},
    plan::NodeView,
    snapshot::{
        Object, Watched,
        checks::{Reading, Target},
    },
    sources::Context,
};

#[derive(Clone, Serialize)]
pub struct CheckStatus {
    pub owner: String,
    pub name: String,
    pub target: String,
    /// The fields that are known, as expressions see them.
    pub result: Option<serde_json::Value>,
    /// Where the result is from.
    pub from: Option<Evidence>,
    /// Completes "The check".
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    Host,
    Ledger,
}

impl fmt::Display for CheckStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { owner, name, target, message, .. } = self;
        write!(f, "Check {name} of {owner} ({target}) {message}.")
    }
}

/// Of the policies that select the node. With a `key`, only of those that name it.
pub fn all(context: &Context<'_>, view: &NodeView<'_>, key: Option<&str>) -> Vec<CheckStatus> {
    let mut statuses = Vec::new();
    for Object { meta, body } in context.snapshot.all::<Policy>().unwrap_or_default() {
        let Ok(policy @ Policy { body: Ok(body), .. }) = body else { continue };
        let (id, place) = (Policy::RESOURCE.owner(meta), Place::new(&meta.name, context.node_name));
        let names = |key: &str| {
            policy.keys.iter().any(|row| row.name == key)
                || label_sets::may_give(&policy.label_sets, &Key::label(key))
        };
        let mut used = Vec::from_iter(body.all_reads().flat_map(|reads| &reads.checks));
        if used.is_empty()
            || meta.is_terminating()
            || !key.is_none_or(names)
            || super::judge::unselected(policy, &id, place.percent(), view).is_some()
        {
            continue;
        }
        used.sort_by_key(|it| &it.name);
        used.dedup_by_key(|it| &it.name);
        let recorded = recorded_when(view, &id, meta.generation).filter(|_| !policy.dry_run);
        for &Used { name, check, .. } in &used {
            let deduced = || deduce(body.when.as_deref()?, recorded?, &used, name);
            let (result, from, message) = match check_demand::reading(context, check) {
                Some(reading) => (
                    reading.fields().ok(),
                    Some(Evidence::Host),
                    format!("has just run here, and {reading}"),
                ),
                None if view.ledger().note_of(&id, CHECK_UNKNOWN).is_some() => (
                    None,
                    None,
                    "or another of that policy is unknown. The agent's log says why".into(),
                ),
                None => match deduced() {
                    Some(ok) => {
                        let words = match (&check.target, ok) {
                            (Target::File(_), exists) => Reading::File { exists }.to_string(),
                            (_, true) => "passes".into(),
                            (_, false) => "fails".into(),
                        };
                        let message =
                            format!("{words}, going by the `when` that the agent last recorded");
                        (Some(serde_json::json!({"ok": ok})), Some(Evidence::Ledger), message)
                    }
                    None => {
                        (None, None, "has a result only on the node. Run this command there".into())
                    }
                },
            };
            let (owner, target) = (id.to_string(), check.target.to_string());
            statuses.push(CheckStatus { owner, name: name.clone(), target, result, from, message });
        }
    }
    statuses
}

fn recorded_when(view: &NodeView<'_>, id: &OwnerId, generation: i64) -> Option<bool> {
    let entry = view.ledger().owners.get(id).filter(|it| it.generation == Some(generation))?;
    view.ledger().why_held(id).is_none().then_some(entry.limited || !entry.idle)
}

/// The check's `ok`, if the other value would have kept `when` from being `recorded`, whatever
/// all other inputs were.
fn deduce(when: &str, recorded: bool, used: &[&Used], name: &str) -> Option<bool> {
    let when = compile(when, &mut Budget::default()).ok()?;
    let is_ruled_out = |ok: bool| {
        let result = |used: &Used| {
            let field = |field| match field == "ok" && used.name == name {
                true => (field, (&serde_json::Value::Bool(ok)).into()),
                false => (field, Value::unknown(String::new())),
            };
            Value::map(used.check.target.shape().fields().into_iter().map(field))
        };
        let mut inputs = Inputs::default();
        inputs.set(Input::Checks, Value::map(used.iter().map(|it| (it.name.as_str(), result(it)))));
        when.test(&inputs, &mut Budget::default()).is_ok_and(|result| result != recorded)
    };
    let rulings = [false, true].map(is_ruled_out);
    (rulings[0] != rulings[1]).then_some(rulings[0])
}
