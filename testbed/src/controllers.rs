//! The rest of a control plane: what it takes to run the chart's pods and to delete a namespace.

use anyhow::Result;

use crate::{ControlPlane, assets, sandbox::Process};

/// Not the node controllers, so that the agents are the only ones to change a taint.
const CONTROLLERS: &str = "daemonset,deployment,garbagecollector,namespace,replicaset,\
    resourcequota,root-ca-cert-publisher,serviceaccount,validatingadmissionpolicy-status-controller";

pub struct Controllers {
    _processes: [Process; 2],
}

impl ControlPlane {
    /// Starts kube-controller-manager and kube-scheduler.
    pub fn controllers(&self) -> Result<Controllers> {
        let start = |name, flags: &[String]| {
            let mut command = self.sandbox.command(assets::server(name)?);
            command.args(["--leader-elect=false", "--secure-port=0"]).args(flags);
            self.sandbox.spawn(name, command.arg("--kubeconfig").arg(&self.kubeconfig))
        };
        let flags = [
            format!("--controllers={CONTROLLERS}"),
            format!("--root-ca-file={}", self.certificate().display()),
        ];
        let manager = start("kube-controller-manager", &flags)?;
        Ok(Controllers { _processes: [manager, start("kube-scheduler", &[])?] })
    }
}
