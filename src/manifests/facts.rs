//! What `nodeward facts` prints.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::{MANIFEST, name, open, parse};
use crate::{
    model::{Problem, spelling::suggest},
    snapshot::facts::{Fact, HOST_UNREADABLE, Part},
};

/// Beside the parts: the names of those that could not be read in full. What such a part lacks is
/// unknown.
pub const INCOMPLETE: &str = "incomplete";

/// A part that the file lacks is unknown.
pub fn read(path: &Path) -> Result<BTreeMap<Part, Fact>> {
    let fact = |given: String, value: Value, incomplete: &Value| {
        let is_incomplete =
            incomplete.as_array().is_some_and(|names| names.contains(&given[..].into()));
        let part = Part::named(&given);
        let hint = || suggest(&given, Part::ALL.into_iter().map(Part::name));
        let part = part.with_context(|| format!("host has no {given}{}", hint()))?;
        // The file does not keep the cause, and only a feed would report it.
        let doubt = Problem::new(None, HOST_UNREADABLE, None, String::new());
        Ok((part, if is_incomplete { Fact::incomplete(part, value, doubt) } else { value.into() }))
    };
    let read = || {
        let hosts: Result<Vec<Map<_, _>>, _> =
            parse(&mut open(path, &MANIFEST)?, &MANIFEST).collect();
        match <[_; 1]>::try_from(hosts.map_err(|(_, message)| anyhow!(message))?) {
            Ok([mut host]) => {
                let incomplete = host.remove(INCOMPLETE).unwrap_or_default();
                host.into_iter()
                    .map(|(name, value)| fact(name, value, &incomplete))
                    .collect::<Result<_>>()
            }
            Err(_) => bail!("it must have one host's output of `nodeward facts`"),
        }
    };
    read().with_context(|| name(path))
}
