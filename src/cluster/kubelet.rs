//! This host's kubelet's credentials, which exist only once it has bootstrapped.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::Kubeconfig;
use rustls_pki_types::{CertificateDer, pem::PemObject};
use x509_cert::{Certificate, der::Decode};

use super::Credentials;

/// kubeadm, OpenShift, MicroShift, k3s and RKE2.
const PLACES: [&str; 5] = [
    "etc/kubernetes/kubelet.conf",
    "var/lib/kubelet/kubeconfig",
    "var/lib/microshift/resources/kubelet/kubeconfig",
    "var/lib/rancher/k3s/agent/kubelet.kubeconfig",
    "var/lib/rancher/rke2/agent/kubelet.kubeconfig",
];

pub struct Kubelet {
    pub credentials: Credentials,
    /// None if it has no certificate, but a token or a plugin.
    pub node_name: Option<String>,
}

impl Kubelet {
    /// An error says what is still missing.
    pub async fn find(host_root: &Path) -> Result<Self> {
        let places = PLACES.map(|place| host_root.join(place));
        // On OpenShift the first is the kubelet's configuration.
        let is_kubeconfig = |path: &Path| match Kubeconfig::read_from(path) {
            Ok(file) => file.kind.is_none_or(|kind| kind == "Config") && !file.clusters.is_empty(),
            Err(_) => false,
        };
        let Some(path) = places.iter().find(|path| is_kubeconfig(path)) else {
            let places = places.map(|path| path.display().to_string());
            bail!("there is no readable kubeconfig at {}", places.join(", "));
        };
        let credentials =
            Credentials { kubelet_root: Some(host_root.to_owned()), ..Credentials::file(path) };
        let user = credentials.config().await?.auth_info;
        let pem = match (user.client_certificate_data, user.client_certificate) {
            (Some(data), _) => Some(BASE64_STANDARD.decode(data.trim())?),
            (None, Some(file)) => Some(fs::read(&file).context(format!("cannot read {file}"))?),
            (None, None) => None,
        };
        let name = pem.map(|pem| node_name(&pem)).transpose();
        let name = name.with_context(|| format!("the certificate of {}", path.display()))?;
        Ok(Self { credentials, node_name: name })
    }
}

fn node_name(pem: &[u8]) -> Result<String> {
    let der = CertificateDer::from_pem_slice(pem).ok().context("it is not valid PEM")?;
    let certificate = Certificate::from_der(&der)?;
    let user = certificate.tbs_certificate().subject().common_name()?.context("it has no name")?;
    let user = user.value();
    let name = user.strip_prefix("system:node:").map(str::to_owned);
    name.with_context(|| format!("it is of {user}, which is no node"))
}
