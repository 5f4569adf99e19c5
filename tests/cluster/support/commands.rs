//! Runs a person's command against a test's cluster.

use std::{
    fs::File,
    process::{Command, Output, Stdio},
};

use serde_json::Value;

use super::*;

pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub errors: String,
}

impl Cluster {
    /// With an administrator's credentials, and no configuration but what variables give.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.command_for(NODEWARD.as_ref());
        command.env_clear().env("KUBECONFIG", &self.kubeconfig);
        command.args(words.split(' ')).arg("--config=/dev/null");
        command
    }

    /// In a folder that has these files.
    pub fn nodeward_with(&self, words: &str, files: &[(&str, &str)]) -> Ran {
        offline(&format!("{words} --kubeconfig {}", self.kubeconfig.display()), files)
    }

    pub fn nodeward(&self, words: &str) -> Ran {
        self.command(words).output().unwrap().into()
    }
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let [out, errors] = [stdout, stderr].map(|text| String::from_utf8(text).unwrap());
        Self { code: status.code(), out, errors }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.out, self.errors);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// On either stream, with any run of spaces as one.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let all = format!("{}{}", self.out, self.errors);
        let words: Vec<_> = all.split(' ').filter(|word| !word.is_empty()).collect();
        assert!(words.join(" ").contains(text), "no {text:?} in:\n{all}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        self.out.parse().unwrap()
    }
}

/// Runs a command that needs no cluster, in a folder that has these files.
pub fn offline(words: &str, files: &[(&str, &str)]) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, text)| write(folder.path(), name, text));
    let mut command = Command::new(NODEWARD);
    command.env_clear().current_dir(&folder).args(words.split(' '));
    command.args((!words.contains("--config")).then_some("--config=/dev/null"));
    command.stdin(File::open(folder.path().join("stdin")).map_or(Stdio::null(), Stdio::from));
    command.output().unwrap().into()
}

/// With no `--config`, as an administrator or `--as` someone.
pub fn unconfigured(cluster: &Cluster, words: &str) -> Ran {
    let mut command = cluster.command_for(NODEWARD.as_ref());
    command.env("KUBECONFIG", &cluster.kubeconfig).args(words.split(' '));
    command.output().unwrap().into()
}
