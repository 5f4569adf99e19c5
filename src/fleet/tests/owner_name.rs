use crate::{fleet::owner_name::OwnerName, model::OwnerId, tests::Corpus};

#[test]
fn an_owner_is_named_as_people_type_it_and_as_kubectl_prints_it() {
    let policy = OwnerId::new("nodeward.dev", "NodePolicy", None, "a.b");
    let machine = OwnerId::new("cluster.x-k8s.io", "Machine", Some("ns"), "m");
    for (text, owner, expected) in [
        ("a.b", &policy, true),
        ("a", &policy, false),
        ("NodePolicy/a.b", &policy, true),
        ("nodepolicy.nodeward.dev/a.b", &policy, true),
        ("nodepolicies/a.b", &policy, true),
        ("nodepolicies.nodeward.dev/a.b", &policy, true),
        ("nodepol/a.b", &policy, true),
        ("machines/ns/m", &machine, true),
        ("Machine/a.b", &policy, false),
        ("Machine/ns/m", &machine, true),
        ("machine.cluster.x-k8s.io/ns/m", &machine, true),
        ("Machine/other/m", &machine, false),
        ("Machine/m", &machine, false),
        ("m", &machine, false),
    ] {
        assert_eq!(OwnerName::from(text).names(owner), expected, "{text}");
    }
}

#[test]
fn a_bare_name_is_of_a_policy() {
    for (text, kind, expected) in [
        ("machine", "NodePolicy", true),
        ("machine", "Machine", false),
        ("machine/ns/m", "Machine", true),
        ("MachinePool/ns/m", "Machine", false),
    ] {
        assert_eq!(OwnerName::from(text).is_of_kind(kind), expected, "{text}");
    }
}

#[test]
fn a_kind_may_stand_before_several_names() {
    for (words, expected) in [
        ("a b", "NodePolicy/a NodePolicy/b"),
        ("nodepolicies a b", "NodePolicy/a NodePolicy/b"),
        ("bootcnodepool a", "BootcNodePool/a"),
        ("machines", "NodePolicy/machines"),
        ("a machines/ns/m", "NodePolicy/a Machine/ns/m"),
    ] {
        let names = OwnerName::parse_all(&Vec::from_iter(words.split(' ').map(str::to_owned)));
        assert_eq!(Vec::from_iter(names.iter().map(OwnerName::as_str)).join(" "), expected);
    }
}

#[test]
fn any_argument_is_a_name_that_reads_back_the_same() {
    Corpus::of(["nodepolicies«.a»/b", "machine«/a»", "«a.»b"]).check(|text| {
        let name = OwnerName::from(text);
        assert!(OwnerName::from(name.as_str()).is(name.as_str()));
        name.is_of_kind("NodePolicy") || name.is_of_kind("Machine")
    });
}
