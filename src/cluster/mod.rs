//! Talking to the API server. Every request has a deadline, and none is retried in here.

mod access;
mod backoff;
mod download;
mod endpoint;
pub mod events;
mod failure;
mod fetch;
mod send;
mod watch;

use std::{ops::Range, sync::Arc, time::Duration};

use futures::AsyncReadExt;
use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::sync::Mutex;

use self::{
    access::Session,
    endpoint::{Endpoint, collection},
};
pub use self::{
    access::{Context, Credentials, anonymous},
    backoff::{Backoff, between},
    download::download,
    failure::Failure,
    fetch::Listed,
    send::{AGENTS, ENROLLED, Role},
    watch::{Event, Selection},
};
use crate::{
    model::{Node, bookkeeping::FIELD_MANAGER},
    snapshot::{self, Meta, Resource, Watched},
};

/// Above the 10 s that an admission webhook has by default.
const DEADLINE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Cluster {
    role: Role,
    session: Arc<Mutex<Session>>,
    pub url: String,
}

/// What of each object a list or a watch returns.
#[derive(Clone, Copy)]
pub enum Detail {
    Whole,
    Metadata,
}

/// It keeps the answer's text, and where each object stands in it. A page can have tens of MiB.
pub struct Page {
    metadata: PageMeta,
    text: String,
    items: Vec<Range<usize>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

impl Page {
    fn parse(text: String) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct List<'a> {
            metadata: PageMeta,
            /// Null in an empty list of metadata.
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        let List { metadata, items } = serde_json::from_str(&text)?;
        let range = |item: &RawValue| {
            let start = item.get().as_ptr().addr() - text.as_ptr().addr();
            start..start + item.get().len()
        };
        let items = items.into_iter().flatten().map(range).collect();
        Ok(Self { metadata, text, items })
    }

    pub fn items(&self) -> impl Iterator<Item = Result<(Meta, &str), Failure>> {
        let items = self.items.iter().map(|range| &self.text[range.clone()]);
        items.map(|item| Ok((Meta::parse(item)?, item)))
    }

    /// The `resourceVersion` to watch from, after the last page.
    pub fn version(self) -> String {
        self.metadata.resource_version
    }

    /// The token for the next page, if there is one.
    pub fn next(&self) -> Option<String> {
        Some(self.metadata.r#continue.clone()).filter(|token| !token.is_empty())
    }
}

impl Cluster {
    pub async fn connect(credentials: Credentials, role: Role) -> anyhow::Result<Self> {
        Self::log_in(credentials.read()?, role).await
    }

    /// It makes no request to the API server.
    pub async fn log_in(context: Context, role: Role) -> anyhow::Result<Self> {
        let url = context.url();
        Ok(Self { url, role, session: Arc::new(Session::new(context).await?.into()) })
    }

    #[cfg(test)]
    pub fn over(client: kube::Client) -> Self {
        Self {
            url: String::new(),
            role: Role::Plain,
            session: Arc::new(Session::of(client).into()),
        }
    }

    /// The whole body of the response. The caller sets the deadline.
    async fn text(&self, request: http::Request<Vec<u8>>) -> kube::Result<String> {
        let mut text = String::new();
        let mut body = download::reader(self.send(request).await?, usize::MAX);
        body.read_to_string(&mut text).await.map_err(kube::Error::ReadEvents)?;
        Ok(text)
    }

    /// The metadata of a cluster-scoped kind.
    pub async fn list_metadata(
        &self,
        resource: Resource,
        params: &ListParams,
    ) -> Result<Page, Failure> {
        self.page(collection(resource, None).list_metadata(params)?).await
    }

    async fn page(&self, request: http::Request<Vec<u8>>) -> Result<Page, Failure> {
        Ok(Page::parse(in_time(self.text(request)).await?)?)
    }

