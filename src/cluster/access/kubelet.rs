//! This host's kubelet's credentials, which exist only once it has bootstrapped.

use std::path::Path;

use anyhow::{Context as _, Result, bail};
use x509_cert::{Certificate, der::Decode};

use super::{
    Credentials,
    context::{Context, UserOrigin},
    kubeconfig::{Kubeconfig, documents},
    tls,
};

/// The kubelet's kubeconfig under kubeadm, OpenShift, MicroShift, k3s, RKE2, k0s and MicroK8s.
const PLACES: [&str; 7] = [
    "etc/kubernetes/kubelet.conf",
    "var/lib/kubelet/kubeconfig",
    "var/lib/microshift/resources/kubelet/kubeconfig",
    "var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "var/lib/rancher/rke2/agent/kubelet.kubeconfig",
    "var/lib/k0s/kubelet.conf",
    "var/snap/microk8s/current/credentials/kubelet.config",
];

impl Credentials {
    /// An error says what is still missing.
    pub fn of_kubelet(host_root: &Path) -> Result<Self> {
        let places = PLACES.map(|place| host_root.join(place));
        // On OpenShift, kubelet.conf exists but is a KubeletConfiguration.
        let is_kubeconfig = |path: &Path| {
            documents::<Kubeconfig>(path).unwrap_or_default().iter().any(|file| {
                matches!(file.kind.get(), None | Some("Config"))
                    && file.clusters.iter().flatten().next().is_some()
            })
        };
        let Some(path) = places.iter().find(|path| is_kubeconfig(path)) else {
            let places = places.map(|path| path.display().to_string());
            bail!("there is no readable kubeconfig at {}", places.join(", "));
        };
        Ok(Self { kubelet_root: Some(host_root.to_owned()), ..Self::file(path) })
    }
}

impl Context {
    /// The users come last in a kubeconfig, so one that is half written is valid without them.
    pub fn ensure_complete(&self) -> Result<()> {
        match (&self.origin, self.server.scheme_str()) {
            (UserOrigin::Undefined(name), Some("https")) => {
                bail!("the kubeconfig does not define its user {name}")
            }
            _ => Ok(()),
        }
    }

    /// The node that the client certificate names. None for a user with a token or a plugin.
    pub fn certified_node(&self) -> Result<Option<String>> {
        self.certificate()?.map(|pem| node_name(&pem).context("its certificate")).transpose()
    }
}

fn node_name(pem: &[u8]) -> Result<String> {
    let certificate = Certificate::from_der(&tls::certificates(pem)?[0])?;
    let user = certificate.tbs_certificate().subject().common_name()?.context("it has no name")?;
    let user = user.value();
    let name = user.strip_prefix("system:node:").map(str::to_owned);
    name.with_context(|| format!("it is of {user}, which is no node"))
}
