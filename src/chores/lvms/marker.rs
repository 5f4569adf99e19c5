//! Keeps this node's marker on one object: wipes if it is missing, records it, and puts it back.

use std::time::{Duration, Instant};

use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    group::{Group, Halt, finish_record},
    refusal::{self, Why},
    wipe::{Attempt, Earned},
    wipe_record::{Record, State, Store},
};
use crate::{
    chores::Workplace,
    cluster::Backoff,
    model::{Problem, Reason},
    runtime::Task,
    snapshot::{Meta, Watched},
    sources::lvms::{
        api::{MARKER, VolumeGroup},
        chore::{LocalGroup, MarkerStatus, Phase, WipeRequest, Wiped},
    },
    telemetry::log,
};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
/// Putting a marker back this often in a minute is a fight.
const FIGHT: usize = 5;

/// Dropping it ends the task.
pub struct Handle {
    assignment: watch::Sender<Assignment>,
    status: watch::Receiver<MarkerStatus>,
    _task: Task,
}

#[derive(Clone)]
struct Assignment {
    local: LocalGroup,
    /// Stays true once set, so that a marker which comes and goes during a wipe is not missed.
    was_marked: bool,
}

pub struct MarkerTask {
    group: Group,
    assignment: watch::Receiver<Assignment>,
    status: watch::Sender<MarkerStatus>,
    /// How this process knows that the marker is due, even if `stateDir` is of no use.
    earned: Option<State>,
    puts: Vec<Instant>,
    /// The watch has not shown our last write, so it may be broken.
    unconfirmed: bool,
    /// Devices and files send no event, so they are looked at again after this time.
    rest: Duration,
    backoff: Backoff,
    complaint: Option<Reason>,
    foreseen: Vec<(&'static str, String)>,
}

impl Handle {
    pub fn assign(&self, local: &LocalGroup) {
        self.assignment.send_if_modified(|assignment| {
            assignment.was_marked |= local.marked;
            std::mem::replace(&mut assignment.local, local.clone()) != *local
        });
    }

    pub fn status(&self) -> MarkerStatus {
        self.status.borrow().clone()
    }

    pub fn is_busy(&self) -> bool {
        self.status.borrow().done.as_ref() != Some(&self.assignment.borrow().local)
    }
}

impl MarkerTask {
    pub fn spawn(workplace: Workplace, meta: &Meta, local: LocalGroup) -> Handle {
        let (marked, store) = (local.marked, Store::new(&workplace.state_dir, &meta.uid));
        let (sender, assignment) = watch::channel(Assignment { local, was_marked: marked });
        let owner = VolumeGroup::RESOURCE.owner(meta);
        let task = Self {
            group: Group { workplace, meta: meta.clone(), owner, store },
            assignment,
            status: watch::Sender::default(),
            earned: None,
            puts: Vec::new(),
            unconfirmed: false,
            rest: SECOND,
            backoff: Backoff::default(),
            complaint: None,
            foreseen: Vec::new(),
        };
        // Publish the stored record before the task runs, or the Node would be written twice.
        task.publish(if marked { Phase::Marked } else { Phase::Pending });
        Handle {
            assignment: sender,
            status: task.status.subscribe(),
            _task: Task::spawn(task.run()),
        }
    }

    async fn run(mut self) {
        loop {
            let Assignment { local, was_marked } = self.assignment.borrow_and_update().clone();
            let recorded = self.group.record().ok().flatten().filter(Record::is_finished);
            self.earned = (recorded.map(|record| record.state))
                .or(self.earned)
                .or(was_marked.then_some(State::Seen));

            let result = self.attend(&local).await;
            let (wakeup, group) = (self.conclude(local, result), &self.group);
            let wait = async {
                match wakeup {
                    Wakeup::Again => {}
                    Wakeup::Change => std::future::pending().await,
                    Wakeup::Time(time) => sleep(time).await,
                    Wakeup::Settled => await_settled(group).await,
                }
            };
            tokio::select! {
                () = wait => {}
                _ = self.assignment.changed() => self.rest = SECOND,
            }
        }
    }

    async fn attend(&mut self, local: &LocalGroup) -> Result<Wakeup, Halt> {
        if local.marked {
            self.unconfirmed = false;
            self.publish(Phase::Marked);
            return Ok(self.remember().await);
        }
        match (self.earned, &local.request) {
            (Some(state), _) if local.node_exists => self.put_back(state).await,
            (None, Some(request)) => self.earn(local.generation, request).await,
            _ => {
                self.publish(Phase::Pending);
                Ok(self.remember().await)
            }
        }
    }

    async fn earn(&mut self, generation: i64, request: &WipeRequest) -> Result<Wakeup, Halt> {
        let mut attempt = Attempt { group: &self.group, generation, request, foreseen: Vec::new() };
        let (earned, foreseen) = (attempt.run().await, attempt.foreseen);
        self.foresee(foreseen);
        match earned? {
            Earned::Marker(state) => {
                self.earned = Some(state);
                self.put(state, "Set").await
            }
            Earned::NoNeed => {
                self.publish(Phase::Examined { generation, problems: Vec::new() });
                Ok(self.later())
            }
            Earned::Paused => Ok(self.later()),
        }
    }

