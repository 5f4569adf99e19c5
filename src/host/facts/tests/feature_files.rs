use std::time::Duration;

use serde_json::json;

use super::*;
use crate::{
    host::facts::{feature_files::merge, local::Files},
    snapshot::facts::{FEATURES_DIR, Fact},
    tests::Corpus,
};

const NOW: &str = "2030-01-01T00:00:00Z";
const SAMPLE: &str = "a=1\n# +no-label\nb\n# +expiry-time=2030-01-01T01:00:30+01:00\nc = x=y\n";

fn merged(files: &[&[u8]]) -> (Fact, Option<Duration>) {
    let files = files.iter().zip(0..).map(|(text, n)| (format!("f{n}"), Ok(text.to_vec().into())));
    merge(&Files::from_iter(files), "/d".as_ref(), NOW.parse().unwrap())
}

fn at(name: &str) -> String {
    format!("{}/{name}", &FEATURES_DIR[1..])
}

#[test]
fn directives_keep_entries_out_and_let_them_expire() {
    let expired = "# +expiry-time=2029-12-31T23:59:59Z";
    for (files, features, labels) in [
        (&["a=1\nb", "a=2"][..], json!({"a": "2", "b": "true"}), json!({"a": "2", "b": "true"})),
        (&["a=1\n# +no-label\n\n# why\na=2\nb="], json!({"a": "2", "b": ""}), json!({"b": ""})),
        (&["a=1", "# +no-feature\na=2"], json!({"a": "1"}), json!({"a": "2"})),
        (&["#+no-label\n# +no-labels\na=1"], json!({"a": "1"}), json!({"a": "1"})),
        (
            &[&format!("{expired}\na\n# +expiry-time=2031-01-01 00:00Z\nb"), "c=1"],
            json!({"c": "1"}),
            json!({"c": "1"}),
        ),
        (
            &[&format!("# +no-label\n{expired}\na\n# +expiry-time=9999-12-31T23:59:59Z\nb=1")],
            json!({"b": "1"}),
            json!({}),
        ),
    ] {
        let (fact, _) = merged(&Vec::from_iter(files.iter().map(|text| text.as_bytes())));
        assert_eq!(*fact.value, json!({"features": features, "labels": labels}), "{files:?}");
    }
    assert_eq!(merged(&[SAMPLE.as_bytes()]).1, Some(Duration::from_secs(30)));
    assert_eq!(merged(&[format!("a\n{expired}\nb").as_bytes()]).1, None);
}

#[test]
fn a_file_from_windows_reads_the_same_or_is_named() {
    let saved = format!("\u{feff}{}", SAMPLE.replace('\n', " \r\n\r\n"));
    assert_eq!(merged(&[saved.as_bytes()]), merged(&[SAMPLE.as_bytes()]));
    assert_eq!(merged(&[SAMPLE.replace('\n', "\r").as_bytes()]), merged(&[SAMPLE.as_bytes()]));
    let (fact, _) = merged(&[b"\xff\xfea\0", b"b=1"]);
    assert_eq!(fact.value["labels"], json!({"b": "1"}));
    assert!(fact.cause().unwrap().starts_with("/d/f0 is ignored: it is not UTF-8"));
}

#[test]
fn only_regular_files_count_and_each_limit_is_named() {
    let host = Host::with(&[("opt/vendor", "linked"), (&at(".draft"), "no"), (&at("sub/f"), "no")]);
    host.link(&at("link"), "/opt/vendor");
    host.link(&at("dangling"), "/opt/gone");
    nix::unistd::mkfifo(&host.path(&at("fifo")), nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert_eq!(host.value(Part::FeatureFiles)["labels"], json!({"linked": "true"}));

    host.write(&at("large"), "a\n".repeat(32 << 10) + "b");
    let fact = host.fact(Part::FeatureFiles);
    assert_eq!(fact.value["labels"], json!({"linked": "true"}));
    assert!(fact.cause().unwrap().contains("large is ignored: it is larger than 64 KiB"));

    host.write(&at("large"), String::from_iter((0..2048).map(|n| format!("k{n}\n"))));
    let fact = host.fact(Part::FeatureFiles);
    assert!(*fact.value == json!({}) && fact.cause().unwrap().contains("more than 2048 entries"));
    (0..8).for_each(|n| host.write(&at(&format!("full{n}")), "#".repeat(64 << 10)));
    assert!(host.why_unknown(Part::FeatureFiles).contains("more than 512 KiB"));
    (0..256).for_each(|n| host.write(&at(&format!("empty{n}")), ""));
    assert!(host.why_unknown(Part::FeatureFiles).contains("more than 256 files"));
}

#[test]
fn a_damaged_file_costs_no_other_its_entries() {
    let growing = ["«key№=1\n»", "«# +no-label\nkey=1\n»", "a«=b»", "# +expiry-time=«9»\na"];
    Corpus::of([SAMPLE].into_iter().chain(growing)).rounds(2000).check_bytes(|file| {
        let (fact, _) = merged(&[file, b"kept=1"]);
        assert_eq!(fact.value["labels"]["kept"], "1");
        fact.problems.is_empty()
    });
}
