//! The tools that install the chart: Helm 3 and 4, a post-renderer, a parent chart, and kubectl.

use std::{collections::BTreeMap, fs, os::unix::fs::symlink, thread};

use serde_json::{Value, json};
use tempfile::TempDir;
use testbed::{CHART, FirstRelease};

use crate::support::*;

const DAEMONSET: &str = "/apis/apps/v1/namespaces/nodeward/daemonsets/nodeward";

/// A folder with the manual's example of this file, and the chart beside it.
fn example(file: &str) -> TempDir {
    let blocks = blocks_in(include_str!("../../docs/guides/daemonset.md"), "yml");
    let text = blocks.iter().find(|block| block.starts_with(&format!("# site/{file}\n"))).unwrap();
    let folder = tempfile::tempdir().unwrap();
    symlink(CHART, folder.path().join("daemonset")).unwrap();
    fs::create_dir(folder.path().join("site")).unwrap();
    fs::write(folder.path().join("site").join(file), text).unwrap();
    folder
}

/// Replays the roles, policies and bindings through `install_and_uninstall`. etcd counts versions
/// across kinds, so they give the order.
fn assert_no_write_is_unguarded(cluster: &Cluster, way: &str, install_and_uninstall: impl Fn()) {
    let since = cluster.api.get("/api/v1/nodes").unwrap()["metadata"]["resourceVersion"].take();
    let query = format!("watch=true&timeoutSeconds=1&resourceVersion={}", since.as_str().unwrap());
    install_and_uninstall();
    let kinds = [
        "rbac.authorization.k8s.io/v1/clusterroles",
        "rbac.authorization.k8s.io/v1/clusterrolebindings",
        "admissionregistration.k8s.io/v1/validatingadmissionpolicies",
        "admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
    ];
    let watch = |kind| cluster.kubectl(&["get", "--raw", &format!("/apis/{kind}?{query}")], "");
    let events = thread::scope(|scope| {
        kinds.map(|kind| scope.spawn(move || watch(kind))).map(|watch| watch.join().unwrap())
    });
    let mut steps = BTreeMap::new();
    for (kind, events) in kinds.into_iter().zip(events) {
        for line in events.unwrap().lines() {
            let event: Value = serde_json::from_str(line).unwrap();
            let field = |name| event["object"]["metadata"][name].as_str().unwrap().to_owned();
            let version: u64 = field("resourceVersion").parse().unwrap();
            let binds_no_one = kind == kinds[1] && event["object"]["subjects"].is_null();
            let counts = event["type"] != "DELETED" && !binds_no_one;
            steps.insert(version, ((kind, field("name")), counts));
        }
    }
    let (mut exists, mut grants) = (BTreeMap::new(), 0);
    for (object, there) in steps.values() {
        exists.insert(object, *there);
        let count = |wanted: &dyn Fn(&str, &str) -> bool| {
            exists.iter().filter(|&(&(kind, name), &there)| there && wanted(kind, name)).count()
        };
        for role in ["nodeward-write-nodes", "nodeward-write-owners"] {
            if count(&|_, name| name == role) == 2 {
                grants += 1;
                assert_eq!(
                    count(&|kind, _| kind.starts_with("admission")),
                    10,
                    "{way}: {steps:#?}"
                );
            }
        }
    }
    assert!(grants > 0 && exists.values().all(|there| !there), "{way}: {steps:#?}");
}

