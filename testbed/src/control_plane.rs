//! etcd and kube-apiserver, and the credentials for them.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{
    Api,
    assets::{self, Assets},
    audit,
    command::{output, run},
    etcd::Etcd,
    identity::Authority,
    isolation::is_inside,
    sandbox::{Process, Sandbox, free_port},
    until,
};

/// The permissions that the docs give an agent are the ones that every agent here has.
const AGENT_ROLE: &str = include_str!("../../examples/rbac.yaml");
const AGENT_GROUP: &str = "nodeward:agents";
/// The `kubernetes` Service gets the first address of the Services' range.
const SERVICE_ADDRESS: &str = "10.0.0.1";
/// In the API server's certificate.
const NAMES: [&str; 5] = ["127.0.0.1", "::1", "localhost", "api.cluster.test", SERVICE_ADDRESS];
/// As on GKE, a pod of a system priority class needs a quota that covers that class.
const ADMISSION: &str = "
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: ResourceQuota
    configuration:
      apiVersion: apiserver.config.k8s.io/v1
      kind: ResourceQuotaConfiguration
      limitedResources:
        - resource: pods
          matchScopes:
            - {scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}
";

pub struct ControlPlane {
    /// As a cluster administrator.
    pub api: Api,
    pub kubeconfig: PathBuf,
    apiserver: Mutex<Option<Process>>,
    pub(crate) etcd: Mutex<Etcd>,
    apiserver_flags: Vec<String>,
    /// Whether a test has taken a backup of etcd, to go back to.
    was_backed_up: AtomicBool,
    endpoint: Endpoint,
    assets: Assets,
    pub(crate) nodeward: PathBuf,
    pub(crate) audit: audit::Log,
    pub(crate) authority: Authority,
    /// The sandboxes are last, so that they go after the processes in them.
    pub(crate) sandbox: Sandbox,
    /// Where etcd and the API server run, if they are to outlast `sandbox`.
    pub(crate) servers: Option<Sandbox>,
}

struct Endpoint {
    url: String,
    certificate: PathBuf,
    agent_token: String,
}

impl ControlPlane {
    /// A running control plane with the agents' permissions, and no CRD. `nodeward` is the binary.
    pub fn start(nodeward: &Path) -> Result<Self> {
        let plane = Self::bare(nodeward)?;
        plane.grant_agents()?;
        Ok(plane)
    }

    /// The same, where agents have no permission yet.
    pub fn bare(nodeward: &Path) -> Result<Self> {
        Self::listening(nodeward, "127.0.0.1", free_port())
    }

    /// A bare one that also answers at the `kubernetes` Service's address, for a test that is
    /// [`crate::isolated`]. There is no kube-proxy, so the server itself takes that address and port.
    pub fn behind_service(nodeward: &Path) -> Result<Self> {
        ensure!(is_inside(), "this would change the machine's network; call testbed::isolated");
        run(Command::new("ip").args(["address", "add", SERVICE_ADDRESS, "dev", "lo"]))?;
        Self::listening(nodeward, "0.0.0.0", 443)
    }

