//! `kubeconfig: kubelet`, on a host that is a folder.

use std::{fs, path::PathBuf, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const PEM: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
const VALUES: &str =
    "{daemonSet: {enabled: false}, systemd: {enrolledHosts: true, unenrolledHosts: true}}";

struct KubeletHost(TempDir);

impl KubeletHost {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, path: &str, text: &str) {
        let path: PathBuf = self.0.path().join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn write_kubeconfig(&self, cluster: &Cluster, path: &str, user: Value) {
        self.write("/ca.crt", &fs::read_to_string(cluster.certificate()).unwrap());
        let kubeconfig = json!({
            "kind": "Config",
            "clusters": [{"name": "c", "cluster": {"server": cluster.url(), "certificate-authority": "/ca.crt"}}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        });
        self.write(path, &kubeconfig.to_string());
    }

    fn spawn(&self, cluster: &Cluster, enrolled: bool) -> Running {
        let mut command = Command::new(NODEWARD);
        command.env_clear().args(["run", "--config=/dev/null", "--kubeconfig=kubelet"]);
        command.env("NODEWARD_HOST_ROOT", self.0.path());
        Running(cluster.launch(command.env("NODEWARD_ENROLLED", enrolled.to_string())).unwrap())
    }
}

fn files(path: &str) -> Value {
    json!({"client-certificate": path, "client-key": path})
}

#[test]
fn each_distribution_s_credentials_are_waited_for_and_name_the_node() {
    let cluster = Cluster::bare();
    cluster.install_chart(VALUES).unwrap();
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    for (node, path) in [
        ("kubeadm", "/etc/kubernetes/kubelet.conf"),
        ("openshift", "/var/lib/kubelet/kubeconfig"),
        ("microshift", "/var/lib/microshift/resources/kubelet/kubeconfig"),
        ("k3s", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig"),
        ("rke2", "/var/lib/rancher/rke2/agent/kubelet.kubeconfig"),
        ("k0s", "/var/lib/k0s/kubelet.conf"),
        ("microk8s", "/var/snap/microk8s/current/credentials/kubelet.config"),
    ] {
        cluster.register(node, "{}", "[]");
        let (host, mut pem) = (KubeletHost::new(), cluster.kubelet_certificate(node).unwrap());
        if node == "microk8s" {
            let subject = "/O=system:nodes/CN=system:node:microk8s";
            pem = fs::read_to_string(cluster.version_1_certificate(subject, "genrsa").unwrap())
                .unwrap();
        }
        if node == "openshift" {
            host.write("/etc/kubernetes/kubelet.conf", "kind: KubeletConfiguration");
        }
        let mut agent = host.spawn(&cluster, false);
        agent.says("Waiting for the kubelet's credentials: there is no readable kubeconfig");
        if node == "microshift" {
            let data = BASE64_STANDARD.encode(&pem);
            let user = json!({"client-certificate-data": data, "client-key-data": data});
            host.write_kubeconfig(&cluster, path, user);
        } else {
            host.write_kubeconfig(&cluster, path, files(PEM));
            agent.says("Waiting for the kubelet's credentials: cannot read");
            host.write(PEM, &pem);
        }
        cluster.await_label(node, "k", Some("v"));
        assert_eq!(agent.times_said("no readable kubeconfig"), 1);
    }

    // A file at any other place is waited for too, through each stage of being written.
    cluster.register("elsewhere", "{}", "[]");
    let host = KubeletHost::new();
    let mut command = Command::new(NODEWARD);
    command.env_clear().args(["run", "--config=/dev/null"]);
    command.env("NODEWARD_KUBECONFIG", host.0.path().join("kubelet.conf"));
    let mut agent = Running(cluster.launch(&mut command).unwrap());
    agent.says("Waiting for usable credentials: cannot use the kubeconfig");
    let (url, authority) = (cluster.url(), cluster.certificate().display());
    let mut text = String::new();
    for (part, missing) in [
        (format!("clusters: [{{name: c, cluster: {{server: '{url}'"), "it is not valid at line 1"),
        (format!(", certificate-authority: {authority}}}}}]\n"), "it has no current-context"),
        (
            "contexts: [{name: c, context: {cluster: c, user: u}}]\ncurrent-context: c\n".into(),
            "does not define its user u",
        ),
        ("users:\n- name: u\n  user:\n    client-certificate: pem\n".into(), "cannot read"),
    ] {
        text += &part;
        host.write("kubelet.conf", &text);
        agent.says(missing);
    }
    host.write("pem", &cluster.kubelet_certificate("elsewhere").unwrap());
    agent.says("has a client certificate, but no client-key");
    host.write("kubelet.conf", &(text + "    client-key: pem\n"));
    cluster.await_label("elsewhere", "k", Some("v"));
}

#[test]
fn what_a_kubelet_may_not_write_waits_for_a_grant_and_a_new_certificate_is_used() {
    let cluster = Cluster::bare();
    cluster.install_chart(VALUES).unwrap();
    cluster.register("a", "{}", "[]");
    cluster.policy(
        "p",
        "{allNodes: true, labels: {k: v, node-role.kubernetes.io/w: ''}, taints: [{key: t, effect: NoSchedule}]}",
    );
    let host = KubeletHost::new();
    host.write_kubeconfig(&cluster, "/etc/kubernetes/kubelet.conf", files(PEM));
    host.write(PEM, &cluster.kubelet_certificate("a").unwrap());
    host.spawn(&cluster, false).says("run `nodeward enroll a`, and set enrolled: true");

    let mut agent = host.spawn(&cluster, true);
    agent.says("wants taint t=\"\":NoSchedule, but the API server refuses");
    agent.says("(this host is not enrolled: run `nodeward enroll a`)");
    let refused = ["KeyRefused label:node-role.kubernetes.io/w", "KeyRefused taint:t:NoSchedule"];
    assert_eq!(label(&cluster.await_problems("a", &refused), "k"), Some("v"));
    cluster.nodeward("enroll a").ok();
    assert_eq!(taints(&cluster.await_label("a", STATE, Some("ok"))), ["t"]);

    // Only the server's answer can show which certificate is in use.
    host.write(PEM, &cluster.kubelet_certificate("another").unwrap());
    cluster.set_label("a", "k", None);
    agent.says(r#"node "another""#);
    host.write(PEM, &cluster.kubelet_certificate("a").unwrap());
    cluster.await_label("a", "k", Some("v"));
}
