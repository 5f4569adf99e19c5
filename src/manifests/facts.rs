//! What `nodeward facts` prints.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::{MANIFEST, as_kubectl, name, open};
use crate::{
    config::yaml::{Allowance, YamlFile},
    model::{Problem, spelling::suggest},
    snapshot::facts::{Fact, HOST_UNREADABLE, INCOMPLETE, Part},
};

/// A part that the file lacks is unknown.
pub fn read(path: &Path) -> Result<BTreeMap<Part, Fact>> {
    open(path, MANIFEST).and_then(parse).with_context(|| name(path))
}

pub(super) fn parse(mut yaml: YamlFile) -> Result<BTreeMap<Part, Fact>> {
    let hosts: Result<Vec<Map<_, _>>, _> =
        yaml.documents(as_kubectl(), &mut Allowance::default()).collect();
    let Ok([mut host]) = <[_; 1]>::try_from(hosts.map_err(|(_, message)| anyhow!(message))?) else {
        bail!("it must have one host's output of `nodeward facts`");
    };
    let incomplete = host.remove(INCOMPLETE).unwrap_or_default();
    let fact = |(name, value): (String, Value)| {
        let hint = || suggest(&name, Part::NAMES.iter().copied());
        let part = Part::named(&name).with_context(|| format!("host has no {name}{}", hint()))?;
        let is_whole = incomplete.as_array().is_none_or(|names| !names.contains(&name.into()));
        // The file does not keep the cause, and only a feed would report it.
        let problem = Problem::new(None, HOST_UNREADABLE, None, String::new());
        Ok((
            part,
            if is_whole {
                Fact::of_copy(part, value)
            } else {
                Fact::incomplete(part, value, problem)
            },
        ))
    };
    host.into_iter().map(fact).collect()
}
