//! What `plan`, `facts` and `status` make of inventories.

use std::process::Stdio;

use super::*;

/// The inventory of `gpu` is the fixture, and that of `plain` has no GPU and the default guard.
/// `none` has no inventory, and `reborn` has that of an earlier Node.
fn fleet() -> Cluster {
    let cluster = Cluster::new();
    cluster.install_inventories();
    for name in ["gpu", "plain", "none", "reborn"] {
        cluster.register(name, &format!("{{name: {name}}}"), "[]");
        let mut inventory = inventory_of(&cluster.node(name));
        match name {
            "none" => continue,
            "reborn" => inventory["metadata"]["ownerReferences"][0]["uid"] = json!("earlier"),
            "plain" => {
                inventory["spec"]["host"]["pci"] = json!([]);
                inventory["spec"]["agent"]["guard"] = json!({});
            }
            _ => {}
        }
        cluster.api.create(&inventory).unwrap();
    }
    cluster
}

const HAS_GPU: &str = "host.pci.exists(d,d.vendor=='10de')";

#[test]
fn a_dry_run_is_previewed_with_each_nodes_own_facts_and_guard_also_from_a_dump() {
    let cluster = fleet();
    cluster.policy(
        "gpu",
        &format!("{{allNodes: true, dryRun: true, when: \"{HAS_GPU}\", labels: {{gpu: 'yes'}}}}"),
    );
    cluster.policy("evict", "{allNodes: true, dryRun: true, when: 'has(host.local.rack)', taints: [{key: t, effect: NoExecute}]}");
    unconfigured(&cluster, "plan").ok().says("--ignore-dry-run shows what it would do");

    let folder = tempfile::tempdir().unwrap();
    let dump = cluster.kubectl(&["get", "nodes,nodepolicies,nodeinventories", "-o", "yaml"], "");
    write(folder.path(), "dump", &dump.unwrap());
    let saved = format!(" --nodes {}/dump", folder.path().display());
    for source in ["", &saved] {
        let ran = unconfigured(&cluster, &format!("plan --ignore-dry-run -o json{source}"));
        let plan = ran
            .exits(2)
            .says("of none are uncertain: there is no NodeInventory")
            .says("of reborn are uncertain: the NodeInventory is of an earlier Node")
            .json();
        let (groups, problems) = (&plan["groups"], &plan["problems"]);
        assert_eq!(
            json!([groups[0]["nodes"], groups[0]["changes"].as_array().unwrap().len(), groups[1]]),
            json!([["gpu"], 2, null])
        );
        assert_eq!(
            json!([problems[0]["reason"], problems[0]["nodes"]]),
            json!(["KeyGuarded", ["plain"]])
        );
        assert_eq!(plan["summary"]["uncertainNodes"], 2);

        let found = unconfigured(&cluster, &format!("facts --where {HAS_GPU} -o name{source}"));
        assert_eq!(
            found.ok().says("Unknown on none: ").says("Unknown on reborn: ").out,
            "node/gpu\n"
        );
        let one = unconfigured(&cluster, &format!("facts node/gpu{source}")).ok();
        assert_eq!(one.says("host.cpu is unknown").json()["local"], json!({"rack": "r12"}));
    }
    // What is given counts before the inventories' settings, and their facts still count.
    let given = cluster.nodeward("plan --ignore-dry-run").says("KeyGuarded on 2 nodes: gpu, plain");
    given.says("+ label gpu=yes");
    cluster
        .nodeward("facts --all -l name=gpu")
        .ok()
        .says("gpu 0.1.0 CentOS Stream 10 6.12.0 ? ? 64.0Gi ?")
        .says("1 of 1 node.");
    cluster.nodeward("facts none").exits(1).says("`inventory: true`");
    cluster.nodeward("facts absent").exits(1).says("there is no Node/absent");
    cluster.nodeward("facts --where host.os.idd==''").exits(1).says("did you mean 'id'");
}

