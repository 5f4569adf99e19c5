//! The agents' pods: their mounts, privilege, port and quota.

use super::*;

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
fn the_chart_mounts_each_folder_for_checks_once_and_only_while_they_are_on() {
    let mounts = |is_on: bool, paths: &str| {
        let values = format!(
            "{{config: {{sources: {{policy: {{checks: {is_on}}}}}}}, facts: {{enabled: true}}, checks: {{hostPaths: {paths}}}}}"
        );
        let set = render(&values)?.into_iter().find(|it| it["kind"] == "DaemonSet").unwrap();
        let all =
            set["spec"]["template"]["spec"]["containers"][0]["volumeMounts"].as_array().unwrap();
        let own = all.iter().filter(|it| it["name"].as_str().unwrap().starts_with("check-"));
        anyhow::Ok(Value::from_iter(own.map(|it| json!([it["mountPath"], it["readOnly"]]))))
    };
    assert_eq!(mounts(true, "[/sys, /run]").unwrap(), json!([["/host/run", true]]));
    assert_eq!(mounts(false, "[/run]").unwrap(), json!([]));
    for refused in ["[/]", "[/etc]", "[/run/..]", "[run]"] {
        assert!(mounts(true, refused).is_err(), "{refused}");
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
