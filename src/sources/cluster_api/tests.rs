use serde_json::{Value, json};

use super::*;
use crate::sources::fixture::{Fixture, object, reasons, terminating, with, yaml};

const PENDING: &str = "taint node.cluster.x-k8s.io/uninitialized=\"\":NoSchedule";
const WORKER: &str = "label node-role.kubernetes.io/worker=\"\"";

fn node(settings: &str) -> Fixture<ClusterApi> {
    let source =
        serde_json::from_value(yaml(&format!("{{namespace: ns, clusterName: c, {settings}}}")))
            .unwrap();
    let node = format!(
        "{{metadata: {{}}, spec: {{providerID: 'cloud:///i-1', taints: [{{key: {UNINITIALIZED}, effect: NoSchedule}}]}}}}"
    );
    Fixture::new(source, &node)
}

fn member(kind: &str, name: &str, spec: &str) -> Value {
    let object = with(object(kind, name, spec), "metadata/namespace", "ns");
    with(
        object,
        "metadata/labels",
        "{cluster.x-k8s.io/cluster-name: c, node-role.kubernetes.io/worker: ''}",
    )
}

fn machine() -> Value {
    member(
        "Machine",
        "m",
        "{providerID: 'cloud:///i-1', infrastructureRef: {apiGroup: example.com, kind: Vm, name: vm}}",
    )
}

fn pool() -> Value {
    let template = "{metadata: {labels: {node-role.kubernetes.io/pooled: '', other: x}},
        spec: {infrastructureRef: {apiVersion: example.com/v1, kind: Group, name: group}}}";
    member(
        "MachinePool",
        "pool",
        &format!("{{providerIDList: ['cloud:///i-0', 'cloud:///i-1'], template: {template}}}"),
    )
}

/// With the Cluster and the infrastructure objects, unless `objects` has one of that kind.
fn all(objects: &[Value]) -> Vec<Value> {
    let rest =
        [member("Cluster", "c", "{}"), member("Vm", "vm", "{}"), member("Group", "group", "{}")];
    let rest = rest
        .into_iter()
        .filter(|usual| objects.iter().all(|object| object["kind"] != usual["kind"]));
    objects.iter().cloned().chain(rest).collect()
}

fn has(fixture: &Fixture<ClusterApi>, key: &str) -> bool {
    fixture.keys().iter().any(|found| found == key)
}

fn names(inputs: &BTreeSet<Input>) -> Vec<String> {
    inputs.iter().map(ToString::to_string).collect()
}

#[test]
fn a_machine_gives_its_keys_and_lifts_the_taints() {
    let mut machine = with(
        machine(),
        "metadata/ownerReferences",
        "[{kind: Other, name: o}, {kind: MachineSet, name: set, controller: true}]",
    );
    for label in [
        "node-role.kubernetes.io/worker",
        "a.node-role.kubernetes.io/no",
        "a.node-restriction.kubernetes.io/yes",
        "node.cluster.x-k8s.io",
        "anode.cluster.x-k8s.io/no",
        "example.com/my-team-a",
        "example.com/no",
    ] {
        machine["metadata"]["labels"][label] = json!("");
    }
    machine["metadata"]["annotations"] = yaml(
        "{a.node.cluster.x-k8s.io/yes: v, node-role.kubernetes.io/no: v, cluster.x-k8s.io/machine: forged,
          cluster.x-k8s.io/labels-from-machine: v, cluster.x-k8s.io/more: v}",
    );
    let mut fixture = node(
        "labelPatterns: [team], annotationPatterns: ['^cluster\\.'], startupTaints: ['mine:NoExecute']",
    );
    fixture
        .config
        .guard
        .allow
        .push("*node-restriction.kubernetes.io/*".to_owned().try_into().unwrap());
    fixture.write(Key::taint("mine", Effect::NoExecute), Some(""));
    fixture.write(Key::label("node-role.kubernetes.io/worker"), Some("theirs"));
    let plan = fixture
        .pass(&all(&[machine, with(member("Vm", "vm", "{}"), "status/interruptible", "true")]));
    assert_eq!(
        fixture.keys(),
        [
            "label a.node-restriction.kubernetes.io/yes=\"\"",
            "label cluster.x-k8s.io/interruptible=\"\"",
            "label example.com/my-team-a=\"\"",
            WORKER,
            "label node.cluster.x-k8s.io=\"\"",
            "annotation a.node.cluster.x-k8s.io/yes=v",
            "annotation cluster.x-k8s.io/cluster-name=c",
            "annotation cluster.x-k8s.io/cluster-namespace=ns",
            "annotation cluster.x-k8s.io/machine=m",
            "annotation cluster.x-k8s.io/more=v",
            "annotation cluster.x-k8s.io/owner-kind=MachineSet",
            "annotation cluster.x-k8s.io/owner-name=set",
        ]
    );
    assert_eq!(reasons(&plan), [""; 0]);

    fixture.pass(&all(&[self::machine()]));
    assert_eq!(fixture.keys().len(), 4, "what the Machine drops goes");
}

