//! bootc's deployments, from the status that `nodeward-bootc.service` saves.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    files::{bounded, found},
    system::cmdline,
};
use crate::snapshot::facts::BOOTC_FOLDER;

const MOST_KIB: u64 = 256;
/// How bootc's two back ends name the deployment to boot. A pod can see no other sign of them.
const ARGUMENTS: [&str; 3] = ["ostree=", "composefs=", "composefs.digest="];

#[derive(Deserialize)]
struct Host {
    status: Status,
}

#[derive(Default, Deserialize)]
struct Status {
    booted: Option<Entry>,
    staged: Option<Entry>,
    rollback: Option<Entry>,
}

#[derive(Default, Deserialize)]
struct Entry {
    /// Absent for a deployment that is not from a container image.
    image: Option<Image>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Image {
    image: Reference,
    image_digest: String,
    version: Option<String>,
}

#[derive(Default, Deserialize)]
struct Reference {
    image: String,
}

pub fn status(root: &Path) -> Result<Value> {
    let file = Path::new(BOOTC_FOLDER).join("bootc.json");
    let path = root.join(&file);
    let status = match found(&path, bounded(root, &file, MOST_KIB))? {
        Some(bytes) => {
            // Some releases of bootc first print a line to say that they wait for a lock.
            let start = bytes.iter().position(|&byte| byte == b'{').unwrap_or(0);
            let host = serde_json::from_slice::<Host>(&bytes[start..]);
            host.with_context(|| format!("{} is not bootc's status", path.display()))?.status
        }
        None => {
            let is_sign = |word: &String| ARGUMENTS.iter().any(|start| word.starts_with(start));
            let is_bootc = cmdline(root)?.iter().any(is_sign);
            ensure!(!is_bootc, "this host boots an image, but {} is missing", path.display());
            Status::default()
        }
    };
    Ok(json!({
        // Never null, so that `host.bootc.booted.version` also has a value on a host with no bootc.
        "booted": deployment(status.booted.unwrap_or_default()),
        "staged": status.staged.map(deployment),
        "rollback": status.rollback.map(deployment),
    }))
}

fn deployment(entry: Entry) -> Value {
    let Image { image, image_digest, version } = entry.image.unwrap_or_default();
    json!({"image": image.image, "digest": image_digest, "version": version.unwrap_or_default()})
}
