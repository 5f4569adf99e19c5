//! Grace periods and time-outs at their default lengths, which are minutes of virtual time.
//! `tests/cluster` shows the real API server's part in the same scenes, with times of seconds.

mod departures;
mod finalizer;
mod server;
mod startup;

use std::time::Duration;

use serde_json::{Value, json};

use self::server::Server;
use super::in_virtual_time;
use crate::{agent::Agent, cluster::Cluster, config::Config};

/// For requests and short random delays.
const SLACK: Duration = Duration::from_secs(3);
const SEEDS: u64 = 5;

/// Plays a scene once for each seed, beside an agent of the Node `a` that has these `sources`.
fn play(sources: Value, scene: impl AsyncFn(&Server)) {
    with_an_agent(sources, async |server, agent| run_during(agent, scene(server)).await);
}

async fn run_during(agent: Agent<'_>, scene: impl Future<Output = ()>) {
    tokio::select! {
        biased;
        () = scene => {}
        result = agent.run() => panic!("{result:?}"),
    }
}

/// The same for a scene that starts the agent itself.
fn with_an_agent(sources: Value, scene: impl AsyncFn(&Server, Agent<'_>)) {
    for seed in 0..SEEDS {
        println!("seed {seed}");
        fastrand::seed(seed);
        let host = tempfile::tempdir().unwrap();
        let config = json!({"hostRoot": host.path(), "stateDir": host.path(), "sources": sources});
        let config: Config = serde_json::from_value(config).unwrap();
        let server = Server::default();
        server.state().register("a");
        let played = in_virtual_time(async {
            let cluster = Cluster::over(server.client());
            scene(&server, Agent::new(cluster, "a", &config, false)).await;
            Ok(())
        });
        played.unwrap();
    }
}

/// The time may exceed `longest` by [`SLACK`].
#[track_caller]
fn assert_between(time: Duration, shortest: Duration, longest: Duration) {
    assert!(
        (shortest..=longest + SLACK).contains(&time),
        "{time:?}: not {shortest:?}..{longest:?}"
    );
}
