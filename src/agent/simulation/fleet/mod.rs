//! Several whole agents that share the slots of one limit and one rollout. The [`server`] loses and
//! delays their requests, this file crashes them and changes the cluster, and [`rules`] judges.

mod rules;
mod server;

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::server::{Kind, Sabotage, Server, State};
use super::{assert_caught, in_virtual_time, pick, run_schedules, wire::merge};
use crate::{agent::Agent, cluster::Cluster, config::Config, runtime::Task};

const NODES: [&str; 5] = ["a", "b", "c", "d", "e"];
/// The policy that has a limit, and the label that it sets on a node with the label `hot`.
const LIMITED: &str = "quarantined";
/// The policy that has a rollout, and its label.
const ROLLED: &str = "version";
/// A node with this version is not Ready.
const BAD: &str = "bad";
const SOAK: Duration = Duration::from_secs(2);
const USUAL_SCHEDULES: u64 = 20;
const STEPS: usize = 30;
/// Longer than any back-off, and than a holder may be unhealthy.
const REST: Duration = Duration::from_mins(8);

fn start_agent(server: &Server, node: &'static str) -> Task {
    let cluster = Cluster::over(server.client());
    Task(tokio::task::spawn_local(async move {
        let config = Config { host_root: "/nonexistent".into(), ..Config::default() };
        let _ = Agent::new(cluster, node, &config, false).run().await;
    }))
}

fn register(state: &mut State, name: &str) {
    let labels = json!({"zone": if name < "d" { "x" } else { "y" }});
    let mut node = json!({"metadata": {"labels": labels}, "status": rules::status(true)});
    if fastrand::bool() {
        node["metadata"]["labels"]["hot"] = json!("");
    }
    state.create(Kind::Node, name, node);
}

fn edit(state: &mut State, kind: Kind, name: &str, patch: Value) {
    let Some(mut object) = state.get(kind, name).cloned() else { return };
    merge(&mut object, &patch);
    if kind == Kind::Policy {
        object["metadata"]["generation"] =
            json!(object["metadata"]["generation"].as_u64().map(|n| n + 1));
    }
    state.store(kind, name, Some(object));
}

/// Creates the policy, or edits it.
fn write_policy(state: &mut State, name: &str, per: Option<&str>) {
    let spec = if name == LIMITED {
        // In a loose scene the limit comes and goes.
        let limit = (!state.rules.is_loose || fastrand::bool())
            .then(|| json!({"nodes": pick(&[0, 1, 1, 2, 2]), "per": per}));
        json!({"when": "'hot' in node.metadata.labels", "clearAfter": pick(&["0s", "1s"]), "labels": {name: ""}, "limit": limit})
    } else {
        let rollout = json!({
            "percent": pick(&[0, 100, 100, 100]), "atOnce": pick(&[1, 1, 2]),
            "healthy": "conditions.Ready == 'True'", "soak": format!("{}s", SOAK.as_secs()),
        });
        json!({"labels": {name: pick(&["one", "two", BAD])}, "rollout": rollout})
    };
    if state.get(Kind::Policy, name).is_some() {
        return edit(state, Kind::Policy, name, json!({"spec": spec}));
    }
    let mut policy = json!({"metadata": {"generation": 1}, "spec": {"allNodes": true}});
    merge(&mut policy["spec"], &spec);
    state.create(Kind::Policy, name, policy);
}

fn act(state: &mut State, per: Option<&str>) {
    let (node, policy) = (pick(&NODES), pick(&[LIMITED, ROLLED]));
    let label = |state: &mut State, key: &str, value: Option<&str>| {
        edit(state, Kind::Node, node, json!({"metadata": {"labels": {key: value}}}));
    };
    match fastrand::u8(..16) {
        0..=4 => label(state, "hot", pick(&[Some(""), None])),
        5 => label(state, policy, None),
        6 if state.rules.is_loose => label(state, "zone", pick(&[Some("x"), Some("y"), None])),
        6 => state.collect_garbage(),
        7 | 8 => {
            state.store(Kind::Node, node, None);
            if fastrand::bool() {
                register(state, node);
            }
        }
        // One policy with slots always stays. An agent that starts with no such policy does not
        // look for a slot that an earlier run's late request has made.
        9 | 10
            if state.all(Kind::Policy).count() == 2
                && (policy == LIMITED || !state.rules.is_loose) =>
        {
            state.store(Kind::Policy, policy, None)
        }
        _ => write_policy(state, policy, per),
    }
}

async fn play(seed: u64, sabotage: Option<Sabotage>) -> Result<()> {
    fastrand::seed(seed);
    let server = Server::new(sabotage);
    let result = play_on(&server).await;
    if result.is_err() && sabotage.is_none() {
        server.state().print_history();
    }
    result
}

async fn play_on(server: &Server) -> Result<()> {
    let per = pick(&[None, None, Some("zone")]);
    server.state().rules.is_loose = fastrand::u8(..5) == 0;
    NODES.iter().for_each(|node| register(&mut server.state(), node));
    [LIMITED, ROLLED].iter().for_each(|name| write_policy(&mut server.state(), name, per));
    let mut agents = NODES.map(|node| Some(start_agent(server, node)));
    for _ in 0..2 {
        server.state().is_stormy = true;
        for _ in 0..STEPS {
            let n = fastrand::usize(..NODES.len());
            match fastrand::u8(..10) {
                0..=2 => agents[n] = (fastrand::u8(..4) > 0).then(|| start_agent(server, NODES[n])),
                3..=5 if agents[n].is_none() => agents[n] = Some(start_agent(server, NODES[n])),
                _ => act(&mut server.state(), per),
            }
            sleep(Duration::from_millis(fastrand::u64(..=pick(&[30, 1000, 2000, 4000])))).await;
        }
        server.state().is_stormy = false;
        for (agent, node) in agents.iter_mut().zip(NODES) {
            agent.get_or_insert_with(|| start_agent(server, node));
        }
        sleep(REST).await;
        rules::check_at_rest(&mut server.state())?;
    }

    let requests = server.state().requests;
    sleep(REST).await;
    ensure!(server.state().requests == requests, "a request at rest");
    let writes = server.state().writes;
    agents = NODES.map(|node| Some(start_agent(server, node)));
    sleep(REST).await;
    rules::check_at_rest(&mut server.state())?;
    ensure!(server.state().writes == writes, "a write for a restart");

    drop(agents);
    [LIMITED, ROLLED].iter().for_each(|name| server.state().store(Kind::Policy, name, None));
    let _agents = NODES.map(|node| start_agent(server, node));
    sleep(Duration::from_secs(5)).await;
    rules::check_at_rest(&mut server.state())
}

#[test]
fn no_schedule_passes_a_bound_or_loses_a_slot() -> Result<()> {
    run_schedules(USUAL_SCHEDULES, |seed| in_virtual_time(play(seed, None)))
}

#[test]
fn it_catches_planted_faults() {
    let faults = [
        (Sabotage::MisreadsLimit, "the limit is passed", 2),
        (Sabotage::CountsOnlyItself, "is passed", 1),
        (Sabotage::DeletesByName, "without a slot", 86),
        (Sabotage::NoFence, "without a slot", 83),
        (Sabotage::FindsNoOwnSlot, "leaked", 0),
        (Sabotage::DeafWatch, "free while", 0),
        (Sabotage::SkipsSoak, "atOnce is passed", 0),
        (Sabotage::IgnoresHealth, "atOnce is passed", 2),
        (Sabotage::MissesWhen, "took a key away", 1),
    ];
    assert_caught(&faults, |seed, sabotage| in_virtual_time(play(seed, sabotage)));
}
