//! Keeps the modules in the layers that `docs/internals/architecture.md` describes.

use std::{fs, path::Path};

/// Each may import only those before it.
const LAYERS: [&str; 17] = [
    "model",
    "expr",
    "plan",
    "snapshot",
    "sources",
    "runtime",
    "platform",
    "telemetry",
    "cluster",
    "host",
    "feeds",
    "chores",
    "config",
    "agent",
    "fleet",
    "manifests",
    "cli",
];

/// Each file that ships, with its top-level module and without its tests.
fn files() -> Vec<(String, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = walkdir::WalkDir::new(&root).into_iter().filter_map(|entry| {
        let path = entry.unwrap().into_path();
        let name = path.strip_prefix(&root).unwrap().to_str()?.replace('\\', "/");
        let is_test = ["tests", "simulation", "fixture"].iter().any(|word| name.contains(word));
        let module = name.strip_suffix(".rs").filter(|_| !is_test)?.split('/').next()?.to_owned();
        let text = fs::read_to_string(&path).unwrap();
        Some((module, name, text.split("#[cfg(test)]\nmod tests {").next()?.to_owned()))
    });
    files.filter(|(module, ..)| module != "main").collect()
}

/// The first name of every path from `crate`, also of those in braces.
fn imports(code: &str) -> Vec<&str> {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    let mut starts = Vec::new();
    for rest in code.split("crate::").skip(1) {
        starts.push(rest);
        let mut depth = 0;
        for (at, letter) in rest.char_indices() {
            depth += i32::from(letter == '{') - i32::from(letter == '}');
            match (depth, letter) {
                (..=0, _) => break,
                (1, '{' | ',') => starts.push(rest[at + 1..].trim_start()),
                _ => {}
            }
        }
    }
    let names = starts.into_iter().filter_map(|rest| rest.split(|c| !is_in_name(c)).next());
    names.filter(|name| !name.is_empty()).collect()
}

#[test]
fn imports_are_found_in_every_form() {
    let code = "use crate::{a::{b, c}, d,\n};\nuse crate::e::{f, g};\nfn h() { crate::i::j() }";
    assert_eq!(imports(code), ["a", "d", "e", "i"]);
}

#[test]
fn no_module_imports_a_later_one() {
    let place = |module: &str| LAYERS.iter().position(|layer| *layer == module);
    let mut breaches = Vec::new();
    for (module, file, text) in files() {
        let own = place(&module).unwrap_or_else(|| panic!("{module} has no place in LAYERS"));
        let code =
            Vec::from_iter(text.lines().filter(|line| !line.trim().starts_with("//"))).join("\n");
        let later = imports(&code).into_iter().filter(|import| place(import) > Some(own));
        breaches.extend(later.map(|import| format!("{file} imports {import}")));
        // That would be a way round the check.
        let depth = file.trim_end_matches("/mod.rs").split('/').count();
        breaches
            .extend(code.contains(&"super::".repeat(depth)).then(|| format!("{file} climbs out")));
    }
    assert_eq!(breaches, [""; 0]);
}

#[test]
fn no_shared_module_names_a_vendor() {
    let unshared = ["sources", "chores", "config", "manifests", "cli"];
    let exceptions = [
        // `nodeward cleanup` sweeps departed nodes' markers.
        "fleet/cleanup.rs names lvm",
        "fleet/lvms_departures.rs names lvm",
        "fleet/mod.rs names lvm",
        // It runs Linux's own `lvm`.
        "host/disk_tools.rs names lvm",
        // It points to the page that lists what it cannot see.
        "host/disk_use/mod.rs names lvm",
        // It is one of the makers of Arm processors.
        "host/facts/cpuid/arm64.rs names nvidia",
    ];
    let mut breaches = Vec::new();
    for (_, file, text) in files().into_iter().filter(|(it, ..)| !unshared.contains(&it.as_str())) {
        let vendors = ["lvm", "nvidia", "taspolic", "cluster_api", "cluster api", "bootcnode"];
        let named = vendors.into_iter().filter(|vendor| text.to_lowercase().contains(vendor));
        breaches.extend(named.map(|vendor| format!("{file} names {vendor}")));
    }
    breaches.sort();
    assert_eq!(breaches, exceptions);
}
