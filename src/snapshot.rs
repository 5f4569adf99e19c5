//! What is known of the cluster right now. Sources say what they need as queries, the
//! agent's watches fill in the answers, and nothing here does I/O.

use std::{
    any::{Any, TypeId},
    collections::BTreeMap,
    fmt,
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};

use crate::plan::{Node, OwnerId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// Empty for the core group. Any other is taken to come from a CRD.
    pub group: &'static str,
    pub version: &'static str,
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
    const RESOURCE: Resource = Resource { group: "", version: "v1", kind: "Node", plural: "nodes" };
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Arc<str>,
    pub namespace: Option<Arc<str>>,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    /// Null in a bookmark of Kubernetes 1.32.
    pub creation_timestamp: Option<Timestamp>,
    /// Only its presence counts.
    deletion_timestamp: Option<String>,
    pub finalizers: Vec<String>,
}

impl Meta {
    pub fn parse(object: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Envelope {
            metadata: Meta,
        }
        serde_json::from_str(object).map(|envelope: Envelope| envelope.metadata)
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    fn place(&self) -> Place {
        (self.namespace.clone(), self.name.clone())
    }
}

type Place = (Option<Arc<str>>, Arc<str>);
type Body = Result<Box<dyn Any + Send>, String>;

/// An object that does not parse is kept with its error, or it would read as deleted.
pub struct Stored {
    meta: Meta,
    body: Body,
}

pub struct Object<'a, T> {
    pub meta: &'a Meta,
    pub body: Result<&'a T, &'a str>,
}

/// Something to list and watch.
#[derive(Clone)]
pub struct Query {
    pub scope: Scope,
    parse: fn(&str) -> Body,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Scope {
    pub resource: Resource,
    pub name: Option<String>,
    read_as: TypeId,
}

impl Query {
    pub fn all<T: Watched>() -> Self {
        Self {
            scope: Scope { resource: T::RESOURCE, name: None, read_as: TypeId::of::<T>() },
            parse: |json| Ok(Box::new(read::<T>(json)?)),
        }
    }

    pub fn named<T: Watched>(name: &str) -> Self {
        let mut query = Self::all::<T>();
        query.scope.name = Some(name.to_owned());
        query
    }

    pub fn store(&self, meta: Meta, json: &str) -> Stored {
        Stored { meta, body: (self.parse)(json) }
    }
}

/// Parses JSON, naming the field in an error. A position in text that no one sees is left out.
pub fn read<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            let position =
                format!(" at line {} column {}", error.inner().line(), error.inner().column());
            error.to_string().replace(&position, "")
        },
    )
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.name {
            Some(name) => write!(f, "{}/{name}", self.resource.kind),
            None => write!(f, "{} objects", self.resource.kind),
        }
    }
}

#[derive(Default)]
pub struct Snapshot {
    /// A query has an entry only while its answer is complete and current.
    answers: BTreeMap<Scope, BTreeMap<Place, Stored>>,
}

impl Snapshot {
    /// Every `T`, or `None` if that is unknown.
    pub fn all<T: Watched>(&self) -> Option<Vec<Object<'_, T>>> {
        self.answer(&Query::all::<T>().scope)
    }

    /// The `T` of this name if it exists, or `None` if that is unknown.
    pub fn named<T: Watched>(&self, name: &str) -> Option<Option<Object<'_, T>>> {
        Some(self.answer(&Query::named::<T>(name).scope)?.pop())
    }

    fn answer<T: Watched>(&self, scope: &Scope) -> Option<Vec<Object<'_, T>>> {
        let objects = self.answers.get(scope)?.values().map(|Stored { meta, body }| {
            let body = match body {
                Ok(body) => Ok(body.downcast_ref()?),
                Err(error) => Err(error.as_str()),
            };
            Some(Object { meta, body })
        });
        objects.collect()
    }

    pub fn replace(&mut self, scope: &Scope, objects: Vec<Stored>) {
        let objects = objects.into_iter().map(|object| (object.meta.place(), object));
        self.answers.insert(scope.clone(), objects.collect());
    }

    pub fn put(&mut self, scope: &Scope, object: Stored) {
        if let Some(objects) = self.answers.get_mut(scope) {
            objects.insert(object.meta.place(), object);
        }
    }

    pub fn remove(&mut self, scope: &Scope, meta: &Meta) {
        if let Some(objects) = self.answers.get_mut(scope) {
            objects.remove(&meta.place());
        }
    }

    pub fn forget(&mut self, scope: &Scope) {
        self.answers.remove(scope);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bookmark_of_kubernetes_1_32_is_read() {
        let bookmark =
            r#"{"kind":"Node","metadata":{"resourceVersion":"7","creationTimestamp":null}}"#;
        assert_eq!(Meta::parse(bookmark).unwrap().resource_version, "7");
    }
}
