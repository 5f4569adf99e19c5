//! The command line. A file here parses and prints; `fleet` and `agent` do the work.

mod cleanup;
mod enroll;
mod eval;
mod explain;
mod facts;
#[cfg(not(target_os = "linux"))]
mod needs_linux;
mod output;
#[cfg(target_os = "linux")]
mod own_checks;
#[cfg(target_os = "linux")]
mod own_facts;
mod plan;
#[cfg(target_os = "linux")]
mod publish;
#[cfg(target_os = "linux")]
mod run;
mod status;
mod validate;

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use serde::de::IgnoredAny;

#[cfg(not(target_os = "linux"))]
use self::{
    needs_linux as own_checks, needs_linux as own_facts, needs_linux as publish, needs_linux as run,
};
use crate::{
    cluster::{Cluster, Credentials, Role},
    config::{self, Config, Origin, Origins},
    fleet::{config_map, owner_name::OwnerName},
    model::settings::DnsName,
    snapshot::inventory,
    sources::policy,
};

/// The exit status for "not as it should be yet", which is no error.
const DIFFERENT: u8 = 2;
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
    ///
    /// Except for `run`, it may also be the chart's values or its ConfigMap.
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The credentials to use, or `kubelet` [default: as kubectl finds them, then the pod's]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate; it can be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP", requires = "as_user")]
    as_groups: Vec<String>,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Status(status::StatusCommand),
    Plan(plan::Plan),
    Explain(explain::Explain),
    Validate(validate::Validate),
    Eval(eval::Eval),
    Cleanup(cleanup::Cleanup),
    Enroll(enroll::Enroll),
    Facts(facts::Facts),
    /// Print the NodePolicy CustomResourceDefinition
    #[command(after_help = "Example:\n  nodeward crd | kubectl apply -f -")]
    Crd {
        /// Also print that of NodeInventory
        #[arg(long)]
        all: bool,
    },
    /// Print a script that completes commands and flags
    #[command(alias = "completion", after_help = "Example:\n  source <(nodeward completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
    /// Print this binary's version
    #[command(after_help = "Example:\n  nodeward version -o json")]
    Version(output::Output),
}

pub fn main() -> ExitCode {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let is_plugin = program.file_stem().is_some_and(|name| name == "kubectl-nodeward");
    let parser = Cli::command().bin_name(if is_plugin { "kubectl nodeward" } else { "nodeward" });
    let parsed = parser.try_get_matches().and_then(|matches| Cli::from_arg_matches(&matches));
    let Cli { common, command } = match parsed {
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
            Self::Status(status) => runtime.block_on(status.run(common)),
            Self::Plan(plan) => runtime.block_on(plan.run(common)),
            Self::Explain(explain) => runtime.block_on(explain.run(common)),
            Self::Eval(eval) => runtime.block_on(eval.run(common)),
            Self::Validate(validate) => validate.run(common),
            Self::Facts(facts) => runtime.block_on(facts.run(common)),
            Self::Crd { all: false } => output::yaml([policy::crd()]),
            Self::Crd { all: true } => {
                output::yaml([serde_json::to_value(policy::crd())?, inventory::crd()])
            }
            Self::Completions { shell } => completions(shell),
            Self::Version(output) => version(&output),
        };
        // Dropping it would wait for a name lookup that hangs.
        runtime.shutdown_background();
        result
    }
}

fn version(output: &output::Output) -> Result<ExitCode> {
    let report = serde_json::json!({"version": env!("CARGO_PKG_VERSION")});
    output.print(&report, |_| output::Page::verbatim(Cli::command().render_version()))?;
    Ok(ExitCode::SUCCESS)
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "nodeward", &mut script);
    output::Page::verbatim(String::from_utf8(script)?).print()?;
    Ok(ExitCode::SUCCESS)
}

impl Common {
    /// What a prediction takes for granted, if no one has said what the agents have.
    fn assumption(&self, config: &Config) -> Option<String> {
        let default = Config::default();
        let is_default =
            (config.full_guard(), &config.sources) == (default.full_guard(), &default.sources);
        (config.origin == Origin::Machine && is_default).then(|| {
            "This assumes agents with the default guard and sources. Give theirs with --config."
                .into()
        })
    }

