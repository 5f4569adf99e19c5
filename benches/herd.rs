//! What a whole fleet asks for at once, and how kubectl fares meanwhile.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering},
    thread::{self, sleep},
    time::{Duration, Instant},
};

use anyhow::Result;
use testbed::{ControlPlane, until};

use crate::{
    figures::Samples,
    fleet::{self, Fleet},
    scene::{POLICIES, Stopwatch, policy},
};

pub fn run(size: usize) -> Result<()> {
    let plane = fleet::control_plane()?;
    let fleet = Fleet::register(&plane, false, size)?;
    let agents = fleet.start(&plane, "sources: {policy: {holdDeletion: true}}")?;
    let (stopwatch, probe) = (Stopwatch::new(&plane.api)?, format!("{POLICIES}/probe"));
    stopwatch.time(&fleet.selected, "probe", Some("one"), || {
        plane.api.create(&policy("probe", "one"))
    })?;
    until("the hold is on", || Ok(plane.api.get(&probe)?["metadata"]["finalizers"].is_array()))?;
    drop(stopwatch);
    // Until the watches count as healthy.
    sleep(Duration::from_secs(30));
    let mut place = 0;
    plane.requests_since(&mut place)?;

    during(&plane, size, &mut place, "at rest", || {
        sleep(Duration::from_secs(3));
        Ok(())
    })?;
    let said = Vec::from_iter(agents.iter().map(|agent| agent.log().len()));
    plane.requests_since(&mut place)?;
    plane.kill_apiserver();
    // The server answers agents well before it calls itself ready.
    during(&plane, size, &mut place, "restart, from its start until all watch again", || {
        plane.start_apiserver()?;
        agents.iter().zip(said).try_for_each(|(agent, said)| {
            until("it is back", || Ok(agent.log()[said..].contains("INFO Watching")))
        })
    })?;
    during(&plane, size, &mut place, "deletion with a hold", || {
        plane.api.delete(&probe)?;
        until("the hold has ended", || Ok(plane.api.find(&probe)?.is_none()))
    })
}

fn during(
    plane: &ControlPlane,
    size: usize,
    place: &mut u64,
    what: &str,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (is_over, started) = (AtomicBool::new(false), Instant::now());
    let kubectl = || {
        let (mut times, mut has_answered) = (Samples::default(), false);
        loop {
            let started = Instant::now();
            match plane.kubectl(&["get", "namespaces"], "") {
                Ok(_) => {
                    times.add_time(started.elapsed());
                    has_answered = true;
                }
                // The server does not listen yet.
                Err(_) if !has_answered && !is_over.load(Ordering::Relaxed) => {}
                Err(error) => return Err(error),
            }
            if is_over.load(Ordering::Relaxed) {
                return anyhow::Ok(times);
            }
            sleep(Duration::from_millis(300));
        }
    };
    let (took, times) = thread::scope(|scope| {
        let kubectl = scope.spawn(kubectl);
        let took = work().map(|()| started.elapsed());
        is_over.store(true, Ordering::Relaxed);
        anyhow::Ok((took?, kubectl.join().expect("it does not panic")?))
    })?;
    sleep(Duration::from_secs(10));
    let requests = plane.requests_since(place)?;
    let (mut kinds, mut seconds) = (BTreeMap::<_, usize>::new(), BTreeMap::<_, usize>::new());
    for request in &requests {
        *kinds
            .entry(format!("{} {} {}", request.verb, request.resource, request.code))
            .or_default() += 1;
        *seconds.entry(request.time.split('.').next()).or_default() += 1;
    }
    println!(
        "{size} nodes, {what}: {took:.1?}, {:.2} requests a node, at most {} in a second; kubectl {times} ms, at worst {:.0}\n  {kinds:?}",
        requests.len() as f64 / size as f64,
        seconds.values().max().unwrap_or(&0),
        times.quantile(1.0),
    );
    Ok(())
}
