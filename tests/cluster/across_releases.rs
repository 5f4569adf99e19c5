//! The first release and the working tree take turns on one Node, each installed by its own chart.
//!
//! What both releases can do is a row in [`FEATURES`]. What the first cannot is a row in
//! [`ADDITIONS`]. `tests/devices` has the wipe record.

mod mixed_fleet;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use testbed::{Api, CHART, FirstRelease, Helm};

use crate::{
    commands::Ran, gates::Host, inventory::INVENTORIES, release::*, resources::await_status_grant,
    support::*,
};

const NODE: &str = "worker-1";
const MACHINE: &str = "Machine.cluster.x-k8s.io/default/worker-1";
const LABELS: &str =
    "{example.com/pool: storage, example.com/storage: slow, example.com/tier: silver,
    feature.node.kubernetes.io/pci-10de.present: 'true'}";
/// No owner is ever content to lift this one, so the ledger always has a taint that waits.
const STUCK: &str = "{key: example.com/stuck, effect: NoSchedule}";
const LIFTED: &str = "{key: example.com/not-ready, effect: NoSchedule},
    {key: node.cluster.x-k8s.io/uninitialized, effect: NoSchedule},
    {key: nodeward.dev/storage-not-ready, effect: NoSchedule}";
/// Both charts are given these.
const VALUES: &str = "config: {metrics: {prefix: node_}, sources: {
    policy: {holdDeletion: true}, bootc: {mode: enforce}, tas: {mode: enforce},
    nvidia: {mode: enforce}, lvms: {mode: enforce, namespace: default},
    clusterApi: {mode: enforce, namespace: default, clusterName: production}}}";

/// Each release makes the edit and takes it back, so the next one finds records of its writing.
struct Feature {
    owners: &'static str,
    /// A text in `owners`, and what replaces it.
    edit: [&'static str; 2],
    /// What [`shown`] has under this name tells whether the Node has followed.
    witness: &'static str,
    /// Without the edit, and with it.
    values: [Option<&'static str>; 2],
}

const FEATURES: &[Feature] = &[
    Feature {
        owners: include_str!("../../examples/fast-storage.yaml"),
        edit: ["example.com/pool: storage", "example.com/pool: other"],
        witness: "label:example.com/storage",
        values: [Some("fast"), Some("slow")],
    },
    Feature {
        owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: conditional}, spec: {
            allNodes: true, when: 'size(conditions) == 0', setAfter: 100ms, clearAfter: 100ms,
            spread: 100ms, priority: 1, labelsFrom: {example.com/name: node.metadata.name},
            annotations: {example.com/long: 'The ledger has only a digest of a value that is as long as this one.'},
            remove: {labels: [example.com/old]}}}",
        edit: ["== 0", "> 0"],
        witness: "label:example.com/name",
        values: [Some(NODE), None],
    },
    Feature {
        owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: too-late}, spec: {
            allNodes: true, labels: {example.com/tier: gold}, existing: Keep, deletionPolicy: Orphan,
            startupTaints: [{key: example.com/stuck, effect: NoSchedule}]}}",
        edit: ["allNodes: true", "nodeSelector: {matchLabels: {example.com/pool: other}}"],
        witness: "problem:NodePolicy.nodeward.dev/too-late",
        values: [Some("KeyTaken"), None],
    },
    // Only the working tree records a boot for it.
    Feature {
        owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: continuous}, spec: {
            allNodes: true, when: 'size(conditions) == 0', clearAfter: 100ms,
            startupTaints: [{key: example.com/daemons, effect: NoSchedule, continuous: true}]}}",
        edit: ["== 0", "> 0"],
        witness: "taint:example.com/daemons:NoSchedule",
        values: [None, Some("")],
    },
    Feature {
        owners: include_str!("../../examples/cluster-api-machine.yaml"),
        edit: ["node-role.kubernetes.io/worker", "node-role.kubernetes.io/other"],
        witness: "label:node-role.kubernetes.io/worker",
        values: [Some(""), None],
    },
    // It selects on the Machine's label.
    Feature {
        owners: include_str!("../../examples/bootc-pool.yaml"),
        edit: ["node-role.kubernetes.io/worker", "node-role.kubernetes.io/other"],
        witness: "label:bootc.dev/managed",
        values: [Some(""), None],
    },
    Feature {
        owners: include_str!("../../examples/tas-policy.yaml"),
        edit: ["target: 4", "target: 40"],
        witness: "label:telemetry.aware.scheduling.overloaded/load",
        values: [Some("high"), None],
    },
    Feature {
        owners: include_str!("../../examples/nvidia-cluster-policy.yaml"),
        edit: ["toolkit: {}", "toolkit: {}\n  sandboxWorkloads: {enabled: true, defaultWorkload: vm-vgpu}"],
        witness: "label:nvidia.com/gpu.deploy.driver",
        values: [Some("true"), None],
    },
    // The agent's host has no device, and nothing is allowed to be wiped.
    Feature {
        owners: "{apiVersion: lvm.topolvm.io/v1alpha1, kind: LVMVolumeGroup, metadata: {name: vg1, namespace: default},
            spec: {deviceSelector: {paths: [/dev/absent], forceWipeDevicesAndDestroyAllData: true}}}",
        edit: ["true", "false"],
        witness: "problem:LVMVolumeGroup.lvm.topolvm.io/default/vg1",
        values: [Some("DeviceUnreadable"), None],
    },
];

