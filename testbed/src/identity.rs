//! The credentials that a node has: its kubelet's certificate, and its pods' tokens.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair,
};
use serde_json::json;

use crate::{ControlPlane, command::output, sandbox::Sandbox};

/// Signs client certificates, for the API server and the kubelets alike.
pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub certificate: PathBuf,
    key: PathBuf,
}

impl Authority {
    pub fn new(sandbox: &Sandbox) -> Result<Self> {
        let (mut params, key) = (named("testbed-clients", "testbed"), KeyPair::generate()?);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let certificate = sandbox.write("clients.crt", &params.self_signed(&key)?.pem())?;
        let key_file = sandbox.write("clients.key", &key.serialize_pem())?;
        Ok(Self { issuer: Issuer::new(params, key), certificate, key: key_file })
    }

    /// A certificate and then its key, in PEM.
    pub fn issue(&self, user: &str, group: &str) -> Result<String> {
        let (mut params, key) = (named(user, group), KeyPair::generate()?);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(params.signed_by(&key, &self.issuer)?.pem() + &key.serialize_pem())
    }
}

fn named(user: &str, group: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::OrganizationName, group);
    params.distinguished_name.push(DnType::CommonName, user);
    params
}

impl ControlPlane {
    /// A new certificate and its key in one text, like `kubelet-client-current.pem`.
    pub fn kubelet_certificate(&self, node: &str) -> Result<String> {
        self.authority.issue(&format!("system:node:{node}"), "system:nodes")
    }

    /// A file with a key and an X.509 version 1 certificate, as `openssl` before 3.2 issues them.
    /// `make_key` is its command for the key, such as `genrsa`.
    pub fn version_1_certificate(&self, subject: &str, make_key: &str) -> Result<PathBuf> {
        let script = r#"
            openssl $1 >"$2"
            openssl req -new -key "$2" -subj "$3" -out "$2.csr"
            openssl req -x509v1 -config /dev/null -in "$2.csr" -CA "$4" -CAkey "$5" >>"$2" ||
                openssl x509 -req -in "$2.csr" -CA "$4" -CAkey "$5" -set_serial 1 >>"$2"
            openssl x509 -in "$2" -noout -text"#;
        let (file, authority) = (self.sandbox.path("client.pem"), &self.authority);
        let mut shell = self.sandbox.command("/bin/sh");
        shell.args(["-ec", script, "sh", make_key]).arg(&file).arg(subject);
        let text = output(shell.args([&authority.certificate, &authority.key]), "")?;
        ensure!(text.contains("Version: 1 "), "openssl made another version: {text}");
        Ok(file)
    }

    pub fn kubelet_kubeconfig(&self, node: &str) -> Result<PathBuf> {
        let pem = self.sandbox.write("kubelet.pem", &self.kubelet_certificate(node)?)?;
        self.kubeconfig_of(json!({"client-certificate": pem, "client-key": pem}))
    }

    /// The kubelet's certificate, acting as the user that enrolment grants.
    pub fn enrolled_kubeconfig(&self, kubelet: &str, acts_as: &str) -> Result<PathBuf> {
        let pem = self.sandbox.write("kubelet.pem", &self.kubelet_certificate(kubelet)?)?;
        self.kubeconfig_of(json!({
            "client-certificate": pem,
            "client-key": pem,
            "as": format!("nodeward:node:{acts_as}"),
            "as-groups": ["nodeward:agents"],
        }))
    }

    pub fn pod_kubeconfig(&self, namespace: &str, node: Option<&str>) -> Result<PathBuf> {
        self.kubeconfig_of(json!({"token": self.pod_token(namespace, node)?}))
    }

    /// A token of the ServiceAccount `nodeward`, bound to a new pod on `node`, or else to nothing.
    pub fn pod_token(&self, namespace: &str, node: Option<&str>) -> Result<String> {
        let mut request = json!({"spec": {"expirationSeconds": 24 * 3600}});
        if let Some(node) = node {
            let pod = self.api.create(&json!({
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"namespace": namespace, "generateName": "token-"},
                "spec": {
                    "nodeName": node,
                    "serviceAccountName": "nodeward",
                    "containers": [{"name": "none", "image": "localhost/none"}],
                },
            }))?;
            let name = &pod["metadata"]["name"];
            request["spec"]["boundObjectRef"] =
                json!({"apiVersion": "v1", "kind": "Pod", "name": name});
        }
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/nodeward/token");
        Ok(self.api.post(&path, &request)?["status"]["token"]
            .as_str()
            .context("no token")?
            .to_owned())
    }
}
