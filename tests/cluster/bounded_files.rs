//! Small files that would expand without bound.

use std::{fs, process::Command};

use crate::support::*;

const POLICY: &str = "{apiVersion: nodeward.dev/v1alpha1, kind: NodePolicy, metadata: {name: p},
    spec: {allNodes: true, labels: {k: v}}}";

/// In 256 MiB of heap, beside a file `big` with this text.
fn capped(words: &str, text: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("big"), text).unwrap();
    fs::write(folder.path().join("policy"), POLICY).unwrap();
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"ulimit -d 262144 && exec "$@""#, "sh", NODEWARD]).args(words.split(' '));
    command.args((!words.contains("--config")).then_some("--config=/dev/null"));
    command.env_clear().current_dir(&folder).output().unwrap().into()
}

#[test]
fn aliases_in_many_documents_are_refused_in_every_kind_of_file() {
    let (items, aliases) = ("1,".repeat(300), "*a,".repeat(300));
    let values = format!("---\nkind: A\na: &a [{items}]\nb: [{aliases}]\n").repeat(400);
    let text = format!("kind: A\na: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(9000));
    for words in [
        "validate big",
        "validate --config big",
        "plan -f big",
        "plan -f policy --nodes big",
        "plan -f policy --facts big",
    ] {
        for file in [&values, &text] {
            capped(words, file).exits(1).says("big").says("its aliases repeat at most");
        }
    }
}

#[test]
fn long_keys_cost_nothing_for_each_value_under_them() {
    let around = format!("{{{}: ", "k".repeat(1000)).repeat(40);
    let numbered = String::from_iter((0..20_000).map(|n| format!("{n}: 1,")));
    for inside in [format!("[{}]", "1,".repeat(100_000)), format!("{{{numbered}}}")] {
        let text = format!("kind: A\na: {around}{inside}{}", "}".repeat(40));
        capped("validate big", &text).ok().says("skipped A");
    }
}
