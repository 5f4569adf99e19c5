//! Finds etcd, kube-apiserver and kubectl, or installs them once.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";

pub struct Assets {
    pub etcd: PathBuf,
    pub apiserver: PathBuf,
    pub kubectl: PathBuf,
}

impl Assets {
    pub fn find() -> Result<Self> {
        if let Some(folder) = env::var_os("KUBEBUILDER_ASSETS").filter(|folder| !folder.is_empty())
        {
            return Self::within(Path::new(&folder)).context("KUBEBUILDER_ASSETS is incomplete");
        }
        Self::locate(|name| Ok(which::which(name)?))
            .or_else(|_| Self::within(&install()?.join("bin")))
    }

    fn within(folder: &Path) -> Result<Self> {
        Self::locate(|name| {
            let path = folder.join(name);
            ensure!(path.is_file(), "{} does not exist", path.display());
            Ok(path)
        })
    }

    fn locate(find: impl Fn(&str) -> Result<PathBuf>) -> Result<Self> {
        Ok(Self {
            etcd: find("etcd")?,
            apiserver: find("kube-apiserver")?,
            kubectl: find("kubectl")?,
        })
    }
}

fn install() -> Result<PathBuf> {
    let cache =
        env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.context("set HOME or XDG_CACHE_HOME")?.join("nodeward");
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;

    // Tests start side by side, and only one may install.
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    let prefix = cache.join(format!("kubernetes-{KUBERNETES}-etcd-{ETCD}"));
    let done = prefix.join("complete");
    if done.exists() {
        return Ok(prefix);
    }

    let installer =
        ["micromamba", "mamba", "conda"].iter().find_map(|name| which::which(name).ok());
    let installer = installer.context(
        "etcd, kube-apiserver and kubectl are needed. Put them on PATH, or in a folder that \
         KUBEBUILDER_ASSETS names, or install micromamba, mamba or conda, which will fetch them",
    )?;
    eprintln!(
        "Installing Kubernetes {KUBERNETES} and etcd {ETCD} from conda-forge into {}",
        prefix.display()
    );
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    let output = Command::new(&installer)
        .args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ])
        .arg(&prefix)
        .args(["kubernetes-server", "kubernetes-client"].map(|name| format!("{name}={KUBERNETES}")))
        .arg(format!("etcd={ETCD}"))
        .stdin(Stdio::null())
        .output()?;
    ensure!(
        output.status.success(),
        "{} failed: {}",
        installer.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    File::create(done)?;
    Ok(prefix)
}
