//! Lets `nodeward explain` run a node's checks when it is on that node.

use crate::{config::Config, fleet::forecast::CheckRunner, host, platform};

/// `config` must be this machine's own. What the cluster says never makes a command run a check,
/// or a policy could probe the machine of whoever asks about it.
pub(super) fn runner(config: &Config, node: &str) -> Option<CheckRunner> {
    let is_here = match config.given_node_name().ok()? {
        Some(name) => name.as_str() == node,
        None => platform::host_name().ok()?.eq_ignore_ascii_case(node),
    };
    let root = config.host_root.clone();
    (is_here && config.sources.policy.checks).then(|| -> CheckRunner {
        Box::new(move |check| {
            let root = root.clone();
            Box::pin(async move { host::checks::run(&root, &check).await })
        })
    })
}
