//! `nodeward status`

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Result, bail, ensure};
use clap::Args;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Common, DIFFERENT,
    output::{self, BAD, GOOD, NOTABLE, Output, PLAIN, Page},
    validate::Checked,
};
use crate::{
    config::Config,
    fleet::{
        agent_pods, count, first_few,
        owner_name::OwnerName,
        progress::State,
        status::Inquiry,
        tally::{OwnerStatus, Question, Status, Straggler},
    },
    model::settings::Timeout,
};

/// Show, for each owner, which nodes are current, pending, waiting, limited or have a problem
#[derive(Args)]
#[command(after_help = "Exit status: 0 if all are current, 2 if not, 1 on an error.

Examples:
  nodeward status
  kubectl apply -f fast-storage.yaml && nodeward status fast-storage --wait --timeout 2m
  nodeward status -f policies/ --wait --ignore-not-ready --require-match
  nodeward status -l topology.kubernetes.io/zone=a
  nodeward status BootcNodePool/workers --config agents.yaml -o json
  nodeward status --publish --config agents.yaml")]
pub struct StatusCommand {
    /// Only these owners: a NodePolicy's name, or Kind/NAME
    #[arg(value_name = "OWNER")]
    owners: Vec<String>,
    /// Only the owners in this file or folder, or - for standard input
    #[arg(short, long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Only the Nodes that match this label selector
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Succeed even if nodes that are NotReady are behind
    #[arg(long)]
    ignore_not_ready: bool,
    /// Succeed only if each owner selects a node on which its `when` is true
    #[arg(long)]
    require_match: bool,
    /// Follow the nodes until all are current
    #[arg(short, long)]
    wait: bool,
    /// How long to wait
    #[arg(long, value_name = "TIME", default_value = "5m", requires = "wait", value_parser = time)]
    timeout: Timeout,
    /// Keep running, and write each NodePolicy's status (Linux only)
    #[arg(long, conflicts_with_all = ["owners", "files", "selector", "ignore_not_ready", "require_match", "wait", "timeout", "format"])]
    publish: bool,
    #[command(flatten)]
    output: Output,
}

fn time(text: &str) -> Result<Timeout, String> {
    serde_json::Value::from(text).try_into()
}

impl StatusCommand {
    pub(super) async fn run(self, common: &Common) -> Result<ExitCode> {
        if self.publish {
            return super::publish::publish(common).await;
        }
        let config = common.load(None)?;
        let owners = &self.owners(&config)?;
        let cluster = common.cluster(&config).await?;
        let config = super::agents_config(config, &cluster).await;
        let (ignores_not_ready, requires_match) = (self.ignore_not_ready, self.require_match);
        let question = Question { owners, ignores_not_ready, requires_match };
        let node_selector = self.selector.as_deref();
        let inquiry = Inquiry { cluster: &cluster, config: &config, question, node_selector };
        let (started, mut last) = (Instant::now(), None);
        inquiry.follow(|status| last.replace(status).is_some()).await?;
        let Some(mut status) = last else { bail!("the Nodes were not listed") };
        let is_found = |name: &&OwnerName| status.owners.iter().any(|it| name.leads_to(&it.owner));
        if let Some(name) = owners.iter().find(|name| !is_found(name)) {
            ensure!(
                status.nodes > 0,
                "there is no Node to look at, so nothing is known of {}",
                name.as_str()
            );
            let hint = if self.wait { "; to wait for a deletion, give no name" } else { "" };
            bail!("{}{hint}", super::absence(name, &config));
        }
        if self.wait {
            let left = self.timeout.0.saturating_sub(started.elapsed());
            if timeout(left, wait(&inquiry, &mut status)).await.is_err() {
                output::progress(&format!("Gave up after {}.", self.timeout));
            }
        }
        status.agents_down = agent_pods::down(&cluster, &status).await;
        self.output.print(&status, |status| text(status, question))?;
        Ok(if status.current { ExitCode::SUCCESS } else { DIFFERENT.into() })
    }

