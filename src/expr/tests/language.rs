//! What each operator and function gives. tests/cluster/cel.rs asks the API server the same.

use super::*;

/// Our verdict, and the expression.
pub fn cases() -> impl Iterator<Item = (&'static str, &'static str)> {
    let lines = include_str!("language.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(|line| {
        let (verdicts, source) = line.split_once(' ').unwrap();
        (verdicts.split_once('/').map_or(verdicts, |(ours, _)| ours), source.trim())
    })
}

#[test]
fn each_expression_gives_what_the_table_says() {
    let mut wrong = Vec::new();
    for (wanted, source) in cases() {
        let result = compile(source).map(|it| it.test(&Inputs::default(), &mut Budget::default()));
        let verdict = match result {
            Ok(Ok(true)) => "true",
            Ok(Ok(false)) => "false",
            Ok(Err(_)) => "error",
            Err(_) => "refused",
        };
        if verdict != wanted {
            wrong.push(format!("{source} gives {result:?}, not {wanted}", result = test(source)));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_function_is_in_the_table_and_the_manual() {
    let manual = include_str!("../../../docs/reference/cel.md");
    for name in crate::expr::library::names() {
        let call = format!("{name}(");
        assert!(cases().any(|(verdict, it)| verdict == "true" && it.contains(&call)), "{name}");
        assert!(manual.contains(&call), "docs/reference/cel.md lacks {name}");
    }
}