    /// One object as it is at this moment, if it exists and is a `T`.
    pub async fn read<T: Watched>(
        &self,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<(Meta, T)>, Failure> {
        let json = self.read_json(T::RESOURCE, namespace, name).await?;
        let Some(json) = json else { return Ok(None) };
        Ok(Some(Meta::parse(&json)?).zip(snapshot::read(&json).ok()))
    }

    pub async fn read_json(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<Option<String>, Failure> {
        self.find(collection(resource, namespace).get(name, &GetParams::default())?, name).await
    }

    /// Whether a cluster-scoped object exists at this moment.
    pub async fn exists(&self, resource: Resource, name: &str) -> Result<bool, Failure> {
        let request = collection(resource, None).get_metadata(name, &GetParams::default())?;
        Ok(self.find(request, name).await?.is_some())
    }

    /// None for a 404 that names the object. Other 404s come from a proxy or a starting server.
    async fn find(
        &self,
        request: http::Request<Vec<u8>>,
        name: &str,
    ) -> Result<Option<String>, Failure> {
        match tokio::time::timeout(DEADLINE, self.text(request)).await? {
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
        let params = patch_params(dry_run);
        let collection = collection(*resource, target.namespace.as_deref());
        let request = collection.patch_metadata(&target.name, &params, &Patch::Merge(patch))?;
        Ok(Meta::parse(&in_time(self.text(request)).await?)?)
    }

    /// Sends what [`Node::patch`] made, to the Node's status if it changes that.
    pub async fn patch_node(
        &self,
        target: &Meta,
        patch: &Value,
        dry_run: bool,
    ) -> Result<Meta, Failure> {
        match patch.get("status") {
            Some(_) => self.patch_status(Node::RESOURCE, &target.name, patch, dry_run).await,
            None => self.patch(&Node::RESOURCE, target, patch, dry_run).await,
        }
    }

    /// Sends a JSON merge patch to the status of a cluster-scoped object, and returns its metadata.
    pub async fn patch_status(
        &self,
        resource: Resource,
        name: &str,
        patch: &Value,
        dry_run: bool,
    ) -> Result<Meta, Failure> {
        let params = patch_params(dry_run);
        let request = collection(resource, None).patch_subresource(
            "status",
            name,
            &params,
            &Patch::Merge(patch),
        )?;
        Ok(Meta::parse(&in_time(self.text(request)).await?)?)
    }

    /// Creates an object, and returns it.
    pub async fn create(
        &self,
        resource: Resource,
        namespace: Option<&str>,
        object: &Value,
    ) -> Result<Value, Failure> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        let request = collection(resource, namespace).create(&params, object.to_string().into())?;
        Ok(serde_json::from_str(&in_time(self.text(request)).await?)?)
    }

    /// Creates a cluster-scoped object, or replaces the one called `existing` if that still has the
    /// `resourceVersion` in `json`. Unlike a merge patch, this can write a null.
    pub async fn store(
        &self,
        resource: Resource,
        existing: Option<&str>,
        json: String,
    ) -> Result<(), Failure> {
        let params = PostParams { field_manager: Some(FIELD_MANAGER.into()), dry_run: false };
        let request = match existing {
            Some(name) => collection(resource, None).replace(name, &params, json.into())?,
            None => collection(resource, None).create(&params, json.into())?,
        };
        in_time(self.text(request)).await.map(drop)
    }

    /// Server-side apply of a cluster-scoped object that is wholly ours. Never for a Node.
    pub async fn apply(&self, resource: Resource, name: &str, all: &Value) -> Result<(), Failure> {
        let params = PatchParams::apply(FIELD_MANAGER).force();
        let request = collection(resource, None).patch(name, &params, &Patch::Apply(all))?;
        in_time(self.text(request)).await.map(drop)
    }

    /// Deletes a cluster-scoped object, if it exists.
    pub async fn delete(&self, resource: Resource, name: &str) -> Result<(), Failure> {
        let request = collection(resource, None).delete(name, &DeleteParams::default())?;
        self.find(request, name).await.map(drop)
    }

    /// Deletes the object with this UID, if it exists, and never a later one of its name.
    pub async fn delete_exactly(
        &self,
        resource: Resource,
        namespace: &str,
        name: &str,
        uid: &str,
    ) -> Result<(), Failure> {
        let preconditions = Preconditions { uid: Some(uid.into()), resource_version: None };
        let params = DeleteParams::default().preconditions(preconditions);
        match self.find(collection(resource, Some(namespace)).delete(name, &params)?, name).await {
            Err(failure) if failure.code() == Some(409) => Ok(()),
            result => result.map(drop),
        }
    }
}

async fn in_time<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    Ok(tokio::time::timeout(DEADLINE, request).await??)
}

fn patch_params(dry_run: bool) -> PatchParams {
    PatchParams { dry_run, field_manager: Some(FIELD_MANAGER.into()), ..PatchParams::default() }
}
