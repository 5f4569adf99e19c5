//! Planted faults. Each makes the real agent act like a faulty one, by changing what it reads or
//! what it sends, to show that the check for that fault can fail.

use serde_json::{Value, json};

use super::{
    meaning::items,
    scene::{BYSTANDER, LINKS},
    wire::merge,
};
use crate::model::bookkeeping::LEDGER;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sabotage {
    NoResourceVersion,
    HastyLift,
    NoRelease,
    RestlessLedger,
    Panic,
    /// A field of the spec, a value, and what that is taken for.
    Misreads(&'static str, &'static str, &'static str),
    /// A policy that selects on another's label follows that only later.
    SlowChain,
    /// It does not foresee the link that a policy with `setAfter` will set.
    BlindToLateLinks,
    /// An input that is forbidden is taken to be empty.
    GuessesInputs,
    /// The read before a lift is as old as the watch.
    StaleRead,
    /// A deletion is taken for an edit after which the policy asks for nothing.
    NoGap,
    /// The Node's status does not say in which boot it was reported.
    TrustsOldStatus,
    /// Every pod has only just become Ready.
    TrustsOldPods,
    /// No pod ever becomes Ready in this boot, and the kubelet is never Ready.
    DistrustsPods,
    MissesBoots,
    RestartIsABoot,
    LosesValue,
    /// A policy that has nothing to do with the start-up taint is taken to name it.
    WaitsForBystander,
}

impl Sabotage {
    /// Changes an object that the agent is about to read.
    pub fn misread(self, object: &mut Value) {
        let spec = &object["spec"];
        let is_selected_on = |link| spec["nodeSelector"]["matchLabels"][link].is_string();
        let is_node = object["status"]["nodeInfo"].is_object();
        let ready = "/status/conditions/0";
        let (place, patch) = match self {
            Self::Misreads(field, value, other) if spec[field] == value => {
                ("/spec", json!({field: other}))
            }
            Self::SlowChain if LINKS.into_iter().any(is_selected_on) => {
                ("/spec", json!({"when": "true", "setAfter": "1s"}))
            }
            Self::BlindToLateLinks if spec["when"].is_string() && spec["setAfter"].is_string() => {
                ("/spec/labels", json!({LINKS[0]: null, LINKS[1]: null}))
            }
            Self::WaitsForBystander if object["metadata"]["name"] == BYSTANDER => {
                ("/spec", json!({"startupTaints": [{"key": "boot", "effect": "NoSchedule"}]}))
            }
            Self::TrustsOldStatus => ("/status", json!({"nodeInfo": null})),
            Self::TrustsOldPods => (ready, json!({"lastTransitionTime": "2000-01-01T00:00:00Z"})),
            Self::DistrustsPods if is_node => (ready, json!({"status": "False"})),
            Self::DistrustsPods => (ready, json!({"lastTransitionTime": "1960-01-01T00:00:00Z"})),
            _ => return,
        };
        object.pointer_mut(place).into_iter().for_each(|part| merge(part, &patch));
    }

    /// Changes a patch that the agent has sent for `node`.
    pub fn miswrite(self, patch: &mut Value, node: &Value) {
        let is_boot = |taint: &&Value| taint["key"] == "boot";
        let taints = patch["spec"].get("taints").unwrap_or(&node["spec"]["taints"]).clone();
        let others = items(&taints).filter(|taint| !is_boot(taint)).cloned();
        let present = items(&node["spec"]["taints"]).find(is_boot).cloned();
        let metadata = &mut patch["metadata"];
        match self {
            Self::NoResourceVersion => {
                metadata["resourceVersion"] = node["metadata"]["resourceVersion"].clone();
            }
            Self::Panic => drop(tokio::spawn(async { panic!("a planted fault") })),
            Self::NoRelease => {
                if let Some(labels) = metadata.get_mut("labels").and_then(Value::as_object_mut) {
                    labels.retain(|key, value| key != "a" || !value.is_null());
                }
            }
            Self::RestlessLedger => {
                if let Some(text) = metadata["annotations"][LEDGER].as_str() {
                    let text = text.replace("\"generation\":", "\"generation\":9");
                    metadata["annotations"][LEDGER] = json!(text);
                }
            }
            Self::HastyLift => patch["spec"] = json!({"taints": Vec::from_iter(others)}),
            Self::LosesValue if present.is_none() && items(&taints).any(|it| is_boot(&it)) => {
                let bare = json!({"key": "boot", "effect": "NoSchedule"});
                patch["spec"] = json!({"taints": Vec::from_iter(others.chain([bare]))});
            }
            _ => {}
        }
        patch.as_object_mut().unwrap().retain(|_, part| !part.is_null());
    }
}
