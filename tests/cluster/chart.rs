//! What the chart renders. These tests need Helm, and no cluster.

use std::{collections::BTreeSet, fs, process::Command};

use serde_json::{Value, json};
use testbed::CHART;

use crate::{release::*, support::*};

const STALE: &str = "is stale; run scripts/render-manifests";

fn find<'a>(objects: &'a [Value], kind: &str, name: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    list(value).iter().map(|item| item.as_str().unwrap())
}

fn template(values: &str) -> Value {
    find(&render(values).unwrap(), "DaemonSet", "nodeward").unwrap()["spec"]["template"].clone()
}

/// As `HOST:POD`, with `:ro` if it is read-only.
fn host_mounts(pod: &Value) -> Vec<String> {
    let describe = |mount: &Value| {
        let volume = list(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"]);
        let host = volume.unwrap()["hostPath"]["path"].as_str()?;
        let mode = if mount["readOnly"] == true { ":ro" } else { "" };
        Some(format!("{host}:{}{mode}", mount["mountPath"].as_str().unwrap()))
    };
    list(&pod["containers"][0]["volumeMounts"]).iter().filter_map(describe).collect()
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

const TAKES_SLOTS: &[&str] = &["list leases", "watch leases", "create leases", "delete leases"];

/// List and watch on the resources in `read`, and the grants in `more`.
fn expected(read: &str, more: &[&str]) -> BTreeSet<String> {
    let read = read.split_whitespace().flat_map(|r| [format!("list {r}"), format!("watch {r}")]);
    read.chain(more.iter().map(|&grant| grant.to_owned())).collect()
}

#[test]
fn install_yaml_is_what_the_chart_renders() {
    let shipped = objects(&fs::read_to_string(format!("{CHART}/install.yaml")).unwrap());
    assert!(shipped == render("systemd: {enrolledHosts: true}").unwrap(), "install.yaml {STALE}");
}

#[test]
fn the_charts_crd_and_version_are_the_binarys() {
    let printed = Command::new(NODEWARD).args(["crd", "--all"]).output().unwrap().stdout;
    let read = |name| yaml(&fs::read_to_string(format!("{CHART}/files/{name}.yaml")).unwrap());
    let files = ["crd", "inventory-crd"].map(read);
    assert!(objects(str::from_utf8(&printed).unwrap()) == files, "a CRD {STALE}");
    let objects = render("").unwrap();
    let crd = find(&objects, "CustomResourceDefinition", "nodepolicies.nodeward.dev").unwrap();
    assert_eq!(crd["metadata"]["labels"]["app.kubernetes.io/version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn helm_finds_no_fault() {
    let everything =
        "{openshift: {scc: true}, lvms: {deviceAccess: true}, config: {inventory: true, sources: {
        lvms: {mode: enforce}, clusterApi: {mode: enforce, namespace: a, clusterName: b}}}}";
    for values in ["", everything, "policies: {a: {allNodes: true}}", "daemonSet: {enabled: false}"]
    {
        let args = ["lint", "--strict", "--kube-version", "1.32.0", CHART, "-f", "-"];
        testbed::helm(&args, values).expect(values);
    }
}

#[test]
fn values_that_the_templates_would_misread_are_refused() {
    for (values, named) in [
        ("confg: {}", "confg"),
        ("daemonSet: {nodeselector: {}}", "nodeselector"),
        // The agent would take these three, and the permissions would not follow.
        ("config: {sources: {cluster_api: {mode: enforce}}}", "cluster_api"),
        ("config: {sources: {bootc: {mode: Enforce}}}", "mode"),
        ("daemonSet: {env: [{name: NODEWARD_GUARD__ALLOW, value: '*'}]}", "env"),
        ("config: {guard: {allowNoExecute: 'false'}}", "allowNoExecute"),
        ("config: {guard: {deny: [\"a') || ('\"]}}", "deny"),
        ("config: {guard: {deny: [example.com/]}}", "deny"),
        ("config: {nodeName: a}", "nodeName"),
        ("config: {stateDir: /}", "stateDir"),
        ("config: {sources: {clusterApi: {mode: observe}}}", "clusterName"),
        ("enabled: 'false'", "enabled"),
        ("policies: [{name: a}]", "policies"),
        ("policies: {Fast: {allNodes: true}}", "Fast"),
        ("apiServer: {host: 'api.example.com:6443'}", "host"),
    ] {
        let error = render(values).expect_err(values).to_string();
        assert!(error.contains("schema") && error.contains(named), "{values}: {error}");
    }
}

/// The manual lists every setting, so this fails when the agent gains one that the schema lacks.
#[test]
fn every_setting_passes_through_to_the_agent() {
    fn drop_nulls(value: &mut Value) {
        if let Some(map) = value.as_object_mut() {
            map.retain(|_, member| !member.is_null());
            map.values_mut().for_each(drop_nulls);
        }
    }
    let manual = include_str!("../../docs/reference/configuration.md");
    let mut config = yaml(manual.split("```yaml").nth(1).unwrap().split("```").next().unwrap());
    let sources = config["sources"].as_object_mut().unwrap();
    sources.values_mut().for_each(|source| source["mode"] = json!("observe"));
    sources["policy"]["checks"] = json!(true);
    sources["clusterApi"]["namespace"] = json!("a");
    sources["clusterApi"]["clusterName"] = json!("b");
    config["inventory"] = json!(true);
    config["nodeStatus"] = json!(true);
    config["slots"]["namespace"] = json!("c");
    for set_by_the_chart in ["hostRoot", "enrolled"] {
        config[set_by_the_chart] = Value::Null;
    }
    drop_nulls(&mut config);

    let objects = render(&json!({"config": config}).to_string()).unwrap();
    let file = &find(&objects, "ConfigMap", "nodeward").unwrap()["data"]["config.yaml"];
    config["hostRoot"] = json!("/host");
    config["listen"] = json!("127.0.0.1:9712");
    assert_eq!(yaml(file.as_str().unwrap()), config);
}

#[test]
fn the_default_pod_has_no_privilege_and_starts_on_any_node() {
    let pod = &template("")["spec"];
    let container = &pod["containers"][0];
    assert_eq!(
        container["securityContext"],
        yaml(
            "{readOnlyRootFilesystem: true, runAsNonRoot: true, runAsUser: 65532, runAsGroup: 65532,
              allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}"
        )
    );
    assert_eq!(host_mounts(pod), ["/run/systemd/journal:/run/systemd/journal:ro"]);
    assert_eq!(
        json!([pod["hostNetwork"], pod["dnsPolicy"], pod["priorityClassName"], pod["tolerations"]]),
        json!([true, "Default", "system-node-critical", [{"operator": "Exists"}]])
    );
}

