//! The NodeInventory: what an agent publishes of its host and of itself, for the commands. It is a
//! stored format, which `docs/reference/inventory.md` describes.

use serde_json::{Value, json};

use super::{Resource, facts::Part};

pub const RESOURCE: Resource = Resource {
    group: "nodeward.dev",
    versions: &["v1alpha1"],
    kind: "NodeInventory",
    plural: "nodeinventories",
};
pub const API_VERSION: &str = "nodeward.dev/v1alpha1";

/// As JSON, the most that an agent writes of its host's facts, and of its own settings.
pub const MOST_HOST_BYTES: usize = 128 << 10;
pub const MOST_AGENT_BYTES: usize = 32 << 10;

/// The parts that an inventory has, given whether the nfd source is on.
pub fn parts(with_nfd: bool) -> impl Iterator<Item = Part> {
    Part::ALL.into_iter().filter(move |part| match part {
        // One is larger than all that an inventory may hold, and the other changes with every pod.
        Part::KernelConfig | Part::VirtualInterfaces => false,
        // These change by themselves, at a write each, but no preview of that source can do without.
        Part::BlockDevices | Part::Interfaces | Part::FeatureFiles => with_nfd,
        _ => true,
    })
}

/// The field of a part, or of each of its devices, that may be secret, and so never leaves the host.
pub fn withheld(part: Part) -> Option<&'static str> {
    match part {
        // Installers put tokens and passwords on it.
        Part::Kernel => Some("cmdline"),
        Part::Usb => Some("serial"),
        _ => None,
    }
}

/// The schema keeps every field, so that agents and CRDs of different releases work together.
pub fn crd() -> Value {
    // Atomic, or `managedFields` would repeat every key.
    let open = |description: &str| {
        json!({
            "description": description,
            "type": "object",
            "x-kubernetes-map-type": "atomic",
            "x-kubernetes-preserve-unknown-fields": true,
        })
    };
    let parts = |description: &str| json!({"description": description, "type": "array", "items": {"type": "string"}});
    let column = |name, path| json!({"name": name, "type": "string", "jsonPath": path});
    let schema = json!({
        "description": "What one node's agent reports of its host and of itself. Only nodeward's commands read it.",
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": {
            "type": "object",
            "x-kubernetes-preserve-unknown-fields": true,
            "properties": {
                "agent": open("The agent's version, and its settings guard and sources."),
                "host": open("The host's facts, as a policy finds them under host. What is missing is unknown."),
                "incomplete": parts("The parts of host that the agent could not read in full."),
                "unreadable": parts("The parts of host that the agent could not read at all."),
            },
        }},
    });
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": RESOURCE.crd_name()},
        "spec": {
            "group": RESOURCE.group,
            "scope": "Cluster",
            "names": {"kind": RESOURCE.kind, "plural": RESOURCE.plural, "singular": "nodeinventory"},
            "versions": [{
                "name": RESOURCE.versions[0],
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema},
                "additionalPrinterColumns": [
                    column("Agent", ".spec.agent.version"),
                    column("OS", ".spec.host.os.prettyName"),
                    column("Kernel", ".spec.host.kernel.release"),
                    column("Product", ".spec.host.dmi.productName"),
                    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
                ],
            }],
        },
    })
}
