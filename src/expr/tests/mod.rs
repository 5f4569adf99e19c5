mod checker;
mod conformance;
mod errors;
mod hostile;
mod inputs;
mod language;
mod limits;
mod properties;
mod terms;

use serde_json::{Value as Json, json};

use super::{Budget, Error, Expression, Input, Inputs};

const HOST_MEMBERS: &[&str] = &[
    "kernel",
    "os",
    "cpu",
    "memoryBytes",
    "dmi",
    "pci",
    "disks",
    "nics",
    "bootId",
    "bootc",
    "local",
];

fn compile(source: &str) -> Result<Expression, Error> {
    Expression::compile(source, HOST_MEMBERS, &mut Budget::default())
}

/// Each input under its name, but for `metrics`, which is not known.
fn sample() -> Json {
    json!({
        "node": {
            "metadata": {"name": "n1", "labels": {"zone": "a", "example.com/rack": "7"}},
            "spec": {"taints": [{"key": "k"}], "podCIDR": null},
        },
        "conditions": {"Ready": "True", "DiskPressure": "False"},
        "readyDaemonSets": ["kube-system/cilium"],
        "host": {
            "kernel": {"release": "6.12.0", "modules": ["kvm"]},
            "cpu": {"cores": 8, "load": 0.5, "flags": ["avx2", "sse"]},
            "memoryBytes": u64::MAX,
            "disks": [{"name": "sda", "rotational": true}, {"name": "nvme0n1", "rotational": false}],
            "local": {},
        },
    })
}

fn inputs_of(sample: &Json) -> Inputs {
    let mut inputs = Inputs::default();
    for input in Input::ALL {
        if let Some(json) = sample.get(input.name()) {
            inputs.set(input, json.into());
        }
    }
    inputs
}

fn test(source: &str) -> Result<bool, Error> {
    compile(source)?.test(&inputs_of(&sample()), &mut Budget::default())
}

/// The failure, in words, of compiling or else of evaluating.
#[track_caller]
fn failure(source: &str) -> String {
    test(source).expect_err(source).to_string()
}

fn is_over_budget(error: &Error) -> bool {
    error.to_string().contains("steps; make them do less")
}