#[test]
fn facts_add_only_narrow_read_only_mounts() {
    let values = "{facts: {enabled: true, hostDir: /var/site}, journal: {enabled: false}}";
    let [plain, pod] = ["", values].map(|values| template(values)["spec"].take());
    assert_eq!(
        host_mounts(&pod),
        [
            "/sys:/host/sys:ro",
            "/etc/os-release:/host/etc/os-release:ro",
            "/var/site:/host/etc/nodeward:ro",
            "/run/nodeward:/host/run/nodeward:ro"
        ]
    );
    assert_eq!(pod["containers"][0]["securityContext"], plain["containers"][0]["securityContext"]);
}

#[test]
fn extended_facts_mount_only_folders_that_a_host_has_or_the_kubelet_makes() {
    let features = "/etc/kubernetes/node-feature-discovery/features.d";
    for (values, folders) in [
        ("facts: {extended: true}", &["/boot", "/lib", "/usr", features][..]),
        (
            "facts: {extended: true, kernelDirs: [/usr/lib]}, config: {featuresDir: /var/features}",
            &["/usr/lib", "/var/features"],
        ),
    ] {
        let pod = &template(&format!("{{{values}, journal: {{enabled: false}}}}"))["spec"];
        let paths = ["/sys", "/etc/os-release"].iter().chain(folders);
        assert_eq!(host_mounts(pod), Vec::from_iter(paths.map(|it| format!("{it}:/host{it}:ro"))));
        let volumes = pod["volumes"].as_array().unwrap().iter();
        let made = volumes.filter(|it| it["hostPath"]["type"] == "DirectoryOrCreate");
        assert_eq!(made.count(), folders.len());
    }
}

