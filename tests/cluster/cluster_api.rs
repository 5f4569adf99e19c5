//! Machines and pools, in this cluster and in a management cluster of their own.

use serde_json::{Value, json};

use crate::support::*;

const UNINITIALIZED: &str = "node.cluster.x-k8s.io/uninitialized";
const ROLE: &str = "node-role.kubernetes.io/worker";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

/// The objects of a cluster with one node. All have the node's name.
struct Objects {
    name: String,
    version: &'static str,
    /// `Test` or `Dev`.
    provider: &'static str,
}

impl Objects {
    fn new(name: &str, version: &'static str, provider: &'static str) -> Self {
        Self { name: name.to_owned(), version, provider }
    }

    fn provider_id(&self) -> String {
        format!("cloud:///{}", self.name)
    }

    fn config(&self, more: &str) -> String {
        let settings =
            format!("mode: enforce, namespace: fleet, clusterName: {}, {more}", self.name);
        format!("sources: {{policy: {{mode: disabled}}, clusterApi: {{{settings}}}}}")
    }

    fn register(&self, cluster: &Cluster) {
        cluster.register(
            &self.name,
            "{}",
            &format!("[{{key: {UNINITIALIZED}, effect: NoSchedule}}]"),
        );
    }

    fn set_provider_id(&self, cluster: &Cluster) {
        cluster.patch_node(&self.name, json!({"spec": {"providerID": self.provider_id()}}));
    }

    fn object(&self, kind: &str, spec: Value) -> Value {
        let metadata = json!({"name": self.name, "namespace": "fleet", "labels": {"cluster.x-k8s.io/cluster-name": self.name}});
        json!({"apiVersion": format!("cluster.x-k8s.io/{}", self.version), "kind": kind, "metadata": metadata, "spec": spec})
    }

    fn cluster(&self) -> Value {
        self.object("Cluster", json!({"paused": false}))
    }

    /// For a `Machine` or a `MachinePool`.
    fn infrastructure(&self, kind: &str) -> Value {
        let version = match (self.provider, kind) {
            ("Test", _) => "v1alpha1",
            (_, "Machine") => self.version,
            _ => "v1beta2",
        };
        let mut object =
            self.object(&format!("{}{kind}", self.provider), json!({"backend": {"docker": {}}}));
        object["apiVersion"] = json!(format!("{INFRASTRUCTURE}/{version}"));
        object
    }

    fn machine_spec(&self, kind: &str) -> Value {
        let target = self.infrastructure(kind);
        let (field, value) = if self.version == "v1beta1" {
            ("apiVersion", &target["apiVersion"])
        } else {
            ("apiGroup", &json!(INFRASTRUCTURE))
        };
        let reference = json!({field: value, "kind": target["kind"], "name": self.name});
        json!({"clusterName": self.name, "bootstrap": {"dataSecretName": "data"}, "infrastructureRef": reference})
    }

    /// As it is before its provider has given it an ID.
    fn machine(&self) -> Value {
        let mut machine = self.object("Machine", self.machine_spec("Machine"));
        machine["metadata"]["labels"][ROLE] = json!("machine");
        machine
    }

    fn provisioned_machine(&self) -> Value {
        let mut machine = self.machine();
        machine["spec"]["providerID"] = json!(self.provider_id());
        machine
    }

    fn pool(&self) -> Value {
        let template = json!({"metadata": {"labels": {ROLE: "pool"}}, "spec": self.machine_spec("MachinePool")});
        self.object("MachinePool", json!({"clusterName": self.name, "providerIDList": [self.provider_id()], "template": template}))
    }
}

fn management(version: &str) -> Cluster {
    let cluster = Cluster::without_crds();
    cluster.install_cluster_api(version).unwrap();
    cluster.api.namespace("fleet").unwrap();
    cluster
}

#[test]
fn the_uninitialized_taint_never_goes_before_the_labels_in_any_order_of_creation() {
    const ORDERS: usize = 300;
    const AT_ONCE: usize = 12;
    let cluster = management("v1beta2");
    let history = cluster.api.history().unwrap();
    let mut rng = fastrand::Rng::with_seed(8258);

    for first in (0..ORDERS).step_by(AT_ONCE) {
        let mut trials: Vec<_> = (first..first + AT_ONCE)
            .map(|n| {
                // A Machine, a pool with Machines, and a pool without. A step that stands
                // twice makes the object first, and gives it its provider ID later.
                let mut steps: Vec<_> = ["ANNCMMi", "ANNCMMiPW", "ANNCPw"][n % 3].chars().collect();
                rng.shuffle(&mut steps);
                (Objects::new(&format!("n{n}"), "v1beta2", "Test"), steps, None)
            })
            .collect();
        for place in 0..9 {
            for (objects, steps, agent) in &mut trials {
                let Some(step) = steps.get(place) else { continue };
                match (step, steps[..place].contains(step)) {
                    ('A', _) => {
                        *agent = Some(cluster.spawn(&objects.name, &objects.config(""), &[]))
                    }
                    ('N', false) => objects.register(&cluster),
                    ('N', true) => objects.set_provider_id(&cluster),
                    ('C', _) => cluster.apply(&objects.cluster()),
                    ('M', false) => cluster.apply(&objects.machine()),
                    ('M', true) => cluster.apply(&objects.provisioned_machine()),
                    ('i', _) => cluster.apply(&objects.infrastructure("Machine")),
                    ('P', _) => cluster.apply(&objects.pool()),
                    (with_machines, _) => {
                        let mut infrastructure = objects.infrastructure("MachinePool");
                        infrastructure["status"] = json!({"infrastructureMachineKind": if *with_machines == 'W' { "TestMachine" } else { "" }});
                        cluster.apply(&infrastructure);
                    }
                }
            }
        }
        for (Objects { name, .. }, steps, _) in &trials {
            let expected = if steps.contains(&'M') { "machine" } else { "pool" };
            cluster.await_label(name, ROLE, Some(expected));
            let versions = history.of(name).unwrap();
            let states: Vec<_> =
                versions.iter().map(|version| (taints(version), label(version, ROLE))).collect();
            let closed = (vec![UNINITIALIZED], None);
            assert_eq!(
                states,
                [closed.clone(), closed, (vec![], Some(expected))],
                "{name}: {steps:?}"
            );
        }
    }
}

