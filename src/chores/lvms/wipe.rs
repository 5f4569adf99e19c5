//! One attempt to earn the marker: adopt, or check, record the intent, erase and record again.

use std::{path::Path, sync::Arc, time::Duration};

use super::{
    devices::{self, Probe, Wipeable},
    evidence::{self, Verified},
    group::{Group, Halt},
    refusal::{Refusal, Why},
    wipe_record::{self, Locked, Record, State, Target},
};
use crate::{
    chores::Workplace,
    host::{
        deadline::Deadline,
        disk_tools::{self, Erasure},
    },
    model::{Node, Problem, Reason},
    sources::lvms::chore::WipeRequest,
    telemetry::log,
};

const DEVICE_SLOW: Reason = Reason::local("DeviceSlow");
/// A healthy device answers in milliseconds.
const SLOW: Duration = Duration::from_secs(60);
/// Nothing is erased later than this after the API server was asked for consent.
const CONSENT_LASTS: Duration = Duration::from_secs(3);
/// How often consent for one device may run out with nothing erased.
const MOST_LAPSES: usize = 10;
/// The longest name part of an annotation's key.
const LONGEST_NAME: usize = 63;

pub enum Earned {
    /// By a wipe or an adoption. The record says so, if it could be written.
    Marker(State),
    /// There is nothing to wipe, or the agent only observes.
    NoNeed,
    Paused,
}

pub struct Attempt<'a> {
    pub group: &'a Group,
    pub generation: i64,
    pub request: &'a WipeRequest,
    /// What an observing agent would do.
    pub foreseen: Vec<(&'static str, String)>,
}

