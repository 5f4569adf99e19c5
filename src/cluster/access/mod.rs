//! From a kubeconfig, or a pod's account, to a client. It takes what kubectl takes.
//!
//! [`context`] finds the server and the user, [`user`] turns the user into a token or a
//! certificate, and [`transport`] connects. No error in here quotes a credential.

mod cause;
mod context;
mod exec_plugin;
mod gcp;
mod kubeconfig;
mod kubelet;
mod oidc;
mod proxy;
mod rewrite;
mod tls;
mod transport;
mod trust;
mod user;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow};
use jiff::Timestamp;

pub use self::{cause::cause, context::Context, transport::anonymous};
use self::{proxy::Proxy, user::Login};
use crate::platform::FileVersion;

#[derive(Clone, Default)]
pub struct Credentials {
    /// Without one, they are found as kubectl finds them, then in the pod.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// For the kubelet's kubeconfig: where the absolute paths in it start.
    pub kubelet_root: Option<PathBuf>,
}

/// A client with the credentials as they were at one moment. Later ones need a new client.
pub(super) struct Session {
    pub client: kube::Client,
    context: Context,
    files: Vec<SeenFile>,
    expiry: Option<Timestamp>,
    is_from_plugin: bool,
}

/// A file as it was just before it was read, so that a change during the reading is not missed.
#[derive(Clone)]
struct SeenFile(PathBuf, Option<FileVersion>);

impl SeenFile {
    /// A link counts as what it leads to. A pipe can be read only once, so it never changes.
    fn now(path: PathBuf) -> Self {
        let file = fs::metadata(&path).ok().filter(fs::Metadata::is_file);
        Self(path, file.map(FileVersion::from))
    }

    fn has_changed(&self) -> bool {
        Self::now(self.0.clone()).1 != self.1
    }
}

impl Credentials {
    pub fn file(path: &Path) -> Self {
        Self { kubeconfig: Some(path.to_owned()), ..Self::default() }
    }
}

impl Session {
    #[cfg(test)]
    pub fn of(client: kube::Client) -> Self {
        let context = Context::default();
        Self { client, context, files: Vec::new(), expiry: None, is_from_plugin: false }
    }

    pub async fn new(context: Context) -> Result<Self> {
        let url = context.url();
        let session = Self::log_in(context).await;
        session.map_err(|error| anyhow!("cannot set up a client for {url}: {error:#}"))
    }

    async fn log_in(context: Context) -> Result<Self> {
        let files =
            context.seen.iter().cloned().chain(context.files().map(SeenFile::now)).collect();
        let proxy = Proxy::choose(&context.server, context.cluster.proxy_url.get())?;
        let Login { authorization, impersonation, certificate, expiry, is_from_plugin } =
            context.log_in().await?;
        let mut config = kube::Config::new(context.server.clone());
        config.auth_info = impersonation;
        config.headers.extend(authorization.map(|value| (http::header::AUTHORIZATION, value)));
        config.root_cert = context.authority()?.as_deref().map(tls::authority).transpose()?;
        config.accept_invalid_certs = context.cluster.insecure_skip_tls_verify == Some(true);
        config.tls_server_name = context.cluster.tls_server_name.owned();
        let client = transport::client(config, certificate.as_ref(), proxy)?;
        Ok(Self { client, context, files, expiry, is_from_plugin })
    }

    pub fn is_outdated(&self) -> bool {
        self.has_expired() || self.files.iter().any(SeenFile::has_changed)
    }

    fn has_expired(&self) -> bool {
        self.expiry.is_some_and(|expiry| expiry <= Timestamp::now())
    }

    /// A file that is half written leaves the old credentials in use, unless they have expired.
    pub async fn renew(&mut self) -> Result<()> {
        match async { Self::new(self.context.refreshed()?).await }.await {
            Ok(new) => *self = new,
            Err(error) if self.has_expired() => return Err(error),
            Err(_) => {}
        }
        Ok(())
    }

    /// The server answered 401. A plugin may have a better credential by now.
    pub fn note_refusal(&mut self) {
        if self.is_from_plugin {
            self.expiry = Some(Timestamp::MIN);
        }
    }
}

fn without_password(url: &http::Uri) -> String {
    let text = url.to_string();
    match url.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
        Some((user, _)) => text.replacen(&format!("{user}@"), "", 1),
        None => text,
    }
}
