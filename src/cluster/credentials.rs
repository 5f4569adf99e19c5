//! Where the credentials are, and a client made from them. No error in here quotes one.

use std::{
    error::Error,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use http::{HeaderValue, header::USER_AGENT};
use kube::{
    client::AuthError,
    config::{KubeConfigOptions, Kubeconfig, KubeconfigError},
};
use secrecy::ExposeSecret;

#[derive(Clone, Default)]
pub struct Credentials {
    /// Without one, they are found as kubectl finds them, then in the pod.
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// For the kubelet's kubeconfig: where the absolute paths in it start.
    pub kubelet_root: Option<PathBuf>,
}

/// kube reads a client certificate once and a token once a minute, so a rotated one needs a new client.
#[derive(Clone)]
pub(super) struct Loaded {
    pub client: kube::Client,
    pub url: String,
    stamps: Vec<(PathBuf, Stamp)>,
}

/// Inode, size and time of change. A link counts as what it leads to.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    fs::metadata(path).ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

impl Loaded {
    #[cfg(test)]
    pub fn of(client: kube::Client) -> Self {
        Self { client, url: String::new(), stamps: Vec::new() }
    }

    pub fn is_outdated(&self) -> bool {
        self.stamps.iter().any(|(path, then)| stamp(path) != *then)
    }
}

impl Credentials {
    pub fn file(path: &Path) -> Self {
        Self { kubeconfig: Some(path.to_owned()), ..Self::default() }
    }

    pub(super) async fn load(&self) -> Result<Loaded> {
        // Each stamp comes before its read, so that a change in between is not missed.
        let stamped = |path: PathBuf| (path.clone(), stamp(&path));
        let mut stamps = Vec::from_iter(self.kubeconfig.clone().map(stamped));
        let mut config = self.config().await?;
        let user = &config.auth_info;
        let files =
            [&user.client_certificate, &user.client_key, &user.token_file].into_iter().flatten();
        stamps.extend(files.map(PathBuf::from).map(stamped));

        // kube would panic on one with a line break, which `token: |` gives it.
        if let Some(token) = &mut config.auth_info.token {
            *token = token.expose_secret().trim().into();
            ensure!(HeaderValue::from_str(token.expose_secret()).is_ok(), "the token is not valid");
        }
        // The built-in retry can spend minutes on a patch that is long out of date.
        config.default_retry = false;
        let agent = concat!("nodeward/", env!("CARGO_PKG_VERSION"));
        config.headers.push((USER_AGENT, HeaderValue::from_static(agent)));
        let url = without_password(&config.cluster_url);
        let client = super::transport::client(config)
            .map_err(|error| anyhow!("cannot set up a client for {url}: {}", cause(&*error)))?;
        Ok(Loaded { client, url, stamps })
    }

    pub(super) async fn config(&self) -> Result<kube::Config> {
        let options = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let Some(path) = &self.kubeconfig else {
            return match kube::Config::from_kubeconfig(&options).await {
                Ok(config) => Ok(config),
                Err(error) if self.context.is_some() => {
                    Err(anyhow!("cannot use the kubeconfig: {}", describe(&error)))
                }
                Err(error) => kube::Config::incluster().map_err(|_| {
                    anyhow!("found no credentials; give --kubeconfig: {}", describe(&error))
                }),
            };
        };
        let read = async {
            let mut kubeconfig = Kubeconfig::read_from(path)?;
            if let Some(root) = &self.kubelet_root {
                move_under(root, &mut kubeconfig);
            }
            kube::Config::from_custom_kubeconfig(kubeconfig, &options).await
        };
        read.await.map_err(|error| {
            anyhow!("cannot use the kubeconfig {}: {}", path.display(), describe(&error))
        })
    }
}

fn move_under(root: &Path, kubeconfig: &mut Kubeconfig) {
    let clusters = kubeconfig.clusters.iter_mut().filter_map(|named| named.cluster.as_mut());
    let users = kubeconfig.auth_infos.iter_mut().filter_map(|named| named.auth_info.as_mut());
    let paths = (clusters.map(|cluster| &mut cluster.certificate_authority))
        .chain(users.flat_map(|user| [&mut user.client_certificate, &mut user.client_key]));
    // kube has already put a relative path beside the file.
    for path in paths.flatten().filter(|path| !Path::new(path).starts_with(root)) {
        *path = root.join(path.trim_start_matches('/')).display().to_string();
    }
}

fn without_password(url: &http::Uri) -> String {
    let text = url.to_string();
    match url.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
        Some((user, _)) => text.replacen(&format!("{user}@"), "", 1),
        None => text,
    }
}

/// The parser's own message shows the lines around the place.
fn describe(error: &KubeconfigError) -> String {
    let KubeconfigError::Parse(error) = error else { return error.to_string() };
    let line = error.location().map(|place| format!(" at line {}", place.line()));
    format!("it is not valid{}", line.unwrap_or_default())
}

/// The innermost error. The outer ones only say which layer of the client passed it on.
pub(super) fn cause(error: &(dyn Error + 'static)) -> String {
    let mut last = error;
    for error in std::iter::successors(Some(error), |&error| error.source()) {
        // It quotes the line, which may be a whole private key.
        if error.is::<rustls_pki_types::pem::Error>() {
            return "the certificate or its key is not valid PEM".into();
        }
        // These quote a plugin's variables and output, or a proxy's password.
        match (error.downcast_ref(), error.downcast_ref()) {
            (Some(AuthError::AuthExecRun { out, .. }), _) => {
                return format!("the credential plugin ended with {}", out.status);
            }
            (Some(AuthError::AuthExecParse(_)), _) => {
                return "the credential plugin's output is not valid".into();
            }
            (
                _,
                Some(
                    kube::Error::ProxyProtocolUnsupported { proxy_url }
                    | kube::Error::ProxyProtocolDisabled { proxy_url, .. },
                ),
            ) => return format!("the proxy {} is not HTTP", without_password(proxy_url)),
            _ => last = error,
        }
    }
    last.to_string()
}
