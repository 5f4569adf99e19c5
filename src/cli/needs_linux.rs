//! `nodeward run` and `nodeward facts` on other systems than Linux, where they say so.

use std::process::ExitCode;

use anyhow::{Result, bail};
use clap::Args;

use super::Common;

/// Run the agent for one node (Linux only)
#[derive(Args)]
pub struct Run {
    // Takes any flag, so that the error says "Linux only" and not "unexpected argument".
    #[arg(hide = true, allow_hyphen_values = true)]
    flags: Vec<String>,
}

/// Print this host's `host` input, as JSON (Linux only)
#[derive(Args)]
pub struct Facts {
    #[arg(hide = true, allow_hyphen_values = true)]
    flags: Vec<String>,
}

impl Run {
    pub(super) async fn run(self, _: &Common) -> Result<ExitCode> {
        bail!("the agent runs only on Linux; `nodeward plan` shows here what it would do")
    }
}

impl Facts {
    pub(super) fn run(self, _: &Common) -> Result<ExitCode> {
        bail!(
            "facts are read only on Linux; run `nodeward facts` on the node, or in its agent's pod"
        )
    }
}
