//! The API server's own record of what the agents asked of it.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::PathBuf,
    sync::{Mutex, OnceLock},
};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Api, ControlPlane, until};

/// Whom the agents authenticate as, before each takes its node's name.
pub(crate) const USER: &str = "agents";
/// The agent in whose name the testbed sends a request to mark a place in the log.
const FENCE: &str = "testbed-fence";
const ADMISSION: &str = "admissionregistration.k8s.io";

pub(crate) struct Log {
    pub path: PathBuf,
    view: Mutex<View>,
    /// It sends the fences. Tests poll the log, and a TLS handshake costs more than a request.
    client: OnceLock<Api>,
}

/// The part of the log that belongs to the present test. Tests poll it, so it is parsed only once.
#[derive(Default)]
struct View {
    /// Where in the file it starts.
    start: u64,
    /// How far into the file `requests` goes.
    end: u64,
    requests: Vec<Request>,
}

impl Log {
    pub fn new(path: PathBuf) -> Self {
        Self { path, view: Mutex::default(), client: OnceLock::new() }
    }
}

pub(crate) fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [
            {"level": "Metadata", "users": [USER]},
            {"level": "Metadata", "userGroups": ["system:serviceaccounts", "system:nodes"]},
            {"level": "Metadata", "verbs": ["delete"], "resources": [{"group": ADMISSION}]},
        ],
    })
}

#[derive(Clone, Debug)]
pub struct Request {
    /// Whose agent made it.
    pub node: String,
    /// In RFC 3339.
    pub time: String,
    pub verb: String,
    pub resource: String,
    /// Also set for a list or a watch of one name.
    pub name: String,
    pub uri: String,
    pub code: u64,
}

impl Request {
    /// An attempt to change something, successful or not.
    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.uri.contains("dryRun=All")
    }
}

/// The node whose agent made a request: as the testbed's user, enrolled, or from a pod.
fn agent_of(event: &Value) -> Option<&str> {
    match event["impersonatedUser"]["username"].as_str() {
        Some(user) => Some(user.strip_prefix("nodeward:node:").unwrap_or(user)),
        None => event["user"]["extra"]["authentication.kubernetes.io/node-name"][0].as_str(),
    }
}

impl ControlPlane {
    /// The requests of `node`'s agents so far, in the order of their answers.
    pub fn requests(&self, node: &str) -> Result<Vec<Request>> {
        let View { end, requests, .. } = &mut *self.audit.view.lock().unwrap();
        requests.extend(parse(&self.read_log(end)?));
        Ok(requests.iter().filter(|request| request.node == node).cloned().collect())
    }

    /// The requests of all agents since this place in the log. It moves `place` to the log's end.
    pub fn requests_since(&self, place: &mut u64) -> Result<Vec<Request>> {
        *place = self.audit.view.lock().unwrap().start.max(*place);
        Ok(parse(&self.read_log(place)?))
    }

    /// Whether the present test has deleted an admission policy, which may be in force for a
    /// second longer.
    pub(crate) fn has_deleted_admission(&self) -> Result<bool> {
        let mut start = self.audit.view.lock().unwrap().start;
        Ok(self.read_log(&mut start)?.contains(&format!("/apis/{ADMISSION}/")))
    }

    /// From now on the log seems to start here.
    pub(crate) fn forget_requests(&self) -> Result<()> {
        let view = &mut *self.audit.view.lock().unwrap();
        self.read_log(&mut view.end)?;
        *view = View { start: view.end, end: view.end, requests: Vec::new() };
        Ok(())
    }

    /// The entries since this place in the log. It moves `place` past them.
    fn read_log(&self, place: &mut u64) -> Result<String> {
        // An entry is written just after its answer, so send one more and wait for that.
        let fence = format!("fence-{}", fastrand::u64(..));
        self.fence_client()?.get(&format!("/version?{fence}"))?;
        let (mut log, mut file) = (Vec::new(), File::open(&self.audit.path)?);
        file.seek(SeekFrom::Start(*place))?;
        until("the audit log has caught up", || {
            file.read_to_end(&mut log)?;
            // Half an entry at the end means that the server is writing it just now.
            Ok(log.ends_with(b"\n") && str::from_utf8(&log)?.contains(&fence))
        })?;
        *place += log.len() as u64;
        Ok(String::from_utf8(log)?)
    }

    fn fence_client(&self) -> Result<&Api> {
        if let Some(client) = self.audit.client.get() {
            return Ok(client);
        }
        let client = Api::connect(&self.agent_kubeconfig(FENCE)?)?;
        Ok(self.audit.client.get_or_init(|| client))
    }

    /// How often `node`'s agents have tried to write a Node.
    pub fn node_writes(&self, node: &str) -> Result<usize> {
        Ok(self.requests(node)?.iter().filter(|r| r.is_write() && r.resource == "nodes").count())
    }

    /// How many of those attempts the server has accepted.
    pub fn accepted_node_writes(&self, node: &str) -> Result<usize> {
        let is_one = |it: &&Request| it.is_write() && it.resource == "nodes" && it.code == 200;
        Ok(self.requests(node)?.iter().filter(is_one).count())
    }
}

fn parse(log: &str) -> Vec<Request> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let requests = events
        .filter(|event| agent_of(event).is_some_and(|node| node != FENCE))
        // A watch is logged twice.
        .filter(|event| (event["verb"] == "watch") == (event["stage"] == "ResponseStarted"))
        .map(|event| Request {
            node: agent_of(&event).unwrap_or_default().to_owned(),
            time: text(&event["requestReceivedTimestamp"]),
            verb: text(&event["verb"]),
            resource: text(&event["objectRef"]["resource"]),
            name: text(&event["objectRef"]["name"]),
            uri: text(&event["requestURI"]),
            code: event["responseStatus"]["code"].as_u64().unwrap_or_default(),
        });
    requests.collect()
}
