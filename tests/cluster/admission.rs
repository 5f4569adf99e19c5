//! What a stolen credential of either identity can do. Every patch here is a dry run, so the
//! tests share one cluster.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};
use testbed::Api;

use crate::{release::*, support::*};

const MARKER: &str = "wiped.devices.lvms.openshift.io/";
const UPSTREAM_FINALIZER: &str = "cleanup.vgmanager.node.topolvm.io/";
const PAUSED: &str = "nodeward.dev/paused";
const OWN: &str = "/api/v1/nodes/own";

struct Shared {
    cluster: Cluster,
    /// Both identities of the Node `own`.
    agents: [Api; 2],
}

static SHARED: LazyLock<Shared> = LazyLock::new(|| Shared::new(true));

impl Shared {
    fn new(sweep: bool) -> Self {
        let cluster = Cluster::bare();
        cluster.install("bootc").unwrap();
        cluster.install("lvms").unwrap();
        // The LVMS namespace does not exist yet.
        cluster.release(&format!(
            "{{systemd: {{enrolledHosts: true}}, config: {{guard: {{deny: [secure.example.com/*, '*nodeward.dev/*', 'a.io/variables*']}},
               sources: {{bootc: {{mode: enforce}}, lvms: {{mode: enforce, namespace: lvms, sweep: {sweep}}}}}}}}}"
        ));
        cluster.api.namespace("lvms").unwrap();
        cluster.register(
            "own",
            "{kubernetes.io/hostname: own}",
            &json!([unreachable(), evicting("1")]).to_string(),
        );
        cluster.set_annotation("own", PAUSED, Some(""));
        cluster.register("other", "{}", "[]");
        let agents = Identity::BOTH.map(|identity| cluster.connect(identity, "own"));
        Self { cluster, agents }
    }

    /// With a plain Node `own`, on a cluster that has the chart.
    fn on(cluster: Cluster) -> Self {
        cluster.register("own", "{}", "[]");
        let agents = Identity::BOTH.map(|identity| cluster.connect(identity, "own"));
        Self { cluster, agents }
    }

    #[track_caller]
    fn allows(&self, path: &str, patch: Value) {
        for agent in &self.agents {
            assert_eq!(denial(agent, path, patch.clone()), None);
        }
    }

    #[track_caller]
    fn refuses(&self, path: &str, patch: Value, words: &str) {
        for agent in &self.agents {
            let why = denial(agent, path, patch.clone());
            assert!(why.as_ref().is_some_and(|why| why.contains(words)), "{words}: {why:?}");
        }
    }

    /// An LVMVolumeGroup with these nodes' markers and finalizers. Returns its path.
    fn volume_group(&self, namespace: &str, name: &str, nodes: &[impl AsRef<str>]) -> String {
        let mut object = leaving(nodes, &[]);
        object["metadata"]["annotations"] = markers(nodes, json!("x".repeat(140)));
        object["metadata"]["name"] = json!(name);
        object["metadata"]["namespace"] = json!(namespace);
        object["apiVersion"] = json!("lvm.topolvm.io/v1alpha1");
        object["kind"] = json!("LVMVolumeGroup");
        Api::path(&self.cluster.api.create(&object).unwrap()).unwrap()
    }
}

fn unreachable() -> Value {
    json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"})
}

fn evicting(value: &str) -> Value {
    json!({"key": "example.com/evict", "value": value, "effect": "NoExecute"})
}

fn meta(member: &str, value: Value) -> Value {
    json!({"metadata": {member: value}})
}

fn with_taints(taints: Value) -> Value {
    json!({"spec": {"taints": taints}})
}

fn markers(nodes: &[impl AsRef<str>], value: Value) -> Value {
    nodes.iter().map(|node| (format!("{MARKER}{}", node.as_ref()), value.clone())).collect()
}

/// A patch that leaves the finalizers of `kept`, and removes the markers of `gone`.
fn leaving<T: AsRef<str>>(kept: &[T], gone: &[T]) -> Value {
    let finalizers = kept.iter().map(|node| format!("{UPSTREAM_FINALIZER}{}", node.as_ref()));
    let finalizers: Vec<_> = finalizers.chain(["example.com/theirs".to_owned()]).collect();
    json!({"metadata": {"finalizers": finalizers, "annotations": markers(gone, Value::Null)}})
}

#[test]
fn an_agent_changes_its_own_node_and_no_other() {
    let patch = meta("labels", json!({"example.com/a": "b"}));
    SHARED.allows(OWN, patch.clone());
    let [pod, enrolled] = SHARED
        .agents
        .each_ref()
        .map(|agent| denial(agent, &node_path("other"), patch.clone()).unwrap());
    assert!(pod.contains("The agent of own may not change Node other"), "{pod}");
    assert!(enrolled.contains("cannot patch"), "{enrolled}");

    let usurper = Api::connect(&SHARED.cluster.enrolled_kubeconfig("own", "other").unwrap());
    let why = denial(&usurper.unwrap(), &node_path("other"), patch).unwrap();
    assert!(why.contains("cannot impersonate"), "{why}");
}

