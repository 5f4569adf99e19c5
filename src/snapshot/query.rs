//! Which objects to list and watch, where, and what to keep of them.

use std::{any::TypeId, cmp::Ordering, fmt, path::PathBuf, sync::Arc};

use serde::de::DeserializeOwned;

use super::object::{Body, Meta, Stored, read};
use crate::model::{Node, OwnerId};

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
pub trait Watched: DeserializeOwned + Send + Sync + 'static {
    const RESOURCE: Resource;
    /// Whether they all come from `spec`, so that they change only with the generation.
    const SPEC_ONLY: bool = false;
}

impl Watched for Node {
    const RESOURCE: Resource =
        Resource { group: "", versions: &["v1"], kind: "Node", plural: "nodes" };
}

/// An object that is looked for by a field that the server cannot select on.
pub trait Sought: DeserializeOwned + Send + Sync + 'static {
    /// The values by which it is found.
    fn ids(&self) -> Vec<&str>;

    fn matches(&self, wanted: &str) -> bool {
        self.ids().contains(&wanted)
    }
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
    /// Whether `label` tells one node's objects from the others'.
    is_label_own: bool,
    wanted: Option<String>,
    reader: Reader,
}

impl Query {
    pub fn all<T: Watched>() -> Self {
        let mut query = Self::of::<T>(Target::Known(T::RESOURCE));
        query.reader.spec_only = T::SPEC_ONLY;
        query
    }

    pub fn of<T: DeserializeOwned + Send + Sync + 'static>(target: Target) -> Self {
        let parse = |json: &str| read::<T>(json).map(|body| Arc::new(body) as _);
        let reader = Reader { id: TypeId::of::<T>(), parse, ids: |_| Vec::new(), spec_only: false };
        Self {
            cluster: None,
            target,
            namespace: None,
            field: None,
            label: None,
            is_label_own: false,
            wanted: None,
            reader,
        }
    }

    /// Keeps only what matches, so that a long list takes the memory of one page.
    pub fn search<T: Sought>(resource: Resource, wanted: &str) -> Self {
        let mut query = Self::of::<T>(Target::Known(resource));
        query.wanted = Some(wanted.to_owned());
        query.reader.ids = |json| {
            let ids = |body: T| body.ids().into_iter().map(str::to_owned).collect();
            read(json).map(ids).unwrap_or_default()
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

    /// For a label whose value differs from node to node.
    pub fn with_own_label(self, key: &'static str, value: &str) -> Self {
        Self { is_label_own: true, ..self.with_label(key, value) }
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

    pub fn name(&self) -> Option<&str> {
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
        let fits = self.wanted.as_ref().is_none_or(|id| (self.reader.ids)(json).contains(id));
        fits.then(|| Stored { meta: meta.clone(), body: (self.reader.parse)(json) })
    }

    /// Whether it takes more than an object's metadata to tell if it belongs.
    pub fn is_a_search(&self) -> bool {
        self.wanted.is_some()
    }

    /// See [`Watched::SPEC_ONLY`].
    pub fn reads_spec_only(&self) -> bool {
        self.reader.spec_only
    }

    /// Whether it is the same for every node.
    pub fn is_shared(&self) -> bool {
        self.field.is_none() && self.wanted.is_none() && !self.is_label_own
    }

    /// The query that answers this one and all like it, and the handle under which
    /// [`Self::index`] files this one's part. With `narrow` the server still selects by field.
    pub fn widen(&self, narrow: bool) -> (Self, Option<String>) {
        if let Some((_, value)) = self.label.as_ref().filter(|_| self.is_label_own) {
            let label = self.label.clone().filter(|_| narrow);
            return (Self { label, ..self.clone() }, Some(value.clone()));
        }
        let handle = self.wanted.clone().or(self.field.clone().map(|(_, value)| value));
        // What is left still tells this list from one that is filed in another way.
        let wanted = handle.as_ref().map(|_| self.field.as_ref().map_or("", |f| f.0).to_owned());
        (Self { field: self.field.clone().filter(|_| narrow), wanted, ..self.clone() }, handle)
    }

    /// An object under each handle by which a query like this one would find it.
    pub fn index(&self, meta: &Meta, json: &str) -> Vec<(Option<String>, Stored)> {
        let handles = match (&self.wanted, &self.field) {
            _ if self.is_label_own => {
                let key = self.label.as_ref().map_or("", |(key, _)| key);
                Vec::from_iter(label_of(json, key).map(Some))
            }
            (Some(_), _) => (self.reader.ids)(json).into_iter().map(Some).collect(),
            (None, Some(("metadata.name", _))) => vec![Some(meta.name.to_string())],
            (None, Some((field, _))) => {
                let object: serde_json::Value = json.parse().unwrap_or_default();
                let value = field.split('.').fold(&object, |part, name| &part[name]);
                Vec::from_iter(value.as_str().map(|value| Some(value.to_owned())))
            }
            (None, None) => vec![None],
        };
        let stored = Stored { meta: meta.clone(), body: (self.reader.parse)(json) };
        handles.into_iter().map(|handle| (handle, stored.clone())).collect()
    }
}

/// Passes over the rest of the object, which may be large.
fn label_of(json: &str, key: &str) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Envelope {
        metadata: serde_json::Value,
    }
    Some(read::<Envelope>(json).ok()?.metadata["labels"][key].as_str()?.to_owned())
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
    parse: fn(&str) -> Body,
    /// For a search.
    ids: fn(&str) -> Vec<String>,
    spec_only: bool,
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
