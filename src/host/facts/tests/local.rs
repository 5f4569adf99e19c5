use nix::sys::stat::Mode;
use serde_json::json;

use super::*;
use crate::host::facts::local::FOLDER;

/// Beside a good file, whose fact must survive.
fn read(prepare: impl FnOnce(&Host)) -> (Value, String) {
    let host = Host::with(&[(&at("0-good"), "zone=a\n")]);
    prepare(&host);
    let fact = host.fact(Part::Local);
    let messages: Vec<_> = fact.problems.iter().map(|p| p.message.clone()).collect();
    assert_eq!(fact.is_sure_of(None), messages.is_empty());
    let mut value = fact.to_json();
    assert_eq!(value.as_object_mut().unwrap().remove("zone"), Some(json!("a")));
    (value, messages.join("\n"))
}

fn at(name: &str) -> String {
    format!("{FOLDER}/{name}")
}

#[test]
fn the_ways_that_people_write_a_fact_give_the_same_one() {
    for (text, value) in [
        ("rack=r1", "r1"),
        ("\u{feff}rack=r1\r\n\r\n", "r1"),
        ("# Where it is\n\n  rack\t= r1  \n  # rack=r2\n", "r1"),
        ("rack=\"r1\"\nrack='r1' # again\nzone=a\n", "r1"),
        ("rack=\" a # b \"\n", " a # b "),
        ("rack=a=b#c it's\n", "a=b#c it's"),
        ("rack=\n", ""),
    ] {
        let result = read(|host| host.write(&at("site"), text));
        assert_eq!(result, (json!({"rack": value}), String::new()), "{text:?}");
    }
}

#[test]
fn a_bad_line_is_named_and_costs_no_other() {
    for (line, cause) in [
        (&b"rac"[..], "no `=`"),
        (b"rack: r1", "no `=`"),
        (b"export rack=r1", "key is not valid"),
        (b"=r1", "key is not valid"),
        (b"rack=\"r1", "not closed"),
        (b"rack='r'1", "follows its closing quote"),
        ("rack=“r1”".as_bytes(), "curly"),
        (b"rack=r1 # top", "comment"),
        (b"rack=r\xe9", "not UTF-8"),
        (b"rack=r\0\0\0", "control character"),
        (b"# Mac\rrack=r1\r", "control character"),
    ] {
        let (value, said) = read(|host| host.write(&at("site"), [b"row=7\n", line].concat()));
        assert_eq!(value, json!({"row": "7"}), "{said}");
        assert!(said.starts_with("/etc/nodeward/facts.d/site, line 2: "), "{said}");
        assert!(said.contains(cause), "{said}");
    }
}

#[test]
fn a_key_with_two_values_has_none() {
    let (value, said) = read(|host| {
        host.write(&at("a"), "rack=r1\nrow=7\n");
        host.write(&at("b"), "\nrack=r2\nrack=r1\n");
    });
    assert_eq!(value, json!({"row": "7"}));
    assert!(said.contains("/b, line 2: rack is also set in a, line 1,"), "{said}");
    assert!(said.ends_with("the first of 2 bad lines."), "{said}");
}

#[test]
fn leftovers_are_ignored_and_what_is_no_small_file_is_named() {
    let (value, said) = read(|host| {
        for name in [".site.swp", "site~", "#site#", "site.bak", "site.rpmnew", "..data/site"] {
            host.write(&at(name), "zone=b\n");
        }
        nix::unistd::mkfifo(&host.path(&at("fifo")), Mode::S_IRWXU).unwrap();
        host.write(&at("folder/site"), "rack=r1\n");
        host.write(&at("huge"), format!("rack={}", "r".repeat(16 << 10)));
        host.link(&at("nowhere"), "gone");
        host.write("srv/row", "row=7\n");
        host.link(&at("row"), "/srv/row");
    });
    assert_eq!((value, said.lines().count()), (json!({"row": "7"}), 4), "{said}");
    for text in [
        "fifo is not read: it is not a regular file",
        "folder is not read: it is not a regular file",
        "huge is not read: it is larger than 16 KiB",
        "nowhere is not read: No such file",
    ] {
        assert!(said.contains(text), "{said}");
    }
}

#[test]
fn files_and_facts_past_the_limits_are_named() {
    let (value, said) = read(|host| {
        host.write(&at("a"), (0..257).map(|n| format!("a{n}=1\n")).collect::<String>());
        (10..99).for_each(|n| host.write(&at(&format!("b{n}")), format!("b{n}=1\n")));
    });
    assert_eq!(value.as_object().unwrap().len(), 256 + 62);
    assert!(said.contains("/a, line 257: a file may have 256 facts"), "{said}");
    assert!(said.contains("/b72 is not read: only the first 64 files are"), "{said}");
}

#[test]
fn a_folder_that_cannot_be_listed_is_unknown() {
    assert!(
        Host::with(&[(FOLDER, "rack=r1")]).why_unknown(Part::Local).contains("Not a directory")
    );
    let host = Host::with(&[]);
    host.link(FOLDER, "../unmounted");
    assert!(host.why_unknown(Part::Local).contains("leads nowhere"));
}

#[test]
fn past_its_lifetime_a_files_facts_are_unknown_and_the_others_stand() {
    use std::time::Duration;

    use crate::host::facts::local::{load, merge};

    for (head, age, left, problem) in [
        ("# +lifetime=5m\n", 100, Some(200), None),
        ("\u{feff}\r\n #+Lifetime = 5M  # by a timer\r\n", 100, Some(200), None),
        ("# +lifetime=5m\n", -100, Some(200), None),
        ("# its lifetime=5m\n", 900, None, None),
        ("# +lifetime=5m\n", 300, None, Some("FactsExpired")),
        ("# +lifetime=5m\n", -900, None, Some("FactsExpired")),
        ("# +lifetime=300\n", 0, None, Some("BadFacts")),
        ("# +lifetime: 5m\n", 0, None, Some("BadFacts")),
        ("# +lifetime=0s\n", 0, None, Some("BadFacts")),
    ] {
        let (file, other) = (format!("{FOLDER}/raid"), format!("{FOLDER}/site"));
        let host = Host::with(&[(&file, &format!("{head}raid=ok\n")), (&other, "rack=r1")]);
        let written = host.path(&file).metadata().unwrap().modified().unwrap();
        let gap = Duration::from_secs(i64::unsigned_abs(age));
        let now = if age < 0 { written - gap } else { written + gap };
        let (fact, lasts) = merge(&load(host.root()).unwrap(), now);
        assert_eq!(lasts, left.map(Duration::from_secs), "{head}");
        assert_eq!(fact.problems.first().map(|it| it.id.reason.name), problem, "{head}");
        assert_eq!(fact.is_sure_of(Some("raid")), problem.is_none(), "{head}");
        assert!(fact.is_sure_of(Some("rack")));
    }
}
