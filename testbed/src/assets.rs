//! Finds the real programs that the testbed runs, or installs them once.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::command::run;

const KUBERNETES: &str = "1.34.3";
const ETCD: &str = "3.4.16";
pub const HELM_3: &str = "3.19.0";
pub const HELM_4: &str = "4.2.0";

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
            .or_else(|_| Self::within(&control_plane()?.join("bin")))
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

fn control_plane() -> Result<PathBuf> {
    let packages = [
        format!("kubernetes-server={KUBERNETES}"),
        format!("kubernetes-client={KUBERNETES}"),
        format!("etcd={ETCD}"),
    ];
    conda(&format!("kubernetes-{KUBERNETES}-etcd-{ETCD}"), &packages).context(
        "etcd, kube-apiserver and kubectl are needed. Put them on PATH, or in a folder that \
         KUBEBUILDER_ASSETS names",
    )
}

/// Another of Kubernetes' server programs.
pub fn server(name: &str) -> Result<PathBuf> {
    on_path_or(name, control_plane)
}

pub fn kubelet() -> Result<PathBuf> {
    let package = format!("kubernetes-node={KUBERNETES}");
    on_path_or("kubelet", || conda(&format!("kubelet-{KUBERNETES}"), &[package]))
}

pub fn helm() -> Result<PathBuf> {
    on_path_or("helm", || conda_helm(HELM_4))
}

/// A Helm of the same major version as this one.
pub fn helm_like(version: &str) -> Result<PathBuf> {
    let major = version.split('.').next().unwrap_or(version);
    if let Ok(path) = which::which("helm") {
        let found = Command::new(&path).args(["version", "--short"]).output()?.stdout;
        if found.starts_with(format!("v{major}.").as_bytes()) {
            return Ok(path);
        }
    }
    let prefix = conda_helm(version).with_context(|| format!("Helm {major} is needed"))?;
    Ok(prefix.join("bin/helm"))
}

fn conda_helm(version: &str) -> Result<PathBuf> {
    conda(&format!("helm-{version}"), &[format!("kubernetes-helm={version}")])
}

/// `prometheus` or `promtool`. conda-forge has only the first.
pub fn prometheus(name: &str) -> Result<PathBuf> {
    // Since Debian 13, promtool is a package of its own.
    let fetch = ["download", "?or(?exact-name(prometheus),?exact-name(promtool))"];
    on_path_or(name, || Ok(debian("prometheus", &fetch)?.join("usr")))
}

fn on_path_or(name: &str, prefix: impl FnOnce() -> Result<PathBuf>) -> Result<PathBuf> {
    which::which(name).or_else(|_| {
        let prefix = prefix().with_context(|| format!("{name} is needed. Put it on PATH"))?;
        Ok(prefix.join("bin").join(name))
    })
}

/// The cache's folder `name`, with these packages of conda-forge.
fn conda(name: &str, packages: &[String]) -> Result<PathBuf> {
    cached(name, |prefix| {
        let installer =
            ["micromamba", "mamba", "conda"].iter().find_map(|name| which::which(name).ok());
        let installer = installer.context("or install micromamba, mamba or conda, to fetch it")?;
        eprintln!("Installing {} from conda-forge into {}", packages.join(", "), prefix.display());
        run(Command::new(installer)
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(prefix)
            .args(packages))
    })
}

/// Prometheus' node exporter. It comes from Debian, because conda-forge has none.
pub fn node_exporter() -> Result<PathBuf> {
    const PACKAGE: &str = "prometheus-node-exporter";
    if let Some(path) = ["node_exporter", PACKAGE].iter().find_map(|name| which::which(name).ok()) {
        return Ok(path);
    }
    let folder = debian(PACKAGE, &["download", PACKAGE])
        .context("node_exporter is needed, and apt-get could not fetch it. Put it on PATH")?;
    Ok(folder.join("usr/bin").join(PACKAGE))
}

/// Lua 5.1, which is the language of Argo CD's health checks.
pub fn lua() -> Result<PathBuf> {
    on_path_or("lua5.1", || Ok(debian("lua5.1", &["download", "lua5.1"])?.join("usr")))
}

/// The variables, `PATH` first, with which the programs that format and wipe disks are found.
pub fn disk_tools() -> Result<Vec<(&'static str, String)>> {
    let path = format!("{}:/usr/sbin:/sbin", env::var("PATH")?);
    let tools = [("lvm", "lvm2"), ("sfdisk", "fdisk"), ("mkfs.ext4", "e2fsprogs")].into_iter();
    let missing = tools.filter(|(tool, _)| which::which_in(tool, Some(&path), "/").is_err());
    let packages: Vec<_> = missing.map(|(_, package)| package).collect();
    if packages.is_empty() {
        return Ok(vec![("PATH", path)]);
    }
    let fetch = ["install", "--download-only", "--no-install-recommends", "--yes"];
    let folder = debian(&packages.join("-"), &[&fetch, &*packages].concat())
        .context("lvm, sfdisk and mkfs.ext4 are needed, and apt-get could not fetch them")?;
    let (folder, system) = (folder.display(), format!("{}-linux-gnu", env::consts::ARCH));
    Ok(vec![
        ("PATH", format!("{path}:{folder}/usr/sbin:{folder}/sbin")),
        ("LD_LIBRARY_PATH", format!("{folder}/usr/lib/{system}:{folder}/lib/{system}")),
    ])
}

/// The cache's folder `name`, with the packages that `apt-get` downloads for `fetch`. They are
/// only unpacked, which changes nothing on the machine and starts no service.
fn debian(name: &str, fetch: &[&str]) -> Result<PathBuf> {
    cached(name, |folder| {
        let work = folder.join("apt");
        fs::create_dir_all(work.join("partial"))?;
        let own = ["Dir::State::Lists", "Dir::Cache", "Dir::Cache::Archives"];
        let options = own.map(|name| format!("--option={name}={}", work.display()));
        for action in [&["update"], fetch] {
            let mut apt = Command::new("apt-get");
            run(apt
                .current_dir(&work)
                .arg("--option=Debug::NoLocking=1")
                .args(&options)
                .args(action))?;
        }
        for package in crate::files(&work)? {
            if package.extension().is_some_and(|end| end == "deb") {
                run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(folder))?;
            }
        }
        Ok(fs::remove_dir_all(work)?)
    })
}

pub fn cache() -> Result<PathBuf> {
    let cache =
        env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let cache = cache.or_else(|| Some(env::home_dir()?.join(".cache")));
    let cache = cache.context("set HOME or XDG_CACHE_HOME")?.join("nodeward");
    fs::create_dir_all(&cache).with_context(|| format!("cannot create {}", cache.display()))?;
    Ok(cache)
}

/// The cache's folder `name`, which `install` makes the first time.
pub fn cached(name: &str, install: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let cache = cache()?;
    let folder = cache.join(name);
    let done = folder.join("complete");
    // This comes before the lock, so that one long installation does not hold up every test.
    if done.exists() {
        return Ok(folder);
    }
    // Tests start side by side, and only one may install.
    let lock = File::create(cache.join("lock"))?;
    lock.lock()?;
    if !done.exists() {
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        install(&folder)?;
        File::create(done)?;
    }
    Ok(folder)
}