    /// For a command that speaks of the agents, to which `--config` may give the chart's values.
    fn load(&self, node_name: Option<String>) -> Result<Config> {
        let config = self.read_config(node_name, true)?;
        let is_a_setting = |(name, value): (OsString, OsString)| {
            let name = name.to_string_lossy().to_uppercase();
            !value.is_empty()
                && ["NODEWARD_GUARD", "NODEWARD_NODE_STATUS", "NODEWARD_SOURCES"]
                    .iter()
                    .any(|it| name.starts_with(it))
        };
        let is_given = self.config.is_some() || std::env::vars_os().any(is_a_setting);
        Ok(Config { origin: if is_given { Origin::Given } else { Origin::Machine }, ..config })
    }

    /// For a command that acts on this host.
    fn load_own(&self, node_name: Option<String>) -> Result<Config> {
        self.read_config(node_name, false)
    }

    fn read_config(&self, node_name: Option<String>, takes_chart: bool) -> Result<Config> {
        let text = |text: OsString| text.to_string_lossy().into_owned();
        let mut variables: Vec<_> =
            std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect();
        variables.sort();
        let flags = [
            ("--kubeconfig", "kubeconfig", self.kubeconfig.clone()),
            ("--node-name", "nodeName", node_name),
        ];
        let flags = flags.into_iter().filter_map(|(flag, key, value)| Some((flag, key, value?)));
        let (root, file) = (Path::new("/"), self.config.as_deref());
        config::load(&Origins { root, file, takes_chart, variables, flags: flags.collect() })
    }

    /// The configured credentials. The kubelet's count only if the caller `may_be_kubelet`.
    fn credentials(&self, config: &Config, may_be_kubelet: bool) -> Result<Credentials> {
        if config.uses_kubelet() && may_be_kubelet {
            return Credentials::of_kubelet(&config.host_root);
        }
        let kubeconfig = config.kubeconfig.clone().filter(|_| !config.uses_kubelet());
        Ok(Credentials { kubeconfig, context: self.context.clone(), kubelet_root: None })
    }

    fn role(&self) -> Role {
        let groups = self.as_groups.clone();
        self.as_user.clone().map_or(Role::Plain, |user| Role::Impersonated { user, groups })
    }

    /// For a person's command: a cluster that has just answered. On a host that runs the unit,
    /// the configuration names the kubelet's credentials, but only the flag means them.
    async fn cluster(&self, config: &Config) -> Result<Cluster> {
        let credentials = self.credentials(config, self.kubeconfig.is_some())?;
        let cluster = Cluster::connect(credentials, self.role()).await?;
        match tokio::time::timeout(FIRST_ANSWER, cluster.get::<IgnoredAny>("/version")).await {
            Ok(answer) => answer.map(drop).map_err(anyhow::Error::from),
            Err(_) => Err(anyhow!("no answer within {} s", FIRST_ANSWER.as_secs())),
        }
        .with_context(|| format!("cannot use the cluster at {}", cluster.url))?;
        Ok(cluster)
    }
}

/// The settings of agents that have no inventory: those that were given, else those in the chart's
/// ConfigMap, else this machine's.
async fn agents_config(config: Config, cluster: &Cluster) -> Config {
    if config.origin == Origin::Given {
        return config;
    }
    let found = config_map::find(cluster).await;
    found
        .inspect_err(|error| output::warning(&format!("{error:#}")))
        .ok()
        .flatten()
        .unwrap_or(config)
}

/// Why an owner that was named is not to be found.
fn absence(name: &OwnerName, config: &Config) -> String {
    let sources = config.sources.enforcing();
    let mut kinds = sources.iter().flat_map(|enabled| enabled.source.kinds());
    let (is_read, name) = (kinds.any(|resource| name.is_of_kind(resource.kind)), name.as_str());
    match is_read {
        true => format!("found no {name}, and no node has anything of it"),
        false if config.origin != Origin::Given => format!(
            "found no {name}, and no agent is known to enforce it; if one does, give its --config"
        ),
        false => format!(
            "no source in this configuration enforces {name}; give the agents' with --config"
        ),
    }
}

/// Also takes `node/NAME`, which is how `kubectl get nodes -o name` prints one.
fn node_name(text: &str) -> Result<DnsName, String> {
    text.strip_prefix("node/").unwrap_or(text).to_owned().try_into()
}
