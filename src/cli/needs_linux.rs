//! `run`, a plain `facts` and `status --publish` on other systems than Linux, where they say so.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;

use super::{Common, output::Page};

/// Run the agent for one node (Linux only)
#[derive(Args)]
pub struct Run {
    // Takes any flag, so that the error says "Linux only" and not "unexpected argument".
    #[arg(hide = true, allow_hyphen_values = true)]
    flags: Vec<String>,
}

impl Run {
    pub(super) async fn run(self, _: &Common) -> Result<ExitCode> {
        bail!("the agent runs only on Linux; `nodeward plan` shows here what it would do")
    }
}

/// In place of this host's facts.
pub(super) fn read(_: &Common) -> Result<Page> {
    bail!("a host's own facts are read only on Linux; name a node, or give --all")
}

pub(super) async fn publish(_: &Common) -> Result<ExitCode> {
    bail!("the publisher runs only on Linux; `nodeward status` shows here what it would write")
}

/// No node runs this system, so a command here is never on one.
pub(super) fn runner(
    _: &crate::config::Config,
    _: &str,
) -> Option<crate::fleet::forecast::CheckRunner> {
    None
}
