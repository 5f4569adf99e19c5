//! The whole agent, from its watches to its patches, against a model API server in virtual time.
//! A seed decides everything: `SCHEDULES=10000` runs more of them, and `SCHEDULE=N` just one.
//!
//! [`scene`] and [`kubelet`] act on the [`server`]. The [`witness`] keeps the true history, and
//! judges each write by [`keys`] and [`startup_taint`], with the help of the [`oracle`]. [`rest`]
//! judges where the Node ends up. [`sabotage`] plants faults, to show that each check can fail.
//!
//! [`fleet`] runs several agents, which share slots, and [`graces`] times the long waits. Each has a
//! model server of its own, and all three speak through [`wire`].

mod agent_view;
mod fleet;
mod graces;
mod keys;
mod kubelet;
mod meaning;
mod oracle;
mod rest;
mod sabotage;
mod scene;
mod server;
mod startup_taint;
mod wire;
mod witness;

use std::{cell::Cell, env, fmt::Debug, panic, sync::Once, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use self::{
    meaning::{boot_id, stamp},
    sabotage::Sabotage,
    scene::{IS_HOT, IS_HOT_OR_FAILS, IS_UP},
    server::Server,
};
use super::Agent;
use crate::{cluster::Cluster, config::Config, runtime::Task, snapshot::Boot};

/// How many schedules run unless `SCHEDULES` is set.
const USUAL_SCHEDULES: u64 = 100;
/// In how many schedules a planted fault must show.
const MOST_TRIES: u64 = 1000;
const STEPS: usize = 40;
/// Longer than any back-off, and than the end of a fight after it.
const REST: Duration = Duration::from_mins(8);
/// Enough for an agent to start and write in a calm, and shorter than any `clearAfter`.
const AT_ONCE: Duration = Duration::from_secs(1);

/// Dropping the result is a crash.
fn start_agent(server: &Server) -> Task {
    let cluster = Cluster::over(server.client());
    let state = server.state();
    let id = match state.sabotage {
        Some(Sabotage::MissesBoots) => boot_id(0),
        Some(Sabotage::RestartIsABoot) => boot_id(state.version()),
        _ => boot_id(state.boot),
    };
    let (time, agent_start) = (Some(stamp(state.boot)), Some(stamp(state.version())));
    let boot = Boot { id: Some(id), time, agent_start, kubelet_is_starting: true };
    Task(tokio::task::spawn_local(async move {
        // The boot is the scene's, so the agent must find no host to read it from.
        let mut config = Config { host_root: "/nonexistent".into(), ..Config::default() };
        (config.sources.policy.pods, config.node_status) = (true, true);
        let mut agent = Agent::new(cluster, scene::NODE, &config, false);
        agent.snapshot.boot = boot;
        let _ = agent.run().await;
    }))
}

async fn play(seed: u64, sabotage: Option<Sabotage>) -> Result<()> {
    fastrand::seed(seed);
    let server = Server::new(sabotage);
    scene::begin(&mut server.state());
    let mut agent = Some(start_agent(&server));
    for _ in 0..STEPS {
        match fastrand::u8(..20) {
            0 => agent = fastrand::bool().then(|| start_agent(&server)),
            1 | 2 => {
                kubelet::reboot(&mut server.state());
                agent = (fastrand::u8(..4) > 0).then(|| start_agent(&server));
            }
            3..=8 if agent.is_none() => agent = Some(start_agent(&server)),
            _ => scene::act(&server),
        }
        let longest = fastrand::choice([0, 30, 30, 1000, 8000]).unwrap_or(0);
        sleep(Duration::from_millis(fastrand::u64(..=longest))).await;
    }

    server.state().is_stormy = false;
    agent.get_or_insert_with(|| start_agent(&server));
    sleep(REST).await;
    server.state().check_amid_unknowns()?;
    scene::complete_the_node(&mut server.state());
    sleep(REST).await;
    server.state().check_at_rest()?;

    kubelet::reboot(&mut server.state());
    agent.replace(start_agent(&server));
    sleep(AT_ONCE).await;
    server.state().check_after_boot()?;
    kubelet::finish_starting(&mut server.state());
    for is_last in [false, true] {
        sleep(REST).await;
        server.state().check_at_rest()?;
        if !is_last {
            scene::remove_a_label(&mut server.state());
            sleep(REST).await;
            server.state().check_at_rest()?;
        }
        let attempts = server.state().attempts;
        agent.replace(start_agent(&server));
        sleep(REST).await;
        ensure!(server.state().attempts == attempts, "a write at rest");
        if !is_last {
            scene::delete_every_policy(&mut server.state());
        }
    }
    Ok(())
}

fn run(seed: u64, sabotage: Option<Sabotage>) -> Result<()> {
    in_virtual_time(play(seed, sabotage))
}

fn pick<T: Clone>(choices: &[T]) -> T {
    choices[fastrand::usize(..choices.len())].clone()
}

fn in_virtual_time(schedule: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?;
    // The runtime would swallow a task's panic, on which a release aborts.
    static HOOK: Once = Once::new();
    thread_local!(static HAS_PANICKED: Cell<bool> = const { Cell::new(false) });
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            HAS_PANICKED.set(true);
            report(panic);
        }));
    });
    let play = || tokio::task::LocalSet::new().block_on(&runtime, schedule);
    let result = panic::catch_unwind(panic::AssertUnwindSafe(play)).unwrap_or(Ok(()));
    ensure!(!HAS_PANICKED.take(), "a panic");
    result
}

