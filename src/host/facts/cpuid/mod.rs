//! What the processor says of itself, in Node Feature Discovery's words.

mod arm64;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;
#[cfg(target_arch = "x86_64")]
mod x86_flags;

use std::{collections::BTreeSet, env::consts::ARCH, path::Path};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::files::text;

#[derive(Debug, Default)]
pub struct Processor {
    vendor: &'static str,
    family: u32,
    model: u32,
    /// Empty if there is none.
    hypervisor: String,
    avx10_version: u8,
    pub flags: BTreeSet<&'static str>,
    /// What it has of Resource Director Technology.
    pub rdt: BTreeSet<&'static str>,
    /// The memory that the firmware has set aside for SGX enclaves.
    pub sgx_epc_bytes: u64,
    /// 0 if it does not say.
    pub base_mhz: u32,
}

const UNKNOWN_VENDOR: &str = "VendorUnknown";

impl Processor {
    /// The one that runs this, by the CPUID instruction. On other architectures it is empty.
    pub fn this() -> Self {
        #[cfg(target_arch = "x86_64")]
        return x86::this();
        #[cfg(not(target_arch = "x86_64"))]
        Self::default()
    }
}

pub fn read(root: &Path) -> Result<Value> {
    let processor = match ARCH {
        "x86_64" => Processor::this(),
        "aarch64" => {
            let path = root.join("proc/cpuinfo");
            let processor = arm64::describe(&text(&path)?);
            processor.with_context(|| format!("{} describes no processor", path.display()))?
        }
        _ => bail!("it is read only on amd64 and arm64"),
    };
    Ok(json!({
        "vendor": processor.vendor,
        "family": processor.family,
        "model": processor.model,
        "hypervisor": processor.hypervisor,
        "flags": processor.flags,
        "avx10Version": processor.avx10_version,
    }))
}
