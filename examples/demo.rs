//! Three agents, the publisher and a NodePolicy on a throwaway control plane. `scripts/demo` runs it.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use clap::Parser;
use serde_json::{Value, json};
use testbed::{Agent, ControlPlane, Interrupted};

const POLICY: &str = include_str!("fast-storage.yaml");
const BROKEN: &str =
    "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: broken},
    spec: {allNodes: true, labels: {kubernetes.io/role: storage}}}";
const RUNTIME: &str =
    "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: runtime},
    spec: {allNodes: true, labels: {example.com/runtime: v1}}}";
const BAD_CHANGE: &str = r#"{"spec":{"labels":{"example.com/runtime":"v2"},"rollout":{"atOnce":1,"soak":"5m","healthy":"conditions.RuntimeReady=='True'"}}}"#;
const NODES: [&str; 3] = ["node-a", "node-b", "node-c"];
const STORAGE: &str = "example.com/storage";

/// Shows nodeward at work, on a control plane of its own
#[derive(Parser)]
#[command(bin_name = "scripts/demo", args_override_self = true)]
struct Options {
    /// Keep the cluster up afterwards, and print a kubeconfig for it
    #[arg(long)]
    keep: bool,
    /// The binary to run [default: a debug build]
    #[arg(long, value_name = "FILE")]
    nodeward: PathBuf,
}

struct Demo {
    /// Each with how much of its log has been shown.
    agents: Vec<(&'static str, Agent, usize)>,
    plane: ControlPlane,
}

fn main() -> Result<()> {
    let options = Options::parse();
    testbed::catch_interrupts()?;
    let ended_by_user = |error: &anyhow::Error| {
        error.is::<Interrupted>()
            || error
                .downcast_ref()
                .is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe)
    };
    run(&options).or_else(|error| if ended_by_user(&error) { Ok(()) } else { Err(error) })
}

fn run(options: &Options) -> Result<()> {
    say("Starting etcd, kube-apiserver and three agents on loopback.")?;
    let mut demo = Demo { agents: Vec::new(), plane: ControlPlane::start(&options.nodeward)? };
    let api = demo.plane.api.clone();
    api.apply(&demo.plane.crd()?)?;
    let not_ready = json!([{"key": "example.com/not-ready", "effect": "NoSchedule"}]);
    api.register("node-a", json!({"example.com/pool": "storage"}), not_ready)?;
    let before =
        api.register("node-b", json!({"example.com/pool": "storage", STORAGE: "slow"}), json!([]))?;
    api.register("node-c", json!({"example.com/pool": "compute"}), json!([]))?;
    for node in NODES {
        demo.start(node)?;
    }
    demo.show()?;

    let is_fast = |node: &Value| node["metadata"]["labels"][STORAGE] == "fast";
    let is_clean = |node: &Value| node["metadata"]["annotations"].is_null();
    demo.kubectl("apply -f examples/fast-storage.yaml")?;
    api.await_node("node-a", "is labelled", is_fast)?;
    api.await_node("node-b", "is labelled", is_fast)?;
    demo.show()?;

    demo.kubectl("label node node-a example.com/storage=broken --overwrite")?;
    api.await_node("node-a", "is repaired", is_fast)?;
    demo.show()?;

    say("\nKilling node-b's agent.")?;
    demo.agents.retain(|(node, ..)| *node != "node-b");
    demo.kubectl("delete -f examples/fast-storage.yaml")?;
    api.await_node("node-a", "is clean", is_clean)?;
    demo.show()?;

    say("\nStarting node-b's agent again.")?;
    demo.start("node-b")?;
    let after = api.await_node("node-b", "is clean", is_clean)?;
    ensure!(
        after["metadata"]["labels"] == before["metadata"]["labels"],
        "node-b is not as it began"
    );
    demo.show()?;

    let writes = NODES.iter().map(|node| Ok(format!("{node} {}", demo.plane.node_writes(node)?)));
    say(&format!(
        "\nNode writes in the audit log: {}.",
        writes.collect::<Result<Vec<_>>>()?.join(", ")
    ))?;

    demo.kubectl("apply -f examples/fast-storage.yaml")?;
    demo.nodeward("status --wait")?;
    demo.nodeward("explain node-b")?;

    say("\nStarting the publisher, and applying a policy that asks for a guarded label.")?;
    let _publisher = demo.plane.spawn_publisher(&demo.plane.kubeconfig, "")?;
    api.apply(BROKEN)?;
    demo.kubectl("wait nodepolicy/fast-storage --for=condition=Ready")?;
    demo.kubectl("wait nodepolicy/broken --for=condition=Stalled")?;
    demo.kubectl("get nodepolicies")?;
    demo.kubectl("events --for nodepolicy/broken")?;
    demo.kubectl("delete nodepolicy broken")?;
    demo.bad_change()?;
    demo.plane.nodeward_output(&["status", "--wait"])?;

    if options.keep {
        let nodeward = std::path::absolute(&options.nodeward)?;
        say(&format!(
            "\nThe cluster is up until Ctrl-C, and the agents' logs follow. In another terminal:\n\n  \
             export KUBECONFIG={}\n  export PATH=\"{}:$PATH\"\n  {} edit nodepolicy fast-storage\n",
            demo.plane.kubeconfig.display(),
            nodeward.parent().unwrap_or(&nodeward).display(),
            demo.plane.kubectl_path().display(),
        ))?;
        loop {
            testbed::pause()?;
            demo.show_logs()?;
        }
    }
    Ok(())
}

