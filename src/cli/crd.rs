//! `nodeward crd`

use std::process::ExitCode;

use super::output::Page;
use crate::sources::policy;

pub fn run() -> anyhow::Result<ExitCode> {
    Page::yaml(&[policy::crd()])?.print()?;
    Ok(ExitCode::SUCCESS)
}
