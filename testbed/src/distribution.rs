//! A userland other than the one that built the binary: see `scripts/bootstrap-debian`.

use std::path::PathBuf;

use anyhow::Result;

use crate::{
    assets,
    command::run,
    isolation::{confined, require},
};

/// Its root folder. Call this before [`crate::isolated`]: the first call downloads.
pub fn other_distribution() -> Result<PathBuf> {
    require(&["mmdebstrap", "setpriv", "unshare"])?;
    assets::cached("other-distribution", |folder| run(confined("bootstrap-debian").arg(folder)))
}
