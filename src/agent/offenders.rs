//! Finds the keys for which the API server refused a patch.
//!
//! The server refuses a whole patch and often names no key, so parts of the change are tried with
//! `dryRun=All`. The planner has worked out what fits, so a trial need not carry the ledger.

use std::time::Duration;

use crate::{
    cluster::{Cluster, Failure, between},
    model::{Edits, Node},
    plan::{Action, Change},
    snapshot::Meta,
    telemetry::service,
};

/// Enough to find a few offenders among all the keys that a Node has room for.
const MOST_TRIALS: u32 = 48;
/// A retry repeats the search. This much rest for each trial bounds a fleet's rate of them.
const REST_PER_TRIAL: Duration = Duration::from_millis(500);

pub struct Search<'a> {
    cluster: &'a Cluster,
    target: &'a Meta,
    node: &'a Node,
    trials: u32,
    /// Each with the server's words. They stand even if the search was cut short.
    pub offenders: Vec<(&'a Change, String)>,
    /// Changes that were refused together, and that there were no trials left to tell apart.
    pub suspects: Vec<(&'a Change, String)>,
}

impl<'a> Search<'a> {
    pub fn new(cluster: &'a Cluster, target: &'a Meta, node: &'a Node) -> Self {
        Self { cluster, target, node, trials: 0, offenders: Vec::new(), suspects: Vec::new() }
    }

    /// `words` are those with which the server refused all of `changes`.
    /// Fails with a refusal if the server takes not even a patch that changes nothing.
    pub async fn run(&mut self, changes: &'a [Change], words: &str) -> Result<(), Failure> {
        let mut accepted = Edits::new();
        self.trial(&accepted).await?;
        // Repairs come first, so that they are cleared whatever becomes of the rest. Lifts come
        // last, because a webhook may allow one only together with another key.
        let mut changes = Vec::from_iter(changes);
        changes
            .sort_by_key(|it| (it.action == Action::Lift, it.action != Action::Repair, &it.owner));
        let mut groups = Vec::from_iter(halves(&changes).map(|half| (half, words.to_owned())));
        // One owner's many offenders must not use up the trials before the others have had theirs.
        let mut of_one_owner = Vec::new();
        while let Some((group, words)) = groups.pop().or_else(|| of_one_owner.pop()) {
            if self.trials >= MOST_TRIALS {
                self.suspects.extend(group.iter().map(|&change| (change, words.clone())));
                continue;
            }
            let mut edits = accepted.clone();
            edits.extend(group.iter().map(|change| (change.key.clone(), change.to.clone())));
            match (self.trial(&edits).await, group) {
                (Ok(()), _) => accepted = edits,
                (Err(failure), _) if !failure.is_refusal() => return Err(failure),
                (Err(refusal), &[offender]) => self.offenders.push((offender, refusal.to_string())),
                (Err(refusal), _) => {
                    let is_mixed = group.iter().any(|change| change.owner != group[0].owner);
                    let stack = if is_mixed { &mut groups } else { &mut of_one_owner };
                    stack.extend(halves(group).map(|half| (half, refusal.to_string())));
                }
            }
        }
        Ok(())
    }

    /// A random time to add to the back-off.
    pub fn rest(&self) -> Duration {
        between(REST_PER_TRIAL * self.trials, REST_PER_TRIAL * self.trials * 2)
    }

    async fn trial(&mut self, edits: &Edits) -> Result<(), Failure> {
        self.trials += 1;
        service::beat();
        let patch = self.node.patch(edits);
        self.cluster.patch_node(self.target, &patch, true).await.map(drop)
    }
}

/// Cut between two owners if there are several. In the order for a stack: the first half last.
fn halves<'g, 'a>(group: &'g [&'a Change]) -> impl Iterator<Item = &'g [&'a Change]> {
    let borders =
        Vec::from_iter((1..group.len()).filter(|&n| group[n - 1].owner != group[n].owner));
    let (first, second) =
        group.split_at(*borders.get(borders.len() / 2).unwrap_or(&(group.len() / 2)));
    [second, first].into_iter().filter(|half| !half.is_empty())
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeSet, convert::Infallible};

    use http::{Request, Response};
    use kube::client::Body;
    use serde_json::json;

    use super::*;
    use crate::model::{Key, OwnerId};

    /// It refuses every patch that has `bad` in it.
    fn picky_cluster() -> Cluster {
        let answer = |request: Request<Body>| async {
            let patch = request.into_body().collect_bytes().await.unwrap();
            let (code, body) = match String::from_utf8_lossy(&patch).contains("bad") {
                true => (422, json!({"status": "Failure", "code": 422, "message": "not today"})),
                false => (200, json!({"metadata": {}})),
            };
            let body = Body::from(body.to_string().into_bytes());
            Ok::<_, Infallible>(Response::builder().status(code).body(body).unwrap())
        };
        Cluster::over(kube::Client::new(tower::service_fn(answer), "default"))
    }

    fn change(owner: &str, label: &str, action: Action) -> Change {
        let owner = Some(OwnerId::new("test", "A", None, owner));
        Change { key: Key::label(label), from: None, to: Some("v".into()), action, owner }
    }

    /// The offenders and the suspects.
    async fn search(changes: &[Change]) -> [BTreeSet<Key>; 2] {
        let (cluster, node) = (picky_cluster(), Node::default());
        let target = Meta::parse(r#"{"metadata": {"name": "n"}}"#).unwrap();
        let mut search = Search::new(&cluster, &target, &node);
        search.run(changes, "not today").await.unwrap();
        assert!(search.trials <= MOST_TRIALS);
        [search.offenders, search.suspects].map(|found| {
            assert!(found.iter().all(|(_, words)| words.contains("not today")));
            found.into_iter().map(|(change, _)| change.key.clone()).collect()
        })
    }

    #[tokio::test]
    async fn many_refused_keys_of_one_owner_delay_no_other_owner() {
        for culprit in ["a", "p50", "z"] {
            let bad = (0..256).map(|n| change(culprit, &format!("bad{n}"), Action::Set));
            let good = (0..100).map(|n| change(&format!("p{n}-"), &format!("k{n}"), Action::Set));
            let [offenders, suspects] = search(&Vec::from_iter(bad.chain(good))).await;
            assert!(offenders.iter().chain(&suspects).all(|key| key.name().starts_with("bad")));
            assert_eq!(offenders.len() + suspects.len(), 256);
        }
    }

    #[tokio::test]
    async fn a_repair_is_cleared_however_many_owners_are_refused() {
        let bad = (0..200).map(|n| change(&format!("p{n}"), &format!("bad{n}"), Action::Set));
        let changes = Vec::from_iter(bad.chain([change("z", "repaired", Action::Repair)]));
        assert!(search(&changes).await.iter().all(|keys| !keys.contains(&Key::label("repaired"))));
    }

    #[tokio::test]
    async fn a_search_among_the_suspects_gets_further() {
        let name = |n: usize| format!("{}{n}", if n % 4 == 3 { "good" } else { "bad" });
        let mut changes = Vec::from_iter((0..120).map(|n| change("p", &name(n), Action::Set)));
        let mut found = BTreeSet::new();
        while !changes.is_empty() {
            let [offenders, suspects] = search(&changes).await;
            assert!(!offenders.is_empty());
            found.extend(offenders);
            changes.retain(|change| suspects.contains(&change.key));
        }
        assert!(found.len() == 90 && found.iter().all(|key| key.name().starts_with("bad")));
    }
}