impl Attempt<'_> {
    pub async fn run(&mut self) -> Result<Earned, Halt> {
        let Self { group, request, .. } = *self;
        if group.workplace.node_name.len() > LONGEST_NAME {
            let cause = format!("a marker's key has room for a name of {LONGEST_NAME} characters");
            return Err(Why::LongName.because(cause).into());
        }
        let (name, asked) = (group.meta.name.clone(), request.clone());
        let probe = self.block(move |root| devices::probe(root, &name, &asked));
        let found = match probe.await?? {
            Probe::Member(device) => return Ok(self.adopt(&device)),
            Probe::NoMember(found) => found,
        };
        if request.paused {
            return Ok(Earned::Paused);
        }
        if !group.workplace.observe && !*group.workplace.node_is_current.borrow() {
            return Err(Halt::Unsettled);
        }

        let asked = request.clone();
        let check = self.block(move |_| found.check(&asked));
        if group.workplace.observe {
            let mut wipeable = check.await??;
            let intent = group.record()?;
            for target in self.choose(&mut wipeable, intent.as_ref())? {
                let message = format!("Would wipe {} for {}.", describe(&target), group.owner);
                self.foreseen.push(("wipe", message));
            }
            return Ok(Earned::NoNeed);
        }

        // Another agent's wipe would make the devices look busy, so the lock comes first.
        let lock = group.store.lock().map_err(|error| Why::State.because(error));
        if let Ok(None) = lock {
            return Err(Halt::Locked);
        }
        let intent = group.record();
        if let Ok(Some(record)) = &intent
            && record.is_finished()
        {
            return Ok(Earned::Marker(record.state));
        }
        let wipeable = check.await??;
        if wipeable.targets.is_empty() && !matches!(intent, Ok(Some(_))) {
            return Ok(Earned::NoNeed);
        }
        let (lock, intent) = (lock?.ok_or(Halt::Locked)?, intent?);
        self.wipe(Arc::new(lock), wipeable, intent).await
    }

    fn adopt(&mut self, device: &str) -> Earned {
        let owner = &self.group.owner;
        let why = format!("{device} is in its volume group already, so nothing is wiped.");
        if self.group.workplace.observe {
            self.foreseen.push(("adopt", format!("Would adopt the devices of {owner}: {why}")));
            return Earned::NoNeed;
        }
        log::chore(owner, "adopt", &format!("Adopted the devices of {owner}: {why}"));
        Earned::Marker(State::Adopted)
    }

    /// The devices to erase. Those of an interrupted wipe are compared with how they were then.
    fn choose(
        &self,
        wipeable: &mut Wipeable,
        intent: Option<&Record>,
    ) -> Result<Vec<Target>, Refusal> {
        let present = std::mem::take(&mut wipeable.targets);
        let Some(intent) = intent else {
            return Ok(present.into_iter().map(|(target, _)| target).collect());
        };
        let (mut targets, mut unlisted): (Vec<_>, Vec<_>) = (intent.devices.iter().cloned())
            .partition(|then| self.request.paths.iter().any(|now| now.path == then.path));
        let mut others = Vec::new();
        for (now, optional) in present {
            if targets.iter().any(|then| then.path == now.path || then.identity == now.identity) {
                continue;
            }
            match unlisted.iter().position(|then| then.identity.is_same_as(&now.identity)) {
                Some(renamed) => {
                    targets.push(Target { path: now.path, ..unlisted.remove(renamed) })
                }
                None => others.push((now, optional)),
            }
        }
        for Target { path, .. } in &targets {
            if let Some((_, refusal)) = wipeable.skipped.iter().find(|(skipped, _)| skipped == path)
            {
                return Err(refusal.clone());
            }
            if wipeable.opaque.contains(path) {
                return Err(Why::Changed.because(format!(
                    "{path} holds volumes, which may have been written to since the wipe was decided"
                )));
            }
        }
        // An optional device that the interrupted wipe skipped may have been given data since.
        let resumes = !targets.is_empty();
        for (now, optional) in others {
            if optional && resumes {
                let cause = format!("{} was not part of the wipe that is resumed", now.path);
                wipeable.skipped.push((now.path, Why::Changed.because(cause)));
            } else {
                targets.push(now);
            }
        }
        Ok(targets)
    }

    async fn wipe(
        &self,
        lock: Arc<Locked>,
        mut wipeable: Wipeable,
        intent: Option<Record>,
    ) -> Result<Earned, Halt> {
        let Group { owner, .. } = self.group;
        let targets = self.choose(&mut wipeable, intent.as_ref())?;
        if targets.is_empty() {
            return Ok(Earned::NoNeed);
        }
        if intent.is_some() {
            self.verify(&targets).await?;
        }
        self.group.mark(State::Wiped, true).await?;

        let is_first_attempt = intent.is_none();
        let mut record =
            intent.unwrap_or_else(|| Record::after(None, &self.group.name(), State::Wiping));
        record.devices.clone_from(&targets);
        let (locked, intent) = (lock.clone(), record.clone());
        let backups = self.block(move |_| locked.write(&intent).and(locked.backups(intent.time)));
        let backups = backups.await?.map_err(|error| Why::State.because(error))?;

        let erase_all = async {
            self.consent().await?;
            self.verify(&targets).await?;
            for (_, refusal) in wipeable.skipped {
                let message = format!("Skipped an optional device of {owner}: {}.", refusal.cause);
                log::chore(owner, "skip", &message);
            }
            for target in &targets {
                self.erase(target, &backups, &lock).await?;
            }
            Ok(())
        };
        if let Err(halt) = erase_all.await {
            // A `Wiping` record would make the retry a resumed wipe, which refuses a disk with volumes.
            if is_first_attempt && is_only_a_delay(&halt) {
                self.block(move |_| lock.withdraw_if_unused(&backups)).await?;
            }
            return Err(halt);
        }

        let record = Record::after(Some(record), &self.group.name(), State::Wiped);
        let finish =
            self.block(move |_| wipe_record::sync_files(&backups).and(lock.write(&record)));
        finish.await?.map_err(|error| Why::State.because(error))?;
        Ok(Earned::Marker(State::Wiped))
    }

    /// The slow checks come first, because consent lasts only seconds. If it runs out all the same,
    /// wipefs is ended wherever it is, and the checks and the request for consent are repeated.
    async fn erase(&self, target: &Target, backups: &Path, lock: &Arc<Locked>) -> Result<(), Halt> {
        let (owner, name) = (&self.group.owner, devices::describe(&target.path, &target.device));
        // A slow device may need a consent for each signature.
        for _ in 0..MOST_LAPSES + target.signatures.len() {
            let checked = target.clone();
            let verified = self.block(move |root| evidence::verify(root, &checked)).await??;
            let deadline = self.consent().await?;

            let (folder, lock) = (backups.to_owned(), lock.clone());
            let erasure = self.block(move |_| erase(verified, &folder, &lock, deadline)).await?;
            let failed = |error| Why::Failed.because(format!("{name} is not wiped: {error:#}"));
            if erasure.map_err(failed)? == Erasure::Finished {
                let (device, backups) = (describe(target), backups.display());
                let message = format!("Wiped {device} for {owner}. The backups are in {backups}.");
                log::chore(owner, "wipe", &message);
                return Ok(());
            }
            log::status(&format!(
                "The wipe of {name} for {owner} was held up, so it is checked and confirmed again."
            ));
        }
        let cause = format!(
            "{name} is not wiped: the consent, which lasts 2 to {} s from the question to the API \
             server, keeps running out before wipefs has finished",
            CONSENT_LASTS.as_secs()
        );
        Err(Why::Lapsed.because(cause).into())
    }

    async fn verify(&self, targets: &[Target]) -> Result<(), Halt> {
        let targets = targets.to_vec();
        let verify =
            move |root: &Path| targets.iter().try_for_each(|t| evidence::verify(root, t).map(drop));
        Ok(self.block(verify).await??)
    }

    /// Asks the API server itself whether the wipe is still wanted. A watch may be behind.
    /// The answer counts until the deadline, which runs from the question.
    async fn consent(&self) -> Result<Deadline, Halt> {
        let (Workplace { cluster, node_name, .. }, known) =
            (&self.group.workplace, &self.group.meta);
        let deadline =
            Deadline::after(CONSENT_LASTS).map_err(|error| Why::Failed.because(error))?;
        let found = tokio::try_join!(cluster.read::<Node>(None, node_name), self.group.read())?;
        let (Some((_, node)), Some((meta, group))) = found else { return Err(Halt::Withdrawn) };
        let is_wanted = (&meta.uid, meta.generation) == (&known.uid, self.generation)
            && !meta.is_terminating()
            && !group.marked.contains(node_name)
            && !node.is_paused()
            && group.spec.is_ok_and(|spec| spec.wipes_on(node_name, &node));
        if is_wanted { Ok(deadline) } else { Err(Halt::Withdrawn) }
    }

    /// Runs `work` on the host's root, off the event loop, for as long as it takes: a tool that
    /// waits for a dead device cannot be stopped.
    async fn block<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> T + Send + 'static,
    ) -> Result<T, Halt> {
        let (root, owner) = (self.group.workplace.host_root.clone(), &self.group.owner);
        let mut task = tokio::task::spawn_blocking(move || work(&root));
        let failed = |error| Why::Failed.because(error).into();
        if let Ok(result) = tokio::time::timeout(SLOW, &mut task).await {
            return result.map_err(failed);
        }
        let message = format!(
            "A device of {owner} has not answered for {} s, and the agent goes on waiting. \
             Check the kernel's log.",
            SLOW.as_secs()
        );
        log::problem(&Problem::new(Some(owner), DEVICE_SLOW, None, message));
        task.await.map_err(failed)
    }
}

