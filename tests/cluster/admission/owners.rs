//! What an agent may change on a NodePolicy, a BootcNodePool and an LVMVolumeGroup.

use super::*;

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
