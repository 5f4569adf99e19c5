//! NodePolicy, nodeward's own kind of owner: a selector, and the keys for the nodes it selects.

mod api;
mod parse;
mod rules;
#[cfg(test)]
mod tests;
pub mod validate;

use std::cmp::Reverse;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::CustomResourceExt;
use serde::{Deserialize, Serialize};

use self::parse::Policy;
use super::{Context, Source};
use crate::{
    chores::{self, Hold},
    config::{SourceMode, Timeout},
    plan::{
        Doubt, Listing, Owner, OwnerId, Problem, Reason, Report, Revision, Taints, Verdict, Views,
    },
    snapshot::{Input, Object, Query, Resource, Watched},
};

pub fn crd() -> CustomResourceDefinition {
    api::NodePolicy::crd()
}

impl Watched for Policy {
    const RESOURCE: Resource = Resource {
        group: "nodeward.dev",
        versions: &["v1alpha1"],
        kind: "NodePolicy",
        plural: "nodepolicies",
    };
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policies {
    pub mode: SourceMode,
    pub hold_deletion: bool,
    pub cleanup_timeout: Timeout,
}

impl Default for Policies {
    fn default() -> Self {
        Self {
            mode: SourceMode::Enforce,
            hold_deletion: false,
            cleanup_timeout: chores::CLEANUP_TIMEOUT,
        }
    }
}

impl Source for Policies {
    fn mode(&self) -> SourceMode {
        self.mode
    }

    fn kinds(&self) -> &'static [Resource] {
        &[Policy::RESOURCE]
    }

    fn inputs(&self, _: &Context<'_>) -> Vec<Input> {
        vec![Query::all::<Policy>().into()]
    }

    fn report(&self, context: &Context<'_>, views: &Views<'_>) -> Report {
        let Some(policies) = context.snapshot.all::<Policy>() else {
            return Report::unlisted(Taints::Any);
        };
        let owners = policies.iter().map(|policy| self.owner(policy, views)).collect();
        Report::Listed(Listing { owners, ..Listing::default() })
    }

    fn gates(&self, context: &Context<'_>, views: &Views<'_>, name: &str) -> Vec<String> {
        let policies = context.snapshot.all::<Policy>().unwrap_or_default();
        let gate = |&Object { meta, body }: &Object<'_, Policy>| {
            let (id, policy) = (Policy::RESOURCE.owner(meta), body.ok()?);
            let claim = policy.claim.as_ref().ok()?;
            claim.keys.keys().chain(&claim.startup_taints).find(|key| key.name() == name)?;
            let deleted = meta.is_terminating().then(|| format!("{id} is being deleted."));
            deleted.or_else(|| policy.selector.as_ref().ok()?.gate(views, &id))
        };
        policies.iter().filter_map(gate).collect()
    }

    fn held_kind(&self) -> Option<Resource> {
        Some(Policy::RESOURCE)
    }

    fn holds(&self, context: &Context<'_>) -> Option<Vec<Hold>> {
        Hold::due::<Policy>(context.snapshot, self.hold_deletion, self.cleanup_timeout)
    }
}

impl Policies {
    fn owner(&self, &Object { meta, body }: &Object<'_, Policy>, views: &Views<'_>) -> Owner {
        let mut owner = super::owner(&Policy::RESOURCE, meta, Verdict::Deleted);
        if !meta.is_terminating() {
            owner.verdict = verdict(&owner.id, body, views);
        }
        let policy = body.ok();
        // A priority that cannot be read may be the highest.
        owner.rank.priority =
            Reverse(policy.and_then(|policy| policy.priority).unwrap_or(i32::MAX));
        Owner {
            revision: Some(Revision { uid: meta.uid.clone(), generation: meta.generation }),
            orphan: policy.and_then(|policy| policy.orphan),
            marked: Hold::marks(meta, self.hold_deletion),
            dry_run: policy.is_some_and(|policy| policy.dry_run),
            ..owner
        }
    }
}

fn verdict(id: &OwnerId, policy: Result<&Policy, &str>, views: &Views<'_>) -> Verdict {
    let unknown = |why: &str, selects, startup_taints| {
        let message = format!(
            "{id} cannot be read, so its keys stay as they are: {why}. \
             Correct the policy, or upgrade nodeward if the policy is meant for a later release."
        );
        let problem = Problem::new(Some(id), Reason::INVALID_OWNER, None, message);
        Verdict::Unknown(Doubt { problem, selects, startup_taints })
    };
    let policy = match policy {
        Ok(policy) => policy,
        Err(why) => return unknown(why, false, Taints::Any),
    };
    match (policy.selector.as_ref().map(|selector| selector.selects(views, id)), &policy.claim) {
        (Ok(true), Ok(claim)) => Verdict::Claims(claim.clone()),
        (Ok(false), Ok(_)) => Verdict::Unselected,
        (Ok(true), Err(why)) => unknown(why, true, policy.startup_taints.clone()),
        (Ok(false), Err(why)) => unknown(why, false, Taints::NONE),
        (Err(why), _) => unknown(why, false, policy.startup_taints.clone()),
    }
}
