//! The Dockerfile's images, built with buildah: see `scripts/build-images`.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Mutex,
};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{
    assets,
    command::run,
    isolation::{confined, is_inside, require},
};

pub struct Images(PathBuf);

impl Images {
    /// Builds `agent` as `localhost/nodeward:TAG`, `wiping` as `TAG-wiping`, and `pause` as
    /// `localhost/pause:1`, once in a run. Call it before [`crate::isolated`]: it downloads.
    ///
    /// A `prebuilt` binary takes the place of the Dockerfile's release build.
    pub fn build(source: &Path, tag: &str, prebuilt: Option<&Path>) -> Result<Self> {
        static BUILT: Mutex<bool> = Mutex::new(false);
        let folder = assets::cache()?.join("images");
        let mut built = BUILT.lock().unwrap();
        if !*built && !is_inside() {
            require(&["buildah", "mmdebstrap", "setpriv", "unshare"])?;
            fs::create_dir_all(&folder)?;
            let lock = File::create(folder.join("lock"))?;
            lock.lock()?;
            let mut command = confined("build-images");
            run(command.arg(source).arg(&folder).arg(tag).args(prebuilt))?;
            *built = true;
        }
        Ok(Self(folder))
    }

    /// An OCI archive.
    pub fn archive(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.tar"))
    }

    /// The OCI image configuration.
    pub fn configuration(&self, name: &str) -> Result<Value> {
        Ok(self.inspection(name)?["OCIv1"].take())
    }

    /// The layers' size as they are in buildah's storage: uncompressed.
    pub fn bytes(&self, name: &str) -> Result<u64> {
        let manifest = self.inspection(name)?["Manifest"].take();
        let manifest: Value = serde_json::from_str(manifest.as_str().context("no manifest")?)?;
        let layers = manifest["layers"].as_array().context("no layers")?;
        layers.iter().map(|layer| layer["size"].as_u64().context("no size")).sum()
    }

    fn inspection(&self, name: &str) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.0.join(format!("{name}.json")))?)?)
    }
}
