//! `nodeward facts` with no argument, which reads this host.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::{
    Common,
    output::{self, Page},
};
use crate::{
    host::facts,
    snapshot::facts::{INCOMPLETE, Part},
};

pub(super) fn read(common: &Common) -> Result<Page> {
    let config = common.load_own(None)?;
    let (mut host, mut incomplete) = (BTreeMap::new(), Vec::new());
    for part in Part::ALL {
        match facts::read(part, &config.host_root, &config.features_dir) {
            Ok(fact) => {
                fact.problems.iter().for_each(|problem| output::warning(&problem.message));
                if !fact.problems.is_empty() {
                    incomplete.push(part.name());
                }
                host.insert(part.name(), fact.to_json());
            }
            Err(why) => output::warning(&format!("{part} is unknown: {why:#}. {}", part.cure())),
        }
    }
    if !incomplete.is_empty() {
        host.insert(INCOMPLETE, json!(incomplete));
    }
    Page::json(&host)
}
