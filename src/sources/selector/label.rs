//! Kubernetes' LabelSelector: a node must meet all of its requirements.

use std::collections::BTreeMap;

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::{Operator, Requirement};
use crate::{
    model::{Key, Kind, OwnerId, excerpt},
    plan::{NodeView, Read},
    sources::schema,
};

/// NodePolicy's CRD allows this many in `matchLabels`, and as many in `matchExpressions`.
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

fn labels_schema(schema: &mut Schema) {
    schema::key_map(schema, Kind::Label, MOST_REQUIREMENTS, schema::value);
}

fn values_schema(schema: &mut Schema) {
    schema::each_element(schema, schema::value);
}

/// [`Operator::check_values`] in CEL, for the API server.
fn expression_schema(schema: &mut Schema) {
    let cel = format!("(self.operator in ['In', 'NotIn']) == ({} > 0)", schema::size_of("values"));
    schema::add_rule(schema, &cel, "In and NotIn need values; Exists and DoesNotExist take none");
}

/// A valid selector. With no requirements it selects every node.
#[derive(Debug, Default)]
pub struct Selector(Vec<Requirement>);

impl TryFrom<LabelSelector> for Selector {
    type Error = String;

    fn try_from(selector: LabelSelector) -> Result<Self, String> {
        let labels = selector.match_labels.into_iter();
        let labels = labels.map(|(key, value)| Requirement::new(&key, Operator::In, vec![value]));
        let expressions = selector.match_expressions.into_iter();
        let expressions = expressions.map(|e| Requirement::new(&e.key, e.operator, e.values));
        let requirements: Result<_, _> = labels.chain(expressions).collect();
        requirements.map(Self).map_err(|why| format!("nodeSelector: {why}"))
    }
}

impl Selector {
    pub fn selects(&self, view: &NodeView<'_>, owner: &OwnerId) -> bool {
        self.unmet(|key| view.seen_by(owner, key)).is_none()
    }

    /// Why it does not select the node, if it does not.
    pub fn why_unselected(&self, view: &NodeView<'_>, owner: &OwnerId) -> Option<String> {
        let unmet @ Requirement { key, operator, .. } =
            self.unmet(|key| view.seen_by(owner, key))?;
        let values = Vec::from_iter(unmet.values());
        let need = match operator {
            Operator::In => format!("{key} to be {}", values.join(" or ")),
            Operator::NotIn => format!("{key} not to be {}", values.join(" or ")),
            Operator::Exists => key.to_string(),
            Operator::DoesNotExist => format!("{key} to be absent"),
            Operator::Gt | Operator::Lt => format!("{key} {operator:?} {}", values.concat()),
        };
        let found = view.seen_by(owner, key).map_or("none".into(), excerpt);
        Some(format!("{owner} does not select this node: it needs {need}, and finds {found}."))
    }

    /// The labels that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.iter().map(|requirement| &requirement.key)
    }

    pub fn requirements(&self) -> impl Iterator<Item = Read<'_>> {
        self.0
            .iter()
            .map(|it| Read::Requirement(it.key.clone(), Box::new(|value| it.accepts(value))))
    }

    /// The first requirement that the labels do not meet.
    fn unmet<'a>(&self, label: impl Fn(&Key) -> Option<&'a str>) -> Option<&Requirement> {
        self.0.iter().find(|requirement| !requirement.is_met(&label))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selector(yaml: &str) -> Result<Selector, String> {
        serde_saphyr::from_str::<LabelSelector>(yaml).unwrap().try_into()
    }

    #[test]
    fn a_node_is_selected_if_it_meets_every_requirement() {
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
    fn an_invalid_selector_is_refused_with_its_cause() {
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
