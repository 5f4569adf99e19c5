//! What NodeFeatureRules match against: a node's features, each under a name such as `pci.device`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, de::IgnoredAny};

use crate::snapshot::facts::Fact;

pub const KERNEL_CONFIG: &str = "kernel.config";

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
    /// The host's elements of [`KERNEL_CONFIG`], which are shared because a copy would take over a
    /// megabyte. An element in `attributes` overrides one here.
    pub kernel_config: Option<Box<Fact>>,
}

/// The elements of one attribute feature, wherever they are kept.
#[derive(Clone, Copy)]
pub struct AttributeView<'a> {
    own: Option<&'a Attributes>,
    shared: Option<&'a Fact>,
}

impl<'a> AttributeView<'a> {
    pub fn get(self, name: &str) -> Option<&'a str> {
        let own = self.own.and_then(|own| own.get(name));
        own.map(String::as_str).or_else(|| self.shared?.text(name))
    }

    /// In order of name.
    pub fn iter(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let is_overridden = move |name: &str| self.own.is_some_and(|own| own.contains_key(name));
        let shared = self.shared.into_iter().flat_map(Fact::texts);
        let mut shared = shared.filter(move |(name, _)| !is_overridden(name)).peekable();
        let own = self.own.into_iter().flatten();
        let mut own = own.map(|(name, value)| (name.as_str(), value.as_str())).peekable();
        std::iter::from_fn(move || {
            let first = own.next_if(|own| shared.peek().is_none_or(|shared| own.0 < shared.0));
            first.or_else(|| shared.next())
        })
    }
}

impl Features {
    /// None if `feature` is absent, or has only flags or instances.
    pub fn attributes_of(&self, feature: &str) -> Option<AttributeView<'_>> {
        let own = self.attributes.get(feature);
        let shared = self.kernel_config.as_deref().filter(|_| feature == KERNEL_CONFIG);
        (own.is_some() || shared.is_some()).then_some(AttributeView { own, shared })
    }

    /// Flags unite, the attributes of `later` win, and its instances come last.
    pub fn merge(&mut self, later: Self) {
        if let Some(options) = later.kernel_config {
            if let Some(earlier) = self.attributes.get_mut(KERNEL_CONFIG) {
                earlier.retain(|name, _| options.text(name).is_none());
            }
            self.kernel_config = Some(options);
        }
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
            kernel_config: None,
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

#[test]
fn the_hosts_kernel_options_override_an_earlier_objects_and_give_way_to_a_later_ones() {
    let object = |elements: serde_json::Value| -> Features {
        let features = serde_json::json!({"attributes": {KERNEL_CONFIG: {"elements": elements}}});
        serde_json::from_value(features).unwrap()
    };
    let options = crate::snapshot::TextMap::new(vec![("B", "host"), ("D", "host"), ("E", "host")]);
    let mut merged = object(serde_json::json!({"A": "before", "B": "before", "C": "before"}));
    merged.merge(Features { kernel_config: Some(Box::new(options.into())), ..Features::default() });
    merged.merge(object(serde_json::json!({"D": "after", "F": "after"})));

    let view = merged.attributes_of(KERNEL_CONFIG).unwrap();
    let shown = Vec::from_iter(view.iter().map(|(name, value)| format!("{name}={value}")));
    assert_eq!(shown.join(" "), "A=before B=host C=before D=after E=host F=after");
    assert!(view.iter().all(|(name, value)| view.get(name) == Some(value)));
    assert!(merged.attributes_of("kernel.version").is_none());
}
