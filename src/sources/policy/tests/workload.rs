//! Policies that together want more memory or steps than a pass has.

use std::sync::Arc;

use super::*;
use crate::{
    model::{Health, Limit, Standing, annotation_bytes},
    snapshot::slots::Standings,
    sources::fixture::{reasons, with},
};

/// It takes a whole budget of steps, and fails.
fn costly(n: usize) -> Value {
    let when = format!("'{}'.matches('(?:a?){{300}}!')", "a".repeat(1500));
    everywhere(&format!("costly{n}"), json!({"when": when}))
}

/// Its regular expressions take about 3 MiB.
fn bulky(n: usize) -> Value {
    let when = "false && ".to_owned() + &["''.matches('(a){150}')"; 30].join(" && ");
    everywhere(&format!("bulky{n}"), json!({"when": when}))
}

#[test]
fn an_ordinary_policy_is_never_starved_and_the_rest_share_one_problem() {
    for flood in [costly, bulky] {
        let ordinary = "{allNodes: true, priority: -1, labels: {k: v},
            when: \"node.metadata.labels.exists(k, k.startsWith('po'))\"}";
        let policies = Vec::from_iter((0..24).map(flood).chain([policy("z", ordinary)]));
        let mut fixture = Fixture::new(Policies::default(), NODE);
        let plan = fixture.pass(&policies);
        assert_eq!(fixture.label("k"), Some("v"));
        let overloads = reasons(&plan).into_iter().filter(|reason| *reason == "Overload");
        assert_eq!(overloads.count(), 1, "{:?}", plan.problems.first());
        assert!(plan.owners.left_out().all(|(_, limit)| limit == Limit::Work));
        assert!(fixture.pass(&policies).edits.is_empty());
    }
}

#[test]
fn a_costly_policy_that_the_node_follows_is_not_displaced_by_newcomers() {
    let when = format!("!'{}'.matches('(?:a?){{100}}!')", "a".repeat(500));
    let old = everywhere("old", json!({"when": when, "labels": {"k": "v"}}));
    let newcomers = (0..24).map(|n| with(costly(n), "spec/priority", "9"));
    let policies = Vec::from_iter(newcomers.chain([old.clone()]));
    for (is_followed, expected) in [(true, Some("v")), (false, None)] {
        let mut fixture = Fixture::new(Policies::default(), NODE);
        if is_followed {
            fixture.pass(std::slice::from_ref(&old));
            fixture.write(Key::label("k"), None);
        }
        fixture.pass(&policies);
        assert_eq!(fixture.label("k"), expected);
    }
}

#[test]
fn a_holder_whose_steps_other_policies_have_taken_is_not_called_unhealthy() {
    let healthy = format!("!'{}'.matches('(?:a?){{100}}!')", "a".repeat(500));
    let holder = everywhere("p", json!({"rollout": {"atOnce": 1, "healthy": healthy}}));
    let starved = Health::Unknown("the policies of this node cost too much".into());
    for (others, expected) in [(24, starved), (0, Health::Good)] {
        let mut fixture = Fixture::new(Policies::default(), NODE);
        fixture.chore_results =
            vec![Arc::new(Standings { otherwise: Standing::Holds, ..Standings::default() })];
        let plan = fixture.pass(&Vec::from_iter((0..others).map(costly).chain([holder.clone()])));
        let health = plan.owners.all().find_map(|it| it.rollout()?.health.clone());
        assert_eq!(health, Some(expected));
    }
}

#[test]
fn a_start_up_taint_comes_back_only_with_room_for_its_record() {
    let gate = |n: usize| {
        let taint =
            |k| json!({"key": format!("t{n}-{k}"), "effect": "NoSchedule", "continuous": true});
        let taints = Value::from_iter((0..20).map(taint));
        everywhere(&format!("p{n}"), json!({"when": "false", "startupTaints": taints}))
    };
    let (mut fixture, policies) = (Fixture::new(Policies::default(), NODE), [0, 1, 2, 3].map(gate));
    fixture.write(Key::annotation("filler"), Some(&"x".repeat(254 * 1024)));
    let before = fixture.keys();
    assert!(reasons(&fixture.pass(&policies)).contains(&"NoRoom"));
    assert!(
        fixture.keys().len() > before.len() && annotation_bytes(&fixture.node.keys) <= 256 << 10
    );
    assert!(fixture.pass(&policies).edits.is_empty());
    fixture.pass(&[]);
    fixture.after(GAP, &[]);
    assert_eq!(fixture.keys(), before);
}