    fn listening(nodeward: &Path, address: &str, port: u16) -> Result<Self> {
        let assets = Assets::find()?;
        let sandbox = Sandbox::new()?;
        let etcd = Etcd::start(&sandbox, &assets.etcd)?;

        let identity = rcgen::generate_simple_self_signed(NAMES.map(str::to_owned))?;
        let certificate = sandbox.write("server.crt", &identity.cert.pem())?;
        let key = sandbox.write("server.key", &identity.signing_key.serialize_pem())?;
        let public_key = sandbox.write("server.pub", &identity.signing_key.public_key_pem())?;
        // Other users of this machine can reach loopback too.
        let (admin_token, agent_token) = (secret()?, secret()?);
        let tokens = format!(
            "{admin_token},admin,1,system:masters\n{agent_token},{},2,system:masters\n",
            audit::USER
        );
        let audit = audit::Log::new(sandbox.path("audit.log"));
        let authority = Authority::new(&sandbox)?;
        let to_kubelets = sandbox.write("client.pem", &authority.issue("apiserver", "testbed")?)?;

        let files = [
            ("tls-cert-file", &certificate),
            ("tls-private-key-file", &key),
            ("service-account-signing-key-file", &key),
            ("service-account-key-file", &public_key),
            ("token-auth-file", &sandbox.write("tokens.csv", &tokens)?),
            ("audit-policy-file", &sandbox.write("audit.json", &audit::policy().to_string())?),
            ("admission-control-config-file", &sandbox.write("admission.yaml", ADMISSION)?),
            ("client-ca-file", &authority.certificate),
            ("kubelet-client-certificate", &to_kubelets),
            ("kubelet-client-key", &to_kubelets),
            ("audit-log-path", &audit.path),
        ]
        .map(|(flag, path)| format!("--{flag}={}", path.display()));
        let settings = [
            &format!("--etcd-servers={}", etcd.url),
            &format!("--secure-port={port}"),
            // It would otherwise start a new file at 100 MB.
            "--audit-log-maxsize=100000",
            &format!("--bind-address={address}"),
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            "--service-account-issuer=https://kubernetes.default.svc",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=NodeRestriction",
            "--allow-privileged",
            "--kubelet-preferred-address-types=InternalIP",
            // No controller manager runs to remove the not-ready taint that this would add.
            "--disable-admission-plugins=TaintNodesByCondition",
        ]
        .map(str::to_owned);

        let endpoint =
            Endpoint { url: format!("https://127.0.0.1:{port}"), certificate, agent_token };
        let kubeconfig = endpoint.kubeconfig(&sandbox, json!({"token": admin_token}))?;
        let plane = Self {
            api: Api::connect(&kubeconfig)?,
            kubeconfig,
            apiserver: Mutex::new(None),
            etcd: Mutex::new(etcd),
            apiserver_flags: files.into_iter().chain(settings).collect(),
            was_backed_up: AtomicBool::new(false),
            endpoint,
            assets,
            nodeward: nodeward.to_owned(),
            audit,
            authority,
            sandbox,
            servers: None,
        };
        plane.start_apiserver()?;
        Ok(plane)
    }

    pub fn start_apiserver(&self) -> Result<()> {
        let sandbox = self.servers.as_ref().unwrap_or(&self.sandbox);
        let mut command = sandbox.command(&self.assets.apiserver);
        let mut apiserver = sandbox.spawn("kube-apiserver", command.args(&self.apiserver_flags))?;
        until("the API server is ready", || {
            self.etcd.lock().unwrap().process.ensure_running()?;
            apiserver.ensure_running()?;
            Ok(self.api.is_ready())
        })?;
        *self.apiserver.lock().unwrap() = Some(apiserver);
        Ok(())
    }

    /// With SIGKILL. etcd keeps running.
    pub fn kill_apiserver(&self) {
        self.apiserver.lock().unwrap().take();
    }

