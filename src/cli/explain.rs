//! `nodeward explain`

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;

use super::{
    Common, node_name,
    output::{BAD, NOTABLE, Output, PLAIN, Page, STRONG},
};
use crate::{
    fleet::{
        explain::{Explanation, KeyStory, OtherTaint, explain},
        forecast::Forecaster,
        objects::Proposal,
        slots,
    },
    model::{Effect, Key, Kind, Node, excerpt, settings::DnsName},
    snapshot::Watched,
};

/// Say who put a node's keys there and what they replaced, or why one is missing
#[derive(Args)]
#[command(after_help = "Examples:
  nodeward explain worker-1
  nodeward explain worker-1 example.com/storage
  nodeward explain worker-1 example.com/not-ready:NoSchedule")]
pub struct Explain {
    #[arg(value_parser = node_name)]
    node: DnsName,
    /// The key of a label, annotation, resource, condition or taint; label:KEY or KEY:EFFECT means just that one
    key: Option<String>,
    #[command(flatten)]
    output: Output,
}

impl Explain {
    pub(super) async fn run(self, common: &Common) -> Result<ExitCode> {
        let config = common.load(None)?;
        let (cluster, node) = (common.cluster(&config).await?, self.node.as_str());
        let json = cluster.read_json(Node::RESOURCE, None, node).await;
        let json =
            json.context("cannot read the Node")?.context(format!("there is no Node/{node}"))?;
        let (name, kind) = self.key.as_deref().map(parse_key).unzip();
        let check_runner = super::own_checks::runner(&config, node);
        let config = super::agents_config(config, &cluster).await;
        let proposal = Proposal::default();
        let mut forecaster = Forecaster::new(&config, Some(&cluster), &proposal, true);
        (forecaster.key, forecaster.check_runner) = (name.as_deref(), check_runner);
        let at = forecaster.forecast(node, &json).await?;
        // Of one key, the reasons say themselves which owner could not be evaluated.
        let notes = forecaster.notes_on(|id| match &name {
            Some(name) => at
                .ledger
                .owners
                .get(id)
                .is_some_and(|it| it.records().any(|it| it.0.name() == name)),
            None => true,
        });
        let mut explanation = explain(&at, name.as_deref(), kind.flatten(), notes);
        explanation.slots = slots::of_node(&at, name.as_deref(), &mut forecaster, &cluster).await?;
        self.output.print(&explanation, |explanation| match &name {
            Some(name) => one_key(explanation, name),
            None => whole_node(explanation),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Reads a key as the ledger or kubectl spells it, and ignores any `=value`.
fn parse_key(text: &str) -> (String, Option<Kind>) {
    let effect =
        text.rsplit_once(':').and_then(|(rest, effect)| Some((rest, Effect::parse(effect)?)));
    let (name, kind) = match (text.parse::<Key>(), effect) {
        (Ok(key), _) => (key.name().to_owned(), Some(key.kind())),
        (_, Some((name, effect))) => (name.to_owned(), Some(Kind::Taint(effect))),
        _ => (text.trim_start_matches("taint:").to_owned(), None),
    };
    (name.split('=').next().unwrap_or_default().to_owned(), kind)
}

fn before(story: &KeyStory) -> Option<String> {
    let fate = if story.restore { "comes back" } else { "does not come back" };
    match &story.before {
        Some(value) => Some(format!("{}, which {fate}", excerpt(value))),
        None => (!story.owners.is_empty()).then(|| "absent".into()),
    }
}

fn ownership(story: &KeyStory) -> String {
    match (story.owners.as_slice(), &story.manager) {
        ([], Some(manager)) => format!("nodeward does not own it. Its field manager is {manager}."),
        ([], None) => "nodeward does not own it.".into(),
        (owners, _) => format!("It belongs to {}.", owners.join(" and ")),
    }
}

fn whole_node(explanation: &Explanation) -> Page {
    let mut page = Page::default();
    let state =
        explanation.state.as_ref().map_or("has no ledger".into(), |s| format!("is in state {s}"));
    let paused = if explanation.paused { ", and is paused" } else { "" };
    page.line(STRONG, &format!("Node/{} {state}{paused}.", explanation.node));
    page.gap();
    let rows = explanation.keys.iter().map(|story| {
        let owners = if story.owners.is_empty() { "-".into() } else { story.owners.join(", ") };
        let owners = story.origin.iter().fold(owners, |owners, it| format!("{owners} ({it})"));
        let value = story.value.as_deref().map_or("<absent>".into(), excerpt);
        (PLAIN, [story.key.to_string(), value, owners, before(story).unwrap_or_default()])
    });
    page.table(["KEY", "VALUE", "OWNER", "BEFORE"], rows);
    page.gap();
    for story in &explanation.keys {
        let reasons = story.reasons.iter().filter(|reason| !explanation.problems.contains(reason));
        page.lines(PLAIN, &format!("{}: ", story.key), reasons);
    }
    for OtherTaint { key, value, resembles } in &explanation.other_taints {
        let hint = resembles.as_ref().map(|it| format!(" An owner lifts {it}: is one misspelt?"));
        let (style, hint) = hint.map_or((PLAIN, String::new()), |hint| (NOTABLE, hint));
        page.line(style, &format!("No owner sets or lifts {}.{hint}", key.with_value(value)));
    }
    page.lines(BAD, "Problem: ", &explanation.problems);
    finish(page, explanation)
}

fn one_key(explanation: &Explanation, name: &str) -> Page {
    let (mut page, node) = (Page::default(), &explanation.node);
    for story in &explanation.keys {
        if let Some(value) = &story.value {
            page.line(STRONG, &format!("Node/{node} has {}.", story.key.with_value(value)));
            page.line(PLAIN, &format!("  {}", ownership(story)));
        } else {
            page.line(STRONG, &format!("Node/{node} has no {}.", story.key));
        }
        page.lines(PLAIN, "  ", story.origin.iter().map(|it| format!("It comes from the {it}.")));
        page.lines(PLAIN, "  ", before(story).map(|value| format!("Before, it was {value}.")));
        page.lines(PLAIN, "  ", &story.reasons);
    }
    if explanation.keys.is_empty() {
        page.line(STRONG, &format!("Node/{node} has no key {name}."));
        if explanation.why_unclaimed.is_empty() {
            page.line(PLAIN, "  No owner that could be read names it.");
        }
    }
    page.lines(PLAIN, "  ", &explanation.why_unclaimed);
    if explanation.paused {
        page.line(NOTABLE, "The Node is paused.");
    }
    finish(page, explanation)
}

fn finish(mut page: Page, explanation: &Explanation) -> Page {
    page.lines(PLAIN, "", explanation.checks.iter().map(ToString::to_string));
    page.lines(PLAIN, "", explanation.slots.iter().map(ToString::to_string));
    page.lines(NOTABLE, "Pending: ", explanation.pending.iter().map(|change| change.foreseen()));
    page.lines(PLAIN, "Note: ", &explanation.notes);
    page
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::Corpus;

    #[test]
    fn a_key_is_read_as_people_copy_it() {
        let taint = Some(Kind::Taint(Effect::NoSchedule));
        for (text, kind) in [
            ("a/b", None),
            ("a/b=c", None),
            ("taint:a/b", None),
            ("label:a/b", Some(Kind::Label)),
            ("a/b:NoSchedule", taint),
            ("a/b=c:NoSchedule", taint),
            ("taint:a/b:NoSchedule", taint),
        ] {
            assert_eq!(parse_key(text), ("a/b".into(), kind), "{text}");
        }
    }

    #[test]
    fn any_argument_names_a_key_without_its_value() {
        Corpus::of(["taint:a«=b»:NoSchedule", "«taint:»a", "a=«b:»NoExecute"]).check(|text| {
            let (name, _) = parse_key(text);
            assert!(text.contains(&name) && !name.contains('='));
            !name.is_empty()
        });
    }
}
