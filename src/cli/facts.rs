//! `nodeward facts`

use std::{collections::BTreeMap, process::ExitCode};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::{
    Common,
    output::{self, Page},
};
use crate::{host::facts, manifests::facts::INCOMPLETE, snapshot::facts::Part};

/// Print this host's `host` input, as JSON
///
/// A part or a field that cannot be read is left out, with a warning. No cluster is needed.
#[derive(Args)]
#[command(after_help = "Example:\n  nodeward facts > facts.json")]
pub struct Facts {
    /// The form of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "json", value_parser = ["json"])]
    output: String,
}

impl Facts {
    pub fn run(self, common: &Common) -> Result<ExitCode> {
        let root = common.load(None)?.host_root;
        let (mut host, mut incomplete) = (BTreeMap::new(), Vec::new());
        for part in Part::ALL {
            match facts::read(part, &root) {
                Ok(fact) => {
                    fact.problems.iter().for_each(|problem| output::warning(&problem.message));
                    if !fact.problems.is_empty() {
                        incomplete.push(part.name());
                    }
                    host.insert(part.name(), fact.value);
                }
                Err(why) => {
                    output::warning(&format!("{part} is unknown: {why:#}. {}", part.cure()))
                }
            }
        }
        if !incomplete.is_empty() {
            host.insert(INCOMPLETE, json!(incomplete));
        }
        Page::json(&host)?.print()?;
        Ok(ExitCode::SUCCESS)
    }
}
