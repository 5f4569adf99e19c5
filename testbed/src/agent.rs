//! A running `nodeward run`.

use std::{
    path::Path,
    process::{Command, ExitStatus},
};

use anyhow::{Context, Result};
use nix::sys::signal::Signal;

use crate::{ControlPlane, sandbox::Process, until};

/// Dropping it is a `kill -9`.
pub struct Agent(Process);

impl ControlPlane {
    /// Starts an agent with this configuration file and these extra flags.
    pub fn spawn_agent(&self, node: &str, config: &str, flags: &[&str]) -> Result<Agent> {
        self.spawn_agent_as(&self.agent_kubeconfig(node)?, node, config, flags)
    }

    pub fn spawn_agent_as(
        &self,
        kubeconfig: &Path,
        node: &str,
        config: &str,
        flags: &[&str],
    ) -> Result<Agent> {
        self.launch(&mut self.agent_command(kubeconfig, node, config, flags)?)
    }

    /// For an agent that needs variables. [`Self::launch`] starts it.
    pub fn agent_command(
        &self,
        kubeconfig: &Path,
        node: &str,
        config: &str,
        flags: &[&str],
    ) -> Result<Command> {
        self.agent_command_of(&self.nodeward, kubeconfig, node, config, flags)
    }

    /// The same with another binary, such as an earlier release's.
    pub fn agent_command_of(
        &self,
        binary: &Path,
        kubeconfig: &Path,
        node: &str,
        config: &str,
        flags: &[&str],
    ) -> Result<Command> {
        let mut command = self.sandbox.command(binary);
        command.args(["run", "--node-name", node]).args(flags);
        command.arg("--kubeconfig").arg(kubeconfig);
        command.arg("--config").arg(self.sandbox.write("config.yaml", config)?);
        Ok(command)
    }

    /// Another program that is to run like an agent.
    pub fn command_for(&self, program: &Path) -> Command {
        self.sandbox.command(program)
    }

    pub fn launch(&self, command: &mut Command) -> Result<Agent> {
        Ok(Agent(self.sandbox.spawn("nodeward", command)?))
    }

    /// Starts an agent, and waits until it has its Node up to date.
    pub fn agent(&self, node: &str, config: &str) -> Result<Agent> {
        let mut agent = self.spawn_agent(node, config, &[])?;
        agent.await_log("and its owners.")?;
        Ok(agent)
    }
}

impl Agent {
    pub fn id(&self) -> u32 {
        self.0.id()
    }

    pub fn log(&self) -> String {
        self.0.log()
    }

    /// Fails if the agent has ended.
    pub fn await_log(&mut self, text: &str) -> Result<()> {
        let result = until(&format!("the agent logs {text:?}"), || {
            self.0.ensure_running()?;
            Ok(self.log().contains(text))
        });
        result.with_context(|| format!("its log is:\n{}", self.log()))
    }

    pub fn await_exit(&mut self) -> Result<ExitStatus> {
        until("the agent exits", || Ok(self.0.status()?.is_some()))?;
        self.0.status()?.context("it is still running")
    }

    /// Stops the process for as long as `work` takes, so that its watches fall behind.
    pub fn while_stopped(&self, work: impl FnOnce()) -> Result<()> {
        self.0.signal(Signal::SIGSTOP)?;
        work();
        self.0.signal(Signal::SIGCONT)
    }

    pub fn kill(&mut self) {
        self.0.kill();
    }

    pub fn terminate(&mut self) -> Result<ExitStatus> {
        self.0.ensure_running()?;
        self.0.signal(Signal::SIGTERM)?;
        self.await_exit()
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("The log of agent {}:\n{}", self.id(), self.log());
        }
    }
}
