//! Finds and merges kubeconfigs as kubectl does, and takes one context from them.

use std::{
    env, fs,
    path::{self, Path, PathBuf},
};

use anyhow::{Context as _, Result, anyhow, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::Uri;

use super::{
    Credentials, SeenFile,
    kubeconfig::{Cluster, Kubeconfig, Text, User, documents, find},
};
use crate::platform;

/// A cluster and a user. Its paths are those at which this process finds the files.
#[derive(Clone, Default)]
pub struct Context {
    pub(super) server: Uri,
    pub(super) cluster: Cluster,
    pub(super) user: User,
    pub(super) origin: UserOrigin,
    /// The kubeconfig, if one was named. Those that were only found are not read again.
    pub(super) seen: Option<SeenFile>,
    name: String,
    credentials: Credentials,
}

#[derive(Clone, Default)]
pub enum UserOrigin {
    /// The pod's account, or no user at all.
    #[default]
    Unnamed,
    /// The user's name, and the file that has it.
    Defined(String, PathBuf),
    /// The context names this user, but no file has it. kubectl goes on without credentials.
    Undefined(String),
}

impl Credentials {
    pub fn read(&self) -> Result<Context> {
        self.read_preferring(None)
    }

    /// `chosen` is the context that is in use. It stays so while it exists, or a person's
    /// `kubectl config use-context` would move a running agent to another cluster.
    fn read_preferring(&self, chosen: Option<&str>) -> Result<Context> {
        let seen = self.kubeconfig.clone().map(SeenFile::now);
        let paths = self.kubeconfig.clone().map_or_else(default_paths, |path| vec![path]);
        let mut files = Vec::new();
        for path in &paths {
            let documents = documents::<Kubeconfig>(path).with_context(|| unusable([path]))?;
            files.extend(documents.into_iter().map(|document| (path.as_path(), document)));
        }
        let exists = |name: &&str| files.iter().any(|(_, it)| find(&it.contexts, name).is_some());
        let chosen = chosen.filter(exists);
        let current = files.iter().find_map(|(_, file)| file.current_context.get());
        match self.context.as_deref().filter(|name| !name.is_empty()).or(chosen).or(current) {
            Some(name) => {
                Ok(Context { seen, ..self.select(&files, name).with_context(|| unusable(&paths))? })
            }
            None if self.kubeconfig.is_some() => {
                bail!("{}: it has no current-context", unusable(&paths))
            }
            None if paths.is_empty() => in_pod().context(
                "found no credentials; give --kubeconfig: $KUBECONFIG or ~/.kube has none",
            ),
            None => in_pod().context(
                "found no credentials; give --kubeconfig or --context: there is no current-context",
            ),
        }
    }

    /// Of a context, a cluster or a user that several files have, the first counts.
    fn select(&self, files: &[(&Path, Kubeconfig)], name: &str) -> Result<Context> {
        let names = files.iter().find_map(|(_, it)| find(&it.contexts, name)?.context.as_ref());
        let names = names.with_context(|| format!("it has no context {name}"))?;

        let context =
            Context { name: name.into(), credentials: self.clone(), ..Context::default() };

        let name = names.cluster.get().unwrap_or_default();
        let (file, mut cluster) = (files.iter())
            .find_map(|(file, it)| Some((file, find(&it.clusters, name)?.cluster.clone()?)))
            .with_context(|| format!("it has no cluster {name:?}"))?;
        self.locate(&mut cluster.certificate_authority, file);
        let server = cluster.server.get().context("its cluster has no server")?.parse::<Uri>().ok();
        let server = server.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let server = server.context("its server is no URL; start it with https:// or http://")?;

        let (user, origin) = match names.user.get() {
            Some(name) => self.select_user(files, name),
            None => (User::default(), UserOrigin::Unnamed),
        };
        Ok(Context { server, cluster, user, origin, ..context })
    }

    fn select_user(&self, files: &[(&Path, Kubeconfig)], name: &str) -> (User, UserOrigin) {
        let found =
            files.iter().find_map(|(file, it)| Some((file, find(&it.users, name)?.user.clone()?)));
        let Some((file, mut user)) = found else {
            return (User::default(), UserOrigin::Undefined(name.into()));
        };
        // A command with no folder in its name is looked for on PATH.
        let command = user.exec.as_mut().map(|exec| &mut exec.command);
        let command =
            command.filter(|it| it.get().is_some_and(|it| it.contains(path::is_separator)));
        let files = [&mut user.client_certificate, &mut user.client_key, &mut user.token_file];
        files.into_iter().chain(command).for_each(|path| self.locate(path, file));
        (user, UserOrigin::Defined(name.into(), file.into()))
    }

    /// A relative path starts beside its kubeconfig, and a kubelet's absolute one at the host's root.
    fn locate(&self, path: &mut Text, kubeconfig: &Path) {
        let Some(written) = path.get() else { return };
        *path = Text::of_path(&match (&self.kubelet_root, written.strip_prefix('/')) {
            (Some(root), Some(rest)) => root.join(rest.trim_start_matches('/')),
            _ => kubeconfig.with_file_name(written),
        });
    }
}

fn unusable<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
    let paths: Vec<_> = paths.into_iter().map(|path| format!(" {}", path.display())).collect();
    format!("cannot use the kubeconfig{}", paths.join(","))
}

