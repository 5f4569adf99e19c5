//! Short forms for the privileged tests. Everything here panics on an error.

use std::path::Path;

use testbed::Images;

pub const NODEWARD: &str = env!("CARGO_BIN_EXE_nodeward");
pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Tagged as the chart expects by default.
pub fn images() -> Images {
    Images::build(Path::new(ROOT), env!("CARGO_PKG_VERSION")).unwrap()
}

#[track_caller]
pub fn until(what: &str, mut condition: impl FnMut() -> bool) {
    testbed::until(what, || Ok(condition())).unwrap();
}
