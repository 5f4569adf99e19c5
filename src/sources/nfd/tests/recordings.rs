//! What NFD's own worker and master made of 24 hosts, where `UPSTREAM_DIR` has that.

use std::{collections::BTreeMap, fs};

use serde_json::Value;

use super::*;
use crate::model::{Effect, Key, Kind};

fn recorded_keys(result: &Value) -> BTreeMap<Key, String> {
    let maps = [
        (Kind::Label, "labels"),
        (Kind::Annotation, "annotations"),
        (Kind::Resource, "extendedResources"),
    ];
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let entries = maps.into_iter().flat_map(|(kind, field)| {
        let members = result[field].as_object().into_iter().flatten();
        members.map(move |(name, value)| (Key::new(kind, name), text(value)))
    });
    let taints = result["taints"].as_array().into_iter().flatten().map(|taint| {
        let effect = Effect::parse(&text(&taint["effect"])).unwrap();
        (Key::taint(&text(&taint["key"]), effect), text(&taint["value"]))
    });
    entries.chain(taints).collect()
}

#[test]
fn every_rule_file_gives_on_every_host_what_nfd_gave() {
    let Some(root) = testbed::upstream().map(|root| root.join("nfd")) else {
        return eprintln!("note: NFD's recordings are compared only with UPSTREAM_DIR");
    };
    let files = testbed::nfd_rule_files(&["rules", "generated-rules"], true).unwrap();
    let (mut compared, mut differences) = (0, Vec::new());
    for line in fs::read_to_string(root.join("cases.jsonl")).unwrap().lines() {
        let case: Value = line.parse().unwrap();
        let features: crate::sources::nfd::features::Features =
            serde_json::from_value(case["features"].clone()).unwrap();
        assert!(case["results"].as_object().unwrap().keys().all(|name| files.contains_key(name)));
        for (file, objects) in &files {
            let host = Host { features: features.clone(), ..Host::default() };
            let keys =
                evaluate_objects(host, objects).keys.into_iter().map(|(key, it)| (key, it.value));
            let (ours, theirs) = (BTreeMap::from_iter(keys), recorded_keys(&case["results"][file]));
            compared += theirs.len();
            for key in
                ours.keys().chain(theirs.keys()).filter(|key| ours.get(key) != theirs.get(key))
            {
                let [ours, theirs] = [&ours, &theirs].map(|keys| keys.get(key));
                differences
                    .push(format!("{} {file}: {key} is {ours:?}, not {theirs:?}", case["host"]));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(compared > 1000, "only {compared} keys");
}

#[test]
fn validate_finds_no_error_in_a_vendors_rules() {
    for (file, objects) in testbed::nfd_rule_files(&["rules"], false).unwrap() {
        for object in objects {
            let found = crate::sources::nfd::validate::validate(&object, &Default::default());
            assert_eq!(found.errors, [], "{file}");
        }
    }
}
