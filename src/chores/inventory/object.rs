//! The NodeInventory as it is stored, and as it should be.
//!
//! The host's facts are kept as JSON text throughout. Parsed, 200 PCI devices would take over ten
//! times the memory, on every node and for as long as the agent runs.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::{
    Map, Value, json,
    value::{RawValue, to_raw_value},
};

use crate::snapshot::{
    Resource, Watched,
    facts::{Fact, Part},
    inventory::{API_VERSION, MOST_HOST_BYTES, RESOURCE, withheld},
};

/// The members of a JSON object, each as text.
type Members = BTreeMap<String, Box<RawValue>>;

/// It has every field, so that a write keeps those that this release does not know.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Members")]
pub struct Inventory {
    /// All but `spec.host`. It is an object, and so is its `spec`.
    outline: Value,
    host: Members,
}

impl Watched for Inventory {
    const RESOURCE: Resource = RESOURCE;
}

impl TryFrom<Members> for Inventory {
    type Error = serde_json::Error;

    fn try_from(mut object: Members) -> serde_json::Result<Self> {
        let mut spec = take_members(&mut object, "spec");
        let host = take_members(&mut spec, "host");
        let mut outline = serde_json::to_value(object)?;
        outline["spec"] = serde_json::to_value(spec)?;
        Ok(Self { outline, host })
    }
}

/// Anything but an object has none.
fn take_members(object: &mut Members, name: &str) -> Members {
    object.remove(name).and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
}

