//! What the pods, the systemd hosts and the publisher are granted.

use std::collections::BTreeSet;

use super::*;

const TAKES_SLOTS: &[&str] = &["list leases", "watch leases", "create leases", "delete leases"];

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    list(value).iter().map(|item| item.as_str().unwrap())
}

/// What the subject of this name may do, as `VERB RESOURCE`. CRDs, which go by name, are left out.
fn grants(objects: &[Value], subject: &str) -> BTreeSet<String> {
    let mut grants = BTreeSet::new();
    for binding in objects {
        if !list(&binding["subjects"]).iter().any(|bound| bound["name"] == subject) {
            continue;
        }
        let [kind, name] =
            ["kind", "name"].map(|field| binding["roleRef"][field].as_str().unwrap());
        for rule in list(&find(objects, kind, name).unwrap()["rules"]) {
            for resource in texts(&rule["resources"]).filter(|_| rule["resourceNames"].is_null()) {
                let resource =
                    if resource == "*" { rule["apiGroups"][0].as_str().unwrap() } else { resource };
                grants.extend(texts(&rule["verbs"]).map(|verb| format!("{verb} {resource}")));
            }
        }
    }
    grants
}

/// List and watch on the resources in `read`, and the grants in `more`.
fn expected(read: &str, more: &[&str]) -> BTreeSet<String> {
    let read = read.split_whitespace().flat_map(|r| [format!("list {r}"), format!("watch {r}")]);
    read.chain(more.iter().map(|&grant| grant.to_owned())).collect()
}

#[test]
fn permissions_follow_the_sources() {
    let machines = "clusters machinepools machines infrastructure.cluster.x-k8s.io";
    let capi = "{clusterApi: {mode: observe, namespace: a, clusterName: b}}";
    let lvms = ["patch nodes", "get nodes", "get lvmvolumegroups", "patch lvmvolumegroups"];
    for (sources, extra, read, more) in [
        ("{}", "{}", "", &[][..]),
        ("{policy: {mode: enforce}}", "{}", "nodepolicies", &["patch nodes", "patch nodepolicies"]),
        ("{policy: {mode: observe}}", "{}", "nodepolicies", &[]),
        ("{policy: {mode: observe}}", "config: {nodeStatus: true}", "nodepolicies", &[]),
        (
            "{policy: {mode: enforce}}",
            "config: {nodeStatus: true}",
            "nodepolicies",
            &["patch nodes", "patch nodes/status", "patch nodepolicies"],
        ),
        (
            "{}",
            "config: {inventory: true}",
            "nodeinventories",
            &["create nodeinventories", "update nodeinventories"],
        ),
        ("{policy: {mode: observe, pods: true}}", "{}", "nodepolicies pods csinodes", &[]),
        (
            "{policy: {mode: observe}}",
            "policy: {readMetrics: true}",
            "nodepolicies",
            &["get custom.metrics.k8s.io"],
        ),
        ("{bootc: {mode: observe}}", "{}", "bootcnodepools bootcnodes", &[]),
        (
            "{bootc: {mode: enforce}}",
            "{}",
            "bootcnodepools bootcnodes",
            &["patch nodes", "patch bootcnodepools"],
        ),
        ("{tas: {mode: observe}}", "{}", "taspolicies", &["get custom.metrics.k8s.io"]),
        (
            "{tas: {mode: observe}}",
            "config: {metrics: {url: 'http://127.0.0.1'}}",
            "taspolicies",
            &[],
        ),
        ("{nvidia: {mode: observe}}", "{}", "clusterpolicies gpuclusters", &[]),
        (
            "{nvidia: {mode: observe}}",
            "nvidia: {readPods: true}",
            "clusterpolicies gpuclusters pods",
            &[],
        ),
        (capi, "{}", machines, &[]),
        (capi, "clusterApi: {kubeconfigSecret: {name: management}}", "", &[]),
        ("{lvms: {mode: observe}}", "{}", "lvmvolumegroups", &["get nodes"]),
        ("{lvms: {mode: enforce}}", "{}", "lvmvolumegroups", &lvms),
    ] {
        let (mut values, mut sources) = (yaml(extra), yaml(sources));
        if sources["policy"].is_null() {
            sources["policy"] = json!({"mode": "disabled"});
        }
        values["config"]["sources"] = sources;
        let objects = render(&values.to_string()).unwrap();
        let mut expected = expected(&format!("nodes {read}"), more);
        expected.extend(
            TAKES_SLOTS
                .iter()
                .filter(|_| more.contains(&"patch nodepolicies"))
                .map(|&it| it.into()),
        );
        expected.extend(more.contains(&"patch nodes").then(|| "create events".into()));
        assert_eq!(grants(&objects, "nodeward"), expected, "{values}");
    }
}

#[test]
fn systemd_hosts_get_nothing_unless_asked_and_never_a_write_on_nodes() {
    let hosts = |values| {
        let objects = render(values).unwrap();
        ["nodeward:agents", "system:nodes"].map(|group| grants(&objects, group))
    };
    let none = BTreeSet::new;
    assert_eq!(hosts(""), [none(), none()]);
    assert_eq!(
        hosts("systemd: {enrolledHosts: true}"),
        [
            expected(
                "nodes nodepolicies",
                &[&["create events", "patch nodepolicies"], TAKES_SLOTS].concat()
            ),
            none()
        ]
    );
    assert_eq!(hosts("systemd: {unenrolledHosts: true}"), [none(), expected("nodepolicies", &[])]);
    let with_pods = "{systemd: {enrolledHosts: true, unenrolledHosts: true},
        config: {sources: {policy: {pods: true}}}}";
    assert_eq!(hosts(with_pods).map(|grants| grants.contains("watch csinodes")), [true, false]);

    let objects = render("daemonSet: {enabled: false}").unwrap();
    assert!(find(&objects, "DaemonSet", "nodeward").is_none());
    assert_eq!(grants(&objects, "nodeward"), none());
}

#[test]
fn the_publisher_writes_only_statuses_and_events_and_is_not_taken_for_an_agent() {
    assert!(render("").unwrap().iter().all(|it| it["metadata"]["name"] != "nodeward-publisher"));
    let objects = render(
        "{publisher: {enabled: true}, daemonSet: {enabled: false}, monitoring: {podMonitor: {enabled: true}},
          config: {sources: {policy: {pods: true}, bootc: {mode: enforce}}}}",
    )
    .unwrap();
    assert_eq!(
        grants(&objects, "nodeward-publisher"),
        expected(
            "nodes csinodes leases nodepolicies bootcnodepools bootcnodes",
            &["patch nodepolicies/status", "create events"]
        )
    );
    assert!(find(&objects, "ConfigMap", "nodeward").is_some());
    let pod = &find(&objects, "Deployment", "nodeward-publisher").unwrap()["spec"]["template"];
    let monitor = &find(&objects, "PodMonitor", "nodeward-publisher").unwrap()["spec"];
    for labels in [&pod["metadata"]["labels"], &monitor["selector"]["matchLabels"]] {
        assert_eq!(labels["app.kubernetes.io/name"], "nodeward-publisher");
    }
}
