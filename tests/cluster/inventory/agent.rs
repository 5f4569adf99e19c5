//! The agent keeps its own NodeInventory current.

use testbed::{free_port, http_get, sample};

use super::*;

/// Whether `later` has all of `earlier`, with perhaps more fields, and more items at a list's end.
fn includes(later: &Value, earlier: &Value) -> bool {
    match earlier {
        Value::Object(fields) => fields.iter().all(|(name, it)| includes(&later[name], it)),
        Value::Array(items) => items.iter().enumerate().all(|(n, it)| includes(&later[n], it)),
        _ => later == earlier,
    }
}

#[test]
fn an_inventory_follows_its_host_and_its_node_and_disturbs_no_pass() {
    let (cluster, (host, mut config), port) = (Cluster::new(), host(), free_port());
    config["listen"] = json!(format!("127.0.0.1:{port}"));
    cluster.register("a", "{}", "[]");
    let mut agent = cluster.run("a", &config.to_string());
    agent.says("no CRD for NodeInventory/a");
    let passes = sample(port, "passes_total").unwrap().unwrap();
    cluster.install_inventories();
    let first = cluster.await_inventory("a", |_| true);
    let sample_of_a = inventory_of(&cluster.node("a"));
    for field in ["/metadata/ownerReferences", "/spec/incomplete"] {
        assert_eq!(first.pointer(field), sample_of_a.pointer(field), "{field}");
    }
    // The fixture is the first release's, which knew fewer parts and fields.
    assert!(includes(&first["spec"]["host"], &sample_of_a["spec"]["host"]), "{first}");
    assert!(includes(&first["spec"]["unreadable"], &sample_of_a["spec"]["unreadable"]), "{first}");

    let later = json!({"later": 1, "host": {"tpm": 2}, "agent": {"later": 3}});
    cluster.api.patch(&path("a"), &json!({"spec": later})).unwrap();
    cluster.api.patch(&path("a"), &json!({"spec": {"host": {"os": {"id": "edited"}}}})).unwrap();
    let spec =
        &cluster.await_inventory("a", |it| it["spec"]["host"]["os"]["id"] == "centos")["spec"];
    assert_eq!([&spec["later"], &spec["host"]["tpm"], &spec["agent"]["later"]], [1, 2, 3]);

    cluster.api.delete(&path("a")).unwrap();
    cluster.await_inventory("a", |_| true);
    write(host.path(), SITE, "rack=r13\nno fact");
    let changed = cluster.await_inventory("a", |it| it["spec"]["host"]["local"]["rack"] == "r13");
    assert_eq!(changed["spec"]["incomplete"], json!(["pci", "local"]));

    assert_eq!(sample(port, "passes_total").unwrap(), Some(passes));
    assert_eq!(http_get(port, "/readyz").unwrap().0, 200);
    assert!(
        !http_get(port, "/metrics").unwrap().1.contains("problems_total{"),
        "{}",
        agent.0.log()
    );
    assert_eq!(cluster.writes("a"), 0);

    cluster.api.delete("/api/v1/nodes/a").unwrap();
    cluster.register("a", "{}", "[]");
    let uid = cluster.node("a")["metadata"]["uid"].take();
    cluster.await_inventory("a", |it| it["metadata"]["ownerReferences"][0]["uid"] == uid);
    let requests = cluster.requests("a").unwrap();
    let mut reads = requests.iter().filter(|it| it.resource == "nodeinventories" && !it.is_write());
    assert!(reads.all(|it| it.name == "a"));
}

#[test]
fn a_restart_a_dry_run_and_once_write_nothing_and_no_secret_is_published() {
    let (cluster, (_host, mut config)) = (Cluster::new(), host());
    cluster.install_inventories();
    config["metrics"] = json!({"url": "http://127.0.0.1/hunter2?token=hunter2"});
    config["sources"] = json!({"clusterApi": {"kubeconfig": "/hunter2/kubeconfig"}});
    let config = config.to_string();
    for node in ["restarted", "dry", "once", "off", "witness"] {
        cluster.register(node, "{}", "[]");
    }
    let agent = cluster.run("restarted", &config);
    let published = cluster.await_inventory("restarted", |_| true);
    assert!(!published.to_string().contains("hunter2"), "{published}");
    agent.stop();

    let mut dry = cluster.spawn("dry", &config, &["--dry-run"]);
    dry.says("and its owners.");
    let _others = [cluster.run("restarted", &config), cluster.run("off", "")];
    cluster.run_once("once", &config);
    // Two writes of an agent that started later take about as long as the others' first could.
    let _witness = cluster.run("witness", &config);
    for _ in 0..2 {
        cluster.await_inventory("witness", |_| true);
        cluster.api.delete(&path("witness")).unwrap();
    }
    let writes = ["restarted", "dry", "once", "off"].map(|node| cluster.inventory_writes(node));
    assert_eq!(writes, [1, 0, 0, 0]);
}

#[test]
fn an_agent_that_may_not_publish_says_so_and_goes_on() {
    let (cluster, (_host, config)) = (Cluster::new(), host());
    cluster.install_inventories();
    cluster.revoke("create", "nodeward.dev", "nodeinventories");
    cluster.register("a", "{}", "[]");
    let mut agent = cluster.run("a", &config.to_string());
    agent.says("Cannot publish NodeInventory/a");
    cluster.policy("p", "{allNodes: true, labels: {a: b}}");
    cluster.await_label("a", STATE, Some("ok"));
    cluster.grant_agents().unwrap();
    cluster.await_inventory("a", |_| true);
    assert_eq!(agent.times_said("Cannot publish"), 1);
}
