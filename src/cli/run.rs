//! `nodeward run`

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use anyhow::Result;
use clap::Args;
use futures::FutureExt;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use super::Common;
use crate::{
    agent::{Agent, ONCE_PATIENCE},
    cluster::{Backoff, Cluster, Context, Failure, Role},
    config::{self, Config},
    model::{Problem, Reason, settings::DnsName},
    platform,
    telemetry::{self, log, service, stats::STATS},
};

/// How long the log may delay an exit that a signal asks for.
pub(super) const LAST_LINES: Duration = Duration::from_millis(500);

/// Run the agent for one node
#[derive(Args)]
#[command(after_help = "Examples:
  nodeward run
  nodeward run --node-name worker-1 --once --dry-run")]
pub struct Run {
    /// The Node to look after [default: $NODE_NAME, else the kubelet's name, else the host name]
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
    pub(super) async fn run(self, common: &Common) -> Result<ExitCode> {
        let config = common.load_own(self.node_name.clone())?;
        if let Some(name) = config.given_node_name()? {
            log::name_node(name.as_str());
        }
        telemetry::sink::init(config.log.format, config.log.level);
        let stopped = stop_signal()?.shared();
        let result = self.until_stopped(&config, common, stopped.clone()).await;
        match &result {
            Ok(()) => service::report("Stopped."),
            Err(error) => log::fatal(&format!("{error:#}")),
        }
        tokio::select! {
            () = telemetry::sink::flush() => {}
            () = stopped.then(|()| sleep(LAST_LINES)) => {}
        }
        Ok(if result.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    async fn until_stopped(
        &self,
        config: &Config,
        common: &Common,
        stopped: impl Future<Output = ()>,
    ) -> Result<()> {
        // A trial beside a running agent reads the same configuration, and must not need its port.
        if let Some(address) = config.listen.as_ref().filter(|_| !self.once) {
            telemetry::http::listen(address, || STATS.render()).await?;
        }
        service::ready();
        let work = async {
            let (cluster, node_name) = self.connect(config, common).await?;
            let (node_name, version) = (node_name.as_str(), env!("CARGO_PKG_VERSION"));
            log::name_node(node_name);
            let url = &cluster.url;
            log::status(&format!("Starting nodeward {version} for Node/{node_name} at {url}."));
            log::detail(&format!("The configuration is {}", serde_json::to_string(config)?));
            let agent = Agent::new(cluster, node_name, config, self.dry_run);
            if self.once { agent.run_once().await } else { agent.run().await }
        };
        tokio::select! {
            biased;
            () = stopped => {}
            result = work => return result,
        }
        // A patch in flight is applied whole or not at all, so there is nothing to finish.
        anyhow::ensure!(!self.once, "stopped before the Node was known to be up to date");
        log::status("Stopping. The Node's keys stay as they are.");
        Ok(())
    }

    /// A kubelet writes its kubeconfig only once it has bootstrapped, wherever that file is. But a
    /// person who types a wrong path wants to hear so at once.
    fn waits_for_credentials(&self, config: &Config, common: &Common) -> bool {
        let is_typed = common.kubeconfig.is_some() && !service::is_under_systemd();
        config.uses_kubelet() || (config.kubeconfig.is_some() && !is_typed && !self.once)
    }

    async fn connect(&self, config: &Config, common: &Common) -> Result<(Cluster, DnsName)> {
        let waits = self.waits_for_credentials(config, common);
        let (started, mut said, mut backoff) = (Instant::now(), String::new(), Backoff::default());
        loop {
            let (error, is_costly) = match read_credentials(config, common, waits) {
                Err(error) => (error, false),
                Ok((context, certified)) => {
                    let (name, is_costly) =
                        (node_name(config, certified)?, context.has_costly_login());
                    match Cluster::log_in(context, role(config, common, &name)).await {
                        Ok(cluster) => return Ok((cluster, name)),
                        Err(error) => (error, is_costly),
                    }
                }
            };
            if !waits {
                return Err(error);
            }
            let missing = format!("{error:#}");
            let patient = !self.once || started.elapsed() < ONCE_PATIENCE;
            anyhow::ensure!(patient, "found no credentials of the kubelet: {missing}");
            // Look for a file every second, but back off from a provider that the whole fleet asks.
            let refusal = Failure::status(401, String::new());
            let pause = if is_costly { backoff.after(&refusal) } else { Duration::from_secs(1) };
            if said != missing {
                report_waiting(config, &missing);
                said = missing;
            }
            service::idle(Some(Instant::now() + pause), std::future::pending()).await;
        }
    }
}

/// Ends at SIGTERM or SIGINT, which are caught from now on.
pub(super) fn stop_signal() -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Also returns the node that the client certificate names. If the caller `waits`, a kubeconfig
/// that looks half written is an error too.
fn read_credentials(
    config: &Config,
    common: &Common,
    waits: bool,
) -> Result<(Context, Option<String>)> {
    let context = common.credentials(config, true)?.read()?;
    if waits {
        context.ensure_complete()?;
    }
    // Only the kubelet's certificate must name a node. Another kubeconfig may be a person's.
    let certified = context.certified_node();
    let certified = if config.uses_kubelet() { certified? } else { certified.unwrap_or_default() };
    Ok((context, certified))
}

fn node_name(config: &Config, certified: Option<String>) -> Result<DnsName> {
    match (config.given_node_name()?, certified) {
        (Some(given), _) => Ok(given),
        (None, Some(name)) => config::node_name("the kubelet's certificate", name.as_ref()),
        (None, None) => config::node_name("the host name", &platform::host_name()?),
    }
}

fn role(config: &Config, common: &Common, node: &DnsName) -> Role {
    match (config.enrolled, config.uses_kubelet()) {
        _ if common.as_user.is_some() => common.role(),
        (true, _) => Role::Enrolled(node.as_str().into()),
        (false, true) => Role::Kubelet(node.as_str().into()),
        (false, false) => Role::Plain,
    }
}

/// Every host waits for its kubelet. A path that someone set may be a mistake, so that is a warning.
fn report_waiting(config: &Config, missing: &str) {
    if config.uses_kubelet() {
        log::status(&format!("Waiting for the kubelet's credentials: {missing}."));
        service::report("Waiting for the kubelet's credentials.");
    } else {
        let message = format!("Waiting for usable credentials: {missing}.");
        log::problem(&Problem::new(None, Reason::NO_CREDENTIALS, None, message));
        service::report("Waiting for usable credentials.");
    }
}
