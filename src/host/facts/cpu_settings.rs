//! How the firmware and the kernel have set the processors up.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;
use nix::errno::Errno;
use serde_json::{Value, json};

use super::{
    cpuid::Processor,
    files::{attribute, ensure_visible, entries, is_errno, name, number_attribute},
    read_errors::ReadErrors,
};

const SYSTEM: &str = "sys/devices/system/cpu";

fn threads(root: &Path) -> Result<Vec<PathBuf>> {
    entries(&root.join("sys/bus/cpu/devices"), &root.join("sys/bus"))
}

pub fn topology(root: &Path) -> Result<Value> {
    let (mut sockets, mut multithreading, mut offline) = (BTreeSet::new(), false, 0);
    for thread in threads(root)? {
        let read = |file| attribute(&thread.join("topology").join(file));
        match read("thread_siblings_list")?.zip(read("physical_package_id")?) {
            Some((siblings, socket)) => {
                multithreading |= siblings.contains([',', '-']);
                sockets.insert(socket);
            }
            None => offline += 1,
        }
    }
    Ok(
        json!({"multithreading": multithreading, "sockets": sockets.len(), "offlineThreads": offline}),
    )
}

pub fn power(root: &Path, processor: &Processor, errors: &mut ReadErrors) -> Result<Value> {
    ensure_visible(&root.join("sys/class"))?;
    let folder = root.join(SYSTEM).join("intel_pstate");
    let status = attribute(&folder.join("status"))?.filter(|status| status != "off");
    // The driver refuses to say while it is off.
    let no_turbo = status.as_ref().map_or(Ok(None), |_| attribute(&folder.join("no_turbo")));
    let governor = if status.as_deref() == Some("active") { governor(root) } else { Ok(None) };
    let fields = json!({
        "cstates": errors.optional("cstates", cstates(root)),
        "pstate": errors.optional("pstate", Ok(status)),
        "turbo": errors.optional("turbo", no_turbo.map(|it| it.map(|text| text == "0"))),
        "governor": errors.optional("governor", governor),
        "sstBaseFrequency": errors.field(has_raised_base_frequency(root, processor)),
    });
    Ok(errors.with_absent(fields))
}

/// Whether C-states are on. Only Intel's idle driver tells.
fn cstates(root: &Path) -> Result<Option<bool>> {
    let driver = attribute(&root.join(SYSTEM).join("cpuidle/current_driver"))?;
    if driver.as_deref() != Some("intel_idle") {
        return Ok(None);
    }
    let deepest = root.join("sys/module/intel_idle/parameters/max_cstate");
    Ok(number_attribute::<i64>(&deepest)?.map(|state| state > 0))
}

/// The frequency governor, if all CPUs have the same.
fn governor(root: &Path) -> Result<Option<String>> {
    let mut governors = BTreeSet::new();
    let policies = entries(&root.join(SYSTEM).join("cpufreq"), &root.join(SYSTEM))?;
    for policy in policies.iter().filter(|path| name(path).starts_with("policy")) {
        if unless_offline(attribute(&policy.join("affected_cpus")))?
            .is_some_and(|it| !it.is_empty())
        {
            governors.extend(attribute(&policy.join("scaling_governor"))?);
        }
    }
    Ok(governors.pop_first().filter(|_| governors.is_empty()))
}

/// Intel's Speed Select gives some cores more than the base frequency that the processor names.
fn has_raised_base_frequency(root: &Path, processor: &Processor) -> Result<bool> {
    if processor.base_mhz == 0 {
        return Ok(false);
    }
    for thread in threads(root)? {
        let khz = unless_offline(number_attribute::<u32>(&thread.join("cpufreq/base_frequency")))?;
        if khz.is_some_and(|khz| khz / 1000 > processor.base_mhz) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The files of a frequency policy are busy while all of its CPUs are offline.
fn unless_offline<T>(result: Result<Option<T>>) -> Result<Option<T>> {
    result.or_else(|error| if is_errno(&error, Errno::EBUSY) { Ok(None) } else { Err(error) })
}

pub fn security(root: &Path, processor: &Processor, errors: &mut ReadErrors) -> Result<Value> {
    ensure_visible(&root.join("sys/class"))?;
    let switch = |path| -> Result<bool> {
        let value = attribute(&root.join("sys/module").join(path))?;
        Ok(value.is_some_and(|value| value.starts_with(['Y', '1'])))
    };
    let (tdx, sev) = (switch("kvm_intel/parameters/tdx")?, switch("kvm_amd/parameters/sev")?);
    let sev_es = switch("kvm_amd/parameters/sev_es")?;
    let count = |is_on, resource| if is_on { capacity(root, resource) } else { Ok(None) };
    let fields = json!({
        "sgxEpcBytes": processor.sgx_epc_bytes,
        "tdxGuest": processor.flags.contains("TDX_GUEST"),
        "tdx": tdx,
        "tdxKeys": errors.optional("tdxKeys", count(tdx, "tdx")),
        "sev": sev,
        "sevAsids": errors.optional("sevAsids", count(sev, "sev")),
        "sevEs": sev_es,
        "sevEsAsids": errors.optional("sevEsAsids", count(sev_es, "sev_es")),
        "sevSnp": switch("kvm_amd/parameters/sev_snp")?,
    });
    Ok(errors.with_absent(fields))
}

/// From the `misc` controller, of cgroup v2 or else of v1.
fn capacity(root: &Path, resource: &str) -> Result<Option<u64>> {
    let file = match attribute(&root.join("sys/fs/cgroup/misc.capacity"))? {
        None => attribute(&root.join("sys/fs/cgroup/misc/misc.capacity"))?,
        file => file,
    };
    let mut rows = file.iter().flat_map(|file| file.lines()).filter_map(|it| it.split_once(' '));
    Ok(rows.find(|(name, _)| *name == resource).and_then(|(_, count)| count.parse().ok()))
}

/// Resource Director Technology, which shares out the cache and the memory's bandwidth.
pub fn rdt(root: &Path, processor: &Processor, errors: &mut ReadErrors) -> Result<Value> {
    ensure_visible(&root.join("sys/class"))?;
    let classes = match processor.rdt.contains("RDTL3CA") {
        true => number_attribute::<u32>(&root.join("sys/fs/resctrl/info/L3/num_closids")),
        false => Ok(None),
    };
    // The default group takes one.
    let free = classes.map(|classes| classes.map(|all| all.saturating_sub(1)));
    let fields = json!({"flags": processor.rdt, "l3Classes": errors.optional("l3Classes", free)});
    Ok(errors.with_absent(fields))
}
