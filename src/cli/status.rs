//! `nodeward status`

use std::{process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use clap::Args;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Common, DIFFERENT,
    output::{self, BAD, GOOD, NOTABLE, Output, PLAIN, Page},
};
use crate::{
    fleet::{
        count,
        objects::OwnerName,
        progress::State,
        some,
        status::{Inquiry, OwnerStatus, Status},
    },
    model::settings::Timeout,
};

/// Show, for each owner, which nodes are current, pending, waiting or have a problem
#[derive(Args)]
#[command(after_help = "Exit status: 0 if all are current, 2 if not, 1 on an error.

Examples:
  nodeward status
  kubectl apply -f fast-storage.yaml && nodeward status fast-storage --wait --timeout 2m
  nodeward status BootcNodePool/workers --config agents.yaml -o json")]
pub struct StatusCommand {
    /// Only this owner: a NodePolicy's name, or Kind/NAME
    #[arg(value_name = "POLICY", value_parser = OwnerName::parse)]
    only: Option<OwnerName>,
    /// Follow the nodes until all are current
    #[arg(short, long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "5m", requires = "wait", value_parser = time)]
    timeout: Timeout,
    #[command(flatten)]
    output: Output,
}

fn time(text: &str) -> Result<Timeout, String> {
    serde_json::Value::from(text).try_into()
}

impl StatusCommand {
    pub(super) async fn run(self, common: &Common) -> Result<ExitCode> {
        let config = common.load(None)?;
        let cluster = common.cluster(&config).await?;
        let inquiry = Inquiry { cluster: &cluster, config: &config, only: self.only.as_ref() };
        let (started, mut last) = (Instant::now(), None);
        inquiry.follow(|status| last.replace(status).is_some()).await?;
        let Some(mut status) = last else { bail!("the Nodes were not listed") };
        if let Some(name) = self.only.as_ref().filter(|_| status.owners.is_empty()) {
            let hint = if self.wait { "; to wait for a deletion, give no name" } else { "" };
            bail!("{}{hint}", super::absence(name, &config));
        }
        if self.wait {
            let left = self.timeout.0.saturating_sub(started.elapsed());
            if timeout(left, wait(&inquiry, &mut status)).await.is_err() {
                output::progress(&format!("Gave up after {}.", self.timeout));
            }
        }
        self.output.print(&status, text)?;
        Ok(if status.current { ExitCode::SUCCESS } else { DIFFERENT.into() })
    }
}

/// An outage does not end the wait: it tries again, as the agents do.
async fn wait(inquiry: &Inquiry<'_>, status: &mut Status) {
    let mut said = String::new();
    let mut say = |line: String| {
        if line != said {
            output::progress(&line);
            said = line;
        }
    };
    while !status.current {
        say(progress(status));
        let (started, mut listing) = (Instant::now(), None);
        let hear = |new: Status| {
            listing.get_or_insert_with(|| started.elapsed());
            *status = new;
            if !status.current {
                say(progress(status));
            }
            !status.current
        };
        if let Err(error) = inquiry.follow(hear).await {
            say(format!("Trying again: {error:#}"));
        }
        // Owners that keep changing must not keep the server listing Nodes.
        let rest = Duration::from_secs(1).max(listing.unwrap_or_default() * 3);
        if !status.current {
            sleep(rest.saturating_sub(started.elapsed())).await;
        }
    }
}

fn progress(status: &Status) -> String {
    let sum = |part: fn(&OwnerStatus) -> usize| status.owners.iter().map(part).sum::<usize>();
    let (current, pending) = (sum(|owner| owner.current), sum(|owner| owner.pending));
    let (waiting, problem) = (sum(|owner| owner.waiting), sum(|owner| owner.problem));
    format!(
        "Waiting: {current} current, {pending} pending, {waiting} waiting, {problem} with a problem."
    )
}

fn text(status: &Status) -> Page {
    let mut page = Page::default();
    let rows = status.owners.iter().map(|owner| {
        let OwnerStatus { current, pending, waiting, problem, unknown, .. } = *owner;
        let remark = match (&owner.error, owner.dry_run, unknown) {
            (Some(_), ..) => "cannot be used".into(),
            (_, true, _) => "dry run".into(),
            (_, _, 1..) => format!("unknown on {}", count(unknown, "node")),
            _ if current + owner.stragglers.len() == 0 => "selects no node".into(),
            _ => String::new(),
        };
        let style = match (problem, &owner.error, owner.stragglers.len()) {
            (1.., ..) | (_, Some(_), _) => BAD,
            (_, _, 1..) => NOTABLE,
            _ => PLAIN,
        };
        let [current, pending, waiting, problem] =
            [current, pending, waiting, problem].map(|n| n.to_string());
        (style, [owner.owner.clone(), current, pending, waiting, problem, remark])
    });
    page.table(["OWNER", "CURRENT", "PENDING", "WAITING", "PROBLEM", ""], rows);
    page.gap();
    page.table(["OWNER", "STATE", "NODES", "WHY"], status.owners.iter().flat_map(stragglers));
    page.gap();
    page.lines(BAD, "", status.owners.iter().flat_map(|owner| &owner.error));
    page.lines(PLAIN, "Note: ", &status.notes);
    let (style, total) = match (status.current, status.owners.len()) {
        (true, 0) => (PLAIN, "No owner concerns any node."),
        (true, _) => (GOOD, "All nodes are current."),
        (false, _) => (NOTABLE, "Not all nodes are current. `nodeward explain NODE` says more."),
    };
    page.line(style, total);
    page
}

fn stragglers(owner: &OwnerStatus) -> Vec<(anstyle::Style, [String; 4])> {
    let mut alike = std::collections::BTreeMap::<_, Vec<_>>::new();
    for straggler in &owner.stragglers {
        alike.entry((straggler.state, &straggler.detail)).or_default().push(&straggler.node);
    }
    let row = |((state, why), nodes): ((State, &String), Vec<&String>)| {
        let state = format!("{state:?}").to_lowercase();
        (PLAIN, [owner.owner.clone(), state, some(&nodes), why.clone()])
    };
    alike.into_iter().map(row).collect()
}
