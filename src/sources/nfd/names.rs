//! The names that a rule could give, for when it is not known which it does give.

use std::collections::BTreeMap;

/// NFD's prefix for a name that has none.
pub const DEFAULT_PREFIX: &str = "feature.node.kubernetes.io/";

pub fn qualified(name: &str) -> String {
    if name.contains('/') { name.to_owned() } else { format!("{DEFAULT_PREFIX}{name}") }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Names {
    Exactly(String),
    StartingWith(String),
}

impl Names {
    pub const ALL: Self = Self::StartingWith(String::new());

    /// The same names as they are on a Node. The slash of a name may come after its known start.
    pub fn qualified(&self) -> Vec<Self> {
        match self {
            Self::Exactly(name) => vec![Self::Exactly(qualified(name))],
            Self::StartingWith(start) if start.is_empty() || start.contains('/') => {
                vec![self.clone()]
            }
            Self::StartingWith(start) => vec![Self::StartingWith(qualified(start)), self.clone()],
        }
    }

    pub fn contains(&self, name: &str) -> bool {
        match self {
            Self::Exactly(own) => name == own,
            Self::StartingWith(start) => name.starts_with(start),
        }
    }
}

/// A value for each of many [`Names`]. Where they overlap, the greatest counts.
#[derive(Debug)]
pub struct NameMap<V> {
    exact: BTreeMap<String, V>,
    starts: BTreeMap<String, V>,
    longest_start: usize,
}

impl<V> Default for NameMap<V> {
    fn default() -> Self {
        Self { exact: BTreeMap::new(), starts: BTreeMap::new(), longest_start: 0 }
    }
}

impl<V: Copy + Ord> NameMap<V> {
    pub fn insert(&mut self, names: Names, value: V) {
        let entry = match names {
            Names::Exactly(name) => self.exact.entry(name),
            Names::StartingWith(start) => {
                self.longest_start = self.longest_start.max(start.len());
                self.starts.entry(start)
            }
        };
        entry.and_modify(|old| *old = value.max(*old)).or_insert(value);
    }

    pub fn get(&self, name: &str) -> Option<V> {
        let longest = name.len().min(self.longest_start);
        let starts = (0..=longest).filter_map(|end| self.starts.get(name.get(..end)?));
        starts.chain(self.exact.get(name)).copied().max()
    }
}
