//! `nodeward crd`

use std::io::{self, ErrorKind, Write};

use crate::sources::policy;

pub fn run() -> anyhow::Result<()> {
    let yaml = serde_saphyr::to_string(&policy::crd())?;
    match io::stdout().write_all(yaml.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}
