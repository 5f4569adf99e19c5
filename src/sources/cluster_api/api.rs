//! The few fields that are read of Cluster API's objects. They are alike in v1beta2 and v1beta1.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;

use crate::{
    model::{Effect, syntax::is_dns_name},
    snapshot::{Query, Resource, Sought, Target, Watched},
};

const fn resource(kind: &'static str, plural: &'static str) -> Resource {
    Resource { group: "cluster.x-k8s.io", versions: &["v1beta2", "v1beta1"], kind, plural }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    pub owner_references: Vec<OwnerReference>,
}

#[derive(Deserialize)]
pub struct Machine {
    pub metadata: Metadata,
    pub spec: MachineSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MachineSpec {
    #[serde(default, rename = "providerID")]
    provider_id: String,
    pub infrastructure_ref: Reference,
    #[serde(default)]
    pub taints: Vec<Taint>,
}

#[derive(Deserialize)]
pub struct Taint {
    pub key: String,
    #[serde(default)]
    pub value: String,
    pub effect: Effect,
    pub propagation: Propagation,
}

#[derive(Deserialize)]
pub enum Propagation {
    Always,
    OnInitialization,
}

impl Watched for Machine {
    const RESOURCE: Resource = resource("Machine", "machines");
}

impl Sought for Machine {
    fn ids(&self) -> Vec<&str> {
        vec![&self.spec.provider_id]
    }
}

#[derive(Deserialize)]
pub struct Pool {
    pub metadata: Metadata,
    pub spec: PoolSpec,
}

#[derive(Deserialize)]
pub struct PoolSpec {
    #[serde(default, rename = "providerIDList")]
    provider_ids: Vec<String>,
    pub template: Template,
}

#[derive(Deserialize)]
pub struct Template {
    #[serde(default)]
    pub metadata: Metadata,
    pub spec: MachineSpec,
}

impl Watched for Pool {
    const RESOURCE: Resource = resource("MachinePool", "machinepools");
}

impl Sought for Pool {
    fn ids(&self) -> Vec<&str> {
        self.spec.provider_ids.iter().map(String::as_str).collect()
    }
}

/// All that a search reads of each Machine or pool, so that a faulty one is still found.
#[derive(Deserialize)]
pub struct Candidate {
    spec: ProviderIds,
}

#[derive(Deserialize)]
struct ProviderIds {
    #[serde(rename = "providerID")]
    one: Option<String>,
    #[serde(default, rename = "providerIDList")]
    many: Vec<String>,
}

impl Sought for Candidate {
    fn ids(&self) -> Vec<&str> {
        self.spec.one.iter().chain(&self.spec.many).map(String::as_str).collect()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub spec: ClusterSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ClusterSpec {
    pub paused: bool,
}

impl Watched for Cluster {
    const RESOURCE: Resource = resource("Cluster", "clusters");
}

/// A provider's own object for a Machine or a pool.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Infrastructure {
    pub status: InfrastructureStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InfrastructureStatus {
    pub interruptible: bool,
    /// Set on a pool that has Machines.
    pub infrastructure_machine_kind: String,
}

/// The query for the infrastructure object that is referred to.
#[derive(Deserialize)]
#[serde(try_from = "WireReference")]
pub struct Reference(pub Query);

/// v1beta2 has the group, and v1beta1 the group with a version.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireReference {
    api_group: String,
    api_version: String,
    kind: String,
    name: String,
}

impl TryFrom<WireReference> for Reference {
    type Error = &'static str;

    fn try_from(wire: WireReference) -> Result<Self, Self::Error> {
        let WireReference { api_group, api_version, kind, name } = wire;
        let (group, version) = match api_version.split_once('/') {
            Some((group, version)) => (group.to_owned(), Some(version.to_owned())),
            None => (api_group, None),
        };
        if !is_dns_name(&group) || !is_dns_name(&name) || kind.is_empty() {
            return Err("it needs a valid group, kind and name");
        }
        let target = Target::Referenced { group, version, kind };
        Ok(Self(Query::of::<Infrastructure>(target).named(&name)))
    }
}