#[test]
fn both_api_versions_work_for_machines_and_pools() {
    for version in ["v1beta2", "v1beta1"] {
        let cluster = management(version);
        let [machine, pool, pooled] =
            ["machine", "pool", "pooled"].map(|name| Objects::new(name, version, "Dev"));
        let mut tainted = machine.provisioned_machine();
        tainted["spec"]["taints"] = yaml(
            "[{key: always, effect: NoSchedule, propagation: Always}, {key: once, value: v, effect: NoSchedule, propagation: OnInitialization}]",
        );
        for object in [
            tainted,
            machine.infrastructure("Machine"),
            pool.pool(),
            pool.infrastructure("MachinePool"),
            pooled.pool(),
            pooled.infrastructure("MachinePool"),
            pooled.infrastructure("Machine"),
        ] {
            cluster.apply(&object);
        }
        cluster.set_status(
            &pooled.infrastructure("MachinePool"),
            json!({"infrastructureMachineKind": "DevMachine"}),
        );
        let [_machine, _pool, mut waiting] = [&machine, &pool, &pooled].map(|objects| {
            cluster.apply(&objects.cluster());
            objects.register(&cluster);
            objects.set_provider_id(&cluster);
            cluster.run(&objects.name, &objects.config(""))
        });

        assert_eq!(
            taints(&cluster.await_label("machine", ROLE, Some("machine"))),
            ["always", "once"]
        );
        cluster.patch_node("machine", json!({"spec": {"taints": null}}));
        cluster.await_taints("machine", &["always"]);
        assert_eq!(taints(&cluster.await_label("pool", ROLE, Some("pool"))), [""; 0]);
        waiting.says("no Machine of cluster pooled has the provider ID cloud:///pooled");
        assert_eq!(cluster.writes("pooled"), 0);
        cluster.apply(&pooled.provisioned_machine());
        assert_eq!(taints(&cluster.await_label("pooled", ROLE, Some("machine"))), [""; 0]);
    }
}

#[test]
fn a_management_cluster_is_followed_and_its_faults_change_nothing() {
    let (workload, management) = (Cluster::without_crds(), management("v1beta2"));
    let objects = Objects::new("a", "v1beta2", "Test");
    let (machine, infrastructure) =
        (objects.provisioned_machine(), objects.infrastructure("Machine"));
    let relabel =
        |role: &str| management.patch(&machine, json!({"metadata": {"labels": {ROLE: role}}}));
    [&objects.cluster(), &machine, &infrastructure]
        .into_iter()
        .for_each(|object| management.apply(object));
    objects.register(&workload);
    objects.set_provider_id(&workload);
    let config = objects
        .config(&format!("kubeconfig: '{}'", management.agent_kubeconfig("a").unwrap().display()));

    workload
        .spawn("a", &objects.config("kubeconfig: /absent"), &[])
        .says("cannot use the kubeconfig /absent");
    management.revoke("list", "cluster.x-k8s.io", "machines");
    let mut agent = workload.spawn("a", &config, &[]);
    agent.says("Grant the agent that permission");
    assert_eq!(workload.writes("a"), 0);
    management.grant_agents().unwrap();
    assert_eq!(taints(&workload.await_label("a", ROLE, Some("machine"))), [""; 0]);

    management.set_status(&infrastructure, json!({"interruptible": true}));
    workload.await_label("a", "cluster.x-k8s.io/interruptible", Some(""));

    // A restart goes straight to the Machine, and watches nothing but single objects.
    agent.stop();
    let earlier = management.requests("a").unwrap().len();
    let mut agent = workload.run("a", &config);
    for request in management
        .requests("a")
        .unwrap()
        .split_off(earlier)
        .iter()
        .filter(|r| !r.resource.is_empty())
    {
        assert_eq!((&*request.name, request.is_write()), ("a", false), "{request:?}");
    }

    management.patch(&objects.cluster(), json!({"spec": {"paused": true}}));
    agent.says("Machine/fleet/a or its Cluster is paused");
    relabel("while-paused");
    relabel("resumed");
    management.kill_apiserver();
    agent.says("Check the API server");
    management.start_apiserver().unwrap();
    management.patch(&objects.cluster(), json!({"spec": {"paused": false}}));
    workload.await_label("a", ROLE, Some("resumed"));
    assert_eq!((workload.writes("a"), agent.times_said("Check the API server and")), (3, 1));

    let labelled = keys(&workload.node("a"));
    management.delete(&machine);
    agent.says("no Machine of cluster a has the provider ID");
    assert_eq!(keys(&workload.node("a")), labelled);
    assert!(workload.requests("a").unwrap().iter().all(|request| request.resource == "nodes"));
}
