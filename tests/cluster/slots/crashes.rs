//! Fifty agents that are killed at random.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use super::*;

const NODES: usize = 50;
const LIMIT: usize = 5;
const HANDOVERS: usize = 30;

#[derive(Default)]
struct Seen {
    with_keys: BTreeSet<String>,
    most: usize,
    joins: usize,
}

#[test]
fn no_version_of_the_nodes_passes_the_limit_and_no_slot_is_lost() {
    let (cluster, mut random) = (Cluster::new(), fastrand::Rng::with_seed(17));
    let nodes = Vec::from_iter((0..NODES).map(|n| format!("n{n:02}")));
    nodes.iter().for_each(|node| drop(cluster.register(node, "{hot: ''}", "[]")));
    let seen = Arc::new(Mutex::new(Seen::default()));
    let witness = seen.clone();
    let note = move |line: &str| {
        let (event, seen): (Value, _) = (line.parse().unwrap(), &mut *witness.lock().unwrap());
        let name = event["object"]["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        if has_k(&event["object"]) && event["type"] != "DELETED" {
            seen.joins += usize::from(seen.with_keys.insert(name));
        } else {
            seen.with_keys.remove(&name);
        }
        seen.most = seen.most.max(seen.with_keys.len());
    };
    let _observer = cluster.api.observe(false, note).unwrap();
    let mut agents = Vec::from_iter(nodes.iter().map(|node| cluster.spawn(node, "", &[])));
    cluster.policy("p", &limited(&format!("{{nodes: {LIMIT}}}")));

    let mut cooled = Vec::new();
    while seen.lock().unwrap().joins < HANDOVERS {
        let joins = seen.lock().unwrap().joins;
        until("another node has joined", || {
            // A node that has a Lease is in the middle of something, or is about to be.
            let holders = cluster.holders();
            let fresh = holders.iter().find(|it| !seen.lock().unwrap().with_keys.contains(*it));
            if let Some(n) =
                nodes.iter().position(|it| Some(it) == fresh).filter(|_| random.u8(..4) == 0)
            {
                agents[n] = cluster.spawn(&nodes[n], "", &[]);
            }
            let seen = seen.lock().unwrap();
            seen.joins > joins || seen.with_keys.len() == LIMIT
        });
        let with_keys = seen.lock().unwrap().with_keys.clone();
        let Some(holder) = random.choice(with_keys).filter(|it| !cooled.contains(it)) else {
            continue;
        };
        if random.u8(..4) == 0 {
            cluster.api.delete(&format!("/api/v1/nodes/{holder}")).unwrap();
            cluster.register(&holder, "{}", "[]");
        } else {
            cluster.set_label(&holder, "hot", None);
        }
        let victims = [
            nodes.binary_search(&holder).ok().filter(|_| random.bool()),
            Some(random.usize(..NODES)),
        ];
        for n in victims.into_iter().flatten() {
            agents[n] = cluster.spawn(&nodes[n], "", &[]);
        }
        cooled.push(holder);
    }

    let is_hot = |node: &Value| label(node, "hot").is_some();
    let holders = cluster.await_holders(
        |node| has_k(node) && is_hot(node),
        LIMIT,
        NODES - cooled.len() - LIMIT,
    );
    until("the watch has caught up", || seen.lock().unwrap().with_keys.iter().eq(&holders));
    assert_eq!(seen.lock().unwrap().most, LIMIT);

    drop(agents);
    cluster.nodeward("cleanup --all").ok().says("Removed slot p-limit-");
    cluster.await_holders(has_k, 0, 0);
}