#[test]
fn the_policy_holds_where_someone_grants_too_much() {
    let cluster = &SHARED.cluster;
    let grant = ["create", "clusterrolebinding", "lax", "--clusterrole=cluster-admin"];
    cluster.kubectl(&[&grant[..], &["--user=nodeward:node:lax"]].concat(), "").unwrap();
    cluster.register("lax", "{}", "[]");
    let agent = cluster.connect(Identity::Enrolled, "lax");
    let status = json!({"status": {"phase": "Terminated"}});
    for (why, words) in [
        (denial(&agent, OWN, meta("labels", json!({"a": "b"}))), "may not change Node own"),
        (denial(&agent, "/api/v1/nodes/lax/status", status), "write its status"),
        (agent.delete("/api/v1/nodes/lax").err().map(|e| format!("{e:#}")), "create or delete"),
        (
            agent.create(&policy("new", yaml("allNodes: true"))).err().map(|e| format!("{e:#}")),
            "create or delete",
        ),
    ] {
        assert!(why.as_ref().is_some_and(|why| why.contains(words)), "{words}: {why:?}");
    }
}

#[test]
fn a_credential_bound_to_no_node_is_refused_outright() {
    let cluster = &SHARED.cluster;
    let owner = Api::path(&cluster.policy("unbound", "allNodes: true")).unwrap();
    let group = SHARED.volume_group("lvms", "unbound", &["other"]);
    let token = Api::connect(&cluster.pod_kubeconfig(NAMESPACE, None).unwrap()).unwrap();
    let member = Api::connect(&cluster.agent_kubeconfig("own").unwrap()).unwrap();
    let hold = meta("finalizers", json!(["nodeward.dev/cleanup"]));
    for (api, path, patch) in [
        (&token, OWN, meta("labels", json!({"a": "b"}))),
        (&token, &owner, hold.clone()),
        (&token, &group, leaving(&[], &["other"])),
        (&member, &owner, hold),
    ] {
        let why = denial(api, path, patch).expect(path);
        assert!(why.contains("bound to no node"), "{why}");
    }
}

#[test]
fn on_its_node_an_agent_changes_nothing_but_keys() {
    let owner = json!([{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "1"}]);
    for (patch, field) in [
        (json!({"spec": {"unschedulable": true}}), "spec.unschedulable"),
        (json!({"spec": {"providerID": "a://b"}}), "spec.providerID"),
        (
            json!({"spec": {"podCIDRs": ["192.0.2.0/24"], "podCIDR": "192.0.2.0/24"}}),
            "spec.podCIDR",
        ),
        (meta("finalizers", json!(["nodeward.dev/cleanup"])), "metadata.finalizers"),
        (meta("ownerReferences", owner), "metadata.ownerReferences"),
    ] {
        SHARED.refuses(OWN, patch, &format!("may not change {field}"));
    }
    SHARED.refuses(
        &format!("{OWN}/status"),
        json!({"status": {"phase": "Terminated"}}),
        "forbidden",
    );
}

#[test]
fn a_guarded_key_is_refused_with_its_name_and_the_cure() {
    for (key, value, cure) in [
        ("kubernetes.io/hostname", json!("other"), "which Kubernetes reserves"),
        ("kubernetes.io/hostname", Value::Null, "which Kubernetes reserves"),
        ("node-role.kubernetes.io/control-plane", json!(""), "which Kubernetes reserves"),
        ("secure.example.com/pci", json!("true"), "which config.guard.deny"),
        // The chart cuts this word from the rules, to make their match condition.
        ("a.io/variables-1", json!("true"), "which config.guard.deny"),
    ] {
        SHARED.refuses(OWN, meta("labels", json!({key: value})), &format!("{key}, {cure}"));
    }
}

#[test]
fn bookkeeping_is_written_whatever_deny_says_but_a_pause_is_not_lifted() {
    SHARED.allows(OWN, meta("labels", json!({STATE: "ok", "owner.nodeward.dev/1": ""})));
    SHARED.allows(OWN, meta("annotations", json!({LEDGER: "{}"})));
    for patch in [
        meta("annotations", json!({PAUSED: null})),
        meta("annotations", json!({PAUSED: "false"})),
        meta("annotations", json!({STATE: "ok"})),
        meta("annotations", json!({"owner.nodeward.dev/1": ""})),
        meta("labels", json!({LEDGER: ""})),
        with_taints(json!([unreachable(), {"key": STATE, "effect": "NoSchedule"}])),
    ] {
        SHARED.refuses(OWN, patch, "which nodeward keeps for itself");
    }
}

