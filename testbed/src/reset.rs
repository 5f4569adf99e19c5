//! Puts a control plane back to its first state.
//!
//! New objects are deleted straight from etcd, where no finalizer and no admission policy can hold
//! them. The API server learns of that through its watches, so the reset then waits until each of
//! its caches that a test could notice has caught up. Whatever it cannot vouch for is an error.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::{
    ControlPlane,
    etcd::{Key, Revision},
    until,
};

/// The built-in resources whose objects may be deleted, by their names in etcd, where Nodes are
/// `minions`. Before you add one, see whether the API server caches it, as it does webhooks.
const UNDOABLE: [&str; 21] = [
    "clusterrolebindings",
    "clusterroles",
    "configmaps",
    "controllerrevisions",
    "csinodes",
    "daemonsets",
    "deployments",
    "events",
    "flowschemas",
    "leases",
    "minions",
    "namespaces",
    "pods",
    "prioritylevelconfigurations",
    "resourcequotas",
    "rolebindings",
    "roles",
    "secrets",
    "serviceaccounts",
    "validatingadmissionpolicies",
    "validatingadmissionpolicybindings",
];
/// The API server makes one of these for each version of a CRD, and deletes it after the CRD.
const API_SERVICES: &str = "apiregistration.k8s.io";
/// The API server renews this Lease for as long as it runs.
const OWN_LEASE: &str = "leases/kube-system/apiserver-";
/// The API server is ready before it has made these.
const LATE_OBJECTS: [&str; 7] = [
    "configmaps/kube-system/extension-apiserver-authentication",
    "configmaps/kube-system/kube-apiserver-legacy-service-account-token-tracking",
    "namespaces/default",
    "namespaces/kube-node-lease",
    "namespaces/kube-public",
    "namespaces/kube-system",
    "services/specs/default/kubernetes",
];

/// What a control plane had before any test used it.
pub(crate) struct Baseline {
    objects: BTreeMap<Key, Revision>,
    api_versions: BTreeSet<String>,
    priority_levels: BTreeSet<String>,
}

impl ControlPlane {
    pub(crate) fn baseline(&self) -> Result<Baseline> {
        until("the API server has made its own objects", || {
            let objects = self.objects()?;
            let schemas = self.api.get("/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas")?;
            Ok(LATE_OBJECTS.iter().all(|&key| objects.contains_key(&Key(key.into())))
                && items(&schemas["items"]).all(|it| it["status"]["conditions"].is_array()))
        })?;
        Ok(Baseline {
            objects: self.objects()?,
            api_versions: self.discovered_versions()?,
            priority_levels: self.requests_by_priority_level()?.into_keys().collect(),
        })
    }

    /// The last test's processes must have been killed. After an error, use it no more.
    pub(crate) fn reset(&self, baseline: &Baseline) -> Result<()> {
        // A request can take effect after its sender has died. The one that remains is this one.
        until("the last test's requests have ended", || {
            Ok(self.requests_by_priority_level()?.values().sum::<u64>() <= 1)
        })?;
        let added = self.added_since(baseline)?;
        self.ensure_undoable(&added)?;
        let versions = self.discovered_versions()?;
        self.delete_from_etcd(&added)?;

        self.await_authorization()?;
        if added.iter().any(|key| key.resource().starts_with("validatingadmission"))
            || self.has_deleted_admission()?
        {
            self.await_admission()?;
        }
        // The wait for the authorizer has made roles and bindings of its own.
        self.delete_from_etcd(&self.added_since(baseline)?)?;
        for version in versions.difference(&baseline.api_versions) {
            let path = format!("/apis/{version}");
            until(&format!("{version} is not served"), || Ok(self.api.find(&path)?.is_none()))?;
        }
        until("discovery, the priority levels and etcd are as they were at first", || {
            Ok(self.discovered_versions()? == baseline.api_versions
                && self.requests_by_priority_level()?.keys().eq(&baseline.priority_levels)
                && self.added_since(baseline)?.is_empty())
        })?;
        self.forget_requests()
    }

    fn objects(&self) -> Result<BTreeMap<Key, Revision>> {
        let mut objects = self.etcd.lock().unwrap().keys()?;
        objects.retain(|key, _| !key.0.starts_with(OWN_LEASE));
        Ok(objects)
    }

    /// It fails if one of the API server's own objects has changed or gone.
    fn added_since(&self, baseline: &Baseline) -> Result<Vec<Key>> {
        let mut objects = self.objects()?;
        for (key, revision) in &baseline.objects {
            ensure!(objects.remove(key) == Some(*revision), "a test changed {}", key.0);
        }
        Ok(objects.into_keys().collect())
    }

    fn ensure_undoable(&self, added: &[Key]) -> Result<()> {
        for key in added {
            // CRDs, their objects and APIServices are stored under the name of their group.
            let resource = key.resource();
            let is_known = UNDOABLE.contains(&resource);
            ensure!(is_known || resource.contains('.'), "a reset cannot undo {}", key.0);
        }
        let metadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
        let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        let crds: Value = self.api.text(crds, metadata)?.parse()?;
        // The API server would go on to delete the objects of the next CRD with that name.
        if items(&crds["items"]).any(|crd| crd["metadata"]["deletionTimestamp"].is_string()) {
            bail!("a CRD is still being deleted");
        }
        let services = self.api.get(&format!("/apis/{API_SERVICES}/v1/apiservices"))?;
        let is_local = |service: &Value| service["spec"]["service"].is_null();
        ensure!(items(&services["items"]).all(is_local), "a test added an aggregated API");
        Ok(())
    }

