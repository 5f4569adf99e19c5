//! Each limit, from both sides.

use super::*;
use crate::expr::{MOST_BYTES, MOST_LEVELS, budget::STEPS};

fn zeros(count: usize) -> String {
    format!("[{}]", vec!["0"; count].join(","))
}

#[test]
fn the_size_is_counted_in_bytes() {
    let longest = format!("'{}'!=''", "é".repeat((MOST_BYTES - 6) / 2));
    assert_eq!(test(&longest), Ok(true));
    assert!(failure(&(longest + " ")).ends_with("has 2049 bytes; the limit is 2048"));
}

#[test]
fn every_way_of_nesting_stops_at_the_same_depth() {
    for (open, close) in [
        ("[", "]"),
        ("{1: ", "}"),
        ("dyn(", ")"),
        ("true ? 1 : ", ""),
        ("", " + 1"),
        ("", ".a"),
        ("", "[0]"),
        ("", ".size()"),
        ("", ".map(x, x)"),
        ("", ".?a"),
        ("node.optMap(x, ", ")"),
    ] {
        let nested = |count| compile(&format!("{}node{}", open.repeat(count), close.repeat(count)));
        assert_eq!(nested(MOST_LEVELS - 1).err(), None, "{open}{close}");
        let error = nested(MOST_LEVELS).unwrap_err().to_string();
        assert!(error.ends_with("more than 32 levels deep"), "{open}{close}: {error}");
    }
}

#[test]
fn a_long_row_of_alternatives_is_not_deep() {
    assert_eq!(test(&("conditions.Ready == 'a' || ".repeat(70) + "true")), Ok(true));
    assert_eq!(test(&("1 < 2 && ".repeat(200) + "true")), Ok(true));
}

#[test]
fn only_a_comprehension_in_the_body_of_another_is_nested() {
    for source in [
        "[1].all(a, [1].all(b, true) && [1].all(c, true))",
        "[1].map(a, a).filter(b, true).all(c, [1].map(d, d).all(e, true))",
        "[1].all(a, [1].all(b, optional.of(1).optMap(c, true).value()))",
    ] {
        assert_eq!(test(source), Ok(true), "{source}");
    }
    assert_eq!(
        failure("[1].all(a, [1].map(b, [1].exists(c, true), b) == [1])"),
        "1:27: comprehensions are nested more than 2 deep"
    );
}

#[test]
fn a_computed_pattern_is_no_longer_than_a_written_one_can_be() {
    let matches = |bytes: usize| {
        let inputs = inputs_of(&json!({"node": format!("[{}]", "a".repeat(bytes - 2))}));
        compile("'a'.matches(node)")?.test(&inputs, &mut Budget::default())
    };
    assert_eq!(matches(MOST_BYTES), Ok(true));
    assert!(matches(MOST_BYTES + 1).unwrap_err().to_string().ends_with("is too large"));
}

#[test]
fn running_out_of_steps_is_never_absorbed() {
    let square = |side| format!("[{}].all(l, l.map(x, l + l) != [])", zeros(side));
    assert_eq!(test(&square(100)), Ok(true));
    for form in ["@", "@ || true", "@ && false", "1 / 0 == 0 || @ || true"] {
        let error = test(&form.replace('@', &square(300))).unwrap_err();
        assert!(is_over_budget(&error), "{form}: {error}");
    }
}

#[test]
fn one_budget_is_shared_by_all_that_it_is_given_to() {
    let (source, inputs) = (format!("{}.all(x, x == 0)", zeros(500)), Inputs::default());
    let expression = compile(&source).unwrap();
    let compiling =
        |budget: &mut Budget| Expression::compile(&source, HOST_MEMBERS, budget).map(drop);
    let testing = |budget: &mut Budget| expression.test(&inputs, budget).map(drop);
    for work in [&compiling as &dyn Fn(&mut Budget) -> _, &testing] {
        let mut budget = Budget::default();
        work(&mut budget).unwrap();
        for _ in 1..STEPS / budget.spent() {
            work(&mut budget).unwrap();
        }
        assert!(is_over_budget(&work(&mut budget).unwrap_err()));
        assert!(is_over_budget(
            &Expression::compile("true", HOST_MEMBERS, &mut budget).unwrap_err()
        ));
    }
}

#[test]
fn a_large_input_costs_only_when_it_is_read() {
    let inputs = inputs_of(&json!({"node": {"huge": "a".repeat(8 << 20), "small": "a"}}));
    let text = |source| compile(source)?.text(&inputs, &mut Budget::default());
    assert_eq!(text("has(node.huge) ? node.small : ''"), Ok(Some("a".to_owned())));
    for source in ["node.huge", "node.huge.size()", "node.huge.matches('b')"] {
        assert!(is_over_budget(&text(source).unwrap_err()), "{source}");
    }
}
