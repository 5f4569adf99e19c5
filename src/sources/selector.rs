//! Kubernetes' LabelSelector: its schema, its validity and its meaning.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::schema;
use crate::{
    model::{Key, OwnerId, excerpt, syntax},
    plan::NodeView,
};

/// Of each sort, in our own CRD.
const MOST_REQUIREMENTS: usize = 64;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that a node must have, with exactly these values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(transform = labels_schema)]
    match_labels: BTreeMap<String, String>,
    /// Requirements that a node must all meet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MOST_REQUIREMENTS), extend("x-kubernetes-list-type" = "atomic"))]
    match_expressions: Vec<Expression>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = expression_schema)]
struct Expression {
    /// The label that the requirement is about.
    #[schemars(transform = schema::key)]
    key: String,
    operator: Operator,
    /// The values for In and NotIn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = values_schema, extend("x-kubernetes-list-type" = "atomic"))]
    values: Vec<String>,
}

/// How the label relates to the values. NotIn also selects nodes that lack the label.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

fn labels_schema(schema: &mut Schema) {
    schema::label_map(schema, MOST_REQUIREMENTS);
}

fn values_schema(schema: &mut Schema) {
    schema::each(schema, schema::value);
}

fn expression_schema(schema: &mut Schema) {
    schema::rule(
        schema,
        &format!("(self.operator in ['In', 'NotIn']) == ({} > 0)", schema::size_of("values")),
        "In and NotIn need values; Exists and DoesNotExist take none",
    );
}

/// A valid selector. With no requirements it selects every node.
#[derive(Debug, Default)]
pub struct Selector(Vec<Requirement>);

type Requirement = (Key, Operator, Vec<String>);

impl TryFrom<LabelSelector> for Selector {
    type Error = String;

    fn try_from(selector: LabelSelector) -> Result<Self, String> {
        let labels = selector.match_labels.into_iter();
        let labels = labels.map(|(key, value)| Expression {
            key,
            operator: Operator::In,
            values: vec![value],
        });
        let requirements = labels.chain(selector.match_expressions).map(|expression| {
            let Expression { key: name, operator, values } = expression;
            let key = Key::label(&name);
            if !syntax::is_key(&key) {
                return Err(format!("{name:?} is no label key"));
            }
            if let Some(value) = values.iter().find(|value| !syntax::is_value(&key, value)) {
                return Err(format!("{value:?} is no label value"));
            }
            match (operator, values.is_empty()) {
                (Operator::In | Operator::NotIn, true) => {
                    Err(format!("{operator:?} on {name} needs values"))
                }
                (Operator::Exists | Operator::DoesNotExist, false) => {
                    Err(format!("{operator:?} on {name} takes no values"))
                }
                _ => Ok((key, operator, values)),
            }
        });
        requirements
            .collect::<Result<_, _>>()
            .map(Self)
            .map_err(|why| format!("nodeSelector: {why}"))
    }
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn selects(&self, views: &NodeView<'_>, owner: &OwnerId) -> bool {
        self.unmet(|key| views.seen_by(owner, key)).is_none()
    }

    /// Why it does not select the node, if it does not.
    pub fn gate(&self, views: &NodeView<'_>, owner: &OwnerId) -> Option<String> {
        let (key, operator, values) = self.unmet(|key| views.seen_by(owner, key))?;
        let need = match operator {
            Operator::In => format!("{key} to be {}", values.join(" or ")),
            Operator::NotIn => format!("{key} not to be {}", values.join(" or ")),
            Operator::Exists => key.to_string(),
            Operator::DoesNotExist => format!("{key} to be absent"),
        };
        let found = views.seen_by(owner, key).map_or("none".into(), excerpt);
        Some(format!("{owner} does not select this node: it needs {need}, and finds {found}."))
    }

    /// The first requirement that the labels do not meet.
    fn unmet<'a>(&self, label: impl Fn(&Key) -> Option<&'a str>) -> Option<&Requirement> {
        self.0.iter().find(|(key, operator, values)| {
            let found = label(key);
            let listed = found.is_some_and(|found| values.iter().any(|value| value == found));
            match operator {
                Operator::In => !listed,
                Operator::NotIn => listed,
                Operator::Exists => found.is_none(),
                Operator::DoesNotExist => found.is_some(),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selector(yaml: &str) -> Result<Selector, String> {
        serde_saphyr::from_str::<LabelSelector>(yaml).unwrap().try_into()
    }

    #[test]
    fn meaning() {
        let label = |key: &Key| match key.name() {
            "a" => Some("1"),
            "empty" => Some(""),
            _ => None,
        };
        for (yaml, expected) in [
            ("{}", true),
            ("matchLabels: {a: '1', empty: ''}", true),
            ("matchLabels: {a: '1', b: ''}", false),
            ("matchExpressions: [{key: a, operator: In, values: ['2', '1']}]", true),
            ("matchExpressions: [{key: b, operator: In, values: ['']}]", false),
            ("matchExpressions: [{key: a, operator: NotIn, values: ['1']}]", false),
            ("matchExpressions: [{key: b, operator: NotIn, values: ['1']}]", true),
            ("matchExpressions: [{key: empty, operator: Exists}]", true),
            ("matchExpressions: [{key: b, operator: Exists}]", false),
            ("matchExpressions: [{key: empty, operator: DoesNotExist}]", false),
            (
                "{matchLabels: {a: '2'}, matchExpressions: [{key: b, operator: DoesNotExist}]}",
                false,
            ),
        ] {
            assert_eq!(selector(yaml).unwrap().unmet(label).is_none(), expected, "{yaml}");
        }
    }

    #[test]
    fn validity() {
        for (yaml, expected) in [
            ("matchLabels: {'a b': c}", "\"a b\" is no label key"),
            ("matchLabels: {a: 'b c'}", "\"b c\" is no label value"),
            ("matchExpressions: [{key: a, operator: NotIn}]", "NotIn on a needs values"),
            (
                "matchExpressions: [{key: a, operator: Exists, values: [b]}]",
                "Exists on a takes no values",
            ),
        ] {
            assert_eq!(selector(yaml).unwrap_err(), format!("nodeSelector: {expected}"));
        }
    }
}