/// It is turned on after the last upgrade. The first release may then report that it does not
/// understand an owner, but must leave the keys as they are.
struct Addition {
    /// More values for the working tree's chart.
    chart_values: &'static str,
    owners: &'static str,
    witness: &'static str,
    value: &'static str,
}

const ADDITIONS: &[Addition] = &[Addition {
    chart_values: "config: {nodeStatus: true}",
    // The guarded one is for a problem that names a resource.
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: computed}, spec: {
            allNodes: true, resources: {example.com/dongle: 2, k8s.io/guarded: 1}, annotationsFrom: {example.com/sum: 1 + 1},
            labelSets: [{prefix: set.example.com/, from: '[node.metadata.name]'}]}}",
    witness: "resource:example.com/dongle",
    value: "2",
},
Addition {
    chart_values: "{}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: sick}, spec: {
            allNodes: true, conditions: [{type: Sick, reason: Always}]}}",
    witness: "condition:Sick",
    value: "True",
},
Addition {
    chart_values: "policies: {from-values: {allNodes: true, labels: {example.com/from: values}}}",
    owners: "",
    witness: "label:example.com/from",
    value: "values",
},
Addition {
    chart_values: "{}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: every-boot}, spec: {
            allNodes: true, when: 'false', startupTaints: [
              {key: example.com/gpu, effect: NoSchedule, value: pending, continuous: true, everyBoot: true}]}}",
    witness: "taint:example.com/gpu:NoSchedule",
    value: "pending",
},
Addition {
    chart_values: "config: {sources: {policy: {pods: true}}}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: csi}, spec: {
            allNodes: true, labelsFrom: {example.com/csi-drivers: size(csiDrivers)}}}",
    witness: "label:example.com/csi-drivers",
    value: "0",
},
Addition {
    chart_values: "config: {sources: {policy: {checks: true}}}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: checked}, spec: {
            allNodes: true, checks: {flag: {file: /absent}}, labelsFrom: {example.com/flag: checks.flag.ok}}}",
    witness: "label:example.com/flag",
    value: "false",
},
// The second rule fails, so the ledger also has a problem whose key is no valid one.
Addition {
    chart_values: "config: {sources: {nfd: {mode: enforce, defaultLabels: false}}}",
    owners: "{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {name: r}, spec: {rules: [
            {name: a, labels: {example.com/rule: '@system.name.nodename'}},
            {name: b, labelsTemplate: example.com/b, matchFeatures: [{feature: system.name}]}]}}",
    witness: "label:example.com/rule",
    value: NODE,
},
Addition {
    chart_values: "{}",
    owners: "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: bounded}, spec: {
            allNodes: true, labels: {example.com/bounded: 'yes'}, limit: {nodes: 1}, rollout: {atOnce: 1}}}
---
{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: limited}, spec: {
            allNodes: true, labels: {example.com/limited: 'yes'}, limit: {nodes: 0}}}",
    witness: "label:example.com/bounded",
    value: "yes",
}];