impl Demo {
    fn start(&mut self, node: &'static str) -> Result<()> {
        self.agents.push((node, self.plane.agent(node, "log: {format: json}")?, 0));
        Ok(())
    }

    /// The demo plays the nodes' health monitor, for which v2 of the runtime does not work.
    fn bad_change(&mut self) -> Result<()> {
        say(
            "\nEvery node gets v1 of a runtime. Then v2, which breaks it, goes out one node at a time.",
        )?;
        let api = self.plane.api.clone();
        let report = |node: &str, conditions: Value| {
            let status = json!({"status": {"conditions": conditions}});
            api.patch(&format!("/api/v1/nodes/{node}/status"), &status).map(drop)
        };
        let is_ready = |status| json!([{"type": "RuntimeReady", "status": status}]);
        let with_version = |version| {
            let nodes = NODES
                .iter()
                .map(|name| Ok((*name, api.node(name)?)))
                .collect::<Result<Vec<_>>>()?;
            let found = nodes
                .into_iter()
                .filter(|(_, node)| node["metadata"]["labels"]["example.com/runtime"] == version);
            anyhow::Ok(Vec::from_iter(found.map(|(name, _)| name)))
        };
        NODES.iter().try_for_each(|node| report(node, is_ready("True")))?;
        api.apply(RUNTIME)?;
        testbed::until("all have v1", || Ok(with_version("v1")? == NODES))?;
        self.show_logs()?;

        self.kubectl(&format!("patch nodepolicy runtime --type merge -p {BAD_CHANGE}"))?;
        testbed::until("one has v2", || Ok(!with_version("v2")?.is_empty()))?;
        report(with_version("v2")?[0], is_ready("False"))?;
        self.show_logs()?;
        self.nodeward(&format!("explain {} example.com/runtime", with_version("v1")?[0]))?;
        let broken = with_version("v2")?.len();
        say(&format!(
            "\nThe bad change is on {broken} of {} nodes, and goes no further.",
            NODES.len()
        ))?;

        self.kubectl(r#"patch nodepolicy runtime --type merge -p {"spec":{"labels":{"example.com/runtime":"v1"}}}"#)?;
        testbed::until("all have v1 again", || Ok(with_version("v1")? == NODES))?;
        self.show_logs()?;
        self.kubectl("delete nodepolicy runtime")?;
        NODES.iter().try_for_each(|node| report(node, Value::Null))
    }

    /// The example is passed on stdin, so that the demo runs from any folder.
    fn kubectl(&self, line: &str) -> Result<()> {
        say(&format!("\n$ kubectl {line}"))?;
        let args: Vec<_> =
            line.split(' ').map(|arg| if arg.ends_with(".yaml") { "-" } else { arg }).collect();
        let input = if args.contains(&"-") { POLICY } else { "" };
        say(self.plane.kubectl(&args, input)?.trim_end())
    }

    fn nodeward(&self, line: &str) -> Result<()> {
        say(&format!("\n$ nodeward {line}"))?;
        say(self.plane.nodeward_output(&Vec::from_iter(line.split(' ')))?.trim_end())
    }

    fn show(&mut self) -> Result<()> {
        let columns = [
            "NAME:.metadata.name",
            r"POOL:.metadata.labels.example\.com/pool",
            r"STORAGE:.metadata.labels.example\.com/storage",
            r"RUNBOOK:.metadata.annotations.example\.com/runbook",
            "TAINTS:.spec.taints[*].key",
            r"STATE:.metadata.labels.nodeward\.dev/state",
        ];
        let format = format!("custom-columns={}", columns.join(","));
        let table = self.plane.kubectl(&["get", "nodes", "-o", &format], "")?;
        self.show_logs()?;
        say(&format!("\n{}", table.trim_end()))
    }

    /// Shows the new entries that are about a key, an owner or a problem.
    fn show_logs(&mut self) -> Result<()> {
        for (node, agent, shown) in &mut self.agents {
            for line in
                agent.log()[*shown..].split_inclusive('\n').filter(|line| line.ends_with('\n'))
            {
                *shown += line.len();
                let entry: Value = serde_json::from_str(line)?;
                if entry["action"].is_string() || entry["level"] != "INFO" {
                    say(&format!("  {node}: {}", entry["message"].as_str().unwrap_or_default()))?;
                }
            }
        }
        Ok(())
    }
}

fn say(text: &str) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}