    /// It keeps its connections and answers nothing, until the result is dropped.
    pub fn freeze_apiserver(&self) -> Result<impl Drop> {
        struct Frozen<'a>(&'a ControlPlane);
        impl Drop for Frozen<'_> {
            fn drop(&mut self) {
                let _ = self.0.signal_apiserver(Signal::SIGCONT);
            }
        }
        self.signal_apiserver(Signal::SIGSTOP).map(|()| Frozen(self))
    }

    pub(crate) fn note_backup(&self) {
        self.was_backed_up.store(true, Ordering::Relaxed);
    }

    /// Whether it is worth trying a reset. A restored etcd runs in the test's own sandbox.
    pub(crate) fn is_reusable(&self) -> bool {
        self.apiserver_id().is_ok() && !self.was_backed_up.load(Ordering::Relaxed)
    }

    pub fn apiserver_id(&self) -> Result<u32> {
        Ok(self.apiserver.lock().unwrap().as_ref().context("it is not running")?.id())
    }

    fn signal_apiserver(&self, signal: Signal) -> Result<()> {
        self.apiserver.lock().unwrap().as_ref().context("it is not running")?.signal(signal)
    }

    /// Gives the agents the documented permissions, also after a test has taken some away.
    pub fn grant_agents(&self) -> Result<()> {
        self.api.apply(AGENT_ROLE)?;
        until("the agents have their permissions", || {
            self.agents_may("patch", "nodeward.dev", "nodepolicies")
        })
    }

    pub fn agents_may(&self, verb: &str, group: &str, resource: &str) -> Result<bool> {
        let review = self.api.create(&json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {
                "groups": [AGENT_GROUP],
                "resourceAttributes": {"verb": verb, "group": group, "resource": resource},
            },
        }))?;
        Ok(review["status"]["allowed"] == true)
    }

    /// The NodePolicy CRD, as `nodeward crd` prints it.
    pub fn crd(&self) -> Result<String> {
        output(self.sandbox.command(&self.nodeward).arg("crd"), "")
    }

    /// Runs a command of nodeward's as the administrator, with no configuration.
    pub fn nodeward_output(&self, args: &[&str]) -> Result<String> {
        let mut command = self.sandbox.command(&self.nodeward);
        output(command.env("KUBECONFIG", &self.kubeconfig).arg("--config=/dev/null").args(args), "")
    }

    /// Runs kubectl as the administrator. An error has what it wrote to stderr.
    pub fn kubectl(&self, args: &[&str], input: &str) -> Result<String> {
        let mut command = self.sandbox.command(&self.assets.kubectl);
        output(command.env("KUBECONFIG", &self.kubeconfig).args(args), input)
    }

    /// Runs a shell script in `folder`, where `kubectl`, `helm` and `nodeward` act on this
    /// control plane.
    pub fn shell(&self, folder: &Path, script: &str) -> Result<String> {
        let prelude = r#"kubectl() { "$K" "$@"; }; helm() { "$H" "$@"; }
            nodeward() { "$N" --config /dev/null "$@"; }"#;
        let mut command = self.sandbox.command("/bin/sh");
        command.current_dir(folder).env("KUBECONFIG", &self.kubeconfig);
        command.env("K", &self.assets.kubectl).env("N", &self.nodeward).env("H", assets::helm()?);
        output(command.args(["-ec", &format!("{prelude}\n{script}")]), "")
    }

    pub fn kubectl_path(&self) -> &Path {
        &self.assets.kubectl
    }

    /// `https://127.0.0.1:PORT`
    pub fn url(&self) -> &str {
        &self.endpoint.url
    }

    /// The file by which a client knows the API server.
    pub fn certificate(&self) -> &Path {
        &self.endpoint.certificate
    }

    /// A new kubeconfig with this `user` section.
    pub fn kubeconfig_of(&self, user: Value) -> Result<PathBuf> {
        self.endpoint.kubeconfig(&self.sandbox, user)
    }

    /// For a user in no group of ours. The audit log has its requests under this name.
    pub fn kubeconfig_as(&self, user: &str) -> Result<PathBuf> {
        self.kubeconfig_of(json!({"token": self.endpoint.agent_token, "as": user}))
    }

    /// Each agent is a user named after its node, so that the audit log tells them apart.
    pub fn agent_kubeconfig(&self, node: &str) -> Result<PathBuf> {
        let user =
            json!({"token": self.endpoint.agent_token, "as": node, "as-groups": [AGENT_GROUP]});
        self.endpoint.kubeconfig(&self.sandbox, user)
    }
}

impl Endpoint {
    fn kubeconfig(&self, sandbox: &Sandbox, user: Value) -> Result<PathBuf> {
        kubeconfig(sandbox, &self.url, &self.certificate, user)
    }
}

pub(crate) fn kubeconfig(
    sandbox: &Sandbox,
    url: &str,
    authority: &Path,
    user: Value,
) -> Result<PathBuf> {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "testbed", "cluster": {"server": url, "certificate-authority": authority}}],
        "users": [{"name": "testbed", "user": user}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
        "current-context": "testbed",
    });
    sandbox.write("kubeconfig", &config.to_string())
}

fn secret() -> Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/uuid")?.trim().to_owned())
}
