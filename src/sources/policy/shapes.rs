//! The type of each input, for the checker. The host's come from the table of facts, and the
//! Node's from the types that are generated from Kubernetes' OpenAPI schema.

use std::sync::{Arc, LazyLock};

use k8s_openapi::{
    api::core::v1::{NodeSpec, NodeStatus},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::{checks::Checks, type_probe::type_of};
use crate::{
    expr::{Input, Path, Shapes, Type},
    snapshot::{checks::Room, facts::Part, spellings::*},
};

pub static SHAPES: LazyLock<Shapes> = LazyLock::new(|| Shapes {
    types: Input::ALL.map(type_of_input),
    is_volatile,
    steady_fields: &["labels"],
});

/// For a policy that has these `checks`.
pub fn with_checks(checks: &Checks) -> Shapes {
    let mut shapes = SHAPES.clone();
    shapes.types[Input::Checks as usize] = checks.shape();
    shapes
}

fn type_of_input(input: Input) -> Type {
    match input {
        Input::Node => node(),
        Input::Conditions => {
            Type::map(Type::spelt(&CONDITION_TYPE), Type::spelt(&CONDITION_STATUS))
        }
        Input::ReadyDaemonSets => Type::list(Type::spelt(&DAEMON_SET)),
        Input::Metrics => Type::map(Type::STRING, Type::Double),
        Input::Host => Type::object(Part::ALL.map(|part| (part.name(), part.shape()))),
        Input::CsiDrivers => Type::list(Type::STRING),
        Input::Checks => Checks::default().shape(),
        Input::Series => {
            let labels = Type::map(Type::STRING, Type::STRING);
            let sample = Type::object([("labels", labels), ("value", Type::Double)]);
            Type::map(Type::STRING, Type::list(sample))
        }
    }
}

fn node() -> Type {
    let mut node = Type::object([
        ("metadata", type_of::<ObjectMeta>()),
        ("spec", type_of::<NodeSpec>()),
        ("status", type_of::<NodeStatus>()),
    ]);
    let strings = Type::list(Type::STRING);
    for (path, field) in [
        // What expressions are not shown.
        ("metadata.resourceVersion", None),
        ("metadata.managedFields", None),
        ("spec.taints.timeAdded", None),
        ("status.conditions.lastHeartbeatTime", None),
        // What has a spelling.
        ("spec.taints.effect", Some(Type::spelt(&EFFECT))),
        ("status.addresses.type", Some(Type::spelt(&ADDRESS_TYPE))),
        ("status.nodeInfo.operatingSystem", Some(Type::spelt(&OPERATING_SYSTEM))),
        ("status.conditions.type", Some(Type::spelt(&CONDITION_TYPE))),
        ("status.conditions.status", Some(Type::spelt(&CONDITION_STATUS))),
        ("status.nodeInfo.architecture", Some(Type::spelt(&ARCHITECTURE))),
        // What Kubernetes has added since the oldest release that we are built for.
        ("spec.podPreemptionPolicy", Some(Type::Any)),
        ("status.declaredFeatures", Some(strings)),
        ("status.nodeInfo.runningInUserNamespace", Some(Type::Bool)),
    ] {
        put(&mut node, path, field);
    }
    node
}

/// Sets or removes the field at `path`, which goes through a list to its items.
fn put(object: &mut Type, path: &'static str, field: Option<Type>) {
    match (object, path.split_once('.'), field) {
        (Type::List(item), _, field) => put(Arc::make_mut(item), path, field),
        (Type::Object(fields), Some((name, rest)), field) => {
            put(Arc::make_mut(fields).entry(name.into()).or_insert(Type::Any), rest, field);
        }
        (Type::Object(fields), None, Some(field)) => {
            _ = Arc::make_mut(fields).insert(path.into(), field)
        }
        (Type::Object(fields), None, None) => _ = Arc::make_mut(fields).remove(path),
        _ => {}
    }
}

fn is_volatile(Path { input, keys }: &Path) -> bool {
    match (input, &keys[..]) {
        (Input::Metrics | Input::Series | Input::ReadyDaemonSets, _) => true,
        (Input::Checks, [_, field]) => Room::AMOUNTS.contains(&field.as_str()),
        (Input::Node, [status, field, ..]) if status == "status" => {
            ["images", "volumesAttached", "volumesInUse"].contains(&field.as_str())
        }
        _ => false,
    }
}
