//! Links a release with the code that a plain agent never runs set apart. The kernel maps a program
//! 64 KiB at a time, so scattered among the rest it would be resident too.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=link.ld");
    let variable = |name| env::var(name).unwrap_or_default();
    // mold reads no such script.
    let has_mold = variable("CARGO_ENCODED_RUSTFLAGS").contains("mold");
    if variable("PROFILE") == "release" && !has_mold {
        println!("cargo::rustc-link-arg-bins=-T{}/link.ld", variable("CARGO_MANIFEST_DIR"));
    }
}
