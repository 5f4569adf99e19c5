//! The fields of NodeFeatureRule and NodeFeature objects.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::features::Features;
use crate::snapshot::{self, Resource, Watched};

pub const GROUP: &str = "nfd.k8s-sigs.io";
/// The label that says which node a NodeFeature is about.
pub const NODE_NAME: &str = "nfd.node.kubernetes.io/node-name";
/// The annotation that nfd-worker puts on its own NodeFeature.
const WORKER_VERSION: &str = "nfd.node.kubernetes.io/worker.version";
const MOST_SPEC_BYTES: usize = 256 << 10;
/// A map of a few bytes takes several hundred in memory, and each starts with a brace.
const MOST_BRACES: usize = 8192;

pub type Texts = BTreeMap<String, String>;

/// A NodeFeatureRule.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Envelope")]
pub struct RuleList {
    pub rules: Vec<Rule>,
}

/// A field that this release does not know may narrow the match, so it is refused.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    pub name: String,
    pub labels: Texts,
    pub labels_template: String,
    pub annotations: Texts,
    pub vars: Texts,
    pub vars_template: String,
    pub taints: Vec<Taint>,
    pub extended_resources: Texts,
    pub match_features: Vec<Term>,
    pub match_any: Vec<Alternative>,
}

#[derive(Debug, Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    #[serde(default)]
    pub effect: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Alternative {
    pub match_features: Vec<Term>,
}

/// What one feature must be like.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Term {
    pub feature: String,
    pub match_expressions: Option<BTreeMap<String, Expression>>,
    pub match_name: Option<Expression>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    pub op: Operator,
    #[serde(default, rename = "value")]
    pub values: Vec<String>,
    #[serde(default, rename = "type")]
    pub value_type: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub enum Operator {
    Exists,
    DoesNotExist,
    In,
    NotIn,
    InRegexp,
    Gt,
    Ge,
    Lt,
    Le,
    GtLt,
    GeLe,
    IsTrue,
    IsFalse,
}

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "Envelope")]
pub struct NodeFeature {
    /// Whether nfd-worker made it. Then the rest is left empty, because the agent reads the host.
    pub is_the_workers: bool,
    pub labels: Texts,
    pub features: Features,
}

impl Watched for RuleList {
    const RESOURCE: Resource = Resource {
        group: GROUP,
        versions: &["v1alpha1"],
        kind: "NodeFeatureRule",
        plural: "nodefeaturerules",
    };
    const SPEC_ONLY: bool = true;
}

impl Watched for NodeFeature {
    const RESOURCE: Resource = Resource {
        group: GROUP,
        versions: &["v1alpha1"],
        kind: "NodeFeature",
        plural: "nodefeatures",
    };
}

impl Rule {
    pub fn has_template(&self) -> bool {
        !self.labels_template.is_empty() || !self.vars_template.is_empty()
    }

    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        self.match_any.iter().flat_map(|it| &it.match_features).chain(&self.match_features)
    }
}

/// As in `In [10de, 1002]`.
impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.op)?;
        if self.values.is_empty() {
            return Ok(());
        }
        write!(f, " [{}]", crate::model::excerpt(&self.values.join(", ")))
    }
}

/// An object whose spec is still text, so that its size is known before it takes any memory.
#[derive(Deserialize)]
struct Envelope {
    #[serde(default)]
    metadata: Metadata,
    spec: Box<RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    labels: Option<BTreeMap<String, Value>>,
    annotations: Option<BTreeMap<String, Value>>,
}

impl Envelope {
    fn spec<T: DeserializeOwned>(&self) -> Result<T, String> {
        if self.spec.get().len() > MOST_SPEC_BYTES {
            return Err(format!("spec: it is larger than {} KiB", MOST_SPEC_BYTES >> 10));
        }
        if self.spec.get().matches('{').count() > MOST_BRACES {
            return Err(format!("spec: as JSON it has more than {MOST_BRACES} opening braces"));
        }
        let mut spec: Value = self.spec.get().parse().map_err(|why| format!("spec: {why}"))?;
        drop_nulls(&mut spec);
        #[derive(Deserialize)]
        struct Object<T> {
            spec: T,
        }
        snapshot::read(&format!("{{\"spec\":{spec}}}")).map(|object: Object<T>| object.spec)
    }
}

/// The API server drops a field that has no value, and a file must read as the stored object would.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

impl TryFrom<Envelope> for RuleList {
    type Error = String;

    fn try_from(envelope: Envelope) -> Result<Self, String> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Spec {
            rules: Vec<Rule>,
        }
        envelope.spec().map(|Spec { rules }| Self { rules })
    }
}

impl TryFrom<Envelope> for NodeFeature {
    type Error = String;

    fn try_from(envelope: Envelope) -> Result<Self, String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            labels: Texts,
            features: Features,
        }
        let Metadata { name, labels, annotations } = &envelope.metadata;
        let node = labels.as_ref().and_then(|labels| labels.get(NODE_NAME)?.as_str());
        if node == Some(name) && annotations.iter().any(|all| all.contains_key(WORKER_VERSION)) {
            return Ok(Self { is_the_workers: true, ..Self::default() });
        }
        let Spec { labels, features } = envelope.spec()?;
        Ok(Self { is_the_workers: false, labels, features })
    }
}
