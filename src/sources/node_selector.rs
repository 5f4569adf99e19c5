//! Kubernetes' core NodeSelector, with the meaning that the scheduler gives it.

use serde::Deserialize;

use crate::model::{Key, syntax};

#[derive(Debug, Deserialize)]
#[serde(from = "Wire")]
pub struct NodeSelector(Vec<Result<Vec<Requirement>, String>>);

#[derive(Debug)]
struct Requirement {
    /// None for the Node's name.
    label: Option<Key>,
    test: Test,
}

#[derive(Debug)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Gt(i64),
    Lt(i64),
}

impl NodeSelector {
    /// An invalid term selects nothing, and is an error only where no other term selects.
    pub fn selects<'a>(
        &self,
        name: &'a str,
        label: impl Fn(&Key) -> Option<&'a str>,
    ) -> Result<bool, &str> {
        let met = |requirement: &Requirement| {
            requirement.test.passes(requirement.label.as_ref().map_or(Some(name), &label))
        };
        if self.0.iter().flatten().any(|term| !term.is_empty() && term.iter().all(met)) {
            return Ok(true);
        }
        self.0.iter().find_map(|term| term.as_ref().err()).map_or(Ok(false), |why| Err(why))
    }
}

impl Test {
    fn passes(&self, found: Option<&str>) -> bool {
        let among = |values: &[String]| values.iter().any(|value| Some(value.as_str()) == found);
        let number = found.and_then(|text| text.parse::<i64>().ok());
        match self {
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Exists => found.is_some(),
            Self::DoesNotExist => found.is_none(),
            Self::Gt(bound) => number.is_some_and(|number| number > *bound),
            Self::Lt(bound) => number.is_some_and(|number| number < *bound),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire {
    #[serde(default)]
    node_selector_terms: Vec<Option<Term>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Expression>,
    match_fields: Vec<Expression>,
}

#[derive(Deserialize)]
struct Expression {
    key: String,
    operator: String,
    #[serde(default)]
    values: Vec<String>,
}

impl From<Wire> for NodeSelector {
    fn from(wire: Wire) -> Self {
        let term = |Term { match_expressions, match_fields }| {
            let labels = match_expressions.into_iter().map(Expression::on_label);
            labels.chain(match_fields.into_iter().map(Expression::on_field)).collect()
        };
        Self(wire.node_selector_terms.into_iter().flatten().map(term).collect())
    }
}

impl Expression {
    fn on_label(self) -> Result<Requirement, String> {
        let Self { key: name, operator, values } = self;
        let key = Key::label(&name);
        if !syntax::is_key(&key) {
            return Err(format!("{name:?} is no label key"));
        }
        if let Some(value) = values.iter().find(|value| !syntax::is_value(&key, value)) {
            return Err(format!("{value:?} is no label value"));
        }
        let bound = values.first().and_then(|text| text.parse().ok()).filter(|_| values.len() == 1);
        let test = match (operator.as_str(), values.is_empty(), bound) {
            ("In", false, _) => Test::In(values),
            ("NotIn", false, _) => Test::NotIn(values),
            ("Exists", true, _) => Test::Exists,
            ("DoesNotExist", true, _) => Test::DoesNotExist,
            ("Gt", _, Some(bound)) => Test::Gt(bound),
            ("Lt", _, Some(bound)) => Test::Lt(bound),
            ("In" | "NotIn", ..) => return Err(format!("{operator} on {name} needs values")),
            ("Exists" | "DoesNotExist", ..) => {
                return Err(format!("{operator} on {name} takes no values"));
            }
            ("Gt" | "Lt", ..) => return Err(format!("{operator} on {name} needs one integer")),
            _ => return Err(format!("{operator:?} is no operator")),
        };
        Ok(Requirement { label: Some(key), test })
    }

    fn on_field(self) -> Result<Requirement, String> {
        let test = match (self.key.as_str(), self.operator.as_str(), self.values.len()) {
            ("metadata.name", "In", 1) => Test::In(self.values),
            ("metadata.name", "NotIn", 1) => Test::NotIn(self.values),
            _ => return Err("matchFields takes metadata.name, In or NotIn, and one value".into()),
        };
        Ok(Requirement { label: None, test })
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
    fn requirements() {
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