#[test]
fn mounts_and_privilege_follow_the_sources() {
    let state = "/var/lib/nodeward:/var/lib/nodeward";
    let devices = ["/sys:/host/sys:ro", state, "/dev:/host/dev"];
    for (sources, device_access, mounts, user, privileged) in [
        ("{nvidia: {mode: enforce}}", false, &[][..], 65532, false),
        ("{nvidia: {detect: pci}}", false, &[], 65532, false),
        ("{nvidia: {mode: observe, detect: pci}}", false, &devices[..1], 65532, false),
        ("{lvms: {wipe: {allow: [/dev/sdb]}}}", true, &[], 65532, false),
        ("{lvms: {mode: enforce}}", false, &[state], 0, false),
        ("{lvms: {mode: enforce}}", true, &devices, 0, true),
        ("{lvms: {mode: enforce, wipe: {allow: [/dev/sdb]}}}", false, &devices, 0, true),
    ] {
        let values = format!(
            "{{journal: {{enabled: false}}, openshift: {{scc: true}},
               lvms: {{deviceAccess: {device_access}}}, config: {{sources: {sources}}}}}"
        );
        let objects = render(&values).unwrap();
        let pod = &find(&objects, "DaemonSet", "nodeward").unwrap()["spec"]["template"]["spec"];
        let (container, scc) =
            (&pod["containers"][0], find(&objects, "SecurityContextConstraints", "nodeward"));
        let security = &container["securityContext"];
        assert_eq!(host_mounts(pod), mounts, "{values}");
        assert_eq!(security["runAsUser"], user, "{values}");
        for sign in [
            security["privileged"] == true,
            security["capabilities"]["drop"] != json!(["ALL"]),
            container["image"].as_str().unwrap().ends_with("-wiping"),
            scc.unwrap()["allowPrivilegedContainer"] == true,
        ] {
            assert_eq!(sign, privileged, "{values}");
        }
    }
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
fn the_management_kubeconfig_is_mounted_where_the_configuration_says() {
    let objects = render(
        "{clusterApi: {kubeconfigSecret: {name: management}},
          config: {sources: {clusterApi: {mode: enforce, namespace: a, clusterName: b}}}}",
    )
    .unwrap();
    let file = &find(&objects, "ConfigMap", "nodeward").unwrap()["data"]["config.yaml"];
    let pod = &find(&objects, "DaemonSet", "nodeward").unwrap()["spec"]["template"]["spec"];
    let volume = list(&pod["volumes"]).iter().find(|v| v["secret"]["secretName"] == "management");
    let mounts = list(&pod["containers"][0]["volumeMounts"]);
    let mount = mounts.iter().find(|mount| mount["name"] == volume.unwrap()["name"]).unwrap();
    let parts = [&mount["mountPath"], &volume.unwrap()["secret"]["items"][0]["path"]];
    assert_eq!(
        yaml(file.as_str().unwrap())["sources"]["clusterApi"]["kubeconfig"],
        parts.map(|part| part.as_str().unwrap()).join("/")
    );
}

#[test]
fn only_a_change_that_concerns_the_pods_rolls_them() {
    assert_ne!(template(""), template("config: {guard: {deny: [a]}}"));
    assert_eq!(template(""), template("systemd: {enrolledHosts: true}"));
}

