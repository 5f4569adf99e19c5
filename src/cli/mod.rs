//! The command line. A file here parses and prints; `fleet` and `agent` do the work.

mod cleanup;
mod crd;
mod enroll;
mod facts;
mod output;
mod run;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use clap::{Args, Parser, Subcommand};
use serde::de::IgnoredAny;

use crate::{
    cluster::{Cluster, Credentials, Kubelet, Role},
    config::{self, Config, DnsName, Origins},
};

/// How long a person waits to hear that the cluster cannot be reached.
const FIRST_ANSWER: Duration = Duration::from_secs(5);

/// Keeps a Kubernetes Node's labels, annotations and taints as its owners ask.
#[derive(Parser)]
#[command(name = "nodeward", version, propagate_version = true)]
struct Cli {
    #[command(flatten)]
    common: Common,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
struct Common {
    /// Read this file in place of those in /usr/lib/nodeward and /etc/nodeward
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The credentials to use, or `kubelet` [default: as kubectl finds them, then the pod's]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Cleanup(cleanup::Cleanup),
    Enroll(enroll::Enroll),
    Facts(facts::Facts),
    /// Print the NodePolicy CustomResourceDefinition
    #[command(after_help = "Example:\n  nodeward crd | kubectl apply -f -")]
    Crd,
}

pub fn main() -> ExitCode {
    let Cli { common, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            // clap would exit with 2, but every error of ours is 1.
            return if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
        }
    };
    command.run(&common).unwrap_or_else(|error| {
        output::error(&format!("{error:#}"));
        ExitCode::FAILURE
    })
}

impl Command {
    fn run(self, common: &Common) -> Result<ExitCode> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let result = match self {
            Self::Run(run) => runtime.block_on(run.run(common)),
            Self::Cleanup(cleanup) => runtime.block_on(cleanup.run(common)),
            Self::Enroll(enroll) => runtime.block_on(enroll.run(common)),
            Self::Facts(facts) => facts.run(common),
            Self::Crd => crd::run(),
        };
        // Dropping it would wait for a name lookup that hangs.
        runtime.shutdown_background();
        result
    }
}

impl Common {
    fn load(&self, node_name: Option<String>) -> Result<Config> {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let mut variables: Vec<_> =
            std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        variables.sort();
        let flags = [
            ("--kubeconfig", "kubeconfig", self.kubeconfig.clone()),
            ("--node-name", "nodeName", node_name),
        ];
        config::load(&Origins {
            root: Path::new("/"),
            file: self.config.as_deref(),
            variables,
            flags: flags
                .into_iter()
                .filter_map(|(flag, key, value)| Some((flag, key, value?)))
                .collect(),
        })
    }

    /// For a person's command: a cluster that has just answered. On a host that runs the unit,
    /// the configuration names the kubelet's credentials, but only the flag means them.
    async fn cluster(&self, config: &Config) -> Result<Cluster> {
        let credentials = if config.uses_kubelet() && self.kubeconfig.is_some() {
            Kubelet::find(&config.host_root).await?.credentials
        } else {
            let kubeconfig = config.kubeconfig.clone().filter(|_| !config.uses_kubelet());
            Credentials { kubeconfig, context: self.context.clone(), kubelet_root: None }
        };
        let cluster = Cluster::connect(credentials, Role::Plain).await?;
        match tokio::time::timeout(FIRST_ANSWER, cluster.get::<IgnoredAny>("/version")).await {
            Ok(answer) => answer.map(drop).map_err(anyhow::Error::from),
            Err(_) => Err(anyhow!("no answer within {} s", FIRST_ANSWER.as_secs())),
        }
        .with_context(|| format!("cannot use the cluster at {}", cluster.url))?;
        Ok(cluster)
    }
}

/// Also takes `node/NAME`, which is how `kubectl get nodes -o name` prints one.
fn node_name(text: &str) -> Result<DnsName, String> {
    text.strip_prefix("node/").unwrap_or(text).to_owned().try_into()
}