impl Inventory {
    /// `facts` are from [`pack`], and a part with none cannot be read. What this release does not
    /// know stays as it is `stored`.
    pub fn wanted(
        stored: Option<&Self>,
        name: &str,
        node_uid: &str,
        agent: &Value,
        facts: &[(Part, Option<&Fact>)],
    ) -> Self {
        let new = || Self {
            outline: json!({"apiVersion": API_VERSION, "kind": RESOURCE.kind, "metadata": {"name": name}}),
            host: Members::new(),
        };
        let Self { mut outline, mut host } = stored.cloned().unwrap_or_else(new);
        outline["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "v1", "kind": "Node", "name": name, "uid": node_uid}]);

        let spec = &mut outline["spec"];
        let mut about_agent = spec["agent"].as_object().cloned().unwrap_or_else(Map::new);
        about_agent.extend(agent.as_object().cloned().unwrap_or_default());
        spec["agent"] = about_agent.into();
        let names = |test: fn(Option<&Fact>) -> bool| {
            Value::from_iter(facts.iter().filter(|(_, it)| test(*it)).map(|(part, _)| part.name()))
        };
        spec["incomplete"] = names(|fact| fact.is_some_and(|fact| !fact.problems.is_empty()));
        spec["unreadable"] = names(|fact| fact.is_none());

        host.retain(|name, _| Part::named(name).is_none());
        host.extend(fitting(facts));
        Self { outline, host }
    }

    /// Whether it has been read from the API server, so that a write must replace it.
    pub fn exists(&self) -> bool {
        self.outline["metadata"].get("resourceVersion").is_some()
    }

    pub fn to_json(&self) -> serde_json::Result<String> {
        let mut object: Members = serde_json::from_str(&self.outline.to_string())?;
        let mut spec = take_members(&mut object, "spec");
        spec.insert("host".into(), to_raw_value(&self.host)?);
        object.insert("spec".into(), to_raw_value(&spec)?);
        serde_json::to_string(&object)
    }
}

impl PartialEq for Inventory {
    fn eq(&self, other: &Self) -> bool {
        // The API server has a spelling of its own for some characters, such as `<`.
        let is_same = |(a, b): (&str, &str)| a == b || a.parse::<Value>().ok() == b.parse().ok();
        let pairs = self.host.values().zip(other.host.values());
        self.outline == other.outline
            && self.host.keys().eq(other.host.keys())
            && pairs.map(|(a, b)| (a.get(), b.get())).all(is_same)
    }
}

/// A fact whose value is one string: the JSON of `fact`, without its secrets.
pub fn pack(part: Part, fact: Fact) -> Fact {
    // Only a fact that keeps its data elsewhere has to be copied.
    let mut value =
        if fact.value.is_null() { fact.to_json() } else { Arc::unwrap_or_clone(fact.value) };
    let devices = match &mut value {
        Value::Array(devices) => devices.as_mut_slice(),
        whole => std::slice::from_mut(whole),
    };
    for fields in devices.iter_mut().filter_map(Value::as_object_mut) {
        fields.retain(|name, _| Some(name.as_str()) != withheld(part));
    }
    // A copy, because the buffer has grown to as much as twice the text.
    Fact::new(value.to_string().as_str().into(), fact.problems)
}

/// If the parts do not all fit, the largest are left out.
fn fitting(facts: &[(Part, Option<&Fact>)]) -> impl Iterator<Item = (String, Box<RawValue>)> {
    let mut parts = Vec::from_iter(
        facts.iter().filter_map(|&(part, fact)| Some((part, fact?.value.as_str()?))),
    );
    parts.sort_unstable_by_key(|&(part, json)| (json.len(), part));
    parts.into_iter().scan(MOST_HOST_BYTES, |room, (part, json)| {
        *room = room.checked_sub(json.len())?;
        Some((part.name().to_owned(), RawValue::from_string(json.into()).ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{snapshot, tests::Corpus};

    fn wanted(stored: Option<&Inventory>, facts: &[(Part, Option<&Fact>)]) -> Inventory {
        Inventory::wanted(stored, "n", "uid", &json!({"version": "1"}), facts)
    }

    fn spec_with(facts: &[(Part, Option<&Fact>)]) -> Value {
        wanted(None, facts).to_json().unwrap().parse::<Value>().unwrap()["spec"].take()
    }

    #[test]
    fn no_device_has_its_serial_number() {
        let usb =
            pack(Part::Usb, json!([{"vendor": "0403", "serial": "A1"}, {"serial": "B2"}]).into());
        assert_eq!(
            spec_with(&[(Part::Usb, Some(&usb))])["host"]["usb"],
            json!([{"vendor": "0403"}, {}])
        );
    }

    #[test]
    fn a_part_that_does_not_fit_is_left_out_and_not_called_unreadable() {
        let [large, larger, small] =
            [60 << 10, 70 << 10, 1].map(|bytes| pack(Part::Local, json!("x".repeat(bytes)).into()));
        let spec = spec_with(&[
            (Part::Local, Some(&larger)),
            (Part::Pci, Some(&large)),
            (Part::BootId, Some(&small)),
            (Part::Os, None),
        ]);
        assert_eq!(Vec::from_iter(spec["host"].as_object().unwrap().keys()), ["bootId", "pci"]);
        assert_eq!(spec["unreadable"], json!(["os"]));
    }

    #[test]
    fn another_spelling_or_a_later_part_is_no_reason_to_write_but_an_edit_is() {
        let local = pack(Part::Local, json!({"a": "<b>", "c": 1}).into());
        let facts = [(Part::Local, Some(&local))];
        let written = wanted(None, &facts).to_json().unwrap();
        for (from, to, is_due) in [
            ("<b>", r"\u003cb\u003e", false),
            (r#""a":"<b>","c":1"#, r#""c": 1, "a": "<b>""#, false),
            (r#""host":{"#, r#""later":1,"host":{"tpm":2,"#, false),
            ("<b>", "edited", true),
            ("local", "os", true),
            (r#""version":"1""#, r#""version":"0""#, true),
        ] {
            assert!(written.contains(from), "{written}");
            let stored: Inventory = snapshot::read(&written.replace(from, to)).unwrap();
            assert_eq!(wanted(Some(&stored), &facts) != stored, is_due, "{to}");
        }
    }

    #[test]
    fn the_memory_for_keeping_and_comparing_devices_follows_their_text() {
        let device =
            |n| json!({"address": format!("0000:{n:02x}:00.0"), "class": "0200", "vendor": "8086"});
        let pci = pack(Part::Pci, Value::from_iter((0..200).map(device)).into());
        let facts = [(Part::Pci, Some(&pci))];
        let written = wanted(None, &facts).to_json().unwrap();
        let memory = allocation_counter::measure(|| {
            let stored: Inventory = snapshot::read(&written).unwrap();
            assert!(wanted(Some(&stored), &facts) == stored);
        });
        assert!(memory.bytes_max < 5 * written.len() as u64, "{memory:?}");
    }

    #[test]
    fn whatever_is_stored_is_put_right_by_one_write() {
        let os = pack(Part::Os, json!({"id": "a"}).into());
        let facts = [(Part::Os, Some(&os))];
        Corpus::of([r#"{"agent":{"a":1},"host":{«"a№":[1],»"os":{"id":"b"}},"later":[«1,»2]}"#])
            .check(|spec| {
                let json = format!(r#"{{"spec":{spec},"metadata":{{}}}}"#);
                let Ok(stored) = snapshot::read::<Inventory>(&json) else { return false };
                let written = wanted(Some(&stored), &facts).to_json().unwrap();
                let stored = snapshot::read(&written).unwrap();
                assert!(wanted(Some(&stored), &facts) == stored);
                true
            });
    }
}
