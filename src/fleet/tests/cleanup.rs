use super::*;
use crate::{
    fleet::cleanup::plan_for,
    model::{Node, settings::SourceMode},
    snapshot,
};

#[test]
fn a_guarded_key_names_the_source_that_would_free_it_and_the_cure() {
    let label = "feature.node.kubernetes.io/a";
    let owned_by = |owner: &str| -> Node {
        let ledger =
            json!({"version": 1, "owners": {owner: {"set": {format!("label:{label}"): "b"}}}});
        let annotations = json!({"nodeward.dev/ledger": ledger.to_string()});
        let saved =
            node(&format!("metadata: {{labels: {{{label}: b}}, annotations: {annotations}}}"));
        snapshot::read(&saved.0.to_string()).unwrap()
    };
    let (rules, mut config) = (owned_by("NodeFeatureRule.nfd.k8s-sigs.io/*"), Config::default());
    let cure =
        "give the agents' configuration or the chart's values with --config, or use --orphan";
    for (node, cause) in [
        (&rules, ", and sources.nfd is off in this configuration"),
        (&owned_by("NodePolicy.nodeward.dev/p"), ""),
    ] {
        let error = plan_for(node, &config, false, false).err().unwrap().to_string();
        assert_eq!(error, format!("the guard forbids taking back label {label}{cause}; {cure}"));
        assert!(plan_for(node, &config, true, false).unwrap().changes.is_empty());
    }
    config.sources.nfd.mode = SourceMode::Enforce;
    assert_eq!(plan_for(&rules, &config, false, false).unwrap().changes.len(), 1);
}