#[test]
fn a_forged_inventory_costs_no_other_node_its_answer() {
    let cluster = fleet();
    cluster.install("tas").unwrap();
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    let machines = |more: Value| {
        let mut settings = json!({"mode": "enforce", "namespace": "a", "clusterName": "b"});
        settings.as_object_mut().unwrap().extend(more.as_object().cloned().unwrap());
        json!({"agent": {"sources": {"clusterApi": settings}}})
    };
    let folder = tempfile::tempdir().unwrap();
    for (name, spec) in [
        ("huge", json!({"host": {"local": {"a": "x".repeat(1 << 20)}}})),
        ("shapeless", json!({"host": {"pci": deep}})),
        ("hostless", json!({"host": null})),
        ("patterns", machines(json!({"labelPatterns": vec!["(a{1000}){100}"; 1000]}))),
        ("file", machines(json!({"kubeconfig": folder.path().join("never-read")}))),
        ("nameless", machines(json!({"clusterName": null, "kubeconfig": null}))),
        ("refused", json!({"agent": {"sources": {"tas": {"mode": "enforce"}}}})),
    ] {
        cluster.register(name, "{}", "[]");
        // Without one, no Machine is looked for.
        cluster.patch_node(name, json!({"spec": {"providerID": name}}));
        cluster.api.create(&inventory_of(&cluster.node(name))).unwrap();
        cluster.api.patch(&path(name), &json!({"spec": spec})).unwrap();
    }
    cluster
        .policy("gpu", &format!("{{allNodes: true, when: \"{HAS_GPU}\", labels: {{gpu: 'yes'}}}}"));
    cluster.grant_viewer("nodes,nodepolicies,nodeinventories");
    until("the viewer may look", || cluster.nodeward("facts gpu --as viewer").code == Some(0));
    let ran = unconfigured(&cluster, "plan --as viewer")
        .exits(2)
        .says("3 nodes: file, gpu, refused\n + label gpu=yes")
        .says(
            "of hostless, huge, nameless, patterns are uncertain: the NodeInventory cannot be read",
        )
        .says("cannot list TASPolicy objects");
    assert!(!ran.out.contains("never-read"), "{}", ran.out);
}

#[test]
fn a_wait_notices_a_changed_inventory() {
    let cluster = fleet();
    cluster.policy("p", "{nodeSelector: {matchLabels: {name: gpu}}, when: \"host.local.rack == 'r1'\", labels: {a: b}}");
    let (host, config) = host();
    write(host.path(), SITE, "rack=r1");
    cluster.run_once("gpu", &config.to_string());
    cluster.nodeward("explain gpu a").ok().says("Pending: ");

    let mut waiting = cluster.command("status p --wait --timeout 30s");
    let mut waiting = waiting.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // The first line of progress comes after one look at the fleet, and the watches after another.
    std::io::Read::read_exact(waiting.stderr.as_mut().unwrap(), &mut [0]).unwrap();
    let is_watch = |line: &str| {
        line.starts_with("apiserver_longrunning_requests{")
            && line.contains("\"nodeinventories\"")
            && line.contains("verb=\"WATCH\"")
            && !line.ends_with(" 0")
    };
    until("it watches the inventories", || {
        cluster.kubectl(&["get", "--raw", "/metrics"], "").unwrap().lines().any(is_watch)
    });
    cluster.api.patch(&path("gpu"), &json!({"spec": {"host": {"local": {"rack": "r1"}}}})).unwrap();
    Ran::from(waiting.wait_with_output().unwrap()).ok().says("All nodes are current.");
}

#[test]
fn what_an_inventory_lacks_is_unknown_and_what_its_agent_cannot_read_is_a_problem() {
    let node = json!({"kind": "Node", "metadata": {"name": "a", "uid": "u"}});
    let dump = json!({"items": [node, inventory_of(&node)]}).to_string();
    for (expression, words) in [
        ("host.kernel.release", "+ label k=6.12.0"),
        ("host.bootc.staged == null", "+ label k=true"),
        ("'quiet' in host.kernel.cmdline", "only a node's agent can read host.kernel.cmdline"),
        ("size(host.kernel)", "only a node's agent can read host.kernel.cmdline"),
        ("host.cpu.cores", "Problem HostUnreadable"),
        ("host.pci[0].class", "Problem HostUnreadable"),
    ] {
        let policy = policy("p", json!({"allNodes": true, "labelsFrom": {"k": expression}}));
        let files = [("p.json", &*policy.to_string()), ("dump", &dump)];
        // Inventories are not owners, so the dump does not show that there are no others.
        offline("plan p.json --nodes dump", &files)
            .says(words)
            .says("may have owners that no file has");
    }
    let hidden =
        offline("facts --nodes dump --where size(host.kernel.cmdline)>0", &[("dump", &dump)]);
    hidden.ok().says("lacks host.kernel.cmdline").says("0 of 1 node, and 1 unknown.");
}

#[test]
fn a_node_whose_agent_only_observes_does_not_pass_for_current() {
    let cluster = Cluster::new();
    cluster.install_inventories();
    cluster.register("a", "{}", "[]");
    let mut inventory = inventory_of(&cluster.node("a"));
    inventory["spec"]["agent"]["sources"]["policy"]["mode"] = json!("observe");
    cluster.api.create(&inventory).unwrap();
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    unconfigured(&cluster, "status p")
        .exits(2)
        .says("The agent on a does not enforce NodePolicies");
}
