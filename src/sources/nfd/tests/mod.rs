mod bounds;
mod language;
mod recordings;
#[cfg(target_os = "linux")]
mod source;

use serde_json::{Value, json};

use super::{
    api::RuleList,
    evaluation::{Evaluation, Publisher},
    host::Host,
    names::DEFAULT_PREFIX,
};
use crate::{
    snapshot::{self, Meta, Object},
    sources::fixture::yaml,
};

/// A host with something of every shape.
fn host() -> Host {
    let device = |class, vendor, device| json!({"attributes": {"class": class, "vendor": vendor, "device": device}});
    let features = json!({
        "flags": {
            "kernel.loadedmodule": {"elements": {"overlay": {}, "vfio": {}}},
            "cpu.cpuid": {"elements": {"AVX": {}}},
        },
        "attributes": {
            "kernel.version": {"elements": {"full": "6.8.0-1", "major": "6", "odd": "5.14.0-7.el9.x86_64"}},
            "kernel.kvm": {"elements": {"enabled": "true"}},
            "cpu.cpuid": {"elements": {"AVX10_VERSION": "1"}},
        },
        "instances": {
            "pci.device": {"elements": [device("0302", "10de", "2331"), device("0200", "8086", "1593")]},
            "usb.device": {"elements": []},
        },
    });
    Host { features: serde_json::from_value(features).unwrap(), ..Host::default() }
}

/// `objects` are NodeFeatureRules, in order.
fn evaluate_objects(host: Host, objects: &[Value]) -> Evaluation {
    let parse = |json: String| (Meta::parse(&json).unwrap(), snapshot::read::<RuleList>(&json));
    let parsed = Vec::from_iter(objects.iter().map(Value::to_string).map(parse));
    let objects = parsed
        .iter()
        .map(|(meta, body)| Object { meta, body: body.as_ref().map_err(String::as_str) });
    let publishers = vec![Publisher::Host(host)];
    Evaluation::of(&super::owner(), publishers, &Vec::from_iter(objects), &mut |_, _, _, _| {})
}

fn evaluate(host: Host, rules: Value) -> Evaluation {
    evaluate_objects(host, &[json!({"metadata": {"name": "r"}, "spec": {"rules": rules}})])
}

/// The keys as in `label a=b`, without the default prefix, or the first problem's message.
fn outcome(evaluation: &Evaluation) -> Result<String, String> {
    let keys = evaluation
        .keys
        .iter()
        .map(|(key, it)| key.with_value(&it.value).replace(DEFAULT_PREFIX, ""));
    match evaluation.problems.first() {
        Some(problem) => Err(problem.message.clone()),
        None => Ok(Vec::from_iter(keys).join(", ")),
    }
}

/// What the rules, written as YAML, give on [`host`].
fn apply(rules: &str) -> Result<String, String> {
    outcome(&evaluate(host(), yaml(rules)))
}

/// What a template gives that sees both PCI devices, and two attributes of the kernel's version.
fn expand(template: &str) -> Result<String, String> {
    let terms = yaml(
        "[{feature: pci.device, matchExpressions: {}},
          {feature: kernel.version, matchName: {op: In, value: [major, full]}}]",
    );
    let rule = json!({"name": "t", "labelsTemplate": template, "matchFeatures": terms});
    outcome(&evaluate(host(), json!([rule]))).map(|keys| keys.replace("label ", ""))
}

#[track_caller]
fn assert_fails(result: Result<String, String>, words: &str) {
    assert!(
        result.as_ref().is_err_and(|message| message.contains(words)),
        "no {words:?} in {result:?}"
    );
}
