//! The first release and the working tree take turns on one Node, each installed by its own chart.
//!
//! What both releases can do is a row in [`FEATURES`]. What the first cannot is a row in
//! [`ADDITIONS`]. `tests/devices` has the wipe record.

mod features;
mod mixed_fleet;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use testbed::{Api, CHART, FirstRelease, Helm};

use self::features::{ADDITIONS, Addition, FEATURES, Feature};
use crate::{inventory::INVENTORIES, resources::await_status_grant, support::*};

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
        cluster.spawn_binary(&self.binary, credentials, node, &self.config, flags)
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
        let mut agent =
            cluster.spawn_binary(binary, &kubeconfig, NODE, &host.config(), &["--once"]);
        assert_eq!(agent.exit_code(), Some(0));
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
    let agent = cluster.spawn_binary(&binary, &kubeconfig, NODE, "", &[]);
    let _publisher = cluster.publish("");
    for (n, value) in ["one", "two"].into_iter().enumerate() {
        cluster.policy("p", &format!("{{allNodes: true, labels: {{k: {value}}}}}"));
        cluster.await_condition("p", "Ready", "Followed");
        assert_eq!((label(&cluster.node(NODE), "k"), cluster.writes(NODE)), (Some(value), n + 1));
    }
    assert_eq!(agent.times_said("WARN"), 0);
}
