//! Watches every Node from outside, and loses no version when the server drops the watch.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::Result;
use futures::{AsyncBufReadExt, StreamExt};
use http::{Request, header::ACCEPT};
use serde_json::Value;
use tokio::task::JoinHandle;

use crate::{Api, api::RUNTIME, until};

/// It watches until it is dropped.
pub struct Observer(JoinHandle<()>);

impl Drop for Observer {
    fn drop(&mut self) {
        self.0.abort();
    }
}

pub struct History {
    api: Api,
    versions: Arc<Mutex<Vec<Value>>>,
    _observer: Observer,
}

impl Api {
    /// Hands `see` each event from now on, as a line of JSON. Unless `whole` is set, an event has
    /// only the Node's metadata, which costs the server less.
    pub fn observe(
        &self,
        whole: bool,
        mut see: impl FnMut(&str) + Send + 'static,
    ) -> Result<Observer> {
        let accept = if whole { "" } else { ";as=PartialObjectMetadata;g=meta.k8s.io;v=v1" };
        let list = self.get("/api/v1/nodes?limit=1")?;
        let mut version =
            list["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
        let client = self.0.clone();
        Ok(Observer(RUNTIME.spawn(async move {
            loop {
                let request =
                    Request::get(format!("/api/v1/nodes?watch=true&resourceVersion={version}"));
                let request =
                    request.header(ACCEPT, format!("application/json{accept}")).body(Vec::new());
                if let Ok(stream) = client.request_stream(request.expect("a valid request")).await {
                    let mut lines = Box::pin(stream.lines());
                    while let Some(Ok(line)) = lines.next().await {
                        let rest = line.split_once(r#""resourceVersion":""#).unwrap_or_default().1;
                        if let Some((seen, _)) = rest.split_once('"') {
                            version = seen.to_owned();
                        }
                        see(&line);
                    }
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        })))
    }

    /// Records every version of every Node from now on.
    pub fn history(&self) -> Result<History> {
        let versions = Arc::<Mutex<Vec<_>>>::default();
        let kept = versions.clone();
        let keep = move |line: &str| {
            kept.lock().unwrap().push(line.parse::<Value>().unwrap_or_default()["object"].take());
        };
        Ok(History { api: self.clone(), versions, _observer: self.observe(true, keep)? })
    }
}

impl History {
    /// Every version of the Node up to its present one. The Node must have been written since
    /// the recording began.
    pub fn of(&self, name: &str) -> Result<Vec<Value>> {
        let present = self.api.node(name)?["metadata"]["resourceVersion"].take();
        let mut versions = Vec::new();
        until("the watch has caught up", || {
            let all = self.versions.lock().unwrap();
            versions =
                all.iter().filter(|node| node["metadata"]["name"] == name).cloned().collect();
            Ok(versions.iter().any(|node| node["metadata"]["resourceVersion"] == present))
        })?;
        Ok(versions)
    }
}
