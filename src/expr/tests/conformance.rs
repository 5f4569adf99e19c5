//! The conformance cases of CEL's specification, where `UPSTREAM_DIR` has them.

use serde::Deserialize;

use super::*;

#[derive(Deserialize)]
struct Case {
    file: String,
    name: String,
    expr: String,
    /// As CEL text. None if the case must fail.
    expect: Option<String>,
}

/// It is given our result or our error.
type Covers = fn(&Case, &str) -> bool;

/// Words from the differences in the manual, and the cases that they cover.
const DIFFERENCES: &[(&str, Covers)] = &[
    ("bytes", |it, ours| ours.contains("bytes") || it.expr.contains("bytes(")),
    ("timestamps, durations", |it, _| {
        it.expr.contains("timestamp(") || it.expr.contains("duration(")
    }),
    ("`type`", |it, _| it.expr.contains("type(") || it.name.contains("denotation")),
    ("`format`", |it, _| it.expr.contains(".format(")),
    ("`strings.quote`", |it, _| it.expr.contains("strings.quote(")),
    ("`math`", |it, _| it.file == "math_ext"),
    ("`base64`", |it, _| it.file == "encoders_ext"),
    ("names in backticks", |it, _| it.name.starts_with("quoted_map_fields/")),
    ("An unknown name or function", |it, ours| {
        it.expr.ends_with("|| true") && ours.contains("unknown ")
    }),
    ("`'1' == 1`", |_, ours| ours.contains("'==' does not apply")),
    ("`::ffff:c0a8:1`", |it, _| it.expr.contains("::ffff:c0a8:1")),
    ("what is no map", |it, _| {
        it.file == "optionals" && it.expr.ends_with(".hasValue()") && it.expect.is_none()
    }),
    ("`int(-9223372036854775808.0)`", |it, _| it.expr == "int(-9223372036854775808.0)"),
    ("past the end of a string", |it, _| it.name.ends_with("indexof_out_of_range")),
];

fn result(source: &str) -> Result<String, String> {
    let expression = compile(source).map_err(|error| format!("refused: {error}"))?;
    let shown = expression.show(&Inputs::default(), &mut Budget::default());
    shown.map_err(|error| format!("fails: {error}"))
}

#[test]
fn each_case_passes_or_falls_under_a_difference_that_the_manual_names() {
    let texts = testbed::upstream_texts("cel").unwrap();
    let Some(text) = texts.first() else {
        return eprintln!("note: CEL's conformance cases are run only with UPSTREAM_DIR");
    };
    let manual = include_str!("../../../docs/reference/cel.md");
    let differences = manual.split_once("## Differences").unwrap().1;
    let (mut passed, mut unexplained) = (0, Vec::new());
    let mut covered = vec![0; DIFFERENCES.len()];
    for case in text.lines().map(|line| serde_json::from_str::<Case>(line).unwrap()) {
        let ours = result(&case.expr);
        let passes = match (&case.expect, &ours) {
            (Some(expected), Ok(ours)) => result(expected).as_ref() == Ok(ours),
            // To lack a function is not to fail as the case wants.
            (None, Err(why)) => {
                why.starts_with("fails") || !DIFFERENCES.iter().any(|it| it.1(&case, why))
            }
            _ => false,
        };
        let (Ok(ours) | Err(ours)) = ours;
        match DIFFERENCES.iter().position(|(_, covers)| covers(&case, &ours)) {
            _ if passes => passed += 1,
            Some(difference) => covered[difference] += 1,
            None => unexplained.push(format!(
                "{} {}: {} gives {ours}, not {:?}",
                case.file, case.name, case.expr, case.expect
            )),
        }
    }
    println!("{passed} pass");
    assert!(unexplained.is_empty(), "{unexplained:#?}");
    for ((words, _), count) in DIFFERENCES.iter().zip(covered) {
        assert!(count > 0 && differences.contains(words), "{words} covers {count}");
    }
    assert!(passed >= 1060, "only {passed} pass");
}
