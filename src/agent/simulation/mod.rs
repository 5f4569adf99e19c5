//! The whole agent, from its watches to its patches, against a model API server in virtual time.
//! A seed decides everything: `SCHEDULES=10000` runs more of them, and `SCHEDULE=N` just one.

mod graces;
mod meaning;
mod rules;
mod scene;
mod server;

use std::{cell::Cell, env, panic, sync::Once, time::Duration};

use anyhow::{Context, Result, ensure};
use tokio::time::sleep;

use self::{
    scene::{IS_HOT, IS_HOT_OR_FAILS, IS_UP},
    server::{Sabotage, Server},
};
use super::Agent;
use crate::{cluster::Cluster, config::Config, runtime::Task};

const QUICK_SHARE: u64 = 150;
const STEPS: usize = 40;
/// Longer than any back-off, and than the end of a fight after it.
const REST: Duration = Duration::from_mins(8);

/// Dropping the result is a crash.
fn start_agent(server: &Server) -> Task {
    let cluster = Cluster::over(server.client());
    Task(tokio::task::spawn_local(async move {
        let _ = Agent::new(cluster, scene::NODE, &Config::default(), false).run().await;
    }))
}

async fn play(seed: u64, sabotage: Option<Sabotage>) -> Result<()> {
    fastrand::seed(seed);
    let server = Server::new(sabotage);
    let mut agent = Some(start_agent(&server));
    for _ in 0..STEPS {
        match fastrand::u8(..12) {
            0 => agent = fastrand::bool().then(|| start_agent(&server)),
            1 if agent.is_none() => agent = Some(start_agent(&server)),
            _ => scene::act(&mut server.state()),
        }
        let longest = fastrand::choice([0, 30, 30, 1000, 8000]).unwrap_or(0);
        sleep(Duration::from_millis(fastrand::u64(..=longest))).await;
    }

    server.state().is_stormy = false;
    scene::complete_the_node(&mut server.state());
    agent.get_or_insert_with(|| start_agent(&server));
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
    let play = || tokio::task::LocalSet::new().block_on(&runtime, play(seed, sabotage));
    let result = panic::catch_unwind(panic::AssertUnwindSafe(play)).unwrap_or(Ok(()));
    ensure!(!HAS_PANICKED.take(), "a panic");
    result
}

#[test]
fn no_schedule_breaks_a_rule() -> Result<()> {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>()).transpose();
    let all = 0..number("SCHEDULES")?.unwrap_or(QUICK_SHARE);
    for seed in number("SCHEDULE")?.map_or(all, |seed| seed..seed + 1) {
        run(seed, None).with_context(|| format!("SCHEDULE={seed}"))?;
    }
    Ok(())
}

#[test]
fn it_catches_planted_faults() {
    for (sabotage, breach) in [
        (Sabotage::NoResourceVersion, "lost a foreign key"),
        (Sabotage::HastyLift, "lifted the start-up taint early"),
        (Sabotage::Panic, "a panic"),
        (Sabotage::NoRelease, "at rest"),
        (Sabotage::RestlessLedger, "a write at rest"),
        (Sabotage::Misreads("when", IS_HOT, IS_UP), "misjudged a condition"),
        (Sabotage::Misreads("when", IS_HOT_OR_FAILS, IS_HOT), "misjudged a condition"),
        (Sabotage::Misreads("setAfter", "2s", "0s"), "cut a timer short"),
        (Sabotage::Misreads("clearAfter", "2s", "0s"), "cut a timer short"),
        (Sabotage::Misreads("existing", "Adopt", "Replace"), "mistook what comes back"),
        (Sabotage::Misreads("existing", "Replace", "Adopt"), "mistook what comes back"),
        (Sabotage::SlowChain, "left a chain unfinished"),
    ] {
        let is_caught =
            |seed| run(seed, Some(sabotage)).is_err_and(|e| e.to_string().contains(breach));
        assert!((0..QUICK_SHARE).any(is_caught), "{sabotage:?}");
    }
}

#[test]
fn a_seed_gives_the_same_schedule_again() {
    let last_draw = |seed| run(seed, None).map(|()| fastrand::u64(..)).unwrap();
    (0..10).for_each(|seed| assert_eq!(last_draw(seed), last_draw(seed)));
}
