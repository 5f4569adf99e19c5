//! `nodeward validate`

use std::{collections::BTreeMap, path::PathBuf, process::ExitCode};

use anyhow::{Result, ensure};
use clap::Args;
use serde::Serialize;
use serde_json::Value;

use super::{
    Common,
    output::{self, BAD, GOOD, NOTABLE, Output, PLAIN, Page},
};
use crate::{
    config::{self, Config},
    fleet::count,
    manifests::{self, Document, Finding},
    sources::{
        nfd,
        policy::validate::{is_meant, validate},
        schema::check::Flaw,
    },
};

/// Check policies and the configuration as the API server and the agent would, with no cluster
#[derive(Args)]
#[command(after_help = "Examples:
  nodeward validate policies/
  nodeward validate --config agents.yaml policies/    # also against the agents' guard
  kustomize build . | nodeward validate -
  nodeward validate                                   # this host's configuration")]
pub struct Validate {
    /// Files, folders, or - for standard input
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The same, as kubectl takes them
    #[arg(short, long = "filename", value_name = "PATH")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// What was found in some files.
#[derive(Default, Serialize)]
pub struct Checked {
    pub valid: bool,
    pub policies: usize,
    /// NodeFeatureRule and NodeFeature objects.
    #[serde(rename = "nfdObjects", skip_serializing_if = "is_zero")]
    pub nfd_objects: usize,
    pub errors: Vec<Finding>,
    pub warnings: Vec<Finding>,
    pub skipped: Vec<Finding>,
    /// The keys that the guard forbids, which are errors or warnings in the end.
    #[serde(skip)]
    guarded: Vec<Finding>,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

impl Validate {
    pub(super) fn run(self, common: &Common) -> Result<ExitCode> {
        let mut checked = Checked::default();
        let config = common.load(None).or_else(|error| {
            let config::Flaws(flaws) = error.downcast()?;
            let finding = |(file, message)| Finding { file, line: None, field: None, message };
            checked.errors.extend(flaws.into_iter().map(finding));
            anyhow::Ok(Config::default())
        })?;
        let (_, others) = checked.read(&[self.paths, self.files].concat(), &config);
        for document in others.into_iter().filter(|it| !nfd::validate::is_meant(&it.value)) {
            let finding = |why| document.finding(Flaw::new("", why));
            match config::check_document(&document.value) {
                Some(flaws) => checked.errors.extend(flaws.into_iter().map(finding)),
                None => checked.skipped.push(skip(&document, "")),
            }
        }
        // Only the agents' own guard can make a guarded key certain to fail.
        let list =
            if common.config.is_some() { &mut checked.errors } else { &mut checked.warnings };
        list.append(&mut checked.guarded);
        checked.valid = checked.errors.is_empty();
        self.output.print(&checked, text)?;
        Ok(if checked.valid { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Checked {
    /// As [`Self::read`], for a command that cannot go on after an error.
    pub fn read_or_fail(paths: &[PathBuf], config: &Config) -> Result<(Vec<Value>, Vec<Document>)> {
        let mut checked = Self::default();
        let (mut policies, others) = checked.read(paths, config);
        checked.warnings.iter().for_each(|warning| output::warning(&warning.to_string()));
        checked.errors.iter().for_each(|error| output::error(&error.to_string()));
        ensure!(
            checked.errors.is_empty(),
            "the files have {}",
            count(checked.errors.len(), "error")
        );
        // The server ignores a cluster-scoped object's namespace.
        policies.iter_mut().for_each(|policy| policy["metadata"]["namespace"] = Value::Null);
        Ok((policies, others))
    }

    /// Returns the policies, and the other documents.
    pub fn read(&mut self, paths: &[PathBuf], config: &Config) -> (Vec<Value>, Vec<Document>) {
        let documents = manifests::read(paths, &mut self.errors);
        let (policies, others): (Vec<_>, Vec<_>) =
            documents.into_iter().partition(|d| is_meant(&d.value));
        let mut names = BTreeMap::new();
        for policy in &policies {
            let mut verdict = validate(&policy.value, &config.full_guard());
            let name = policy.text("metadata.name");
            if let Some(first) = names.insert(name, policy).filter(|_| !name.is_empty()) {
                let Finding { file, line, .. } = first.finding(Flaw::new("", ""));
                let why = format!("{file}:{} has a policy of this name too", line.unwrap_or(1));
                verdict.errors.push(Flaw::new("metadata.name", why));
            }
            let flaws = policy.unquoted.iter().cloned().chain(verdict.errors);
            let mut errors: Vec<_> = flaws.map(|flaw| policy.finding(flaw)).collect();
            errors.sort_by_key(|error| error.line);
            self.errors.append(&mut errors);
            self.guarded.extend(verdict.guarded.into_iter().map(|flaw| policy.finding(flaw)));
            self.warnings.extend(verdict.warnings.into_iter().map(|flaw| policy.finding(flaw)));
        }
        self.policies = policies.len();
        for document in others.iter().filter(|it| nfd::validate::is_meant(&it.value)) {
            self.check_nfd(document, config);
        }
        // A manifest that lacks its kind may be a policy, and kubectl would refuse it too.
        let (bare, others): (Vec<_>, Vec<_>) = others.into_iter().partition(|document| {
            document.text("kind").is_empty() && !document.value["spec"].is_null()
        });
        self.errors
            .extend(bare.iter().map(|bare| bare.finding(Flaw::new("kind", "it is required"))));
        (policies.into_iter().map(|policy| policy.value).collect(), others)
    }

    /// Unless the source is known to be on, the object may be for NFD itself, which has its own limits.
    fn check_nfd(&mut self, document: &Document, config: &Config) {
        let found = nfd::validate::validate(&document.value, &config.full_guard());
        let findings = |flaws: Vec<Flaw>| flaws.into_iter().map(|flaw| document.finding(flaw));
        self.nfd_objects += 1;
        self.warnings.extend(findings(found.warnings));
        if config.sources.nfd.is_on() {
            self.errors.extend(findings(found.errors));
            self.guarded.extend(findings(found.guarded));
        } else {
            self.warnings.extend(findings(found.errors));
        }
    }
}

/// `why` completes the sentence.
pub fn skip(document: &Document, why: &str) -> Finding {
    let what = match (document.text("kind"), document.text("metadata.name")) {
        ("", _) => "a document with no kind".to_owned(),
        (kind, "") => kind.to_owned(),
        (kind, name) => format!("{kind}/{name}"),
    };
    document.finding(Flaw::new("", format!("skipped {what}{why}")))
}

fn text(checked: &Checked) -> Page {
    let mut page = Page::default();
    page.lines(PLAIN, "note: ", &checked.skipped);
    page.lines(NOTABLE, "warning: ", &checked.warnings);
    page.lines(BAD, "error: ", &checked.errors);
    let (number, errors) = (checked.policies, count(checked.errors.len(), "error"));
    let noun = if number == 1 { "policy" } else { "policies" };
    let total = match checked.nfd_objects {
        0 => format!("Checked the configuration and {number} {noun}: {errors}."),
        more => format!(
            "Checked the configuration, {number} {noun} and {}: {errors}.",
            count(more, "NFD object")
        ),
    };
    page.line(if checked.valid { GOOD } else { BAD }, &total);
    page
}
