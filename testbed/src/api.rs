//! A blocking client that speaks plain JSON.

use std::{path::Path, sync::LazyLock, time::Duration};

use anyhow::{Context, Result, bail};
use http::{
    Method, Request,
    header::{ACCEPT, CONTENT_TYPE},
};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::{runtime::Runtime, time::timeout};

use crate::until;

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

#[derive(Clone)]
pub struct Api(pub(crate) kube::Client);

impl Api {
    pub fn connect(kubeconfig: &Path) -> Result<Self> {
        RUNTIME.block_on(async {
            let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
            let mut config =
                kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                    .await?;
            config.proxy_url = None;
            Ok(Self(config.try_into()?))
        })
    }

    /// For a server that speaks JSON over plain HTTP.
    pub(crate) fn anonymous(url: &str) -> Result<Self> {
        let mut config = kube::Config::new(url.parse()?);
        // Otherwise kube reads all of the system's certificates.
        config.root_cert = Some(Vec::new());
        let _entered = RUNTIME.enter();
        Ok(Self(config.try_into()?))
    }

    /// A GET that asks for another form than the usual JSON.
    pub(crate) fn text(&self, path: &str, accept: &str) -> Result<String> {
        self.answer(Request::get(path).header(ACCEPT, accept).body(Vec::new())?)
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.send(Method::GET, "/readyz", "", &Value::Null).is_ok()
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.find(path)?.with_context(|| format!("{path} does not exist"))
    }

    pub fn find(&self, path: &str) -> Result<Option<Value>> {
        match self.json(Method::GET, path, "", &Value::Null) {
            Err(error) if Self::code(&error) == Some(404) => Ok(None),
            result => result.map(Some),
        }
    }

    pub fn create(&self, object: &Value) -> Result<Value> {
        self.post(&collection(object)?, object)
    }

    pub fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.json(Method::POST, path, "application/json", body)
    }

    /// Has the server judge a new object as strictly as kubectl has it, and create nothing.
    pub fn try_create(&self, object: &Value) -> Result<Value> {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", collection(object)?);
        self.post(&path, object)
    }

    /// Server-side apply of each document in `yaml`. A CRD is waited for until it is served.
    pub fn apply(&self, yaml: &str) -> Result<()> {
        for object in serde_saphyr::from_multiple::<Value>(yaml)? {
            self.apply_object(&object)?;
        }
        Ok(())
    }

    pub fn apply_object(&self, object: &Value) -> Result<Value> {
        let path = format!("{}?fieldManager=testbed&force=true", Self::path(object)?);
        let applied = self.json(Method::PATCH, &path, "application/apply-patch+yaml", object)?;
        if object["kind"] == "CustomResourceDefinition" {
            let spec = &object["spec"];
            let (group, version) = (text(&spec["group"])?, text(&spec["versions"][0]["name"])?);
            let list = format!("/apis/{group}/{version}/{}", text(&spec["names"]["plural"])?);
            until(&format!("{list} is served"), || self.serves(&list))?;
        }
        Ok(applied)
    }

    /// A first request for a new CRD's objects can hang, so each gets little time.
    fn serves(&self, list: &str) -> Result<bool> {
        let request = Request::get(list).body(Vec::new())?;
        let reply = async { timeout(Duration::from_secs(5), self.0.request_text(request)).await };
        match RUNTIME.block_on(reply) {
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => Ok(false),
            Ok(answer) => answer.map(|_| true).context(format!("GET {list}")),
            Err(_) => Ok(false),
        }
    }

    pub fn path(object: &Value) -> Result<String> {
        Ok(format!("{}/{}", collection(object)?, text(&object["metadata"]["name"])?))
    }

    pub fn namespace(&self, name: &str) -> Result<()> {
        self.apply_object(
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
        )
        .map(drop)
    }

    /// A JSON merge patch, by the field manager `someone`.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.json(
            Method::PATCH,
            &format!("{path}?fieldManager=someone"),
            "application/merge-patch+json",
            patch,
        )
    }

    /// Has the server judge a JSON merge patch, and apply nothing.
    pub fn try_patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.json(
            Method::PATCH,
            &format!("{path}?dryRun=All"),
            "application/merge-patch+json",
            patch,
        )
    }

    /// A header of the answer to a GET.
    pub fn header(&self, path: &str, name: &str) -> Result<String> {
        let request = Request::get(path).body(kube::client::Body::empty())?;
        let response = RUNTIME.block_on(self.0.send(request))?;
        Ok(response.headers().get(name).with_context(|| format!("no {name}"))?.to_str()?.to_owned())
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        self.json(Method::DELETE, path, "", &Value::Null).map(drop)
    }

    /// Registers a Node as a kubelet would, with these labels and taints.
    pub fn register(&self, name: &str, labels: Value, taints: Value) -> Result<Value> {
        let metadata = json!({"name": name, "labels": labels});
        self.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": {"taints": taints}}))
    }

    pub fn node(&self, name: &str) -> Result<Value> {
        self.get(&format!("/api/v1/nodes/{name}"))
    }

    /// Waits until the Node is as `wanted`, and returns it.
    pub fn await_node(
        &self,
        name: &str,
        what: &str,
        wanted: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        let mut node = Value::Null;
        let result = until(&format!("{name} {what}"), || {
            node = self.node(name)?;
            Ok(wanted(&node))
        });
        result.with_context(|| format!("the Node is {node}"))?;
        Ok(node)
    }

    /// The HTTP status of a failed call.
    pub fn code(error: &anyhow::Error) -> Option<u16> {
        match error.downcast_ref() {
            Some(kube::Error::Api(status)) => Some(status.code),
            _ => None,
        }
    }

    fn json(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<Value> {
        Ok(serde_json::from_str(&self.send(method, path, content_type, body)?)?)
    }

    fn send(&self, method: Method, path: &str, content_type: &str, body: &Value) -> Result<String> {
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let request = Request::builder().method(method).uri(path);
        self.answer(request.header(CONTENT_TYPE, content_type).body(body)?)
    }

    fn answer(&self, request: Request<Vec<u8>>) -> Result<String> {
        let what = format!("{} {}", request.method(), request.uri());
        let reply = async { timeout(Duration::from_secs(60), self.0.request_text(request)).await };
        RUNTIME.block_on(reply)?.context(what)
    }
}

fn collection(object: &Value) -> Result<String> {
    let api_version = text(&object["apiVersion"])?;
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let namespace =
        object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    Ok(format!(
        "/{root}/{api_version}{}/{}",
        namespace.unwrap_or_default(),
        plural(text(&object["kind"])?)
    ))
}

pub(crate) fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    kind.strip_suffix('y').map_or_else(|| format!("{kind}s"), |stem| format!("{stem}ies"))
}

fn text(value: &Value) -> Result<&str> {
    match value.as_str() {
        Some(text) => Ok(text),
        None => bail!("{value} is no string"),
    }
}
