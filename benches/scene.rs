//! What the benchmarks share: the binaries, Nodes of a real size, policies, and a stopwatch.

use std::{
    collections::BTreeSet,
    env,
    path::PathBuf,
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{Api, ControlPlane, Observer};

pub const POLICIES: &str = "/apis/nodeward.dev/v1alpha1/nodepolicies";
/// Of the labels that policies set. The floor goes by it too.
pub const PREFIX: &str = "bench.example.com/";

/// A path from the folder that the release build is in.
pub fn built(path: &str) -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("no folder")?.join(path))
}

/// The binary of `scripts/dist`.
pub fn shipped() -> Result<PathBuf> {
    Ok(env::var_os("BENCH_NODEWARD").context("start this with benches/run")?.into())
}

/// With the CRD, and the permissions of `examples/rbac.yaml`.
pub fn control_plane() -> Result<ControlPlane> {
    let plane = ControlPlane::start(&shipped()?)?;
    plane.api.apply(&plane.crd()?)?;
    Ok(plane)
}

pub fn boot_taint() -> Value {
    json!([{"key": "example.com/not-ready", "effect": "NoSchedule"}])
}

/// The five that Kubernetes keeps.
pub fn conditions() -> Vec<Value> {
    let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "Ready"].map(|kind| {
        let time = "2026-01-01T00:00:00Z";
        json!({"type": kind, "status": if kind == "Ready" { "True" } else { "False" }, "reason": "KubeletSaysSo",
               "message": "the kubelet has looked, and all is well", "lastHeartbeatTime": time, "lastTransitionTime": time})
    });
    conditions.into()
}

/// About 16 kB as stored: a cloud's labels, five conditions and the kubelet's limit of 50 images.
pub fn node(name: &str, pool: &str) -> Value {
    let mut labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "example.com/pool": pool});
    (0..15).for_each(|n| {
        labels[format!("cloud.example.com/property-{n}")] = json!("some-usual-value")
    });
    let annotations =
        Value::from_iter((0..5).map(|n| (format!("csi.example.com/driver-{n}"), "x".repeat(80))));
    let images = Value::from_iter((0..50).map(|n| {
        let image = format!("registry.example.com/platform/team-{n}/service");
        json!({"names": [format!("{image}@sha256:{n:064x}"), format!("{image}:v1.{n}.0")], "sizeBytes": 100_000_000 + n})
    }));
    let resources =
        json!({"cpu": "32", "memory": "131072Mi", "pods": "110", "ephemeral-storage": "500Gi"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels, "annotations": annotations},
        "spec": {"providerID": format!("cloud:///zone-a/{name}"), "podCIDR": "10.0.0.0/24"},
        "status": {
            "capacity": resources,
            "allocatable": resources,
            "conditions": conditions(),
            "images": images,
            "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}, {"type": "Hostname", "address": name}],
            "nodeInfo": {"kubeletVersion": "v1.34.3", "kernelVersion": "6.12.0", "osImage": "Linux", "bootID": name},
        },
    })
}

/// It gives the pool `selected` one label, which has the policy's name.
pub fn policy(name: &str, value: &str) -> Value {
    json!({
        "apiVersion": "nodeward.dev/v1alpha1",
        "kind": "NodePolicy",
        "metadata": {"name": name},
        "spec": {
            "nodeSelector": {"matchLabels": {"example.com/pool": "selected"}},
            "labels": {format!("{PREFIX}{name}"): value},
        },
    })
}

/// The results, in order.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    work: impl Fn(&T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    thread::scope(|scope| {
        let share = |items: &'_ [T]| items.iter().map(&work).collect::<Result<Vec<_>>>();
        let shares = items.chunks(items.len().div_ceil(8));
        let threads: Vec<_> = shares.map(|items| scope.spawn(move || share(items))).collect();
        let results = threads.into_iter().map(|thread| thread.join().expect("it does not panic"));
        Ok(results.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}

/// Times how long a label takes to reach Nodes, as an outside watch sees it.
pub struct Stopwatch {
    events: Receiver<(Instant, String)>,
    _observer: Observer,
}

impl Stopwatch {
    pub fn new(api: &Api) -> Result<Self> {
        let (sender, events) = mpsc::channel();
        let observer =
            api.observe(false, move |line| drop(sender.send((Instant::now(), line.to_owned()))))?;
        Ok(Self { events, _observer: observer })
    }

    /// From the start of `act` until each of `nodes` has `policy`'s label as `value`.
    pub fn time<T>(
        &self,
        nodes: &[String],
        policy: &str,
        value: Option<&str>,
        act: impl FnOnce() -> Result<T>,
    ) -> Result<Duration> {
        self.events.try_iter().for_each(drop);
        let mut left: BTreeSet<_> = nodes.iter().map(String::as_str).collect();
        let label = format!(
            r#""{PREFIX}{policy}":"{}"#,
            value.map(|v| format!("{v}\"")).unwrap_or_default()
        );
        let started = Instant::now();
        act()?;
        loop {
            let (at, line) =
                self.events.recv_timeout(Duration::from_mins(3)).context("nodes lag for ever")?;
            // Parsing a thousand of these would take processor time from what is measured.
            let name = line.split_once(r#""name":""#).and_then(|(_, rest)| rest.split_once('"'));
            if line.contains(&label) == value.is_some() && !line.starts_with(r#"{"type":"DELETED""#)
            {
                left.remove(name.unwrap_or_default().0);
            }
            if left.is_empty() {
                return Ok(at - started);
            }
        }
    }
}