/// The Node's keys other than bookkeeping, as the ledger spells them, and under `problem:OWNER`
/// the reason of that owner's problem.
fn shown(node: &Value) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut shown = BTreeMap::new();
    for (kind, field) in [("label", "labels"), ("annotation", "annotations")] {
        for (name, value) in node["metadata"][field].as_object().into_iter().flatten() {
            if name != STATE && name != LEDGER && !name.starts_with("owner.nodeward.dev/") {
                shown.insert(format!("{kind}:{name}"), text(value));
            }
        }
    }
    for (name, amount) in node["status"]["capacity"].as_object().into_iter().flatten() {
        shown.insert(format!("resource:{name}"), text(amount));
    }
    for condition in node["status"]["conditions"].as_array().into_iter().flatten() {
        shown.insert(format!("condition:{}", text(&condition["type"])), text(&condition["status"]));
    }
    for taint in node["spec"]["taints"].as_array().into_iter().flatten() {
        let name = format!("taint:{}:{}", text(&taint["key"]), text(&taint["effect"]));
        shown.insert(name, text(&taint["value"]));
    }
    for note in ledger(node)["problems"].as_array().into_iter().flatten() {
        shown.insert(format!("problem:{}", text(&note["owner"])), text(&note["reason"]));
    }
    shown
}

fn merge(values: &mut Value, more: Value) {
    match more {
        Value::Object(members) => {
            members.into_iter().for_each(|(name, member)| merge(&mut values[name], member));
        }
        more => *values = more,
    }
}

/// A release's binary, with the configuration that its chart gives the pods.
struct Installed {
    binary: PathBuf,
    config: String,
}

impl Installed {
    /// `binary` as the chart that is now installed would run it on this host.
    fn new(cluster: &Cluster, binary: &Path, host: &Path) -> Self {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/configmaps/nodeward");
        let map = cluster.api.get(&path).unwrap();
        let mut config = yaml(map["data"]["config.yaml"].as_str().unwrap());
        // The agents of all tests share this machine's ports.
        config.as_object_mut().unwrap().remove("listen");
        merge(&mut config, json!({"hostRoot": host, "stateDir": host.join("state")}));
        Self { binary: binary.to_owned(), config: config.to_string() }
    }

    fn spawn(&self, cluster: &Cluster, credentials: &Path, node: &str, flags: &[&str]) -> Running {
        let command =
            cluster.agent_command_of(&self.binary, credentials, node, &self.config, flags);
        Running(cluster.launch(&mut command.unwrap()).unwrap())
    }
}

struct Scene<'a> {
    cluster: &'a Cluster,
    helm: Helm<'a>,
    host: &'a Path,
    /// A pod's, so the chart's permissions and admission policies apply.
    credentials: PathBuf,
}

impl Scene<'_> {
    fn installed(&self, binary: &Path) -> Installed {
        Installed::new(self.cluster, binary, self.host)
    }

    fn upgrade(&self, values: &Value) -> Installed {
        self.helm.release(CHART, &[], &values.to_string()).unwrap();
        self.installed(Path::new(NODEWARD))
    }

    fn spawn(&self, release: &Installed, flags: &[&str]) -> Running {
        release.spawn(self.cluster, &self.credentials, NODE, flags)
    }

    /// The agent ends only when it has read every input, and no timer or chore is left.
    fn run_once(&self, release: &Installed) {
        assert_eq!(self.spawn(release, &["--once"]).exit_code(), Some(0));
    }

    fn await_shown(&self, stage: &str, witness: &str, value: Option<&str>) {
        let what = format!("has {witness} as {value:?} after the {stage}");
        let has = |node: &Value| shown(node).get(witness).map(String::as_str) == value;
        self.cluster.api.await_node(NODE, &what, has).unwrap();
    }

    fn follow_edits(&self, stage: &str, release: &Installed) {
        let mut agent = self.spawn(release, &[]);
        agent.says("and its owners.");
        for Feature { owners, edit: [from, to], witness, values: [plain, edited] } in FEATURES {
            self.await_shown(stage, witness, *plain);
            self.cluster.api.apply(&owners.replace(from, to)).unwrap();
            self.await_shown(stage, witness, *edited);
            self.cluster.api.apply(owners).unwrap();
            self.await_shown(stage, witness, *plain);
        }
        agent.stop();
    }

    fn take_over(&self, stage: &str, release: &Installed) {
        let (node, writes) = (self.cluster.node(NODE), self.cluster.writes(NODE));
        self.run_once(release);
        let now = (keys(&self.cluster.node(NODE)), self.cluster.writes(NODE));
        assert_eq!(now, (keys(&node), writes), "the {stage} wrote the Node");
        self.follow_edits(stage, release);
        assert_eq!(shown(&self.cluster.node(NODE)), shown(&node), "after the {stage}");
    }
}

