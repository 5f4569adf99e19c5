//! How the memory is arranged: NUMA nodes, huge pages, swap and persistent memory.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    files::{attribute, ensure_visible, entries, name, number},
    read_errors::ReadErrors,
};
use crate::snapshot::facts::ABSENT;

pub fn numa_nodes(root: &Path) -> Result<Value> {
    Ok(entries(&root.join("sys/bus/node/devices"), &root.join("sys/bus"))?.len().into())
}

pub fn huge_pages(root: &Path, errors: &mut ReadErrors) -> Result<Value> {
    let size = |pool: &Path| {
        let name = name(pool);
        name.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse::<u64>().ok()?.checked_mul(1024)
    };
    let mut pools = entries(&root.join("sys/kernel/mm/hugepages"), &root.join("sys/class"))?;
    pools.sort_by_key(|pool| size(pool));
    Ok(errors.each_device(pools, |pool, errors| {
        Some(json!({
            "sizeBytes": size(pool)?,
            "count": errors.field(number::<u64>(&pool.join("nr_hugepages"))),
        }))
    }))
}

pub fn swap(root: &Path) -> Result<Value> {
    ensure_visible(&root.join("proc/sys"))?;
    // Its first line is a heading. A kernel without support for swap has no such file.
    let enabled = attribute(&root.join("proc/swaps"))?.map(|file| file.lines().count() > 1);
    let absent = Vec::from_iter(enabled.is_none().then_some("enabled"));
    Ok(json!({"enabled": enabled.unwrap_or(false), ABSENT: absent}))
}

/// All that is on their bus: modules, regions, namespaces and the devices made of those.
pub fn nvdimms(root: &Path, errors: &mut ReadErrors) -> Result<Value> {
    let devices = entries(&root.join("sys/bus/nd/devices"), &root.join("sys/bus"))?;
    Ok(errors.each_device(devices, |device, errors| {
        let fields = json!({
            "name": name(device),
            "type": errors.optional("type", attribute(&device.join("devtype"))),
            "mode": errors.optional("mode", attribute(&device.join("mode"))),
        });
        Some(errors.with_absent(fields))
    }))
}
