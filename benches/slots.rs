//! What a limit costs: many nodes want five slots at once, and then one slot after another is freed.

use std::{
    collections::BTreeMap,
    sync::mpsc,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use testbed::{ControlPlane, Request, until};

use crate::{
    figures::Samples,
    fleet::Fleet,
    scene::{self, PREFIX, policy},
};

const SLOTS: usize = 5;
const HANDOVERS: usize = 10;
const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/nodeward-slots/leases";

pub fn run(size: usize) -> Result<()> {
    let plane = ControlPlane::bare(&scene::shipped()?)?;
    plane.install_chart("")?;
    let _agents = Fleet::register(&plane, false, size)?.start(&plane, "")?;
    let mut place = 0;
    let mut lease_requests = |pause| {
        sleep(Duration::from_secs(pause));
        let all = plane.requests_since(&mut place)?;
        anyhow::Ok(Vec::from_iter(all.into_iter().filter(|it| it.resource == "leases")))
    };
    let report = |what: &str, requests: &[Request]| {
        let mut kinds = BTreeMap::<_, usize>::new();
        requests.iter().for_each(|it| *kinds.entry((it.verb.clone(), it.code)).or_default() += 1);
        println!(
            "{size} nodes, {what}: {:.2} Lease requests a node {kinds:?}",
            requests.len() as f64 / size as f64
        );
    };
    report("at the start, with no limit", &lease_requests(2)?);

    let mut limited = policy("limited", "yes");
    limited["spec"] = json!({
        "nodeSelector": {"matchExpressions": [{"key": "well", "operator": "DoesNotExist"}]},
        "labels": limited["spec"]["labels"],
        "limit": {"nodes": SLOTS},
    });
    let count = |selector: &str| {
        let nodes = plane.kubectl(&["get", "nodes", "-o", "name", "-l", selector], "")?;
        anyhow::Ok(nodes.lines().count())
    };
    let (sender, holders) = mpsc::channel();
    let _observer = plane.api.observe(false, move |line| {
        let name = line.split_once(r#""name":""#).and_then(|(_, rest)| rest.split_once('"'));
        if line.contains(&format!(r#""{PREFIX}limited":"yes""#)) && !line.contains(r#""well":"#) {
            drop(sender.send((Instant::now(), name.unwrap_or_default().0.to_owned())));
        }
    })?;
    plane.api.create(&limited)?;
    sleep(Duration::from_millis(20 * size as u64));
    until("the rest wait", || Ok(count("nodeward.dev/state=waiting")? == size - SLOTS))?;
    report("all want a slot", &lease_requests(5)?);
    report("at rest for 20 s", &lease_requests(20)?);

    let mut holding = Vec::from_iter(holders.try_iter().map(|(_, name)| name));
    let (mut times, mut requests) = (Samples::default(), Samples::default());
    for _ in 0..HANDOVERS.min(size - SLOTS) {
        ensure!(holding.len() == SLOTS, "{holding:?} have the label");
        let (path, freed) = (format!("/api/v1/nodes/{}", holding.remove(0)), Instant::now());
        plane.api.patch(&path, &json!({"metadata": {"labels": {"well": ""}}}))?;
        let (taken, node) =
            holders.recv_timeout(Duration::from_mins(1)).context("no one takes it")?;
        times.add_time(taken - freed);
        requests.add(lease_requests(3)?.len() as f64);
        holding.extend([node].into_iter().chain(holders.try_iter().map(|(_, name)| name)));
    }
    ensure!(
        plane.api.get(LEASES)?["items"].as_array().map(Vec::len) == Some(SLOTS),
        "a slot has leaked"
    );
    println!(
        "{size} nodes, from a holder's recovery until the next has the label: {times} ms, at worst {:.0}; {requests} Lease requests, at worst {}",
        times.quantile(1.0),
        requests.quantile(1.0),
    );
    Ok(())
}
