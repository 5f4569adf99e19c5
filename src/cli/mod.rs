//! The command line.

mod crd;
mod run;

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{Args, Parser, Subcommand};

use crate::{
    config::{self, Config, Origins},
    telemetry::log,
};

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
    /// The credentials to use [default: as kubectl finds them, then the pod's]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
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
    let result = match command {
        Command::Run(run) => run.run(common),
        Command::Crd => crd::run().map(|()| ExitCode::SUCCESS),
    };
    result.unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "error: {}", log::printable(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

impl Common {
    fn load(&self, node_name: Option<String>) -> anyhow::Result<Config> {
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
}