#[test]
fn an_upgrade_a_rollback_and_another_upgrade_write_no_node_and_lose_no_key() {
    let Some(first) = FirstRelease::find().unwrap() else { return };
    let first_binary = first.binary().unwrap();
    let (cluster, host) = (Cluster::bare(), Host::new());
    for project in ["bootc", "tas", "nvidia", "lvms", "nfd"] {
        cluster.install(project).unwrap();
    }
    cluster.install_cluster_api("v1beta2").unwrap();
    let exporter = cluster.node_exporter().unwrap();
    exporter.export("node_load1 9").unwrap();
    let mut values = yaml(VALUES);
    values["config"]["metrics"]["url"] = json!(exporter.url);
    values["namespace"]["name"] = json!(NAMESPACE);

    let helm = cluster.helm_of(4).unwrap();
    helm.release(&first.chart, &[], &values.to_string()).unwrap();
    until("NodePolicies are served", || cluster.api.find(POLICIES).unwrap().is_some());
    cluster.register(NODE, LABELS, &format!("[{STUCK}, {LIFTED}]"));
    cluster.patch_node(NODE, json!({"spec": {"providerID": format!("docker:////{NODE}")}}));
    let mut restored = keys(&cluster.node(NODE));
    restored["spec"]["taints"] = json!([yaml(STUCK)]);
    cluster.connect(Identity::Pod, NODE);
    let credentials = cluster.credentials(Identity::Pod, NODE);
    let scene = Scene { cluster: &cluster, helm, host: host.root(), credentials };

    FEATURES.iter().for_each(|feature| cluster.api.apply(feature.owners).unwrap());
    let old = scene.installed(&first_binary);
    scene.follow_edits("install", &old);
    scene.take_over("upgrade", &scene.upgrade(&values));
    scene.helm.run(&["rollback", "nodeward"], "").unwrap();
    scene.take_over("rollback", &scene.installed(&first_binary));
    scene.take_over("second upgrade", &scene.upgrade(&values));

    let mut more_values = values.clone();
    ADDITIONS.iter().for_each(|addition| merge(&mut more_values, yaml(addition.chart_values)));
    // This addition shows beside the Node, and not on it.
    more_values["config"]["inventory"] = json!(true);
    let new = scene.upgrade(&more_values);
    await_status_grant(&Api::connect(&scene.credentials).unwrap(), NODE);
    ADDITIONS.iter().for_each(|addition| cluster.api.apply(addition.owners).unwrap());
    let agent = scene.spawn(&new, &[]);
    for Addition { witness, value, .. } in ADDITIONS {
        scene.await_shown("additions", witness, Some(value));
    }
    scene.await_shown("additions", "label:set.example.com/worker-1", Some("true"));
    let inventory = cluster.await_inventory(NODE, |_| true);
    assert_eq!(inventory["spec"]["agent"]["nodeStatus"], true);
    agent.stop();
    let keys_alone = || {
        let mut shown = shown(&cluster.node(NODE));
        shown.retain(|name, _| !name.starts_with("problem:"));
        shown
    };
    let with_additions = keys_alone();
    let records = || ledger(&cluster.node(NODE))["resources"].take();
    let recorded = records();
    scene.run_once(&old);
    assert_eq!((keys_alone(), records()), (with_additions, recorded));
    assert_eq!(cluster.await_inventory(NODE, |_| true), inventory);

    let agent = scene.spawn(&new, &[]);
    let owners =
        FEATURES.iter().map(|row| row.owners).chain(ADDITIONS.iter().map(|row| row.owners));
    let owners = Vec::from_iter(owners.flat_map(objects));
    owners.iter().for_each(|owner| cluster.delete(owner));
    scene.await_shown("deletion", "resource:example.com/dongle", None);
    scene.await_shown("deletion", "condition:Sick", None);
    scene.upgrade(&values);
    until("the inventories have gone", || matches!(cluster.api.find(INVENTORIES), Ok(None)));
    // Helm keeps the policies that the additions' values made.
    let from_values = "--selector=app.kubernetes.io/name=nodeward";
    cluster.kubectl(&["delete", "nodepolicies", from_values, "--timeout=60s"], "").unwrap();
    until("every deletion hold has ended", || {
        owners.iter().all(|owner| cluster.api.find(&Api::path(owner).unwrap()).unwrap().is_none())
    });
    // A Machine's keys are meant to outlast it, so `cleanup` has to take those back.
    let only_the_machine = |node: &Value| {
        let owners = ledger(node)["owners"].take();
        owners.as_object().is_some_and(|owners| owners.keys().eq([MACHINE]))
    };
    cluster.api.await_node(NODE, "has only the Machine's keys", only_the_machine).unwrap();
    agent.stop();
    let mut cleanup = cluster.command_for(&first_binary);
    cleanup.env("KUBECONFIG", &cluster.kubeconfig).args(["cleanup", NODE, "--config=/dev/null"]);
    Ran::from(cleanup.output().unwrap()).ok();
    assert_eq!(keys(&cluster.node(NODE)), restored);
}

