//! What the chart's admission policies cost the API server, in processor time for one write.

use std::{path::Path, time::Duration};

use anyhow::{Result, ensure};
use http::Request;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use testbed::{Api, ControlPlane};
use tokio::runtime::{self, Runtime};

use crate::{
    figures::{Samples, busy},
    guards::{self, CHART, NAME_ONLY, guarded_by},
    scene::{self, PREFIX},
};

/// Every value that adds a rule to the policy for Nodes.
const EVERYTHING: &str = "{config: {nodeStatus: true, sources: {nfd: {mode: enforce}},
    guard: {allow: [topology.kubernetes.io/*], deny: [secure.example.com/*, nvidia.com/gpu, KernelDeadlock]}}}";
/// A copy of the chart's policy with its default values. [`CHART`] has [`EVERYTHING`].
const DEFAULTS: &str = "defaults";
const SLOTS: &str = "nodeward-slots";
/// No policy has this name.
const UNGUARDED: &str = "unguarded";

/// Turns are short and in random order, so that whatever else the machine does falls on all alike.
const TURNS: usize = 200;
const WRITES_IN_A_TURN: u32 = 4;

#[derive(Clone, Copy)]
enum Write {
    Label,
    Status,
    Heartbeat,
    Lease,
}

/// The first policy of each is the one that the others are measured against.
const COMPARISONS: [(&str, Write, &[&str]); 4] = [
    ("an agent's patch of a label", Write::Label, &[NAME_ONLY, DEFAULTS, CHART, UNGUARDED]),
    ("an agent's patch of a resource and a condition", Write::Status, &[NAME_ONLY, CHART]),
    ("a kubelet's patch of its status", Write::Heartbeat, &[UNGUARDED, NAME_ONLY, DEFAULTS, CHART]),
    ("a kubelet's renewal of its Lease", Write::Lease, &[UNGUARDED, SLOTS]),
];

impl Write {
    /// As its writer would send it. It changes the object if `serial` is new.
    fn request(self, node: &str, serial: u32) -> Result<Request<Vec<u8>>> {
        const MERGE: &str = "application/merge-patch+json";
        const STRATEGIC: &str = "application/strategic-merge-patch+json";
        const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
        const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
        let (value, path) = (serial.to_string(), format!("/api/v1/nodes/{node}"));
        let time = format!("2026-01-02T00:{:02}:{:02}", serial / 60 % 60, serial % 60);
        let ledger = json!({"nodeward.dev/ledger": format!("{serial:x>1000}")});
        let mut conditions = scene::conditions();
        let (path, content_type, accept, patch) = match self {
            Self::Label => {
                let labels = json!({format!("{PREFIX}probe"): value});
                let patch = json!({"metadata": {"labels": labels, "annotations": ledger}});
                (format!("{path}?fieldManager=nodeward"), MERGE, METADATA, patch)
            }
            Self::Status => {
                conditions.push(json!({"type": "Hot", "status": "True", "message": value}));
                let status =
                    json!({"capacity": {"example.com/dongle": value}, "conditions": conditions});
                let patch = json!({"metadata": {"annotations": ledger}, "status": status});
                (format!("{path}/status?fieldManager=nodeward"), MERGE, "application/json", patch)
            }
            Self::Heartbeat => {
                let beat = |it: &Value| json!({"type": it["type"], "lastHeartbeatTime": format!("{time}Z")});
                let patch = json!({"status": {"conditions": Value::from_iter(conditions.iter().map(beat))}});
                (format!("{path}/status?fieldManager=kubelet"), STRATEGIC, PROTOBUF, patch)
            }
            Self::Lease => {
                let leases = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
                let patch = json!({"spec": {"renewTime": format!("{time}.000000Z")}});
                (format!("{leases}/{node}?fieldManager=kubelet"), MERGE, PROTOBUF, patch)
            }
        };
        let request =
            Request::patch(path).header("content-type", content_type).header("accept", accept);
        Ok(request.body(patch.to_string().into())?)
    }
}

/// One kind of write, to objects that are its alone and that one policy guards.
struct Case {
    write: Write,
    node: String,
    client: kube::Client,
    serial: u32,
    /// For one write, in each turn.
    times: Samples,
    total: Duration,
}

impl Case {
    fn new(plane: &ControlPlane, runtime: &Runtime, write: Write, policy: &str) -> Result<Self> {
        let node = format!("{policy}-{}", write as u8);
        let mut object = guarded_by(policy, scene::node(&node, "selected"));
        // As after ten policies.
        for n in 0..10 {
            object["metadata"]["labels"][format!("{PREFIX}standing-{n}")] = json!("yes");
        }
        plane.api.create(&object)?;
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": node, "namespace": "kube-node-lease"},
            "spec": {"holderIdentity": node, "leaseDurationSeconds": 40},
        });
        plane.api.create(&guarded_by(policy, lease))?;
        let kubeconfig = match write {
            Write::Label | Write::Status => plane.pod_kubeconfig("nodeward", Some(&node))?,
            Write::Heartbeat | Write::Lease => plane.kubelet_kubeconfig(&node)?,
        };
        let client = runtime.block_on(connect(&kubeconfig))?;
        let (serial, times, total) = Default::default();
        Ok(Self { write, node, client, serial, times, total })
    }

    async fn write(&mut self) -> Result<()> {
        self.serial += 1;
        let request = self.write.request(&self.node, self.serial)?;
        let response = self.client.send(request.map(Into::into)).await?;
        let status = response.status();
        let body = response.into_body().collect_bytes().await?;
        ensure!(status.is_success(), "{}", String::from_utf8_lossy(&body));
        Ok(())
    }

    async fn turn(&mut self, server: u32) -> Result<()> {
        let before = busy(server)?;
        for _ in 0..WRITES_IN_A_TURN {
            self.write().await?;
        }
        let time = busy(server)?.saturating_sub(before);
        self.times.add_time(time / WRITES_IN_A_TURN);
        self.total += time;
        Ok(())
    }
}

/// The testbed's client cannot ask for protobuf or for metadata alone, which cost the server less.
async fn connect(kubeconfig: &Path) -> Result<kube::Client> {
    let (kubeconfig, options) = (Kubeconfig::read_from(kubeconfig)?, KubeConfigOptions::default());
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    config.proxy_url = None;
    Ok(config.try_into()?)
}

fn control_plane() -> Result<ControlPlane> {
    let plane = ControlPlane::bare(&scene::shipped()?)?;
    plane.install_chart("")?;
    let defaults = guards::spec(&plane.api, CHART)?;
    plane.install_chart(EVERYTHING)?;
    guards::add(&plane.api, DEFAULTS, defaults)?;
    guards::confine(&plane.api, SLOTS)?;
    guards::side_by_side(&plane)?;
    Ok(plane)
}

fn describe(policy: &str) -> &'static str {
    match policy {
        NAME_ONLY => "the name only",
        DEFAULTS => "the chart's, by default",
        CHART => "the chart's, with everything on",
        SLOTS => "the chart's",
        _ => "none",
    }
}

pub fn run() -> Result<()> {
    let plane = control_plane()?;
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let (server, mut random) = (plane.apiserver_id()?, fastrand::Rng::with_seed(20));
    plane.api.create(&scene::node("intruder", "other"))?;
    let intruder = Api::connect(&plane.pod_kubeconfig("nodeward", Some("intruder"))?)?;

    // A median leaves out most of the garbage collector's work, and a total has all of it.
    println!("\nwrite | policy | the server's processor time, ms | ratio of medians | of totals");
    for (name, write, policies) in COMPARISONS {
        let mut cases = Vec::new();
        for &policy in policies {
            let mut case = Case::new(&plane, &runtime, write, policy)?;
            if ![UNGUARDED, SLOTS].contains(&policy) {
                guards::ensure_guarded(&intruder, &case.node, policy)?;
            }
            // Not timed: it opens the connection, and adds the keys that later writes change.
            runtime.block_on(case.write())?;
            cases.push(case);
        }
        let mut order = Vec::from_iter(0..cases.len());
        for _ in 0..TURNS {
            random.shuffle(&mut order);
            order.iter().try_for_each(|&n| runtime.block_on(cases[n].turn(server)))?;
        }
        for (case, policy) in cases.iter().zip(policies) {
            println!(
                "| {name} | {} | {:.2} | {:.2} | {:.2} |",
                describe(policy),
                case.times,
                case.times.median() / cases[0].times.median(),
                case.total.div_duration_f64(cases[0].total)
            );
        }
    }
    let node = plane.api.node(&format!("{CHART}-{}", Write::Label as u8))?;
    println!("\nAn agent's Node has {} bytes.", node.to_string().len());
    Ok(())
}