#[test]
fn the_port_is_open_to_the_network_only_when_asked() {
    for (monitoring, listen, has_monitor) in [
        ("{}", Some("127.0.0.1:9712"), false),
        ("{expose: true, port: 1234}", Some(":1234"), false),
        ("{podMonitor: {enabled: true}}", Some(":9712"), true),
        ("{port: 0}", None, false),
    ] {
        let objects = render(&format!("monitoring: {monitoring}")).unwrap();
        let file = &find(&objects, "ConfigMap", "nodeward").unwrap()["data"]["config.yaml"];
        assert_eq!(yaml(file.as_str().unwrap())["listen"].as_str(), listen);
        let container = &template(&format!("monitoring: {monitoring}"))["spec"]["containers"][0];
        for field in ["ports", "livenessProbe", "readinessProbe"] {
            assert_eq!(container[field].is_null(), listen.is_none(), "{monitoring}");
        }
        let scraped = find(&objects, "PodMonitor", "nodeward")
            .map(|monitor| &monitor["spec"]["podMetricsEndpoints"][0]["port"]);
        assert_eq!(scraped, has_monitor.then(|| &container["ports"][0]["name"]));
    }
    let surge = "daemonSet: {updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}";
    assert!(render(surge).unwrap_err().to_string().contains("monitoring.port: 0"));
    render(&format!("{surge}\nmonitoring: {{port: 0}}")).unwrap();
}

#[test]
fn the_quota_is_for_the_pods_own_class_and_only_where_one_is_needed() {
    for (set, class) in [
        ("{}", Some("system-node-critical")),
        ("{priorityClassName: system-cluster-critical}", Some("system-cluster-critical")),
        ("{priorityClassName: high}", None),
        ("{priorityClassName: null}", None),
        ("{priorityQuota: false}", None),
        ("{enabled: false}", None),
    ] {
        let objects = render(&format!("daemonSet: {set}")).unwrap();
        let quota = find(&objects, "ResourceQuota", "nodeward-priority");
        let covered =
            quota.map(|q| q["spec"]["scopeSelector"]["matchExpressions"][0]["values"].clone());
        assert_eq!(covered, class.map(|class| json!([class])), "{set}");
    }
}

/// Argo CD renders with `helm template`, applies by rising wave, and deletes by falling wave.
#[test]
fn argo_cd_is_told_the_order_and_what_to_keep() {
    let objects = render("policies: {a: {allNodes: true}}").unwrap();
    let note = |object: &Value, key: &str| {
        object["metadata"]["annotations"][key].as_str().unwrap_or("").to_owned()
    };
    let wave = |object| note(object, "argocd.argoproj.io/sync-wave").parse().unwrap_or(0);
    let (guards, rest): (Vec<_>, Vec<_>) = objects
        .iter()
        .partition(|o| o["kind"].as_str().unwrap().starts_with("ValidatingAdmission"));
    assert_eq!(guards.len(), 10);
    assert!(guards.into_iter().map(wave).max() < rest.into_iter().map(wave).min());

    // It would run a hook only once every pod is healthy, and delete it at each sync.
    assert!(objects.iter().all(|object| note(object, "helm.sh/hook").is_empty()));
    let crd = find(&objects, "CustomResourceDefinition", "nodepolicies.nodeward.dev").unwrap();
    let slots = find(&objects, "Namespace", "nodeward-slots").unwrap();
    let options = [crd, slots, find(&objects, "NodePolicy", "a").unwrap()]
        .map(|object| note(object, "argocd.argoproj.io/sync-options"));
    assert_eq!(options, ["Delete=false,Prune=false", "Delete=false,Prune=false", "Delete=false"]);
    assert_eq!(note(crd, "kustomize.toolkit.fluxcd.io/prune"), "disabled");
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