    async fn put_back(&mut self, state: State) -> Result<Wakeup, Halt> {
        let (owner, node) = (&self.group.owner, &self.group.workplace.node_name);
        if self.group.workplace.observe {
            let message = format!("Would put back marker {MARKER}{node} on {owner}.");
            self.foresee(vec![("mark", message)]);
            return Ok(Wakeup::Change);
        }
        if self.unconfirmed && self.group.is_marked().await? {
            return Ok(self.later());
        }
        self.puts.retain(|put| put.elapsed() < MINUTE);
        if self.puts.len() >= FIGHT {
            let message = format!(
                "Something keeps removing marker {MARKER}{node} from {owner}, so it is put back \
                 more slowly. Stop that now: upstream wipes this node's disks while it is gone."
            );
            self.complain(Reason::FIGHT, message);
            sleep(SECOND * 5).await;
        }
        self.put(state, "Put back").await
    }

    async fn put(&mut self, state: State, verb: &str) -> Result<Wakeup, Halt> {
        let written = self.group.mark(state, false).await;
        self.remember().await;
        written?;
        let (owner, node) = (&self.group.owner, &self.group.workplace.node_name);
        log::chore(owner, "mark", &format!("{verb} marker {MARKER}{node} on {owner}."));
        self.puts.push(Instant::now());
        // Other nodes' writes may come down the watch before ours.
        let shown = timeout(SECOND * 2, self.assignment.wait_for(|now| now.local.marked));
        self.unconfirmed = shown.await.is_err();
        Ok(Wakeup::Again)
    }

    /// Makes the record say that the marker is due, if it is.
    async fn remember(&mut self) -> Wakeup {
        let Some(state) = self.earned.filter(|_| !self.group.workplace.observe) else {
            return Wakeup::Change;
        };
        let (store, name) = (self.group.store.clone(), self.group.name());
        let written = tokio::task::spawn_blocking(move || finish_record(&store, &name, state));
        match written.await.map_err(Into::into).flatten() {
            Ok(true) => Wakeup::Change,
            Ok(false) => self.later(),
            Err(error) => {
                let message = format!(
                    "Cannot record this node's marker on {}, so a restarted agent could not put \
                     it back: {error:#}. Give the agent a stateDir that it can write, with room.",
                    self.group.owner
                );
                self.complain(Why::State.reason(), message);
                self.later()
            }
        }
    }

    fn conclude(&mut self, local: LocalGroup, result: Result<Wakeup, Halt>) -> Wakeup {
        let wait = match result {
            Ok(Wakeup::Again) => return Wakeup::Again,
            Ok(wait) => wait,
            Err(Halt::Refused(refusals)) => {
                let problems =
                    refusal::problems(&self.group.owner, refusals, &self.group.store.path());
                if local.request.is_none() {
                    // With no wipe requested, no claim reports these problems, so log them here.
                    problems.iter().for_each(|p| self.complain(p.id.reason, p.message.clone()));
                }
                self.publish(Phase::Examined { generation: local.generation, problems });
                self.later()
            }
            Err(Halt::Unanswered(failure)) => {
                let ((reason, cure), owner) = (failure.diagnosis(), &self.group.owner);
                let message =
                    format!("Cannot wipe or mark for {owner} at the moment: {failure}. {cure}");
                self.complain(reason, message);
                return Wakeup::Time(self.backoff.after(&failure));
            }
            Err(Halt::Locked) => return Wakeup::Time(SECOND / 4),
            Err(Halt::Unsettled) => return Wakeup::Settled,
            Err(Halt::Withdrawn) => return self.later(),
        };
        self.backoff = Backoff::default();
        if matches!(wait, Wakeup::Change) && self.puts.len() < FIGHT {
            self.complaint = None;
        }
        self.update(|status| status.done = Some(local));
        wait
    }

    fn later(&mut self) -> Wakeup {
        self.rest = MINUTE.min(self.rest * 2);
        Wakeup::Time(self.rest)
    }

    fn publish(&self, phase: Phase) {
        let record = self.group.record().ok().flatten();
        let wiped = record.filter(|record| record.state == State::Wiped).map(|record| Wiped {
            devices: record.devices.into_iter().map(|target| target.path).collect(),
            time: record.time,
        });
        self.update(|status| {
            status.phase = phase;
            status.wiped = wiped.or(status.wiped.take());
        });
    }

    fn update(&self, change: impl FnOnce(&mut MarkerStatus)) {
        let has_changed = self.status.send_if_modified(|status| {
            let before = status.clone();
            change(status);
            *status != before
        });
        self.group.workplace.news.send_if_modified(|()| has_changed);
    }

    fn complain(&mut self, reason: Reason, message: String) {
        if self.complaint.replace(reason) != Some(reason) {
            log::problem(&Problem::new(Some(&self.group.owner), reason, None, message));
        }
    }

    fn foresee(&mut self, foreseen: Vec<(&'static str, String)>) {
        for (action, message) in foreseen.iter().filter(|entry| !self.foreseen.contains(entry)) {
            log::foreseen_chore(&self.group.owner, action, message);
        }
        self.foreseen = foreseen;
    }
}

async fn await_settled(Group { workplace, owner, .. }: &Group) {
    let mut settled = workplace.node_is_current.subscribe();
    if timeout(SECOND * 5, settled.wait_for(|&yes| yes)).await.is_err() {
        log::status(&format!(
            "The wipe for {owner} waits until every source can be read and the Node is up to \
             date, because a label may yet deselect this node. `nodeward explain` names what it waits for."
        ));
        let _ = settled.wait_for(|&yes| yes).await;
    }
}

/// What to wait for besides a change of the object or the Node.
enum Wakeup {
    Change,
    Time(Duration),
    Settled,
    /// Do not wait: the work is not done.
    Again,
}
