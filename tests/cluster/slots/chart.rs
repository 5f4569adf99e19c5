//! Slots with the chart's permissions and admission policy.

use super::*;

#[test]
fn each_identity_takes_slots_that_go_with_its_node_and_can_touch_no_other_lease() {
    let cluster = Cluster::bare();
    let _controllers = cluster.controllers().unwrap();
    let config = cluster.release("systemd: {enrolledHosts: true}");
    cluster.policy("p", &limited("{nodes: 2}"));
    let nodes = ["enrolled", "pod"];
    let files =
        [(Identity::Enrolled, nodes[0]), (Identity::Pod, nodes[1])].map(|(identity, node)| {
            cluster.register(node, "{hot: ''}", "[]");
            cluster.connect(identity, node);
            cluster.credentials(identity, node)
        });
    let agents = [0, 1].map(|n| cluster.spawn_as(&files[n], nodes[n], &config, &[]));
    cluster.await_holders(has_k, 2, 0);

    // The policy must hold also where someone grants too much.
    let subjects = ["--group=nodeward:agents", "--serviceaccount=nodeward:nodeward"];
    let grant = ["create", "clusterrolebinding", "lax", "--clusterrole=cluster-admin"];
    cluster.kubectl(&[&grant[..], &subjects].concat(), "").unwrap();
    let slot_of = |node: &str| {
        cluster.leases().into_iter().find(|it| it["spec"]["holderIdentity"] == node).unwrap()
    };
    for (n, file) in files.iter().enumerate() {
        let (own, theirs) = (slot_of(nodes[n]), slot_of(nodes[1 - n]));
        let api = testbed::Api::connect(file).unwrap();
        until("the grant is in force", || api.get("/api/v1/secrets").is_ok());
        let copy = |lease: &Value, field: &str, value: Value| {
            let mut copy = lease.clone();
            copy["metadata"]["name"] = json!("p-limit-0123456789ab-9");
            copy["metadata"]["resourceVersion"].take();
            copy["metadata"][field] = value;
            copy
        };
        let create = |lease: Value| api.try_create(&lease).err().map(|error| format!("{error:#}"));
        let delete = |lease: &Value, flag: &str| {
            let [name, namespace] =
                ["name", "namespace"].map(|it| lease["metadata"][it].as_str().unwrap());
            let credentials = format!("--kubeconfig={}", file.display());
            let args =
                ["delete", "lease", name, "-n", namespace, "--dry-run=server", flag, &credentials];
            cluster.kubectl(&args, "").err().map(|error| format!("{error:#}"))
        };
        let kubelets = copy(&own, "namespace", json!("kube-node-lease"));
        let mut stored = kubelets.clone();
        stored["metadata"]["name"] = json!(nodes[n]);
        cluster.api.create(&stored).unwrap();
        let mut blocking = own["metadata"]["ownerReferences"].clone();
        blocking[0]["blockOwnerDeletion"] = json!(true);

        assert_eq!(
            (create(copy(&own, "uid", Value::Null)), delete(&own, "--wait=false")),
            (None, None)
        );
        for (why, words) in [
            (create(copy(&theirs, "uid", Value::Null)), "only its own slots"),
            (create(copy(&own, "ownerReferences", json!([]))), "only its own slots"),
            (delete(&theirs, "--wait=false"), "only its own slots"),
            (create(kubelets), "no Lease but a slot"),
            (delete(&stored, "--wait=false"), "no Lease but a slot"),
            (create(copy(&own, "name", json!("leader"))), "no Lease but a slot"),
            (create(copy(&own, "labels", json!({}))), "no Lease but a slot"),
            (create(copy(&own, "finalizers", json!(["a.example/b"]))), "has no finalizer"),
            (create(copy(&own, "ownerReferences", blocking)), "does not block"),
            (delete(&own, "--cascade=orphan"), "only in the background"),
            (
                denial(
                    &api,
                    &testbed::Api::path(&own).unwrap(),
                    json!({"spec": {"leaseTransitions": 1}}),
                ),
                "not change one",
            ),
        ] {
            assert_refused(why, words);
        }
    }

    cluster.set_label(nodes[1], "hot", None);
    cluster.await_holders(has_k, 1, 0);
    drop(agents);
    cluster.api.delete(&node_path(nodes[0])).unwrap();
    cluster.register(nodes[0], "{}", "[]");
    cluster.await_holders(has_k, 0, 0);
}
