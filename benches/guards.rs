//! Several admission policies on one API server, each for objects of its own, so that they can be
//! compared side by side. The server tests a binding's selector before it does any work for a policy.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use testbed::{Api, ControlPlane};

const GROUP: &str = "/apis/admissionregistration.k8s.io/v1";
/// Its value is the name of the policy that guards the object.
const LABEL: &str = "example.com/guard";
/// The chart's policy for Nodes.
pub const CHART: &str = "nodeward-nodes";
/// The least that confines an agent to its own Node.
pub const NAME_ONLY: &str = "name-only";

/// Gives `object` to `policy`, and to no other that is confined.
pub fn guarded_by(policy: &str, mut object: Value) -> Value {
    object["metadata"]["labels"][LABEL] = json!(policy);
    object
}

pub fn spec(api: &Api, policy: &str) -> Result<Value> {
    Ok(api.get(&format!("{GROUP}/validatingadmissionpolicies/{policy}"))?["spec"].take())
}

/// From now on the policy sees only the objects that were given to it.
pub fn confine(api: &Api, policy: &str) -> Result<()> {
    let selector = json!({"objectSelector": {"matchLabels": {LABEL: policy}}});
    let binding = format!("{GROUP}/validatingadmissionpolicybindings/{policy}");
    api.patch(&binding, &json!({"spec": {"matchResources": selector}})).map(drop)
}

/// Adds a policy that is confined.
pub fn add(api: &Api, policy: &str, spec: Value) -> Result<()> {
    let binding = json!({"policyName": policy, "validationActions": ["Deny"]});
    for (kind, spec) in
        [("ValidatingAdmissionPolicy", spec), ("ValidatingAdmissionPolicyBinding", binding)]
    {
        let version = "admissionregistration.k8s.io/v1";
        api.create(
            &json!({"apiVersion": version, "kind": kind, "metadata": {"name": policy}, "spec": spec}),
        )?;
    }
    confine(api, policy)
}

/// Adds [`NAME_ONLY`] and confines [`CHART`]. Both are in force on return.
pub fn side_by_side(plane: &ControlPlane) -> Result<()> {
    let is_agent = "request.userInfo.username == 'system:serviceaccount:nodeward:nodeward'";
    let node = "request.userInfo.extra['authentication.kubernetes.io/node-name'][0]";
    let name_only = json!({
        "matchConstraints": spec(&plane.api, CHART)?["matchConstraints"],
        "matchConditions": [{"name": "agents", "expression": is_agent}],
        "validations": [{"expression": format!("request.name == {node}")}],
    });
    add(&plane.api, NAME_ONLY, name_only)?;
    confine(&plane.api, CHART)?;
    plane.await_admission()
}

/// Fails unless it is `policy` that keeps another node's `agent` from `node`.
pub fn ensure_guarded(agent: &Api, node: &str, policy: &str) -> Result<()> {
    let patch = json!({"metadata": {"labels": {"example.com/intruder": ""}}});
    let refusal = agent.try_patch(&format!("/api/v1/nodes/{node}"), &patch).err();
    let why = refusal.map(|error| format!("{error:#}")).unwrap_or_default();
    ensure!(why.contains(&format!("'{policy}'")), "{policy} does not guard {node}: {why}");
    Ok(())
}