    fn delete_from_etcd(&self, keys: &[Key]) -> Result<()> {
        let ours = keys.iter().filter(|key| key.resource() != API_SERVICES);
        self.etcd.lock().unwrap().delete(ours)
    }

    /// The authorizer sees the changes to each kind in order. So once it obeys a new role and a new
    /// binding, it has seen every earlier deletion of those kinds.
    fn await_authorization(&self) -> Result<()> {
        for (kind, namespace) in [("ClusterRole", None), ("Role", Some("default"))] {
            let (name, group) = (probe_name(), "rbac.authorization.k8s.io");
            let (version, metadata) =
                (format!("{group}/v1"), json!({"name": name, "namespace": namespace}));
            self.api.create(&json!({
                "apiVersion": version, "kind": kind, "metadata": metadata,
                "rules": [{"apiGroups": [""], "resources": [name], "verbs": ["get"]}],
            }))?;
            self.api.create(&json!({
                "apiVersion": version, "kind": format!("{kind}Binding"), "metadata": metadata,
                "roleRef": {"apiGroup": group, "kind": kind, "name": name},
                "subjects": [{"apiGroup": group, "kind": "User", "name": name}],
            }))?;
            let request = json!({"verb": "get", "resource": name, "namespace": namespace});
            let review = json!({
                "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview",
                "spec": {"user": name, "resourceAttributes": request},
            });
            until(&format!("a new {kind} is in force"), || {
                Ok(self.api.create(&review)?["status"]["allowed"] == true)
            })?;
        }
        Ok(())
    }

    /// Waits until every earlier change of the admission policies is in force, by adding one as a
    /// probe. The API server loads them once a second, so it can be enforcing half of a chart's.
    /// The probe matches only its own random name, and may stay loaded into the next test.
    pub fn await_admission(&self) -> Result<()> {
        let (name, version) = (probe_name(), "admissionregistration.k8s.io/v1");
        let rule = json!({
            "apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"],
            "resourceNames": [name], "operations": ["CREATE"],
        });
        self.api.create(&json!({
            "apiVersion": version, "kind": "ValidatingAdmissionPolicy", "metadata": {"name": name},
            "spec": {
                "matchConstraints": {"resourceRules": [rule]},
                "validations": [{"expression": "false", "message": "the probe is loaded"}],
            },
        }))?;
        self.api.create(&json!({
            "apiVersion": version, "kind": "ValidatingAdmissionPolicyBinding",
            "metadata": {"name": name},
            "spec": {"policyName": name, "validationActions": ["Deny"]},
        }))?;
        let namespace =
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        until("a new admission policy is in force", || {
            let refusal = self.api.try_create(&namespace).err();
            Ok(refusal.is_some_and(|why| format!("{why:#}").contains("the probe is loaded")))
        })?;
        // Straight from etcd, so that the audit log does not take them for a test's own.
        let kinds = ["validatingadmissionpolicybindings", "validatingadmissionpolicies"];
        self.delete_from_etcd(&kinds.map(|resource| Key(format!("{resource}/{name}"))))
    }

    /// Each `GROUP/VERSION` in either form of discovery. The API server keeps the two apart.
    fn discovered_versions(&self) -> Result<BTreeSet<String>> {
        let aggregated = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
        let (old, new) = (self.api.get("/apis")?, self.api.text("/apis", aggregated)?);
        let new: Value = new.parse()?;
        let old = items(&old["groups"]).map(|group| (&group["name"], group));
        let new = items(&new["items"]).map(|group| (&group["metadata"]["name"], group));
        let mut versions = BTreeSet::new();
        for (name, group) in old.chain(new) {
            for version in items(&group["versions"]) {
                let both = name.as_str().zip(version["version"].as_str());
                let (name, version) = both.context("discovery has a version with no name")?;
                versions.insert(format!("{name}/{version}"));
            }
        }
        Ok(versions)
    }

    /// How many requests wait or run in each level. A watch counts only until it has begun.
    fn requests_by_priority_level(&self) -> Result<BTreeMap<String, u64>> {
        let table =
            self.api.text("/debug/api_priority_and_fairness/dump_priority_levels", "*/*")?;
        let mut rows = table.lines().map(|row| Vec::from_iter(row.split(',').map(str::trim)));
        let head = rows.next().unwrap_or_default();
        let count = |row: &[&str], column: &str| {
            let cell = head.iter().zip(row).find(|(name, _)| **name == column);
            cell.and_then(|(_, cell)| cell.parse::<u64>().ok())
                .with_context(|| format!("there is no {column} in:\n{table}"))
        };
        rows.map(|row| {
            let requests = count(&row, "WaitingRequests")? + count(&row, "ExecutingRequests")?;
            Ok((row[0].to_owned(), requests))
        })
        .collect()
    }
}

fn probe_name() -> String {
    format!("reset-{}", fastrand::u64(..))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
