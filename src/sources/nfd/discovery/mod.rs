//! Turns the host's facts into Node Feature Discovery's features.
//!
//! The source collects what its rules and the default labels read in a [`Wanted`], asks for its
//! [`Wanted::parts`], and calls [`discover`].

mod conversions;
#[cfg(all(test, target_os = "linux"))]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::conversions::{FEATURES, Reading};
use super::features::Features;
use crate::{
    snapshot::{Input, facts::Part},
    sources::Context,
};

/// The features of the host that something reads, each with the elements that it reads. A name
/// that no host has, such as a third party's, is ignored.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted(BTreeMap<&'static str, Elements>);

#[derive(Clone, Debug, PartialEq)]
enum Elements {
    All,
    Named(BTreeSet<String>),
}

impl Wanted {
    /// With every element.
    pub fn add(&mut self, feature: &str) {
        self.0.extend(known(feature).map(|feature| (feature, Elements::All)));
    }

    /// With only these elements, so that a fault in any other field of a device does no harm.
    pub fn add_elements<T: AsRef<str>>(
        &mut self,
        feature: &str,
        names: impl IntoIterator<Item = T>,
    ) {
        let Some(feature) = known(feature) else { return };
        if let Elements::Named(all) = self.0.entry(feature).or_insert(Elements::Named([].into())) {
            all.extend(names.into_iter().map(|name| name.as_ref().to_owned()));
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|feature, _| keep(feature));
    }

    /// The parts of the host's facts that these features are made of.
    pub fn parts(&self) -> BTreeSet<Part> {
        let rows = FEATURES.iter().filter(|(feature, ..)| self.0.contains_key(feature));
        rows.flat_map(|(_, parts, _)| parts.iter().copied()).collect()
    }
}

fn known(feature: &str) -> Option<&'static str> {
    FEATURES.iter().map(|row| row.0).find(|name| *name == feature)
}

#[derive(Debug, Default)]
pub struct Discovery {
    /// A feature that is wanted, and is neither here nor in `unknown`, is absent.
    pub features: Features,
    pub unknown: BTreeMap<&'static str, Unknown>,
}

/// Why a feature is not known just now.
#[derive(Clone, Debug, PartialEq)]
pub enum Unknown {
    /// The part has not been read yet, or a command's copy of it lacks something. Nothing is wrong.
    Unanswered(Part),
    /// A problem of this node, in sentences that give the cause or the cure.
    Unreadable(String),
}

pub fn discover(context: &Context<'_>, wanted: &Wanted) -> Discovery {
    let Context { snapshot, node_name, host_root, .. } = *context;
    let mut discovery = Discovery::default();
    for &(feature, parts, convert) in FEATURES {
        let Some(elements) = wanted.0.get(feature) else { continue };
        let lacking = parts.iter().find(|&&part| snapshot.host(part).is_none());
        let unknown = match lacking {
            Some(&part) if snapshot.has_failed(&Input::Host(host_root.into(), part)) => {
                Unknown::Unreadable(format!("{part} cannot be read. {}", part.cure()))
            }
            Some(&part) => Unknown::Unanswered(part),
            None => match convert(&Reading { snapshot, node_name, elements }) {
                Some(found) => {
                    found.add_to(&mut discovery.features, feature);
                    continue;
                }
                None => match parts.iter().find_map(|&part| snapshot.host(part)?.cause()) {
                    Some(cause) => Unknown::Unreadable(cause.into()),
                    None => Unknown::Unanswered(parts[0]),
                },
            },
        };
        discovery.unknown.insert(feature, unknown);
    }
    discovery
}
