//! `nodeward status --publish`

use std::process::ExitCode;

use anyhow::Result;
use tokio::time::timeout;

use super::{
    Common,
    run::{LAST_LINES, stop_signal},
};
use crate::{
    cluster::Cluster,
    fleet::publisher,
    telemetry::{self, log, service},
};

pub(super) async fn publish(common: &Common) -> Result<ExitCode> {
    let config = common.load(None)?;
    let stopped = stop_signal()?;
    let cluster = Cluster::connect(common.credentials(&config, false)?, common.role()).await?;
    if let Some(address) = &config.listen {
        telemetry::http::listen(address, publisher::metrics::render).await?;
    }
    telemetry::sink::init(config.log.format, config.log.level);
    service::ready();
    let (version, url) = (env!("CARGO_PKG_VERSION"), &cluster.url);
    log::status(&format!("Starting the publisher of nodeward {version} at {url}."));
    tokio::select! {
        biased;
        () = stopped => log::status("Stopping. Each status stays as it is."),
        never = publisher::run(&cluster, &config) => match never {},
    }
    let _ = timeout(LAST_LINES, telemetry::sink::flush()).await;
    Ok(ExitCode::SUCCESS)
}
