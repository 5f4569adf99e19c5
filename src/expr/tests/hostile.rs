//! The costliest expressions that we know of are checked and end, on the stack of an ordinary thread.

use std::thread;

use super::*;
use crate::expr::{MOST_BYTES, Use};

#[test]
fn a_hostile_expression_ends_within_the_budget_on_a_small_stack() {
    let run = || {
        let (mut refused, mut stopped, shapes) = (0, 0, checker::shapes());
        let sources = testbed::hostile::expressions(1, 360);
        for source in &sources {
            assert!(source.len() <= MOST_BYTES, "{source}");
            if let Ok(expression) = compile(source) {
                let findings = expression.check(&shapes, Use::Test, &mut Budget::default());
                assert!(findings.errors.len() + findings.warnings.len() <= 20, "{source}");
            }
            let Err(error) = test(source) else { continue };
            // A slip in the generator would leave the evaluator untried.
            let words = error.to_string();
            assert!(!words.contains("syntax") && !words.contains("unknown"), "{source}: {error}");
            refused += usize::from(words.contains("levels deep"));
            stopped += usize::from(is_over_budget(&error));
        }
        assert!(refused > 0 && stopped > sources.len() / 4, "{refused} and {stopped}");
    };
    thread::Builder::new().stack_size(2 << 20).spawn(run).unwrap().join().unwrap();
}

#[test]
fn a_vast_value_is_shown_only_in_part() {
    let source = format!("optional.of(0){}", ".optMap(x, [x, x, x, x])".repeat(25));
    let shown = compile(&source).unwrap().show(&Inputs::default(), &mut Budget::default()).unwrap();
    assert!(shown.ends_with("...") && shown.len() < 300_000, "{}", shown.len());
}

#[test]
fn each_function_that_walks_a_long_value_pays_for_it() {
    let inputs = inputs_of(&json!({
        "node": Vec::from_iter((0..20_000).map(|n| [n])),
        "metrics": Vec::from_iter(0..20_000),
        "conditions": "a b".repeat(100_000),
    }));
    for work in [
        "metrics.sort()",
        "metrics.sortBy(x, x)",
        "metrics.distinct()",
        "metrics.reverse()",
        "metrics.slice(0, 20000)",
        "node.flatten()",
        "sets.equivalent(metrics, metrics)",
        "metrics.transformList(i, v, v)",
        "metrics.transformMap(i, v, v)",
        "metrics.transformMapEntry(i, v, {v: i})",
        "conditions.reverse()",
        "labelValue(conditions)",
        "isIP(conditions)",
        "isCIDR(conditions)",
        "cel.bind(unused, metrics.sort(), 0)",
    ] {
        let source =
            format!("[0, 0, 0, 0].map(a, [0, 0, 0, 0].map(b, 0)).flatten().map(n, {work})");
        let error = compile(&source).unwrap().show(&inputs, &mut Budget::default()).unwrap_err();
        assert!(is_over_budget(&error), "{work}: {error}");
    }
}

#[test]
fn types_that_share_their_parts_take_no_longer_to_check_than_to_write() {
    for step in ["{a:a}", "{a:b}", "a.transformMap(k,v,a)", "[a,b]", "{1:a,2:b}"] {
        let twins = format!("cel.bind(a,{step},cel.bind(b,{step},").repeat(13);
        let source = format!("cel.bind(a,{{}},cel.bind(b,{{}},{twins}[a,b]{}", ")".repeat(28));
        // A tree of these types would have 2^26 leaves.
        let found =
            compile(&source).unwrap().check(&checker::shapes(), Use::Test, &mut Budget::default());
        assert!(found.errors[0].to_string().ends_with("must be bool, not list"), "{step}");
    }
}
