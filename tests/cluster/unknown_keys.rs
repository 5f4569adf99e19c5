//! A Node whose ledger has a kind of key that only a later release knows.

use serde_json::json;

use crate::support::*;

const FEATURE: &str = "feature:GPUUnhealthy";
const OWNER: &str = "NodePolicy.nodeward.dev/p";

#[test]
fn an_unknown_key_is_held_and_no_command_calls_its_node_clean() {
    let cluster = Cluster::new();
    let before = cluster.register("a", "{k: theirs}", "[]");
    cluster.policy("p", "{allNodes: true, existing: Replace, labels: {k: ours}}");
    cluster.policy("other", "{allNodes: true, labels: {other: v}}");
    cluster.run("a", "").stop();
    let mut later = ledger(&cluster.node("a"));
    later["owners"][OWNER]["set"][FEATURE] = json!("True");
    cluster.set_annotation("a", LEDGER, Some(&later.to_string()));

    let agent = cluster.run("a", "");
    assert_eq!((cluster.writes("a"), agent.times_said("cannot be read")), (1, 0));
    let why = format!("NodePolicy/p pending a only a newer release can act on {FEATURE}");
    cluster.nodeward("status p").exits(2).says(&why);
    cluster.nodeward("status other").ok();

    cluster.delete_policy("p");
    cluster.delete_policy("other");
    cluster.await_label("a", "other", None);
    let left = cluster.await_label("a", "k", Some("theirs"));
    agent.stop();
    assert_eq!(ledger(&left)["owners"], json!({OWNER: {"set": {FEATURE: "True"}}}));
    cluster.nodeward("status").exits(2).says(&why).says("Ledgers of a newer release");
    for words in ["cleanup a --dry-run", "cleanup a"] {
        let refusal = format!("a Not cleaned: its ledger has {FEATURE}");
        cluster.nodeward(words).exits(1).says(&refusal);
    }
    assert_eq!(keys(&cluster.node("a")), keys(&left));

    cluster.nodeward("cleanup a --orphan").ok();
    assert_eq!(keys(&cluster.node("a")), before);
}
