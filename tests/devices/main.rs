//! Wiping, on loop devices that these tests make. They share a control plane, and need root.

mod across_releases;
mod consent;
mod crashes;
mod disk;
mod refusals;
mod scene;
mod uses;
mod wipes;

use std::{
    env,
    path::Path,
    process::ExitCode,
    sync::{Arc, OnceLock},
};

use libtest_mimic::{Arguments, Trial};
use nix::{
    mount::{MsFlags, mount},
    sched::{CloneFlags, unshare},
};
use testbed::ControlPlane;

use self::scene::Scene;

type Test = (&'static str, fn(&Scene));

#[macro_export]
macro_rules! tests {
    ($($name:ident),* $(,)?) => {
        pub const TESTS: &[$crate::Test] = &[$((stringify!($name), $name)),*];
    };
}

fn main() -> ExitCode {
    let is_root = nix::unistd::geteuid().is_root();
    if is_root {
        // So that no mount outlives the tests, however they end.
        unshare(CloneFlags::CLONE_NEWNS).expect("the device tests need a mount namespace");
        let private = MsFlags::MS_REC | MsFlags::MS_PRIVATE;
        mount(None::<&str>, "/", None::<&str>, private, None::<&str>).unwrap();
    } else {
        eprintln!("\nThe device tests are LEFT OUT: they need root, to make loop devices.");
    }
    let plane = Arc::new(OnceLock::new());
    // They start in this order, so the longest come first.
    let tests = [
        crashes::TESTS,
        consent::TESTS,
        uses::TESTS,
        across_releases::TESTS,
        wipes::TESTS,
        refusals::TESTS,
    ];
    let trials = tests.concat().into_iter().map(|(name, test)| {
        let plane = plane.clone();
        let run = move || {
            test(&Scene::new(plane.get_or_init(start).clone()));
            Ok(())
        };
        Trial::test(name, run).with_ignored_flag(!is_root)
    });
    let mut arguments = Arguments::from_args();
    // Unlike the standard runner, this one does not read the variable.
    let threads = env::var("RUST_TEST_THREADS").ok().and_then(|count| count.parse().ok());
    arguments.test_threads = arguments.test_threads.or(threads);
    libtest_mimic::run(&arguments, trials.collect()).exit_code()
}

fn start() -> Arc<ControlPlane> {
    let plane = ControlPlane::start(Path::new(env!("CARGO_BIN_EXE_nodeward"))).unwrap();
    plane.api.apply(&plane.crd().unwrap()).unwrap();
    plane.install("lvms").unwrap();
    Arc::new(plane)
}