/// Runs the schedules that the variables ask for, or else the first `count`.
fn run_schedules(count: u64, run: impl Fn(u64) -> Result<()>) -> Result<()> {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>()).transpose();
    let (first, usual) = number("SCHEDULE")?.map_or((0, count), |seed| (seed, 1));
    let mut seeds = first..first + number("SCHEDULES")?.unwrap_or(usual);
    seeds.try_for_each(|seed| run(seed).with_context(|| format!("SCHEDULE={seed}")))
}

/// Each fault comes with words of the breach that it must cause, and a seed that has shown it.
/// The search starts there, which saves time until the scenes change.
fn assert_caught<F: Copy + Debug>(
    faults: &[(F, &str, u64)],
    run: fn(u64, Option<F>) -> Result<()>,
) {
    let is_missed = |&&(fault, breach, first): &&(F, &str, u64)| {
        let shows = |seed| run(seed, Some(fault)).is_err_and(|e| e.to_string().contains(breach));
        let seed = (first..first + MOST_TRIES).find(|&seed| shows(seed));
        println!("{fault:?}: {seed:?}");
        seed.is_none()
    };
    let missed = Vec::from_iter(faults.iter().filter(is_missed));
    assert!(missed.is_empty(), "{missed:?}");
}

#[test]
fn no_schedule_breaks_a_rule() -> Result<()> {
    run_schedules(USUAL_SCHEDULES, |seed| run(seed, None))
}

/// In this schedule, the first of two patches would start a timer that undoes it.
#[test]
fn a_change_of_two_patches_ends() -> Result<()> {
    run(926, None)
}

#[test]
fn it_catches_planted_faults() {
    let faults = [
        (Sabotage::NoResourceVersion, "lost a foreign key", 69),
        (Sabotage::HastyLift, "lifted the start-up taint early", 0),
        (Sabotage::Panic, "a panic", 0),
        (Sabotage::NoRelease, "at rest", 6),
        (Sabotage::RestlessLedger, "a write at rest", 1),
        (Sabotage::Misreads("when", IS_HOT, IS_UP), "misjudged a condition", 5),
        (Sabotage::Misreads("when", IS_HOT_OR_FAILS, IS_HOT), "misjudged a condition", 0),
        (Sabotage::Misreads("setAfter", "2s", "0s"), "cut a timer short", 13),
        (Sabotage::Misreads("clearAfter", "2s", "0s"), "cut a timer short", 75),
        (Sabotage::Misreads("existing", "Adopt", "Replace"), "mistook what comes back", 64),
        (Sabotage::Misreads("existing", "Replace", "Adopt"), "mistook what comes back", 87),
        (Sabotage::SlowChain, "left a chain unfinished", 26),
        (Sabotage::BlindToLateLinks, "lifted the start-up taint early", 21),
        (Sabotage::GuessesInputs, "lifted the start-up taint early", 386),
        (Sabotage::StaleRead, "on a stale view", 21),
        (Sabotage::NoGap, "in the gap of a deletion", 79),
        (Sabotage::TrustsOldStatus, "on an old report", 8),
        (Sabotage::TrustsOldPods, "on an old report", 8),
        (Sabotage::MissesBoots, "not back at once", 8),
        (Sabotage::RestartIsABoot, "back with no cause", 439),
        (Sabotage::LosesValue, "back with another value", 16),
        (Sabotage::WaitsForBystander, "waits for no gate", 75),
        (Sabotage::DistrustsPods, "at rest, boot is on", 30),
    ];
    assert_caught(&faults, run);
}

#[test]
fn a_seed_gives_the_same_schedule_again() {
    let last_draw = |seed| run(seed, None).map(|()| fastrand::u64(..)).unwrap();
    (0..10).for_each(|seed| assert_eq!(last_draw(seed), last_draw(seed)));
}
