//! The Node's status as expressions read it.

use std::{cell::OnceCell, collections::BTreeMap};

use jiff::Timestamp;
use serde_json::{Map, Value};

use crate::{expr, model::Node};

pub struct NodeStatus {
    /// Without heartbeat times, so that no expression can depend on one.
    pub whole: expr::Value,
    /// Each condition's status, by its type.
    pub conditions: expr::Value,
    /// The items of `status.conditions`, each after its type.
    pub items: Vec<(String, expr::Value)>,
    /// The boot in which the kubelet last reported, and when that was.
    pub boot_id: Option<String>,
    pub heartbeat: Option<Timestamp>,
    pub is_ready: bool,
    /// When each condition was last reported, if it says so.
    heartbeats: BTreeMap<String, Timestamp>,
}

impl NodeStatus {
    fn of(node: &Node) -> Self {
        let mut whole: Map<_, _> = serde_json::from_str(&node.other.status).unwrap_or_default();
        let boot_id = whole.get("nodeInfo").and_then(|info| info["bootID"].as_str());
        let boot_id = boot_id.filter(|id| !id.is_empty()).map(str::to_owned);
        let (mut heartbeats, mut items) = (BTreeMap::new(), Vec::new());
        let listed = whole.get_mut("conditions").and_then(Value::as_array_mut);
        let conditions = listed.into_iter().flatten().filter_map(|condition| {
            let time = condition.as_object_mut()?.remove("lastHeartbeatTime");
            let name = condition["type"].as_str()?.to_owned();
            heartbeats.extend(time.and_then(|it| Some((name.clone(), it.as_str()?.parse().ok()?))));
            items.push((name.clone(), (&*condition).into()));
            Some((name, condition["status"].clone()))
        });
        let conditions = conditions.collect::<Value>();
        Self {
            whole: (&Value::Object(whole)).into(),
            is_ready: conditions["Ready"] == "True",
            conditions: (&conditions).into(),
            items,
            boot_id,
            heartbeat: heartbeats.get("Ready").copied(),
            heartbeats,
        }
    }

    /// Whether no plan could tell the two apart. A heartbeat's time matters only for whether it
    /// is from before `boot`.
    fn reads_like(&self, other: &Self, boot: Option<Timestamp>) -> bool {
        self.whole == other.whole
            && self.heartbeats.keys().eq(other.heartbeats.keys())
            && boot.is_none_or(|boot| self.reported_before(boot).eq(other.reported_before(boot)))
    }

    /// The types of the conditions that were last reported before `time`.
    pub fn reported_before(&self, time: Timestamp) -> impl Iterator<Item = &str> {
        self.heartbeats.iter().filter(move |(_, last)| **last < time).map(|(name, _)| name.as_str())
    }
}

/// The status of the snapshot's Node. It is parsed when it is first read, and kept until it changes.
#[derive(Default)]
pub struct StatusCache(OnceCell<NodeStatus>);

impl StatusCache {
    pub fn get(&self, node: &Node) -> &NodeStatus {
        self.0.get_or_init(|| NodeStatus::of(node))
    }

    pub fn forget(&mut self) {
        self.0.take();
    }

    /// Goes from one version of the Node to the next, each None if it is absent or unparsable.
    /// Returns whether they differ in nothing but a heartbeat.
    pub fn follow(
        &mut self,
        old: Option<&Node>,
        new: Option<&Node>,
        boot: Option<Timestamp>,
    ) -> bool {
        let known = self.0.take();
        let Some((old, new)) = old.zip(new) else { return false };
        if old.other.status == new.other.status {
            self.0 = known.map(OnceCell::from).unwrap_or_default();
            return old.equals_but_for_status(new);
        }
        old.equals_but_for_status(new)
            && known.unwrap_or_else(|| NodeStatus::of(old)).reads_like(self.get(new), boot)
    }
}

#[test]
fn only_a_heartbeat_that_is_the_first_of_a_boot_is_news() {
    let node = |label: &str, status: &str, heartbeat: Option<i64>| -> Node {
        let time = heartbeat.map(|second| Timestamp::from_second(second).unwrap());
        let ready =
            serde_json::json!({"type": "Ready", "status": status, "lastHeartbeatTime": time});
        let node = serde_json::json!({
            "metadata": {"labels": {"a": label}}, "status": {"conditions": [ready]},
        });
        serde_json::from_str(&node.to_string()).unwrap()
    };
    let boot = Timestamp::from_second(10).ok();
    for (heartbeat, new, is_news) in [
        (Some(1), node("old", "True", Some(1)), false),
        (Some(1), node("old", "True", Some(9)), false),
        (Some(10), node("old", "True", Some(11)), false),
        (Some(9), node("old", "True", Some(10)), true),
        (None, node("old", "True", Some(11)), true),
        (Some(10), node("old", "False", Some(11)), true),
        (Some(10), node("new", "True", Some(10)), true),
        (Some(10), node("new", "False", Some(11)), true),
    ] {
        let (old, mut cache) = (node("old", "True", heartbeat), StatusCache::default());
        cache.get(&old);
        assert_eq!(!cache.follow(Some(&old), Some(&new), boot), is_news, "{new:?}");
        let (cached, fresh) = (cache.get(&new), NodeStatus::of(&new));
        assert_eq!((cached.is_ready, cached.heartbeat), (fresh.is_ready, fresh.heartbeat));
    }
}