#[test]
fn a_pool_owns_the_node_only_if_it_has_no_machines() {
    let mut fixture = node("");
    let with_machines =
        with(member("Group", "group", "{}"), "status/infrastructureMachineKind", "Vm");
    assert_eq!(reasons(&fixture.pass(&all(&[pool(), with_machines.clone()]))), ["NoMachine"]);
    fixture.unreadable.push("Group");
    fixture.pass(&all(&[pool()]));
    assert_eq!(fixture.keys(), [PENDING]);

    fixture.unreadable.clear();
    fixture.pass(&all(&[pool()]));
    assert_eq!(
        fixture.keys(),
        [
            "label node-role.kubernetes.io/pooled=\"\"",
            "annotation cluster.x-k8s.io/cluster-name=c",
            "annotation cluster.x-k8s.io/cluster-namespace=ns",
            "annotation cluster.x-k8s.io/owner-kind=MachinePool",
            "annotation cluster.x-k8s.io/owner-name=pool",
        ]
    );

    fixture.pass(&all(&[pool(), with_machines, machine()]));
    assert_eq!(fixture.keys()[0], WORKER);
}

#[test]
fn it_ends_up_watching_one_owner_and_a_restart_goes_straight_to_it() {
    for (owner, watched) in [
        (machine(), ["Cluster/c", "Machine/m", "Vm/vm"]),
        (pool(), ["Cluster/c", "MachinePool/pool", "Group/group"]),
    ] {
        let mut fixture = node("");
        let objects = all(&[owner]);
        fixture.pass(&objects);
        fixture.carry_on(&objects);
        assert_eq!(names(&fixture.inputs), watched);
        assert!(fixture.pass(&objects).edits.is_empty());
        assert_eq!(names(&fixture.asked), watched);
    }
}

#[test]
fn a_wrong_note_on_the_node_is_not_believed() {
    for noted in ["other", "absent", "a,b=c"] {
        let mut fixture = node("");
        fixture.write(Key::annotation(&upstream("machine")), Some(noted));
        let other =
            with(with(machine(), "metadata/name", "other"), "spec/providerID", "cloud:///i-10");
        fixture.pass(&all(&[other, machine()]));
        assert!(has(&fixture, "annotation cluster.x-k8s.io/machine=m"), "{noted}");
    }
}

#[test]
fn without_a_live_readable_owner_nothing_changes() {
    let paused = |owner| with(owner, "metadata/annotations", "{cluster.x-k8s.io/paused: 'false'}");
    let elsewhere = |path, value| all(&[with(machine(), path, value)]);
    for (objects, unreadable, reason) in [
        (all(&[]), "", "NoMachine"),
        (elsewhere("spec/providerID", "CLOUD:///i-1"), "", "NoMachine"),
        (elsewhere("metadata/namespace", "other"), "", "NoMachine"),
        (all(&[paused(machine())]), "", "OwnerPaused"),
        (all(&[paused(pool()), paused(machine())]), "", "OwnerPaused"),
        (vec![machine(), member("Vm", "vm", "{}")], "", "NoCluster"),
        (all(&[machine(), member("Cluster", "c", "{paused: true}")]), "", "OwnerPaused"),
        (all(&[terminating(machine())]), "", ""),
        (all(&[pool()]), "Machine", ""),
        (all(&[machine()]), "Machine", ""),
        (all(&[machine()]), "Cluster", ""),
        (all(&[machine()]), "Vm", ""),
        (elsewhere("spec/infrastructureRef/name", "absent"), "", "NoInfrastructure"),
        (elsewhere("spec/infrastructureRef/apiGroup", "../api"), "", "InvalidOwner"),
        (elsewhere("spec/taints", "1"), "", "InvalidOwner"),
    ] {
        let (mut fresh, mut labelled) = (node(""), node(""));
        labelled.pass(&all(&[machine()]));
        for fixture in [&mut fresh, &mut labelled] {
            fixture.unreadable.push(unreadable);
            let plan = fixture.pass(&objects);
            assert_eq!((plan.edits.len(), &*reasons(&plan).concat()), (0, reason), "{objects:?}");
        }
    }

    let mut fixture = node("");
    fixture.node.provider_id.clear();
    assert!(fixture.pass(&elsewhere("spec/providerID", "''")).edits.is_empty());
    assert_eq!(fixture.asked.len(), 0);
}