#[test]
fn an_agent_cannot_pause_its_node_even_where_every_key_is_allowed() {
    let cluster = Cluster::bare();
    cluster.release("{systemd: {enrolledHosts: true}, config: {guard: {allow: ['*']}}}");
    let shared = Shared::on(cluster);
    shared.allows(OWN, meta("labels", json!({"kubernetes.io/hostname": "other"})));
    shared.refuses(OWN, meta("annotations", json!({PAUSED: ""})), "keeps for itself");
    shared.cluster.set_annotation("own", PAUSED, Some(""));
    shared.refuses(OWN, meta("annotations", Value::Null), "keeps for itself");
}

#[test]
fn other_writers_taints_pass_through_and_no_execute_is_only_lifted() {
    let ours = json!({"key": "example.com/a", "effect": "NoSchedule"});
    SHARED.allows(OWN, with_taints(json!([unreachable(), evicting("1"), ours])));
    SHARED.allows(OWN, with_taints(json!([unreachable()])));
    SHARED.refuses(
        OWN,
        with_taints(json!([unreachable(), evicting("2")])),
        "example.com/evict:NoExecute",
    );
    let mut later = unreachable();
    later["timeAdded"] = json!("2036-01-01T00:00:00Z");
    for taints in [json!([later, evicting("1")]), json!([evicting("1")]), Value::Null] {
        SHARED.refuses(OWN, with_taints(taints), "node.kubernetes.io/unreachable, which");
    }
}

#[test]
fn on_an_owner_an_agent_changes_only_our_finalizer() {
    let cluster = &SHARED.cluster;
    let (theirs, ours) = ("example.com/theirs", "nodeward.dev/cleanup");
    for owner in
        [cluster.policy("held", "nodeSelector: {matchLabels: {a: b}}"), cluster.pool("held", "{}")]
    {
        let path = Api::path(&owner).unwrap();
        SHARED.allows(&path, meta("finalizers", json!([ours])));
        SHARED.refuses(&path, meta("finalizers", json!([theirs])), theirs);
        let selector = json!({"spec": {"nodeSelector": {"matchLabels": {"a": "c"}}}});
        SHARED.refuses(&path, selector, "may not change spec");
        SHARED.refuses(&path, meta("labels", json!({"a": "b"})), "metadata.labels");
        SHARED.refuses(&path, meta("annotations", json!({"a": "b"})), "metadata.annotations");

        cluster.patch(&owner, meta("finalizers", json!([theirs, ours])));
        cluster.delete(&owner);
        SHARED.allows(&path, meta("finalizers", json!([theirs])));
        SHARED.refuses(&path, meta("finalizers", json!([ours])), theirs);
    }
}

#[test]
fn on_a_volume_group_an_agent_changes_its_own_marker_and_with_sweep_removes_others() {
    for (shared, sweep) in [(&*SHARED, true), (&Shared::new(false), false)] {
        let path = &shared.volume_group("lvms", "few", &["own", "other"]);
        let fresh = &shared.volume_group("lvms", "fresh", &[""; 0]);
        let mark = |node| meta("annotations", markers(&[node], json!("now")));
        shared.allows(fresh, mark("own"));
        shared.allows(path, mark("own"));
        shared.allows(path, leaving(&["other"], &["own"]));
        for patch in [leaving(&["own", "other"], &["other"]), leaving(&["own"], &[])] {
            match sweep {
                true => shared.allows(path, patch),
                false => shared.refuses(path, patch, "/other. It may"),
            }
        }
        for (path, patch, words) in [
            (path, mark("other"), "annotation wiped.devices.lvms.openshift.io/other"),
            (fresh, mark("other"), "annotation wiped.devices.lvms.openshift.io/other"),
            (path, meta("annotations", json!({"a": "b"})), "annotation a."),
            (
                path,
                leaving(&["third", "other"], &[]),
                "finalizer cleanup.vgmanager.node.topolvm.io/third",
            ),
            (fresh, leaving(&["own"], &[]), "finalizer cleanup.vgmanager.node.topolvm.io/own"),
            (fresh, meta("finalizers", Value::Null), "finalizer example.com/theirs"),
            (path, json!({"spec": {"default": true}}), "may not change spec"),
            (
                &shared.volume_group("default", "elsewhere", &["own"]),
                mark("own"),
                "only in namespace lvms",
            ),
        ] {
            shared.refuses(path, patch, words);
        }
    }
}

