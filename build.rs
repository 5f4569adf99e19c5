//! Links a release with the functions that a running agent uses side by side. The kernel maps a
//! program 64 KiB at a time, so scattered they would make nearly all of it resident.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=link/order.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    // mold reads no such script.
    let has_own_linker = variable("CARGO_ENCODED_RUSTFLAGS").contains("ld");
    if variable("PROFILE") == "release" && !has_own_linker {
        let folder = variable("CARGO_MANIFEST_DIR");
        println!("cargo::rustc-link-arg-bins=-T{folder}/link/order.ld");
    }
}
