//! The NodeInventory as it should be, given the one that is stored.

use serde_json::{Map, Value, json};

use crate::snapshot::{
    facts::{Fact, Part},
    inventory::{API_VERSION, MOST_HOST_BYTES, RESOURCE, withheld},
};

/// A part with no fact cannot be read. What this release does not know stays as it is `stored`.
pub fn wanted(
    stored: Option<&Value>,
    name: &str,
    node_uid: &str,
    agent: &Value,
    facts: &[(Part, Option<&Fact>)],
) -> Value {
    let new =
        || json!({"apiVersion": API_VERSION, "kind": RESOURCE.kind, "metadata": {"name": name}});
    let mut object = stored.cloned().unwrap_or_else(new);
    object["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "Node", "name": name, "uid": node_uid}]);

    let take = |value: &mut Value| match value.take() {
        Value::Object(members) => members,
        _ => Map::new(),
    };
    let mut spec = Value::from(take(&mut object["spec"]));
    let (mut about_agent, mut host) = (take(&mut spec["agent"]), take(&mut spec["host"]));
    about_agent.extend(agent.as_object().cloned().unwrap_or_default());
    host.retain(|name, _| Part::named(name).is_none());
    host.extend(public(facts));
    let names = |test: fn(Option<&Fact>) -> bool| {
        Value::from_iter(facts.iter().filter(|(_, it)| test(*it)).map(|(part, _)| part.name()))
    };
    spec["incomplete"] = names(|fact| fact.is_some_and(|fact| !fact.problems.is_empty()));
    spec["unreadable"] = names(|fact| fact.is_none());
    (spec["agent"], spec["host"]) = (about_agent.into(), host.into());
    object["spec"] = spec;
    object
}

/// The parts without their secrets. If they do not all fit, the largest are left out.
fn public(facts: &[(Part, Option<&Fact>)]) -> impl Iterator<Item = (String, Value)> {
    let mut parts = Vec::from_iter(facts.iter().filter_map(|&(part, fact)| {
        let mut value = fact?.to_json();
        let holders = match &mut value {
            Value::Array(devices) => devices.as_mut_slice(),
            whole => std::slice::from_mut(whole),
        };
        for fields in holders.iter_mut().filter_map(Value::as_object_mut) {
            fields.retain(|name, _| Some(name.as_str()) != withheld(part));
        }
        Some((value.to_string().len(), part, value))
    }));
    parts.sort_by_key(|&(bytes, part, _)| (bytes, part));
    parts.into_iter().scan(MOST_HOST_BYTES, |room, (bytes, part, value)| {
        *room = room.checked_sub(bytes)?;
        Some((part.name().to_owned(), value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_device_has_its_serial_number() {
        let usb = Fact::from(json!([{"vendor": "0403", "serial": "A1"}, {"serial": "B2"}]));
        let object = wanted(None, "n", "uid", &json!({}), &[(Part::Usb, Some(&usb))]);
        assert_eq!(object["spec"]["host"]["usb"], json!([{"vendor": "0403"}, {}]));
    }

    #[test]
    fn a_part_that_does_not_fit_is_left_out_and_not_called_unreadable() {
        let [large, larger, small] =
            [60 << 10, 70 << 10, 1].map(|bytes| Fact::from(json!("x".repeat(bytes))));
        let facts = [
            (Part::Local, Some(&larger)),
            (Part::Pci, Some(&large)),
            (Part::BootId, Some(&small)),
            (Part::Os, None),
        ];
        let spec = wanted(None, "n", "uid", &json!({}), &facts)["spec"].take();
        assert_eq!(Vec::from_iter(spec["host"].as_object().unwrap().keys()), ["bootId", "pci"]);
        assert_eq!(spec["unreadable"], json!(["os"]));
    }
}
