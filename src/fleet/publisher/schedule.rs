//! When a status is worth a write. Each one reaches every agent, so a new verdict goes out soon,
//! and counts that keep moving go out ever more rarely.

use std::time::{Duration, Instant};

use super::summary::{Phase, Summary};
use crate::sources::policy::status::Status;

/// The longest that a difference stays unwritten.
const LONGEST: Duration = Duration::from_mins(10);
/// For this many writes in a row, counts are also written as soon as they stand still.
const EAGER_WRITES: u32 = 8;
/// A status that was right for this long ends the row.
const REST: Duration = Duration::from_mins(5);
/// The waits before the second and any later write of one and the same summary.
const DISPUTES: [Duration; 3] = [Duration::ZERO, Duration::from_mins(1), LONGEST];

/// The least time between two writes of one policy: 2 s with 5,000 nodes.
pub fn pace(nodes: usize) -> Duration {
    Duration::from_millis(500) + Duration::from_micros(300) * nodes as u32
}

/// How a stored status differs from the one that it should be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difference {
    /// A pipeline may be waiting for this.
    BecomesReady,
    /// Another condition is True or has another reason, or the last pending node has acted.
    Verdict,
    Counts,
}

impl Difference {
    pub fn between(stored: &Status, summary: &Summary) -> Option<Self> {
        if summary.is_in(stored) {
            return None;
        }
        let was = stored.true_condition(summary.generation);
        let was = was.filter(|it| it.r#type == summary.phase.name());
        let has_ended =
            summary.counts.pending == 0 && stored.nodes.is_some_and(|it| it.pending > 0);
        Some(match (summary.phase, was) {
            (Phase::Ready, None) => Self::BecomesReady,
            (Phase::Ready, Some(_)) => Self::Counts,
            (_, Some(was)) if was.reason == summary.reason && !has_ended => Self::Counts,
            _ => Self::Verdict,
        })
    }
}

#[derive(Default)]
pub struct Schedule {
    /// The latest, and since when it has been the same.
    summary: Option<(Summary, Instant)>,
    /// The present difference, and since when it has been of this kind.
    difference: Option<(Difference, Instant)>,
    /// Since when there has been any.
    wrong_since: Option<Instant>,
    /// By any publisher, so that two write no more than one.
    last_write: Option<Instant>,
    writes_in_a_row: u32,
    /// How often this publisher has written the latest summary.
    repeats: usize,
}

impl Schedule {
    pub fn note(&mut self, summary: &Summary, difference: Option<Difference>, now: Instant) {
        if self.summary.as_ref().is_none_or(|(last, _)| last != summary) {
            (self.summary, self.repeats) = (Some((summary.clone(), now)), 0);
        }
        if self.difference.map(|(kind, _)| kind) != difference {
            self.difference = difference.map(|kind| (kind, now));
        }
        if self.wrong_since.is_none() && self.last_write.is_some_and(|last| now >= last + REST) {
            self.writes_in_a_row = 0;
        }
        self.wrong_since = difference.map(|_| self.wrong_since.unwrap_or(now));
    }

    /// The watch has shown a new status, whoever wrote it.
    pub fn note_write(&mut self, now: Instant) {
        (self.last_write, self.difference, self.wrong_since) = (Some(now), None, None);
        self.writes_in_a_row = self.writes_in_a_row.saturating_add(1);
    }

    /// Returns true when it becomes clear that someone else disagrees.
    pub fn note_own_write(&mut self, now: Instant) -> bool {
        (self.last_write, self.difference, self.wrong_since) = (Some(now), None, None);
        self.repeats += 1;
        self.repeats == DISPUTES.len()
    }