#[test]
fn a_paused_terminating_or_vanished_pool_keeps_its_keys_too() {
    let paused = with(pool(), "metadata/annotations", "{cluster.x-k8s.io/paused: ''}");
    for pool in [Some(paused), Some(terminating(pool())), None] {
        let (mut fresh, mut labelled) = (node(""), node(""));
        labelled.pass(&all(&[self::pool()]));
        let changed = pool.map(|pool| with(pool, "spec/template/metadata/labels", "{}"));
        for fixture in [&mut fresh, &mut labelled] {
            assert!(fixture.pass(&all(changed.as_slice())).edits.is_empty());
        }
    }
}

#[test]
fn a_machine_comes_before_a_pool_and_no_pool_inherits_from_it() {
    let mut fixture = node("");
    fixture.pass(&all(&[pool(), machine()]));
    assert_eq!(fixture.keys()[0], WORKER);
    assert!(fixture.pass(&all(&[pool()])).edits.is_empty());
}

#[test]
fn a_broken_watch_does_not_start_the_search_again() {
    let objects = all(&[machine(), member("Cluster", "c", "{paused: true}")]);
    let mut fixture = node("");
    fixture.pass(&objects);
    fixture.unreadable.push("Machine");
    fixture.carry_on(&objects);
    assert_eq!(names(&fixture.asked), ["Cluster/c", "Machine/m"]);
}

#[test]
fn a_guarded_label_counts_once_upstream_has_put_it_there() {
    let zone = "node-restriction.kubernetes.io/zone";
    let mut machine = machine();
    machine["metadata"]["labels"][zone] = json!("a");
    let mut fixture = node("");
    for (found, problems) in
        [(None, &["KeyGuarded"][..]), (Some("b"), &["KeyGuarded"]), (Some("a"), &[])]
    {
        fixture.write(Key::label(zone), found);
        assert_eq!(reasons(&fixture.pass(&all(&[machine.clone()]))), problems);
        assert_eq!(
            (fixture.label(zone), has(&fixture, PENDING), has(&fixture, WORKER)),
            (found, !problems.is_empty(), true)
        );
    }
}

/// The Node's taints after a pass with these on the Machine, written `key:effect:propagation`.
fn taints_after(fixture: &mut Fixture<ClusterApi>, taints: &str) -> String {
    let mut machine = machine();
    let parts = taints.split_whitespace().map(|taint| taint.split(':').collect::<Vec<_>>());
    machine["spec"]["taints"] =
        parts.map(|p| json!({"key": p[0], "effect": p[1], "propagation": p[2]})).collect();
    fixture.pass(&all(&[machine]));
    let on = fixture.node.keys.keys().filter(|key| key.kind().noun() == "taint");
    on.map(Key::name).collect::<Vec<_>>().join(" ")
}

#[test]
fn always_taints_are_claims_and_the_others_are_given_once() {
    let mut fixture = node("");
    let first = format!(
        "a:NoSchedule:Always b:NoSchedule:Always once:NoSchedule:OnInitialization {OUTDATED}:PreferNoSchedule:Always"
    );
    assert_eq!(taints_after(&mut fixture, &first), "a b once");
    for name in ["a", "once"] {
        fixture.write(Key::taint(name, Effect::NoSchedule), None);
    }
    assert_eq!(taints_after(&mut fixture, &first), "a b");
    assert_eq!(
        taints_after(
            &mut fixture,
            "a:NoSchedule:OnInitialization late:NoSchedule:OnInitialization"
        ),
        "a"
    );
    assert_eq!(taints_after(&mut fixture, ""), "a");

    let mut fixture = node("");
    fixture.write(Key::annotation(&upstream("taints-from-machine")), Some(""));
    assert_eq!(taints_after(&mut fixture, &first), "a b");
}

#[test]
fn a_first_taint_that_cannot_be_set_stays_due_and_keeps_the_node_closed() {
    let mut fixture = node("");
    let taints = "once:NoExecute:OnInitialization given:NoSchedule:OnInitialization";
    assert_eq!(taints_after(&mut fixture, taints), format!("given {UNINITIALIZED}"));
    fixture.write(Key::taint("given", Effect::NoSchedule), None);
    assert_eq!(taints_after(&mut fixture, taints), UNINITIALIZED);
    fixture.config.guard.allow_no_execute = true;
    assert_eq!(taints_after(&mut fixture, taints), "once");
}
