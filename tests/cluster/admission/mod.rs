//! What a stolen credential of either identity can do. An agent's patches here are dry runs, so
//! the tests that need no other values of the chart share one cluster.

mod identities;
mod nodes;
mod owners;

use std::sync::LazyLock;

use serde_json::{Value, json};
use testbed::Api;

use crate::support::*;

const MARKER: &str = "wiped.devices.lvms.openshift.io/";
const UPSTREAM_FINALIZER: &str = "cleanup.vgmanager.node.topolvm.io/";
const PAUSED: &str = "nodeward.dev/paused";
const OWN: &str = "/api/v1/nodes/own";

struct Shared {
    cluster: Cluster,
    /// Both identities of the Node `own`.
    agents: [Api; 2],
}

static SHARED: LazyLock<Shared> = LazyLock::new(|| Shared::new(true));

impl Shared {
    fn new(sweep: bool) -> Self {
        let cluster = Cluster::bare();
        cluster.install("bootc").unwrap();
        cluster.install("lvms").unwrap();
        // The LVMS namespace does not exist yet.
        cluster.release(&format!(
            "{{systemd: {{enrolledHosts: true}}, config: {{guard: {{deny: [secure.example.com/*, '*nodeward.dev/*', 'a.io/variables*']}},
               sources: {{bootc: {{mode: enforce}}, lvms: {{mode: enforce, namespace: lvms, sweep: {sweep}}}}}}}}}"
        ));
        cluster.api.namespace("lvms").unwrap();
        cluster.register(
            "own",
            "{kubernetes.io/hostname: own}",
            &json!([unreachable(), evicting("1")]).to_string(),
        );
        cluster.set_annotation("own", PAUSED, Some(""));
        cluster.register("other", "{}", "[]");
        let agents = Identity::BOTH.map(|identity| cluster.connect(identity, "own"));
        Self { cluster, agents }
    }

    /// With a plain Node `own`, on a cluster that has the chart.
    fn on(cluster: Cluster) -> Self {
        cluster.register("own", "{}", "[]");
        let agents = Identity::BOTH.map(|identity| cluster.connect(identity, "own"));
        Self { cluster, agents }
    }

    /// An LVMVolumeGroup with these nodes' markers and finalizers. Returns its path.
    fn volume_group(&self, namespace: &str, name: &str, nodes: &[impl AsRef<str>]) -> String {
        let mut object = leaving(nodes, &[]);
        object["metadata"]["annotations"] = markers(nodes, json!("x".repeat(140)));
        object["metadata"]["name"] = json!(name);
        object["metadata"]["namespace"] = json!(namespace);
        object["apiVersion"] = json!("lvm.topolvm.io/v1alpha1");
        object["kind"] = json!("LVMVolumeGroup");
        Api::path(&self.cluster.api.create(&object).unwrap()).unwrap()
    }

    #[track_caller]
    fn allows(&self, path: &str, patch: Value) {
        for agent in &self.agents {
            assert_eq!(denial(agent, path, patch.clone()), None);
        }
    }

    #[track_caller]
    fn refuses(&self, path: &str, patch: Value, words: &str) {
        for agent in &self.agents {
            let why = denial(agent, path, patch.clone());
            assert_refused(why, words);
        }
    }
}

fn unreachable() -> Value {
    json!({"key": "node.kubernetes.io/unreachable", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"})
}

fn evicting(value: &str) -> Value {
    json!({"key": "example.com/evict", "value": value, "effect": "NoExecute"})
}

fn meta(member: &str, value: Value) -> Value {
    json!({"metadata": {member: value}})
}

fn markers(nodes: &[impl AsRef<str>], value: Value) -> Value {
    nodes.iter().map(|node| (format!("{MARKER}{}", node.as_ref()), value.clone())).collect()
}

/// A patch that leaves the finalizers of `kept`, and removes the markers of `gone`.
fn leaving<T: AsRef<str>>(kept: &[T], gone: &[T]) -> Value {
    let finalizers = kept.iter().map(|node| format!("{UPSTREAM_FINALIZER}{}", node.as_ref()));
    let finalizers: Vec<_> = finalizers.chain(["example.com/theirs".to_owned()]).collect();
    json!({"metadata": {"finalizers": finalizers, "annotations": markers(gone, Value::Null)}})
}
