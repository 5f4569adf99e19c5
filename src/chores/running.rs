//! Keeps every source's workers in step with what that source asks for.

use std::sync::Arc;

use super::{
    Worker, Workplace, finalizer::FinalizerWorker, inventory::InventoryWorker, lvms::MarkerWorker,
    slots::SlotKeeper,
};
use crate::{
    snapshot::ChoreResult,
    sources::{Context, Enabled, Source},
};

type Staff = Vec<Box<dyn Worker>>;

fn one_of_each(workplace: Workplace) -> Staff {
    vec![Box::new(FinalizerWorker::new(workplace.clone())), Box::new(MarkerWorker::new(workplace))]
}

pub struct Workers<'a> {
    shared: Workplace,
    by_source: Vec<(&'a dyn Source, Staff)>,
    inventory: Option<InventoryWorker>,
    pub slots: SlotKeeper,
    enforcing: Vec<&'a dyn Source>,
}

impl<'a> Workers<'a> {
    pub fn new(shared: Workplace, sources: &[Enabled<'a>], slots: SlotKeeper) -> Self {
        let staff = |&Enabled { source, observe, .. }: &Enabled<'a>| {
            (source, one_of_each(Workplace { observe, ..shared.clone() }))
        };
        let enforcing = sources.iter().filter(|it| !it.observe).map(|it| it.source).collect();
        Self {
            by_source: sources.iter().map(staff).collect(),
            shared,
            inventory: None,
            slots,
            enforcing,
        }
    }

    /// Also keeps the node's NodeInventory, which says this of the `agent`.
    pub fn with_inventory(self, agent: Option<serde_json::Value>) -> Self {
        Self { inventory: agent.map(|it| InventoryWorker::new(self.shared.clone(), it)), ..self }
    }

    pub fn sync(&mut self, context: &Context<'_>) -> Vec<ChoreResult> {
        if let Some(inventory) = &self.inventory {
            inventory.sync(context.node());
        }
        let in_use = self.enforcing.iter().filter_map(|it| it.uses_slots(context.snapshot)).max();
        let mut results: Vec<ChoreResult> =
            vec![Arc::new(self.slots.sync(context.snapshot, in_use))];
        for (source, workers) in &mut self.by_source {
            let chores = source.chores(context);
            results.extend(workers.iter_mut().filter_map(|it| it.sync(&chores, context.node())));
        }
        results
    }

    /// Ends at the first new result after this call.
    pub fn news(&self) -> impl Future<Output = ()> + use<> {
        let mut news = self.shared.news.subscribe();
        async move { drop(news.changed().await) }
    }

    pub fn set_node_is_current(&self, is: bool) {
        self.shared.node_is_current.send_if_modified(|was| std::mem::replace(was, is) != is);
    }

    pub fn unfinished(&self) -> Option<&'static str> {
        let mut workers = self.by_source.iter().flat_map(|(_, workers)| workers);
        let slots = self.slots.is_busy().then_some("its slots are not settled");
        workers.find_map(|it| it.unfinished()).or(slots)
    }

    pub async fn finish(&self) -> anyhow::Result<()> {
        for worker in self.by_source.iter().flat_map(|(_, workers)| workers) {
            worker.finish().await?;
        }
        Ok(())
    }
}
