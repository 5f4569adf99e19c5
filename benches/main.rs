//! The benchmarks. `benches/run` builds and runs this, and `docs/internals/performance.md` has the figures.

mod admission;
mod checks;
mod churn;
mod commands;
mod convergence;
mod figures;
mod fleet;
mod flood;
mod footprint;
mod guards;
mod herd;
mod mixes;
mod nfd;
mod planner;
mod plot;
mod publisher;
mod recovery;
mod scene;
mod slots;
mod soak;

use std::num::NonZeroUsize;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Parser)]
#[command(bin_name = "benches/run")]
struct Options {
    /// [default: all]
    benchmarks: Vec<Benchmark>,
    /// The sizes of fleet and herd
    #[arg(long, value_delimiter = ',', default_value = "1,100,1000")]
    nodes: Vec<usize>,
    /// How many turns the floor and nodeward each take in fleet
    #[arg(long, default_value = "10")]
    turns: NonZeroUsize,
    /// The sets of policies for flood [default: all]
    #[arg(long, value_delimiter = ',')]
    mixes: Vec<mixes::Mix>,
    /// The size of the publisher's fleet
    #[arg(long, value_name = "NODES", default_value = "5000")]
    publisher_nodes: usize,
    /// How many events soak sends
    #[arg(long, default_value = "100000")]
    events: usize,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Benchmark {
    /// Convergence, writes and memory, beside the floor
    Fleet,
    /// What the admission policies cost the API server for one write
    Admission,
    /// A fleet's requests after an API server's restart, and for the cleanup finalizer
    Herd,
    /// The requests and the delay of a limit, among 20 and 1,000 nodes
    Slots,
    /// One idle agent, with plain policies and with everything on. It needs UPSTREAM_DIR
    Footprint,
    /// What twenty steady checks add to one agent
    Checks,
    /// One agent with all vendors' NodeFeatureRules. It needs UPSTREAM_DIR
    Nfd,
    /// Many policies, conditional ones and hostile ones, in the agent and in plan
    Planner,
    /// 2,000 costly policies on a crowded Node
    Flood,
    /// status and plan on 500 and 5,000 Nodes, beside kubectl
    Commands,
    /// The publisher's memory, delay and writes, with 50 policies
    Publisher,
    /// How soon an agent is current after a fault
    Recovery,
    /// Many events through one agent that uses every feature
    Soak,
    /// An LVMVolumeGroup while 1,000 nodes come and go
    Churn,
}

fn main() -> Result<()> {
    let Options { benchmarks, nodes, turns, mixes, publisher_nodes, events } = Options::parse();
    let mixes = if mixes.is_empty() { mixes::Mix::value_variants() } else { &mixes };
    for benchmark in if benchmarks.is_empty() { Benchmark::value_variants() } else { &benchmarks } {
        println!("\n## {benchmark:?}");
        match benchmark {
            Benchmark::Fleet => convergence::run(&nodes, turns.get()),
            Benchmark::Admission => admission::run(),
            Benchmark::Herd => {
                nodes.iter().filter(|&&size| size > 1).try_for_each(|&size| herd::run(size))
            }
            Benchmark::Slots => [20, 1000].into_iter().try_for_each(slots::run),
            Benchmark::Footprint => footprint::run(),
            Benchmark::Checks => checks::run(),
            Benchmark::Nfd => nfd::run(),
            Benchmark::Planner => planner::run(),
            Benchmark::Flood => flood::run(mixes),
            Benchmark::Commands => commands::run(),
            Benchmark::Publisher => publisher::run(publisher_nodes),
            Benchmark::Recovery => recovery::run(),
            Benchmark::Soak => soak::run(events),
            Benchmark::Churn => churn::run(),
        }?;
    }
    Ok(())
}