    fn owners(&self, config: &Config) -> Result<Vec<OwnerName>> {
        let (policies, others) = Checked::read_or_fail(&self.files, config)?;
        let others = others
            .iter()
            .filter(|it| config.sources.of_kind(it.text("apiVersion"), it.text("kind")).is_some());
        let in_files =
            Vec::from_iter(policies.iter().chain(others.map(|it| &it.value)).map(OwnerName::of));
        ensure!(self.files.is_empty() || !in_files.is_empty(), "the files have no owner");
        Ok([OwnerName::parse_all(&self.owners), in_files].concat())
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
    let not_ready = match status.not_ready.len() {
        0 => String::new(),
        nodes => format!(" {} NotReady.", count(nodes, "node")),
    };
    let limited = match sum(|owner| owner.limited) {
        0 => String::new(),
        nodes => format!(" {nodes} limited,"),
    };
    format!(
        "Waiting: {current} current, {pending} pending, {waiting} waiting,{limited} {problem} with a problem.{not_ready}"
    )
}

fn text(status: &Status, question: Question<'_>) -> Page {
    let mut page = Page::default();
    let rows = status.owners.iter().map(|owner| {
        let OwnerStatus { current, pending, waiting, problem, unknown, .. } = *owner;
        let remark = match (&owner.error, owner.dry_run, unknown) {
            (Some(_), ..) => "cannot be used".into(),
            (_, true, _) => "dry run".into(),
            _ if owner.limited > 0 => format!("{} limited", owner.limited),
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
    page.lines(
        BAD,
        "",
        status.owners.iter().flat_map(|owner| owner.error.iter().chain(&owner.causes)),
    );
    for OwnerStatus { owner, selected, matched, .. } in
        status.owners.iter().filter(|it| it.has_when)
    {
        let selected = count(*selected, "selected node");
        page.line(PLAIN, &format!("The `when` of {owner} is true on {matched} of {selected}."));
    }
    for slots in status.owners.iter().flat_map(|owner| &owner.slots) {
        let style = if slots.halted || slots.over > 0 { BAD } else { PLAIN };
        page.line(style, &slots.to_string());
    }
    let down =
        Vec::from_iter(status.agents_down.iter().map(|(node, why)| format!("{node} ({why})")));
    page.lines(
        NOTABLE,
        "Agents that seem to be down: ",
        (!down.is_empty()).then(|| first_few(&down) + "."),
    );
    page.lines(PLAIN, "Note: ", &status.notes);
    let (style, total) = total(status, question);
    page.line(style, &total);
    page
}

fn total(status: &Status, question: Question<'_>) -> (anstyle::Style, String) {
    let names = |test: &dyn Fn(&OwnerStatus) -> bool| {
        first_few(&Vec::from_iter(status.owners.iter().filter(|it| test(it)).map(|it| &it.owner)))
    };
    let behind = || status.owners.iter().flat_map(|owner| &owner.stragglers);
    let unmatched = names(&|owner| owner.matched == 0 && owner.error.is_none());
    let selecting_none = names(&|owner| owner.selected == 0 && !question.owners.is_empty());
    match status.current {
        _ if status.owners.is_empty() && (status.current || question.requires_match) => {
            (PLAIN, "No owner concerns any node.".into())
        }
        true if behind().next().is_some() => (GOOD, "All nodes that are Ready are current.".into()),
        true if !selecting_none.is_empty() => (
            NOTABLE,
            format!("All nodes are current, but none is selected by {selecting_none}. --require-match fails on that."),
        ),
        true => (GOOD, "All nodes are current.".into()),
        false if question.requires_match && !unmatched.is_empty() => {
            (NOTABLE, format!("No node matches {unmatched}."))
        }
        false if behind().next().is_some() && behind().all(|it| it.not_ready) && !question.ignores_not_ready => (
            NOTABLE,
            "Not all nodes are current, but those that are behind are NotReady. --ignore-not-ready passes over them.".into(),
        ),
        false => (NOTABLE, "Not all nodes are current. `nodeward explain NODE` says more.".into()),
    }
}

fn stragglers(owner: &OwnerStatus) -> Vec<(anstyle::Style, [String; 4])> {
    let mut alike = BTreeMap::<_, Vec<&str>>::new();
    for Straggler { node, state, detail, not_ready, .. } in &owner.stragglers {
        alike.entry((*state, *not_ready, &**detail)).or_default().push(node);
    }
    let row = |((state, not_ready, why), nodes): ((State, bool, &str), Vec<&str>)| {
        let why = if not_ready { format!("{why}, and the Node is NotReady") } else { why.into() };
        (PLAIN, [owner.owner.clone(), format!("{state:?}").to_lowercase(), first_few(&nodes), why])
    };
    alike.into_iter().map(row).collect()
}
