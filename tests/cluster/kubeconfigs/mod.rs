//! Kubeconfigs as people have them. kubectl is given each one too, as the witness that it is valid.

mod forms;
mod renewal;

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

const ADMIN: &str = "/O=system:masters/CN=admin";

/// A person's home folder, which is also where their commands run.
struct Workstation {
    cluster: Cluster,
    home: TempDir,
    /// Of an account that may read Nodes. Unlike the administrator's, it is a JWT.
    token: String,
}

impl Workstation {
    fn new() -> Self {
        let cluster = Cluster::new();
        cluster.register("a", "{}", "[]");
        let script = "kubectl -n default create serviceaccount nodeward
            kubectl create clusterrolebinding account --clusterrole nodeward \
                --serviceaccount default:nodeward
            until kubectl auth can-i list nodes --as system:serviceaccount:default:nodeward; do :; done";
        cluster.shell(".".as_ref(), script).unwrap();
        let token = cluster.pod_token("default", None).unwrap();
        Self { cluster, home: tempfile::tempdir().unwrap(), token }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.home.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o700)).unwrap();
        path
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.home.path().join(name)).unwrap()
    }

    /// `more` replaces fields of a cluster that works.
    fn kubeconfig(&self, more: Value, user: Value) -> Value {
        let mut cluster = json!({
            "server": self.cluster.url(),
            "certificate-authority": self.cluster.certificate(),
        });
        cluster.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "current-context": "c",
        })
    }

    fn set(&self, more: Value, user: Value) {
        self.write(".kube/config", self.kubeconfig(more, user).to_string());
    }

    fn command(&self, program: impl AsRef<std::ffi::OsStr>, variables: &[(&str, &str)]) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.home).env_clear().env("HOME", self.home.path());
        command.envs(variables.iter().copied());
        command
    }

    /// It reads the Nodes, which an anonymous user may not.
    fn nodeward(&self, variables: &[(&str, &str)]) -> Ran {
        let args = ["status", "--config=/dev/null"];
        self.command(NODEWARD, variables).args(args).output().unwrap().into()
    }

    fn kubectl(&self, variables: &[(&str, &str)]) -> Ran {
        let mut command = self.command(self.cluster.kubectl_path(), variables);
        command.args(["get", "--raw", "/api/v1/nodes"]).output().unwrap().into()
    }

    #[track_caller]
    fn both_work(&self, variables: &[(&str, &str)]) {
        println!("{variables:?} {:?}", fs::read_to_string(self.home.path().join(".kube/config")));
        self.kubectl(variables).ok();
        self.nodeward(variables).ok();
    }

    fn certificate(&self, make_key: &str) -> Value {
        let pem = self.cluster.version_1_certificate(ADMIN, make_key).unwrap();
        json!({"client-certificate": pem, "client-key": pem})
    }

    /// A user whose plugin prints the file `status`, and adds what it was told to the file `runs`.
    fn plugin(&self, status: Value) -> Value {
        let version = "client.authentication.k8s.io/v1";
        let output = json!({"apiVersion": version, "kind": "ExecCredential", "status": status});
        self.write("status", output.to_string());
        self.write("runs", "");
        let script = "#!/bin/sh\necho \"$KUBERNETES_EXEC_INFO\" >>\"$1\"\n/bin/cat \"$STATUS\"";
        self.write(".kube/bin/plugin", script);
        json!({"exec": {
            "apiVersion": version,
            "command": "bin/plugin",
            "args": ["runs"],
            "env": [{"name": "STATUS", "value": "status"}],
            "interactiveMode": "IfAvailable",
            "provideClusterInfo": true,
        }})
    }
}
