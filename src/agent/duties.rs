//! Keeps the sources' chores in step with the snapshot.

use crate::{
    chores::{Holder, lvms::Steward},
    cluster::Cluster,
    model::Node,
    sources::{Context, Enabled, lvms::duty::Standings},
};

pub struct Duties<'a> {
    cluster: Cluster,
    sources: Vec<(Enabled<'a>, Holder)>,
    steward: Option<Steward>,
}

impl<'a> Duties<'a> {
    pub fn new(cluster: Cluster, sources: &[Enabled<'a>]) -> Self {
        let sources = sources.iter().map(|&enabled| (enabled, Holder::default())).collect();
        Self { cluster, sources, steward: None }
    }

    /// Starts and stops tasks. Those that wait for minutes run only in a `lasting` agent.
    /// While a source's owners are unknown its holds and markers are still looked after.
    pub fn sync(&mut self, context: &Context<'_>, lasting: bool) -> Standings {
        let mut sweeps = false;
        for (Enabled { source, observe, .. }, holder) in &mut self.sources {
            let waits = lasting && !*observe;
            if let Some(due) = source.holds(context).filter(|_| waits) {
                holder.sync(&self.cluster, due, context.node());
            }
            if let Some(charge) = source.volume_groups(context) {
                let steward = self.steward.get_or_insert_with(|| {
                    Steward::new(&self.cluster, context, charge.settings, *observe)
                });
                steward.keep(&charge);
                if waits {
                    let node = context.snapshot.named::<Node>(context.node_name);
                    steward.sweep(charge, matches!(node, Some(None)));
                    sweeps = true;
                }
            }
        }
        self.steward.iter_mut().filter(|_| !sweeps).for_each(Steward::stop_sweeping);
        self.steward.as_mut().map(Steward::standings).unwrap_or_default()
    }

    pub fn set_settled(&self, settled: bool) {
        self.steward.iter().for_each(|steward| steward.set_settled(settled));
    }

    /// Waits until a chore has a new result.
    pub async fn changed(&mut self) {
        match &mut self.steward {
            Some(steward) => steward.changed().await,
            None => std::future::pending().await,
        }
    }

    /// Whether the results in `context` are final.
    pub fn are_done(&self, context: &Context<'_>) -> bool {
        self.steward.as_ref().is_none_or(|steward| steward.was_idle(&context.snapshot.standings))
    }

    /// One attempt at each deletion hold, for an agent that is about to exit.
    pub async fn attempt_holds(&self, context: &Context<'_>) -> anyhow::Result<()> {
        let enforcing = self.sources.iter().filter(|(enabled, _)| !enabled.observe);
        for hold in enforcing.filter_map(|(enabled, _)| enabled.source.holds(context)).flatten() {
            Holder::attempt(&self.cluster, hold, context.node()).await?;
        }
        Ok(())
    }
}
