//! What NodeFeatureRules match against: a node's features, each under a name such as `pci.device`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, de::IgnoredAny};

/// Names and their values: an attribute feature, or one instance of a feature such as a device.
pub type Attributes = BTreeMap<String, String>;

/// A feature that is in none of the maps is absent, which differs from empty. One name can be in
/// several, as `cpu.cpuid` is. It is read from a NodeFeature's `spec.features`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "Written")]
pub struct Features {
    pub flags: BTreeMap<String, BTreeSet<String>>,
    pub attributes: BTreeMap<String, Attributes>,
    pub instances: BTreeMap<String, Vec<Attributes>>,
}

impl Features {
    /// Flags unite, the attributes of `later` win, and its instances come last.
    pub fn merge(&mut self, later: Self) {
        for (feature, flags) in later.flags {
            self.flags.entry(feature).or_default().extend(flags);
        }
        for (feature, attributes) in later.attributes {
            self.attributes.entry(feature).or_default().extend(attributes);
        }
        for (feature, instances) in later.instances {
            self.instances.entry(feature).or_default().extend(instances);
        }
    }
}

/// `spec.features` as it is stored. Go writes an empty map or list as null.
#[derive(Deserialize)]
struct Written {
    flags: Option<BTreeMap<String, Feature<BTreeMap<String, IgnoredAny>>>>,
    attributes: Option<BTreeMap<String, Feature<Attributes>>>,
    instances: Option<BTreeMap<String, Feature<Vec<Instance>>>>,
}

#[derive(Deserialize)]
struct Feature<T> {
    elements: Option<T>,
}

#[derive(Deserialize)]
struct Instance {
    attributes: Option<Attributes>,
}

impl From<Written> for Features {
    fn from(written: Written) -> Self {
        Self {
            flags: elements(written.flags, |flags| flags.into_keys().collect()),
            attributes: elements(written.attributes, |attributes| attributes),
            instances: elements(written.instances, |instances| {
                instances.into_iter().map(|it| it.attributes.unwrap_or_default()).collect()
            }),
        }
    }
}

fn elements<T: Default, U>(
    features: Option<BTreeMap<String, Feature<T>>>,
    convert: impl Fn(T) -> U,
) -> BTreeMap<String, U> {
    let features = features.into_iter().flatten();
    features.map(|(name, it)| (name, convert(it.elements.unwrap_or_default()))).collect()
}

#[test]
fn a_later_object_adds_flags_and_instances_and_overrides_attributes() {
    use serde_json::{Value, json};
    let features = |flags: Value, attributes: Value, ids: &[&str]| -> Features {
        let instances = Vec::from_iter(ids.iter().map(|id| json!({"attributes": {"id": id}})));
        serde_json::from_value(json!({
            "flags": {"a.f": {"elements": flags}, "a.empty": {"elements": null}},
            "attributes": {"a.a": {"elements": attributes}},
            "instances": {"a.i": {"elements": instances}},
        }))
        .unwrap()
    };
    let mut merged = features(json!({"x": {}}), json!({"k": "1", "l": "1"}), &["2"]);
    merged.merge(features(json!({"y": {}}), json!({"k": "2"}), &["1"]));
    merged.merge(serde_json::from_value(json!({"flags": null})).unwrap());
    let expected = features(json!({"x": {}, "y": {}}), json!({"k": "2", "l": "1"}), &["2", "1"]);
    assert_eq!(merged, expected);
    assert!(merged.flags["a.empty"].is_empty());
}
