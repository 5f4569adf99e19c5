//! The admission policy and the agent's guard are two programs for one rule.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

const SEED: u64 = 12;
const KEYS_OF_A_KIND: usize = 80;

/// Around each edge of the built-in list and of the globs below.
const DOMAINS: &str = "kubernetes.io k8s.io node.kubernetes.io a.b.k8s.io notkubernetes.io x-k8s.io
    kubernetes.io.example.com kubernetesxio node-role.kubernetes.io node-role.kubernetes.io
    a.node-role.kubernetes.io node-role.k8s.io readiness.k8s.io a.readiness.k8s.io readiness.kubernetes.io
    startup-taint.cluster-autoscaler.kubernetes.io cluster-autoscaler.kubernetes.io example.com
    ignore-taint.cluster-autoscaler.kubernetes.io status-taint.cluster-autoscaler.kubernetes.io
    other-taint.cluster-autoscaler.kubernetes.io
    examplexcom a.example.com nodeward.dev a.owner.nodeward.dev feature.node.kubernetes.io
    a.profile.node.kubernetes.io xfeature.node.kubernetes.io nfd.node.kubernetes.io";
const NAMES: &str =
    "zone Zone zon zones control-plane master Master masters a-master a.b axb k8s.io";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    /// In `labels` or in `annotations`.
    Entry(&'static str, String),
    Taint(String, &'static str),
}

fn generate(random: &mut fastrand::Rng) -> BTreeSet<Key> {
    let [domains, names] = [DOMAINS, NAMES].map(|text| text.split_whitespace().collect::<Vec<_>>());
    let name = |random: &mut fastrand::Rng| {
        let name = random.choice(&names).unwrap();
        match random.u8(..12) {
            0 => (*name).to_owned(),
            _ => format!("{}/{name}", random.choice(&domains).unwrap()),
        }
    };
    let mut keys = BTreeSet::new();
    for _ in 0..KEYS_OF_A_KIND {
        keys.insert(Key::Entry("labels", name(random)));
        // Only an annotation's prefix may have capitals.
        let annotation = name(random);
        let mixed = |c: char| if random.u8(..8) == 0 { c.to_ascii_uppercase() } else { c };
        keys.insert(Key::Entry("annotations", annotation.chars().map(mixed).collect()));
        let effect = random.choice(["NoSchedule", "PreferNoSchedule", "NoExecute"]).unwrap();
        keys.insert(Key::Taint(name(random), effect));
    }
    keys
}

impl Key {
    fn is_on(&self, node: &Value) -> bool {
        match self {
            Self::Entry(map, name) => node["metadata"][map][name].is_string(),
            Self::Taint(..) => taint_list(node).contains(&self.taint()),
        }
    }

    fn taint(&self) -> Value {
        let Self::Taint(key, effect) = self else { return Value::Null };
        json!({"key": key, "effect": effect})
    }

    /// The patch that sets it on a Node without it, or removes it from one with it.
    fn toggle(&self, node: &Value) -> Value {
        let on = self.is_on(node);
        if let Self::Entry(map, name) = self {
            return json!({"metadata": {*map: {name: (!on).then_some("")}}});
        }
        let mut taints = taint_list(node);
        taints.retain(|taint| *taint != self.taint());
        taints.extend((!on).then(|| self.taint()));
        json!({"spec": {"taints": taints}})
    }
}

fn taint_list(node: &Value) -> Vec<Value> {
    node["spec"]["taints"].as_array().cloned().unwrap_or_default()
}

/// The keys as a NodePolicy sets them, and as it removes them.
fn wishes(keys: &BTreeSet<Key>) -> [Value; 2] {
    let mut set = json!({"labels": {}, "annotations": {}, "taints": []});
    let mut remove = json!({"labels": [], "annotations": [], "taints": []});
    let push = |list: &mut Value, item| list.as_array_mut().unwrap().push(item);
    for key in keys {
        match key {
            Key::Entry(map, name) => {
                set[map][name] = json!("");
                push(&mut remove[map], json!(name));
            }
            Key::Taint(..) => [&mut set, &mut remove]
                .into_iter()
                .for_each(|wish| push(&mut wish["taints"], key.taint())),
        }
    }
    [set, json!({"remove": remove})]
}

#[test]
fn the_admission_policy_allows_exactly_the_keys_that_the_agent_writes() {
    let cluster = Cluster::bare();
    let mut random = fastrand::Rng::with_seed(SEED);
    for (round, guard) in [
        "{}",
        "{allow: ['*.Kubernetes.io/*', k8s.io/a.b], deny: ['*/zon?', 'Example.com/*'], allowNoExecute: true}",
        "{allow: ['*'], deny: [a.b, '*master', '?.*/*']}",
        "{allow: ['node-role.*/master', '*k8s.io/zon'], deny: ['*nodeward.dev/*', 'readiness.k8s.io/**e']}",
    ]
    .into_iter()
    .enumerate()
    {
        // This key shows when the server has the new policy.
        let (mut guard, fence) = (yaml(guard), format!("fence-{round}"));
        guard.get_mut("deny").and_then(Value::as_array_mut).into_iter().for_each(|deny| deny.push(json!(fence)));
        // This source frees two domains.
        let nfd = json!({"mode": if round == 3 { "enforce" } else { "disabled" }, "defaultLabels": false});
        let config = cluster.release(&json!({"config": {"guard": guard, "sources": {"nfd": nfd}}}).to_string());
        let keys = generate(&mut random);
        let [set, remove] = wishes(&keys);

        for (verb, mut spec, present) in [("set", set.clone(), json!({})), ("remove", remove, set)] {
            let name = format!("{verb}-{round}");
            cluster.api.register(&name, present["labels"].clone(), present["taints"].clone()).unwrap();
            cluster.patch_node(&name, json!({"metadata": {"annotations": present["annotations"]}}));
            let (agent, path) = (cluster.connect(Identity::Pod, &name), node_path(&name));
            until("the server has this round's policy", || {
                round == 0 || denial(&agent, &path, json!({"metadata": {"labels": {&fence: ""}}})).is_some()
            });
            let before = cluster.node(&name);
            let denials: Vec<_> = keys.iter().map(|key| denial(&agent, &path, key.toggle(&before))).collect();

            // As the administrator, so that only its own guard holds it back.
            spec["allNodes"] = json!(true);
            cluster.api.create(&policy("keys", spec)).unwrap();
            let mut run = cluster.spawn_as(&cluster.kubeconfig, &name, &config, &["--once"]);
            assert_eq!(run.exit_code(), Some(0));
            cluster.delete_policy("keys");

            let after = cluster.node(&name);
            for (key, denial) in keys.iter().zip(&denials) {
                let written = key.is_on(&before) != key.is_on(&after);
                assert_eq!(written, denial.is_none(), "{verb} {key:?} under {guard}: {denial:?}");
            }
            let refused = denials.iter().flatten().count();
            assert!((20..keys.len() - 20).contains(&refused), "{refused} of {}", keys.len());
        }
    }
}
