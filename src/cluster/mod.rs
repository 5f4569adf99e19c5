//! Talking to the API server. Every request has a deadline, and none is retried in here.

mod backoff;
mod download;
mod endpoint;
mod failure;
mod follow;
mod watch;

use std::{path::Path, time::Duration};

use anyhow::Context;
use http::{HeaderValue, header::USER_AGENT};
use kube::{
    api::{GetParams, ListParams, Patch, PatchParams},
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use self::endpoint::Endpoint;
pub use self::{
    backoff::{Backoff, between},
    download::download,
    failure::Failure,
    follow::follow,
};
use crate::{
    plan::bookkeeping::FIELD_MANAGER,
    snapshot::{Meta, Query, Resource, Stored, Watched},
};

/// Above the 10 s that an admission webhook has by default.
const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Cluster {
    client: kube::Client,
    pub url: String,
}

/// What of each object a list or a watch returns.
#[derive(Clone, Copy)]
enum Detail {
    Whole,
    Metadata,
}

#[derive(Deserialize)]
pub struct Page {
    metadata: PageMeta,
    /// Null in an empty list of metadata.
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

impl Page {
    pub fn items(&self) -> impl Iterator<Item = Result<(Meta, &str), Failure>> {
        self.items.iter().flatten().map(|item| Ok((Meta::parse(item.get())?, item.get())))
    }

    /// The token for the next page, if there is one.
    pub fn next(&self) -> Option<String> {
        Some(self.metadata.r#continue.clone()).filter(|token| !token.is_empty())
    }
}

impl Cluster {
    /// Finds credentials as kubectl does, then in the pod. It makes no request.
    pub async fn connect(
        kubeconfig: Option<&Path>,
        context: Option<String>,
    ) -> anyhow::Result<Self> {
        let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
        let mut config = match (kubeconfig, &options.context) {
            (Some(path), _) => async {
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await
            }
            .await
            .map_err(|error| {
                anyhow::anyhow!("cannot use the kubeconfig {}: {error}", path.display())
            })?,
            (None, Some(_)) => kube::Config::from_kubeconfig(&options)
                .await
                .map_err(|error| anyhow::anyhow!("cannot use the kubeconfig: {error}"))?,
            (None, None) => kube::Config::infer().await.map_err(|error| {
                anyhow::anyhow!("found no credentials; give --kubeconfig: {error}")
            })?,
        };
        // The built-in retry can spend minutes on a patch that is long out of date.
        config.default_retry = false;
        let agent = concat!("nodeward/", env!("CARGO_PKG_VERSION"));
        config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
        let url = config.cluster_url.to_string();
        let client =
            config.try_into().with_context(|| format!("cannot set up a client for {url}"))?;
        Ok(Self { client, url })
    }

    /// The metadata of a cluster-scoped kind.
    pub async fn list_metadata(
        &self,
        resource: Resource,
        params: &ListParams,
    ) -> Result<Page, Failure> {
        self.page(Endpoint::from(resource).collection(None).list_metadata(params)?).await
    }

    async fn page(&self, request: http::Request<Vec<u8>>) -> Result<Page, Failure> {
        Ok(serde_json::from_str(&in_time(self.client.request_text(request)).await?)?)
    }

    /// One object as it is at this moment, if it exists.
    pub async fn read<T: Watched>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<Stored>, Failure> {
        let request =
            Endpoint::from(T::RESOURCE).collection(namespace).get(name, &GetParams::default())?;
        let Some(json) = self.find(request, name).await? else { return Ok(None) };
        Ok(Query::all::<T>().store(&Meta::parse(&json)?, &json))
    }

    /// Whether a cluster-scoped object exists at this moment.
    pub async fn exists(&self, resource: Resource, name: &str) -> Result<bool, Failure> {
        let request =
            Endpoint::from(resource).collection(None).get_metadata(name, &GetParams::default())?;
        Ok(self.find(request, name).await?.is_some())
    }

    /// Only a 404 that names the object is its absence. A proxy or a starting server sends others.
    async fn find(
        &self,
        request: http::Request<Vec<u8>>,
        name: &str,
    ) -> Result<Option<String>, Failure> {
        match tokio::time::timeout(DEADLINE, self.client.request_text(request)).await? {
            Err(kube::Error::Api(status))
                if status.code == 404
                    && status.details.as_ref().is_some_and(|about| about.name == name) =>
            {
                Ok(None)
            }
            answer => Ok(Some(answer?)),
        }
    }

    /// Sends a JSON merge patch, and returns the metadata of the result.
    pub async fn patch(
        &self,
        resource: &Resource,
        target: &Meta,
        patch: &Value,
        dry_run: bool,
    ) -> Result<Meta, Failure> {
        let params = PatchParams {
            dry_run,
            field_manager: Some(FIELD_MANAGER.into()),
            ..PatchParams::default()
        };
        let collection = Endpoint::from(*resource).collection(target.namespace.as_deref());
        let request = collection.patch_metadata(&target.name, &params, &Patch::Merge(patch))?;
        Ok(Meta::parse(&in_time(self.client.request_text(request)).await?)?)
    }
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    Ok(tokio::time::timeout(DEADLINE, request).await??)
}
