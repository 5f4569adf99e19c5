//! A Node that exists, but that this release cannot parse. A real server makes none, so a proxy
//! turns one label's value into a number.

use testbed::{Fault, http_get, sample};

use crate::support::*;

const GARBLE: Fault = Fault::Garble(r#""odd":"yes""#, r#""odd":12345"#);
const SAID: &str = "Node/a cannot be parsed: metadata.labels.odd: invalid type";

#[test]
fn the_agent_says_so_and_is_not_ready_until_its_node_parses_again() {
    let (cluster, (port, config)) = (Cluster::new(), listening());
    cluster.register("a", "{}", "[]");
    let proxy = cluster.proxy("a").unwrap();
    proxy.inject(|_, _| Some(GARBLE));
    let mut agent = cluster.spawn_as(&proxy.kubeconfig, "a", &config, &[]);
    agent.says("and its owners.");

    cluster.set_label("a", "odd", Some("yes"));
    agent.says(SAID);
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    let (code, why) = http_get(port, "/readyz").unwrap();
    assert!(code == 503 && why.contains(SAID), "{code} {why}");
    assert_eq!(sample(port, r#"active_problems{reason="NodeUnparsable"}"#).unwrap(), Some(1.0));

    cluster.set_label("a", "odd", None);
    cluster.await_label("a", "k", Some("v"));
    agent.says("The NodeUnparsable problem is over.");
    until("it is ready", || http_get(port, "/readyz").unwrap().0 == 200);
    assert_eq!((agent.times_said(SAID), agent.times_said("does not exist")), (1, 0));
}

#[test]
fn every_command_names_it_and_cleanup_still_cleans_the_others() {
    let cluster = Cluster::new();
    cluster.register("a", "{odd: 'yes'}", "[]");
    let clean = cluster.register("b", "{}", "[]");
    cluster.policy("p", "{allNodes: true, labels: {k: v}}");
    for node in ["a", "b"] {
        cluster.run_once(node, "");
    }
    let proxy = cluster.proxy("a").unwrap();
    proxy.inject(|_, _| Some(GARBLE));
    let run = |words| offline(&format!("{words} --kubeconfig {}", proxy.kubeconfig.display()), &[]);
    for words in ["status", "plan", "explain a", "cleanup a"] {
        run(words).exits(1).says(SAID);
    }
    for words in ["cleanup --all --dry-run", "cleanup --all"] {
        run(words).exits(1).says("a Not cleaned: it cannot be parsed: metadata.labels.odd");
    }
    assert_eq!(keys(&cluster.node("b")), clean);
}
