//! Saves an auth-provider's new settings in a person's kubeconfig, without risking the rest of it.

use std::{
    fs::File,
    io::Write,
    path::{self, Path},
};

use anyhow::{Context, Result};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::kubeconfig::documents;

/// The whole new text, first written to kubectl's lock file. That keeps kubectl from writing
/// meanwhile, and shows that the disk has room. Dropping it changes nothing.
pub struct Rewrite {
    kubeconfig: File,
    lock: NamedTempFile,
    text: String,
}

impl Rewrite {
    /// `settings` are those of `user`'s provider. One with no value stays as it is.
    pub fn prepare(path: &Path, user: &str, settings: &[(&str, Option<&str>)]) -> Result<Self> {
        let path = path::absolute(path)?;
        let kubeconfig = File::options().write(true).open(&path)?;
        let (folder, name) = path.parent().zip(path.file_name()).context("it is no file")?;
        let mut lock = (tempfile::Builder::new().prefix(name).rand_bytes(0).suffix(".lock"))
            .tempfile_in(folder)
            .context("cannot make its lock file")?;

        let mut documents = documents::<Value>(&path)?;
        let users = documents.iter_mut().filter_map(|it| it.get_mut("users")?.as_array_mut());
        let named = users.flatten().find(|named| named["name"] == user);
        let config = named.and_then(|it| it.pointer_mut("/user/auth-provider/config"));
        let given = settings.iter().filter_map(|&(name, value)| Some((name.into(), value?.into())));
        config.and_then(Value::as_object_mut).context("its user has changed")?.extend(given);

        let text = serde_saphyr::to_string_multiple(&documents)?;
        lock.write_all(text.as_bytes())?;
        lock.as_file().sync_all()?;
        Ok(Self { kubeconfig, lock, text })
    }

    /// It writes in place, because a rename would lose the file's owner and the links to it.
    pub fn finish(mut self) -> Result<()> {
        let written = (self.kubeconfig.write_all(self.text.as_bytes()))
            .and_then(|()| self.kubeconfig.set_len(self.text.len() as u64))
            .and_then(|()| self.kubeconfig.sync_all());
        self.lock.disable_cleanup(written.is_err());
        written
            .with_context(|| format!("it may be damaged; {} is whole", self.lock.path().display()))
    }
}
