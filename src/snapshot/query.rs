//! Which objects to list and watch, where, and what to keep of them.

use std::{any::TypeId, cmp::Ordering, fmt, path::PathBuf};

use serde::de::DeserializeOwned;

use super::object::{Body, Meta, Stored, read};
use crate::plan::{Node, OwnerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// Empty for the core group. Any other is taken to come from a CRD.
    pub group: &'static str,
    /// Those that the source can read, best first.
    pub versions: &'static [&'static str],
    pub kind: &'static str,
    pub plural: &'static str,
}

impl Resource {
    pub fn owner(&self, meta: &Meta) -> OwnerId {
        OwnerId::new(self.group, self.kind, meta.namespace.as_deref(), &meta.name)
    }

    pub fn crd_name(&self) -> Option<String> {
        (!self.group.is_empty()).then(|| format!("{}.{}", self.plural, self.group))
    }
}

/// The fields that a source keeps of one kind of object. They are read once for each change.
pub trait Watched: DeserializeOwned + Send + 'static {
    const RESOURCE: Resource;
}

impl Watched for Node {
    const RESOURCE: Resource =
        Resource { group: "", versions: &["v1"], kind: "Node", plural: "nodes" };
}

/// An object that is looked for by a field that the server cannot select on.
pub trait Sought: DeserializeOwned + Send + 'static {
    fn matches(&self, wanted: &str) -> bool;
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Target {
    Known(Resource),
    /// A kind that another object refers to. Discovery says where it is served.
    Referenced {
        group: String,
        version: Option<String>,
        kind: String,
    },
}

/// Every name in a query must be a DNS name, so that it needs no escaping in a URL or a selector.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    /// The kubeconfig of another cluster than the Node's.
    pub cluster: Option<PathBuf>,
    pub target: Target,
    pub namespace: Option<String>,
    /// A field and the value that it must have.
    pub field: Option<(&'static str, String)>,
    pub label: Option<(&'static str, String)>,
    wanted: Option<String>,
    reader: Reader,
}

impl Query {
    pub fn all<T: Watched>() -> Self {
        Self::of::<T>(Target::Known(T::RESOURCE))
    }

    pub fn of<T: DeserializeOwned + Send + 'static>(target: Target) -> Self {
        let parse = |json: &str, _: &str| Some(read::<T>(json).map(|body| Box::new(body) as _));
        let reader = Reader { id: TypeId::of::<T>(), parse };
        Self {
            cluster: None,
            target,
            namespace: None,
            field: None,
            label: None,
            wanted: None,
            reader,
        }
    }

    /// Keeps only what matches, so that a long list takes the memory of one page.
    pub fn search<T: Sought>(resource: Resource, wanted: &str) -> Self {
        let mut query = Self::of::<T>(Target::Known(resource));
        query.wanted = Some(wanted.to_owned());
        query.reader.parse = |json, wanted| {
            Some(Ok(Box::new(read::<T>(json).ok().filter(|body| body.matches(wanted))?)))
        };
        query
    }

    pub fn named(self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }

    pub fn with_field(self, field: &'static str, value: &str) -> Self {
        Self { field: Some((field, value.to_owned())), ..self }
    }

    pub fn with_label(self, key: &'static str, value: &str) -> Self {
        Self { label: Some((key, value.to_owned())), ..self }
    }

    pub fn within(self, cluster: Option<PathBuf>, namespace: Option<&str>) -> Self {
        Self { cluster, namespace: namespace.map(str::to_owned), ..self }
    }

    pub fn kind(&self) -> &str {
        match &self.target {
            Target::Known(resource) => resource.kind,
            Target::Referenced { kind, .. } => kind,
        }
    }

    pub(super) fn name(&self) -> Option<&str> {
        self.field
            .as_ref()
            .filter(|(field, _)| *field == "metadata.name")
            .map(|(_, name)| name.as_str())
    }

    pub(super) fn reads<T: 'static>(&self) -> bool {
        self.reader.id == TypeId::of::<T>()
    }

    /// None if a search passes the object over.
    pub fn store(&self, meta: &Meta, json: &str) -> Option<Stored> {
        let body = (self.reader.parse)(json, self.wanted.as_deref().unwrap_or_default())?;
        Some(Stored { meta: meta.clone(), body })
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name() {
            Some(name) => write!(f, "{}/{name}", self.kind()),
            None => write!(f, "{} objects", self.kind()),
        }
    }
}

/// Compared by its type, because a function's address says nothing.
#[derive(Clone, Debug)]
struct Reader {
    id: TypeId,
    parse: fn(&str, &str) -> Option<Body>,
}

impl PartialEq for Reader {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Reader {}

impl PartialOrd for Reader {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Reader {
    fn cmp(&self, other: &Self) -> Ordering {
        self.id.cmp(&other.id)
    }
}
