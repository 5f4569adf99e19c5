//! Runs a kubeconfig's `exec` plugin. kube's own way runs it twice for a client, blocks the agent
//! meanwhile, and never renews a certificate.

use std::{
    io::{self, ErrorKind, IsTerminal},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context as _, Result, anyhow, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{process::Command, time::timeout};

use super::{
    context::Context,
    kubeconfig::{Exec, find},
};
use crate::platform;

/// Time for a login in a browser. A plugin that talks with a person at the terminal has no limit.
pub const LONGEST_RUN: Duration = Duration::from_mins(2);

/// The `status` of an ExecCredential.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Issued {
    pub token: Option<String>,
    pub client_certificate_data: Option<String>,
    pub client_key_data: Option<String>,
    pub expiration_timestamp: Option<Timestamp>,
}

pub async fn run(exec: &Exec, context: &Context) -> Result<Issued> {
    #[derive(Deserialize)]
    struct Output {
        status: Issued,
    }
    let program = exec.command.get().context("the credential plugin has no command")?;
    let mode = exec.interactive_mode.get();
    // Standard input may be the manifests of `-f -`, which the plugin must not eat.
    let interactive = mode != Some("Never") && io::stdin().is_terminal();
    ensure!(
        interactive || mode != Some("Always"),
        "the credential plugin {program} has interactiveMode: Always, and there is no terminal"
    );
    let mut request = json!({
        "apiVersion": exec.api_version.get(),
        "kind": "ExecCredential",
        "spec": {"interactive": interactive},
    });
    if exec.provide_cluster_info == Some(true) {
        request["spec"]["cluster"] = cluster_info(context)?;
    }

    let variables = exec.env.iter().flatten();
    let variables = variables.filter_map(|it| Some((it.name.get()?, it.value.get().unwrap_or(""))));
    let child = Command::new(platform::program(program))
        .args(exec.args.iter().flatten().map(|arg| arg.get().unwrap_or_default()))
        .envs(variables)
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(if interactive { Stdio::inherit() } else { Stdio::null() })
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .map_err(|error| {
            let hint = exec.install_hint.get().filter(|_| error.kind() == ErrorKind::NotFound);
            let words = hint.unwrap_or_default().split_whitespace();
            let hint: String = words.flat_map(|word| [" ", word]).collect();
            anyhow!("cannot run the credential plugin {program}: {error}.{hint}")
        })?;
    let limit = if interactive { Duration::MAX } else { LONGEST_RUN };
    let output = timeout(limit, child.wait_with_output()).await.ok().with_context(|| {
        format!("the credential plugin {program} has not ended within {} s", limit.as_secs())
    })??;
    ensure!(output.status.success(), "the credential plugin ended with {}", output.status);
    // kubectl takes YAML too. The parser's message would quote the credential.
    let Output { status } = serde_saphyr::from_slice(&output.stdout)
        .map_err(|_| anyhow!("the credential plugin's output is not valid"))?;
    let credentials = [&status.token, &status.client_certificate_data];
    ensure!(
        credentials.into_iter().flatten().any(|text| !text.is_empty()),
        "the credential plugin gave neither a token nor a certificate"
    );
    Ok(status)
}

fn cluster_info(context: &Context) -> Result<Value> {
    let cluster = &context.cluster;
    let extension = find(&cluster.extensions, "client.authentication.k8s.io/exec");
    Ok(json!({
        "server": cluster.server.get(),
        "tls-server-name": cluster.tls_server_name.get(),
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": context.authority()?.map(|pem| BASE64_STANDARD.encode(pem)),
        "proxy-url": cluster.proxy_url.get(),
        "config": extension.map(|named| &named.extension),
    }))
}
