//! Turns edits of keys into a patch of the Node.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Edits, Node, Taint, status::Status};
use crate::model::{Effect, Kind, condition};

impl Node {
    /// A JSON merge patch that the server applies only to this very version of the Node. One
    /// with a status key is for the status, where the server ignores taints.
    pub fn patch(&self, edits: &Edits) -> Value {
        let mut patch = json!({"metadata": {"resourceVersion": self.resource_version}});
        let (mut taints, mut conditions) = (self.taints.clone(), None);
        for (key, value) in edits {
            match key.kind() {
                Kind::Label => patch["metadata"]["labels"][key.name()] = json!(value),
                Kind::Annotation => patch["metadata"]["annotations"][key.name()] = json!(value),
                Kind::Resource => edit_resource(&mut patch["status"], key.name(), value.as_deref()),
                Kind::Condition => {
                    let list =
                        conditions.get_or_insert_with(|| Status::of(&self.other.status).conditions);
                    condition::edit(list, key.name(), value.as_deref(), Timestamp::now());
                }
                Kind::Taint(effect) => edit_taint(&mut taints, key.name(), effect, value.clone()),
            }
        }
        // Like the taints, the list is replaced whole. The version protects other writers' items.
        if let Some(list) = conditions {
            patch["status"]["conditions"] = if list.is_empty() { Value::Null } else { list.into() };
        }
        if taints != self.taints {
            patch["spec"]["taints"] = if taints.is_empty() { Value::Null } else { json!(taints) };
        }
        patch
    }
}

/// The kubelet makes a capacity allocatable. It does not take every kind of name out again, and
/// until it did, pods would still be scheduled on the resource.
fn edit_resource(status: &mut Value, name: &str, amount: Option<&str>) {
    status["capacity"][name] = json!(amount);
    if amount.is_none() {
        status["allocatable"][name] = Value::Null;
    }
}

fn edit_taint(taints: &mut Vec<Taint>, key: &str, effect: Effect, value: Option<String>) {
    let effect = effect.as_str();
    let place = taints.iter().position(|taint| taint.key == key && taint.effect == effect);
    match (place, value) {
        (Some(place), Some(value)) => taints[place].value = value,
        (Some(place), None) => drop(taints.remove(place)),
        (None, Some(value)) => {
            taints.push(Taint { key: key.into(), value, effect: effect.into(), rest: Map::new() });
        }
        (None, None) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Key;

    #[test]
    fn a_patch_keeps_other_taints_whole_and_in_order() {
        let first = json!({"key": "z", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"});
        let strange = json!({"key": "a", "effect": "Future", "since": 1});
        let node: Node = serde_json::from_value(json!({
            "metadata": {"resourceVersion": "7"},
            "spec": {"taints": [
                first,
                {"key": "a", "value": "1", "effect": "NoSchedule"},
                {"key": "a", "value": "1", "effect": "PreferNoSchedule"},
                strange,
            ]},
        }))
        .unwrap();
        let edits = Edits::from([
            (Key::taint("a", Effect::NoSchedule), Some("2".into())),
            (Key::taint("a", Effect::PreferNoSchedule), None),
            (Key::taint("b", Effect::NoSchedule), Some(String::new())),
        ]);
        assert_eq!(
            node.patch(&edits)["spec"]["taints"],
            json!([
                first,
                {"key": "a", "value": "2", "effect": "NoSchedule"},
                strange,
                {"key": "b", "effect": "NoSchedule"},
            ])
        );
        assert_eq!(
            node.patch(&Edits::from([(Key::label("a"), None)])),
            json!({"metadata": {"resourceVersion": "7", "labels": {"a": null}}})
        );
    }
}
