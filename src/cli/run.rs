//! `nodeward run`

use std::process::ExitCode;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};

use super::Common;
use crate::{
    agent::Agent,
    cluster::Cluster,
    config::Config,
    telemetry::{self, log},
};

/// Run the agent for one node
#[derive(Args)]
#[command(after_help = "Examples:
  nodeward run
  nodeward run --node-name worker-1 --once --dry-run")]
pub struct Run {
    /// The Node to look after [default: $NODE_NAME, else the host name]
    #[arg(long, value_name = "NAME")]
    node_name: Option<String>,
    /// Bring the Node up to date, then exit
    #[arg(long)]
    once: bool,
    /// Log what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Run {
    pub(super) fn run(self, common: Common) -> anyhow::Result<ExitCode> {
        let config = common.load(self.node_name.clone())?;
        let node_name = config.node_name()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        telemetry::init(&config.log, node_name.as_str());
        let result =
            runtime.block_on(self.until_stopped(&config, node_name.as_str(), common.context));
        // Dropping it would wait for a name lookup that hangs.
        runtime.shutdown_background();
        Ok(result.map_or_else(
            |error| {
                log::fatal(&format!("{error:#}"));
                ExitCode::FAILURE
            },
            |()| ExitCode::SUCCESS,
        ))
    }

    async fn until_stopped(
        &self,
        config: &Config,
        node_name: &str,
        context: Option<String>,
    ) -> anyhow::Result<()> {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let work = async {
            let cluster = Cluster::connect(config.kubeconfig.as_deref(), context).await?;
            let version = env!("CARGO_PKG_VERSION");
            log::status(&format!(
                "Starting nodeward {version} for Node/{node_name} at {}.",
                cluster.url
            ));
            log::detail(&format!("The configuration is {}", serde_json::to_string(config)?));
            let agent = Agent::new(cluster, node_name, config, self.dry_run);
            if self.once { agent.run_once().await } else { agent.run().await }
        };
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            result = work => return result,
        }
        // A patch in flight is applied whole or not at all, so there is nothing to finish.
        anyhow::ensure!(!self.once, "stopped before the Node was known to be up to date");
        log::status("Stopping. The Node's keys stay as they are.");
        Ok(())
    }
}
