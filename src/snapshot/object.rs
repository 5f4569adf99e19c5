//! An object of the cluster, as the snapshot keeps it.

use std::{any::Any, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};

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

    pub fn place(&self) -> Place {
        (self.namespace.clone(), self.name.clone())
    }
}

pub type Place = (Option<Arc<str>>, Arc<str>);
pub(super) type Body = Result<Arc<dyn Any + Send + Sync>, String>;

/// An object that does not parse is kept with its error, or it would read as deleted.
#[derive(Clone)]
pub struct Stored {
    pub(super) meta: Meta,
    pub(super) body: Body,
}

pub struct Object<'a, T> {
    pub meta: &'a Meta,
    pub body: Result<&'a T, &'a str>,
}

impl Stored {
    pub fn meta(&self) -> &Meta {
        &self.meta
    }

    /// None if it was read as another type.
    pub fn object<T: 'static>(&self) -> Option<Object<'_, T>> {
        let body = match &self.body {
            Ok(body) => Ok(body.downcast_ref()?),
            Err(error) => Err(error.as_str()),
        };
        Some(Object { meta: &self.meta, body })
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
