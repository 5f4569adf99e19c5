//! Metrics from the cluster's custom metrics API, one request each.

use serde::Deserialize;

use crate::{
    cluster::{Cluster, Failure},
    snapshot::metrics::{Query, Reading, Readings},
};

const GROUP: &str = "custom.metrics.k8s.io";

pub struct CustomApi {
    cluster: Cluster,
    /// The version that last answered, and whether that answer was a 404.
    last: Option<(&'static str, bool)>,
}

#[derive(Deserialize)]
struct MetricValueList {
    /// Null when empty, but never absent.
    #[serde(deserialize_with = "Option::deserialize")]
    items: Option<Vec<MetricValue>>,
}

#[derive(Deserialize)]
struct MetricValue {
    /// A Quantity, which may be a JSON string or a number.
    value: Box<serde_json::value::RawValue>,
}

impl CustomApi {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, last: None }
    }

    pub async fn fetch(&mut self, query: &Query) -> Result<Readings, Failure> {
        let mut readings = Readings::new();
        for name in &query.names {
            readings.insert(name.clone(), self.reading(&query.node, name).await?);
        }
        Ok(readings)
    }

    /// `name` has passed `is_name`, so it is one path segment as it stands.
    async fn reading(&mut self, node: &str, name: &str) -> Result<Reading, Failure> {
        let (version, was_missing) = match self.last.take() {
            Some(last) => last,
            None => (self.version().await?, false),
        };
        let answer =
            self.cluster.get(&format!("/apis/{GROUP}/{version}/nodes/{node}/{name}")).await;
        let missing = answer.as_ref().is_err_and(|failure| failure.code() == Some(404));
        // An API that has gone answers 404 too, and that says nothing of this node.
        if missing && !was_missing && self.version().await? != version {
            return Err(Failure::status(503, format!("{GROUP} has changed its version")));
        }
        let items = if missing {
            Vec::new()
        } else {
            answer.map(|list: MetricValueList| list.items.unwrap_or_default())?
        };
        self.last = Some((version, missing));
        match items.as_slice() {
            [] => Ok(Reading::Missing),
            [MetricValue { value }] => {
                let quantity = value.get().trim_matches('"').parse();
                quantity
                    .map(Reading::Value)
                    .map_err(|_| Failure::Transport(format!("the value of {name} is no quantity")))
            }
            _ => Ok(Reading::Ambiguous),
        }
    }

    async fn version(&self) -> Result<&'static str, Failure> {
        let served = match self.cluster.versions(GROUP).await {
            Err(failure) if failure.code() == Some(404) => Vec::new(),
            served => served?,
        };
        let version = ["v1beta2", "v1beta1"]
            .into_iter()
            .find(|known| served.iter().any(|version| version == known));
        version.ok_or_else(|| Failure::status(404, format!("the cluster does not serve {GROUP}")))
    }
}