#[test]
fn the_first_release_keeps_what_the_ledger_says_of_boots_and_values() {
    let Some(first) = FirstRelease::find().unwrap() else { return };
    let (first_binary, cluster, mut host) = (first.binary().unwrap(), Cluster::new(), Host::new());
    cluster.register(NODE, "{up: ''}", "[{key: t, value: pending, effect: NoSchedule}]");
    cluster.policy(
        "p",
        "{allNodes: true, when: has(node.metadata.labels.up),
          startupTaints: [{key: t, effect: NoSchedule, continuous: true}]}",
    );
    let kubeconfig = cluster.agent_kubeconfig(NODE).unwrap();
    let run_once = |binary: &Path, host: &Host| {
        let command =
            cluster.agent_command_of(binary, &kubeconfig, NODE, &host.config(), &["--once"]);
        assert_eq!(Running(cluster.launch(&mut command.unwrap()).unwrap()).exit_code(), Some(0));
        let node = cluster.node(NODE);
        assert_eq!(problems(&node), [""; 0]);
        (ledger(&node)["owners"]["NodePolicy.nodeward.dev/p"].take(), cluster.writes(NODE))
    };
    run_once(Path::new(NODEWARD), &host);
    host.reboot();
    cluster.set_label(NODE, "up", None);
    let (entry, writes) = run_once(Path::new(NODEWARD), &host);
    assert_eq!(
        json!([entry["bootId"], entry["rebootedFrom"], entry["taintValues"]]),
        json!(["boot-1", "boot-0", {"taint:t:NoSchedule": "pending"}])
    );

    let before = shown(&cluster.node(NODE));
    run_once(&first_binary, &host);
    assert_eq!((shown(&cluster.node(NODE)), cluster.writes(NODE)), (before, writes));
    cluster.set_label(NODE, "up", Some(""));
    let (later, _) = run_once(&first_binary, &host);
    assert_eq!(taints(&cluster.node(NODE)), [""; 0]);
    assert_eq!(later["taintValues"], entry["taintValues"]);
}

#[test]
fn a_status_does_not_disturb_the_first_release() {
    let Some(first) = FirstRelease::find().unwrap() else { return };
    let cluster = Cluster::new();
    cluster.register(NODE, "{}", "[]");
    let (binary, kubeconfig) = (first.binary().unwrap(), cluster.agent_kubeconfig(NODE).unwrap());
    let command = cluster.agent_command_of(&binary, &kubeconfig, NODE, "", &[]);
    let agent = Running(cluster.launch(&mut command.unwrap()).unwrap());
    let _publisher = cluster.publish("");
    for (n, value) in ["one", "two"].into_iter().enumerate() {
        cluster.policy("p", &format!("{{allNodes: true, labels: {{k: {value}}}}}"));
        cluster.await_condition("p", "Ready", "Followed");
        assert_eq!((label(&cluster.node(NODE), "k"), cluster.writes(NODE)), (Some(value), n + 1));
    }
    assert_eq!(agent.times_said("WARN"), 0);
}
