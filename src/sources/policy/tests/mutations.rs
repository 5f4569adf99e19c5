//! A policy with anything in its spec, as `validate` and the agent read it.

use super::*;
use crate::{plan::Guard, sources::policy::validate::validate, tests::Corpus};

#[test]
fn any_policy_can_be_validated_and_costs_no_other_its_keys() {
    let sound = object("NodePolicy", "sound", "{allNodes: true, priority: 9, labels: {kept: a}}");
    Corpus::of([
        r#"{"nodeSelector":{"matchLabels":{"pool":"a"},"matchExpressions":[
            {"key":"a","operator":"NotIn","values":[«"v№",»"b"]}]},"labels":{"a":"b"}}"#,
        r#"{"allNodes":true,"labels":{«"a№":"b",»"c":""},"annotations":{"a":"«b»"},
            "taints":[«{"key":"a№","effect":"NoSchedule"},»{"key":"b","effect":"NoSchedule"}],
            "remove":{"labels":["d"]},"existing":"Replace","resources":{"a.com/b":"1Ki"}}"#,
        r#"{"allNodes":true,"when":"checks.abcdefgh.ok","setAfter":"1m","spread":"1h30m","percent":50,
            "checks":{"«abcdefgh»":{«"later№":null,»"tcp":"127.0.0.1:1","interval":"15s"}},
            "startupTaints":[{"key":"boot","effect":"NoSchedule","everyBoot":true}]}"#,
        r#"{"allNodes":true,"labelsFrom":{«"a№":"'b'",»"c":"'d'"},"limit":{"nodes":2,"per":"pool"},
            "labelSets":[{"prefix":"a.com/","from":"['a']"}],"rollout":{"atOnce":1,"soak":"5m"},
            "conditions":[{"type":"Hot","reason":"A","messageFrom":"'a'"}]}"#,
    ])
    .rounds(200)
    .check(|spec| {
        let Ok(spec) = spec.parse::<Value>() else { return false };
        let mut policy = object("NodePolicy", "p", "{}");
        (policy["apiVersion"], policy["spec"]) = (json!("nodeward.dev/v1alpha1"), spec);
        validate(&policy, &Guard::default());
        let mut fixture = Fixture::new(Policies::default(), NODE);
        fixture.pass(&[policy, sound.clone()]);
        assert_eq!(fixture.label("kept"), Some("a"));
        true
    });
}