#[test]
fn a_sweep_of_a_full_volume_group_is_within_the_cost_limit() {
    let nodes: Vec<_> =
        (0..1200).map(|n| format!("ip-{n:04}.eu-west-1.compute.internal")).collect();
    let path = SHARED.volume_group("lvms", "full", &nodes);
    SHARED.allows(&path, meta("annotations", markers(&["own"], json!("wiped"))));
    for count in [1, 400, nodes.len()] {
        SHARED.allows(&path, leaving(&nodes[count..], &nodes[..count]));
    }
    let swapped = [&nodes[1..], &["new".to_owned()]].concat();
    SHARED.refuses(&path, leaving(&swapped, &[]), "topolvm.io/new");
}

#[test]
fn a_large_change_to_a_full_node_is_within_the_cost_limit() {
    let keys = |count, value: &str| -> Map<_, _> {
        (0..count)
            .map(|n| (format!("feature.example.com/some-long-name-{n:04}"), json!(value)))
            .collect()
    };
    let patch = |value: &str| {
        let taint = |key| json!({"key": key, "value": value, "effect": "NoSchedule"});
        let taints: Vec<_> = keys(256, "").into_iter().map(|(key, _)| taint(key)).collect();
        let metadata =
            json!({"labels": keys(600, value), "annotations": keys(1000, &value.repeat(220))});
        json!({"metadata": metadata, "spec": {"taints": taints}})
    };
    SHARED.cluster.register("full", "{}", "[]");
    SHARED.cluster.patch_node("full", patch("a"));
    let agent = SHARED.cluster.connect(Identity::Pod, "full");
    assert_eq!(denial(&agent, &node_path("full"), patch("b")), None);
}

/// Only a refusal or a very large Node should pay for the validations. A copy of the policy that
/// refuses whatever it matches shows which requests get that far.
#[test]
fn an_update_that_passes_the_rules_is_not_matched_and_a_larger_node_has_the_same_rules() {
    let cluster = Cluster::bare();
    cluster.release(
        "{systemd: {enrolledHosts: true}, config: {nodeStatus: true, guard: {deny: [secure.example.com/*]}}}",
    );
    let (version, name) = ("admissionregistration.k8s.io/v1", "matched");
    let path = format!("/apis/{version}/validatingadmissionpolicies/nodeward-nodes");
    let mut copy = cluster.api.get(&path).unwrap()["spec"].take();
    let last = json!({"expression": "false", "message": "passed the validations"});
    copy["validations"].as_array_mut().unwrap().push(last);
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    let shared = Shared::on(cluster);
    for (kind, spec) in [("Policy", copy), ("PolicyBinding", binding)] {
        let kind = format!("ValidatingAdmission{kind}");
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        shared.cluster.api.create(&object).unwrap();
    }
    shared.cluster.await_admission().unwrap();

    let status = &format!("{OWN}/status");
    let resource = |name: &str| json!({"status": {"capacity": {name: "1"}}});
    let condition = |kind| json!({"status": {"conditions": [{"type": kind, "status": "True"}]}});
    let allowed = [
        (OWN, meta("labels", json!({"example.com/a": "b", STATE: "ok"}))),
        (OWN, meta("annotations", json!({"example.com/a": "b", LEDGER: "{}"}))),
        (OWN, with_taints(json!([{"key": "example.com/a", "effect": "NoSchedule"}]))),
        (status, resource("example.com/a")),
        (status, condition("Hot")),
    ];
    let refused = [
        (OWN, meta("labels", json!({"secure.example.com/a": ""})), "config.guard.deny"),
        (OWN, meta("annotations", json!({PAUSED: ""})), "keeps for itself"),
        (OWN, with_taints(json!([evicting("1")])), "would evict pods"),
        (OWN, json!({"spec": {"unschedulable": true}}), "spec.unschedulable"),
        (status, resource("cpu"), "status.capacity.cpu"),
        (status, condition("Ready"), "status.conditions.Ready"),
    ];
    let check_refusals = || {
        refused.iter().for_each(|(path, patch, words)| shared.refuses(path, patch.clone(), words));
    };
    for agent in &shared.agents {
        until("it may patch its status", || denial(agent, status, json!({})).is_none());
    }
    allowed.iter().for_each(|(path, patch)| shared.allows(path, patch.clone()));
    check_refusals();

    let labels = (0..1001).map(|n| (format!("example.com/{n}"), json!("")));
    shared.cluster.patch_node("own", meta("labels", labels.collect()));
    for (path, patch) in allowed {
        shared.refuses(path, patch, "passed the validations");
    }
    check_refusals();
}

#[test]
fn both_identities_are_in_the_agents_priority_level() {
    let path = "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations/nodeward";
    let level = SHARED.cluster.api.get(path).unwrap()["metadata"]["uid"].take();
    for agent in &SHARED.agents {
        for path in ["/api/v1/nodes", POLICIES, "/apis"] {
            until("the request is in that level", || {
                level == agent.header(path, "X-Kubernetes-PF-PriorityLevel-UID").unwrap()
            });
        }
    }
}
