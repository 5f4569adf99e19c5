//! How far each owner has come on all the nodes, once or as that changes.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use super::{
    forecast::Forecaster,
    objects::Proposal,
    tally::{Question, Status, Tally},
};
use crate::{
    cluster::{Cluster, Event},
    config::Config,
};

pub struct Inquiry<'a> {
    pub cluster: &'a Cluster,
    pub config: &'a Config,
    pub question: Question<'a>,
    pub node_selector: Option<&'a str>,
}

/// While Nodes change, the least time between two statuses.
const REFRESH: Duration = Duration::from_millis(200);

impl Inquiry<'_> {
    /// Tells `hear` the status, and again as it changes, for as long as that returns true. It also
    /// returns when an owner changes or a watch ends, after which every node needs a new look.
    pub async fn follow(&self, mut hear: impl FnMut(Status) -> bool) -> Result<()> {
        let (proposal, mut tally) = (Proposal::default(), Tally::new(self.question));
        let mut forecaster = Forecaster::new(self.config, Some(self.cluster), &proposal, false);
        forecaster.node_selector = self.node_selector;
        let version = forecaster.each_node(self.cluster, |at| _ = tally.add(&at)).await?;
        if !hear(self.status(&tally, &forecaster)) {
            return Ok(());
        }
        let outdated = forecaster.objects.outdated();
        let nodes = async {
            let selection = forecaster.nodes(self.cluster);
            let (mut watch, mut due) = (selection.watch(version).await?, None);
            loop {
                let mut next = std::pin::pin!(watch.next());
                let event = loop {
                    tokio::select! {
                        event = &mut next => break event?,
                        () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                            due = None;
                            if !hear(self.status(&tally, &forecaster)) {
                                return Ok(());
                            }
                        }
                    }
                };
                match event {
                    Event::Put(meta, json) => {
                        tally.add(&forecaster.forecast(&meta.name, json.get()).await?);
                    }
                    Event::Gone(meta) => tally.remove(&meta.name),
                }
                due.get_or_insert_with(|| Instant::now() + REFRESH);
            }
        };
        tokio::select! {
            biased;
            () = outdated => Ok(()),
            result = nodes => result,
        }
    }

    fn status(&self, tally: &Tally<'_>, forecaster: &Forecaster<'_>) -> Status {
        let mut notes = match self.question.owners {
            [] => forecaster.notes(),
            _ => forecaster.notes_on(|id| self.question.is_about(id)),
        };
        let selector = self.node_selector.filter(|_| tally.nodes() == 0);
        notes.extend(selector.map(|selector| format!("No Node matches the selector {selector}.")));
        tally.status(forecaster.objects.slots(), notes)
    }
}