/// kubectl passes over those that do not exist.
fn default_paths() -> Vec<PathBuf> {
    let mut paths: Vec<_> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => Vec::from_iter(platform::home().map(|home| home.join(".kube").join("config"))),
    };
    paths.retain(|path| path.exists());
    paths
}

fn in_pod() -> Option<Context> {
    let config = kube::Config::incluster().ok()?;
    let certificate_authority = Text::of_path(&config.root_cert_file?);
    let token_file = Text::of_path(config.auth_info.token_file?.as_ref());
    Some(Context {
        server: config.cluster_url,
        cluster: Cluster { certificate_authority, ..Cluster::default() },
        user: User { token_file, ..User::default() },
        ..Context::default()
    })
}

impl Context {
    pub fn url(&self) -> String {
        super::without_password(&self.server)
    }

    /// The same context, as its kubeconfig has it now.
    pub(super) fn refreshed(&self) -> Result<Self> {
        match self.seen.as_ref().is_some_and(SeenFile::has_changed) {
            true => self.credentials.read_preferring(Some(&self.name)),
            false => Ok(self.clone()),
        }
    }

    /// Whether logging in runs a program or asks a provider, which must not be tried too often.
    pub fn has_costly_login(&self) -> bool {
        self.user.exec.is_some() || self.user.auth_provider.is_some()
    }

    /// The files that it refers to, which are rotated while the agent runs.
    pub(super) fn files(&self) -> impl Iterator<Item = PathBuf> {
        let User { client_certificate, client_key, token_file, .. } = &self.user;
        let paths =
            [&self.cluster.certificate_authority, client_certificate, client_key, token_file];
        paths.into_iter().filter_map(Text::owned)
    }

    /// The cluster's certificate authority. It is PEM, as are the certificate and the key.
    pub(super) fn authority(&self) -> Result<Option<Vec<u8>>> {
        let Cluster { certificate_authority: file, certificate_authority_data: data, .. } =
            &self.cluster;
        embedded_or_file("certificate-authority", data.get(), file.get())
    }

    pub(super) fn certificate(&self) -> Result<Option<Vec<u8>>> {
        let User { client_certificate: file, client_certificate_data: data, .. } = &self.user;
        embedded_or_file("client-certificate", data.get(), file.get())
    }

    pub(super) fn key(&self) -> Result<Option<Vec<u8>>> {
        embedded_or_file("client-key", self.user.client_key_data.get(), self.user.client_key.get())
    }
}

/// The content of `FIELD-data`, or else of the file that `FIELD` names.
pub fn embedded_or_file(
    field: &str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<u8>>> {
    Ok(Some(match (data, file) {
        // `base64` wraps its lines, and kubectl takes that.
        (Some(data), _) => (BASE64_STANDARD.decode(data.split_whitespace().collect::<String>()))
            .map_err(|_| anyhow!("{field}-data is not base64"))?,
        (None, Some(file)) => fs::read(file).with_context(|| format!("cannot read {file}"))?,
        (None, None) => return Ok(None),
    }))
}
