//! One attempt to earn the marker: adopt, or check, record the intent, erase and record again.

use std::{sync::Arc, time::Duration};

use super::{
    Order, Site, evidence,
    group::{Group, Setback},
    refusal::{Refusal, Why},
    survey::{self, Lot, Survey},
};
use crate::{
    host::{
        disk_tools,
        wipe_record::{self, Locked, Record, State, Target},
    },
    plan::{Node, Problem, Reason},
    snapshot::Object,
    sources::lvms::api::VolumeGroup,
    telemetry::log,
};

/// A healthy device answers in milliseconds.
const SLOW: Duration = Duration::from_secs(60);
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
    pub site: &'a Arc<Site>,
    pub group: &'a Group,
    pub generation: i64,
    pub order: &'a Order,
    /// What an observing agent would do.
    pub foreseen: Vec<(&'static str, String)>,
}

impl Attempt<'_> {
    pub async fn run(&mut self) -> Result<Earned, Setback> {
        let Self { site, group, order, .. } = *self;
        if site.node_name.len() > LONGEST_NAME {
            let cause = format!("a marker's key has room for a name of {LONGEST_NAME} characters");
            return Err(Why::LongName.because(cause).into());
        }
        let (name, asked) = (group.meta.name.clone(), order.clone());
        let survey = self.block(move |site| survey::survey(&site.host_root, &name, &asked));
        let inventory = match survey.await?? {
            Survey::Member(device) => return Ok(self.adopt(&device)),
            Survey::Strangers(inventory) => inventory,
        };
        if order.paused {
            return Ok(Earned::Paused);
        }
        if !site.observe && !*site.settled.borrow() {
            return Err(Setback::Unsettled);
        }

        let asked = order.clone();
        let check = self.block(move |site| inventory.check(site, &asked));
        if site.observe {
            let lot = check.await??;
            let intent = group.record()?;
            for target in self.choose(lot, intent.as_ref())? {
                let message = format!("Would wipe {} for {}.", describe(&target), group.owner);
                self.foreseen.push(("wipe", message));
            }
            return Ok(Earned::NoNeed);
        }

        // Another agent's wipe would make the devices look busy, so the lock comes first.
        let lock = group.store.lock().map_err(|error| Why::State.because(error));
        if let Ok(None) = lock {
            return Err(Setback::Locked);
        }
        let intent = group.record();
        if let Ok(Some(record)) = &intent
            && record.is_finished()
        {
            return Ok(Earned::Marker(record.state));
        }
        let lot = check.await??;
        if lot.targets.is_empty() && !matches!(intent, Ok(Some(_))) {
            return Ok(Earned::NoNeed);
        }
        let (lock, intent) = (lock?.ok_or(Setback::Locked)?, intent?);
        self.wipe(Arc::new(lock), lot, intent).await
    }

    fn adopt(&mut self, device: &str) -> Earned {
        let owner = &self.group.owner;
        let why = format!("{device} is in its volume group already, so nothing is wiped.");
        if self.site.observe {
            self.foreseen.push(("adopt", format!("Would adopt the devices of {owner}: {why}")));
            return Earned::NoNeed;
        }
        log::chore(owner, "adopt", &format!("Adopted the devices of {owner}: {why}"));
        Earned::Marker(State::Adopted)
    }

    /// The devices to erase. Those of an interrupted wipe are compared with how they were then.
    fn choose(&self, lot: Lot, intent: Option<&Record>) -> Result<Vec<Target>, Refusal> {
        let Some(intent) = intent else {
            return Ok(lot.targets.into_iter().map(|(target, _)| target).collect());
        };
        let is_listed = |then: &&Target| self.order.paths.iter().any(|now| now.path == then.path);
        let mut targets = Vec::new();
        for then in intent.devices.iter().filter(is_listed) {
            if let Some((_, refusal)) = lot.skipped.iter().find(|(path, _)| *path == then.path) {
                return Err(refusal.clone());
            }
            targets.push(then.clone());
        }
        // An optional device that was passed over then may have been in use since.
        for (now, optional) in lot.targets {
            let is_it = |then: &&Target| then.path == now.path || then.identity == now.identity;
            match intent.devices.iter().find(is_it) {
                Some(then) if !is_listed(&then) => {
                    targets.push(Target { path: now.path, ..then.clone() });
                }
                None if !optional || targets.is_empty() => targets.push(now),
                _ => {}
            }
        }
        Ok(targets)
    }

    async fn wipe(
        &self,
        lock: Arc<Locked>,
        lot: Lot,
        intent: Option<Record>,
    ) -> Result<Earned, Setback> {
        let Group { owner, .. } = self.group;
        let skipped = lot.skipped.clone();
        let targets = self.choose(lot, intent.as_ref())?;
        if targets.is_empty() {
            return Ok(Earned::NoNeed);
        }
        if intent.is_some() {
            self.verify(&targets).await?;
        }
        self.group.mark(self.site, State::Wiped, true).await?;

        let mut record =
            intent.unwrap_or_else(|| Record::after(None, &self.group.name(), State::Wiping));
        record.devices.clone_from(&targets);
        let (locked, intent) = (lock.clone(), record.clone());
        let backups = self.block(move |_| locked.write(&intent).and(locked.backups(intent.time)));
        let backups = backups.await?.map_err(|error| Why::State.because(error))?;

        self.consent().await?;
        self.verify(&targets).await?;
        for (_, refusal) in skipped {
            let message = format!("Skipped an optional device of {owner}: {}.", refusal.cause);
            log::chore(owner, "skip", &message);
        }
        for target in targets {
            self.consent().await?;
            let (lock, backups, owner) = (lock.clone(), backups.clone(), owner.clone());
            let erase = self.block(move |site| {
                erase(site, &target, &backups, &lock)?;
                let (device, backups) = (describe(&target), backups.display());
                let message = format!("Wiped {device} for {owner}. The backups are in {backups}.");
                log::chore(&owner, "wipe", &message);
                Ok::<_, Refusal>(())
            });
            erase.await??;
        }

        let record = Record::after(Some(record), &self.group.name(), State::Wiped);
        let finish =
            self.block(move |_| wipe_record::sync_files(&backups).and(lock.write(&record)));
        finish.await?.map_err(|error| Why::State.because(error))?;
        Ok(Earned::Marker(State::Wiped))
    }

    async fn verify(&self, targets: &[Target]) -> Result<(), Setback> {
        let targets = targets.to_vec();
        let verify = self.block(move |site| {
            targets.iter().try_for_each(|t| evidence::verify(&site.host_root, t).map(drop))
        });
        Ok(verify.await??)
    }

    /// Asks the API server itself whether the wipe is still wanted. A watch may be behind.
    async fn consent(&self) -> Result<(), Setback> {
        let (Site { cluster, node_name, .. }, known) = (&**self.site, &self.group.meta);
        let node = cluster.read::<Node>(None, node_name).await?;
        let group = cluster.read::<VolumeGroup>(known.namespace.as_deref(), &known.name).await?;
        let wanted = || {
            let node = node.as_ref()?.object::<Node>()?.body.ok()?;
            let Object { meta, body } = group.as_ref()?.object::<VolumeGroup>()?;
            let VolumeGroup { marked, spec } = body.ok()?;
            Some(
                (&meta.uid, meta.generation) == (&known.uid, self.generation)
                    && !meta.is_terminating()
                    && !marked.contains(node_name)
                    && !node.is_paused()
                    && spec.as_ref().ok()?.wipes_on(node_name, node),
            )
        };
        if wanted() == Some(true) { Ok(()) } else { Err(Setback::Withdrawn) }
    }

    /// Runs `work` off the event loop, for as long as it takes: a tool that waits for a dead
    /// device cannot be stopped.
    async fn block<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Site) -> T + Send + 'static,
    ) -> Result<T, Setback> {
        let (site, owner) = (self.site.clone(), &self.group.owner);
        let mut task = tokio::task::spawn_blocking(move || work(&site));
        let result = match tokio::time::timeout(SLOW, &mut task).await {
            Ok(result) => result,
            Err(_) => {
                let message = format!(
                    "A device of {owner} has not answered for {} s, and the agent goes on waiting. \
                     Check the kernel's log.",
                    SLOW.as_secs()
                );
                log::problem(&Problem::new(Some(owner), Reason("DeviceSlow"), None, message));
                task.await
            }
        };
        result.map_err(|error| Why::Failed.because(error).into())
    }
}

fn erase(
    site: &Site,
    target: &Target,
    backups: &std::path::Path,
    lock: &Locked,
) -> Result<(), Refusal> {
    let (device, _pin) = evidence::verify(&site.host_root, target)?;
    let name = survey::describe(&target.path, &device.name);
    let erase = || {
        disk_tools::erase(&device, backups, lock.share()?)?;
        match disk_tools::signatures(&device)?.first() {
            Some(left) => anyhow::bail!("wipefs left a signature of {}", left.r#type),
            None => Ok(()),
        }
    };
    erase().map_err(|error| Why::Failed.because(format!("{name} is not wiped: {error:#}")))
}

/// "/dev/sdb, with gpt, PMBR,"
fn describe(target: &Target) -> String {
    let mut types: Vec<_> = target.signatures.iter().map(|found| found.r#type.as_str()).collect();
    types.dedup();
    let types = if types.is_empty() { "no signature".to_owned() } else { types.join(", ") };
    format!("{}, with {types},", survey::describe(&target.path, &target.device))
}
