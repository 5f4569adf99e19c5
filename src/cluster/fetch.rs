//! A query answered once, for a command that does not keep it current.

use super::{Cluster, Credentials, Detail, Endpoint, Failure, Role, Selection};
use crate::snapshot::{Meta, Query};

/// Where a list ended.
#[derive(Clone)]
pub struct Listed {
    endpoint: Endpoint,
    pub version: String,
}

impl Cluster {
    /// The cluster that answers `query`. Another's kubeconfig is read at each call, because it is
    /// usually a Secret that is rotated.
    pub async fn for_query(&self, query: &Query) -> anyhow::Result<Self> {
        match &query.cluster {
            Some(kubeconfig) => Self::connect(Credentials::file(kubeconfig), Role::Plain).await,
            None => Ok(self.clone()),
        }
    }

    /// Hands every object to `keep`. None if the kind is not served.
    pub async fn fetch(
        &self,
        query: &Query,
        detail: Detail,
        mut keep: impl FnMut(Meta, &str),
    ) -> Result<Option<Listed>, Failure> {
        for endpoint in self.locate(&query.target).await? {
            match (Selection { detail, ..self.selection(query, &endpoint) }).list(&mut keep).await {
                Err(failure) if failure.code() == Some(404) => {}
                version => return Ok(Some(Listed { endpoint, version: version? })),
            }
        }
        Ok(None)
    }

    /// What to watch, from the version of `listed`, to keep its answer current.
    pub fn sequel(&self, query: &Query, listed: &Listed) -> Selection<'_> {
        self.selection(query, &listed.endpoint)
    }

    /// Returns when the answer is no longer known to be current.
    pub async fn outdated(&self, query: &Query, listed: &Listed) {
        let selection = self.sequel(query, listed);
        if let Ok(mut watch) = selection.watch(listed.version.clone()).await {
            let _ = watch.next().await;
        }
    }
}
