//! A GET of something that may be endless: an aggregated API's answer, or a metrics page.

use std::io;

use futures::{AsyncBufRead, AsyncReadExt, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::{client::Body, core::Status};
use serde::de::DeserializeOwned;

use super::{Cluster, DEADLINE, Failure};

const LARGEST_JSON: usize = 1 << 20;
const LONGEST_ERROR: u64 = 4096;

/// The body of `path`, which fails past `limit` bytes. The caller sets the deadline.
pub async fn download(
    client: &kube::Client,
    path: &str,
    limit: usize,
) -> Result<impl AsyncBufRead + Unpin + use<>, Failure> {
    // kube's own calls would read an error's body however long it is.
    let response = client.send(http::Request::get(path).body(Body::empty())?).await?;
    let status = response.status();
    let mut length = 0;
    let chunks = response.into_body().into_data_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        length += chunk.len();
        if length > limit {
            return Err(io::Error::other(format!("the answer has more than {} MiB", limit >> 20)));
        }
        Ok(chunk)
    });
    let body = chunks.into_async_read();
    if status.is_success() {
        return Ok(body);
    }
    let mut text = Vec::new();
    body.take(LONGEST_ERROR).read_to_end(&mut text).await?;
    let parsed: Status = serde_json::from_slice(&text).unwrap_or_default();
    Err(Status { code: status.as_u16(), ..parsed }.into())
}

impl Cluster {
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let fetch = async {
            let mut json = Vec::new();
            download(&self.client, path, LARGEST_JSON).await?.read_to_end(&mut json).await?;
            Ok(serde_json::from_slice(&json)?)
        };
        tokio::time::timeout(DEADLINE, fetch).await?
    }
}
