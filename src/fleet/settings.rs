//! Chooses the guard and the sources by which each node is forecast, and can say where they and the
//! facts came from.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::inventories::{Entry, Lack};
use crate::{
    config::{Config, Origin},
    model::settings::SourceMode,
};

pub struct Settings {
    /// For a node with no inventory, or for all if a person gave it.
    pub common: Arc<Config>,
    /// The last inventory's settings, with their text. The next node usually has the same.
    last: Option<(Arc<str>, Arc<Config>)>,
    lacks: BTreeMap<String, Lack>,
    has_used_inventories: bool,
    has_used_common: bool,
    /// The nodes whose agents say that they do not enforce NodePolicies.
    observers: BTreeSet<String>,
    /// The sources that some node enforces.
    enforced: BTreeSet<&'static str>,
}

pub struct Choice {
    pub config: Arc<Config>,
    /// Whether the cluster supplied `config`, so that the caller may not be allowed all it reads.
    pub is_from_cluster: bool,
    pub has_inventory: bool,
}

impl Settings {
    pub fn new(common: &Config) -> Self {
        let (last, lacks, has_used_inventories, has_used_common, enforced) = Default::default();
        let common = Arc::new(common.clone());
        Self {
            common,
            last,
            lacks,
            observers: BTreeSet::new(),
            has_used_inventories,
            has_used_common,
            enforced,
        }
    }

    pub fn choose(&mut self, node: &str, entry: Result<Arc<Entry>, Lack>) -> Choice {
        let own = entry.and_then(|entry| match self.common.origin {
            Origin::Given => Ok(None),
            _ => self.read(&entry.agent).map(Some),
        });
        match own {
            Ok(_) => self.lacks.remove(node),
            Err(lack) => self.lacks.insert(node.to_owned(), lack),
        };
        let (has_inventory, own) = (own.is_ok(), own.ok().flatten());
        self.has_used_inventories |= has_inventory;
        self.has_used_common |= own.is_none();
        let is_from_cluster = own.is_some() || matches!(self.common.origin, Origin::Cluster(_));
        // Every agent is taken to enforce policies. Otherwise a node that will never follow one
        // would drop out of its status, and a wait for that policy would succeed.
        let own = own.map(|mut config| {
            if config.sources.policy.mode != SourceMode::Enforce {
                self.observers.insert(node.to_owned());
                Arc::make_mut(&mut config).sources.policy.mode = SourceMode::Enforce;
            }
            config
        });
        let config = own.unwrap_or_else(|| self.common.clone());
        self.enforced.extend(config.sources.enforcing().iter().map(|source| source.name));
        Choice { config, is_from_cluster, has_inventory }
    }

    fn read(&mut self, agent: &Arc<str>) -> Result<Arc<Config>, Lack> {
        if let Some((_, config)) = self.last.as_ref().filter(|(text, _)| text == agent) {
            return Ok(config.clone());
        }
        let config = Arc::new(Config::of_inventory(agent).map_err(|_| Lack::Unreadable)?);
        self.last = Some((agent.clone(), config.clone()));
        Ok(config)
    }

    /// Whether any node goes by the common settings. With no node at all, they are all there is.
    pub fn uses_common(&self) -> bool {
        self.has_used_common || !self.has_used_inventories
    }

    pub fn any_is_from_cluster(&self) -> bool {
        match self.common.origin {
            Origin::Given => false,
            Origin::Machine => self.has_used_inventories,
            Origin::Cluster(_) => true,
        }
    }

    pub fn is_enforced(&self, source: &str) -> bool {
        self.enforced.contains(source)
            || self.uses_common()
                && self.common.sources.enforcing().iter().any(|it| it.name == source)
    }

    /// A fleet with no inventories hears nothing of them.
    pub fn notes(&self) -> Vec<String> {
        let what = if self.common.origin == Origin::Given { "facts" } else { "facts and settings" };
        let own = self
            .has_used_inventories
            .then(|| format!("A node's {what} are from its NodeInventory."));
        let mut nodes = BTreeMap::<_, Vec<_>>::new();
        for (node, lack) in &self.lacks {
            if self.has_used_inventories || matches!(lack, Lack::Outdated | Lack::Unreadable) {
                nodes.entry(lack).or_default().push(node);
            }
        }
        let lacks = nodes.iter().map(|(lack, nodes)| {
            format!("The {what} of {} are uncertain: {lack}.", super::first_few(nodes))
        });
        let whose = if self.has_used_inventories { "The other agents'" } else { "The agents'" };
        let common = match &self.common.origin {
            Origin::Cluster(place) if self.uses_common() => {
                Some(format!("{whose} guard and sources are from {place}."))
            }
            _ => None,
        };
        let observers = (!self.observers.is_empty()).then(|| {
            let nodes = super::first_few(&Vec::from_iter(&self.observers));
            format!(
                "The agent on {nodes} does not enforce NodePolicies, and is counted as if it did."
            )
        });
        own.into_iter().chain(lacks).chain(observers).chain(common).collect()
    }

    pub fn forget_notes(&mut self) {
        self.lacks.clear();
        self.observers.clear();
    }
}
