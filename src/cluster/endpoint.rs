//! Where on the API server a kind is served.

use kube::core::Request;
use serde::Deserialize;

use super::{Cluster, Failure};
use crate::snapshot::{Resource, Target};

#[derive(Clone)]
pub struct Endpoint {
    /// Such as `/apis/nodeward.dev/v1alpha1`.
    root: String,
    plural: String,
}

impl Endpoint {
    fn new(group: &str, version: &str, plural: &str) -> Self {
        let root = if group.is_empty() {
            format!("/api/{version}")
        } else {
            format!("/apis/{group}/{version}")
        };
        Self { root, plural: plural.to_owned() }
    }

    pub(super) fn collection(&self, namespace: Option<&str>) -> Request {
        let namespace = namespace.map(|name| format!("/namespaces/{name}")).unwrap_or_default();
        Request::new(format!("{}{namespace}/{}", self.root, self.plural))
    }
}

/// Where the objects of `resource` are, at the version that we prefer.
pub fn collection(resource: Resource, namespace: Option<&str>) -> Request {
    Endpoint::new(resource.group, resource.versions[0], resource.plural).collection(namespace)
}

impl Cluster {
    /// The endpoints to try, best first.
    pub async fn locate(&self, target: &Target) -> Result<Vec<Endpoint>, Failure> {
        #[derive(Deserialize)]
        struct Resources {
            resources: Vec<Served>,
        }
        #[derive(Deserialize)]
        struct Served {
            name: String,
            kind: String,
        }

        let (group, named, kind) = match target {
            Target::Known(Resource { group, versions, plural, .. }) => {
                let at = |version: &&str| Endpoint::new(group, version, plural);
                return Ok(versions.iter().map(at).collect());
            }
            Target::Referenced { group, version, kind } => (group, version, kind),
        };
        let mut versions = self.versions(group).await?;
        // A reference may name a version that is no longer served.
        versions.sort_by_key(|version| Some(version) != named.as_ref());
        for version in versions {
            let Resources { resources } = self.get(&format!("/apis/{group}/{version}")).await?;
            // A subresource has a slash, and the kind of its parent.
            if let Some(found) = resources.iter().find(|r| r.kind == *kind && !r.name.contains('/'))
            {
                return Ok(vec![Endpoint::new(group, &version, &found.name)]);
            }
        }
        Err(Failure::status(404, format!("{group} has no kind {kind}")))
    }

    /// The versions at which `group` is served, the server's preferred one first.
    pub async fn versions(&self, group: &str) -> Result<Vec<String>, Failure> {
        #[derive(Deserialize)]
        struct Group {
            versions: Vec<Version>,
        }
        #[derive(Deserialize)]
        struct Version {
            version: String,
        }
        let Group { versions } = self.get(&format!("/apis/{group}")).await?;
        Ok(versions.into_iter().map(|version| version.version).collect())
    }
}