/// Whether the wipe stopped only because consent came too late or the API server failed.
fn is_only_a_delay(halt: &Halt) -> bool {
    match halt {
        Halt::Refused(refusals) => refusals.iter().all(|refusal| refusal.why == Why::Lapsed),
        other => matches!(other, Halt::Unanswered(_)),
    }
}

fn erase(
    Verified { device, lock }: Verified,
    backups: &Path,
    record_lock: &Locked,
    deadline: Deadline,
) -> anyhow::Result<Erasure> {
    let erasure = disk_tools::erase(&device, backups, record_lock.share()?, deadline);
    let outcome = erasure.and_then(|erasure| match disk_tools::signatures(&device)?.first() {
        Some(_) if erasure == Erasure::Overdue => Ok(Erasure::Overdue),
        Some(left) => anyhow::bail!("wipefs left a signature of {}", left.r#type),
        None => {
            disk_tools::forget_partitions(&device);
            Ok(Erasure::Finished)
        }
    });
    drop(lock);
    disk_tools::announce_change(&device);
    outcome
}

/// "/dev/sdb, with gpt, PMBR,"
fn describe(target: &Target) -> String {
    let mut types: Vec<_> = target.signatures.iter().map(|found| found.r#type.as_str()).collect();
    types.dedup();
    let types = if types.is_empty() { "no signature".to_owned() } else { types.join(", ") };
    format!("{}, with {types},", devices::describe(&target.path, &target.device))
}
