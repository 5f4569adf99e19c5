//! What `nodeward facts` prints.

use std::{collections::BTreeMap, path::Path};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::{MANIFEST, name, open, parse, schema::suggest};
use crate::host::facts::{Fact, Part};

/// A part that the file lacks is unknown.
pub fn read(path: &Path) -> Result<BTreeMap<Part, Fact>> {
    let fact = |(given, value): (String, Value)| {
        let part = Part::ALL.into_iter().find(|part| part.name() == given);
        let hint = || suggest(&given, Part::ALL.into_iter().map(Part::name));
        Ok((part.with_context(|| format!("host has no {given}{}", hint()))?, value.into()))
    };
    let read = || {
        let hosts: Result<Vec<Map<_, _>>, _> =
            parse(&mut open(path, &MANIFEST)?, &MANIFEST).collect();
        match <[_; 1]>::try_from(hosts.map_err(|(_, message)| anyhow!(message))?) {
            Ok([host]) => host.into_iter().map(fact).collect::<Result<_>>(),
            Err(_) => bail!("it must have one host's output of `nodeward facts`"),
        }
    };
    read().with_context(|| name(path))
}
