//! Kubernetes' NodeSelector, as the scheduler reads it: a node must meet all of any one term.

use serde::Deserialize;

use super::{Operator, Requirement};
use crate::model::Key;

/// Each term, or why it is invalid.
#[derive(Debug, Deserialize)]
#[serde(from = "RawSelector")]
pub struct NodeSelector(Vec<Result<Term, String>>);

#[derive(Debug)]
struct Term {
    on_labels: Vec<Requirement>,
    /// From `matchFields`, whose only field is the Node's name: each name, and whether the Node
    /// must have it or must not.
    on_name: Vec<(String, bool)>,
}

impl NodeSelector {
    /// The labels that it reads.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.0.iter().flatten().flat_map(|term| &term.on_labels).map(|it| &it.key)
    }

    /// An empty term selects nothing. So does an invalid one, which is an error only where no
    /// other term selects the node.
    pub fn selects<'a>(
        &self,
        name: &'a str,
        label: impl Fn(&Key) -> Option<&'a str>,
    ) -> Result<bool, &str> {
        let selects = |Term { on_labels, on_name }: &Term| {
            !(on_labels.is_empty() && on_name.is_empty())
                && on_labels.iter().all(|requirement| requirement.is_met(&label))
                && on_name.iter().all(|(given, is_wanted)| (given == name) == *is_wanted)
        };
        if self.0.iter().flatten().any(selects) {
            return Ok(true);
        }
        self.0.iter().find_map(|term| term.as_ref().err()).map_or(Ok(false), |why| Err(why))
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RawSelector {
    #[serde(default)]
    node_selector_terms: Vec<Option<RawTerm>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RawTerm {
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    /// Text, so that an unknown operator spoils only its own term.
    operator: String,
    #[serde(default)]
    values: Vec<String>,
}

impl From<RawSelector> for NodeSelector {
    fn from(raw: RawSelector) -> Self {
        let term = |RawTerm { match_expressions, match_fields }| {
            Ok(Term {
                on_labels: match_expressions.into_iter().map(on_label).collect::<Result<_, _>>()?,
                on_name: match_fields.into_iter().map(on_name).collect::<Result<_, _>>()?,
            })
        };
        Self(raw.node_selector_terms.into_iter().flatten().map(term).collect())
    }
}

fn on_label(Expression { key, operator, values }: Expression) -> Result<Requirement, String> {
    let operator = match operator.as_str() {
        "Gt" => Operator::Gt,
        "Lt" => Operator::Lt,
        name => {
            serde_json::from_value(name.into()).map_err(|_| format!("{name:?} is no operator"))?
        }
    };
    Requirement::new(&key, operator, values)
}

fn on_name(field: Expression) -> Result<(String, bool), String> {
    match (field.key.as_str(), field.operator.as_str(), &field.values[..]) {
        ("metadata.name", "In", [name]) => Ok((name.clone(), true)),
        ("metadata.name", "NotIn", [name]) => Ok((name.clone(), false)),
        _ => Err("matchFields takes metadata.name, In or NotIn, and one value".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(terms: &str) -> Result<bool, String> {
        let selector: NodeSelector =
            serde_saphyr::from_str(&format!("nodeSelectorTerms: {terms}")).unwrap();
        let label = |key: &Key| match key.name() {
            "disks" => Some("010"),
            "zone" => Some("a"),
            _ => None,
        };
        selector.selects("n", label).map_err(str::to_owned)
    }

    #[test]
    fn a_requirement_is_met_unmet_or_invalid_as_for_the_scheduler() {
        for (key, operator, values, expected) in [
            ("zone", "In", "[b, a]", Ok(true)),
            ("rack", "In", "['']", Ok(false)),
            ("zone", "NotIn", "[a]", Ok(false)),
            ("rack", "NotIn", "[a]", Ok(true)),
            ("zone", "Exists", "[]", Ok(true)),
            ("zone", "DoesNotExist", "[]", Ok(false)),
            ("disks", "Gt", "['9']", Ok(true)),
            ("disks", "Gt", "['10']", Ok(false)),
            ("disks", "Lt", "['10']", Ok(false)),
            ("disks", "Lt", "['11']", Ok(true)),
            ("zone", "Lt", "['1']", Ok(false)),
            ("rack", "Lt", "['1']", Ok(false)),
            ("disks", "Gt", "['1.5']", Err("Gt on disks needs one integer")),
            ("disks", "Gt", "['1', '2']", Err("Gt on disks needs one integer")),
            ("disks", "Gt", "['-1']", Err("\"-1\" is no label value")),
            ("zone", "NotIn", "[]", Err("NotIn on zone needs values")),
            ("zone", "Exists", "[a]", Err("Exists on zone takes no values")),
            ("zone", "in", "[a]", Err("\"in\" is no operator")),
            ("a b", "DoesNotExist", "[]", Err("\"a b\" is no label key")),
        ] {
            let terms = format!(
                "[{{matchExpressions: [{{key: {key}, operator: {operator}, values: {values}}}]}}]"
            );
            assert_eq!(selects(&terms), expected.map_err(str::to_owned), "{terms}");
        }
    }

    #[test]
    fn terms_are_ored_and_their_requirements_anded() {
        let zone = "matchExpressions: [{key: zone, operator: Exists}]";
        let name = |operator, values| {
            format!("matchFields: [{{key: metadata.name, operator: {operator}, values: {values}}}]")
        };
        for (terms, expected) in [
            ("[]".to_owned(), Some(false)),
            ("[{}, null]".to_owned(), Some(false)),
            (format!("[{{}}, {{{zone}}}]"), Some(true)),
            (format!("[{{{zone}, {}}}]", name("In", "['n']")), Some(true)),
            (format!("[{{{zone}, {}}}]", name("NotIn", "['n']")), Some(false)),
            (format!("[{{{zone}}}, {{{}}}]", name("NotIn", "['n']")), Some(true)),
            (format!("[{{{}}}]", name("In", "['n', m]")), None),
            (format!("[{{{}}}, {{{zone}}}]", name("Exists", "[]")), Some(true)),
            ("[{matchFields: [{key: spec.podCIDR, operator: NotIn, values: [a]}]}]".into(), None),
        ] {
            assert_eq!(selects(&terms).ok(), expected, "{terms}");
        }
    }
}
