//! From the end of a fault until an edit that was made during it is on the Node. Each fault hits
//! ten agents, because their delays are random. They use every feature, and must lose none of it.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use testbed::{EveryFeature, Fault, Proxy};

use crate::scene::{self, Stopwatch, policy};

const OUTAGE: Duration = Duration::from_secs(30);

pub fn run() -> Result<()> {
    let plane = scene::control_plane()?;
    let features = EveryFeature::install(&plane)?;
    let config = features.config().to_string();
    let nodes = Vec::from_iter((0..10).map(|n| format!("n{n}")));
    let (mut proxies, mut agents) = (Vec::new(), Vec::new());
    for node in &nodes {
        plane.api.create(&scene::node(node, "selected"))?;
        let proxy = plane.proxy(node)?;
        agents.push(plane.spawn_agent_as(&proxy.kubeconfig, node, &config, &[])?);
        proxies.push(proxy);
    }
    let slots_and_inventories = || {
        nodes
            .iter()
            .map(|node| EveryFeature::await_on(&plane.api, node))
            .collect::<Result<Vec<_>>>()
    };
    let before = slots_and_inventories()?;
    let stopwatch = Stopwatch::new(&plane.api)?;
    let edit = |value: &str| plane.api.apply_object(&policy("p", value));
    let report = |what: &str, took: Duration| {
        println!("{what}: the last of ten is current after {took:.1?}")
    };
    stopwatch.time(&nodes, "p", Some("first"), || edit("first"))?;

    for (n, (what, only, fault)) in [
        ("30 s of 429", "", Fault::Status(429)),
        ("30 s of 500", "", Fault::Status(500)),
        ("30 s of 403", "", Fault::Status(403)),
        ("30 s of 410 on every watch", "watch=true", Fault::Expired),
        ("30 s of 500 on every write", "fieldManager", Fault::Status(500)),
    ]
    .into_iter()
    .enumerate()
    {
        for proxy in &proxies {
            proxy.inject(move |_, uri| uri.contains(only).then_some(fault));
            proxy.cut();
        }
        let value = n.to_string();
        edit(&value)?;
        sleep(OUTAGE);
        report(
            what,
            stopwatch.time(&nodes, "p", Some(&value), || {
                proxies.iter().for_each(Proxy::heal);
                Ok(())
            })?,
        );
    }

    proxies.iter().for_each(Proxy::silence);
    report(
        "silent connections, from their start",
        stopwatch.time(&nodes, "p", Some("s"), || edit("s"))?,
    );

    agents.clear();
    agents.extend(nodes.iter().map(|node| plane.agent(node, &config)).collect::<Result<Vec<_>>>()?);
    plane.kill_apiserver();
    sleep(OUTAGE);
    plane.start_apiserver()?;
    let (ready, stopwatch) = (Instant::now(), Stopwatch::new(&plane.api)?);
    stopwatch.time(&nodes, "p", Some("k"), || edit("k"))?;
    report("the API server killed for 30 s", ready.elapsed());
    ensure!(slots_and_inventories()? == before, "a fault has cost a slot or an inventory's write");
    Ok(())
}