#[test]
fn write_permissions_come_after_the_admission_policies_and_go_before_them() {
    let cluster = Cluster::bare();
    for (major, post_rendered, releases) in [
        (3, false, &[""][..]),
        (3, true, &[""]),
        (4, false, &[""]),
        // This one sorts the bindings first, so the manual has it bind no one at first.
        (4, true, &["daemonSet: {enabled: false}", "daemonSet: {enabled: true}"]),
    ] {
        let helm = cluster.helm_of(major).unwrap();
        let helm = if post_rendered { helm.post_rendered().unwrap() } else { helm };
        assert_no_write_is_unguarded(&cluster, &format!("Helm {major}, {post_rendered}"), || {
            releases.iter().for_each(|values| helm.release(CHART, &[], values).unwrap());
            helm.run(&["uninstall", "nodeward"], "").unwrap();
        });
    }

    let _controllers = cluster.controllers().unwrap();
    let overlay = example("kustomization.yaml");
    let site = overlay.path().join("site");
    for (flag, path, image) in [
        ("-f", &*format!("{CHART}/install.yaml"), "localhost/nodeward"),
        ("-k", CHART, "localhost/nodeward"),
        ("-k", site.to_str().unwrap(), "registry.example.com/nodeward"),
    ] {
        for name in ["nodeward", "nodeward-slots"] {
            until("no namespace is still going", || {
                let namespace = cluster.api.find(&format!("/api/v1/namespaces/{name}")).unwrap();
                namespace.is_none_or(|it| it["metadata"]["deletionTimestamp"].is_null())
            });
        }
        assert_no_write_is_unguarded(&cluster, path, || {
            cluster.kubectl(&["apply", flag, path], "").unwrap();
            let pod = cluster.api.get(DAEMONSET).unwrap()["spec"]["template"]["spec"].take();
            assert_eq!(
                pod["containers"][0]["image"],
                format!("{image}:{}", env!("CARGO_PKG_VERSION"))
            );
            let but_the_crd = "--selector=app.kubernetes.io/component!=crd";
            cluster.kubectl(&["delete", "--wait=false", flag, path, but_the_crd], "").unwrap();
            cluster.api.get(POLICIES).unwrap();
        });
    }
}

/// The testbed's API server limits the system priority classes as GKE's does. No controller runs
/// here, so the quota never gets a status.
#[test]
fn an_upgrade_from_the_first_release_gets_the_pods_past_gkes_quota_rule() {
    let Some(first) = FirstRelease::find().unwrap() else { return };
    let cluster = Cluster::bare();
    for major in [3, 4] {
        let (helm, namespace) = (cluster.helm_of(major).unwrap(), format!("helm-{major}"));
        helm.release(&first.chart, &[], &format!("namespace: {{name: {namespace}}}")).unwrap();
        let path = format!("/apis/apps/v1/namespaces/{namespace}/daemonsets/nodeward");
        let template = || cluster.api.get(&path).unwrap()["spec"]["template"].take();
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": template()["spec"],
            "metadata": {"name": "agent", "namespace": namespace}});
        let refusal = || cluster.api.try_create(&pod).err().map(|error| format!("{error:#}"));
        until("the pod lacks a quota", || {
            refusal().is_some_and(|why| why.contains("insufficient quota"))
        });

        // This flag keeps the old chart's defaults, which have none of the newer values.
        helm.release(CHART, &["--reuse-values"], "").unwrap();
        until("the pod is admitted", || refusal().is_none());
        let quota = format!("/api/v1/namespaces/{namespace}/resourcequotas/nodeward-priority");
        assert_eq!(cluster.api.get(&quota).unwrap()["spec"]["hard"], Value::Null);
        helm.run(&["uninstall", "nodeward"], "").unwrap();
    }
}

#[test]
fn the_chart_installs_as_a_dependency_and_follows_its_condition_and_tags() {
    let folder = example("Chart.yaml");
    let site = folder.path().join("site");
    // A parent's templates replace those of the same name in its dependencies.
    fs::create_dir(site.join("templates")).unwrap();
    let clashing = ["nodeward.labels", "policy.rule"].map(|name| {
        format!(r#"{{{{ define "{name}" }}}}{{{{ fail "the parent's" }}}}{{{{ end }}}}"#)
    });
    fs::write(site.join("templates/_helpers.tpl"), clashing.concat()).unwrap();
    let site = site.to_str().unwrap();
    testbed::helm(&["dependency", "update", site], "").unwrap();

    let cluster = Cluster::bare();
    let helm = cluster.helm_of(4).unwrap();
    let agents = "/apis/apps/v1/namespaces/kube-system/daemonsets/nodeward";
    for (values, enabled, installed) in [
        ("global: {team: a}", "enabled: true,", true),
        ("", "enabled: false,", false),
        ("tags: {nodes: true}", "", true),
        ("tags: {nodes: false}", "", false),
    ] {
        let values = format!("agents: {{{enabled} policies: {{a: {{allNodes: true}}}}}}\n{values}");
        helm.release(site, &[], &values).expect(&values);
        assert_eq!(cluster.api.find(agents).unwrap().is_some(), installed, "{values}");
        cluster.stored_policy("a");
    }
    assert!(
        render("enabled: false").unwrap_err().to_string().contains("condition: nodeward.enabled")
    );
}
