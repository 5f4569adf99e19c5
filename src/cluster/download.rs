//! A GET of something that may be endless: an aggregated API's answer, or a metrics page.

use std::io;

use futures::{AsyncBufRead, AsyncReadExt, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use kube::client::Body;
use serde::de::DeserializeOwned;

use super::{Cluster, DEADLINE, Failure, send::exchange};

const LARGEST_JSON: usize = 1 << 20;

/// The body of `path`, which fails past `limit` bytes. The caller sets the deadline.
pub async fn download(
    client: &kube::Client,
    path: &str,
    limit: usize,
) -> Result<impl AsyncBufRead + Unpin + use<>, Failure> {
    Ok(reader(exchange(client, http::Request::get(path).body(Vec::new())?).await?, limit))
}

pub(super) fn reader(response: http::Response<Body>, limit: usize) -> impl AsyncBufRead + Unpin {
    let mut length = 0_usize;
    let chunks = response.into_body().into_data_stream().map(move |chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        length = length.saturating_add(chunk.len());
        if length > limit {
            return Err(io::Error::other(format!("the answer has more than {} MiB", limit >> 20)));
        }
        Ok(chunk)
    });
    chunks.into_async_read()
}

impl Cluster {
    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        let fetch = async {
            let response = self.send(http::Request::get(path).body(Vec::new())?).await?;
            let mut json = Vec::new();
            reader(response, LARGEST_JSON).read_to_end(&mut json).await?;
            Ok(serde_json::from_slice(&json)?)
        };
        tokio::time::timeout(DEADLINE, fetch).await?
    }
}