    pub fn due(&self, pace: Duration) -> Option<Instant> {
        let ((kind, since), (_, still_since)) = (self.difference?, self.summary.as_ref()?);
        let patience = pace * 2_u32.pow(self.writes_in_a_row.min(16) + 1);
        let latest = self.wrong_since? + patience.min(LONGEST);
        let due = match kind {
            Difference::BecomesReady => since,
            // What an agent puts right at once is never written.
            Difference::Verdict => since + pace,
            Difference::Counts if self.writes_in_a_row < EAGER_WRITES => *still_since + pace * 2,
            Difference::Counts => latest,
        };
        let dispute = self.repeats.checked_sub(1).map(|n| DISPUTES[n.min(DISPUTES.len() - 1)]);
        let earliest = self.last_write.map(|last| last + pace.max(dispute.unwrap_or_default()));
        Some(due.min(latest)).max(earliest)
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::sources::policy::status::Counts;

    const STEP: Duration = Duration::from_millis(100);

    fn summary(phase: Phase, pending: usize) -> Summary {
        let counts = Counts { pending: pending as i64, ..Counts::default() };
        Summary {
            generation: 1,
            counts,
            phase,
            reason: phase.name().into(),
            message: String::new(),
        }
    }

    /// The seconds at which publishers write. Each has its own view of the policy, by the second.
    fn writes(nodes: usize, seconds: u32, views: &[&dyn Fn(f64) -> Summary]) -> Vec<f64> {
        let (start, mut stored, mut writes) = (Instant::now(), Status::default(), Vec::new());
        let mut schedules = Vec::from_iter(views.iter().map(|_| Schedule::default()));
        for time in (0..seconds * 10).map(|step| STEP * step) {
            for (n, view) in views.iter().enumerate() {
                let (summary, now) = (view(time.as_secs_f64()), start + time);
                schedules[n].note(&summary, Difference::between(&stored, &summary), now);
                if schedules[n].due(pace(nodes)).is_some_and(|due| due <= now) {
                    stored = summary.status(&stored, Timestamp::UNIX_EPOCH);
                    schedules[n].note_own_write(now);
                    schedules.iter_mut().for_each(|schedule| schedule.note_write(now));
                    writes.push(time.as_secs_f64());
                }
            }
        }
        writes
    }

    #[test]
    fn a_rollout_takes_few_writes_and_the_last_comes_soon_after_its_last_node() {
        // Nodes, seconds, the phase on the way and at the end, and the nodes that never follow.
        for (nodes, seconds, phases, stuck) in [
            (3, 1, [Phase::Reconciling, Phase::Ready], 0),
            (100, 3600, [Phase::Reconciling, Phase::Ready], 0),
            (5000, 40, [Phase::Reconciling, Phase::Ready], 0),
            (5000, 3600, [Phase::Reconciling, Phase::Ready], 0),
            (5000, 3600, [Phase::Stalled; 2], 0),
            (5000, 120, [Phase::Reconciling; 2], 1),
        ] {
            let view = |time: f64| {
                let left = (nodes as f64 * (1.0 - time / f64::from(seconds))).ceil() as usize;
                summary(phases[usize::from(left == 0)], left.max(stuck))
            };
            for views in [&[&view as _][..], &[&view as _, &view as _]] {
                let writes = writes(nodes, seconds + 700, views);
                let lag = writes[writes.len() - 1] - f64::from(seconds);
                assert!(writes.len() <= 20 && (0.0..5.0).contains(&lag), "{nodes}: {writes:?}");
            }
        }
    }

    #[test]
    fn a_larger_fleet_is_written_more_slowly() {
        let view = |time: f64| summary(Phase::Reconciling, 10_000 - (time * 10.0) as usize);
        let [small, large] = [10, 5000].map(|nodes| writes(nodes, 60, &[&view]));
        assert!(large[0] > small[0] && large.len() < small.len(), "{small:?} {large:?}");
    }

    #[test]
    fn what_an_agent_repairs_at_once_is_not_written() {
        let view = |time: f64| match time % 10.0 > 9.75 {
            true => summary(Phase::Reconciling, 1),
            false => summary(Phase::Ready, 0),
        };
        assert_eq!(writes(3, 60, &[&view]), [0.0]);
    }

    #[test]
    fn publishers_that_disagree_slow_down() {
        let views = [Phase::Ready, Phase::Stalled].map(|phase| move |_| summary(phase, 0));
        let writes = writes(3, 3600, &[&views[0], &views[1]]);
        assert!((4..=12).contains(&writes.len()), "{writes:?}");
    }
}
